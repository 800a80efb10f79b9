"""Gene signatures as methods: a fixed formula, and the patients who set its scale."""

from anndata import AnnData

from uc_bridge.cohort import ENDPOINTS, info
from uc_bridge.genes.signatures import Meaning, Signature, signatures
from uc_bridge.models.base import Learns, Method
from uc_bridge.models.needs import Needs
from uc_bridge.models.spec import MethodSpec
from uc_bridge.models.state import Linear
from uc_bridge.models.storing import stored
from uc_bridge.models.view import View
from uc_bridge.tl.signature_score import READ_X, SCORED_ALONE, SignatureScore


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
            all_genes=self.signature.formula == "over-background",
            gene_lists={part.name: part.genes for part in self.signature.lists},
            scale=self.signature.scale,
            layers=() if self.signature.formula in READ_X else ("tpm",),
            gene_weights=self.signature.gene_weights,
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
        return View(score.genes, x, predictor, score.means, self.sign_, scores=scores)


def signature_spec(signature: Signature, *, default: bool = True) -> MethodSpec:
    return MethodSpec(
        signature.name,
        SignatureMethod(signature),
        f"{signature.summary}; high means {signature.high_means}",
        cost="instant",
        default=default,
        fallback=signature.reduced.name if signature.reduced else None,
        reference=signature.reference,
    )


METHODS = [
    *(signature_spec(signature) for signature in signatures().values()),
    *(signature_spec(s.reduced, default=False) for s in signatures().values() if s.reduced),
]
