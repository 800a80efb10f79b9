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
# More labels than this are probes or genes, beside a side that is much shorter.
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
    """`rows` has the columns of text that label a table's rows, and `columns` labels its values."""
    if options.genes_in is not None:
        return options.genes_in != "columns"
    for down, across in _arguments(label, rows, columns, options):
        if down != across:
            return down > across
    return True


def _arguments(
    label: str, rows: pd.DataFrame, columns: Sequence[str], options: Options
) -> Iterator[tuple[float, float]]:
    """What speaks for genes in rows and what for genes in columns, the weightiest first."""
    sides = [cells.tolist() for _, cells in rows.items()]

    def both(measure: Callable[[Sequence[str]], float]) -> tuple[float, float]:
        return max(map(measure, sides)), measure(columns)

    weighed = [evidence(side, options.catalogue) for side in sides]
    # A few values that repeat are a class, such as each patient's mutated gene.
    weighed = [found for found in weighed if 10 * found.genes >= len(rows)] or weighed
    down = max(weighed, key=lambda found: (found.is_strong, found.genes))
    across = evidence(columns, options.catalogue)
    yield down.is_strong, across.is_strong
    # A share, since numeric sample IDs are all found among Entrez IDs.
    yield both(lambda side: len(in_clinical(side, options.clinical)) / len(side))[::-1]
    yield both(lambda side: 2 * sum(map(bool, map(_SAMPLE_ACCESSION.fullmatch, side))) > len(side))[
        ::-1
    ]
    if down.is_strong:
        yield down.genes > 3 * across.genes, across.genes > 3 * down.genes
    else:
        yield (
            len(rows) > max(_MORE_THAN_A_COHORT, 5 * len(columns)),
            len(columns) > max(_MORE_THAN_A_COHORT, 5 * len(rows)),
        )
    headings = set(map(key, rows))
    yield bool(headings & {*GENE_LABELS, *SYMBOL_LABELS}), False
    if (genes := options.genes) is not None:
        yield both(lambda side: matching_column(genes, pd.Series(side, dtype=object))[1])
    if not down.is_strong:
        # Xena heads its column of genes with `sample`.
        yield down.share > 0.5 and not rows.iloc[0, 0].isdecimal(), False
    yield False, bool(headings & {*SAMPLE_LABELS, *PATIENT_LABELS})
    if across.genes:
        if not all(name.lstrip("X").isdecimal() for name in columns):
            yield 0, not down.genes and across.share >= 0.25
        if across.share >= 0.6 and (down.genes or len(columns) > len(rows)):
            raise InputError(
                f"{label}: the rows ({some(sides[0], 3)}) and the columns ({some(columns, 3)}) "
                f"could each be the genes. Give {option('genes_in', 'rows')} or "
                f"{option('genes_in', 'columns')}."
            )


def oriented(source: Expression, options: Options) -> Expression:
    """A matrix that came with bare labels, turned if its samples were taken for genes."""
    if source.oriented:
        return source
    rows = source.genes.fillna("").select_dtypes(exclude="number").add_prefix("unheaded ")
    is_right = genes_are_rows(source.label, rows, source.samples, options)
    return source if is_right else source.transposed()
