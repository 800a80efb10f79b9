"""The figure that every recipe draws: its protocol and the nested one, each beside its null."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

import uc_bridge as ucb
from uc_bridge.papers.recipe import Sheet


def show_optimism(
    sheet: Sheet,
    name: str,
    caption: str,
    published: float,
    nested: pd.Series,
    nulls: Sequence[tuple[float, float]],
    *,
    metric: str = "ROC-AUC",
    chance: float = 0.5,
) -> None:
    """`nested` is a row of metrics, and `nulls` has both estimates for each shuffle.

    A shuffle in which the paper's protocol selects nothing is NaN. It is counted, not averaged.
    """
    if np.isnan(nested["estimate"]):
        raise ucb.InputError(f"the nested cross-validation gave no value: {nested['note']}")
    interval = nested[["estimate", "low", "high"]].tolist()
    shuffled = pd.DataFrame(nulls, columns=["as_published", "nested"], dtype=float)
    null = shuffled["as_published"].dropna()
    sheet.text(
        f"{name}: the {metric} is {published:.2f} as published, and {interval[0]:.2f} "
        f"({interval[1]:.2f} to {interval[2]:.2f}) nested. {_on_shuffles(null, len(shuffled))}"
    )
    ax = sheet.figure(name, caption, (6.5, 3.2)).subplots()
    both = shuffled["as_published"].tolist(), shuffled["nested"].tolist()
    ucb.pl.optimism(published, both[0], interval, both[1], metric=metric, chance=chance, ax=ax)
    real = pd.DataFrame({"labels": ["real"], "as_published": published, "nested": interval[0]})
    sheet.tables[name] = pd.concat([real, shuffled.assign(labels="shuffled")])


def _on_shuffles(null: pd.Series, shuffles: int) -> str:
    if len(null) == shuffles:
        return (
            f"On {shuffles} shuffles of the labels the protocol gives a mean of {null.mean():.2f}."
        )
    rest = f", and in the other {len(null)} gives {null.mean():.2f} on average" if len(null) else ""
    return f"In {shuffles - len(null)} of {shuffles} shuffles the protocol selects nothing{rest}."
