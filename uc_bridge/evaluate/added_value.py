"""Whether each held-out score adds to the baseline, and how much the baseline's model gains."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from uc_bridge.evaluate.baseline import Design, Stacked
from uc_bridge.evaluate.differences import difference_table, families, family_of, gaps
from uc_bridge.evaluate.scored import Scored
from uc_bridge.stats.multiplicity import SIGNIFICANCE
from uc_bridge.stats.ratios import NOTHING_NEW, Ratio, Stratum

ADDS = "adds"
REVERSED = "adds, in reverse"
NOT_SHOWN = "not shown to add"
DERIVED = "derived here"
NOT_RUN = "not run"
GAIN_COLUMNS = ["baseline", "estimate", "gain", "low", "high"]
ADDED_VALUE_COLUMNS = [
    "method", "cohort", "endpoint", "metric", *GAIN_COLUMNS, "n", "ratio", "ratio_low",
    "ratio_high", "p_value", "p_adjusted", "verdict", "family_size", "derived_here", "status",
    "note",
]  # fmt: skip


class Tested(NamedTuple):
    """A method's ratio, fitted with its score turned so that a higher ratio is a better one."""

    scored: Scored
    ratio: Ratio

    def as_defined(self, low: float, high: float) -> tuple[float, float, float]:
        """The ratio and these limits of its coefficient, for the score as it was defined."""
        found = np.array([self.ratio.coefficient, low, high])
        ratio, low, high = np.exp(-found[[0, 2, 1]] if self.scored.turned else found)
        return ratio, low, high


def with_fields(scored: Scored, fields: pd.DataFrame | None) -> Scored:
    """One sample of each patient who has a row in `fields`."""
    complete = scored if fields is None else scored.only(scored.samples.isin(fields.index))
    return complete.one_per_patient()


def stratum(scored: Scored, fields: pd.DataFrame | None) -> Stratum:
    """The score as the normal quantiles of its ranks, so that neither skew nor unit matters."""
    x = np.empty((len(scored.samples), 0)) if fields is None else fields.loc[scored.samples]
    score = ndtri(scored.quantiles()).mean(axis=0)
    return Stratum.of(score, np.asarray(x), scored.outcome, scored.clusters)


def ratio_table(
    found: Sequence[Tested], verdicts: tuple[str, str, str] = (ADDS, REVERSED, NOT_SHOWN)
) -> pd.DataFrame:
    """A row per method. Limits and verdicts allow for its family, by Bonferroni's correction."""
    among = np.empty(len(found), dtype=int)
    for members in families([family_of(each.scored.spec.name) for each in found]):
        among[members] = len(members)
    rows = []
    for each, size in zip(found, among, strict=True):
        (low, high), p_value = each.ratio.limits(SIGNIFICANCE / size), each.ratio.p_value
        if each.scored.refitted and each.ratio.coefficient < 0:
            # Given the fields that it learned from, a held-out score leans against the outcome.
            high, p_value = max(high, 0.0), 1.0
        verdict = verdicts[0] if low > 0 else verdicts[1] if high < 0 else verdicts[2]
        tests = p_value, min(p_value * size, 1.0), verdict, size
        rows.append((each.scored.spec.name, *each.as_defined(low, high), *tests))
    columns = ["estimate", "low", "high", "p_value", "p_adjusted", "verdict", "family_size"]
    return pd.DataFrame(rows, columns=["method", *columns])


def added_value_table(
    rows: pd.DataFrame, scored: Mapping[str, Scored], design: Design
) -> pd.DataFrame:
    """`rows` are one cohort's headline metrics, of the methods to test."""
    found: dict[str, dict[str, Any]] = {}
    tested = []
    for row in rows.itertuples():
        entry = found.setdefault(row.method, {"verdict": NOT_RUN})
        if row.method not in scored:
            continue
        own = with_fields(scored[row.method], design.values)
        patients = stratum(own, design.values)
        entry["n"] = own.n
        if obstacle := NOTHING_NEW if design.holds(own.spec) else patients.obstacle:
            entry["verdict"] = obstacle
            continue
        each = Tested(own, Ratio.fit([patients], own.inflation))
        if row.derived_here:
            limits = each.as_defined(*each.ratio.limits())
            entry |= zip(("ratio", "ratio_low", "ratio_high"), limits, strict=True)
            entry["verdict"] = DERIVED
        else:
            tested.append(each)
    names = {"estimate": "ratio", "low": "ratio_low", "high": "ratio_high"}
    for test in ratio_table(tested).rename(columns=names).to_dict("records"):
        found[test.pop("method")] |= test
    for method, gain in _gains(scored).items():
        found.get(method, {}).update(gain)
    table = rows.drop(columns=["estimate", "low", "high", "n"])
    table = table.join(pd.DataFrame.from_dict(found, orient="index"), on="method")
    table = table.reindex(columns=ADDED_VALUE_COLUMNS).astype(
        {"n": "Int64", "family_size": "Int64"}
    )
    return table.sort_values(["derived_here", "p_value"], kind="stable")


def _gains(scored: Mapping[str, Scored]) -> dict[str, dict[str, float]]:
    """By method, the baseline model's performance without and with its score."""
    models: dict[str | None, Scored] = {}
    for each in scored.values():
        if isinstance(model := each.spec.estimator, Stacked):
            models[model.added.name if model.added else None] = each
    found = {}
    for method, each in models.items():
        if method and None in models and (gap := gaps([(each, models[None])])):
            row = difference_table(gap).iloc[0]
            figures = row[["estimate_b", "estimate_a", "difference", "low", "high"]]
            found[method] = dict(zip(GAIN_COLUMNS, figures, strict=True))
    return found
