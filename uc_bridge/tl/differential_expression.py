"""The genes that differ between groups of patients, by any of seven tests, in one layout."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import stats

import uc_bridge.r as r
from uc_bridge.categories import DECLARED, GroupBy, column_of, is_declared_category, level_text
from uc_bridge.cohort import Floats, check_if_cohort, info, one_per_patient, patients, values
from uc_bridge.columns import with_columns
from uc_bridge.errors import InputError, some
from uc_bridge.pp.origins import origin_column, origin_of
from uc_bridge.pp.scales import SEQUENCING_SCALES, known_counts, moments, varies
from uc_bridge.pp.visits import check_one_visit
from uc_bridge.stats.groups import rank_sum_z
from uc_bridge.tl.variables import independent, independent_note, suspected_clusters, variable

COLUMNS = [
    "group", "reference", "method", "base_mean", "log2_fold_change", "se", "statistic", "p_value",
    "p_adjusted",
]  # fmt: skip

_REST = "rest"
_SCANPY_SLOTS = {
    "scores": "statistic",
    "logfoldchanges": "log2_fold_change",
    "pvals": "p_value",
    "pvals_adj": "p_adjusted",
}
# scanpy wants every gene in every group, and would draw a missing fold change as 1.
_UNTESTED = {"statistic": 0.0, "log2_fold_change": 0.0, "p_value": 1.0, "p_adjusted": 1.0}

_TAILS = {"median": 1 / 2, "tertiles": 1 / 3, "quartiles": 1 / 4}

_MOST_NUMBERED_GROUPS = 10
# With a larger share of the patients in several groups, the study is a paired one.
_MOST_IN_SEVERAL_GROUPS = 0.2

_COUNT_METHODS = ("deseq2", "edger", "voom")
_LINEAR_MODELS = ("limma", *_COUNT_METHODS)
METHODS = (*_LINEAR_MODELS, "welch", "mann-whitney", "kruskal-wallis")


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

    The column `derived_from`, and `attrs` of that name, mark the patients without holding their
    IDs. When rows of the table or one of its columns are used as a signature, `compare` and
    `benchmark` do not judge it on those patients. A bare list of its genes has no such mark.

    Examples
    --------
    >>> ucb.tl.differential(cohort, "responder", method="edger", covariates=["sex"])
    >>> ucb.tl.differential(cohort, "tmb", cut="tertiles", method="mann-whitney")
    """
    check_if_cohort(cohort)
    covariates = [covariates] if isinstance(covariates, str) else list(covariates)
    cohort = with_columns(cohort, covariates, strict=True)
    _check_options(cohort, method, covariates, named=group is not None or reference is not None)
    if shrink is not None and method != "deseq2":
        raise InputError("`shrink` is DESeq2's. Use method='deseq2', or leave it out.")
    counted = _sample_groups(cohort, groupby, cut, covariates)
    groups = _independent_groups(cohort, counted, covariates)
    notes = {"note": independent_note(counted.index, groups.index)}
    if method == "kruskal-wallis":
        found = _kruskal_wallis(_expression(cohort, groups, expressed_only), groups)
        found = found.assign(reference=_REST, method=method)
        table, tested = _result_table(found[found["highest"]]), groups.index
        by_group = found.assign(statistic=found["statistic"] * found["highest"])
    else:
        tables, tested = [], groups.index[:0]
        for name, other in _contrasts(groups, group, reference):
            inside = _contrast_membership(cohort, groups, name, other, covariates)
            tested = tested.union(inside.index)
            expression = _expression(
                cohort, inside, expressed_only, by_name=method in _LINEAR_MODELS
            )
            found = _test(cohort, expression, inside, method, covariates, shrink, jobs)
            notes["procedure"] = found.attrs.get("procedure", "")
            labels = {"group": name, "reference": other or _REST, "method": method}
            tables.append(_result_table(found, **labels))
        table = by_group = pd.concat(tables)
        if _is_paired(cohort, covariates):
            groups = groups[tested].cat.remove_unused_categories()
    if key is not None:
        _store_for_scanpy(cohort, by_group, groups, key=key)
    table = table.dropna(subset="p_value")
    if info(cohort).scale == "zscore" and method not in _COUNT_METHODS:
        table = table.rename(columns={"log2_fold_change": "z_difference"})
    origin = origin_of(cohort, cohort.obs_names.isin(tested))
    table = table.assign(derived_from=origin_column(origin, len(table)))
    table.attrs = {"patients": groups.value_counts(sort=False).to_dict(), "covariates": covariates}
    table.attrs["derived_from"] = origin
    if isinstance(groupby, str):
        table.attrs["groupby"] = groupby
    table.attrs |= {name: text for name, text in notes.items() if text}
    return table


def tertile_contrast(expression: pd.DataFrame, groupby: GroupBy) -> pd.DataFrame:
    """Mann-Whitney tests between the top and the bottom third, for values outside a cohort.

    Parameters
    ----------
    expression
        Samples by genes, unlogged.
    groupby
        The number to take thirds of: a Series indexed by sample, an array in the samples' order,
        or the name of a column of `expression`, which is then not tested.

    Returns
    -------
    A table laid out as that of `differential`. `log2_fold_change` is of the medians, with no
    pseudocount.
    """
    level = column_of(expression, groupby).astype(float)
    if isinstance(groupby, str):
        expression = expression.drop(columns=groupby)
    if (expression < 0).any(axis=None):
        raise InputError(
            "A ratio of medians needs unlogged values, and some of these are negative. "
            "For a cohort, use `ucb.tl.differential` with cut='tertiles'."
        )
    is_measured = expression.notna().any(axis=1).to_numpy()
    expression, ends = expression[is_measured], _extremes(level[is_measured], "tertiles")
    high, low = expression[ends == "high"], expression[ends == "low"]
    with np.errstate(divide="ignore"):
        change = np.log2(high.median() / low.median())
    labels = {"group": "high", "reference": "low", "method": "mann-whitney"}
    return _result_table(_mann_whitney(high, low), log2_fold_change=change, **labels)


def _check_options(cohort: AnnData, method: str, covariates: list[str], *, named: bool) -> None:
    if method not in METHODS:
        raise InputError(f"Unknown method '{method}'. Choose one of {some(METHODS)}.")
    if covariates and method not in _LINEAR_MODELS:
        raise InputError(
            f"{method} cannot adjust for covariates. Use one of {some(_LINEAR_MODELS)}."
        )
    if absent := [name for name in covariates if name not in cohort.obs]:
        raise InputError(f"`obs` lacks {some(absent)}. It has {some(cohort.obs, 12)}.")
    if named and method == "kruskal-wallis":
        raise InputError(
            "Kruskal-Wallis tests all groups at once. Leave out `group` and `reference`, "
            "or use 'mann-whitney'."
        )


def _expression(
    cohort: AnnData, groups: pd.Series, expressed_only: bool, *, by_name: bool = True
) -> pd.DataFrame:
    """The patients' values for the genes worth testing.

    Where genes affect each other, `by_name` keeps the file's order from changing a number. Without
    it the copy is quicker, and has the last group first, so that each group is a slice.
    """
    if (smallest := groups.value_counts().min()) < 2:
        raise InputError(
            f"A group of '{groups.name}' has one patient, and a test needs two. "
            "Merge that group with another, or leave it out."
        )
    groups = groups if by_name else groups.sort_values(ascending=False, kind="stable")
    x, rows = values(cohort), cohort.obs_names.get_indexer(groups.index)
    columns, record = np.arange(cohort.n_vars), info(cohort)
    if expressed_only and record.scale in SEQUENCING_SCALES and not record.panel:
        above = np.zeros(cohort.n_vars, dtype=np.min_scalar_type(len(rows)))
        for row in rows:
            above += x[row] > 1
        columns = columns[above >= smallest / 2]
    if by_name:
        columns = columns[cohort.var_names[columns].argsort()]
    chosen = np.empty((len(rows), len(columns)))
    for row, own in zip(rows, chosen, strict=True):
        x[row].take(columns, out=own, mode="clip")
    if not (keep := varies(chosen)).any():
        raise InputError("No gene is expressed and varies in these patients. Check the cohort.")
    chosen = chosen if keep.all() else chosen.compress(keep, axis=1)
    return pd.DataFrame(chosen, groups.index, cohort.var_names[columns[keep]], copy=False)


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
        test = welch if method == "welch" else _mann_whitney
        return test(expression.iloc[: inside.sum()], expression.iloc[inside.sum() :])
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


def _result_table(table: pd.DataFrame, **labels: object) -> pd.DataFrame:
    """The columns that all tests share, with the smallest p-value first."""
    table = table.assign(**labels).reindex(columns=COLUMNS).rename_axis("gene").sort_index()
    table.attrs = {}
    return table.iloc[np.lexsort((-table["statistic"].abs(), table["p_value"]))]


def welch(group: pd.DataFrame, reference: pd.DataFrame) -> pd.DataFrame:
    """Welch's t-test, and the difference of the means."""
    x1, x2 = group.to_numpy(dtype=float), reference.to_numpy(dtype=float)
    mean1, sd1 = moments(x1)
    mean2, sd2 = moments(x2)
    n1, n2 = known_counts(x1), known_counts(x2)
    with np.errstate(divide="ignore", invalid="ignore"):
        t, p = stats.ttest_ind_from_stats(mean1, sd1, n1, mean2, sd2, n2, equal_var=False)
        t = np.where(np.minimum(n1, n2) >= 2, t, np.nan)
        return _adjusted(t, p, group.columns).assign(
            base_mean=(n1 * mean1 + n2 * mean2) / (n1 + n2),
            log2_fold_change=mean1 - mean2,
            se=np.sqrt(sd1**2 / n1 + sd2**2 / n2),
        )


def _mann_whitney(group: pd.DataFrame, reference: pd.DataFrame) -> pd.DataFrame:
    """The rank-sum z, corrected for ties and continuity, and the difference of the medians."""
    x1, x2 = group.to_numpy(dtype=float), reference.to_numpy(dtype=float)
    z, p, change = rank_sum_z(x1, x2)
    totals = sum(np.sum(x, axis=0, where=~np.isnan(x)) for x in (x1, x2))
    counts = known_counts(x1) + known_counts(x2)
    mean = totals / np.where(counts, counts, np.nan)
    return _adjusted(z, p, group.columns).assign(base_mean=mean, log2_fold_change=change)


def _kruskal_wallis(expression: pd.DataFrame, groups: pd.Series) -> pd.DataFrame:
    """One test across all groups, repeated for each `group` with its median against the rest's.

    `highest` marks the group in which the gene has its highest mean rank.
    """
    members = {str(level): groups == level for level in groups.cat.categories}
    table = _kruskal_of_each_gene([expression[rows] for rows in members.values()])
    ranks = expression.rank()
    mean_ranks = pd.DataFrame({name: ranks[rows].mean() for name, rows in members.items()})
    best = mean_ranks.fillna(0).idxmax(axis="columns")
    return pd.concat(
        table.assign(
            group=name,
            highest=best == name,
            log2_fold_change=expression[rows].median() - expression[~rows].median(),
        )
        for name, rows in members.items()
    )


def _kruskal_of_each_gene(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """A gene is tested on its known values, if they vary and each group has two."""
    pooled = pd.concat(parts)
    testable = (pooled.max() > pooled.min()) & np.all([p.count() >= 2 for p in parts], axis=0)
    gaps = pooled.isna().any()
    blocks = [part.to_numpy(dtype=float) for part in parts]
    found = np.full((pooled.shape[1], 2), np.nan)
    if (whole := (testable & ~gaps).to_numpy()).any():
        found[whole] = np.column_stack(tuple(stats.kruskal(*(x[:, whole] for x in blocks))))
    for at in np.flatnonzero(testable & gaps):
        found[at] = tuple(stats.kruskal(*(x[~np.isnan(x[:, at]), at] for x in blocks)))
    return _adjusted(found[:, 0], found[:, 1], pooled.columns).assign(base_mean=pooled.mean())


def _adjusted(statistic: Floats, p: Floats, genes: pd.Index) -> pd.DataFrame:
    """A gene counts as tested if its statistic is finite. For two constant groups, t is not."""
    table = pd.DataFrame({"statistic": statistic, "p_value": p}, genes)[np.isfinite(statistic)]
    return table.assign(p_adjusted=stats.false_discovery_control(table["p_value"])).reindex(genes)


def _store_for_scanpy(cohort: AnnData, table: pd.DataFrame, groups: pd.Series, *, key: str) -> None:
    """Write `uns[key]`, and to `obs[key + "_group"]` the group of each sample that was tested.

    Of two groups, scanpy gets both: the reference has the same tests, with the signs reversed.
    """
    method, reference = table[["method", "reference"]].iloc[0]
    ranked = dict(list(table.groupby("group", sort=False)))
    if reference != _REST and len(ranked) == 1:
        negated = {name: -table[name] for name in ("statistic", "log2_fold_change")}
        ranked[reference] = table.assign(**negated)
        groups, reference = groups[groups.isin(list(ranked))].cat.remove_unused_categories(), _REST
    genes = cohort.var_names.sort_values()
    ranked = {
        name: ranked[name]
        .reindex(genes)
        .fillna(_UNTESTED)
        .sort_values("statistic", ascending=False, kind="stable")
        for name in groups.cat.categories
        if name in ranked
    }

    def record(columns: list[np.ndarray], kind: str) -> np.recarray:
        return np.rec.fromarrays(columns, dtype=[(name, kind) for name in ranked])

    cohort.obs[f"{key}_group"] = groups.reindex(cohort.obs_names)
    cohort.uns[key] = {
        "params": {
            "groupby": f"{key}_group",
            "reference": reference,
            "method": method,
            "use_raw": False,
            "corr_method": "benjamini-hochberg",
        },
        "names": record([rows.index.to_numpy() for rows in ranked.values()], "O"),
        **{
            slot: record([rows[column].to_numpy() for rows in ranked.values()], "f8")
            for slot, column in _SCANPY_SLOTS.items()
        },
    }


def _extremes(level: pd.Series, cut: str) -> pd.Series:
    """`low` or `high` for the values at either end, cut-offs included. The median itself is low."""
    if cut not in _TAILS:
        raise InputError(f"Unknown cut '{cut}'. Choose one of {some(_TAILS)}.")
    lower, upper = level.quantile([_TAILS[cut], 1 - _TAILS[cut]])
    low = level <= lower
    high = level > upper if cut == "median" else level >= upper
    if not high.any() or (low & high).any():
        raise InputError(
            f"'{level.name}' has no distinct {cut} in these samples. Give a continuous value, "
            "indexed by the same sample IDs."
        )
    ends = pd.Categorical.from_codes(np.select([low, high], [0, 1], -1), ["low", "high"])
    return pd.Series(ends, index=level.index, name=level.name)


def _is_paired(cohort: AnnData, covariates: list[str]) -> bool:
    """Whether a covariate is `patient`, or groups the samples exactly as `patient` does."""
    patient = pd.factorize(patients(cohort))[0]
    labels = [cohort.obs[name] for name in covariates]
    labels = [column for column in labels if is_declared_category(cohort, column)]
    return "patient" in covariates or (
        patient.max() + 1 < len(patient)
        and any((pd.factorize(column)[0] == patient).all() for column in labels)
    )


def _patients(cohort: AnnData, samples: pd.Index) -> pd.Series:
    return pd.Series(patients(cohort), cohort.obs_names)[samples]


def _sample_groups(
    cohort: AnnData, groupby: GroupBy, cut: str | None, covariates: list[str]
) -> pd.Series:
    """Each counted sample's group, as categories of text, in the order of sample names."""
    column = variable(cohort, groupby)
    usable = column.notna() & cohort.obs[covariates].notna().all(axis="columns")
    if (incomplete := column.notna() & ~usable).any():
        left_out = some(column.index[incomplete])
        warnings.warn(f"Left out {left_out}, which lack a covariate.", stacklevel=3)
    if _is_paired(cohort, covariates):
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
        column = _extremes(column, cut).dropna()
    elif is_number and column.nunique() > _MOST_NUMBERED_GROUPS:
        raise InputError(f"'{column.name}' is continuous. Give a `cut`, such as 'tertiles'.")
    patient_and_group = pd.MultiIndex.from_arrays([_patients(cohort, column.index), column])
    column = column[~patient_and_group.duplicated()]
    groups = (
        column.astype("category").cat.remove_unused_categories().cat.rename_categories(level_text)
    )
    if groups.nunique() < 2:
        raise InputError(
            f"The {len(groups)} patients with the data needed fall into fewer than two groups of "
            f"'{column.name}', so there is nothing to compare. Choose another column."
        )
    return groups


def _independent_groups(cohort: AnnData, groups: pd.Series, covariates: list[str]) -> pd.Series:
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


def _contrasts(groups: pd.Series, group: object, reference: object) -> list[tuple[str, str | None]]:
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


def _contrast_membership(
    cohort: AnnData, groups: pd.Series, name: str, other: str | None, covariates: list[str]
) -> pd.Series:
    """For each sample of a contrast, whether it is in the group `name`."""
    compared = groups if other is None else groups[groups.isin([name, other])]
    inside = (compared == name).rename(f"{name} against {other or _REST}")
    if not _is_paired(cohort, covariates):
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
