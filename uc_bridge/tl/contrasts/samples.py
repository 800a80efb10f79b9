"""The samples on each side of a contrast: one for each patient or, in a paired design, two."""

import warnings

import pandas as pd
from anndata import AnnData

from uc_bridge.categories import GroupBy, is_declared_category, level_text
from uc_bridge.cohort import one_per_patient, patients
from uc_bridge.errors import InputError, some
from uc_bridge.tl.contrasts.scanpy_slots import REST
from uc_bridge.tl.contrasts.tertiles import extremes
from uc_bridge.tl.grouping import independent, suspected_clusters
from uc_bridge.tl.variables import variable
from uc_bridge.tl.visits import check_one_visit

_MOST_NUMBERED_GROUPS = 10
# With a larger share of the patients in several groups, the study is a paired one.
_MOST_IN_SEVERAL_GROUPS = 0.2


def is_paired(cohort: AnnData, covariates: list[str]) -> bool:
    """Whether a covariate is `patient`, or names the same patients in other words."""
    patient = pd.factorize(patients(cohort))[0]
    labels = [cohort.obs[name] for name in covariates]
    labels = [column for column in labels if is_declared_category(cohort, column)]
    return "patient" in covariates or (
        patient.max() + 1 < len(patient)
        and any((pd.factorize(column)[0] == patient).all() for column in labels)
    )


def _patients(cohort: AnnData, samples: pd.Index) -> pd.Series:
    return pd.Series(patients(cohort), cohort.obs_names)[samples]


def sample_groups(
    cohort: AnnData, groupby: GroupBy, cut: str | None, covariates: list[str]
) -> pd.Series:
    """Each counted sample's group, as categories of text, in the order of sample names."""
    column = variable(cohort, groupby)
    usable = column.notna() & cohort.obs[covariates].notna().all(axis="columns")
    if (incomplete := column.notna() & ~usable).any():
        left_out = some(column.index[incomplete])
        warnings.warn(f"Left out {left_out}, which lack a covariate.", stacklevel=3)
    if is_paired(cohort, covariates):
        column = column[usable].sort_index()
    else:
        if cut is None and column.nunique() <= _MOST_NUMBERED_GROUPS:
            _check_unpaired(cohort, column[usable])
        check_one_visit(cohort, usable.to_numpy())
        column = column.iloc[one_per_patient(cohort, usable)]
    is_number = not isinstance(column.dtype, pd.CategoricalDtype)
    if cut is not None:
        if not is_number:
            raise InputError(f"'{column.name}' holds groups, not numbers. Leave `cut` out.")
        column = extremes(column, cut).dropna()
    elif is_number and column.nunique() > _MOST_NUMBERED_GROUPS:
        raise InputError(f"'{column.name}' is continuous. Give a `cut`, such as 'tertiles'.")
    column = column[
        ~pd.MultiIndex.from_arrays([_patients(cohort, column.index), column]).duplicated()
    ]
    groups = (
        column.astype("category").cat.remove_unused_categories().cat.rename_categories(level_text)
    )
    if groups.nunique() < 2:
        raise InputError(
            f"The {len(groups)} patients with the data needed fall into fewer than two groups of "
            f"'{column.name}', so there is nothing to compare. Choose another column."
        )
    return groups


def independent_groups(cohort: AnnData, groups: pd.Series, covariates: list[str]) -> pd.Series:
    """The groups without the samples that may repeat a patient, unless a covariate pairs those."""
    if (clusters := suspected_clusters(cohort, groups.index)) is None:
        return groups
    codes = pd.factorize(clusters)[0]
    for _, column in cohort.obs.loc[groups.index, covariates].items():
        if (pd.factorize(column)[0] == codes).all() and is_declared_category(cohort, column):
            return groups[~pd.MultiIndex.from_arrays([codes, groups]).duplicated()]
    kept = groups[independent(cohort, groups.index)]
    if kept.value_counts().min() < 2 <= groups.value_counts().min():
        raise InputError(
            f"Without the samples that may repeat a patient, a group of '{groups.name}' is too "
            "small to test. To compare within those patients, give "
            "covariates=['possible_patient']. If they are different people, delete that column."
        )
    return kept


def _check_unpaired(cohort: AnnData, column: pd.Series) -> None:
    in_several = column.groupby(_patients(cohort, column.index)).nunique() > 1
    if in_several.mean() > _MOST_IN_SEVERAL_GROUPS:
        raise InputError(
            f"{in_several.sum()} of {len(in_several)} patients have samples in several groups of "
            f"'{column.name}'. Compare within patients, with covariates=['patient'], or select "
            "one sample for each patient first."
        )


def contrasts(groups: pd.Series, group: object, reference: object) -> list[tuple[str, str | None]]:
    """Each group to test with its reference, which is None for all the other groups."""
    levels = list(groups.cat.categories)
    name, other = (None if given is None else level_text(given) for given in (group, reference))
    if unknown := [given for given in (name, other) if given not in (None, *levels)]:
        raise InputError(
            f"No patient has {some(unknown)} in '{groups.name}'. Choose among {some(levels, 12)}."
        )
    if name is not None and name == other:
        raise InputError(f"`group` and `reference` are both '{name}'. Name two groups.")
    if other is None and len(levels) == 2:
        other = next(level for level in levels if level != name)
    return [(level, other) for level in levels if level != other and name in (None, level)]


def sides(
    cohort: AnnData, groups: pd.Series, name: str, other: str | None, covariates: list[str]
) -> pd.Series:
    """For each sample of a contrast, whether it is in the group `name`."""
    compared = groups if other is None else groups[groups.isin([name, other])]
    inside = (compared == name).rename(f"{name} against {other or REST}")
    if not is_paired(cohort, covariates):
        return inside
    patient = _patients(cohort, inside.index)
    on_both = inside.groupby(patient).transform("nunique") == 2
    if (pairs := patient[on_both].nunique()) < 2:
        raise InputError(
            f"A paired test of {inside.name} needs two patients with a sample on each side, and "
            f"has {pairs}. To compare different patients, take the patient out of `covariates`."
        )
    if not on_both.all():
        alone = some(inside.index[~on_both])
        warnings.warn(f"Left out {alone}, which have no pair in {inside.name}.", stacklevel=3)
    return inside[on_both]
