"""Rows that stand among the genes and are labels or clinical values.

Left there, an outcome would predict itself. A symbol or an ID is moved only if the user says so.
"""

import re
from collections.abc import Collection

import numpy as np

from uc_bridge.cohort import Floats
from uc_bridge.errors import InputError, some
from uc_bridge.genes.catalogue import Catalogue
from uc_bridge.genes.dates import genes_of_date
from uc_bridge.genes.recognition import is_gene, other_species
from uc_bridge.io.clinical.readings import is_clinical_name
from uc_bridge.io.expression.source import Expression, Options
from uc_bridge.pp.units import GENOME_WIDE

# Transcripts with no symbol: accessions, clones, probes, and the families of small RNAs.
_TRANSCRIPT = re.compile(
    r"\d+|.*(\d{4}|[A-Z]\d{3}|\d\.\d|_at$|RNA|SRP|_exon).*|[A-Z][A-Z\d-]*\.\d+"
    r"|(sno|mir-|let-|Vault|Telomerase).*"
)
_WORD = re.compile(r"[a-z]{3}|[a-z] [A-Za-z]")
_PHRASE = re.compile(r"[a-z]{4}.*[ _.](?!RNA|exon)[A-Za-z]{4}")
_MOST_WORDS, _FEW_UNNAMED, _FEWEST_SAMPLES, _MOST_GENES = 500, 100, 4, 20_000
_FEW_WORDS, _LARGEST_LOG, _BY_CHANCE = 20, 35, 1e-4
# Among more genes than these, forgotten names and weak genes are too common to doubt.
_PANEL = range(8, 1000)


def clinical_rows(source: Expression, options: Options, named: Collection[str]) -> np.ndarray:
    """A mask over the genes. `named` are the rows that `--map` names."""
    genes, values = source.genes, source.values
    ids, catalogue = genes["source_id"], options.catalogue
    found = ids.isin(named).to_numpy(copy=True)
    is_doubted = np.array([_is_doubted(name, catalogue) for name in ids], dtype=bool)
    if (ids == "").sum() > 1:
        is_doubted &= ids != ""
    for column in {"symbol", "gene_id"} & set(genes):
        is_doubted &= genes[column].isna().to_numpy()
    doubted = ids[is_doubted]
    if doubted.empty:
        return found
    is_clinical = doubted.map(is_clinical_name).to_numpy(dtype=bool)
    if (sure := np.flatnonzero(~is_doubted)).size:
        is_alias = doubted.map(catalogue.aliases.__contains__).to_numpy(dtype=bool)
        has_digit = doubted.str.contains(r"\d").to_numpy(dtype=bool)
        is_word = doubted.str.contains(_WORD).to_numpy(dtype=bool) & ~is_alias
        # An annotation with many unnamed transcripts numbers its words, as in `Six3os1_2`.
        is_plain = ~has_digit | doubted.str.contains(_PHRASE).to_numpy(dtype=bool)
        is_word &= is_plain | (len(ids) < GENOME_WIDE and len(doubted) <= _FEW_UNNAMED)
        if is_word.sum() <= _MOST_WORDS and not other_species(ids):
            is_clinical = is_clinical | is_word
        if options.clinical is not None:
            is_listed = doubted.isin(options.clinical.cells.columns).to_numpy()
            is_clinical = is_clinical | (is_listed & ~has_digit & ~is_alias)
        # The built-in names, which have no IDs, are too few to show that a word is no gene.
        is_unknown = ~has_digit & ~is_alias & bool(catalogue.ids)
        is_panel = len(sure) in _PANEL and not other_species(ids)
        if is_panel and is_unknown.sum() <= min(_FEW_WORDS, len(sure)):
            is_clinical = is_clinical | (is_unknown & doubted.str.isalpha().to_numpy(dtype=bool))
        if len(values) >= _FEWEST_SAMPLES:
            own, others = values[:, is_doubted], values[:, sure[:: len(sure) // _MOST_GENES + 1]]
            is_clinical = (
                is_clinical
                | _is_another_kind(own, others)
                | (_is_label(own, others, is_unknown) & ~(is_alias & has_digit))
            )
    found[is_doubted] |= is_clinical
    return found


def refuse_namesakes(source: Expression, options: Options, *, is_mixed: bool) -> None:
    """Stop at rows such as CRP, MET or DOR, which could be genes or clinical values.

    `is_mixed` says that other rows of the table were clinical.
    """
    ids, catalogue, unit = source.genes["source_id"], options.catalogue, options.unit or "counts"
    is_mixed = is_mixed and bool(catalogue.ids) and len(ids) in _PANEL
    if {"symbol", "gene_id"} & set(source.genes) or (unit == "counts" and not is_mixed):
        return
    is_word = np.array([name.isalpha() and name not in options.keep for name in ids], dtype=bool)
    words, x = ids[is_word], source.values
    own, others = x[:, is_word], x[:, np.flatnonzero(~is_word)[:: len(ids) // _PANEL.stop + 1]]
    if words.empty or others.shape[1] < _FEWEST_SAMPLES:
        return
    is_odd = np.zeros(len(words), dtype=bool)
    if unit.startswith("log2") and np.nanmax(others) < _LARGEST_LOG:
        is_odd |= (own > _LARGEST_LOG).any(axis=0)
    for at in np.flatnonzero(~(own % 1 > 0).any(axis=0) & (unit != "counts")):
        # Weak genes can be whole by chance, as log2(1 + 1) is.
        if (seen := own[own[:, at] > 0, at]).size >= _FEWEST_SAMPLES:
            alike = others[(others > 0) & (others <= seen.max() + 1)]
            share = np.mean((alike if alike.size else others) % 1 == 0) + 0.01
            is_odd[at] |= share ** len(seen) * len(words) < _BY_CHANCE
    if is_mixed:
        is_odd |= [w.isupper() and not (w in catalogue.current or is_gene(w)) for w in words]
        if len(x) >= 2 * _FEWEST_SAMPLES and not _is_flag(others).any():
            is_odd |= _is_flag(own)
    if 0 < is_odd.sum() <= _FEW_WORDS:
        raise InputError(
            f"{source.label}: {some(words[is_odd], _FEW_WORDS)} could be genes, or clinical values "
            "among them. Name each with --keep if it is a gene, and with --ignore if not."
        )


def _is_flag(values: Floats) -> np.ndarray:
    return np.asarray(np.isin(values, (0, 1)).all(axis=0) & (values.mean(axis=0) >= 0.2))


def _is_doubted(name: str, catalogue: Catalogue) -> bool:
    if name.startswith("ENSG0") or name in catalogue.current or name in catalogue.previous:
        return False
    if is_gene(name):  # Only a case-blind match, if it is a clinical word.
        return not name.isupper() and name.isalpha() and is_clinical_name(name)
    is_transcript = _TRANSCRIPT.fullmatch(name) and not _PHRASE.search(name)
    return not (is_transcript or genes_of_date(name))


def _is_another_kind(own: Floats, genes: Floats) -> np.ndarray:
    """Whole numbers among decimals or the reverse, or values out of the genes' range."""
    floor, top = np.nanmin(genes), np.nanmax(genes)
    found = np.zeros(own.shape[1], dtype=bool)

    def is_whole(values: Floats) -> np.ndarray:
        return np.asarray(~(values % 1 > 0).any(axis=0) & (values > max(floor, 0)).any(axis=0))

    if (genes % 1 > 0).any():
        found |= is_whole(own) & ~is_whole(genes).any()
    else:
        found |= (own % 1 > 0).any(axis=0)
    if genes.shape[1] >= 10:
        found |= (own > 2 * top).any(axis=0) & (top < _LARGEST_LOG)
        found |= (own < 0).any(axis=0) & (floor == 0 or floor > 2)
    return found


def _is_label(own: Floats, genes: Floats, is_unknown_word: np.ndarray) -> np.ndarray:
    """A few codes, where no gene has so few values; or two large groups under an unknown word."""

    def levels(values: Floats) -> np.ndarray:
        return 1 + (np.diff(np.sort(values, axis=0), axis=0) > 0).sum(axis=0)

    few = min(5, len(own) / 2)
    is_code = ~(own % 1 > 0).any(axis=0) & (own > 0).any(axis=0) & ~(own > 20).any(axis=0)
    is_code &= levels(own) <= few
    if not is_code.any():
        return is_code
    if not ((levels(genes) <= few) & (genes > 0).any(axis=0)).any():
        return is_code
    higher = (own > np.fmin.reduce(own, axis=0)).mean(axis=0)
    is_split = (levels(own) == 2) & (abs(higher - 0.5) <= 0.3) & (len(own) >= 10)
    return is_code & is_unknown_word & is_split
