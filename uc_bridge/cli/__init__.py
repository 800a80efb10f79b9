"""The `uc-bridge` command. Each module here lists its commands in `COMMANDS`.

A command imports what it needs when it runs, so that `--help` loads nothing heavy.
"""

import atexit
import gc
import importlib
import pkgutil
import sys
import warnings
from functools import cache
from typing import Annotated

import typer

from uc_bridge import __version__
from uc_bridge.cli.options import as_flags
from uc_bridge.errors import OUT_OF_MEMORY, UcBridgeError, is_out_of_memory, options_worded
from uc_bridge.runtime.settings import reserve_blas

_COLLECTION_THRESHOLDS = (20_000, 50, 1)

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"uc-bridge {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Predict and compare response to anti-PD-L1 therapy in urothelial cancer."""
    reserve_blas()
    context.with_resource(options_worded(as_flags))


@cache
def assembled() -> typer.Typer:
    for module in pkgutil.iter_modules(__path__):
        commands = getattr(importlib.import_module(f"{__name__}.{module.name}"), "COMMANDS", {})
        for name, command in commands.items():
            app.command(name)(command)
    return app


def main(arguments: list[str] | None = None) -> None:
    # Libraries make many objects and no garbage. Searching them again and again takes a second.
    gc.set_threshold(*_COLLECTION_THRESHOLDS)
    atexit.register(gc.freeze)
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        assembled()(arguments, prog_name="uc-bridge")
    except Exception as error:
        if not (is_out_of_memory(error) or isinstance(error, UcBridgeError)):
            raise
        typer.echo(f"Error: {OUT_OF_MEMORY if is_out_of_memory(error) else error}", err=True)
        sys.exit(1)
