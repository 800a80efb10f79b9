"""Applying trained subtypes to another cohort or platform."""

from typing import Literal

import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import check, count_patients, info
from uc_bridge.errors import InputError
from uc_bridge.genes.matching import match_genes
from uc_bridge.pp.scales import shift_text, unit_of
from uc_bridge.r.adapters.pamr import PamFit
from uc_bridge.tl.subtypes.classifier import Subtypes, posteriors, train_pam
from uc_bridge.tl.subtypes.preparation import Preparation, standardised
from uc_bridge.tl.subtypes.slots import check_key, most_likely, store
from uc_bridge.tl.subtypes.training import MIN_GENES

MIN_PATIENTS_TO_SCALE = 20
_FEW_GENES_SHARE = 0.5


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
    """Centring removes a shift of platform. Quantiles remove one that keeps the genes in order."""
    if not subtypes.unit.is_of(cohort):
        return f"these are {unit_of(cohort)}"
    platform, ranked = subtypes.platform, subtypes.classifier.preparation.quantiles is not None
    if centred or not platform.differs(subtypes.unit.read(cohort, platform.genes), in_order=ranked):
        return None
    return shift_text(cohort, f"'{subtypes.cohort_name}'")


def _retrain(cohort: AnnData, subtypes: Subtypes, scaling: str) -> tuple[PamFit, pd.DataFrame]:
    if (n := count_patients(cohort)) < MIN_PATIENTS_TO_SCALE:
        raise InputError(
            f"{n} patients are too few to scale by themselves; that takes "
            f"{MIN_PATIENTS_TO_SCALE}. On the training platform, use scaling='frozen'."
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
