"""`%R` and `%%R` for IPython and Jupyter, with the flags of rpy2's magics, in a `Session`."""

import argparse
import re
from functools import reduce
from typing import Any, NoReturn

from IPython.core.error import UsageError
from IPython.core.magic import (
    Magics,
    line_cell_magic,
    line_magic,
    magics_class,
    needs_local_scope,
    no_var_expand,
)

from uc_bridge.r.blocks import Session, run_block
from uc_bridge.r.objects import RFigure
from uc_bridge.r.running import Canvas

_PER_INCH = {"in": 1, "cm": 2.54, "mm": 25.4}
_DEFAULT_PIXELS, _DEFAULT_DPI = 480, 72
_FORMATS = ("png", "svg")
_SWITCHES = ("-n", "--noreturn", "--noisolation")
_FLAG = re.compile(r"\s*(--?[A-Za-z]\S*)")
_VALUE = re.compile(r"""\s+(?:"([^"]*)"|'([^']*)'|((?:[^\s,]+,\s*)*\S+))""")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"%R: {message}")


_parser = _Parser(add_help=False)
_parser.add_argument("-i", "--input", action="append", default=[])
_parser.add_argument("-o", "--output", action="append", default=[])
_parser.add_argument("-n", "--noreturn", action="store_true")
_parser.add_argument("-w", "--width", type=float)
_parser.add_argument("-h", "--height", type=float)
_parser.add_argument("-u", "--units", choices=["px", *_PER_INCH], default="px")
_parser.add_argument("-r", "--res", type=float)
_parser.add_argument("-p", "--pointsize", type=float, default=12)
_parser.add_argument("-b", "--bg", default="white")
_parser.add_argument("--graphics-device", choices=_FORMATS)
_parser.add_argument("-d", "--display")
# These chose among rpy2's converters and devices. There is one of each here.
_parser.add_argument("-c", "--converter")
_parser.add_argument("--type")
_parser.add_argument("--noisolation", action="store_true")


def _flags_and_code(line: str) -> tuple[argparse.Namespace, str]:
    """The flags come first. The rest is R code, in which `x -1` or a quote is no flag."""
    words, at = [], 0
    while flag := _FLAG.match(line, at):
        words.append(flag[1])
        at = flag.end()
        is_whole = flag[1] in _SWITCHES or "=" in flag[1] or re.fullmatch(r"-\w.+", flag[1])
        if not is_whole and (value := _VALUE.match(line, at)):
            words.append(value[1] or value[2] or value[3] or "")
            at = value.end()
    code = line[at:].strip()
    # rpy2 also takes `-i` and `-o` after the code.
    while late := re.search(r"\s(-[io])\s+([\w.,=]+)$", code):
        words += late.groups()
        code = code[: late.start()].rstrip()
    return _parser.parse_args(words), code


def _names(lists: list[str]) -> list[str]:
    return [name for each in lists for name in re.split(r"[\s,]+", each) if name]


@magics_class
class RMagics(Magics):
    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        self.session = Session()
        self._format = "png"
        self._variables: dict[str, Any] = shell.user_ns

    @no_var_expand
    @needs_local_scope
    @line_cell_magic
    def R(self, line: str, cell: str | None = None, local_ns: dict[str, Any] | None = None) -> Any:
        """Run R code. `%R code` returns its value, and `%%R` runs a cell.

        -i NAMES    Python variables to send, joined by commas. `d=adata.obs` renames one.
        -o NAMES    R variables to bring back.
        -n          Return nothing.
        -w, -h      The width and height of figures, in the units of -u: px, in, cm or mm.
        -r, -p, -b  Their resolution, point size and background.
        -d NAME     A Python function that shows the cell's value, given it and the flags.
        """
        flags, code = _flags_and_code(line)
        values = self._inputs(_names(flags.input), local_ns)
        prints_last = cell is not None and not flags.display
        block = code if cell is None else f"{code}\n{cell}"
        try:
            value = run_block(block, values, self.session._r, self._canvas(flags), prints_last)
        finally:
            if self.session._r.is_running():
                self.session._ask("close_recorders")
        self._pull(_names(flags.output))
        if isinstance(value, RFigure) and value.classes == ("uc_bridge_drawing",):
            value = None  # It has been shown.
        if flags.display:
            self._look_up(flags.display, local_ns)(value, flags)
        return None if cell is not None or flags.noreturn or code.endswith(";") else value

    @needs_local_scope
    @line_magic
    def Rpush(self, line: str, local_ns: dict[str, Any] | None = None) -> None:
        """Send these Python variables to R."""
        for name, value in self._inputs(_names([line]), local_ns).items():
            self.session[name] = value

    @line_magic
    def Rpull(self, line: str) -> None:
        """Bring these R variables back."""
        self._pull(_names([line]))

    @line_magic
    def Rget(self, line: str) -> Any:
        """Return this R variable."""
        return self.session[line.strip()]

    @line_magic
    def Rdevice(self, line: str) -> None:
        """Show figures as `png` or `svg`."""
        if line.strip() not in _FORMATS:
            raise UsageError("%Rdevice takes png or svg.")
        self._format = line.strip()

    def _pull(self, names: list[str]) -> None:
        self._variables.update({name: self.session[name] for name in names})

    def _inputs(self, names: list[str], local: dict[str, Any] | None) -> dict[str, Any]:
        pairs = (name.partition("=") for name in names)
        return {in_r: self._look_up(path or in_r, local) for in_r, _, path in pairs}

    def _look_up(self, path: str, local: dict[str, Any] | None) -> Any:
        name, *attributes = path.split(".")
        for variables in (local or {}, self._variables):
            if name in variables:
                return reduce(getattr, attributes, variables[name])
        raise NameError(f"name '{name}' is not defined")

    def _canvas(self, flags: argparse.Namespace) -> Canvas:
        form, dpi = flags.graphics_device or self._format, flags.res or _DEFAULT_DPI
        # R's svg() takes inches, whatever the units.
        per_inch = 1 if form == "svg" else _PER_INCH.get(flags.units, dpi)
        width, height = (
            _DEFAULT_PIXELS / dpi if size is None else size / per_inch
            for size in (flags.width, flags.height)
        )
        if not min(width, height, dpi) > 0:
            raise UsageError("%R: a figure's width, height and resolution are positive numbers.")
        return Canvas(form, width, height, dpi, flags.pointsize, flags.bg)
