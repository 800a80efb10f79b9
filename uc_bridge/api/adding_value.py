"""`added_value`: what a method's score adds to TMB and the clinical fields."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from uc_bridge._docs import shared_parameters
from uc_bridge.api.arguments import CohortSource
from uc_bridge.api.chosen_methods import About, Methods
from uc_bridge.api.comparing import compare
from uc_bridge.api.result import Comparison
from uc_bridge.api.supplied_scores import Scores
from uc_bridge.evaluate.pooling import ADDED_VALUE
from uc_bridge.evaluate.subgroups import Condition
from uc_bridge.genes.matching import MIN_COVERAGE
from uc_bridge.models.tmb_clinical import BASELINE


@dataclass(frozen=True, repr=False, eq=False)
class AddedValue:
    """The result of `added_value`. Printing it gives the answer in plain words."""

    comparison: Comparison
    """The whole run: each method alone, the model `baseline`, and each `baseline+method`."""

    @property
    def table(self) -> pd.DataFrame:
        """By cohort and method: the adjusted `ratio`, its `verdict`, and the model's `gain`."""
        return self.comparison.added_value

    @property
    def pooled(self) -> pd.DataFrame:
        """Each method's adjusted ratio and verdict over the cohorts that it did not learn from."""
        rows = self.comparison.pooled
        return rows[rows["metric"] == ADDED_VALUE].reset_index(drop=True)

    def __repr__(self) -> str:
        return repr(self.comparison)

    def _repr_html_(self) -> str:
        return self.comparison._repr_html_()


@shared_parameters
def added_value(
    cohort: CohortSource,
    methods: Methods = None,
    *,
    baseline: Any = BASELINE,
    endpoint: str = "response",
    validate: CohortSource | Sequence[CohortSource] | None = None,
    subset: Condition | None = None,
    all_visits: bool = False,
    scores: Scores | None = None,
    about: About = None,
    repeats: int = 5,
    folds: int | pd.Series | pd.DataFrame = 5,
    min_coverage: float = MIN_COVERAGE,
    seed: int = 0,
    jobs: int | None = None,
    progress: bool = True,
    output: str | Path | None = None,
    overwrite: bool = False,
) -> AddedValue:
    """Test whether each method's score adds to TMB and the clinical fields, and by how much.

    This is `compare` with a `baseline`. The held-out score is tested by likelihood ratio, on the
    patients who have every column of the baseline. The gain is the change in ROC-AUC or C-index
    when the score joins the baseline's model, in the same folds.

    Parameters
    ----------
    {cohort_or_path}
    methods
        Those whose scores are added, one at a time, given as for `compare`.
    baseline
        Columns of `obs`, as a list or as in `"tmb,pdl1"`. `clinical` stands for the clinical fields
        that the cohort has, and `tmb-clinical` for those and TMB. Each column uses up a responder
        or an event, so a short baseline has more power.
    {endpoint}
    {validate}
    {subset}
    {all_visits}
    {scores}
    {about}
    repeats
        Rounds of cross-validation.
    {folds}
    {min_coverage}
    {seed}
    {jobs}
    progress
        Show a bar on a terminal or in a notebook, and elsewhere a line a minute.
    output
        A folder to write the results to, among them `added_value.tsv`.
    {overwrite}

    Returns
    -------
    An `AddedValue`, with a row per cohort and method in `table`. No slot is written.

    Examples
    --------
    >>> found = ucb.added_value(ucb.datasets.simulate(200, 400), ["tge8"], baseline="tmb")
    >>> found.table[["method", "gain", "ratio", "p_adjusted", "verdict"]]
    """
    result = compare(
        cohort,
        methods,
        baseline=BASELINE if baseline is None else baseline,
        endpoint=endpoint,
        validate=validate,
        subset=subset,
        all_visits=all_visits,
        scores=scores,
        about=about,
        repeats=repeats,
        folds=folds,
        min_coverage=min_coverage,
        seed=seed,
        jobs=jobs,
        progress=progress,
        output=output,
        overwrite=overwrite,
    )
    return AddedValue(result)
