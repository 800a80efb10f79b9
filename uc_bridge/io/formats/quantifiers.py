"""The output of programs that quantify expression, most of which write a file for each sample.

Each has a function that recognises its files and one that reads them.
"""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from uc_bridge.errors import InputError
from uc_bridge.io.expression.genes import to_genes
from uc_bridge.io.expression.source import Expression, Options, gene_probes
from uc_bridge.io.expression.table import read_delimited
from uc_bridge.io.formats.tool_output import (
    amounts,
    column,
    counted,
    gather,
    has_header,
    read_columns,
    read_transcripts,
    top_rows,
)
from uc_bridge.io.tables.table import find_layout, read_table, split_rows
from uc_bridge.io.tables.text import ID_LABELS, SUMMARY, key, lines

_HTSEQ_SUMMARY = re.compile(r'"?(__)?(no_feature|alignment_not_unique)\b')

_KALLISTO_COLUMNS = ("target_id", "est_counts", "tpm", "eff_length")

_RSEM_MEASURES = ("expected_count", "TPM", "effective_length")

_SALMON_COLUMNS = ("Name", "NumReads", "TPM", "EffectiveLength")

_RCC_ATTRIBUTES = {
    "rcc_id": ("Sample_Attributes", "ID"),
    "rcc_cartridge": ("Lane_Attributes", "CartridgeID"),
    "rcc_fov_counted": ("Lane_Attributes", "FovCounted"),
    "rcc_binding_density": ("Lane_Attributes", "BindingDensity"),
}
_RCC_COLUMNS = ["CodeClass", "Name", "Count"]

_NFCORE_COUNTS = re.compile(r"\w+\.merged\.gene_counts\.tsv(\.gz)?")
_NFCORE_QUANTIFIERS = ("star_salmon", "star_rsem", "salmon", "kallisto")


def is_featurecounts(path: Path) -> bool:
    return has_header(path, ("Geneid", "Chr", "Start", "End", "Strand", "Length"))


def read_featurecounts(path: Path, options: Options) -> Expression:
    """featureCounts' table, whose samples are named by the paths of their alignments."""
    table = read_delimited(path, options)
    if (table.values < 0).any() or (table.values % 1 != 0).any():
        return table  # Transformed or fractional counts: the unit still has to be checked.
    notes = ["Read the output of featureCounts.", *table.notes]
    return replace(table, notes=notes, unit="counts", unit_is_fixed=True)


def is_gdc_star(path: Path) -> bool:
    return has_header(path, ("gene_id", "gene_name", "unstranded", "tpm_unstranded"))


def read_gdc_star(path: Path, options: Options) -> Expression:
    """GDC's STAR counts. The unstranded column is read, as GDC does for its own TPM."""
    cells = read_columns(path)
    ids, symbols = column(cells, "gene_id"), column(cells, "gene_name")
    genes = pd.DataFrame({"source_id": ids, "symbol": symbols.where(symbols != "")})
    counts = amounts(path, column(cells, "unstranded"), whole=True)
    tpm = column(cells, "tpm_unstranded").mask(ids.str.fullmatch(SUMMARY), "0")
    program = "GDC's STAR workflow (unstranded)"
    return counted(path, program, counts, genes, tpm=amounts(path, tpm))


def is_htseq(path: Path) -> bool:
    rows = top_rows(path)
    if not rows or key(rows[0][0]) in ID_LABELS or not rows[0][0]:
        return False
    # `--additional-attr` puts text between the gene and its count.
    if not all(len(r) > 1 and r[-1].isdigit() and not any(map(str.isdigit, r[1:-1])) for r in rows):
        return False
    named = "htseq" in path.name.lower() or rows[0][0].startswith("ENSG")
    return named or any(map(_HTSEQ_SUMMARY.match, lines(path)))


def read_htseq(path: Path, options: Options) -> Expression:
    """htseq-count's output: no header, a gene and its count on each line, and summary rows last."""
    cells = read_columns(path, header=False)
    if cells.shape[1] < 2:
        raise InputError(f"{path} has no column of counts. Use it as htseq-count wrote it.")
    genes = pd.DataFrame({"source_id": cells[0].str.strip()})
    counts = amounts(path, cells.iloc[:, -1].rename("count"), whole=True)
    return counted(path, "htseq-count", counts, genes)


def is_kallisto(path: Path) -> bool:
    return has_header(path, _KALLISTO_COLUMNS)


def read_kallisto(path: Path, options: Options) -> Expression:
    """kallisto's `abundance.tsv`."""
    return read_transcripts(path, "kallisto", _KALLISTO_COLUMNS)


def is_rsem(path: Path) -> bool:
    return has_header(path, ("gene_id", *_RSEM_MEASURES))


def read_rsem(path: Path, options: Options) -> Expression:
    """RSEM's `.genes.results` and `.isoforms.results`."""
    if has_header(path, ["transcript_id"]):
        return read_transcripts(path, "RSEM", ("transcript_id", *_RSEM_MEASURES))
    cells = read_columns(path)
    counts, tpm, (length,) = (amounts(path, column(cells, name)) for name in _RSEM_MEASURES)
    ids = column(cells, "gene_id")
    genes = pd.DataFrame({"source_id": ids, "length": np.where(length > 0, length, np.nan)})
    return counted(path, "RSEM", counts, genes, tpm=tpm)


def is_salmon(path: Path) -> bool:
    return has_header(path, _SALMON_COLUMNS)


def read_salmon(path: Path, options: Options) -> Expression:
    """salmon's `quant.sf`, or `quant.genes.sf`, which is already summed to genes."""
    source = read_transcripts(path, "salmon", _SALMON_COLUMNS)
    if "quant.genes.sf" not in path.name or source.transcript_lengths is None:
        return source
    genes = source.genes.assign(length=source.transcript_lengths[0])
    return replace(source, genes=genes, transcript_lengths=None)


def is_nanostring(path: Path) -> bool:
    return any(row[0].startswith("<Header>") for row in top_rows(path, 1))


def read_nanostring(path: Path, options: Options) -> Expression:
    """NanoString's RCC files, one for each lane."""
    sections = _rcc_sections(path)
    header, *rows = sections.get("Code_Summary") or [[]]
    if not rows or not set(_RCC_COLUMNS) <= set(header):
        raise InputError(f"{path} is cut short, or has no <Code_Summary> of counts. Copy it again.")
    cells = pd.DataFrame([dict(zip(header, row, strict=False)) for row in rows]).fillna("")
    counts = amounts(path, cells["Count"], whole=True)
    source = counted(
        path, "NanoString's nCounter", counts, pd.DataFrame({"source_id": cells["Name"]})
    )
    attributes = {
        name: row[1]
        for name, (section, field) in _RCC_ATTRIBUTES.items()
        for row in sections.get(section, [])
        if row[0] == field and len(row) > 1
    }
    return gene_probes(replace(source, sample_data=pd.DataFrame([attributes])), cells["CodeClass"])


def _rcc_sections(path: Path) -> dict[str, list[list[str]]]:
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


def _nfcore_folder(path: Path) -> Path:
    """The subfolder of the first quantifier that has results, or else `path` itself."""
    folders = [path / name for name in _NFCORE_QUANTIFIERS if (path / name).is_dir()]
    return next((f for f in folders if _count_tables_in(f) or any(f.glob("*tx2gene.tsv"))), path)


def _count_tables_in(folder: Path) -> list[Path]:
    return [file for file in sorted(folder.iterdir()) if _NFCORE_COUNTS.fullmatch(file.name)]


def _merged_tables(path: Path) -> list[Path]:
    if path.is_dir():
        return _count_tables_in(_nfcore_folder(path))
    return [path] if _NFCORE_COUNTS.fullmatch(path.name) else []


def _salmon_files_and_maps(path: Path) -> tuple[list[Path], list[Path]]:
    folder = _nfcore_folder(path)
    return sorted(folder.glob("*/quant.sf")), sorted(folder.glob("*tx2gene.tsv"))


def is_nfcore(path: Path) -> bool:
    return bool(_merged_tables(path)) or (path.is_dir() and all(_salmon_files_and_maps(path)))


def read_nfcore(path: Path, options: Options) -> Expression:
    """nf-core/rnaseq's results: a folder such as `star_salmon`, or one of its merged tables."""
    files, maps = _salmon_files_and_maps(path) if path.is_dir() else ([], [])
    merged = _merged_tables(path)
    if merged and not (files and options.genes):
        return _read_merged_tables(merged[0], options)
    # The folder also holds featureCounts' tables of biotypes, which are no genes.
    source = gather(str(path), files, lambda file: read_salmon(file, options), None)
    if options.genes:
        return source
    source = replace(source, notes=[*source.notes, f"Took the genes from {maps[0].name}."])
    return to_genes(source, read_table(maps[0]))


def _read_merged_tables(file: Path, options: Options) -> Expression:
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
