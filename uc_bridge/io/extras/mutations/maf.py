"""Mutation Annotation Format, as the GDC, MC3, cBioPortal and maftools write it."""

from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path

import pandas as pd

from uc_bridge.errors import InputError, some
from uc_bridge.io.expression.annotation import _DATE, STABLE_ID
from uc_bridge.io.extras.mutations.calls import NO_GENE, SILENT, Mutations
from uc_bridge.io.tables.table import Source, read_table
from uc_bridge.io.tables.text import SAMPLE_LABELS, SUMMARY, SYMBOL_LABELS, key, labelled, lines

_CLASSIFICATIONS = {
    "nonsense": "Nonsense_Mutation Nonsense stop_gained",
    "frameshift": "Frame_Shift_Del Frame_Shift_Ins Frame_Shift frameshift_variant",
    "splice site": "Splice_Site splice_acceptor_variant splice_donor_variant",
    "in-frame": "In_Frame_Del In_Frame_Ins In_Frame inframe_deletion inframe_insertion",
    "missense": "Missense_Mutation Missense missense_variant",
    "other": """Nonstop_Mutation Translation_Start_Site stop_lost start_lost Start_Codon_SNP
        Start_Codon_Del Start_Codon_Ins Stop_Codon_Del Stop_Codon_Ins""",
    SILENT: """Silent 3'UTR 5'UTR 3'Flank 5'Flank IGR Intron RNA lincRNA Splice_Region
        Targeted_Region De_novo_Start_InFrame De_novo_Start_OutOfFrame synonymous_variant
        intron_variant""",
}
_KIND = {key(name): kind for kind, names in _CLASSIFICATIONS.items() for name in names.split()}
_REQUIRED = {
    # The full barcode tells a patient's primary tumour from a metastasis.
    "Tumor_Sample_Barcode": ("tumorsamplebarcodefull", "tumorsamplebarcode", *SAMPLE_LABELS),
    "Hugo_Symbol": ("hugosymbol", *SYMBOL_LABELS, "gene"),
    "Variant_Classification": ("variantclassification", "mutationtype"),
}
_CHANGE = ("hgvspshort", "proteinchange", "aachange", "aminoacidchange", "hgvsp")
_SITE = ("chromosome", "startposition", "referenceallele", "tumorseqallele2")
_NOT_SOMATIC = ("germline", "wildtype", "loh")
_SEQUENCED = "#sequenced_samples:"


def read_maf(
    source: Source, *, sequenced: Iterable[str] = (), panel: Iterable[str] | None = None
) -> Mutations:
    """Read a MAF file, gzipped or not.

    A sample counts as sequenced if it has any row, even a silent one, is named in cBioPortal's
    `#sequenced_samples:` line, or is in `sequenced`. For targeted sequencing give the `panel`'s
    genes; otherwise the file is taken to cover the exome.
    """
    if isinstance(sequenced, str) or isinstance(panel, str):
        raise InputError("`sequenced` and `panel` are lists of names, not one text.")
    table = read_table(source, "mutation table")
    cells, notes = table.cells, list(table.notes)
    found = {name: labelled(cells, labels) for name, labels in _REQUIRED.items()}
    if absent := [name for name, columns in found.items() if not columns]:
        raise InputError(
            f"{table.label} is not a MAF file: it lacks {some(absent)}, and has {some(cells)}. "
            "Rename the columns."
        )
    sample, gene, classification = (cells[columns[0]] for columns in found.values())
    is_call = (classification != "") | ((gene != "") & ~gene.str.fullmatch(SUMMARY))
    sample = sample.where(sample != "", cells[found["Tumor_Sample_Barcode"][:2][-1]])
    if (nameless := is_call & (sample == "")).any():
        raise InputError(
            f"{table.label} has calls in {some(gene[nameless])} without a sample. Add the sample."
        )
    kind = classification.map({name: _KIND.get(key(name)) for name in set(classification)})
    if (unknown := is_call & kind.isna()).any():
        raise InputError(
            f"{table.label}, column '{classification.name}' holds {some(classification[unknown])}, "
            "so it is unclear whether these calls change a protein. Use MAF's terms, such as "
            "Missense_Mutation or Silent, or remove the rows."
        )
    coding = gene[is_call & (kind != SILENT)]
    if (unnamed := coding.isin(NO_GENE) | coding.str.fullmatch(STABLE_ID)).mean() > 0.5:
        raise InputError(
            f"{table.label}, column '{gene.name}' mostly holds {some(coding[unnamed])}, so every "
            "gene would seem wild type. Fill it with gene symbols."
        )
    if dates := sorted(filter(_DATE.fullmatch, set(gene))):
        notes.append(f"A spreadsheet has turned gene symbols into the dates {some(dates)}.")
    keep = is_call
    for status in labelled(cells, ("mutationstatus",)):
        if (inherited := cells[status].str.casefold().isin(_NOT_SOMATIC)).any():
            keep = keep & ~inherited
            notes.append(f"Left out {inherited.sum():,} calls that are not somatic.")

    changes = labelled(cells, _CHANGE)
    change = cells[changes[0]] if changes else pd.Series("", index=cells.index)
    placed = labelled(cells, _SITE) if labelled(cells, ("startposition",)) else []
    site = gene.str.cat([classification, change, *(cells[name] for name in placed)], sep=" ")
    # With neither a position nor a change, two equal rows may well be two mutations.
    is_placed = (change != "") | bool(placed)
    site = site.where(is_placed, "row " + cells.index.astype(str))
    variants = {"sample": sample, "gene": gene, "kind": kind, "change": change, "site": site}
    listed = {*sample[is_call | (gene == "")], *map(str, sequenced), *_declared_samples(source)}
    return Mutations(
        table.label if isinstance(source, pd.DataFrame) else Path(source).name,
        pd.DataFrame(variants)[keep].reset_index(drop=True),
        sorted(listed - {""}),
        None if panel is None else sorted(set(panel)),
        notes=notes,
    )


def _declared_samples(source: Source) -> list[str]:
    if isinstance(source, pd.DataFrame):
        return []
    comments = takewhile(lambda line: line.startswith("#"), lines(Path(source)))
    declared = [line.removeprefix(_SEQUENCED) for line in comments if line.startswith(_SEQUENCED)]
    return " ".join(declared).split()
