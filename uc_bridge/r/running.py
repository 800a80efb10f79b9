"""One call of R: its arguments there, and its value, warnings and errors back."""

import logging
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uc_bridge.errors import InputError
from uc_bridge.r import session
from uc_bridge.r.errors import RError, RWarning
from uc_bridge.r.from_r import decode
from uc_bridge.r.text import text, texts
from uc_bridge.r.to_r import Function, encode, encode_argument
from uc_bridge.r.wire import Node
from uc_bridge.runtime import store

_log = logging.getLogger("uc_bridge.r")
_CACHE_KIND = "r-steps"


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    timeout: float | None = None
    echo: bool = False


_DEFAULTS = Settings()
settings = ContextVar("uc_bridge_r_settings", default=_DEFAULTS)


def arguments(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Node:
    nodes = []
    for name, value in (*enumerate(args, start=1), *kwargs.items()):
        try:
            nodes.append(encode_argument(value))
        except InputError as error:
            raise InputError(f"Argument {name!r} cannot go to R. {error}") from None
    return "list", nodes, {"names": text([""] * len(args) + list(kwargs))} if kwargs else {}


def run(
    function: Function,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    wrap: Callable[[str, list[Node]], Any],
    *,
    wanted: str = "value",
    label: str | None = None,
    cache_key: str | None = None,
) -> Any:
    """`wanted` is `value`, `object` or `figure`. `wrap` is that of `decode`."""
    label = label or function.name
    reply = cache_key and store.load(_CACHE_KIND, cache_key)
    if not reply:
        request = [encode(function.name), encode(function.where), arguments(args, kwargs)]
        request.append(encode(wanted))
        reply = _ask(request, label)
        if cache_key:
            store.save(_CACHE_KIND, cache_key, reply)
    value = decode(reply[0], wrap)
    for message in reply[1]:
        warnings.warn(f"{label}: {message.strip()}", RWarning, stacklevel=3)
    return value


def _ask(request: list[Node], label: str) -> tuple[Node, list[str]]:
    """R's value, still encoded, and its warnings."""
    chosen = settings.get()
    request += [encode(chosen.seed), encode(Path.cwd())]
    reply, console = session.exchange(request, label, chosen.timeout)
    if console:
        _log.info("%s printed:\n%s", label, console.rstrip())
        if chosen.echo:
            sys.stdout.write(console)
    if isinstance(reply, str):  # R could not build the arguments.
        failure, raised = [reply], []
    else:
        value, failure, raised = reply[1][0], texts(reply[1][1]), texts(reply[1][2])
    if failure:
        # R often gives the real cause as a warning, as when a file cannot be opened.
        notes = "".join(f"\nR also warned: {message.strip()}" for message in raised)
        error = RError(f"R failed in {label}: {failure[0].strip()}{notes}")
        error.console = console
        raise error
    return value, raised
