"""How far a few clones dominate each sample's receptor repertoire."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy.stats import entropy

from uc_bridge.cohort import check_if_cohort
from uc_bridge.errors import InputError, some
from uc_bridge.io.extras.clonotypes import Sources, read_clonotypes
from uc_bridge.io.tables.samples import match_samples
from uc_bridge.runtime.executor import derive_seed

LOCI = ("IGH", "IGK", "IGL", "TRA", "TRB", "TRG", "TRD")


def clonality(
    cohort: AnnData,
    clonotypes: Sources,
    *,
    locus: str = "IGH",
    isotype: str | None = None,
    productive_only: bool = False,
    reads: int = 300,
    draws: int = 1,
    seed: int = 0,
) -> pd.DataFrame:
    """1 minus the normalised Shannon-Wiener index of reads drawn from each sample.

    Parameters
    ----------
    cohort
        A cohort.
    clonotypes
        What `io.read_clonotypes` takes or returns. A clonotype is a CDR3 nucleotide sequence with
        its V and J genes.
    locus
        The chain, such as `IGH` or `TRB`.
    isotype
        Keep the constant genes that start so, such as `IGHG`.
    productive_only
        Leave out sequences that code for no protein.
    reads
        How many are drawn. A sample with fewer gets NaN.
    draws
        How many draws are averaged.
    seed
        Seeds the draws, together with the sample's name.

    Returns
    -------
    Each sample's `reads`, `clonotypes` (before the draw) and `clonality`. Writes
    `obs["igh_reads"]`, `obs["igh_clonality"]` and the options in `uns["igh_clonality"]`, with the
    isotype or locus in place of `igh`.
    """
    check_if_cohort(cohort)
    locus = locus.upper()
    chain = (isotype or locus).upper()
    if locus not in LOCI or not chain.startswith(locus):
        raise InputError(f"`locus` is one of {some(LOCI, 7)}, and `isotype` a gene such as IGHG1.")
    if not all(isinstance(n, Integral) for n in (reads, draws)) or reads < 2 or draws < 1:
        raise InputError("`reads` is a whole number of 2 or more, and `draws` of 1 or more.")
    table: pd.DataFrame = clonotypes if _is_read(clonotypes) else read_clonotypes(clonotypes)
    names = _in_cohort(pd.Categorical(table["sample"]).categories, cohort)
    wanted = table["locus"] == locus
    if isotype:
        wanted &= table["c"].str.startswith(chain)
    if productive_only:
        wanted &= table["productive"]
    sizes = table[wanted].groupby(["sample", "cdr3", "v", "j"], observed=True)["reads"].sum()
    rows: dict[str, tuple[Any, ...]] = dict.fromkeys(names.values(), (0, 0, np.nan))
    for sample, clones in sizes.groupby("sample", observed=True):
        if name := names.get(str(sample)):
            # Sorted and seeded by name, so that neither file order nor other samples matter.
            counts = np.sort(np.rint(clones).to_numpy(dtype=np.int64))
            rng = np.random.default_rng(derive_seed(seed, "clonality", name))
            rows[name] = (counts.sum(), np.count_nonzero(counts), _drawn(counts, reads, draws, rng))
    result = pd.DataFrame.from_dict(rows, "index", float, ["reads", "clonotypes", "clonality"])
    if result["clonality"].isna().all():
        raise InputError(
            f"No sample has {reads} {chain} reads: the most is {result['reads'].max():.0f}. "
            "Check that the tables hold this chain, or lower `reads`."
        )
    shallow = result.index[result["clonality"].isna()]
    if len(shallow):
        warnings.warn(
            f"{len(shallow)} of {len(result)} samples have under {reads} {chain} reads, and so no "
            f"clonality: {some(shallow)}.",
            stacklevel=2,
        )
    result = result.reindex(cohort.obs_names)
    prefix = chain.lower()
    cohort.obs[f"{prefix}_reads"] = result["reads"]
    cohort.obs[f"{prefix}_clonality"] = result["clonality"]
    options = {"reads": reads, "draws": draws, "seed": seed, "productive_only": productive_only}
    cohort.uns[f"{prefix}_clonality"] = {**options, "too_few_reads": list(shallow)}
    return result


def _is_read(clonotypes: Sources) -> bool:
    columns = {"sample", "locus", "cdr3", "v", "j", "c", "productive", "reads"}
    return isinstance(clonotypes, pd.DataFrame) and columns <= set(clonotypes)


def _in_cohort(samples: pd.Index, cohort: AnnData) -> dict[str, str]:
    names = match_samples(samples, cohort.obs_names)
    if not names:
        raise InputError(
            f"The clonotypes are of {some(samples, 3)}, and the cohort's samples are "
            f"{some(cohort.obs_names, 3)}. Give a mapping of sample IDs to files."
        )
    if unknown := [sample for sample in samples if str(sample) not in names]:
        warnings.warn(f"Left out the clonotypes of {some(unknown)}: no such sample.", stacklevel=3)
    return names


def _drawn(counts: NDArray[np.int64], reads: int, draws: int, rng: np.random.Generator) -> float:
    if counts.sum() < reads:
        return np.nan
    drawn = rng.multivariate_hypergeometric(counts, reads, size=draws)
    # A lone clonotype has an entropy of 0, and so a clonality of 1.
    greatest = np.log(np.maximum(np.count_nonzero(drawn, axis=1), 2))
    return float(np.maximum(1 - entropy(drawn, axis=1) / greatest, 0).mean())
