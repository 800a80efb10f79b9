"""`added_value`: what a method's score adds to TMB and the clinical fields."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData

from uc_bridge.api import provenance
from uc_bridge.api.arguments import CohortSource, load
from uc_bridge.api.chosen_methods import About, Methods, choose
from uc_bridge.api.comparing import compare
from uc_bridge.api.result import FILES, Comparison, write_results
from uc_bridge.api.supplied_scores import Scores, join_scores
from uc_bridge.errors import InputError
from uc_bridge.evaluate.gains import gains, with_tests
from uc_bridge.evaluate.screening import screen
from uc_bridge.evaluate.stacking import stacked_spec
from uc_bridge.evaluate.subgroups import Condition, conditions
from uc_bridge.genes.matching import MIN_COVERAGE
from uc_bridge.models import registry
from uc_bridge.models.ridge import Clinical
from uc_bridge.models.spec import MethodSpec
from uc_bridge.models.tmb_clinical import BASELINE
from uc_bridge.report import added_value as report
from uc_bridge.report.page import journal_style, notebook_html
from uc_bridge.runtime.results_folder import check_folder


@dataclass(frozen=True, repr=False, eq=False)
class AddedValue:
    """The result of `added_value`. Printing it gives the answer in plain words."""

    table: pd.DataFrame
    """A row per cohort and method: the `gain` in ROC-AUC or C-index, the adjusted odds or hazard
    `ratio`, its likelihood-ratio `p_value`, `p_adjusted` and the `verdict`."""
    comparison: Comparison
    """The baseline and each `baseline+method`, with their predictions and other metrics."""

    def __repr__(self) -> str:
        return str(report.answer(self.table, self.comparison))

    def _repr_html_(self) -> str:
        with journal_style():
            picture = report.overview(self.table, self.comparison)
            return notebook_html(report.answer(self.table, self.comparison), picture)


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

    The held-out score is tested by likelihood ratio, given the baseline's fields. The effect size
    is the gain in ROC-AUC or C-index when it joins the baseline's model, in the same folds.

    Parameters
    ----------
    cohort
        A cohort, or the path of its `.h5ad`. It is not changed.
    methods
        Those whose scores are added, one at a time, given as for `compare`.
    baseline
        `tmb-clinical`, `clinical`, or `ucb.models.Clinical(fields)`. The test needs more responders
        or events than there are fields, plus one.
    endpoint
        `response`, `os`, `pfs` or `dss`.
    validate
        Cohorts to score with models fitted on all of `cohort`. Two or more are also pooled.
    subset
        Keep only these samples of `cohort`: `"sex=F"` or `{"sex": "F"}`. A validation cohort takes
        only a condition on a visit that varies within its patients.
    all_visits
        Go on although patients have samples from several visits.
    scores
        Scores made elsewhere, a column each, by sample ID. Higher means more likely to respond or,
        for survival, higher risk. `predict`'s output will do.
    about
        By the name of a signature or a column of scores, a dict: `high_means` (`response` or
        `resistance`), `derived_from` (a cohort on which it is not ranked), and the `unit` that a
        signature's weights were made for (`zscore`, `log2-tpm`, `tpm`, `log2-cpm`, `log2-fpkm`, or
        `log2` for any log values).
    repeats
        Rounds of cross-validation.
    folds
        How many, or your own fold for each sample ID, with a column per repeat.
    min_coverage
        The share of each gene list, or of a signature's absolute weight, that must be measured.
    seed
        The same seed gives the same numbers, at any `jobs`.
    jobs
        Processes to use; all cores by default.
    progress
        Show a bar on a terminal or in a notebook, and elsewhere a line a minute.
    output
        A folder for the files of `compare`, and `added_value.tsv`.
    overwrite
        Replace other results in `output`.

    Returns
    -------
    An `AddedValue`, with a row per cohort and method in `table`. No slot is written.

    Examples
    --------
    >>> found = ucb.added_value(ucb.datasets.simulate(200, 400), ["tge8"])
    >>> found.table[["method", "gain", "ratio", "p_adjusted", "verdict"]]
    """
    main = load(cohort, output)
    sources = [validate] if isinstance(validate, CohortSource) else validate or []
    others = [load(source, output) for source in sources]
    base = _baseline(baseline, [main, *others], endpoint)
    samples = main.obs_names.append([other.obs_names for other in others])
    supplied = None if scores is None else join_scores(scores, samples)
    if supplied is not None:  # `compare` gets these inside the stacked methods, out of its sight.
        screen([main, *others], conditions(subset), [], supplied, all_visits=all_visits)
    chosen = choose(methods, endpoint, supplied, about)
    apart = (spec for spec in chosen if base.name not in (spec.name, spec.fallback))
    usable = (_or_reduced(spec, main, min_coverage) for spec in apart)
    added = {spec.name: spec for spec in usable}
    if not added:
        raise InputError(f"{base.name} is the baseline. Give a method to add to it.")
    specs = choose([base, *(stacked_spec(base, spec) for spec in added.values())], endpoint, None)
    if output is not None:
        # Before the fitting, as far as the run is known here. `write` checks the rest.
        known: dict[str, Any] = {"methods": provenance.describe_methods(specs)}
        if isinstance(folds, int):
            known["inputs"] = [provenance.describe_cohort("cohort", main)]
            known["inputs"] += [provenance.describe_cohort("validation", each) for each in others]
        check_folder(Path(output), known, overwrite=overwrite, names=[*FILES, "added_value.tsv"])
    run = partial(
        compare,
        main,
        endpoint=endpoint,
        validate=others,
        subset=subset,
        all_visits=all_visits,
        repeats=repeats,
        folds=folds,
        min_coverage=min_coverage,
        seed=seed,
        jobs=jobs,
        progress=progress,
    )
    result, alone = run(specs), run(list(added.values()))
    table = gains(result, base.name)
    table["method"] = table["method"].str.removeprefix(f"{base.name}+")
    table = with_tests(table, alone, base.estimator.get_params()["fields"])
    if output is not None:
        page = partial(report.write_report, table)
        write_results(result, Path(output), page, {"added_value": table}, overwrite=overwrite)
    return AddedValue(table, result)


def _baseline(baseline: Any, cohorts: list[AnnData], endpoint: str) -> MethodSpec:
    named = baseline if isinstance(baseline, str) else {"baseline": baseline}
    spec, *more = choose(named, endpoint, None)
    if more or not isinstance(spec.estimator, Clinical):
        raise InputError(
            f"The baseline is `{BASELINE}`, `clinical` or `ucb.models.Clinical(fields)`, "
            f"not {baseline!r}."
        )
    for cohort in cohorts:
        spec = _or_reduced(spec, cohort, MIN_COVERAGE)
    if reason := spec.needs.lacking(cohorts[0]):
        hint = " Without TMB, use --baseline clinical." if "needs 'tmb'" in reason else ""
        raise InputError(f"The baseline {spec.name} {reason}.{hint}")
    return spec


def _or_reduced(spec: MethodSpec, cohort: AnnData, min_coverage: float) -> MethodSpec:
    if spec.fallback and spec.needs.lacking(cohort, min_coverage):
        reduced = registry.get(spec.fallback)
        if not reduced.needs.lacking(cohort, min_coverage):
            return reduced
    return spec
