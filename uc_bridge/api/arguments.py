"""Checking what the top-level functions are given."""

import os
import warnings
from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any, TypeAlias

from anndata import AnnData

from uc_bridge import io
from uc_bridge.cohort import check, info, set_info
from uc_bridge.errors import InputError
from uc_bridge.pp.origins import mark_public_patients
from uc_bridge.pp.patients import settle_patients

CohortSource: TypeAlias = AnnData | str | Path


def whole(name: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}. Give a whole number, {least} or more.")
    return int(value)


def check_coverage(min_coverage: float) -> None:
    if not 0 <= min_coverage <= 1:
        raise InputError(f"min_coverage is {min_coverage}. Give a share from 0 to 1, such as 0.8.")


def check_not_an_input(output: Path, sources: Iterable[Any]) -> None:
    for source in sources:
        is_file = isinstance(source, str | os.PathLike) and Path(source).is_file()
        if is_file and output.exists() and output.samefile(source):
            raise InputError(f"The output would replace its input, {source}. Choose another name.")


def load(source: CohortSource, output: str | Path | None = None) -> AnnData:
    """A checked cohort that says who its patients are. The caller's own is not changed.

    It must not be the file that results in `output` would replace.
    """
    if isinstance(source, str | Path):
        if output is not None and Path(source).resolve() == Path(output, "cohort.h5ad").resolve():
            raise InputError(
                f"The results would replace their input, {source}. Choose another folder."
            )
        loaded = io.load_cohort(source)
        record = info(loaded)
        set_info(loaded, replace(record, sources=record.sources | {"cohort": Path(source).name}))
    else:
        loaded = source
    check(loaded)
    settled = settle_patients(loaded)
    for line in info(settled).log[len(info(loaded).log) :]:
        warnings.warn(f"Cohort '{info(settled).name}': {line}", stacklevel=3)
    return mark_public_patients(settled)
