"""A paper's first table: the patients' characteristics, overall and by group."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge._docs import shared_parameters
from uc_bridge.categories import GroupBy, is_category, level_text
from uc_bridge.cohort import (
    BURDEN_FIELDS,
    OUTCOME_FIELDS,
    RECIST,
    RELATIVE,
    SURVIVAL_ENDPOINTS,
    check_if_cohort,
    info,
    is_cohort,
    numeric,
    one_per_patient,
    outcome,
    patients,
)
from uc_bridge.errors import InputError
from uc_bridge.markers import BELLMUNT, HAEMOGLOBIN, MARKERS, bellmunt_bounds, bounds, compared
from uc_bridge.stats.groups import chi_squared_p_value, fisher_p_value, rank_test
from uc_bridge.stats.survival import log_rank, median_follow_up, median_survival
from uc_bridge.tl.variables import Variable, independent, independent_note, variable

_GRADED = ("stage", "ecog", "pdl1_ic", "pdl1_tc", BELLMUNT)
_MEASURED = ("age", *BURDEN_FIELDS, "pdl1_cps", "pdl1_tps", HAEMOGLOBIN)
_FIELDS = (
    "age", "sex", "stage", "ecog", "liver_mets", HAEMOGLOBIN, BELLMUNT, "pdl1_ic", "pdl1_tc",
    "pdl1_cps", "pdl1_tps", *BURDEN_FIELDS, "recist", "responder",
)  # fmt: skip
_UNITS = {
    "age": "years",
    HAEMOGLOBIN: "g/dL",
    "pdl1_tps": "%",
    "pdl1_ic": "IC level",
    "pdl1_tc": "TC level",
}
_BURDEN_UNITS = {"per-mb": "per megabase", "count": "count", RELATIVE: "rescaled by the merge"}
FOLLOW_UP = "median follow-up months (95% limits)"
_LABELS = {
    "sex": dict(enumerate("FM")),
    "recist": dict(enumerate(RECIST, start=1)),
    **{name: {0: "no", 1: "yes"} for name in ("liver_mets", "responder")},
}
_MOST_LEVELS = 20

_Values: TypeAlias = pd.Series | pd.DataFrame
"""Numbers, categories, or a table of `time` and `event`."""


@shared_parameters
def describe(
    cohort: AnnData,
    groupby: GroupBy | None = None,
    *,
    variables: Sequence[Variable] | None = None,
    test: bool = True,
) -> pd.DataFrame:
    """A paper's Table 1. A patient counts once, by the first sample by name that has a group.

    Parameters
    ----------
    cohort
        A cohort.
    {groupby}
        Each group gets a column, and so do the patients who have none.
    variables
        Columns of `obs` or `obsm`, genes, Series, or the endpoints `os`, `pfs` and `dss`. By
        default the cohort's standard fields alone, so that no name, record number or note is shown.
    test
        Compare the groups: numbers by Mann-Whitney or Kruskal-Wallis, survival by log-rank, and
        categories by chi-squared or, where a count under 5 is expected, by Fisher's test, which
        needs R beyond two by two. One outcome is not tested against another.

    Returns
    -------
    Text by `variable` and `level`, in the column `all` and one for each group: medians with
    quartiles, counts with their share of the known values, and how many are `missing`. Survival
    has its median follow-up, by reverse Kaplan-Meier. A standard field has its `unit`, and a
    variable's first row its `test` and unadjusted `p_value`. Writes no slot.

    Examples
    --------
    >>> ucb.tl.describe(cohort, groupby="responder")
    """
    check_if_cohort(cohort)
    groups = _groups(cohort, groupby)
    members = {"all": groups.index}
    members |= {name: groups.index[groups == name] for name in groups.cat.categories}
    if groupby is not None and groups.isna().any():
        heading = f"{groups.name} missing"
        members[f"{heading} (no value)" if heading in members else heading] = groups.index[
            groups.isna()
        ]
    sizes = pd.DataFrame({name: [str(len(own))] for name, own in members.items()}, index=["n"])
    blocks, outcomes = {"patients": sizes}, {*OUTCOME_FIELDS, *SURVIVAL_ENDPOINTS}
    grouped = groups.dropna().index
    tested = independent(cohort, grouped) if test else grouped
    for name, values in _variables(cohort, variables, groups.name):
        if name in blocks:
            raise InputError(f"Two rows would be named '{name}'. Rename or drop one variable.")
        known = values.loc[groups.index].dropna()
        parts = {column: known[known.index.isin(own)] for column, own in members.items()}
        block = pd.DataFrame({column: _summary(part) for column, part in parts.items()})
        if len(known) < len(groups):
            gaps = {column: str(len(members[column]) - len(own)) for column, own in parts.items()}
            block = pd.concat([block, pd.DataFrame(gaps, index=["missing"])])
        sides = groups[known.index.intersection(tested)].cat.remove_unused_categories()
        if test and sides.nunique() > 1 and not {name, groups.name} <= outcomes:
            kind, p_value = _test_between_groups(known.loc[sides.index], sides)
            block["test"] = [kind] + [""] * (len(block) - 1)
            block["p_value"] = [p_value] + [np.nan] * (len(block) - 1)
        blocks[name] = block
    table = pd.concat(blocks, names=["variable", "level"])
    units = info(cohort).field_units if is_cohort(cohort) else {}
    table["unit"] = [field_unit(name, units) for name, _ in table.index]
    if test and groupby is not None:
        table = table.reindex(columns=[*members, "unit", "test", "p_value"])
        table["test"] = table["test"].astype(object).where(table["test"].notna(), "")
    if note := independent_note(grouped, tested):
        table.attrs["note"] = note
    return table


def field_unit(name: str, declared: Mapping[str, str]) -> str:
    """A standard field's unit in words, or nothing. `declared` is the cohort's `field_units`."""
    if name in BURDEN_FIELDS:
        return _BURDEN_UNITS.get(declared.get(name, ""), "unit not stated")
    return _UNITS.get(name, "")


def _groups(cohort: AnnData, groupby: GroupBy | None) -> pd.Series:
    """The heading of each counted sample's group, NaN where it has none."""
    if groupby is None:
        return pd.Series(np.nan, cohort.obs_names[one_per_patient(cohort)]).astype("category")
    column = _column(cohort, groupby)
    patient = pd.Series(patients(cohort), cohort.obs_names)
    has_none = ~patient.isin(patient[column.notna()])
    column = _categories(column.iloc[one_per_patient(cohort, column.notna() | has_none)])
    return column.cat.rename_categories(lambda level: f"{column.name} {level}")


def _variables(
    cohort: AnnData, variables: Sequence[Variable] | None, groupby: object
) -> Iterator[tuple[str, _Values]]:
    if variables is None:
        fields = [name for name in _FIELDS if _is_recorded(cohort, name)]
        endpoints = [name for name in SURVIVAL_ENDPOINTS if outcome(cohort, name).known.any()]
        variables = [name for name in (*fields, *endpoints) if name != groupby]
    for given in [variables] if isinstance(variables, str | pd.Series) else variables:
        if isinstance(given, str) and given in SURVIVAL_ENDPOINTS:
            observed = outcome(cohort, given)
            yield given, pd.DataFrame(vars(observed), index=cohort.obs_names)
            continue
        column = _column(cohort, given)
        few = column.nunique() <= (_MOST_LEVELS if column.name in _GRADED else 2)
        is_categorical = (few and column.name not in _MEASURED) or is_category(cohort, column)
        yield str(column.name), _categories(column) if is_categorical else column


def _is_recorded(cohort: AnnData, name: str) -> bool:
    """False also where a marker's name is that of a column which holds something else."""
    if name not in MARKERS:
        return not np.isnan(numeric(cohort, name)).all()
    with suppress(InputError):
        return bool(_marker(cohort, name).notna().any())
    return False


def _marker(cohort: AnnData, name: str) -> pd.Series:
    """Numbers or, where some values are only bounds, the two sides of the usual cut-off."""
    low, high = bellmunt_bounds(cohort) if name == BELLMUNT else bounds(cohort, name)
    if not (low < high).any():
        return pd.Series(low, cohort.obs_names, name=name)
    cut_off = MARKERS[name].cut_off
    sides = [f"below {cut_off:g}", f"{cut_off:g} or more", f"a range that spans {cut_off:g}"]
    codes = np.where(np.isnan(low), -1, np.nan_to_num(compared(low, high, ">=", cut_off), nan=2))
    groups = pd.Categorical.from_codes(codes.astype(int), sides)
    return pd.Series(groups, cohort.obs_names, name=name)


def _column(cohort: AnnData, given: GroupBy) -> pd.Series:
    """A variable. The standard fields are read from their checked codes, so hold no free text."""
    if isinstance(given, str) and given in MARKERS:
        return _marker(cohort, given) if _is_recorded(cohort, given) else variable(cohort, given)
    if not (isinstance(given, str) and given in _FIELDS and given in cohort.obs):
        return variable(cohort, given)
    codes = pd.Series(numeric(cohort, given), cohort.obs_names, name=given)
    if given not in _LABELS:
        return codes
    return codes.map(_LABELS[given]).astype(pd.CategoricalDtype(_LABELS[given].values()))


def _categories(column: pd.Series) -> pd.Series:
    column = column.astype("category").cat.remove_unused_categories()
    most = _MOST_LEVELS if column.name in _GRADED else max(4, column.count() / 2)
    if (levels := column.nunique()) > min(_MOST_LEVELS, most):
        raise InputError(
            f"'{column.name}' has {levels} different values in {column.count()} samples, as an ID, "
            "a note or a measurement would. Group its values first, or leave it out."
        )
    return column.cat.rename_categories(level_text)


def _summary(values: _Values) -> dict[str, str]:
    if isinstance(values, pd.DataFrame):
        median, follow_up = (
            _with_range(*estimate(values["time"], values["event"])) if len(values) else ""
            for estimate in (median_survival, median_follow_up)
        )
        events = _count_and_percent(int(values["event"].sum()), len(values))
        return {"events": events, "median months (95% limits)": median, FOLLOW_UP: follow_up}
    if values.dtype == "category":
        counts = values.value_counts(sort=False)
        return {
            str(level): _count_and_percent(count, len(values)) for level, count in counts.items()
        }
    return {
        "median (quartiles)": _with_range(*values.quantile([0.5, 0.25, 0.75]))
        if len(values)
        else ""
    }


def _count_and_percent(count: int, total: int) -> str:
    return f"{count} ({count / total:.0%})" if total else ""


def _with_range(*numbers: float) -> str:
    def text(number: float) -> str:
        if not np.isfinite(number):
            return "unknown" if np.isnan(number) else "not reached"
        return f"{number:.0f}" if abs(number) >= 100 else f"{number:.3g}"

    return "{} ({} to {})".format(*map(text, numbers))


def _test_between_groups(values: _Values, groups: pd.Series) -> tuple[str, float]:
    if isinstance(values, pd.DataFrame):
        return "log-rank", log_rank(values["time"], values["event"], groups)
    if values.dtype != "category":
        found = rank_test([own.to_numpy() for _, own in values.groupby(groups, observed=True)])
        return found["test"], found["p_value"]
    counts = pd.crosstab(values.cat.remove_unused_categories(), groups).to_numpy()
    if len(counts) < 2:
        return "", np.nan
    if (p_value := chi_squared_p_value(counts)) is not None:
        return "chi-squared", p_value
    return "Fisher", fisher_p_value(counts)
