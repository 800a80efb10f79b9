"""Decision curves: the net benefit of treating by a method's held-out predictions."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from uc_bridge.cohort import Floats
from uc_bridge.errors import InputError, some
from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.evaluate.scored import Scored
from uc_bridge.stats.estimate import Estimate

THRESHOLDS = np.arange(1, 61) / 100
DECISION_COLUMNS = [
    "method", "cohort", "basis", "threshold", "net_benefit", "low", "high", "treat_all",
    "treated", "n", "derived_here",
]  # fmt: skip


def decision_curves(
    result: Evaluation,
    methods: str | Sequence[str] | None = None,
    *,
    cohort: str | None = None,
    thresholds: ArrayLike = THRESHOLDS,
) -> pd.DataFrame:
    """Net benefit of treating by each method's held-out predictions.

    That is responders treated per patient, less non-responders treated times the threshold's odds.
    Treating none scores 0.

    Parameters
    ----------
    result
        A comparison on response.
    methods
        By default all. Only patients that all of them can score count, so that the curves can be
        compared.
    cohort
        One of the comparison's cohorts; by default its first.
    thresholds
        Chances of response at which treatment is just worth giving; by default 0.01 to 0.60.

    Returns
    -------
    A row per method and `threshold`, with `net_benefit` and its pointwise 95% limits `low` and
    `high`, the net benefit of `treat_all`, the share `treated`, and `n`. `basis` is `probability`
    where patients at or above the threshold are treated, and `call` where the method has no
    probabilities and its training cut-off decides.

    Examples
    --------
    >>> ucb.pl.decision_curves(ucb.decision_curves(result, ["integrated", "tmb"]))
    """
    cohort = next(iter(result.patients)) if cohort is None else cohort
    cuts = np.ravel(thresholds).astype(float)
    if not (cuts.size and ((cuts > 0) & (cuts < 1)).all()):
        raise InputError("Thresholds are chances of response above 0 and below 1, such as 0.2.")
    rows = called(result, cohort)
    if rows.empty:
        raise InputError(
            f"Decision curves need response predictions, and there are none for '{cohort}'. "
            f"The comparison's cohorts are {some(result.patients)}, and it predicts "
            f"{result.endpoint}."
        )
    scored = rows["method"].unique().tolist()
    names = [methods] if isinstance(methods, str) else list(scored if methods is None else methods)
    if unknown := [name for name in names if name not in scored]:
        raise InputError(f"There are no predictions of {some(unknown)}. Choose {some(scored, 12)}.")
    rows = on_shared_samples(rows, names)
    if rows["outcome"].nunique() < 2:
        raise InputError(
            f"The patients that {some(names)} can all score do not include both a responder and a "
            "non-responder. Choose fewer `methods`."
        )
    metrics = result.metrics[result.metrics["cohort"] == cohort]
    derived = set(metrics.loc[metrics["derived_here"], "method"])
    held_out = result.scored[cohort, "response"]
    points = [
        {"method": name, "cohort": cohort, "derived_here": name in derived, **point}
        for name in dict.fromkeys(names)
        for point in _curve(rows[rows["method"] == name], cuts, held_out[name])
    ]
    return pd.DataFrame(points, columns=DECISION_COLUMNS)


def called(result: Evaluation, cohort: str) -> pd.DataFrame:
    """A cohort's response predictions, of the methods that made a call in every fold."""
    rows = result.predictions
    rows = rows[(rows["cohort"] == cohort) & (rows["endpoint"] == "response")]
    return rows[~rows["method"].isin(rows.loc[rows["call"].isna(), "method"])]


def on_shared_samples(predictions: pd.DataFrame, methods: Sequence[str]) -> pd.DataFrame:
    """These methods' predictions of the samples that all of them scored."""
    rows = predictions[predictions["method"].isin(methods)]
    return rows[rows.groupby("sample")["method"].transform("nunique") == len(set(methods))]


def _curve(rows: pd.DataFrame, cuts: Floats, method: Scored) -> Iterator[dict[str, Any]]:
    probable = method.gives_probability
    column = "score" if probable else "call"
    by_repeat = rows.pivot(index="sample", columns="repeat", values=column)
    samples = rows.drop_duplicates("sample").set_index("sample").loc[by_repeat.index]
    chances, responder = by_repeat.to_numpy(dtype=float), samples["outcome"].to_numpy() == 1
    clusters = samples["cluster"].nunique()
    inflation = method.inflation if probable else method.call_inflation
    for cut in cuts:
        worth = np.where(responder, 1, -cut / (1 - cut))
        # A call is 0 or 1, so it is the same at every threshold.
        treated = (chances >= cut).mean(axis=1)
        benefit = treated * worth
        influence = (benefit - benefit.mean()) / len(benefit)
        # One more responder's worth, so that treating no responder does not look certain.
        estimate = Estimate(benefit.mean(), influence, "real", clusters, len(benefit) ** -2)
        value, low, high = estimate.interval(samples["cluster"], inflation)
        yield {
            "basis": "probability" if probable else "call",
            "threshold": cut,
            "net_benefit": value,
            "low": low,
            "high": high,
            "treat_all": worth.mean(),
            "treated": treated.mean(),
            "n": samples["patient"].nunique(),
        }
