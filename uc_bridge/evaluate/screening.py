"""Checks on a cohort before it is compared: what would make a result look better than it is."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy import special, stats
from scipy.stats.contingency import crosstab

from uc_bridge.cohort import ENDPOINTS, FIELDS, Floats, info, one_per_patient, outcome, values
from uc_bridge.columns import with_columns
from uc_bridge.errors import InputError, option, some
from uc_bridge.evaluate import subgroups
from uc_bridge.evaluate.fitting import declared
from uc_bridge.models.base import Needs
from uc_bridge.pp.patients import suspicion_notes
from uc_bridge.pp.specimens import phase_of
from uc_bridge.pp.visits import (
    MOST,
    SAMPLE_ID,
    SHOWS_RESPONSE,
    all_before,
    candidate_columns,
    mixed_columns,
    phases_of,
    visit_columns,
    visit_labels,
)

Flags = NDArray[np.bool_]
Rows = NDArray[np.intp]
Wanted = Mapping[str, list[str]]

_EXPLAINED, _P_VALUE = 0.5, 1e-3
_PATIENTS_PER_VALUE = 3
_OUTCOME_WORDS = re.compile(
    r"respon|progress|benefit|stable|\b(i?r?(cr|pr|sd|pd)|n?r|dcb|ndb|ncb|dead|deceased|alive)\b"
)
_CHANCE = np.log(1e-3)
"""A match counts only if it is rarer than this, over all the features that could have made it."""
_MAX_CODES = 5
_MISCODED = 0.1
"""The share of the smaller class that a copy may get wrong, as a second reader would."""
_SAME = 0.98
_GOOD_MARKER = 1.8
"""The standard deviations between the classes at a ROC-AUC of 0.90, well above any published."""
_FEWEST = 8
_SHORTLIST_PATIENTS, _SHORTLIST_GENES = 100, 200
"""How many patients are used to shortlist genes, and how many genes are then tested in full."""


def screen(
    cohorts: Sequence[AnnData],
    subset: Wanted,
    needs: Sequence[Needs],
    scores: pd.DataFrame | None = None,
    *,
    all_visits: bool,
) -> tuple[list[AnnData], list[str]]:
    """Take the subset, and refuse mixed visits and inputs that are an outcome.

    Parameters
    ----------
    cohorts
        The main cohort, then the validation cohorts.
    subset
        Each column with the values to keep.
    needs
        What the methods read.
    scores
        Supplied scores, by sample ID.
    all_visits
        Keep samples from several visits, with a note.

    Returns
    -------
    The cohorts to use, and notes for the answer.
    """
    parts, notes = one_visit(cohorts, subset, all_visits=all_visits)
    found = [note for part in parts for note in (*batch_notes(part), *suspicion_notes(part))]
    fields = sorted({name for need in needs for name in need.all_fields})
    parts = [with_columns(part, fields) for part in parts]
    for part in parts:
        refuse_outcome_copies(part, needs, scores)
    return parts, [*found, *notes]


def batch_notes(cohort: AnnData) -> list[str]:
    """A note for the answer on the columns of `obs` that explain half of the response or more.

    Parameters
    ----------
    cohort
        The samples that will be fitted on or scored.

    Returns
    -------
    One note, or none. Columns that plainly record an outcome are not named.
    """
    observed = outcome(cohort, "response")
    rows = one_per_patient(cohort, observed.known)
    fields = {*FIELDS, *info(cohort).field_columns}
    found = []
    for name, column in cohort.obs.iloc[rows].items():
        if name in fields or not 2 <= column.nunique() <= column.count() / _PATIENTS_PER_VALUE:
            continue
        labels = column.astype(object).map(str, na_action="ignore")
        known = labels.notna().to_numpy()
        (levels, _), table = crosstab(labels[known].to_numpy(), observed.event[rows][known])
        if table.shape[1] < 2 or _records_outcome(str(name), levels):
            continue
        test, n = stats.chi2_contingency(table, correction=False), column.count()
        # The share of the variance, less what that many values explain by chance.
        explained = (test.statistic - test.dof) / (n - test.dof)
        if explained >= _EXPLAINED and test.pvalue < _P_VALUE:
            found.append(f"'{name}' ({table.max(axis=1).sum()} of {n} patients)")
    note = (
        f"In '{info(cohort).name}', the response can be told from {' and '.join(found)} alone: "
        "methods may only be recognising a batch."
    )
    return [note] if found else []


def _records_outcome(name: str, labels: np.ndarray) -> bool:
    """Whether a column's name, or half of its values, are words for an outcome."""
    worded = [bool(_OUTCOME_WORDS.search(text.lower().replace("_", " "))) for text in labels]
    return sum(worded) >= len(worded) / 2 or bool(_OUTCOME_WORDS.search(name.lower()))


def refuse_outcome_copies(
    cohort: AnnData, needs: Sequence[Needs], scores: pd.DataFrame | None = None
) -> None:
    """Stop if an input of the methods repeats one of the cohort's outcomes.

    Parameters
    ----------
    cohort
        The samples that will be fitted on or scored.
    needs
        What the methods read. Nothing else is looked at.
    scores
        Supplied scores, by sample ID.
    """
    # One sample per patient, since repeated samples are not independent evidence.
    rows = one_per_patient(cohort)
    observed = {endpoint: outcome(cohort, endpoint)[rows] for endpoint in ENDPOINTS}
    for kind, names, matrix in _inputs(cohort, rows, needs, scores):
        for endpoint, truth in observed.items():
            if (known := truth.known).sum() < _FEWEST:
                continue
            at, event = np.flatnonzero(known), truth.event[known] == 1
            flag = "responder" if truth.time is None else f"{endpoint}_event"
            found = {flag: _is_flag(matrix, at[event], at[~event])}
            if truth.time is not None:
                found[f"{endpoint}_months"] = _is_time(matrix, at, truth.time[known], event)
            for field, copies in found.items():
                if copies.any():
                    raise InputError(
                        f"In cohort '{info(cohort).name}', {kind} {some(names[copies])} gives away "
                        f"the outcome '{field}' of {known.sum()} patients, as no marker does. It "
                        "is that outcome under another name, or was made from it. Remove it, or "
                        f"correct the {option('mapping')} that read it."
                    )


def _inputs(
    cohort: AnnData, rows: Rows, needs: Sequence[Needs], scores: pd.DataFrame | None
) -> Iterator[tuple[str, pd.Index, Floats]]:
    wanted = declared(cohort, needs, outcomes=False)
    # An outcome's codes are blurred by scaling to library size, but intact in the counts.
    layers = (None, "counts") if "counts" in cohort.layers else (None,)
    if len(wanted.columns):
        for layer in layers:
            genes = values(cohort, layer)[np.ix_(rows, wanted.columns)]
            yield "the gene", cohort.var_names[wanted.columns], genes
    read = {name for need in needs for name in need.all_fields}
    tables = {"the column": cohort.obs[[name for name in wanted.fields if name in read]]}
    for key in wanted.blocks:
        block = cohort.obsm[key]
        block = block.toarray() if hasattr(block, "toarray") else block
        tables[f"obsm['{key}'], column"] = pd.DataFrame(block)
    if scores is not None:
        tables["the score"] = scores.reindex(cohort.obs_names)
    for kind, table in tables.items():
        if table.shape[1]:
            yield (
                kind,
                table.columns,
                np.column_stack([_numbers(c) for _, c in table.items()])[rows],
            )


def _numbers(column: pd.Series) -> Floats:
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(dtype=float, na_value=np.nan)
    return np.where(column.isna(), np.nan, pd.factorize(column)[0])


def _is_flag(x: Floats, ones: Rows, zeros: Rows) -> Flags:
    """Which columns encode the two classes, or separate them better than a good marker could."""
    found = np.zeros(x.shape[1], dtype=bool)
    if not (len(ones) and len(zeros)):
        return found
    yes, no = x[ones[:12]], x[zeros[:12]]
    first_rows = np.sort(np.vstack([yes, no]), axis=0)
    few = np.flatnonzero((np.diff(first_rows, axis=0) > 0).sum(axis=0) < _MAX_CODES)
    found[few] = _is_coded(x[np.ix_(ones, few)], x[np.ix_(zeros, few)])
    for at in np.flatnonzero(~_overlap(yes, no)):
        a, b = (column[~np.isnan(column)] for column in (x[ones, at], x[zeros, at]))
        if not (len(a) and len(b)) or _overlap(a, b):
            continue
        column = np.concatenate([a, b])
        # Codes with a little noise on them. Exact ones were judged above, against their chance.
        blurred = len(np.unique(column)) > max(_MAX_CODES, len(column) / 2)
        tight = blurred and _agree(column, np.arange(len(column)) < len(a), x.shape[1])
        tight &= min(len(a), len(b)) > 2
        found[at] |= tight or _chance_of_separation(len(a), len(b)) < np.exp(_CHANCE)
    return found


def _overlap(a: Floats, b: Floats) -> Flags:
    low, high = np.fmin.reduce, np.fmax.reduce
    return np.asarray((low(a) <= high(b)) & (high(a) >= low(b)))


def _is_coded(yes: Floats, no: Floats) -> Flags:
    """Which columns hold a few values that each stand for one class. Overwrites its arguments."""
    ones, zeros = (~np.isnan(yes)).sum(axis=0), (~np.isnan(no)).sum(axis=0)
    codes, wrong, commonest, seen = np.zeros((4, yes.shape[1]))
    for _ in range(_MAX_CODES):
        value = np.fmin(np.fmin.reduce(yes), np.fmin.reduce(no))
        in_yes, in_no = yes == value, no == value
        a, b = in_yes.sum(axis=0), in_no.sum(axis=0)
        codes, wrong, seen = codes + (a + b > 0), wrong + np.minimum(a, b), seen + a + b
        commonest = np.maximum(commonest, a + b)
        yes[in_yes], no[in_no] = np.nan, np.nan
    n, allowed = ones + zeros, np.floor(_MISCODED * np.minimum(ones, zeros))
    could = (seen == n) & (codes > 1) & (commonest <= np.maximum(ones, zeros) + allowed)
    chance = (codes - 1) * np.log(2) + _log_choose(n, wrong) - _log_choose(n, ones)
    return np.asarray(could & (wrong <= allowed) & (chance + np.log(max(could.sum(), 1)) < _CHANCE))


def _log_choose(n: NDArray[np.number], k: NDArray[np.number]) -> Floats:
    return np.asarray(special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1))


@cache
def _chance_of_separation(ones: int, zeros: int) -> float:
    """The chance that a good marker puts every patient of one class above all of the other."""
    top, step = np.linspace(-6, 8, 701, retstep=True)
    density = zeros * stats.norm.pdf(top) * stats.norm.cdf(top) ** (zeros - 1)
    return float(step * density @ stats.norm.sf(top - _GOOD_MARKER) ** ones)


def _agree(a: Floats, b: Floats | Flags, tried: int) -> bool:
    if len(a) < _FEWEST or np.ptp(a) == 0 or (b == b[0]).all():
        return False
    r, p = stats.pearsonr(a, b.astype(float))
    # Ranks can agree exactly by chance, which the test for normal values does not allow for.
    least = np.log(2) - special.gammaln(len(a) + 1)
    return bool(abs(r) >= _SAME and max(p, np.exp(least)) * tried < np.exp(_CHANCE))


def _is_time(x: Floats, rows: Rows, time: Floats, event: Flags) -> Flags:
    """Which columns are the time, in any unit or direction, or the times of events in bins."""
    found = np.zeros(x.shape[1], dtype=bool)
    for at in _related(x, rows, time):
        known = ~np.isnan(column := x[rows, at])
        found[at] = _agree(stats.rankdata(column[known]), stats.rankdata(time[known]), x.shape[1])
    rows, time = rows[event], time[event]
    for at in _related(x, rows, time):
        known = ~np.isnan(x[rows, at])
        column = x[rows[known], at]
        counts = np.unique(column, return_counts=True)[1]
        chance = special.gammaln(counts + 1).sum() - special.gammaln(len(column) + 1)
        rises = (np.diff(c[np.lexsort((c, time[known]))]) >= 0 for c in (column, -column))
        # The threshold is squared, since a good marker often orders a few patients perfectly.
        found[at] |= any(map(np.all, rises)) and chance + np.log(2 * x.shape[1]) < 2 * _CHANCE
    return found


def _related(x: Floats, rows: Rows, time: Floats) -> Rows:
    """The columns that are worth ranking: ranking a whole transcriptome takes seconds."""
    if len(time) < _FEWEST:
        return np.empty(0, dtype=np.intp)
    step = -(-len(rows) // _SHORTLIST_PATIENTS) if x.shape[1] > _SHORTLIST_GENES else 1
    x, time = x[rows[::step]], time[::step]
    ranks, known = stats.rankdata(time) - (len(time) + 1) / 2, ~np.isnan(x)
    centred = np.where(known, x - np.nansum(x, axis=0) / np.maximum(known.sum(axis=0), 1), 0)
    spread = np.einsum("ij,ij->j", centred, centred) * np.einsum("i,ij->j", ranks**2, known)
    r = np.abs(ranks @ centred) / np.sqrt(np.where(spread > 0, spread, np.inf))
    closest = np.argsort(-r)[:_SHORTLIST_GENES]
    return closest[r[closest] > 0.4]


def one_visit(
    cohorts: Sequence[AnnData], wanted: Wanted, *, all_visits: bool
) -> tuple[list[AnnData], list[str]]:
    """The cohorts after `subset`, refused if one still mixes visits.

    Parameters
    ----------
    cohorts
        The main cohort, then the validation cohorts.
    wanted
        The subset. A validation cohort takes only the conditions on its own visit columns.
    all_visits
        Keep mixed visits, and leave the validation cohorts whole.

    Returns
    -------
    The cohorts, and notes for the answer.
    """
    main, columns = cohorts[0], [visit_columns(cohort) for cohort in cohorts]
    theirs = [
        {} if all_visits else _on_visits(cohort, found, wanted)
        for cohort, found in zip(cohorts[1:], columns[1:], strict=True)
    ]
    here, ours = _present(main, wanted), {}
    for column, allowed in wanted.items():
        taken = {value for each in theirs for value in each.get(column, ())}
        if left := [v for v in allowed if v in here.get(column, ()) or v not in taken]:
            ours[column] = left
    parts, notes = [], []
    for cohort, found, conditions in zip(cohorts, columns, [ours, *theirs], strict=True):
        parts.append(part := subgroups.subset(cohort, conditions) if conditions else cohort)
        notes += subgroups.subset_notes(cohort, conditions)
        if not (mixed := mixed_columns(part, found)):
            notes += _timing_notes(part, found)
        elif all_visits:
            notes.append(
                f"'{info(part).name}' keeps samples of every {mixed[0]}. {SHOWS_RESPONSE}, so "
                "these figures do not show that it can be predicted beforehand."
            )
        else:
            raise _refusal(part, mixed[0])
    # A validation cohort with one visit needs no condition on it.
    if len(cohorts) > 1 and (rest := {c: ours[c] for c in ours if not subgroups.is_visit(main, c)}):
        notes.append(
            f"The subset {subgroups.describe(rest)} selects only in '{info(main).title}', and was "
            f"not applied to {some(info(cohort).title for cohort in cohorts[1:])}."
        )
    return parts, notes


def _on_visits(cohort: AnnData, columns: list[str], wanted: Wanted) -> dict[str, list[str]]:
    """The conditions on these visit columns, with the values that the cohort has."""
    own = {c: wanted[c] for c in wanted if subgroups.compared_column(cohort, c) in columns}
    return _present(cohort, own)


def _present(cohort: AnnData, wanted: Wanted) -> dict[str, list[str]]:
    cohort = with_columns(cohort, wanted)
    found = {
        column: [value for value in allowed if value in set(subgroups.column_texts(cohort, column))]
        for column, allowed in wanted.items()
        if column in cohort.obs
    }
    return {column: allowed for column, allowed in found.items() if allowed}


def _refusal(cohort: AnnData, column: str) -> InputError:
    labels = visit_labels(cohort, column).dropna()
    before = sorted(set(labels[phases_of(labels) == "before"]))
    if column == SAMPLE_ID:
        subset = option("subset", "COLUMN=VALUE")
        remedy = f"Add the visit to the clinical table and keep one with {subset}"
    elif before:
        subset = option("subset", [f"{column}={value}" for value in before])
        remedy = f"Keep those from before treatment with {subset}"
    else:
        subset = option("subset", f"{column}=VALUE")
        remedy = f"Keep the value that means before treatment with {subset}"
    return InputError(
        f"In cohort '{info(cohort).name}', patients have samples that differ in '{column}' "
        f"({some(sorted(labels))}). {SHOWS_RESPONSE}. {remedy}, or keep them all with "
        f"{option('all_visits', True)}."
    )


def _timing_notes(part: AnnData, columns: list[str]) -> list[str]:
    """For samples that are not mixed within patients, and yet may be from during treatment."""
    name = info(part).name
    for column in candidate_columns(part):
        labels = visit_labels(part, column).dropna()
        phases = labels.map({label: phase_of(label) for label in labels.unique()})
        late = labels[phases == "during"]
        if len(late) and (column in columns or np.mean(phases.notna()) >= MOST):
            return [
                f"'{column}' is {some(sorted(late), 3)} for {len(late)} of {part.n_obs} samples of "
                f"'{name}'. {SHOWS_RESPONSE}: if these are such biopsies, the figures are not "
                "predictions."
            ]
    chosen = {column: visit_labels(part, column).dropna() for column in columns}
    if not chosen or any(all_before(labels) for labels in chosen.values()):
        return []
    column = min(chosen, key=lambda column: chosen[column].nunique())
    return [
        f"'{name}' keeps one value of '{column}'. These figures are predictions only if its "
        "samples were taken before treatment."
    ]
