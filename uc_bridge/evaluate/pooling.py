"""Each method's result over several external cohorts, by random effects."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.optimize import brentq
from scipy.special import expit, logit, stdtrit

from uc_bridge.cohort import Floats, patients
from uc_bridge.evaluate.differences import BENCHMARKS, gaps
from uc_bridge.evaluate.scored import Scored, primary_metric
from uc_bridge.evaluate.trials import Trial
from uc_bridge.stats.estimate import Z95, wilson
from uc_bridge.tl.identity.matches import overlap

COLUMNS = ["method", "metric", "estimate", "low", "high", "tau2", "cohorts", "n"]
_PART_COLUMNS = ["method", "metric", "cohort", "estimate", "low", "high", "n", "effect", "variance"]
MINUS = "_minus_"


def unseen_samples(
    tested: Mapping[str, tuple[Trial, AnnData]], separate: Collection[str]
) -> tuple[dict[str, pd.Index], list[str]]:
    """For each cohort to pool, the samples of patients that no earlier one has; and notes on that.

    The `separate` cohorts came as files of their own. The others share one table's patient IDs.
    """
    cohorts = {
        label: (source, trial.test.obs_names)
        for label, (trial, source) in tested.items()
        if trial.external and trial.judged_on == (trial.endpoint,)
    }
    if len(cohorts) < 2:
        return {}, []
    owners = {
        label: pd.Series(patients(source), source.obs_names)[scored]
        for label, (source, scored) in cohorts.items()
    }
    seen: dict[str, set[str]] = {label: set() for label in cohorts}
    for earlier, later in combinations(cohorts, 2):
        if earlier in separate or later in separate:
            found = overlap(cohorts[earlier][0], cohorts[later][0])
            pairs = pd.concat([found.pairs, found.possible])
            again = pairs.loc[pairs["sample_a"].isin(owners[earlier].index), "sample_b"]
            seen[later] |= set(owners[later][owners[later].index.isin(again)])
        else:
            seen[later] |= set(owners[later]) & set(owners[earlier])
    notes = [
        f"{len(twice)} patients of '{label}' are, or may be, in an earlier cohort, and are pooled "
        "only there."
        for label, twice in seen.items()
        if twice
    ]
    return {label: own.index[~own.isin(seen[label])] for label, own in owners.items()}, notes


def contributions(cohorts: Mapping[str, Sequence[Scored]]) -> pd.DataFrame:
    """Each cohort's figures, with the `effect` and `variance` that are pooled."""
    rows = [
        (method, metric, label, *figures)
        for label, methods in cohorts.items()
        for method, metric, *figures in _figures(methods)
    ]
    table = pd.DataFrame(rows, columns=_PART_COLUMNS)
    return table[table.duplicated(["method", "metric"], keep=False)].reset_index(drop=True)


def _figures(methods: Sequence[Scored]) -> Iterator[tuple[Any, ...]]:
    for each in methods:
        if each.primary:
            value, size = each.primary.value, each.primary.effective_size(each.patients)
            # Half an observation keeps the logit of a perfect score finite.
            inner = np.clip(value, 0.5 / (size + 1), 1 - 0.5 / (size + 1))
            effect = logit(inner), 1 / (size * inner * (1 - inner))
            metric = primary_metric(each.endpoint)
            yield each.spec.name, metric, value, *wilson(value, size), each.n, *effect
    markers = [each for each in methods if each.spec.name in BENCHMARKS]
    for gap in gaps([(a, b) for b in markers for a in methods if a is not b]):
        if gap.count > 1:
            half = stdtrit(gap.count - 1, 0.975) * gap.error
            limits = np.clip([gap.value - half, gap.value + half], -1, 1)
            metric = primary_metric(gap.a.endpoint) + MINUS + gap.b.spec.name
            yield gap.a.spec.name, metric, gap.value, *limits, gap.a.n, gap.value, (half / Z95) ** 2


def pool(parts: pd.DataFrame) -> pd.DataFrame:
    """A row per method and metric of `contributions`; within a metric, the best first."""
    rows = []
    for (metric, method), own in parts.groupby(["metric", "method"]):
        limits, tau2 = random_effects(own["effect"].to_numpy(), own["variance"].to_numpy())
        limits = np.clip(limits, -1, 1) if MINUS in metric else expit(limits)
        rows.append((method, metric, *limits, tau2, len(own), own["n"].sum()))
    table = pd.DataFrame(rows, columns=COLUMNS)
    return table.sort_values(["metric", "estimate"], ascending=[True, False], ignore_index=True)


def random_effects(effect: Floats, variance: Floats) -> tuple[Floats, float]:
    """The mean with its 95% limits, and Paule and Mandel's variance between the cohorts.

    With that variance, Student's t gives Knapp and Hartung's interval, except that cohorts that
    agree by luck cannot narrow it.
    """
    freedom = len(effect) - 1

    def excess(tau2: float) -> float:
        weight = 1 / (variance + tau2)
        return float(weight @ (effect - np.average(effect, weights=weight)) ** 2 - freedom)

    # statsmodels' solver returns 0 when rounding takes its last step past the root.
    tau2 = brentq(excess, 0, effect.var(ddof=1)) if excess(0) > 0 else 0.0
    weight = 1 / (variance + tau2)
    half = stdtrit(freedom, 0.975) / np.sqrt(weight.sum())
    return np.average(effect, weights=weight) + np.array([0, -half, half]), tau2
