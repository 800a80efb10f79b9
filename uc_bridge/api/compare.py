"""`compare`, and `added_value`, which is `compare` with a baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from uc_bridge._docs import shared_parameters
from uc_bridge.api.arguments import CohortSource, check_coverage, load, whole
from uc_bridge.api.results import FILES, Comparison, methods_to_show
from uc_bridge.cohort import info, outcome
from uc_bridge.evaluate import provenance, subgroups
from uc_bridge.evaluate.added_value import Baseline
from uc_bridge.evaluate.chosen_methods import About, Methods, choose
from uc_bridge.evaluate.picked_genes import picked_lists
from uc_bridge.evaluate.plan import Plan, baseline_specs, pooling_cautions
from uc_bridge.evaluate.pooling import ADDED_VALUE
from uc_bridge.evaluate.runs import (
    Run,
    execute,
    shortened_lists,
    unknown_origins,
    unmatched_origins,
    with_fallbacks,
)
from uc_bridge.evaluate.screening import screen
from uc_bridge.evaluate.subgroups import Condition
from uc_bridge.evaluate.supplied import Scores, join_scores, score_saved_models
from uc_bridge.evaluate.tables import assess, tabulate
from uc_bridge.genes.matching import MIN_COVERAGE
from uc_bridge.models.base import Needs
from uc_bridge.models.penalised import BASELINE
from uc_bridge.pp.origins import has_fingerprints
from uc_bridge.pp.sample_digests import with_fingerprints
from uc_bridge.runtime.executor import page_out
from uc_bridge.runtime.output import check_folder
from uc_bridge.runtime.settings import running
from uc_bridge.tl.enrichment import GeneSets, measured_sets

RESULTS_FORMAT_VERSION = 1


@shared_parameters
def compare(
    cohort: CohortSource,
    methods: Methods = None,
    *,
    endpoint: str = "response",
    validate: CohortSource | Sequence[CohortSource] | None = None,
    baseline: Any = None,
    subset: Condition | None = None,
    all_visits: bool = False,
    by: str | None = None,
    holdout: Condition | None = None,
    leave_out: str | None = None,
    scores: Scores | None = None,
    about: About = None,
    repeats: int = 5,
    folds: int | pd.Series | pd.DataFrame = 5,
    permutations: int = 0,
    min_coverage: float = MIN_COVERAGE,
    gene_sets: GeneSets | None = None,
    show: str | Sequence[str] | None = None,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: Any = None,
    cache: bool | None = None,
    progress: bool = True,
    output: str | Path | None = None,
    overwrite: bool = False,
) -> Comparison:
    """Compare methods by repeated nested cross-validation, and on other cohorts.

    Parameters
    ----------
    {cohort_or_path}
    methods
        Names from `uc-bridge methods`, estimators, saved models, and signatures: a list of genes,
        weights by gene, `up` and `down` lists, or a table. Models and signatures may be paths. A
        dict names them, and `"default"` is the default set. A list of only genes is one signature,
        and so is each single gene among other methods.
    {endpoint}
    {validate}
    baseline
        Ask what each method adds to these columns, given as for `added_value`.
    {subset}
    {all_visits}
    by
        A column within whose values the held-out scores are also judged.
    holdout
        Samples to keep out of all fitting, and score as an external cohort.
    leave_out
        A column, such as a merge's `cohort`. Each of its values is also scored by models fitted on
        the other patients. Those results are pooled.
    {scores}
    {about}
    repeats
        Rounds of cross-validation.
    {folds}
    permutations
        How often to refit with shuffled outcomes.
    {min_coverage}
    gene_sets
        A GMT file or collection for the enrichment of chosen genes, in place of GO.
    {show}
    {seed}
    {jobs}
    {scheduler}
    cache
        False neither reads nor stores finished fits. `ucb.running` has further settings.
    progress
        Show the time left: a bar on a terminal or in a notebook, and elsewhere a line a minute. A
        long run first prints a partial answer, from its quick methods, to standard error.
    output
        A folder to write the results to. It is checked before any fitting.
    {overwrite}

    Returns
    -------
    A `Comparison`, whose `metrics`, `ranking`, `differences`, `added_value`, `pooled` and
    `predictions` are DataFrames. No slot is written.

    Examples
    --------
    >>> cohort = ucb.datasets.simulate(120, 200)
    >>> result = ucb.compare(cohort, {"tmb": "tmb", "mine": ["CXCL9", "IFNG"]})
    >>> print(result)
    >>> result.write("results")
    """
    folds = folds if isinstance(folds, pd.Series | pd.DataFrame) else whole("folds", folds, 2)
    repeats, permutations = whole("repeats", repeats, 1), whole("permutations", permutations, 0)
    seed = whole("seed", seed, 0)
    check_coverage(min_coverage)
    sources = [validate] if isinstance(validate, CohortSource) else validate
    if sources is None:
        sources = []
    main, *others = (load(source, output) for source in (cohort, *sources))
    outcome(main, endpoint)  # Refuses an unknown endpoint.
    inputs = [provenance.describe_cohort("cohort", main)]
    inputs += [provenance.describe_cohort("validation", other) for other in others]
    table = None
    if scores is not None:
        table = join_scores(scores, main.obs_names.append([other.obs_names for other in others]))
        inputs.append(provenance.describe_table("scores", table))
    if not isinstance(folds, int):
        given = pd.DataFrame(folds)
        inputs.append(provenance.describe_table("folds", given))
        repeats = given.shape[1]
    sets: GeneSets = "go-bp"
    if gene_sets is not None:
        sets = measured = measured_sets(gene_sets, main.var_names)
        inputs.append(provenance.describe_gene_sets(measured))
    specs = choose(methods, endpoint, table, about, main.var_names)
    if any(has_fingerprints(spec.derived_from) for spec in specs):
        main, *others = map(with_fingerprints, (main, *others))
    kept, held = subgroups.conditions(subset), subgroups.conditions(holdout)
    base = Baseline.of(baseline, main, endpoint)
    of_baseline = {"baseline": list(base.columns), "categories": list(base.categories)}
    run: dict[str, Any] = {
        "format_version": RESULTS_FORMAT_VERSION,
        "inputs": inputs,
        "methods": provenance.describe_methods(specs),
        "parameters": {
            "endpoint": endpoint,
            **(of_baseline if base.asked else {}),
            "subset": kept,
            **({"all_visits": True} if all_visits else {}),
            "by": by,
            "holdout": held,
            "leave_out": leave_out,
            "repeats": repeats,
            "folds": folds if isinstance(folds, int) else int(given.nunique().max()),
            "permutations": permutations,
            "min_coverage": min_coverage,
            "seed": seed,
        },
        "simulated": any(info(each).simulated for each in (main, *others)),
    }
    if show is not None:
        run["show"] = methods_to_show(show, specs)
    if output is not None:
        check_folder(Path(output), run, overwrite=overwrite, names=FILES)

    needs = [spec.needs for spec in with_fallbacks(specs)]
    if base.asked:
        needs.append(Needs(optional_fields=base.columns))
    (part, *validation_parts), screening_notes = screen(
        [main, *others], kept, needs, table, all_visits=all_visits
    )
    base = base.narrowed(part, endpoint)
    if base.asked:
        specs += baseline_specs(base, specs, part, endpoint, min_coverage)

    plan = Plan(part, main, needs, endpoint, holdout=held, folds=folds, repeats=repeats, seed=seed)
    if leave_out is not None:
        plan.leave_out(leave_out)
    for other_part, other in zip(validation_parts, others, strict=True):
        plan.validate(other_part, other)
    groups, designs = plan.subgroups(by), plan.baseline_designs(base)
    to_pool = plan.sources(designs)
    quality, components = assess(plan.cohorts())
    specs, model_notes = score_saved_models(specs, plan.files, min_coverage)
    runs = plan.runs(specs, min_coverage, permutations)
    picked = picked_lists(specs, [part, *validation_parts], endpoint)
    # The fits use the schemes' copies. A cohort that the caller holds is left as it is.
    loaded = zip((main, *others), (cohort, *sources), strict=True)
    page_out(*(each for each, source in loaded if each is not source))

    def result_of(runs: Sequence[Run]) -> Comparison:
        tables = tabulate(runs, groups, to_pool)
        of_pools = pooling_cautions(to_pool) if len(tables.pooled) else []
        cautions = dict.fromkeys(screening_notes + of_pools) | picked
        derived = {run.spec.name for run in runs if run.derived_here}
        cautions |= shortened_lists(runs) | unmatched_origins((run.spec for run in runs), derived)
        return Comparison(
            **vars(tables),
            cohort=part,
            patients=plan.judged_samples(),
            everyone=plan.all_samples(),
            flow=plan.flow(),
            subgroups={label: whole for whole, labels in groups.items() for label in labels},
            baseline=base,
            designs=designs,
            methods=provenance.method_table(runs),
            specs=specs,
            gene_sets=sets,
            quality=quality,
            components=components,
            overlap=plan.overlaps(),
            notes=[*cautions, *model_notes, *plan.notes(), *unknown_origins(runs)],
            cautions=cautions,
            run=run | {"versions": provenance.versions(provenance.r_packages_called(runs))},
        )

    with running(scheduler=scheduler, cache=cache):
        execute(
            runs,
            seed=seed,
            jobs=jobs,
            progress=progress,
            answer=lambda quick: result_of(quick).summary(),
        )
    result = result_of(runs)
    if output is not None:
        result.write(output, overwrite=overwrite)
    return result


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
    show: str | Sequence[str] | None = None,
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
    {show}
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
        show=show,
        seed=seed,
        jobs=jobs,
        progress=progress,
        output=output,
        overwrite=overwrite,
    )
    return AddedValue(result)
