"""A table in Parquet."""

from dataclasses import replace
from pathlib import Path

from uc_bridge.io.expression.source import Expression, Options
from uc_bridge.io.expression.table import read_delimited
from uc_bridge.io.tables.table import is_parquet, read_parquet


def recognises(path: Path) -> bool:
    return is_parquet(path)


def read(path: Path, options: Options) -> Expression:
    return replace(read_delimited(read_parquet(path), options), label=str(path))
