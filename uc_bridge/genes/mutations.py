"""Whether a gene is mutated, from a cohort's stored calls. Unsequenced is never wild type."""

import tomllib
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge._docs import shared_parameters
from uc_bridge.cohort import check_if_cohort
from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.matching import match_genes

KEY, SEQUENCED, LOAD, PANEL = "mutations", "sequenced", "mutation_load", "mutation_panel"
HAS_COPY_NUMBER = "has_copy_number"
"""The column of `obs` that says which samples have copy-number data, where only some have."""
EXOME = "exome"
"""The panel of a sample in which every gene was sequenced."""

SHORT_KINDS = ("nonsense", "frameshift", "splice site", "in-frame", "missense", "other")
"""Changes to a protein, the most disruptive first. `other` is a lost start or stop codon."""
MUTATED = (*SHORT_KINDS, "promoter")
"""What counts as a mutation, unless other kinds are asked for."""
COPY_NUMBER = ("amplification", "deletion")
ALTERED = (*MUTATED, *COPY_NUMBER)
"""What an oncoprint counts. A gain of a copy or two is too common to be an alteration."""
KINDS = (*ALTERED, "gain")
UNCLASSIFIED = "unclassified"
"""A call whose effect its annotator could not tell. It leaves the gene's status unknown."""
STORED_KINDS = (*KINDS, UNCLASSIFIED)
"""Each has the bit of its position in a cohort, so a new one goes last."""

Genes = str | Sequence[str] | Mapping[str, Sequence[str]]
"""Symbols, or named groups of symbols. A group is mutated when any of its genes is."""

UNCLEAR, UNTESTED, NO_COPY_NUMBER = -1, -2, -3
"""An unknown status: a call of unclear effect, a gene off the panel, or no copy-number data."""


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
    Where `kinds` includes copy number and only some samples have it, the others' cells are
    `NO_COPY_NUMBER`. `attrs["unlisted"]` names the genes that a panel with no list may or may not
    test.
    """
    called = called_genes(cohort)
    mask = kind_bits(kinds)
    # In an exome, a gene without a call is wild type. A name that is in neither the calls nor the
    # expression data is probably misspelt.
    known = called if cohort.uns[KEY]["panel"] else called.union(cohort.var_names)
    if not isinstance(genes, Mapping):
        genes = {gene: [gene] for gene in ([genes] if isinstance(genes, str) else genes)}
    rows = cohort.obs[SEQUENCED].to_numpy(dtype=bool)
    matrix = cohort.obsm[KEY][rows].tocsc()
    tested, panel_of = panel_coverage(cohort)
    codes, covered, without_calls, unlisted = {}, {}, [], []
    is_unlisted = unlisted_panels(cohort)
    is_half_tested = lacks_copy_number(cohort, kinds)[rows]
    for name, listed in genes.items():
        members = [listed] if isinstance(listed, str) else listed
        covered[name] = len(match_genes(members, known))
        if not covered[name]:
            codes[name] = np.full(rows.sum(), UNTESTED)
            continue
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
        # Likewise a sample with no copy number is unknown even if it has a mutation.
        code = np.where(is_half_tested, NO_COPY_NUMBER, code)
        codes[name] = np.where(is_tested[panel_of[rows]], code, UNTESTED)
        if (is_unlisted & ~is_tested)[panel_of[rows]].any():
            unlisted.append(name)
    if absent := [name for name, count in covered.items() if not count]:
        message = (
            f"{cohort.uns[KEY]['source']} does not cover {some(absent)}, so the status is unknown. "
            "Check the spelling. If a panel tests it, list that panel's genes in "
            f"{option('panels')} when you add the mutations."
        )
        if len(absent) == len(covered):
            raise InputError(message)
        warnings.warn(message, stacklevel=3)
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
    if is_half_tested.any():
        warnings.warn(
            f"{is_half_tested.sum():,} of {rows.sum():,} sequenced samples have no copy-number "
            "data, so they are left out wherever amplifications and deletions count.",
            stacklevel=3,
        )
    table = pd.DataFrame(codes, index=cohort.obs_names[rows])
    table.attrs = {"genes_covered": covered, "unlisted": unlisted}
    return table


def has_copy_number(cohort: AnnData) -> np.ndarray:
    """For each sample, whether its amplifications and deletions were looked for."""
    sequenced = cohort.obs[SEQUENCED].to_numpy(dtype=bool)
    if HAS_COPY_NUMBER in cohort.obs:
        return sequenced & cohort.obs[HAS_COPY_NUMBER].to_numpy(dtype=bool)
    has_calls = (cohort.obsm[KEY].data & kind_bits(COPY_NUMBER)).any()
    return sequenced & bool(cohort.uns[KEY].get("copy_number") or has_calls)


def lacks_copy_number(cohort: AnnData, kinds: Sequence[str]) -> np.ndarray:
    """The sequenced samples in which some of `kinds` were not looked for, though in others."""
    measured = has_copy_number(cohort)
    counts = bool(kind_bits(kinds) & ~kind_bits(MUTATED)) and measured.any()
    return cohort.obs[SEQUENCED].to_numpy(dtype=bool) & ~measured & counts


def panel_coverage(cohort: AnnData) -> tuple[np.ndarray, np.ndarray]:
    """Panels by genes, with a last row for the exome or the only panel; and each sample's row."""
    stored = cohort.uns[KEY]
    everything = np.ones((1, len(stored["genes"])), dtype=bool)
    if "panels" not in stored:
        return everything, np.full(cohort.n_obs, -1)
    if PANEL not in cohort.obs:
        raise InputError(f"The cohort has lost its column '{PANEL}'. Add the mutations again.")
    rows = pd.Index(stored["panels"], dtype=object).get_indexer(cohort.obs[PANEL].astype(object))
    return np.vstack([stored["tested"], everything]), rows


def unlisted_panels(cohort: AnnData) -> np.ndarray:
    """For each row of `panel_coverage`, whether the panel came without a list of its genes."""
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
    the group's that another sample was tested for), or its only call is of unclear effect. Where
    `kinds` includes copy number, so is a sample that lacks the data which others have. Writes no
    slot.
    """
    return _status(mutation_codes(cohort, genes, kinds)).reindex(cohort.obs_names)


def _status(codes: pd.DataFrame) -> pd.DataFrame:
    return (codes > 0).astype("boolean").mask(codes < 0)


def called_genes(cohort: AnnData) -> pd.Index:
    check_if_cohort(cohort)
    if KEY not in cohort.uns or KEY not in cohort.obsm:
        raise InputError("The cohort has no mutations. Add them with `ucb.io.add_mutations`.")
    return pd.Index(cohort.uns[KEY]["genes"], dtype=object)


def kind_bits(kinds: Sequence[str]) -> int:
    wanted = {kinds} if isinstance(kinds, str) else set(kinds)
    if not wanted or not wanted <= set(KINDS):
        raise InputError(
            f"{option('kinds')} holds {some(sorted(wanted))}. Choose from {', '.join(KINDS)}."
        )
    return sum(1 << KINDS.index(kind) for kind in wanted)
