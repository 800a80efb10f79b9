"""Optimal model complexity (OMC) regression on RECIST, with the paper's eight learners."""

from typing import Literal

from uc_bridge.models.omc.estimator import OMC
from uc_bridge.models.omc.published import PublishedSearch, omc_as_published
from uc_bridge.models.spec import MethodSpec

__all__ = ["METHODS", "OMC", "PublishedSearch", "omc_as_published"]


def _entry(learner: str, label: str, cost: Literal["seconds", "minutes", "hours"]) -> MethodSpec:
    return MethodSpec(
        name=f"omc-{learner}",
        estimator=OMC(learner),
        summary=f"{label} of RECIST on the k best genes, with k chosen by MCC",
        cost=cost,
        default=learner in ("cart", "rf"),
        reference="Optimal model complexity (OMC) for atezolizumab response in IMvigor210",
    )


METHODS = [
    _entry("cart", "Regression tree", "seconds"),
    _entry("rf", "Random forest", "seconds"),
    _entry("xgb", "XGBoost regression", "hours"),
    _entry("lgbm", "LightGBM regression", "minutes"),
    _entry("knn", "Nearest-neighbour regression", "seconds"),
    _entry("lr", "Linear regression", "seconds"),
    _entry("svm-linear", "Linear support vector regression", "minutes"),
    _entry("svm-rbf", "RBF support vector regression", "minutes"),
]
