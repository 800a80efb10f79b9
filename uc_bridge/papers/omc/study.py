"""The paper's patients, models and measures, which all its analyses share."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn import metrics
from sklearn.tree import DecisionTreeRegressor

import uc_bridge as ucb
from uc_bridge.errors import option
from uc_bridge.models.omc import OMC, PublishedSearch, omc_as_published
from uc_bridge.papers.claims import Claim
from uc_bridge.papers.recipe import Z_SCORED, BaseRecipe

LEARNERS = {
    "cart": "CART",
    "rf": "Forest",
    "xgb": "XGBoost",
    "lgbm": "LightGBM",
    "knn": "KNN",
    "lr": "Linear",
    "svm-linear": "Linear SVM",
    "svm-rbf": "RBF SVM",
}
ROLES = ("imvigor210", "snyder")
GENES, WITH_CLINICAL = "genes", "genes+clinical"
AUTHORS_SEED = 58554051
BURDENS = (
    "TMB and neoantigens enter as log2(value + 1), scaled to IMvigor210's median where the units "
    "differ, and a missing one takes the mean"
)
_CLINICAL = f"the three treatment-history features are left out; {BURDENS}"
_CUT_K = 10
_FIVE_RUNS = "Runs with different seeds"


class Study(BaseRecipe):
    def remaining(self, claim: Claim) -> Iterator[str]:
        yield from [Z_SCORED] if claim.cohort == "merged" else super().remaining(claim)
        if claim.id.split("_")[0] in LEARNERS:
            yield "the learner is one that the paper singled out by its result in these patients"

    @cached_property
    def merged(self) -> AnnData:
        """Both cohorts, each z-scored by itself. A patient who is in both has one ID."""
        return ucb.merge({role: self.cohort(role) for role in ROLES})

    @cached_property
    def stacked(self) -> AnnData:
        """Both cohorts as the paper has them: log2(count + 1), and every sample a patient."""
        both = self.merged.copy()
        both.obs["patient"] = both.obs_names
        parts = [self.cohort(role) for role in ROLES]
        if all("counts" in cohort.layers for cohort in parts):
            _set_log_counts(both, np.vstack([_counts(part, both.var_names) for part in parts]))
        return both

    def part(self, role: str) -> AnnData:
        return self.stacked[self.stacked.obs["cohort"] == role].copy()

    @cached_property
    def discovery(self) -> AnnData:
        if "snyder" in self.cohorts:
            return self.part("imvigor210")
        alone = self.cohort("imvigor210").copy()
        if "counts" in alone.layers:
            _set_log_counts(alone, ucb.cohort.values(alone, "counts"))
        return alone

    @cached_property
    def runs(self) -> int:
        return self.amount(_FIVE_RUNS, full=5, quick=2)

    def method(self, learner: str, features: str = GENES, **options: object) -> OMC:
        """An OMC model that searches as far as this run allows."""
        if learner in self.cut:
            names = ", ".join(LEARNERS[name] for name in self.cut)
            self.cuts["k"] = f"Largest k for {names}: {_CUT_K}, not half the patients"
            options["max_k"] = _CUT_K
        return OMC(learner).set_params(features=features, **options)

    def unlike(self, learner: str, features: str = GENES) -> str:
        """How a model here is not the paper's."""
        cut = f"this run stopped {LEARNERS[learner]} at k = {_CUT_K}"
        reasons = {
            cut: learner in self.cut,
            _CLINICAL: features != GENES,
            "genes are not limited to those of the validation cohort": "snyder" not in self.cohorts,
        }
        return "; ".join(reason for reason, holds in reasons.items() if holds)

    @cached_property
    def _searches(self) -> dict[tuple[str, str, int], PublishedSearch]:
        return {}

    def search(self, learner: str, features: str = GENES, run: int = 0) -> PublishedSearch:
        """The authors' search on the discovery cohort. Their seed reaches only the learner."""
        if (key := (learner, features, run)) not in self._searches:
            seed = self.seed + run if run else AUTHORS_SEED
            method = self.method(learner, features, seed=seed)
            if learner == "cart":
                method.set_params(learner=DecisionTreeRegressor())
            self._searches[key] = omc_as_published(self.discovery, method)
        return self._searches[key]


def _counts(cohort: AnnData, genes: pd.Index) -> np.ndarray:
    own = ucb.genes.match_genes(genes, cohort.var_names)
    return ucb.cohort.values(cohort[:, [own[gene] for gene in genes]], "counts")


def _set_log_counts(cohort: AnnData, counts: np.ndarray) -> None:
    cohort.X = np.log2(counts + 1)
    ucb.cohort.set_info(cohort, replace(ucb.cohort.info(cohort), unit="log2", scale="log2"))


def responded(cohort: AnnData) -> pd.Series:
    """True for CR or PR, by sample, for those whose RECIST is known."""
    recist = pd.Series(ucb.cohort.numeric(cohort, "recist"), cohort.obs_names).dropna()
    if recist.empty:
        name = ucb.cohort.info(cohort).name
        raise ucb.InputError(
            f"needs RECIST in '{name}' (import with {option('mapping', {'recist': 'COLUMN'})})"
        )
    return recist <= 2


def measures(truth: pd.Series, score: pd.Series, cut: float | None = None) -> dict[str, float]:
    """The paper's three measures. Its PR-AUC is trapezoidal, and for non-response.

    A score of `cut` or more is a responder; by default, from the middle of the scores' range.
    """
    score = score.reindex(truth.index).dropna()
    truth = truth[score.index]
    if truth.nunique() < 2:
        raise ucb.InputError("needs scores for both responders and non-responders")
    cut = (score.min() + score.max()) / 2 if cut is None else cut
    precision, recall, _ = metrics.precision_recall_curve(~truth, -score)
    return {
        "MCC": metrics.matthews_corrcoef(truth, score >= cut),
        "ROC-AUC": metrics.roc_auc_score(truth, score),
        "PR-AUC": metrics.auc(recall, precision),
    }


def row_of(result: ucb.Comparison, method: str, protocol: str, metric: str = "mcc") -> pd.Series:
    """A row of `metrics`, or the row that says why the method has none."""
    own = result.metrics[result.metrics["method"] == method]
    own = own[(own["protocol"] == "external") == (protocol == "external")]
    if (own["status"] == "failed").any():
        raise ucb.UcBridgeError(f"{method} failed: {own['note'].iloc[0]}")
    wanted = own[own["metric"] == metric]
    return (wanted if len(wanted) else own).iloc[0]
