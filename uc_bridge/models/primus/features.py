"""The features of PRIMUS, frozen on training patients so that each sample is scored alone."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import Floats
from uc_bridge.genes.inputs import known_genes
from uc_bridge.models.storing import stored
from uc_bridge.pp.immune import ImmuneSet
from uc_bridge.pp.linear_scale import amount_unit, amounts
from uc_bridge.pp.scales import moments
from uc_bridge.runtime.executor import derive_seed
from uc_bridge.tl.immune.isotypes import isotype_ratio
from uc_bridge.tl.signature_score import first_component

PRIMUS_FEATURES = ("cd8", "igg1-iga", "nk", "IL21", "GNLY", "tgfb1-raw")


@cache
def _definitions() -> dict[str, dict[str, Any]]:
    return tomllib.loads(files(__package__).joinpath("features.toml").read_text(encoding="utf-8"))


@stored("primus-feature")
@dataclass(frozen=True)
class Feature:
    name: str
    genes: list[str]
    normalised: bool = True
    ratio: bool = False
    centre: Floats | None = None
    weights: Floats | None = None
    """For a first component, its loadings over each gene's standard deviation."""

    @classmethod
    def named(cls, name: str) -> Self:
        entry = _definitions().get(name, {"genes": name})
        return cls(name, **{**entry, "genes": entry["genes"].split()})

    def absent(self, cohort: AnnData) -> list[str]:
        found = known_genes(cohort, self.genes)
        return [gene for gene in self.genes if gene not in found]

    def learn(self, cohort: AnnData, immune: ImmuneSet | None) -> Self:
        own = replace(self, genes=list(known_genes(cohort, self.genes).values()))
        if self.ratio or len(self.genes) == 1:
            return own
        centre, spread = moments(x := own._inputs(cohort, immune))
        centre, per_sd = np.nan_to_num(centre), 1 / np.where(spread > 0, spread, np.inf)
        loadings = first_component(np.nan_to_num((x - centre) * per_sd))
        return replace(own, centre=centre, weights=loadings * per_sd)

    def column(self, cohort: AnnData, immune: ImmuneSet | None, unit: str) -> Floats:
        x = self._inputs(cohort, immune, unit)
        if self.ratio:
            return isotype_ratio(x)
        if self.centre is None or self.weights is None:
            return x[:, 0]
        return ((x - self.centre) * self.weights).sum(axis=1)

    def _inputs(self, cohort: AnnData, immune: ImmuneSet | None, unit: str | None = None) -> Floats:
        if self.normalised and immune:
            return immune.normalise(cohort, self.genes)
        return amounts(cohort, self.genes, unit)


@stored("primus-features")
@dataclass(frozen=True)
class Features:
    """The model's columns. A missing value becomes the training median."""

    parts: list[Feature]
    immune: ImmuneSet | None
    unit: str
    noise: int
    seed: int
    medians: Floats

    @classmethod
    def learn(
        cls,
        cohort: AnnData,
        wanted: Sequence[Feature],
        immune: ImmuneSet | None,
        *,
        noise: int,
        seed: int,
    ) -> Self:
        parts = [feature.learn(cohort, immune) for feature in wanted]
        draft = cls(parts, immune, amount_unit(cohort), noise, seed, np.empty(0))
        return replace(draft, medians=draft.frame(cohort).median().fillna(0).to_numpy())

    @property
    def names(self) -> list[str]:
        return [part.name for part in self.parts] + [f"noise-{i + 1}" for i in range(self.noise)]

    def frame(self, cohort: AnnData) -> pd.DataFrame:
        """Samples by features, NaN where one cannot be computed."""
        columns = [part.column(cohort, self.immune, self.unit) for part in self.parts]
        if self.noise:
            seeds = [derive_seed(self.seed, "noise", sample) for sample in cohort.obs_names]
            columns.append(np.array([np.random.default_rng(s).random(self.noise) for s in seeds]))
        return pd.DataFrame(np.column_stack(columns), cohort.obs_names, self.names)

    def filled(self, frame: pd.DataFrame) -> Floats:
        return np.where(frame.isna(), self.medians, frame)

    def scorable(self, frame: pd.DataFrame) -> np.ndarray:
        """The samples that have more than half of the real features."""
        return frame.iloc[:, : len(self.parts)].notna().mean(axis=1).to_numpy() > 0.5
