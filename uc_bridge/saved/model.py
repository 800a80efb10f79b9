"""A trained model: the fitted method, and what is needed to use it on other patients."""

import os
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import Floats, info
from uc_bridge.errors import InputError, some
from uc_bridge.models.base import Method
from uc_bridge.pp.scales import BURDEN_UNITS
from uc_bridge.pp.specimens import cancer_named
from uc_bridge.runtime.output import check_free
from uc_bridge.saved.archive import NewerFormat, read_archive, write_archive
from uc_bridge.saved.calibration import Calibration
from uc_bridge.saved.eligibility import Specimens
from uc_bridge.saved.inputs import Inputs
from uc_bridge.saved.kinds import pieces
from uc_bridge.saved.training_ids import TrainingIds

PERFORMANCE_COLUMNS = ["metric", "estimate", "low", "high", "n", "protocol", "derived_here"]
_CHECK_PATIENTS = 6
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
        The cohort on which a published method was derived.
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
        return whole == (info(cohort).part_of or info(cohort).name) != "cohort"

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
        has_ids = self.training_ids is not None and self.training_ids.digests
        ids = "hashes of sample and patient IDs, which anyone can recover by trying IDs"
        return "; ".join(filter(None, [self._method_values(), ids if has_ids else None])) or None

    def _method_values(self) -> str | None:
        held = (getattr(piece, "patient_values", None) for piece in pieces(self.method))
        return next(filter(None, held), None)

    def summary(self) -> str:
        """The model in plain words, as `print` shows it.

        Returns
        -------
        Lines on its training, inputs, threshold and validation, and what it holds of patients.
        """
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
        contents = vars(self) | {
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
        model.summary()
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
