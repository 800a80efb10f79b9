"""nf-core/rnaseq's results: a folder such as `star_salmon`, or one of its merged tables."""

import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from uc_bridge.errors import InputError
from uc_bridge.io.expression.source import Expression, Options
from uc_bridge.io.expression.table import read_delimited
from uc_bridge.io.expression.transcripts import to_genes
from uc_bridge.io.formats import salmon
from uc_bridge.io.formats.gather import gather
from uc_bridge.io.tables.layout import find_layout
from uc_bridge.io.tables.table import read_table

_COUNTS = re.compile(r"\w+\.merged\.gene_counts\.tsv(\.gz)?")
_QUANTIFIERS = ("star_salmon", "star_rsem", "salmon", "kallisto")


def _folder(path: Path) -> Path:
    """That of the first quantifier with results."""
    folders = [path / name for name in _QUANTIFIERS if (path / name).is_dir()]
    return next((f for f in folders if _counts_in(f) or any(f.glob("*tx2gene.tsv"))), path)


def _counts_in(folder: Path) -> list[Path]:
    return [file for file in sorted(folder.iterdir()) if _COUNTS.fullmatch(file.name)]


def _merged(path: Path) -> list[Path]:
    if path.is_dir():
        return _counts_in(_folder(path))
    return [path] if _COUNTS.fullmatch(path.name) else []


def _quantified(path: Path) -> tuple[list[Path], list[Path]]:
    folder = _folder(path)
    return sorted(folder.glob("*/quant.sf")), sorted(folder.glob("*tx2gene.tsv"))


def recognises(path: Path) -> bool:
    return bool(_merged(path)) or (path.is_dir() and all(_quantified(path)))


def read(path: Path, options: Options) -> Expression:
    files, maps = _quantified(path) if path.is_dir() else ([], [])
    merged = _merged(path)
    if merged and not (files and options.genes):
        return _read_merged(merged[0], options)
    # The folder also holds featureCounts' tables of biotypes, which are no genes.
    source = gather(str(path), files, lambda file: salmon.read(file, options), None)
    if options.genes:
        return source
    source = replace(source, notes=[*source.notes, f"Took the genes from {maps[0].name}."])
    return to_genes(source, read_table(maps[0]))


def _read_merged(file: Path, options: Options) -> Expression:
    """The counts, with the TPM and lengths of the tables beside them."""
    # The format says that every column of numbers is a sample, whatever its name.
    options = replace(options, keep=options.keep | set(find_layout(file).header))
    source = read_delimited(file, options)
    source = replace(source, unit="counts", unit_is_fixed=True, files=(file,))
    read = [file.name]
    for measure in ("gene_tpm", "gene_lengths"):
        if not (other := file.with_name(file.name.replace("gene_counts", measure))).is_file():
            continue
        table = read_delimited(other, options)
        rows, columns = pd.Index(table.samples), table.genes["source_id"]
        if not (
            rows.equals(pd.Index(source.samples)) and columns.equals(source.genes["source_id"])
        ):
            raise InputError(
                f"{file} and {other.name} list different samples or genes. Use the tables of one "
                "run as it wrote them, or move the second away."
            )
        if measure == "gene_tpm":
            source = replace(source, tpm=table.values)
        else:
            lengths = table.values.mean(axis=0)
            source = replace(
                source, genes=source.genes.assign(length=pd.Series(lengths).where(lengths > 0))
            )
        read.append(other.name)
    return replace(
        source,
        notes=[
            f"Read nf-core's {', '.join(read)} in {file.absolute().parent.name}.",
            *source.notes,
        ],
    )
