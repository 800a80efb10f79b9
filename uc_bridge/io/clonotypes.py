"""Clonotype tables, as MiXCR and TRUST4 write them or in the AIRR rearrangement format."""

import glob
import os
import re
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from uc_bridge.errors import InputError, option, some
from uc_bridge.io.tables.table import Source, Table, read_table
from uc_bridge.io.tables.text import SUMMARY, key, labelled, lines

Sources = Source | Iterable[str | os.PathLike[str]] | Mapping[str, Source | Iterable[Source]]

_COLUMNS = ["sample", "locus", "cdr3", "v", "j", "c", "productive", "reads"]
# Column names as `key` gives them, best first.
_CDR3 = ("nseqcdr3", "nseqimputedcdr3", "junction", "cdr3nt", "cdr3dna", "cdr3")
_AMINO_ACIDS = ("aaseqcdr3", "aaseqimputedcdr3", "junctionaa", "cdr3aa", "cdr3aminoacids")
_COUNT = (
    *("readcount", "clonecount", "duplicatecount", "consensuscount", "umicount", "count"),
    *("uniquemoleculecount", "uniqueumicount", "uniquetagcountumi"),
)
_SEGMENT = ("{}call", "best{}hit", "best{}gene", "all{}hitswithscore", "all{}hits", "all{}genes")
_SAMPLE = ("sample", "sampleid", "samplename", "repertoireid", "tagvaluesample")

_LOCUS = r"IG[HKL]|TR[ABGD]"
_TABLE_FILE = re.compile(r"\.(tsv|txt|csv)(\.gz)?$", re.IGNORECASE)
_CHAIN = rf"[._](?:{_LOCUS}|TRAD|IGKL|IG|[TB]CR|ALL)"
_TOOL_SUFFIX = re.compile(
    rf"([._](clones|clonotypes)({_CHAIN})?|{_CHAIN}|[._](report|airr|db-pass|clone-pass))$"
)


def read_clonotypes(sources: Sources, *, count: str | None = None) -> pd.DataFrame:
    """Read clonotype tables of MiXCR or TRUST4, or in the AIRR format.

    Parameters
    ----------
    sources
        A file, a list of files, a folder, a pattern with `*`, or a mapping of sample to files.
        Without a mapping, a column such as `sample_id` names the sample, or else the file's name
        does, less what the tools add to it. A folder's reports and other tables are passed over.
    count
        The column to count, if not the reads: `uniqueMoleculeCount`, say.

    Returns
    -------
    `sample`, `locus`, `cdr3` (nucleotides), the genes `v`, `j` and `c`, `productive` and `reads`.
    The categories of `sample` include samples with no clonotype. `attrs["log"]` says what was
    counted and what was left out.
    """
    parts, log = [], list[str]()
    samples: set[str] = set()
    origins: dict[tuple[str, str, int], str] = {}
    for given, batch, source in _files(sources, log):
        if not isinstance(source, pd.DataFrame) and _is_header_only(Path(source)):
            samples.add(given or _sample_in_name(source))
            continue
        table = read_table(source, "clonotype table")
        part, notes = _clonotypes(table, count)
        part.insert(0, "sample", _samples(table, source, given))
        samples.update(part["sample"])
        part = part[(part["cdr3"] != "") & (part["locus"] != "") & (part["reads"] > 0)]
        if left_out := len(table.cells) - len(part):
            notes.append(f"{table.label}: left out {left_out} rows with no CDR3, locus or reads.")
        log += [*table.notes, *notes]
        for sample, locus in part[["sample", "locus"]].drop_duplicates().to_numpy():
            if origins.setdefault((sample, locus, batch), table.label) != table.label:
                raise InputError(
                    f"{origins[sample, locus, batch]} and {table.label} both hold the {locus} "
                    f"clonotypes of '{sample}', which would count twice. Choose one kind of file "
                    "with a pattern such as '*_report.tsv'. To add replicates up, map the sample "
                    "to a list of their files."
                )
        parts.append(part)
    rows = pd.concat(parts) if parts else pd.DataFrame(columns=_COLUMNS)
    rows = rows.astype({"productive": bool, "reads": float})
    result = rows.groupby(_COLUMNS[:-1], as_index=False)["reads"].sum()
    result["sample"] = pd.Categorical(result["sample"], categories=sorted(samples))
    result.attrs = {"log": log}
    return result


def _files(sources: Sources, log: list[str]) -> list[tuple[str | None, int, Source]]:
    """Each table, with its sample if the caller named one, and its batch.

    Only tables of different batches are added up: those that a mapping lists one by one.
    """
    named = sources.items() if isinstance(sources, Mapping) else [(None, sources)]
    found: list[tuple[str | None, int, Source]] = []
    for sample, given in named:
        name = None if sample is None else str(sample)
        seen = set()
        for source in [given] if isinstance(given, str | os.PathLike | pd.DataFrame) else given:
            batch = 0 if name is None else len(found)
            if isinstance(source, pd.DataFrame):
                found.append((name, batch, source))
                continue
            for path in _expand(Path(source).expanduser(), log):
                if path.resolve() not in seen:
                    seen.add(path.resolve())
                    found.append((name, batch, path))
    if not found:
        raise InputError("No clonotype table was given. Name a file, a folder or a pattern.")
    return found


def _expand(path: Path, log: list[str]) -> list[Path]:
    if path.is_dir():
        found = [p for p in path.iterdir() if _TABLE_FILE.search(p.name) and p.name[0] != "."]
        others = sorted(p.name for p in found if not _lists_clonotypes(p))
        found = [p for p in found if p.name not in others]
        if others:
            if named := [name for name in others if re.search(r"[._]clon(es|otypes)[._]", name)]:
                raise InputError(
                    f"{some(named)} in {path} is named like a table of clonotypes, but has no "
                    "column of CDR3 sequences. Export it again, or move it away."
                )
            log.append(f"Passed over {len(others)} files with no clonotypes: {some(others)}.")
    elif "*" in str(path):
        found = list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    else:
        return [path]
    if not found:
        raise InputError(f"There is no clonotype table (.tsv, .txt, .csv) at {path}. Check it.")
    return sorted(found)


def _lists_clonotypes(path: Path) -> bool:
    """MiXCR leaves reports, quality checks and tables of cells beside its clonotypes."""
    return any(labelled(re.split("[\t,;]", line), _CDR3) for line in islice(lines(path), 20))


def _is_header_only(path: Path) -> bool:
    """What the tools write for a sample without receptor reads."""
    top = list(islice(filter(str.strip, lines(path)), 2))
    return len(top) == 1 and bool(labelled(re.split("[\t,;]", top[0]), _CDR3))


def _sample_in_name(path: str | os.PathLike[str]) -> str:
    return _TOOL_SUFFIX.sub("", _TABLE_FILE.sub("", Path(path).name)).removeprefix("TRUST_")


def _samples(table: Table, source: Source, given: str | None) -> pd.Series | str:
    column = _filled_column(table, _SAMPLE)
    if given is not None:
        if column and table.cells[column].nunique() > 1:
            raise InputError(
                f"{table.label} is given for '{given}', but its column '{column}' names "
                f"{some(table.cells[column])}. Read it without a mapping, or remove that column."
            )
        return given
    if column:
        if (table.cells[column] == "").any():
            raise InputError(f"{table.label}, column '{column}' has empty cells. Name each sample.")
        return table.cells[column]
    if isinstance(source, pd.DataFrame):
        raise InputError("The clonotype table has no column `sample`. Add one, or give a mapping.")
    return _sample_in_name(source)


def _filled_column(table: Table, labels: Iterable[str]) -> str | None:
    """The best of these columns that holds anything. AIRR files carry many empty ones."""
    return next((name for name in labelled(table.cells, labels) if table.cells[name].any()), None)


def _text(table: Table, labels: Iterable[str]) -> pd.Series:
    name = _filled_column(table, labels)
    return table.cells[name].str.upper() if name else pd.Series("", index=table.cells.index)


def _first(pattern: str, texts: pd.Series) -> pd.Series:
    """Each text's first match. Categories are searched once each, and few genes fill many rows."""
    return texts.astype("category").str.extract(pattern)[0].fillna("")


def _clonotypes(table: Table, count: str | None) -> tuple[pd.DataFrame, list[str]]:
    labels = {part: [*(form.format(part) for form in _SEGMENT), part] for part in "vjc"}
    if not labelled(table.cells, _CDR3) or not labelled(table.cells, ["locus", *labels["v"]]):
        raise InputError(
            f"{table.label} has the columns {some(table.cells)}, and is no table of MiXCR "
            "(nSeqCDR3, allVHitsWithScore), AIRR (junction, v_call) or TRUST4 (CDR3nt, V). "
            "Export those columns, or choose the files with a pattern such as '*_report.tsv'."
        )
    # The first hit is the best. Its allele and score are dropped.
    gene = rf"((?:{_LOCUS})[\w/-]*)"
    genes = {part: _first(gene, _text(table, names)) for part, names in labels.items()}
    # J before V, since the alpha and delta chains share V genes.
    calls = _text(table, ["locus"]) + " " + genes["j"] + " " + genes["v"] + " " + genes["c"]
    locus = _first(f"({_LOCUS})", calls)
    cdr3, protein = _text(table, _CDR3), _text(table, _AMINO_ACIDS)
    is_cdr3 = cdr3.str.fullmatch("[ACGTNRYKMSWBDHV]+") & (protein != "PARTIAL")
    is_absent = cdr3.isin(("", ".", "*", "REGION_NOT_COVERED")) | (protein == "PARTIAL")
    if (wrong := ~(is_cdr3 | is_absent | cdr3.str.fullmatch(SUMMARY))).any():
        raise InputError(
            f"{table.label} has {some(cdr3[wrong], 3)} where a CDR3's nucleotides should be. "
            "Export the nucleotide sequences."
        )
    if is_cdr3.any() and not locus[is_cdr3].any():
        raise InputError(f"{table.label} names no receptor gene, such as IGHV3-23. Export them.")
    # MiXCR marks a stop with * and a frame shift with _; TRUST4 has _ and out_of_frame.
    productive = ~protein.str.contains("[*_]") & (cdr3.str.len() % 3 == 0)
    productive &= ~_text(table, ["productive"]).isin(("F", "FALSE", "0", "NO"))
    reads, counted = _reads(table, count, is_cdr3)
    columns = {"locus": locus, "cdr3": cdr3.where(is_cdr3, ""), **genes}
    frame = pd.DataFrame({**columns, "productive": productive, "reads": reads})
    return frame, [f"{table.label}: counted {counted}."]


def _reads(table: Table, count: str | None, needed: pd.Series) -> tuple[pd.Series, str]:
    column = _filled_column(table, _COUNT if count is None else [key(count)])
    if column is None:
        if count is None and labelled(table.cells, ["sequenceid"]):
            return pd.Series(1.0, index=table.cells.index), "each row once"
        raise InputError(
            f"{table.label} has no counts in a column '{count or 'readCount'}' or the like. "
            f"It has {some(table.cells, 8)}. Name the one to use with {option('count')}."
        )
    reads = pd.Series(table.numbers(column), index=table.cells.index)
    if (wrong := needed & ~(reads >= 0)).any():
        raise InputError(
            f"{table.label}, column '{column}' holds {some(table.cells[column][wrong])}. Every "
            "clonotype needs a count of 0 or more."
        )
    if (reads[needed] % 1).any() and np.nanmax(reads) < 1:
        raise InputError(f"{table.label}, column '{column}' holds fractions. Export the counts.")
    return reads, f"the column '{column}'"
