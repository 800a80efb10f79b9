"""Expression, gene and clinical tables to a cohort."""

import hashlib
import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import UNITS, Info, check, info, set_info
from uc_bridge.errors import InputError, option
from uc_bridge.genes.symbols import Catalogue
from uc_bridge.io.clinical.fields import convert_counts
from uc_bridge.io.clinical.join import Declared, declare_cancer
from uc_bridge.io.clinical.survival import ORDERS
from uc_bridge.io.expression.genes import (
    LENGTH_LABELS,
    UNNAMED,
    annotate,
    gene_names,
    gene_records,
    read_catalogue,
    to_genes,
    with_default_lengths,
)
from uc_bridge.io.expression.source import INTENSITY, Expression, Options, settle_unit
from uc_bridge.io.formats import (
    ExpressionSource,
    geo,
    paths_of,
    portals,
    r_objects,
    read_expression,
)
from uc_bridge.io.formats.tool_output import is_sample_sheet
from uc_bridge.io.sample_join import join_samples, join_without_expression
from uc_bridge.io.tables.archives import is_archive, unpacked
from uc_bridge.io.tables.table import Source, Table, read_table
from uc_bridge.io.tables.text import encoded_as, labelled, split_part
from uc_bridge.pp.origins import mark_public_patients
from uc_bridge.pp.patients import settle_patients, without_confirmation
from uc_bridge.pp.units import normalise
from uc_bridge.runtime.output import sha256


def read_cohort(
    expression: ExpressionSource | None = None,
    *,
    clinical: Source | None = None,
    unit: str | None = None,
    genes: Source | None = None,
    mapping: Mapping[str, str | None] | None = None,
    recode: Mapping[str, Mapping[str, object]] | None = None,
    name: str | None = None,
    pseudocount: float | None = None,
    sample_sheet: Source | None = None,
    hgnc: str | os.PathLike[str] | None = None,
    all_samples: bool = False,
    default_lengths: bool = True,
    encoding: str | None = None,
    genes_in: str | None = None,
    keep: Collection[str] = (),
    ignore: Collection[str] = (),
    cancer: str | None = None,
    exome_mb: float | None = None,
    date_order: str | None = None,
) -> AnnData:
    """Make a cohort from files or DataFrames.

    Parameters
    ----------
    expression
        A table (either way round, or long), a file in one of the formats of `docs/cohorts.md`, a
        folder or list of files for one sample each, or an AnnData. Without it, the cohort has
        the patients of `clinical` and no genes.
    clinical
        A table with a row for each sample, or a download from cBioPortal or GDC.
    unit
        One of `ucb.cohort.UNITS`, or `intensity`. Raw counts and z-scores need none.
    genes
        Symbols and lengths, or the genes of transcripts or probes.
    mapping
        The column for a clinical field, as in `{"os_days": "futime"}`. None leaves the field out.
    recode
        Values to replace before a field is read, as in `{"recist": {"MR": "SD"}}`. None is missing.
    name
        The name in reports; by default that of the file.
    pseudocount
        What was added before the logarithm of a log unit, if the values do not show it.
    sample_sheet
        GDC's sample sheet.
    hgnc
        A table of symbols to use in place of org.Hs.eg.db.
    all_samples
        Keep TCGA's normals and further tumours.
    default_lengths
        Compute TPM from default lengths where counts come with none.
    encoding
        That of every text file; by default UTF-8.
    genes_in
        `rows`, `columns`, or the column of gene IDs, if the labels do not show it.
    keep
        Rows or columns that are expression, whatever they look like. Of several measures, the one
        to read.
    ignore
        Rows or columns that are not expression.
    cancer
        The cancer of every sample, such as `urothelial`, where the clinical table does not say.
    exome_mb
        The megabases in which mutations were counted. Counts of mutations and neoantigens are
        divided by it.
    date_order
        `dmy`, `mdy` or `ymd`, where survival is counted from dates such as `03/04/2020`.

    Returns
    -------
    A cohort with `X`; `layers["counts"]` and `layers["tpm"]` where known; `var["source_id"]` and
    `var["length"]`; the fields and every clinical column in `obs`; and `uns["uc_bridge"]`, whose
    `log` says what was mapped, dropped, renamed and merged. An AnnData that is not yet a cohort
    keeps its `obsm`, `obsp` and `uns`.

    Examples
    --------
    >>> cohort = ucb.io.read_cohort("counts.tsv.gz", clinical="clinical.csv")
    """
    if unit is not None and (unit := unit.strip().lower()) not in (*UNITS, INTENSITY):
        raise InputError(f"Unknown unit '{unit}'. Choose one of {', '.join((*UNITS, INTENSITY))}.")
    if date_order is not None and (date_order := date_order.strip().lower()) not in ORDERS:
        raise InputError(f"Unknown order '{date_order}'. Choose one of {', '.join(ORDERS)}.")
    changes = (clinical, genes, unit, pseudocount, hgnc, date_order)
    has_changes = any(c is not None for c in changes) or bool(ignore or mapping or recode)
    mapping, said_of_patients = without_confirmation(mapping)
    declared = Declared(mapping, recode or {}, date_order)
    with encoded_as(encoding):
        # The small tables are read first, so that a mistake in them is reported at once.
        clinical_table = None if clinical is None else read_clinical(clinical)
        sheet = None if sample_sheet is None else read_table(sample_sheet, "sample sheet")
        if sheet is None and clinical_table and is_sample_sheet(clinical_table):
            sheet = clinical_table if "File ID" in clinical_table.cells else None
        source = None
        if expression is not None:
            options = Options(
                unit=unit,
                catalogue=read_catalogue(hgnc),
                clinical=clinical_table,
                genes=None if genes is None else _read_genes(genes),
                genes_in=genes_in,
                keep=frozenset([keep] if isinstance(keep, str) else keep),
                ignore=frozenset([ignore] if isinstance(ignore, str) else ignore),
                genes_path=next(iter(paths_of(genes)), None),
                sample_sheet=sheet,
                has_changes=has_changes,
            )
            source = read_expression(expression, options)

    if source is None:
        cohort = _without_genes(clinical_table, paths_of(clinical), declared)
    elif isinstance(source, AnnData):
        cohort = source
    elif source.genes.empty and source.clinical and (source.record or not source.samples):
        if clinical_table is None:
            cohort = _without_genes(source.clinical, paths_of(expression), declared, source)
        else:
            cohort = _without_genes(clinical_table, paths_of(clinical), declared)
    else:
        given = {"expression": expression, "clinical": clinical, "genes": genes}
        given |= {"sample_sheet": sample_sheet, "hgnc": hgnc}
        cohort = _with_genes(
            source,
            options,
            declared,
            {role: found for role, entry in given.items() if (found := paths_of(entry))},
            pseudocount=pseudocount,
            all_samples=all_samples,
            default_lengths=default_lengths,
        )
    if name:
        set_info(cohort, replace(info(cohort), name=name))
    check(cohort)
    cohort = mark_public_patients(settle_patients(cohort, said_of_patients))
    if cancer is not None:
        declare_cancer(cohort, cancer)
    if exome_mb is not None:
        convert_counts(cohort, exome_mb)
    return cohort


def read_clinical(source: Source) -> Table:
    """Any table, a GEO series matrix, an R object, or a download from cBioPortal or GDC."""
    if isinstance(source, pd.DataFrame):
        return read_table(source, "clinical table", number_repeats=True)
    path = Path(source)
    if is_archive(path):
        with unpacked(path) as content:
            return replace(read_clinical(content), label=str(path))
    if portals.has_cbioportal_clinical(path):
        return portals.read_cbioportal_clinical(path)
    if r_objects.recognises(path):
        return r_objects.read_side_table(path)
    if geo.recognises(path):
        return geo.read_samples(path)
    if path.is_dir() and not portals.gdc_table(path):
        raise InputError(
            f"{path} is a folder with no clinical files of cBioPortal or GDC. Name the table."
        )
    file = portals.gdc_table(path) or source
    return read_table(file, "clinical table", number_repeats=True)


def _clinical_files(path: Path) -> tuple[Path, ...]:
    """The files that `read_clinical` reads."""
    if portals.has_cbioportal_clinical(path):
        return tuple(portals.cbioportal_clinical_files(path))
    return (portals.gdc_table(path) or path,)


def _read_genes(source: Source) -> Table:
    """Any table, an R data frame, or a GEO platform file."""
    if not isinstance(source, pd.DataFrame):
        if r_objects.recognises(Path(source)):
            return r_objects.read_side_table(Path(source))
        if geo.is_platform(Path(source)):
            return geo.read_platform(Path(source))
    return read_table(source, "gene table")


def _with_genes(
    source: Expression,
    options: Options,
    declared: Declared,
    paths: dict[str, list[Path]],
    *,
    pseudocount: float | None,
    all_samples: bool,
    default_lengths: bool,
) -> AnnData:
    clinical, gene_table, unit = options.clinical, options.genes, options.unit
    if source.transcript_lengths is not None:
        source, gene_table = to_genes(source, gene_table), None
    if options.sample_sheet is clinical and source.clinical:
        clinical = None  # The reader has kept the sheet's rows for these files.

    log: list[str] = []
    source, joined = join_samples(source, clinical, options, declared, all_samples, log)
    earlier = source.record or Info("", "", "")
    has_default_tpm = earlier.default_lengths and (source.tpm is not None or source.unit == "tpm")
    has_lengths = gene_table is not None and labelled(gene_table.cells, LENGTH_LABELS)
    if has_default_tpm and has_lengths and source.tpm is not None:
        described = source.genes.drop(columns="length", errors="ignore")
        source, has_default_tpm = replace(source, genes=described, tpm=None), False
    if gene_table is not None and (source.genes["source_id"] != "").any():
        source = replace(source, genes=annotate(source.genes, gene_table, log))
    names = _names(source, options.catalogue, log)
    if (names == UNNAMED).all():
        raise InputError(f"{source.label} has no gene IDs. Put them in its first column.")
    source, unit, pseudocount = settle_unit(source, unit, pseudocount, log)
    described = source.genes
    if default_lengths and unit.endswith("counts") and source.tpm is None:
        described = with_default_lengths(described, names, log)
    lengths = described["length"].to_numpy(dtype=float) if "length" in described else None
    scaled = normalise(
        source.values,
        names,
        unit=unit,
        pseudocount=pseudocount,
        lengths=lengths,
        given_tpm=source.tpm,
    )
    cohort = AnnData(
        scaled.x, obs=joined.obs, var=gene_records(described, names), layers=scaled.layers
    )
    if source.extras is not None:
        extras = source.extras.copy()
        extras.obs_names = cohort.obs_names
        cohort.obsm, cohort.obsp, cohort.uns = dict(extras.obsm), dict(extras.obsp), extras.uns

    files_read = {"expression": source.files}
    if "clinical" in paths:
        files_read["clinical"] = _clinical_files(paths["clinical"][0])
    panel = " (a panel)" if scaled.panel else ""
    summary = (
        f"{cohort.n_obs:,} samples and {cohort.n_vars:,} genes{panel}, "
        f"from {unit} to the scale {scaled.scale}."
    )
    record = Info(
        name=_default_name(paths.get("expression", [])),
        unit=unit,
        scale=scaled.scale,
        panel=bool(scaled.panel),
        pseudocount=pseudocount,
        default_lengths=has_default_tpm or described is not source.genes,
        simulated=earlier.simulated,
        field_units=joined.field_units,
        field_columns=joined.field_columns,
        sources={
            role: _fingerprint(found, files_read.get(role, ())) for role, found in paths.items()
        },
        log=(summary, *log, *scaled.log, *joined.log),
    )
    set_info(cohort, record)
    return cohort


def _without_genes(
    clinical: Table | None, paths: list[Path], declared: Declared, source: Expression | None = None
) -> AnnData:
    """A cohort of clinical data alone. `source` is set if the table was given as the expression."""
    if clinical is None:
        raise InputError(
            f"Give an expression file, a clinical table with {option('clinical')}, or both."
        )
    stored, notes = (source.record, source.notes) if source else (None, [])
    joined = join_without_expression(clinical, declared, stored)
    cohort = AnnData(np.empty((len(joined.obs), 0)), obs=joined.obs)
    record = Info(
        name=_default_name(paths),
        unit="log2",
        scale="log2",
        simulated=bool(stored and stored.simulated),
        field_units=joined.field_units,
        field_columns=joined.field_columns,
        sources={"clinical": _fingerprint(paths, _clinical_files(paths[0]))} if paths else {},
        log=(f"{cohort.n_obs:,} samples, and no expression.", *notes, *joined.log),
    )
    set_info(cohort, record)
    return cohort


def _names(source: Expression, catalogue: Catalogue, log: list[str]) -> pd.Series:
    ids = source.genes["source_id"]
    if source.probes:  # A bare number would pass for an Entrez ID, now or in a later merge.
        ids = ids.str.replace(r"^(\d+)$", r"probe_\1", regex=True)
    names = gene_names(source.genes.assign(source_id=ids), catalogue, log)
    if source.probes and not {"symbol", "gene_id"} & set(source.genes) and names.equals(ids):
        log.append(
            "The rows keep their probe IDs. Unless these are symbols, name a table of their genes "
            f"with {option('genes', 'FILE')}."
        )
    return names


def _default_name(paths: list[Path]) -> str:
    return (paths[0].resolve().name.partition(".")[0] if len(paths) == 1 else "") or "cohort"


def _fingerprint(paths: list[Path], files_read: tuple[Path, ...]) -> str:
    """The name and SHA-256. That of several files is taken over their sorted digests."""
    files = [split_part(path)[0] for path in files_read or paths]
    digests = sorted(sha256(file) for file in files if file.is_file())
    if len(digests) > 1:
        whole = hashlib.sha256("".join(digests).encode()).hexdigest()
        return f"{len(digests)} files sha256:{whole}"
    return " sha256:".join([(files_read or paths)[0].name, *digests])
