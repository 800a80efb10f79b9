"""A user's genes as a signature: a list, genes that go up and down, or weights."""

import math
from collections.abc import Iterable

from uc_bridge.errors import InputError, some
from uc_bridge.genes.matching import by_symbol
from uc_bridge.genes.resolution import symbols_of_ids
from uc_bridge.genes.signatures import FORMULA_SCALES, GeneList, Signature, is_sum

_Z_SCORES = "zscore"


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
