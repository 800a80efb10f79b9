"""htseq-count's output: no header, a gene and its count on each line, and summary rows last."""

import re
from pathlib import Path

import pandas as pd

from uc_bridge.errors import InputError
from uc_bridge.io.expression.source import Expression, Options
from uc_bridge.io.formats import tool_output as tool
from uc_bridge.io.tables.text import ID_LABELS, key, lines

PER_SAMPLE = True
_SUMMARY = re.compile(r'"?(__)?(no_feature|alignment_not_unique)\b')


def recognises(path: Path) -> bool:
    rows = tool.top_rows(path)
    if not rows or key(rows[0][0]) in ID_LABELS or not rows[0][0]:
        return False
    # `--additional-attr` puts text between the gene and its count.
    if not all(len(r) > 1 and r[-1].isdigit() and not any(map(str.isdigit, r[1:-1])) for r in rows):
        return False
    named = "htseq" in path.name.lower() or rows[0][0].startswith("ENSG")
    return named or any(map(_SUMMARY.match, lines(path)))


def read(path: Path, options: Options) -> Expression:
    cells = tool.read_columns(path, header=False)
    if cells.shape[1] < 2:
        raise InputError(f"{path} has no column of counts. Use it as htseq-count wrote it.")
    genes = pd.DataFrame({"source_id": cells[0].str.strip()})
    counts = tool.amounts(path, cells.iloc[:, -1].rename("count"), whole=True)
    return tool.counted(path, "htseq-count", counts, genes)
