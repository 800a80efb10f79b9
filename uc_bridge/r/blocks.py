"""Blocks of R code: alone, or in a session that keeps its state."""

import atexit
import weakref
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Self

from uc_bridge.errors import InputError, some
from uc_bridge.r import running
from uc_bridge.r.calls import (
    RPackage,
    checked_seed,
    current_seed,
    found_function,
    opened_package,
    using,
)
from uc_bridge.r.conversion import Function, checked_code
from uc_bridge.r.errors import RError
from uc_bridge.r.objects import RFigure, RObject, ask, invoke
from uc_bridge.r.session import Supervisor

_BLOCK = Function("run_block", True)


def run(code: str, /, **values: Any) -> Any:
    """Run a block of R code, as Rscript would run a file. Nothing carries over to the next call.

    Parameters
    ----------
    code
        R code. It is run, so never build it from text that you do not trust.
    **values
        Variables for the code. They go as data, and are never pasted into it.

    Returns
    -------
    The value of the last expression, as `call` returns it. An `RFigure` if the block drew and
    ended in an invisible value, which is then the figure's `value`.

    Examples
    --------
    >>> code = "library(survival); coef(coxph(Surv(os_months, os_event) ~ age, d))"
    >>> ucb.r.run(code, d=cohort.obs)
    """
    return run_block(code, values)


def run_block(
    code: str,
    values: Mapping[str, Any],
    home: Supervisor | None = None,
    cell: running.Canvas | None = None,
    prints_last: bool = False,
) -> Any:
    given = (checked_code(code).replace("\r\n", "\n"), prints_last)
    return invoke(_BLOCK, given, values, label="the block", home=home, canvas=cell)


class Session:
    """An R of its own that keeps its state, as R's console does.

    Variables, attached packages, options, the random stream, connections and the plot device last
    from call to call. `session["x"]` reads a variable and `session["x"] = value` sets it. Ctrl-C
    and a time-out interrupt R and keep the state. If R crashes, an `RError` says that the state is
    gone, and the next call starts a new R. Threads take turns.

    Parameters
    ----------
    seed
        Where the random stream starts. By default that of `using`, or else 0.

    Examples
    --------
    >>> with ucb.r.Session() as session:
    ...     session["d"] = cohort.obs
    ...     session.run("library(survival); fit <- coxph(Surv(os_months, os_event) ~ age, d)")
    ...     session.run("coef(fit)")
    """

    def __init__(self, *, seed: int | None = None) -> None:
        self._r = Supervisor(
            lasting=True, seed=current_seed() if seed is None else checked_seed(seed)
        )
        _sessions.add(self)

    def run(self, code: str, /, **values: Any) -> Any:
        """Run a block of R code in the session's workspace.

        Parameters
        ----------
        code
            R code.
        **values
            Variables to set first. They stay in the session.

        Returns
        -------
        As `ucb.r.run`, but None after an assignment, whose value stays in R.
        """
        return run_block(code, values, self._r)

    def call(self, function: str | Function, /, *args: Any, **kwargs: Any) -> Any:
        """As `ucb.r.call`, in the session.

        Parameters
        ----------
        function
            Its name. The session's own functions are found too.
        *args
            Its arguments.
        **kwargs
            Its named arguments.

        Returns
        -------
        Its value.
        """
        return invoke(found_function(function), args, kwargs, home=self._r)

    def keep(self, function: str | Function, /, *args: Any, **kwargs: Any) -> RObject:
        """As `ucb.r.keep`, in the session.

        Parameters
        ----------
        function
            Its name.
        *args
            Its arguments.
        **kwargs
            Its named arguments.

        Returns
        -------
        Its value, left in R.
        """
        return invoke(found_function(function), args, kwargs, wanted="object", home=self._r)

    def plot(self, function: str | Function, /, *args: Any, **kwargs: Any) -> RFigure:
        """As `ucb.r.plot`, on the session's device.

        Parameters
        ----------
        function
            Its name.
        *args
            Its arguments.
        **kwargs
            Its named arguments.

        Returns
        -------
        The pages that it drew or added to.
        """
        return invoke(found_function(function), args, kwargs, wanted="figure", home=self._r)

    def package(self, name: str) -> RPackage:
        """Attach a package, as `library` does.

        Parameters
        ----------
        name
            Such as `"scran"`.

        Returns
        -------
        An `RPackage` whose functions run in the session.
        """
        package = opened_package(name, self._r)
        self._ask("attach_package", name)
        return package

    def keys(self) -> list[str]:
        """List the workspace.

        Returns
        -------
        The names of its variables.
        """
        return list(self._ask("variable_list"))

    _ipython_key_completions_ = keys

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __getitem__(self, name: str) -> Any:
        found = self._ask("variable", _checked_name(name))
        if found is None:
            others = some(self.keys(), 20) or "none"
            raise KeyError(f"The session has no variable {name!r}. It has {others}.")
        return found["value"]

    def __setitem__(self, name: str, value: Any) -> None:
        given = {_checked_name(name): value}
        invoke(_BLOCK, ("", False), given, label="the assignment", home=self._r, reseeds=False)

    def __delitem__(self, name: str) -> None:
        if not self._ask("remove_variable", _checked_name(name)):
            raise KeyError(f"The session has no variable {name!r}.")

    def _ask(self, function: str, *args: Any) -> Any:
        return ask(function, *args, home=self._r)

    def close(self) -> None:
        """Close its devices and connections, and end its R. Objects from it stay usable."""
        try:
            if self._r.is_running() and not self._r.is_closed:
                self._ask("end_session")
        finally:
            self._r.is_closed = True
            self._r.discard()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("A session cannot be copied or sent to another process. Send its values.")

    def __repr__(self) -> str:
        return "<R session, closed>" if self._r.is_closed else "<R session>"


_sessions = weakref.WeakSet[Session]()


@atexit.register
def _close_sessions() -> None:
    """Close every idle session, so that its open files are completed as when R quits."""
    for session in list(_sessions):
        if not session._r.lock.locked():
            with suppress(RError), using(timeout=10):
                session.close()


def _checked_name(name: object) -> str:
    if not isinstance(name, str) or not name:
        raise InputError(f"The name of a variable is text, not {name!r}.")
    return name
