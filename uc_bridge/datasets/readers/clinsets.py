"""The cohorts of bhklab/ClinSets: SummarizedExperiments of log2(value + 0.001), read without R."""

import inspect
import json
import warnings
from importlib import metadata
from pathlib import Path

import numpy as np
import pandas as pd

from uc_bridge.cohort import DAYS_PER_MONTH
from uc_bridge.datasets.catalogue import Dataset, Supply
from uc_bridge.datasets.readers import Parts, column_name
from uc_bridge.errors import InputError, is_out_of_memory, some
from uc_bridge.io.clinical.readings import READINGS
from uc_bridge.runtime import cache
from uc_bridge.runtime.fingerprints import fingerprint
from uc_bridge.runtime.output import sha256

_PSEUDOCOUNT = 0.001
_ROUNDING = 1e-9
# Their column `response` is never a default: it mixes RECIST with progression-free survival.
_OUTCOME_COLUMNS = {
    "os": {"os_months": "survival_time_os", "os_event": "event_occurred_os"},
    "pfs": {"pfs_months": "survival_time_pfs", "pfs_event": "event_occurred_pfs"},
}


def read_clinsets(dataset: Dataset, supply: Supply) -> Parts:
    """One study, joined from the files into which it was split by sex, treatment or biopsy site."""
    experiments = [read_experiment(supply.exact(dataset, role)) for role in dataset.files]
    logs = pd.concat([values for values, _ in experiments], axis=1)
    samples = pd.concat([described.astype(object) for _, described in experiments])
    if (has_gaps := logs.isna().any(axis=1)).any():
        supply.log.append(
            f"Dropped {has_gaps.sum()} genes that lack values: {some(logs.index[has_gaps])}."
        )
        logs = logs[~has_gaps]
    if days := dataset.days_per_month:
        times = ["survival_time_os", "survival_time_pfs"]
        samples[times] = samples[times].astype(float) * days / DAYS_PER_MONTH
        supply.log.append(f"The source's months have {days:g} days. They are calendar months here.")
    clinical, mapping = _clinical(dataset, samples)
    is_logged = dataset.unit in ("log2", "log2-tpm")
    values = logs if is_logged else _unlogged(logs)
    return Parts(values, clinical, None, dataset.unit, mapping, known_genes=list(values.index))


def read_experiment(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A file's values, genes by samples, and its table of samples."""
    # Decoding takes most of the time that a cohort needs, and outlasts upgrades of uc_bridge.
    key = fingerprint(sha256(path), inspect.getsource(_decode), metadata.version("rdata"))
    if (decoded := cache.load("decoded", key)) is None:
        cache.save("decoded", key, decoded := _decode(path))
    genes, ids, numbers, columns = decoded
    values = np.frombuffer(numbers).reshape(len(genes), len(ids))
    return pd.DataFrame(values, pd.Index(genes, name="gene"), ids), pd.DataFrame(columns, ids)


def _decode(path: Path) -> tuple[list[str], list[str], bytes, dict[str, list[object]]]:
    """The genes, samples, values and clinical columns, as plain types. No R code is run."""
    import rdata  # It loads xarray, which nothing else needs.

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of each S4 class, which it gives as plain slots.
            (experiment,) = rdata.read_rda(path, default_encoding="utf-8").values()
        (assay,) = experiment.assays.data.listData.values()
        columns = {
            str(name): json.loads(pd.Series(cells).to_json(orient="values", double_precision=15))
            for name, cells in experiment.colData.listData.items()
        }
        genes, ids = (list(map(str, x)) for x in (experiment.NAMES, experiment.colData.rownames))
        return genes, ids, np.asarray(assay, dtype=float).tobytes(), columns
    except Exception as error:  # rdata raises many kinds for a file that is not what it should be
        if is_out_of_memory(error):
            raise
        raise InputError(
            f"Cannot read {path} as a SummarizedExperiment ({error}). Try `uc-bridge import`, "
            "which reads it through R."
        ) from error


def _unlogged(logs: pd.DataFrame) -> pd.DataFrame:
    amounts = 2**logs - _PSEUDOCOUNT
    return amounts.where(amounts > _ROUNDING, 0.0)


def _clinical(dataset: Dataset, samples: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
    """The columns that the catalogue names, and the field that each gives."""
    wanted = {name: name for name in ("sex", "age") if name in samples.dropna(axis=1, how="all")}
    if dataset.is_recist:
        wanted["recist"] = "recist"
    for endpoint, usual in _OUTCOME_COLUMNS.items():
        if endpoint in dataset.outcomes:
            wanted |= usual
    # An entry that reads a column as something else, such as a censoring flag, overrules.
    wanted = {
        name: given for name, given in wanted.items() if given not in dataset.columns.values()
    }
    wanted |= dataset.columns

    clinical, mapping = pd.DataFrame({"sample": samples.index}, samples.index), {"sample": "sample"}
    for name, given in wanted.items():
        if not given:
            continue
        cells = samples[column_name(samples.columns, given, dataset.title)]
        if name in READINGS:
            clinical[given], mapping[name] = cells, given
        else:
            clinical[name] = cells
    if dataset.patient_pattern:
        clinical["patient"] = samples.index.str.extract(dataset.patient_pattern, expand=False)
    if dataset.responder_pattern:
        label = mapping["responder"]
        clinical[label] = clinical[label].str.match(dataset.responder_pattern)
    if months := dataset.benefit_months:
        mapping["responder"] = label = f"benefit_at_{months}_months"
        clinical[label] = _has_benefit(samples, months)
    return clinical.reset_index(drop=True), mapping


def _has_benefit(samples: pd.DataFrame, months: int) -> pd.Series:
    """Whether free of progression for that long. Unknown for a patient who was censored sooner."""
    time, event = (samples[name].astype("Float64") for name in _OUTCOME_COLUMNS["pfs"].values())
    return (time >= months).where(((time >= months) | (event == 1)).fillna(False))
