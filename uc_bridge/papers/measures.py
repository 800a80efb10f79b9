"""Measures of a predictor, from a paper's own protocol and from a comparison."""

import math
from dataclasses import dataclass

import pandas as pd
from anndata import AnnData
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

import uc_bridge as ucb
from uc_bridge.papers.recipe import Interval

MEASURES = ("auc", "accuracy", "f1", "tp", "tn", "fp", "fn")
_ENDS = ["estimate", "low", "high"]
NO_VALUE = (math.nan, math.nan, math.nan)


def responses(cohort: AnnData) -> pd.Series:
    """True for a responder, for the samples whose response is known."""
    return pd.Series(ucb.cohort.outcome(cohort, "response").event, cohort.obs_names).dropna() == 1


def with_response(cohort: AnnData) -> AnnData:
    responder = responses(cohort)
    if responder.nunique() < 2:
        name = ucb.cohort.info(cohort).name
        raise ucb.InputError(f"needs responders and non-responders in '{name}'")
    return cohort[responder.index].copy()


def baseline(responder: pd.Series) -> float:
    """The accuracy of giving everyone the commoner call."""
    return float(max(responder.mean(), 1 - responder.mean()))


def share(hits: pd.Series, *, cross_validated: bool = False) -> Interval:
    """The mean of a value per patient, with Wilson's limits.

    Cross-validation counts half the patients, as `compare` does to allow for the training.
    """
    if hits.empty:
        return NO_VALUE
    size = math.ceil(len(hits) / 2) if cross_validated else len(hits)
    estimate = float(hits.mean())
    limits = binomtest(round(estimate * size), size).proportion_ci(method="wilson")
    return estimate, min(limits.low, estimate), max(limits.high, estimate)


def number(hits: pd.Series, *, cross_validated: bool = False) -> Interval:
    """As `share`, in patients."""
    estimate, low, high = share(hits, cross_validated=cross_validated)
    return estimate * len(hits), low * len(hits), high * len(hits)


def tested(model: ucb.models.Method, cohort: AnnData) -> dict[str, float]:
    """A fitted model's measures in the patients that it can score."""
    scores = pd.Series(model.score_samples(cohort), cohort.obs_names).dropna()
    truth, call = responses(cohort)[scores.index], scores > model.threshold_
    if truth.nunique() < 2:
        name = ucb.cohort.info(cohort).name
        raise ucb.InputError(f"needs the model's inputs for both response groups of '{name}'")
    tp, tn = (call & truth).sum(), (~call & ~truth).sum()
    fp, fn = (call & ~truth).sum(), (~call & truth).sum()
    auc, accuracy = roc_auc_score(truth, scores), (tp + tn) / len(truth)
    values = (auc, accuracy, 2 * tp / (2 * tp + fp + fn), tp, tn, fp, fn)
    return dict(zip(MEASURES, values, strict=True))


def metric(result: ucb.Comparison, name: str, *, within: str = "") -> pd.Series:
    """A lone method's metric, in the first cohort or group whose label ends in `within`."""
    rows = result.metrics[result.metrics["cohort"].str.endswith(within)]
    found = rows[rows["metric"] == name]
    return found.iloc[0] if len(found) else _no_value(rows)


def _no_value(metrics: pd.DataFrame) -> pd.Series:
    why = "; ".join(metrics["note"].dropna().unique())
    return pd.Series([*NO_VALUE, why], [*_ENDS, "note"])


@dataclass(frozen=True)
class HeldOut:
    """A comparison's cross-validation or, with `external`, its validation cohort."""

    result: ucb.Comparison
    external: bool = False
    endpoint: str = "response"

    def rows(self, table: pd.DataFrame, method: str | None = None) -> pd.DataFrame:
        chosen = (table["protocol"] == "external") == self.external
        chosen &= table["endpoint"] == self.endpoint
        return table[chosen if method is None else chosen & (table["method"] == method)]

    def predictions(self, method: str | None = None) -> pd.DataFrame:
        return self.rows(self.result.predictions, method).dropna(subset=["score", "outcome"])

    def measure(self, method: str, name: str) -> pd.Series:
        """A metric or one of `MEASURES`: `estimate`, `low` and `high`, or a `note` on why not."""
        metrics = self.rows(self.result.metrics, method)
        rows = self.predictions(method)
        found = metrics[metrics["metric"] == {"auc": "roc_auc"}.get(name, name)]
        if len(found):
            return found.iloc[0]
        if rows.empty or name not in ("accuracy", "tp", "tn", "fp", "fn"):
            return _no_value(metrics)
        right = rows["call"].astype(bool) == (rows["outcome"] == 1)
        hits = (~right if name in ("fp", "fn") else right).groupby(rows["sample"]).mean()
        if name == "accuracy":
            return pd.Series(share(hits, cross_validated=not self.external), _ENDS)
        group = rows.groupby("sample")["outcome"].first() == int(name in ("tp", "fn"))
        return pd.Series(number(hits[group], cross_validated=not self.external), _ENDS)

    def aucs(self) -> pd.DataFrame:
        """A table for `pl.forest`, of the methods that ran."""
        metrics = self.rows(self.result.metrics)
        return metrics[metrics["metric"] == "roc_auc"].dropna(subset="estimate")

    def lead(self, method: str, other: str) -> Interval:
        """One method's AUC minus another's, in the same patients."""
        pairs = self.result.differences
        pairs = pairs[pairs["cohort"].isin(self.predictions()["cohort"].unique())]
        for pair in pairs.to_dict("records"):
            if (pair["method_a"], pair["method_b"]) == (method, other):
                return pair["difference"], pair["unadjusted_low"], pair["unadjusted_high"]
            if (pair["method_a"], pair["method_b"]) == (other, method):
                return -pair["difference"], -pair["unadjusted_high"], -pair["unadjusted_low"]
        return NO_VALUE
