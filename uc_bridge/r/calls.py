"""Calling R functions: any by its name, and those of `r_scripts/`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any

from uc_bridge.errors import InputError
from uc_bridge.r import session
from uc_bridge.r.objects import RFigure, RObject, invoke
from uc_bridge.r.packages import require, software
from uc_bridge.r.running import arguments, settings
from uc_bridge.r.to_r import Function
from uc_bridge.r.wire import LARGEST_INTEGER
from uc_bridge.runtime.fingerprints import SCRIPTS, fingerprint
from uc_bridge.runtime.settings import current

# R keeps the gigabyte that such a step takes, and adds to it with each further one. A new R costs
# a small part of the step's time.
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
    if any(getattr(argument, "size", 0) >= _LARGE_STEP_VALUES for argument in args):
        session.stop()
    return value
