"""`ucb-response`: the integrated model as fitted on IMvigor210, from its plain weights."""

import tomllib
from collections.abc import Collection
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import Floats, info
from uc_bridge.models.integrated import Integrated
from uc_bridge.models.programmes import Programmes
from uc_bridge.models.supplied import ModelScores, ModelSpec
from uc_bridge.pp.scales import TPM, has_scale, read_genes
from uc_bridge.pp.units import MILLION
from uc_bridge.stats.submodels import Submodels, subsets

NAME = "ucb-response"
ON_TPM = ("interferon-gamma", "CXCL9")
"""The programmes whose levels in log2 TPM carry from one study to another."""
# Rounding a table to two decimals of a logarithm moves its totals by less than this.
_ROUNDING = 0.005


@cache
def _shipped(name: str) -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath(name).read_text(encoding="utf-8"))


def frozen() -> dict[str, Any]:
    """The weights, as `benchmarks/ready_model.py` wrote them."""
    return _shipped("ucb_response.toml")


def tpm_scale() -> pd.DataFrame:
    """A row for each gene of the programmes `ON_TPM`. Its file explains the columns."""
    return pd.DataFrame.from_dict(_shipped("ucb_response_scale.toml"), orient="index")


def card() -> dict[str, Any]:
    """How it did in independent patients, as `benchmarks/model_card.py` wrote it."""
    return _shipped("ucb_response_card.toml")


def tests_of(inputs: Collection[str], *, on_tpm: bool) -> list[dict[str, Any]]:
    """The card's rows for exactly these inputs. Genes were tested only on the scale for TPM."""
    has_genes = not frozen()["genes"].keys().isdisjoint(inputs)
    rows = [row for row in card()["tests"] if set(row["inputs"]) == set(inputs)]
    return rows if on_tpm or not has_genes else []


def log2_tpm(cohort: AnnData) -> Floats:
    """The genes of `tpm_scale` as log2(TPM + 1) of the whole transcriptome, or NaN without it."""
    scale, record = tpm_scale(), info(cohort)
    genes = scale.index.tolist()
    if has_scale(cohort, TPM):
        x, factor = read_genes(cohort, genes, TPM), "from_default_lengths"
        if record.panel:
            totals = np.nansum(np.exp2(read_genes(cohort, list(cohort.var_names), TPM)) - 1, axis=1)
            x[totals > (1 - _ROUNDING) * MILLION] = np.nan  # It was rescaled over the panel.
        if not record.default_lengths:
            return x
    elif record.scale == "log2-cpm":
        x, factor = read_genes(cohort, genes, record.scale), "from_cpm"
    else:
        return np.full((cohort.n_obs, len(genes)), np.nan)
    return np.log2(np.maximum(np.exp2(x) - 1, 0) * scale[factor].to_numpy() + 1)


def on_z_scores() -> Integrated:
    """The model as it was trained."""
    means = frozen()["genes"].values()
    return _method(np.array([mean for genes in means for mean in genes.values()]), None)


def on_tpm() -> Integrated:
    """The same weights on `log2_tpm`. The programmes that are not `ON_TPM` are missing."""
    genes = tpm_scale().reindex([gene for genes in frozen()["genes"].values() for gene in genes])
    return _method(genes["mean"].to_numpy(), genes["divisor"].to_numpy())


def _method(centre: Floats, spread: Floats | None) -> Integrated:
    stored, method = frozen(), Integrated()
    members = {name: list(genes) for name, genes in stored["genes"].items()}
    method.programmes_ = Programmes(members, [], np.empty(0), False, centre, spread)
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
