"""Mutation frequency and load. What was not sequenced is missing, and never wild type."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import stats

from uc_bridge._docs import shared_parameters
from uc_bridge.categories import GroupBy
from uc_bridge.cohort import check_if_cohort, numeric, one_per_patient
from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.mutations import (
    ALTERED,
    KEY,
    LOAD,
    MUTATED,
    PANEL,
    SEQUENCED,
    Genes,
    called_genes,
    has_copy_number,
    kind_bits,
    lacks_copy_number,
    panel_coverage,
    unlisted_panels,
)
from uc_bridge.genes.mutations import mutation_codes as mutation_codes
from uc_bridge.genes.mutations import mutation_groups as mutation_groups
from uc_bridge.genes.mutations import mutation_status as mutation_status
from uc_bridge.pp.visits import earliest_tumours
from uc_bridge.stats.groups import NO_TEST, proportions_test
from uc_bridge.stats.intervals import wilson
from uc_bridge.tl.variables import independent, independent_note, patient_groups

_ALTERATIONS = {"mutated": MUTATED, "amplified": ("amplification",), "deleted": ("deletion",)}
NOT_ALTERED = "not altered"
NOT_MUTATED = "not mutated"
"""All that can be said of a sample with no copy-number data."""


def sequenced_tumours(cohort: AnnData) -> pd.Series:
    """The samples that may stand for a patient in a frequency, whichever function counts it."""
    return pd.Series(earliest_tumours(cohort, cohort.obs[SEQUENCED]), cohort.obs_names)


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
    called = called_genes(cohort)
    if not 0 <= min_frequency <= 1:
        raise InputError(f"{option('min_frequency')} is a share such as 0.05, not {min_frequency}.")
    rows = one_per_patient(cohort, sequenced_tumours(cohort))
    is_complete = ~lacks_copy_number(cohort, kinds)[rows]
    tested, panel_of = panel_coverage(cohort)
    tested = tested | unlisted_panels(cohort)[:, None]
    sizes = np.bincount(panel_of[rows[is_complete]] % len(tested), minlength=len(tested)) @ tested
    calls = cohort.obsm[KEY][rows].tocoo()
    is_hit = (calls.data & kind_bits(kinds)) > 0
    counts = np.bincount(calls.col[is_hit], minlength=len(called))
    in_complete = np.bincount(calls.col[is_hit & is_complete[calls.row]], minlength=len(called))
    is_frequent = (counts > 0) & (in_complete / np.maximum(sizes, 1) >= min_frequency)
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

    By default only mutations count, as in the column "Mutated" of `pl.oncoprint`. A patient counts
    once, by a tumour sample taken before treatment where there is a choice.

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
    sequenced = sequenced_tumours(cohort)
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


def alteration_table(cohort: AnnData, genes: Sequence[str]) -> pd.DataFrame:
    """By gene: patients tested (`n`) and `altered`, their `frequency` with its limits, and how.

    The columns `mutated`, `amplified` and `deleted` are there only with copy-number data. If some
    patients have none, they count only in `mutated`, which is then out of `n_sequenced`.
    """
    counts = mutation_frequency(cohort, genes, kinds=ALTERED)
    table = counts[["n", "mutated", "frequency"]].rename(columns={"mutated": "altered"})
    limits = [
        wilson(row.frequency, row.n) if row.n else (np.nan,) * 2 for row in table.itertuples()
    ]
    table[["low", "high"]] = limits
    if has_copy_number(cohort).any():
        by_kind = {
            name: mutation_frequency(cohort, genes, kinds=kinds)
            for name, kinds in _ALTERATIONS.items()
        }
        if lacks_copy_number(cohort, ALTERED).any():
            table["n_sequenced"] = by_kind["mutated"]["n"]
        for name, own in by_kind.items():
            table[name] = own["mutated"]
    return table


def fgfr3_status(cohort: AnnData) -> pd.Series:
    """`mutated`, else `amplified`, `deleted`, `not altered` or `not mutated`; or missing."""
    kind = pd.CategoricalDtype([*_ALTERATIONS, NOT_ALTERED, NOT_MUTATED])
    status = pd.Series(None, cohort.obs_names, kind, "fgfr3")
    try:
        is_mutated = mutation_status(cohort, "FGFR3")["FGFR3"]
    except InputError:  # There are no calls, or no panel tests the gene.
        return status
    status[is_mutated.notna()] = NOT_MUTATED
    status[is_mutated.notna() & has_copy_number(cohort)] = NOT_ALTERED
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Nobody is left out here.
        for name, kinds in reversed(_ALTERATIONS.items()):
            status[mutation_status(cohort, "FGFR3", kinds=kinds)["FGFR3"].fillna(False)] = name
    return status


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
    called_genes(cohort)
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
    groups = patient_groups(
        cohort, groupby, pd.Series(earliest_tumours(cohort, load.notna()), load.index)
    )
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
