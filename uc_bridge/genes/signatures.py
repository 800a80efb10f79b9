"""Signatures, published and the user's own, and the genes and scale that each needs."""

import difflib
import math
import tomllib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.resources import files
from itertools import compress
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from uc_bridge.cohort import Floats, check_names, info, values
from uc_bridge.errors import InputError, some
from uc_bridge.genes.matching import by_symbol, match_genes
from uc_bridge.genes.symbols import symbols_of_ids

Scale = Literal["any", "log", "tpm", "log2-tpm", "log2-cpm", "log2-fpkm"]
Meaning = Literal["response", "resistance"]

COLLECTION = "signatures"
"""The name that asks for every published signature, wherever a method is accepted."""


class _Formula(NamedTuple):
    scale: Scale
    """What it needs of the expression values."""
    words: str
    least_genes: int = 0
    """For a score that places its genes among all the others, how many a cohort must have."""
    compares_genes: bool = False
    """Whether it sets one gene's level against another's, which centring the genes would hide."""


# A panel is chosen for its subject, so a gene's place within it says little about the gene.
_TRANSCRIPTOME = 5_000

_FORMULAS = {
    "mean": _Formula("log", "Mean of log2 expression"),
    "exp-mean": _Formula("log", "Exponential of the mean of log2 expression"),
    "over-housekeeping": _Formula("log", "Weighted sum of log2 expression over housekeeping genes"),
    "over-background": _Formula(
        "log", "Mean of log2 expression over genes of similar level", compares_genes=True
    ),
    "pairs": _Formula(
        "log", "Number of pairs in which the first gene is the higher", compares_genes=True
    ),
    "ssgsea": _Formula("log", "ssGSEA", _TRANSCRIPTOME, compares_genes=True),
    "within-sample": _Formula(
        "log", "Weighted mean of z-scores within the sample", _TRANSCRIPTOME, compares_genes=True
    ),
    # For GSVA, whose time grows with the square of the number of samples.
    "z-over-all": _Formula("any", "Mean of z-scores, minus that of all genes", _TRANSCRIPTOME),
    # The divisor must be on a scale that starts at zero.
    "ratio": _Formula("log2-tpm", "Ratio of two means of log2(TPM + 1)"),
    "geometric-mean": _Formula("tpm", "Geometric mean of TPM"),
    "first-component": _Formula("any", "First principal component of z-scores"),
    "mean-rank": _Formula("any", "Mean of the sample's rank in the cohort for each gene"),
    "z-mean": _Formula("any", "Mean of z-scores"),
    "up-less-down": _Formula("any", "Mean z-score of the up genes minus that of the down genes"),
    "z-sum": _Formula("any", "Weighted sum of z-scores"),
    # A user's weights, on the unit that they were made for.
    "log2-sum": _Formula("log", "Weighted sum of log2 expression"),
    "log2-cpm-sum": _Formula("log2-cpm", "Weighted sum of log2(CPM + 1)"),
    "log2-fpkm-sum": _Formula("log2-fpkm", "Weighted sum of log2(FPKM + 1)"),
    "log2-tpm-sum": _Formula("log2-tpm", "Weighted sum of log2(TPM + 1)"),
    "tpm-sum": _Formula("tpm", "Weighted sum of TPM"),
}
FORMULA_SCALES = {name: formula.scale for name, formula in _FORMULAS.items()}

_Z_SCORES = "zscore"

# In any tissue these lie far above the typical gene, by 5 or more in log2 for RNA-seq.
_ABUNDANT = ("ACTB", "EEF1A1", "GAPDH", "PPIA", "RPL13A", "RPLP0", "RPS18", "TPT1", "UBC")
_MIN_ABUNDANT = 3
_NEAR_ZERO = 1.5
_MIN_TO_SEE_CENTRING = (3, 50)  # samples, genes
_GENES_SAMPLED = 1000


@dataclass(frozen=True)
class GeneList:
    name: str
    genes: tuple[str, ...]
    weights: tuple[float, ...] = ()
    coefficient: float = 1.0
    """How the list counts in its signature; 0 marks housekeeping genes."""


@dataclass(frozen=True)
class Signature:
    """A score from fixed gene lists, by a named formula."""

    name: str
    summary: str
    formula: str
    lists: tuple[GeneList, ...]
    high_means: Meaning = "response"
    derived_from: str | None = None
    reference: str = ""
    title: str = ""
    """Its display name. A user's signature has none."""
    difference: str = ""
    """How this score differs from its authors'. Empty if it is their formula."""
    checked_against: str = ""
    default: bool = False
    """Whether it is in the default comparison."""
    pairs: tuple[tuple[str, str], ...] = ()

    @property
    def formula_in_words(self) -> str:
        words = _FORMULAS[self.formula].words
        has_down_genes = any(part.coefficient < 0 for part in self.lists)
        if has_down_genes and self.formula not in ("up-less-down", "ratio", "within-sample"):
            return f"{words}: up genes minus down genes"
        return words

    @property
    def is_authors_formula(self) -> bool:
        return not self.difference

    @property
    def scale(self) -> Scale:
        return FORMULA_SCALES[self.formula]

    @property
    def least_genes(self) -> int:
        return _FORMULAS[self.formula].least_genes

    @property
    def genes(self) -> list[str]:
        return list(dict.fromkeys(gene for part in self.lists for gene in part.genes))

    @property
    def gene_weights(self) -> dict[str, float]:
        """Where coverage counts weight and not genes, each gene's weight; else empty."""
        if self.pairs:
            return dict(Counter(gene for pair in self.pairs for gene in pair))
        if self.formula == "up-less-down":
            return {
                g: part.coefficient / len(part.genes) for part in self.lists for g in part.genes
            }
        first = self.lists[0]
        return dict(zip(first.genes, first.weights, strict=True)) if is_sum(self.formula) else {}

    @property
    def reduced(self) -> "Signature | None":
        """The variant for cohorts that lack the unit, or the number of genes, that it needs."""
        fits_any_cohort = self.scale == "any" and not self.least_genes
        if fits_any_cohort or is_sum(self.formula) or self.pairs:
            return None
        return replace(
            self,
            name=f"{self.name}-z",
            summary=f"{self.name} reduced to a mean of z-scores",
            title=f"{self.title}, z-scores",
            difference="A mean of z-scores stands in for a formula that the cohort cannot take.",
            default=False,
            formula="z-mean",
            lists=tuple(part for part in self.lists if part.coefficient),
        )


def is_sum(formula: str) -> bool:
    return formula.endswith("-sum")


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath(name).read_text(encoding="utf-8"))


@cache
def signatures() -> dict[str, Signature]:
    """The published signatures, by method name."""
    lists = _read("gene_lists.toml")

    def gene_list(name: str, coefficient: float) -> GeneList:
        entry = lists[name]
        genes, weights = entry["genes"].split(), entry.get("weights", ())
        return GeneList(name, tuple(genes), tuple(weights), coefficient)

    found = {}
    for name, entry in _read("signatures.toml").items():
        parts = tuple(gene_list(*part) for part in entry.pop("lists", {name: 1}).items())
        pairs = tuple(tuple(pair.split(">")) for pair in entry.pop("pairs", "").split())
        found[name] = Signature(name=name, lists=parts, pairs=pairs, **entry)
    return found


@cache
def with_variants() -> dict[str, Signature]:
    """The published signatures, and then their reduced variants."""
    reduced = filter(None, (signature.reduced for signature in signatures().values()))
    return signatures() | {variant.name: variant for variant in reduced}


def published_signatures() -> pd.DataFrame:
    """List the collection of published signatures.

    Any of the names can be given as a method, or to `tl.score_signatures`. The name `signatures`
    stands for all of them.

    Returns
    -------
    A row for each, by name: `title`, `summary`, `high_means`, `genes` (a list), `formula`,
    `authors_formula` (whether it is theirs), `difference` (how it is not), `derived_from` (the
    public cohorts on which it is not judged), `reference`, `checked_against` and `default`.

    Examples
    --------
    >>> ucb.published_signatures().loc["impres"]
    """
    rows = {
        name: {
            "title": each.title,
            "summary": each.summary,
            "high_means": each.high_means,
            "genes": each.genes,
            "formula": each.formula_in_words,
            "authors_formula": each.is_authors_formula,
            "difference": each.difference,
            "derived_from": each.derived_from or "",
            "reference": each.reference,
            "checked_against": each.checked_against,
            "default": each.default,
        }
        for name, each in signatures().items()
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("signature").sort_index()


def did_you_mean(word: str, names: Iterable[str]) -> str:
    """A sentence to follow "Unknown ...": the names that have this word in them, or the nearest."""
    word, names = word.lower(), list(names)
    holding = [name for name in names if word in name.split("-") and not name.endswith("-z")]
    close = holding[:4] or difflib.get_close_matches(word, names, n=1)
    return f" Did you mean {' or '.join(map(repr, close))}?" if close else ""


def from_genes(name: str, genes: Iterable[str]) -> Signature:
    """The mean of the genes' z-scores."""
    distinct = tuple(_by_symbol(name, [(gene, 1.0) for gene in genes]))
    summary = f"Your list of {len(distinct)} genes, as a mean of z-scores"
    return Signature(name, summary, "z-mean", (GeneList(name, distinct),))


def from_directions(name: str, signs: Iterable[tuple[str, float]]) -> Signature:
    """The mean z-score of the genes whose sign is 1, less that of those whose sign is -1."""
    found = _by_symbol(name, signs)
    up, down = (tuple(gene for gene in found if found[gene] == sign) for sign in (1, -1))
    lists = [GeneList(f"{name} up", up), GeneList(f"{name} down", down, coefficient=-1.0)]
    summary = f"Your signature: the mean z-score of {len(up)} genes, less that of {len(down)}"
    return Signature(name, summary, "up-less-down", tuple(part for part in lists if part.genes))


def from_weights(name: str, weights: Iterable[tuple[str, float]], unit: str | None) -> Signature:
    """The weighted sum of the genes' z-scores, or of their values in `unit`."""
    formula = "z-sum" if unit in (None, _Z_SCORES) else f"{unit}-sum"
    if formula not in FORMULA_SCALES:
        units = [each.removesuffix("-sum") for each in FORMULA_SCALES if is_sum(each)][1:]
        raise InputError(
            f"Signature '{name}' has the unit {unit!r}. Choose {', '.join([_Z_SCORES, *units])}."
        )
    weights = list(weights)
    if unusable := [gene for gene, weight in weights if not math.isfinite(weight)]:
        raise InputError(
            f"Signature '{name}' has no finite weight for {some(unusable)}. Give each gene one."
        )
    # A regression's table often ends up here whole. Its intercept moves no patient's rank.
    genes = [pair for pair in weights if pair[0].strip("()").lower() != "intercept"]
    if len(weights) - len(genes) > 1:
        raise InputError(
            f"Signature '{name}' has more than one intercept, as several models have. Name each "
            "row's model in a column 'signature'."
        )
    found = {gene: weight for gene, weight in _by_symbol(name, genes).items() if weight}
    if not found:
        raise InputError(f"Signature '{name}' has no gene with a weight other than 0. Give some.")
    on = "z-scores" if formula == "z-sum" else f"{unit} values"
    dropped = ", without the intercept" if len(genes) < len(weights) else ""
    summary = f"Your signature: a weighted sum of the {on} of {len(found)} genes{dropped}"
    return Signature(name, summary, formula, (GeneList(name, tuple(found), tuple(found.values())),))


def _by_symbol(name: str, weights: Iterable[tuple[str, float]]) -> dict[str, float]:
    """In name order, with symbols for Ensembl and Entrez IDs. A repeated gene counts once."""
    weights = list(weights)
    symbols = symbols_of_ids(gene for gene, _ in weights)
    named = [(symbols.get(gene, gene), weight) for gene, weight in weights]
    found: dict[str, float] = {}
    groups = by_symbol(dict.fromkeys(gene for gene, _ in named))
    kept = {n: symbol if symbol in own else min(own) for symbol, own in groups.items() for n in own}
    for gene, weight in named:
        if found.setdefault(kept[gene], weight) != weight:
            also = f", also as '{kept[gene]}'" if kept[gene] != gene else ""
            raise InputError(
                f"Signature '{name}' has '{gene}' twice{also}, with different weights or "
                "directions. Keep one."
            )
    return dict(sorted(found.items()))


def lacking_scale(cohort: AnnData, scale: Scale) -> str | None:
    has_tpm = "tpm" in cohort.layers
    if scale == "tpm" and not has_tpm:
        return f"needs TPM, and the values are {info(cohort).scale}"
    if scale == "log" and info(cohort).scale == "zscore":
        return "needs expression levels, and the values are z-scores"
    if scale == "log2-tpm" and has_tpm:
        return None
    if scale.startswith("log2") and scale != info(cohort).scale:
        return f"needs {scale} values, and has {info(cohort).scale}"
    return None


def lacking_levels(cohort: AnnData, *, in_x: bool = False) -> str | None:
    """Why genes cannot be compared within a sample: in `X`, or by default in TPM if it is kept."""
    if reason := lacking_scale(cohort, "log"):
        return reason
    if (in_x or "tpm" not in cohort.layers) and _has_centred_genes(cohort):
        return "needs expression levels, and each gene has been centred on zero"
    return None


def _has_centred_genes(cohort: AnnData) -> bool:
    """Whether each gene's mean or median was taken away, as is often done to array data."""
    x = values(cohort)[:, :: cohort.n_vars // _GENES_SAMPLED + 1]
    # Genes that are silent in most samples lie near zero too, but have no negative values.
    if not (x < 0).any():
        return False
    x = x[np.ix_(~np.isnan(x).all(axis=1), ~np.isnan(x).all(axis=0))]
    abundant = gene_matrix(cohort, list(known_genes(cohort, _ABUNDANT).values()))
    # This shows in a single sample, which has no average to go by.
    if abundant.shape[1] >= _MIN_ABUNDANT and x.shape[1] >= _MIN_TO_SEE_CENTRING[1]:
        return bool(max(abs(np.nanmedian(abundant)), abs(np.nanmedian(x))) < _NEAR_ZERO)
    if (np.array(x.shape) < _MIN_TO_SEE_CENTRING).any():
        return False
    levels = np.nanmean(x, axis=0)
    # The median, so that a few failed samples do not decide.
    within_genes = np.median(np.nanstd(x - levels, axis=1))
    return bool(np.sqrt(np.mean(levels**2)) < within_genes / 2)


def lacking_background(cohort: AnnData, signature: Signature) -> str | None:
    """Why the cohort cannot show where a signature's genes stand among others, if it must."""
    if _FORMULAS[signature.formula].compares_genes and (reason := lacking_levels(cohort)):
        return reason
    return lacking_transcriptome(cohort, signature.least_genes)


def lacking_transcriptome(cohort: AnnData, least_genes: int) -> str | None:
    if cohort.n_vars < least_genes:
        return f"needs at least {least_genes:,} genes to compare with, and has {cohort.n_vars:,}"
    return None


def known_genes(cohort: AnnData, wanted: Iterable[str]) -> dict[str, str]:
    """As `match_genes`, less any gene that has no value, or no TPM because it has no length."""
    found = match_genes(wanted, cohort.var_names)
    layer = "tpm" if "tpm" in cohort.layers else None
    empty = np.isnan(gene_matrix(cohort, list(found.values()), layer)).all(axis=0)
    return dict(compress(found.items(), np.ravel(~empty)))


def lacking_genes(
    cohort: AnnData,
    gene_lists: Mapping[str, Sequence[str]],
    min_coverage: float,
    weights: Mapping[str, float] | None = None,
) -> str | None:
    """With `weights`, coverage is the share of their absolute sum. Else each list is counted."""
    return lacking_among(partial(known_genes, cohort), gene_lists, min_coverage, weights)


def lacking_among(
    known: Callable[[Iterable[str]], Mapping[str, str]],
    gene_lists: Mapping[str, Sequence[str]],
    min_coverage: float,
    weights: Mapping[str, float] | None,
) -> str | None:
    """As `lacking_genes`, given a function that finds a list's genes."""
    if weights:
        found = known(weights)
        share = sum(abs(weights[gene]) for gene in found) / sum(map(abs, weights.values()))
        if found and round(share, 12) >= min_coverage:
            return None
        heaviest = sorted(set(weights) - set(found), key=lambda gene: (-abs(weights[gene]), gene))
        return (
            f"needs {min_coverage:.0%} of the weight of its {len(weights)} genes, "
            f"and has {share:.1%} (absent: {some(heaviest)})"
        )
    for name, genes in gene_lists.items():
        found = known(genes)
        if not found and len(genes) == 1:
            return f"needs the gene {genes[0]}, which was not measured"
        if not found or len(found) / len(genes) < min_coverage:
            absent = some(gene for gene in genes if gene not in found)
            return (
                f"needs {min_coverage:.0%} of the {len(genes)} genes of {name}, "
                f"and has {len(found)} (absent: {absent})"
            )
    return None


def take_columns(x: Floats, positions: NDArray[np.intp]) -> Floats:
    """A copy, stored by rows. `take` would first copy the whole of a matrix stored by columns."""
    if x.flags.c_contiguous:
        return x.take(positions, axis=1)
    return np.ascontiguousarray(x[:, positions])


def gene_columns(cohort: AnnData, genes: Sequence[str], layer: str | None = None) -> Floats:
    """As `gene_matrix`, with NaN for a gene that the cohort lacks."""
    found = match_genes(genes, cohort.var_names)
    positions = cohort.var_names.get_indexer(pd.Index([found.get(gene, gene) for gene in genes]))
    if (present := positions >= 0).all():
        return take_columns(values(cohort, layer), positions)
    x = np.full((cohort.n_obs, len(genes)), np.nan)
    x[:, present] = take_columns(values(cohort, layer), positions[present])
    return x


def gene_matrix(cohort: AnnData, genes: Sequence[str], layer: str | None = None) -> Floats:
    """A copy of the named genes' columns, in that order, whichever name the cohort gives each."""
    if not cohort.var_names.is_unique:
        check_names(cohort)
    positions = cohort.var_names.get_indexer(pd.Index(genes))
    if (positions < 0).any():
        found = match_genes(genes, cohort.var_names)
        positions = cohort.var_names.get_indexer(pd.Index([found.get(g, g) for g in genes]))
    if (positions < 0).any():
        absent = some(gene for gene, at in zip(genes, positions, strict=True) if at < 0)
        raise InputError(
            f"Cohort '{info(cohort).name}' lacks genes that the model uses: {absent}. "
            "Fit the model on the genes that both cohorts share."
        )
    return take_columns(values(cohort, layer), positions)
