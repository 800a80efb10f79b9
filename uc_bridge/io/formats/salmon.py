"""salmon's `quant.sf`, or `quant.genes.sf`, which is already summed to genes."""

from dataclasses import replace
from pathlib import Path

from uc_bridge.io.expression.source import Expression, Options
from uc_bridge.io.formats.tool_output import has_header, read_transcripts

PER_SAMPLE = True
_COLUMNS = ("Name", "NumReads", "TPM", "EffectiveLength")


def recognises(path: Path) -> bool:
    return has_header(path, _COLUMNS)


def read(path: Path, options: Options) -> Expression:
    source = read_transcripts(path, "salmon", _COLUMNS)
    if "quant.genes.sf" not in path.name or source.transcript_lengths is None:
        return source
    genes = source.genes.assign(length=source.transcript_lengths[0])
    return replace(source, genes=genes, transcript_lengths=None)
