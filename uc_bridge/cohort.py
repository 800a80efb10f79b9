"""The cohort contract: a plain AnnData, samples by genes, described in `uns["uc_bridge"]`."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike, NDArray

from uc_bridge.errors import InputError, some

Floats = NDArray[np.float64]

FORMAT_VERSION = 1
UNS_KEY = "uc_bridge"
UNITS = ("counts", "tpm", "fpkm", "log2-counts", "log2-tpm", "log2", "zscore")
# What X holds. `log2-panel-cpm` is depth-corrected within a panel, so it means nothing elsewhere.
SCALES = ("log2-cpm", "log2-panel-cpm", "log2-tpm", "log2-fpkm", "log2", "zscore")

DAYS_PER_MONTH = 365.25 / 12
SURVIVAL_ENDPOINTS = ("os", "pfs", "dss")
ENDPOINTS = ("response", *SURVIVAL_ENDPOINTS)
RECIST = ("CR", "PR", "SD", "PD")
OUTCOME_FIELDS = (
    "recist",
    "responder",
    *(f"{endpoint}_{part}" for endpoint in SURVIVAL_ENDPOINTS for part in ("months", "event")),
)
BURDEN_FIELDS = ("tmb", "tnb")
CLINICAL_FIELDS = ("pdl1_ic", "pdl1_tc", "ecog", "liver_mets", "stage", "sex", "age")
# These may hold bounds such as `<1`, and are checked when they are used: see `markers`.
MARKER_FIELDS = ("pdl1_cps", "pdl1_tps", "haemoglobin_g_dl", "bellmunt")
# A column of `obs` whose equal values mark samples that may be one patient's.
POSSIBLE_PATIENT = "possible_patient"
# A column of `obs` that names the public cohort, such as IMvigor210, that a patient is in.
PUBLIC_COHORT = "public_cohort"
# A column of `obs` by which a sample is known again after its genes or their scale have changed.
FINGERPRINT = "sample_fingerprint"
# Who a sample is from. These go wherever the sample goes, and are no method's input.
IDENTITY_FIELDS = ("patient", POSSIBLE_PATIENT, PUBLIC_COHORT, FINGERPRINT)
FIELDS = (*IDENTITY_FIELDS, *OUTCOME_FIELDS, *BURDEN_FIELDS, *CLINICAL_FIELDS, *MARKER_FIELDS)
_RANGES = {
    **dict.fromkeys(BURDEN_FIELDS, (np.inf, "It counts mutations, so it is never a logarithm")),
    **dict.fromkeys(("pdl1_ic", "pdl1_tc"), (3, "It holds the levels 0 to 3, not percentages")),
    "ecog": (4, "It runs from 0 to 4"),
    "liver_mets": (1, "It is 1 for yes and 0 for no"),
    "stage": (4, "It runs from 0 to 4"),
    "age": (120, "It is in years"),
}
_ROUNDING_MONTHS = 0.1
MEMBER_COLUMN = "cohort"
MERGED_BY = "merged by"
"""The key of `Info.sources` that names a merged cohort's correction."""
RELATIVE = "relative"
"""The unit of a burden that was scaled by its cohort's median."""
_CODES = {"sex": {"F": 0, "M": 1}, "recist": {name: at + 1 for at, name in enumerate(RECIST)}}


@dataclass(frozen=True)
class Info:
    """What a cohort records about itself."""

    name: str
    unit: str
    """The unit of the source table, one of `UNITS`."""
    scale: str
    """What `X` holds, one of `SCALES`."""
    panel: bool = False
    """True when the genes are too few to stand for the whole transcriptome."""
    pseudocount: float | None = None
    """What was added before the logarithm, for a source in a log unit."""
    default_lengths: bool = False
    """True when TPM comes from default gene lengths, and so differs from other TPM by gene."""
    simulated: bool = False
    part_of: str | None = None
    """For a subset that `compare` has named, the name of the whole cohort."""
    field_units: dict[str, str] = field(default_factory=dict)
    """`per-mb` or `count` for `tmb` and `tnb`, where known."""
    field_columns: dict[str, str] = field(default_factory=dict)
    """For each column of the clinical table that a field was read from, that field."""
    sources: dict[str, str] = field(default_factory=dict)
    """For each role, such as `expression`, the file's name and SHA-256."""
    log: tuple[str, ...] = ()
    """What was mapped, dropped, merged or renamed on the way in."""
    format_version: int = FORMAT_VERSION
    display_name: str | None = None
    """What reports call it, such as "Riaz 2017"."""

    @property
    def title(self) -> str:
        """Its display name, or else its name."""
        return self.display_name or self.name


def info(cohort: AnnData) -> Info:
    """Read a cohort's record.

    Parameters
    ----------
    cohort
        A cohort.

    Returns
    -------
    What `uns["uc_bridge"]` holds, as an `Info`.
    """
    if not is_cohort(cohort):
        raise InputError(
            "This is not a uc_bridge cohort: it does not record its expression unit. "
            "Make one with `uc-bridge import` or `ucb.io.read_cohort`."
        )
    stored = cohort.uns[UNS_KEY]
    if stored.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
        raise InputError(
            f"This cohort has format version {stored['format_version']}, and this uc_bridge reads "
            f"up to {FORMAT_VERSION}. Upgrade uc_bridge."
        )
    known = {f.name: _plain(stored[f.name]) for f in fields(Info) if f.name in stored}
    known["field_columns"] = dict(_flattened(known.get("field_columns") or {}))
    return Info(**{**known, "log": tuple(str(line) for line in stored.get("log", ()))})


def is_cohort(adata: AnnData) -> bool:
    """Whether an AnnData has a cohort's record.

    Parameters
    ----------
    adata
        Any AnnData.

    Returns
    -------
    True if `info` can read it.
    """
    return isinstance(adata, AnnData) and "scale" in adata.uns.get(UNS_KEY, {})


def _called(adata: AnnData) -> str:
    return f"Cohort '{info(adata).name}'" if is_cohort(adata) else "The AnnData"


def _flattened(entries: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """anndata's own writer stores the key `mut/Mb` as a group `mut` with the key `Mb`."""
    for key, value in entries.items():
        if isinstance(value, Mapping):
            yield from ((f"{key}/{rest}", name) for rest, name in _flattened(value))
        else:
            yield key, str(value)


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def set_info(cohort: AnnData, record: Info) -> None:
    """Store a cohort's record, in a form that survives `.h5ad`.

    Parameters
    ----------
    cohort
        A cohort.
    record
        What to write to `uns["uc_bridge"]`.
    """
    stored = {key: value for key, value in asdict(record).items() if value is not None}
    cohort.uns[UNS_KEY] = {**stored, "log": list(record.log)}


def with_obs(cohort: AnnData, obs: pd.DataFrame) -> AnnData:
    """The cohort with another `obs`. The matrices are shared, so do not write to them.

    Parameters
    ----------
    cohort
        It is not changed.
    obs
        A row for each of its samples.

    Returns
    -------
    A new AnnData.
    """
    slots = {name: dict(getattr(cohort, name)) for name in ("obsm", "varm", "obsp", "varp")}
    x = cohort.to_memory().X if cohort.isbacked else cohort.X
    return AnnData(
        x, obs, cohort.var.copy(), dict(cohort.uns), layers=layers(cohort), raw=cohort.raw, **slots
    )


def values(cohort: AnnData, layer: str | None = None) -> Floats:
    """Read `X` or a layer.

    Parameters
    ----------
    cohort
        A cohort.
    layer
        A layer's name, or None for `X`.

    Returns
    -------
    A dense float array, samples by genes. It may be the cohort's own, so do not write to it.
    """
    matrix = cohort.X if layer is None else cohort.layers[layer]
    matrix = matrix.to_memory() if hasattr(matrix, "to_memory") else matrix  # Sparse and backed.
    dense = matrix.toarray() if hasattr(matrix, "toarray") else matrix
    return np.asarray(dense, dtype=np.float64)


def layers(cohort: AnnData) -> dict[str, Any]:
    """The named layers. From version 0.14, anndata also lists `X` there, under None.

    Parameters
    ----------
    cohort
        A cohort.

    Returns
    -------
    Each matrix by its name.
    """
    return {name: matrix for name, matrix in cohort.layers.items() if name is not None}


def patients(cohort: AnnData) -> NDArray[np.str_]:
    """Each sample's patient. A sample with none recorded is a patient of its own.

    Parameters
    ----------
    cohort
        A cohort.

    Returns
    -------
    A name for each sample.
    """
    samples = cohort.obs_names.to_numpy(dtype=object)
    recorded = cohort.obs["patient"].to_numpy(dtype=object) if "patient" in cohort.obs else samples
    return np.where(pd.isna(recorded), samples, recorded).astype(str)


def count_patients(cohort: AnnData, among: ArrayLike | None = None) -> int:
    """Count patients, however many samples each has.

    Parameters
    ----------
    cohort
        A cohort.
    among
        True for each sample to count. By default all are.

    Returns
    -------
    The number of patients.
    """
    names = patients(cohort)
    return len(set(names if among is None else names[np.asarray(among, dtype=bool)]))


def one_per_patient(cohort: AnnData, among: ArrayLike | None = None) -> NDArray[np.intp]:
    """Choose one sample for each patient: the first by name, so that file order changes nothing.

    Parameters
    ----------
    cohort
        A cohort.
    among
        True for each sample that may be chosen. By default all may.

    Returns
    -------
    The positions of the chosen samples, in the order of their names.
    """
    rows = np.argsort(cohort.obs_names.to_numpy(dtype=str), kind="stable")
    if among is not None:
        rows = rows[np.asarray(among, dtype=bool)[rows]]
    return rows[~pd.Index(patients(cohort)[rows]).duplicated()]


def fold_groups(cohort: AnnData) -> NDArray[np.str_]:
    """The samples that no fold divides and that an interval treats as one cluster.

    They are a patient's samples, together with any that `obs["possible_patient"]` ties to them.

    Parameters
    ----------
    cohort
        A cohort.

    Returns
    -------
    For each sample, the first by name of the patients in its group.
    """
    names = patients(cohort)
    if POSSIBLE_PATIENT not in cohort.obs:
        return names
    return joined_labels(names, cohort.obs[POSSIBLE_PATIENT])


def joined_labels(names: ArrayLike, *labellings: ArrayLike) -> NDArray[np.str_]:
    """Join the groups that share a name, or a label in any of the labellings.

    Parameters
    ----------
    names
        A name for each sample.
    labellings
        Each has a label for every sample. A missing label joins nothing.

    Returns
    -------
    For each sample, the first in sort order of the names that are joined to its own.
    """
    distinct, group = np.unique(np.asarray(names, dtype=str), return_inverse=True)
    codes = [group, *(pd.factorize(np.asarray(labels, dtype=object))[0] for labels in labellings)]
    while True:
        before = group
        for code in codes:
            lowest = np.full(len(group), len(group))
            np.minimum.at(lowest, code[code >= 0], group[code >= 0])
            group = np.where(code >= 0, lowest[code], group)
        if np.array_equal(group, before):
            return distinct[group]


def numeric(cohort: AnnData, name: str) -> Floats:
    """Read a field as numbers.

    Parameters
    ----------
    cohort
        A cohort.
    name
        A column of `obs`. `sex` is 1 for M; `recist` is 1 (CR) to 4 (PD).

    Returns
    -------
    A float for each sample: NaN where missing, and for all if there is no such column.
    """
    if name not in cohort.obs:
        return np.full(cohort.n_obs, np.nan)
    numbers = column = cohort.obs[name]
    if codes := _CODES.get(name):
        numbers = column.astype(object).map(codes)
    elif not pd.api.types.is_numeric_dtype(column):
        numbers = pd.to_numeric(column.astype(object).where(column.notna()), errors="coerce")
    floats = numbers.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
    if (unread := ~pd.isna(column.array) & ~np.isfinite(floats)).any():
        is_flag = name in ("responder", "liver_mets") or name.endswith("_event")
        expected = (
            some(codes) if codes else "1 for yes and 0 for no" if is_flag else "finite numbers"
        )
        raise _field_error(cohort, name, column[unread], f"It must hold {expected}.")
    return floats


def _field_error(cohort: AnnData, name: str, offending: Any, rule: str) -> InputError:
    return InputError(
        f"{_called(cohort)}, column '{name}' holds {some(offending)}. {rule} "
        "Correct these values, or set them to missing."
    )


@dataclass(frozen=True)
class Outcome:
    """One endpoint, a value per sample, NaN where unknown."""

    event: Floats
    """1 for a responder, or for an observed event."""
    time: Floats | None = None
    """Months; None for response."""

    @property
    def known(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.event if self.time is None else self.event + self.time)

    def __getitem__(self, rows: Any) -> "Outcome":
        return Outcome(self.event[rows], None if self.time is None else self.time[rows])


def outcome(cohort: AnnData, endpoint: str) -> Outcome:
    """Read and check an outcome.

    Parameters
    ----------
    cohort
        A cohort.
    endpoint
        `response`, `os`, `pfs` or `dss`.

    Returns
    -------
    Each sample's event and, for survival, time.
    """
    if endpoint not in ENDPOINTS:
        raise InputError(f"Unknown endpoint '{endpoint}'. Choose one of {', '.join(ENDPOINTS)}.")
    name = "responder" if endpoint == "response" else f"{endpoint}_event"
    event = numeric(cohort, name)
    if (wrong := ~np.isnan(event) & ~np.isin(event, (0, 1))).any():
        raise _field_error(cohort, name, event[wrong], "It must hold 1 for yes and 0 for no.")
    if endpoint == "response":
        return Outcome(event)
    time = numeric(cohort, f"{endpoint}_months")
    if (time < 0).any():
        raise _field_error(cohort, f"{endpoint}_months", time[time < 0], "No time is negative.")
    return Outcome(event, tie_times(time))


def tie_times(time: ArrayLike) -> Floats:
    """Times that differ only by rounding error, made equal by the rule of R's `survival`.

    Parameters
    ----------
    time
        Times of follow-up.

    Returns
    -------
    A copy in which such times are equal.
    """
    tied = np.array(time, dtype=np.float64)
    known = np.isfinite(tied)
    distinct, place = np.unique(tied[known], return_inverse=True)
    if distinct.size:
        tolerance = np.sqrt(np.finfo(float).eps) * max(1.0, np.abs(distinct).mean())
        is_new = np.r_[True, np.diff(distinct) > tolerance]
        tied[known] = distinct[is_new][is_new.cumsum() - 1][place]
    return tied


def check_names(cohort: AnnData) -> None:
    """Refuse repeated sample IDs or gene names.

    Parameters
    ----------
    cohort
        A cohort.
    """
    for kind, names in (("sample IDs", cohort.obs_names), ("gene names", cohort.var_names)):
        if not names.is_unique:
            raise InputError(
                f"{_called(cohort)} repeats the {kind} {some(names[names.duplicated()])}. "
                "Merge or rename them."
            )


def check_format(cohort: AnnData) -> None:
    """Refuse what cannot be stored or opened as a cohort. `check` has the rules of analysis too.

    Parameters
    ----------
    cohort
        A cohort.
    """
    record = info(cohort)
    if record.unit not in UNITS or record.scale not in SCALES:
        raise InputError(
            f"Cohort '{record.name}' records unit '{record.unit}' and scale '{record.scale}', "
            f"which uc_bridge does not know. Import it again with one of {', '.join(UNITS)}."
        )
    check_names(cohort)
    if np.isinf(values(cohort)).any():
        raise InputError(
            f"Cohort '{record.name}' has infinite expression values, as from a logarithm of zero. "
            "Import the unlogged values instead."
        )
    for endpoint in ENDPOINTS:
        outcome(cohort, endpoint)
    for name in ("recist", *BURDEN_FIELDS, *CLINICAL_FIELDS):
        numeric(cohort, name)


def check(cohort: AnnData) -> None:
    """Refuse a cohort that breaks the contract, wherever it came from.

    Parameters
    ----------
    cohort
        A cohort.
    """
    check_format(cohort)
    for name, (most, rule) in _RANGES.items():
        numbers = numeric(cohort, name)
        if (wrong := (numbers < 0) | (numbers > most)).any():
            raise _field_error(cohort, name, numbers[wrong], f"{rule}.")
    # The members of a merged cohort may have followed one patient for different times.
    is_merged = MERGED_BY in info(cohort).sources and MEMBER_COLUMN in cohort.obs
    for _, obs in (
        cohort.obs.groupby(MEMBER_COLUMN, observed=True) if is_merged else [("", cohort.obs)]
    ):
        if clash := two_outcomes(obs):
            raise InputError(
                f"{_called(cohort)} gives one patient two outcomes: {clash}. Correct them, or "
                "leave one sample's outcomes missing. If these are different people, correct the "
                "column 'patient'."
            )


def check_if_cohort(adata: AnnData) -> None:
    """`check` for a cohort, and `check_names` for any other AnnData.

    Parameters
    ----------
    adata
        Any AnnData.
    """
    (check if is_cohort(adata) else check_names)(adata)


def two_outcomes(obs: pd.DataFrame) -> str | None:
    """Find the patients whose samples differ in a known outcome.

    Parameters
    ----------
    obs
        A row for each sample, with a cohort's fields.

    Returns
    -------
    Those patients and their outcomes in words, or None if there is none.
    """
    if "patient" not in obs:
        return None
    repeated = obs[obs["patient"].notna() & obs["patient"].duplicated(keep=False)]
    found: dict[str, str] = {}
    for name in (name for name in OUTCOME_FIELDS if name in repeated and len(repeated)):
        column = repeated[name].dropna()
        if is_time := name.endswith("_months"):
            column = column.astype(float)
        of_patient = column.groupby(repeated["patient"], observed=True)
        gaps = of_patient.max() - of_patient.min() if is_time else of_patient.nunique() - 1
        for patient in gaps.index[gaps > _ROUNDING_MONTHS]:
            own = of_patient.get_group(patient).sort_index()
            shown = own.round(1) if is_time else own
            listed = ", ".join(f"{value} in {sample}" for sample, value in shown.items())
            found.setdefault(str(patient), f"{patient} ({name}: {listed})")
    return some(sorted(found.values()), 10) if found else None


def check_within_life(cohort: AnnData, endpoint: str) -> None:
    """Refuse an endpoint that goes on after death. An analysis checks only the one that it uses.

    Parameters
    ----------
    cohort
        A cohort.
    endpoint
        Any endpoint. Only `pfs` and `dss` can fail.
    """
    if endpoint not in ("pfs", "dss"):
        return
    life, died = numeric(cohort, "os_months"), numeric(cohort, "os_event")
    # Overall survival may have been rounded down to whole months.
    if (beyond := (died == 1) & (numeric(cohort, f"{endpoint}_months") > life + 1)).any():
        raise InputError(
            f"{_called(cohort)} has '{endpoint}_months' beyond the time of death in 'os_months' "
            f"for {some(cohort.obs_names[beyond])}. Both are in months: correct the unit or these "
            "values."
        )
    if endpoint == "dss" and (alive := (numeric(cohort, "dss_event") == 1) & (died == 0)).any():
        raise InputError(
            f"{_called(cohort)}: {some(cohort.obs_names[alive])} died of the disease by "
            "'dss_event', and are alive by 'os_event'. In both, 1 is a death: correct them."
        )


def merged_by(cohort: AnnData) -> str | None:
    """How a cohort was merged.

    Parameters
    ----------
    cohort
        A cohort, merged or not.

    Returns
    -------
    The name of the correction, or None if it was not merged.
    """
    return info(cohort).sources.get(MERGED_BY)


def relative_fields(cohort: AnnData) -> tuple[str, ...]:
    """The burdens that a merge scaled by medians.

    Parameters
    ----------
    cohort
        A cohort, merged or not.

    Returns
    -------
    Their names.
    """
    return tuple(name for name, unit in info(cohort).field_units.items() if unit == RELATIVE)


def members(cohort: AnnData) -> pd.Series:
    """Where each sample came from.

    Parameters
    ----------
    cohort
        A cohort, merged or not.

    Returns
    -------
    For each sample, the name of its original cohort.
    """
    if merged_by(cohort) and MEMBER_COLUMN in cohort.obs:
        return cohort.obs[MEMBER_COLUMN].astype(str)
    return pd.Series(info(cohort).name, index=cohort.obs_names)


def library_sizes(cohort: AnnData) -> Floats:
    """Count each sample's reads. A merge keeps them in `obs`.

    Parameters
    ----------
    cohort
        A cohort, merged or not.

    Returns
    -------
    The reads in the cohort's genes, or NaN without counts.
    """
    if "counts" in cohort.layers:
        counts = values(cohort, "counts")
        return counts.sum(axis=1, where=~np.isnan(counts))
    return numeric(cohort, "library_size") if merged_by(cohort) else np.full(cohort.n_obs, np.nan)
