"""Cell fractions, by non-negative regression of each sample on the profiles of pure cell types."""

import warnings

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.optimize import nnls

from uc_bridge.cohort import Floats, check_if_cohort, info, values
from uc_bridge.errors import InputError, some
from uc_bridge.genes.inputs import known_genes, lacking_genes, lacking_scale
from uc_bridge.genes.matching import MIN_COVERAGE
from uc_bridge.io.extras.signature_matrix import SignatureMatrix, read_signature_matrix
from uc_bridge.io.tables.table import Source
from uc_bridge.pp.linear_scale import amounts
from uc_bridge.pp.units import GENOME_WIDE, MILLION


def deconvolve(
    cohort: AnnData,
    signature: SignatureMatrix | Source,
    *,
    relative: bool = False,
    min_coverage: float = MIN_COVERAGE,
    key: str = "deconvolution",
) -> pd.DataFrame:
    """Estimate each sample's cell fractions from its TPM. No sample's result depends on another's.

    As in quanTIseq, genome-wide TPM is first scaled to add up to a million, which that of
    protein-coding genes alone does not.

    Parameters
    ----------
    cohort
        A cohort.
    signature
        A table of genes by cell types, or what `io.read_signature_matrix` returns.
    relative
        Give shares of those cell types alone, with no `Other`. Use it when the signature (LM22) or
        the cohort is not in TPM.
    min_coverage
        The least share of the signature's genes that the cohort must have.
    key
        Names the slots written.

    Returns
    -------
    Samples by cell types, with the remainder as `Other`. Writes that to `obsm[key]`, and to
    `uns[key]` `relative`, the genes `used`, `absent` and `excluded`, and the `scaling`.
    """
    check_if_cohort(cohort)
    name = info(cohort).name
    if not isinstance(signature, SignatureMatrix):
        signature = read_signature_matrix(signature)
    if reason := lacking_scale(cohort, "log" if relative else "tpm"):
        advice = "" if lacking_scale(cohort, "log") else ", or use `relative=True`"
        raise InputError(f"Cohort '{name}': deconvolution {reason}. Import it as TPM{advice}.")
    genes = signature.profiles.index
    if reason := lacking_genes(cohort, {"the signature matrix": list(genes)}, min_coverage):
        raise InputError(
            f"Cohort '{name}': deconvolution {reason}. Use genome-wide expression under gene "
            "symbols, or lower `min_coverage`."
        )
    found = known_genes(cohort, genes)
    profiles = signature.profiles.loc[list(found)].to_numpy()
    cell_types = signature.profiles.columns
    if np.linalg.matrix_rank(profiles) < len(cell_types):
        raise InputError(
            f"The {len(found)} signature genes that cohort '{name}' has cannot tell the "
            f"{len(cell_types)} cell types apart. Merge or remove cell types of the same profile."
        )
    scaling = signature.scaling[cell_types].to_numpy()
    mixtures = amounts(cohort, list(found.values()))
    if not relative:
        mixtures *= _to_a_million(cohort)[:, None]
    rows = [_fractions(profiles, mixture, scaling, relative) for mixture in mixtures]
    fractions = pd.DataFrame(rows, index=cohort.obs_names, columns=cell_types)
    if not relative:
        fractions["Other"] = (1 - fractions.sum(axis=1, skipna=False)).clip(lower=0)
    if (failed := fractions.isna().any(axis=1)).any():
        warnings.warn(
            f"Samples {some(cohort.obs_names[failed])} have no fractions: a signature gene has no "
            "value there, or none is expressed.",
            stacklevel=2,
        )
    cohort.obsm[key] = fractions
    cohort.uns[key] = {
        "relative": relative,
        "used": list(found.values()),
        "absent": [gene for gene in genes if gene not in found],
        "excluded": list(signature.excluded),
        "scaling": signature.scaling.to_frame("mrna_content"),
    }
    return fractions


def _to_a_million(cohort: AnnData) -> Floats:
    """Each sample's factor. A panel's TPM must already be a share of the whole transcriptome."""
    totals = np.nansum(values(cohort, "tpm"), axis=1)
    if cohort.n_vars >= GENOME_WIDE:
        return MILLION / np.where(totals > 0, totals, MILLION)
    if np.allclose(totals, MILLION, rtol=0.01):
        raise InputError(
            f"The TPM of cohort '{info(cohort).name}' adds up to a million over just "
            f"{cohort.n_vars:,} genes, which would inflate every fraction. Use genome-wide TPM, "
            "or `relative=True`."
        )
    return np.ones(cohort.n_obs)


def _fractions(profiles: Floats, mixture: Floats, scaling: Floats, relative: bool) -> Floats:
    if np.isnan(mixture).any():
        return np.full(len(scaling), np.nan)
    mrna = nnls(profiles, mixture)[0]
    if not mrna.any():
        return np.full(len(scaling), np.nan if relative else 0.0)
    if not relative and mrna.sum() > 1:
        mrna = _summing_to_one(profiles, mixture)
    cells = mrna / scaling
    return cells / cells.sum() * (1 if relative else mrna.sum())


def _summing_to_one(profiles: Floats, mixture: Floats) -> Floats:
    """The best mix with no remainder.

    When x sums to 1 its residual is (profiles - mixture) x. That is linear in x, so one further
    row which asks for a sum of 1 yields a multiple of the exact solution.
    """
    residuals = (profiles - mixture[:, None]) / np.linalg.norm(mixture)
    system = np.vstack([residuals, np.ones(profiles.shape[1])])
    solution = nnls(system, np.append(np.zeros(len(mixture)), 1))[0]
    return solution / solution.sum()
