"""NanoString's RCC files, one for each lane."""

import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from uc_bridge.errors import InputError
from uc_bridge.io.expression.probes import gene_probes
from uc_bridge.io.expression.source import Expression, Options
from uc_bridge.io.formats import tool_output as tool
from uc_bridge.io.tables.layout import split_rows
from uc_bridge.io.tables.text import lines

PER_SAMPLE = True
_ATTRIBUTES = {
    "rcc_id": ("Sample_Attributes", "ID"),
    "rcc_cartridge": ("Lane_Attributes", "CartridgeID"),
    "rcc_fov_counted": ("Lane_Attributes", "FovCounted"),
    "rcc_binding_density": ("Lane_Attributes", "BindingDensity"),
}
_COLUMNS = ["CodeClass", "Name", "Count"]


def recognises(path: Path) -> bool:
    return any(row[0].startswith("<Header>") for row in tool.top_rows(path, 1))


def read(path: Path, options: Options) -> Expression:
    sections = _sections(path)
    header, *rows = sections.get("Code_Summary") or [[]]
    if not rows or not set(_COLUMNS) <= set(header):
        raise InputError(f"{path} is cut short, or has no <Code_Summary> of counts. Copy it again.")
    cells = pd.DataFrame([dict(zip(header, row, strict=False)) for row in rows]).fillna("")
    counts = tool.amounts(path, cells["Count"], whole=True)
    source = tool.counted(
        path, "NanoString's nCounter", counts, pd.DataFrame({"source_id": cells["Name"]})
    )
    attributes = {
        name: row[1]
        for name, (section, field) in _ATTRIBUTES.items()
        for row in sections.get(section, [])
        if row[0] == field and len(row) > 1
    }
    return gene_probes(replace(source, beside=pd.DataFrame([attributes])), cells["CodeClass"])


def _sections(path: Path) -> dict[str, list[list[str]]]:
    """The rows of each section that is closed."""
    sections, rows = {}, list[list[str]]()
    for _, row in split_rows(lines(path), ",", path, strict=False):
        if not (tag := re.fullmatch(r"<(/?)(\w+)>", row[0].strip())):
            rows.append([cell.strip() for cell in row])
            continue
        if tag[1]:
            sections[tag[2]] = rows
        rows = []
    return sections
