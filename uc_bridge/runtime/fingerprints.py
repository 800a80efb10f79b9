"""Digests of data and parameters by content, the same in every process."""

import dataclasses
import hashlib
import os
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np
import pandas as pd

from uc_bridge.runtime.software import LIBRARIES

_VERSIONED = {"uc_bridge", "builtins", "functools", *LIBRARIES.values()}


class Opaque(Exception):
    """An object that cannot be fingerprinted, such as a user's class, whose code may change."""


def fingerprint(*values: Any) -> str:
    """Raises `Opaque` for code that could change without a change of version."""
    digest = hashlib.sha256()
    for part in _parts(values):
        digest.update(b"%d:" % len(part))
        digest.update(part)
    return digest.hexdigest()


def _parts(value: Any) -> Iterator[bytes | memoryview]:
    yield _name(type(value))
    if isinstance(value, bytes | bytearray | memoryview):
        yield bytes(value)
    elif value is None or value is pd.NA or isinstance(value, str | int | float | range):
        yield repr(value).encode(errors="surrogatepass")
    elif isinstance(value, np.ndarray | np.generic):
        yield f"{value.dtype}{value.shape}".encode()
        if value.dtype == object:
            yield from _parts(value.tolist())
        else:
            yield np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
    elif isinstance(value, pd.Index):
        yield from _parts((repr(value.dtype), value.to_numpy()))
    elif isinstance(value, pd.Series):
        yield from _parts((value.name, value.index, repr(value.dtype), value.to_numpy()))
    elif isinstance(value, pd.DataFrame):
        yield from _parts((value.index, [column for _, column in value.items()]))
    elif isinstance(value, list | tuple):
        yield b"%d" % len(value)
        if all(type(item) is str for item in value):  # Gene names, by the ten thousand.
            yield repr(value).encode(errors="surrogatepass")
            return
        for item in value:
            yield from _parts(item)
    elif isinstance(value, set | frozenset):
        yield from _parts(sorted(map(fingerprint, value)))
    elif isinstance(value, Mapping):
        yield from _parts(list(value.items()))
    elif isinstance(value, type | FunctionType | BuiltinFunctionType):
        yield _name(value)
    else:
        yield from _parts(_state(value))


def _state(value: Any) -> Any:
    """The state that determines an object's behaviour, given its class."""
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if isinstance(value, MethodType):
        if getattr(type(value.__self__), value.__name__, None) is value.__func__:
            return value.__self__, value.__name__
    elif isinstance(value, np.ufunc):
        if getattr(np, name := value.__name__, None) is value:
            return name
    elif dataclasses.is_dataclass(value) or hasattr(value, "get_n_splits"):
        return vars(value)
    elif hasattr(value, "get_params"):
        # A file can change under the same name, as LightGBM's forced splits can.
        texts = (each for each in vars(value).values() if isinstance(each, str))
        if not any(map(os.path.isfile, texts)):
            return vars(value)
    raise Opaque(type(value).__name__)


def _name(code: Any) -> bytes:
    """The name of a class or function from a library whose version is recorded."""
    module, name = getattr(code, "__module__", None) or "", code.__qualname__
    is_builtin_type = isinstance(code, type) and module == "builtins"
    importable = is_builtin_type or getattr(sys.modules.get(module), name, None) is code
    if module.partition(".")[0] not in _VERSIONED or not importable:
        raise Opaque(name)
    return f"{module}.{name}".encode()
