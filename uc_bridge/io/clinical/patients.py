"""Finding the samples of one patient by content, and refusing a patient with two outcomes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import bdtrc

from uc_bridge.cohort import OUTCOME_FIELDS, patients
from uc_bridge.errors import InputError, some
from uc_bridge.io.clinical.columns import Candidate
from uc_bridge.io.clinical.fields import read_patients
from uc_bridge.io.clinical.headers import plain_names, says, says_only, time_unit
from uc_bridge.io.clinical.request import Request, map_option
from uc_bridge.io.clinical.unread import known_cells
from uc_bridge.pp.copies import group_copies

_PERSON = (
    "pa[tcz]ien[ct]\\w{0,2}|pat|pt|pid|subj(ect)?|participant|donor|case|person|individual|mrn|record|"
    "(patient|pat|pt|subj|subject|participant|donor|case)(id|no|nr)"
)
_NUMBERING = "id|identifier|no|nr|num|number|code|name|label|barcode|study|trial|anon|unique"
_NO_PERSON = (
    r"site|cent(er|re)|hospital|clinic|institut\w*|country|batch|plate|well|lane|run|flowcell|"
    r"chip|slide|pool|date|time|age|year|arm|cohort|group|dose|score|count|weight|height|os|pfs"
)
_DATE = re.compile(r"\d{1,4}([-/.])(\d\d?|[a-z]{3})\1\d{2,4}\b.*", re.IGNORECASE)
_MEASURE = re.compile(r"[-<>]?\d*([.,]\d+|\d ?%)|[<>]\d+")
_BY_CHANCE, _LARGEST_MEAN_SIZE = 0.01, 8
_ROUNDING_MONTHS = 0.1
_SURE, _DOUBTFUL = 0, 1


@dataclass(frozen=True)
class _Grouping:
    """How some labels that repeat in small groups bear on the outcomes."""

    labels: pd.Series
    mean_size: float
    fits: bool
    """Whether nearly every group has one outcome."""
    chance: float
    """The probability that strangers would share their group's outcome as often."""


def find_patients(request: Request) -> None:
    """Take the patients from a column, or a part of the IDs, that repeats with one outcome each."""
    named = request.fields.get("patient")
    if "patient" in request.mapping or (named is not None and named.dropna().duplicated().any()):
        return
    outcomes, names = _outcomes(request), plain_names(request.table)
    found = []
    for column in request.unused():
        grouping = _grouping(known_cells(request, column).str.casefold(), outcomes)
        if grouping and (verdict := _verdict(names[column], grouping, request)) is not None:
            found.append((verdict, not says(names[column], _PERSON), grouping.chance, column))
    if not found:
        if named is None:
            _from_ids(request, outcomes)
        else:
            _refuse_gaps(request, named, outcomes)
        return
    verdict, *_, column = min(found)
    cells = known_cells(request, column)
    repeats = some(cells[cells.duplicated()], 3)
    if verdict == _DOUBTFUL or named is not None:
        other = "" if named is None else request.chosen["patient"].column
        request.refuse(
            f", column '{column}' repeats {repeats} in small groups, as patient IDs do. If it "
            f"names the patients, give {map_option('patient', column)}, so that no patient is "
            f"both trained and tested on. If not, give {map_option('patient', other)}"
        )
        return
    request.fields["patient"] = ids = read_patients(request, column)
    request.chosen["patient"] = Candidate("patient", column, "content")
    request.used.add(column)
    request.log.append(
        f"patient <- '{column}', which repeats {repeats} as patient IDs do: {ids.nunique()} "
        "patients. If it is something else, give --map patient="
    )


def _outcomes(request: Request) -> pd.Series:
    """A number for each distinct record of outcomes and sex, for the samples with an outcome."""
    known = pd.DataFrame({n: v for n, v in request.fields.items() if n in OUTCOME_FIELDS})
    known = known.dropna(how="all")
    if known.empty:
        return pd.Series(dtype=int)
    if "sex" in request.fields:
        known["sex"] = request.fields["sex"]
    return known.groupby(list(known), dropna=False, observed=True).ngroup()


def _verdict(name: str, grouping: _Grouping, request: Request) -> int | None:
    """Whether a column surely names the patients, may do so, or (None) does not."""
    cells, size, chance = grouping.labels, grouping.mean_size, grouping.chance
    is_numeric, has_digits = cells.str.isdigit().all(), cells.str.contains(r"\d").all()
    if says(name, _PERSON) and says_only(name, f"{_PERSON}|{_NUMBERING}"):
        # Large groups with mixed outcomes are categories, as under `case` or `pt`.
        is_person = size <= 3 or grouping.fits or (has_digits and cells.nunique() >= 10)
        return _SURE if is_person else None
    if not grouping.fits or len(cells) < 0.8 * len(request.table.cells) or _is_other(name, cells):
        return None
    if has_digits and not is_numeric and size <= 3:
        return _SURE if chance < _BY_CHANCE else _DOUBTFUL
    if is_numeric:
        # People are numbered one after another, or with a fixed number of digits.
        numbers, widths = cells.astype(float), cells.str.len()
        is_run = numbers.nunique() >= max(10, 0.9 * (np.ptp(numbers) + 1))
        is_likely = size <= 3 and (is_run or widths.min() == widths.max() >= 5)
    else:
        is_likely = size <= 1.5 and chance < 10 * _BY_CHANCE
    is_hinted = says(name, f"{_PERSON}|id") and size <= 3
    return _DOUBTFUL if is_likely or is_hinted or chance < _BY_CHANCE / 10 else None


def _is_other(name: str, cells: pd.Series) -> bool:
    """Whether the name or the values are those of places, batches, dates or measurements."""
    if (
        says(name, _NO_PERSON)
        or time_unit(name)
        or cells.str.match(rf"({_NO_PERSON})\W?_?\d").all()
    ):
        return True
    if cells.str.isdigit().all():
        numbers = cells.astype(float)
        return bool(np.ptp(numbers) > 3 * numbers.nunique() and cells.str.len().min() < 3)
    return bool((cells.str.fullmatch(_MEASURE) | cells.str.fullmatch(_DATE)).any())


def _grouping(labels: pd.Series, outcomes: pd.Series) -> _Grouping | None:
    """None unless the labels repeat in small groups."""
    groups = labels.nunique()
    if groups < 3 or not groups < len(labels) <= _LARGEST_MEAN_SIZE * groups:
        return None
    both = pd.DataFrame({"label": labels, "outcome": outcomes}).dropna()
    if both["label"].is_unique or both["outcome"].nunique() < 2:
        return _Grouping(labels, len(labels) / groups, fits=False, chance=1)
    shares = both["outcome"].value_counts(normalize=True).to_numpy()
    groups_of_several = both[both["label"].duplicated(keep=False)].groupby("label")["outcome"]
    is_whole = groups_of_several.nunique() == 1
    # The chance that a group of strangers has one outcome, for each group's size.
    of_strangers = (shares[:, None] ** groups_of_several.size().to_numpy()).sum(axis=0)
    if is_whole.all():
        chance = of_strangers.prod()
    else:
        chance = bdtrc(is_whole.sum() - 1, len(is_whole), of_strangers.mean())
    fits = is_whole.all() or (is_whole.mean() >= 0.8 and chance < _BY_CHANCE)
    return _Grouping(labels, len(labels) / groups, bool(fits), float(chance))


def _from_ids(request: Request, outcomes: pd.Series) -> None:
    """`Pt1_Pre` and `Pt1_On`, as sample IDs or as GEO's titles."""
    cells = request.table.cells
    ids = [cells.index.to_series(), *(cells[name] for name in ("title",) if name in cells)]
    groupings = [_grouping(stem, outcomes) for names in ids for stem in _stems(names)]
    fitting = [g for g in groupings if g and g.fits and g.mean_size <= 3]
    if fitting:
        request.fields["patient"] = labels = min(fitting, key=lambda g: g.chance).labels
        request.log.append(
            f"patient <- the start of the samples' names ({some(labels[labels.duplicated()], 3)}), "
            f"which repeats with one outcome each: {labels.nunique()} patients. If it is something "
            "else, give --map patient="
        )


def _stems(names: pd.Series) -> Iterator[pd.Series]:
    """The names up to the end of their first, second and third number."""
    for count in (1, 2, 3):
        stems = names.str.extract(rf"^((?:\D*\d+){{{count}}}?)(?!\d)", expand=False)
        if stems.notna().all():
            yield stems


def _refuse_gaps(request: Request, named: pd.Series, outcomes: pd.Series) -> None:
    """Merged cells, once saved as text, name a patient in the first row alone."""
    if named.isna().any():
        grouping = _grouping(named.ffill().dropna(), outcomes)
        if grouping and grouping.fits and grouping.chance < _BY_CHANCE:
            column = request.chosen["patient"].column
            request.refuse(
                f", column '{column}' is empty for {some(named.index[named.isna()], 3)}, which "
                "have the outcomes of the row above, as when cells were merged. Name the patient "
                f"in every row. If they are other patients, give {map_option('patient', column)}"
            )


def two_outcomes(obs: pd.DataFrame) -> str | None:
    """The patients whose samples differ in a known outcome, in words."""
    if "patient" not in obs:
        return None
    repeated = obs[obs["patient"].notna() & obs["patient"].duplicated(keep=False)]
    found: dict[str, str] = {}
    for name in (name for name in OUTCOME_FIELDS if name in obs):
        for patient, values in repeated[name].dropna().groupby(repeated["patient"], observed=True):
            is_time = name.endswith("_months")
            if np.ptp(values) > _ROUNDING_MONTHS if is_time else values.nunique() > 1:
                shown = values.round(1) if is_time else values
                listed = ", ".join(f"{value} in {at}" for at, value in shown.sort_index().items())
                found.setdefault(str(patient), f"{patient} ({name}: {listed})")
    return some(sorted(found.values()), 10) if found else None


def check_patients(request: Request) -> None:
    """Refuse a patient with two outcomes."""
    if clash := two_outcomes(pd.DataFrame(request.fields)):
        request.refuse(
            f" gives one patient two outcomes: {clash}. Correct them, or leave one sample's "
            "outcomes empty. If these are different people, name the column that tells them apart "
            "with --map patient=COLUMN, or none with --map patient="
        )


def with_copies_grouped(cohort: AnnData) -> AnnData:
    """`group_copies` at import, where exact copies must share their outcome."""
    grouped = group_copies(cohort)
    if grouped is not cohort:
        exact = group_copies(cohort, near=False)
        if clash := two_outcomes(exact.obs.assign(patient=patients(exact))):
            raise InputError(
                f"Samples with the same expression are one patient, yet have two outcomes: "
                f"{clash}. One may have been copied over another. Remove the wrong one."
            )
    return grouped
