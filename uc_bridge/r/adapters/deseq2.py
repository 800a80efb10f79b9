"""DESeq2: differential expression, size factors and the variance-stabilising transformation."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from uc_bridge._docs import shared_parameters
from uc_bridge.cohort import Floats, check_if_cohort
from uc_bridge.errors import InputError, some
from uc_bridge.r.adapters.counts import read_counts, size_factor_type
from uc_bridge.r.adapters.design import Contrast, DesignMatrix, Formula, read_design
from uc_bridge.r.calls import call_expensive_step, call_package_script, require
from uc_bridge.runtime.executor import job_count

_FIT_TYPES = ("parametric", "local", "mean")
_SHRINKING_PACKAGES = {"normal": "DESeq2", "apeglm": "apeglm", "ashr": "ashr"}


@shared_parameters
def deseq2(
    cohort: AnnData,
    *,
    design: Formula,
    contrast: Contrast | None = None,
    within: Mapping[str, object] | None = None,
    reduced: Formula | None = None,
    shrink: str | None = None,
    alpha: float = 0.1,
    fit_type: str = "parametric",
    jobs: int | None = None,
) -> pd.DataFrame:
    """DESeq2's Wald or likelihood-ratio test, as `DESeq` and `results` give it.

    Parameters
    ----------
    cohort
        Has `layers["counts"]`. Samples that lack a column of the design are dropped with a warning.
    design
        Columns of `obs`, joined as in `"~ patient + visit * responder"`, or listed. `patient` is
        always a category, and takes up the main effect of what is constant within patients.
    contrast
        `(column, level, reference)`, for a change that is positive where `level` is higher; a
        numeric column, for the change per unit; or a pair of these, for their interaction: how
        much the first changes with the second.
    within
        For each column that interacts with the contrast, the level or value at which to take it.
    reduced
        A smaller design, for a likelihood-ratio test of all the terms that it leaves out. Without
        `contrast` there is then no fold change.
    shrink
        The prior of `lfcShrink`: `normal`, or with those R packages `apeglm` or `ashr`. It is
        as with `coef=`, the reference being the first level. It changes `log2_fold_change` and `se`
        only, and runs on one core.
    alpha
        The false discovery rate that independent filtering is tuned for.
    fit_type
        The dispersion trend: `parametric`, `local` or `mean`.
    {cores}

    Returns
    -------
    A row per gene, in the cohort's order: `base_mean`, `log2_fold_change`, `se`, `statistic`,
    `p_value`, `p_adjusted`. Its `attrs` record the design, the dropped samples, the size factors
    and whether counts were rounded. Writes no slot.

    Examples
    --------
    >>> response, sex = ("responder", True, False), ("sex", "M", "F")
    >>> ucb.r.deseq2(cohort, design="~ sex + responder", contrast=response, shrink="normal")
    >>> ucb.r.deseq2(cohort, design="~ sex * responder", contrast=response, within={"sex": "F"})
    >>> ucb.r.deseq2(cohort, design="~ sex * responder", contrast=[response, sex])
    >>> ucb.r.deseq2(cohort, design="~ sex + recist", reduced="~ sex")
    """
    if not 0 < alpha < 1:
        raise InputError(f"`alpha` is a false discovery rate between 0 and 1, not {alpha}.")
    if fit_type not in _FIT_TYPES:
        raise InputError(f"Unknown `fit_type` '{fit_type}'. Choose {', '.join(_FIT_TYPES)}.")
    model = read_design(cohort, design, contrast, within, reduced)
    counts = read_counts(cohort, model.kept)
    kind = size_factor_type(counts)
    options = {**model.formula, "size_factor_type": kind, "alpha": alpha, "fit_type": fit_type}
    if shrink is None:
        step, options["jobs"] = "differential", job_count(jobs)
    else:
        _check_shrinkable(model, shrink)
        step, options["coefficient"], options["type"] = "shrunken", model.coefficient, shrink
    fit = call_expensive_step("DESeq2", step, counts.values.T, **options)
    factors = zip(cohort.obs_names[model.kept], fit["size_factors"].tolist(), strict=True)
    record = {
        "method": "deseq2",
        "counts_rounded": counts.rounded,
        "size_factor_type": kind,
        "size_factors": dict(factors),
        "fit_type": fit["fit_type"],
    }
    return model.gene_table(cohort, fit["table"], record | ({"shrink": shrink} if shrink else {}))


def _check_shrinkable(model: DesignMatrix, shrink: str) -> None:
    if shrink not in _SHRINKING_PACKAGES:
        raise InputError(f"`shrink` is one of {some(_SHRINKING_PACKAGES)}, not {shrink!r}.")
    if model.coefficient is None:
        raise InputError("Only a contrast has a fold change to shrink. Give `contrast`.")
    if shrink == "normal" and model.has_interaction:
        raise InputError("The normal prior cannot shrink a design with an interaction. Use 'ashr'.")
    require(_SHRINKING_PACKAGES[shrink])


def size_factors(cohort: AnnData) -> pd.Series:
    """DESeq2's size factors. For new samples, use `fit_vst(training).size_factors(new)`.

    Parameters
    ----------
    cohort
        Has `layers["counts"]`.

    Returns
    -------
    Each sample's depth, relative to the others. Writes no slot.
    """
    check_if_cohort(cohort)
    counts = read_counts(cohort)
    kind = size_factor_type(counts)
    found = call_package_script("DESeq2", "size_factors", counts.values.T, kind)
    factors = pd.Series(np.atleast_1d(found), index=cohort.obs_names, name="size_factor")
    factors.attrs = {"counts_rounded": counts.rounded, "size_factor_type": kind}
    return factors


@dataclass(frozen=True, eq=False)
class FrozenVst:
    """A fitted transformation. It needs no R, and treats each sample by itself."""

    reference: pd.Series
    """Each gene's count in a sample of size factor 1; 0 for a gene that is not used for scaling."""
    dispersion: float
    extra_poisson: float
    """The dispersion at a mean count `m` is `dispersion + extra_poisson / m`."""

    def size_factors(self, cohort: AnnData) -> pd.Series:
        """Measure the depth of new samples.

        Parameters
        ----------
        cohort
            Has counts of all the training cohort's genes.

        Returns
        -------
        Each sample's depth relative to the training cohort.
        """
        factors = self._factors(self._counts(cohort), cohort.obs_names)
        return pd.Series(factors, index=cohort.obs_names, name="size_factor")

    def transform(self, cohort: AnnData) -> pd.DataFrame:
        """Transform each sample by itself.

        Parameters
        ----------
        cohort
            Has counts of all the training cohort's genes.

        Returns
        -------
        Stabilised values on a log2 scale, samples by the training cohort's genes.
        """
        counts = self._counts(cohort)
        scaled = self.dispersion * counts / self._factors(counts, cohort.obs_names)[:, None]
        offset = 1 + self.extra_poisson
        stabilised = offset + 2 * scaled + 2 * np.sqrt(scaled * (offset + scaled))
        return pd.DataFrame(
            np.log2(stabilised / (4 * self.dispersion)),
            index=cohort.obs_names,
            columns=self.reference.index,
        )

    def _counts(self, cohort: AnnData) -> NDArray[np.int32]:
        check_if_cohort(cohort)
        columns = cohort.var_names.get_indexer(self.reference.index)
        if (columns < 0).any():
            raise InputError(
                f"The transformation was fitted with {some(self.reference.index[columns < 0])}, "
                "which this cohort lacks. Fit it on the genes that both cohorts have."
            )
        return read_counts(cohort).values[:, columns]

    def _factors(self, counts: NDArray[np.int32], samples: pd.Index) -> Floats:
        # DESeq2's own `geoMeans` rescales each batch to a mean of 1: a lone sample always gets 1.
        factors = _median_ratios(counts, self.reference.to_numpy())
        if np.isnan(factors).any():
            raise InputError(
                f"Samples {some(samples[np.isnan(factors)])} have no reads in the genes that set "
                "the size factors. Remove them."
            )
        return factors


def _median_ratios(counts: NDArray[np.int32], reference: Floats) -> Floats:
    factors = np.full(len(counts), np.nan)
    for i, sample in enumerate(counts):
        if (usable := (sample > 0) & (reference > 0)).any():
            factors[i] = np.exp(np.median(np.log(sample[usable] / reference[usable])))
    return factors


@shared_parameters
def fit_vst(cohort: AnnData, *, jobs: int | None = None) -> FrozenVst:
    """Fit DESeq2's variance-stabilising transformation, blind to any outcome.

    Parameters
    ----------
    cohort
        Has `layers["counts"]`.
    {cores}

    Returns
    -------
    The transformation, for any samples. Writes no slot.

    Examples
    --------
    >>> ucb.r.fit_vst(cohort[:40]).transform(cohort[40:])
    """
    check_if_cohort(cohort)
    if cohort.n_obs < 2:
        raise InputError(
            "Dispersions need two samples or more. Fit on a training cohort, "
            "and transform this one with `ucb.r.fit_vst(training).transform(cohort)`."
        )
    counts = read_counts(cohort)
    kind = size_factor_type(counts)
    fit = call_expensive_step("DESeq2", "vst_trend", counts.values.T, kind, jobs=job_count(jobs))
    if not fit["parametric"]:
        warnings.warn(
            "DESeq2's dispersion curve does not fit these counts, so the transformation uses "
            "their mean dispersion.",
            stacklevel=2,
        )
    used = counts.values.all(axis=0) if kind == "ratio" else counts.values.any(axis=0)
    reference = np.where(used, np.exp(np.log(np.maximum(counts.values, 1)).mean(axis=0)), 0)
    # `poscounts` rescales its factors by a constant, which the reference takes over.
    reference *= np.median(_median_ratios(counts.values, reference) / fit["size_factors"])
    return FrozenVst(
        pd.Series(reference, index=cohort.var_names), fit["dispersion"], fit["extra_poisson"]
    )


@shared_parameters
def vst(cohort: AnnData, *, jobs: int | None = None) -> pd.DataFrame:
    """`varianceStabilizingTransformation`. To keep test samples out of the fit, use `fit_vst`.

    Parameters
    ----------
    cohort
        Has `layers["counts"]`.
    {cores}

    Returns
    -------
    Samples by genes. Writes no slot.
    """
    return fit_vst(cohort, jobs=jobs).transform(cohort)
