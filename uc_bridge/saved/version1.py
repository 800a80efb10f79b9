"""Model files of format version 1, which have no checksum of their content."""

from dataclasses import replace
from typing import Any

import numpy as np

from uc_bridge.models.integrated import Integrated
from uc_bridge.models.storing import BY_CLASS, pieces
from uc_bridge.pp.scales import Platform
from uc_bridge.saved.inputs import FAR_Z, Inputs, Limits
from uc_bridge.stats.submodels import Submodels, subsets

_KEYS = {"name", "training", "derived_from", "patient_values", "performance", "inputs", "method"}
_KEYS |= {"training_ids", "check_scores"}
_RISK8_CUT_OFF = 1.54
_FIXED_THRESHOLDS = {"gsp": [0.5], "logitda49": [0.5], "omc": [-2.0], "primus": [0.0, 0.5]}
_AT_RESPONSE_RATE = ("clinical", "integrated", "lasso", "random-genes", "ridge")
# Of log2(burden + 1), where the file has only the median. IMvigor210's is about 1.
_BURDEN_SPREAD = 1.5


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
    """A cut-off that was searched for on the training patients leaves no other trace."""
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
    for piece in pieces(method):
        tail = "_" if piece is method else ""
        if fields := getattr(piece, f"fields{tail}", None):
            centre, spread = (getattr(piece, part + tail, []) for part in ("centre", "spread"))
            for name, *pair in zip(fields[::-1], centre[::-1], spread[::-1], strict=False):
                moments.setdefault(name, (pair[0], pair[1]))
    return [(name, c - FAR_Z * s, c + FAR_Z * s) for name, (c, s) in moments.items()]
