"""The immune microenvironment: cell fractions, infiltration, pathways and repertoires."""

import re
import tomllib
import warnings
from functools import cache
from importlib.resources import files
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy.optimize import nnls
from scipy.stats import entropy, mannwhitneyu

from uc_bridge._docs import shared_parameters
from uc_bridge.categories import GroupBy
from uc_bridge.cohort import Floats, check_if_cohort, info, outcome, values
from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.matching import MIN_COVERAGE, match_genes
from uc_bridge.genes.signatures import (
    gene_matrix,
    known_genes,
    lacking_genes,
    lacking_levels,
    lacking_scale,
)
from uc_bridge.genes.symbols import standard_spelling
from uc_bridge.io.clonotypes import Sources, read_clonotypes
from uc_bridge.io.references import (
    SignatureMatrix,
    mcp_counter_markers,
    quantiseq_symbols,
    read_signature_matrix,
    til10,
)
from uc_bridge.io.scores import FRACTIONS_KEY, add_cell_fractions
from uc_bridge.io.tables.samples import match_samples
from uc_bridge.io.tables.table import Source
from uc_bridge.io.tables.text import labelled
from uc_bridge.pp.scales import amounts
from uc_bridge.pp.units import GENOME_WIDE, MILLION
from uc_bridge.pp.visits import check_one_visit
from uc_bridge.r.adapters.cmeans import cmeans
from uc_bridge.r.adapters.deseq2 import fit_vst
from uc_bridge.r.adapters.easier import source_symbols
from uc_bridge.r.adapters.progeny import progeny_scores, progeny_weights
from uc_bridge.runtime.executor import derive_seed
from uc_bridge.tl.group_tests import compare_groups, values_by_group
from uc_bridge.tl.variables import independent, independent_note, patient_groups

DECONVOLUTION_KEY, MCP_COUNTER_KEY = "deconvolution", "mcp_counter"
OTHER_CELLS = "Other"
_RARE_TREGS = 0.02

_MARKERS_KEY = "cell_markers"
# The markers of a cell type were chosen for being correlated, so half of them are enough.
MIN_SHARE_OF_MARKERS = 0.5
_MIN_CELL_TYPES = 2
# The clustering has failed if every membership is this close to one half.
_MIN_MEMBERSHIP_MARGIN = 0.01

# Lower than for a signature: TCGA's protein-coding genes include only 66 of Trail's 100.
_MIN_PATHWAY_COVERAGE = 0.6

ISOTYPE_GENES = ("IGHG1", "IGHA1", "IGHA2")
# Stands in for an IgA of zero, and lies below what one read gives in a usual library.
_DETECTION_LIMIT = 0.001

_LOCI = ("IGH", "IGK", "IGL", "TRA", "TRB", "TRG", "TRD")


def deconvolve(
    cohort: AnnData,
    signature: SignatureMatrix | Source | None = None,
    *,
    method: Literal["quantiseq", "mcp-counter"] = "quantiseq",
    relative: bool = False,
    min_coverage: float | None = None,
    key: str | None = None,
) -> pd.DataFrame:
    """Estimate the cell types in each sample. No sample's result depends on another's.

    Parameters
    ----------
    cohort
        A cohort of expression levels. z-scores are refused.
    signature
        A table of genes by cell types to fit in place of quanTIseq's TIL10, or what
        `io.read_signature_matrix` returns.
    method
        `quantiseq` (Finotello et al. 2019) gives the fractions of ten immune cell types, from TPM.
        Genome-wide TPM is first scaled to add up to a million. `mcp-counter` (Becht et al. 2016)
        scores eight immune and two stromal cell types by the mean of `X` over their markers. Its
        scores compare samples, and not one cell type with another.
    relative
        Give fractions of the signature's cell types alone, with no `Other`. Use it when the
        signature (LM22) or the cohort is not in TPM.
    min_coverage
        The least share of the signature's genes that the cohort must have; by default 0.8. For
        MCP-counter it applies to each cell type's markers, and is 0.5 by default.
    key
        Names the slots written: by default `deconvolution`, or `mcp_counter` for MCP-counter.

    Returns
    -------
    Samples by cell types; fractions have the remainder as `Other`. Writes that to `obsm[key]`, and
    to `uns[key]` the genes `used` and `absent`. For fractions it also has `relative`, the
    `excluded` genes and the `scaling`, and for MCP-counter the cell types `left_out`.
    """
    check_if_cohort(cohort)
    if method == "mcp-counter":
        if signature is not None or relative:
            raise InputError(
                "MCP-counter has its own markers, and gives no fractions. Leave out "
                f"{option('signature')} and {option('relative')}."
            )
        share = MIN_SHARE_OF_MARKERS if min_coverage is None else min_coverage
        return _mcp_counter(cohort, share, key or MCP_COUNTER_KEY)
    if method != "quantiseq":
        raise InputError(f"{option('method')} is 'quantiseq' or 'mcp-counter', not {method!r}.")
    if signature is None:
        signature = til10()
    elif not isinstance(signature, SignatureMatrix):
        signature = read_signature_matrix(signature)
    share = MIN_COVERAGE if min_coverage is None else min_coverage
    return _cell_fractions(cohort, signature, relative, share, key or DECONVOLUTION_KEY)


def _mcp_counter(cohort: AnnData, min_coverage: float, key: str) -> pd.DataFrame:
    name, markers = info(cohort).name, mcp_counter_markers()
    if reason := lacking_scale(cohort, "log"):
        raise InputError(f"Cohort '{name}': MCP-counter {reason}. Import it as counts or TPM.")
    wanted = [gene for genes in markers.values() for gene in genes]
    found = match_genes(wanted, cohort.var_names)
    x = pd.DataFrame(gene_matrix(cohort, list(found.values())), columns=list(found))
    x = x.dropna(axis="columns", how="all")
    scores = {}
    for cell, genes in markers.items():
        measured = [gene for gene in genes if gene in x]
        if measured and len(measured) >= min_coverage * len(genes):
            # Markers differ in level, so a sample that lacks one gets no score.
            scores[cell] = x[measured].to_numpy().mean(axis=1)
    reason = f"needs {min_coverage:.0%} of a cell type's markers"
    if not scores:
        raise InputError(
            f"Cohort '{name}' has {x.shape[1]} of MCP-counter's {len(wanted)} genes, and it "
            f"{reason}. Use genome-wide expression under gene symbols."
        )
    if left_out := [cell for cell in markers if cell not in scores]:
        warnings.warn(f"Left out {some(left_out, 10)}: MCP-counter {reason}.", stacklevel=3)
    cohort.obsm[key] = table = pd.DataFrame(scores, index=cohort.obs_names)
    cohort.uns[key] = {
        "used": [found[gene] for gene in x],
        "absent": [gene for gene in wanted if gene not in x],
        "left_out": left_out,
    }
    return table


def _cell_fractions(
    cohort: AnnData, signature: SignatureMatrix, relative: bool, min_coverage: float, key: str
) -> pd.DataFrame:
    name = info(cohort).name
    if reason := lacking_levels(cohort) if relative else lacking_scale(cohort, "tpm"):
        advice = "" if lacking_levels(cohort) else f", or use {option('relative', True)}"
        raise InputError(f"Cohort '{name}': deconvolution {reason}. Import it as TPM{advice}.")
    genes = signature.profiles.index
    if reason := lacking_genes(cohort, {"the signature matrix": list(genes)}, min_coverage):
        raise InputError(
            f"Cohort '{name}': deconvolution {reason}. Use genome-wide expression under gene "
            f"symbols, or lower {option('min_coverage')}."
        )
    found = known_genes(cohort, genes)
    profiles = signature.profiles.loc[list(found)]
    if np.linalg.matrix_rank(profiles) < profiles.shape[1]:
        raise InputError(
            f"The {len(found)} signature genes that cohort '{name}' has cannot tell the "
            f"{profiles.shape[1]} cell types apart. Merge or remove cell types of the same profile."
        )
    mixtures = amounts(cohort, list(found.values()))
    if not relative:
        mixtures *= _factors_to_a_million(cohort, signature)[:, None]

    def fit(cell_types: pd.Index) -> pd.DataFrame:
        own, scaling = profiles[cell_types].to_numpy(), signature.scaling[cell_types].to_numpy()
        rows = [_fractions(own, mixture, scaling, relative) for mixture in mixtures]
        table = pd.DataFrame(rows, index=cohort.obs_names, columns=cell_types)
        if not relative:
            table[OTHER_CELLS] = (1 - table.sum(axis=1, skipna=False)).clip(lower=0)
        return table

    fractions = fit(profiles.columns)
    if signature.is_til10:
        cd4, tregs = (labelled(profiles.columns, (cell,))[0] for cell in ("tcellscd4", "tregs"))
        without_cd4 = fit(profiles.columns.drop(cd4))
        fractions = _with_rare_tregs(fractions, without_cd4[tregs], cd4, tregs)
    if (failed := fractions.isna().any(axis=1)).any():
        warnings.warn(
            f"Samples {some(cohort.obs_names[failed])} have no fractions: a signature gene has no "
            "value there, or none is expressed.",
            stacklevel=3,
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


def _with_rare_tregs(
    fractions: pd.DataFrame, without_cd4: pd.Series, cd4: str, tregs: str
) -> pd.DataFrame:
    """quanTIseq's last step, for samples in which other CD4 T cells may hide the regulatory ones.

    Regulatory T cells get the mean of the fits with and without the other CD4 T cells. Those then
    lose the mean of that new value and the fit without them, and each row is made to add up to 1.
    """
    is_rare = fractions[tregs] < _RARE_TREGS
    raised = (fractions[tregs] + without_cd4) / 2
    lowered = (fractions[cd4] - (raised + without_cd4) / 2).clip(lower=0)
    fractions.loc[is_rare, tregs], fractions.loc[is_rare, cd4] = raised, lowered
    return fractions.div(fractions.sum(axis=1), axis=0)


def _factors_to_a_million(cohort: AnnData, signature: SignatureMatrix) -> Floats:
    """Each sample's factor. A panel's TPM must already be a share of the whole transcriptome."""
    tpm, is_genome_wide = values(cohort, "tpm"), cohort.n_vars >= GENOME_WIDE
    counted = ~np.isnan(tpm)
    if is_genome_wide and signature.is_til10:
        # quanTIseq first drops the genes whose symbols it does not know, as the file spelt them.
        spelt = map(standard_spelling, source_symbols(cohort).tolist())
        counted &= np.array([gene in quantiseq_symbols() for gene in spelt])
    totals = tpm.sum(axis=1, where=counted)
    if is_genome_wide:
        return MILLION / np.where(totals > 0, totals, np.nan)
    if np.allclose(totals, MILLION, rtol=0.01):
        raise InputError(
            f"The TPM of cohort '{info(cohort).name}' adds up to a million over just "
            f"{cohort.n_vars:,} genes, which would inflate every fraction. Use genome-wide TPM, "
            f"or {option('relative', True)}."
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


@shared_parameters
def compare_fractions(
    cohort: AnnData, fractions: Source = FRACTIONS_KEY, *, groupby: GroupBy = "responder"
) -> pd.DataFrame:
    """Test each cell type between groups of patients, by Mann-Whitney or else Kruskal-Wallis.

    Parameters
    ----------
    {cohort_by_patient}
    fractions
        A key of `obsm`, or a CIBERSORT or TIMER table.
    {groupby}

    Returns
    -------
    A row for each cell type, by p-value: `test`, `n`, `median_<group>`, `p_value` and Benjamini and
    Hochberg's `p_adjusted`. Two groups also get `auc`, which is above 0.5 where the second
    (responders, by default) has more. Writes a table that it read to `obsm["cell_fractions"]`.
    """
    check_if_cohort(cohort)
    table = _fractions_table(cohort, fractions)
    check_one_visit(cohort, table.notna().any(axis=1).to_numpy())
    groups = patient_groups(cohort, groupby, table.notna().any(axis=1))
    if isinstance(groupby, str) and groupby == "responder":
        event = pd.Series(outcome(cohort, "response").event, cohort.obs_names)[groups.index]
        labels = pd.Categorical.from_codes(event.astype(int), ["non_responder", "responder"])
        groups = pd.Series(labels, index=groups.index)
    table = table.loc[groups.index]
    effects = {}
    for name, members in values_by_group(table, groups).items():
        row = {f"median_{level}": pd.Series(x).median() for level, x in members.items()}
        if len(members) == 2:
            first, second = members.values()
            pairs = first.size * second.size
            row["auc"] = mannwhitneyu(second, first).statistic / pairs if pairs else np.nan
        effects[name] = row
    tested = independent(cohort, groups.index)
    tests = compare_groups(table.loc[tested], groups[tested]).set_index("variable")
    result = tests[["test", "n"]].join([pd.DataFrame(effects).T, tests[["p_value", "p_adjusted"]]])
    if note := independent_note(groups.index, tested):
        result.attrs["note"] = note
    return result.sort_values("p_value", kind="stable")


def _fractions_table(cohort: AnnData, fractions: Source) -> pd.DataFrame:
    if isinstance(fractions, str):
        if isinstance(cohort.obsm.get(fractions), pd.DataFrame):
            return cohort.obsm[fractions]
        if not Path(fractions).exists():
            known = f" ({some(cohort.obsm, 10)})" if cohort.obsm else ""
            raise InputError(
                f"'{fractions}' is neither a file nor a table in `obsm`{known}. Give the path of a "
                "CIBERSORT or TIMER table, or run `tl.deconvolve` and give 'deconvolution'."
            )
    return add_cell_fractions(cohort, fractions)


@cache
def _markers() -> dict[str, list[str]]:
    text = files(__package__).joinpath("cell_markers.toml").read_text(encoding="utf-8")
    return {cell: genes.split() for cell, genes in tomllib.loads(text).items()}


def _measured_markers(cohort: AnnData) -> dict[str, list[str]]:
    measured = {}
    for cell, genes in _markers().items():
        named = match_genes(genes, cohort.var_names).values()
        found = [gene for gene in named if np.isfinite(gene_matrix(cohort, [gene])).any()]
        if len(found) >= MIN_SHARE_OF_MARKERS * len(genes):
            measured[cell] = found
    return measured


def marker_genes(cohort: AnnData) -> set[str]:
    return set().union(*_measured_markers(cohort).values())


def lacking_markers(cohort: AnnData) -> str | None:
    if (count := len(_measured_markers(cohort))) >= _MIN_CELL_TYPES:
        return None
    return (
        f"needs the marker genes of {_MIN_CELL_TYPES} immune cell types, and has those of {count} "
        "(add a table with `ucb.io.add_cell_fractions`)"
    )


def score_cell_markers(cohort: AnnData) -> pd.DataFrame:
    """The mean of `X` over the markers of each of 14 immune cell types (Danaher et al. 2017).

    Parameters
    ----------
    cohort
        A cohort.

    Returns
    -------
    Samples by cell types, less any type with under half its markers. Writes that to
    `obsm["cell_markers"]`.
    """
    check_if_cohort(cohort)
    if reason := lacking_markers(cohort):
        raise InputError(f"Scoring cell markers {reason}.")
    scores = {
        cell: _mean_level(pd.DataFrame(gene_matrix(cohort, genes), index=cohort.obs_names))
        for cell, genes in _measured_markers(cohort).items()
    }
    cohort.obsm[_MARKERS_KEY] = table = pd.DataFrame(scores)
    return table


def _mean_level(x: pd.DataFrame) -> pd.Series:
    """Markers differ in level, so one that a sample lacks must not simply drop out of its mean."""
    is_complete = x.notna().all(axis=1)
    from_deviations = (x - x.mean()).mean(axis=1) + x.mean().mean()
    return x.mean(axis=1).where(is_complete, from_deviations)


def immune_clusters(
    cohort: AnnData, *, key: str | None = None, fuzziness: float = 1.5, high_in: str | None = None
) -> pd.DataFrame:
    """Split the samples into high and low immunity, by fuzzy c-means on unscaled values.

    Parameters
    ----------
    cohort
        A cohort.
    key
        The table in `obsm` to cluster. By default `cell_fractions` or, without it, `cell_markers`,
        which is then written.
    fuzziness
        Above 1. Near 1, memberships are near 0 or 1.
    high_in
        The column that the high cluster has more of; by default the CD8 T cells.

    Returns
    -------
    The two columns that it writes: `obs["immune_cluster"]` and `obs["immune_membership"]` (of the
    high cluster), missing where a sample's row is incomplete. Writes the options to
    `uns["immune_clusters"]`.
    """
    check_if_cohort(cohort)
    if key is None:
        key = FRACTIONS_KEY if FRACTIONS_KEY in cohort.obsm else _MARKERS_KEY
    table = score_cell_markers(cohort) if key == _MARKERS_KEY else cohort.obsm.get(key)
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"obsm['{key}'] is not a table. Add one with `ucb.io.add_cell_fractions`.")
    table = table.dropna(axis=1, how="all").dropna().sort_index().sort_index(axis=1)
    if high_in is not None and high_in not in table:
        raise InputError(f"obsm['{key}'] has no column '{high_in}'. It has {some(table, 30)}.")
    memberships = cmeans(table, fuzziness=fuzziness)
    if (np.abs(memberships - 0.5) < _MIN_MEMBERSHIP_MARGIN).all(axis=None):
        raise InputError(
            f"Fuzzy clustering of obsm['{key}'] puts every sample halfway between the clusters. "
            f"Lower `fuzziness` from {fuzziness} towards 1."
        )
    immunity = _immunity(table, high_in)
    mean_immunity = memberships.T @ immunity / memberships.sum()
    high = memberships[mean_immunity.idxmax()]
    membership = high.reindex(cohort.obs_names)
    cohort.obs["immune_cluster"] = pd.cut(membership, [-1, 0.5, 2], labels=["low", "high"])
    cohort.obs["immune_cluster"] = cohort.obs["immune_cluster"].cat.as_unordered()
    cohort.obs["immune_membership"] = membership
    cohort.uns["immune_clusters"] = {"key": key, "fuzziness": fuzziness, "high_in": immunity.name}
    return cohort.obs[["immune_cluster", "immune_membership"]]


def _immunity(table: pd.DataFrame, high_in: str | None) -> pd.Series:
    """The values that decide which cluster is the high one."""
    cd8 = [name for name in table if re.search(r"cd8(?!\d)", str(name), re.IGNORECASE)]
    if high_in is not None or cd8:
        return table[high_in or min(cd8, key=len)]
    total = table.sum(axis=1).rename("all cell types")
    if total.std() < 0.01 * abs(total.mean()):
        raise InputError(
            "The fractions have no CD8 T cells and a constant total, so neither cluster is known "
            f"to be the high one. Name a column as `high_in`: {some(table, 30)}."
        )
    return total


def pathway_activity(
    cohort: AnnData,
    *,
    as_easier: bool = False,
    reference: AnnData | None = None,
    top: int = 100,
    min_coverage: float = _MIN_PATHWAY_COVERAGE,
    key: str = "pathways",
) -> pd.DataFrame:
    """Score PROGENy's 14 pathways from their responsive genes in `X`, each sample by itself.

    The default and `as_easier` normalise differently, so do not mix their values.

    Parameters
    ----------
    cohort
        A cohort of expression levels. z-scores would change every gene's weight.
    as_easier
        Give easier's numbers: match symbols as the imported file spelt them, and score DESeq2's
        variance-stabilised counts.
    reference
        The cohort to fit that transformation on. Without it, a sample's values depend on the other
        samples.
    top
        The number of genes for each pathway.
    min_coverage
        The least share of the genes of a pathway that the cohort must have.
    key
        Names the slots written.

    Returns
    -------
    Samples by pathways. Writes that to `obsm[key]`, and to `uns[key]` a row per pathway with
    `genes`, `found`, `per_sample` and `not_run` (the reason, or empty).
    """
    check_if_cohort(cohort)
    record = info(cohort)
    if reference is not None and not as_easier:
        raise InputError("`reference` fixes the transformation of `as_easier=True`. Give both.")
    if reference is not None:
        check_if_cohort(reference)
    if reason := lacking_scale(cohort, "log"):
        raise InputError(f"Cohort '{record.name}': PROGENy {reason}. Import it as counts or TPM.")
    weights = progeny_weights(top)
    if as_easier:
        expression = _stabilised(cohort, reference)
        spelling = dict(zip(cohort.var_names, source_symbols(cohort), strict=True))
        expression = expression.rename(columns=spelling)
        found = {gene: gene for gene in weights.index.intersection(expression.columns)}
    else:
        expression = pd.DataFrame(values(cohort), cohort.obs_names, cohort.var_names, copy=False)
        found = match_genes(weights.index, expression.columns[expression.notna().any()])
    members = weights != 0
    table = pd.DataFrame({"genes": members.sum(), "found": members.loc[list(found)].sum()})
    table["per_sample"] = reference is not None or not as_easier
    covered = (table["found"] > 0) & (table["found"] / table["genes"] >= min_coverage)
    reason = f"needs {min_coverage:.0%} of its genes"
    table["not_run"] = np.where(covered, "", reason)
    if not covered.any():
        best = table["found"].idxmax()
        raise InputError(
            f"Cohort '{record.name}' has at best {table.loc[best, 'found']} of a pathway's "
            f"{table.loc[best, 'genes']} genes ({best}), and each {reason}. Use genome-wide "
            "expression under gene symbols, or lower `min_coverage`."
        )
    if not covered.all():
        warnings.warn(
            f"Left out {some(table.index[~covered], 14)}: each pathway {reason}.", stacklevel=2
        )
    used = expression[list(found.values())].set_axis(list(found), axis="columns")
    # R would spread a missing value to every pathway, through the weights of zero.
    unknown = used.isna() @ members.loc[used.columns]
    scores = progeny_scores(used.fillna(0), top).mask(unknown).loc[:, covered]
    cohort.obsm[key], cohort.uns[key] = scores, table
    return scores


def _stabilised(cohort: AnnData, reference: AnnData | None) -> pd.DataFrame:
    if any("counts" not in c.layers for c in (cohort, reference) if c is not None):
        raise InputError(
            f"`as_easier=True` needs read counts. Import them with {option('unit', 'counts')}, or "
            "leave `as_easier` out to score the log values."
        )
    if reference is None:
        return fit_vst(cohort).transform(cohort)
    return fit_vst(reference[:, reference.var_names.isin(cohort.var_names)]).transform(cohort)


def igg1_iga(cohort: AnnData) -> pd.Series:
    """IGHG1 / (IGHA1 + IGHA2), from TPM where the cohort has it.

    Parameters
    ----------
    cohort
        A cohort.

    Returns
    -------
    Each sample's ratio, missing where all three genes are zero. Writes no slot.
    """
    check_if_cohort(cohort)
    found = known_genes(cohort, ISOTYPE_GENES)
    if absent := [gene for gene in ISOTYPE_GENES if gene not in found]:
        raise InputError(
            f"Cohort '{info(cohort).name}' lacks {some(absent)}, which IgG1/IgA needs. Quantify "
            "the reads with an annotation that has the immunoglobulin genes, such as GENCODE."
        )
    ratio = isotype_ratio(amounts(cohort, [found[gene] for gene in ISOTYPE_GENES]))
    return pd.Series(ratio, index=cohort.obs_names, name="igg1_iga")


def isotype_ratio(x: Floats) -> Floats:
    """The ratio from the three columns of `ISOTYPE_GENES`."""
    ratio = x[:, 0] / np.maximum(x[:, 1] + x[:, 2], _DETECTION_LIMIT)
    return np.where(x.any(axis=1), ratio, np.nan)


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
    if locus not in _LOCI or not chain.startswith(locus):
        raise InputError(f"`locus` is one of {some(_LOCI, 7)}, and `isotype` a gene such as IGHG1.")
    if not all(isinstance(n, Integral) for n in (reads, draws)) or reads < 2 or draws < 1:
        raise InputError("`reads` is a whole number of 2 or more, and `draws` of 1 or more.")
    table: pd.DataFrame = (
        clonotypes if _is_clonotype_table(clonotypes) else read_clonotypes(clonotypes)
    )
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
            rows[name] = (
                counts.sum(),
                np.count_nonzero(counts),
                _subsampled_clonality(counts, reads, draws, rng),
            )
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


def _is_clonotype_table(clonotypes: Sources) -> bool:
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


def _subsampled_clonality(
    counts: NDArray[np.int64], reads: int, draws: int, rng: np.random.Generator
) -> float:
    if counts.sum() < reads:
        return np.nan
    drawn = rng.multivariate_hypergeometric(counts, reads, size=draws)
    # A lone clonotype has an entropy of 0, and so a clonality of 1.
    greatest = np.log(np.maximum(np.count_nonzero(drawn, axis=1), 2))
    return float(np.maximum(1 - entropy(drawn, axis=1) / greatest, 0).mean())
