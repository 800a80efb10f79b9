"""`merge`: several cohorts as one."""

from collections.abc import Mapping, Sequence

import pandas as pd
from anndata import AnnData

from uc_bridge.api.arguments import CohortSource, load
from uc_bridge.cohort import MERGED_BY, Info, info, merged_by, set_info
from uc_bridge.errors import InputError, some
from uc_bridge.evaluate.chosen_methods import unused
from uc_bridge.pp.merge import merged_expression, merged_samples
from uc_bridge.pp.units import GENOME_WIDE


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
    A new cohort, without layers or `obsm`, whose `uns["uc_bridge"]["log"]` lists each step.

    `obs["cohort"]`, `obs["source_sample"]`, `obs["library_size"]`
        Where each sample came from, its ID there, and its reads. An ID that several cohorts use
        becomes `COHORT:ID`.
    `obs["patient"]`
        The same for one patient's samples in different cohorts.
    `obs["possible_patient"]`
        The same for samples that may be one patient's, if there are any.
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
    if already := [label for label, cohort in named.items() if merged_by(cohort)]:
        raise InputError(f"{some(already)} is itself merged. Merge the original cohorts at once.")

    log: list[str] = []
    genes, x = merged_expression(named, method, log)
    obs, field_units = merged_samples(named, log)
    if left := sorted({slot for c in named.values() for slot in (*c.layers, *c.obsm) if slot}):
        log.append(f"Left behind, as they are not corrected for the cohort: {some(left)}.")
    merged = AnnData(x, obs=obs, var=pd.DataFrame(index=genes))
    scale = "zscore" if method == "scale" else "log2"
    sources = {
        f"{role} of cohort {number}": source
        for number, cohort in enumerate(named.values(), start=1)
        for role, source in info(cohort).sources.items()
    }
    record = Info(
        name=name,
        unit=scale,
        scale=scale,
        panel=len(genes) < GENOME_WIDE,
        simulated=any(info(cohort).simulated for cohort in named.values()),
        field_units=field_units,
        field_columns={k: v for c in named.values() for k, v in info(c).field_columns.items()},
        sources={**sources, MERGED_BY: method},
        log=tuple(log),
    )
    set_info(merged, record)
    return merged
