"""GDC's STAR counts. The unstranded column is read, as GDC does for its own TPM."""

from pathlib import Path

import pandas as pd

from uc_bridge.io.expression.source import Expression, Options
from uc_bridge.io.formats import tool_output as tool
from uc_bridge.io.tables.text import SUMMARY

PER_SAMPLE = True


def recognises(path: Path) -> bool:
    return tool.has_header(path, ("gene_id", "gene_name", "unstranded", "tpm_unstranded"))


def read(path: Path, options: Options) -> Expression:
    cells = tool.read_columns(path)
    ids, symbols = tool.column(cells, "gene_id"), tool.column(cells, "gene_name")
    genes = pd.DataFrame({"source_id": ids, "symbol": symbols.where(symbols != "")})
    counts = tool.amounts(path, tool.column(cells, "unstranded"), whole=True)
    tpm = tool.column(cells, "tpm_unstranded").mask(ids.str.fullmatch(SUMMARY), "0")
    program = "GDC's STAR workflow (unstranded)"
    return tool.counted(path, program, counts, genes, tpm=tool.amounts(path, tpm))
