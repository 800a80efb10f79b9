"""A table of expression, wide or long: where its genes and its samples are.

They are recognised by name. A column that the clinical table lists is always a sample.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations
from pathlib import PureWindowsPath

import numpy as np
import pandas as pd

from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.recognition import evidence, is_gene, symbol_count
from uc_bridge.io.expression.genes import LENGTH_LABELS, describe_genes, matching_column
from uc_bridge.io.expression.source import (
    Expression,
    Options,
    class_column,
    gene_probes,
    keep_or_ignore,
)
from uc_bridge.io.tables.matrices import Matrix, TextAmongNumbers, read_matrix
from uc_bridge.io.tables.samples import id_columns, is_row_numbers, match_samples, row_number_column
from uc_bridge.io.tables.table import MAX_NARROW, Source, Table, as_text, check_size
from uc_bridge.io.tables.text import (
    GENE_LABELS,
    ID_LABELS,
    PATIENT_LABELS,
    SAMPLE_LABELS,
    SUMMARY,
    SYMBOL_LABELS,
    is_number,
    key,
    labelled,
)

_SAMPLE_ACCESSION = re.compile(r"(GSM|[SED]RR|SAM[A-Z]{0,2})\d.*|TCGA.\w\w.\w{4}.*")
# A side with more labels than this holds the genes, if the other side is much shorter.
_MORE_THAN_A_COHORT = 2000

# Matched with a space between a name's words.
_DESCRIPTION = re.compile(
    r"mean|median|average|p ?val|p ?adj|q ?val|fold ?change|log2? ?fc|length|entrez"
    r"|std? ?dev|(min|max) count"
    r"|\b(avg|cv|fdr|lfc|len|variance|(tx|cds|chrom|gene|hg\d\d) (start|end|pos))\b"
    r"|^(stat|log ?cpm|ave ?expr|start|end|stop|width|pos(ition)?|chr(om(osome)?)?|strand"
    r"|gc( ?content)?)$"
)
_MEASURES = {
    "counts": r"(raw|read|est|expected)?[._ ]?(counts?|reads)|numreads|raw|unstranded",
    "tpm": r"tpm|abundance",
    "fpkm": r"[fr]pkm",
    None: r"cpm|vst|rlog|log2?[._ ]?(tpm|cpm|fpkm)|norm(ali[sz]ed)?([._ ]?counts?)?|strandedfirst",
}
_ANY_MEASURE = "|".join(_MEASURES.values())
_TAGGED = [
    re.compile(form, re.IGNORECASE)
    for form in (
        rf"(?P<sample>.*?)(^|[._: (-]+)(?P<tag>{_ANY_MEASURE})\)?",
        rf"(?P<tag>{_ANY_MEASURE})[._: -]+(?P<sample>.+)",
    )
]
_FEWEST_VALUES, _MOST_GENES = 20, 3000

_FEWEST_ROWS = 4

_ALIGNMENT = re.compile(r"([._]?Aligned\..*|([._](sorted|markdup|dedup))*\.(bam|sam|cram))$", re.I)
_PROBE_LABELS = ("idref", "probe", "probeid", "probesetid")


def read_delimited(source: Source, options: Options) -> Expression:
    """Read a table with genes in rows, with genes in columns, or with a row for each value."""

    def read(labels: list[str]) -> Matrix:
        named = map(key, [*labels, *options.ignore, options.genes_in or "id"])
        described_by = {*ID_LABELS, *LENGTH_LABELS, *named}
        try:
            return read_matrix(source, "expression table", described_by=described_by)
        except TextAmongNumbers as error:
            # Beside columns of genes, a clinical column may mix numbers and words.
            is_clinical = not is_gene(error.column) and key(error.column) not in described_by
            if is_clinical and evidence(error.header, options.catalogue).is_strong:
                return read([*labels, error.column])
            raise

    matrix = read([])
    if numbered := _unheaded_ids(matrix, options):
        matrix = read([*matrix.rows.cells, *numbered])
    if options.genes_in not in (None, "rows", "columns", *matrix.rows.cells):
        raise InputError(
            f"{matrix.label} has no column '{options.genes_in}'. {option('genes_in')} takes "
            f"'rows', 'columns', or one of {some(matrix.rows.cells, 10)}."
        )
    wide = widened(matrix, options, read)
    if wide.rows.cells.columns.empty:
        raise InputError(
            f"{matrix.label} has no column of IDs: its first, '{matrix.columns[0]}', could be "
            "values. Add the IDs of the genes or samples. If it holds the genes' IDs, give "
            f"{option('genes_in', matrix.columns[0])}."
        )
    if wide is matrix and not (isinstance(source, pd.DataFrame) or options.clinical):
        _check_header(matrix, options)
    if wide is matrix and not _genes_are_rows(wide.label, wide.rows.cells, wide.columns, options):
        expression = _genes_in_columns(wide, options)
    else:
        expression = _genes_in_rows(wide, options)
    return _only_samples(expression, options)


def in_clinical(names: Sequence[str], clinical: Table | None) -> set[str]:
    """The names that one column of the clinical table holds: the column that holds most."""
    if clinical is None:
        return set()
    wanted = set(names)
    if any(wanted.issubset(cells) for _, cells in clinical.cells.items()):
        return wanted
    found = (set(match_samples(cells, names).values()) for _, cells in clinical.cells.items())
    return max(found, key=len)


def _genes_are_rows(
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
    is_right = _genes_are_rows(source.label, rows, source.samples, options)
    return source if is_right else source.transposed()


def _only_samples(source: Expression, options: Options) -> Expression:
    """The table without its columns that are no samples."""
    source = _without_descriptions(_one_measure(source, options), options)
    _check_one_unit(source, options)
    return source


def _without_descriptions(source: Expression, options: Options) -> Expression:
    names = source.samples
    numbered = [name for name in names if re.search(r"\d", re.sub(r"(?i)log(2|10)", "", name))]
    described = [name for name in names if _DESCRIPTION.search(_spaced(name))]
    if len(set(described).intersection(numbered)) >= 0.75 * len(names):  # S1_mean, S2_mean
        described = [name for name in described if name not in numbered]
    ids = set(numbered).difference(described)
    # Sample IDs usually have a digit and share a prefix. So TCGA-XF-AAME is a sample by its prefix,
    # and `score2` is suspect because no other name starts like it.
    starts = Counter(name[:3] for name in ids)
    words = [n for n in names if n not in ids and n not in described and n[:3] not in starts]
    lone = [n for n in sorted(ids) if starts[n[:3]] == 1 and re.match(r"[A-Za-z][a-z]{2}", n)]
    words += lone if len(lone) <= len(ids) / 5 else []
    if not (words or described):
        return source
    decided = options.keep | options.ignore | in_clinical(names, options.clinical)
    described = [name for name in described if name not in decided]
    words = [name for name in words if name and name not in decided and not SUMMARY.fullmatch(name)]
    if len(described) >= max(2, len(words)) and len(described) + len(words) == len(names):
        raise InputError(
            f"{source.label} holds statistics about genes ({some(names)}), and no samples. Import "
            f"the table that they were computed from, or name the samples with {option('keep')}."
        )
    words = [name for name in words if not np.isnan(source.values[names.index(name)]).all()]
    if words and len(ids) > 1:
        raise InputError(
            f"{source.label}: {some(words, 10)} could be samples, or numbers that describe the "
            f"genes. {keep_or_ignore(words, 'samples')}"
        )
    if not described:
        return source
    note = f"Left out, as describing the genes ({option('keep')} overrules this): "
    return replace(
        source.subset(samples=~np.isin(names, described)),
        notes=[*source.notes, f"{note}{some(described, 30)}."],
        skipped_labels=(*source.skipped_labels, *described),
    )


def _spaced(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).strip().casefold()


def _check_one_unit(source: Expression, options: Options) -> None:
    """Refuse a mix of whole-number and decimal columns, which cannot be in one unit."""
    values = source.values[:, :: source.values.shape[1] // _MOST_GENES + 1]
    filled, decimals = (np.abs(values) > 0).sum(axis=1), (values % 1 > 0).sum(axis=1)
    names = np.array(source.samples)
    is_judged = (filled >= _FEWEST_VALUES) & ~np.isin(names, list(options.ignore))
    whole = names[is_judged & (decimals == 0)].tolist()
    decimal = names[is_judged & (decimals > 0.8 * filled)].tolist()
    fewer = min(decimal, whole, key=len)
    if not options.keep.issuperset(fewer) and set(fewer) - in_clinical(fewer, options.clinical):
        raise InputError(
            f"{source.label} has whole numbers in {some(whole, 3)} and decimals in "
            f"{some(decimal, 3)}, which are hardly one unit. {keep_or_ignore(fewer, 'samples')}"
        )


def _choose_measure(label: str, names: Sequence[str], options: Options) -> str:
    """The only measure, the one that the user keeps, or that of the unit, by default counts."""
    form = _MEASURES.get(options.unit or "counts")
    of_unit = [name for name in names if form and re.fullmatch(form, key(name))]
    fits = [name for name in names if name in options.keep] or of_unit or names
    if len(fits) != 1:
        raise InputError(
            f"{label} holds several measures of each sample: {some(names, 10)}. Name the one to "
            f"read, as in {option('keep', list(names[:1]))}."
        )
    return fits[0]


def _one_measure(source: Expression, options: Options) -> Expression:
    """Of columns such as `S1_count` and `S1_TPM`, those of one measure, named by their samples."""
    columns: dict[str, dict[str, int]] = defaultdict(dict)
    for at, name in enumerate(source.samples):
        found = next(filter(None, (form.fullmatch(name) for form in _TAGGED)), None)
        tag, sample = (found["tag"], found["sample"]) if found else ("untagged", name)
        columns[tag][sample] = at
    tagged = {tag: set(found) for tag, found in columns.items() if tag != "untagged"}
    samples = max(tagged.values(), key=len, default=set())
    measures = [tag for tag, found in columns.items() if samples and samples <= found.keys()]
    if len(measures) < 2:
        return source
    if samples == {""}:
        raise InputError(
            f"{source.label} holds several measures of one sample: {some(measures)}. Gather one "
            "measure into a table with a column for each sample."
        )
    chosen = _choose_measure(source.label, measures, options)
    names = {at: sample for sample, at in columns[chosen].items() if sample in samples}
    kept = source.subset(samples=np.isin(np.arange(len(source.samples)), list(names)))
    note = f"Read the '{chosen}' columns, and no others of {some(measures)}."
    return replace(kept, samples=list(names.values()), notes=[*source.notes, note])


def widened(matrix: Matrix, options: Options, reread: Callable[[list[str]], Matrix]) -> Matrix:
    """A long table with a row for each gene and a column for each sample; any other as it is.

    `reread` gives the table with more columns as text, which keeps the leading zeros of IDs.
    """
    is_narrow = len(matrix.columns) <= MAX_NARROW
    if not is_narrow or evidence(matrix.columns, options.catalogue).is_strong:
        return matrix
    if not (pair := _gene_and_sample_columns(matrix, options)):
        return matrix
    if not set(pair) <= set(matrix.rows.cells):
        matrix = reread(list(pair))
    cells = matrix.rows.cells
    if any((cells[name] == name).any() for name in pair):
        raise InputError(
            f"{matrix.label} seems to have no header: {some(pair)} in its first row come again "
            "below. Add a row that names the columns, such as 'sample,gene,value'."
        )
    first, second = (cells[[name]].drop_duplicates() for name in pair)
    if options.genes_in in pair:
        is_first = options.genes_in == pair[0]
    elif key(pair[0]) in ID_LABELS or key(pair[1]) not in ID_LABELS:
        is_first = _genes_are_rows(matrix.label, first, second[pair[1]].tolist(), options)
    else:
        is_first = not _genes_are_rows(matrix.label, second, first[pair[0]].tolist(), options)
    return _pivot(matrix, *(pair if is_first else pair[::-1]), options)


def _gene_and_sample_columns(matrix: Matrix, options: Options) -> tuple[str, str] | None:
    """The two columns, in either order, whose labels occur in nearly every combination."""
    if (size := len(matrix.values)) < _FEWEST_ROWS:
        return None
    columns = {name: cells.to_numpy() for name, cells in matrix.rows.cells.items()}
    codes = {name: pd.factorize(cells)[0] for name, cells in columns.items()}
    # A column that names another gene on each row shows that the table is wide.
    for name, found in codes.items():
        if found.max() >= 0.6 * size and evidence(columns[name], options.catalogue).is_strong:
            return None
    for name, values in zip(matrix.columns, matrix.values.T, strict=True):
        if not re.search(r"\d", name) and (values >= 0).all() and (values % 1 == 0).all():
            codes[name] = pd.factorize(values)[0]
    levels = {name: found.max() + 1 for name, found in codes.items()}
    repeating = [name for name in codes if 2 <= levels[name] <= 0.6 * size]
    hinted = labelled(repeating, (*GENE_LABELS, *SAMPLE_LABELS))
    scores = {}
    for one, other in combinations(dict.fromkeys([*hinted, *repeating]), 2):
        possible = levels[one] * levels[other]
        if size / 20 <= possible <= 2 * size:
            pairs = len(pd.unique(codes[one] * levels[other] + codes[other]))
            # Numeric columns need a fuller grid, since counts also repeat by chance.
            if pairs > possible * (0.5 if {one, other} <= columns.keys() else 0.9):
                scores[one, other] = pairs * pairs / possible

    @cache
    def has_genes(name: str) -> bool:
        cells = columns[name] if name in columns else matrix.values[:, matrix.columns.index(name)]
        return evidence(list(map(as_text, pd.unique(cells))), options.catalogue).is_strong

    # A gene's position or length scores as well as its ID, so ties go to a column of genes.
    best = max(scores, key=lambda pair: (scores[pair], any(map(has_genes, pair))), default=None)
    return best if best and scores[best] >= size / 4 else None


def _pivot(matrix: Matrix, gene: str, sample: str, options: Options) -> Matrix:
    cells = matrix.rows.cells
    numbers = pd.DataFrame(matrix.values, columns=matrix.columns)
    if cells.columns[0] not in (gene, sample) and not row_number_column(matrix.rows):
        name = cells.columns[0]
        if cells[name].str.isdecimal().all() and key(name) not in ID_LABELS:
            numbers[name], cells = cells[name].astype(float), cells.drop(columns=name)
    columns, samples = pd.factorize(cells[sample])
    # A symbol may come twice in a sample, for two loci.
    occurrence = cells.groupby([gene, sample], sort=False).cumcount()
    if (occurrence > 0).mean() > 0.2:
        row = cells[occurrence > 0].iloc[0]
        raise InputError(
            f"{matrix.label} has several rows for one gene in one sample, as for '{row[gene]}' in "
            f"'{row[sample]}'. Give each sample an ID of its own in the column '{sample}'."
        )
    gene_codes = pd.factorize(cells[gene])[0]
    locus_codes = gene_codes * (occurrence.max() + 1) + occurrence.to_numpy()
    rows = pd.factorize(locus_codes)[0]
    check_size(matrix.label, rows.max() + 1, len(samples))
    whole = pd.concat([cells, numbers], axis=1)
    of_gene, of_sample = (
        [name for name in whole if _is_fixed_by(whole[name], codes)] for codes in (rows, columns)
    )
    varying = [name for name in numbers if name not in {*of_gene, *of_sample, *options.ignore}]
    value = _choose_measure(matrix.label, varying or list(numbers), options)
    values = np.full((rows.max() + 1, len(samples)), np.nan)
    values[rows, columns] = numbers[value]
    about_genes = [gene, *(name for name in of_gene if name not in (gene, value))]
    about_samples = [name for name in of_sample if name not in {*of_gene, sample, value}]
    note = (
        f"Read a long table: genes from '{gene}', samples from '{sample}', values from '{value}'."
    )
    notes = [*matrix.rows.notes, note]
    if unused := [name for name in whole if name not in {*of_gene, *of_sample, value}]:
        notes.append(f"Its columns {some(unused)} are not used.")
    return Matrix(
        matrix.label,
        values,
        samples.tolist(),
        replace(matrix.rows, cells=_first_rows(whole[about_genes], rows), notes=notes, mark="."),
        _first_rows(whole[about_samples], columns),
    )


def _is_fixed_by(values: pd.Series, codes: np.ndarray) -> bool:
    """Whether all rows with the same code have the same value."""
    own = pd.factorize(values)[0]
    first_rows = np.unique(codes, return_index=True)[1]
    return bool((own == own[first_rows][codes]).all())


def _first_rows(frame: pd.DataFrame, codes: np.ndarray) -> pd.DataFrame:
    return frame.iloc[np.unique(codes, return_index=True)[1]].map(as_text).reset_index(drop=True)


def _unheaded_ids(matrix: Matrix, options: Options) -> list[str]:
    """A column that was read as values, and holds the IDs that the table otherwise lacks."""
    sides = [cells.tolist() for _, cells in matrix.rows.cells.items()]
    if any(evidence(side, options.catalogue).is_strong for side in sides):
        return []
    has_genes_across = evidence(matrix.columns, options.catalogue).is_strong
    if has_genes_across and any(len(set(side)) == len(side) for side in sides):
        return []
    for name, values in zip(matrix.columns, matrix.values.T, strict=True):
        known = values[~np.isnan(values)]
        may_be_ids = not re.search(r"\d", name) or (not sides and name == matrix.columns[0])
        if (
            not may_be_ids
            or name in options.catalogue.current
            or not len(known)
            or (known % 1).any()
        ):
            continue
        if pd.Index(known).is_unique and (
            has_genes_across or evidence(list(map(as_text, known)), options.catalogue).is_strong
        ):
            return [name]
    return []


def _check_header(matrix: Matrix, options: Options) -> None:
    if options.genes_in == "columns" or not all(map(is_number, matrix.columns)):
        return
    corner = matrix.rows.cells.columns[0]
    is_heading = key(corner) in ID_LABELS or re.search(r"[A-Za-z][a-z]{2}", corner)
    if is_gene(corner) or not (is_heading or evidence(matrix.columns, options.catalogue).is_strong):
        raise InputError(
            f"{matrix.label} seems to have no header: its first row holds the numbers "
            f"{some(matrix.columns, 3)}. Add a row of sample IDs that starts with 'gene'."
        )


def _genes_in_rows(matrix: Matrix, options: Options) -> Expression:
    about, samples = matrix.about_columns, matrix.columns
    if unread := [name for name in about if is_gene(name) and name not in options.ignore]:
        raise InputError(
            f"{matrix.label}: the row of {some(unread)} holds {some(about[unread[0]], 3)}. Values "
            f"must be numbers. Correct the row, or leave it out with {option('ignore', unread)}."
        )
    if len(set(samples)) < len(samples):  # The groups may stand above the samples' IDs.
        for name in [name for name in about if about[name].is_unique and all(about[name])][:1]:
            heading = matrix.rows.cells.columns[0].replace("column_1", "group")
            samples, about = (
                about[name].tolist(),
                about.drop(columns=name).assign(**{heading: samples}),
            )
    has_values = ~np.isnan(matrix.values).all(axis=1)
    column = _gene_column(matrix.label, matrix.rows.cells[has_values], options)
    genes, used = describe_genes(matrix.rows, column)
    notes = list(matrix.rows.notes)
    if unused := tuple(name for name in matrix.rows.cells if name not in used):
        notes.append(f"Columns of the expression table that are not samples: {some(unused, 30)}.")
    expression = Expression(
        matrix.label,
        matrix.values.T,
        _without_paths(samples, notes),
        genes,
        notes,
        probes=key(column) in _PROBE_LABELS,
        sample_data=None if about.empty else about,
        skipped_labels=unused,
    )
    classes = class_column(matrix.rows.cells)
    return expression if classes is None else gene_probes(expression, classes)


def _gene_column(label: str, cells: pd.DataFrame, options: Options) -> str:
    """The column that identifies the rows. Another may hold their symbols."""
    if options.genes_in in cells:
        return str(options.genes_in)
    first, *others = sorted(map(str, cells), key=lambda name: key(name) in LENGTH_LABELS)
    if (
        not others
        or cells.empty
        or (key(first) in GENE_LABELS and cells[first].nunique() > len(cells) / 2)
    ):
        return first
    weighed = {name: evidence(cells[name].tolist(), options.catalogue) for name in (first, *others)}
    hinted = labelled(cells, (*GENE_LABELS, *SYMBOL_LABELS))
    accessions = [name for name in others if cells[name].str.match(r"[NX][MR]_").mean() > 0.5]

    def weight(name: str) -> tuple[bool, float]:
        found = weighed[name]
        # A RefSeq accession leads to no symbol.
        factor = 0.1 if name in accessions else 1
        if name in hinted:
            factor = 2
        return found.is_strong, (found.genes + (name in hinted)) * factor

    best = max(others, key=weight)
    ids = cells[first].str.removesuffix(".0")
    if not ids.str.isdecimal().all():
        is_id = ids[~ids.str.contains(" ")].nunique() > len(ids) / 2
        # Prefer a first column of probe IDs, unless the other column has gene IDs and no symbols.
        is_enough = weighed[first].genes or symbol_count(cells[best]) or not weight(best)[1]
        return first if (is_id and is_enough) or weight(first) >= weight(best) else best
    if key(first) in ID_LABELS and symbol_count(cells[best]):
        return first
    # The row numbers of a table that was filtered or sorted would pass for Entrez IDs.
    id_candidates = [name for name in others if _could_be_ids(cells[name])]
    if weight(best)[1] and best not in accessions:
        has_gaps = not all(cells[best]) and not is_row_numbers(ids) and weighed[first].genes
        return first if has_gaps else best
    if is_row_numbers(ids) and id_candidates:
        return id_candidates[0]
    if id_candidates and not weighed[first].is_strong and key(first) not in ID_LABELS:
        raise InputError(
            f"{label} starts with numbers ({some(ids, 3)}), which could be IDs, or row numbers "
            f"beside the IDs in '{id_candidates[0]}'. Give {option('genes_in', first)} or "
            f"{option('genes_in', id_candidates[0])}."
        )
    return first


def _could_be_ids(cells: pd.Series) -> bool:
    return cells[cells.str.fullmatch(r"\S*[\dA-Z]\S*")].nunique() > len(cells) / 2


def _genes_in_columns(matrix: Matrix, options: Options) -> Expression:
    """Name the samples by the most varied column. A clinical table may choose another later."""
    cells, named = matrix.rows.cells, id_columns(matrix.rows)
    labels = [str(name) for name in cells if name not in options.ignore]
    columns = [name for name in labels if not is_gene(name)]
    if unread := [name for name in labels if name not in columns and name.isupper()]:
        raise InputError(
            f"{matrix.label}: the column of the gene {some(unread)} holds "
            f"{some(cells[unread[0]], 3)}. The table needs a column of sample IDs, and numbers for "
            f"each gene. If it is no gene, give {option('ignore', unread)}."
        )

    def fitness(name: str) -> tuple[int, bool, bool]:
        is_unnamed_number = name not in named and cells[name].str.isdecimal().all()
        return cells[name].nunique(), name in named[:1], not is_unnamed_number

    column = max(columns or cells, key=fitness)
    row_numbers = [name for name in cells.columns[:1] if is_row_numbers(cells[name])]
    notes = [*matrix.rows.notes, "The expression table has samples in rows."]
    if not matrix.about_columns.empty:
        notes.append(f"Dropped rows of text: {some(matrix.about_columns)}.")
    return Expression(
        matrix.label,
        matrix.values,
        cells[column].tolist(),
        pd.DataFrame({"source_id": matrix.columns}),
        notes,
        sample_data=cells.drop(columns=[column, *row_numbers]),
    )


def _without_paths(columns: list[str], notes: list[str]) -> list[str]:
    """Shorten sample names that are BAM paths to the file's name, or else to its folder's."""
    paths = {
        name: PureWindowsPath(name)  # It takes either kind of slash.
        for name in columns
        if name.lower().endswith((".bam", ".sam", ".cram"))
    }
    stems = [_ALIGNMENT.sub("", path.name) for path in paths.values()]
    for names in (stems, [path.parent.name for path in paths.values()]):
        if paths and all(names) and len(set(names)) == len(names):
            notes.append(f"Named the samples after their alignments: {some(names, 3)}.")
            renamed = dict(zip(paths, names, strict=True))
            return [renamed.get(name, name) for name in columns]
    return columns
