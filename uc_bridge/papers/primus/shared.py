"""The markers and fits that several analyses share. Each is made once, when first asked for."""

from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import Any

import pandas as pd
from anndata import AnnData

import uc_bridge as ucb
from uc_bridge.models.primus import PublishedPrimus
from uc_bridge.papers.claims import Claim
from uc_bridge.papers.primus.patients import phenotypes
from uc_bridge.papers.recipe import BaseRecipe

RAW, NORMALISED = "raw CD8", "normalised CD8"
_SIGNATURES = {RAW: "cd8-full-raw", NORMALISED: "cd8-full"}


class Shared(BaseRecipe):
    def departures(self, claim: Claim) -> Iterator[str]:
        yield from super().departures(claim)
        uses_tpm = "tcga" in claim.roles and claim.inputs != "clinical"
        if uses_tpm and ucb.cohort.info(self.cohort("tcga")).unit == "counts":
            yield "tcga's TPM came from counts and gene lengths, not from the portal's FPKM-UQ"
        for role in claim.roles if claim.inputs == "genome" else ():
            if list(self.normaliser(role).genes_) == ["PTPRC"]:
                yield f"the paper's steps find no immune set in {role}, so PTPRC alone stands in"

    def remaining(self, claim: Claim) -> Iterator[str]:
        yield from super().remaining(claim)
        if "tcga" in claim.roles:
            yield "the paper chose some features by their link to IgG1/IgA in TCGA-BLCA"
        elif claim.id in ("raw", "normalised"):
            yield "the eight CD8 genes come from an earlier study of IMvigor210"
        else:
            yield "the features besides CD8 are those that the paper kept after seeing IMvigor210"

    @property
    def trial(self) -> AnnData:
        return self.cohort("imvigor210")

    @cached_property
    def normaliser(self) -> Callable[[str], "ucb.pp.ImmuneNormaliser"]:
        return cache(lambda role: ucb.pp.ImmuneNormaliser().fit(self.cohort(role)))

    def ratio(self, role: str) -> pd.Series:
        return ucb.tl.igg1_iga(self.cohort(role)).rename("IgG1/IgA")

    def marker(self, role: str, name: str) -> pd.Series:
        """A CD8 signature or a normalised gene, learned on the whole cohort without outcomes."""
        if name not in _SIGNATURES and not ucb.genes.match_genes(
            [name], self.cohort(role).var_names
        ):
            raise ucb.InputError(f"needs the gene {name}, which the cohort lacks")
        genes = "learn" if name == RAW else self.normaliser(role).genes_
        one = ucb.models.Primus(
            features=_SIGNATURES.get(name, name), immune_set=genes, reduced=True
        )
        return ucb.models.primus_features(self.cohort(role), one).iloc[:, 0].rename(name)

    @cached_property
    def other_matrix(self) -> str:
        """Why the trial's expression values cannot be the paper's, if its genes show that."""
        try:
            self.ratio("imvigor210")
        except ucb.InputError:
            return (
                "the paper requantified the reads, with immunoglobulin genes that are absent here"
            )
        return ""

    @cached_property
    def reduced(self) -> bool:
        return bool(ucb.models.Primus().needs().lacking(self.trial))

    @cached_property
    def reduction(self) -> str:
        """How the model that can run here falls short of PRIMUS."""
        if not self.reduced:
            return ""
        notes = self.method("primus").learn_features(self.trial)[1]
        return f"primus-reduced ran in place of PRIMUS: {', and '.join(notes)}"

    def label(self, name: str) -> str:
        reduced = ", reduced" if self.reduced else ""
        own = {"primus": f"PRIMUS{reduced}", "svm": f"Linear SVM{reduced}"}
        return own.get(name, f"Forest on {name}")

    def method(self, name: str, *, refine: bool = False) -> "ucb.models.Primus":
        """`primus`, `svm`, or a forest on one signature. `refine` chooses the CD8 genes anew."""
        if name in _SIGNATURES:
            return ucb.models.Primus(features=_SIGNATURES[name], reduced=True, seed=self.seed)
        kind = ucb.models.RefinedPrimus if refine else ucb.models.Primus
        return kind("svm" if name == "svm" else "forest", reduced=self.reduced, seed=self.seed)

    @cached_property
    def published(self) -> Callable[[str], PublishedPrimus]:
        return cache(lambda name: ucb.models.primus_as_published(self.trial, self.method(name)))

    @cached_property
    def nested(self) -> Callable[[str], "ucb.Comparison"]:
        """Cross-validation in which the immune set, components and CD8 genes are learned anew."""
        return cache(self._nested)

    def _nested(self, name: str) -> "ucb.Comparison":
        try:
            self.trial.obs["phenotype_group"], by = phenotypes(self.trial), "phenotype_group"
        except ucb.InputError:
            by = None
        repeats = self.amount("Repeats of cross-validation", full=5, quick=2)
        return self.compare(name, repeats=repeats, by=by)

    def compare(self, name: str, **options: Any) -> "ucb.Comparison":
        methods = {self.label(name): self.method(name, refine=True)}
        return ucb.compare(
            self.trial, methods, seed=self.seed, jobs=self.jobs, progress=False, **options
        )


def held_out_scores(result: "ucb.Comparison", protocol: str = "nested-cv") -> pd.Series:
    """Each sample's place among those scored by the same model, averaged over the repeats."""
    rows = result.predictions[result.predictions["protocol"] == protocol]
    if rows.empty:
        raise ucb.InputError(f"no held-out scores: {result.metrics['note'].iloc[-1]}")
    return rows.groupby("sample")["quantile"].mean().rename("held-out score")


def with_interval(what: str, row: pd.Series) -> str:
    if pd.isna(row["estimate"]):
        return f"no {what}: {row['note']}"
    return f"{what} {row['estimate']:.2f} ({row['low']:.2f} to {row['high']:.2f})"
