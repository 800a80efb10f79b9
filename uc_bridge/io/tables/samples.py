"""Joining tables by sample ID."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from functools import lru_cache
from itertools import combinations, product, takewhile

from uc_bridge.errors import InputError, option, some
from uc_bridge.io.tables.table import Table
from uc_bridge.io.tables.text import PATIENT_LABELS, SAMPLE_LABELS, is_number, labelled

# What R, readr and pandas call a column that had no name.
_UNNAMED = re.compile(r"column_1|X|\.\.\.1|Unnamed: 0|index", re.IGNORECASE)
_COUNTER = re.compile(rf"{_UNNAMED.pattern}|#|no?\.?|row\W?(no|number)?|line|order", re.IGNORECASE)
_WORD, _MOST_WORDS = re.compile(r"[^\W_]+"), 30
_LONGEST_AFFIX = 120
_NEARLY_ALL, _TOO_MANY_FOR_CHANCE = 0.75, 6
# Where a prefix or suffix can end: at punctuation, or between a letter and a digit.
_BOUNDARY = re.compile(r"(?<=[\W_])|(?=[\W_])|(?<=\d)(?=\D)|(?<=\D)(?=\d)")


class Difference(Enum):
    """How the IDs of a clinical column differ from those of the samples."""

    SPELLING = "are spelt differently in the two tables"
    AFFIX = "have a constant prefix or suffix in one table"
    INSIDE = "are inside longer text"


@lru_cache(maxsize=2**16)  # The samples are matched against each column in turn.
def _normalised_id(sample: str) -> str:
    """An ID in a form that is the same before and after R or a spreadsheet has altered it."""
    text = re.sub(r"[\W_]", ".", sample.strip().casefold())
    text = re.sub(r"^x(?=[\d.])", "", text)
    # `Pt 1` is `Pt1`, but `P1.1` is not `P11`.
    text = re.sub(r"(?<=[^\W\d])\.+(?=\w)|(?<=\d)\.+(?=[^\W\d])", "", text)
    return text.lstrip("0") or "0" if text.isdigit() else text


def match_samples(ids: Iterable[str], cohort_ids: Iterable[str]) -> dict[str, str]:
    """For each of `ids` that names a sample of the cohort, the cohort's spelling of it.

    Equal IDs match. So do those that differ by letter case, punctuation or lost leading zeros, or
    as R rewrites names (`X0040`), provided that neither side has a second candidate.
    """
    ours = {sample: _normalised_id(sample) for sample in map(str, ids) if sample}
    theirs = {sample: _normalised_id(sample) for sample in map(str, cohort_ids) if sample}
    our_counts, their_counts = Counter(ours.values()), Counter(theirs.values())
    only = {form: sample for sample, form in theirs.items() if their_counts[form] == 1}
    return {
        sample: sample if sample in theirs else only[form]
        for sample, form in ours.items()
        if sample in theirs or (our_counts[form] == 1 and form in only)
    }


def match_rows(cells: Iterable[str], samples: Sequence[str]) -> dict[str, str]:
    """For each cell of a clinical column that names a sample, that sample."""
    return joined_ids(cells, samples)[0]


def joined_ids(cells: Iterable[str], samples: Sequence[str]) -> tuple[dict[str, str], Difference]:
    """`match_rows`, and how the two sets of IDs differ.

    Where most samples have no cell of their own, all IDs of one side may have a prefix or suffix,
    or the samples may be named inside longer text, as in GEO's titles.
    """
    cells = [cell for cell in cells if cell]
    whole = match_samples(cells, samples)
    if 2 * len(whole) >= len(samples):
        return whole, Difference.SPELLING
    if not whole and (bare := _without_punctuation(cells, samples)):
        return bare, Difference.SPELLING
    affixed = {} if whole else _without_affixes(cells, samples)
    inside = _inside_text(cells, samples) | whole
    reached = len(set(inside.values()))
    if reached > len(affixed) and 2 * reached >= len(samples) > 1:
        return inside | affixed, Difference.INSIDE
    return (affixed, Difference.AFFIX) if affixed else (whole, Difference.SPELLING)


def _inside_text(cells: list[str], samples: Sequence[str]) -> dict[str, str]:
    if 2 * len(cells) < len(samples):
        return {}
    forms = [tuple(_WORD.findall(re.sub(r"^x(?=\d)", "", name.casefold()))) for name in samples]
    counts = Counter(forms)
    only = {form: name for form, name in zip(forms, samples, strict=True) if counts[form] == 1}
    return {cell: name for cell in cells if (name := _sample_inside(cell, only))}


def _without_punctuation(cells: list[str], samples: Sequence[str]) -> dict[str, str]:
    """`UC-21-001` as `UC21001`. Since `P1.1` is not `P11`, nearly all of both sides must match."""
    ours, theirs = ({"".join(_WORD.findall(i)): i for i in ids} for ids in (cells, samples))
    if len(ours) < len(set(cells)) or len(theirs) < len(set(samples)):
        return {}
    found = match_samples(ours, theirs)
    is_systematic = len(found) >= max(3, _NEARLY_ALL * max(len(ours), len(theirs)))
    has_letters = not any(map(str.isdigit, ours))  # A TMB of 1.2 is not the sample 12.
    return {ours[a]: theirs[b] for a, b in found.items()} if is_systematic and has_letters else {}


def _without_affixes(cells: list[str], samples: Sequence[str]) -> dict[str, str]:
    """The matches once one side has lost a prefix, a suffix or both, which all of its IDs have."""
    cells = list(dict.fromkeys(cells))
    joins = [
        {stems[stem]: sample for stem, sample in match_samples(stems, samples).items()}
        for stems in _ids_without_affixes(cells)
    ] + [
        {cell: stems[stem] for cell, stem in match_samples(cells, stems).items()}
        for stems in _ids_without_affixes(samples)
    ]
    best = max(joins, key=len, default={})
    is_tied = any(len(join) == len(best) and join != best for join in joins)
    return best if 2 * len(best) >= min(len(cells), len(samples)) and not is_tied else {}


def _ids_without_affixes(ids: Sequence[str]) -> Iterator[dict[str, str]]:
    """For each way to remove a shared prefix and suffix, a map from what is left to the ID."""
    backwards = [name[::-1] for name in ids]
    for start, end in product(_prefix_lengths(ids), _prefix_lengths(backwards)):
        stems = {name[start : len(name) - end]: name for name in ids}
        if (start or end) and all(map(_WORD.search, stems)):
            yield stems


def _prefix_lengths(ids: Sequence[str]) -> list[int]:
    """The lengths at which a common beginning can be cut off, zero among them."""
    letters = takewhile(lambda column: len(set(column)) == 1, zip(*ids, strict=False))
    common = "".join(column[0] for column in letters)
    if len(ids) < 3:  # So few IDs share the digits of their numbers by chance.
        common = re.split(r"\d", common)[0]
    lengths = range(1, min(len(common), _LONGEST_AFFIX) + 1)
    return [0, *(at for at in lengths if all(_BOUNDARY.match(name, at) for name in ids))]


def _sample_inside(cell: str, samples: dict[tuple[str, ...], str]) -> str | None:
    """The sample whose ID is a run of the cell's words, unless another's is too."""
    words = _WORD.findall(cell.casefold())[:_MOST_WORDS]
    spans = [
        (start, end)
        for start, end in combinations(range(len(words) + 1), 2)
        if tuple(words[start:end]) in samples
    ]
    # `P1_2` holds the sample `P1` only if there is no sample `P1_2`.
    longest = {
        tuple(words[start:end])
        for start, end in spans
        if not any(a <= start and end <= b and b - a > end - start for a, b in spans)
    }
    if len(longest) != 1:
        return None
    (form,) = longest
    is_one_of_several_numbers = form[0].isdigit() and sum(map(str.isdigit, words)) > len(form)
    return None if is_one_of_several_numbers else samples[form]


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
    others = [
        name for name in table.cells if name not in named and _could_name(table, name, samples)
    ]
    # Numeric columns must match exactly: with prefixes removed, any age would match some ID.
    texts = [name for name in others if not all(map(is_number, filter(None, table.cells[name])))]
    joins: dict[str, list[str | None]] = {}
    for match, columns in (
        (match_samples, named + others),
        (match_rows, named),
        (match_rows, texts),
    ):
        for name in columns:
            matches = match(table.cells[name], samples)
            joins[name] = [matches.get(cell) for cell in table.cells[name]]
        sizes = {name: len(set(join) - {None}) for name, join in joins.items()}
        if 2 * max(sizes.values(), default=0) >= min(len(samples), len(table.cells)):
            break
    if not any(sizes.values()):
        return None
    best = max(sizes, key=sizes.__getitem__)
    # Any two numberings of patients overlap, so with numeric IDs a near tie counts as a tie.
    enough = sizes[best] * (_NEARLY_ALL if all(map(str.isdigit, samples)) else 1)
    contenders = [name for name in sizes if sizes[name] >= enough]
    if best == row_number_column(table):
        contenders += [name for name in named if sizes[name]]
    is_named_sample = best in labelled(named, SAMPLE_LABELS[:1])
    if not is_named_sample and (
        differing := [name for name in contenders if joins[name] != joins[best]]
    ):
        raise InputError(
            f"{table.label}: the columns {some([best, *differing])} all hold sample IDs, in "
            f"different rows. Name the right one with {option('mapping', {'sample': 'COLUMN'})}."
        )
    return best


def _could_name(table: Table, name: str, samples: Sequence[str]) -> bool:
    """Whether a column whose name does not say so could hold IDs."""
    cells = [cell for cell in table.cells[name] if cell]
    distinct = set(cells)
    if is_row_numbers(cells) and id_columns(table) and _COUNTER.fullmatch(name):
        return False
    are_numbers = all(map(str.isdigit, cells))
    # A few ages or counts equal numeric IDs by chance.
    if are_numbers and 2 * len(match_samples(cells, samples)) < min(len(distinct), len(samples)):
        return False
    if name == table.cells.columns[0] or not are_numbers:
        # A row for each treatment repeats an ID, whereas a category has few values.
        return 2 * len(distinct) > len(cells) or 2 * len(distinct) >= len(samples) > 2
    # Ages equal numeric IDs by chance, but they repeat, and miss many.
    is_numbering = len(distinct) == len(cells) >= _TOO_MANY_FOR_CHANCE
    return is_numbering and len(match_samples(cells, samples)) >= _NEARLY_ALL * len(samples)
