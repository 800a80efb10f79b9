"""Everything that a comparison found, with what it was run on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
from anndata import AnnData

from uc_bridge.evaluate.added_value import ADDED_VALUE_COLUMNS, NOT_RUN, added_value_table
from uc_bridge.evaluate.baseline import Baseline, Design, is_baseline_model
from uc_bridge.evaluate.feature_enrichment import FeatureEnrichment, enrich_features
from uc_bridge.evaluate.runs import with_fallbacks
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
    """By cohort: the samples `imported`. For an external one, also the patients `trained_on`, those
    `left_out` of training for being in both, the shared `genes`, whether expression was
    `standardised`, and the fields that were `rescaled`."""
    baseline: Baseline
    designs: dict[str, Design]
    """The baseline in each cohort that has it."""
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
    def added_value(self) -> pd.DataFrame:
        """Each score's ratio given the baseline, by cohort. Worked out on first use."""
        specs, parts = {spec.name: spec for spec in with_fallbacks(self.specs)}, []
        for (cohort, endpoint), scored in self.scored.items():
            rows = self.headline
            rows = rows[(rows["cohort"] == cohort) & (rows["endpoint"] == endpoint)]
            # A method whose reduced variant ran has its row under that name.
            wanted = {
                name: spec
                for name, spec in specs.items()
                if (name in scored or spec.fallback not in scored) and not is_baseline_model(spec)
            }
            if design := self.designs.get(cohort):
                tested = [name for name, spec in wanted.items() if design.tests(spec)]
                parts.append(added_value_table(rows[rows["method"].isin(tested)], scored, design))
            elif self.baseline.asked:
                rows = rows.loc[
                    rows["method"].isin(list(wanted)), [*ADDED_VALUE_COLUMNS[:4], "derived_here"]
                ]
                why = "the cohort lacks the baseline's columns"
                parts.append(rows.assign(verdict=NOT_RUN, status="not-run", note=why))
        filled = [part for part in parts if len(part)] or [pd.DataFrame()]
        return pd.concat(filled, ignore_index=True).reindex(columns=ADDED_VALUE_COLUMNS)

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
