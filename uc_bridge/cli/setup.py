"""The commands `cache`, `doctor` and `setup-r`."""

from enum import StrEnum
from typing import Annotated

import typer

from uc_bridge import __version__
from uc_bridge.errors import UcBridgeError


class Action(StrEnum):
    LIST = "list"
    CLEAR = "clear"


def cache(
    action: Annotated[Action, typer.Argument()] = Action.LIST,
    kinds: Annotated[
        list[str] | None, typer.Argument(help="What to clear, as `list` names it. Default: all.")
    ] = None,
) -> None:
    """List or clear the cached fits, R steps and downloads."""
    from uc_bridge.runtime.cache import cache_contents, cache_root, clear_cache

    clearing = action is Action.CLEAR
    contents = clear_cache(*kinds or ()) if clearing else cache_contents()
    typer.echo(f"{'Cleared from' if clearing else 'In'} {cache_root()}:")
    for kind, (files, size) in contents.items():
        typer.echo(f"  {kind:<12}{files:>8,} files{size / 1e6:>10,.1f} MB")
    if not contents:
        typer.echo("  nothing")


def doctor() -> None:
    """Show which R and which R packages are used, and how to mend each gap."""
    import platform

    from uc_bridge.r import call, installation

    typer.echo(f"uc-bridge {__version__} on Python {platform.python_version()}")
    r = installation.find()
    typer.echo(f"R {r.version} at {r.home}")
    for library in r.libraries:
        typer.echo(f"  library {library}")
    typer.echo()
    missing = []
    for name, package in installation.catalogue().items():
        if package.need == "development":
            continue
        version = installation.installed_version(name)
        note = package.purpose
        needed = installation.with_dependencies(name)
        if absent := [each for each in needed if installation.installed_version(each) is None]:
            note += f" ({package.need})"
            if version:
                note += f"; cannot load without {', '.join(absent)}"
            note += f"; run `{installation.remedy(*absent)}`"
            if package.need == "required":
                missing += absent
        typer.echo(f"{name:<16} {version or 'missing':<8} {note}")
    call("base::getRversion")
    typer.echo("\nR starts and answers from Python.")
    if missing:
        raise UcBridgeError(str(installation.unavailable(*dict.fromkeys(missing))))


def setup_r(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PACKAGE]...", help="Install only these R packages."),
    ] = None,
    optional: Annotated[
        bool, typer.Option(help="Also try timeROC and easier, which can take long to compile.")
    ] = True,
    development: Annotated[
        bool, typer.Option("--development", help="Also install lintr and renv.")
    ] = False,
) -> None:
    """Install the R packages that are missing, and on Debian R itself."""
    from uc_bridge.r.install import install
    from uc_bridge.r.installation import catalogue

    asked = {"required": True, "optional": optional, "development": development}
    wanted = names or [name for name, package in catalogue().items() if asked[package.need]]
    missing = install(wanted, say=typer.echo)
    needed = [name for name in missing if names or catalogue()[name].need == "required"]
    typer.echo(f"{len(wanted) - len(missing)} of {len(wanted)} R packages are installed.")
    if skipped := [name for name in missing if name not in needed]:
        typer.echo(f"Could not install the optional {', '.join(skipped)}; all else runs without.")
    if needed:
        raise UcBridgeError(
            f"Could not install {', '.join(needed)}. The output above gives the cause, most often "
            "no connection or a missing compiler. Mend that and run this command again."
        )


COMMANDS = {"cache": cache, "doctor": doctor, "setup-r": setup_r}
