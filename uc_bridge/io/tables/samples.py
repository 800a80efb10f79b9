"""Joining tables by sample ID."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from uc_bridge.errors import InputError, some
from uc_bridge.io.tables.table import Table
from uc_bridge.io.tables.text import PATIENT_LABELS, SAMPLE_LABELS, labelled

# What R, readr and pandas call a column that had no name.
_UNNAMED = re.compile(r"column_1|X|\.\.\.1|Unnamed: 0|index", re.IGNORECASE)


def _undamaged(sample: str) -> str:
    """What is left of an ID whatever R or a spreadsheet did to it."""
    text = re.sub(r"[\W_]", ".", sample.strip().casefold())
    text = re.sub(r"^x(?=[\d.])", "", text)
    return text.lstrip("0") or "0" if text.isdigit() else text


def match_samples(ids: Iterable[str], cohort_ids: Iterable[str]) -> dict[str, str]:
    """For each of `ids` that names a sample of the cohort, the cohort's spelling of it.

    Equal IDs match. So do those that differ by letter case, by lost leading zeros, or as R
    rewrites names (`X0040`, `TCGA.2F.A9KO`), provided that neither side has a second candidate.
    """
    ours = {sample: _undamaged(sample) for sample in map(str, ids) if sample}
    theirs = {sample: _undamaged(sample) for sample in map(str, cohort_ids) if sample}
    our_counts, their_counts = Counter(ours.values()), Counter(theirs.values())
    only = {form: sample for sample, form in theirs.items() if their_counts[form] == 1}
    return {
        sample: sample if sample in theirs else only[form]
        for sample, form in ours.items()
        if sample in theirs or (our_counts[form] == 1 and form in only)
    }


def match_rows(cells: Iterable[str], samples: Sequence[str]) -> dict[str, str]:
    """For each cell of a clinical column that names a sample, that sample."""
    return match_samples(cells, samples)


def original_spelling(sample: str, other: str) -> str:
    """Of two spellings of an ID, `other` if `sample` is what R or a spreadsheet makes of it."""
    as_r = re.sub(r"[^\w.]", ".", other if other[0].isalpha() else f"X{other}")
    return other if sample in (as_r, other.lstrip("0")) else sample


def is_row_numbers(cells: Sequence[str]) -> bool:
    """Whether a column only counts the rows, as R and pandas write by default."""
    return any(list(cells) == [str(n + start) for n in range(len(cells))] for start in (0, 1))


def row_number_column(table: Table) -> str | None:
    """The first column, if it could number the rows of a table since filtered or sorted."""
    name = table.cells.columns[0]
    cells = table.cells[name]
    is_numbering = cells.is_unique and cells.str.fullmatch(r"0|[1-9]\d*").all()
    return name if _UNNAMED.fullmatch(name) and is_numbering else None


def id_columns(table: Table) -> list[str]:
    """The columns whose names say that they identify samples or patients, best first."""
    return labelled(table.cells, (*SAMPLE_LABELS, "id", *PATIENT_LABELS))


def find_id_column(table: Table, samples: Sequence[str]) -> str | None:
    """The column that names most of the samples; None if none names any."""
    named = id_columns(table)
    others = []
    for position, name in enumerate(table.cells):
        cells = [cell for cell in table.cells[name] if cell]
        # Ages or row numbers can equal numeric IDs by chance.
        by_chance = all(map(str.isdigit, cells)) and (position or (named and is_row_numbers(cells)))
        if name not in named and not by_chance and 2 * len(set(cells)) > len(cells):
            others.append(name)
    joins = {}
    for name in (*named, *others):
        matches = match_samples(table.cells[name], samples)
        joins[name] = [matches.get(cell) for cell in table.cells[name]]
    sizes = {name: len(set(join) - {None}) for name, join in joins.items()}
    if not any(sizes.values()):
        return None
    best, *rivals = (name for name in sizes if sizes[name] == max(sizes.values()))
    if best == row_number_column(table):
        rivals += [name for name in named if sizes[name]]
    is_settled = best in labelled(named, SAMPLE_LABELS[:1])
    if not is_settled and (differing := [name for name in rivals if joins[name] != joins[best]]):
        raise InputError(
            f"{table.label}: the columns {some([best, *differing])} all hold sample IDs, in "
            "different rows. Name the right one with --map sample=COLUMN."
        )
    return best
