"""Mutation status, frequency and load. What was not sequenced is missing, and never wild type."""

import tomllib
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import stats

from uc_bridge._docs import shared_parameters
from uc_bridge.categories import GroupBy
from uc_bridge.cohort import check_if_cohort, numeric, one_per_patient
from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.matching import match_genes
from uc_bridge.io.mutation_files import KINDS, MUTATED, STORED_KINDS, UNCLASSIFIED
from uc_bridge.io.mutations import KEY, LOAD, PANEL, SEQUENCED
from uc_bridge.stats.groups import NO_TEST, proportions_test
from uc_bridge.tl.variables import independent, independent_note, patient_groups

Genes = str | Sequence[str] | Mapping[str, Sequence[str]]
"""Symbols, or named groups of symbols. A group is mutated when any of its genes is."""

UNCLEAR, UNTESTED = -1, -2
"""The codes of an unknown status: a call of unclear effect, or a gene off the panel."""


def mutation_groups() -> dict[str, list[str]]:
    """The built-in gene groups, such as `DNA repair`.

    Returns
    -------
    The genes of each group, by its name.
    """
    text = Path(__file__).with_name("mutation_groups.toml").read_text(encoding="utf-8")
    return {name: group["genes"].split() for name, group in tomllib.loads(text).items()}


@shared_parameters
def mutation_codes(cohort: AnnData, genes: Genes, kinds: Sequence[str]) -> pd.DataFrame:
    """The kinds of call in each sequenced sample.

    Parameters
    ----------
    cohort
        A cohort with mutations.
    {gene_groups}
    {kinds}

    Returns
    -------
    Samples by genes or groups, with bit i set for a call of `KINDS[i]`. A cell is `UNCLEAR`
    where the only calls are of unclear effect, and `UNTESTED` where the panel lacks a gene.
    `attrs["unlisted"]` names the genes that a panel with no list may or may not test.
    """
    called = _called_genes(cohort)
    mask = _mask(kinds)
    # In an exome, a gene without a call is wild type. A name that is in neither the calls nor the
    # expression data is probably misspelt.
    known = called if cohort.uns[KEY]["panel"] else called.union(cohort.var_names)
    if not isinstance(genes, Mapping):
        genes = {gene: [gene] for gene in ([genes] if isinstance(genes, str) else genes)}
    rows = cohort.obs[SEQUENCED].to_numpy(dtype=bool)
    matrix = cohort.obsm[KEY][rows].tocsc()
    tested, panel_of = _tested(cohort)
    codes, covered, without_calls, unlisted = {}, {}, [], []
    is_unlisted = _is_unlisted(cohort)
    for name, listed in genes.items():
        members = [listed] if isinstance(listed, str) else listed
        covered[name] = len(match_genes(members, known))
        columns = called.get_indexer(list(match_genes(members, called).values()))
        if not len(columns):
            without_calls.append(name)
        bits = np.bitwise_or.reduce(matrix[:, columns].toarray(), axis=1).astype(int)
        is_unclear = bits >> STORED_KINDS.index(UNCLASSIFIED) & 1
        # A panel must test every gene of a group. Otherwise only its mutated samples would be
        # counted, which raises the frequency.
        is_tested = np.asarray(tested[:, columns].all(axis=1))
        is_tested[:-1] &= len(columns) == covered[name]
        code = np.where(bits & mask, bits & mask, UNCLEAR * is_unclear)
        codes[name] = np.where(is_tested[panel_of[rows]], code, UNTESTED)
        if (is_unlisted & ~is_tested)[panel_of[rows]].any():
            unlisted.append(name)
    if absent := [name for name, count in covered.items() if not count]:
        raise InputError(
            f"{cohort.uns[KEY]['source']} does not cover {some(absent)}, so the status is unknown. "
            "Check the spelling. If a panel tests it, list that panel's genes in "
            f"{option('panels')} when you add the mutations."
        )
    if without_calls:
        warnings.warn(
            f"{cohort.uns[KEY]['source']} has no call in {some(without_calls)}, not even a silent "
            "one. That counts as wild type, unless the file uses an older symbol.",
            stacklevel=3,
        )
    if unlisted:
        warnings.warn(
            f"Some panels have no call in {some(unlisted)} and no list of genes, so it is not "
            "known who was tested for them, and they get no frequency or test. Give the "
            f"lists in {option('panels')} when you add the mutations.",
            stacklevel=3,
        )
    table = pd.DataFrame(codes, index=cohort.obs_names[rows])
    table.attrs = {"genes_covered": covered, "unlisted": unlisted}
    return table


def _tested(cohort: AnnData) -> tuple[np.ndarray, np.ndarray]:
    """Panels by genes, with a last row for the exome or the only panel; and each sample's row."""
    stored = cohort.uns[KEY]
    everything = np.ones((1, len(stored["genes"])), dtype=bool)
    if "panels" not in stored:
        return everything, np.full(cohort.n_obs, -1)
    if PANEL not in cohort.obs:
        raise InputError(f"The cohort has lost its column '{PANEL}'. Add the mutations again.")
    rows = pd.Index(stored["panels"], dtype=object).get_indexer(cohort.obs[PANEL].astype(object))
    return np.vstack([stored["tested"], everything]), rows


def _is_unlisted(cohort: AnnData) -> np.ndarray:
    """For each row of `_tested`, whether the panel came without a list of its genes."""
    return ~np.append(cohort.uns[KEY].get("listed", []), True).astype(bool)


@shared_parameters
def mutation_status(
    cohort: AnnData, genes: Genes, *, kinds: Sequence[str] = MUTATED
) -> pd.DataFrame:
    """Whether each sample has a mutation in each gene or group.

    Parameters
    ----------
    cohort
        A cohort with mutations.
    {gene_groups}
    {kinds}

    Returns
    -------
    True, False, or missing where the sample was not sequenced, its panel lacks the gene (or any of
    the group's that another sample was tested for), or its only call is of unclear effect. Writes
    no slot.
    """
    return _status(mutation_codes(cohort, genes, kinds)).reindex(cohort.obs_names)


def _status(codes: pd.DataFrame) -> pd.DataFrame:
    return (codes > 0).astype("boolean").mask(codes < 0)


@shared_parameters
def frequent_genes(
    cohort: AnnData, *, min_frequency: float = 0.05, kinds: Sequence[str] = MUTATED
) -> list[str]:
    """The genes that are often mutated.

    Parameters
    ----------
    cohort
        A cohort with mutations.
    min_frequency
        The least share of the patients who were tested for the gene. A panel with no list of genes
        counts as testing every gene, so that no rare one seems frequent.
    {kinds}

    Returns
    -------
    Their symbols, first those with the most mutated patients.
    """
    called = _called_genes(cohort)
    if not 0 <= min_frequency <= 1:
        raise InputError(f"{option('min_frequency')} is a share such as 0.05, not {min_frequency}.")
    rows = one_per_patient(cohort, cohort.obs[SEQUENCED])
    tested, panel_of = _tested(cohort)
    tested = tested | _is_unlisted(cohort)[:, None]
    sizes = np.bincount(panel_of[rows] % len(tested), minlength=len(tested)) @ tested
    calls = cohort.obsm[KEY][rows].tocoo()
    counts = np.bincount(calls.col[(calls.data & _mask(kinds)) > 0], minlength=len(called))
    is_frequent = (counts > 0) & (counts / np.maximum(sizes, 1) >= min_frequency)
    # Sorted by count, not frequency, so that one call on a rarely used panel does not come first.
    return (
        pd.Series(counts, called)[is_frequent]
        .sort_values(ascending=False, kind="stable")
        .index.tolist()
    )


@shared_parameters
def mutation_frequency(
    cohort: AnnData,
    genes: Genes | None = None,
    *,
    groupby: GroupBy | None = None,
    min_frequency: float = 0.05,
    kinds: Sequence[str] = MUTATED,
    seed: int = 0,
) -> pd.DataFrame:
    """How often each gene or group is mutated, among the patients whose status is known.

    Parameters
    ----------
    cohort
        A cohort with mutations.
    {gene_groups}
    {groupby}
        The groups are compared by Pearson's chi-squared or, where an expected count is under 5, by
        Fisher's test for two groups and a permutation test for more.
    min_frequency
        Without `genes`, those mutated in this share of the patients are taken.
    {kinds}
    seed
        For the permutation test.

    Returns
    -------
    A row per gene, with `genes_covered`, `n`, `mutated` and `frequency`. With `groupby`, also
    `n: GROUP`, `mutated: GROUP`, `frequency: GROUP`, `test`, `p_value` and Benjamini-Hochberg's
    `p_adjusted`. Where a panel has no list of genes and no call in the gene, nobody knows who was
    tested: only the numbers mutated are given. Writes no slot.

    Examples
    --------
    >>> ucb.tl.mutation_frequency(cohort, ["TP53", "FGFR3"], groupby="responder")
    """
    if genes is None:
        genes = frequent_genes(cohort, min_frequency=min_frequency, kinds=kinds)
    codes = mutation_codes(cohort, genes, kinds)
    sequenced = cohort.obs[SEQUENCED]
    groups = None if groupby is None else patient_groups(cohort, groupby, sequenced)
    counted = (
        cohort.obs_names[one_per_patient(cohort, sequenced)] if groups is None else groups.index
    )
    status, known = codes.loc[counted] > 0, codes.loc[counted] >= 0
    # Counting only the panels that happen to have a call would raise the frequency.
    is_countable = pd.Series(~codes.columns.isin(codes.attrs["unlisted"]), codes.columns)
    n = known.sum().where(is_countable)
    table = pd.DataFrame(
        {
            "genes_covered": pd.Series(codes.attrs["genes_covered"], dtype=int),
            "n": n,
            "mutated": status.sum(),
            "frequency": status.sum() / n,
        }
    ).rename_axis("gene")
    if groups is None:
        return table
    sizes, mutated = (each.groupby(groups, observed=True).sum() for each in (known, status))
    for name in sizes.index:
        n = sizes.loc[name].where(is_countable)
        table[f"n: {name}"], table[f"mutated: {name}"] = n, mutated.loc[name]
        table[f"frequency: {name}"] = mutated.loc[name] / n
    tested_samples = independent(cohort, groups.index)
    if note := independent_note(groups.index, tested_samples):
        table.attrs["note"] = note
    sizes, mutated = (
        each.loc[tested_samples].groupby(groups[tested_samples], observed=True).sum()
        for each in (known, status)
    )
    tests = [
        proportions_test(mutated[gene].to_numpy(), sizes[gene].to_numpy(), seed)
        if is_known
        else NO_TEST
        for gene, is_known in is_countable.items()
    ]
    table["test"] = [name for name, _ in tests]
    table["p_value"] = np.array([p_value for _, p_value in tests], dtype=float)
    tested = table["p_value"].dropna()
    table["p_adjusted"] = pd.Series(stats.false_discovery_control(tested), tested.index, float)
    return table


def mutation_load(cohort: AnnData, *, megabases: float | None = None) -> pd.Series:
    """Each sample's protein-changing calls. To use them as TMB, assign them to `obs["tmb"]`.

    Parameters
    ----------
    cohort
        A cohort with mutations.
    megabases
        The size sequenced, for a load per megabase.

    Returns
    -------
    The load, missing where a sample was not sequenced. Writes no slot.
    """
    _called_genes(cohort)
    if cohort.obs[LOAD].isna().all():
        raise InputError(
            f"{cohort.uns[KEY]['source']} lists only likely drivers, or none of these samples, so "
            "it gives no mutation load. Use the cohort's 'tmb'."
        )
    if PANEL in cohort.obs and cohort.obs[PANEL].nunique() > 1:
        raise InputError(
            f"The panels {some(cohort.obs[PANEL].dropna())} differ in size, so their numbers of "
            f"calls cannot be compared. Use the cohort's 'tmb' per Mb, or divide obs['{LOAD}'] by "
            "each panel's megabases."
        )
    if megabases is not None and not megabases > 0:
        raise InputError(
            f"{option('megabases')} is the size sequenced, such as 38, not {megabases}."
        )
    return cohort.obs[LOAD] / (megabases or 1)


@shared_parameters
def load_by_group(
    cohort: AnnData, *, groupby: GroupBy = "subtype", column: str | None = None
) -> pd.DataFrame:
    """The mutation load in each group.

    Parameters
    ----------
    cohort
        A cohort with mutations.
    {groupby}
    column
        Another load, such as `tmb`.

    Returns
    -------
    A row per group: `n`, `median`, `mean`, and against all other groups the `statistic` and
    `p_value` of Welch's t-test on log(load + 1). Writes no slot.
    """
    check_if_cohort(cohort)
    load = pd.Series(numeric(cohort, column), cohort.obs_names) if column else mutation_load(cohort)
    if load.isna().all() or (load < 0).any():
        raise InputError(f"'{column}' is absent or has negative values. Name a column of loads.")
    groups = patient_groups(cohort, groupby, load.notna())
    load = load[groups.index]
    table = load.groupby(groups, observed=True).agg(n="size", median="median", mean="mean")
    tested_samples = independent(cohort, groups.index)
    if note := independent_note(groups.index, tested_samples):
        table.attrs["note"] = note
    load, groups = load[tested_samples], groups[tested_samples]
    for name in table.index:
        inside, outside = np.log1p(load[groups == name]), np.log1p(load[groups != name])
        can_test = min(len(inside), len(outside)) > 1
        test = stats.ttest_ind(inside, outside, equal_var=False) if can_test else (np.nan, np.nan)
        table.loc[name, ["statistic", "p_value"]] = list(test)
    return table


def _called_genes(cohort: AnnData) -> pd.Index:
    check_if_cohort(cohort)
    if KEY not in cohort.uns or KEY not in cohort.obsm:
        raise InputError("The cohort has no mutations. Add them with `ucb.io.add_mutations`.")
    return pd.Index(cohort.uns[KEY]["genes"], dtype=object)


def _mask(kinds: Sequence[str]) -> int:
    wanted = {kinds} if isinstance(kinds, str) else set(kinds)
    if not wanted or not wanted <= set(KINDS):
        raise InputError(
            f"{option('kinds')} holds {some(sorted(wanted))}. Choose from {', '.join(KINDS)}."
        )
    return sum(1 << KINDS.index(kind) for kind in wanted)
