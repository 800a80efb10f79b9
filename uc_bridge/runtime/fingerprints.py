"""Digests of all that decides a number: data, parameters and software."""

import dataclasses
import hashlib
import os
import platform
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np
import pandas as pd

import uc_bridge

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the scripts inside the package; a checkout keeps them beside it.
SCRIPTS = (PACKAGE if (PACKAGE / "r_scripts").is_dir() else PACKAGE.parent) / "r_scripts"
# Each distribution, with the module that it installs.
_LIBRARIES = {
    "anndata": "anndata",
    "biopython": "Bio",
    "lifelines": "lifelines",
    "lightgbm": "lightgbm",
    "numba": "numba",
    "numpy": "numpy",
    "pandas": "pandas",
    "rpy2": "rpy2",
    "scikit-learn": "sklearn",
    "scipy": "scipy",
    "statsmodels": "statsmodels",
    "xgboost-cpu" if sys.platform == "linux" else "xgboost": "xgboost",
}

_VERSIONED = {"uc_bridge", "builtins", "functools", *_LIBRARIES.values()}


@cache
def python_software() -> dict[str, str]:
    """Versions, and a digest of uc_bridge's own code and data, which change between releases."""
    found = {"uc_bridge": uc_bridge.__version__, "uc_bridge source": _source_digest()}
    found["Python"] = platform.python_version()
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):  # conda names some of them otherwise.
            found[name] = metadata.version(name)
    return found


def _source_digest() -> str:
    files = {
        path.relative_to(root.parent).as_posix(): path
        for root, patterns in ((PACKAGE, ("*.py", "*.toml", "*.tsv*")), (SCRIPTS, ("*.R",)))
        for pattern in patterns
        for path in root.rglob(pattern)
        if root is SCRIPTS or SCRIPTS not in path.parents
    }
    digest = hashlib.sha256()
    for name in sorted(files):
        digest.update(name.encode() + hashlib.sha256(files[name].read_bytes()).digest())
    return digest.hexdigest()[:16]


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
