"""Inputs that are an outcome under another name."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy import special, stats

from uc_bridge.cohort import ENDPOINTS, Floats, info, outcome, patients, values
from uc_bridge.errors import InputError, some
from uc_bridge.evaluate.inputs import declared
from uc_bridge.models.needs import Needs

Flags = NDArray[np.bool_]

_CHANCE = np.log(1e-3)
"""A match counts only if it is rarer than this, over all the features that could have made it."""
_MAX_CODES = 5
_MISCODED = 0.1
"""The share of the smaller class that a copy may get wrong, as a second reader would."""
_SAME = 0.98
_GOOD_MARKER = 1.8
"""The standard deviations between the classes at a ROC-AUC of 0.90, well above any published."""
_FEWEST = 8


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
    # A sample for each patient, since further ones are no further evidence.
    order = cohort.obs_names.argsort()
    rows = order[~pd.Index(patients(cohort)[order]).duplicated()]
    observed = {endpoint: outcome(cohort, endpoint)[rows] for endpoint in ENDPOINTS}
    for kind, names, matrix in _inputs(cohort, rows, needs, scores):
        for endpoint, truth in observed.items():
            if (known := truth.known).sum() < _FEWEST:
                continue
            x, event = matrix if known.all() else matrix[known], truth.event[known] == 1
            found = {"responder" if truth.time is None else f"{endpoint}_event": _is_flag(x, event)}
            if truth.time is not None:
                found[f"{endpoint}_months"] = _is_time(x, truth.time[known], event)
            for field, copies in found.items():
                if copies.any():
                    raise InputError(
                        f"In cohort '{info(cohort).name}', {kind} {some(names[copies])} gives away "
                        f"the outcome '{field}' of {known.sum()} patients, as no marker does. It "
                        "is that outcome under another name, or was made from it. Remove it, or "
                        "correct the --map that read it."
                    )


def _inputs(
    cohort: AnnData, rows: NDArray[np.intp], needs: Sequence[Needs], scores: pd.DataFrame | None
) -> Iterator[tuple[str, pd.Index, Floats]]:
    wanted = declared(cohort, needs, outcomes=False)
    # Scaling by library size blurs a row of codes, which the counts still have.
    for layer in (None, *{"counts"} & set(cohort.layers)) if len(wanted.columns) else ():
        genes = values(cohort, layer)[np.ix_(rows, wanted.columns)]
        yield "the gene", cohort.var_names[wanted.columns], genes
    tables = {"the column": cohort.obs[[name for name in wanted.fields if name != "patient"]]}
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


def _is_flag(x: Floats, flag: Flags) -> Flags:
    """Which columns are codes for the flag, or part its classes as not even a good marker would."""
    if flag.all() or not flag.any():
        return np.zeros(x.shape[1], dtype=bool)
    yes, no = x[flag], x[~flag]
    ones, zeros = (~np.isnan(yes)).sum(axis=0), (~np.isnan(no)).sum(axis=0)
    found = _is_coded(yes, no, ones, zeros)
    low, high = np.fmin.reduce, np.fmax.reduce
    for at in np.flatnonzero((low(yes) > high(no)) | (high(yes) < low(no))):
        known = ~np.isnan(x[:, at])
        column = x[known, at]
        # Codes with a little noise on them. Exact ones were judged above, against their chance.
        blurred = len(np.unique(column)) > max(_MAX_CODES, len(column) / 2)
        tight = blurred and _agree(column, flag[known], x.shape[1])
        tight &= min(ones[at], zeros[at]) > 2
        found[at] |= tight or _good_marker_parts(ones[at], zeros[at]) < np.exp(_CHANCE)
    return found


def _is_coded(yes: Floats, no: Floats, ones: NDArray[np.int_], zeros: NDArray[np.int_]) -> Flags:
    """A few values, in any order, each of which stands for one class."""
    glimpse = np.sort(np.vstack([yes[:12], no[:12]]), axis=0)
    few = np.flatnonzero((np.diff(glimpse, axis=0) > 0).sum(axis=0) < _MAX_CODES)
    found = np.zeros(yes.shape[1], dtype=bool)
    yes, no, ones, zeros = yes[:, few], no[:, few], ones[few], zeros[few]
    codes, wrong, commonest, seen = np.zeros((4, len(few)))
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
    found[few] = could & (wrong <= allowed) & (chance + np.log(max(could.sum(), 1)) < _CHANCE)
    return found


def _log_choose(n: NDArray[np.number], k: NDArray[np.number]) -> Floats:
    return np.asarray(special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1))


@cache
def _good_marker_parts(ones: int, zeros: int) -> float:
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


def _is_time(x: Floats, time: Floats, event: Flags) -> Flags:
    """Which columns are the time, in any unit or direction, or the times of events in bins."""
    found = np.zeros(x.shape[1], dtype=bool)
    for at in _related(x, time):
        known = ~np.isnan(x[:, at])
        found[at] = _agree(stats.rankdata(x[known, at]), stats.rankdata(time[known]), x.shape[1])
    x, time = x[event], time[event]
    for at in _related(x, time):
        known = ~np.isnan(x[:, at])
        column = x[known, at]
        counts = np.unique(column, return_counts=True)[1]
        chance = special.gammaln(counts + 1).sum() - special.gammaln(len(column) + 1)
        rises = (np.diff(c[np.lexsort((c, time[known]))]) >= 0 for c in (column, -column))
        # The square, because a good marker orders a few patients far more often than chance does.
        found[at] |= any(map(np.all, rises)) and chance + np.log(2 * x.shape[1]) < 2 * _CHANCE
    return found


def _related(x: Floats, time: Floats) -> NDArray[np.intp]:
    """The columns that are worth ranking: ranking a whole transcriptome takes seconds."""
    if len(time) < _FEWEST:
        return np.empty(0, dtype=np.intp)
    ranks, known = stats.rankdata(time) - (len(time) + 1) / 2, ~np.isnan(x)
    centred = np.where(known, x - np.nansum(x, axis=0) / np.maximum(known.sum(axis=0), 1), 0)
    spread = np.einsum("ij,ij->j", centred, centred) * np.einsum("i,ij->j", ranks**2, known)
    r = np.abs(ranks @ centred) / np.sqrt(np.where(spread > 0, spread, np.inf))
    closest = np.argsort(-r)[:200]
    return closest[r[closest] > 0.4]
