"""DESeq2 and SAM as steps of a scikit-learn pipeline, which select and transform genes.

Size factors from selected genes alone would take the difference between the classes for depth,
and remove it. So a selector's output refers, in its `attrs`, to the table that it came from.
"""

import warnings
from abc import abstractmethod
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from uc_bridge.cohort import Floats
from uc_bridge.errors import InputError
from uc_bridge.r.adapters.deseq2 import deseq2, fit_vst
from uc_bridge.r.adapters.samr import samr
from uc_bridge.r.estimators import Samples, as_cohort, class_codes, fit_table, new_table

_KEY = "all_genes"

_LEAST_FOR_A_TREND = 10

_ENOUGH_GENES = 200


@dataclass(frozen=True, eq=False)
class _Shared:
    table: pd.DataFrame

    def __deepcopy__(self, _: object) -> Self:
        # pandas copies `attrs` in every operation.
        return self


def _selected(table: pd.DataFrame, columns: np.ndarray, given: Any) -> pd.DataFrame:
    """Some columns of `table`, which is `given` as checked."""
    part = table.loc[:, columns]
    part.attrs = {_KEY: _Shared(_with_all_genes(table, given))}
    return part


def _with_all_genes(table: pd.DataFrame, given: Any) -> pd.DataFrame:
    """The table from which `given` was selected, if its values are unchanged; otherwise `table`."""
    if (shared := getattr(given, "attrs", {}).get(_KEY)) is None:
        return table
    whole = shared.table
    if whole.index.is_unique and not whole.index.equals(table.index):
        whole = whole.reindex(table.index)
    return whole if whole.reindex(columns=table.columns).equals(table) else table


# scikit-learn's wrapping of outputs would rebuild the table, and lose its `attrs`.
class _Selector(SelectorMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    k: int | None
    fdr: float | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    @abstractmethod
    def _test(self, x: pd.DataFrame, given: Samples, codes: np.ndarray) -> pd.DataFrame:
        """By gene: `score`, which is NaN if untested, and whether it is `significant`."""

    def fit(self, X: Samples, y: ArrayLike) -> Self:
        """Test the genes, in R.

        Parameters
        ----------
        X
            Samples by genes, or an AnnData.
        y
            Each sample's class.

        Returns
        -------
        This estimator, with `scores_`: higher for a clearer difference, and NaN if untested.
        """
        if not (self.k is None or (isinstance(self.k, Integral) and self.k > 0)):
            raise InputError(f"`k` is a number of genes, or None for no limit; not {self.k!r}.")
        if not (self.fdr is None or 0 < self.fdr < 1):
            raise InputError(f"`fdr` lies between 0 and 1, or is None; not {self.fdr!r}.")
        x, labels = fit_table(self, X, y, ensure_min_features=2)
        tests = self._test(x, X, class_codes(labels)[1])
        self.scores_ = tests["score"].to_numpy()
        passed = tests["score"].where(tests["significant"] | (self.fdr is None)).dropna()
        best = passed.sort_index().sort_values(ascending=False, kind="stable").iloc[: self.k]
        self.support_ = x.columns.isin(best.index)
        return self

    def transform(self, X: Samples) -> pd.DataFrame:
        """Keep the chosen genes.

        Parameters
        ----------
        X
            As for `fit`.

        Returns
        -------
        Their values, unchanged. It is always a DataFrame, through which a `VstTransformer` that
        comes next still sees all genes.
        """
        x = new_table(self, X)
        if not self.support_.any():
            raise InputError("No gene was significant. Raise `fdr`, or set it to None.")
        return _selected(x, self.support_, X)

    def fit_transform(self, X: Samples, y: ArrayLike | None = None) -> pd.DataFrame:
        """`fit`, and then `transform`.

        Parameters
        ----------
        X
            As for `fit`.
        y
            As for `fit`.

        Returns
        -------
        As for `transform`.
        """
        return self.fit(X, y).transform(X)  # type: ignore[arg-type]

    def set_output(self, *, transform: Any = None) -> Self:
        """Accept a pipeline's choice of container. The output stays a DataFrame.

        Parameters
        ----------
        transform
            Not used.

        Returns
        -------
        This estimator.
        """
        return self

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self)
        return self.support_


class Deseq2Selector(_Selector):
    """Keep the genes whose read counts differ most clearly between classes, by DESeq2.

    Two classes get Wald's test, and more the likelihood-ratio test. Fitted, it has their `table_`.

    Parameters
    ----------
    k
        The most genes to keep; None for no limit.
    fdr
        Keep only genes whose adjusted p-value is below this.
    jobs
        Cores for DESeq2.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> steps = ucb.r.Deseq2Selector(k=50), ucb.r.VstTransformer(), ucb.r.GlmnetClassifier()
    >>> known = cohort[cohort.obs["responder"].notna()]
    >>> make_pipeline(*steps).fit(known.to_df("counts"), known.obs["responder"])
    """

    def __init__(self, k: int | None = 50, *, fdr: float | None = None, jobs: int = 1) -> None:
        self.k = k
        self.fdr = fdr
        self.jobs = jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags

    def _test(self, x: pd.DataFrame, given: Samples, codes: np.ndarray) -> pd.DataFrame:
        whole = _with_all_genes(x, given)
        cohort = as_cohort(whole, label=codes.astype(str))
        test: dict[str, Any] = (
            {"contrast": ("label", "1", "0")} if codes.max() == 1 else {"reduced": "~ 1"}
        )
        alpha = self.fdr or 0.1
        if whole.shape[1] < _LEAST_FOR_A_TREND:
            test["fit_type"] = "mean"
        table = deseq2(cohort, design=["label"], alpha=alpha, jobs=self.jobs, **test).loc[x.columns]
        table.attrs = {}  # They name the training samples.
        self.table_ = table
        # A gene with an outlying count has a statistic and no p-value.
        score = table["statistic"].abs().where(table["p_value"].notna())
        return pd.DataFrame({"score": score, "significant": table["p_adjusted"] < alpha})


class SamSelector(_Selector):
    """Keep the genes whose log2 values differ most clearly between classes, by SAM.

    With more than two classes, a gene has its best score for one class against the rest.

    Parameters
    ----------
    k
        The most genes to keep; None for no limit.
    fdr
        Keep only genes that are significant at this median false discovery rate.
    permutations
        How many estimate that rate.
    seed
        Draws the permutations.

    Examples
    --------
    >>> ucb.r.SamSelector(k=10).fit(cohort, cohort.obs["sex"]).get_feature_names_out()
    """

    def __init__(
        self,
        k: int | None = 50,
        *,
        fdr: float | None = None,
        permutations: int = 100,
        seed: int = 0,
    ) -> None:
        self.k = k
        self.fdr = fdr
        self.permutations = permutations
        self.seed = seed

    def _test(self, x: pd.DataFrame, given: Samples, codes: np.ndarray) -> pd.DataFrame:
        cohort = as_cohort(x, label=codes)
        # The scores do not depend on the permutations.
        options: dict[str, Any] = {"permutations": 2}
        if self.fdr is not None:
            options = {"permutations": self.permutations, "fdr": self.fdr, "seed": self.seed}
        cases = [1] if codes.max() == 1 else range(codes.max() + 1)
        tables = pd.concat(samr(cohort, groupby="label", group=case, **options) for case in cases)
        tables = tables.assign(score=tables["score"].abs())
        return tables.groupby(level=0, sort=False)[["score", "significant"]].max()


class VstTransformer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Read counts to depth-corrected, variance-stabilised log2 values, by DESeq2.

    Each sample is transformed by itself, on the scale of the training samples. Straight after a
    `Deseq2Selector`, size factors and dispersions still come from all genes, so the values are
    those that transforming first would give. Any other selector belongs after this step.

    Parameters
    ----------
    jobs
        Cores for DESeq2.

    Examples
    --------
    >>> ucb.r.VstTransformer().fit(cohort[:40]).transform(cohort[40:])
    """

    def __init__(self, *, jobs: int = 1) -> None:
        self.jobs = jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags

    def fit(self, X: Samples, y: ArrayLike | None = None) -> Self:
        """Learn the reference sample and the dispersion trend, in R.

        Parameters
        ----------
        X
            Counts, samples by genes, or an AnnData with `layers["counts"]`.
        y
            Not used.

        Returns
        -------
        This estimator, with the transformation as `model_`.
        """
        whole = _with_all_genes(fit_table(self, X, ensure_min_features=2)[0], X)
        if whole.shape[1] < _ENOUGH_GENES:
            warnings.warn(
                f"Size factors come from only {whole.shape[1]} genes. If those were chosen for "
                "differing between classes, put VstTransformer before that step.",
                stacklevel=2,
            )
        self.model_ = fit_vst(as_cohort(whole), jobs=self.jobs)
        return self

    def transform(self, X: Samples) -> Floats:
        """Transform counts.

        Parameters
        ----------
        X
            As for `fit`.

        Returns
        -------
        Samples by genes.
        """
        x = new_table(self, X)
        whole = _with_all_genes(x, X)
        if len(self.model_.reference) > whole.shape[1]:
            raise InputError(
                "This transformation was fitted after a selector, and takes each sample's depth "
                "from all genes. Pass it that selector's output, unchanged."
            )
        return self.model_.transform(as_cohort(whole))[x.columns].to_numpy()
