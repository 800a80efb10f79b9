"""Assigning subtypes, such as the consensus classes, and relating them to response."""

import warnings
from collections.abc import Sequence
from itertools import compress
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import stats

from uc_bridge._docs import shared_parameters
from uc_bridge.categories import GroupBy, is_category
from uc_bridge.cohort import (
    BURDEN_FIELDS,
    Floats,
    check,
    check_if_cohort,
    count_patients,
    info,
    numeric,
    outcome,
)
from uc_bridge.columns import with_columns
from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.matching import MIN_COVERAGE, match_genes
from uc_bridge.genes.signatures import gene_matrix, lacking_levels
from uc_bridge.io.references import consensus_centroids, read_centroids
from uc_bridge.io.tables.table import Source
from uc_bridge.pp import specimens
from uc_bridge.pp.scales import shift_text, unit_of, varies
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
MIN_CORRELATION = 0.2
CLOSE_CALL = 0.2
"""Reports call a class uncertain below this separation. The authors set no such limit."""


class ConsensusClass(NamedTuple):
    title: str
    colour: str
    typically: str
    """What Kamoun et al. found in tumours of the class."""


CONSENSUS_KEY = "consensus"
CONSENSUS_CLASSES = {
    "LumP": ConsensusClass("luminal papillary", "#009E73", "FGFR3 alterations, few immune cells"),
    "LumNS": ConsensusClass("luminal non-specified", "#56B4E9", "PPARG activity, fibroblasts"),
    "LumU": ConsensusClass("luminal unstable", "#0072B2", "many mutations, an active cell cycle"),
    "Stroma-rich": ConsensusClass("stroma-rich", "#E69F00", "smooth muscle, fibroblasts, B cells"),
    "Ba/Sq": ConsensusClass("basal/squamous", "#D55E00", "EGFR activity, CD8 T and NK cells"),
    "NE-like": ConsensusClass("neuroendocrine-like", "#CC79A7", "loss of both TP53 and RB1"),
}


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


def consensus_subtypes(
    cohort: AnnData,
    *,
    min_correlation: float = MIN_CORRELATION,
    min_coverage: float = MIN_COVERAGE,
    key: str = CONSENSUS_KEY,
) -> pd.DataFrame:
    """Give each tumour its consensus class of muscle-invasive bladder cancer (Kamoun et al. 2020).

    The class is the centroid that the sample's `X` correlates with best, as in the authors' R
    package consensusMIBC. Each sample is classified by itself, so one is enough.

    Parameters
    ----------
    cohort
        A cohort of expression levels. z-scores and centred genes are refused. Samples that are
        recorded as another cancer, or as normal tissue, get no class.
    min_correlation
        A sample whose best correlation is below this gets no class.
    min_coverage
        The least share of the 857 genes that the cohort must have.
    key
        Names the slots written.

    Returns
    -------
    A row for each sample: its `class`, its `correlation` with that class, its `separation`, and its
    correlation with each of `LumP`, `LumNS`, `LumU`, `Stroma-rich`, `Ba/Sq` and `NE-like`.
    Separation is 0 for a tumour halfway between two classes, and 1 for one that is typical of its
    class. Writes these to `obs[key]`, `obs[key + "_correlation"]`, `obs[key + "_separation"]` and
    `obsm[key + "_correlations"]`, and the genes used to `uns[key]`.
    """
    check(cohort)
    subtypes.check_key(cohort, key)
    if not (is_eligible := is_urothelial_tumour(cohort)).any():
        raise InputError(
            f"The consensus classes are for bladder tumours, and cohort '{info(cohort).name}' is "
            f"recorded as {some(_other_tissue(cohort))}. If that is wrong, import it again with "
            f"{option('cancer', specimens.UROTHELIAL)} or a corrected clinical table."
        )
    if not is_eligible.all():
        warnings.warn(
            f"{(~is_eligible).sum():,} of {cohort.n_obs:,} samples get no consensus class, because "
            f"they are recorded as {some(_other_tissue(cohort).dropna())}.",
            stacklevel=2,
        )
    centroids = consensus_centroids()
    correlations = _correlations(cohort, centroids, min_coverage, centre=False)
    correlations.loc[~is_eligible] = np.nan
    _store_classes(cohort, key, correlations, min_correlation)
    cohort.obs[f"{key}_correlation"] = correlations.max(axis=1)
    cohort.obs[f"{key}_separation"] = cohort.obs[f"{key}_separation"].where(cohort.obs[key].notna())
    cohort.uns[f"{key}_colors"] = [each.colour for each in CONSENSUS_CLASSES.values()]
    calls = cohort.obs[[key, f"{key}_correlation", f"{key}_separation"]]
    return calls.set_axis(["class", "correlation", "separation"], axis=1).join(correlations)


def is_urothelial_tumour(cohort: AnnData) -> pd.Series:
    """For each sample, True unless it is recorded as normal tissue or as another cancer."""
    return _other_tissue(cohort).isna()


def _other_tissue(cohort: AnnData) -> pd.Series:
    cancer = specimens.cancers(cohort)
    is_normal = specimens.tissues(cohort) == specimens.NORMAL
    return cancer.where(cancer != specimens.UROTHELIAL).where(~is_normal, "normal tissue")


def assign_by_centroids(
    cohort: AnnData,
    centroids: Source,
    *,
    min_correlation: float = MIN_CORRELATION,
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
    centre = _is_centred(table) if centre is None else centre
    correlations = _correlations(cohort, table, min_coverage, centre=centre)
    _store_classes(cohort, key, correlations, min_correlation)
    return correlations


def _correlations(
    cohort: AnnData, centroids: pd.DataFrame, min_coverage: float, *, centre: bool
) -> pd.DataFrame:
    """Samples by classes. `attrs` has the `genes` used, their `coverage`, and `centre`."""
    name, needs_levels = info(cohort).name, not centre and not _is_centred(centroids)
    if needs_levels and (reason := lacking_levels(cohort, in_x=True)):
        raise InputError(
            f"Cohort '{name}': assignment by these centroids {reason}. Classes from z-scores or "
            "centred genes differ for a quarter of tumours or more. Import the counts, TPM or "
            "array intensities."
        )
    shared = match_genes(sorted(centroids.index), cohort.var_names)
    x = gene_matrix(cohort, list(shared.values()))
    is_measured = ~np.isnan(x).all(axis=0)
    x, genes = x[:, is_measured], list(compress(shared, np.ravel(is_measured)))
    if len(genes) < max(min_coverage * len(centroids), _MIN_GENES_TO_CORRELATE):
        raise InputError(
            f"Assignment needs {min_coverage:.0%} of the {len(centroids)} genes of the centroids, "
            f"and at least {_MIN_GENES_TO_CORRELATE}. Cohort '{name}' has {len(genes)}. Use "
            f"genome-wide expression under gene symbols, or lower {option('min_coverage')}."
        )
    table = centroids.loc[genes].to_numpy()
    if centre:
        table = table - table.mean(axis=1, keepdims=True)
    if centre and info(cohort).scale != "zscore":
        if (n := count_patients(cohort)) < _MIN_PATIENTS_TO_SCALE:
            raise InputError(
                f"These centroids are compared with centred genes, and {n} patients are "
                f"too few to centre; that takes {_MIN_PATIENTS_TO_SCALE}. Add patients, or pass "
                f"{option('centre', False)} if the centroids are expression levels."
            )
        x -= np.nanmean(x, axis=0)
    correlations = pd.DataFrame(_pearson(x, table), cohort.obs_names, list(centroids))
    correlations.attrs = {"genes": genes, "coverage": len(genes) / len(centroids), "centre": centre}
    return correlations


def _pearson(x: Floats, centroids: Floats) -> Floats:
    """Each row's correlation with each centroid, over the genes that the row has."""
    known = ~np.isnan(x)
    usable = (known.mean(axis=1) >= MIN_KNOWN_SHARE) & varies(x.T)
    x, known = x[usable], known[usable].astype(float)
    x = np.nan_to_num(x - np.nanmean(x, axis=1, keepdims=True))
    centroids = centroids - centroids.mean(axis=0)
    squares = known @ centroids**2 - (known @ centroids) ** 2 / known.sum(axis=1, keepdims=True)
    correlations = np.full((len(usable), centroids.shape[1]), np.nan)
    correlations[usable] = x @ centroids / np.sqrt((x**2).sum(axis=1, keepdims=True) * squares)
    return correlations


def _store_classes(
    cohort: AnnData, key: str, correlations: pd.DataFrame, min_correlation: float
) -> None:
    record, correlations.attrs = correlations.attrs, {}
    ranked = np.sort(correlations.to_numpy(), axis=1)
    lead = pd.Series(ranked[:, -1] - ranked[:, -2], index=cohort.obs_names)
    separation = (lead / (ranked[:, -1] - np.median(ranked, axis=1))).mask(lead == 0, 0.0)
    subtypes.store(
        cohort,
        key,
        "correlations",
        correlations,
        subtypes.most_likely(correlations).where(ranked[:, -1] >= min_correlation),
        genes=record["genes"],
        coverage=record["coverage"],
        params={"min_correlation": min_correlation, "centre": record["centre"]},
    )
    cohort.obs[f"{key}_separation"] = separation.clip(upper=1)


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
        Columns of `obs`, or names such as `FGFR3_mutated`. `tmb` and `tnb` enter as
        log10(value + 1).
    firth
        As for `logistic`.

    Returns
    -------
    A row for the intercept and each term: `coefficient`, `se`, `z`, `p_value`, `odds_ratio` with
    its 95% interval (`low`, `high`), and `n`. `attrs["firth"]` says whether they are corrected.
    Writes no slot.
    """
    check_if_cohort(cohort)
    names = [covariates] if isinstance(covariates, str) else list(covariates)
    cohort = with_columns(cohort, names, strict=True)
    terms = pd.DataFrame(index=cohort.obs_names)
    for name in names:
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
