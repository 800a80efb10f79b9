"""What a results folder may hold of the cohort, so that the folder is safe to share."""

from dataclasses import replace

import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import (
    BURDEN_FIELDS,
    CLINICAL_FIELDS,
    FINGERPRINT,
    MARKER_FIELDS,
    MEMBER_COLUMN,
    OUTCOME_FIELDS,
    POSSIBLE_PATIENT,
    info,
    joined_labels,
    layers,
    merged_by,
    patients,
    set_info,
)
from uc_bridge.columns import mutated_gene, sources, with_columns
from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.evaluate.fitting import declared
from uc_bridge.evaluate.runs import with_fallbacks


def pseudonyms(result: Evaluation) -> dict[str, str]:
    """Numbers for the patients, whose IDs may be names or record numbers.

    Parameters
    ----------
    result
        A comparison.

    Returns
    -------
    A name for each ID, in the IDs' order so that folds stay the same. Nothing if every ID is part
    of its samples' IDs.
    """
    pairs = set(zip(patients(result.cohort), result.cohort.obs_names, strict=True))
    for table in (result.predictions, result.unjudged):
        pairs |= set(zip(table["patient"], table["sample"], strict=True))
    if all(patient in sample for patient, sample in pairs):
        return {}
    ids, name = sorted({patient for patient, _ in pairs}), info(result.cohort).name
    return {patient: f"{name}-patient-{at:05}" for at, patient in enumerate(ids, 1)}


def shared_cohort(result: Evaluation) -> AnnData:
    """The cohort's expression and fields, what else the run used, and the held-out scores.

    Parameters
    ----------
    result
        A comparison. Its cohort is not changed.

    Returns
    -------
    A cohort with `obsm["scores"]`: each method's held-out score, averaged over repeats. Its log
    says only which column gave each field.
    """
    cohort, given = result.cohort, result.run["parameters"]
    used = declared(cohort, [spec.needs for spec in with_fallbacks(result.specs)], outcomes=True)
    wanted = {*OUTCOME_FIELDS, *BURDEN_FIELDS, *CLINICAL_FIELDS, *MARKER_FIELDS, *used.fields}
    named = [*given["subset"], *given["holdout"], *filter(None, (given["by"], given["leave_out"]))]
    wanted |= {*named, *(source for name in named for source in sources(cohort, name))}
    cohort = with_columns(cohort, filter(mutated_gene, named))  # The calls themselves stay behind.
    if merged_by(cohort):
        wanted |= {MEMBER_COLUMN, FINGERPRINT}
    own = result.predictions[result.predictions["protocol"] != "external"]
    scores = own.groupby(["sample", "method"])["score"].mean().unstack().astype(float)
    shared = AnnData(
        cohort.X,
        obs=cohort.obs.loc[:, cohort.obs.columns.isin(wanted)].copy(),
        var=cohort.var.copy(),
        obsm={name: cohort.obsm[name] for name in used.blocks},
        layers=layers(cohort),
    )
    if "patient" in shared.obs and (names := pseudonyms(result)):
        shared.obs["patient"] = pd.Categorical([names[patient] for patient in patients(cohort)])
    if POSSIBLE_PATIENT in shared.obs:
        groups = joined_labels(cohort.obs_names, cohort.obs[POSSIBLE_PATIENT])
        shared.obs[POSSIBLE_PATIENT] = pd.Categorical(groups)
    shared.obsm["scores"] = scores.rename_axis(columns=None).reindex(cohort.obs_names)
    # The import's log quotes cells of other columns, and patients who are not in the cohort.
    record = info(cohort)
    read = {column: name for column, name in record.field_columns.items() if name in shared.obs}
    log = tuple(f"{name} was read from the column '{column}'." for column, name in read.items())
    set_info(shared, replace(record, field_columns=read, log=log))
    return shared
