"""The commands that make cohorts: `import`, `merge` and `overlap`."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from uc_bridge.cli.options import Categorical, Continuous, OverwriteFile
from uc_bridge.errors import InputError, UcBridgeError, some

if TYPE_CHECKING:
    from anndata import AnnData

CohortOutput = Annotated[
    Path, Option("--output", "-o", help="The cohort to write: .h5ad, or .rds for R.")
]
Maps = Annotated[
    list[str] | None,
    Option(
        "--map",
        metavar="FIELD=COLUMN",
        help="The clinical column for a field, such as os_days=futime or sample=ID. "
        "FIELD= leaves the field out. Repeat as needed.",
    ),
]
Recodes = Annotated[
    list[str] | None,
    Option(
        "--recode",
        metavar="FIELD:OLD=NEW",
        help="Read a field's value OLD as NEW, such as recist:MR=SD. FIELD:OLD= makes it missing. "
        "Repeat as needed.",
    ),
]


def import_cohort(
    expression: Annotated[
        list[Path],
        Argument(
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
        Option(help="A table with a row per sample, or a download from cBioPortal or GDC."),
    ] = None,
    unit: Annotated[
        str | None,
        Option(
            help="counts, tpm, fpkm, log2-counts, log2-tpm, log2 (arrays, VST, voom), "
            "intensity (unlogged arrays) or zscore. Raw counts and z-scores are recognised "
            "without it."
        ),
    ] = None,
    genes: Annotated[
        Path | None,
        Option(
            help="Gene IDs with 'symbol' and 'length', a transcript-to-gene map, a probe map or a "
            "GEO platform file. Ensembl and Entrez IDs need none."
        ),
    ] = None,
    maps: Maps = None,
    recodes: Recodes = None,
    cancer: Annotated[
        str | None,
        Option(help="The cancer of every sample, such as urothelial, if no column says."),
    ] = None,
    exome_mb: Annotated[
        float | None,
        Option(help="The megabases sequenced, to turn mutation counts into TMB per Mb."),
    ] = None,
    date_order: Annotated[
        str | None, Option(help="dmy, mdy or ymd, for survival from dates like 03/04/2020.")
    ] = None,
    categorical: Categorical = None,
    continuous: Continuous = None,
    mutations: Annotated[
        Path | None,
        Option(
            help="A MAF file or other table of calls, a cBioPortal study, or "
            "IMvigor210's fmone.RData."
        ),
    ] = None,
    panels: Annotated[
        list[Path] | None,
        Option(
            help="The genes of a sequencing panel: cBioPortal's panel file, a list or a GMT file. "
            "Repeatable."
        ),
    ] = None,
    fractions: Annotated[
        Path | None, Option(help="Cell fractions from CIBERSORT or TIMER.")
    ] = None,
    pseudocount: Annotated[
        float | None,
        Option(help="What was added before the logarithm, if the values do not show it."),
    ] = None,
    name: Annotated[
        str | None, Option(help="The cohort's name in reports. Default: that of the output.")
    ] = None,
    sample_sheet: Annotated[
        Path | None, Option(help="GDC's sample sheet, if it is not in the files' folder.")
    ] = None,
    hgnc: Annotated[
        Path | None, Option(help="An HGNC table, to name genes in place of org.Hs.eg.db.")
    ] = None,
    all_samples: Annotated[
        bool, Option("--all-samples", help="Keep TCGA's normals and further tumours.")
    ] = False,
    default_lengths: Annotated[
        bool, Option(help="Compute TPM from default lengths where counts come with none.")
    ] = True,
    encoding: Annotated[
        str | None, Option(help="That of every text file, such as cp1252. Default: UTF-8.")
    ] = None,
    genes_in: Annotated[
        str | None,
        Option(help="rows, columns, or the column of gene IDs, where that is in doubt."),
    ] = None,
    keep: Annotated[
        list[str] | None,
        Option(help="A row, column or measure that is to be read. Repeatable."),
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(help="A row or column that is not expression. Repeatable.")
    ] = None,
    overwrite: OverwriteFile = False,
) -> None:
    """Make a cohort from expression and clinical data."""
    if panels and not mutations:
        raise InputError("--panels describes the calls of --mutations. Give those as well.")
    mapping = read_maps(maps)
    other_inputs = (clinical, genes, sample_sheet, hgnc, mutations, fractions, *(panels or ()))
    check_cohort_output(output, (*expression, *other_inputs))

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
    write_and_log(cohort, output, overwrite=overwrite)


def merge(
    cohorts: Annotated[list[Path], Argument(help="Two cohorts or more, from `uc-bridge import`.")],
    output: Annotated[Path, Option("-o", "--output", metavar="M.h5ad", help="The merged cohort.")],
    method: Annotated[
        str, Option(metavar="scale|quantile|combat", help="How to correct for the cohort.")
    ] = "scale",
    name: Annotated[
        str | None, Option(help="The cohort's name in reports. Default: that of the output.")
    ] = None,
    overwrite: OverwriteFile = False,
) -> None:
    """Merge cohorts on their shared genes, without using outcomes."""
    _check_output(output, (".h5ad",), cohorts)
    from uc_bridge.api.merge import merge

    write_and_log(
        merge(cohorts, method=method, name=name or output.stem), output, overwrite=overwrite
    )


def overlap(
    a: Annotated[Path, Argument(metavar="C.h5ad")],
    b: Annotated[Path, Argument(metavar="D.h5ad")],
    output: Annotated[
        Path, Option("-o", "--output", metavar="PAIRS.tsv", help="sample_a, sample_b and evidence.")
    ],
    overwrite: OverwriteFile = False,
) -> None:
    """Find the patients who are in both cohorts, whatever their IDs."""
    _check_output(output, (".tsv", ".txt"), (a, b))
    from uc_bridge.io import load_cohort
    from uc_bridge.pp.overlap import overlap
    from uc_bridge.runtime.output import save_table

    found = overlap(load_cohort(a), load_cohort(b))
    save_table(found.pairs, output, overwrite=overwrite)
    typer.echo(found.summary())
    for ours, theirs, evidence in found.possible.to_numpy():
        typer.echo(f"Possible: {ours} and {theirs} ({evidence})")
    typer.echo(f"Wrote {output}.")


def read_recodes(recodes: list[str] | None) -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = {}
    for entry in recodes or ():
        field, _, change = entry.partition(":")
        # Either side may be a bound, such as `>=5`.
        if not (sides := re.fullmatch(r"(.*)(?<![<>])=(.*)", change)):
            raise InputError(f"Write --recode {entry} as FIELD:OLD=NEW, as in recist:MR=SD.")
        old, new = (side.strip() for side in sides.groups())
        if found.setdefault(field.strip().lower(), {}).setdefault(old, new) != new:
            raise InputError(f"--recode gives {field}:{old} twice. Keep one.")
    return found


def read_maps(maps: list[str] | None) -> dict[str, str]:
    mapping: dict[str, str] = {}
    for entry in maps or ():
        field, equals, column = (part.strip() for part in entry.partition("="))
        if not equals:
            raise InputError(f"--map {entry} has no '='. Write FIELD=COLUMN, as in os_days=futime.")
        if mapping.setdefault(field.lower(), column) != column:
            raise InputError(f"--map gives {field} twice. Keep one.")
    return mapping


def check_cohort_output(output: Path, inputs: Iterable[Path | None]) -> None:
    from uc_bridge.io.tables.text import split_part

    read = [split_part(path)[0].resolve() for path in inputs if path]
    is_input = output.resolve() in read
    if output.suffix.lower() not in (".h5ad", ".rds") or output.is_dir() or is_input:
        raise InputError(
            f"Cannot write the cohort to {output}. Give -o a new file ending in .h5ad or .rds."
        )


def write_and_log(cohort: "AnnData", output: Path, *, overwrite: bool) -> None:
    """Write the cohort, and show its log. Only an earlier import is replaced unasked."""
    from uc_bridge import io
    from uc_bridge.cohort import info
    from uc_bridge.io.cohort_files import seal

    seal(cohort)
    if output.exists() and not overwrite:
        _check_replaceable(output, cohort)
    if output.suffix.lower() == ".rds":
        io.write_rds(cohort, output)
    else:
        io.write_cohort(cohort, output)
    typer.echo("\n".join([*info(cohort).log, f"Wrote {output}."]))


def _check_replaceable(path: Path, cohort: "AnnData") -> None:
    """Refuse unless the file is unedited, has the same sources, and would lose no sample."""
    from uc_bridge import io
    from uc_bridge.io.cohort_files import can_replace
    from uc_bridge.runtime.output import refuse_edits

    other = InputError(
        f"{path} exists, and was not made from the same expression data. Choose another name, or "
        "pass --overwrite to replace it."
    )
    try:
        earlier = (io.read_cohort if path.suffix.lower() == ".rds" else io.load_cohort)(path)
    except UcBridgeError as error:
        raise other from error
    digests = _expression_digests(earlier)
    same_files = bool(digests) and digests == _expression_digests(cohort)
    if not same_files or not earlier.obs_names.isin(cohort.obs_names).all():
        raise other
    if not can_replace(cohort, earlier):
        refuse_edits([path])


def _expression_digests(cohort: "AnnData") -> set[str]:
    from uc_bridge.cohort import info

    sources, main = info(cohort).sources.items(), "expression" if cohort.n_vars else "clinical"
    return {text.split("sha256:")[-1] for role, text in sources if role.startswith(main)}


def _check_output(output: Path, suffixes: Sequence[str], inputs: Sequence[Path]) -> None:
    is_input = output.resolve() in [path.resolve() for path in inputs]
    if output.suffix.lower() not in suffixes or output.is_dir() or is_input:
        raise InputError(f"Cannot write to {output}. Give -o a new file ending in {suffixes[0]}.")


COMMANDS = {"import": import_cohort, "merge": merge, "overlap": overlap}
