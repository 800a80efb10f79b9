"""Fixed scores as methods: the markers in clinical use, and gene signatures."""

from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import ENDPOINTS, info, numeric
from uc_bridge.genes.signatures import (
    Meaning,
    Signature,
    lacking_background,
    signatures,
    with_variants,
)
from uc_bridge.models import registry
from uc_bridge.models.base import Learns, Method, Needs, Reads, View
from uc_bridge.models.registry import MethodSpec
from uc_bridge.models.state import Linear, stored
from uc_bridge.tl.signatures import READ_ALL, READ_X, SCORED_ALONE, WITHIN_SAMPLE, SignatureScore


@stored("marker", "sign_ mean_")
class Marker(Method):
    """One field of `obs`, high values of which are favourable."""

    endpoints = ENDPOINTS
    learns = "nothing"
    high_means = "response"
    mean_: float = np.nan

    def __init__(self, field: str, *, endpoint: str = "response", seed: int = 0) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.field = field

    def needs(self) -> Needs:
        return Needs(fields=(self.field,))

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        self.sign_ = 1.0 if self.endpoint == "response" else -1.0
        self.mean_ = float(pd.Series(numeric(cohort, self.field)).mean())

    def view(self, cohort: AnnData) -> View:
        centre = None if np.isnan(self.mean_) else np.array([self.mean_])
        x = numeric(cohort, self.field)[:, None]
        linear = Linear(np.array([self.sign_]), 0.0)
        return View([self.field], x, linear, centre, scores=self.sign_ * x[:, 0])

    def reads(self) -> Reads:
        return Reads([], [self.field], {})


METHODS = [
    MethodSpec(name, Marker(field), summary, cost="instant")
    for name, field, summary in (
        ("tmb", "tmb", "Tumour mutation burden"),
        ("tnb", "tnb", "Tumour neoantigen burden"),
        ("pdl1", "pdl1_ic", "PD-L1 level on immune cells"),
    )
]


@stored("signature", "score_ sign_")
class SignatureMethod(Method):
    """A signature's score, turned so that it points to response, or to risk."""

    endpoints = ENDPOINTS

    def __init__(self, signature: Signature, *, endpoint: str = "response", seed: int = 0) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.signature = signature

    @property
    def learns(self) -> Learns:  # type: ignore[override]
        return "nothing" if self.signature.formula in SCORED_ALONE else "reference"

    @property
    def derived_from(self) -> str | None:  # type: ignore[override]
        return self.signature.derived_from

    @property
    def high_means(self) -> Meaning:  # type: ignore[override]
        return self.signature.high_means

    def needs(self) -> Needs:
        return Needs(
            all_genes=self.signature.formula in READ_ALL,
            gene_lists={part.name: part.genes for part in self.signature.lists},
            scale=self.signature.scale,
            layers=() if self.signature.formula in READ_X else ("tpm",),
            gene_weights=self.signature.gene_weights,
            check=partial(lacking_background, signature=self.signature),
        )

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        self.score_ = SignatureScore.learn(self.signature, cohort)
        favourable = self.signature.high_means == "response"
        self.sign_ = 1.0 if favourable == (self.endpoint == "response") else -1.0
        scale = info(cohort).scale
        if self.signature.formula == "log2-sum":
            self.notes_.append(f"computed on {scale} values")
        elif self.signature.scale == "log" and "tpm" not in cohort.layers:
            self.notes_.append(f"computed on {scale} values, as the cohort has no TPM")

    def view(self, cohort: AnnData) -> View:
        score, intercept = self.score_, self.score_.intercept
        predictor = score.apply if intercept is None else Linear(score.weights, intercept)
        x = score.read(cohort)
        scores = self.sign_ * score.score_values(x)
        if score.formula not in WITHIN_SAMPLE:
            return View(score.genes, x, predictor, score.means, self.sign_, scores=scores)
        # The score is explained by its own genes' standings, and not by the whole transcriptome.
        return View(
            [score.genes[at] for at in score.members],
            score.standings(np.where(np.isnan(x), score.means, x)),
            score.from_standings,
            score.standings(score.means[None])[0],
            self.sign_,
            shown=x[:, score.members],
            scores=scores,
        )


def signature_spec(signature: Signature, *, default: bool = True) -> MethodSpec:
    return MethodSpec(
        signature.name,
        SignatureMethod(signature),
        f"{signature.summary}; high means {signature.high_means}",
        cost="instant",
        default=default,
        fallback=signature.reduced.name if signature.reduced else None,
        reference=signature.reference,
        display_name=signature.title or None,
    )


def collection_specs() -> list[MethodSpec]:
    """The registry's entry for each published signature. A reduced variant is its `fallback`."""
    return [registry.get(name) for name in signatures()]


METHODS += [signature_spec(each, default=each.default) for each in with_variants().values()]
