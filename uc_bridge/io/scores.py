"""Tables with a row for each sample: a user's scores, and cell fractions."""

import re
from collections.abc import Iterable
from dataclasses import replace

import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import info, set_info
from uc_bridge.errors import InputError, option, some
from uc_bridge.io import tcga
from uc_bridge.io.tables.samples import id_columns, is_row_numbers, match_samples, row_number_column
from uc_bridge.io.tables.table import Source, Table, build_table, read_table
from uc_bridge.io.tables.text import SAMPLE_LABELS, SUMMARY, is_number, key, labelled

FRACTIONS_KEY = "cell_fractions"
_DECONVOLUTION_METHOD = re.compile(
    r"(.+)[_.](CIBERSORT.ABS|CIBERSORT|TIMER|QUANTISEQ|MCPCOUNTER|XCELL|EPIC)", re.I
)
_NOT_CELLS = re.compile(r"p(val|value)|(pearson)?correlation|rmse|absolutescore.*|.+score")


def read_scores(path: Source) -> pd.DataFrame:
    """Read a table of scores.

    Parameters
    ----------
    path
        A table with IDs in the column named `sample` or the like, or else in the first. Columns of
        text are left out. Of `predict`'s output only `score` is taken, under the model's name.

    Returns
    -------
    Samples by numeric columns, indexed by the IDs as text, NaN for an empty cell. For `predict`'s
    output, `attrs` gives by column what is `high_means`, and the samples `seen_in_training`.
    """
    table = read_table(path, "score table")
    cells = table.cells
    if is_predictions(cells):
        return _predictions(table)
    names = list(cells)
    named = id_columns(table)
    if named and row_number_column(table):
        if not (labelled(named, (*SAMPLE_LABELS, "id")) or is_row_numbers(cells[names[0]])):
            raise InputError(
                f"{table.label} starts with the numbers {some(cells[names[0]], 3)}, which could be "
                "sample IDs or row numbers. Name the column of IDs 'sample'."
            )
        names.pop(0)
    id_column = [*labelled(named, SAMPLE_LABELS), *(n for n in names[:1] if n == "column_1")]
    id_name = [*id_column, *named, names[0]][0]
    columns = [n for n in names if n not in (id_name, *named) and any(map(is_number, cells[n]))]
    if not columns:
        raise InputError(
            f"{table.label} has no column of numbers among {some(names)}. It needs sample IDs in "
            "the first column, and a column for each score."
        )
    if all(map(is_number, columns)):
        raise InputError(
            f"{table.label} has the numbers {some(columns)} where its scores' names should be. "
            "Add a header, such as 'sample,score', with a sample in each row below it."
        )
    scores = pd.DataFrame({name: table.numbers(name) for name in columns})
    scores = scores.assign(**{id_name: cells[id_name]})[
        scores.notna().any(axis=1) | (cells[id_name] != "")
    ]
    scores = scores[~scores[id_name].str.fullmatch(SUMMARY)]
    scores = scores.drop_duplicates().set_index(id_name).rename_axis("sample")
    if "" in scores.index:
        raise InputError(
            f"{table.label}, column '{id_name}' lacks an ID in a row with scores. Add it."
        )
    if scores.index.has_duplicates:
        raise InputError(
            f"{table.label}, column '{id_name}' has rows that disagree for "
            f"{some(scores.index[scores.index.duplicated()])}. Keep one row for each sample."
        )
    return scores


def is_predictions(table: pd.DataFrame) -> bool:
    return {"score", "model", "endpoint", "seen_in_training"} <= set(table.columns)


def _predictions(table: Table) -> pd.DataFrame:
    """The tables of several models may have been joined, one below the other."""
    ids = [*labelled(table.cells, SAMPLE_LABELS), *table.cells][0]
    rows = table.cells.assign(sample=table.cells[ids], score=table.numbers("score"))
    rows = rows[rows["sample"] != ""].drop_duplicates(["sample", "model", "endpoint", "score"])
    if (twice := rows.duplicated(["sample", "model"])).any():
        raise InputError(
            f"{table.label} has two scores from one model for {some(rows['sample'][twice])}. "
            "Keep one, or give each model its own name in the column 'model'."
        )
    scores = rows.pivot(index="sample", columns="model", values="score").rename_axis(columns=None)
    seen = rows[rows["seen_in_training"].str.casefold().isin(("true", "1"))]
    meanings = rows["endpoint"].where(rows["endpoint"] == "response", "resistance")
    scores.attrs = {
        "high_means": dict(zip(rows["model"], meanings, strict=True)),
        "seen_in_training": seen.groupby("model")["sample"].agg(list).to_dict(),
    }
    return scores


def add_cell_fractions(
    cohort: AnnData, source: Source, *, method: str | None = None
) -> pd.DataFrame:
    """Join a table of cell fractions to the cohort by sample ID.

    Parameters
    ----------
    cohort
        A TCGA barcode in it matches its shorter forms.
    source
        A file or DataFrame, with samples in rows or columns. Measures of fit, such as `P-value` and
        `RMSE`, are left out.
    method
        Which of the methods in a TIMER table; CIBERSORT by default.

    Returns
    -------
    The fractions, NaN for a sample that the table lacks. Writes them to `obsm["cell_fractions"]`,
    and the counts to the log in `uns["uc_bridge"]`.
    """
    table, id_name, pairs = _by_sample(read_table(source, "table of fractions"), cohort.obs_names)
    labels = (id_name, row_number_column(table), *id_columns(table))
    names = [name for name in table.cells if name not in labels]
    joined = replace(table, cells=table.cells.iloc[[row for _, row in pairs]])
    is_data = [name for name in names if any(map(is_number, joined.cells[name]))]
    cells = _cell_types(table.label, is_data, method)
    fractions = pd.DataFrame({cell: joined.numbers(name) for name, cell in cells.items()})
    fractions.index = pd.Index([sample for sample, _ in pairs])
    fractions = fractions[~fractions.reset_index(names="").duplicated().to_numpy()]
    if fractions.index.has_duplicates:
        raise InputError(
            f"{table.label} has rows that disagree for "
            f"{some(fractions.index[fractions.index.duplicated()])}. Keep one for each sample."
        )
    cohort.obsm[FRACTIONS_KEY] = result = fractions.reindex(cohort.obs_names)
    line = f"Joined {len(cells)} cell fractions to {len(fractions)} of {cohort.n_obs} samples."
    set_info(cohort, replace(info(cohort), log=(*info(cohort).log, *table.notes, line)))
    return result


def _by_sample(table: Table, samples: pd.Index) -> tuple[Table, str, list[tuple[str, int]]]:
    """The table with samples in rows, its ID column, and each matched sample with its row."""
    header = list(table.cells)
    candidates = list(dict.fromkeys([*id_columns(table), *header[:2]]))
    if id_columns(table) and (numbering := row_number_column(table)):
        candidates.remove(numbering)
    joins = {name: _matches(table.cells[name], samples) for name in candidates}
    best = max(joins, key=lambda name: len(dict(joins[name])))
    if len(_matches(header, samples)) > len(joins[best]):
        labels = [name for name in header[:2] if not all(map(is_number, table.cells[name]))]
        cells = table.cells.set_index((labels or header)[0]).T
        rows = [[name, *row] for name, row in zip(cells.index, cells.to_numpy(), strict=True)]
        transposed = build_table(table.label, ["sample", *cells.columns], rows, table.notes, None)
        transposed = replace(transposed, mark=table.mark, semicolons=table.semicolons)
        return transposed, "sample", _matches(cells.index, samples)
    if not joins[best]:
        raise InputError(
            f"{table.label} names none of the cohort's samples ({some(samples, 3)}). Its rows "
            f"start with {some(table.cells[best], 3)}. Give both the same sample IDs."
        )
    return table, best, joins[best]


def _matches(ids: Iterable[str], samples: pd.Index) -> list[tuple[str, int]]:
    ids = list(ids)
    same = match_samples(ids, samples)
    pairs = [(same[name], row) for row, name in enumerate(ids) if name in same]
    codes = [tcga.barcode(name) or "" for name in ids]
    for sample in samples.difference(list(same.values()), sort=False):
        if ours := tcga.parts(sample)[1] and tcga.barcode(sample):
            rows = (row for row, code in enumerate(codes) if code[:15] == ours[:15])
            pairs += [(sample, row) for row in rows if ours.startswith(codes[row][: len(ours)])]
    return pairs


def _cell_types(label: str, names: list[str], method: str | None) -> dict[str, str]:
    """The columns to read, and the cell type in each."""
    by_method: dict[str, dict[str, str]] = {}
    for name in names:
        tagged = _DECONVOLUTION_METHOD.fullmatch(name)
        cell, tag = tagged.groups() if tagged else (name, "")
        if not (_NOT_CELLS.fullmatch(key(cell)) or SUMMARY.fullmatch(cell)):
            by_method.setdefault(key(tag), {})[name] = cell
    if not by_method:
        raise InputError(f"{label} has no column of numbers. It needs one for each cell type.")
    tags = [tag for tag in by_method if tag]
    default = tags[0] if tags else ""
    if len(tags) > 1:
        default = "cibersort"
    chosen = default if method is None else key(method)
    if chosen not in by_method:
        keyword = option("method")
        advice = f"Choose {keyword} from {some(tags)}." if tags else f"Leave {keyword} out."
        raise InputError(f"{label} has no columns of the method '{chosen}'. {advice}")
    return by_method[chosen]
