"""Everything that a comparison found, with what it was run on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
from anndata import AnnData

from uc_bridge.evaluate.feature_enrichment import FeatureEnrichment, enrich_features
from uc_bridge.evaluate.tables import Tables
from uc_bridge.models.spec import MethodSpec
from uc_bridge.tl.enrichment.sets import GeneSets
from uc_bridge.tl.joint_components import Components


@dataclass(frozen=True, repr=False)
class Evaluation(Tables):
    cohort: AnnData
    """The cohort that was given, less what `subset` left out."""
    patients: dict[str, pd.DataFrame]
    """For each cohort that was scored, by its label in the tables, the rows of `obs`."""
    everyone: dict[str, pd.DataFrame]
    """As `patients`, with the samples that lack the outcome."""
    flow: pd.DataFrame
    """By cohort: the samples `imported`, and for an external one the patients `trained_on`."""
    methods: pd.DataFrame
    """Each method's summary and reference."""
    specs: list[MethodSpec]
    gene_sets: GeneSets
    quality: pd.DataFrame
    """Checks on every sample of the cohort and of the validation cohorts."""
    components: Components | None
    overlap: pd.DataFrame
    """The training samples that were left out of a cohort's models, and why."""
    notes: list[str]
    cautions: dict[str, str | None]
    """The notes that change the answer, gravest first, each with its method if it has one."""
    run: dict[str, Any]
    """Inputs, parameters and versions, as in `run.json`."""

    @property
    def endpoint(self) -> str:
        return str(self.run["parameters"]["endpoint"])

    @cached_property
    def feature_enrichment(self) -> FeatureEnrichment:
        """Worked out on first use, since reading the gene sets takes seconds."""
        cross_validated = self.cohort[next(iter(self.patients.values())).index]
        return enrich_features(self.features, cross_validated, self.gene_sets, specs=self.specs)

    @property
    def enrichment(self) -> pd.DataFrame:
        """The gene sets among the genes that each method keeps choosing."""
        return self.feature_enrichment.table

    @property
    def headline(self) -> pd.DataFrame:
        """The rows of `metrics` that hold ROC-AUC or the C-index."""
        return self.metrics[self.metrics["metric"].isin(["roc_auc", "c_index"])]
