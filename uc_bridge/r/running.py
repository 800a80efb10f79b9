"""One call of R: its arguments there, and its output, value, warnings and errors back."""

import logging
import os
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

from uc_bridge.errors import InputError
from uc_bridge.r import session
from uc_bridge.r.conversion import Callback, Function, decode, encode, encode_argument
from uc_bridge.r.errors import RError, RWarning
from uc_bridge.r.vectors import integers, text, texts
from uc_bridge.r.wire import NULL, Held, Node
from uc_bridge.runtime import cache

_log = logging.getLogger("uc_bridge.r")
_CACHE_KIND = "r-steps"


@dataclass(frozen=True)
class CallSettings:
    seed: int | None = None
    timeout: float | None = None
    echo: bool | None = None


_DEFAULTS = CallSettings()
settings = ContextVar("uc_bridge_r_settings", default=_DEFAULTS)


@dataclass(frozen=True)
class Canvas:
    """The file that a figure is drawn into. Sizes are in inches."""

    format: str = "png"
    width: float = 7
    height: float = 5
    dpi: float = 100
    pointsize: float = 12
    bg: str = "white"

    def fields(self) -> list[str]:
        """The fields for R's `canvas_of`, as one character vector, which is quickest to send."""
        return list(map(str, vars(self).values()))


def notebook() -> Any:
    """IPython's shell, if this is a notebook's kernel."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell if hasattr(shell, "kernel") else None


class Conversation:
    """What passes between Python and R during a call, besides the request and the reply."""

    def __init__(self, wrap: "Wrap", echo: bool, canvas: Canvas | None, bare: bool) -> None:
        self._wrap, self._echo, self._canvas, self._bare = wrap, echo, canvas, bare
        self.sent: dict[str, Held] = {}
        self.output: list[str] = []
        self.has_shown = False
        self.raised: BaseException | None = None
        """What a callback raised."""

    def decode(self, node: Node) -> Any:
        return decode(node, partial(self._wrap, self), self._bare)

    def callbacks(self) -> dict[str, Held]:
        """The Python functions that R may have stored in what it returns."""
        found: dict[str, Held] = {}
        for key, held in self.sent.items():
            found |= {key: held} if isinstance(held, Callback) else held._callbacks
        return found

    def printed(self, output: str) -> None:
        self.output.append(output)
        if self._echo:
            print(output, end="", flush=True)

    def answer(self, question: Node) -> Node:
        """`list(value, error)`, for R's `ask_python`."""
        kind, *fields = question[1]
        try:
            value = self._show(*fields) if texts(kind) == ["image"] else self._call_back(*fields)
        except BaseException as error:  # R unwinds first, so that a session outlives even Ctrl-C.
            self.raised = error
            return "list", [NULL, text([f"Python raised {error!r}"])], {}
        return "list", [value, NULL], {}

    def _show(self, image: Node) -> Node:
        from IPython.display import SVG, Image, display

        content = bytes(image[1])
        if self._canvas and self._canvas.format == "svg":
            # Isolated, because two figures on one page use the same IDs for different glyphs.
            display(SVG(content), metadata={"image/svg+xml": {"isolated": True}})
        else:
            display(Image(content, format="png"))
        self.has_shown = True
        return NULL

    def _call_back(self, key: Node, values: Node, names: Node) -> Node:
        if self.raised and not isinstance(self.raised, Exception):
            raise self.raised
        callback = Callback.alive.get(texts(key)[0])
        if callback is None:
            raise RError("This object calls a Python function of another process. Make it again.")
        items = [self.decode(node) for node in values[1]]
        given = list(zip(texts(names) or [""] * len(items), items, strict=True))
        args = [item for name, item in given if not name]
        return encode(callback.function(*args, **{name: item for name, item in given if name}))


Wrap = Callable[[Conversation, str, list[Node]], Any]


def arguments(args: Sequence[Any], kwargs: Mapping[str, Any], *, bare: bool = False) -> Node:
    nodes = []
    for name, value in (*enumerate(args, start=1), *kwargs.items()):
        try:
            nodes.append(encode_argument(value, bare=bare))
        except InputError as error:
            raise InputError(f"Argument {name!r} cannot go to R. {error}") from None
    return "list", nodes, {"names": text([""] * len(args) + list(kwargs))} if kwargs else {}


def run(
    function: Function,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    wrap: Wrap,
    *,
    wanted: str = "value",
    label: str | None = None,
    cache_key: str | None = None,
    home: session.Supervisor | None = None,
    canvas: Canvas | None = None,
    reseeds: bool = True,
) -> Any:
    """Call a function in a session's R, which is `home`, or else in the one that keeps no state.

    `wanted` is `value`, `object`, `figure`, or `bare` for the package's own calls: those print
    nothing, and their values are plain pandas both ways. `wrap` makes the values that stay in R.
    """
    label, chosen, is_bare = label or function.name, settings.get(), wanted == "bare"
    if canvas is None and not is_bare and chosen.echo is not False and notebook():
        canvas = Canvas()
    talk = Conversation(wrap, not is_bare if chosen.echo is None else chosen.echo, canvas, is_bare)
    reply = cache_key and cache.load(_CACHE_KIND, cache_key)
    if not reply:
        seed = (chosen.seed if reseeds else None) if home else chosen.seed or 0
        request = [text([function.name]), encode(function.where)]
        request += [arguments(args, kwargs, bare=is_bare), text([wanted])]
        request += [NULL if seed is None else integers(seed), text([os.getcwd()])]  # noqa: PTH109
        request.append(NULL if canvas is None else text(canvas.fields()))
        reply = _ask(("run", request, {}), label, talk, home)
        if cache_key:
            cache.save(_CACHE_KIND, cache_key, reply)
    value = talk.decode(reply[0])
    for message in reply[1]:
        warnings.warn(f"{label}: {message.strip()}", RWarning, stacklevel=_callers_level())
    return value


def _callers_level() -> int:
    """The first frame above `run` that is outside the bridge's own modules."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    return level


def _ask(
    request: Node, label: str, talk: Conversation, home: session.Supervisor | None
) -> tuple[Node, list[str]]:
    """R's value, still encoded, and its warnings."""
    try:
        reply = session.exchange(request, label, settings.get().timeout, talk, home)
    except RError as error:
        error.console = "".join(talk.output)
        last_lines = "\n".join(error.console.strip().splitlines()[-10:])
        if last_lines:
            error.args = (f"{error} Its last output:\n{last_lines}",)
        raise
    finally:
        if home and home.is_running():
            home.callbacks |= talk.callbacks()
    if talk.output:
        _log.info("%s printed:\n%s", label, "".join(talk.output).rstrip())
    if isinstance(reply, str):  # R could not build the arguments.
        failure, raised = [reply], []
    else:
        value, failure, raised = reply[1][0], texts(reply[1][1]), texts(reply[1][2])
    if talk.raised and (failure or not isinstance(talk.raised, Exception)):
        raise talk.raised
    if failure:
        # R often gives the real cause as a warning, as when a file cannot be opened.
        notes = "".join(f"\nR also warned: {message.strip()}" for message in raised)
        failed = RError(f"R failed in {label}: {failure[0].strip()}{notes}")
        failed.console = "".join(talk.output)
        raise failed
    return value, raised
