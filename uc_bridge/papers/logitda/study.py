"""The cohorts, protocols and fits that the analyses share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import pandas as pd
from anndata import AnnData

import uc_bridge as ucb
from uc_bridge.errors import some
from uc_bridge.genes.matching import MIN_COVERAGE
from uc_bridge.models.logitda import PublishedGrid
from uc_bridge.papers.claims import Claim
from uc_bridge.papers.measures import HeldOut, with_response
from uc_bridge.papers.recipe import BaseRecipe, Sheet
from uc_bridge.pp.scales import log_expression

OURS = "LogitDA"
NOTHING = "the paper's protocol selects no gene in this cohort"


def logitda(classifier: str = "ridge", **options: Any) -> ucb.models.LogitDA:
    """The paper's method, without this project's fallback to genes that fail the FDR."""
    return ucb.models.LogitDA(classifier, min_genes=0, **options)


def require_most(genes: Sequence[str], *cohorts: AnnData) -> None:
    """With too few of its genes, a list is not the paper's even as an approximation."""
    if genes and len(_common(genes, cohorts)) < MIN_COVERAGE * len(genes):
        raise ucb.InputError(f"needs {MIN_COVERAGE:.0%} of a list, and {absent(genes, *cohorts)}")


def _common(genes: Sequence[str], cohorts: Sequence[AnnData]) -> set[str]:
    return set(genes).intersection(*(ucb.genes.match_genes(genes, c.var_names) for c in cohorts))


def absent(genes: Sequence[str], *cohorts: AnnData) -> str:
    """Says how many of a list's genes the cohorts have, unless they have all."""
    found = _common(genes, cohorts)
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
    def everyone(self) -> AnnData:
        """The patients for claims that need no expression."""
        return with_response(self.cohort("clinical"))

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

    def as_published(
        self, method: Any, cohort: AnnData | None = None, **options: Any
    ) -> PublishedGrid:
        cohort = self.train if cohort is None else cohort
        found = ucb.models.logitda_as_published(
            cohort, method, repeats=self.repeats, jobs=self.jobs, **options
        )
        if found.repeats.empty:
            raise ucb.InputError(NOTHING)
        return found

    @cached_property
    def published(self) -> PublishedGrid:
        return self.as_published(logitda(seed=self.seed), target=self.target)

    def _compare(
        self, cohort: AnnData, methods: Mapping[str, Any], **options: Any
    ) -> ucb.Comparison:
        return ucb.compare(
            cohort, methods, seed=self.seed, jobs=self.jobs, progress=False, **options
        )

    def nested(
        self, methods: Mapping[str, Any], cohort: AnnData | None = None, **options: Any
    ) -> HeldOut:
        repeats = self.amount("Repeats of nested cross-validation", full=5, quick=1)
        cohort = self.train if cohort is None else cohort
        return HeldOut(self._compare(cohort, methods, **{"repeats": repeats} | options))

    @cached_property
    def nested_ours(self) -> HeldOut:
        return self.nested({OURS: logitda()})

    def validated(self, methods: Mapping[str, Any], sheet: Sheet) -> HeldOut:
        # Only the external rows are read, so the cross-validation is the smallest there is.
        result = self._compare(self.train, methods, validate=self.test, repeats=1, folds=2)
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
