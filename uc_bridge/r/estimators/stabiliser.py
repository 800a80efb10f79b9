"""DESeq2's variance-stabilising transformation."""

import warnings
from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from uc_bridge.cohort import Floats
from uc_bridge.errors import InputError
from uc_bridge.r.adapters.vst import fit_vst
from uc_bridge.r.estimators.inputs import Samples, as_cohort, fit_table, new_table
from uc_bridge.r.estimators.whole_counts import with_all_genes

_ENOUGH_GENES = 200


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
        whole = with_all_genes(fit_table(self, X, ensure_min_features=2)[0], X)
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
        whole = with_all_genes(x, X)
        if len(self.model_.reference) > whole.shape[1]:
            raise InputError(
                "This transformation was fitted after a selector, and takes each sample's depth "
                "from all genes. Pass it that selector's output, unchanged."
            )
        return self.model_.transform(as_cohort(whole))[x.columns].to_numpy()
