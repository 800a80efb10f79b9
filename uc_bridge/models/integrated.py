"""A small ridge model on fixed gene programmes and clinical fields, and `ucb-response`, its fit."""

import tomllib
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy.special import expit
from scipy.stats import rankdata

from uc_bridge._docs import shared_parameters
from uc_bridge.cohort import ENDPOINTS, Floats, info, numeric, outcome
from uc_bridge.errors import InputError
from uc_bridge.genes.matching import match_genes
from uc_bridge.genes.signatures import gene_columns, known_genes, signatures
from uc_bridge.models.base import Method, Needs, Reads, View
from uc_bridge.models.features import field_matrix, usable_genes, varying_fields
from uc_bridge.models.registry import MethodSpec
from uc_bridge.models.state import Linear, stored
from uc_bridge.models.supplied import SavedModel
from uc_bridge.pp.scales import TPM, has_scale, moments, read_genes
from uc_bridge.pp.units import MILLION
from uc_bridge.stats.folds import INNER_FOLDS, cohort_folds
from uc_bridge.stats.ridge import Submodels, subsets

_MIN_BACKGROUND = 50
# The genes of a programme are correlated, so half of them are enough to score it.
_MIN_SHARE = 0.5
# Each background gene is kept at several quantiles, because its level varies between samples.
# Its median alone would bias the ranks in a panel of mostly high or mostly low genes.
_QUANTILES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])

# Each is in both of the Hallmark sets E2F targets and G2M checkpoint.
_PROLIFERATION = "AURKA AURKB CCNB2 CDC20 CDK1 ESPL1 KIF4A MAD2L1 MCM2 MKI67 PLK1 TOP2A"
PROGRAMMES = {
    "interferon-gamma": [gene for gene in signatures()["ifny"].genes if gene != "CXCL9"],
    "CXCL9": ["CXCL9"],
    "fibroblast-tgf-beta": signatures()["pan-f-tbrs"].genes,
    "proliferation": _PROLIFERATION.split(),
}
FIELDS = ("tmb", "pdl1_ic", "ecog", "liver_mets")
# Each further field doubles the number of fits.
_MAX_FIELDS = 9

NAME = "ucb-response"
ON_TPM = ("interferon-gamma", "CXCL9")
"""The programmes whose levels in log2 TPM carry from one study to another."""
# Rounding a table to two decimals of a logarithm moves its totals by less than this.
_ROUNDING = 0.005


def _measured_programmes(
    cohort: AnnData, lists: Mapping[str, Sequence[str]]
) -> dict[str, list[str]]:
    """The programmes of which the cohort has enough genes, with those genes."""
    found = {name: list(known_genes(cohort, genes)) for name, genes in lists.items()}
    return {name: own for name, own in found.items() if len(own) >= _MIN_SHARE * len(lists[name])}


def has_enough_genes(cohort: AnnData, genes: Sequence[str]) -> NDArray[np.bool_]:
    """For each sample, whether it has enough of a programme's genes."""
    return np.asarray(np.mean(~np.isnan(gene_columns(cohort, genes)), axis=1) >= _MIN_SHARE)


def _background(cohort: AnnData, lists: Mapping[str, Sequence[str]]) -> list[str]:
    """The genes to rank among: not the programmes', or a rise in one would lower the others."""
    members = match_genes({gene for genes in lists.values() for gene in genes}, cohort.var_names)
    genes = sorted(known_genes(cohort, set(usable_genes(cohort)) - set(members.values())))
    return genes if len(genes) >= _MIN_BACKGROUND else []


@stored("programmes")
@dataclass(frozen=True)
class Programmes:
    """A programme is the mean over its genes of their ranks, or z-scores, less the training mean.

    Centring each gene first keeps an absent one from shifting its programme.
    """

    members: dict[str, list[str]]
    background: list[str]
    """Empty for z-scores and small panels, which cannot be ranked within a sample."""
    places: Floats
    """For each background gene, where its training quantiles stand among all, from 0 to 1."""
    on_tpm: bool
    centre: Floats
    spread: Floats | None = None
    """For a small panel, what turns each gene's levels into z-scores."""

    @classmethod
    def learn(cls, cohort: AnnData, lists: Mapping[str, Sequence[str]]) -> Self:
        members = _measured_programmes(cohort, lists)
        on_levels = bool(members) and info(cohort).scale != "zscore"
        background = _background(cohort, lists) if on_levels else []
        on_tpm = bool(background) and "tpm" in cohort.layers
        x = np.sort(gene_columns(cohort, background, "tpm" if on_tpm else None), axis=0)
        rows = np.outer(_QUANTILES, np.isfinite(x).sum(axis=0)).astype(int)
        levels = np.take_along_axis(x, rows, axis=0).T
        places = (rankdata(levels).reshape(levels.shape) - 0.5) / max(levels.size, 1)
        uncentred = cls(members, background, places, on_tpm, np.empty(0))
        centre, spread = moments(uncentred._levels(cohort))
        small_panel = on_levels and not background
        return replace(uncentred, centre=centre, spread=spread if small_panel else None)

    @property
    def genes(self) -> list[str]:
        return [gene for genes in self.members.values() for gene in genes]

    def matrix(self, cohort: AnnData) -> Floats:
        """Samples by programmes; NaN where a sample lacks over half of a programme's values."""
        if not self.members:
            return np.empty((cohort.n_obs, 0))
        self._check(cohort)
        levels = pd.DataFrame(self._levels(cohort) - self.centre, columns=self.genes)
        if self.spread is not None:
            levels /= np.where(self.spread > 0, self.spread, np.nan)
        parts = (levels[genes] for genes in self.members.values())
        return np.column_stack(
            [part.mean(axis=1).where(part.notna().mean(axis=1) >= _MIN_SHARE) for part in parts]
        )

    def _levels(self, cohort: AnnData) -> Floats:
        # Ranks need no logarithm, whose rounding would make ties.
        layer = "tpm" if self.on_tpm and "tpm" in cohort.layers else None
        x = gene_columns(cohort, self.genes, layer)
        if not self.background:
            return x
        last, places = None, np.empty(0)
        for own, others in zip(x, gene_columns(cohort, self.background, layer), strict=True):
            known = ~np.isnan(others)
            if last is None or (known != last).any():
                last, places = known, np.sort(self.places[known], axis=None)
            own[:] = _place(own, others[known], places)
        return x

    def _check(self, cohort: AnnData) -> None:
        record = info(cohort)
        on_levels = bool(self.background) or self.spread is not None
        if (record.scale == "zscore") == on_levels:
            fitted = "expression levels" if on_levels else "z-scores"
            raise InputError(
                f"This model was fitted on {fitted}, and '{record.name}' holds {record.scale} "
                "values. Give it to `compare` as a validation cohort, which puts both on one scale."
            )
        if self.on_tpm and "tpm" not in cohort.layers:
            warnings.warn(
                f"The model ranks TPM, and '{record.name}' has only {record.scale} values, where "
                "genes stand in another order. Check the calibration of its probabilities there.",
                stacklevel=2,
            )


def _place(own: Floats, others: Floats, places: Floats) -> Floats:
    """One sample's ranks among the background genes that it has, on the whole background's scale.

    A gene above a share of them takes that quantile of their sorted training `places`. A panel of
    abundant genes then gives about the ranks that the whole background would.
    """
    if len(others) < _MIN_BACKGROUND:
        return np.full(len(own), np.nan)
    ladder = np.sort(others)
    below = (np.searchsorted(ladder, own, "left") + np.searchsorted(ladder, own, "right")) / 2
    at = below * len(_QUANTILES) - 0.5
    lower, upper = (
        np.clip(side(at), 0, len(places) - 1).astype(int) for side in (np.floor, np.ceil)
    )
    placed = (places[lower] + places[upper]) / 2
    return np.where(np.isnan(own), np.nan, placed)


@stored("integrated", "programmes_ fields_ centre_ spread_ weights_ intercept_ submodels_ top_ic_")
@shared_parameters
class Integrated(Method):
    """Ridge regression on four gene programmes and a few fields, whichever a patient has.

    Every subset of the inputs has a fit of its own, so nothing is imputed when scoring. A programme
    counts where half of its genes are measured.

    Parameters
    ----------
    fields
        Columns of `obs`, at most nine. Those that vary between the training patients are used.
    {endpoint}
    seed
        For the inner folds that choose the penalty.
    """

    searches_cut_off = False
    endpoints = ENDPOINTS
    gives_probability = True
    derived_from = "imvigor210"

    submodels_: Submodels = Submodels(np.empty(0), np.empty(0))
    top_ic_: float = np.inf
    """The highest PD-L1 level in training. IMvigor210 reports IC2 and IC3 together."""

    def __init__(
        self, fields: Sequence[str] = FIELDS, *, endpoint: str = "response", seed: int = 0
    ) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.fields = fields

    def needs(self) -> Needs:
        return Needs(
            all_genes=True,
            gene_lists=PROGRAMMES,
            layers=("tpm",),
            optional_fields=tuple(self.fields),
            optional_genes=True,
            check=self._lacking,
        )

    def _lacking(self, cohort: AnnData) -> str | None:
        if (
            _measured_programmes(cohort, PROGRAMMES)
            or np.isfinite(field_matrix(cohort, self.fields)).any()
        ):
            return None
        return f"needs {' or '.join(['half of the genes of a programme', *self.fields])}"

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        if len(self.fields) > _MAX_FIELDS:
            raise InputError(f"The integrated model takes {_MAX_FIELDS} fields at most. Drop some.")
        self.programmes_ = Programmes.learn(cohort, PROGRAMMES)
        self.fields_ = varying_fields(cohort, self.fields)
        if not self.names:
            raise InputError(f"The integrated model {self._lacking(cohort) or 'has no input'}.")
        self.top_ic_ = float(np.fmax.reduce(numeric(cohort, "pdl1_ic")))
        inputs = self._inputs(cohort)
        self.centre_, self.spread_ = moments(inputs, ddof=0)
        folds = cohort_folds(cohort, self.endpoint, INNER_FOLDS, self.seed)
        self.keep(Submodels.fit(self._scaled(inputs), outcome(cohort, self.endpoint), folds))
        if self.programmes_.members:
            how = "within-sample ranks" if self.programmes_.background else "z-scores, not ranks"
            self.notes_.append(f"programmes from {how}")
        self.notes_.append(f"uses {', '.join(self.names)}")

    def keep(self, submodels: Submodels) -> None:
        """Take these as the fits.

        Parameters
        ----------
        submodels
            With a column of weights for each of `names`.
        """
        self.submodels_ = submodels
        self.intercept_, self.weights_ = float(submodels.weights[-1, 0]), submodels.weights[-1, 1:]

    @property
    def names(self) -> list[str]:
        """The programmes and fields that the fit can use."""
        return [*self.programmes_.members, *self.fields_]

    def importances(self) -> pd.Series:
        return pd.Series(self.weights_, index=self.names)

    def view(self, cohort: AnnData) -> View:
        z = self._z_scores(cohort)
        terms, absent = self.submodels_.terms(z), np.isnan(z)
        # A fit on fewer inputs has another intercept. The difference is put on the missing inputs.
        shift = (terms[:, :1] - self.intercept_) / np.maximum(absent.sum(axis=1)[:, None], 1)
        total = Linear(np.ones(z.shape[1]), self.intercept_)
        x = np.where(absent, shift, terms[:, 1:])
        is_response, predictor = self.endpoint == "response", terms.sum(axis=1)
        has_errors = is_response and self.submodels_.information.size
        return View(
            self.names,
            x,
            total,
            np.zeros(z.shape[1]),
            log_odds=is_response,
            shown=z,
            scores=expit(predictor) if is_response else predictor,
            errors=self.submodels_.standard_errors(z) if has_errors else None,
        )

    def reads(self) -> Reads:
        background = self.programmes_.background
        genes = sorted({*self.programmes_.genes, *background})
        return Reads(genes, self.fields_, {}, "ranks" if background else "frozen")

    def _inputs(self, cohort: AnnData) -> Floats:
        fields = field_matrix(cohort, self.fields_)
        ceilings = [self.top_ic_ if name == "pdl1_ic" else np.inf for name in self.fields_]
        return np.hstack([self.programmes_.matrix(cohort), np.minimum(fields, ceilings)])

    def _z_scores(self, cohort: AnnData) -> Floats:
        return self._scaled(self._inputs(cohort))

    def _scaled(self, inputs: Floats) -> Floats:
        return (inputs - self.centre_) / np.where(self.spread_ > 0, self.spread_, np.nan)


stored("submodels")(Submodels)
METHODS = [
    MethodSpec(name, method, summary)
    for name, method, summary in (
        (
            "integrated",
            Integrated(),
            "Ridge regression on whichever of four programmes, TMB, PD-L1, ECOG and liver "
            "metastases a patient has",
        ),
        (
            "integrated-rna",
            Integrated(fields=()),
            "Ridge regression on interferon-gamma, CXCL9, fibroblast TGF-beta and proliferation",
        ),
    )
]


@cache
def _shipped(name: str) -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath(name).read_text(encoding="utf-8"))


def frozen() -> dict[str, Any]:
    """The weights, which `benchmarks/ready_model.py` rebuilds and compares."""
    return _shipped("ucb_response.toml")


def tpm_scale() -> pd.DataFrame:
    """A row for each gene of the programmes `ON_TPM`. Its file explains the columns."""
    return pd.DataFrame.from_dict(_shipped("ucb_response_scale.toml"), orient="index")


def card() -> dict[str, Any]:
    """How it did in independent patients, as `benchmarks/model_card.py` wrote it."""
    return _shipped("ucb_response_card.toml")


def validation_results(inputs: Collection[str], *, on_tpm: bool) -> list[dict[str, Any]]:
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


METHODS += [
    MethodSpec(
        NAME,
        SavedModel(
            NAME,
            "response",
            cut_off=frozen()["responders"] / frozen()["patients"],
            gives_probability=True,
            fields=tuple(frozen()["inputs"][len(frozen()["genes"]) :]),
        ),
        "The integrated model, frozen from IMvigor210. It uses whichever inputs a patient has",
        cost="instant",
        derived_from="imvigor210",
        unsavable="it is trained already, and `predict` takes it by name",
    )
]
