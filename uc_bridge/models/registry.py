"""Methods under their names. A module of this package joins by listing its entries in `METHODS`."""

import importlib
import pkgutil
from dataclasses import dataclass, fields, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal, Self

import pandas as pd
from anndata import AnnData
from sklearn.base import clone

from uc_bridge.errors import InputError
from uc_bridge.genes.signatures import did_you_mean, signatures, with_variants
from uc_bridge.models.base import Learns, Method, Needs
from uc_bridge.models.custom import UserEstimator
from uc_bridge.models.supplied import SavedModel
from uc_bridge.pp.origins import from_origin
from uc_bridge.pp.origins import is_origin as is_origin  # Public as `models.is_origin`.

_FROM_ESTIMATOR: Any = ...
"""The default of each field that the estimator states, unless the entry overrides it."""

# For the entries that give no `display_name`. Side by side, they are easier to keep distinct.
_TITLES = {
    "automl": "Automated model search",
    "clinical": "Clinical model",
    "clinical-reduced": "Clinical model (fewer fields)",
    "easier": "EaSIeR",
    "easier-tmb": "EaSIeR with TMB",
    "gsp": "Subtype classifier (GSP)",
    "immune-risk": "Immune risk score (refitted)",
    "integrated": "Integrated model",
    "integrated-rna": "Integrated model (RNA only)",
    "lasso": "Lasso on all genes",
    "lasso-cox": "Lasso Cox on all genes",
    "logitda": "LogitDA (refitted)",
    "logitda-lasso": "LogitDA (lasso)",
    "logitda-no-da": "LogitDA (no domain adaptation)",
    "logitda-rf": "LogitDA (random forest)",
    "logitda-svm": "LogitDA (SVM)",
    "logitda49": "LogitDA (published 49 genes)",
    "omc-cart": "OMC (regression tree)",
    "omc-knn": "OMC (nearest neighbours)",
    "omc-lgbm": "OMC (LightGBM)",
    "omc-lr": "OMC (linear regression)",
    "omc-rf": "OMC (random forest)",
    "omc-svm-linear": "OMC (linear SVM)",
    "omc-svm-rbf": "OMC (RBF SVM)",
    "omc-xgb": "OMC (XGBoost)",
    "pdl1": "PD-L1 (immune cells)",
    "primus": "PRIMUS",
    "primus-reduced": "PRIMUS (fewer features)",
    "random-genes": "Random genes",
    "ridge": "Ridge on all genes",
    "risk8": "Eight-gene risk score",
    "risk8-z": "Eight-gene risk score (z-scores)",
    "tmb": "TMB",
    "tmb-clinical": "TMB and clinical model",
    "tmb-clinical-reduced": "TMB and clinical model (fewer fields)",
    "tnb": "Neoantigen burden",
    "ucb-response": "Ready model (ucb-response)",
}


@dataclass(frozen=True)
class MethodSpec:
    """A method under a name, as `compare`, `train` and `added_value` run it.

    Parameters
    ----------
    name
        Its name in the tables.
    estimator
        Unfitted. Each fold gets a clone, with `endpoint` and `seed` set.
    summary
        One line for `uc-bridge methods` and the report.
    needs, endpoints, learns, transductive, derived_from, unsavable
        By default, what the estimator states: see `Method`.
    cost
        The time of a 5 x 5 run on 300 patients and 2,000 genes.
    default
        Whether a built-in method is in the default comparison.
    fallback
        The reduced variant that runs, under its own name, where this method cannot.
    reference
        Where it was published.
    display_name
        What reports call it, such as "PD-L1 (immune cells)".
    frozen
        One fit that was made beforehand, which validation cohorts test in place of a new one.
    """

    name: str
    estimator: Method
    summary: str
    needs: Needs = _FROM_ESTIMATOR
    endpoints: tuple[str, ...] = _FROM_ESTIMATOR
    learns: Learns = _FROM_ESTIMATOR
    transductive: bool = _FROM_ESTIMATOR
    cost: Literal["instant", "seconds", "minutes", "hours"] = "seconds"
    default: bool = True
    fallback: str | None = None
    derived_from: str | None = _FROM_ESTIMATOR
    reference: str = ""
    unsavable: str | None = _FROM_ESTIMATOR
    display_name: str | None = None
    frozen: "MethodSpec | None" = None

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self)):
            if getattr(self, name) is _FROM_ESTIMATOR:
                stated = getattr(self.estimator, name)
                object.__setattr__(self, name, stated() if name == "needs" else stated)

    @property
    def title(self) -> str:
        """Its display name, or else its name."""
        return self.display_name or self.name

    @property
    def fields_read(self) -> tuple[str, ...]:
        """The clinical fields and other columns that go into its score."""
        # A saved model reads its fields before the folds are made, so they are not in its `Needs`.
        if isinstance(self.estimator, SavedModel):
            return self.estimator.fields
        return self.needs.all_fields

    def was_made_with(self, cohort: AnnData) -> bool:
        """Whether some of these patients helped to make the method, which is then not ranked.

        Parameters
        ----------
        cohort
            The patients that it is judged on.

        Returns
        -------
        What the tables give as `derived_here`.
        """
        return any(from_origin(cohort, self.derived_from)) or self.estimator._was_trained_on(cohort)

    @classmethod
    def of(cls, name: str, method: Any, summary: str) -> Self:
        """An entry for any estimator.

        Parameters
        ----------
        name, summary
            As for the class.
        method
            A `Method` or a scikit-learn estimator, fitted or not. It is not changed.

        Returns
        -------
        The entry, with an unfitted copy.
        """
        try:
            fresh = clone(method)
        except (TypeError, RuntimeError) as error:
            raise InputError(
                f"Method '{name}' cannot be copied for each fold: {error} Pass an instance of a "
                "class that inherits from sklearn.base.BaseEstimator."
            ) from error
        return cls(name, fresh if isinstance(fresh, Method) else UserEstimator(fresh), summary)


@cache
def registry() -> dict[str, MethodSpec]:
    """Every built-in method, by name."""
    modules = [
        importlib.import_module(f"{__package__}.{module.name}")
        for module in pkgutil.iter_modules([str(Path(__file__).parent)])
        if module.name != "tree_kernel"  # It has no method, and numba is slow to load.
    ]
    specs = [spec for module in modules for spec in getattr(module, "METHODS", ())]
    return {
        spec.name: replace(spec, display_name=spec.display_name or _TITLES.get(spec.name))
        for spec in sorted(specs, key=lambda spec: spec.name)
    }


def listed() -> dict[str, MethodSpec]:
    """The registry, with only those published signatures that are in the default comparison."""
    default = {name for name, signature in signatures().items() if signature.default}
    return {
        name: spec
        for name, spec in registry().items()
        if name not in with_variants() or name.removesuffix("-z") in default
    }


def is_built_in(name: str) -> bool:
    """False for a method that the user brought, which never runs under a built-in name."""
    return name in registry()


def get(name: str) -> MethodSpec:
    """Look up a built-in method.

    Parameters
    ----------
    name
        As `uc-bridge methods` lists it.

    Returns
    -------
    Its entry, whose `estimator` is shared: clone it before fitting.
    """
    if name not in registry():
        hint = did_you_mean(name, registry())
        raise InputError(f"Unknown method '{name}'.{hint} `uc-bridge methods` lists them all.")
    return registry()[name]


def table() -> pd.DataFrame:
    """List the built-in methods. `ucb.signatures` has the whole collection of signatures.

    Returns
    -------
    A row for each: `method`, `endpoints`, `default`, `cost`, `transductive`, `derived_from`,
    `summary`, `reference`, `unsavable` and `title`.
    """
    columns = (
        "default",
        "cost",
        "transductive",
        "derived_from",
        "summary",
        "reference",
        "unsavable",
        "title",
    )
    return pd.DataFrame(
        {"method": spec.name, "endpoints": _endpoints(spec)}
        | {column: getattr(spec, column) for column in columns}
        for spec in listed().values()
    )


def _endpoints(spec: MethodSpec) -> str:
    kinds = ("response" if name == "response" else "survival" for name in spec.endpoints)
    return ", ".join(dict.fromkeys(kinds))
