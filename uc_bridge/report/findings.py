"""One estimate in ordinary sentences: what it is, what its interval allows, what would settle it.

Each function takes a row with `estimate`, `low`, `high`, `n` and `verdict`, of one cohort or of a
pool, and claims no more than that verdict.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from uc_bridge.evaluate.added_value import ADDS, NOT_SHOWN, REVERSED
from uc_bridge.evaluate.verdicts import PLANNED, UNDECIDED
from uc_bridge.pl.style import METRIC_LABELS
from uc_bridge.report.wording import (
    ENDPOINT_NAMES,
    limit_text,
    limits,
    listed,
    p_equals,
    ratio_name,
)
from uc_bridge.stats.power import patients_needed
from uc_bridge.stats.ratios import CONSTANT, NOTHING_NEW, TOO_FEW

Row = Mapping[Any, Any]

MEANINGS = {
    "roc_auc": "how often it ranks a responder ahead of a non-responder",
    "c_index": "how often it correctly tells which of two patients fares better",
}
_WEAK = 0.6
# Effects to plan a study for, the largest first.
_USEFUL_LEVELS = (0.65, 0.6, 0.55)
_USEFUL_GAINS = (0.1, 0.05)
_USEFUL_RATIOS = (1.5, 1.25)


def prediction_clause(row: Row, who: str, endpoint: str, markers: Mapping[str, Row] = {}) -> str:
    """The conclusion, to follow "In this cohort, ". `markers` has its difference from each."""
    outcome, verdict = ENDPOINT_NAMES[endpoint], row["verdict"]
    standings = {name: _standing(pair) for name, pair in markers.items()}
    beaten, ahead, level, unknown = (
        listed(name for name, own in standings.items() if own == wanted)
        for wanted in ("better", "worse", "level", UNDECIDED)
    )
    if verdict == "better":
        text = f"{who} predicts {outcome} better than chance"
        text += f", and better than {beaten}" if beaten else ""
        text += f", but less well than {ahead}." if ahead else "."
        text += f" It has little or no advantage over {level}." if level else ""
        return text + (f" Whether it beats {unknown} is still open." if unknown else "")
    if verdict == "worse":
        text = f"{who} predicts {outcome} in the opposite direction to the one expected."
    elif verdict == TOO_FEW:
        text = f"there are too few patients to tell whether {who} predicts {outcome}."
    elif row["high"] < _WEAK:
        text = f"{who} predicts {outcome} weakly, if at all."
    else:
        text = f"there is no clear evidence that {who} predicts {outcome}."
    text += f" It does worse than {ahead}." if ahead else ""
    return text + (f" It does better than {beaten}." if beaten else "")


def _standing(pair: Row) -> str:
    """A difference that is not significant may still rule out any useful lead."""
    if pair["verdict"] in ("better", "worse"):
        return str(pair["verdict"])
    return "level" if pair["high"] < min(_USEFUL_GAINS) else UNDECIDED


def against_chance(row: Row, metric: str, opening: str = "Its") -> str:
    """The ROC-AUC or C-index with its meaning and, where it is inconclusive, what is left open."""
    name = METRIC_LABELS[metric]
    text = (
        f"{opening} {name} is {row['estimate']:.2f} (95% CI {limits(row, 0.5)}) in "
        f"{_patients(row)}. That is {MEANINGS[metric]}: 0.5 is chance and 1 is perfect."
    )
    if row["verdict"] in ("better", "worse"):
        return text
    text += f" The interval allows both chance and a true value as high as {row['high']:.2f}."
    levels = (level for level in _USEFUL_LEVELS if level < row["high"])
    return text + _to_settle(row, levels, logit, f"a true {name} of {{:.2f}}")


def against_marker(row: Row, marker: str, metric: str, *, plan: bool = True) -> str:
    """A difference from a marker. With `plan`, also the patients who would settle it."""
    size = f"{abs(row['estimate']):.2f}"
    side = "higher" if row["estimate"] > 0 else "lower"
    gap = "about the same as" if size == "0.00" else f"{size} {side} than"
    text = (
        f"In the {_patients(row)} who have both, its {METRIC_LABELS[metric]} is {gap} that of "
        f"{marker}"
    )
    p = p_equals(row["p_adjusted"], adjusted=row["family_size"] > 1)
    low, high = (limit_text(abs(row[end]), 0) for end in ("low", "high"))
    if row["verdict"] in ("better", "worse"):
        span = f"{low} to {high}" if side == "higher" else f"{high} to {low}"
        return f"{text} (95% CI {span} {side}; {p})."
    text += f". That is not significant ({p}): it could be up to {low} worse or {high} better."
    gains = [gain for gain in _USEFUL_GAINS if plan and gain < row["high"]]
    known = {gain: row[column] for column, gain in PLANNED.items() if column in row}
    return text + _to_settle(row, gains, float, "a true lead of {:.2f}", known)


def addition_clause(verdict: str, who: str, baseline: str, endpoint: str) -> str:
    """The conclusion on added value, to follow "In this cohort, "."""
    outcome = ENDPOINT_NAMES[endpoint]
    adds = f"{who} adds to {baseline} in predicting {outcome}"
    return {
        ADDS: f"{adds}.",
        REVERSED: f"{adds}, but in the opposite direction to the one expected.",
        NOT_SHOWN: f"there is no clear evidence that {adds}.",
        TOO_FEW: f"there are too few patients to tell whether {adds}.",
        NOTHING_NEW: f"{who} tells nothing that is not already in {baseline}.",
        CONSTANT: f"{who} is the same for every patient, and so cannot add to {baseline}.",
    }[verdict]


def given_baseline(row: Row, endpoint: str, baseline: str = "the factors adjusted for") -> str:
    """An odds or hazard ratio that is adjusted for the baseline, with its meaning."""
    what = "the odds of response change" if endpoint == "response" else "the risk changes"
    ratio, p = (
        f"{row['estimate']:.2f}",
        p_equals(row["p_adjusted"], adjusted=row["family_size"] > 1),
    )
    text = (
        f"Its adjusted {ratio_name(endpoint)} is {ratio} (95% CI {limits(row, 1)}; {p}) in "
        f"{_patients(row)}. That is the factor by which {what} with each standard deviation of "
        f"the score, among patients who are alike in {baseline}: 1 means that it adds nothing."
    )
    if row["verdict"] != NOT_SHOWN:
        return text
    rises = row["estimate"] >= 1
    end = row["high" if rises else "low"]
    if not 0 < end < np.inf:
        return text
    side = "high" if rises else "low"
    text += f" The score may add nothing, or its true ratio may be as {side} as {end:.2f}."
    ratios = (r if rises else 1 / r for r in _USEFUL_RATIOS if np.log(r) < abs(np.log(end)))
    return text + _to_settle(row, ratios, np.log, "a true ratio of {:.2f}")


def in_other_cohorts(row: Row, name: str, null: float) -> str:
    """What random effects say about cohorts that were not studied. Empty under three cohorts."""
    if pd.isna(row["random_low"]):
        return ""
    span = limits({"low": row["random_low"], "high": row["random_high"]}, null)
    text = (
        f"Over other cohorts like these, the average {name} could be anything from {span} (random "
        "effects)"
    )
    is_decided = not row["low"] <= null <= row["high"]
    if is_decided and row["random_low"] <= null <= row["random_high"]:
        text += ", so the finding may not carry over to them"
    if differ_widely(row):
        return (
            f"An estimated {row['i2']:.0%} of the variation between the cohorts' results is more "
            f"than chance would give (I²). {text}."
        )
    return text + "."


def differ_widely(pool: Row) -> bool:
    """Whether a pooled figure hides much disagreement between its cohorts."""
    return bool(pd.notna(pool["random_low"]) and pool["i2"] >= 0.5)


def _patients(row: Row) -> str:
    return f"{int(row['n']):,} patients"


def _to_settle(
    row: Row,
    effects: Iterable[float],
    scale: Callable[[float], float],
    wording: str,
    known: Mapping[float, float] = {},
) -> str:
    """A study's size for the first effect that this one was too small for. `scale` is 0 at none."""
    for effect in effects:
        with np.errstate(divide="ignore"):
            ends = scale(row["low"]), scale(row["high"])
        needed = known.get(effect) or patients_needed(row["n"], *ends, scale(effect))
        if row["n"] < needed < np.inf:
            count = f"{float(f'{needed:.2g}'):,.0f}"
            return f" Detecting {wording.format(effect)} would take about {count} patients."
    return ""
