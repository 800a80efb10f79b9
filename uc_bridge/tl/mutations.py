"""Mutation status, frequency and load. A sample that was not sequenced is missing throughout."""

import tomllib
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import stats

from uc_bridge.cohort import numeric
from uc_bridge.errors import InputError, some
from uc_bridge.genes.matching import match_genes
from uc_bridge.io.extras.mutations.attach import KEY, LOAD, SEQUENCED
from uc_bridge.io.extras.mutations.calls import KINDS, MUTATED
from uc_bridge.tl.grouping import one_per_patient, patient_groups

Genes = str | Sequence[str] | Mapping[str, Sequence[str]]
"""Symbols, or named groups of symbols. A group is mutated when any of its genes is."""

_MIN_EXPECTED = 5
_RESAMPLES = 19_999


def mutation_groups() -> dict[str, list[str]]:
    """The built-in gene groups, such as `DNA repair`."""
    text = Path(__file__).with_name("mutation_groups.toml").read_text(encoding="utf-8")
    return {name: group["genes"].split() for name, group in tomllib.loads(text).items()}


def mutation_codes(cohort: AnnData, genes: Genes, kinds: Sequence[str]) -> pd.DataFrame:
    """Sequenced samples by genes or groups, with bit i set where there is a call of `KINDS[i]`."""
    called = _called_genes(cohort)
    mask = _mask(kinds)
    # In an exome, a real gene without a call is wild type. A name that nothing knows is a mistake.
    known = called if cohort.uns[KEY]["panel"] else called.union(cohort.var_names)
    if not isinstance(genes, Mapping):
        genes = {gene: [gene] for gene in ([genes] if isinstance(genes, str) else genes)}
    rows = cohort.obs[SEQUENCED].to_numpy(dtype=bool)
    matrix = cohort.obsm[KEY][rows].tocsc()
    codes, covered, unseen = {}, {}, []
    for name, listed in genes.items():
        members = [listed] if isinstance(listed, str) else listed
        covered[name] = len(match_genes(members, known))
        columns = called.get_indexer(list(match_genes(members, called).values()))
        unseen += [] if len(columns) else [name]
        codes[name] = np.bitwise_or.reduce(matrix[:, columns].toarray(), axis=1) & mask
    if absent := [name for name, count in covered.items() if not count]:
        raise InputError(
            f"{cohort.uns[KEY]['source']} does not cover {some(absent)}, so the status is unknown. "
            "Check the spelling, and whether the file uses an older symbol."
        )
    if unseen:
        warnings.warn(
            f"{cohort.uns[KEY]['source']} has no call in {some(unseen)}, not even a silent one. "
            "That counts as wild type, unless the file uses an older symbol.",
            stacklevel=3,
        )
    table = pd.DataFrame(codes, index=cohort.obs_names[rows])
    table.attrs = {"genes_covered": covered}
    return table


def mutation_status(
    cohort: AnnData, genes: Genes, *, kinds: Sequence[str] = MUTATED
) -> pd.DataFrame:
    """Samples by genes or groups: True, False, or missing if not sequenced. Writes no slot.

    `kinds` are the calls that count; add `amplification` and `deletion` for copy number.
    """
    return (mutation_codes(cohort, genes, kinds) > 0).astype("boolean").reindex(cohort.obs_names)


def frequent_genes(
    cohort: AnnData, *, min_frequency: float = 0.05, kinds: Sequence[str] = MUTATED
) -> list[str]:
    """The genes mutated in at least that share of the sequenced patients, most frequent first."""
    called = _called_genes(cohort)
    if not 0 <= min_frequency <= 1:
        raise InputError(f"`min_frequency` is a share such as 0.05, not {min_frequency}.")
    rows = cohort.obs_names.get_indexer(one_per_patient(cohort, cohort.obs[SEQUENCED]))
    calls = cohort.obsm[KEY][rows].tocoo()
    counts = np.bincount(calls.col[(calls.data & _mask(kinds)) > 0], minlength=len(called))
    shares = pd.Series(counts / max(len(rows), 1), index=called)
    shares = shares[(shares >= min_frequency) & (shares > 0)]
    return shares.sort_values(ascending=False, kind="stable").index.tolist()


def mutation_frequency(
    cohort: AnnData,
    genes: Genes | None = None,
    *,
    groupby: str | None = None,
    min_frequency: float = 0.05,
    kinds: Sequence[str] = MUTATED,
    seed: int = 0,
) -> pd.DataFrame:
    """How often each gene or group is mutated among sequenced patients. Writes no slot.

    Without `genes`, those mutated in `min_frequency` of the patients. A row has `genes_covered`,
    `n`, `mutated` and `frequency`. With `groupby` it also has `n: GROUP`, `mutated: GROUP` and
    `frequency: GROUP`, and a `test` between the groups with `p_value` and Benjamini-Hochberg's
    `p_adjusted`. That is Pearson's chi-squared or, where an expected count is under 5, Fisher's
    test for two groups and a permutation test for more.
    """
    if genes is None:
        genes = frequent_genes(cohort, min_frequency=min_frequency, kinds=kinds)
    codes = mutation_codes(cohort, genes, kinds)
    sequenced = cohort.obs[SEQUENCED]
    groups = None if groupby is None else patient_groups(cohort, groupby, sequenced)
    counted = one_per_patient(cohort, sequenced) if groups is None else groups.index
    status = codes.loc[counted] > 0
    table = pd.DataFrame(
        {
            "genes_covered": pd.Series(codes.attrs["genes_covered"], dtype=int),
            "n": len(status),
            "mutated": status.sum(),
            "frequency": status.mean(),
        }
    ).rename_axis("gene")
    if groups is None:
        return table
    by_group = status.groupby(groups, observed=True)
    sizes, mutated = by_group.size(), by_group.sum()
    for name, size in sizes.items():
        table[f"n: {name}"], table[f"mutated: {name}"] = size, mutated.loc[name]
        table[f"frequency: {name}"] = mutated.loc[name] / size
    tests = [_test(mutated[gene].to_numpy(), sizes.to_numpy(), seed) for gene in mutated]
    table["test"] = [name for name, _ in tests]
    table["p_value"] = np.array([p_value for _, p_value in tests], dtype=float)
    tested = table["p_value"].dropna()
    table["p_adjusted"] = pd.Series(stats.false_discovery_control(tested), tested.index, float)
    return table


def _test(mutated: np.ndarray, sizes: np.ndarray, seed: int) -> tuple[str, float]:
    counts = np.array([mutated, sizes - mutated])
    if not counts.sum(axis=1).all():
        return "none", np.nan
    expected = stats.contingency.expected_freq(counts)
    if expected.min() >= _MIN_EXPECTED:
        return "chi-squared", stats.chi2_contingency(counts, correction=False).pvalue
    if len(sizes) == 2:
        return "fisher", stats.fisher_exact(counts).pvalue
    drawn = np.random.default_rng(seed).multivariate_hypergeometric(
        sizes, mutated.sum(), _RESAMPLES
    )
    # With the margins fixed, this orders tables as the chi-squared statistic does.
    spread = (np.vstack([mutated, drawn]) ** 2 / sizes).sum(axis=1)
    return "permutation", float(np.mean(spread >= spread[0] * (1 - 1e-12)))


def mutation_load(cohort: AnnData, *, megabases: float | None = None) -> pd.Series:
    """Each sample's protein-changing calls, per megabase if the size sequenced is given.

    Writes no slot. To use it as TMB, assign it to `obs["tmb"]`.
    """
    _called_genes(cohort)
    if cohort.obs[LOAD].isna().all():
        raise InputError(
            f"{cohort.uns[KEY]['source']} lists only likely drivers, or none of these samples, so "
            "it gives no mutation load. Use the cohort's 'tmb'."
        )
    if megabases is not None and not megabases > 0:
        raise InputError(f"`megabases` is the size sequenced, such as 38, not {megabases}.")
    return cohort.obs[LOAD] / (megabases or 1)


def load_by_group(
    cohort: AnnData, *, groupby: str = "subtype", column: str | None = None
) -> pd.DataFrame:
    """The mutation load, or a `column` such as `tmb`, in each group. Writes no slot.

    A row has `n`, `median` and `mean`, and against all other groups the `statistic` and `p_value`
    of Welch's t-test on log(load + 1).
    """
    load = pd.Series(numeric(cohort, column), cohort.obs_names) if column else mutation_load(cohort)
    if load.isna().all() or (load < 0).any():
        raise InputError(f"'{column}' is absent or has negative values. Name a column of loads.")
    groups = patient_groups(cohort, groupby, load.notna())
    load = load[groups.index]
    table = load.groupby(groups, observed=True).agg(n="size", median="median", mean="mean")
    for name in table.index:
        inside, outside = np.log1p(load[groups == name]), np.log1p(load[groups != name])
        can_test = min(len(inside), len(outside)) > 1
        test = stats.ttest_ind(inside, outside, equal_var=False) if can_test else (np.nan, np.nan)
        table.loc[name, ["statistic", "p_value"]] = list(test)
    return table


def _called_genes(cohort: AnnData) -> pd.Index:
    if KEY not in cohort.uns or KEY not in cohort.obsm:
        raise InputError("The cohort has no mutations. Add them with `ucb.io.add_mutations`.")
    return pd.Index(cohort.uns[KEY]["genes"], dtype=object)


def _mask(kinds: Sequence[str]) -> int:
    wanted = {kinds} if isinstance(kinds, str) else set(kinds)
    if not wanted or not wanted <= set(KINDS):
        raise InputError(f"`kinds` holds {some(sorted(wanted))}. Choose from {', '.join(KINDS)}.")
    return sum(1 << KINDS.index(kind) for kind in wanted)
