"""PRIMUS: immune-normalised T-cell and NK-cell signatures with the IgG1/IgA ratio."""

from uc_bridge.models.primus.estimator import Primus, primus_features
from uc_bridge.models.primus.published import (
    PublishedPrimus,
    primus_as_published,
    primus_holdout,
    primus_transfer,
)
from uc_bridge.models.spec import MethodSpec

__all__ = [
    "METHODS",
    "Primus",
    "PublishedPrimus",
    "primus_as_published",
    "primus_features",
    "primus_holdout",
    "primus_transfer",
]

_REFERENCE = (
    "Dyugay et al., Accounting for B-cell behavior and sampling bias predicts anti-PD-L1 response "
    "in bladder cancer"
)

METHODS = [
    MethodSpec(
        "primus",
        Primus(),
        "Forest on immune-normalised CD8 and NK signatures, IL21, GNLY, IgG1/IgA and TGFB1",
        fallback="primus-reduced",
        reference=_REFERENCE,
    ),
    MethodSpec(
        "primus-reduced",
        Primus(reduced=True),
        "PRIMUS on those of its features whose genes the cohort has",
        default=False,
        reference=_REFERENCE,
    ),
]
