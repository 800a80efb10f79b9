"""TCGA barcodes: `TCGA-2F-A9KO` is a patient, `-01A` a sample and vial, the rest an aliquot."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from uc_bridge.errors import InputError, option, some
from uc_bridge.io.expression.source import Expression
from uc_bridge.io.tables.table import Table
from uc_bridge.pp.units import sample_totals

_JOIN_COLUMN = "tcga_barcode"

_BARCODE = re.compile(r"TCGA-\w{2}-\w{4}(-\d\d[A-Z]?(-\w+)*)?")
_RENAMED = re.compile(r"(?i)TCGA[-._]\w{2}[-._]\w{4}[-._]\d")
_PATIENT, _SAMPLE_TYPE = slice(12), slice(13, 15)
FIRST_NORMAL = "10"  # 01 to 09 are tumours; 10 and up are normal tissue and controls.


def barcode(sample: str) -> str | None:
    """The barcode as TCGA spells it, if this is one."""
    standard = re.sub(r"[._]", "-", sample.upper())
    return standard if _BARCODE.fullmatch(standard) else None


def are_barcodes(ids: Iterable[str]) -> bool:
    found = [barcode(name) is not None for name in ids]
    return 2 * sum(found) > len(found)


def parts(sample: str) -> tuple[str, str]:
    """A barcode's patient and sample type, or empty text. DNA and RNA differ after these."""
    code = barcode(sample) or ""
    return code[_PATIENT], code[_SAMPLE_TYPE]


def one_tumour_each(source: Expression, log: list[str]) -> Expression:
    """Drop normals, and keep each patient's first tumour: primary before others, vial A before B.

    Between files with the same barcode, the one with more reads is kept.
    """
    depth = sample_totals(source.values)
    codes = {at: code for at, name in enumerate(source.samples) if (code := barcode(name))}
    bare = Counter(code for code in codes.values() if not code[_SAMPLE_TYPE])
    # R and pandas add a number to a name that repeats.
    bare.update(barcode(name[:-2]) or "" for name in source.samples if _RENAMED.fullmatch(name))
    if repeated := [code for code, count in bare.items() if count > 1]:
        raise InputError(
            f"{source.label} repeats {some(repeated)}, and a patient's barcode does not tell "
            "tumour from normal tissue. Name the samples by at least 15 characters of theirs."
        )
    normals = [at for at, code in codes.items() if code[_SAMPLE_TYPE] >= FIRST_NORMAL]
    first: dict[str, int] = {}
    further = []
    for at in sorted(
        codes.keys() - normals, key=lambda at: (depth[at] == 0, codes[at], -depth[at])
    ):
        if first.setdefault(codes[at][_PATIENT], at) != at:
            further.append(at)
    keeping = option("all_samples", True)
    if not first:
        raise InputError(f"{source.label} holds no TCGA tumours. Give {keeping} for normals.")
    for what, dropped in (("normal samples", normals), ("further tumours of a patient", further)):
        if dropped:
            shown = some(sorted(source.samples[at] for at in dropped))
            log.append(f"Dropped {len(dropped)} TCGA {what} ({keeping} keeps them): {shown}.")
    keep = np.ones(len(source.samples), dtype=bool)
    keep[normals + further] = False
    return source.subset(samples=keep)


def align(table: Table, samples: list[str], column: str | None) -> tuple[Table, str | None]:
    """Add a column of the samples' barcodes to a table whose own are longer or shorter.

    Returns the table and its new column, or the table and `column` if there is nothing to add.
    """
    joins = {
        name: _rows_for(samples, table.cells[name].tolist())
        for name in ([column] if column else table.cells)
        if are_barcodes(filter(None, table.cells[name]))
    }
    if not joins:
        return table, column
    best = max(joins, key=lambda name: (len(joins[name]), table.cells[name].str.len().max()))
    given = table.cells[best].tolist()
    pairs = [(sample, row) for sample, rows in joins[best].items() for row in rows]
    if all(barcode(given[row]) == barcode(sample) for sample, row in pairs):
        return table, best
    joined = {row for _, row in pairs}
    known = set(samples)
    pairs += [(id_, row) for row, id_ in enumerate(given) if row not in joined and id_ not in known]
    cells = table.cells.iloc[[row for _, row in pairs]].reset_index(drop=True)
    cells[_JOIN_COLUMN] = [sample for sample, _ in pairs]
    notes = [*table.notes, f"Matched TCGA barcodes to the clinical column '{best}'."]
    return replace(table, cells=cells, notes=notes), _JOIN_COLUMN


def _rows_for(samples: list[str], given: list[str]) -> dict[str, list[int]]:
    """For each sample, the rows with the nearest shorter form of its barcode, or else a longer."""
    by_patient: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row, cell in enumerate(given):
        if code := barcode(cell):
            by_patient[code[_PATIENT]][code].append(row)
    found = {}
    for sample in samples:
        if ours := barcode(sample):
            theirs = by_patient[ours[_PATIENT]]
            shorter = [code for code in theirs if ours.startswith(code)]
            longer = [
                code
                for code in theirs
                if code.startswith(ours)
                and (ours[_SAMPLE_TYPE] or code[_SAMPLE_TYPE] < FIRST_NORMAL)
            ]
            if shorter or longer:
                found[sample] = theirs[max(shorter) if shorter else min(longer)]
        elif sample in given:
            found[sample] = [row for row, cell in enumerate(given) if cell == sample]
    return found
