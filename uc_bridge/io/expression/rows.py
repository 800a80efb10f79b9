"""Keeping the rows and columns that are measurements, and setting clinical rows aside.

A row with a known clinical name is removed from the genes. An ambiguous name stops the import.
"""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from uc_bridge.cohort import Floats
from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.recognition import evidence, is_gene, other_species, split_names
from uc_bridge.genes.symbols import Catalogue, genes_of_date, standard_spelling
from uc_bridge.io.clinical.readings import is_clinical_name
from uc_bridge.io.expression.genes import STABLE_ID, UNNAMED, matching_column
from uc_bridge.io.expression.source import CONTROL, Expression, Options, gene_of, keep_or_ignore
from uc_bridge.io.tables.table import as_text
from uc_bridge.io.tables.text import SUMMARY, key

_LARGE_TABLE = 5000
"""A table this large is genome-wide, so names such as CRP and old symbols are expected in it."""

# Clinical variables that the clinical reader has no field for, and that name no gene.
_CLINICAL = re.compile(
    r"(durable)?(clinical)?benefit|dcb|ndb|orr|pcr|followup(time|days|months)?|relapse|recurrence"
    r"|progression|treatment|therapy|cohort|cluster|subtype|grade|histology|smoking|(tumou?r)?purity"
    r"|bmi|nlr|kps|cps|tps|msi|tils|aval"
)
# Clinical abbreviations that are also a gene's symbol or alias.
_GENE_OR_CLINICAL = re.compile(
    "AGE|OS|DSS|CSS|RFS|EFS|MFS|TTP|TTF|TTR|TTD|DOR|BOR|CR|PR|SD|PD|TRG|ARM|RACE|SEX|TNM|T"
    "|DCR|CRP|AFP|PSA|CEA|LDH|HGB|PLT|ANC|ALC|AST|ALT|ALP|GFR|FGA|HRD|TIL|GEP|COPD"
    "|DMFS|LRFS|DRFS|[Ii]DFS|BCSS|TFS|TTE|PPS|MPR|CBR|RCB|DOD|NED"
)
# Usually genes, but also albumin, heart rate, metastasis and two stains. Values are symbols.
_MOSTLY_GENES = {
    "ALB": "ALB",
    "HR": "HR",
    "MET": "MET",
    "PDL1": "CD274",
    "PD-L1": "CD274",
    "HER2": "ERBB2",
}
_CLINICAL_PART = re.compile(
    r"(?i)respon|surviv|benefit|progress|relaps|recur|recist|censor|cnsr|death|status|event|month"
    r"|days|score|grade|stage|(resp|surv)$"
    r"|^(ttnt|os|[pdre]fs|d?mfs|[dc]ss|[pd]fi|tt[pf]|dor|dcb|orr|bor|tmb|resp|surv|pd.?l1|ki.?67)"
    r"(\d{0,3}[mdyw]?$|[_. ]|time|mo)"
)
# Transcripts with no symbol: accessions, clones, probes, and Rfam's families of small RNAs.
_TRANSCRIPT = re.compile(
    r"\d+|.*(\d{4}|[A-Z]\d{3}|\d\.\d|_at$|RNA|SRP|_exon|_intron|_ribozyme).*|[A-Z][\w-]*\.\d+"
    r"|(sno|mir-|let-|Vault|Telomerase|Hammerhead|Clostridiales).*|U\d+(atac)?|7SK|Pinc|pk"
)
_LIKE_A_SYMBOL = re.compile(r"[A-Z]{2}[A-Z\d@./-]*|[A-Z]\d+(orf|[A-Z])[A-Z\d@./-]*")
_NUMBERED_SERIES = 10


def tidy_samples(source: Expression, options: Options, log: list[str]) -> Expression:
    """Drop the columns that are no samples."""
    samples = pd.Index(source.samples)
    labels = {*samples, *source.genes["source_id"].replace("", UNNAMED), *source.skipped_labels}
    if unknown := sorted(
        options.ignore - labels - set(() if source.sample_data is None else source.sample_data)
    ):
        raise InputError(
            f"{source.label} has no row or column {some(unknown)}. Correct {option('ignore')}."
        )
    if ignored := sorted(options.ignore.intersection(samples)):
        log.append(f"Left out by {option('ignore')}: {some(ignored, 30)}.")
    is_total = np.array([bool(SUMMARY.fullmatch(sample)) for sample in samples])
    if (is_dropped := is_total | np.isnan(source.values).all(axis=1)).any():
        log.append(f"Dropped samples that are totals or empty: {some(samples[is_dropped])}.")
    return source.subset(samples=~is_dropped & ~samples.isin(options.ignore))


def check_sample_ids(source: Expression) -> None:
    """Refuse sample IDs that are empty or repeat."""
    samples = pd.Index(source.samples)
    if "" in samples:
        raise InputError(f"{source.label} has values with no sample ID. Name every sample.")
    if samples.has_duplicates:
        raise InputError(
            f"{source.label} repeats the sample IDs {some(samples[samples.duplicated()])}. Give "
            "each sample its own ID, and tie a patient's samples together with a `patient` column."
        )


def tidy_genes(
    source: Expression, options: Options, mapped: Collection[str], log: list[str]
) -> Expression:
    """Drop the rows that are not genes, and move those that describe samples to `sample_data`."""
    given = source.genes["source_id"]
    if "symbol" in source.genes:  # A row with no ID goes by the name beside it.
        given = given.where(given != "", source.genes["symbol"].fillna(""))
        source = replace(source, genes=source.genes.assign(source_id=given))
    source = _with_ids_and_symbols_split(source, options)
    ids = source.genes["source_id"]
    names = source.genes.get("symbol", ids).fillna(ids)
    dropped = {
        "summary rows, which are not genes": ids.str.fullmatch(SUMMARY).to_numpy(),
        "NanoString controls": np.array([bool(CONTROL.fullmatch(name)) for name in names]),
        "rows with no values": np.isnan(source.values).all(axis=0),
        "rows that repeat an identifier and its values": _repeats(source),
    }
    keep = np.ones(len(ids), dtype=bool)
    for reason, mask in dropped.items():
        if (mask := mask & keep).any():
            log.append(f"Dropped {mask.sum():,} {reason}: {some(sorted(ids[mask]))}.")
        keep &= ~mask
    source, given = source.subset(genes=keep), given[keep]
    if source.values.size:
        _check_rows_per_gene(source)
        moved = _clinical_rows(source, given, options, mapped)
        source = _moved_to_sample_data(source, moved, log) if moved.any() else source
    if not source.values.size:
        raise InputError(
            f"{source.label} holds no expression values. Check that it is the right file."
        )
    return replace(source, values=np.ascontiguousarray(source.values))


def _clinical_rows(
    source: Expression, labels: pd.Series, options: Options, mapped: Collection[str]
) -> np.ndarray:
    """A mask of the rows that leave the genes.

    `labels` are the rows' names as the file has them, and `mapped` those that were named as fields.
    """
    names = source.genes["source_id"].replace("", UNNAMED)
    labels = labels.replace("", UNNAMED).set_axis(names.index)
    is_kept = labels.isin(options.keep) | names.isin(options.keep)
    is_removed = labels.isin(options.ignore) | (labels.isin(mapped) & ~is_kept)
    is_undecided = ~(is_removed | is_kept | _is_annotated(source, options))
    catalogue = options.catalogue
    clinical_names = [name for name in set(names[is_undecided]) if _is_clinical(name, catalogue)]
    is_removed |= is_undecided & names.isin(clinical_names)
    is_undecided &= ~is_removed
    # A quantifier's output, an array and a saved cohort hold only genes, so they are not checked.
    if is_undecided.any() and not (source.unit_is_fixed or source.probes or source.record):
        ambiguous = _unrecognised_names(names, is_undecided, catalogue)
        is_mixed = len(ambiguous) + is_removed.sum() >= len(names) / 100
        ambiguous += _abbreviations_near_clinical_rows(
            names, is_undecided, is_removed | names.isin(ambiguous)
        )
        ambiguous += _ambiguous_symbols(names, is_undecided, source.values, is_mixed=is_mixed)
        if ambiguous:
            raise _ambiguity_error(source.label, names[is_undecided], sorted(set(ambiguous)))
    return is_removed.to_numpy()


def _is_annotated(source: Expression, options: Options) -> pd.Series:
    """The rows that are genes by an ID, by a symbol beside their name, or by the gene table."""
    genes, ids = source.genes, source.genes["source_id"]
    found = ids.str.fullmatch(STABLE_ID).astype(bool)
    if "gene_id" in genes:
        found |= genes["gene_id"].notna()
    if "symbol" in genes:
        found |= genes["symbol"].notna() & (genes["symbol"] != ids)
    if options.genes is not None and not found.all():
        found |= ids.isin(options.genes.cells[matching_column(options.genes, ids)[0]])
    return found | ((ids == "") & ((ids == "").sum() > 1))


def _is_clinical(name: str, catalogue: Catalogue) -> bool:
    if name in catalogue.current or name in catalogue.aliases or _GENE_OR_CLINICAL.fullmatch(name):
        return False
    return is_clinical_name(name) or bool(_CLINICAL.fullmatch(key(name)))


def _unrecognised_names(
    names: pd.Series, is_undecided: pd.Series, catalogue: Catalogue
) -> list[str]:
    """The names that are neither a known gene's nor shaped like a transcript's."""
    is_large, is_other_species = len(names) >= _LARGE_TABLE, bool(other_species(names))
    unknown = [name for name in set(names[is_undecided]) if name not in catalogue.current]
    series = Counter(name.rstrip("0123456789") for name in unknown)

    def is_word(given: str) -> bool:
        name = standard_spelling(given.upper() if is_other_species else given)
        has_digit = bool(re.search(r"\d", name))
        if name in catalogue.current or name in catalogue.previous or genes_of_date(name):
            return False
        if name in _MOSTLY_GENES or (is_gene(name) and (has_digit or name.isupper())):
            return False
        if _GENE_OR_CLINICAL.fullmatch(name.upper()):
            return not (is_large and name in ("T", "CEA"))  # Older annotations have these.
        if name in catalogue.aliases and not re.fullmatch(r"(OS|PFS)\d+", name):
            # Almost any three letters are an alias of some gene, so a short alias proves little.
            return len(name) <= 3 and not has_digit and not is_large
        if _CLINICAL_PART.search(name):
            return True
        if _TRANSCRIPT.fullmatch(given) or series[given.rstrip("0123456789")] >= _NUMBERED_SERIES:
            return False
        if not is_large:
            return not (has_digit and _LIKE_A_SYMBOL.fullmatch(name))
        is_symbol = (len(name) > 2 and _LIKE_A_SYMBOL.fullmatch(name)) or name == UNNAMED
        return not is_symbol and (not has_digit or bool(re.search(r"[a-z]{4}| ", name)))

    words = list(filter(is_word, unknown))
    if len(words) <= len(names) / 10 or evidence(names.tolist(), catalogue).is_strong:
        return words
    # Most names are not genes, as in a table of pathways, so only clinical words are reported.
    return [
        word for word in words if _CLINICAL_PART.match(word) or _GENE_OR_CLINICAL.fullmatch(word)
    ]


def _abbreviations_near_clinical_rows(
    names: pd.Series, is_undecided: pd.Series, is_clinical: pd.Series
) -> list[str]:
    """Names such as EFS where users add rows: at either end, or next to clinical rows."""
    is_abbreviation = is_undecided & names.str.fullmatch(_GENE_OR_CLINICAL)
    is_anchor = is_clinical.copy()
    is_anchor.iloc[[0, -1]] |= is_abbreviation.iloc[[0, -1]].to_numpy()
    is_gene_row = ~(is_abbreviation | is_clinical)
    runs = is_gene_row.cumsum()
    return names[is_abbreviation & runs.isin(runs[is_anchor])].tolist()


def _ambiguous_symbols(
    names: pd.Series, is_undecided: pd.Series, values: Floats, *, is_mixed: bool
) -> list[str]:
    """The genes' names that may stand for a clinical variable here."""
    is_large = len(names) >= _LARGE_TABLE
    # R and pandas number the second of two columns with one name.
    bare = names.str.replace(r"(\.\d|[._][xy])$", "", regex=True)
    has_row_per_probe = bare[is_undecided].duplicated().sum() > max(5, len(names) / 100)
    could_be_clinical = bare.str.fullmatch(_GENE_OR_CLINICAL) | bare.isin([*_MOSTLY_GENES, UNNAMED])
    ambiguous = []
    for row in np.flatnonzero(is_undecided & could_be_clinical):
        name = bare.iloc[row]
        comes_twice = (is_undecided & bare.isin([name, _MOSTLY_GENES.get(name)])).sum() > 1
        is_binary = np.isin(values[:, row], (0, 1)).all() and 0.2 <= values[:, row].mean() <= 0.8
        if is_large:
            is_ambiguous = is_binary and (name in _MOSTLY_GENES or name == UNNAMED)
        else:
            is_ambiguous = is_binary or is_mixed or name not in _MOSTLY_GENES
        if is_ambiguous or (comes_twice and not has_row_per_probe):
            ambiguous.append(names.iloc[row])
    return ambiguous


def _ambiguity_error(label: str, names: pd.Series, ambiguous: list[str]) -> InputError:
    repeated = sorted(set(names[names.duplicated()]).intersection(ambiguous))
    rename = f" {some(repeated)} comes twice: if only one is a gene, rename the other."
    return InputError(
        f"{label}: {some(ambiguous, 10)} could be genes, or clinical values among them. "
        f"{keep_or_ignore(ambiguous, 'genes')}{rename if repeated else ''}"
    )


def _with_ids_and_symbols_split(source: Expression, options: Options) -> Expression:
    ids = source.genes["source_id"]
    if "symbol" in source.genes or (parts := split_names(ids.tolist())) is None:
        return source
    if options.genes is not None and matching_column(options.genes, ids)[1]:
        return source
    genes = source.genes.assign(source_id=parts["id"].to_numpy())
    if ids.str.startswith("Endogenous").any():
        parts["symbol"] = parts["symbol"].map(gene_of)
    if any(parts["symbol"]):
        genes["symbol"] = parts["symbol"].where(parts["symbol"] != "").to_numpy()
    return replace(source, genes=genes)


def _moved_to_sample_data(source: Expression, moved: np.ndarray, log: list[str]) -> Expression:
    names = source.genes["source_id"][moved].replace("", UNNAMED).tolist()
    log.append(
        f"Not genes, and moved to the samples' data ({option('keep')} overrules this): "
        f"{some(names, 30)}."
    )
    rows = pd.DataFrame(source.values[:, moved], columns=names).map(as_text)
    earlier = [] if source.sample_data is None else [source.sample_data.reset_index(drop=True)]
    sample_data = pd.concat([*earlier, rows], axis=1)
    return replace(
        source.subset(genes=~moved),
        sample_data=sample_data.loc[:, ~sample_data.columns.duplicated()],
    )


def _repeats(expression: Expression) -> np.ndarray:
    """A mask of rows that repeat a gene ID and its values. Rows that only share a symbol stay."""
    ids = expression.genes["source_id"]
    suspects = np.flatnonzero(ids.duplicated(keep=False) & ids.str.fullmatch(STABLE_ID))
    rows = pd.DataFrame(expression.values[:, suspects].T)
    described = expression.genes.iloc[suspects].reset_index(drop=True)
    repeats = np.zeros(len(ids), dtype=bool)
    repeats[suspects] = pd.concat([rows, described], axis=1).duplicated()
    return repeats


def _check_rows_per_gene(source: Expression) -> None:
    """Refuse names that repeat evenly or very often, which probes and transcripts do not."""
    ids = source.genes["source_id"]
    rows = ids[ids != ""].value_counts()
    is_stacked = len(rows) >= 5 and rows.median() > 1 and (rows == rows.median()).mean() > 0.8
    if is_stacked or rows.mean() >= 8:
        raise InputError(
            f"{source.label} has {len(ids):,} rows for only {len(rows):,} names, such as "
            f"{some(rows.index, 3)}, and they would be added up. If these are not the genes, name "
            f"their column with {option('genes_in')}. If samples are stacked, add a column of "
            "sample IDs."
        )
