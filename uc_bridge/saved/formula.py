"""A model as a formula that a reader can apply by hand.

No method states its formula. It is read off the scores that the method gives to made-up patients,
and kept only if it gives other such patients' scores too, so it cannot disagree with `predict`.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from uc_bridge.cohort import BURDEN_FIELDS, Floats
from uc_bridge.models.base import Method
from uc_bridge.models.features import LinearMethod
from uc_bridge.models.integrated import Integrated
from uc_bridge.models.risk import MILLION_READS
from uc_bridge.pp.scales import BURDEN_UNITS, PANEL, TPM
from uc_bridge.saved.training import Inputs

Link = Literal["identity", "logistic", "exponential"]
_SUM_OF_SCORE: dict[Link, Callable[[Floats], Floats]] = {
    "identity": lambda score: score,
    "logistic": logit,
    "exponential": np.log,
}
_SCORE_IN_WORDS = {
    "identity": "That sum is the score.",
    "logistic": "The score is 1 / (1 + exp(-sum)).",
    "exponential": "The score is exp(sum).",
}
_UNITS = {
    TPM: "log2(TPM + 1)",
    "log2-cpm": "log2(counts per million + 1)",
    "log2-fpkm": "log2(FPKM + 1)",
    PANEL: "log2(counts per million of the whole panel + 1)",
    "log2": "log2 expression",
    "zscore": "z-score within the cohort",
}
_CODES = {
    "sex": "1 for male and 0 for female",
    "liver_mets": "1 for yes and 0 for no",
    "pdl1_ic": "the level, from 0 for IC0",
    "pdl1_tc": "the level, from 0 for TC0",
    "ecog": "the grade, from 0 to 4",
    "age": "years",
}
_CHECK_PATIENTS, _BATCH = 24, 500
_LEAST_REACH, _TOLERANCE = 0.1, 1e-7


@dataclass(frozen=True, repr=False, eq=False)
class Formula:
    """A model's coefficients, intercept and cut-off. Printing it says how to apply them.

    Attributes
    ----------
    coefficients
        What multiplies each gene and clinical field.
    intercept
        What is added to the sum of those products.
    link
        How the sum becomes the score: `identity`, `logistic` or `exponential`.
    cut_off
        A score above it is called a responder, or high risk. NaN if the model makes no call.
    units
        For each gene and field, the value that its coefficient multiplies.
    endpoint
        `response`, `os`, `pfs` or `dss`.
    """

    coefficients: pd.Series
    intercept: float
    link: Link
    cut_off: float
    units: pd.Series
    endpoint: str

    def table(self) -> pd.DataFrame:
        """The formula as a table for a supplement.

        Returns
        -------
        The `term`, its `coefficient` and what that `multiplies`, with the intercept first.
        """
        return pd.DataFrame(
            {
                "term": ["Intercept", *self.coefficients.index],
                "coefficient": [self.intercept, *self.coefficients],
                "multiplies": ["1", *self.units],
            }
        )

    def instructions(self) -> str:
        """How to get from the coefficients to a call.

        Returns
        -------
        A few sentences, with the intercept and the cut-off.
        """
        values = "its value"
        if self.units.nunique() == 1:
            values += f", {self.units.iloc[0]}"
        called = "a predicted responder" if self.endpoint == "response" else "high risk"
        call = f"A patient whose score is above the cut-off, {self.cut_off:.6g}, is {called}."
        return (
            f"Multiply each coefficient by {values}. Add the products and the intercept, "
            f"{self.intercept:.6g}. {_SCORE_IN_WORDS[self.link]} "
            + ("It has no cut-off." if np.isnan(self.cut_off) else call)
        )

    def __repr__(self) -> str:
        table = self.table()
        width = table["term"].str.len().max()
        rows = [
            f"  {term:<{width}}  {coefficient:>12.6g}  x {multiplies}"
            for term, coefficient, multiplies in table.itertuples(index=False)
        ]
        return "\n".join([self.instructions(), rows[0].removesuffix("  x 1"), *rows[1:]])


class _Reading(NamedTuple):
    """A unit in which a formula may take its genes, other than the one that the model reads."""

    unit: str
    to_model_unit: Callable[[Floats], Floats]
    from_model_unit: Callable[[Floats], Floats]


_OTHER_READINGS = {
    TPM: [
        _Reading("TPM", lambda x: np.log2(x + 1), lambda x: np.exp2(x) - 1),
        _Reading(
            "ln(TPM + 0.01)",
            lambda x: np.log2(np.exp(x) + 0.99),
            lambda x: np.log(np.exp2(x) - 0.99),
        ),
    ],
    "log2-cpm": [
        _Reading(
            f"log2({MILLION_READS:g} x counts per million + 1)",
            lambda x: np.log2((np.exp2(x) - 1) / MILLION_READS + 1),
            lambda x: np.log2((np.exp2(x) - 1) * MILLION_READS + 1),
        )
    ],
}


def formula_of(method: Method, inputs: Inputs, without: Collection[str] = ()) -> Formula | None:
    """For patients who have every input but those in `without`. None if it is no weighted sum."""
    if inputs.blocks or inputs.scaling == "ranks" or not (inputs.genes or inputs.fields):
        return None
    readings = [_Reading(_UNITS[inputs.scale], np.asarray, np.asarray)]
    if inputs.genes:
        readings += _OTHER_READINGS.get(inputs.scale, [])
    has_burden = any(name in BURDEN_FIELDS for name in inputs.fields)
    for reading, logs_burden in product(readings, [True, False] if has_burden else [True]):
        if found := _Probe(method, inputs, frozenset(without), reading, logs_burden).formula():
            return found
    return None


@dataclass(frozen=True)
class _Probe:
    """A method as a function of rows of values, in the units that a formula may multiply."""

    method: Method
    inputs: Inputs
    without: frozenset[str]
    reading: _Reading
    logs_burden: bool

    @property
    def names(self) -> list[str]:
        return [*self.inputs.genes, *self.inputs.fields]

    def formula(self) -> Formula | None:
        low, high = self._ranges()
        rng = np.random.default_rng(0)
        patients = low + (high - low) * rng.random((_CHECK_PATIENTS, len(low)))
        if "sex" in self.inputs.fields:
            patients[:, self.names.index("sex")] = np.arange(_CHECK_PATIENTS) // 2 % 2
        between = (patients[::2] + patients[1::2]) / 2
        scores = self._scores(np.vstack([patients, between]))
        for link, sum_of in _SUM_OF_SCORE.items():
            with np.errstate(all="ignore"):
                sums, halfway = np.split(sum_of(scores), [_CHECK_PATIENTS])
                # This rules out trees and kernels before each of their genes is tried.
                if not _agree(halfway, (sums[::2] + sums[1::2]) / 2):
                    continue
            coefficients = self._slopes(sum_of, patients[0], sums[0])
            intercept = float(sums[0] - patients[0] @ coefficients)
            # A tree can be level wherever it was tried.
            if np.ptp(sums) and _agree(patients @ coefficients + intercept, sums):
                return self._written(coefficients, intercept, link)
        return None

    def _ranges(self) -> tuple[Floats, Floats]:
        """Values that patients may have: genes near their means, and fields within their limits."""
        inputs = self.inputs
        centre, reach = np.nan_to_num(inputs.centre), np.fmax(inputs.spread, _LEAST_REACH)
        lowest = centre - reach
        if inputs.scale not in ("log2", "zscore"):
            lowest = np.maximum(lowest, 0)
        ends = (self.reading.from_model_unit(end) for end in (lowest, centre + reach))
        ranges = list(zip(*ends, strict=True))
        limits = {name: (max(low, 0), high) for name, low, high in inputs.field_limits}
        for name in inputs.fields:
            low, high = limits.get(name, (0, 1))
            if name in BURDEN_FIELDS and not self.logs_burden:
                low, high = np.exp2([low, high]) - 1
            ranges.append((low, min(high, self._ceiling(name))))
        low, high = np.array(ranges, dtype=float).T
        return low, high

    def _ceiling(self, name: str) -> float:
        if name == "pdl1_ic" and isinstance(self.method, Integrated):
            return self.method.top_ic_
        return np.inf

    def _slopes(self, sum_of: Callable[[Floats], Floats], start: Floats, at_start: float) -> Floats:
        """Move one input at a time, towards the far end of its range."""
        method = self.method
        if isinstance(method, LinearMethod):
            # It says so itself, which saves trying each of 20,000 genes.
            slopes = method.importances() / method.features_.spread
            return np.asarray(
                slopes.drop(self.without, errors="ignore").reindex(self.names, fill_value=0.0)
            )
        low, high = self._ranges()
        steps = np.where(high - start > start - low, high, low) - start
        if "sex" in self.inputs.fields:
            steps[self.names.index("sex")] = 1  # The first made-up patient is a woman.
        slopes = np.empty(len(start))
        for first in range(0, len(start), _BATCH):
            moved = np.arange(first, min(first + _BATCH, len(start)))
            rows = np.tile(start, (len(moved), 1))
            rows[np.arange(len(moved)), moved] += steps[moved]
            slopes[moved] = (sum_of(self._scores(rows)) - at_start) / steps[moved]
        return slopes

    def _scores(self, rows: Floats) -> Floats:
        rows = np.where(pd.Index(self.names).isin(self.without), np.nan, rows)
        genes, fields = np.split(rows, [len(self.inputs.genes)], axis=1)
        obs = pd.DataFrame(fields, pd.RangeIndex(len(rows)).astype(str), list(self.inputs.fields))
        for name in obs.columns.intersection(list(BURDEN_FIELDS) if self.logs_burden else []):
            obs[name] = np.exp2(obs[name]) - 1
        if "sex" in obs:
            obs["sex"] = obs["sex"].map({0: "F", 1: "M"})
        cohort = self.inputs.cohort(self.reading.to_model_unit(genes), obs)
        return np.asarray(self.method.score_samples(cohort), dtype=float)

    def _written(self, coefficients: Floats, intercept: float, link: Link) -> Formula:
        # Rounding turns the 0.9999999999999998 of a difference back into 1.
        found = pd.Series(coefficients, self.names, name="coefficient").round(12)
        found = found[found != 0]
        gene_unit = self.reading.unit
        units = [self._field_unit(n) if n in self.inputs.fields else gene_unit for n in found.index]
        intercept, cut_off = round(intercept, 11) + 0.0, self.method.threshold_
        return Formula(
            found, intercept, link, cut_off, pd.Series(units, found.index), self.method.endpoint
        )

    def _field_unit(self, name: str) -> str:
        if name in BURDEN_FIELDS:
            unit = BURDEN_UNITS.get(self.inputs.field_units.get(name, ""), "")
            burden = f"{name.upper()} {unit}".strip()
            return f"log2({burden} + 1)" if self.logs_burden else burden
        unit = _CODES.get(name, "as recorded")
        ceiling = self._ceiling(name)
        return unit if np.isinf(ceiling) else f"{unit}, and at most {ceiling:g}"


def _agree(ours: Floats, theirs: Floats) -> bool:
    return bool(np.isfinite(theirs).all() and np.allclose(ours, theirs, _TOLERANCE, _TOLERANCE))
