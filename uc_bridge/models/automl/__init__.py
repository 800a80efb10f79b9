"""An open counterpart of the closed AutoML service with which the OMC paper compares itself."""

from uc_bridge.models.automl.estimator import AutoML
from uc_bridge.models.spec import MethodSpec

__all__ = ["METHODS", "AutoML"]

METHODS = [
    MethodSpec(
        "automl",
        AutoML(),
        "Nested search over lasso and forward selection, with ridge, SVR, forest and tree",
        default=False,
    )
]
