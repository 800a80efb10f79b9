"""timeROC's time-dependent ROC curves, and the checks of follow-up that they need."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from uc_bridge._docs import shared_parameters
from uc_bridge.cohort import Floats, tie_times
from uc_bridge.errors import InputError, some
from uc_bridge.r.calls import call_package_script
from uc_bridge.r.errors import RError
from uc_bridge.r.installation import unavailable

# With fewer patients on either side of a horizon, one of them decides the AUC.
_EVENTS_AT_ONCE = 128
_LEAST_AT_HORIZON = 5

_CURVE_COLUMNS = ["horizon", "false_positive", "true_positive"]


def aligned(**given: ArrayLike) -> pd.DataFrame:
    """A column for each argument. Series are matched by their index, arrays by position."""
    return pd.DataFrame({name: own.array for name, own in _aligned_columns(given).items()})


def _aligned_columns(given: dict[str, ArrayLike]) -> dict[str, pd.Series]:
    if wrong := [name for name, column in given.items() if np.ndim(column) != 1]:
        raise InputError(f"{some(wrong)} must hold one value for each sample.")
    indexes = [column.index for column in given.values() if isinstance(column, pd.Series)]
    if all(index.equals(indexes[0]) for index in indexes):
        if len({np.size(column) for column in given.values()}) > 1:
            sizes = ", ".join(f"`{name}` has {np.size(column)}" for name, column in given.items())
            raise InputError(f"Give one value for each sample: {sizes}.")
        return {name: pd.Series(column, name=name) for name, column in given.items()}
    if len(indexes) == len(given) and all(index.is_unique for index in indexes):
        table = pd.concat(given, axis=1, join="inner")
        if len(table):
            return {name: table[name] for name in given}
    raise InputError(
        f"{some(given)} are not indexed by the same samples. Give each as a Series indexed by "
        "sample, or all as arrays in one order."
    )


def as_numbers(column: pd.Series) -> Floats:
    """Finite numbers, NaN where missing."""
    if column.dtype.kind in "biuf":
        numbers = column.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
        if not np.isinf(numbers).any():
            return numbers
    cells = column.astype(object)
    found = pd.to_numeric(cells.where(cells.notna()), errors="coerce")
    numbers = found.to_numpy(dtype=np.float64, na_value=np.nan)
    if (wrong := cells.notna() & ~np.isfinite(numbers)).any():
        raise InputError(
            f"'{column.name}' holds {some(cells[wrong])}, where finite numbers are needed. "
            "Correct these values, or set them to missing."
        )
    return numbers


def scored_follow_up(
    time: ArrayLike, event: ArrayLike, score: ArrayLike
) -> tuple[Floats, Floats, Floats]:
    """The three as checked arrays, without the samples that lack any of them."""
    given = _aligned_columns({"time": time, "event": event, "score": score})
    columns = np.array([as_numbers(column) for column in given.values()])
    times, events, scores = columns[:, ~np.isnan(columns).any(axis=0)]
    if not len(times):
        raise InputError("No sample has a time, an event code and a score. Check the three.")
    if (wrong := ~np.isin(events, (0, 1))).any():
        raise InputError(f"`event` holds {some(events[wrong])}. Code an event 1 and censoring 0.")
    if (times < 0).any():
        raise InputError(f"`time` holds {some(times[times < 0])}. Correct these negative times.")
    return tie_times(times), events, scores


def checked_horizons(horizons: ArrayLike) -> Floats:
    found = as_numbers(pd.Series(np.ravel(horizons), name="horizons"))
    if not (found.size and (found > 0).all()):
        raise InputError(f"Horizons are times above 0, in the unit of `time`, not {horizons!r}.")
    return found


def horizon_obstacle(
    at: float, time: Floats, event: Floats, patients: ArrayLike | None = None
) -> str | None:
    """Why no ROC curve is given at this horizon, or None. By default each sample is a patient."""
    if not (time > at).any():
        return f"nobody was followed beyond {at:g} (the longest time is {time.max(initial=0):.4g})"
    if not event[time < at].any():
        return f"nobody had the event before {at:g}"
    names = np.arange(len(time)) if patients is None else np.asarray(patients)
    sides = {"remained at risk at": time > at, "had the event before": (time < at) & (event == 1)}
    for side, members in sides.items():
        if (count := len(set(names[members]))) < _LEAST_AT_HORIZON:
            return f"only {count} {side} {at:g}, and an AUC needs {_LEAST_AT_HORIZON} patients"
    return None


def harrell(time: Floats, event: Floats, score: Floats, stratum: np.ndarray | None = None) -> float:
    """Harrell's C over the pairs within strata, which lifelines does not take; NaN with none."""
    strata = [slice(None)] if stratum is None else [stratum == each for each in np.unique(stratum)]
    lead, pairs = np.sum([_concordance(time[s], event[s], score[s]) for s in strata], axis=0)
    return float(1 + lead / pairs) / 2 if pairs else np.nan


def _concordance(time: Floats, event: Floats, score: Floats) -> tuple[int, int]:
    """The concordant pairs less the discordant ones, and all that can be compared."""
    # A patient who is censored at the time of an event outlived it.
    turn = 2 * np.unique(time, return_inverse=True)[1] + (event == 0)
    order = np.argsort(turn)
    turn, score, events = turn[order], score[order], np.flatnonzero(event[order])
    first_later = np.searchsorted(turn, turn[events], side="right")
    lead = 0
    for start in range(0, len(events), _EVENTS_AT_ONCE):
        block = slice(start, start + _EVENTS_AT_ONCE)
        own, first = score[events[block]], first_later[block]
        # Those who outlive the whole block are counted by their ranks, and the rest in pairs.
        near, far = np.arange(first[0], first[-1]), np.sort(score[first[-1] :])
        lead += (far.searchsorted(own, "left") + far.searchsorted(own, "right") - len(far)).sum()
        lead += np.sign(own[:, None] - score[near]).sum(where=near >= first[:, None])
    return int(lead), int((len(turn) - first_later).sum())


@dataclass(frozen=True, eq=False)
class TimeRoc:
    """The result of `time_roc`."""

    table: pd.DataFrame
    """A row per horizon, in the order given: `horizon`, `auc`, `se`, `low`, `high`, `note`."""
    curves: pd.DataFrame
    """`horizon`, `false_positive`, `true_positive`, for the horizons that have an AUC."""


@shared_parameters
def time_roc(
    time: ArrayLike, event: ArrayLike, score: ArrayLike, *, horizons: Sequence[float]
) -> TimeRoc:
    """R's `timeROC`, with marginal weights and `iid = TRUE`. `tl.time_auc` needs no R.

    Parameters
    ----------
    {time}
    {event}
    score
        Higher means higher risk.
    {horizons}

    Returns
    -------
    The AUCs and the curves. The 95% limits are timeROC's pointwise ones, 1.96 standard errors each
    way, cut at 0 and 1.
    """
    if reason := unavailable("timeROC", "survival"):
        raise RError(f"{reason} `ucb.tl.time_auc` gives the same AUC without R.")
    times, events, scores = scored_follow_up(time, event, score)
    wanted = checked_horizons(horizons)
    obstacles = {at: horizon_obstacle(at, times, events) for at in wanted}
    for obstacle in filter(None, obstacles.values()):
        warnings.warn(f"No time-dependent AUC: {obstacle}.", stacklevel=2)
    possible = np.array([at for at, obstacle in obstacles.items() if not obstacle])
    found = pd.DataFrame(np.nan, index=list(obstacles), columns=["auc", "se"])
    curves = pd.DataFrame(columns=_CURVE_COLUMNS, dtype=float)
    if possible.size:
        fit = call_package_script("timeROC", "roc_at", times, events, scores, possible)
        found.loc[possible] = np.column_stack([fit["auc"], fit["se"]])
        rates = [np.asarray(fit[name]).T.ravel() for name in _CURVE_COLUMNS[1:]]
        points = np.column_stack([possible.repeat(len(fit["true_positive"])), *rates])
        curves = pd.DataFrame(points, columns=_CURVE_COLUMNS)
    table = found.loc[wanted].rename_axis("horizon").reset_index()
    # Deliberately timeROC's own interval. `tl.time_auc` gives the one from `stats`.
    half = NormalDist().inv_cdf(0.975) * table["se"]
    table["low"], table["high"] = (table["auc"] - half).clip(0), (table["auc"] + half).clip(0, 1)
    table["note"] = [obstacles[at] or "" for at in wanted]
    return TimeRoc(table, curves)
