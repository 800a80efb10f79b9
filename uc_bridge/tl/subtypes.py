"""Finding molecular subtypes in a cohort, and training a classifier for them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil
from string import ascii_uppercase
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from Bio import Cluster
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import silhouette_samples

from uc_bridge.cohort import (
    Floats,
    check,
    check_if_cohort,
    fold_groups,
    info,
    one_per_patient,
    patients,
)
from uc_bridge.errors import InputError, some
from uc_bridge.genes.matching import match_genes
from uc_bridge.genes.signatures import gene_matrix
from uc_bridge.genes.symbols import approved_symbols
from uc_bridge.io.tables.table import Source, read_table
from uc_bridge.pp.quantiles import Quantiles, detected_genes, without_zeros, zero_is_undetected
from uc_bridge.pp.scales import Platform, Unit, standardise, unit_of
from uc_bridge.r.adapters.pamr import PamFit, pamr
from uc_bridge.r.adapters.samr import samr
from uc_bridge.stats.folds import assign_folds
from uc_bridge.tl.variables import independent, independent_note

# Fewer patients than this cannot be tested by SAM and spread over folds.
_MIN_CLASS_SIZE = 3
_DISTANCES = {"pearson": "c", "uncentred": "u"}

_MARKER_TEXTS = {
    "cell cycle": "E2F1 FOXM1 CCNB1 CCNE1 MKI67 TOP2A CDK1 CCNA2 CDC20 BUB1 AURKA PLK1",
    "TGF-beta": "TGFB1 TGFB2 TGFB3 TGFBR1 TGFBR2 TGFBI ADAM12 ADAM19 COL4A1 FSTL3 IGFBP3 TPM1",
    "HLA": "HLA-A HLA-B HLA-C HLA-E HLA-F HLA-DRA HLA-DRB1 HLA-DPA1 HLA-DPB1 HLA-DQA1 HLA-DMA",
    "FGFR3-CCND1": "FGFR3 CCND1",
    "EMT": "VIM ZEB1 ZEB2 SNAI1 SNAI2 TWIST1 FN1 CDH2 ACTA2 TAGLN CNN1 PDGFRB",
    "immune": "CD2 CD3D CD3E CD8A GZMA GZMB PRF1 IFNG CXCL9 CXCL10 CCL5 NKG7",
}
MARKERS = {programme: genes.split() for programme, genes in _MARKER_TEXTS.items()}
# What the paper says of each class: 1 is high and -1 is low.
PAPER_CLASSES = {
    "class 1": {"cell cycle": -1},
    "class 2": {"HLA": -1, "FGFR3-CCND1": 1},
    "class 3": {"cell cycle": 1, "TGF-beta": -1},
    "class 4": {"EMT": 1, "immune": 1},
}
RESPONSIVE_CLASS = "class 3"
_MIN_MARKER_Z = 0.25
"""How far from the cohort's mean, in standard deviations, counts as high or low."""

MIN_KNOWN_SHARE = 0.5
"""A sample with fewer of the genes than this is not classified."""

MIN_GENES = 10


class NoSubtypes(InputError):
    """The data are in order, but hold no classes to train a classifier on."""


@dataclass(frozen=True, eq=False)
class Preparation:
    """The missing-value rule, quantile normalisation and median centring, frozen."""

    genes: list[str]
    medians: Floats
    mask_zeros: bool
    quantiles: Quantiles | None

    @classmethod
    def learn(cls, cohort: AnnData, quantile: bool | None = None) -> tuple[Self, pd.DataFrame]:
        """The preparation, and the cohort so prepared, with samples and genes in name order."""
        record = info(cohort)
        if quantile and record.scale == "zscore":
            raise InputError("z-scores cannot be quantile normalised. Leave `quantile` out.")
        genes = sorted(cohort.var_names[detected_genes(cohort)])
        mask_zeros, quantiles = zero_is_undetected(cohort), None
        x = gene_matrix(cohort, genes)
        x = without_zeros(x) if mask_zeros else x
        # A panel's genes can really rise together, which equal distributions would erase.
        if quantile is None:
            quantile = not (record.panel or record.scale == "zscore")
        if quantile:
            quantiles = Quantiles.learn(AnnData(x, cohort.obs[[]], pd.DataFrame(index=genes)))
            x = quantiles.apply(x)
        medians = np.nanmedian(x, axis=0)
        centred = pd.DataFrame(x - medians, index=cohort.obs_names, columns=genes).sort_index()
        return cls(genes, medians, mask_zeros, quantiles), centred

    def only(self, genes: Sequence[str]) -> Self:
        at = pd.Index(self.genes).get_indexer(pd.Index(genes))
        return replace(self, genes=list(genes), medians=self.medians[at])

    def apply(self, cohort: AnnData) -> pd.DataFrame:
        """Samples by genes, NaN where missing. No sample depends on another."""
        read = self.quantiles.genes if self.quantiles else self.genes
        x = gene_matrix(cohort, read)
        x = without_zeros(x) if self.mask_zeros else x
        x = self.quantiles.apply(x) if self.quantiles else x
        return pd.DataFrame(x, index=cohort.obs_names, columns=read)[self.genes] - self.medians


@dataclass(frozen=True, eq=False)
class SubtypeClassifier:
    """Frozen preparation and centroids. It needs no R, and holds no patient's values."""

    preparation: Preparation
    pam: PamFit

    def posteriors(self, cohort: AnnData) -> pd.DataFrame:
        """Score each sample by itself.

        Parameters
        ----------
        cohort
            On the training cohort's scale.

        Returns
        -------
        Samples by classes; NaN for a sample that lacks over half of the genes.
        """
        check_if_cohort(cohort)
        return posteriors(self.pam, self.preparation.apply(cohort))


@dataclass(frozen=True, eq=False)
class Subtypes:
    """What `train_subtypes` found."""

    cohort_name: str
    unit: Unit
    platform: Platform
    """The training cohort's expression levels before preparation, to detect another platform."""
    classifier: SubtypeClassifier
    variable_genes: list[str]
    clusters: pd.DataFrame
    """Per sample: `cluster`, `silhouette`, `core`, `leaf`, `name`, `patient`, `fold_group`."""
    markers: pd.DataFrame
    """Classes by marker programmes: the mean z-scores that the names rest on."""
    sam: pd.DataFrame
    """Each class against the rest: `class`, `gene`, SAM's columns, `selected` and `approved`."""
    expression: pd.DataFrame
    """The training cohort's prepared values of the classifier's genes, kept for retraining."""
    notes: list[str]
    folds: int
    seed: int

    @property
    def pam(self) -> PamFit:
        """The shrunken centroids, with their cross-validated errors."""
        return self.classifier.pam

    @property
    def genes(self) -> list[str]:
        """The genes that the classifier uses."""
        return self.pam.genes

    def top_genes(self, n: int = 25) -> dict[str, list[str]]:
        """The classifier's genes that are raised most in each class.

        Parameters
        ----------
        n
            The most for a class.

        Returns
        -------
        The genes, by class.
        """
        shrunken = pd.DataFrame(self.pam.shrunken, index=self.genes, columns=self.pam.classes)
        # A gene that is only lowered somewhere ties at zero in the other classes.
        shrunken = shrunken[shrunken.max(axis=1) > 0]
        highest = shrunken.idxmax(axis=1)
        return {
            name: shrunken.loc[highest == name, name].nlargest(n).index.tolist()
            for name in self.pam.classes
        }

    def __repr__(self) -> str:
        sizes = self.clusters.loc[self.clusters["core"], "name"].value_counts().sort_index()
        return "\n".join(
            [
                f"Subtypes of '{self.cohort_name}': {len(self.genes):,} genes at threshold "
                f"{self.pam.threshold:.3g}, cross-validated error {self.pam.cv_error:.1%}",
                *(f"  {name}: {size} core samples" for name, size in sizes.items()),
                *(f"  Note: {note}" for note in self.notes),
            ]
        )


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
        check_key(cohort, key)
    if genes_per_class < 1 or folds < 2:
        raise InputError("`genes_per_class` is at least 1, and `folds` at least 2.")
    if isinstance(also_variable_in, AnnData):
        also_variable_in = [also_variable_in]
    table = None if hgnc is None else read_table(hgnc, "HGNC table").cells
    approved = approved_symbols(table) if approved_only else frozenset(cohort.var_names)

    preparation, centred = Preparation.learn(cohort, quantile)
    variable = _varying(centred, fold, share)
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
    markers = _marker_profile(centred, members)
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
        store(
            cohort,
            key,
            "posteriors",
            shares,
            most_likely(shares),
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


def variable_genes(
    cohort: AnnData,
    *others: AnnData,
    fold: float = 2.0,
    share: float = 0.15,
    quantile: bool | None = None,
) -> list[str]:
    """Find the genes that vary in every cohort, each normalised by itself.

    Parameters
    ----------
    cohort, others
        The cohorts.
    fold
        How far off its median a value must lie. On z-scores, 2 stands for one standard deviation.
    share
        The share of samples that this must exceed.
    quantile
        Quantile normalise first. By default yes, but for panels and z-scores.

    Returns
    -------
    Their names, sorted. No slot is written.
    """
    for each in (cohort, *others):
        check(each)
    found = [_varying(Preparation.learn(c, quantile)[1], fold, share) for c in (cohort, *others)]
    return sorted(set(found[0]).intersection(*found[1:]))


def _varying(centred: pd.DataFrame, fold: float, share: float) -> pd.Index:
    if not (fold >= 1 and 0 <= share < 1):
        raise InputError(f"`fold` is 1 or more and `share` from 0 to 1, not {fold} and {share}.")
    far = (centred.abs() >= np.log2(fold)).sum() / centred.count()
    return centred.columns[(far > share) & (centred.max() > centred.min())]


def standardised(x: pd.DataFrame) -> pd.DataFrame:
    """z-scores of the genes that vary."""
    x = x.loc[:, x.max() > x.min()]
    return pd.DataFrame(standardise(x.to_numpy()), x.index, x.columns)


def cluster_samples(
    centred: pd.DataFrame,
    n_classes: int,
    min_share: float,
    distance: str,
    patients: pd.Series | None = None,
) -> pd.DataFrame:
    """Each sample's `cluster` (1 is the largest; 0 is none), `silhouette`, `core` and `leaf`.

    The tree is cut deeper until `n_classes` clusters each hold `min_share` of the patients, or else
    where most do. Core samples have a positive silhouette. `leaf` is the place in the tree.
    """
    if distance not in _DISTANCES:
        raise InputError(f"`distance` is 'pearson' or 'uncentred', not {distance!r}.")
    if not (2 <= n_classes <= 26 and 0 <= min_share <= 1 / n_classes):
        raise InputError(
            f"`n_classes` is from 2 to 26 and `min_share` at most 1 / n_classes, not {n_classes} "
            f"and {min_share}."
        )
    n = len(centred)
    patient_codes = np.arange(n) if patients is None else pd.factorize(patients[centred.index])[0]
    n_patients = len(set(patient_codes))
    least = max(_MIN_CLASS_SIZE, ceil(min_share * n_patients))
    if n_patients < 2 * least:
        raise NoSubtypes(f"{n_patients} patients are too few to form classes. Use a larger cohort.")
    data = {
        "data": np.ascontiguousarray(centred.fillna(0.0)),
        "mask": np.ascontiguousarray(centred.notna(), dtype=np.intc),
        "dist": _DISTANCES[distance],
    }
    tree = Cluster.treecluster(method="c", **data)
    cluster = _cut(tree, patient_codes, n_classes, least)
    placed = cluster > 0
    if cluster.max() < 2:
        raise NoSubtypes(
            f"No cut of the tree gives two clusters of {least} patients. Lower `min_share`."
        )
    distances = np.zeros((n, n))
    for row, earlier in enumerate(Cluster.distancematrix(**data)):
        distances[row, :row] = distances[:row, row] = np.maximum(earlier, 0)
    silhouette = np.full(n, np.nan)
    silhouette[placed] = silhouette_samples(
        distances[np.ix_(placed, placed)], cluster[placed], metric="precomputed"
    )
    core = silhouette > 0
    core_patients = _patients_in(np.where(core, cluster, 0), patient_codes, n + 1)
    core &= (core_patients >= _MIN_CLASS_SIZE)[cluster]
    if len(set(cluster[core])) < 2:
        raise NoSubtypes("Fewer than two clusters pass the silhouette filter. Try fewer classes.")
    table = {"cluster": cluster, "silhouette": silhouette, "core": core}
    return pd.DataFrame({**table, "leaf": np.argsort(tree.sort())}, index=centred.index)


def _patients_in(
    cluster: np.ndarray, patient_codes: np.ndarray, n_clusters: int
) -> NDArray[np.int_]:
    return np.bincount(np.unique([cluster, patient_codes], axis=1)[0], minlength=n_clusters)


def _cut(
    tree: Cluster.Tree, patient_codes: np.ndarray, n_classes: int, least: int
) -> NDArray[np.int_]:
    best, most = np.zeros(len(patient_codes), dtype=int), 0
    for pieces in range(2, len(patient_codes)):
        piece = tree.cut(pieces)
        sizes = _patients_in(piece, patient_codes, pieces)
        large = [p for p in np.argsort(-sizes, kind="stable") if sizes[p] >= least]
        if len(large) > most:
            number = np.zeros(pieces, dtype=int)
            number[large] = np.arange(1, len(large) + 1)
            best, most = number[piece], len(large)
        if most == n_classes:
            break
    return best


def measured_markers(programme: str, genes: pd.Index) -> list[str]:
    """A programme's markers among `genes`; none, unless that is at least half of them and two."""
    found = list(match_genes(MARKERS[programme], genes).values())
    return found if len(found) >= max(2, len(MARKERS[programme]) / 2) else []


def _marker_profile(centred: pd.DataFrame, clusters: pd.Series) -> pd.DataFrame:
    """Clusters by programmes: the mean z-score of the markers, NaN where too few are measured."""
    scores = {
        programme: standardised(centred[measured_markers(programme, centred.columns)]).mean(axis=1)
        for programme in MARKERS
    }
    return pd.DataFrame(scores, dtype=float).groupby(clusters).mean().loc[clusters.unique()]


def name_clusters(profile: pd.DataFrame) -> tuple[dict[int, str], list[str]]:
    """A name for each row of `profile`, and a note on each class of the paper that has no match.

    A cluster can take a class's name only if it meets every condition of that class. Names are
    assigned so that as many as possible are used, then so that most conditions are met (a stromal
    cluster is low in proliferation too, yet it is class 4), and then so that they fit best.
    """
    profile = profile.sort_index()
    weakest = np.column_stack(
        [
            (profile[list(signs)] * pd.Series(signs)).min(axis=1, skipna=False)
            for signs in PAPER_CLASSES.values()
        ]
    )
    fits = weakest >= _MIN_MARKER_Z
    conditions = np.array([len(signs) for signs in PAPER_CLASSES.values()])
    # The factors put the three aims above in their order of priority.
    merit = np.where(fits, 1000 + 100 * conditions + weakest, 0)
    pairs = zip(*linear_sum_assignment(merit, maximize=True), strict=True)
    names = {profile.index[r]: list(PAPER_CLASSES)[c] for r, c in pairs if fits[r, c]}
    unmatched = [cluster for cluster in profile.index if cluster not in names]
    for letter, cluster in zip(ascii_uppercase, unmatched, strict=False):
        marked = profile.loc[cluster].dropna()
        strongest = marked.abs().loc[lambda size: size >= _MIN_MARKER_Z].nlargest(2).index
        names[cluster] = f"other {letter}"
        if len(strongest):
            names[cluster] += f" ({_describe(marked[strongest].to_dict())})"
    notes = []
    for name, signs in PAPER_CLASSES.items():
        if name not in names.values():
            lacking = [programme for programme in signs if profile[programme].isna().all()]
            why = f": too few markers of {some(lacking)} are measured" if lacking else ""
            notes.append(f"no class matches the paper's {name} ({_describe(signs)}){why}")
    return names, notes


def _describe(levels: dict) -> str:
    return ", ".join(f"{'high' if v > 0 else 'low'} {name}" for name, v in levels.items())


def check_key(cohort: AnnData, key: str) -> None:
    """An earlier assignment may be replaced, but never a column of the user's."""
    if not key or "/" in key:
        raise InputError(f"`key` is a name without a slash, not {key!r}.")
    earlier = cohort.uns.get(key)
    is_ours = isinstance(earlier, dict) and "classes" in earlier
    if not is_ours and (key in cohort.obs or earlier is not None):
        raise InputError(f"The cohort already has a '{key}', which would be lost. Choose a `key`.")


def store(
    cohort: AnnData, key: str, kind: str, scores: pd.DataFrame, calls: pd.Series, **record: Any
) -> None:
    # An array, since a name such as Ba/Sq cannot head a column in an .h5ad file.
    cohort.obsm[f"{key}_{kind}"] = scores.loc[cohort.obs_names].to_numpy()
    cohort.obs[key] = pd.Categorical(calls.loc[cohort.obs_names], categories=scores.columns)
    cohort.uns[key] = {"classes": scores.columns.tolist(), **record}


def most_likely(scores: pd.DataFrame) -> pd.Series:
    """The best class of each sample that has scores."""
    return scores.dropna().idxmax(axis=1).reindex(scores.index)


def train_pam(
    x: pd.DataFrame, clusters: pd.DataFrame, folds: int, seed: int, n_thresholds: int = 30
) -> PamFit:
    """PAM on the core samples. A missing value takes the gene's centre, which is 0."""
    core = clusters[clusters["core"]]
    return pamr(
        x.loc[core.index].fillna(0.0),
        core["name"],
        folds=assign_folds(core["name"], core["fold_group"], folds, seed),
        n_thresholds=n_thresholds,
        # A signature that moves between platforms loses genes, so it should have some to spare.
        ties="most-genes",
    )


def posteriors(pam: PamFit, x: pd.DataFrame) -> pd.DataFrame:
    x = x[pam.genes]
    shares = pam.posteriors(x.fillna(0.0))
    shares.loc[x.count(axis=1) < MIN_KNOWN_SHARE * len(pam.genes)] = float("nan")
    return shares
