"""The functions of an R package or script, as Python's own."""

import difflib
import inspect
import keyword
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from uc_bridge.errors import InputError, some
from uc_bridge.r.objects import ask, invoke
from uc_bridge.r.packages import require
from uc_bridge.r.session import Supervisor
from uc_bridge.r.to_r import Function, opened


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
        names = dict.fromkeys(name + "_" * keyword.iskeyword(name) for name in spelt)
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
        return [name + "_" * keyword.iskeyword(name) for name in spelt if name.isidentifier()]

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
