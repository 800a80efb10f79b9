"""The trained subtype classifier, and the record of how it came about."""

from dataclasses import dataclass

import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import check_if_cohort
from uc_bridge.pp.scales import Platform, Unit
from uc_bridge.r.adapters.pamr import PamFit, pamr
from uc_bridge.stats.folds import assign_folds
from uc_bridge.tl.subtypes.preparation import Preparation

MIN_KNOWN_SHARE = 0.5
"""A sample with fewer of the genes than this is not classified."""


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
    """Where the training cohort's genes lie, before any preparation."""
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


def train_pam(
    x: pd.DataFrame, clusters: pd.DataFrame, folds: int, seed: int, n_thresholds: int = 30
) -> PamFit:
    """PAM on the core samples. A gap takes the gene's centre, which is 0."""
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
