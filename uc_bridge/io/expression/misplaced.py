"""Tables that are given as expression by mistake. Some have enough numbers to pass for it."""

import re
from pathlib import Path

from uc_bridge.errors import InputError, option
from uc_bridge.genes.recognition import is_gene
from uc_bridge.io.clinical.readings import is_clinical_name
from uc_bridge.io.formats.tool_output import top_rows
from uc_bridge.io.tables.text import ID_LABELS, key

_TRANSCRIPTS = {"txname", "tx", "txid", "transcript", "transcriptid", "targetid"}


def refuse_misplaced(path: Path) -> None:
    """Say what a text file is and where it goes, if its header shows that it is not expression."""
    rows = [row for row in top_rows(path, 10) if not row[0].startswith("#")]
    rows = [re.split(r"[\t,;]", "\t".join(row)) for row in rows]
    below = (
        [] if path.name.startswith("data_clinical") else [c for row in rows[1:] for c in row[:40]]
    )
    if rows and (verdict := _verdict(rows[0], below)):
        raise InputError(f"{path} is {verdict}")


def _verdict(header: list[str], below: list[str]) -> str | None:
    keys = set(map(key, header))
    if {"tumorsamplebarcode", "variantclassification"} <= keys:
        return (
            "a MAF file of mutations, not expression. Give it to `uc-bridge import --mutations`, "
            "or to `ucb.io.add_mutations`."
        )
    if {"fileid", "filename", "sampleid"} <= keys:
        return (
            "GDC's sample sheet. Give the count files or their folder, and it as "
            f"{option('sample_sheet')}."
        )
    if keys & _TRANSCRIPTS and keys <= _TRANSCRIPTS | ID_LABELS | {""}:
        return (
            f"a transcript-to-gene map. Give the quantifier's files, and it as {option('genes')}."
        )
    if header[0] == "N_unmapped" and len(header) == 4:
        return (
            "STAR's ReadsPerGene table, with three counts of one sample. Gather the column that "
            "suits your libraries' strandedness into a table with a column for each sample."
        )
    others = [name.strip(' "') for name in header if key(name) not in ID_LABELS | {""}]
    has_genes = any(is_gene(cell.strip(' "')) for cell in (*others, *below))
    is_clinical = sum(map(is_clinical_name, others)) >= max(2, len(others) / 2)
    if not has_genes and (is_clinical or "PATIENT_ID" in header):
        return f"a clinical table. Give the expression first, and it as {option('clinical')}."
    return None
