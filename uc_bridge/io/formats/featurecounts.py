"""featureCounts' table, whose samples are named by the paths of their alignments."""

from dataclasses import replace
from pathlib import Path

from uc_bridge.io.expression.source import Expression, Options
from uc_bridge.io.expression.table import read_delimited
from uc_bridge.io.formats import tool_output as tool

PER_SAMPLE = True


def recognises(path: Path) -> bool:
    return tool.has_header(path, ("Geneid", "Chr", "Start", "End", "Strand", "Length"))


def read(path: Path, options: Options) -> Expression:
    table = read_delimited(path, options)
    if (table.values < 0).any() or (table.values % 1 != 0).any():
        return table  # The counts were changed, or shared out, so their unit is checked.
    notes = ["Read the output of featureCounts.", *table.notes]
    return replace(table, notes=notes, unit="counts", unit_is_fixed=True)
