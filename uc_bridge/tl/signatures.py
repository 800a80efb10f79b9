"""Scoring a cohort with signatures, by formulas that are frozen on a reference."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import Floats, check_if_cohort, count_patients, info
from uc_bridge.errors import InputError
from uc_bridge.genes.matching import MIN_COVERAGE
from uc_bridge.genes.signatures import (
    COLLECTION,
    FORMULA_SCALES,
    Signature,
    gene_matrix,
    is_sum,
    known_genes,
    lacking_genes,
    lacking_scale,
    with_variants,
)
from uc_bridge.genes.signatures import signatures as published
from uc_bridge.io.signatures import is_one_signature, names_a_gene, scored_as_written
from uc_bridge.pp.scales import TPM, SharedGenes, Unit, best_scale, log_expression, moments

_ON_Z_SCORES = ("z-mean", "z-sum", "up-less-down", "first-component")
_CENTRED = (*_ON_Z_SCORES, "over-background")
# The formulas that take nothing from other samples.
SCORED_ALONE = set(FORMULA_SCALES) - {*_CENTRED, "mean-rank"}
# Those whose weights were made for what `X` holds, even where the cohort also has TPM.
READ_X = ("log2-sum", "log2-cpm-sum", "log2-fpkm-sum")
_EXPONENTIAL = ("exp-mean", "geometric-mean")
_EXPRESSION_BINS = 50
_GEOMETRIC_OFFSET = 0.01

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
        Names of published signatures; by default all that fit the cohort. Or your own, alone or in
        a dict by name: a list of genes, weights by gene as a dict or a Series, a dict of `up` and
        `down` lists, or a table or file with a column of weights or directions. Such a dict may
        also have `high_means`, `derived_from`, and the `unit` that its weights were made for.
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
    if signatures is not None and not _is_collection(signatures):
        for signature, _ in asked:
            if not found.column(signature.name):
                raise InputError(
                    f"Signature '{signature.name}' {found.not_scored[signature.name]}. Leave it "
                    "out, or use a cohort that has this."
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
    """Those asked for, and the reduced variant of each whose unit the cohort lacks."""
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
    basis = cohort if reference is None else reference
    tried, scores, not_scored, genes_found = {}, {}, {}, {}
    for wanted in published().values() if signatures is None else signatures:
        reduced = wanted.reduced if lacking_scale(basis, wanted.scale) else None
        for signature in filter(None, (wanted, reduced)):
            name = signature.name
            tried[name] = signature
            genes_found[name] = len(known_genes(basis, signature.genes))
            if reason := _lacking(signature, basis, min_coverage):
                not_scored[name] = reason
            else:
                scores[name] = SignatureScore.learn(signature, basis).score(cohort)
    table = pd.DataFrame(scores, index=cohort.obs_names)
    return CollectionScores(tried, table, not_scored, genes_found)


def _is_collection(asked: Any) -> bool:
    return isinstance(asked, str) and asked == COLLECTION


def _resolve(
    asked: Any, measured: pd.Index, name: str | None = None
) -> list[tuple[Signature, bool]]:
    """Each signature, and whether its direction is known."""
    if asked is None or _is_collection(asked):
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
                f"Unknown signature '{asked}'. Choose from {', '.join(published())}, or give your "
                "own genes under a name: {'mine': [...]}."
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


def _lacking(signature: Signature, basis: AnnData, min_coverage: float) -> str | None:
    if signature.formula not in SCORED_ALONE and count_patients(basis) < _MIN_REFERENCE:
        return f"compares samples, so it needs at least {_MIN_REFERENCE} patients, or a reference"
    lists = {part.name: part.genes for part in signature.lists}
    reason = lacking_scale(basis, signature.scale)
    return reason or lacking_genes(basis, lists, min_coverage, signature.gene_weights)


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

    @classmethod
    def learn(cls, signature: Signature, cohort: AnnData) -> Self:
        formula = signature.formula
        weights = _list_weights(signature, cohort)
        if formula == "over-background":
            weights = _less_background(weights, cohort)
        x = _read(formula, cohort, weights.index.tolist())
        means = pd.DataFrame(x).mean().to_numpy()
        x = np.where(np.isnan(x), means, x)
        final = weights.to_numpy()
        if formula in _ON_Z_SCORES:
            spread = moments(x)[1]
            per_sd = 1 / np.where(spread > 0, spread, np.inf)
            if formula == "first-component":
                final = first_component((x - means) * per_sd)
            final = final * per_sd
        reference = np.sort(x, axis=0) if formula == "mean-rank" else np.empty((0, 0))
        shares = weights.abs().to_numpy() if signature.gene_weights else None
        return cls(formula, weights.index.tolist(), final, means, reference, shares)

    def read(self, cohort: AnnData) -> Floats:
        """The genes' values as the formula takes them, NaN where missing."""
        return _read(self.formula, cohort, self.genes)

    def score(self, cohort: AnnData) -> Floats:
        return self.score_values(self.read(cohort))

    def score_values(self, x: Floats) -> Floats:
        """The published score; NaN for a sample with too many missing values."""
        missing = np.isnan(x)
        total = self.apply(np.where(missing, self.means, x))
        coverage = np.average(~missing, axis=1, weights=self.shares).round(12)
        return np.where(coverage < MIN_COVERAGE, np.nan, total)

    def apply(self, x: Floats) -> Floats:
        """The formula, on values without gaps."""
        if self.formula == "mean-rank":
            x = np.column_stack(list(map(_rank_among, x.T, self.reference.T)))
        elif self.formula in _CENTRED:
            x = x - self.means
        total = (x * self.weights).sum(axis=1)
        return np.exp(total) if self.formula in _EXPONENTIAL else total

    @property
    def intercept(self) -> float | None:
        """What the formula adds to its weighted sum, or None if it is not linear."""
        if self.formula in ("mean-rank", *_EXPONENTIAL):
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


def _read(formula: str, cohort: AnnData, genes: list[str]) -> Floats:
    if formula in (*READ_X, "tpm-sum"):
        return gene_matrix(cohort, genes, None if formula in READ_X else "tpm")
    if formula == "geometric-mean":
        return np.log(gene_matrix(cohort, genes, "tpm") + _GEOMETRIC_OFFSET)
    return log_expression(cohort, genes)


def _list_weights(signature: Signature, cohort: AnnData) -> pd.Series:
    """Each measured gene's weight, summed over the signature's lists, in name order."""
    parts: list[pd.Series] = []
    for part in signature.lists:
        found = known_genes(cohort, part.genes)
        if not is_sum(signature.formula) and signature.formula != "over-housekeeping":
            shares = pd.Series(part.coefficient, index=list(found), dtype=float) / len(found)
        elif part.coefficient:
            shares = pd.Series(part.weights, index=part.genes)[list(found)]
        else:
            shares = pd.Series(-parts[0].sum() / len(found), index=list(found))
        parts.append(shares.rename(found))
    return pd.concat(parts).groupby(level=0).sum()


def _less_background(weights: pd.Series, cohort: AnnData) -> pd.Series:
    """Subtract from each gene the mean of the genes with similar expression.

    The mean over random matched sets tends to the mean of each bin, so no draw is needed.
    """
    log = log_expression(cohort, cohort.var_names.tolist())
    level = pd.DataFrame(log, columns=cohort.var_names).mean().dropna().sort_index()
    edges = np.quantile(level, np.arange(1, _EXPRESSION_BINS) / _EXPRESSION_BINS)
    spread_out = weights.reindex(level.index, fill_value=0.0)
    bins = np.searchsorted(edges, level, side="right")
    net = spread_out - spread_out.groupby(bins).transform("mean")
    return net[net != 0]


def _rank_among(new: Floats, reference: Floats) -> Floats:
    """(rank - 1) / (n - 1), with ties averaged, as the value would stand in the reference."""
    sides = np.searchsorted(reference, new, "left") + np.searchsorted(reference, new, "right")
    return np.clip((sides - 1) / (2 * max(len(reference) - 1, 1)), 0, 1)
