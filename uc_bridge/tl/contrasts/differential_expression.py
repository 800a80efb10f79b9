"""The genes that differ between groups of patients, by any of seven tests, in one layout."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge import r
from uc_bridge.categories import DECLARED, GroupBy
from uc_bridge.cohort import check_if_cohort, info, values
from uc_bridge.errors import InputError, some
from uc_bridge.pp.scales import SEQUENCING_SCALES
from uc_bridge.tl.contrasts import gene_tests
from uc_bridge.tl.contrasts.samples import (
    contrasts,
    independent_groups,
    is_paired,
    sample_groups,
    sides,
)
from uc_bridge.tl.contrasts.scanpy_slots import REST, store_for_scanpy
from uc_bridge.tl.grouping import independent_note

_COUNT_METHODS = ("deseq2", "edger", "voom")
_MODELS = ("limma", *_COUNT_METHODS)
METHODS = (*_MODELS, "welch", "mann-whitney", "kruskal-wallis")


def differential(
    cohort: AnnData,
    groupby: GroupBy,
    *,
    method: str = "limma",
    group: object = None,
    reference: object = None,
    cut: str | None = None,
    covariates: str | Sequence[str] = (),
    expressed_only: bool = True,
    shrink: str | None = None,
    key: str | None = None,
    jobs: int | None = None,
) -> pd.DataFrame:
    """Test each gene between groups. A patient counts once, by the first usable sample by name.

    Parameters
    ----------
    cohort
        A cohort.
    groupby
        A column of `obs` or `obsm`, a gene, a Series indexed by sample, or an array in their order.
    method
        On `X`: `limma`, `welch`, `mann-whitney` or `kruskal-wallis`. On `layers["counts"]`:
        `deseq2`, `edger` (the quasi-likelihood test) or `voom`.
    group
        The group to test. By default the later of two, or else each in turn.
    reference
        What it is tested against. By default, all other patients.
    cut
        For numbers: `median`, `tertiles` or `quartiles`, to test `high` against `low`.
    covariates
        Columns of `obs` to adjust for, with limma or on counts. `patient` makes the test paired: a
        patient then gives one sample to each group, and is left out unless on both sides.
    expressed_only
        In genome-wide sequencing, test only genes above 1 per million in half as many patients as
        the smallest group has.
    shrink
        For DESeq2, the prior that shrinks fold changes, such as `normal`. See `ucb.r.deseq2`.
    key
        Also store the result for scanpy's plots. There an untested gene has a change of 0 and a
        p-value of 1.
    jobs
        Cores for DESeq2.

    Returns
    -------
    A row per tested gene and contrast, by p-value: `group`, `reference`, `method`, `base_mean`,
    `log2_fold_change` (on z-scores, `z_difference`), `se`, `statistic`, `p_value`, and `p_adjusted`
    by Benjamini and Hochberg within the contrast. `attrs["patients"]` counts the groups, and
    `attrs["procedure"]` names R's steps. Of patients who are suspected to be one, only the first is
    tested, and `attrs["note"]` says so. With `key`, writes `uns[key]` and `obs[key + "_group"]`.

    Examples
    --------
    >>> ucb.tl.differential(cohort, "responder", method="edger", covariates=["sex"])
    >>> ucb.tl.differential(cohort, "tmb", cut="tertiles", method="mann-whitney")
    """
    check_if_cohort(cohort)
    covariates = [covariates] if isinstance(covariates, str) else list(covariates)
    _check_options(cohort, method, covariates, named=group is not None or reference is not None)
    if shrink is not None and method != "deseq2":
        raise InputError("`shrink` is DESeq2's. Use method='deseq2', or leave it out.")
    counted = sample_groups(cohort, groupby, cut, covariates)
    groups = independent_groups(cohort, counted, covariates)
    notes = {"note": independent_note(counted.index, groups.index)}
    if method == "kruskal-wallis":
        found = gene_tests.kruskal_wallis(_expression(cohort, groups, expressed_only), groups)
        found = found.assign(reference=REST, method=method)
        table = gene_tests.in_layout(found[found["highest"]])
        by_group = found.assign(statistic=found["statistic"] * found["highest"])
    else:
        tables, tested = [], groups.index[:0]
        for name, other in contrasts(groups, group, reference):
            inside = sides(cohort, groups, name, other, covariates)
            tested = tested.union(inside.index)
            expression = _expression(cohort, inside, expressed_only)
            found = _test(cohort, expression, inside, method, covariates, shrink, jobs)
            notes["procedure"] = found.attrs.get("procedure", "")
            labels = {"group": name, "reference": other or REST, "method": method}
            tables.append(gene_tests.in_layout(found, **labels))
        table = by_group = pd.concat(tables)
        if is_paired(cohort, covariates):
            groups = groups[tested].cat.remove_unused_categories()
    if key is not None:
        store_for_scanpy(cohort, by_group, groups, key=key)
    table = table.dropna(subset="p_value")
    if info(cohort).scale == "zscore" and method not in _COUNT_METHODS:
        table = table.rename(columns={"log2_fold_change": "z_difference"})
    table.attrs = {"patients": groups.value_counts(sort=False).to_dict(), "covariates": covariates}
    table.attrs |= {name: text for name, text in notes.items() if text}
    return table


def _check_options(cohort: AnnData, method: str, covariates: list[str], *, named: bool) -> None:
    if method not in METHODS:
        raise InputError(f"Unknown method '{method}'. Choose one of {some(METHODS)}.")
    if covariates and method not in _MODELS:
        raise InputError(f"{method} cannot adjust for covariates. Use one of {some(_MODELS)}.")
    if absent := [name for name in covariates if name not in cohort.obs]:
        raise InputError(f"`obs` lacks {some(absent)}. It has {some(cohort.obs, 12)}.")
    if named and method == "kruskal-wallis":
        raise InputError(
            "Kruskal-Wallis tests all groups at once. Leave out `group` and `reference`, "
            "or use 'mann-whitney'."
        )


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
    if expressed_only and record.scale in SEQUENCING_SCALES and not record.panel:
        keep &= (x > 1).sum(axis=0) >= smallest / 2
    if not keep.any():
        raise InputError("No gene is expressed and varies in these patients. Check the cohort.")
    columns = np.flatnonzero(keep)[cohort.var_names[keep].argsort()]
    return pd.DataFrame(
        x.take(columns, axis=1), groups.index, cohort.var_names[columns], copy=False
    )


def _test(
    cohort: AnnData,
    expression: pd.DataFrame,
    inside: pd.Series,
    method: str,
    covariates: list[str],
    shrink: str | None,
    jobs: int | None,
) -> pd.DataFrame:
    if method in ("welch", "mann-whitney"):
        test = gene_tests.welch if method == "welch" else gene_tests.mann_whitney
        return test(expression[inside], expression[~inside])
    obs = cohort.obs.loc[inside.index, covariates].join(inside)
    part = AnnData(expression.to_numpy(), obs=obs, var=pd.DataFrame(index=expression.columns))
    part.uns[DECLARED] = cohort.uns.get(DECLARED, {})
    design, contrast = list(obs.columns), (inside.name, True, False)
    if method == "limma":
        trend = info(cohort).scale in SEQUENCING_SCALES
        return r.limma(part, design=design, contrast=contrast, trend=trend)
    if "counts" in cohort.layers:
        part.layers["counts"] = np.array(values(cohort[part.obs_names, part.var_names], "counts"))
    if method == "deseq2":
        return r.deseq2(part, design=design, contrast=contrast, shrink=shrink, jobs=jobs)
    on_counts = r.edger if method == "edger" else r.voom
    return on_counts(part, design=design, contrast=contrast, expressed_only=False)
