"""Commands that make cohorts."""

from pathlib import Path
from typing import Annotated

import typer

from uc_bridge.cli.cohort_files import (
    CohortOutput,
    Maps,
    Recodes,
    check_output,
    read_maps,
    read_recodes,
    write,
)
from uc_bridge.cli.options import Categorical, Continuous, OverwriteFile
from uc_bridge.errors import InputError, some


def import_cohort(
    expression: Annotated[
        list[Path],
        typer.Argument(
            default_factory=list,
            show_default=False,
            help="A table, wide or long (CSV, TSV, xlsx, Parquet, GCT), a GEO series matrix, a "
            "cBioPortal study, .h5ad, .rds or .RData; or a folder, archive or list of files from "
            "kallisto, salmon, RSEM, featureCounts, htseq-count, nf-core, GDC or NanoString. "
            "FILE#NAME picks a sheet, R object, assay or layer. Leave it out for clinical data "
            "alone.",
        ),
    ],
    output: CohortOutput,
    clinical: Annotated[
        Path | None,
        typer.Option(help="A table with a row per sample, or a download from cBioPortal or GDC."),
    ] = None,
    unit: Annotated[
        str | None,
        typer.Option(
            help="counts, tpm, fpkm, log2-counts, log2-tpm, log2 (arrays, VST, voom), "
            "intensity (unlogged arrays) or zscore. Raw counts and z-scores are recognised "
            "without it."
        ),
    ] = None,
    genes: Annotated[
        Path | None,
        typer.Option(
            help="Gene IDs with 'symbol' and 'length', a transcript-to-gene map, a probe map or a "
            "GEO platform file. Ensembl and Entrez IDs need none."
        ),
    ] = None,
    maps: Maps = None,
    recodes: Recodes = None,
    cancer: Annotated[
        str | None,
        typer.Option(help="The cancer of every sample, such as urothelial, if no column says."),
    ] = None,
    exome_mb: Annotated[
        float | None,
        typer.Option(help="The megabases sequenced, to turn mutation counts into TMB per Mb."),
    ] = None,
    date_order: Annotated[
        str | None, typer.Option(help="dmy, mdy or ymd, for survival from dates like 03/04/2020.")
    ] = None,
    categorical: Categorical = None,
    continuous: Continuous = None,
    mutations: Annotated[
        Path | None,
        typer.Option(
            help="A MAF file or other table of calls, a cBioPortal study, or "
            "IMvigor210's fmone.RData."
        ),
    ] = None,
    panels: Annotated[
        list[Path] | None,
        typer.Option(
            help="The genes of a sequencing panel: cBioPortal's panel file, a list or a GMT file. "
            "Repeatable."
        ),
    ] = None,
    fractions: Annotated[
        Path | None, typer.Option(help="Cell fractions from CIBERSORT or TIMER.")
    ] = None,
    pseudocount: Annotated[
        float | None,
        typer.Option(help="What was added before the logarithm, if the values do not show it."),
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="The cohort's name in reports. Default: that of the output.")
    ] = None,
    sample_sheet: Annotated[
        Path | None, typer.Option(help="GDC's sample sheet, if it is not in the files' folder.")
    ] = None,
    hgnc: Annotated[
        Path | None, typer.Option(help="An HGNC table, to name genes in place of org.Hs.eg.db.")
    ] = None,
    all_samples: Annotated[
        bool, typer.Option("--all-samples", help="Keep TCGA's normals and further tumours.")
    ] = False,
    default_lengths: Annotated[
        bool, typer.Option(help="Compute TPM from default lengths where counts come with none.")
    ] = True,
    encoding: Annotated[
        str | None, typer.Option(help="That of every text file, such as cp1252. Default: UTF-8.")
    ] = None,
    genes_in: Annotated[
        str | None,
        typer.Option(help="rows, columns, or the column of gene IDs, where that is in doubt."),
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(help="A row, column or measure that is to be read. Repeatable."),
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(help="A row or column that is not expression. Repeatable.")
    ] = None,
    overwrite: OverwriteFile = False,
) -> None:
    """Make a cohort from expression and clinical data."""
    if panels and not mutations:
        raise InputError("--panels describes the calls of --mutations. Give those as well.")
    mapping = read_maps(maps)
    beside = (clinical, genes, sample_sheet, hgnc, mutations, fractions, *(panels or ()))
    check_output(output, (*expression, *beside))

    from uc_bridge import io
    from uc_bridge.categories import declare
    from uc_bridge.io.tables.text import encoded_as

    cohort = io.read_cohort(
        expression or None,
        clinical=clinical,
        unit=unit,
        genes=genes,
        mapping=mapping,
        recode=read_recodes(recodes),
        name=name or output.stem,
        pseudocount=pseudocount,
        sample_sheet=sample_sheet,
        hgnc=hgnc,
        all_samples=all_samples,
        default_lengths=default_lengths,
        encoding=encoding,
        genes_in=genes_in,
        keep=keep or (),
        ignore=ignore or (),
        cancer=cancer,
        exome_mb=exome_mb,
        date_order=date_order,
    )
    if absent := [c for c in (*(categorical or ()), *(continuous or ())) if c not in cohort.obs]:
        raise InputError(f"There is no column {some(absent)}. Choose from {some(cohort.obs, 30)}.")
    declare(cohort, categorical=categorical or (), continuous=continuous or ())
    with encoded_as(encoding):
        if mutations:
            io.add_mutations(cohort, mutations, panels=panels)
        if fractions:
            io.add_cell_fractions(cohort, fractions)
    write(cohort, output, overwrite=overwrite)


COMMANDS = {"import": import_cohort}
