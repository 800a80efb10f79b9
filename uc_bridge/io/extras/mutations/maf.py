"""Tables of annotated calls: MAF files, and the tables of Funcotator, ANNOVAR and VEP."""

import re
from collections.abc import Callable, Iterable
from itertools import takewhile
from pathlib import Path

import pandas as pd

from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.catalogue import PACKAGE, bundled, load
from uc_bridge.genes.dates import genes_of_date
from uc_bridge.genes.resolution import symbols_of_ids
from uc_bridge.io.expression.annotation import STABLE_ID
from uc_bridge.io.extras.mutations.calls import (
    NO_GENE,
    SHORT_KINDS,
    SILENT,
    UNCLASSIFIED,
    Mutations,
)
from uc_bridge.io.extras.mutations.classes import in_tert_promoter, kind_of
from uc_bridge.io.extras.mutations.panels import EXOME, PANEL_LABELS, panel_name, study_panels
from uc_bridge.io.tables.table import Source, Table, read_table
from uc_bridge.io.tables.text import (
    PATIENT_LABELS,
    SAMPLE_LABELS,
    SUMMARY,
    SYMBOL_LABELS,
    labelled,
    lines,
)
from uc_bridge.r.packages import unavailable

# The full barcode tells a patient's primary tumour from a metastasis.
_SAMPLE = ("tumorsamplebarcodefull", "tumorsamplebarcode", *SAMPLE_LABELS, "ind", *PATIENT_LABELS)
_GENE = ("hugosymbol", *SYMBOL_LABELS, "gene")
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
_SEQUENCED = "#sequenced_samples:"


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
        panel files and its list of sequenced samples.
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
    panel_of, panels = dict[str, str](), dict[str, list[str]]()
    if not isinstance(source, pd.DataFrame) and _STUDY_FILE.fullmatch(Path(source).name):
        profiled, panel_of, panels = study_panels(Path(source).parent)
        listed.update(profiled)
        panel_of = dict.fromkeys(listed, EXOME) | panel_of if panel_of else {}
    for column in labelled(cells, PANEL_LABELS)[:1]:
        named = cells[column] != ""
        panel_of |= dict(zip(sample[named], cells[column][named].map(panel_name), strict=True))
    calls = _named(_classified(calls[is_call], table.label, notes), table.label, notes)
    return Mutations(
        table.label if isinstance(source, pd.DataFrame) else Path(source).name,
        calls.assign(site=_sites(calls))[["sample", "gene", "kind", "change", "site"]],
        sorted(listed - {""}),
        None if panel is None else sorted(set(panel)),
        panel_of,
        panels,
        notes=notes,
    )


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
        "sample": labelled(cells, _SAMPLE)[:2] or only_hint,
        "gene": (labelled(cells, _GENE) or _gene_columns(cells))[:1],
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
    if (unknown := calls["kind"].isna()).any():
        raise InputError(
            f"{label}: the class of some calls holds {some(calls.loc[unknown, 'class'])}, so it is "
            "unclear whether they change a protein. Use MAF's terms, such as Missense_Mutation or "
            "Silent, or write Unknown, which leaves those genes' status missing."
        )
    in_promoter, said = in_tert_promoter(calls)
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
