"""The one reader of a user's signature, in whichever form it comes."""

import os
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from numbers import Real
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np
import pandas as pd

from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.recognition import is_gene
from uc_bridge.genes.signatures import Meaning, Signature, from_directions, from_genes, from_weights
from uc_bridge.genes.symbols import symbol_of
from uc_bridge.io.signature_files import (
    Side,
    Stated,
    by_side,
    from_table,
    headed,
    listed,
    read_signatures,
    side,
    with_origin,
)
from uc_bridge.io.tables.table import as_text, read_table
from uc_bridge.io.tables.text import key
from uc_bridge.pp.origins import joined_origins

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
    has_directions = any(isinstance(v, str) and _is_up_or_down(v) for v in given.values())
    has_sides = sorted(own.sign for own in _sides(given)) == [-1, 1]
    return has_weights or has_facts or has_directions or has_sides


def names_a_gene(word: str, measured: Container[str]) -> bool:
    """Whether a bare word is a gene. One in lower case, as methods are, must be a measured one."""
    return word in measured or (not word.islower() and (is_gene(word) or word in symbol_of()))


def _is_up_or_down(word: object) -> bool:
    """Whether a word says up or down. `resistance` does not count: it may name a method."""
    return (own := side(word)) is not None and not own.is_by_outcome


def _sides(given: Mapping[Any, Any]) -> list[Side]:
    """Each key's side, if all are words such as `up` and `Down` that head lists."""
    heads = [
        word for word, own in given.items() if _is_up_or_down(word) and not isinstance(own, Real)
    ]
    return [own for word in heads if (own := side(word))] if len(heads) == len(given) else []


def own_signatures(
    source: Any, name: str | None = None, about: Mapping[str, Mapping[str, Any]] | None = None
) -> list[Signature]:
    """The signatures in a list, dict, Series, table or file.

    `name` is for a source that holds only one. `about` gives `Facts` by a signature's name. A
    signature whose direction is in doubt is refused.
    """
    found = _with_facts(source, name, about or {})
    if undirected := [each for each in found if _lacks_direction(*found[each])]:
        raise _direction_question(undirected, found[undirected[0]][0])
    return [_built(each, *found[each]) for each in found]


def scored_as_written(source: Any, name: str | None = None) -> list[tuple[Signature, bool]]:
    """Each signature, and whether its direction is known. Scoring alone does not need one."""
    found = _with_facts(source, name, {})
    return [(_built(each, *found[each]), not _lacks_direction(*found[each])) for each in found]


def _with_facts(
    source: Any, name: str | None, about: Mapping[str, Mapping[str, Any]]
) -> dict[str, tuple[Stated, Facts]]:
    facts = {}
    if isinstance(source, Mapping):
        facts = {fact: source[fact] for fact in _FACTS if fact in source}
        source = {each: value for each, value in source.items() if each not in facts}
        if len(source) == 1 and next(iter(source)) in _WRAPPERS:
            (source,) = source.values()
    found = _read(source, name)
    if isinstance(source, pd.DataFrame | pd.Series):
        # A column that is cut from a table keeps its `attrs`.
        origin = source.attrs.get("derived_from")
        found = {each: with_origin(stated, origin) for each, stated in found.items()}
    if name and len(found) == 1:
        found = dict.fromkeys([name], *found.values())
    return {
        each: (stated, Facts.of(each, {**facts, **about.get(each, {})}))
        for each, stated in found.items()
    }


def _lacks_direction(stated: Stated, facts: Facts) -> bool:
    return bool(stated.ambiguities) and facts.high_means is None


def _direction_question(names: list[str], first: Stated) -> InputError:
    moves = [
        f"{verb} with {some(genes, 2)}"
        for verb, sign in (("rises", 1), ("falls", -1))
        if (
            genes := [gene for gene, weight in first.pairs if weight * sign > 0 and "(" not in gene]
        )
    ]
    response, resistance = (
        option("about", {names[0]: {"high_means": meaning}}) for meaning in get_args(Meaning)
    )
    others = f" The same is to be said of {some(names[1:], 50)}." if names[1:] else ""
    return InputError(
        f"Signature '{names[0]}': {some(first.ambiguities, 2)} bears on its direction, but does "
        f"not settle it. Its score {' and '.join(moves)}. If a high score means response, "
        f"give {response}. If it means resistance or risk, give {resistance}.{others}"
    )


def _read(source: Any, name: str | None) -> Mapping[str, Stated]:
    if isinstance(source, str | os.PathLike):
        return read_signatures(Path(source))
    if isinstance(source, pd.DataFrame):
        table = read_table(_with_contrast(source), "signature table")
        return from_table(table, name or "signature")
    if isinstance(source, pd.Series) and _is_by_gene(source):
        # A Series' name is the heading of the column that it was cut from.
        stated = _from_pairs(name or "signature", source.items())
        return {name or "signature": headed(stated, str(source.name or ""))}
    if not isinstance(source, Mapping):
        return {name or "gene-list": listed(_symbols(name or "gene-list", source))}
    name = name or "signature"
    if not (sides := _sides(source)):
        return {name: _from_pairs(name, source.items())}
    lists = zip(source.values(), sides, strict=True)
    pairs = [(gene, own) for genes, own in lists if len(genes) for gene in _symbols(name, genes)]
    return {name: by_side(f"Signature '{name}'", pairs)}


def _with_contrast(table: pd.DataFrame) -> pd.DataFrame:
    """A table of `tl.differential` for response, with its changes headed by their direction."""
    changes = table.columns.intersection(["log2_fold_change", "z_difference"])
    if table.attrs.get("groupby") != "responder" or "group" not in table or len(changes) != 1:
        return table
    # Changes that were turned round since then no longer agree with their statistic.
    if "statistic" in table and (table[changes[0]] * table["statistic"] <= 0).all():
        return table
    headings = {("True",): "log2FC (R vs NR)", ("False",): "log2FC (NR vs R)"}
    heading = headings.get(tuple(table["group"].astype(str).unique()))
    return table.rename(columns={changes[0]: heading}) if heading else table


def _is_by_gene(series: pd.Series) -> bool:
    """Otherwise it is a column of genes, cut from a table."""
    signed = pd.api.types.is_numeric_dtype(series.infer_objects()) or any(map(side, series))
    return signed and not isinstance(series.index, pd.RangeIndex)


def _symbols(name: str, genes: Any) -> list[str]:
    given = list(genes) if isinstance(genes, Iterable) and not isinstance(genes, str) else [genes]
    if not given or not all(isinstance(gene, str) for gene in given):
        raise InputError(
            f"A gene list holds symbols as text, and '{name}' has {some(given) or 'nothing'}. "
            "Give weights as a dict or a Series, by gene."
        )
    return [str(gene).strip() for gene in given]


def _from_pairs(name: str, pairs: Iterable[tuple[Any, Any]]) -> Stated:
    given = [(as_text(gene), value) for gene, value in pairs]
    if all(isinstance(value, Real) and not isinstance(value, bool) for _, value in given):
        return Stated([(gene, float(value)) for gene, value in given], "weights")
    sides = [(gene, side(value) if np.isscalar(value) else None) for gene, value in given]
    if unread := [gene for gene, own in sides if own is None]:
        raise InputError(
            f"Signature '{name}' mixes forms, or has no weight, at {some(unread)}. Give "
            "each gene a number, or each 'up' or 'down', or give lists under 'up' and 'down'. "
            f"Its other keys are {', '.join(_FACTS)}."
        )
    return by_side(f"Signature '{name}'", [(gene, own) for gene, own in sides if own])


def _built(name: str, stated: Stated, facts: Facts) -> Signature:
    pairs, high_means = stated.pairs, facts.high_means or stated.high_means
    if stated.is_by_outcome and high_means != stated.high_means:
        # Each gene's outcome is known, so the user only chooses which way the score points.
        pairs = [(gene, -weight) for gene, weight in pairs]
    if stated.form == "weights":
        signature = from_weights(name, pairs, facts.unit)
    elif facts.unit not in (None, "zscore"):
        raise InputError(f"Signature '{name}' has no weights, so it takes no unit. Leave that out.")
    elif not pairs:
        raise InputError(f"Signature '{name}' has no genes. List some under 'up' or 'down'.")
    elif stated.form == "list":
        signature = from_genes(name, (gene for gene, _ in pairs))
    else:
        signature = from_directions(name, pairs)
    origin = joined_origins(facts.derived_from, stated.derived_from)
    return replace(signature, high_means=high_means, derived_from=origin)
