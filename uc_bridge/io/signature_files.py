"""Signatures as papers and regressions print them, and what their words say of direction.

A text gives a direction only if all its words are known. Other text that mentions an outcome is
ambiguous, and the user is asked.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

import pandas as pd

from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.recognition import is_gene, is_symbol
from uc_bridge.genes.signatures import Meaning
from uc_bridge.genes.symbols import symbol_of
from uc_bridge.io.gene_sets import is_gmt, list_name, plain_list, read_gene_sets
from uc_bridge.io.tables.table import (
    Table,
    build_table,
    clean,
    find_layout,
    is_parquet,
    read_table,
    split_rows,
)
from uc_bridge.io.tables.text import (
    GENE_LABELS,
    SUMMARY,
    SYMBOL_LABELS,
    is_number,
    key,
    labelled,
    lines,
)
from uc_bridge.pp.origins import joined_origins

# Each phrase becomes one capital, in this order: N and R are the two groups of patients, U and D
# are up and down, H is a hazard, and V is `versus`.
_PHRASES = {
    "": r"(anti ?)?(pd ?l?1|ctla ?4)( l1)?",
    "N": r"(non?|not|poor|un) ?(respon[ds]\w*|benefit|sensitive|favou?rable)|nr|ndb|ncb"
    r"|(sd )?pd( sd)?|resistan(t|ce)|insensitive|refractory|progressors?|(high )?risky?"
    r"|(poor|bad|worse|adverse)( (outcome|prognosis|survival))?",
    "R": r"(good )?respon(ders?|se|sive)|r|cr pr|dcb|(clinical )?benefit|sensitiv(e|ity)|protective"
    r"|(good|favou?rable)( (outcome|prognosis|survival))?",
    "U": r"up( ?regulat(ed|ion))?|high(er)?|increased|over ?expressed|enriched|pos(itive(ly)?)?",
    "D": r"(down|dn)( ?regulat(ed|ion))?|low(er)?|decreased|under ?expressed|depleted"
    r"|neg(ative(ly)?)?",
    "H": r"cox|(log ?|ln )?(hr|hazard( ratio)?s?)",
    "V": r"vs|versus|over|compared (to|with)|relative to",
}
_WEIGHT = r"(lasso|ridge|gene)?(weights?|coef(f|ficients?|s)?)|beta|β|estimate|loadings?"
_FOLD_CHANGE = r"log ?2? ?(fc|fold ?change)"
_FILLER = re.compile(
    rf"\b({_WEIGHT}|{_FOLD_CHANGE}|avg|lasso|ridge|elastic|net|logistic|regression|model|mean"
    r"|(uni|multi)varia(te|ble)|standardi[sz]ed|direction|sign|regulation|change|effect|expression"
    r"|genes?|symbols?|markers?|list|set|signature|score|class|type|group|category|role|status"
    r"|(associat|correlat|relat)(ed|ion)|predict(s|ive)|patients|tumou?rs|(immuno)?therapy|ic[bi]"
    r"|in|of|for|with|to|the|column \d+|n \d+|x|s?[01])\b"
)
_SURVIVAL = r"os|pfs|dss|overall|survival|death|progression|free"
_ON_OUTCOME = re.compile(
    rf"\b([NHV]|{_SURVIVAL}|odds|fold|fc|exp|(prognos|relaps|recur|mortal|resist)\w*)\b"
)
_REVERSAL = re.compile(r"\b(invers|invert|revers|flip|negat)|\b(no|not|lack|without|D)\b.*\bR\b")
_UP_SIGN = re.compile(r"↑|\+|\+?1([.,]0*)?")
_DOWN_SIGN = re.compile(r"↓|[-\u2212\u2013](1([.,]0*)?)?")

_GENES = (*SYMBOL_LABELS, *GENE_LABELS, "term", "variable")
# Headings, as `spaced` gives them.
_WEIGHTS = re.compile(rf"\b({_WEIGHT}|{_FOLD_CHANGE}|(log|ln) ?hr)\b")
_STATISTIC = re.compile(
    r"\b(se|sd|std|error|ci|lower|upper|[pqzt]|pr|p ?(adj|val(ue)?)|q ?val(ue)?|fdr|stat(istic)?"
    r"|signif\w*|rank|no|index|base mean|ave expr)\b"
)
_HAZARDS = re.compile(r"(hr|hazard ratio)\b.*")
_RATIOS = re.compile(r"(hr|hazard ratio|or|odds ratio|exp)\b.*")
_DIRECTIONS = re.compile(r"\b(direction|sign|regulation|up down)\b")
_SETS = re.compile(
    r"(sub |gene )?(signature|set|geneset|list|model|module|cluster|component|classifier|predictor)"
    r"( name| id)?|gs name"
)
_DESCRIBES_GENE = re.compile(
    r"(gene |full )?(description|function|title|biotype|alias(es)?|synonyms?)|gene type|full name"
    r"|chr(om(osome)?)?|location|cytoband|strand|accession|refseq|column 1"
)
_NOTES = re.compile(r"notes?|comments?|remarks?")
_NEGATIVE = r"[-\u2212\u2013][.,]?\d"
# What R, glmnet and pandas call the one column of a named vector.
_UNNAMED = ("x", "s0", "s1", "0")
_PAIRED = re.compile(r"(?i)(?P<name>.+)[_. -](?P<side>up|dn|down)(?P<version>\.v\d+)?")


class Side(NamedTuple):
    """The side of a signature that a gene is on."""

    sign: int
    is_by_outcome: bool = False
    """True for words such as `resistant`. The sign is then 1 for a gene that goes with response."""


@dataclass(frozen=True)
class Stated:
    """A signature as its source states it."""

    pairs: list[tuple[str, float]]
    """Each gene with its weight, or with 1 or -1 for its side."""
    form: Literal["list", "sides", "weights"]
    high_means: Meaning = "response"
    is_by_outcome: bool = False
    """True if each gene was said to go with response or with resistance."""
    ambiguities: tuple[str, ...] = ()
    """Text that suggests a direction for `high_means`, but is not certain."""
    derived_from: str | None = None
    """The cohorts that the source itself says it was made on."""


def read_signatures(path: Path) -> dict[str, Stated]:
    """The signatures in a file, by name."""
    if is_gmt(path):
        found = _from_gmt(path)
    elif is_parquet(path):
        found = from_table(read_table(path), list_name(path))
    else:
        found = _from_text_table(path) or {list_name(path): _from_list(path)}
    # A file's name says something about direction only if the file holds one signature.
    names = [path.name] if len(found) == 1 else []
    return {name: _with_ambiguities(own, names=names) for name, own in found.items()}


def from_table(
    table: Table, name: str, sections: Sequence[Side] = (), remarks: Sequence[str] = ()
) -> dict[str, Stated]:
    """The signatures in a table. `sections` has each row's side, if headings gave one."""
    origins = labelled(table.cells, ["derivedfrom"])
    said, cells = table.cells[origins], table.cells.drop(columns=origins)
    table = replace(table, cells=cells)
    if columns := _side_columns(cells):
        sides = [(gene, own) for column, own in columns.items() for gene in cells[column] if gene]
        stated = _with_ambiguities(by_side(table.label, sides), remarks)
        return {name: with_origin(stated, *set(said.to_numpy().flat))}
    weight, direction = _weight_column(table), _direction_column(cells)
    if weight and direction and _is_one_outcome(cells[direction]) and direction != weight:
        direction = None if any(map(is_number, cells[weight])) else direction
    sets = [c for c in cells if _SETS.fullmatch(spaced(c)) and c != direction]
    gene = _gene_column(table, [weight, direction, *sets])
    has_gene = cells[gene] != ""
    if (weight or direction) and (unnamed := ~has_gene & (cells[weight or direction] != "")).any():
        raise InputError(
            f"{table.label}, column '{gene}' lacks a gene in {unnamed.sum()} rows that have "
            "a weight or a direction. Add the genes, or delete those rows."
        )
    names = _set_names(cells, sets, name)
    found = {}
    for each in names[has_gene].unique():
        rows = (names == each) & has_gene
        own = replace(table, cells=cells[rows])
        in_sections = [section for section, is_in in zip(sections, rows, strict=False) if is_in]
        stated = _signature(own, gene, weight, direction, in_sections)
        others = [c for c in cells if c not in (gene, weight, direction, *sets)]
        stated = _with_other_columns(own, stated, gene, others)
        stated = with_origin(stated, *set(said[rows].to_numpy().flat))
        found[str(each)] = _with_ambiguities(stated, [*remarks, gene])
    return {
        each: _with_ambiguities(own, names=[each] if sets else [])
        for each, own in _paired(found).items()
    }


def with_origin(stated: Stated, *origins: str | None) -> Stated:
    """A signature that is also from these cohorts."""
    given = sorted(filter(None, origins))
    return replace(stated, derived_from=joined_origins(stated.derived_from, *given))


def spaced(text: str) -> str:
    """Lower-case words with one space between them."""
    return re.sub(r"[\W_]+|(?<=[a-z]{2})(?=[A-Z])", " ", text).strip().casefold()


def _coded(text: str) -> str:
    text = spaced(re.sub(r"(?i)(?<=r)/(?=n)|(?<=nr)/(?=r)", " vs ", text))
    for code, phrases in _PHRASES.items():
        text = re.sub(rf"\b({phrases})\b", code, text)
    return text


def _essential_codes(text: str) -> str:
    """The codes of a text's phrases, and any words that are not known."""
    return "".join(_FILLER.sub("", _coded(text)).split()).replace("RVN", "R").replace("NVR", "N")


def side(word: object) -> Side | None:
    """What a cell or heading such as `down`, `-1` or `Up in responders` says, if it is certain."""
    text = str(word).strip()
    if _UP_SIGN.fullmatch(text) or _DOWN_SIGN.fullmatch(text):
        return Side(1 if _UP_SIGN.fullmatch(text) else -1)
    essence = _essential_codes(text)
    if not re.fullmatch(r"[UD]|[UD]?[RN]|[RN][UD]", essence) or re.fullmatch(r"[A-Z]+\d+", text):
        return None
    return Side((-1) ** (essence.count("D") + essence.count("N")), bool(set(essence) & set("RN")))


def _is_neutral(heading: str) -> bool:
    """Whether a heading names weights or directions, and says nothing of what they point to.

    A fold change is not neutral: its sign depends on which group was the reference.
    """
    return _essential_codes(heading) in ("", "U", "UD") and not re.search(
        _FOLD_CHANGE, spaced(heading)
    )


def meaning(heading: str) -> Meaning | None:
    """What a positive weight points to, if a heading such as `log2FC (R vs NR)` is certain."""
    essence = _essential_codes(heading)
    if re.fullmatch(r"U?R", essence):
        return "response"
    return "resistance" if re.fullmatch(rf"U?N|H+N?({_SURVIVAL})*", essence) else None


def conflicting_remarks(remarks: Iterable[str], high_means: Meaning) -> list[str]:
    """The titles, notes and headings that mention an outcome and may contradict `high_means`."""

    def may_conflict(coded: str) -> bool:
        codes = set(coded.split())
        if _REVERSAL.search(coded) or ("D" in codes and codes.isdisjoint("U")):
            return True
        if high_means == "resistance":
            return "R" in codes
        return bool(_ON_OUTCOME.search(coded))

    return [text for text in remarks if meaning(text) != high_means and may_conflict(_coded(text))]


def _says_down(text: str) -> bool:
    return "D" in _coded(text).split()


def _conflicting_names(names: Iterable[str], high_means: Meaning) -> list[str]:
    """As `conflicting_remarks`, for the names of files and sets. `CELL_DEATH` names no outcome."""
    against = "RD" if high_means == "resistance" else "NHD"
    return conflicting_remarks(
        (n for n in names if set(_coded(n).split()).intersection(against)), high_means
    )


def listed(genes: Sequence[str]) -> Stated:
    return Stated([(gene, 1.0) for gene in genes], "list")


def by_side(label: str, sides: Sequence[tuple[str, Side]]) -> Stated:
    """Genes that are up or down, or that go with response or resistance."""
    kinds = {own.is_by_outcome for _, own in sides}
    if len(kinds) > 1:
        raise InputError(
            f"{label} marks some genes as up or down, and others by an outcome. Use 'up' and "
            "'down' for all, or 'sensitive' and 'resistant'."
        )
    pairs = [(gene, float(own.sign)) for gene, own in sides]
    return Stated(pairs, "sides", is_by_outcome=True in kinds)


def headed(stated: Stated, heading: str) -> Stated:
    """A signature with what the heading of its only column says."""
    if stated.is_by_outcome:
        return stated
    if certain := meaning(heading):
        return replace(stated, high_means=certain)
    if re.search(_FOLD_CHANGE, spaced(heading)):
        return replace(stated, ambiguities=(heading,))
    return _with_ambiguities(stated, [heading])


def _with_ambiguities(
    stated: Stated, remarks: Sequence[str] = (), names: Sequence[str] = ()
) -> Stated:
    if stated.is_by_outcome:  # Unless the genes are those that are down in each group.
        ambiguities = list(filter(_says_down, remarks))
        return replace(stated, is_by_outcome=not ambiguities, ambiguities=tuple(ambiguities))
    ambiguities = conflicting_remarks(remarks, stated.high_means)
    ambiguities += _conflicting_names(names, stated.high_means)
    return replace(stated, ambiguities=(*stated.ambiguities, *ambiguities))


def _from_gmt(path: Path) -> dict[str, Stated]:
    rows = (line.strip().split("\t") for line in lines(path))
    descriptions = {row[0]: row[1] for row in rows if len(row) > 1 and " " in row[1]}
    sets = {name: listed(genes) for name, genes in read_gene_sets(path).items()}
    return {
        name: _with_ambiguities(own, names=[name, descriptions.get(name, "")])
        for name, own in _paired(sets).items()
    }


def _paired(sets: dict[str, Stated]) -> dict[str, Stated]:
    """The lists `NAME_UP` and `NAME_DN` as one signature, `NAME`."""
    halves: dict[str, dict[int, str]] = {}
    for name, own in sets.items():
        if own.form == "list" and (found := _PAIRED.fullmatch(name)):
            sign = 1 if found["side"].casefold() == "up" else -1
            halves.setdefault(found["name"] + (found["version"] or ""), {})[sign] = name
    joined = dict(sets)
    for name, pair in halves.items():
        if len(pair) == 2 and name not in sets:
            up, down = (joined.pop(pair[sign]) for sign in (1, -1))
            pairs = [*up.pairs, *((gene, -1.0) for gene, _ in down.pairs)]
            both = Stated(pairs, "sides", ambiguities=up.ambiguities + down.ambiguities)
            joined[name] = with_origin(both, up.derived_from, down.derived_from)
    return joined


class _Body(NamedTuple):
    rows: list[list[str]]
    sides: list[Side]
    """The section that each row is in; empty if there are none."""
    remarks: list[str]
    """Titles, comments and footnotes."""


def _body(
    path: Path, rows: list[list[str]], header: list[str], is_remark: Callable[[str], bool]
) -> _Body:
    """Separate the rows of genes from headings and remarks.

    A heading among the genes, other than Up or Down, may begin another signature, and is refused.
    """
    body = _Body([], [], [])
    section, heading, is_divided = None, "", False
    for row in rows:
        filled = [cell for cell in row if cell]
        text = " ".join(filled).strip('#"- =*:[]')
        is_comment = filled[0].startswith("#")
        stands_alone = is_comment or len(filled) == 1
        if row == header:
            heading = heading or ("" if is_divided else text)
        elif stands_alone and re.search("[A-Za-z]", text) and (found := side(text)):
            section, heading, is_divided = found, "", True
        elif is_comment and (not text or is_gene(re.split(r"[\s,;]", text)[0])):
            continue
        elif is_comment or (stands_alone and is_remark(text)):
            body.remarks.append(text)
            heading = text
        elif heading and body.rows:
            raise InputError(
                f"{path} has '{heading}' among its genes, which may begin another signature. Give "
                "each signature its own file, or name it in a column 'signature'. A section of one "
                "signature is headed 'Up' or 'Down'. If it is all one list, delete that line."
            )
        else:
            body.rows.append(row)
            body.sides.extend([section] if section else [])
            heading, is_divided = "", False
    if 0 < len(body.sides) < len(body.rows):
        raise InputError(
            f"{path} has genes above its first section, such as {some(body.rows[0])}. Put a "
            "heading such as 'Up' above them."
        )
    return body


def _from_list(path: Path) -> Stated:
    texts: list[str] = []
    for line in lines(path):
        start, *rest = re.split(r"[:\t,;]", text := line.strip(' \t\r\n,;"'), maxsplit=1)
        is_section = rest and re.search("[A-Za-z]", start) and side(start)  # Up: CD8A, GZMB
        texts += [start, rest[0].strip()] if is_section else [text]
    texts = [text for text in texts if text and key(text) not in (*_GENES, "x")]
    in_capitals = 2 * sum(text.isupper() for text in texts) >= len(texts)

    # Among symbols, a word in capitals is a heading only if the list starts with one.
    has_capital_headings = any(map(_is_capital_word, texts[:1]))

    def is_remark(text: str) -> bool:
        words = re.split(r"[\s,;]+", text)
        if 2 * sum(map(is_gene, words)) > len(words) or re.search(r"[\t,;]", text):
            return False
        is_word = bool(re.search(r"(?!orf|hsa|mir|sno)[a-z]{3}", text))
        is_word |= has_capital_headings and _is_capital_word(text)
        return is_word and (len(words) > 1 or (in_capitals and text != texts[-1]))

    body = _body(path, [[text] for text in texts], [], is_remark)
    if not body.sides:
        return _with_ambiguities(
            listed(plain_list(path, [row[0] for row in body.rows])), body.remarks
        )
    sections: dict[Side, list[str]] = {}
    for (text,), own in zip(body.rows, body.sides, strict=True):
        sections.setdefault(own, []).append(text)
    sides = [(gene, own) for own, part in sections.items() for gene in plain_list(path, part)]
    return _with_ambiguities(by_side(str(path), sides), body.remarks)


def _is_capital_word(text: str) -> bool:
    return bool(re.fullmatch(r"[A-Z][A-Z_ ]{4,}\d?", text)) and not (
        is_gene(text) or text in symbol_of() or all(map(is_gene, text.split()))
    )


def _from_text_table(path: Path) -> dict[str, Stated] | None:
    """None if the file is no table. The reader of lists then names any fault."""
    table = None
    with suppress(InputError):
        table = read_table(path)
    if table is None or len(table.cells.columns) < 2:
        return None
    layout, header = find_layout(path), _missing_header(list(table.cells))
    if not (header or _is_signature_table(table)):
        return None
    rows, heading = [], list[str]()
    for line, cells in split_rows(lines(path), layout.delimiter, path, strict=False):
        row = [clean(cell) for cell in cells]
        if line == layout.header_line and not header:
            heading = row
        elif line < layout.header_line:
            row = ["#", *row]
        if any(row) and not any(SUMMARY.fullmatch(cell) for cell in row):
            rows.append(row)
    body = _body(path, rows, heading, lambda text: " " in text)
    header = header or layout.header
    filled = [(row + [""] * len(header))[: len(header)] for row in body.rows]
    table = build_table(table.label, header, filled, [], layout.delimiter)
    return from_table(table, list_name(path), body.sides, body.remarks)


def _missing_header(first: list[str]) -> list[str] | None:
    """Two columns with no header have their first gene where the header would be."""
    if len(first) != 2 or first[0] == "column_1" or is_number(first[0]):
        return None
    if labelled(first, _GENES) or side(first[0]):
        return None
    if is_number(first[1]):
        return ["gene", "weight"]
    return ["gene", "direction"] if side(first[1]) and is_gene(first[0]) else None


def _is_signature_table(table: Table) -> bool:
    cells = table.cells
    has_signs = _weight_column(table) or _direction_column(cells) or _side_columns(cells)
    return bool(labelled(cells, _GENES) or has_signs)


def _is_one_outcome(cells: pd.Series) -> bool:
    """Whether all rows give one outcome, which then describes the model and not each gene."""
    sides = {side(cell) for cell in cells if cell}
    return len(sides) == 1 and all(own and own.is_by_outcome for own in sides)


def _set_names(cells: pd.DataFrame, sets: list[str], name: str) -> pd.Series:
    varying = [column for column in sets if cells[column].nunique() > 1]
    if not (naming := varying or labelled(sets, ("signature", "geneset", "set"))[:1]):
        return pd.Series(name, cells.index)
    # A spreadsheet's merged cells name a signature on its first row only.
    filled = cells[naming].mask(cells[naming] == "").ffill()
    return filled.apply(lambda row: " ".join(row.dropna()) or name, axis=1)


def _signature(
    table: Table, gene: str, weight: str | None, direction: str | None, sections: list[Side]
) -> Stated:
    cells, genes = table.cells, table.cells[gene].tolist()
    weight, direction = (c if c and any(cells[c]) else None for c in (weight, direction))
    if weight and not cells[weight].str.contains(r"\d").any() and any(map(side, cells[weight])):
        weight, direction = None, weight
    marks = [side(cell) for cell in cells[direction]] if direction else [*sections]
    if unread := [name for name, own in zip(genes, marks, strict=False) if own is None]:
        raise InputError(
            f"{table.label}, column '{direction}' does not say up or down for {some(unread)}. "
            "Write one of the two, or 'sensitive' or 'resistant'."
        )
    sides = [(name, own) for name, own in zip(genes, marks, strict=False) if own]
    stated = by_side(table.label, sides) if sides else listed(genes)
    if weight:
        stated = _weighted(table, weight, stated)
    headings = [c for c in (weight, direction) if c and not _is_neutral(c)]
    meanings = {meaning(heading) for heading in headings}
    if not headings or (stated.is_by_outcome and headings == [weight]):
        return stated
    if len(meanings) == 1 and (certain := meanings.pop()) and not stated.is_by_outcome:
        return replace(stated, high_means=certain)
    return replace(stated, is_by_outcome=False, ambiguities=tuple(headings))


def _weighted(table: Table, column: str, stated: Stated) -> Stated:
    weights = pd.Series(table.numbers(column))
    weights[(table.cells[column] == ".").to_numpy()] = 0.0  # as glmnet prints it
    genes, signs = zip(*stated.pairs, strict=True)
    if stated.form == "sides":
        agreement = weights * signs
        # A risk score's weights are all opposite to the signs of `protective` and `risk`.
        is_opposite = stated.is_by_outcome and not (agreement > 0).any()
        if (weights < 0).any() and (agreement < 0).any() and not is_opposite:
            raise InputError(
                f"{table.label}: the signs in column '{column}' disagree with its directions. "
                "Keep the one that is right."
            )
        if is_opposite:
            stated = replace(stated, high_means="resistance")
        else:
            weights = weights.abs() * signs
    return replace(stated, pairs=list(zip(genes, weights, strict=True)), form="weights")


def _with_other_columns(table: Table, stated: Stated, gene: str, columns: list[str]) -> Stated:
    """Refuse a column that may hold weights or divide signatures, and note any on direction."""
    remarks = []
    for column in columns:
        heading, cells = spaced(column), table.cells[column]
        words = sorted({cell for cell in cells if cell and not is_number(cell)})
        if not any(cells) or key(column) in _GENES or _DESCRIBES_GENE.fullmatch(heading):
            continue
        if _has_other_genes(cells, table.cells[gene]):
            raise InputError(
                f"{table.label} has different genes in '{gene}' and '{column}'. Put all in one "
                "column. If they are several signatures, name each in a column 'signature'."
            )
        if _RATIOS.fullmatch(heading) and not re.search(r"95 ?[lhu]$|lower|upper", heading):
            stated = _with_ratios(table, stated, column)
        elif _NOTES.fullmatch(heading):
            remarks += words
        elif stated.form == "list" and cells.str.match(_NEGATIVE).any():
            raise _ignored_numbers(table, column)  # Signs, as of t or z, are the genes' directions.
        elif _STATISTIC.search(heading) or _RATIOS.fullmatch(heading):
            remarks += _conflicting_names([re.sub(r"\b(lower|hr)\b", "", heading)], "response")
        elif _may_group(cells, has_words=bool(words)):
            raise InputError(
                f"{table.label}, column '{column}' ({some(cells[cells != ''], 3)}) may divide the "
                "genes into several signatures. If so, name it 'signature'. If it says which are "
                "up and down, write that under 'direction'. If neither, name it 'note'."
            )
        elif stated.form == "list" and not words and cells.nunique() > 1:
            raise _ignored_numbers(table, column)
        else:
            remarks += [column, *words]
    return _with_ambiguities(stated, remarks)


def _ignored_numbers(table: Table, column: str) -> InputError:
    return InputError(
        f"{table.label} has numbers in '{column}', which a gene list would ignore. If they are "
        f"weights, name that column 'weight'. If not, name it 'note'. {_unless_resistance()}"
    )


def _has_other_genes(cells: pd.Series, genes: pd.Series) -> bool:
    return bool(((cells != genes) & cells.map(is_symbol) & genes.map(is_symbol)).mean() >= 0.5)


def _may_group(cells: pd.Series, *, has_words: bool) -> bool:
    """Whether words repeat, or a few whole numbers."""
    filled = cells[cells != ""]
    is_code = filled.str.isdecimal().all() and filled.nunique() <= min(5, len(cells) / 2)
    return filled.nunique() > 1 and not cells.is_unique and (has_words or is_code)


def _unless_resistance() -> str:
    flag = option("about", {"NAME": {"high_means": "resistance"}})
    return f"Under 'weight', a high score means response unless you give {flag}."


def _with_ratios(table: Table, stated: Stated, column: str) -> Stated:
    """Hazard ratios show that weights are a Cox model's, if the two agree in sign."""
    is_hazard = _HAZARDS.fullmatch(spaced(column))
    if stated.form == "list":
        raise InputError(
            f"{table.label} has ratios in '{column}', and no weights. Add a column of their "
            f"natural logarithms, named '{'logHR' if is_hazard else 'weight'}'. For a plain list "
            f"of genes, delete that column. {_unless_resistance()}"
        )
    if stated.is_by_outcome or (stated.high_means == "resistance" and not is_hazard):
        return stated
    first = table.cells[column].str.extract(r"^(\d*[.,]?\d+)")[0].str.replace(",", ".")
    agreement = (first.astype(float) - 1) * [weight for _, weight in stated.pairs]
    is_cox = meaning(re.sub(r"(?i)95 ?% ?CI", "", column)) == "resistance"
    if is_cox and (agreement >= 0).all():
        return replace(stated, high_means="resistance")
    return replace(stated, ambiguities=(*stated.ambiguities, column))


def _side_columns(cells: pd.DataFrame) -> dict[str, Side]:
    """A column of genes for each side, as under `Up` and `Down`."""
    columns = [c for c in cells if not all(is_number(cell) or not cell for cell in cells[c])]
    sides = {c: own for c in columns or cells if not is_number(c) and (own := side(c))}
    is_whole = len(sides) >= len(columns) and {own.sign for own in sides.values()} == {1, -1}
    return sides if is_whole else {}


def _weight_column(table: Table) -> str | None:
    cells = table.cells
    found = [
        column
        for column in cells
        if _WEIGHTS.search(heading := spaced(column))
        and not (_STATISTIC.match(heading) or re.search(r"\b(se|exp|molecular)\b", heading))
    ]
    found = labelled(found, ["weight"]) or found
    if len(found) > 1:
        raise InputError(
            f"{table.label} has the columns {some(found)}, any of which could be the weights. "
            "Delete all but one. Two signatures need a file each."
        )
    if not found and len(cells.columns) == 2 and not all(map(is_number, cells.iloc[:, 0])):
        found = [c for c in labelled(cells.columns[1:], _UNNAMED) if any(map(is_number, cells[c]))]
    return found[0] if found else None


def _direction_column(cells: pd.DataFrame) -> str | None:
    """By its heading, or else because it holds only words such as `up` or `resistant`."""

    def is_side(word: str) -> bool:
        own = side(word)
        return bool(own and (own.is_by_outcome or re.match("(?i)up|down|dn|↑|↓", word)))

    headed = [column for column in cells if _DIRECTIONS.search(spaced(column))]
    worded = [
        column
        for column, own in cells.items()
        if any(own) and all(map(is_side, set(own) - {""})) and not _NOTES.fullmatch(key(column))
    ]
    return next(map(str, [*headed, *worded]), None)


def _gene_column(table: Table, taken: list[str | None]) -> str:
    rest = [column for column in table.cells if column not in taken]
    text = [column for column in rest if not all(map(is_number, table.cells[column]))]
    entrez = [column for column in rest if table.cells[column].str.isdecimal().all()]
    # A `gene name` may be written out, as in "granzyme B".
    found = [c for c in labelled(rest, _GENES) if table.cells[c].str.contains(" ").mean() < 0.5]
    if not found and len(text or entrez) != 1:
        raise InputError(
            f"{table.label} does not say which of {some(table.cells)} holds the genes. "
            "Name that column 'gene'."
        )
    return str([*found, *text, *entrez][0])
