"""The one reader of a user's signature, in whichever form it comes."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from numbers import Real
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np
import pandas as pd

from uc_bridge.errors import InputError, some
from uc_bridge.genes.own_lists import from_directions, from_genes, from_weights
from uc_bridge.genes.signatures import Meaning, Signature
from uc_bridge.io.extras.gene_sets import gene_column, is_gmt, list_name, read_gene_sets
from uc_bridge.io.extras.signature_tables import Signed, direction, signed_genes
from uc_bridge.io.tables.table import as_text, read_table
from uc_bridge.io.tables.text import key

GENE_CONTAINERS = (list, tuple, set, frozenset, pd.Index, np.ndarray, pd.Series, pd.DataFrame)
_WRAPPERS = ("genes", "weights")


@dataclass(frozen=True)
class Facts:
    """What a user can say of a signature or of a column of scores."""

    high_means: Meaning | None = None
    derived_from: str | None = None
    unit: str | None = None

    @classmethod
    def of(cls, name: str, stated: Mapping[str, Any]) -> Self:
        if not isinstance(stated, Mapping) or not set(stated) <= set(_FACTS):
            raise InputError(f"'{name}' has {stated!r}. Give a dict of {', '.join(_FACTS)}.")
        facts = cls(**stated)
        if facts.high_means not in (None, *get_args(Meaning)):
            raise InputError(
                f"'{name}' has high_means={facts.high_means!r}. Give 'response' or 'resistance'."
            )
        origin = facts.derived_from
        if origin is not None and not (isinstance(origin, str) and key(origin)):
            raise InputError(f"'{name}' has derived_from={origin!r}. Give a cohort's name.")
        return facts


_FACTS = [field.name for field in fields(Facts)]


def is_one_signature(given: Mapping[Any, Any]) -> bool:
    """Whether a dict is one signature's weights or sides, and not names for several methods."""
    has_weights = any(isinstance(value, Real) for value in given.values())
    has_facts = any(isinstance(given.get(fact), str) for fact in _FACTS)
    has_directions = any(isinstance(v, str) and direction(v) in (1, -1) for v in given.values())
    return has_weights or has_facts or has_directions or sorted(_sides(given)) == [-1, 1]


def _sides(given: Mapping[Any, Any]) -> list[float]:
    """Each key's direction, if all are words such as `up` and `Down` that head lists."""
    signs = [np.nan if isinstance(own, Real) else direction(side) for side, own in given.items()]
    return [] if np.isnan(signs).any() else signs


def own_signatures(
    source: Any, name: str | None = None, about: Mapping[str, Mapping[str, Any]] | None = None
) -> list[Signature]:
    """The signatures in a list, dict, Series, table or file.

    `name` is for a source that holds only one. `about` gives `Facts` by a signature's name.
    """
    stated = {}
    if isinstance(source, Mapping):
        stated = {fact: source[fact] for fact in _FACTS if fact in source}
        source = {each: value for each, value in source.items() if each not in stated}
        if len(source) == 1 and next(iter(source)) in _WRAPPERS:
            (source,) = source.values()
    found = _read(source, name)
    if name and len(found) == 1:
        found = dict.fromkeys([name], *found.values())
    return [
        _built(each, genes, Facts.of(each, {**stated, **(about or {}).get(each, {})}))
        for each, genes in found.items()
    ]


def _read(source: Any, name: str | None) -> Mapping[str, Signed | list[str]]:
    if isinstance(source, str | os.PathLike):
        return _from_file(Path(source))
    if isinstance(source, pd.DataFrame):
        table, name = read_table(source, "signature table"), name or "signature"
        return signed_genes(table, name) or {name: gene_column(table)}
    if isinstance(source, pd.Series) and _is_by_gene(source):
        return {name or "signature": _from_pairs(name or "signature", source.items())}
    if not isinstance(source, Mapping):
        return {name or "gene-list": _listed(name or "gene-list", source)}
    name = name or "signature"
    if not (signs := _sides(source)):
        return {name: _from_pairs(name, source.items())}
    lists = zip(source.values(), signs, strict=True)
    sides = [(_listed(name, genes), sign) for genes, sign in lists if len(genes)]
    return {name: Signed([(gene, sign) for genes, sign in sides for gene in genes], False)}


def _is_by_gene(series: pd.Series) -> bool:
    """Otherwise it is a column of genes, cut from a table."""
    signed = pd.api.types.is_numeric_dtype(series.infer_objects()) or series.map(direction).count()
    return bool(signed) and not isinstance(series.index, pd.RangeIndex)


def _from_file(path: Path) -> Mapping[str, Signed | list[str]]:
    table = None
    # A plain list need not be a table, and its own reader names any fault.
    with suppress(InputError):
        table = None if is_gmt(path) else read_table(path)
    return (table and signed_genes(table, list_name(path))) or read_gene_sets(path)


def _listed(name: str, genes: Any) -> list[str]:
    given = list(genes) if isinstance(genes, Iterable) and not isinstance(genes, str) else [genes]
    if not given or not all(isinstance(gene, str) for gene in given):
        raise InputError(
            f"A gene list holds symbols as text, and '{name}' has {some(given) or 'nothing'}. "
            "Give weights as a dict or a Series, by gene."
        )
    return [str(gene).strip() for gene in given]


def _from_pairs(name: str, pairs: Iterable[tuple[Any, Any]]) -> Signed:
    given = [(as_text(gene), value) for gene, value in pairs]
    if all(isinstance(value, Real) and not isinstance(value, bool) for _, value in given):
        return Signed([(gene, float(value)) for gene, value in given], True)
    signs = [(gene, direction(value)) for gene, value in given]
    if unread := [gene for gene, sign in signs if np.isnan(sign)]:
        raise InputError(
            f"Signature '{name}' mixes forms, or has no weight, at {some(unread)}. Give "
            "each gene a number, or each 'up' or 'down', or give lists under 'up' and 'down'. "
            f"Its other keys are {', '.join(_FACTS)}."
        )
    return Signed(signs, False)


def _built(name: str, genes: Signed | list[str], facts: Facts) -> Signature:
    if isinstance(genes, Signed) and genes.are_weights:
        signature = from_weights(name, genes.pairs, facts.unit)
    elif facts.unit not in (None, "zscore"):
        raise InputError(f"Signature '{name}' has no weights, so it takes no unit. Leave that out.")
    elif isinstance(genes, list):
        signature = from_genes(name, genes)
    elif genes.pairs:
        signature = from_directions(name, genes.pairs)
    else:
        raise InputError(f"Signature '{name}' has no genes. List some under 'up' or 'down'.")
    usual: Meaning = "resistance" if isinstance(genes, Signed) and genes.of_risk else "response"
    return replace(signature, high_means=facts.high_means or usual, derived_from=facts.derived_from)
