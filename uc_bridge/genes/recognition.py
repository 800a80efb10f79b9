"""Whether the labels along a side of a table are genes.

Symbols are told by the names that come with uc_bridge, so that this works without R.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from uc_bridge.genes.symbols import NICKNAME, Catalogue, bundled, entrez_share, standard_spelling

_ENSEMBL = r"ENS[A-Z]*G[R\d]\d{10}(?:\.\d+(?:_\d+)?)?(?:_PAR_Y)?"
_ACCESSION = re.compile(r"ENS[A-Z]*[GT]R?\d{10}.*|[NX][MR]_\d+.*")
# The built-in names lack the genes that never had another name, which are mostly these.
_NON_CODING = re.compile(
    r"(LINC|LOC)\d+|MIR\d.*|hsa[-.].*|C[\dXY]+orf\d+|.+[-.](AS|IT|OT)\d"
    r"|(A[CFJLP]\d{6}|(RP\d+|CT[A-D])[-.]\w+)\.\d+"
)
_JOINT = r"(?:[|_:;,./~ -]|\.\.|__| ?\(| \| )"
# `tag` is what all the labels share, as in `CXCL9-mRNA`. A label with another tag is left whole.
_JOINED = [
    re.compile(form)
    for form in (
        rf"ENST[^|]*\|(?P<id>{_ENSEMBL})\|(?:[^|]*\|){{3}}(?P<symbol>[^|]*)\|.*",
        rf"(?P<id>{_ENSEMBL})(?:_at|{_JOINT}(?P<symbol>(?!\d+$|PAR_Y)(?:\w[^|]*?)?))\)?(?:\|.*)?",
        rf"(?P<symbol>[^|]*?){_JOINT}(?P<id>{_ENSEMBL})[).]?(?:\|.*)?",
        rf"(?P<symbol>[^|]+?){_JOINT}(?P<id>\d+)[).]?",
        rf"X?(?P<id>\d+){_JOINT}(?P<symbol>\w[^|]*?)\)?",
        r"(?:Endogenous|Housekeeping)\d?_(?P<symbol>.+?)_(?:[NX][MR]_|ENST).*",
        r"(?P<symbol>[^|]+?)(?:\|| \(|_[NX][MR]_).*",
        r".*\|(?P<symbol>[^|]+)",
        r"(?P<symbol>.+)(?P<tag>[-._ ][A-Za-z]\w*)",
        r"(?P<tag>[A-Za-z]+[._: ])(?P<symbol>.+)",
    )
]
_FOREIGN = re.compile(r"ENS[A-Z]+[GT]\d.*|(?!hsa|.*orf).[^A-Z]*[a-z][^A-Z]*")
_R_NUMBER = re.compile(r"X[1-9]\d*")
_SAMPLED = 400


@dataclass(frozen=True)
class GeneEvidence:
    """How far some labels look like genes."""

    genes: int
    """About how many different genes they name."""
    share: float
    """The share of the different labels that are genes."""
    is_strong: bool
    """False if samples could well have these names, as SP1 to SP9 or 1001 to 1024."""


def is_symbol(name: str) -> bool:
    """Whether a name is a human symbol, or is one but for its case, as most of the mouse's are."""
    current = bundled().current
    if standard_spelling(name) in current:
        return not NICKNAME.fullmatch(name)
    return (len(name) > 3 and standard_spelling(name.upper()) in current) or bool(
        _NON_CODING.fullmatch(name)
    )


def is_gene(name: str) -> bool:
    """Whether a name is a symbol, or an ID of Ensembl or RefSeq."""
    return bool(_ACCESSION.fullmatch(name)) or is_symbol(name)


def _sampled(labels: Iterable[str]) -> tuple[list[str], int]:
    distinct = sorted(set(labels) - {""})
    return distinct[:: len(distinct) // _SAMPLED + 1], len(distinct)


def symbol_count(labels: Iterable[str]) -> float:
    """About how many different symbols there are among the labels."""
    names, total = _sampled(labels)
    return total * sum(map(is_symbol, names)) / max(len(names), 1)


def evidence(labels: Sequence[str], catalogue: Catalogue) -> GeneEvidence:
    """Weigh labels as symbols or IDs: alone, joined to each other, or as R rewrites them."""
    names, total = _sampled(labels)
    if not names:
        return GeneEvidence(0, 0, is_strong=False)
    if (parts := split_names(names)) is not None:
        names = [symbol or stable for stable, symbol in parts.itertuples(index=False)]
    numbers = [int(name) for name in names if name.isdecimal()]
    if 2 * len(numbers) > len(names):
        share = entrez_share(labels if parts is None else names, catalogue)
        is_spread = max(numbers) - min(numbers) > 10 * len(numbers)
        return GeneEvidence(round(share * total), share, total >= 20 and share >= 0.9 and is_spread)
    known = catalogue.current.intersection(name for name in names if name.isalpha())
    genes = {name for name in names if is_gene(name) or name in known}
    share = len(genes) / len(names)
    stems = {name if _ACCESSION.match(name) else name.rstrip("0123456789") for name in genes}
    is_strong = len(stems) >= 20 or (len(stems) > 1 and share >= 0.2) or (share == 1 and total < 3)
    return GeneEvidence(round(share * total), share, is_strong)


def split_names(labels: Sequence[str]) -> pd.DataFrame | None:
    """`id` and `symbol` for labels such as `ENSG...|TP53` or `X7157`; None if they are not such.

    A part that a label lacks is empty, and a label that does not split is its own `id`.
    """
    names, _ = _sampled(labels)
    if not names or 2 * sum(map(_is_plain, names)) >= len(names):
        return None
    if 2 * sum(map(bool, map(_R_NUMBER.fullmatch, names))) > len(names):
        ids = [name[1:] if _R_NUMBER.fullmatch(name) else name for name in labels]
        return pd.DataFrame({"id": ids, "symbol": ""})

    def genes_found(form: re.Pattern[str]) -> int:
        parts = _split(form, names)
        ids = {stable for stable, _ in parts if re.fullmatch(_ENSEMBL, stable)}
        return max(len(ids), sum(map(is_symbol, {symbol for _, symbol in parts})))

    best = max(_JOINED, key=genes_found)
    if 2 * genes_found(best) <= len(names):
        return None
    split = pd.DataFrame(_split(best, labels), columns=["id", "symbol"])
    # In TP53_1 and TP53_2, the number is a probe's.
    numbers = split["id"][split["id"].str.isdecimal()]
    return split.assign(id=list(labels)) if numbers.duplicated().mean() > 0.2 else split


def _is_plain(name: str) -> bool:
    return bool(re.fullmatch(_ENSEMBL, name) or (is_symbol(name) and not set("|( ") & set(name)))


def _split(form: re.Pattern[str], labels: Sequence[str]) -> list[tuple[str, str]]:
    found = [match.groupdict() if (match := form.fullmatch(name)) else {} for name in labels]
    tags = Counter(parts.get("tag") for parts in found if parts)
    usual = max(sorted(tags, key=str), key=tags.__getitem__, default=None)
    return [
        (parts.get("id") or name, (parts.get("symbol") or "").strip("? "))
        if parts.get("tag") == usual
        else (name, "")
        for name, parts in zip(labels, found, strict=True)
    ]


def other_species(labels: Iterable[str]) -> list[str]:
    """Examples of the labels, if most of those that are genes are not spelt as human ones."""
    genes = [name for name in _sampled(labels)[0] if is_gene(name)]
    foreign = list(filter(_FOREIGN.fullmatch, genes))
    return foreign if 2 * len(foreign) > len(genes) else []
