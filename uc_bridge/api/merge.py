"""`merge`: several cohorts as one."""

from collections.abc import Mapping, Sequence

from anndata import AnnData

from uc_bridge.api.arguments import CohortSource, load
from uc_bridge.cohort import info
from uc_bridge.errors import InputError
from uc_bridge.evaluate.chosen_methods import unused
from uc_bridge.pp.merge import merge_cohorts
from uc_bridge.pp.sample_digests import with_fingerprints


def merge(
    cohorts: Sequence[CohortSource] | Mapping[str, CohortSource],
    *,
    method: str = "scale",
    name: str = "merged",
) -> AnnData:
    """Merge cohorts on the genes that all have. Outcomes never shape `X`.

    Parameters
    ----------
    cohorts
        Two cohorts or more, or the paths of their `.h5ad` files. A dict names them.
    method
        `scale` z-scores each gene within each cohort. `quantile` gives every sample one
        distribution, and leaves a shift in single genes. `combat` is scanpy's parametric ComBat,
        and drops genes that are constant in a cohort. The last two need levels, not z-scores; all
        but `quantile` need 10 samples a cohort.
    name
        The merged cohort's name in reports.

    Returns
    -------
    A new cohort whose `uns["uc_bridge"]["log"]` lists each step. It keeps mutations, but no layer
    and nothing else of `obsm`.

    `obs["cohort"]`, `obs["source_sample"]`, `obs["library_size"]`
        Where each sample came from, its ID there, and its reads. An ID that several cohorts use
        becomes `COHORT:ID`.
    `obs["patient"]`
        The same for one patient's samples in different cohorts.
    `obs["possible_patient"]`
        The same for samples that may be one patient's, if there are any.
    `obs["sample_fingerprint"]`
        A digest by which a signature that was found on a sample still recognises it.
    `obs["tmb_as_given"]`, `obs["tnb_as_given"]`
        The original burden, where it was scaled to the first cohort's median because the cohorts
        do not all declare the same unit.
    `obs["COLUMN (COHORT)"]`
        Other numeric columns of one name, kept apart because their units are unknown.

    Examples
    --------
    >>> first, second = (ucb.datasets.simulate(40, 100, seed=seed) for seed in (0, 1))
    >>> merged = ucb.merge({"first": first, "second": second})
    """
    if isinstance(cohorts, CohortSource) or len(cohorts) < 2:
        raise InputError("Merging needs two cohorts or more. Give them as a list.")
    if isinstance(cohorts, Mapping):
        named = {str(label): load(source) for label, source in cohorts.items()}
    else:
        named = {}
        for cohort in map(load, cohorts):
            named[unused(info(cohort).name, named)] = cohort
    marked = {label: with_fingerprints(cohort) for label, cohort in named.items()}
    return merge_cohorts(marked, method, name)
