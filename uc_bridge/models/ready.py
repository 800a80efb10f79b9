"""`ucb-response`: the integrated model as fitted on IMvigor210, from its plain weights."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from uc_bridge.models.integrated import Integrated
from uc_bridge.models.programmes import Programmes
from uc_bridge.models.supplied import ModelScores, ModelSpec
from uc_bridge.stats.submodels import Submodels, subsets

NAME, FILE = "ucb-response", "ucb_response.toml"


@cache
def frozen() -> dict[str, Any]:
    """What `benchmarks/ready_model.py` wrote."""
    return tomllib.loads(files(__package__).joinpath(FILE).read_text(encoding="utf-8"))


def ready_method() -> Integrated:
    """It reads genes as z-scores."""
    stored, method = frozen(), Integrated()
    members = {name: list(genes) for name, genes in stored["genes"].items()}
    centre = np.array([mean for genes in stored["genes"].values() for mean in genes.values()])
    method.programmes_ = Programmes(members, [], np.empty(0), False, centre)
    method.fields_ = stored["inputs"][len(members) :]
    method.centre_, method.spread_ = np.array(stored["mean"]), np.array(stored["deviation"])
    method.top_ic_, method.median_, method.notes_ = stored["top_ic"], stored["median"], []
    method.threshold_ = stored["responders"] / stored["patients"]
    used = subsets(len(method.names))
    weights = np.zeros(used.shape)
    weights[0] = np.nan
    for row, columns in zip(weights[1:], used[1:], strict=True):
        row[columns] = stored["weights"][" + ".join(np.array(method.names)[columns[1:]])]
    method.keep(Submodels(weights, np.array(stored["information"])))
    return method


METHODS = [
    ModelSpec(
        NAME,
        ModelScores(NAME, "response", frozen()["responders"] / frozen()["patients"], True),
        "The integrated model, frozen from IMvigor210. It uses whichever inputs a patient has",
        cost="instant",
        derived_from="imvigor210",
        unsavable="it is trained already, and `predict` takes it by name",
        model=NAME,
        key=NAME,
        clinical=tuple(frozen()["inputs"][len(frozen()["genes"]) :]),
    )
]
