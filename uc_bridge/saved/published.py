"""The published models, made ready for one cohort. They need no training and no outcomes."""

from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import info
from uc_bridge.errors import InputError
from uc_bridge.models import registry
from uc_bridge.models.base import Method
from uc_bridge.models.logitda.fixed import LogitDA49
from uc_bridge.models.risk.published import Risk8
from uc_bridge.saved.alignment import own_scaling_note, require_enough, shared_scale
from uc_bridge.saved.freezing import inputs_of, shares
from uc_bridge.saved.inputs import TPM
from uc_bridge.saved.model import PERFORMANCE_COLUMNS, Model
from uc_bridge.saved.training_ids import TrainingIds

PUBLISHED = ("logitda49", "risk8")


def published(name: str, cohort: AnnData, reference: AnnData | None, min_coverage: float) -> Model:
    """The model on the scale of `reference`, or else of `cohort`."""
    spec, home = registry.get(name), cohort if reference is None else reference
    for each in (cohort, home):
        if reason := spec.needs.lacking(each, min_coverage):
            raise InputError(
                f"{name} cannot score with '{info(each).name}': it {reason}. "
                "Import expression levels that have its genes."
            )
    if name == "logitda49" or reference is not None:
        require_enough(home)
    with_tpm = name == "logitda49" and shared_scale(cohort, home) == TPM
    if name == "risk8" and info(cohort).scale != info(home).scale:
        raise InputError(
            f"The reference has {info(home).scale} values, and the cohort {info(cohort).scale}. "
            "Give a reference that was measured and imported as these patients were."
        )
    layers = {"tpm": home.layers["tpm"]} if with_tpm and "tpm" in home.layers else {}
    home = AnnData(home.X, home.obs[[]], home.var[[]], dict(home.uns), layers=layers)
    method: Method
    if name == "logitda49":
        method = LogitDA49(min_coverage=min_coverage).fit(home)
        method.notes_ += [own_scaling_note(cohort)] if reference is None else []
    else:
        method = _risk8(home, has_reference=reference is not None)
    used = inputs_of(method, spec.needs, home, home)
    genes = sorted(spec.needs.gene_lists[name])
    centre, spread = (
        pd.Series(each, used.genes).reindex(genes).to_numpy() for each in (used.centre, used.spread)
    )
    inputs = replace(used, genes=genes, centre=centre, spread=spread, shares=shares(genes, {}, {}))
    if name == "risk8" and reference is None:
        # With no patients to compare with, contributions are the terms of the formula.
        inputs = replace(inputs, centre=centre * 0, spread=spread * np.nan, usual_limit=np.nan)
    training = {"cohort": spec.derived_from, "samples": 0, "simulated": False, "target": None}
    return Model(
        name,
        method,
        inputs,
        TrainingIds("", []),
        training | {"notes": []},
        pd.DataFrame(columns=PERFORMANCE_COLUMNS),
        spec.derived_from,
    )


def _risk8(home: AnnData, *, has_reference: bool) -> Risk8:
    method = Risk8().as_published(home)
    if not method.published_cut_ and has_reference:
        method.threshold_ = float(np.nanmedian(method.score_samples(home)))
        method.notes_[-1] += "; calls split at the reference's median"
    elif not method.published_cut_:
        method.notes_[-1] += "; there are no calls, unless --reference gives a median to split at"
    return method
