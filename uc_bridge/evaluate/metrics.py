"""One method's held-out scores in one scheme, and the metrics that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from uc_bridge.cohort import Floats, Outcome, members, merged_by, one_per_patient
from uc_bridge.evaluate.fitting import Fit
from uc_bridge.evaluate.splits import ValidationScheme
from uc_bridge.models.registry import MethodSpec
from uc_bridge.stats.intervals import TRAINING_INFLATION, Estimate, average
from uc_bridge.stats.metrics import (
    Horizon,
    average_precision,
    calibration,
    call_metrics,
    concordance,
    cut_off_variances,
    fold_quantiles,
    log_hazard_ratio,
    predictive_values,
    with_largest_variance_if_few,
)
from uc_bridge.stats.pooling import cohort_weight

CALL_METRICS = ("mcc", "f1", "sensitivity", "specificity", "ppv", "npv")
HORIZON_METRICS = {f"time_auc_{months}m": months for months in (12, 24, 36)}


def primary_metric(endpoint: str) -> str:
    return "roc_auc" if endpoint == "response" else "c_index"


def member_codes(cohort: AnnData) -> NDArray[np.int_] | None:
    """A number for each sample's member of a merged cohort, or None if there is only one."""
    if not merged_by(cohort):
        return None
    names, codes = np.unique(members(cohort).to_numpy(dtype=str), return_inverse=True)
    return codes if len(names) > 1 else None


def _favoured_by(endpoint: str) -> str:
    """What a high score means in the tables of this endpoint."""
    return "response" if endpoint == "response" else "resistance"


@dataclass(frozen=True)
class Scored:
    """One method's held-out scores.

    Matrices have a row per repeat, and a column per sample that has a score and an outcome.
    """

    spec: MethodSpec
    external: bool
    endpoint: str
    samples: pd.Index
    patients: NDArray[np.str_]
    outcome: Outcome
    score: Floats
    call: Floats
    """1 for a predicted responder, or for the riskier side of the training median."""
    fold: NDArray[np.int_]
    groups: NDArray[np.str_] | None = None
    """The cohort's `fold_groups`, where they may be more than its patients."""
    turned: bool = False
    """True when `score` is the negative of the score as it was defined."""
    own_values: bool = False
    """True when a fixed formula read another cohort as given, and was split at its median."""
    strata: NDArray[np.int_] | None = None
    """In a merged cohort, each sample's member. Patients are ranked only within their own, since a
    score could otherwise gain just by telling the members apart."""

    @classmethod
    def gather(
        cls, scheme: ValidationScheme, spec: MethodSpec, fits: Sequence[Fit], endpoint: str
    ) -> Self:
        shape = (scheme.splits[-1].repeat + 1, scheme.test.n_obs)
        score, call, fold = np.empty(shape), np.empty(shape), np.empty(shape, dtype=int)
        # A response score predicts survival with its sign turned.
        sign = 1 if endpoint == scheme.endpoint else -1
        high_means = spec.estimator.high_means or _favoured_by(scheme.endpoint)
        turned = high_means != _favoured_by(endpoint)
        # Survival groups split the score as it was defined, so negating it moves ties across.
        above = np.greater_equal if turned and endpoint != "response" else np.greater
        for split, fit in zip(scheme.splits, fits, strict=True):
            cells = (split.repeat, split.test)
            cut = fit.threshold if endpoint == "response" else sign * fit.median
            score[cells], fold[cells] = sign * fit.scores, split.fold
            call[cells] = np.nan if np.isnan(cut) else above(score[cells], cut)
        observed, test = scheme.outcome(endpoint), scheme.test
        everyone = cls(
            spec,
            scheme.external,
            endpoint,
            test.obs_names,
            scheme.patients,
            observed,
            score,
            call,
            fold,
            scheme.fold_groups,
            turned,
            scheme.splits_at_own_median(spec),
            member_codes(test),
        )
        return everyone.only(observed.known & ~np.isnan(score).any(axis=0))

    def only(self, keep: NDArray[np.bool_]) -> Self:
        if keep.all():
            return self
        return replace(
            self,
            samples=self.samples[keep],
            patients=self.patients[keep],
            outcome=self.outcome[keep],
            score=self.score[:, keep],
            call=self.call[:, keep],
            fold=self.fold[:, keep],
            groups=self.clusters[keep],
            strata=None if self.strata is None else self.strata[keep],
        )

    def among(self, samples: pd.Index) -> Self:
        return (
            self if samples is self.samples else self.only(samples.get_indexer(self.samples) >= 0)
        )

    def regrouped(self, groups: NDArray[np.str_], *, external: bool) -> Self:
        """With other names for its clusters, which may join some of them."""
        renamed = replace(self, groups=groups, external=external)
        before, after = self.clusters.tolist(), groups.tolist()
        if len(set(before)) == len(set(after)) == len(set(zip(before, after, strict=True))):
            vars(renamed)["primary"] = self.primary
        return renamed

    def one_per_patient(self) -> Self:
        if self.n == len(self.samples):
            return self
        cohort = AnnData(obs=pd.DataFrame({"patient": self.patients}, self.samples))
        return self.only(np.isin(np.arange(cohort.n_obs), one_per_patient(cohort)))

    @property
    def clusters(self) -> NDArray[np.str_]:
        """The samples that every interval counts as one."""
        return self.patients if self.groups is None else self.groups

    @cached_property
    def n(self) -> int:
        return len(set(self.patients.tolist()))

    @cached_property
    def weight(self) -> float:
        """What these patients count for in a pool."""
        return cohort_weight(self.one_per_patient().outcome)

    @property
    def gives_probability(self) -> bool:
        return self.endpoint == "response" and self.spec.estimator.gives_probability

    @property
    def refitted(self) -> bool:
        """Whether each fold's score was learned from the outcomes of the other folds."""
        return self.spec.learns == "outcomes" and not self.external

    @property
    def inflation(self) -> float:
        return TRAINING_INFLATION if self.refitted else 1.0

    @property
    def call_inflation(self) -> float:
        """As `inflation`, but also for a fixed score whose cut-off is chosen on these patients."""
        searched = self.endpoint == "response" and self.spec.estimator.searches_cut_off
        return TRAINING_INFLATION if searched and not self.external else self.inflation

    @property
    def comparable(self) -> NDArray[np.int_]:
        """Groups whose scores share one model: the folds, or everyone for a fixed formula."""
        return self.fold if self.spec.learns == "outcomes" else np.zeros_like(self.fold)

    @cached_property
    def primary(self) -> Estimate | None:
        repeats = len(self.score) if self.spec.learns == "outcomes" else 1
        score, fold = self.score[:repeats], self.comparable[:repeats]
        return concordance(score, fold, self.outcome, self.clusters, self.strata)

    def influence_by(self, all_clusters: NDArray[np.str_]) -> Floats:
        """The influence on `primary` of each of these sorted clusters, which include its own."""
        assert self.primary is not None
        place = all_clusters.searchsorted(self.clusters)
        return np.bincount(place, self.primary.influence, len(all_clusters)).astype(float)

    def quantiles(self) -> Floats:
        found = list(map(fold_quantiles, self.score, self.comparable))
        if self.strata is not None:
            found = [fold_quantiles(row, self.strata) for row in found]
        return np.array(found)

    def metrics(self) -> dict[str, tuple[float, float, float] | None]:
        """Each metric with its 95% limits; None where these patients do not determine it."""
        estimates = {primary_metric(self.endpoint): self.primary}
        if self.primary is not None:
            estimates |= self._response() if self.outcome.time is None else self._survival()
            estimates |= self._at_horizons()
        found = {}
        for name, estimate in estimates.items():
            inflation = self.call_inflation if name in CALL_METRICS else self.inflation
            found[name] = estimate.interval(self.clusters, inflation) if estimate else None
        return found

    def _response(self) -> dict[str, Estimate | None]:
        responder = self.outcome.event
        has_calls = not np.isnan(self.call).any()
        by_repeat = []
        for score, quantile, call in zip(self.score, self.quantiles(), self.call, strict=True):
            found = {"pr_auc": average_precision(quantile, responder)}
            if has_calls:
                found |= call_metrics(call, responder) | predictive_values(call, responder)
            else:
                found |= dict.fromkeys(CALL_METRICS)
            if self.gives_probability:
                found |= calibration(score, responder)
                if self.refitted:
                    # Stratified folds share one response rate, which puts it near 0 for any model.
                    del found["calibration_intercept"]
            by_repeat.append(found)
        means = {name: average([found[name] for found in by_repeat]) for name in by_repeat[0]}
        if has_calls and self.spec.estimator.searches_cut_off and not self.external:
            for name, variance in cut_off_variances(self.score[0], responder).items():
                if mean := means[name]:
                    means[name] = replace(mean, added_variance=variance)
        return means

    def _survival(self) -> dict[str, Estimate | None]:
        time, event = self.outcome.time, self.outcome.event
        if time is None or np.isnan(self.call).any():
            return {"hazard_ratio": None}
        above_median = 1 - self.call if self.turned else self.call
        ratio = average([log_hazard_ratio(high, time, event) for high in above_median])
        if ratio is None:
            return {"hazard_ratio": None}
        return {"hazard_ratio": replace(ratio, count=len(set(self.clusters[event == 1])))}

    @cached_property
    def _horizons(self) -> dict[str, Horizon]:
        time, event = self.outcome.time, self.outcome.event
        if time is None:
            return {}
        return {
            name: Horizon.of(months, time, event, self.patients)
            for name, months in HORIZON_METRICS.items()
        }

    def _at_horizons(self) -> dict[str, Estimate | None]:
        groups = self.comparable
        if self.strata is not None:
            groups = groups * (self.strata.max() + 1) + self.strata
        found = {name: at.auc(self.score, groups) for name, at in self._horizons.items()}
        return {name: auc and with_largest_variance_if_few(auc) for name, auc in found.items()}

    def why_no_auc(self) -> dict[str, str]:
        """For each time-dependent AUC, the reason to give if it has no estimate."""
        apart = "no fold has both an event before the horizon and a patient followed beyond it"
        return {name: at.obstacle or apart for name, at in self._horizons.items()}

    def table(self) -> pd.DataFrame:
        repeats, n = self.score.shape
        months = np.full(n, np.nan) if self.outcome.time is None else self.outcome.time
        return pd.DataFrame(
            {
                "repeat": np.repeat(np.arange(repeats), n) + 1,
                "fold": self.fold.ravel() + 1,
                "sample": np.tile(self.samples, repeats),
                "patient": np.tile(self.patients, repeats),
                "cluster": np.tile(pd.factorize(self.clusters)[0] + 1, repeats),
                "score": self.score.ravel(),
                "turned": self.turned,
                "is_probability": self.gives_probability,
                "quantile": self.quantiles().ravel(),
                "call": pd.array(self.call.ravel(), dtype="Int8"),
                "outcome": np.tile(self.outcome.event, repeats).astype(int),
                "months": np.tile(months, repeats),
            }
        )
