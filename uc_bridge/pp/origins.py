"""Whether a method was derived from the patients that it is given.

Patients of a public cohort are recognised by their sample IDs or, under other IDs, by their
outcomes. The cohort's name is not used for that, since anyone can choose it.

A `derived_from` is a list with commas. Its items are cohorts' names, and the marks that `origin_of`
makes of the patients themselves, which look like `samples:1f0c...`.
"""

import re
import tomllib
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from itertools import product
from pathlib import PurePath

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike, NDArray
from scipy.special import bdtrc

from uc_bridge.cohort import (
    DAYS_PER_MONTH,
    PUBLIC_COHORT,
    count_patients,
    info,
    members,
    numeric,
    one_per_patient,
    patients,
    set_info,
    with_obs,
)
from uc_bridge.pp.sample_digests import (
    DIGITS,
    cohort_digests,
    digest,
    fingerprints,
)
from uc_bridge.pp.specimens import cohort_cancers

Flags = NDArray[np.bool_]

# A table may have converted between days and months of 30 days, and kept one decimal of a month.
_MONTH_ERRORS = (1.0, DAYS_PER_MONTH / 30, 30 / DAYS_PER_MONTH, DAYS_PER_MONTH / 30.4)
_SLACK_DAYS = (0, 1.6)
# Chance is measured by moving every time by whole weeks, which keeps any schedule of visits.
_SHIFTS = (-28, -21, -14, -7, 7, 14, 21, 28)
_RARER_THAN, _ODDS_OVER_CHANCE = 1e-6, 4
_FEWEST_NUMBERS = 3
_SHARE_OF_A_COPY = 0.9
_MARK = re.compile(r"(patients-of|table|survival|samples):([\w-]+)")
_FEWEST_SAMPLES_IN_A_ROW = 4


@dataclass(frozen=True)
class PublicCohort:
    """An entry of `public_cohorts.toml`."""

    name: str
    title: str
    short_name: str = ""
    shares_patients_with: str = ""
    sample_pattern: str = ""
    sample_digests: str = ""
    number_digests: str = ""
    outcome_digests: str = ""
    longest_days: int = 1200
    patients: int = 0
    cancer: str = ""


@dataclass(frozen=True)
class Evidence:
    """How many patients have the survival, response and sex of one in a public cohort."""

    matched: Flags
    """For each sample."""
    tested: int = 0
    count: int = 0
    by_chance: float = 0.0
    p_value: float = 1.0

    @property
    def is_convincing(self) -> bool:
        odds = self.count * (self.tested - self.by_chance)
        chance_odds = (self.tested - self.count) * self.by_chance
        return self.p_value < _RARER_THAN and odds >= _ODDS_OVER_CHANCE * chance_odds


@cache
def public_cohorts() -> dict[str, PublicCohort]:
    text = files(__package__).joinpath("public_cohorts.toml").read_text(encoding="utf-8")
    return {name: PublicCohort(name, **entry) for name, entry in tomllib.loads(text).items()}


def public_cohort(name: str) -> PublicCohort | None:
    """The entry that a method's `derived_from` names, in any case and punctuation."""
    entries = public_cohorts().values()
    wanted = letters(name) or None
    return next((e for e in entries if wanted in (letters(e.name), e.short_name)), None)


def public_patients(cohort: AnnData) -> pd.Series:
    """For each sample, the name of the public cohort that its patient is in, or missing."""
    if PUBLIC_COHORT in cohort.obs:
        stated = cohort.obs[PUBLIC_COHORT].astype(object).dropna().map(str)
        names = {text: entry.name for text in set(stated) if (entry := public_cohort(text))}
        return stated.map(names).reindex(cohort.obs_names)
    return _recognise(cohort)[0]


def mark_public_patients(cohort: AnnData) -> AnnData:
    """Record who was recognised, so that any part of the cohort still knows it.

    The cohort is not changed, and is itself returned if there is nothing to add.
    """
    if PUBLIC_COHORT in cohort.obs:
        return cohort
    found, log = _recognise(cohort)
    if found.isna().all():
        return cohort
    marked = with_obs(cohort, cohort.obs.assign(**{PUBLIC_COHORT: found.astype("category")}))
    set_info(marked, replace(info(cohort), log=(*info(cohort).log, *log)))
    return marked


def _recognise(cohort: AnnData) -> tuple[pd.Series, list[str]]:
    found, log = pd.Series(None, cohort.obs_names, dtype=object), []
    ids = _SampleIds(cohort.obs_names.tolist())
    for entry in public_cohorts().values():
        if (known := ids.known_to(entry) & found.isna().to_numpy()).any():
            found[known] = entry.name
            log.append(f"{known.sum()} samples are {entry.title}'s, by their IDs.")
    # Each member of a merged cohort is judged alone, or its chance matches would pass too.
    member = members(cohort).to_numpy()
    for name in np.unique(member):
        left = [entry for entry in public_cohorts().values() if entry.outcome_digests]
        while left and (among := (member == name) & found.isna().to_numpy()).any():
            evidence = outcome_evidence(cohort, left, among)
            # Some patients are in two of these cohorts. They are assigned to the better match.
            entry = min(left, key=lambda each: evidence[each].p_value)
            if not (best := evidence[entry]).is_convincing:
                break
            found[best.matched] = entry.name
            left.remove(entry)
            log.append(
                f"{best.count} of {best.tested} patients are {entry.title}'s, by their survival, "
                f"response and sex. Chance would match about {best.by_chance:.0f}."
            )
            is_copy = best.count >= _SHARE_OF_A_COPY * best.tested
            rest = among & found.isna().to_numpy() & np.isnan(numeric(cohort, "os_months"))
            if is_copy and rest.any() and count_patients(cohort, among) <= entry.patients:
                found[rest] = entry.name
                log.append(f"So, it is assumed, are the {rest.sum()} samples with no survival.")
    return found, log


class _SampleIds:
    """A cohort's sample IDs, digested once for all the public cohorts."""

    def __init__(self, ids: list[str]) -> None:
        self.ids = ids
        self.as_numbers = [digest(sample.lstrip("X0")) for sample in ids]
        self.numbered = sum(sample.removeprefix("X").isdecimal() for sample in ids)
        self.parts = [set(map(digest, {sample, *re.split(r"[\W_]+", sample)})) for sample in ids]

    def known_to(self, entry: PublicCohort) -> Flags:
        if numbers := set(entry.number_digests.split()):
            found = np.array([own in numbers for own in self.as_numbers], dtype=bool)
            # Plain numbers match easily, so at least half of the cohort's numeric IDs must match.
            return found & (found.sum() >= max(_FEWEST_NUMBERS, self.numbered / 2))
        if entry.sample_pattern:
            matches = re.compile(entry.sample_pattern).match
            return np.array([bool(matches(sample.upper())) for sample in self.ids], dtype=bool)
        digests = set(entry.sample_digests.split())
        return np.array([not digests.isdisjoint(own) for own in self.parts], dtype=bool)


def outcome_evidence(
    cohort: AnnData, entries: list[PublicCohort], among: Flags | None = None
) -> dict[PublicCohort, Evidence]:
    """Match patients by overall survival, and by response and sex where they are recorded."""
    among = np.ones(cohort.n_obs, dtype=bool) if among is None else among
    months, died = numeric(cohort, "os_months"), numeric(cohort, "os_event")
    rows = one_per_patient(cohort, among & (months >= 0) & np.isin(died, (0, 1)))
    best = dict.fromkeys(entries, Evidence(np.zeros(cohort.n_obs, dtype=bool), len(rows)))
    if not len(rows):
        return best
    # The last index on the axes of sex and response means unknown, and matches either.
    male, responded = (numeric(cohort, name)[rows] for name in ("sex", "responder"))
    kind = (died[rows], *(np.where(np.isin(v, (0, 1)), v, 2) for v in (male, responded)))
    place = tuple(np.array(kind, dtype=int)[:, :, None, None])
    owner = pd.factorize(patients(cohort))[0]
    for error, slack in product(_MONTH_ERRORS, _SLACK_DAYS):
        # Patients, by their time and each shift of it, by the whole days that it may stand for.
        days = (months[rows, None] * DAYS_PER_MONTH * error + np.array([0, *_SHIFTS]))[..., None]
        near = np.rint(days).astype(int) + np.arange(-2, 3)
        allowed = (abs(near - days) <= max(slack, 0.5)) & (near >= 0)
        for entry in entries:
            known = _known_days(entry)[*place, near.clip(0, entry.longest_days - 1)]
            hits = (known & allowed & (near < entry.longest_days)).any(axis=2)
            count, by_chance = int(hits[:, 0].sum()), float(hits[:, 1:].sum(axis=0).mean())
            # The chance rate is smoothed, because in a small cohort its estimate may be zero.
            p_value = float(bdtrc(count - 1, len(rows), (by_chance + 1) / (len(rows) + 2)))
            theirs = among & np.isin(owner, owner[rows[hits[:, 0]]])
            found, held = Evidence(theirs, len(rows), count, by_chance, p_value), best[entry]
            is_better = found.is_convincing and (not held.is_convincing or p_value < held.p_value)
            if is_better or (error == 1 and not slack):
                best[entry] = found
    return best


@cache
def _known_days(entry: PublicCohort) -> Flags:
    """By death, sex, response and day, whether a patient of that cohort has this record."""
    digests = set(entry.outcome_digests.split())
    by_day = [own in digests for day in range(entry.longest_days) for own in _digests_of_day(day)]
    known = np.transpose(np.reshape(by_day, (-1, 2, 2, 2)), (1, 2, 3, 0))
    for axis in (1, 2):
        known = np.concatenate([known, known.any(axis=axis, keepdims=True)], axis=axis)
    return known


@cache
def _digests_of_day(days: int) -> list[str]:
    return [outcome_digest(*record, days) for record in product((0, 1), "FM", (0, 1))]


def outcome_digest(died: int, sex: str, responded: int, days: int) -> str:
    """The hash of one patient's record. Not evaluable counts as no response."""
    return digest(f"{days} {died} {sex} {responded}")


def letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


class NamedOrigin(str):
    """An origin that the user gave. It means the cohort of that name, whoever its patients are."""

    __slots__ = ()


def is_origin(cohort: AnnData, origin: str | None) -> bool:
    """Whether a cohort is one that methods were derived from.

    Parameters
    ----------
    cohort
        Any cohort.
    origin
        `imvigor210`, `snyder2017`, `tcga-blca` or `gse13507`, which are known by their patients
        and never by a name. Or the name or file of any other cohort.

    Returns
    -------
    True if the cohort holds any of that cohort's samples.
    """
    return bool(_samples_of(cohort, origin, relatives=False).any())


def from_origin(cohort: AnnData, origin: str | None) -> list[bool]:
    """For each sample, whether it is from `origin` or from a cohort that shares its patients."""
    return list(map(bool, _samples_of(cohort, origin, relatives=True)))


def origin_of(cohort: AnnData, among: ArrayLike | None = None, *, samples: bool = True) -> str:
    """A `derived_from` that stands for these patients, and holds none of their IDs or values.

    `among` is True for each sample that was used. Those patients' other samples count too. Without
    `samples`, the text has no digest of any single sample, and knows the cohort only as a whole.
    """
    among = np.ones(cohort.n_obs, dtype=bool) if among is None else np.asarray(among, dtype=bool)
    among = np.isin(owner := patients(cohort), owner[among])
    public = public_patients(cohort)[among]
    tables, own = (marks[among] for marks in fingerprints(cohort))
    marks = [
        *(f"patients-of:{name}" for name in sorted(set(public.dropna()))),
        *(f"table:{table}" for table in sorted(set(tables))),
        *(f"survival:{each}" for each in sorted(cohort_digests(cohort[among]))),
    ]
    if samples and any(own):
        marks.append("samples:" + "".join(sorted(set(own))))
    return ", ".join(marks)


def joined_origins(*origins: str | None) -> str | None:
    """One `derived_from` for all of them."""
    given = [origin for origin in origins if origin]
    if len(given) < 2:
        return next(iter(given), None)
    items = [item for origin in given for item in _items(origin) if not item.startswith("samples:")]
    if samples := _sample_marks(",".join(given)):
        items.append("samples:" + "".join(samples))
    return ", ".join(dict.fromkeys(items))


def origin_column(origin: str | None, rows: int) -> pd.Categorical:
    """An origin as a table's column, which `joined_origins` puts together again.

    The samples are dealt out over the rows, so that a cell is short, and any few rows that are
    kept still recognise the cohort.
    """
    whole = [item for item in _items(origin) if not item.startswith("samples:")]
    samples = _sample_marks(origin)
    share = max(_FEWEST_SAMPLES_IN_A_ROW, -(-len(samples) // max(rows, 1)))
    hands = ["samples:" + "".join(samples[at : at + share]) for at in range(0, len(samples), share)]
    cells = [", ".join([*whole, hand]) for hand in hands] or [", ".join(whole)]
    return pd.Categorical.from_codes(np.arange(rows) % len(cells), pd.Index(cells))


def _items(origin: str | None) -> list[str]:
    return [item.strip() for item in (origin or "").split(",") if item.strip()]


def _marks(origin: str | None, kind: str) -> list[str]:
    found = map(_MARK.fullmatch, _items(origin))
    return [mark[2] for mark in found if mark and mark[1] == kind]


def _sample_marks(origin: str | None) -> list[str]:
    texts = _marks(origin, "samples")
    return sorted({text[at : at + DIGITS] for text in texts for at in range(0, len(text), DIGITS)})


def origin_names(origin: str | None) -> list[str]:
    """The cohorts that a `derived_from` names."""
    return [item for item in _items(origin) if not _MARK.fullmatch(item)]


def public_origins(origin: str | None) -> list[str]:
    """The public cohorts whose patients `origin_of` recognised."""
    return _marks(origin, "patients-of")


def has_fingerprints(origin: str | None) -> bool:
    """Whether matching it takes all of a cohort's genes, or else `with_fingerprints`."""
    return any(map(_MARK.fullmatch, _items(origin)))


def has_sample_digests(origin: str | None) -> bool:
    """Whether it recognises single samples, and not only a cohort as a whole."""
    return bool(_sample_marks(origin))


def in_origins_table(cohort: AnnData, origin: str | None) -> Flags:
    """The samples of the table that an origin came from. For them, `from_origin` is certain."""
    if not has_sample_digests(origin):
        return np.zeros(cohort.n_obs, dtype=bool)
    tables, own = fingerprints(cohort)
    return np.asarray(np.isin(tables, _marks(origin, "table")) & (own != ""))


def origin_in_words(origin: str | None) -> str:
    """The cohorts of a `derived_from`, for a reader."""
    names = [*origin_names(origin), *_marks(origin, "patients-of")]
    titles = [entry.title if (entry := public_cohort(name)) else name for name in names]
    if has_fingerprints(origin) and not _marks(origin, "patients-of"):
        titles.append("the cohort that it was made on")
    return " and ".join(dict.fromkeys(titles))


def is_known_origin(origin: str) -> bool:
    """Whether all of its cohorts are recognised by their patients, under any name."""
    return all(map(public_cohort, origin_names(origin)))


def unknown_origin(cohort: AnnData, origin: str) -> str | None:
    """Why it cannot be told whether a cohort that was not recognised has patients of `origin`."""
    entries, record = map(public_cohort, origin_names(origin)), info(cohort)
    entry = next((entry for entry in entries if entry and _may_hide(cohort, entry)), None)
    if not entry or record.simulated or any(from_origin(cohort, origin)):
        return None
    found = outcome_evidence(cohort, [entry])[entry]
    why = "it has no overall survival to recognise them by"
    if found.tested:
        why = (
            f"{found.count} of its {found.tested} patients have the outcomes of one, and chance "
            f"would give about {found.by_chance:.0f}"
        )
    return (
        f"It is unknown whether '{record.name}' holds patients of {entry.title}: {why}. If it "
        f"does, write '{entry.name}' for them in a clinical column named '{PUBLIC_COHORT}'."
    )


def _may_hide(cohort: AnnData, entry: PublicCohort) -> bool:
    """Whether the cohort could hold the entry's patients under other IDs."""
    if not entry.outcome_digests or not entry.cancer:
        return bool(entry.outcome_digests)
    return entry.cancer in cohort_cancers(cohort) and public_patients(cohort).isna().any()


def _samples_of(cohort: AnnData, origin: str | None, *, relatives: bool) -> Flags:
    if origin is None:
        return np.zeros(cohort.n_obs, dtype=bool)
    names = origin_names(origin)
    found = _of_public(cohort, names, relatives=relatives)
    is_users = isinstance(origin, NamedOrigin)
    if by_name := [name for name in names if is_users or not public_cohort(name)]:
        # A cohort's own name may hold a comma.
        found |= _named(cohort, {_stem(name) for name in (*by_name, origin)})
    if has_fingerprints(origin):
        found |= _marked(cohort, origin, relatives=relatives)
    return found


def _of_public(cohort: AnnData, names: list[str], *, relatives: bool) -> Flags:
    entries = [entry for name in names if (entry := public_cohort(name))]
    if not entries:
        return np.zeros(cohort.n_obs, dtype=bool)
    wanted = {entry.name for entry in entries}
    if relatives:
        wanted.update(*(origin_names(entry.shares_patients_with) for entry in entries))
    return np.array(public_patients(cohort).isin(wanted), dtype=bool)


def _marked(cohort: AnnData, origin: str, *, relatives: bool) -> Flags:
    """The samples that `origin_of` was given, and their patients' other samples."""
    tables, own = fingerprints(cohort)
    found = np.isin(own, _sample_marks(origin))
    remembered = _marks(origin, "survival")
    for each, among in cohort_digests(cohort).items():
        if each in remembered:
            found |= among
    # In the very table that was used, the other samples are a true hold-out. In another version of
    # a public cohort, the two cannot be told apart.
    in_another_table = ~np.isin(tables, _marks(origin, "table"))
    public = _of_public(cohort, _marks(origin, "patients-of"), relatives=relatives)
    found |= in_another_table & public
    return np.isin(owner := patients(cohort), owner[found])


def _named(cohort: AnnData, stems: set[str]) -> Flags:
    record, member = info(cohort), members(cohort)
    whole = {_stem(record.part_of or record.name), _stem(record.sources.get("cohort", ""))}
    return member.isin([name for name in set(member) if stems & {*whole, _stem(name)}]).to_numpy()


def _stem(name: str) -> str:
    return letters(PurePath(name).name.removesuffix(".h5ad"))
