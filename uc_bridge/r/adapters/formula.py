"""The terms of a design and of a contrast, read without evaluating any of the user's text."""

import re
from collections.abc import Collection, Sequence
from itertools import combinations
from typing import Any

from uc_bridge.errors import InputError, some
from uc_bridge.r import to_r

Formula = str | Sequence[str] | to_r.Formula
Contrast = str | Sequence[Any]
"""`(column, level, reference)`, a numeric column, or a pair of these for their interaction."""
Term = tuple[str, ...]


def formula_terms(design: Formula, known: list[str]) -> list[Term]:
    """`a * b` is `a + b + a:b`. A name among the `known` ones may hold those signs."""
    if isinstance(design, to_r.Formula):
        design = design.text
    if not isinstance(design, str):
        return [(column,) for column in dict.fromkeys(design)]

    def split(text: str, sign: str) -> list[str]:
        if text.strip() in known:
            return [text]
        outside_backticks = rf"{re.escape(sign)}(?=(?:[^`]*`[^`]*`)*[^`]*$)"
        return re.split(outside_backticks, text)

    terms: dict[frozenset[str], Term] = {}
    for summand in split(design.strip().removeprefix("~"), "+"):
        if summand.strip() == "1":
            continue
        crossed = [[n.strip().strip("`") for n in split(part, ":")] for part in split(summand, "*")]
        for size in range(1, len(crossed) + 1):
            for chosen in combinations(crossed, size):
                term = tuple(dict.fromkeys(name for part in chosen for name in part))
                terms.setdefault(frozenset(term), term)
    return list(terms.values())


def formula_text(terms: list[Term]) -> str:
    return "~ " + (" + ".join(":".join(term) for term in terms) or "1")


def read_contrast(contrast: Contrast) -> dict[str, list[Any]]:
    """Each column of a contrast, with its level and reference; none for a number."""
    is_pair = not isinstance(contrast, str) and len(contrast) == 2
    compared = {}
    for part in contrast if is_pair else [contrast]:
        named = list(part) if isinstance(part, list | tuple) else [part]
        if len(named) not in (1, 3) or not isinstance(named[0], str) or named[0] in compared:
            raise InputError(
                "The contrast is (column, level, reference), a numeric column, or a pair of these "
                f"for their interaction; not {contrast!r}."
            )
        compared[named[0]] = named[1:]
    return compared


def check_contrast(
    tested: frozenset[str], terms: list[frozenset[str]], within: Collection[str]
) -> None:
    """Refuse a contrast unless the design gives it one coefficient, with that meaning."""
    name = ":".join(sorted(tested))
    if tested and tested not in terms:
        raise InputError(
            f"The contrast's term '{name}' is not in the design. Add it, or give the contrast as "
            "(column, level, reference)."
        )
    holding = [term for term in terms if tested and tested <= term]
    for term in holding:
        if any(len(term) > 1 and term - {part} not in terms for part in term):
            raise InputError(
                f"Write the interaction with its main effects: {' * '.join(sorted(term))}."
            )
    modifiers = frozenset().union(*holding) - tested
    if unsaid := sorted(modifiers - set(within)):
        raise InputError(
            f"'{name}' is part of an interaction, so its effect depends on {some(unsaid)}. Say "
            f"where, as in within={{'{unsaid[0]}': level}}, or give a pair of contrasts to test "
            "the interaction."
        )
    if idle := sorted(set(within) - modifiers):
        raise InputError(
            f"`within` names {some(idle)}, which does not interact with the contrast in this "
            "design. Join the two with `*`, or select those samples first."
        )


def left_out_terms(
    reduced: list[Term], terms: list[frozenset[str]], tested: Collection[str]
) -> list[frozenset[str]]:
    """The terms of the design that the reduced one lacks."""
    staying = {frozenset(term) for term in reduced}
    gone = [term for term in terms if term not in staying]
    if not staying < set(terms) or any(lost < term for lost in gone for term in staying):
        raise InputError(
            f"`reduced` is '{formula_text(reduced)}'. Give the design less the terms to test, with the "
            "main effects of any interaction that stays."
        )
    if tested and frozenset(tested) not in gone:
        raise InputError(
            f"`reduced` keeps {some(tested)}, so the p-values would not be about the contrast. "
            "Take it out of `reduced`, or leave out `contrast`."
        )
    return gone
