"""Scoring a cohort with signatures, by formulas that are frozen on a reference."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from uc_bridge.cohort import Floats, check_if_cohort, check_names, count_patients, info, values
from uc_bridge.errors import InputError
from uc_bridge.genes.matching import MIN_COVERAGE, match_genes
from uc_bridge.genes.signatures import (
    COLLECTION,
    FORMULA_SCALES,
    Signature,
    did_you_mean,
    gene_matrix,
    is_sum,
    lacking_among,
    lacking_background,
    lacking_scale,
    take_columns,
    with_variants,
)
from uc_bridge.genes.signatures import signatures as published
from uc_bridge.io.signatures import is_one_signature, names_a_gene, scored_as_written
from uc_bridge.pp.scales import TPM, SharedGenes, Unit, best_scale, log_expression, moments

_ON_Z_SCORES = ("z-mean", "z-sum", "up-less-down", "first-component")
_CENTRED = (*_ON_Z_SCORES, "over-background", "z-over-all")
# The formulas that take nothing from other samples.
SCORED_ALONE = set(FORMULA_SCALES) - {*_CENTRED, "mean-rank"}
# Those that set their genes against all the others.
WITHIN_SAMPLE = ("ssgsea", "within-sample")
READ_ALL = (*WITHIN_SAMPLE, "over-background", "z-over-all")
# Those whose weights were made for what `X` holds, even where the cohort also has TPM.
READ_X = ("log2-sum", "log2-cpm-sum", "log2-fpkm-sum")
_EXPONENTIAL = ("exp-mean", "geometric-mean")
_NOT_LINEAR = (*_EXPONENTIAL, *WITHIN_SAMPLE, "mean-rank", "pairs", "ratio")
_SSGSEA_RANK_EXPONENT = 0.25
_EXPRESSION_BINS = 50
_GEOMETRIC_OFFSET = 0.01

_ROUNDING = 1e-10
_NO_REFERENCE = np.empty((0, 0))
_MIN_REFERENCE = 3


def score_signatures(
    cohort: AnnData,
    signatures: Any = None,
    *,
    reference: AnnData | None = None,
    min_coverage: float = MIN_COVERAGE,
    key: str = "signatures",
) -> pd.DataFrame:
    """Score published signatures, or your own.

    Scores keep their published direction, so a high `pan-f-tbrs` means resistance.

    Parameters
    ----------
    cohort
        The samples to score.
    signatures
        Names from `ucb.published_signatures`; by default all that fit the cohort. Or your own,
        alone or in a dict by name: a list of genes, weights by gene as a dict or a Series, a dict
        of `up` and `down` lists, or a table or file with a column of weights or directions. Such a
        dict may also have `high_means`, `derived_from`, and the `unit` that its weights were made
        for.
    reference
        The samples among which z-scores, ranks and components are taken; by default `cohort`.
    min_coverage
        The share of each list's genes, or of a signature's absolute weight, that must be measured.
    key
        Where the results go.

    Returns
    -------
    Samples by signatures. Writes that to `obsm[key]`, and to `uns[key]` a row per signature with
    `formula`, `high_means`, `genes`, `found` and `not_run` (the reason, or empty).

    Examples
    --------
    >>> cohort = ucb.datasets.simulate(60)
    >>> ucb.tl.score_signatures(cohort, {"mine": {"CXCL9": 1.2, "TGFB1": -0.8}}).head()
    """
    check_if_cohort(cohort)
    if reference is not None:
        check_if_cohort(reference)
    basis = cohort if reference is None else _comparable(reference, cohort)
    asked = _resolve(signatures, cohort.var_names)
    found = score_collection(cohort, [each for each, _ in asked], basis, min_coverage)
    for signature, _ in asked:
        # One that was asked for by its own name is a copy of the collection's.
        is_optional = signature is published().get(signature.name)
        if not (is_optional or found.column(signature.name)):
            variant = signature.reduced and found.not_scored.get(signature.reduced.name)
            raise InputError(
                f"Signature '{signature.name}' {variant or found.not_scored[signature.name]}. "
                "Leave it out, or use a cohort that has this."
            )
    undirected = {signature.name for signature, has_direction in asked if not has_direction}
    rows = {
        name: {
            "formula": signature.formula,
            "high_means": "unknown" if name in undirected else signature.high_means,
            "genes": len(signature.genes),
            "found": found.genes_found[name],
            "not_run": found.not_scored.get(name, ""),
        }
        for name, signature in found.signatures.items()
    }
    cohort.obsm[key] = found.scores
    cohort.uns[key] = pd.DataFrame.from_dict(rows, orient="index")
    return found.scores


@dataclass(frozen=True)
class CollectionScores:
    """Several signatures on one cohort. Everything is keyed by the signature's name."""

    signatures: dict[str, Signature]
    """Those asked for, and the reduced variant of each whose formula the cohort cannot take."""
    scores: pd.DataFrame
    """Samples by the signatures that could be scored, each in its published direction."""
    not_scored: dict[str, str]
    """For each of the others, the reason, worded to follow its name: "needs ..."."""
    genes_found: dict[str, int]

    def column(self, name: str) -> str | None:
        """The column of `scores` for a signature: its own, its reduced variant's, or None."""
        if name in self.scores:
            return name
        reduced = self.signatures[name].reduced
        return reduced.name if reduced and reduced.name in self.scores else None

    @property
    def toward_response(self) -> pd.DataFrame:
        """The scores, with those of resistance negated, so that high always predicts response."""
        favourable = [self.signatures[name].high_means == "response" for name in self.scores]
        return self.scores * np.where(favourable, 1, -1)


def score_collection(
    cohort: AnnData,
    signatures: Iterable[Signature] | None = None,
    reference: AnnData | None = None,
    min_coverage: float = MIN_COVERAGE,
) -> CollectionScores:
    """Score many signatures, by default every published one. It writes and checks nothing.

    Z-scores, ranks and components are taken in `reference`, by default the cohort itself.
    """
    scored = _Expression(cohort)
    basis = scored if reference is None else _Expression(reference)
    tried, scores, not_scored, genes_found = {}, {}, {}, {}
    for wanted in published().values() if signatures is None else signatures:
        reduced = wanted.reduced if basis.unfit_for(wanted) else None
        for signature in filter(None, (wanted, reduced)):
            name = signature.name
            tried[name] = signature
            found = {gene for part in signature.lists for gene in basis.known(part.genes)}
            genes_found[name] = len(found)
            if reason := basis.lacking(signature, min_coverage):
                not_scored[name] = reason
            else:
                scores[name] = SignatureScore.learned_on(signature, basis).score_in(scored)
    table = pd.DataFrame(scores, index=cohort.obs_names)
    return CollectionScores(tried, table, not_scored, genes_found)


def _resolve(
    asked: Any, measured: pd.Index, name: str | None = None
) -> list[tuple[Signature, bool]]:
    """Each signature, and whether its direction is known."""
    if asked is None or (isinstance(asked, str) and asked == COLLECTION):
        return [(signature, True) for signature in published().values()]
    if isinstance(asked, Mapping) and name is None and not is_one_signature(asked):
        return [
            found for key, value in asked.items() for found in _resolve(value, measured, str(key))
        ]
    if isinstance(asked, str):
        known = with_variants()
        if asked in known:
            return [(replace(known[asked], name=name or asked), True)]
        if _is_only_a_gene(asked, measured):
            return scored_as_written([asked], name or asked)
        if not Path(asked).suffix and not Path(asked).is_file():
            raise InputError(
                f"Unknown signature '{asked}'.{did_you_mean(asked, published())} `uc-bridge "
                "signatures` lists them. Give your own genes under a name: {'mine': [...]}."
            )
    elif name is None and not isinstance(asked, Mapping | Path | pd.Series | pd.DataFrame):
        asked = list(asked)
        if not _is_gene_list(asked, measured):
            return [found for item in asked for found in _resolve(item, measured)]
    return scored_as_written(asked, name)


def _is_only_a_gene(word: str, measured: pd.Index) -> bool:
    """Whether it names a gene and nothing else. TLS is both a signature and an alias of FUS."""
    return names_a_gene(word, measured) and not (
        word.lower() in published() or Path(word).is_file()
    )


def _is_gene_list(items: list[Any], measured: pd.Index) -> bool:
    """Whether several words are genes, and none could be a published signature or a file."""
    if len(items) < 2 or not all(isinstance(item, str) for item in items):
        return False
    others = [word for word in items if not _is_only_a_gene(word, measured)]
    return len(others) < len(items) and not any(
        word.lower() in published() or word.islower() or Path(word).suffix[1:].isalpha()
        for word in others
    )


def _comparable(reference: AnnData, cohort: AnnData) -> AnnData:
    """The reference on the genes that the cohort has too."""
    unit = Unit(TPM, info(reference).default_lengths) if best_scale(reference) == TPM else None
    if unit and not unit.fits(cohort):
        why: str | None = f"it has {unit}, and {unit.mismatch(cohort)}"
    elif not unit and best_scale(cohort) == TPM:
        why = "only the cohort has TPM"
    else:
        why = SharedGenes.of([reference, cohort]).difference()
    if why:
        raise InputError(
            f"The reference cannot scale the cohort: {why}. Give patients measured as these "
            "were, and import both in the same unit."
        )
    return reference[:, reference.var_names.isin(cohort.var_names)].copy()


class _Expression:
    """A cohort as the formulas read it. What several signatures need is worked out once."""

    def __init__(self, cohort: AnnData) -> None:
        self.cohort = cohort
        self.has_tpm = "tpm" in cohort.layers
        self._lacking_scale = cache(partial(lacking_scale, cohort))
        self._known: dict[tuple[str, ...], dict[str, str]] = {}

    @cached_property
    def _values(self) -> Floats:
        """TPM if the cohort has it, and otherwise `X`."""
        if not self.cohort.var_names.is_unique:
            check_names(self.cohort)
        return values(self.cohort, "tpm" if self.has_tpm else None)

    @cached_property
    def _columns(self) -> dict[str, int]:
        """The place of each gene that has any value."""
        x, names = self._values, self.cohort.var_names.tolist()
        columns = dict(zip(names, range(len(names)), strict=True))
        # Only a gene that the first sample lacks can be empty.
        doubtful = np.flatnonzero(np.isnan(x[:1]).all(axis=0))
        for column in doubtful[np.isnan(x[:, doubtful]).all(axis=0)]:
            del columns[names[column]]
        return columns

    def known(self, genes: Iterable[str]) -> dict[str, str]:
        """As `known_genes`."""
        if (wanted := tuple(genes)) not in self._known:
            found = match_genes(wanted, self.cohort.var_names).items()
            self._known[wanted] = {gene: name for gene, name in found if name in self._columns}
        return self._known[wanted]

    @cached_property
    def all_genes(self) -> list[str]:
        return sorted(self._columns)

    @cached_property
    def all_logs(self) -> Floats:
        return self._logs(self.all_genes)

    @cached_property
    def all_means(self) -> Floats:
        return _means(self.all_logs)

    @cached_property
    def all_per_sd(self) -> Floats:
        """One over each gene's standard deviation, and 0 for a constant gene."""
        squares = np.zeros(len(self.all_genes))
        # Sample by sample, which stays in the processor's cache. A gap counts as the mean.
        for row in self.all_logs:
            squares += np.fmax(np.square(row - self.all_means), 0)
        spread = np.sqrt(squares / max(len(self.all_logs) - 1, 1))
        return 1 / np.where(spread > _ROUNDING, spread, np.inf)

    @cached_property
    def all_sorted(self) -> Floats:
        """Each sample's values in order, with any gaps last."""
        return np.sort(self.all_logs, axis=1)

    @cached_property
    def level_bins(self) -> NDArray[np.intp]:
        """For each gene, its group of genes with a similar mean."""
        edges = np.quantile(self.all_means, np.arange(1, _EXPRESSION_BINS) / _EXPRESSION_BINS)
        return np.searchsorted(edges, self.all_means, side="right")

    @cached_property
    def patients(self) -> int:
        return count_patients(self.cohort)

    def read(self, formula: str, genes: list[str]) -> Floats:
        """The genes' values as the formula takes them. Do not write to the result."""
        if formula in (*READ_X, "tpm-sum"):
            return gene_matrix(self.cohort, genes, None if formula in READ_X else "tpm")
        if formula == "geometric-mean":
            return np.log(gene_matrix(self.cohort, genes, "tpm") + _GEOMETRIC_OFFSET)
        return (
            self.all_logs if formula in READ_ALL and genes == self.all_genes else self._logs(genes)
        )

    def _logs(self, genes: list[str]) -> Floats:
        columns = list(map(self._columns.get, genes))
        if None in columns:
            return log_expression(self.cohort, genes)
        x = take_columns(self._values, np.array(columns, dtype=np.intp))
        return np.log2(np.add(x, 1, out=x), out=x) if self.has_tpm else x

    def unfit_for(self, signature: Signature) -> str | None:
        """Why the formula cannot be used here, whichever genes it is given."""
        return self._lacking_scale(signature.scale) or lacking_background(self.cohort, signature)

    def lacking(self, signature: Signature, min_coverage: float) -> str | None:
        if signature.formula not in SCORED_ALONE and self.patients < _MIN_REFERENCE:
            return (
                f"compares samples, so it needs at least {_MIN_REFERENCE} patients, or a reference"
            )
        lists = {part.name: part.genes for part in signature.lists}
        return self.unfit_for(signature) or lacking_among(
            self.known, lists, min_coverage, signature.gene_weights
        )


@dataclass(frozen=True)
class SignatureScore:
    """A weighted sum over genes, with what the formula does before and after it."""

    formula: str
    genes: list[str]
    weights: Floats
    means: Floats
    """Each gene's mean in the reference, which also stands in for a missing value."""
    reference: Floats
    """For ranks, each gene's sorted reference values; else empty."""
    shares: Floats | None = None
    """Each gene's weight in a sample's coverage, or None if all count equally."""
    pairs: NDArray[np.intp] | None = None
    """For gene pairs, two rows of places in `genes`. There is then a weight for each pair."""

    @classmethod
    def learn(cls, signature: Signature, cohort: AnnData) -> Self:
        return cls.learned_on(signature, _Expression(cohort))

    @classmethod
    def learned_on(cls, signature: Signature, basis: _Expression) -> Self:
        if signature.pairs:
            return cls._of_pairs(signature, basis)
        if signature.formula in READ_ALL:
            return cls._among_all_genes(signature, basis)
        formula, listed = signature.formula, _list_weights(signature, basis)
        genes = sorted(listed)
        weights = np.array([listed[gene] for gene in genes])
        shares = np.abs(weights) if signature.gene_weights else None
        x = basis.read(formula, genes)
        means = _means(x)
        x = np.where(np.isnan(x), means, x)
        if formula in _ON_Z_SCORES:
            spread = moments(x)[1]
            per_sd = 1 / np.where(spread > 0, spread, np.inf)
            if formula == "first-component":
                weights = _components(signature, basis, genes, (x - means) * per_sd)
            weights = weights * per_sd
        reference = np.sort(x, axis=0) if formula == "mean-rank" else _NO_REFERENCE
        return cls(formula, genes, weights, means, reference, shares)

    @classmethod
    def _of_pairs(cls, signature: Signature, basis: _Expression) -> Self:
        """The pairs that were measured count for those that were not."""
        found = basis.known(signature.lists[0].genes)
        named = [(found[a], found[b]) for a, b in signature.pairs if a in found and b in found]
        genes = sorted({gene for pair in named for gene in pair})
        pairs = np.array([[genes.index(gene) for gene in pair] for pair in named]).T
        weights = np.full(len(named), len(signature.pairs) / len(named))
        means = _means(basis.read("pairs", genes))
        shares = np.bincount(pairs.ravel()).astype(float)
        return cls("pairs", genes, weights, means, _NO_REFERENCE, shares, pairs)

    @classmethod
    def _among_all_genes(cls, signature: Signature, basis: _Expression) -> Self:
        genes, weights = basis.all_genes, np.zeros(len(basis.all_genes))
        for gene, weight in _list_weights(signature, basis).items():
            weights[bisect_left(genes, gene)] = weight
        shares: Floats | None = (weights != 0).astype(float)
        if signature.formula == "z-over-all":
            varying = max(np.count_nonzero(basis.all_per_sd), 1)
            weights = (weights - weights.sum() / varying) * basis.all_per_sd
        elif signature.formula == "over-background":
            # The mean over random matched sets tends to each bin's mean, so no draw is needed.
            bins, shares = basis.level_bins, None
            weights -= np.bincount(bins, weights)[bins] / np.bincount(bins)[bins]
        return cls(signature.formula, genes, weights, basis.all_means, _NO_REFERENCE, shares)

    def read(self, cohort: AnnData) -> Floats:
        """The genes' values as the formula takes them, NaN where missing."""
        return _Expression(cohort).read(self.formula, self.genes)

    def score(self, cohort: AnnData) -> Floats:
        return self.score_in(_Expression(cohort))

    def score_in(self, expression: _Expression) -> Floats:
        x = expression.read(self.formula, self.genes)
        if self.formula == "ssgsea" and self.genes == expression.all_genes:
            ordered = expression.all_sorted
            if not np.isnan(ordered[:, -1]).any():
                return self.from_standings(_ranks_within(x[:, self.members], ordered))
        return self.score_values(x)

    def score_values(self, x: Floats) -> Floats:
        """The published score; NaN for a sample with too many missing values."""
        if not (missing := np.isnan(x)).any():
            return self.apply(x)
        total = self.apply(np.where(missing, self.means, x))
        coverage = np.average(~missing, axis=1, weights=self.shares).round(12)
        return np.where(coverage < MIN_COVERAGE, np.nan, total)

    def apply(self, x: Floats) -> Floats:
        """The formula, on values without gaps."""
        weights = self.weights
        if self.pairs is not None:
            return (x[:, self.pairs[0]] > x[:, self.pairs[1]]).sum(axis=1) * weights[0]
        match self.formula:
            case formula if formula in WITHIN_SAMPLE:
                return self.from_standings(self.standings(x))
            case "ratio":
                return _quotient(_dot(x, weights.clip(min=0)), _dot(x, -weights.clip(max=0)))
            case "mean-rank":
                return _dot(np.column_stack(list(map(_rank_among, x.T, self.reference.T))), weights)
            case "over-background" | "z-over-all":
                # Centring the sum, and not each gene, saves a copy of the whole matrix.
                return _dot(x, weights) - weights @ self.means
        total = _dot(x - self.means if self.formula in _CENTRED else x, weights)
        return np.exp(total) if self.formula in _EXPONENTIAL else total

    @property
    def members(self) -> NDArray[np.intp]:
        """The places in `genes` of those that have a weight."""
        return np.flatnonzero(self.weights)

    def standings(self, x: Floats) -> Floats:
        """Each member's rank, or z-score, among the same sample's genes."""
        if self.formula == "ssgsea":
            return _ranks_within(x[:, self.members], np.sort(x, axis=1))
        # Sample by sample, which stays in the processor's cache and is several times faster.
        mean, spread = np.array([(row.mean(), row.std(ddof=1)) for row in x]).T
        return _quotient(x[:, self.members] - mean[:, None], spread[:, None])

    def from_standings(self, standings: Floats) -> Floats:
        """The score. ssGSEA is over the number of genes, as in `tl.ssgsea`."""
        if self.formula != "ssgsea":
            return _dot(standings, self.weights[self.members])
        n, size = len(self.genes), standings.shape[1]
        inside = np.average(standings, axis=1, weights=standings**_SSGSEA_RANK_EXPONENT)
        outside = (n * (n + 1) / 2 - standings.sum(axis=1)) / (n - size)
        return np.asarray((inside - outside) / n)

    @property
    def intercept(self) -> float | None:
        """What the formula adds to its weighted sum, or None if it is not linear."""
        if self.formula in _NOT_LINEAR:
            return None
        return -float(self.weights @ self.means) if self.formula in _CENTRED else 0.0

    @property
    def patient_values(self) -> str | None:
        sorted_values = "each gene's training values, sorted and so not linked to patients"
        return sorted_values if self.reference.size else None


def first_component(z: Floats) -> Floats:
    """The first principal component's loadings, signed so that it rises with the columns' mean."""
    loadings = np.linalg.svd(z, full_matrices=False)[2][0]
    return -loadings if (z @ loadings) @ z.mean(axis=1) < 0 else loadings


def _components(signature: Signature, basis: _Expression, genes: list[str], z: Floats) -> Floats:
    """Each gene's weight in the sum of the lists' first components."""
    weights = np.zeros(len(genes))
    for part in signature.lists:
        at = np.searchsorted(genes, sorted(basis.known(part.genes).values()))
        weights[at] += part.coefficient * first_component(z[:, at])
    return weights


def _list_weights(signature: Signature, basis: _Expression) -> dict[str, float]:
    """Each measured gene's weight, summed over the signature's lists."""
    has_weights = is_sum(signature.formula) or signature.formula == "over-housekeeping"
    total: dict[str, float] = defaultdict(float)
    for part in signature.lists:
        found = basis.known(part.genes)
        if not has_weights:
            weights = dict.fromkeys(found, part.coefficient / len(found))
        elif part.coefficient:
            weights = dict(zip(part.genes, part.weights, strict=True))
        else:
            weights = dict.fromkeys(found, -sum(total.values()) / len(found))
        for gene, name in found.items():
            total[name] += weights[gene]
    return total


def _means(x: Floats) -> Floats:
    """Each column's mean, without its gaps."""
    means = x.mean(axis=0)
    gaps = np.isnan(means)
    if gaps.any():
        means[gaps] = moments(x[:, gaps])[0]
    return means


def _dot(x: Floats, weights: Floats) -> Floats:
    """Unlike a matrix product, this rounds a sample's sum alike whoever else is scored."""
    return np.einsum("ij,j->i", np.ascontiguousarray(x), weights)


def _quotient(top: Floats, bottom: Floats) -> Floats:
    return top / np.where(bottom > 0, bottom, np.nan)


def _ranks_within(members: Floats, ordered: Floats) -> Floats:
    """The ranks of each sample's `members` among its sorted values. Ties share their places."""
    sides = [
        row.searchsorted(own, "left") + row.searchsorted(own, "right")
        for row, own in zip(ordered, members, strict=True)
    ]
    return (np.array(sides) + 1) / 2


def _rank_among(new: Floats, reference: Floats) -> Floats:
    """(rank - 1) / (n - 1), with ties averaged, as the value would stand in the reference."""
    sides = np.searchsorted(reference, new, "left") + np.searchsorted(reference, new, "right")
    return np.clip((sides - 1) / (2 * max(len(reference) - 1, 1)), 0, 1)
