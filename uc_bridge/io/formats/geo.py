"""GEO series matrices, and the platform files that say which gene a probe measures."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import Path

import numpy as np
import pandas as pd

from uc_bridge.errors import InputError, option, some
from uc_bridge.io.expression.source import INTENSITY, Expression, Options
from uc_bridge.io.formats.tool_output import top_rows
from uc_bridge.io.tables.matrices import read_located
from uc_bridge.io.tables.table import Layout, Table, build_table, check_size, clean, split_rows
from uc_bridge.io.tables.text import SYMBOL_LABELS, labelled, lines

_BEGIN, _END = "!series_matrix_table_begin", "!series_matrix_table_end"
_KEPT = ("title", "source_name_ch1", "description")
_SYMBOLS = (*SYMBOL_LABELS[:5], "ilmngene", "geneassignment", "genesymbols", *SYMBOL_LABELS[5:])
_ENTREZ = ("entrezgeneid", "entrezid", "geneid", "locuslinkid", "gene")
# Submitters' prose comes in any encoding, and nobody should have to edit a download.
_STRAY_BYTES = "backslashreplace"
_LOG2 = re.compile(r"(?i)\blog[ _-]?(2|\(?base[ -]2)|base[ -]2 log|\b(gc|f)?-?rma\b|robust multi")
_OTHER_SCALE = re.compile(r"(?i)\blog[ _-]?10|natural log|z[ -]?(score|transform)")
_INTENSITIES = re.compile(r"(?i)\bmas ?5|\bgcos\b|intensit")

Fields = dict[str, list[list[str]]]


def recognises(path: Path) -> bool:
    return any(row[0].startswith(("!Series_", "!Sample_")) for row in top_rows(path, 1))


def read(path: Path, options: Options) -> Expression:
    fields, begin = _fields(path)
    top = list(islice(((n, r) for n, r in split_rows(_unquoted(path), "\t", path) if n > begin), 2))
    if len(top) == 2 and top[1][1][0].startswith(_END):
        files = [name for row in fields["Series_supplementary_file"] for name in row]
        files += [name for row in fields["Sample_supplementary_file_1"] for name in row]
        files = [name.rpartition("/")[2] for name in files if name not in ("", "NONE")]
        raise InputError(
            f"{path} describes {len(top[0][1]) - 1} samples but has no expression table, as is "
            f"usual for sequencing. Download the series' supplementary files ({some(files, 3)}), "
            f"import those, and give this file as {option('clinical', str(path))}."
        )
    end = next((n for n, line in enumerate(_unquoted(path), 1) if line.startswith(_END)), None)
    if end is None or len(top) < 2:
        raise InputError(f"{path} is cut short: it has no line {_END}. Download it again.")
    line, header = top[0]
    check_size(path, end - line, len(header))
    layout = Layout(path, "\t", [cell.strip() for cell in header], line, [], [], end, _STRAY_BYTES)
    matrix = read_located(layout, [0])
    platforms = {name for row in fields["Sample_platform_id"] for name in row if name}
    if options.genes_path and (given := _accession(options.genes_path)) and platforms - {given}:
        raise InputError(
            f"{path} was measured on {some(sorted(platforms))}, and {options.genes_path} describes "
            f"{given}. Give {option('genes')} the file of the series' own platform."
        )
    notes = [f"Read a GEO series matrix from the platform {some(sorted(platforms))}."]
    unit = None
    if all("array" in kind for row in fields["Series_type"] or [[""]] for kind in row):
        unit = _stated_unit(fields, matrix.values)
    if unit and options.unit is None:
        notes.append(f"By the series' account of its data processing, the unit is {unit}.")
    return Expression(
        str(path),
        matrix.values.T,
        matrix.columns,
        pd.DataFrame({"source_id": matrix.rows.cells.iloc[:, 0]}),
        notes,
        unit=unit,
        clinical=_samples(path, fields),
        sample_column="geo_accession",
        probes=True,
    )


def _stated_unit(fields: Fields, values: np.ndarray) -> str | None:
    """The unit that the submitters state for an array, unless the values contradict them."""
    account = " ".join({cell for row in fields["Sample_data_processing"] for cell in row})
    known = values[~np.isnan(values)]
    if not known.size or _OTHER_SCALE.search(account):
        return None
    if _LOG2.search(account):
        # The account may be of a later analysis, and not of the table that was deposited.
        return "log2" if known.max() < 25 and np.median(known) > 2 else None
    is_unlogged = _INTENSITIES.search(account) and known.max() > 100 and np.median(known) > 0
    return INTENSITY if is_unlogged else None


def _unquoted(path: Path) -> Iterator[str]:
    """GEO wraps each cell in quotation marks, and does not escape those inside it."""
    return (line.replace('"', "") for line in lines(path, _STRAY_BYTES))


def _fields(path: Path) -> tuple[Fields, int]:
    """The rows of each `!Series_` and `!Sample_` field, and the line on which the table begins."""
    fields: Fields = defaultdict(list)
    for number, line in enumerate(_unquoted(path), 1):
        if line.startswith(_BEGIN):
            return fields, number
        name, *cells = line.rstrip("\r\n").split("\t")
        fields[name.strip("! ")].append([cell.strip() for cell in cells])
    raise InputError(f"{path} is cut short: it has no line {_BEGIN}. Download it again.")


def read_samples(path: Path) -> Table:
    """A series matrix's samples: `geo_accession`, `title`, and a column for each characteristic."""
    return _samples(path, _fields(path)[0])


def _samples(path: Path, fields: Fields) -> Table:
    accessions = [name for row in fields["Sample_geo_accession"][:1] for name in row if name]
    if not accessions:
        raise InputError(f"{path} has no line !Sample_geo_accession. Download it again.")
    records = [{"geo_accession": name} for name in accessions]
    for name in _KEPT:
        for number, row in enumerate(fields[f"Sample_{name}"], 1):
            for record, cell in zip(records, row, strict=False):
                record[f"{name}_{number}" if number > 1 else name] = cell
    # If a sample lacks a characteristic, its later ones move up a line. So cells are matched by
    # their tag, not by their line.
    for channel in ("ch1", "ch2"):
        for number, row in enumerate(fields[f"Sample_characteristics_{channel}"], 1):
            for record, cell in zip(records, row, strict=False):
                tag, colon, value = cell.partition(": " if ": " in cell else ":")
                tag, value = (tag.strip(), value) if colon else (f"characteristic_{number}", cell)
                while record.get(tag, value.strip()) != value.strip():
                    tag += f"_{channel}"
                if cell:
                    record[tag] = value.strip()
    header = list(dict.fromkeys(tag for record in records for tag in record))
    rows = [[clean(record.get(tag, "")) for tag in header] for record in records]
    return build_table(str(path), header, rows, [], "\t")


def is_platform(path: Path) -> bool:
    """Whether this is a `.annot` file, a SOFT file, or the full table of a platform's page."""
    start = r"\^(Annotation|DATABASE|PLATFORM|SERIES)|#ID ="
    return any(re.match(start, row[0]) for row in top_rows(path, 1))


def _accession(path: Path) -> str | None:
    if is_platform(path):
        for line in takewhile(lambda line: line[0] in "^!#\r\n", _unquoted(path)):
            if found := re.match(r"(?:\^PLATFORM|!Annotation_platform) = (GPL\d+)", line):
                return found[1]
    return None


def read_platform(path: Path) -> Table:
    """A platform's `probe`, `symbol` and `entrez`. Several genes are joined by `///`."""
    table = takewhile(lambda line: not line.startswith("!platform_table_end"), _unquoted(path))
    rows = (line.rstrip("\r\n").split("\t") for line in table if line.strip()[:1] not in "^!#")
    header = [name.strip() for name in next(rows, [])]
    symbols, entrez = labelled(header, _SYMBOLS)[:1], labelled(header, _ENTREZ)[:1]
    if not (symbols or entrez):
        raise InputError(
            f"{path} has no gene symbols or Entrez IDs among its columns {some(header, 20)}. Use "
            "the platform's .annot file, or a table with the columns 'probe' and 'symbol'."
        )
    positions = [0, *map(header.index, symbols + entrez)]
    body = [[_genes(row[at]) if at < len(row) else "" for at in positions] for row in rows]
    names = ["probe"]
    if symbols:
        names.append("symbol")
    if entrez:
        names.append("entrez")
    note = f"Read the platform's {some(symbols + entrez)}."
    return replace(build_table(str(path), names, body, [note], "\t"), mark=".")


def _genes(cell: str) -> str:
    if "//" not in cell:
        return clean(cell)
    # Affymetrix's gene_assignment is `accession // symbol // ... /// accession // symbol // ...`.
    entries = (entry.split("//") for entry in cell.split("///"))
    symbols = (entry[1] if len(entry) > 1 else entry[0] for entry in entries)
    genes = dict.fromkeys(symbol.strip() for symbol in symbols)
    return "///".join(gene for gene in genes if gene not in ("", "---"))
