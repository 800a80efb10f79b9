"""Finding a small weighted signature: an elastic net that may keep only a few genes."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import expit, logit

import uc_bridge.r as r
from uc_bridge._docs import shared_parameters
from uc_bridge.cohort import ENDPOINTS, Floats, Outcome, outcome
from uc_bridge.errors import InputError, some
from uc_bridge.genes.matching import match_genes
from uc_bridge.models.base import Needs
from uc_bridge.models.features import LINEAR_STATE, LinearMethod, Scaled, field_matrix, usable_genes
from uc_bridge.models.registry import MethodSpec
from uc_bridge.models.state import stored
from uc_bridge.pp.scales import log_expression, moments, standardise, varies
from uc_bridge.stats.folds import INNER_FOLDS, cohort_folds

# These were chosen on planted data alone. `benchmarks/discovery.py defaults` repeats that study.
MAX_GENES = 20
MIXING = 0.5
"""glmnet's alpha. The lasso keeps one of several genes that move together, and this keeps more."""
_N_PENALTIES, _SMALLEST_PENALTY = 80, 0.05
# At the top of the path glmnet can leave one weight of rounding size.
_ROUNDING = 1e-12
# Each inner training set then holds the two of each class that glmnet needs.
_FEWEST_IN_A_CLASS = 3


def choose_weights(
    z: Floats,
    observed: Outcome,
    folds: NDArray[np.int_],
    *,
    max_genes: int = MAX_GENES,
    baseline: Floats | None = None,
    mixing: float = MIXING,
) -> Floats:
    """A weight for each column of `z`, of which between one and `max_genes` are not zero.

    Among the penalties that keep so few genes, it takes the one with the least deviance over
    `folds`. The columns of `baseline` are in every model, so the genes have to add to them.
    """
    n_genes = z.shape[1]
    x = pd.DataFrame(z if baseline is None else np.hstack([z, baseline]), copy=False)
    with warnings.catch_warnings():
        # The answer says in plain words when a class is small.
        warnings.filterwarnings("ignore", ".*dangerous ground")
        fit = r.glmnet(
            x,
            observed.event,
            time=observed.time,
            alpha=mixing,
            folds=folds,
            n_lambda=_N_PENALTIES,
            lambda_min_ratio=_SMALLEST_PENALTY,
            standardize=False,
            max_features=max_genes + x.shape[1] - n_genes,
            unpenalised=list(x.columns[n_genes:]),
        )
    path = fit.path[fit.path.index < n_genes]
    path = path.where(path.abs() > _ROUNDING, 0.0)
    sizes = np.count_nonzero(path, axis=0)
    allowed = (sizes > 0) & (sizes <= max_genes)
    if allowed.any():
        deviance = np.nan_to_num(np.asarray(fit.cv_error), nan=np.inf)
        chosen = path.iloc[:, np.flatnonzero(allowed)[deviance[allowed].argmin()]]
    else:
        # More genes than are allowed came in at one step.
        first = path.iloc[:, np.argmax(sizes > 0)]
        chosen = first[first.abs().nlargest(max_genes).index]
    return np.asarray(chosen.reindex(range(n_genes), fill_value=0.0), dtype=float)


@stored("signature-scaling")
@dataclass(frozen=True)
class SignatureScaled(Scaled):
    """Z-scores of the values that a signature reads: log2(TPM + 1) where a cohort has TPM."""

    @classmethod
    def learn(cls, cohort: AnnData, genes: Sequence[str] = (), fields: Sequence[str] = ()) -> Self:
        centre, spread = moments(log_expression(cohort, genes))
        return cls(list(genes), [], centre, np.where(spread > 0, spread, 1.0))

    def _expression(self, cohort: AnnData) -> Floats:
        return log_expression(cohort, self.genes)


@stored("signature-search", LINEAR_STATE)
@shared_parameters
class SignatureSearch(LinearMethod):
    """The method behind `ucb.discover`: a logistic or Cox elastic net that keeps a few genes.

    Filtering, scaling, the genes, their number and the cut-off are all learned in `fit`. Five inner
    folds choose the penalty. It always keeps a gene, so only held-out patients can show whether it
    found anything.

    Parameters
    ----------
    max_genes
        The most genes that it may keep.
    candidates
        The genes to choose among; by default all that vary and are expressed.
    baseline
        Columns of `obs` that the genes have to add to. Genes are then chosen on the patients who
        have them all. The score is still that of the genes alone.
    categories
        Those of the baseline's columns whose values label groups.
    {endpoint}
    seed
        For the inner folds.

    Examples
    --------
    >>> ucb.models.SignatureSearch(5).fit(ucb.datasets.simulate(80, 120)).importances()
    """

    endpoints = ENDPOINTS

    def __init__(
        self,
        max_genes: int = MAX_GENES,
        *,
        candidates: Sequence[str] | None = None,
        baseline: Sequence[str] = (),
        categories: Sequence[str] = (),
        endpoint: str = "response",
        seed: int = 0,
    ) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.max_genes = max_genes
        self.candidates = candidates
        self.baseline = baseline
        self.categories = categories

    def needs(self) -> Needs:
        return Needs(
            all_genes=True,
            layers=("tpm",),
            optional_fields=tuple(self.baseline),
            r_packages=("glmnet",),
        )

    def chooses_among(self, cohort: AnnData, usable: list[str]) -> list[str]:
        if self.candidates is None:
            return usable
        return sorted(set(match_genes(self.candidates, cohort.var_names).values()) & set(usable))

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        genes = self.chooses_among(cohort, usable_genes(cohort))
        # A gene without a length has no TPM.
        has_values = varies(log_expression(cohort, genes))
        features = SignatureScaled.learn(cohort, genes).only(has_values)
        if len(features.genes) < 2:
            raise InputError(
                f"Only {len(features.genes)} of the genes to choose among vary and are expressed, "
                "so there is nothing to choose. Give more candidate genes, or none."
            )
        z, observed = features.matrix(cohort), outcome(cohort, self.endpoint)
        rows, baseline = self._baseline(cohort)
        self._check_enough(observed[rows])
        weights = choose_weights(
            z[rows],
            observed[rows],
            cohort_folds(AnnData(obs=cohort.obs[rows]), self.endpoint, INNER_FOLDS, self.seed),
            max_genes=self.max_genes,
            baseline=baseline,
        )
        self._keep(features, weights, _intercept(z @ weights, observed))

    def _baseline(self, cohort: AnnData) -> tuple[NDArray[np.bool_], Floats]:
        """The patients who have the whole baseline, and its columns among them.

        Gaps are not filled, or a gene that follows TMB would be chosen to stand in for it.
        """
        columns = cohort.obs.reindex(columns=list(self.baseline))
        rows = columns.notna().all(axis=1).to_numpy()
        quantities = [name for name in self.baseline if name not in self.categories]
        parts = [field_matrix(cohort, quantities)[rows]]
        for name in self.categories:
            levels = pd.get_dummies(columns.loc[rows, name].astype(str), drop_first=True)
            parts.append(levels.to_numpy(dtype=float))
        x = np.hstack(parts)
        return rows, standardise(x[:, varies(x)]) if rows.any() else x

    def _check_enough(self, observed: Outcome) -> None:
        events = int(observed.event.sum())
        fewest = events if observed.time is not None else min(events, len(observed.event) - events)
        if fewest >= _FEWEST_IN_A_CLASS:
            return
        kind = "responded" if observed.time is None else "had an event"
        who = f" with {some(self.baseline)}" if self.baseline else ""
        raise InputError(
            f"{events} of {len(observed.event)} training patients{who} {kind}, which leaves too "
            "few in a group to choose genes by. Use more patients."
        )


class FrozenSignature(LinearMethod):
    """A finished search. Fitted on the same patients, it scores as their saved model does.

    It learns only each gene's mean and deviation, so that it can follow a change of unit.
    """

    endpoints = ENDPOINTS

    def __init__(
        self,
        weights: Mapping[str, float],
        intercept: float,
        cut_off: float,
        *,
        endpoint: str = "response",
        seed: int = 0,
    ) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.weights = weights
        self.intercept = intercept
        self.cut_off = cut_off

    @classmethod
    def of(cls, search: SignatureSearch) -> Self:
        return cls(search.importances().to_dict(), search.intercept_, search.threshold_)

    def needs(self) -> Needs:
        return Needs(gene_lists={"the signature": list(self.weights)}, layers=("tpm",))

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        features = SignatureScaled.learn(cohort, list(self.weights))
        self._keep(features, np.array(list(self.weights.values())), self.intercept)

    def _learn_cut_offs(self, training: AnnData) -> Self:
        super()._learn_cut_offs(training)
        self.threshold_ = self.cut_off
        if self.endpoint != "response":
            self.median_ = self.cut_off
        return self


def _intercept(scores: Floats, observed: Outcome) -> float:
    """The one at which the mean probability is the response rate. A Cox model has none."""
    if observed.time is not None:
        return 0.0
    rate, reach = observed.event.mean(), np.abs(scores).max() + 1
    limits = logit(rate) - reach, logit(rate) + reach
    return float(brentq(lambda intercept: expit(scores + intercept).mean() - rate, *limits))


METHODS = [
    MethodSpec(
        "discover",
        SignatureSearch(),
        f"Elastic net that keeps at most {MAX_GENES} genes, as `uc-bridge discover` runs it",
        default=False,
        display_name="Discovered signature",
        reference="Zou and Hastie 2005, J R Stat Soc B 67:301",
    )
]
