"""The markers that clinicians use: values that may be bounds, cut-offs, and the Bellmunt score.

A laboratory often reports `<1` or `>=10` in place of a number. Such a value is kept as it is, and
answers each question that it settles.
"""

import math
import operator
import re
import unicodedata
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import Floats, info, numeric, relative_fields
from uc_bridge.errors import InputError, option, some

HAEMOGLOBIN, BELLMUNT = "haemoglobin_g_dl", "bellmunt"
BELLMUNT_POINTS = "bellmunt-points"
"""The column that a comparison makes from `bellmunt_points`."""
COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}

_NUMBER = r"((?:\d+(?:[.,]\d+)?|\.\d+)(?:e[-+]?\d\d?)?)"
_IN_WORDS = (
    ("\u2264|\u2a7d|\u2266|=<|</=|<or=|atmost|upto|lessthanorequalto", "<="),
    ("\u2265|\u2a7e|\u2267|=>|>/=|>or=|atleast|(greater|more)thanorequalto", ">="),
    ("^(lessthan|below|under)", "<"),
    ("^(greaterthan|morethan|above|over)", ">"),
    (rf"^{_NUMBER}(\+|(or|and)(older|over|above|more|higher|greater))$", r">=\1"),
    (rf"^{_NUMBER}(or|and)(less|below|under|lower)$", r"<=\1"),
    (rf"^{_NUMBER}(?=(-|\u2013|\u2014|to)<?\d)", r">=\1"),
    (r"(?<=\d)(-|\u2013|\u2014|to)(?=\d)", "<="),
)


class Span(NamedTuple):
    """The values that a cell allows. A number has equal ends."""

    low: float
    high: float
    low_is_open: bool = False
    high_is_open: bool = False

    @classmethod
    def of(cls, cell: str) -> Self | None:
        """Read `5`, `<1`, `10+`, `1-49%` or `>=1 and <5`. None for anything else."""
        text = unicodedata.normalize("NFKC", cell).casefold()
        if re.search(r"\d\s+\d", text):
            return None
        text = re.sub(r"[\s%]", "", text)
        if re.fullmatch(_NUMBER, text):
            return cls(_number(text), _number(text))
        for pattern, signs in _IN_WORDS:
            text = re.sub(pattern, signs, text)
        joined = "(?:and|but|&|to|-|\u2013|,|;)?"
        found = re.fullmatch(rf"(?:>(=?){_NUMBER}{joined})?(?:<(=?){_NUMBER})?", text)
        if not found or not (found[2] or found[4]):
            return None
        low, high = _number(found[2] or "0"), _number(found[4] or "inf")
        return cls(low, high, found[1] == "", found[3] == "") if low < high else None

    @property
    def ends(self) -> tuple[float, float]:
        """The lowest and the highest value that it allows."""
        return (
            math.nextafter(self.low, math.inf) if self.low_is_open else self.low,
            math.nextafter(self.high, -math.inf) if self.high_is_open else self.high,
        )

    def __str__(self) -> str:
        low, high = f"{self.low:.10g}", f"{self.high:.10g}"
        if self.low == self.high:
            return low
        above = f"{'>' if self.low_is_open else '>='}{low}"
        below = f"{'<' if self.high_is_open else '<='}{high}"
        if self.high == math.inf:
            return above
        if self.low == 0 and not self.low_is_open:
            return below
        return f"{above} and {below}" if self.low_is_open or self.high_is_open else f"{low}-{high}"


def _number(text: str) -> float:
    return float(text.replace(",", "."))


class Marker(NamedTuple):
    """What a marker's field holds."""

    least: float
    most: float
    expected: str
    cut_off: float
    """The value at which patients are usually split."""

    def allows(self, span: Span) -> bool:
        stated = [end for end in (span.low, span.high) if 0 < end < math.inf] or [span.low]
        return all(self.least <= end <= self.most for end in stated)


MARKERS = {
    # By definition a CPS stops at 100, but some laboratories report the ratio as it comes out.
    "pdl1_cps": Marker(0, 1000, "scores, or bounds such as <1 and >=10", 10),
    "pdl1_tps": Marker(0, 100, "percentages, or bounds such as <1 and 1-49", 1),
    HAEMOGLOBIN: Marker(2, 25, "values from 2 to 25 g/dL, or bounds such as <10", 10),
    BELLMUNT: Marker(0, 4, "the number of risk factors", 1),
}


def bounds(cohort: AnnData, name: str) -> tuple[Floats, Floats]:
    """Each sample's lowest and highest possible value of a field, and NaN where it has none."""
    if name not in MARKERS or name not in cohort.obs:
        return numeric(cohort, name), numeric(cohort, name)
    cells = cohort.obs[name].astype(object)
    spans = {cell: stored_span(cell, name) for cell in cells.dropna().unique()}
    if unread := [cell for cell, span in spans.items() if span is None]:
        raise InputError(
            f"The column '{name}' holds {some(unread)}, and must hold {MARKERS[name].expected}. "
            f"Correct these values, or import them with {option('recode')}."
        )
    ends = {cell: span.ends for cell, span in spans.items() if span}
    table = np.array([ends.get(cell, (np.nan, np.nan)) for cell in cells]).reshape(-1, 2)
    return table[:, 0], table[:, 1]


def stored_span(cell: object, name: str) -> Span | None:
    """What a value of a marker's column allows, or None if the marker cannot have that value."""
    span = Span(cell, cell) if isinstance(cell, float) else Span.of(str(cell))
    return span if span and MARKERS[name].allows(span) else None


def compared(low: Floats, high: Floats, sign: str, limit: float | Floats) -> Floats:
    """1 or 0, and NaN where a value is missing or is a bound that does not settle the answer."""
    at_low, at_high = COMPARISONS[sign](low, limit), COMPARISONS[sign](high, limit)
    return np.where(np.isnan(low + limit) | (at_low != at_high), np.nan, at_low)


@dataclass(frozen=True)
class CutOff:
    """A field's value from which a patient is called positive."""

    field: str
    least: float

    def met(self, cohort: AnnData) -> Floats:
        """1 or 0 for each sample, or NaN. Refuses a cohort in which no sample can be called."""
        low, high = bounds(cohort, self.field)
        if np.isnan(low).all():
            given = "tmb_per_mb" if self.field == "tmb" else self.field
            raise InputError(
                f"The cohort has no '{self.field}'. "
                f"Import it with {option('mapping', {given: 'COLUMN'})}."
            )
        if self.field == "tmb":
            _check_per_megabase(cohort)
        return _settled(cohort, self.field, low, high, self.least)


def _settled(cohort: AnnData, name: str, low: Floats, high: Floats, least: float) -> Floats:
    """Who has `least` or more. Values such as `<1` and `>=1` would leave only the low ones."""
    calls = compared(low, high, ">=", least)
    unsettled = np.isnan(calls) & ~np.isnan(low)
    if unsettled.any() and pd.Series(calls).nunique() < 2:
        raise InputError(
            f"The column '{name}' holds {some(cohort.obs[name][unsettled])}, which does not say "
            f"who has {least:g} or more. Import the measured values."
        )
    return calls


CUT_OFFS = {
    "tmb-10": CutOff("tmb", 10),
    "pdl1-ic23": CutOff("pdl1_ic", 2),
    "cps-10": CutOff("pdl1_cps", MARKERS["pdl1_cps"].cut_off),
}


def _check_per_megabase(cohort: AnnData) -> None:
    record = info(cohort)
    unit = record.field_units.get("tmb")
    if unit == "per-mb":
        return
    column = next((c for c, field in record.field_columns.items() if field == "tmb"), "tmb")
    per_mb = option("mapping", {"tmb_per_mb": column})
    if "tmb" in relative_fields(cohort):
        cause = "the merge rescaled it. Merge cohorts that all declare TMB per megabase"
    elif unit == "count":
        cause = f"it is a count. Import it with {option('exome_mb', 'MEGABASES')} to convert it"
    else:
        cause = f"its unit is not declared. If it is per megabase, import it with {per_mb}"
    raise InputError(f"A cut-off of 10 is for TMB per megabase, and in this cohort {cause}.")


# Bellmunt et al. 2010, J Clin Oncol 28:1850. Each factor that is present scores one point.
RISK_FACTORS = {"ecog": (">", 0), HAEMOGLOBIN: ("<", 10), "liver_mets": (">", 0)}


def bellmunt_bounds(cohort: AnnData) -> tuple[Floats, Floats]:
    """As `bounds`, for the number of risk factors. It is unknown unless all three are known.

    The cohort's own column of scores comes first. Its gaps are filled from the factors only if it
    agrees with them elsewhere, since some trials count a fourth factor.
    """
    low, high = bounds(cohort, BELLMUNT)
    low, high = np.ceil(low), np.floor(high)
    factors = {name: compared(*bounds(cohort, name), *test) for name, test in RISK_FACTORS.items()}
    counted = np.sum(list(factors.values()), axis=0)
    if not ((counted < low) | (counted > high) | (low > len(factors))).any():
        low, high = (np.where(np.isnan(end), counted, end) for end in (low, high))
    if np.isnan(low).all():
        absent = [name for name, present in factors.items() if np.isnan(present).all()]
        mapping = option("mapping", dict.fromkeys(absent or factors, "COLUMN"))
        cause = f"the cohort has no {some(absent)}" if absent else "no patient has all three"
        raise InputError(
            f"The Bellmunt score needs ECOG, haemoglobin and liver metastases, and {cause}. Import "
            f"the cohort with {mapping}, or give the score itself with "
            f"{option('mapping', {BELLMUNT: 'COLUMN'})}."
        )
    return low, high


def bellmunt_points(cohort: AnnData) -> Floats:
    """The score as a number. A group such as `2-3` counts as its lowest, and `0-1` as missing."""
    low, high = bellmunt_bounds(cohort)
    has_any = _settled(cohort, BELLMUNT, low, high, MARKERS[BELLMUNT].cut_off)
    return np.where(np.isnan(has_any), np.nan, low)


def flags(calls: Floats, index: pd.Index) -> pd.Series:
    """Calls of 1, 0 and NaN as True, False and missing."""
    return pd.Series(calls, index).astype("boolean")
