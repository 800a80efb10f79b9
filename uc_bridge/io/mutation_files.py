"""Mutation calls in MAF files and their like, and the gene panels that were sequenced."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.mutations import EXOME, KINDS, SHORT_KINDS, UNCLASSIFIED
from uc_bridge.genes.symbols import PACKAGE, bundled, genes_of_date, load, symbols_of_ids
from uc_bridge.io.expression.genes import STABLE_ID
from uc_bridge.io.gene_sets import read_gene_sets
from uc_bridge.io.tables.table import Source, Table, read_table
from uc_bridge.io.tables.text import (
    PATIENT_LABELS,
    SAMPLE_LABELS,
    SUMMARY,
    SYMBOL_LABELS,
    key,
    labelled,
    lines,
)
from uc_bridge.r.calls import source
from uc_bridge.r.errors import RError
from uc_bridge.r.installation import require, unavailable
from uc_bridge.runtime.fingerprints import SCRIPTS

NO_GENE = ("", "Unknown", ".", "-", "NONE", "__UNKNOWN__")
SILENT = "silent"
"""Synonymous or non-coding. Such a call shows only that the sample was sequenced."""

# Terms are matched whole, in lower case and without punctuation or a closing `variant`.
_INDEL = r"(del|ins|indel|deletion|insertion|(block)?substitution)"
_TERMS = {
    "nonsense": r"nonsense|stopgain(ed)?",
    "frameshift": rf"frameshift{_INDEL}?|frameshift(truncation|elongation)",
    "splice site": r"splic(e|ing)(site)?(acceptor|donor)?|essentialsplice(site)?",
    "in-frame": rf"(conservative|disruptive)?(inframe|nonframeshift){_INDEL}?|itd",
    "missense": r"(conservative)?missense|nonsynonymous(coding)?|rareaminoacid",
    "other": rf"nonstop|(start|stop)(los[st]|codon{_INDEL}?)|startgain|translationstartsite"
    r"|initiatorcodon|proteinaltering|transcriptablation|exonloss",
    "promoter": r"promoter",
    "amplification": r"(transcript|gene|copynumber|highlevel)?amp(lification|lified)?",
    "deletion": r"(deep|hom(ozygous)?|gene)(del(etion)?|loss)",
    "gain": r"(copynumber|lowlevel)?gain",
    # Edges of splice sites and new upstream starts leave the protein alone, as MAF has it.
    SILENT: r"silent|synonymous(coding)?|(start|stop)retained|incompleteterminalcodon"
    r"|([35]|three|five)(prime)?(utr|flank)(prematurestartcodongain)?|utr[35]"
    r"|(up|down)stream(gene)?|igr|(conserved)?(intron|intronic|intergenic)(region)?|intragenic"
    r"|(linc|lnc|mi|maturemi)?rna|ncrna\w*|(nmd|nc|noncoding)(transcript)?(exon)?"
    r"|splice(region|branch|donorregion|donor5thbase|polypyrimidinetract)|targetedregion"
    r"|denovostart\w+|(tfbs|tfbindingsite|regulatoryregion)(ablation|amplification)?",
    # The annotator could not tell, or the change is not one of a few bases.
    UNCLASSIFIED: r"|unknown|couldnotdetermine|exonic|coding(sequence|transcript)"
    r"|sequence(feature)?|feature(truncation|elongation)|(gene)?fusion",
}
_ORDER = (*KINDS, UNCLASSIFIED, None, SILENT)

# c.-57, c.-124 (C228T), c.-125, c.-138, c.-139 and c.-146 (C250T), counted from TERT's start codon.
_TERT_HOTSPOTS = (57, 124, 125, 138, 139, 146)
_TERT_START = {"37": 1_295_104, "38": 1_294_989}
_TERT_CHANGE = rf"promoter|C2(?:28|50)T|(?<!\d)-(?:{'|'.join(map(str, _TERT_HOTSPOTS))})(?!\d)"

Panels: TypeAlias = (
    Mapping[str, Iterable[str]] | str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
)
PANEL_LABELS = ("genepanel", "genepanelid", "seqassayid", "sequencingpanel", "panelid", "panel")
UNNAMED_PANEL = "unnamed"

_EVERY_GENE = re.compile(r"(wes|wxs|wgs)+|(whole)?(exome|genome)(seq(uencing)?)?")

# The full barcode tells a patient's primary tumour from a metastasis.
_SAMPLE_HEADERS = (
    "tumorsamplebarcodefull",
    "tumorsamplebarcode",
    *SAMPLE_LABELS,
    "ind",
    *PATIENT_LABELS,
)
_GENE_HEADERS = ("hugosymbol", *SYMBOL_LABELS, "gene")
_DETAILS = {
    "change": ("hgvspshort", "proteinchange", "aachange", "aminoacidchange", "hgvsp", "hgvsc"),
    "entrez": ("entrezgeneid",),
    "build": ("ncbibuild", "build", "assembly", "assemblyversion", "genome"),
    "chromosome": ("chromosome", "chr", "chrom"),
    "start": ("startposition", "start", "pos", "position", "chromosomestart"),
    "ref": ("referenceallele", "ref"),
    "alt": ("tumorseqallele2", "alt", "allele"),
}
_ANY_ID = re.compile(r"ENS[A-Z]+\d{6}.*|\d+")
_ROWS_SAMPLED = 2000
_EFFECTS = set(SHORT_KINDS) - {"splice site"}
_NOT_SOMATIC = ("germline", "wildtype", "loh")
# The last two are TCGA's notes on how a sample's DNA was amplified.
_PASSED = {"", "pass", "wga", "native_wga_mix"}
_STUDY_FILE = re.compile(r"data_mutations.*")
_STUDY_COPY_NUMBER = re.compile(r"(?i)data_cna\.txt(\.gz)?")
_SEQUENCED = "#sequenced_samples:"

# The first pattern that a protein change meets gives its kind.
_PROTEIN_CHANGES = {
    "promoter": r"promoter",
    "splice site": r"splice",
    "frameshift": r"fs",
    "other": r"^\*|^M1(?!\d)|\?$",
    "nonsense": r"\*$",
    "in-frame": r"del|ins|dup|>",
    "missense": r"^[A-Z]\d+[A-Z]$",
}


@dataclass(frozen=True, eq=False)
class Mutations:
    """The calls of one file."""

    label: str
    variants: pd.DataFrame
    """A row per call: `sample`, `gene`, `kind`, `change`, and `site`, which identifies it."""
    samples: list[str]
    """All that were sequenced, whether or not they have a call."""
    panel: list[str] | None = None
    """The genes that were sequenced in every sample, if the user or the format says so."""
    panel_of: dict[str, str] = field(default_factory=dict)
    """The name of each sample's panel, where the file or its study gives it."""
    panels: dict[str, list[str]] = field(default_factory=dict)
    """The genes of the panels that the study describes."""
    patients: dict[str, str] = field(default_factory=dict)
    """The patient of each sample, where the file names it."""
    with_copy_number: list[str] | None = None
    """The samples with copy-number data, where the file tells them from the others."""
    drivers_only: bool = False
    """True when only likely drivers are listed, so that their number is no mutation load."""
    notes: list[str] = field(default_factory=list)


def read_maf(
    source: Source, *, sequenced: Iterable[str] = (), panel: Iterable[str] | None = None
) -> Mutations:
    """Read a table with a row per call: a MAF file, or output of Funcotator, ANNOVAR or VEP.

    Calls that are germline by `Mutation_Status`, or that failed `FILTER` (in ANNOVAR's
    `Otherinfo` too), are left out. Of joined classes the most disruptive decides. TERT's promoter
    hotspots are c.-57, -124, -125, -138, -139 and -146.

    Parameters
    ----------
    source
        A file, gzipped or not, or a DataFrame. It needs a sample, a gene and a class for each call.
        A cBioPortal study, or its `data_mutations` file, also brings its gene panel matrix, its
        panel files, its list of sequenced samples, and the amplifications and deep deletions in
        `data_cna.txt`.
    sequenced
        Samples with no call. Those with any row, even a silent one, or in cBioPortal's
        `#sequenced_samples:` line are known already.
    panel
        The genes of targeted sequencing, if all samples had the same. For several panels, see
        `add_mutations`.

    Returns
    -------
    The calls, for `add_mutations`. `.variants` has a row for each.
    """
    if isinstance(sequenced, str) or isinstance(panel, str):
        raise InputError(
            f"{option('sequenced')} and {option('panel')} take lists of names, not one text."
        )
    if not isinstance(source, pd.DataFrame) and Path(source).is_dir():
        source = _study_file(Path(source))
    table = read_table(source, "mutation table")
    cells, notes = table.cells, list(table.notes)
    calls = _calls(table)
    gene, sample = calls["gene"], calls["sample"]
    is_call = (calls["class"] != "") | ~gene.isin(["", *filter(SUMMARY.fullmatch, set(gene))])
    if (nameless := is_call & (sample == "")).any():
        raise InputError(
            f"{table.label} has calls in {some(gene[nameless])} without a sample. Add the sample."
        )
    for verdict in labelled(cells, ("filter", "filters", "vcffilter")) or _annovar_filter(cells):
        # A sample whose every call failed is not known to be wild type.
        marks = cells[verdict].str.casefold().str.rstrip(".").str.split(r"\s*[,;]\s*")
        if (failed := is_call & ~marks.map(_PASSED.issuperset)).any():
            is_call &= ~failed
            reasons = some(cells[verdict][failed].unique())
            notes.append(f"Left out {failed.sum():,} calls whose {verdict} is {reasons}.")
    listed = {*sample[is_call | (gene == "")], *map(str, sequenced), *_declared_samples(source)}
    for status in labelled(cells, ("mutationstatus",)):
        if (inherited := cells[status].str.casefold().isin(_NOT_SOMATIC)).any():
            is_call &= ~inherited
            notes.append(f"Left out {inherited.sum():,} calls that are not somatic.")
    if not is_call.any():
        raise InputError(
            f"{table.label} has no somatic call that passed its filter. {' '.join(notes)} A call "
            "passes if its filter is PASS or empty."
        )
    panel_of, panels, copy_number = dict[str, str](), dict[str, list[str]](), None
    with_copy_number = None
    if not isinstance(source, pd.DataFrame) and _STUDY_FILE.fullmatch(Path(source).name):
        profiled, panel_of, panels = _study_panels(Path(source).parent)
        listed.update(profiled)
        panel_of = dict.fromkeys(listed, EXOME) | panel_of if panel_of else {}
        if study := _study_copy_number(Path(source).parent, listed, notes):
            copy_number, with_copy_number = study
    for column in labelled(cells, PANEL_LABELS)[:1]:
        named = cells[column] != ""
        panel_of |= dict(zip(sample[named], cells[column][named].map(panel_name), strict=True))
    calls = _named(_classified(calls[is_call], table.label, notes), table.label, notes)
    variants = calls.assign(site=_sites(calls))[["sample", "gene", "kind", "change", "site"]]
    return Mutations(
        table.label if isinstance(source, pd.DataFrame) else Path(source).name,
        pd.concat([variants, copy_number], ignore_index=True),
        sorted(listed - {""}),
        None if panel is None else sorted(set(panel)),
        panel_of,
        panels,
        with_copy_number=with_copy_number,
        notes=notes,
    )


def read_fmone(path: str | os.PathLike[str]) -> Mutations:
    """Read IMvigor210's known and likely drivers, and its copy-number calls. This needs R.

    Parameters
    ----------
    path
        `fmone.RData` of IMvigor210CoreBiologies.

    Returns
    -------
    The calls, for `add_mutations`. They join a cohort by patient, since their sample IDs are not
    those of the expression data.
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    require()
    remedy = "Use data/fmone.RData of IMvigor210CoreBiologies."
    try:
        read = source(SCRIPTS / "fmone.R").read_fmone(path.resolve())
    except RError as error:
        raise InputError(f"{path} cannot be read as R data ({error}). {remedy}") from error
    if read is None:
        raise InputError(f"{path} holds no FoundationOne calls. {remedy}")
    calls = read["calls"]
    calls = calls.assign(site=calls["change"].str.split("; *")).explode("site", ignore_index=True)
    is_short = calls["assay"].str.endswith("_short")
    change = calls["site"].str.replace(r"^.*_p\.|\([^()]*\)$", "", regex=True)
    calls["kind"] = change.map(_kind).where(is_short, calls["assay"])
    calls["change"] = change.where(is_short, calls["site"])
    calls["site"] = calls["gene"] + " " + calls["site"]
    patients = dict(read["samples"].to_numpy())
    return Mutations(
        path.name,
        calls[["sample", "gene", "kind", "change", "site"]],
        sorted(patients),
        panel=sorted(read["genes"]["gene"]),
        patients=patients,
        drivers_only=True,
    )


def read_panels(given: Panels) -> dict[str, list[str]]:
    """Each panel's genes, from a dict, from cBioPortal's panel files, or from gene lists."""
    if isinstance(given, Mapping):
        if any(isinstance(genes, str) for genes in given.values()):
            raise InputError(f"In {option('panels')}, give each panel a list of genes.")
        return {str(name): list(genes) for name, genes in given.items()}
    found: dict[str, list[str]] = {}
    for path in map(Path, [given] if isinstance(given, str | os.PathLike) else given):
        if path.is_dir():
            found |= _panel_files(path)
        else:
            found |= _panel_file(path) or read_gene_sets(path)
    return found


def kind_of(text: str) -> str | None:
    """The kind of call that a class stands for.

    Parameters
    ----------
    text
        A term, or several joined as in `missense_variant&splice_region_variant`.

    Returns
    -------
    The most disruptive term's kind. None if a term is not known and no other changes the protein.
    """
    terms = (re.sub(r"[\W_]", "", term) for term in re.split(r"[&,;+|/]|\\x3b", text.lower()))
    bare = [re.sub("(?<=.)(variant|mutation|sn[vp])$", "", term) for term in terms]
    kinds = (next((k for k, form in _TERMS.items() if re.fullmatch(form, t)), None) for t in bare)
    return min(kinds, key=_ORDER.index)


def _in_tert_promoter(calls: pd.DataFrame) -> tuple[pd.Series, list[str]]:
    """Find the hotspots of TERT's promoter, which annotators class as non-coding.

    Parameters
    ----------
    calls
        `gene`, `kind`, `class`, `change`, `build`, `chromosome` and `start`, as text.

    Returns
    -------
    Whether each call is one, and notes for the log.
    """
    is_tert = calls["gene"].isin([g for g in set(calls["gene"]) if "TERT" in re.split("[;,]", g)])
    start = pd.to_numeric(calls["start"], errors="coerce")
    near = calls[(is_tert | start.between(1_295_000, 1_295_300)) & calls["kind"].eq(SILENT)]
    # A position in one build's promoter can lie in the other's first exon.
    near = near[~near["class"].str.contains("silent|synonymous", case=False)]
    build = near["build"].str.replace("19", "37").str.extract("(3[678])")[0]
    is_hot = pd.Series(False, near.index)
    for name, origin in _TERT_START.items():
        is_hot |= (start[near.index] - origin).isin(_TERT_HOTSPOTS) & build.fillna(name).eq(name)
    is_hot &= near["chromosome"].str.fullmatch("(chr)?5", case=False) | is_tert[near.index]
    is_hot |= is_tert[near.index] & near["change"].str.contains(_TERT_CHANGE, case=False)
    is_upstream = near["class"].str.contains(r"(?:5|five)\D*flank|upstream", case=False)
    others = is_tert[near.index] & is_upstream & ~is_hot
    unplaced = others & start[near.index].isna() & near["change"].eq("")
    counts = {
        "calls at hotspots of TERT's promoter count as mutations": is_hot,
        "calls upstream of TERT have no position, and count as promoter mutations": unplaced,
        "calls upstream of TERT are at no hotspot, and do not count": others & ~unplaced,
    }
    notes = [f"{found.sum():,} {what}." for what, found in counts.items() if found.any()]
    return (is_hot | unplaced).reindex(calls.index, fill_value=False), notes


def panel_name(cell: str) -> str:
    return EXOME if _EVERY_GENE.fullmatch(key(cell)) else cell or UNNAMED_PANEL


def _fields(path: Path) -> dict[str, str]:
    """cBioPortal's lines of `name: value`."""
    parts = (line.partition(":") for line in lines(path))
    return {name.strip(): value.strip() for name, _, value in parts}


def _panel_file(path: Path) -> dict[str, list[str]]:
    fields = _fields(path)
    if not {"stable_id", "gene_list"} <= fields.keys():
        return {}
    return {fields["stable_id"]: fields["gene_list"].split()}


def _panel_files(folder: Path) -> dict[str, list[str]]:
    files = sorted([*folder.glob("*gene_panel*.txt"), *folder.glob("gene_panels/*.txt")])
    return {name: genes for file in files for name, genes in _panel_file(file).items()}


def _study_panels(folder: Path) -> tuple[list[str], dict[str, str], dict[str, list[str]]]:
    """Of a cBioPortal study: the sequenced samples, their panels, and the panels' genes."""
    panel_of: dict[str, str] = {}
    for file in sorted(folder.glob("data_gene*_matrix.txt"))[:1]:
        cells = read_table(file).cells
        for column in labelled(cells, ("mutations",)):
            panel_of = dict(zip(cells.iloc[:, 0], cells[column], strict=True))
    sequenced = [sample for sample, panel in panel_of.items() if panel]
    if (case_list := folder / "case_lists" / "cases_sequenced.txt").is_file():
        sequenced = _fields(case_list).get("case_list_ids", "").split()
    # The format has NA for a sample that was sequenced with no panel.
    named = {sample: panel_name(panel or EXOME) for sample, panel in panel_of.items()}
    return sequenced, named, _panel_files(folder)


def _study_copy_number(
    folder: Path, sequenced: set[str], notes: list[str]
) -> tuple[pd.DataFrame, list[str]] | None:
    """The calls of 2 and -2 in a cBioPortal study's table of copy number, and its samples."""
    files = [path for path in sorted(folder.iterdir()) if _STUDY_COPY_NUMBER.fullmatch(path.name)]
    if not files:
        return None
    # Read as numbers, since a genome-wide table has millions of cells.
    try:
        table = pd.read_csv(files[0], sep="\t", comment="#")
        if "Hugo_Symbol" not in table:
            notes.append(f"Left out the copy number in {files[0].name}: it has no Hugo_Symbol.")
            return None
        table = table.set_index("Hugo_Symbol")
        table = table.loc[table.index.notna(), table.columns.isin(sequenced)]
        levels = table.apply(pd.to_numeric).to_numpy(dtype=float)
    except ValueError as error:
        raise InputError(
            f"{files[0]} cannot be read ({error}). It needs tabs between the column Hugo_Symbol "
            "and a column of numbers from -2 to 2 for each sample. Correct it, or move it "
            "elsewhere."
        ) from error
    genes, samples = np.nonzero(np.abs(levels) == 2)
    kinds = np.where(levels[genes, samples] > 0, "amplification", "deletion")
    notes.append(f"Read {len(kinds):,} amplifications and deep deletions from {files[0].name}.")
    measured = table.columns[~np.isnan(levels).all(axis=0)].tolist()
    if lacking := sorted(sequenced - {*measured, ""}):
        notes.append(
            f"{len(lacking):,} sequenced samples have no copy number, so their amplifications and "
            f"deletions are unknown: {some(lacking, 3)}."
        )
    calls = {
        "sample": table.columns[samples],
        "gene": table.index[genes].astype(str).str.strip(),
        "kind": kinds,
    }
    return pd.DataFrame(calls).assign(change="", site=""), measured


def tested_genes(
    panel_of: pd.Series, listed: Mapping[str, list[str]], variants: pd.DataFrame
) -> tuple[dict[str, list[str]], list[str]]:
    """The genes of each panel in use, and the panels that have no list.

    `panel_of` has a panel for each sample of `variants`. Without a list, only a call shows that a
    panel tests a gene.
    """
    lists = {key(name): genes for name, genes in listed.items()}
    used = sorted(set(panel_of) - {EXOME})
    called = variants.groupby(variants["sample"].map(panel_of))["gene"].agg(list)
    tested = {name: lists.get(key(name), called.get(name, [])) for name in used}
    return tested, [name for name in used if key(name) not in lists]


def matched(given: Mapping[str, list[str]], used: set[str]) -> dict[str, list[str]]:
    """The user's gene lists under the names of the panels in use."""
    if len(given) == len(used) == 1:
        return dict.fromkeys(used, *given.values())
    if not set(map(key, given)) & set(map(key, used)):
        raise InputError(
            f"{option('panels')} lists the genes of {some(given)}, but the samples' panels are "
            f"{some(sorted(used))}. Name each list, or its file, after its panel. A column 'panel' "
            "in the clinical or mutation table says which panel a sample had."
        )
    return dict(given)


def _study_file(folder: Path) -> Path:
    for name in ("data_mutations", "data_mutations_extended"):
        for file in sorted(folder.glob(f"{name}.*")):
            return file
    raise InputError(
        f"{folder} is a folder without cBioPortal's data_mutations.txt. Give one table of calls."
    )


def _annovar_filter(cells: pd.DataFrame) -> list[str]:
    """ANNOVAR passes a VCF's columns on without their names. FILTER is the fifth after POS."""
    others = [name for name in cells if re.fullmatch(r"(?i)otherinfo[._]?\d*", name)]
    head = cells[others].head(_ROWS_SAMPLED)
    for position, ref, alt, verdict in zip(
        others, others[2:], others[3:], others[5:], strict=False
    ):
        is_vcf = head[position].str.isdecimal() & head[ref].str.fullmatch("(?i)[ACGTN]+")
        if (is_vcf & head[alt].str.match("(?i)[ACGTN*<.]")).mean() > 0.5:
            return [verdict]
    return [name for name in others if (cells[name] == "PASS").any()][:1]


def _calls(table: Table) -> pd.DataFrame:
    """The columns that matter, under our names. Genes and classes are also found by content."""
    cells = table.cells
    hinted = [name for name in cells if re.search("sample|barcode|patient|case", name.lower())]
    only_hint = hinted if len(hinted) == 1 else []
    columns = {
        "sample": labelled(cells, _SAMPLE_HEADERS)[:2] or only_hint,
        "gene": (labelled(cells, _GENE_HEADERS) or _gene_columns(cells))[:1],
        "class": labelled(cells, ("variantclassification",)) or _class_columns(cells),
    }
    names = ("Tumor_Sample_Barcode", "Hugo_Symbol", "Variant_Classification")
    if absent := [name for name, found in zip(names, columns.values(), strict=True) if not found]:
        raise InputError(
            f"{table.label} is not a table of calls: it lacks {some(absent)}, and has "
            f"{some(cells)}. Add or rename the columns."
        )
    columns |= {name: labelled(cells, labels)[:1] for name, labels in _DETAILS.items()}
    calls = pd.DataFrame("", cells.index, list(columns))
    for name, found in columns.items():
        for column in reversed(found):  # The first that is filled.
            calls[name] = cells[column].where(~cells[column].isin(("", ".")), calls[name])
    for column in labelled(cells, ("location",)) if not columns["start"] else ():  # VEP's 5:1295228
        calls[["chromosome", "start"]] = cells[column].str.extract(r"(\w+):(\d+)").fillna("")
    return calls


def _shares(cells: pd.DataFrame, fits: Callable[[str], bool]) -> pd.Series:
    """For each column, the share of its filled cells that fit."""
    shares = {}
    for name, column in cells.iloc[:: len(cells) // _ROWS_SAMPLED + 1].items():
        counts = column[~column.isin(NO_GENE)].value_counts()
        shares[name] = sum(n for text, n in counts.items() if fits(text)) / max(counts.sum(), 1)
    return pd.Series(shares).sort_values(ascending=False, kind="stable")


def _gene_columns(cells: pd.DataFrame) -> list[str]:
    for shares in (
        _shares(cells, lambda text: text in bundled().current),
        _shares(cells, lambda text: text.startswith("ENSG") and ":" not in text),
    ):
        if shares.iloc[0] > 0.3:
            return [shares.index[0]]
    return []


def _class_columns(cells: pd.DataFrame) -> list[str]:
    """ANNOVAR has two: the effect of an exonic call, and then the place of any call."""
    known = _shares(cells, lambda text: kind_of(text) not in (None, UNCLASSIFIED))
    possible = _shares(cells, lambda text: kind_of(text) is not None)
    found = [name for name in cells if known[name] > 0 and possible[name] > 0.5]
    effects = _shares(cells[found], lambda text: kind_of(text) in _EFFECTS) if found else {}
    return sorted(found, key=lambda name: (-effects[name], -known[name]))


def _classified(calls: pd.DataFrame, label: str, notes: list[str]) -> pd.DataFrame:
    calls = calls.assign(kind=calls["class"].map({c: kind_of(c) for c in set(calls["class"])}))
    # Alone, these words may mean a few bases. Beside amplifications they mean the whole gene.
    if (calls["kind"] == "amplification").any():
        calls.loc[calls["class"].str.fullmatch("(?i)del(etion)?|loss"), "kind"] = "deletion"
    if (unknown := calls["kind"].isna()).any():
        raise InputError(
            f"{label}: the class of some calls holds {some(calls.loc[unknown, 'class'])}, so it is "
            "unclear whether they change a protein. Use MAF's terms, such as Missense_Mutation or "
            "Silent, and Amplification or Deep_Deletion for copy number. Unknown leaves those "
            "genes' status missing."
        )
    in_promoter, said = _in_tert_promoter(calls)
    calls.loc[in_promoter, ["gene", "kind"]] = "TERT", "promoter"
    notes += said
    if (unclear := calls["kind"] == UNCLASSIFIED).any():
        notes.append(
            f"{unclear.sum():,} calls have no clear effect ({some(calls.loc[unclear, 'class'])}). "
            "They are not in the load, and a gene with no other call has a missing status."
        )
    return calls


def _named(calls: pd.DataFrame, label: str, notes: list[str]) -> pd.DataFrame:
    """A row for each gene of a call, under its symbol."""
    names = {
        text: re.split(r"[;,]|\\x3b", re.sub(r"\(.*?\)", "", text)) for text in set(calls["gene"])
    }
    calls = calls.assign(gene=calls["gene"].map(names)).explode("gene").rename_axis("row")
    calls = calls.reset_index()
    ids = list(filter(STABLE_ID.fullmatch, set(calls["gene"])))
    if calls["gene"].isin(ids).mean() > 0.5 and not unavailable(PACKAGE):
        symbols = symbols_of_ids(ids)
        calls["gene"] = calls["gene"].map(symbols).fillna(calls["gene"])
    if calls["entrez"].any() and not unavailable(PACKAGE):
        calls["gene"] = _by_entrez_id(calls["gene"], calls["entrez"].str.removesuffix(".0"))
    coding = calls.loc[calls["kind"] != SILENT, "gene"]
    if (unnamed := coding.isin([*NO_GENE, *filter(_ANY_ID.fullmatch, set(coding))])).mean() > 0.5:
        raise InputError(
            f"{label} mostly has {some(coding[unnamed])} for a gene, so every gene would seem wild "
            "type. Give gene symbols."
        )
    if dates := sorted(filter(genes_of_date, set(calls["gene"]))):
        notes.append(f"A spreadsheet has turned gene symbols into the dates {some(dates)}.")
    return calls


def _by_entrez_id(genes: pd.Series, ids: pd.Series) -> pd.Series:
    """Where several genes have had one name, as with MLL4, the ID beside it decides."""
    known = load()

    def decided(name: str, entrez: str) -> str:
        rivals = () if name in known.current else known.aliases.get(name, ())
        fitting = [gene for gene in known.ids.get(entrez, ()) if gene in rivals]
        return fitting[0] if len(rivals) > 1 and fitting else name

    return pd.Series(map(decided, genes, ids), genes.index, dtype=object)


def _sites(calls: pd.DataFrame) -> pd.Series:
    """What makes rows one call, such as VEP's row for each transcript."""
    by_place = calls["chromosome"].str.cat(calls[["start", "ref", "alt"]], sep=" ")
    by_gene = calls["gene"].str.cat([calls["class"], calls["change"], by_place], sep=" ")
    # With neither a position nor a change, two equal rows may well be two mutations.
    is_told = (calls["start"] != "") | (calls["change"] != "")
    site = by_gene.where(is_told, "row " + calls["row"].astype(str))
    return by_place.where((calls["start"] != "") & (calls["chromosome"] != ""), site)


def _declared_samples(source: Source) -> list[str]:
    if isinstance(source, pd.DataFrame):
        return []
    comments = takewhile(lambda line: line.startswith("#"), lines(Path(source)))
    declared = [line.removeprefix(_SEQUENCED) for line in comments if line.startswith(_SEQUENCED)]
    return " ".join(declared).split()


def _kind(change: str) -> str:
    return next(
        (kind for kind, form in _PROTEIN_CHANGES.items() if re.search(form, change)), "other"
    )
