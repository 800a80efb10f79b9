"""Finding subtypes in a cohort, and training a classifier for them."""

from collections.abc import Sequence

import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import check, fold_groups, info, one_per_patient, patients
from uc_bridge.errors import InputError, some
from uc_bridge.genes.approved import approved_symbols
from uc_bridge.io.tables.table import Source, read_table
from uc_bridge.pp.scales import Platform, unit_of
from uc_bridge.r.adapters.samr import samr
from uc_bridge.tl.grouping import independent, independent_note
from uc_bridge.tl.subtypes import slots
from uc_bridge.tl.subtypes.classifier import (
    MIN_KNOWN_SHARE,
    SubtypeClassifier,
    Subtypes,
    posteriors,
    train_pam,
)
from uc_bridge.tl.subtypes.clustering import NoSubtypes, cluster_samples
from uc_bridge.tl.subtypes.naming import marker_profile, name_clusters
from uc_bridge.tl.subtypes.preparation import Preparation, variable_genes, varying

MIN_GENES = 10


def train_subtypes(
    cohort: AnnData,
    *,
    also_variable_in: Sequence[AnnData] = (),
    quantile: bool | None = None,
    fold: float = 2.0,
    share: float = 0.15,
    n_classes: int = 4,
    min_share: float = 0.05,
    distance: str = "pearson",
    genes_per_class: int = 300,
    fdr: float = 0.05,
    permutations: int = 100,
    approved_only: bool = True,
    hgnc: Source | None = None,
    folds: int = 10,
    n_thresholds: int = 30,
    seed: int = 0,
    key: str | None = "subtype",
) -> Subtypes:
    """Cluster the samples, find each cluster's genes by SAM, and train PAM on them.

    No outcome is used. Classes take the paper's names only where their markers match.

    Parameters
    ----------
    cohort
        A cohort.
    also_variable_in
        Cohorts in which a gene must be variable too.
    quantile
        Normalise quantiles. By default that is skipped for z-scores, and for panels, whose genes
        can rise together.
    fold
        A variable gene lies this many times off its median. On z-scores, two-fold is one standard
        deviation.
    share
        It does so in over this share of the samples.
    n_classes
        The tree is cut deeper until so many clusters are large enough, or else where most are.
    min_share
        The least share of the samples in a cluster, which also needs three patients.
    distance
        `pearson` or `uncentred`.
    genes_per_class
        The most of SAM's significant genes to keep for a class, by score, up or down.
    fdr
        SAM's false discovery rate.
    permutations
        SAM's permutations.
    approved_only
        Drop genes without an approved symbol.
    hgnc
        A table of those from genenames.org. Without it, org.Hs.eg.db's symbols less `LOC` numbers
        stand in.
    folds
        The number of folds that choose PAM's threshold. They are stratified, and keep together the
        samples that may be one patient's.
    n_thresholds
        How many thresholds are tried.
    seed
        Draws the permutations and the folds.
    key
        None writes no slot.

    Returns
    -------
    The classifier and each step's result. Writes every sample's class by PAM to `obs[key]`, the
    posteriors to `obsm[key + "_posteriors"]`, and their column names, the parameters and notes to
    `uns[key]`.

    Examples
    --------
    >>> subtypes = ucb.tl.train_subtypes(cohort)
    >>> subtypes.notes, subtypes.top_genes(10)
    """
    check(cohort)
    if key is not None:
        slots.check_key(cohort, key)
    if genes_per_class < 1 or folds < 2:
        raise InputError("`genes_per_class` is at least 1, and `folds` at least 2.")
    if isinstance(also_variable_in, AnnData):
        also_variable_in = [also_variable_in]
    table = None if hgnc is None else read_table(hgnc, "HGNC table").cells
    approved = approved_symbols(table) if approved_only else frozenset(cohort.var_names)

    preparation, centred = Preparation.learn(cohort, quantile)
    variable = varying(centred, fold, share)
    if also_variable_in:
        elsewhere = variable_genes(*also_variable_in, fold=fold, share=share, quantile=quantile)
        variable = variable[variable.isin(elsewhere)]
    if len(variable) < MIN_GENES:
        raise NoSubtypes(
            f"Only {len(variable)} genes pass the variable-gene filter, and clustering needs "
            f"{MIN_GENES}. Lower `fold` or `share`, or intersect fewer cohorts."
        )
    x = centred[variable]
    measured = x.count(axis=1) >= MIN_KNOWN_SHARE * len(variable)
    patient = pd.Series(patients(cohort), index=cohort.obs_names)
    clusters = cluster_samples(x[measured], n_classes, min_share, distance, patient)
    members = clusters.loc[clusters["core"], "cluster"]
    markers = marker_profile(centred, members)
    names, notes = name_clusters(markers)
    if len(names) < n_classes:
        notes.insert(0, f"the samples form {len(names)} classes, not {n_classes}")
    if not measured.all():
        notes.append(f"left out {some(x.index[~measured])}, lacking most of the variable genes")
    clusters["name"] = clusters["cluster"].map(names)
    clusters["patient"] = patient
    clusters["fold_group"] = pd.Series(fold_groups(cohort), index=cohort.obs_names)

    # SAM permutes its samples, so they must be independent.
    firsts = cohort.obs_names[one_per_patient(cohort, cohort.obs_names.isin(members.index))]
    tested = independent(cohort, firsts)
    if note := independent_note(firsts, tested):
        notes.append(note)
    core = AnnData(x.loc[tested].fillna(0.0), obs=clusters.loc[tested, ["name"]])
    sam = _class_genes(core, genes_per_class, fdr, permutations, seed)
    sam["approved"] = sam["gene"].isin(approved)
    genes = sorted(set(sam.loc[sam["selected"] & sam["approved"], "gene"]))
    if len(genes) < 2:
        raise NoSubtypes(
            f"SAM selects {sam.loc[sam['selected'], 'gene'].nunique()} genes, of which "
            f"{len(genes)} have an approved symbol, so no classifier can be trained. If the genes "
            "are not named by symbol, pass `approved_only=False`."
        )
    pam = train_pam(x[genes], clusters, folds, seed, n_thresholds)
    if not pam.genes:
        raise NoSubtypes("PAM does best with no gene at all, so the clusters are not classes.")

    if key is not None:
        shares = posteriors(pam, x)
        settings = {"fold": fold, "share": share, "n_classes": n_classes, "min_share": min_share}
        settings |= {"genes_per_class": genes_per_class, "fdr": fdr, "permutations": permutations}
        slots.store(
            cohort,
            key,
            "posteriors",
            shares,
            slots.most_likely(shares),
            trained_on=info(cohort).name,
            genes=pam.genes,
            threshold=pam.threshold,
            cv_error=pam.cv_error,
            notes=notes,
            params={
                **settings,
                "also_variable_in": [info(other).name for other in also_variable_in],
                "quantile": preparation.quantiles is not None,
                "distance": distance,
                "approved_only": approved_only,
                "folds": folds,
                "n_thresholds": n_thresholds,
                "seed": seed,
            },
        )
    return Subtypes(
        cohort_name=info(cohort).name,
        unit=unit_of(cohort),
        platform=Platform.measured(cohort, cohort.var_names, info(cohort).scale),
        classifier=SubtypeClassifier(preparation.only(pam.genes), pam),
        variable_genes=variable.tolist(),
        clusters=clusters,
        markers=markers.rename(index=names).sort_index().rename_axis("class"),
        sam=sam,
        expression=x[pam.genes],
        notes=notes,
        folds=folds,
        seed=seed,
    )


def _class_genes(
    core: AnnData, most: int, fdr: float, permutations: int, seed: int
) -> pd.DataFrame:
    tables = {}
    for name in sorted(set(core.obs["name"])):
        table = samr(
            core, groupby="name", group=name, fdr=fdr, permutations=permutations, seed=seed
        )
        strongest = table.loc[table["significant"], "score"].abs().nlargest(most)
        tables[name] = table.assign(selected=table.index.isin(strongest.index))
    return pd.concat(tables, names=["class"]).reset_index()
