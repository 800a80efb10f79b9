"""Calling R functions: those of a package, of a user's script, and of `r_scripts/`."""

import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

from uc_bridge.errors import InputError, some
from uc_bridge.r import session
from uc_bridge.r.errors import RError, RUnavailable, RWarning
from uc_bridge.r.from_r import decode
from uc_bridge.r.packages import software, unavailable
from uc_bridge.r.to_r import encode
from uc_bridge.r.wire import LARGEST_INTEGER, Node, Serialised
from uc_bridge.runtime import store
from uc_bridge.runtime.fingerprints import fingerprint
from uc_bridge.runtime.settings import current
from uc_bridge.runtime.software import SCRIPTS

_log = logging.getLogger("uc_bridge.r")
_CACHE_KIND = "r-steps"
# R keeps the gigabyte that such a step takes, and adds to it with each further one. A new R costs
# a small part of the step's time.
_LARGE_STEP_VALUES = 4_000_000


@dataclass(frozen=True)
class _Settings:
    seed: int = 0
    timeout: float | None = None
    echo: bool = False


_DEFAULTS = _Settings()
_settings = ContextVar("uc_bridge_r_settings", default=_DEFAULTS)


@contextmanager
def using(
    *, seed: int | None = None, timeout: float | None = None, echo: bool | None = None
) -> Iterator[None]:
    """Settings for the R calls that this thread makes in the block, adapters included.

    Each call starts from `set.seed(seed)` (by default 0) and is stopped after `timeout` seconds
    (by default never). With `echo`, what R printed is shown when the call ends.
    """
    if seed is not None and not (isinstance(seed, Integral) and abs(seed) <= LARGEST_INTEGER):
        raise InputError(f"R's seed is a whole number up to {LARGEST_INTEGER}, not {seed!r}.")
    if timeout is not None and not timeout > 0:
        raise InputError(f"The time-out is a positive number of seconds, not {timeout!r}.")
    given: dict[str, Any] = {"seed": seed, "timeout": timeout, "echo": echo}
    changes = {name: value for name, value in given.items() if value is not None}
    token = _settings.set(replace(_settings.get(), **changes))
    try:
        yield
    finally:
        _settings.reset(token)


def current_seed() -> int:
    """The seed that `using` has set, for handing to another process."""
    return _settings.get().seed


def call(function: str, /, *args: Any, **kwargs: Any) -> Any:
    """Call an R function, such as `"limma::normalizeQuantiles"`, and return its value.

    Every keyword goes to R as it is spelt; write `**{"na.rm": True}` for a name with a dot.
    Nothing carries over from one call to the next. `using` sets the seed and a time-out.
    """
    if not isinstance(function, str):
        raise InputError(f"Name the R function as text, such as 'stats::cor', not {function!r}.")
    package, qualified, _ = function.partition("::")
    if qualified and package.replace(".", "").isalnum():
        require(package)
    return _run(function, None, args, kwargs)


class RObject(Serialised):
    """An R value with no Python counterpart, such as a fitted model or a formula.

    Pass it to another call and R gets it back unchanged. `fit["name"]` is R's `fit[["name"]]`.
    """

    def __getitem__(self, name: str) -> Any:
        if not isinstance(name, str) or (self.names and name not in self.names):
            raise KeyError(name)
        return call("base::getElement", self, name)


class RScript:
    """The functions of an R script: `script.name(...)`, or `script["dotted.name"](...)`."""

    def __init__(self, path: Path, functions: Sequence[str]) -> None:
        self._path = path
        self._functions = sorted(functions)

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if name not in self._functions:
            raise KeyError(f"{self._path.name} has no '{name}'. It has {some(self._functions)}.")
        return partial(_call_in, self._path, name)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        try:
            return self[name]
        except KeyError as error:
            raise AttributeError(*error.args) from None

    def __dir__(self) -> list[str]:
        return list(self._functions)

    def __repr__(self) -> str:
        return f"<R script {self._path.name}: {', '.join(self._functions)}>"


def source(path: str | os.PathLike[str]) -> RScript:
    """The functions that an R script defines. The script runs afresh before each call."""
    script = Path(path).expanduser().resolve()
    if not script.is_file():
        raise InputError(f"There is no R script at {script}. Check the path.")
    return RScript(script, _run(None, script, (), {}))


def require(*packages: str) -> None:
    """Raise `RError`, with the remedy, unless R and these packages are installed."""
    if reason := unavailable(*packages):
        raise RUnavailable(reason)


def call_package_script(package: str, function: str, /, *args: Any, **kwargs: Any) -> Any:
    """For adapters: call a function of `r_scripts/<package>.R`, if the package is installed."""
    require(package)
    return _run(function, SCRIPTS / f"{package}.R", args, kwargs, label=package)


def call_expensive_step(package: str, function: str, /, *args: Any, **kwargs: Any) -> Any:
    """As `call_package_script`, with the result kept in the cache.

    The function's result must follow from its arguments, other than `jobs`, and not from `using`.
    """
    require(package)
    key = None
    if current().cache:
        deciding = _arguments(args, {k: v for k, v in kwargs.items() if k != "jobs"})
        key = fingerprint(software(), package, function, deciding)
    value = _run(function, SCRIPTS / f"{package}.R", args, kwargs, label=package, cache_key=key)
    if any(getattr(argument, "size", 0) >= _LARGE_STEP_VALUES for argument in args):
        session.stop()
    return value


def _call_in(script: Path, function: str, /, *args: Any, **kwargs: Any) -> Any:
    return _run(function, script, args, kwargs)


def _arguments(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Node:
    nodes = []
    for name, value in (*enumerate(args, start=1), *kwargs.items()):
        try:
            nodes.append(encode(value))
        except InputError as error:
            raise InputError(f"Argument {name!r} cannot go to R. {error}") from None
    return "list", nodes, {"names": encode([""] * len(args) + list(kwargs))} if kwargs else {}


def _run(
    function: str | None,
    script: Path | None,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    label: str | None = None,
    cache_key: str | None = None,
) -> Any:
    label = label or function or str(script)
    reply = cache_key and store.load(_CACHE_KIND, cache_key)
    if not reply:
        reply = _ask([encode(function), encode(script), _arguments(args, kwargs)], label)
        if cache_key:
            store.save(_CACHE_KIND, cache_key, reply)
    value, raised = reply
    for message in raised:
        warnings.warn(f"{label}: {message.strip()}", RWarning, stacklevel=3)
    return decode(value, RObject)


def _ask(request: list[Node], label: str) -> tuple[Any, list[str]]:
    """R's value, still encoded, and its warnings."""
    settings = _settings.get()
    request += [encode(settings.seed), encode(Path.cwd())]
    (value, failure, raised), console = session.exchange(request, label, settings.timeout)
    if console:
        _log.info("%s printed:\n%s", label, console.rstrip())
        if settings.echo:
            sys.stdout.write(console)
    if failure is not None:
        # R often gives the real cause as a warning, as when a file cannot be opened.
        notes = "".join(f"\nR also warned: {message.strip()}" for message in raised)
        error = RError(f"R failed in {label}: {failure[0].strip()}{notes}")
        error.console = console
        raise error
    return value, raised
