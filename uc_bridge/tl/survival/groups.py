"""Survival by group: Kaplan-Meier estimates, the log-rank test, conditional survival."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge._docs import shared_parameters
from uc_bridge.categories import GroupBy, is_category
from uc_bridge.cohort import Floats, check_if_cohort
from uc_bridge.errors import InputError, some
from uc_bridge.stats.best_cut import maximally_selected
from uc_bridge.stats.cox_likelihood import fit_each
from uc_bridge.stats.estimate import Z95
from uc_bridge.stats.survival_curves import log_rank, median_survival, survival_curve
from uc_bridge.tl.grouping import clustered_note, independent, suspected_clusters
from uc_bridge.tl.variables import followed, variable

Cut = str | float | Sequence[float]
Markers: TypeAlias = GroupBy | Sequence[GroupBy]

_QUANTILES = {"median": [1 / 2], "tertiles": [1 / 3, 2 / 3], "quartiles": [1 / 4, 1 / 2, 3 / 4]}
_LEVELS = {2: ["low", "high"], 3: ["low", "middle", "high"]}
_MAX_GROUPS = 24
SEARCHED = "best_cut"


@dataclass(frozen=True, eq=False)
class SurvivalGroups:
    """The result of `kaplan_meier`."""

    samples: pd.DataFrame
    """`time`, `event` and `groupby` of each patient used, for `pl.kaplan_meier(**samples)`. Where
    some patients are suspected to be one, also their `clusters`."""
    table: pd.DataFrame
    """By group: `n`, `events`, `median`, `median_low`, `median_high` (infinite if not reached),
    and from a Cox model of that group and the first alone `hazard_ratio`, `low`, `high` (NaN if
    not finite)."""
    p_value: float
    """The log-rank test of all groups. For the `best` cut, corrected for the search."""
    cuts: dict[str, list[float]]
    """Where each numeric marker was cut. A value on a cut is in the lower group."""
    left_out: int
    """Samples that lack the endpoint or a marker, or repeat a patient."""
    note: str = ""
    """Says so where the test and the intervals are cluster-robust."""


@shared_parameters
def kaplan_meier(
    cohort: AnnData,
    groupby: Markers,
    *,
    endpoint: str = "os",
    cut: Cut | Mapping[str, Cut] | None = None,
) -> SurvivalGroups:
    """Compare survival between the groups of a marker, or of several crossed.

    Parameters
    ----------
    {cohort_by_patient}
    groupby
        A column of `obs` or `obsm`, a gene, a Series, an array in the samples' order, or a list of
        these. Categories are groups as they are.
    {survival_endpoint}
    cut
        Where numbers are cut: at the `median` (the default), `tertiles` or `quartiles` of the
        patients analysed, unless they have just two values; at given values; at each of their
        `levels`; or at the `best` cut. That has the largest log-rank statistic that leaves 10% on
        each side. Its p-value allows for the search, by 9,999 permutations, but its hazard ratio
        is optimistic. A mapping gives markers their own cuts.

    Returns
    -------
    The patients with their groups, a table of the groups, and the log-rank test. Writes no slot.

    Examples
    --------
    >>> groups = ucb.tl.kaplan_meier(cohort, "CXCL9", cut="tertiles")
    >>> groups.table, groups.p_value
    """
    samples, cuts, searched_p = _grouped(cohort, groupby, endpoint, cut)
    groups = samples.groupby("group", observed=True)
    if len(groups) < 2:
        raise InputError(
            f"All {len(samples)} patients are in the group '{samples['group'].iloc[0]}'. Choose "
            "another cut, and check that it is on the marker's scale."
        )
    if not samples["event"].any():
        raise InputError(f"No patient had an '{endpoint}' event, so the groups cannot be compared.")
    first, rows = samples["group"].cat.categories[0], {}
    for name, members in groups:
        pair = samples[samples["group"].isin([first, name])]
        ratio = (1.0, np.nan, np.nan) if name == first else _hazard_ratio(pair, name)
        sizes = len(members), int(members["event"].sum())
        median = median_survival(members["time"], members["event"], members.get("clusters"))
        rows[name] = (*sizes, *median, *ratio)
    columns = ["n", "events", "median", "median_low", "median_high", "hazard_ratio", "low", "high"]
    table = pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("group")
    p_value = log_rank(**samples) if searched_p is None else searched_p
    samples = samples.rename(columns={"group": "groupby"})
    if searched_p is not None:
        # The columns carry this to the figure, whose own test would ignore the search.
        samples.attrs[SEARCHED] = {"p_value": searched_p, "n": len(samples)}
    note = clustered_note(_clusters(samples))
    return SurvivalGroups(samples, table, p_value, cuts, cohort.n_obs - len(samples), note)


def _clusters(samples: pd.DataFrame) -> np.ndarray | None:
    return samples["clusters"].to_numpy() if "clusters" in samples else None


def _hazard_ratio(pair: pd.DataFrame, group: object) -> Floats:
    member = (pair["group"] == group).to_numpy(dtype=float)[:, None]
    time, event = pair["time"].to_numpy(), pair["event"].to_numpy()
    coefficient, error = fit_each(member, time, event, _clusters(pair))
    return np.exp(coefficient + np.array([0, -Z95, Z95]) * error)


@shared_parameters
def conditional_survival(
    cohort: AnnData,
    groupby: Markers = (),
    *,
    survived: Sequence[float] = (0, 12, 24, 36),
    further: float = 12,
    endpoint: str = "os",
    cut: Cut | Mapping[str, Cut] | None = None,
) -> pd.DataFrame:
    """The chance of `further` months without the event, after `survived` months.

    Parameters
    ----------
    {cohort_by_patient}
    groupby
        As for `kaplan_meier`. Groups are formed once, on all patients.
    survived
        The months already lived without the event.
    further
        The months after those.
    {survival_endpoint}
    cut
        As for `kaplan_meier`.

    Returns
    -------
    `group`, `survived`, `further`, `at_risk`, `survival`, the 95% limits `low` and `high`, and
    `note`, which says why a row cannot be estimated. Writes no slot.
    """
    landmarks = np.ravel(survived).astype(float)
    if not (landmarks.size and (landmarks >= 0).all() and further > 0):
        raise InputError("`survived` holds months of 0 or more, and `further` is above 0.")
    samples, rows = _grouped(cohort, groupby, endpoint, cut)[0], []
    for (name, members), start in product(samples.groupby("group", observed=True), landmarks):
        alive = members[members["time"] > start] if start else members
        rows.append((name, start, further, len(alive), *_surviving(alive, start + further)))
    columns = ["group", "survived", "further", "at_risk", "survival", "low", "high", "note"]
    table = pd.DataFrame(rows, columns=columns)
    if note := clustered_note(_clusters(samples)):
        table.attrs["note"] = note
    return table


def _surviving(alive: pd.DataFrame, until: float) -> tuple[float, float, float, str]:
    if alive.empty:
        return np.nan, np.nan, np.nan, "nobody is still followed"
    curve = survival_curve(alive["time"], alive["event"], alive.get("clusters"))
    chance, low, high = curve.loc[:until].iloc[-1]
    if chance > 0 and (last := alive["time"].max()) < until:
        return np.nan, np.nan, np.nan, f"follow-up ends at {last:.4g}, before {until:g} months"
    if chance in (0, 1):
        return chance, np.nan, np.nan, f"{'nobody' if chance else 'everyone left'} had the event"
    return chance, low, high, ""


def _listed(groupby: Any, n_samples: int) -> Sequence[GroupBy]:
    """The markers. A list that holds each sample's label is one marker."""
    if not isinstance(groupby, list | tuple):
        return [groupby]
    if len(groupby) == n_samples and all(map(pd.api.types.is_scalar, groupby)):
        different_names = {each for each in groupby if isinstance(each, str)}
        if len(different_names) < n_samples:
            return [groupby]
    return groupby


def _grouped(
    cohort: AnnData, groupby: Markers, endpoint: str, cut: Cut | Mapping[str, Cut] | None
) -> tuple[pd.DataFrame, dict[str, list[float]], float | None]:
    """The patients with their groups, the cuts, and the p-value of a cut that was searched for."""
    check_if_cohort(cohort)
    markers = [variable(cohort, each) for each in _listed(groupby, cohort.n_obs)]
    names = [str(marker.name) for marker in markers]
    if len(set(names)) < len(names):
        raise InputError(f"The markers {some(names)} need different names. Rename the Series.")
    rules: Mapping[str, Cut | None]
    rules = cut if isinstance(cut, Mapping) else dict.fromkeys(names, cut)
    if unknown := set(rules) - set(names):
        raise InputError(f"`cut` names {some(sorted(unknown))}, but the markers are {some(names)}.")
    rows, time, event = followed(cohort, endpoint, markers)
    cuts, searched_p, parts = {}, None, []
    for name, marker in zip(names, markers, strict=True):
        part, rule = marker.iloc[rows], rules.get(name)
        if rule is None:
            rule = "levels" if is_category(cohort, part) else "median"
        word = rule if isinstance(rule, str) else None
        # The median of a yes/no marker can be its upper value, which would leave one group.
        if part.dtype == "category" or word == "levels" or (word and part.nunique() == 2):
            parts.append(part.astype("category").cat.remove_unused_categories().rename(name))
            continue
        if word == "best":
            if len(markers) > 1:
                raise InputError("The `best` cut is for one marker. To cross it, give its value.")
            # Only independent patients can be permuted.
            own = part.index.isin(independent(cohort, part.index))
            rule, searched_p = maximally_selected(part.to_numpy()[own], time[own], event[own])
        cuts[name] = _cut_points(part, rule)
        count = len(cuts[name]) + 1
        prefix = "Q" if word == "quartiles" else "band "
        levels = _LEVELS.get(count, [f"{prefix}{number + 1}" for number in range(count)])
        parts.append(pd.cut(part, [-np.inf, *cuts[name], np.inf], labels=levels))
    samples = pd.DataFrame({"time": time, "event": event}, index=cohort.obs_names[rows])
    samples["group"] = _crossed(parts) if parts else "all"
    if (clusters := suspected_clusters(cohort, samples.index)) is not None:
        samples["clusters"] = clusters
    return samples, cuts, searched_p


def _cut_points(marker: pd.Series, rule: Cut) -> list[float]:
    if not isinstance(rule, str):
        points = np.unique(np.asarray(rule, dtype=float))
        if not (points.size and np.isfinite(points).all()):
            raise InputError(f"Cut '{marker.name}' at finite numbers, not {rule!r}.")
        return points.tolist()
    if rule not in _QUANTILES:
        choices = some([*_QUANTILES, "levels", "best"])
        raise InputError(f"Unknown cut '{rule}'. Choose {choices}, or give numbers.")
    points = np.quantile(marker, _QUANTILES[rule])
    if len(set(np.searchsorted(points, marker))) <= len(points):
        raise InputError(
            f"'{marker.name}' has too many equal values to be cut at its {rule}. "
            "Give the cut as a number, or use cut='levels'."
        )
    return points.tolist()


def _crossed(parts: list[pd.Series]) -> pd.Categorical:
    codes, which = np.unique([part.cat.codes for part in parts], axis=1, return_inverse=True)
    if codes.shape[1] > _MAX_GROUPS:
        raise InputError(
            f"{some(part.name for part in parts)} would give {codes.shape[1]} groups. Merge "
            "categories, and check that numbers were not read as text."
        )

    def label(part: pd.Series, code: int) -> str:
        level = part.cat.categories[code]
        return f"{part.name} {level:g}" if isinstance(level, float) else f"{part.name} {level}"

    labels = [", ".join(map(label, parts, combination)) for combination in codes.T]
    return pd.Categorical.from_codes(which.ravel(), labels)
