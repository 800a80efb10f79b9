"""The registry of published signatures, read from the data files beside this module."""

import tomllib
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from typing import Any, Literal

Scale = Literal["any", "log", "tpm", "log2-tpm", "log2-cpm", "log2-fpkm"]
Meaning = Literal["response", "resistance"]

# What each formula needs of the expression values.
FORMULA_SCALES: dict[str, Scale] = {
    "mean": "log",
    "exp-mean": "log",
    "over-housekeeping": "log",
    "over-background": "log",
    "geometric-mean": "tpm",
    "first-component": "any",
    "mean-rank": "any",
    "z-mean": "any",
    "up-less-down": "any",
    "z-sum": "any",
    # A user's weights, on the unit that they were made for.
    "log2-sum": "log",
    "log2-cpm-sum": "log2-cpm",
    "log2-fpkm-sum": "log2-fpkm",
    "log2-tpm-sum": "log2-tpm",
    "tpm-sum": "tpm",
}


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

    @property
    def scale(self) -> Scale:
        return FORMULA_SCALES[self.formula]

    @property
    def genes(self) -> list[str]:
        return list(dict.fromkeys(gene for part in self.lists for gene in part.genes))

    @property
    def gene_weights(self) -> dict[str, float]:
        """Where coverage counts weight and not genes, each gene's weight; else empty."""
        if self.formula == "up-less-down":
            return {
                g: part.coefficient / len(part.genes) for part in self.lists for g in part.genes
            }
        first = self.lists[0]
        return dict(zip(first.genes, first.weights, strict=True)) if is_sum(self.formula) else {}

    @property
    def reduced(self) -> "Signature | None":
        """The variant for cohorts that lack the scale which the formula needs."""
        if self.scale == "any" or is_sum(self.formula):
            return None
        return replace(
            self,
            name=f"{self.name}-z",
            summary=f"{self.name} reduced to a mean of z-scores",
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
        found[name] = Signature(name=name, lists=parts, **entry)
    return found
