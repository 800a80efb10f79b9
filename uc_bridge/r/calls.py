"""Calling R functions: by name, from a package or script, and those of `r_scripts/`."""

import difflib
import inspect
import keyword
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from uc_bridge.errors import InputError, some
from uc_bridge.r import session
from uc_bridge.r.conversion import Function, opened
from uc_bridge.r.installation import require, software
from uc_bridge.r.objects import RFigure, RObject, ask, invoke
from uc_bridge.r.running import arguments, settings
from uc_bridge.r.session import Supervisor
from uc_bridge.r.wire import LARGEST_INTEGER
from uc_bridge.runtime.fingerprints import SCRIPTS, fingerprint
from uc_bridge.runtime.settings import current

# A step on this many values takes about a gigabyte, which R never gives back. Restarting R frees
# it. Loading Bioconductor again takes ten seconds, so that is not done between the folds of a run.
_LARGE_STEP_VALUES = 4_000_000


@contextmanager
def using(
    *, seed: int | None = None, timeout: float | None = None, echo: bool | None = None
) -> Iterator[None]:
    """Settings for the R calls that this thread makes in the block, adapters included.

    Parameters
    ----------
    seed
        Each call starts from `set.seed(seed)`. By default 0, except that a `Session` goes on
        with its random stream.
    timeout
        Seconds after which a call, with the sending of its data, is stopped. By default never.
    echo
        Show what R prints and draws. By default it is shown for your own calls, and not for the
        adapters. Text always goes to the `uc_bridge.r` logger.

    Returns
    -------
    A context manager.

    Examples
    --------
    >>> with ucb.r.using(seed=7, timeout=60):
    ...     ucb.r.call("stats::kmeans", frame, 3)
    """
    if seed is not None:
        checked_seed(seed)
    if timeout is not None and not timeout > 0:
        raise InputError(f"The time-out is a positive number of seconds, not {timeout!r}.")
    given: dict[str, Any] = {"seed": seed, "timeout": timeout, "echo": echo}
    changes = {name: value for name, value in given.items() if value is not None}
    token = settings.set(replace(settings.get(), **changes))
    try:
        yield
    finally:
        settings.reset(token)


def checked_seed(seed: int) -> int:
    if not (isinstance(seed, Integral) and abs(seed) <= LARGEST_INTEGER):
        raise InputError(f"R's seed is a whole number up to {LARGEST_INTEGER}, not {seed!r}.")
    return seed


def current_seed() -> int:
    """The seed that `using` has set, for handing to another process."""
    return settings.get().seed or 0


def call(function: str | Function, /, *args: Any, **kwargs: Any) -> Any:
    """Call an R function. Nothing carries over from one call to the next.

    Parameters
    ----------
    function
        Its name, such as `"mean"` or `"limma::voom"`.
    *args
        Its arguments. An AnnData goes as a SingleCellExperiment, with `X` as the first assay.
    **kwargs
        Its named arguments. `na_rm` finds `na.rm`, and `lambda_` finds `lambda`, in the function,
        its methods, or a function that gets its dots. A keyword that none of them reads is refused.

    Returns
    -------
    A scalar, array, Series, DataFrame, sparse matrix, list or dict; an `RFigure` for a figure, or
    if the function drew and returned nothing; otherwise an `RObject`.

    Examples
    --------
    >>> ucb.r.call("mean", [1, None, 3], na_rm=True)
    2.0
    """
    return invoke(found_function(function), args, kwargs)


def keep(function: str | Function, /, *args: Any, **kwargs: Any) -> RObject:
    """As `call`, but leave the result in R, unconverted.

    Parameters
    ----------
    function
        Its name, or a function of `package` or `source`.
    *args
        Its arguments.
    **kwargs
        Its named arguments.

    Returns
    -------
    An `RObject`. `call("identity", result)` converts it.

    Examples
    --------
    >>> result = ucb.r.keep("DESeq2::results", dds)
    >>> ucb.r.plot("DESeq2::plotMA", result)
    """
    return invoke(found_function(function), args, kwargs, wanted="object")


def plot(function: str | Function | RFigure, /, *args: Any, **kwargs: Any) -> RFigure:
    """Call an R function for the figure that it draws or returns: base, grid, lattice or ggplot2.

    Parameters
    ----------
    function
        Its name, or a function of `package` or `source`. A figure is returned as it is.
    *args
        Its arguments.
    **kwargs
        Its named arguments.

    Returns
    -------
    An `RFigure` with each page that was drawn, and the function's own result as `value`.

    Examples
    --------
    >>> ucb.r.plot("limma::plotMDS", y).save("mds.svg")
    """
    if isinstance(function, RFigure) and not args and not kwargs:
        return function
    return invoke(found_function(function), args, kwargs, wanted="figure")


def found_function(function: object) -> Function:
    if isinstance(function, Function):
        return function
    if not isinstance(function, str):
        raise InputError(
            f"Name the R function as text, such as 'cor', not as a {type(function).__name__}."
        )
    package, qualified, _ = function.partition("::")
    if qualified and package.replace(".", "").isalnum():
        require(package)
    return Function(function)


def call_package_script(package: str, function: str, /, *args: Any, **kwargs: Any) -> Any:
    """For adapters: call a function of `r_scripts/<package>.R`, if the package is installed."""
    require(package)
    step = Function(function, SCRIPTS / f"{package}.R")
    return invoke(step, args, kwargs, wanted="bare", label=package)


def call_expensive_step(package: str, function: str, /, *args: Any, **kwargs: Any) -> Any:
    """As `call_package_script`, with the result kept in the cache.

    The function's result must follow from its arguments, other than `jobs`, and not from `using`.
    """
    require(package)
    key = None
    if current().cache:
        deciding = arguments(args, {k: v for k, v in kwargs.items() if k != "jobs"}, bare=True)
        key = fingerprint(software(), package, function, deciding)
    step = Function(function, SCRIPTS / f"{package}.R")
    value = invoke(step, args, kwargs, wanted="bare", label=package, cache_key=key)
    is_large = any(getattr(argument, "size", 0) >= _LARGE_STEP_VALUES for argument in args)
    if is_large and not current().in_task:
        session.stop()
    return value


class _Help:
    """A `__doc__` that asks R only when it is read."""

    def __get__(self, function: "RFunction | None", owner: type) -> str:
        if function is None:
            return "A function of `package` or `source`. Call it, pass it to R, or ask for `help`."
        package, qualified, name = function.name.partition("::")
        page = ask("help_text", package, name) if qualified else None
        return page or ask("usage", function.name, function.where)


@dataclass(frozen=True, repr=False)
class RFunction(Function):
    home: Supervisor | None = None
    """The session that it runs in."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return invoke(self, args, kwargs, home=self.home)

    @cached_property
    def __signature__(self) -> inspect.Signature:
        """For completion: the arguments of the function and its methods, as Python spells them."""
        spelt = (name.replace(".", "_") for name in ask("argument_names", self.name, self.where))
        names = dict.fromkeys(_avoid_keyword(name) for name in spelt)
        each = inspect.Parameter
        named = [
            each(name, each.KEYWORD_ONLY, default=...)
            for name in names
            if name.isidentifier() and name not in ("___", "args", "kwargs")
        ]
        return inspect.Signature(
            [each("args", each.VAR_POSITIONAL), *named, each("kwargs", each.VAR_KEYWORD)]
        )

    def __repr__(self) -> str:
        return f"<R function {self.name}>"


RFunction.__doc__ = _Help()  # type: ignore[assignment]


class _Namespace:
    """R's names as items, and as attributes with `_` for `.`."""

    def __init__(self, label: str, names: Sequence[str]) -> None:
        self._label = label
        self._names = sorted(names)

    def _get(self, name: str) -> Any:
        raise NotImplementedError

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            near = difflib.get_close_matches(str(name), self._names)
            raise KeyError(f"{self._label} has no '{name}'. It has {some(near or self._names)}.")
        return self._get(name)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._names:
            spelt = (n for n in self._names if n.replace(".", "_") == name.removesuffix("_"))
            name = next(spelt, name)
        try:
            return self[name]
        except KeyError as error:
            raise AttributeError(*error.args) from None


class RScript(_Namespace):
    """The functions of an R script: `script.name(...)`, or `script["dotted.name"](...)`."""

    def __init__(self, path: Path) -> None:
        super().__init__(path.name, ask("script_functions", path))
        self._path = path

    def _get(self, name: str) -> RFunction:
        return RFunction(name, self._path)

    def __dir__(self) -> list[str]:
        return list(self._names)

    def __repr__(self) -> str:
        return f"<R script {self._label}: {', '.join(self._names)}>"


class RPackage(_Namespace):
    """The functions and data of an R package: `stats.model_matrix`, or `stats["model.matrix"]`."""

    def __init__(self, name: str, home: Supervisor | None = None) -> None:
        super().__init__(name, np.atleast_1d(ask("exported_names", name, home=home)).tolist())
        self._home = home
        self._functions: dict[str, RFunction] = {}

    def _get(self, name: str) -> Any:
        if name not in self._functions:
            found = ask("exported", self._label, name, home=self._home)
            if "value" in found:
                return found["value"]
            self._functions[name] = RFunction(f"{found['package']}::{name}", None, self._home)
        return self._functions[name]

    def __dir__(self) -> list[str]:
        spelt = {name.replace(".", "_") for name in self._names}
        return [_avoid_keyword(name) for name in spelt if name.isidentifier()]

    def __repr__(self) -> str:
        return f"<R package {self._label}>"


def source(path: str | os.PathLike[str]) -> RScript:
    """The functions that an R script defines. The script runs afresh before each call.

    Parameters
    ----------
    path
        The script, in UTF-8.

    Returns
    -------
    An `RScript`, whose functions work as `call` does.
    """
    script = Path(path).expanduser().resolve()
    if not script.is_file():
        raise InputError(f"There is no R script at {script}. Check the path.")
    return RScript(script)


def package(name: str) -> RPackage:
    """The functions and data of an installed R package, with completion and R's help.

    As after `library`, it also has the names of the packages that it attaches, and formulas and
    `code` may use its functions.

    Parameters
    ----------
    name
        Such as `"edgeR"`. `uc-bridge setup-r NAME` installs one.

    Returns
    -------
    An `RPackage`, whose functions work as `call` does.

    Examples
    --------
    >>> edger = ucb.r.package("edgeR")
    >>> y = edger.calcNormFactors(edger.DGEList(ucb.r.matrix(counts)))
    >>> help(edger.calcNormFactors)
    """
    found = opened_package(name)
    opened[:] = dict.fromkeys([name, *opened])
    return found


def opened_package(name: str, home: Supervisor | None = None) -> RPackage:
    if not isinstance(name, str):
        raise InputError(f"Name the R package as text, such as 'edgeR', not {name!r}.")
    require(name)
    return RPackage(name, home)


def _avoid_keyword(name: str) -> str:
    """R's `lambda` is `lambda_` in Python."""
    return f"{name}_" if keyword.iskeyword(name) else name
