"""A user's own scores, a row for each sample."""

import pandas as pd

from uc_bridge.errors import InputError, some
from uc_bridge.io.tables.numbers import is_number
from uc_bridge.io.tables.samples import id_columns, is_row_numbers, row_number_column
from uc_bridge.io.tables.table import Source, Table, read_table
from uc_bridge.io.tables.text import SAMPLE_LABELS, SUMMARY, labelled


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
