"""RSEM's `.genes.results` and `.isoforms.results`."""

from pathlib import Path

import numpy as np
import pandas as pd

from uc_bridge.io.expression.source import Expression, Options
from uc_bridge.io.formats import tool_output as tool

PER_SAMPLE = True
_MEASURES = ("expected_count", "TPM", "effective_length")


def recognises(path: Path) -> bool:
    return tool.has_header(path, ("gene_id", *_MEASURES))


def read(path: Path, options: Options) -> Expression:
    if tool.has_header(path, ["transcript_id"]):
        return tool.read_transcripts(path, "RSEM", ("transcript_id", *_MEASURES))
    cells = tool.read_columns(path)
    counts, tpm, (length,) = (tool.amounts(path, tool.column(cells, name)) for name in _MEASURES)
    ids = tool.column(cells, "gene_id")
    genes = pd.DataFrame({"source_id": ids, "length": np.where(length > 0, length, np.nan)})
    return tool.counted(path, "RSEM", counts, genes, tpm=tpm)
