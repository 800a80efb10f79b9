"""Immune normalisation: expression relative to the leukocyte content of the sample."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.stats import rankdata
from sklearn.base import BaseEstimator

from uc_bridge.cohort import Floats, info
from uc_bridge.errors import InputError, some
from uc_bridge.genes.matching import MIN_COVERAGE
from uc_bridge.genes.signatures import known_genes, lacking_genes, lacking_levels
from uc_bridge.pp.scales import amount_unit, amounts

ANCHOR = "PTPRC"
MIN_SAMPLES_TO_LEARN = 10
_GENES_AT_ONCE = 4000


@cache
def immune_sets() -> dict[str, tuple[str, ...]]:
    """The two published normalisation sets.

    Returns
    -------
    The genes of `tcga` and of `imvigor210`, by name.
    """
    text = files(__package__).joinpath("immune_sets.toml").read_text(encoding="utf-8")
    return {name: tuple(genes.split()) for name, genes in tomllib.loads(text).items()}


@dataclass(frozen=True)
class ImmuneSet:
    """A frozen set of pan-leukocyte genes, by which each sample is normalised alone.

    Attributes
    ----------
    genes
        The set.
    levels
        Each gene's training mean, so that a missing value does not move the factor's level.
    unit
        That of the levels.
    """

    genes: list[str]
    levels: Floats
    unit: str

    def factors(self, cohort: AnnData, without: str | None = None) -> Floats:
        """The set's mean in each sample.

        Parameters
        ----------
        cohort
            Patients with expression levels, in the unit of the fit.
        without
            A member to leave out.

        Returns
        -------
        A number per sample; NaN where it is zero, or too few genes are known.
        """
        keep = np.array(self.genes) != without
        x, levels = amounts(cohort, self.genes, self.unit)[:, keep], self.levels[keep]
        x = np.ascontiguousarray(x)
        known, total = ~np.isnan(x), np.nansum(x, axis=1)
        expected = (known * levels).sum(axis=1)
        usable = (total > 0) & (expected > 0) & (known.sum(axis=1) >= MIN_COVERAGE * len(levels))
        relative = np.divide(total, expected, out=np.full(len(x), np.nan), where=usable)
        return relative * levels.sum() / max(len(levels), 1)

    def normalise(self, cohort: AnnData, genes: Sequence[str]) -> Floats:
        """Divide genes by the factor, and a member of the set by the other members.

        Parameters
        ----------
        cohort
            Patients with expression levels, in the unit of the fit.
        genes
            Those to normalise.

        Returns
        -------
        Samples by genes, as unlogged ratios.
        """
        x = amounts(cohort, genes, self.unit)
        normalised = x / self.factors(cohort)[:, None]
        for at in np.flatnonzero(pd.Index(genes).isin(self.genes)).tolist():
            normalised[:, at] = x[:, at] / self.factors(cohort, without=genes[at])
        return normalised


class ImmuneNormaliser(BaseEstimator):
    """Divide each sample's expression by the mean of its pan-leukocyte genes.

    Parameters
    ----------
    genes
        `learn` finds the set in the cohort given to `fit`; `tcga` and `imvigor210` are the
        published sets; or give a list of genes.
    min_correlation
        First step: the Spearman correlation with PTPRC that a gene must exceed.
    max_cv_ratio
        Second step: normalising by the other candidates must bring a gene's coefficient of
        variation below this share of what it was.
    """

    set_: ImmuneSet
    candidates_: pd.DataFrame
    """For a learned set, the genes of the first step: `correlation`, `cv_ratio` and `kept`."""
    notes_: list[str]

    def __init__(
        self,
        genes: str | Sequence[str] = "learn",
        *,
        min_correlation: float = 0.9,
        max_cv_ratio: float = 0.8,
    ) -> None:
        self.genes = genes
        self.min_correlation = min_correlation
        self.max_cv_ratio = max_cv_ratio

    def _given(self) -> Sequence[str] | None:
        if not isinstance(self.genes, str):
            return list(dict.fromkeys(self.genes))
        if self.genes != "learn" and self.genes not in immune_sets():
            raise InputError(
                f"Unknown immune set '{self.genes}'. Choose {some(['learn', *immune_sets()])}, "
                "or give a list of genes."
            )
        return immune_sets().get(self.genes)

    def lacking(self, cohort: AnnData) -> str | None:
        """Check a cohort before fitting.

        Parameters
        ----------
        cohort
            Any cohort.

        Returns
        -------
        Why it cannot be normalised, or None if it can.
        """
        given = self._given()
        if reason := lacking_levels(cohort):
            return reason
        if not known_genes(cohort, given or [ANCHOR]) or given == []:
            return f"needs {some(given or [ANCHOR])} for immune normalisation"
        return lacking_genes(cohort, {"the immune set": given}, MIN_COVERAGE) if given else None

    def fit(self, cohort: AnnData, y: None = None) -> Self:
        """Fix the set. No outcome is used.

        Parameters
        ----------
        cohort
            The training patients.
        y
            Ignored.

        Returns
        -------
        The normaliser, with `set_`, `genes_`, `candidates_` and `notes_` set.
        """
        if not (0 < self.min_correlation < 1 and self.max_cv_ratio > 0):
            raise InputError("Give min_correlation between 0 and 1, and max_cv_ratio above 0.")
        if reason := self.lacking(cohort):
            raise InputError(f"Cohort '{info(cohort).name}' cannot be normalised: it {reason}.")
        self.notes_ = []
        self.candidates_ = pd.DataFrame(columns=["correlation", "cv_ratio", "kept"])
        if given := self._given():
            genes = sorted(set(known_genes(cohort, given).values()))
            if len(genes) < len(given):
                self.notes_.append(f"normalised by {len(genes)} of the set's {len(given)} genes")
        else:
            genes = self._learn(cohort)
        self.set_ = _frozen(cohort, genes)
        return self

    def _learn(self, cohort: AnnData) -> list[str]:
        anchor = known_genes(cohort, [ANCHOR])[ANCHOR]
        correlation = _spearman_with(cohort, anchor)
        correlation = correlation[correlation > self.min_correlation].sort_index()
        genes, ratio = correlation.index.tolist(), np.full(len(correlation), np.nan)
        if len(genes) > 1:
            after = _frozen(cohort, genes).normalise(cohort, genes)
            ratio = _variation(after) / _variation(amounts(cohort, genes))
        table = correlation.to_frame("correlation").assign(cv_ratio=ratio)
        self.candidates_ = table.assign(kept=table["cv_ratio"] < self.max_cv_ratio)
        if kept := table.index[self.candidates_["kept"]].tolist():
            return kept
        self.notes_.append(f"no gene set follows {ANCHOR} closely, so {ANCHOR} alone normalised")
        return [anchor]

    @property
    def genes_(self) -> list[str]:
        """The final set, under the cohort's names."""
        return self.set_.genes

    def factors(self, cohort: AnnData) -> pd.Series:
        """Each sample's divisor, a measure of its infiltration.

        Parameters
        ----------
        cohort
            Patients with expression levels, in the unit of the fit.

        Returns
        -------
        The divisors, by sample ID.
        """
        return pd.Series(self.set_.factors(cohort), index=cohort.obs_names, name="immune_factor")

    def transform(self, cohort: AnnData, *, genes: Sequence[str] | None = None) -> pd.DataFrame:
        """Normalise each sample by itself.

        Parameters
        ----------
        cohort
            Patients with expression levels, in the unit of the fit.
        genes
            Those to normalise; all by default.

        Returns
        -------
        Samples by genes, as unlogged ratios. No slot is written.
        """
        names = list(cohort.var_names if genes is None else genes)
        return pd.DataFrame(self.set_.normalise(cohort, names), cohort.obs_names, names)

    def fit_transform(self, cohort: AnnData, y: None = None) -> pd.DataFrame:
        """`fit`, and then `transform` the same patients.

        Parameters
        ----------
        cohort
            Patients with expression levels.
        y
            Ignored.

        Returns
        -------
        As from `transform`.
        """
        return self.fit(cohort).transform(cohort)


def _frozen(cohort: AnnData, genes: list[str]) -> ImmuneSet:
    return ImmuneSet(genes, np.nanmean(amounts(cohort, genes), axis=0), amount_unit(cohort))


def _variation(x: Floats) -> Floats:
    return np.nanstd(x, axis=0) / np.nanmean(x, axis=0)


def _spearman_with(cohort: AnnData, anchor: str) -> pd.Series:
    """Each gene's correlation over the samples that have both; NaN if those are too few."""
    reference = amounts(cohort, [anchor])[:, 0]
    rows = ~np.isnan(reference)
    if rows.sum() < MIN_SAMPLES_TO_LEARN:
        raise InputError(
            f"Cohort '{info(cohort).name}' has {ANCHOR} for {rows.sum()} samples, and learning an "
            f"immune set takes {MIN_SAMPLES_TO_LEARN}. Use the published 'tcga' or 'imvigor210'."
        )
    parts = []
    for start in range(0, cohort.n_vars, _GENES_AT_ONCE):
        x = amounts(cohort, cohort.var_names[start : start + _GENES_AT_ONCE].tolist())[rows]
        share_known = (~np.isnan(x)).mean(axis=0)
        part = _rank_correlation(x, reference[rows])
        for at in np.flatnonzero((share_known < 1) & (share_known >= MIN_COVERAGE)):
            known = ~np.isnan(x[:, at])
            part[at] = _rank_correlation(x[known, at, None], reference[rows][known])[0]
        parts.append(part)
    return pd.Series(np.concatenate(parts), index=cohort.var_names)


def _rank_correlation(x: Floats, y: Floats) -> Floats:
    middle = (len(y) + 1) / 2
    ranks, own = rankdata(x.T, axis=1) - middle, rankdata(y) - middle
    lengths = np.sqrt((ranks**2).sum(axis=1) * (own @ own))
    return np.divide(ranks @ own, lengths, out=np.full(len(ranks), np.nan), where=lengths > 0)
