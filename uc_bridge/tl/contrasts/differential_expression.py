"""The genes that differ between groups of patients, by any of five tests, in one layout."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge import r
from uc_bridge.cohort import info, values
from uc_bridge.errors import InputError, some
from uc_bridge.tl.contrasts import gene_tests
from uc_bridge.tl.contrasts.scanpy_slots import REST, store_for_scanpy
from uc_bridge.tl.contrasts.tertiles import extremes
from uc_bridge.tl.grouping import one_per_patient
from uc_bridge.tl.variables import Variable, variable

METHODS = ("limma", "deseq2", "welch", "mann-whitney", "kruskal-wallis")
_SEQUENCING_SCALES = ("log2-cpm", "log2-tpm", "log2-fpkm")
_MOST_NUMBERED_GROUPS = 10


def differential(
    cohort: AnnData,
    groupby: Variable,
    *,
    method: str = "limma",
    group: object = None,
    reference: object = None,
    cut: str | None = None,
    covariates: str | Sequence[str] = (),
    expressed_only: bool = True,
    key: str | None = None,
    jobs: int | None = None,
) -> pd.DataFrame:
    """Test each gene between groups. A patient counts once, by the first usable sample by name.

    Args:
        groupby: A column of `obs` or `obsm`, a gene, or a Series indexed by sample.
        method: `limma`, `deseq2`, `welch`, `mann-whitney` or `kruskal-wallis`.
        group: The group to test. By default the later of two, or else each in turn.
        reference: What it is tested against. By default, all other patients.
        cut: For numbers: `median`, `tertiles` or `quartiles`, to test `high` against `low`.
        covariates: Columns of `obs` to adjust for, with limma or DESeq2.
        expressed_only: In genome-wide sequencing, test only genes above 1 per million in half as
            many patients as the smallest group has.
        key: Also write `uns[key]`, and the groups to `obs[key + "_group"]`, for scanpy's plots.
        jobs: Cores for DESeq2.

    Returns a row per tested gene and contrast: `group`, `reference`, `method`, `base_mean`,
    `log2_fold_change` (on z-scores, `z_difference`), `se`, `statistic`, `p_value`, and
    `p_adjusted` by Benjamini and Hochberg within the contrast. `attrs["patients"]` counts groups.
    """
    covariates = [covariates] if isinstance(covariates, str) else list(covariates)
    _check_options(cohort, method, covariates, named=group is not None or reference is not None)
    groups = _groups(cohort, groupby, cut, covariates)
    if method == "kruskal-wallis":
        found = gene_tests.kruskal_wallis(_expression(cohort, groups, expressed_only), groups)
        found = found.assign(reference=REST, method=method)
        table = gene_tests.in_layout(found[found["highest"]])
        by_group = found.assign(statistic=found["statistic"] * found["highest"])
    else:
        tables = []
        for name, other in _contrasts(groups, group, reference):
            pair = groups if other is None else groups[groups.isin([name, other])]
            inside = (pair == name).rename(f"{name} against {other or REST}")
            expression = _expression(cohort, inside, expressed_only)
            found = _test(cohort, expression, inside, method, covariates, jobs)
            labels = {"group": name, "reference": other or REST, "method": method}
            tables.append(gene_tests.in_layout(found, **labels))
        table = by_group = pd.concat(tables)
    if key is not None:
        store_for_scanpy(cohort, by_group, groups, key=key)
    table = table.dropna(subset="p_value")
    if info(cohort).scale == "zscore" and method != "deseq2":
        table = table.rename(columns={"log2_fold_change": "z_difference"})
    table.attrs = {"patients": groups.value_counts(sort=False).to_dict(), "covariates": covariates}
    return table


def _check_options(cohort: AnnData, method: str, covariates: list[str], *, named: bool) -> None:
    if method not in METHODS:
        raise InputError(f"Unknown method '{method}'. Choose one of {some(METHODS)}.")
    if covariates and method not in ("limma", "deseq2"):
        raise InputError(f"{method} cannot adjust for covariates. Use 'limma' or 'deseq2'.")
    if absent := [name for name in covariates if name not in cohort.obs]:
        raise InputError(f"`obs` lacks {some(absent)}. It has {some(cohort.obs, 12)}.")
    if named and method == "kruskal-wallis":
        raise InputError(
            "Kruskal-Wallis tests all groups at once. Leave out `group` and `reference`, "
            "or use 'mann-whitney'."
        )


def _groups(
    cohort: AnnData, groupby: Variable, cut: str | None, covariates: list[str]
) -> pd.Series:
    """Each counted patient's group, as categories of text, in the order of sample names."""
    column = variable(cohort, groupby)
    usable = column.notna() & cohort.obs[covariates].notna().all(axis="columns")
    if (incomplete := column.notna() & ~usable).any():
        left_out = some(column.index[incomplete])
        warnings.warn(f"Left out {left_out}, which lack a covariate.", stacklevel=3)
    column = column[one_per_patient(cohort, usable)]
    is_number = not isinstance(column.dtype, pd.CategoricalDtype)
    if cut is not None:
        if not is_number:
            raise InputError(f"'{column.name}' holds groups, not numbers. Leave `cut` out.")
        column = extremes(column, cut).dropna()
    elif is_number and column.nunique() > _MOST_NUMBERED_GROUPS:
        raise InputError(f"'{column.name}' is continuous. Give a `cut`, such as 'tertiles'.")
    groups = column.astype("category").cat.remove_unused_categories().cat.rename_categories(_text)
    if groups.nunique() < 2:
        raise InputError(
            f"The {len(groups)} patients with the data needed fall into fewer than two groups of "
            f"'{column.name}', so there is nothing to compare. Choose another column."
        )
    return groups


def _text(level: object) -> str:
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)


def _contrasts(groups: pd.Series, group: object, reference: object) -> list[tuple[str, str | None]]:
    """Each group to test with its reference, which is None for all the other groups."""
    levels = list(groups.cat.categories)
    name, other = (None if given is None else _text(given) for given in (group, reference))
    if unknown := [given for given in (name, other) if given not in (None, *levels)]:
        raise InputError(
            f"No patient has {some(unknown)} in '{groups.name}'. Choose among {some(levels, 12)}."
        )
    if name is not None and name == other:
        raise InputError(f"`group` and `reference` are both '{name}'. Name two groups.")
    if other is None and len(levels) == 2:
        other = next(level for level in levels if level != name)
    return [(level, other) for level in levels if level != other and name in (None, level)]


def _expression(cohort: AnnData, groups: pd.Series, expressed_only: bool) -> pd.DataFrame:
    """The patients' values for the genes worth testing, in name order."""
    if (smallest := groups.value_counts().min()) < 2:
        raise InputError(
            f"A group of '{groups.name}' has one patient, and a test needs two. "
            "Merge that group with another, or leave it out."
        )
    x = values(cohort)[cohort.obs_names.get_indexer(groups.index)]
    keep = np.fmax.reduce(x) > np.fmin.reduce(x)
    record = info(cohort)
    if expressed_only and record.scale in _SEQUENCING_SCALES and not record.panel:
        keep &= (x > 1).sum(axis=0) >= smallest / 2
    if not keep.any():
        raise InputError("No gene is expressed and varies in these patients. Check the cohort.")
    return pd.DataFrame(x[:, keep], groups.index, cohort.var_names[keep]).sort_index(axis="columns")


def _test(
    cohort: AnnData,
    expression: pd.DataFrame,
    inside: pd.Series,
    method: str,
    covariates: list[str],
    jobs: int | None,
) -> pd.DataFrame:
    if method in ("welch", "mann-whitney"):
        test = gene_tests.welch if method == "welch" else gene_tests.mann_whitney
        return test(expression[inside], expression[~inside])
    obs = cohort.obs.loc[inside.index, covariates].join(inside)
    part = AnnData(expression.to_numpy(), obs=obs, var=pd.DataFrame(index=expression.columns))
    design, contrast = list(obs.columns), (inside.name, True, False)
    if method == "limma":
        trend = info(cohort).scale in _SEQUENCING_SCALES
        return r.limma(part, design=design, contrast=contrast, trend=trend)
    if "counts" in cohort.layers:
        part.layers["counts"] = np.array(values(cohort[part.obs_names, part.var_names], "counts"))
    return r.deseq2(part, design=design, contrast=contrast, jobs=jobs)
