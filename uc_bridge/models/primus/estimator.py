"""PRIMUS: a small forest on immune-normalised T-cell, NK-cell and B-cell features."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import Floats, fold_groups, info, outcome
from uc_bridge.errors import InputError, some
from uc_bridge.genes.inputs import lacking_scale
from uc_bridge.genes.signatures import Scale
from uc_bridge.models.base import Method, in_name_order
from uc_bridge.models.needs import Needs, Reads
from uc_bridge.models.primus.features import PRIMUS_FEATURES, Feature, Features
from uc_bridge.models.primus.tuning import THRESHOLDS, tune_forest, tune_svm
from uc_bridge.models.state import Linear, TreeEnsemble
from uc_bridge.models.storing import stored
from uc_bridge.models.view import View
from uc_bridge.pp.immune import ImmuneNormaliser
from uc_bridge.stats.folds import INNER_FOLDS, assign_folds


@stored("primus", "features_ predictor_ importances_")
class Primus(Method):
    """A 50-tree forest tuned on F1, on the features of Dyugay et al.

    Parameters
    ----------
    learner
        `forest`, or `svm` for the linear SVM with which the paper checked it.
    features
        Names from docs/primus.md. Any other name is one gene, immune-normalised.
    immune_set
        `learn` from the training patients, `tcga`, `imvigor210`, or a list of genes.
    reduced
        Leave out features, other than the first, whose genes are absent, and do without TPM.
    noise
        Add this many columns of random numbers, as a yardstick for importances.
    endpoint, seed
        As for `Method`.
    """

    searches_cut_off = False
    derived_from = "imvigor210"
    """Its CD8 genes, and which features to keep, were chosen on that trial's responses."""

    features_: Features
    predictor_: TreeEnsemble | Linear
    grid_: list[dict[str, float]]
    """Each setting tried, with its mean inner F1; `best_` is the one chosen."""
    best_: dict[str, float]
    importances_: Floats

    def __init__(
        self,
        learner: Literal["forest", "svm"] = "forest",
        *,
        features: str | Sequence[str] = PRIMUS_FEATURES,
        immune_set: str | Sequence[str] = "learn",
        reduced: bool = False,
        noise: int = 0,
        endpoint: str = "response",
        seed: int = 0,
    ) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.learner = learner
        self.features = features
        self.immune_set = immune_set
        self.reduced = reduced
        self.noise = noise

    def _wanted(self) -> list[Feature]:
        if self.endpoint != "response":
            raise InputError(f"PRIMUS predicts response, not '{self.endpoint}'.")
        if self.learner not in THRESHOLDS:
            raise InputError(f"Unknown learner={self.learner!r}. Choose {some(THRESHOLDS)}.")
        if not isinstance(self.noise, Integral) or self.noise < 0:
            raise InputError(f"noise={self.noise!r} is not usable. Give a whole number from 0.")
        names = [self.features] if isinstance(self.features, str) else dict.fromkeys(self.features)
        if not names:
            raise InputError(f"No feature was given. PRIMUS has {', '.join(PRIMUS_FEATURES)}.")
        return [Feature.named(name) for name in names]

    @property
    def _scale(self) -> Scale:
        return "log" if self.reduced else "tpm"

    def needs(self) -> Needs:
        self._wanted()
        # Which genes may be absent depends on the feature, so `_lacking` judges the coverage.
        return Needs(all_genes=True, layers=("tpm",), check=self._lacking)

    def named_genes(self) -> list[str]:
        # Those that only normalise are left out.
        return sorted({gene for feature in self._wanted() for gene in feature.genes})

    def _lacking(self, cohort: AnnData) -> str | None:
        wanted = self._wanted()
        required = wanted[:1] if self.reduced else wanted
        reasons = [_describe(required, cohort), lacking_scale(cohort, self._scale)]
        if reasons[0]:
            reasons[0] = f"needs genes that the cohort lacks: {reasons[0]}"
        if any(reasons):
            return ", and ".join(filter(None, reasons))
        normalises = any(feature.normalised for feature in wanted)
        return ImmuneNormaliser(self.immune_set).lacking(cohort) if normalises else None

    def learn_features(self, cohort: AnnData) -> tuple[Features, list[str]]:
        """Learn the immune set and the first components.

        Parameters
        ----------
        cohort
            The training patients. Their outcomes are not read.

        Returns
        -------
        The frozen features, and notes.
        """
        if reason := self._lacking(cohort):
            raise InputError(f"PRIMUS cannot run on cohort '{info(cohort).name}': it {reason}.")
        cohort, wanted = in_name_order(cohort), self._wanted()
        present = [feature for feature in wanted if not feature.absent(cohort)]
        notes = [f"lacks {_describe(wanted, cohort)}"] if len(present) < len(wanted) else []
        immune = None
        if any(feature.normalised for feature in present):
            normaliser = ImmuneNormaliser(self.immune_set).fit(cohort)
            immune, notes = normaliser.set_, notes + normaliser.notes_
        features = Features.learn(cohort, present, immune, noise=self.noise, seed=self.seed)
        if features.unit != "tpm":
            notes.append(f"computed on {features.unit} values, as the cohort has no TPM")
        return features, notes

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        self.features_, notes = self._features_for(cohort)
        self.notes_ += notes
        frame = self.features_.frame(cohort)
        rows = self.features_.scorable(frame)
        if not rows.all():
            self.notes_.append("samples that lack half of the features or more are not scored")
        if frame[rows].isna().any(axis=None):
            self.notes_.append("missing features were replaced by the training median")
        x, y = self.features_.filled(frame)[rows], outcome(cohort, "response").event[rows]
        groups = fold_groups(cohort)[rows]
        if min(len(set(groups[y == label])) for label in (0, 1)) < 2:
            raise InputError(
                f"PRIMUS needs 2 responders and 2 non-responders with its features to tune on, "
                f"and cohort '{info(cohort).name}' has fewer. Add patients."
            )
        folds = assign_folds(y, groups, INNER_FOLDS, self.seed)
        tuned = (tune_forest if self.learner == "forest" else tune_svm)(x, y, folds, self.seed)
        self.predictor_, self.grid_, self.best_ = tuned.predictor, tuned.grid, tuned.best
        if isinstance(self.predictor_, TreeEnsemble):
            self.importances_ = self.predictor_.importances(x.shape[1])
        else:
            self.importances_ = self.predictor_.weights * x.std(axis=0)

    def _features_for(self, training: AnnData) -> tuple[Features, list[str]]:
        return self.learn_features(training)

    def _threshold(self, cohort: AnnData, scores: Floats) -> float:
        """The cut-off at which F1 was tuned."""
        return THRESHOLDS[self.learner]

    def view(self, cohort: AnnData) -> View:
        features = self.features_
        frame = features.frame(cohort)
        view = View(features.names, frame.to_numpy(), self.predictor_, features.medians)
        return view.without(~features.scorable(frame))

    def reads(self) -> Reads:
        return replace(super().reads(), scaling="levels")

    def weight_covered(self, known: pd.DataFrame) -> Floats:
        # A feature is lost with any one of its genes.
        parts = self.features_.parts
        weights = np.abs(self.importances_[: len(parts)])
        whole = np.column_stack([known[part.genes].all(axis=1) for part in parts])
        return (
            (whole * weights).sum(axis=1) / weights.sum() if weights.any() else np.ones(len(known))
        )

    def chooses_among(self, cohort: AnnData, usable: list[str]) -> None:
        return None

    def importances(self) -> pd.Series:
        """The features of the fit.

        Returns
        -------
        The forest's share of impurity removed, or the SVM's weight per standard deviation.
        """
        return pd.Series(self.importances_, index=self.features_.names, dtype=float)


def primus_features(cohort: AnnData, method: Primus | None = None) -> pd.DataFrame:
    """The features of PRIMUS, learned on this cohort.

    Parameters
    ----------
    cohort
        Patients with TPM. No outcome is needed.
    method
        Whose features; by default the full model's.

    Returns
    -------
    Samples by features. No slot is written.
    """
    return (method or Primus()).learn_features(cohort)[0].frame(cohort)


def _describe(features: Sequence[Feature], cohort: AnnData) -> str:
    """The features that cannot be computed, with their absent genes: `nk (KLRC2), IL21`."""
    absent = {feature.name: feature.absent(cohort) for feature in features}
    return ", ".join(
        name if genes == [name] else f"{name} ({', '.join(genes)})"
        for name, genes in absent.items()
        if genes
    )
