"""LogitDA, its variants, the comparators refitted beside it, and the published 49-gene model."""

from typing import Literal

from uc_bridge.models.logitda.estimator import LogitDA
from uc_bridge.models.logitda.fixed import LogitDA49
from uc_bridge.models.logitda.protocol import PublishedGrid, logitda_as_published
from uc_bridge.models.logitda.refit import SignatureRidge
from uc_bridge.models.spec import MethodSpec

__all__ = [
    "METHODS",
    "LogitDA",
    "LogitDA49",
    "PublishedGrid",
    "SignatureRidge",
    "logitda_as_published",
]

_PAPER = "LogitDA: Front Immunol 2025, doi:10.3389/fimmu.2025.1607222"


def _entry(
    name: str, estimator: LogitDA, summary: str, cost: Literal["seconds", "minutes"] = "seconds"
) -> MethodSpec:
    return MethodSpec(
        name,
        estimator,
        summary,
        cost=cost,
        default=name == "logitda",
        reference=_PAPER,
    )


METHODS = [
    _entry("logitda", LogitDA(), "Ridge on differential genes that look alike in the test cohort"),
    _entry("logitda-no-da", LogitDA(domain_adaptation=False), "LogitDA without its KS filter"),
    _entry("logitda-lasso", LogitDA("lasso"), "Lasso on LogitDA's genes"),
    _entry("logitda-rf", LogitDA("rf"), "Random forest on LogitDA's genes"),
    _entry("logitda-svm", LogitDA("svm"), "RBF support vector machine on LogitDA's genes"),
    MethodSpec(
        "logitda49",
        # Whoever runs an entry checks its needs first, at the coverage that the user asked for.
        LogitDA49(min_coverage=0),
        "The published 49-gene LogitDA model",
        cost="instant",
        reference=_PAPER,
    ),
]
