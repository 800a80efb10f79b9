"""The eight-gene immune risk signature, and the pipeline that found it."""

from uc_bridge.models.risk.estimator import ImmuneRisk
from uc_bridge.models.risk.published import Risk8
from uc_bridge.models.spec import MethodSpec

_REFERENCE = "Li et al. 2021, Front Cell Dev Biol 9:646982"

METHODS = [
    MethodSpec(
        "risk8",
        Risk8(),
        "The published eight-gene immune risk score; high means resistance",
        cost="instant",
        fallback="risk8-z",
        reference=_REFERENCE,
    ),
    MethodSpec(
        "risk8-z",
        Risk8(allow_z_scores=True),
        "The weights of risk8 on z-scores; high means resistance",
        cost="instant",
        default=False,
        reference=_REFERENCE,
    ),
    MethodSpec(
        "immune-risk",
        ImmuneRisk(),
        "Immune clusters, DESeq2, Cox screen, immune genes, LASSO-Cox and stepwise Cox",
        cost="minutes",
        default=False,
        reference=_REFERENCE,
    ),
]
