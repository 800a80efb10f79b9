"""Which side of a table holds the genes."""

import re
from collections.abc import Callable, Iterator, Sequence

import pandas as pd

from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.recognition import evidence
from uc_bridge.io.expression.annotation import matching_column
from uc_bridge.io.expression.source import Expression, Options
from uc_bridge.io.tables.samples import match_samples
from uc_bridge.io.tables.table import Table
from uc_bridge.io.tables.text import GENE_LABELS, PATIENT_LABELS, SAMPLE_LABELS, SYMBOL_LABELS, key

_SAMPLE_ACCESSION = re.compile(r"(GSM|[SED]RR|SAM[A-Z]{0,2})\d.*|TCGA.\w\w.\w{4}.*")
# A side with more labels than this holds the genes, if the other side is much shorter.
_MORE_THAN_A_COHORT = 2000


def in_clinical(names: Sequence[str], clinical: Table | None) -> set[str]:
    """The names that one column of the clinical table holds: the column that holds most."""
    if clinical is None:
        return set()
    wanted = set(names)
    if any(wanted.issubset(cells) for _, cells in clinical.cells.items()):
        return wanted
    found = (set(match_samples(cells, names).values()) for _, cells in clinical.cells.items())
    return max(found, key=len)


def genes_are_rows(
    label: str, rows: pd.DataFrame, columns: Sequence[str], options: Options
) -> bool:
    """Whether the genes are in rows. `rows` holds the row labels, and `columns` the header."""
    if options.genes_in is not None:
        return options.genes_in != "columns"
    for in_rows, in_columns in _orientation_clues(label, rows, columns, options):
        if in_rows != in_columns:
            return in_rows > in_columns
    return True


def _orientation_clues(
    label: str, rows: pd.DataFrame, columns: Sequence[str], options: Options
) -> Iterator[tuple[float, float]]:
    """Pairs of evidence for genes in rows and in columns. The first unequal pair decides."""
    sides = [cells.tolist() for _, cells in rows.items()]

    def on_both_sides(measure: Callable[[Sequence[str]], float]) -> tuple[float, float]:
        return max(map(measure, sides)), measure(columns)

    weighed = [evidence(side, options.catalogue) for side in sides]
    # A few values that repeat are a class, such as each patient's mutated gene.
    weighed = [found for found in weighed if 10 * found.genes >= len(rows)] or weighed
    in_rows = max(weighed, key=lambda found: (found.is_strong, found.genes))
    in_columns = evidence(columns, options.catalogue)
    yield in_rows.is_strong, in_columns.is_strong
    # Sample IDs on one side are evidence for genes on the other, so these two pairs are reversed.
    # The first is a share, not a count, since a side of Entrez IDs contains any numeric sample ID.
    yield on_both_sides(lambda side: len(in_clinical(side, options.clinical)) / len(side))[::-1]
    yield on_both_sides(_are_sample_accessions)[::-1]
    if in_rows.is_strong:
        yield in_rows.genes > 3 * in_columns.genes, in_columns.genes > 3 * in_rows.genes
    else:
        yield (
            len(rows) > max(_MORE_THAN_A_COHORT, 5 * len(columns)),
            len(columns) > max(_MORE_THAN_A_COHORT, 5 * len(rows)),
        )
    headings = set(map(key, rows))
    yield bool(headings & {*GENE_LABELS, *SYMBOL_LABELS}), False
    if (genes := options.genes) is not None:
        yield on_both_sides(lambda side: matching_column(genes, pd.Series(side, dtype=object))[1])
    if not in_rows.is_strong:
        # Xena heads its column of genes with `sample`.
        yield in_rows.share > 0.5 and not rows.iloc[0, 0].isdecimal(), False
    yield False, bool(headings & {*SAMPLE_LABELS, *PATIENT_LABELS})
    if in_columns.genes:
        if not all(name.lstrip("X").isdecimal() for name in columns):
            yield 0, not in_rows.genes and in_columns.share >= 0.25
        if in_columns.share >= 0.6 and (in_rows.genes or len(columns) > len(rows)):
            raise InputError(
                f"{label}: the rows ({some(sides[0], 3)}) and the columns ({some(columns, 3)}) "
                f"could each be the genes. Give {option('genes_in', 'rows')} or "
                f"{option('genes_in', 'columns')}."
            )


def _are_sample_accessions(labels: Sequence[str]) -> bool:
    accessions = [label for label in labels if _SAMPLE_ACCESSION.fullmatch(label)]
    return 2 * len(accessions) > len(labels)


def oriented(source: Expression, options: Options) -> Expression:
    """Transpose a matrix of unknown orientation if its samples were taken for genes."""
    if source.oriented:
        return source
    rows = source.genes.fillna("").select_dtypes(exclude="number").add_prefix("unheaded ")
    is_right = genes_are_rows(source.label, rows, source.samples, options)
    return source if is_right else source.transposed()
