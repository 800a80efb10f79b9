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
from uc_bridge.io.clinical.request import Request
from uc_bridge.io.clinical.unread import known_cells
from uc_bridge.pp.copies import group_copies

_PERSON = (
    "patients?|pat|pt|pid|subj(ect)?|participant|donor|case|person|individual|mrn|record|"
    "(patient|pat|pt|subj|subject|participant|donor|case)(id|no|nr)"
)
_NUMBERING = "id|identifier|no|nr|num|number|code|name|label|barcode|study|trial|anon|unique"
_NO_PERSON = (
    r"site|cent(er|re)|hospital|clinic|institut\w*|country|batch|plate|well|lane|run|flowcell|"
    r"chip|slide|pool|date|time|age|year|arm|cohort|group|dose|score|count|weight|height|os|pfs"
)
_DATE = re.compile(r"\d{1,4}([-/.])(\d\d?|[a-z]{3})\1\d{2,4}\b.*", re.IGNORECASE)
_BY_CHANCE = 0.01
_ROUNDING_MONTHS = 0.1


@dataclass(frozen=True)
class _Grouping:
    """How well some labels behave as patients' IDs."""

    labels: pd.Series
    mean_size: float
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
        name, cells = names[column], known_cells(request, column).str.casefold()
        is_named = says(name, _PERSON) and says_only(name, f"{_PERSON}|{_NUMBERING}")
        if not is_named and not _could_be_ids(name, cells, len(request.table.cells)):
            continue
        if not (grouping := _grouping(cells, outcomes, is_named=is_named)):
            continue
        is_code = cells.str.contains(r"\d").all() and not cells.str.isdigit().any()
        is_likely = is_code and grouping.mean_size <= 3
        if is_named or (grouping.chance < _BY_CHANCE and is_likely):
            found.append((not is_named, False, grouping.chance, column))
        elif grouping.chance < _BY_CHANCE / 10 or says(name, f"{_PERSON}|id") or is_likely:
            found.append((True, True, grouping.chance, column))
    if not found:
        if named is None:
            _from_ids(request, outcomes)
        else:
            _refuse_gaps(request, named, outcomes)
        return
    _, is_doubtful, _, column = min(found)
    cells = known_cells(request, column)
    repeats = some(cells[cells.duplicated()], 3)
    if is_doubtful or named is not None:
        other = "" if named is None else request.chosen["patient"].column
        request.refuse(
            f", column '{column}' repeats {repeats} in small groups, as patient IDs do. If it "
            f"names the patients, give --map 'patient={column}', so that no patient is both "
            f"trained and tested on. If not, give --map 'patient={other}'"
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
    return pd.Series(
        pd.factorize(known.astype(object).map(str).agg("|".join, axis=1))[0], known.index
    )


def _could_be_ids(name: str, cells: pd.Series, samples: int) -> bool:
    if len(cells) < 0.8 * samples or says(name, _NO_PERSON) or time_unit(name):
        return False
    if cells.str.fullmatch(r"\d+").all():
        # People are numbered one after another, or with a fixed number of digits.
        numbers = cells.astype(float)
        return bool(np.ptp(numbers) < 3 * numbers.nunique() or cells.str.len().min() >= 3)
    is_other = cells.str.fullmatch(r"[-<>\d.,% ]*[.,%<>][\d% ]*") | cells.str.fullmatch(_DATE)
    return not is_other.any() and not cells.str.match(rf"({_NO_PERSON})[\W_]*\d").all()


def _grouping(
    labels: pd.Series, outcomes: pd.Series, *, is_named: bool = False
) -> _Grouping | None:
    """None unless the labels repeat in small groups, nearly all of which have one outcome."""
    groups = labels.nunique()
    if groups == len(labels) or groups < 3 or len(labels) > (12 if is_named else 6) * groups:
        return None
    both = pd.DataFrame({"label": labels, "outcome": outcomes}).dropna()
    repeats, agreeing = both["label"].duplicated().sum(), both.duplicated().sum()
    if not repeats:
        return _Grouping(labels, len(labels) / groups, 1) if is_named else None
    sizes = both["outcome"].value_counts()
    of_strangers = (sizes * (sizes - 1)).sum() / (len(both) * (len(both) - 1))
    # In a group of several, a sample has several others to agree with.
    earlier = both.groupby("label").cumcount()
    expected = (1 - (1 - of_strangers) ** earlier[earlier > 0]).mean()
    is_whole = both.groupby("label")["outcome"].nunique()[both["label"].value_counts() > 1] == 1
    chance = of_strangers**repeats if is_whole.all() else bdtrc(agreeing - 1, repeats, expected)
    fits = is_whole.all() or (is_whole.mean() >= 0.8 and chance < _BY_CHANCE)
    is_telling = of_strangers < 1
    return (
        _Grouping(labels, len(labels) / groups, chance)
        if is_named or (fits and is_telling)
        else None
    )


def _from_ids(request: Request, outcomes: pd.Series) -> None:
    """`Pt1_Pre` and `Pt1_On`, as sample IDs or as GEO's titles."""
    cells = request.table.cells
    ids = [cells.index.to_series(), *(cells[name] for name in ("title",) if name in cells)]
    groupings = [_grouping(stem, outcomes) for names in ids for stem in _stems(names)]
    fitting = [g for g in groupings if g and g.chance < _BY_CHANCE and g.mean_size <= 3]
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
        if grouping and grouping.chance < _BY_CHANCE:
            column = request.chosen["patient"].column
            request.refuse(
                f", column '{column}' is empty for {some(named.index[named.isna()], 3)}, which "
                "have the outcomes of the row above, as when cells were merged. Name the patient "
                f"in every row. If they are other patients, give --map 'patient={column}'"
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
