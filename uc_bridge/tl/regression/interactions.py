"""Whether an effect differs between groups, such as treatment arms, and what it is in each."""

from collections.abc import Callable
from itertools import permutations

import numpy as np
import pandas as pd
from scipy.stats import chi2

from uc_bridge.categories import level_text
from uc_bridge.cohort import Floats
from uc_bridge.stats.wald import wald_table
from uc_bridge.tl.regression.terms import TIMES, Design


def interaction_tests(design: Design, statistic: Callable[[list[int]], float]) -> pd.DataFrame:
    """As R's `drop1`. `statistic` is the chi-squared value for dropping some columns."""
    tested = {
        TIMES.join(term): design.places(term)
        for term in design.columns
        if len(term) > 1 and not any(set(term) < set(other) for other in design.columns)
    }
    table = pd.DataFrame(index=pd.Index(tested.keys(), name="term", dtype=object))
    table["statistic"] = np.maximum([statistic(places) for places in tested.values()], 0.0)
    table["df"] = np.array([len(places) for places in tested.values()], dtype=int)
    return table.assign(p_value=chi2.sf(table["statistic"], table["df"]))


def effects_by_level(
    design: Design, coefficients: Floats, covariance: Floats, ratio: str
) -> pd.DataFrame:
    """Each variable's effect at each level of a category, or two-valued number, that modifies it.

    A variable in several interactions has no one effect at a level, and gets no rows.
    """
    interactions = [term for term in design.columns if len(term) > 1]
    weights = {}
    for term in (term for term in interactions if len(term) == 2):
        for name, modifier in permutations(term):
            if (name,) not in design.columns:
                continue
            own, coded, levels = (
                design.codings[name],
                design.codings[modifier],
                design.variables[modifier],
            )
            is_continuous = levels.dtype != "category" and levels.nunique() > 2
            if is_continuous or sum(name in other for other in interactions) > 1:
                continue
            shape = [design.codings[part].shape[1] for part in term]
            products = np.reshape(design.places(term), shape)
            products = products if name == term[0] else products.T
            for column, main, crossed in zip(own, design.places((name,)), products, strict=True):
                for level, coding in coded.groupby(levels, observed=True).first().iterrows():
                    row = np.zeros(len(coefficients))
                    row[main], row[crossed] = 1, coding
                    weights[f"{column} in {modifier} {level_text(level)}"] = row
    contrasts = np.reshape(list(weights.values()), (len(weights), len(coefficients)))
    errors = np.sqrt(((contrasts @ covariance) * contrasts).sum(axis=1))
    names = pd.Index(weights.keys(), name="term", dtype=object)
    return wald_table(contrasts @ coefficients, errors, names, ratio=ratio)
