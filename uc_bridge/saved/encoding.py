"""Between fitted objects and plain data: JSON, with the arrays set aside."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from uc_bridge.errors import InputError
from uc_bridge.models.base import Method
from uc_bridge.models.state import LEAF, TreeEnsemble
from uc_bridge.saved.kinds import BY_CLASS, BY_NAME

_NUMERIC_TYPES = "biuf"


def encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """The value as JSON. Its arrays are added to `arrays`, and named by position."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"number": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in _NUMERIC_TYPES:
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, list | range | np.ndarray | pd.Index):
        return [encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": encode(list(value), arrays)}
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"table": _each(value, encode, arrays)}
    if (kind := BY_CLASS.get(type(value))) is None:
        raise InputError(
            f"A model file holds plain data of known kinds, so a {type(value).__name__} cannot be "
            "saved. Train a built-in method or a signature, or mark your own `Method` with "
            "`ucb.models.stored`. `compare` takes any estimator."
        )
    parts = {part: getattr(value, part) for part in kind.parts if hasattr(value, part)}
    stored = {"kind": kind.name, "parts": _each(parts, encode, arrays)}
    if isinstance(value, Method):
        stored["parameters"] = _each(value.get_params(deep=False), encode, arrays)
    return stored


def decode(stored: Any, arrays: list[np.ndarray]) -> Any:
    """The value again. It builds only what the table of kinds lists."""
    match stored:
        case list():
            return [decode(item, arrays) for item in stored]
        case {"number": "nan" | "inf" | "-inf" as text}:
            return float(text)
        case {"array": int(at)} if arrays[at].dtype.kind in _NUMERIC_TYPES:
            return arrays[at]
        case {"tuple": list(items)}:
            return tuple(decode(items, arrays))
        case {"table": dict(entries)}:
            return _each(entries, decode, arrays)
        case {"kind": str(name), "parts": dict(parts)}:
            parameters = _each(stored.get("parameters", {}), decode, arrays)
            return _build(name, parameters, _each(parts, decode, arrays))
        case dict():
            raise ValueError("it has an entry of no known form")
    return stored


def _each(
    entries: dict[str, Any], convert: Callable[..., Any], arrays: list[np.ndarray]
) -> dict[str, Any]:
    return {key: convert(value, arrays) for key, value in entries.items()}


def _build(name: str, parameters: dict[str, Any], parts: dict[str, Any]) -> Any:
    if (kind := BY_NAME.get(name)) is None:
        raise ValueError(
            f"it holds the unknown kind {name!r}, from a newer uc_bridge or from a class of your "
            "own that is not imported"
        )
    # A part that was added later has a default, which a class shows as an attribute.
    required = {part for part in kind.parts if not hasattr(kind.cls, part)}
    # A method that is another's parameter is unfitted, and has no parts.
    is_unfitted = not parts and issubclass(kind.cls, Method)
    if not (required <= set(parts) <= set(kind.parts) or is_unfitted):
        raise ValueError(f"its {name!r} has the wrong parts")
    if issubclass(kind.cls, Method):
        method = kind.cls(**{kind.renamed.get(key, key): each for key, each in parameters.items()})
        for part, value in parts.items():
            setattr(method, part, value)
        return method
    built = kind.cls(**parts)
    if isinstance(built, TreeEnsemble):
        splits = np.flatnonzero(built.left != LEAF)
        if (np.minimum(built.left[splits], built.right[splits]) <= splits).any():
            raise ValueError("one of its trees has a loop")
    return built
