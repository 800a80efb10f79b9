"""Finding the files of single samples in a folder."""

import glob
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from uc_bridge.errors import InputError, some
from uc_bridge.io.formats.tool_output import ending

_Format = TypeVar("_Format")
_PLAIN_ENDINGS = ("", ".txt", ".tsv", ".tab")


def sample_files(
    folder: Path, format_of: Callable[[Path], _Format | None], notes: list[str]
) -> dict[Path, _Format]:
    """Each sample's file at any depth, with its format.

    `format_of` gives None for a file that is not one sample's. If such a file is named like the
    samples' files, it is refused or noted, so that no sample is lost silently.
    """
    # Unlike Path.rglob, this follows the links that workflow managers leave, and skips dot files.
    names = sorted(glob.glob("**", root_dir=folder, recursive=True))  # noqa: PTH207
    formats = {path: format_of(path) for name in names if not (path := folder / name).is_dir()}
    found = {path: kind for path, kind in formats.items() if kind is not None}
    endings = set(map(ending, found))
    strays = [path for path in formats if path not in found and ending(path) in endings]
    if broken := [p for p in strays if ending(p) not in _PLAIN_ENDINGS or _is_empty(p)]:
        raise InputError(
            f"{some(map(str, broken), 3)} is named like the samples' files in {folder}, but is "
            "empty, damaged or of another kind. Make it again, or move it away."
        )
    if strays:
        shown = some((str(path.relative_to(folder)) for path in strays), 10)
        notes.append(f"Passed over files that hold no sample's counts: {shown}.")
    return {p: m for p, m in found.items() if not any(twin in found for twin in _preferred(p))}


def _is_empty(path: Path) -> bool:
    return bool(ending(path)) and not (path.exists() and path.stat().st_size)


def _preferred(path: Path) -> list[Path]:
    """The files to read instead of this one, if they exist. A program may write a sample twice."""
    names = (
        path.name.replace(".isoforms.results", ".genes.results"),
        path.name.replace("quant.genes.sf", "quant.sf"),
        path.name.removesuffix(".gz"),
    )
    return [path.with_name(name) for name in names if name != path.name]
