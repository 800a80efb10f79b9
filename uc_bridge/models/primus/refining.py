"""The step of the paper that used responses to choose genes, as part of the fit."""

from dataclasses import replace

import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import info
from uc_bridge.errors import InputError
from uc_bridge.models.base import in_name_order
from uc_bridge.models.primus.estimator import Primus
from uc_bridge.models.primus.features import Feature, Features

_KEPT = 4


class RefinedPrimus(Primus):
    """`Primus` that chooses the four genes of `cd8` from the eight, on its training patients.

    In cross-validation, the choice is therefore made without the patients that judge it.

    Parameters
    ----------
    learner, features, immune_set, reduced, noise, endpoint, seed
        As for `Primus`.
    """

    def _wanted(self) -> list[Feature]:
        eight = Feature.named("cd8-full").genes
        return [replace(f, genes=eight) if f.name == "cd8" else f for f in super()._wanted()]

    def cd8_importances(self, cohort: AnnData) -> pd.Series:
        """Rank the eight normalised CD8 genes in a forest of their own.

        Parameters
        ----------
        cohort
            Patients with responses.

        Returns
        -------
        Each gene's importance, the largest first.
        """
        eight = Feature.named("cd8-full")
        if absent := eight.absent(cohort):
            raise InputError(
                f"Cohort '{info(cohort).name}' lacks {', '.join(absent)}, and the CD8 genes are "
                "chosen among all eight. Use Primus, which has the paper's four."
            )
        forest = Primus(
            features=eight.genes, immune_set=self.immune_set, reduced=self.reduced, seed=self.seed
        )
        return forest.fit(cohort).importances().sort_values(ascending=False, kind="stable")

    def learn_features(self, cohort: AnnData) -> tuple[Features, list[str]]:
        """As for `Primus`, with the four genes chosen.

        Parameters
        ----------
        cohort
            The training patients, whose responses are read.

        Returns
        -------
        The frozen features, and notes.
        """
        draft, notes = super().learn_features(cohort)
        if "cd8" not in draft.names:
            return draft, notes
        chosen = Feature("cd8", sorted(self.cd8_importances(cohort).index[:_KEPT]))
        parts = [chosen if part.name == "cd8" else part for part in draft.parts]
        ordered = in_name_order(cohort)
        return Features.learn(ordered, parts, draft.immune, noise=self.noise, seed=self.seed), notes
