"""A trained model, its file, and the kinds of sample that it will not score."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from uc_bridge.cohort import Floats, info, values
from uc_bridge.errors import InputError, some
from uc_bridge.models.base import Method
from uc_bridge.models.state import stored_objects
from uc_bridge.pp import specimens
from uc_bridge.pp.origins import has_sample_digests
from uc_bridge.pp.scales import BURDEN_UNITS, PANEL, SEQUENCING_SCALES, TPM
from uc_bridge.pp.specimens import cancer_named
from uc_bridge.pp.units import GENOME_WIDE, MILLION
from uc_bridge.runtime.output import check_free
from uc_bridge.saved.file_format import NewerFormat, read_archive, write_archive
from uc_bridge.saved.formula import Formula, formula_of
from uc_bridge.saved.training import Calibration, Inputs, TrainingIds

Specimens = Mapping[str, Sequence[str]]
"""The values of `cancer`, `tissue` and `visit` that a model's training samples stated."""

# These are printed on the patient's page, so they quote nothing from the user's files.
OTHER_CANCER = "The sample is from a cancer that the model was not trained on."
NORMAL_TISSUE = "The sample is normal tissue, not tumour."
ON_TREATMENT = "The biopsy was taken after treatment began."
FEW_READS = "The RNA sample failed: it has too few reads."
FEW_GENES = "The RNA sample failed: too few genes were detected."
NOT_IN_UNIT = "The expression values cannot be in their declared unit."

# benchmarks/ready_model.py measures what thinning a library does to a probability.
MIN_READS = 1_000_000
_MIN_READS_PER_GENE = 5  # for a panel
_MIN_SHARE_OF_REFERENCE = 0.05
# The poorest of 696 tumours in six public studies has 14,980.
_MIN_DETECTED = 9_000
_FEW_VALUES, _MANY_VALUES = 5, 100
_LARGEST_LOG = 25
# With this many genes next to no row was dropped. Coding genes alone can hold a fifth of the TPM.
_EVERY_GENE = 50_000

PERFORMANCE_COLUMNS = ["metric", "estimate", "low", "high", "n", "protocol", "derived_here"]
_CHECK_PATIENTS = 6
_MOST_TERMS_PRINTED = 50
_UNCHECKED = (
    "Note: first saved in format version 1, where an edit that leaves the scores as they are can "
    "go unnoticed"
)


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """What `ucb.train` and `ucb.load_model` return, and `ucb.predict` takes.

    Attributes
    ----------
    name
        The method's name.
    method
        The fitted estimator.
    inputs
        The genes, unit and fields that it reads, and how those were spread in training.
    training_ids
        Salted hashes of the training IDs if `train` was asked to keep them, or else None.
    training
        The cohort's name, size and kinds of specimen, the target, the settings of validation, and
        versions.
    performance
        Cross-validated metrics of the method on the training cohort; empty if that was skipped.
    derived_from
        The cohorts that made it, where it is not judged: by name, or by digests that hold no ID.
    calibration
        The chance of response at each score, from held-out patients; or None.
    from_version_1
        True when it was first saved in format version 1, which has no checksum.
    """

    name: str
    method: Method
    inputs: Inputs
    training_ids: TrainingIds | None
    training: dict[str, Any]
    performance: pd.DataFrame
    derived_from: str | None = None
    calibration: Calibration | None = None
    from_version_1: bool = False

    @property
    def endpoint(self) -> str:
        """`response`, `os`, `pfs` or `dss`."""
        return self.method.endpoint

    @property
    def genes(self) -> list[str]:
        """The genes that it reads."""
        return list(self.inputs.genes)

    @property
    def unit(self) -> str | None:
        """The scale on which it reads them, or None if it reads none."""
        return self.inputs.scale if self.inputs.genes else None

    @property
    def threshold(self) -> float:
        """Scores above it are called responders, or high risk."""
        return self.method.threshold_

    @cached_property
    def formula(self) -> Formula | None:
        """Its coefficients, intercept and cut-off. None if its score is not a weighted sum."""
        return formula_of(self.method, self.inputs)

    @property
    def is_published(self) -> bool:
        """Whether it is one of those that `predict` takes by name."""
        return bool(self.training.get("published"))

    @property
    def specimens(self) -> Specimens:
        """The values of `cancer`, `tissue` and `visit` that its training samples stated."""
        return dict(self.training.get("specimens", {}))

    def is_named_after(self, cohort: AnnData) -> bool:
        """Whether a cohort has the name of the one that the model was trained on, or on part of.

        Parameters
        ----------
        cohort
            Any cohort.

        Returns
        -------
        False where the name is only the default one.
        """
        # Older files hold only the name of the part, which ends in brackets.
        whole = self.training.get("whole_cohort") or self.training["cohort"].partition("[")[0]
        name = info(cohort).part_of or info(cohort).name
        return bool(name == whole and name != "cohort")

    def declare(
        self, *, tmb: str | None = None, tnb: str | None = None, cancer: str | None = None
    ) -> Self:
        """State facts about the training patients that an older file does not record.

        Parameters
        ----------
        tmb, tnb
            The unit of that burden in training: `per-mb` or `count`.
        cancer
            Their cancer. A model that records none scores only urothelial cancer.

        Returns
        -------
        A copy, to score with or to `save`.
        """
        units = {name: unit for name, unit in (("tmb", tmb), ("tnb", tnb)) if unit is not None}
        for name, unit in units.items():
            if unit not in BURDEN_UNITS:
                raise InputError(f"Unknown unit {unit!r} for {name}. Give {some(BURDEN_UNITS)}.")
            if (recorded := self.inputs.field_units.get(name)) in BURDEN_UNITS.keys() - {unit}:
                raise InputError(f"The model records {name} as '{recorded}'. Leave {name} out.")
        specimens = dict(self.specimens)
        if cancer is not None:
            if (named := cancer_named(cancer)) is None:
                raise InputError(f"{cancer!r} names no cancer. Give one such as 'melanoma'.")
            specimens["cancer"] = [named]
        inputs = replace(self.inputs, field_units=self.inputs.field_units | units)
        return replace(self, inputs=inputs, training=self.training | {"specimens": specimens})

    @property
    def patient_values(self) -> str | None:
        """What it holds of single training patients, or None if it holds only summaries."""
        held = []
        if in_method := self._method_values():
            held.append(in_method)
        if self.training_ids is not None and self.training_ids.digests:
            held.append("hashes of sample and patient IDs, which anyone can recover by trying IDs")
        if has_sample_digests(self.derived_from):
            held.append("one-way digests that recognise the training samples, and hold no IDs")
        return "; ".join(held) or None

    def _method_values(self) -> str | None:
        held = (getattr(piece, "patient_values", None) for piece in stored_objects(self.method))
        return next(filter(None, held), None)

    def summary(self) -> str:
        """The model in plain words, as `print` shows it.

        Returns
        -------
        Lines on its training, inputs, threshold and validation, what it holds of patients, and
        its formula.
        """
        if (formula := self.formula) is None:
            by_hand = "none, since its score is not a weighted sum of a patient's values"
        elif len(formula.coefficients) > _MOST_TERMS_PRINTED:
            by_hand = (
                f"{formula.instructions()} For its {len(formula.coefficients):,} coefficients, run "
                "`uc-bridge formula MODEL` or `ucb.formula(model)`."
            )
        else:
            by_hand = str(formula)
        return f"{self._description()}\nFormula: {by_hand}"

    def _description(self) -> str:
        training, inputs = self.training, self.inputs
        reads = [f"{len(inputs.genes):,} genes as {inputs.scale}"] if inputs.genes else []
        called = "responder" if self.endpoint == "response" else "high risk"
        source = f"'{training['cohort']}'" + (" (simulated)" if training["simulated"] else "")
        headline = self.performance[self.performance["metric"].isin(["roc_auc", "c_index"])]
        validated = [
            f"{row['metric']} {row['estimate']:.2f} (95% interval {row['low']:.2f} to "
            f"{row['high']:.2f}), {row['protocol']}"
            + ("; optimistic, as the method was derived here" if row["derived_here"] else "")
            for row in headline.to_dict("records")
        ]
        lines = [
            f"{self.name} for {self.endpoint}, from {training['samples']} samples of {source}",
            *([f"Target: '{training['target']}'"] if training["target"] else []),
            f"Reads: {', '.join([*reads, *inputs.fields, *inputs.blocks]) or 'nothing'}",
            f"Call: {called} above {self.threshold:.4g}",
            f"Validation: {'; '.join(validated) or 'none'}",
            f"Patient-level values: {self.patient_values or 'none'}",
            *(f"Note: {note}" for note in (*self.method.notes_, *training["notes"])),
            *([_UNCHECKED] if self.from_version_1 else []),
        ]
        return "\n".join(lines)

    __repr__ = summary

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Write the model file.

        Parameters
        ----------
        path
            The file to write.
        overwrite
            Replace an existing file.

        Returns
        -------
        The path.
        """
        path = Path(path)
        check_free(path, overwrite=overwrite)
        contents = {each.name: getattr(self, each.name) for each in fields(self)} | {
            "patient_values": self.patient_values,
            "performance": self.performance.to_dict("records"),
            "check_scores": _check_scores(self),
        }
        write_archive(contents, path)
        return path


def load_model(path: str | os.PathLike[str]) -> Model:
    """Open a model file. That runs nothing from the file, and needs no R.

    A file that was edited or damaged is refused.

    Parameters
    ----------
    path
        A file from `ucb.train` or `Model.save`, of this or any earlier release.

    Returns
    -------
    The model.

    Examples
    --------
    >>> model = ucb.train(ucb.datasets.simulate(60, 100), "ridge", repeats=0)
    >>> ucb.load_model(model.save("ridge.ucb", overwrite=True)).endpoint
    'response'
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(
            f"There is no model file {path}. Make one with `uc-bridge train`, or give `predict` "
            "the name of a published model, such as risk8."
        )
    try:
        stored = read_archive(path)
        parts = (each.name for each in fields(Model) if each.name != "performance")
        performance = pd.DataFrame(stored["performance"], columns=PERFORMANCE_COLUMNS)
        model = Model(**{part: stored[part] for part in parts}, performance=performance)
        model._description()
        if stored["patient_values"] not in (model.patient_values, model._method_values()):
            raise ValueError("what it says of patient-level values was changed after it was saved")
        if not np.allclose(_check_scores(model), stored["check_scores"], 1e-7, 1e-9, True):
            raise ValueError("it no longer gives the scores that it gave when it was saved")
    except NewerFormat:
        raise
    except Exception as error:  # Damage can surface in zipfile, json, NumPy or any method.
        raise InputError(
            f"{path} is damaged, or is not a uc_bridge model ({error}). "
            "Copy it again, or make one with `uc-bridge train`."
        ) from error
    return model


def _check_scores(model: Model) -> Floats:
    return model.method.score_samples(model.inputs.made_up(_CHECK_PATIENTS))


# Samples that get no score


def specimens_of(training: AnnData) -> dict[str, list[str]]:
    facts = {"cancer": specimens.cancers, "tissue": specimens.tissues, "visit": specimens.visits}
    return {fact: sorted(read(training).dropna().unique()) for fact, read in facts.items()}


def obstacles(
    cohort: AnnData, trained_on: Specimens, *, reads_genes: bool, reference: AnnData | None = None
) -> pd.DataFrame:
    """Samples by reasons: whether each reason for giving no score holds.

    Each sample is judged alone, by fixed limits or against a reference. A cancer, tissue or visit
    that is not stated is no obstacle.
    """
    cancer = specimens.cancers(cohort)
    # A model that records no cancer is taken to be for the one that this package is about.
    known_cancers = trained_on.get("cancer") or [specimens.UROTHELIAL]
    found = {OTHER_CANCER: cancer.notna() & ~cancer.isin(known_cancers)}
    if specimens.NORMAL not in trained_on.get("tissue", ()):
        found[NORMAL_TISSUE] = specimens.tissues(cohort) == specimens.NORMAL
    if specimens.DURING not in trained_on.get("visit", ()):
        found[ON_TREATMENT] = specimens.visits(cohort) == specimens.DURING
    table = pd.DataFrame(found, index=cohort.obs_names)
    if reads_genes and cohort.n_vars:
        table[FEW_READS] = _has_few_reads(cohort, reference)
        table[FEW_GENES] = _has_few_genes(cohort) & ~table[FEW_READS]
        table[NOT_IN_UNIT] = _is_not_in_unit(cohort) & ~table[FEW_READS] & ~table[FEW_GENES]
    return table


def _totals(x: Floats) -> Floats:
    """As `nansum`, which would copy the whole matrix."""
    return np.asarray(x.sum(axis=1, where=~np.isnan(x)))


def _depths(cohort: AnnData) -> Floats:
    """Each library's reads, with those of genes that were dropped later. NaN where unknown."""
    if "counts" not in cohort.layers or info(cohort).scale not in ("log2-cpm", PANEL):
        return np.full(cohort.n_obs, np.nan)
    reads = _totals(values(cohort, "counts"))
    if cohort.n_vars >= GENOME_WIDE:
        return np.where(reads > 0, reads, np.nan)
    share = np.nansum(np.exp2(values(cohort)) - 1, axis=1) / MILLION
    return reads / np.where(share > 0, share, np.nan)


def _has_few_reads(cohort: AnnData, reference: AnnData | None) -> NDArray[np.bool_]:
    is_panel = info(cohort).scale == PANEL
    least = _MIN_READS_PER_GENE * cohort.n_vars if is_panel else MIN_READS
    if is_panel and reference is not None and info(reference).scale == PANEL:
        usual = pd.Series(_depths(reference)).median()
        least = np.fmax(least, _MIN_SHARE_OF_REFERENCE * usual)
    return _depths(cohort) < least


def _has_few_genes(cohort: AnnData) -> NDArray[np.bool_]:
    """Shows a failed sample where there are no counts to tell by."""
    x = values(cohort)
    measured = (~np.isnan(x)).sum(axis=1)
    if info(cohort).scale not in SEQUENCING_SCALES:
        is_flat = np.fmax.reduce(x, axis=1) == np.fmin.reduce(x, axis=1)
        return np.asarray(is_flat & (measured >= _MANY_VALUES))
    is_detected = x > 0
    detected = is_detected.sum(axis=1)
    # A subset of a good library's genes may also be mostly zero, but then some have small values.
    is_coarse = ~(is_detected & (x <= 1)).any(axis=1)
    is_shallow = np.where(measured >= GENOME_WIDE, detected < _MIN_DETECTED, is_coarse)
    is_shallow &= (measured >= _MANY_VALUES) & (detected < measured / 2)
    return np.asarray(is_shallow | ((detected == 0) & (measured >= _FEW_VALUES)))


def _is_not_in_unit(cohort: AnnData) -> NDArray[np.bool_]:
    """Import judges a table whole, so it can miss one sample that was pasted in from another."""
    x, scale = values(cohort), info(cohort).scale
    highest = np.fmax.reduce(x, axis=1)
    if scale in ("log2", "zscore"):
        return np.asarray(highest > 2 * _LARGEST_LOG)
    wrong = np.fmin.reduce(x, axis=1) < 0
    if scale in (TPM, "log2-fpkm"):
        was_logged = highest < np.log2(_LARGEST_LOG + 1)
        wrong |= was_logged & ((x > 0).sum(axis=1) >= _MANY_VALUES)
    if scale == TPM:
        totals = [np.nansum(np.exp2(np.minimum(sample, _LARGEST_LOG)) - 1) for sample in x]
        wrong |= np.array(totals) > 1.05 * MILLION
        is_whole = (~np.isnan(x)).sum(axis=1) >= _EVERY_GENE
        wrong |= is_whole & (np.array(totals) < MILLION / 2)  # As FPKM does.
    return np.asarray(wrong)
