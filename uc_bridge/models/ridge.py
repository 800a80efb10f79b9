"""Ridge regression on all genes, on the clinical fields, and on random genes as a control."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData

from uc_bridge.categories import is_category
from uc_bridge.cohort import CLINICAL_FIELDS, ENDPOINTS, numeric, outcome
from uc_bridge.errors import InputError, option, some
from uc_bridge.models.features import Scaled, usable_genes, varying_fields
from uc_bridge.models.linear import LINEAR_STATE, LinearMethod
from uc_bridge.models.needs import Needs
from uc_bridge.models.spec import MethodSpec
from uc_bridge.models.storing import stored
from uc_bridge.stats.folds import INNER_FOLDS, cohort_folds
from uc_bridge.stats.ridge import fit_ridge

_SELDOM_PUBLISHED = ("pdl1_tc", "stage", "sex", "age")


@stored("ridge", LINEAR_STATE)
class Ridge(LinearMethod):
    """Ridge regression on all usable genes: logistic for response, and Cox for survival.

    Parameters
    ----------
    penalty
        glmnet's lambda. By default five inner folds choose it by deviance.
    endpoint, seed
        As for `Method`.

    Examples
    --------
    >>> cohort = ucb.datasets.simulate(80, 120)
    >>> ucb.models.Ridge().fit(cohort).importances().head()
    """

    endpoints = ENDPOINTS

    def __init__(
        self, penalty: float | None = None, *, endpoint: str = "response", seed: int = 0
    ) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.penalty = penalty

    def _features(self, cohort: AnnData) -> Scaled:
        return Scaled.learn(cohort, usable_genes(cohort))

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        features = self._features(cohort)
        folds = cohort_folds(cohort, self.endpoint, INNER_FOLDS, self.seed)
        fit = fit_ridge(
            features.matrix(cohort),
            outcome(cohort, self.endpoint),
            penalty=self.penalty,
            folds=folds,
        )
        self.penalty_ = fit.penalty
        self._keep(features, fit.weights, fit.intercept)


@stored("random-genes", LINEAR_STATE)
class RandomGenes(Ridge):
    """Ridge regression on genes drawn afresh in every fit.

    Parameters
    ----------
    n_genes
        How many of the usable genes to draw.
    endpoint, seed
        As for `Method`.
    """

    def __init__(self, n_genes: int = 50, *, endpoint: str = "response", seed: int = 0) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.n_genes = n_genes

    def _features(self, cohort: AnnData) -> Scaled:
        usable = usable_genes(cohort)
        drawn = np.random.default_rng(self.seed).permutation(len(usable))[: self.n_genes]
        return Scaled.learn(cohort, [usable[at] for at in sorted(drawn)])

    def chooses_among(self, cohort: AnnData, usable: list[str]) -> None:
        return None


@stored("clinical", LINEAR_STATE)
class Clinical(Ridge):
    """Ridge regression on clinical fields.

    Parameters
    ----------
    fields
        Columns of `obs`, each of which a cohort must have. Only where all the default ones are
        asked for may it lack `pdl1_tc`, `stage`, `sex` and `age`, which few trials publish.
    reduced
        Do without any field but `tmb`.
    endpoint, seed
        As for `Method`.
    """

    def __init__(
        self,
        fields: Sequence[str] = CLINICAL_FIELDS,
        *,
        reduced: bool = False,
        endpoint: str = "response",
        seed: int = 0,
    ) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.fields = fields
        self.reduced = reduced

    def _features(self, cohort: AnnData) -> Scaled:
        self._check_no_categories(cohort)
        present = varying_fields(cohort, self.fields)
        absent = ", ".join(name for name in self.fields if name not in present)
        without = f" (absent or constant: {absent})" if absent else ""
        self.notes_.append(f"uses {', '.join(present) or 'no field'}{without}")
        return Scaled.learn(cohort, fields=present)

    def _check_no_categories(self, cohort: AnnData) -> None:
        """Each field gets one weight, which would put three categories on a line."""
        for name in self.fields:
            if name in CLINICAL_FIELDS or name not in cohort.obs:
                continue
            if cohort.obs[name].nunique() > 2 and is_category(cohort, cohort.obs[name]):
                raise InputError(
                    f"'{name}' holds categories, and the clinical model takes numbers. Give it a "
                    "column of 0 and 1 for each category, as `pandas.get_dummies` makes them."
                )

    def needs(self) -> Needs:
        tmb = ("tmb",) if "tmb" in self.fields else ()
        return Needs(fields=tmb, optional_fields=tuple(self.fields), check=self._lacking)

    def _lacking(self, cohort: AnnData) -> str | None:
        if not hasattr(self, "features_"):
            self._check_no_categories(cohort)
        advice = f"import with {option('mapping', {'FIELD': 'COLUMN'})}"
        others = [name for name in self.fields if name != "tmb"] or self.fields
        if not varying_fields(cohort, others):
            return f"needs one of {', '.join(others)} ({advice})"
        spared = _SELDOM_PUBLISHED if set(CLINICAL_FIELDS) <= set(others) else ()
        required = [] if self.reduced else [name for name in others if name not in spared]
        if absent := [name for name in required if np.isnan(numeric(cohort, name)).all()]:
            return f"needs {some(absent)}, which the cohort lacks ({advice})"
        return None


METHODS = [
    MethodSpec("ridge", Ridge(), "Ridge logistic regression on all genes", endpoints=("response",)),
    MethodSpec("random-genes", RandomGenes(), "Control: ridge regression on 50 random genes"),
    MethodSpec(
        "clinical",
        Clinical(),
        "Ridge regression on PD-L1, ECOG and liver metastases, with any of stage, sex and age",
        fallback="clinical-reduced",
    ),
    MethodSpec(
        "clinical-reduced",
        Clinical(reduced=True),
        "Ridge regression on those of the clinical fields that the cohort has",
        default=False,
    ),
]
