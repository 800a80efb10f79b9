"""Finding a gene list's members among the genes that a cohort measured."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

import pandas as pd

from uc_bridge.genes.symbols import bare_id, standard_spelling, symbol_of

MIN_COVERAGE = 0.8


def match_genes(wanted: Iterable[str], measured: pd.Index) -> dict[str, str]:
    """For each wanted gene that was measured, its name in the cohort.

    A gene is found under its own name, or else under an older or newer one: C17orf53 finds HROB,
    and HROB finds C17orf53. No measured gene is given twice, and none is guessed. The names come
    with uc_bridge, so the result is the same on every machine, with or without R.

    Parameters
    ----------
    wanted
        The genes of a list or model.
    measured
        A cohort's `var_names`.

    Returns
    -------
    From each wanted gene that was found to its measured name.
    """
    exact = {gene: gene in measured for gene in wanted}
    if all(exact.values()):
        return {gene: gene for gene in exact}
    aliases = _measured_aliases(_Names(measured))
    others = {}
    for symbol, names in by_symbol(gene for gene, hit in exact.items() if not hit).items():
        candidates = aliases.get(symbol, [])
        if symbol in measured and _symbol(symbol) == symbol:
            candidates = [symbol, *candidates]
        if not any(name in exact for name in candidates):
            ours, match = _standing_for(symbol, names), _standing_for(symbol, candidates)
            if ours and match:
                others[ours] = match
    return {gene: others.get(gene, gene) for gene, hit in exact.items() if hit or gene in others}


def by_symbol(names: Iterable[str]) -> dict[str, list[str]]:
    """The names, grouped under the symbol that each leads to."""
    groups = defaultdict(list)
    for name in names:
        groups[_symbol(name)].append(name)
    return groups


# Cohorts have most of their names in common.
@lru_cache(maxsize=2**17)
def _symbol(name: str) -> str:
    standard = standard_spelling(bare_id(str(name)))
    return symbol_of().get(standard, standard)


class _Names:
    """An index as the key of a cache. Each fold has a new index of the same genes."""

    def __init__(self, index: pd.Index) -> None:
        self.index = index

    def __hash__(self) -> int:
        return len(self.index)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Names) and self.index.equals(other.index)


@lru_cache(maxsize=4)
def _measured_aliases(names: _Names) -> dict[str, list[str]]:
    """The few names that are not their own symbol, under that symbol."""
    return by_symbol(dict.fromkeys(name for name in names.index.tolist() if _symbol(name) != name))


def _standing_for(symbol: str, names: list[str]) -> str | None:
    """Of several names that lead to one symbol, only the symbol itself is surely that gene."""
    if len(names) == 1:
        return names[0]
    return symbol if symbol in names else None


def shared_genes(measured: Sequence[pd.Index]) -> list[list[str]]:
    """For each cohort, its own names for the shared genes, in the order of the first's names."""
    matches = [_one_to_one(measured[0], other) for other in measured[1:]]
    common = sorted(set(measured[0]).intersection(*matches))
    return [common, *([match[gene] for gene in common] for match in matches)]


def _one_to_one(ours: pd.Index, theirs: pd.Index) -> dict[str, str]:
    """Match genes one to one. If two of ours match one of theirs, the identical name wins."""
    found = pd.Series(match_genes(ours, theirs), dtype=object)
    return dict(found[~found.duplicated(keep=False) | (found.index == found)].items())
