"""The model file: a zip of `model.json` and numbered `.npy` arrays, in each format version."""

import hashlib
import io
import json
import math
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uc_bridge.errors import InputError
from uc_bridge.genes.signatures import GeneList, Signature
from uc_bridge.models.base import Method
from uc_bridge.models.integrated import Integrated
from uc_bridge.models.registry import registry
from uc_bridge.models.state import BY_CLASS, BY_NAME, LEAF, TreeEnsemble, stored, stored_objects
from uc_bridge.pp.immune import ImmuneSet
from uc_bridge.pp.quantiles import Quantiles
from uc_bridge.pp.scales import Platform
from uc_bridge.r.adapters.pamr import PamFit
from uc_bridge.runtime.output import staged
from uc_bridge.saved.training import FAR_Z, Calibration, Inputs, Limits, TrainingIds
from uc_bridge.stats.ridge import Submodels, subsets
from uc_bridge.tl.signatures import SignatureScore
from uc_bridge.tl.subtypes import Preparation, SubtypeClassifier

__all__ = ["BY_CLASS", "BY_NAME"]

_OUTSIDE_MODELS = {
    "calibration": Calibration,
    "centroids": PamFit,
    "gene-list": GeneList,
    "immune-set": ImmuneSet,
    "inputs": Inputs,
    "platform": Platform,
    "quantiles": Quantiles,
    "signature-definition": Signature,
    "signature-score": SignatureScore,
    "subtype-classifier": SubtypeClassifier,
    "subtype-preparation": Preparation,
    "training-ids": TrainingIds,
}
for _name, _class in _OUTSIDE_MODELS.items():
    stored(_name)(_class)
registry()  # It imports every module of `models`.


_NUMERIC_TYPES = "biuf"

# For checking and upgrading files of version 1.
_KEYS = {"name", "training", "derived_from", "patient_values", "performance", "inputs", "method"}

_RISK8_CUT_OFF = 1.54
_FIXED_THRESHOLDS = {"gsp": [0.5], "logitda49": [0.5], "omc": [-2.0], "primus": [0.0, 0.5]}
_AT_RESPONSE_RATE = ("clinical", "integrated", "lasso", "random-genes", "ridge")
# Of log2(burden + 1), where the file has only the median. IMvigor210's is about 1.
_BURDEN_SPREAD = 1.5

FORMAT = "uc_bridge model"
FORMAT_VERSION = 2
_INDEX = "model.json"
_MAX_BYTES = 2**30


def encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """The value as JSON. Its arrays are added to `arrays`, and named by position."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"number": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in _NUMERIC_TYPES:
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, list | range | np.ndarray | pd.Index):
        return [encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": encode(list(value), arrays)}
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"table": _each(value, encode, arrays)}
    if (kind := BY_CLASS.get(type(value))) is None:
        raise InputError(
            f"A model file holds plain data of known kinds, so a {type(value).__name__} cannot be "
            "saved. Train a built-in method or a signature, or mark your own `Method` with "
            "`ucb.models.stored`. `compare` takes any estimator."
        )
    parts = {part: getattr(value, part) for part in kind.parts if hasattr(value, part)}
    stored = {"kind": kind.name, "parts": _each(parts, encode, arrays)}
    if isinstance(value, Method):
        stored["parameters"] = _each(value.get_params(deep=False), encode, arrays)
    return stored


def decode(stored: Any, arrays: list[np.ndarray]) -> Any:
    """The value again. It builds only what the table of kinds lists."""
    match stored:
        case list():
            return [decode(item, arrays) for item in stored]
        case {"number": "nan" | "inf" | "-inf" as text}:
            return float(text)
        case {"array": int(at)} if arrays[at].dtype.kind in _NUMERIC_TYPES:
            return arrays[at]
        case {"tuple": list(items)}:
            return tuple(decode(items, arrays))
        case {"table": dict(entries)}:
            return _each(entries, decode, arrays)
        case {"kind": str(name), "parts": dict(parts)}:
            parameters = _each(stored.get("parameters", {}), decode, arrays)
            return _build(name, parameters, _each(parts, decode, arrays))
        case dict():
            raise ValueError("it has an entry of no known form")
    return stored


def _each(
    entries: dict[str, Any], convert: Callable[..., Any], arrays: list[np.ndarray]
) -> dict[str, Any]:
    return {key: convert(value, arrays) for key, value in entries.items()}


def _build(name: str, parameters: dict[str, Any], parts: dict[str, Any]) -> Any:
    if (kind := BY_NAME.get(name)) is None:
        raise ValueError(
            f"it holds the unknown kind {name!r}, from a newer uc_bridge or from a class of your "
            "own that is not imported"
        )
    # A part that was added later has a default, which a class shows as an attribute.
    required = {part for part in kind.parts if not hasattr(kind.cls, part)}
    # A method that is another's parameter is unfitted, and has no parts.
    is_unfitted = not parts and issubclass(kind.cls, Method)
    if not (required <= set(parts) <= set(kind.parts) or is_unfitted):
        raise ValueError(f"its {name!r} has the wrong parts")
    if issubclass(kind.cls, Method):
        method = kind.cls(**{kind.renamed.get(key, key): each for key, each in parameters.items()})
        for part, value in parts.items():
            setattr(method, part, value)
        return method
    built = kind.cls(**parts)
    if isinstance(built, TreeEnsemble):
        splits = np.flatnonzero(built.left != LEAF)
        if (np.minimum(built.left[splits], built.right[splits]) <= splits).any():
            raise ValueError("one of its trees has a loop")
    return built


_KEYS |= {"training_ids", "check_scores"}


def upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    """The contents as version 2 has them, unless one part contradicts another."""
    method, training = stored["method"], stored["training"]
    if set(stored) != _KEYS:
        raise ValueError("it does not have the parts of format version 1")
    if not _threshold_fits(method, training["samples"]):
        raise ValueError(f"its threshold, {method.threshold_:g}, was changed after it was saved")
    for row in stored["performance"]:
        outside = row["estimate"] < row["low"] - 1e-9 or row["estimate"] > row["high"] + 1e-9
        if outside and row["metric"] in ("roc_auc", "c_index"):
            raise ValueError(f"its {row['metric']} was changed after it was saved")
    if isinstance(method, Integrated):
        method.keep(_mean_filling(method))
    inputs: Inputs = stored["inputs"]
    platform = Platform(inputs.genes, inputs.centre, inputs.spread, training["samples"])
    inputs = replace(
        inputs,
        default_lengths=bool(training.get("default_lengths")),
        whole_panel=bool(training.get("whole_panel")),
        platform=platform.expressed(inputs.scale),
        field_limits=_field_limits(method, inputs),
    )
    return stored | {"inputs": inputs, "calibration": None, "from_version_1": True}


def _mean_filling(method: Integrated) -> Submodels:
    """It had one fit, which needed every programme and gave an absent field the training mean."""
    used = subsets(len(method.weights_))
    weights = np.r_[method.intercept_, method.weights_] * used
    weights[~used[:, : len(method.programmes_.members) + 1].all(axis=1)] = np.nan
    return Submodels(weights, np.empty(0))


def _threshold_fits(method: Any, samples: int) -> bool:
    """Whether the threshold is one that this kind of method could have made.

    One that was searched for on the training patients cannot be checked, and always passes.
    """
    kind, threshold = BY_CLASS[type(method)].name, method.threshold_
    if method.endpoint != "response":
        allowed = [method.median_, _RISK8_CUT_OFF] if kind == "risk8" else [method.median_]
    elif kind in ("logitda", "signature-ridge"):
        allowed = [method.classifier_.threshold]
    elif kind in _AT_RESPONSE_RATE and method.weights_.size:
        allowed = [responders / samples for responders in range(samples + 1)]
    else:
        allowed = _FIXED_THRESHOLDS.get(kind, [threshold])
    return bool(np.isclose(threshold, allowed, rtol=1e-12, atol=0, equal_nan=True).any())


def _field_limits(method: Any, inputs: Inputs) -> list[Limits]:
    """From the means and deviations by which the method scales its fields, which come last."""
    moments = {name: (np.log2(m + 1), _BURDEN_SPREAD) for name, m in inputs.burden_medians.items()}
    for piece in stored_objects(method):
        tail = "_" if piece is method else ""
        if fields := getattr(piece, f"fields{tail}", None):
            centre, spread = (getattr(piece, part + tail, []) for part in ("centre", "spread"))
            for name, *pair in zip(fields[::-1], centre[::-1], spread[::-1], strict=False):
                moments.setdefault(name, (pair[0], pair[1]))
    return [(name, c - FAR_Z * s, c + FAR_Z * s) for name, (c, s) in moments.items()]


def write_archive(contents: dict[str, Any], path: Path) -> None:
    arrays: list[np.ndarray] = []
    encoded = {name: encode(value, arrays) for name, value in contents.items()}
    index: dict[str, Any] = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "arrays": len(arrays),
    }
    index |= {"model": encoded}
    index["sha256"] = _checksum(index, arrays)
    with staged(path) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(_INDEX, json.dumps(index, indent=1, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(f"arrays/{number}.npy", "w") as member:
                np.save(member, array, allow_pickle=False)


def read_archive(path: Path) -> dict[str, Any]:
    """The contents. Damage surfaces as whatever zipfile, json or NumPy raise."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MAX_BYTES:
            raise ValueError("it unpacks to more than 1 GB")
        index = json.loads(archive.read(_INDEX)) if _INDEX in archive.namelist() else {}
        if index.get("format") != FORMAT:
            raise ValueError("it is a zip file of something else")
        if index["format_version"] > FORMAT_VERSION:
            raise NewerFormat(
                f"{path} has model format version {index['format_version']}, and this uc_bridge "
                f"reads up to {FORMAT_VERSION}. Upgrade uc_bridge."
            )
        arrays = [
            np.lib.format.read_array(
                io.BytesIO(archive.read(f"arrays/{number}.npy")), allow_pickle=False
            )
            for number in range(index["arrays"])
        ]
    contents = {name: decode(value, arrays) for name, value in index["model"].items()}
    checksum = index.pop("sha256", None)
    is_version_1 = index["format_version"] == 1 and checksum is None
    if not is_version_1 and checksum != _checksum(index, arrays):
        raise ValueError("its content was changed after it was saved: the checksum differs")
    return upgraded(contents) if is_version_1 else contents


def _checksum(index: dict[str, Any], arrays: list[np.ndarray]) -> str:
    """A hash of all the content, which indentation and compression do not change."""
    shapes = [[array.dtype.str, array.shape] for array in arrays]
    digest = hashlib.sha256(json.dumps([index, shapes]).encode())
    for array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()


class NewerFormat(InputError):
    """A sound file that this release is too old to read."""
