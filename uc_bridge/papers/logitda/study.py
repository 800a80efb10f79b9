"""The cohorts, protocols and fits that the analyses share."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import pandas as pd
from anndata import AnnData

import uc_bridge as ucb
from uc_bridge.errors import some
from uc_bridge.models.logitda import PublishedGrid
from uc_bridge.papers.claims import Claim
from uc_bridge.papers.logitda.measures import HeldOut, with_response
from uc_bridge.papers.recipe import BaseRecipe, Sheet
from uc_bridge.pp.scales import log_expression

MIN_COVERAGE = 0.5
"""With fewer of its genes than this share, a list is not run even as an approximation."""
OURS = "LogitDA"


def absent(genes: Iterable[str], *cohorts: AnnData) -> str:
    """Says how many of a list's genes the cohorts have, unless they have all."""
    genes = list(genes)
    found = set(genes).intersection(*(ucb.genes.match_genes(genes, c.var_names) for c in cohorts))
    return f"{len(found)} of the {len(genes)} genes are measured" if set(genes) - found else ""


class Study(BaseRecipe):
    def remaining(self, claim: Claim) -> Iterator[str]:
        if claim.inputs != "clinical":
            yield "the test patients' expression, but no outcome, helps to scale or filter genes"
        if claim.id.startswith("tge8") and claim.cohort == "IMvigor210":
            yield "tGE8's genes come from an earlier study of IMvigor210"

    @cached_property
    def train(self) -> AnnData:
        return with_response(self.cohort("imvigor210"))

    @cached_property
    def test(self) -> AnnData:
        return with_response(self.cohort("validation"))

    @cached_property
    def genes49(self) -> list[str]:
        return list(ucb.models.LogitDA49.weights().index)

    @property
    def repeats(self) -> int:
        return self.amount("Repeats of the paper's cross-validation", full=100, quick=5)

    @property
    def target(self) -> AnnData | None:
        return self.test if "validation" in self.cohorts else None

    @property
    def unlike_deseq2(self) -> str:
        return "" if "counts" in self.train.layers else "limma stands in for DESeq2, without counts"

    def as_published(self, method: Any, **options: Any) -> PublishedGrid:
        return ucb.models.logitda_as_published(
            self.train, method, repeats=self.repeats, jobs=self.jobs, **options
        )

    @cached_property
    def published(self) -> PublishedGrid:
        return self.as_published(ucb.models.LogitDA(seed=self.seed), target=self.target)

    def _compare(self, methods: Mapping[str, Any], **options: Any) -> ucb.Comparison:
        return ucb.compare(
            self.train,
            methods,
            min_coverage=MIN_COVERAGE,
            seed=self.seed,
            jobs=self.jobs,
            progress=False,
            **options,
        )

    def nested(self, methods: Mapping[str, Any], **options: Any) -> HeldOut:
        repeats = self.amount("Repeats of nested cross-validation", full=5, quick=1)
        return HeldOut(self._compare(methods, repeats=repeats, **options))

    @cached_property
    def nested_ours(self) -> HeldOut:
        return self.nested({OURS: ucb.models.LogitDA()})

    def validated(self, methods: Mapping[str, Any], sheet: Sheet) -> HeldOut:
        # Only the external rows are read, so the cross-validation is the smallest there is.
        result = self._compare(methods, validate=self.test, repeats=1, folds=2)
        if shared := result.overlap["sample_b"].nunique():
            sheet.text(
                f"{shared} of the {self.test.n_obs} test samples are, or may be, of patients in "
                "the training cohort. The as-published models were fitted on them too, and the "
                "leak-free ones were not."
            )
        return HeldOut(result, external=True)

    def measured(self, genes: Iterable[str]) -> pd.DataFrame:
        """log2(TPM + 1), or else `X`, for those of the genes that the training cohort has."""
        found = ucb.genes.match_genes(genes, self.train.var_names)
        x = log_expression(self.train, list(found.values()))
        table = pd.DataFrame(x, self.train.obs_names, list(found))
        return table.loc[:, table.nunique() > 1]

    @staticmethod
    def require(genes: Iterable[str], measured: Iterable[str]) -> None:
        have = set(measured)
        if lacking := [gene for gene in genes if gene not in have]:
            raise ucb.InputError(f"needs {some(lacking)}, absent or too low in this cohort")
