"""The models that `predict` takes by name. They need no training and no outcomes."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import info
from uc_bridge.errors import InputError
from uc_bridge.genes.inputs import lacking_scale
from uc_bridge.models import ready
from uc_bridge.models.base import Method
from uc_bridge.models.logitda.fixed import LogitDA49
from uc_bridge.models.risk.published import WEIGHTS, Risk8
from uc_bridge.pp.scales import best_scale, unit_of
from uc_bridge.saved.alignment import require_enough
from uc_bridge.saved.inputs import Inputs
from uc_bridge.saved.model import PERFORMANCE_COLUMNS, Model
from uc_bridge.saved.training_ids import TrainingIds

Ready = tuple[Model, AnnData | None]
"""The model, and the reference that is still to scale the cohort."""


def _logitda49(cohort: AnnData, reference: AnnData | None, min_coverage: float) -> Ready:
    """It is defined on z-scores within a cohort, so some cohort always scales it."""
    home = cohort if reference is None else reference
    require_enough(home)
    method = LogitDA49(min_coverage=min_coverage).fit(home)
    genes = sorted(method.weights().index)
    inputs = Inputs.of_genes(genes, best_scale(home), "within-cohort").measured_on(home)
    used = np.isin(genes, method.reads().genes)
    inputs = replace(inputs, centre=np.where(used, inputs.centre, np.nan))
    return _model("logitda49", method, inputs), home


def _risk8(cohort: AnnData, reference: AnnData | None, min_coverage: float) -> Ready:
    """Only a reference can leave a gene out, so that no score depends on who is in the file."""
    if reason := lacking_scale(cohort, "log"):
        raise InputError(f"risk8 {reason}. Import '{info(cohort).name}' as counts or TPM.")
    unit = replace(unit_of(cohort), whole_panel=False)
    inputs = Inputs.of_genes(sorted(WEIGHTS), unit.scale, "levels").in_unit(unit)
    if reference is None:
        method = Risk8().as_published(inputs.made_up(1))
        if not method.published_cut_:
            method.notes_[-1] += "; for calls, give --reference, at whose median they split"
        if np.isnan(unit.read(cohort, inputs.genes)).any():
            method.notes_.append("risk8 leaves a gene out only if a --reference lacks it too.")
        return _model("risk8", method, inputs), None
    require_enough(reference)
    if not unit.is_of(reference):
        raise InputError(
            f"The cohort has {unit}, and the reference {unit_of(reference)}. "
            "Give a reference that was measured and imported as these patients were."
        )
    method = Risk8().as_published(reference)
    if not method.published_cut_:
        method.threshold_ = float(np.nanmedian(method.score_samples(reference)))
        method.notes_[-1] += "; calls split at the reference's median"
    return _model("risk8", method, inputs.measured_on(reference).in_unit(unit)), None


def _ucb_response(cohort: AnnData, reference: AnnData | None, min_coverage: float) -> Ready:
    """Levels do not carry between platforms, so genes are always z-scores within some cohort."""
    method, stored = ready.ready_method(), ready.frozen()
    genes, fields = method.reads().genes, method.fields_
    limits: dict[str, tuple[float, float]] = dict(zip(fields, stored["limits"], strict=True))
    inputs = replace(
        Inputs.of_genes(genes, "zscore", "within-cohort"),
        spread=np.ones(len(genes)),
        fields=dict(zip(fields, stored["typical"], strict=True)),
        field_limits=[(f, *pair) for f, pair in limits.items()],
        field_units={"tmb": "per-mb"},
        burden_medians={"tmb": stored["tmb_median"]},
        far_limit=stored["far_limit"],
        optional_genes=True,
        presumes_units=True,
    )
    model = _model(ready.NAME, method, inputs)
    model.training.update(samples=stored["patients"], response_rate=method.threshold_)
    return model, reference


def _model(name: str, method: Method, inputs: Inputs) -> Model:
    origin = method.derived_from
    training = {"cohort": origin, "samples": 0, "simulated": False, "target": None, "notes": ()}
    unmeasured = pd.DataFrame(columns=PERFORMANCE_COLUMNS)
    return Model(name, method, inputs, TrainingIds("", []), training, unmeasured, origin)


PUBLISHED: dict[str, Callable[[AnnData, AnnData | None, float], Ready]] = {
    "logitda49": _logitda49,
    "risk8": _risk8,
    ready.NAME: _ucb_response,
}
