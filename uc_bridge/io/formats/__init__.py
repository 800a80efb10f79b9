"""Expression formats, one a module.

A module here that defines `recognises(path) -> bool` and `read(path, options) -> Expression` is
found by itself. What none of them recognises is read as a delimited table. One that sets
`PER_SAMPLE` has a file for each sample, and those of a folder or list are gathered.
"""

import importlib
import os
import pkgutil
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TypeAlias

import pandas as pd
from anndata import AnnData

from uc_bridge.errors import InputError, some
from uc_bridge.io.expression.misplaced import refuse_misplaced
from uc_bridge.io.expression.orientation import oriented
from uc_bridge.io.expression.source import Expression, Options
from uc_bridge.io.expression.table import read_delimited
from uc_bridge.io.formats.anndata_file import from_anndata
from uc_bridge.io.formats.folders import sample_files
from uc_bridge.io.formats.gather import find_sample_sheet, gather
from uc_bridge.io.tables.archives import is_archive, unpacked
from uc_bridge.io.tables.table import Source
from uc_bridge.io.tables.workbooks import split_part

ExpressionSource: TypeAlias = Source | AnnData | Sequence[str | os.PathLike[str]]


def read_expression(source: ExpressionSource, options: Options) -> Expression | AnnData:
    """Read expression with the reader that its format needs. A saved cohort comes back whole."""
    found = _read(source, options)
    return found if isinstance(found, AnnData) else oriented(found, options)


def _read(source: ExpressionSource, options: Options) -> Expression | AnnData:
    if isinstance(source, pd.DataFrame):
        return read_delimited(source, options)
    if isinstance(source, AnnData):
        return from_anndata(source, "The AnnData", None, options)
    paths = paths_of(source)
    if not paths:
        raise InputError("The list of expression files is empty. Check the pattern that made it.")
    for path in paths:
        if not split_part(path)[0].exists():
            raise InputError(f"Cannot read {path}: No such file or directory. Check the path.")
    if len(paths) > 1:
        return _read_samples(paths, options)
    return (_read_archive if is_archive(paths[0]) else _read_one)(paths[0], options)


def _read_one(path: Path, options: Options) -> Expression | AnnData:
    module = _format_of(path)
    if module is None and not path.is_dir():
        refuse_misplaced(path)
        return read_delimited(path, options)
    if module is not None and not hasattr(module, "PER_SAMPLE"):
        return module.read(path, options)
    return _read_samples([path], options)


def _read_archive(archive: Path, options: Options) -> Expression | AnnData:
    with unpacked(archive) as content:
        source = _read_one(content, replace(options, archive=archive))
    if isinstance(source, AnnData):
        return source
    clinical = source.clinical and replace(source.clinical, label=str(archive))
    return replace(source, label=str(archive), clinical=clinical, files=())


def paths_of(source: ExpressionSource | None) -> list[Path]:
    if source is None or isinstance(source, pd.DataFrame | AnnData):
        return []
    return [Path(source)] if isinstance(source, str | os.PathLike) else list(map(Path, source))


@cache
def _formats() -> list[ModuleType]:
    names = (f"{__name__}.{found.name}" for found in pkgutil.iter_modules(__path__))
    return [m for m in map(importlib.import_module, names) if hasattr(m, "recognises")]


def _format_of(path: Path) -> ModuleType | None:
    return next((module for module in _formats() if module.recognises(path)), None)


def _read_samples(paths: list[Path], options: Options) -> Expression:
    files: dict[Path, ModuleType] = {}
    notes: list[str] = []
    for path in paths:
        if path.is_dir():
            found = sample_files(path, _format_of, notes)
        else:
            module = _format_of(path)
            found = {path: module} if module and hasattr(module, "PER_SAMPLE") else {}
        if not found:
            raise InputError(
                f"{path} holds no output of kallisto, salmon, RSEM, featureCounts, htseq-count, "
                "GDC or NanoString. Only those are gathered: give any other table by itself."
            )
        files |= found
    first, module = next(iter(files.items()))
    if others := [str(path) for path in files if files[path] is not module]:
        raise InputError(
            f"{first} is from another program than {some(others, 3)}. Their numbers cannot be "
            "compared, so import each program's files by themselves."
        )
    label = str(paths[0]) + f" and {len(paths) - 1} more" * (len(paths) > 1)
    # GDC's portal saves the sheet beside the download, in which each file has its own folder.
    places = [Path(os.path.commonpath([path.absolute() for path in paths]))]
    places += [options.archive] if options.archive else []
    sheet = options.sample_sheet or find_sample_sheet(places, list(files))
    source = gather(label, list(files), lambda file: module.read(file, options), sheet)
    return replace(source, notes=source.notes + notes)
