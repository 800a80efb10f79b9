"""Subtypes in another cohort, by a classifier or by centroids, and their link to response."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import stats

from uc_bridge._docs import shared_parameters
from uc_bridge.categories import GroupBy, is_category
from uc_bridge.cohort import (
    BURDEN_FIELDS,
    check,
    check_if_cohort,
    count_patients,
    info,
    numeric,
    outcome,
)
from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.matching import MIN_COVERAGE, match_genes
from uc_bridge.genes.signatures import gene_matrix, lacking_genes
from uc_bridge.io.references import read_centroids
from uc_bridge.io.tables.table import Source
from uc_bridge.pp.scales import shift_text, unit_of
from uc_bridge.pp.visits import check_one_visit
from uc_bridge.r.adapters.pamr import PamFit
from uc_bridge.stats.groups import fisher_p_value
from uc_bridge.stats.intervals import effective_size, wilson
from uc_bridge.stats.multiplicity import holm
from uc_bridge.tl import subtypes
from uc_bridge.tl.regression import logistic
from uc_bridge.tl.subtypes import (
    MIN_GENES,
    MIN_KNOWN_SHARE,
    RESPONSIVE_CLASS,
    Preparation,
    Subtypes,
    check_key,
    most_likely,
    posteriors,
    standardised,
    store,
    train_pam,
)
from uc_bridge.tl.variables import (
    independent,
    independent_note,
    patient_groups,
    suspected_clusters,
    variable,
)

_MIN_PATIENTS_TO_SCALE = 20
_FEW_GENES_SHARE = 0.5

_MIN_GENES_TO_CORRELATE = 3


def transfer_subtypes(
    cohort: AnnData,
    subtypes: Subtypes,
    *,
    scaling: Literal["zscore", "median", "frozen"] = "zscore",
    key: str = "subtype",
) -> pd.DataFrame:
    """Assign samples to classes that were trained elsewhere.

    Parameters
    ----------
    cohort
        The samples to assign.
    subtypes
        From `train_subtypes`.
    scaling
        `zscore` standardises each cohort by itself and retrains PAM on the classifier's genes that
        both have. `median` only centres them, which suits one platform. Both assume a similar mix
        of tumours. `frozen` scores each sample alone with the training cohort's normalisation, so
        the platform and unit must be the same.
    key
        The name of the slots.

    Returns
    -------
    The posteriors, samples by classes. It writes:

    `obs[key]`, `obsm[key + "_posteriors"]`
        The most likely class, and the posteriors.
    `uns[key]`
        The classes, the genes used, the retrained classifier's cross-validated error, and notes.
    """
    check(cohort)
    check_key(cohort, key)
    if scaling not in ("zscore", "median", "frozen"):
        raise InputError(f"`scaling` is 'zscore', 'median' or 'frozen', not {scaling!r}.")
    if scaling != "zscore" and (why := _mismatch(cohort, subtypes, centred=scaling == "median")):
        raise InputError(
            f"The subtypes were trained on {subtypes.unit} and {why}, so "
            f"scaling='{scaling}' would misplace the samples. Use scaling='zscore'."
        )
    if scaling == "frozen":
        pam, shares = subtypes.pam, subtypes.classifier.posteriors(cohort)
        n_shared = len(pam.genes)
    else:
        pam, x = _retrain(cohort, subtypes, scaling)
        shares, n_shared = posteriors(pam, x).loc[cohort.obs_names], x.shape[1]
    notes = list(subtypes.notes)
    if n_shared < _FEW_GENES_SHARE * len(subtypes.genes):
        notes.append(
            f"only {n_shared} of the {len(subtypes.genes)} genes are shared: the cross-validated "
            f"error in '{subtypes.cohort_name}' is {pam.cv_error:.0%} with them, and "
            f"{subtypes.pam.cv_error:.0%} with all"
        )
    store(
        cohort,
        key,
        "posteriors",
        shares,
        most_likely(shares),
        trained_on=subtypes.cohort_name,
        genes=pam.genes,
        n_shared=n_shared,
        threshold=pam.threshold,
        cv_error=pam.cv_error,
        notes=notes,
        params={"scaling": scaling},
    )
    return shares


def _mismatch(cohort: AnnData, subtypes: Subtypes, *, centred: bool) -> str | None:
    """Why the cohort's values cannot be put on the training scale, or None.

    Centring removes any platform shift. Quantile normalisation removes only a shift that keeps the
    genes in the same order.
    """
    if not subtypes.unit.is_of(cohort):
        return f"these are {unit_of(cohort)}"
    platform, ranked = subtypes.platform, subtypes.classifier.preparation.quantiles is not None
    if centred or not platform.differs(subtypes.unit.read(cohort, platform.genes), in_order=ranked):
        return None
    return shift_text(cohort, f"'{subtypes.cohort_name}'")


def _retrain(cohort: AnnData, subtypes: Subtypes, scaling: str) -> tuple[PamFit, pd.DataFrame]:
    if (n := count_patients(cohort)) < _MIN_PATIENTS_TO_SCALE:
        raise InputError(
            f"{n} patients are too few to scale by themselves; that takes "
            f"{_MIN_PATIENTS_TO_SCALE}. On the training platform, use scaling='frozen'."
        )
    x = Preparation.learn(cohort)[1]
    shared = match_genes(subtypes.genes, x.columns[x.max() > x.min()])
    if len(shared) < min(MIN_GENES, len(subtypes.genes)):
        raise InputError(
            f"Cohort '{info(cohort).name}' measures {len(shared)} of the classifier's "
            f"{len(subtypes.genes)} genes, and retraining needs {MIN_GENES}. Train with "
            "`also_variable_in=[cohort]`, so that only shared genes are chosen."
        )
    x = x[list(shared.values())].set_axis(list(shared), axis=1)
    training = subtypes.expression[list(shared)]
    if scaling == "zscore":
        x, training = standardised(x), standardised(training)
    elif len(shared) == len(subtypes.genes):
        return subtypes.pam, x
    pam = train_pam(training, subtypes.clusters, subtypes.folds, subtypes.seed)
    if not pam.genes:
        raise InputError(
            f"The {len(shared)} shared genes do not tell the classes apart. Train with "
            "`also_variable_in=[cohort]`, so that only shared genes are chosen."
        )
    return pam, x


def assign_by_centroids(
    cohort: AnnData,
    centroids: Source,
    *,
    min_correlation: float = 0.2,
    min_coverage: float = MIN_COVERAGE,
    centre: bool | None = None,
    key: str = "centroid_class",
) -> pd.DataFrame:
    """Give each sample the class whose centroid it correlates with best (Pearson, on `X`).

    Parameters
    ----------
    cohort
        A cohort.
    centroids
        A file or DataFrame of genes by classes.
    min_correlation
        A sample whose best correlation is below this gets no class.
    min_coverage
        The least share of the centroids' genes that the cohort must have.
    centre
        Centre each gene on both sides. By default that is done if the centroids are centred
        already: their mean correlation is under 0.1. Otherwise each sample is assigned by itself,
        and z-scores are refused.
    key
        Names the slots written.

    Returns
    -------
    The correlations, samples by classes. Writes `obs[key]`, `obsm[key + "_correlations"]`,
    `uns[key]`, and `obs[key + "_separation"]`: the lead over the second class, divided by the lead
    over the median class.
    """
    check(cohort)
    subtypes.check_key(cohort, key)
    table = read_centroids(centroids)
    if lacking := lacking_genes(cohort, {"the centroids": table.index.tolist()}, min_coverage):
        raise InputError(f"Assignment {lacking}. Lower `min_coverage` to accept fewer.")
    shared = match_genes(sorted(table.index), cohort.var_names)
    if len(shared) < _MIN_GENES_TO_CORRELATE:
        raise InputError(
            f"A correlation needs {_MIN_GENES_TO_CORRELATE} genes, and {len(shared)} are shared."
        )
    n_listed, is_zscore = len(table), info(cohort).scale == "zscore"
    if is_zscore and not _is_centred(table) and not centre:
        raise InputError(
            f"Cohort '{info(cohort).name}' holds z-scores, and these centroids are expression "
            "levels. Classes from z-scores differ for a quarter of tumours or more. Import the "
            "counts or TPM."
        )
    if centre is None:
        centre = _is_centred(table)
    table = table.loc[list(shared)]
    x = pd.DataFrame(gene_matrix(cohort, list(shared.values())), cohort.obs_names, list(shared))
    if centre:
        table = table.sub(table.mean(axis=1), axis=0)
    if centre and not is_zscore:
        if (n := count_patients(cohort)) < _MIN_PATIENTS_TO_SCALE:
            raise InputError(
                f"These centroids are compared with centred genes, and {n} patients are "
                f"too few to centre; that takes {_MIN_PATIENTS_TO_SCALE}. Add patients, or pass "
                "`centre=False` if the centroids are expression levels."
            )
        x -= x.mean()
    usable = (x.count(axis=1) >= MIN_KNOWN_SHARE * len(shared)) & (x.max(axis=1) > x.min(axis=1))
    correlations = pd.DataFrame({name: x[usable].T.corrwith(table[name]) for name in table})
    correlations = correlations.reindex(cohort.obs_names).astype(float)

    ranked = np.sort(correlations.to_numpy(), axis=1)
    lead = pd.Series(ranked[:, -1] - ranked[:, -2], index=cohort.obs_names)
    separation = (lead / (ranked[:, -1] - np.median(ranked, axis=1))).mask(lead == 0, 0.0)
    cohort.obs[f"{key}_separation"] = separation.clip(upper=1)
    subtypes.store(
        cohort,
        key,
        "correlations",
        correlations,
        subtypes.most_likely(correlations).where(ranked[:, -1] >= min_correlation),
        genes=list(shared),
        coverage=len(shared) / n_listed,
        params={"min_correlation": min_correlation, "centre": centre},
    )
    return correlations


def _is_centred(table: pd.DataFrame) -> bool:
    """Centroids of expression levels are correlated, and those of centred genes are not."""
    return bool(table.corr().to_numpy()[np.triu_indices(table.shape[1], 1)].mean() < 0.1)


@shared_parameters
def subtype_response(cohort: AnnData, *, groupby: GroupBy = "subtype") -> pd.DataFrame:
    """Response by class, among patients with a known class and response.

    Parameters
    ----------
    {cohort_by_patient}
    {groupby}

    Returns
    -------
    A row per class: `n`, `responders`, `rate` with its 95% Wilson interval (`low`, `high`), and
    against all other classes the `odds_ratio`, Fisher's two-sided `p_value` and Holm's
    `p_adjusted`. `attrs["p_value"]` is Fisher's test of all classes together, simulated beyond six.
    Writes no slot.
    """
    check_if_cohort(cohort)
    responder = _responders(cohort)
    groups = patient_groups(cohort, groupby, responder.notna())
    counts = _counts(responder, groups)
    table = pd.DataFrame({"n": counts.sum(axis=1), "responders": counts[:, 0]})
    table.index = pd.CategoricalIndex(groups.cat.categories, dtype=groups.dtype, name=groups.name)
    table["rate"] = table["responders"] / table["n"]
    sizes = table["n"]
    if (clusters := suspected_clusters(cohort, groups.index)) is not None:
        sizes = pd.Series(clusters, groups.index).groupby(groups, observed=True).agg(effective_size)
    limits = [wilson(rate, size) for rate, size in zip(table["rate"], sizes, strict=True)]
    table["low"], table["high"] = np.transpose(limits)
    table["odds_ratio"] = [test.statistic for test in _against_the_rest(counts)]
    tested = independent(cohort, groups.index)
    counts = _counts(responder, groups[tested])
    table["p_value"] = [test.pvalue for test in _against_the_rest(counts)]
    # With two classes, both rows are one test.
    p_values = table["p_value"].to_numpy()
    table["p_adjusted"] = p_values if len(table) == 2 else holm(p_values)
    table.attrs = {"p_value": fisher_p_value(counts)}
    if note := independent_note(groups.index, tested):
        table.attrs["note"] = f"The intervals take suspected repeats for copies. {note}"
    return table


def _counts(responder: pd.Series, groups: pd.Series) -> np.ndarray:
    """For each class, its responders and its other patients."""
    own = responder[groups.index].groupby(groups, observed=False)
    return np.column_stack([own.sum(), own.size() - own.sum()]).astype(int)


def _against_the_rest(counts: np.ndarray) -> list[Any]:
    return [stats.fisher_exact([row, counts.sum(axis=0) - row]) for row in counts]


@shared_parameters
def subtype_logistic(
    cohort: AnnData,
    *,
    subtype: object = RESPONSIVE_CLASS,
    groupby: GroupBy = "subtype",
    covariates: Sequence[str] = ("pdl1_tc", "pdl1_ic", "tmb"),
    firth: bool | None = None,
) -> pd.DataFrame:
    """`logistic` of response on the covariates and on one class against all others.

    Parameters
    ----------
    cohort
        A cohort. Patients who lack a covariate are left out.
    subtype
        The class.
    {groupby}
    covariates
        Columns of `obs`. `tmb` and `tnb` enter as log10(value + 1).
    firth
        As for `logistic`.

    Returns
    -------
    A row for the intercept and each term: `coefficient`, `se`, `z`, `p_value`, `odds_ratio` with
    its 95% interval (`low`, `high`), and `n`. `attrs["firth"]` says whether they are corrected.
    Writes no slot.
    """
    check_if_cohort(cohort)
    terms = pd.DataFrame(index=cohort.obs_names)
    for name in [covariates] if isinstance(covariates, str) else covariates:
        if name in cohort.obs and name != "sex" and is_category(cohort, cohort.obs[name]):
            terms[name] = variable(cohort, name)
            continue
        if np.isnan(column := numeric(cohort, name)).all():
            raise InputError(f"The cohort has no '{name}'. Leave it out of `covariates`.")
        if name in BURDEN_FIELDS:
            terms[f"log10({name} + 1)"] = np.log10(column + 1)
        else:
            terms[name] = column
    groups = patient_groups(
        cohort, groupby, _responders(cohort).notna() & terms.notna().all(axis=1)
    )
    if subtype not in set(groups):
        raise InputError(
            f"No patient is in {subtype!r}; the classes are {some(groups.cat.categories, 10)}. "
            "Name one of them as `subtype`."
        )
    terms[f"{groups.name}: {subtype}"] = (groups == subtype).astype(float)
    model = logistic(cohort, [column for _, column in terms.items()], firth=firth)
    table = pd.concat([model.intercept.to_frame().T, model.table]).rename_axis("term")
    table = table.assign(z=table["coefficient"] / table["se"], n=model.n)
    table.attrs = {"firth": model.firth}
    if model.note:
        table.attrs["note"] = model.note
    return table[["coefficient", "se", "z", "p_value", "odds_ratio", "low", "high", "n"]]


def _responders(cohort: AnnData) -> pd.Series:
    responder = pd.Series(outcome(cohort, "response").event, index=cohort.obs_names)
    if responder.nunique() < 2:
        raise InputError(
            "The cohort needs both responders and non-responders. Import it with its clinical "
            f"table, and {option('mapping', {'responder': 'COLUMN'})} if need be."
        )
    check_one_visit(cohort, responder.notna().to_numpy())
    return responder
