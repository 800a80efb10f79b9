"""A small p-value for the opposite effect must not count as agreement with a claim."""

import pandas as pd


def directed(p: float, as_claimed: bool, *, one_sided: bool = True) -> tuple[float, str]:
    """The value to judge for a two-sided `p`, and a note if the effect runs against the claim.

    That value is the one-sided p or, without `one_sided`, 1: a test of four groups has no sides.
    """
    if as_claimed or not p < 1:
        return p, ""
    against = f"the effect runs against the claim (two-sided p = {p:.2g})"
    if one_sided:
        return 1 - p / 2, f"{against}, so the value is the one-sided p in the claim's direction"
    return 1.0, f"{against}, so it is counted as 1"


def relative_deaths(samples: pd.DataFrame) -> pd.Series:
    """Each group's events over those that the log-rank test expects, from `kaplan_meier`'s samples.

    A hazard ratio will not do: it has no estimate just where the groups are furthest apart.
    """
    member, time = pd.get_dummies(samples["groupby"]), samples["time"]
    died = samples["event"] == 1
    expected = sum(member[time >= t].mean() for t in time[died])
    return member[died].sum() / expected
