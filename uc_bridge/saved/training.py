"""What a model keeps of its training: its inputs' spread, its calibration, and hashes of IDs."""

import hashlib
import hmac
import re
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import logit, ndtri
from scipy.stats import rankdata

from uc_bridge.cohort import BURDEN_FIELDS, Floats, Info, info, patients, set_info, values
from uc_bridge.genes.matching import match_genes
from uc_bridge.models.base import Method, Needs, Scaling, name_order
from uc_bridge.models.features import field_matrix
from uc_bridge.pp.scales import (
    TPM,
    Burden,
    Platform,
    Unit,
    best_scale,
    landmarks,
    moments,
    read_genes,
    standardise,
    unit_of,
)
from uc_bridge.stats.logistic import fit_logistic

Limits = tuple[str, float, float]
"""A field, and the values beyond which it is far from training. Burdens are on their log scale."""
FAR_Z = 4.0
"""A field is not far from training within this many standard deviations."""
FAR_MARGIN = 1.25
"""Nor is it within this many times the furthest training patient's distance."""
# One gene that is seldom expressed must not make a patient far by itself.
_LARGEST_Z = 6.0
# The scores at which a calibration curve is stored.
_QUANTILES = np.array([0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975])
_LABELS = {
    "tmb": "Tumour mutation burden",
    "tnb": "Neoantigen burden",
    "pdl1_ic": "PD-L1 on immune cells",
    "pdl1_tc": "PD-L1 on tumour cells",
    "pdl1_cps": "PD-L1 CPS",
    "pdl1_tps": "PD-L1 TPS",
    "ecog": "ECOG performance status",
    "liver_mets": "Liver metastasis",
    "stage": "Stage",
    "sex": "Sex",
    "age": "Age",
    "interferon-gamma": "Interferon-gamma programme",
    "fibroblast-tgf-beta": "Fibroblast TGF-beta programme",
    "proliferation": "Proliferation programme",
}


def input_label(name: str) -> str:
    """An input as a clinician would name it."""
    return _LABELS.get(name, name)


@dataclass(frozen=True, eq=False)
class Inputs:
    """The genes and fields that a model reads, and how they were spread in training."""

    genes: list[str]
    scale: str
    """The unit in which the genes are read, one of `cohort.SCALES`."""
    scaling: Scaling
    centre: Floats
    spread: Floats
    shares: dict[str, Floats]
    """For each way of counting coverage, what each gene counts."""
    panel: list[str]
    """For counts per million of a panel, the genes that make up the million."""
    fields: dict[str, float | str]
    """The columns of `obs` that are read, each with a typical value."""
    field_units: dict[str, str]
    burden_medians: dict[str, float]
    """Of the values above zero. Files of version 1 take their limits from it."""
    blocks: dict[str, list[str]]
    required: list[str]
    """The fields that a cohort must have."""
    far_limit: float = np.nan
    usual_limit: float = np.nan
    """Not read. Files of version 1 hold it."""
    default_lengths: bool = False
    whole_panel: bool = False
    platform: Platform | None = None
    """What shows a cohort in the same unit to be from another platform."""
    field_limits: Sequence[Limits] = ()
    optional_genes: bool = False
    """True when the method scores from whichever genes a patient has, so no coverage is too low."""
    presumes_units: bool = False
    """Not read. Files of version 2 hold it."""

    @classmethod
    def of_genes(cls, genes: list[str], scale: str, scaling: Scaling) -> Self:
        """For a published formula. The centre is 0, so each SHAP value is one of its terms."""
        centre, spread = np.zeros(len(genes)), np.full(len(genes), np.nan)
        shares = {"genes": np.ones(len(genes))}
        return cls(genes, scale, scaling, centre, spread, shares, [], {}, {}, {}, {}, [])

    @property
    def unit(self) -> Unit:
        return Unit(self.scale, self.default_lengths, self.panel, self.whole_panel)

    def in_unit(self, unit: Unit) -> Self:
        """With the gene lengths and the panel of that unit."""
        panel = list(unit.panel) if self.scale == unit.scale and self.genes else []
        lengths, whole = unit.default_lengths, unit.whole_panel
        return replace(self, default_lengths=lengths, panel=panel, whole_panel=whole)

    def measured_on(self, cohort: AnnData) -> Self:
        """With the unit, platform, centre, spread and distances of this cohort."""
        if not self.genes:
            return self
        rows = name_order(cohort.obs_names)
        names = sorted({*landmarks(cohort.var_names), *landmarks(self.genes)})
        x = read_genes(cohort, self.genes, self.scale)[rows]
        platform = Platform.of(read_genes(cohort, names, self.scale)[rows], names, self.scale)
        centre, spread = moments(x)
        own = replace(
            self.in_unit(unit_of(cohort)), centre=centre, spread=spread, platform=platform
        )
        distances = pd.Series(own.distances(x))
        far = np.max([distances.max(), 1.25 * distances.quantile(0.95)])
        return replace(own, far_limit=float(far))

    def distances(self, x: Floats) -> Floats:
        """Each row's root mean square z-score."""
        z = (x - self.centre) / np.where(self.spread > 0, self.spread, np.nan)
        squares = np.ascontiguousarray(np.minimum(z**2, _LARGEST_Z**2))
        known = (~np.isnan(squares)).sum(axis=1)
        return np.sqrt(np.nansum(squares, axis=1) / np.where(known, known, np.nan))

    def at_training_levels(self, x: Floats) -> Floats:
        """Each row with its genes in their own order, at the levels of the training means."""
        moved = np.full(x.shape, np.nan)
        for row, own in zip(moved, x, strict=True):
            if (known := ~np.isnan(own + self.centre)).any():
                places = rankdata(own[known]) - 1
                row[known] = np.interp(places, np.arange(known.sum()), np.sort(self.centre[known]))
        return moved

    def cohort(
        self,
        x: Floats,
        obs: pd.DataFrame,
        *,
        tpm: Floats | None = None,
        obsm: Mapping[str, pd.DataFrame] | None = None,
        name: str = "model",
    ) -> AnnData:
        """These values in the form in which the method was trained."""
        layers = {}
        if self.scale == TPM:
            layers["tpm"] = np.maximum(np.exp2(x) - 1, 0) if tpm is None else tpm
        var = pd.DataFrame(index=pd.Index(self.genes, dtype=object))
        cohort = AnnData(x, obs=obs, var=var, layers=layers, obsm=dict(obsm or {}))
        set_info(cohort, Info(name, "log2", self.scale, field_units=self.field_units))
        return cohort

    def made_up(self, count: int) -> AnnData:
        """The typical patient, and others around it.

        Model files hold these patients' scores as a check, so the formula must never change.
        """
        waves = np.sin(np.outer(np.arange(count), np.arange(1, len(self.genes) + 1)))
        x = self.centre + np.nan_to_num(self.spread) * waves
        index = pd.Index([f"made-up-{number}" for number in range(count)])
        obsm = {key: pd.DataFrame(0.0, index, names) for key, names in self.blocks.items()}
        floored = x if self.scale in ("log2", "zscore") else np.maximum(x, 0)
        return self.cohort(floored, pd.DataFrame(self.fields, index=index), obsm=obsm)


def _typical_value(column: pd.Series) -> float | str:
    if pd.api.types.is_numeric_dtype(column):
        return float(column.astype(float).median())
    return str(next(iter(column.dropna().astype(str).mode()), np.nan))


def burden_medians(cohort: AnnData, fields: Sequence[str]) -> dict[str, float]:
    burdens = (name for name in fields if name in BURDEN_FIELDS)
    return {name: Burden.of(cohort, name).median for name in burdens}


def field_limits(cohort: AnnData, fields: Sequence[str]) -> list[Limits]:
    """Whole numbers of deviations from the mean, so that no limit is a patient's own value."""
    x = field_matrix(cohort, fields)
    centre, spread = moments(x)
    furthest = np.fmax.reduce(np.abs(standardise(x)), axis=0)
    reach = np.fmax(FAR_Z, np.ceil(FAR_MARGIN * furthest)) * spread + 1e-9
    return list(zip(fields, centre - reach, centre + reach, strict=True))


def inputs_of(method: Method, needs: Needs, training: AnnData, scaler: AnnData) -> Inputs:
    """`training` is what the method was given. `scaler` is the cohort that scales its genes."""
    reads = method.reads()
    genes, fields, scaling = reads.genes, reads.fields, reads.scaling
    scale = reads.scale or best_scale(training)
    if scaling == "frozen" and needs.scale != "any":
        scaling = "levels"
    elif scaling == "frozen" and scale == "zscore":
        scaling = "within-cohort"
    counted = _coverage_weights(genes, needs.gene_lists, method.importances().abs().to_dict())
    if weights := needs.gene_weights:
        ours = {name: gene for gene, name in match_genes(weights, pd.Index(genes)).items()}
        counted = {"weight": np.abs([weights[ours[gene]] for gene in genes])}
    if scaling == "ranks":
        del counted["genes"]  # The method checks for itself that it has enough to rank among.
    units = info(training).field_units
    return Inputs(
        genes=genes,
        scale=scale,
        scaling=scaling,
        centre=np.empty(0),
        spread=np.empty(0),
        shares=counted,
        panel=[],
        fields={name: _typical_value(training.obs[name]) for name in fields},
        field_units={name: units[name] for name in fields if name in units},
        burden_medians=burden_medians(training, fields),
        blocks=reads.blocks,
        required=[name for name in fields if name in needs.fields],
        field_limits=field_limits(training, fields),
        optional_genes=needs.optional_genes,
    ).measured_on(scaler)


def _coverage_weights(
    genes: list[str], lists: Mapping[str, Sequence[str]], weights: Mapping[str, float]
) -> dict[str, Floats]:
    """Coverage counts all genes, and then each published list, or else the learned weights."""
    counted = {"genes": np.ones(len(genes))}
    for name, members in lists.items():
        found = set(match_genes(members, pd.Index(genes)).values())
        counted[f"genes of {name}"] = np.array([gene in found for gene in genes], dtype=float)
    if not lists:
        counted["weight"] = np.array([weights.get(gene, 0.0) for gene in genes])
    return {name: share for name, share in counted.items() if share.any()}


@dataclass(frozen=True)
class Calibration:
    """A logistic curve in the normal quantile of the score, so that no skew or outlier bends it.

    It is kept at a few scores, and is level beyond the outermost, where nothing is known.
    """

    scores: Floats
    log_odds: Floats
    errors: Floats

    @classmethod
    def fit(cls, held_out: pd.DataFrame) -> Self | None:
        """From rows of `score`, `outcome` and `repeat`. Repeats never count as more patients."""
        held_out = held_out.dropna(subset=["score", "outcome"])
        rounds = [rows for _, rows in held_out.groupby("repeat")]
        if not rounds or any(rows["outcome"].nunique() < 2 for rows in rounds):
            return None
        at_quantiles = held_out["score"].quantile(_QUANTILES).to_numpy()
        # Quantiles that fall on one score share a knot.
        knots = pd.Series(ndtri(_QUANTILES)).groupby(at_quantiles).mean()
        scores, normal = knots.index.to_numpy(), knots.to_numpy()
        design, curves = np.c_[normal, np.ones(len(normal))], []
        for rows in rounds:
            x, y = np.interp(rows["score"], scores, normal), rows["outcome"].to_numpy(dtype=float)
            if not np.ptp(x):
                return None
            fit = fit_logistic(x[:, None], y, firth=True)
            # Direction is fixed in advance. A curve that falls shows no signal, not a reversed one.
            if fit.coefficients[0] > 0:
                log_odds = design @ fit.coefficients
            else:
                log_odds = np.full(len(normal), logit(y.mean()))
            errors = np.sqrt((design @ fit.covariance * design).sum(axis=1))
            curves.append([log_odds, errors])
        return cls(scores, *np.mean(curves, axis=0))

    def at(self, scores: Floats) -> tuple[Floats, Floats]:
        """The log odds of response at these scores, and their standard errors."""
        log_odds, errors = (np.interp(scores, self.scores, y) for y in (self.log_odds, self.errors))
        return log_odds, errors


@dataclass(frozen=True, repr=False)
class TrainingIds:
    """Salted hashes of IDs. Anyone can recover short, numbered or public ones by trying them."""

    salt: str
    digests: list[str]

    @classmethod
    def of(cls, cohort: AnnData, aliases: Iterable[str] = ()) -> Self:
        """`aliases` are IDs under which another cohort holds these patients."""
        salt = secrets.token_hex(16)
        names = {*cohort.obs_names, *patients(cohort), *aliases}
        return cls(salt, sorted({_digest(salt, name) for name in names}))

    def holds(self, cohort: AnnData) -> list[bool]:
        """For each sample, whether its ID or its patient's was in training."""
        known = set(self.digests)
        return [
            any(_digest(self.salt, name) in known for name in names)
            for names in zip(cohort.obs_names, patients(cohort), strict=True)
        ]


def values_digest(cohort: AnnData) -> str:
    """One hash of all samples' total expression. Matching it takes the whole cohort."""
    totals = np.sort(np.nansum(values(cohort), axis=1)).round(4) + 0.0
    return hashlib.sha256(totals.tobytes()).hexdigest() if totals.any() else ""


def _digest(salt: str, name: str) -> str:
    # R turns the hyphens of an ID into dots.
    spelling = re.sub(r"[-._ ]", "-", name.upper())
    return hmac.new(salt.encode(), spelling.encode(), "sha256").hexdigest()[:32]
