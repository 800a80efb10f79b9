"""The built-in methods. A module of this package joins by listing its entries in `METHODS`."""

import difflib
import importlib
import pkgutil
from functools import cache
from pathlib import Path

import pandas as pd

from uc_bridge.errors import InputError
from uc_bridge.models.spec import MethodSpec


@cache
def registry() -> dict[str, MethodSpec]:
    """Every built-in method, by name."""
    modules = [
        importlib.import_module(f"{__package__}.{module.name}")
        for module in pkgutil.iter_modules([str(Path(__file__).parent)])
    ]
    specs = [spec for module in modules for spec in getattr(module, "METHODS", ())]
    return {spec.name: spec for spec in sorted(specs, key=lambda spec: spec.name)}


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
        close = difflib.get_close_matches(name.lower(), registry(), n=1)
        hint = f" Did you mean '{close[0]}'?" if close else ""
        raise InputError(f"Unknown method '{name}'.{hint} `uc-bridge methods` lists them all.")
    return registry()[name]


def table() -> pd.DataFrame:
    """List the built-in methods.

    Returns
    -------
    A row for each: `method`, `endpoints`, `default`, `cost`, `transductive`, `derived_from`,
    `summary`, `reference` and `unsavable`.
    """
    columns = (
        "default",
        "cost",
        "transductive",
        "derived_from",
        "summary",
        "reference",
        "unsavable",
    )
    return pd.DataFrame(
        {"method": spec.name, "endpoints": _endpoints(spec)}
        | {column: getattr(spec, column) for column in columns}
        for spec in registry().values()
    )


def _endpoints(spec: MethodSpec) -> str:
    kinds = ("response" if name == "response" else "survival" for name in spec.endpoints)
    return ", ".join(dict.fromkeys(kinds))
