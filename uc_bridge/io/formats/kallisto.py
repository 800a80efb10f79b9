"""kallisto's `abundance.tsv`."""

from pathlib import Path

from uc_bridge.io.expression.source import Expression, Options
from uc_bridge.io.formats.tool_output import has_header, read_transcripts

PER_SAMPLE = True
_COLUMNS = ("target_id", "est_counts", "tpm", "eff_length")


def recognises(path: Path) -> bool:
    return has_header(path, _COLUMNS)


def read(path: Path, options: Options) -> Expression:
    return read_transcripts(path, "kallisto", _COLUMNS)
