"""Controls for a result: random genes in place of a method's own, and shuffled outcomes."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import pandas as pd
from anndata import AnnData

from uc_bridge._docs import shared_parameters
from uc_bridge.api.arguments import CohortSource, load, whole
from uc_bridge.cohort import fold_groups, outcome
from uc_bridge.errors import InputError, option
from uc_bridge.evaluate import splits
from uc_bridge.evaluate.chosen_methods import About, choose_one
from uc_bridge.evaluate.fitting import take_outcomes
from uc_bridge.evaluate.random_genes import RandomGeneControl, control
from uc_bridge.evaluate.runs import Run, execute
from uc_bridge.evaluate.screening import screen
from uc_bridge.evaluate.subgroups import Condition, conditions
from uc_bridge.genes.matching import MIN_COVERAGE
from uc_bridge.r.calls import current_seed, using
from uc_bridge.r.installation import software
from uc_bridge.runtime.executor import derive_seed, page_out, run_tasks
from uc_bridge.stats.folds import shuffled_rows


@shared_parameters
def random_gene_control(
    cohort: CohortSource,
    method: Any,
    *,
    endpoint: str = "response",
    subset: Condition | None = None,
    all_visits: bool = False,
    about: About = None,
    draws: int = 99,
    n_genes: int | None = None,
    repeats: int = 1,
    folds: int | pd.Series | pd.DataFrame = 5,
    seed: int = 0,
    jobs: int | None = None,
    progress: bool = True,
) -> RandomGeneControl:
    """Cross-validate a method, then refit it in the same folds on as many random genes.

    A method with a gene list gets random genes' values in place of its own. One that selects genes
    gets only as many random genes as it chose in that fold (at least 2), and selects again.

    Parameters
    ----------
    cohort
        A cohort, or the path of its `.h5ad`.
    method
        One method or signature, in any form that `compare` takes.
    {endpoint}
    subset, all_visits, about
        As in `compare`.
    draws
        How many random sets to try. The smallest p-value is 1 / (draws + 1).
    n_genes
        How many genes to draw for a method that uses all, or does not name those that it chose.
    repeats, folds, seed
        As in `compare`, whose folds and estimate they then give.
    {jobs}
    progress
        Show a progress bar.

    Returns
    -------
    A `RandomGeneControl`: the `estimate`, the same metric in each `random` draw, and a `p_value`.
    No slot is written.

    Examples
    --------
    >>> cohort = ucb.datasets.simulate(80, 200)
    >>> ucb.random_gene_control(cohort, "tge8", draws=19, jobs=1).p_value
    """
    draws, repeats, seed = (
        whole("draws", draws, 1),
        whole("repeats", repeats, 1),
        whole("seed", seed, 0),
    )
    n_genes = None if n_genes is None else whole("n_genes", n_genes, 2)
    folds = folds if isinstance(folds, pd.Series | pd.DataFrame) else whole("folds", folds, 2)
    everyone = load(cohort)
    spec = choose_one(method, endpoint, about, everyone.var_names)
    if not spec.needs.uses_expression:
        shuffled = option("permutations", 99)
        raise InputError(f"{spec.name} uses no genes. Test it in `compare`, with {shuffled}.")
    (part,), notes = screen([everyone], conditions(subset), [spec.needs], all_visits=all_visits)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    scheme = splits.cross_validation(
        part, [spec.needs], endpoint, folds=folds, repeats=repeats, seed=seed
    )
    run = Run(scheme, spec, scheme.lacking(spec, MIN_COVERAGE))
    execute([run], seed=seed, jobs=jobs, progress=progress)
    if run.status != "ok":
        raise InputError(f"{spec.name} cannot run on cohort '{scheme.label}': {run.notes[0]}")
    return control(run, draws=draws, n_genes=n_genes, seed=seed, jobs=jobs, progress=progress)


Result = TypeVar("Result")


@shared_parameters
def shuffled_null(
    cohort: AnnData,
    protocol: Callable[[AnnData], Result],
    *,
    endpoint: str = "response",
    shuffles: int = 20,
    seed: int = 0,
    jobs: int | None = None,
) -> list[Result]:
    """Run any protocol on copies of a cohort whose outcomes are shuffled between patients.

    Parameters
    ----------
    cohort
        The copies hold its samples whose `endpoint` is known. A patient's outcomes (RECIST,
        response and survival) move together.
    protocol
        A function of a cohort. It runs in a worker, and should use one core.
    {endpoint}
    shuffles
        How many copies.
    seed
        For the shuffles.
    {jobs}

    Returns
    -------
    What the protocol returned for each copy. No slot is written.
    """
    known = cohort[outcome(cohort, endpoint).known].copy()
    seeds = [derive_seed(seed, "shuffled null", number) for number in range(shuffles)]
    work = partial(_on_shuffled, protocol, current_seed())
    return run_tasks(
        work,
        known,
        seeds,
        jobs=jobs,
        progress="Shuffling",
        copied=partial(page_out, known),
        software=software,
    )


def _on_shuffled(
    protocol: Callable[[AnnData], Result], r_seed: int, source: AnnData, seed: int
) -> Result:
    shuffled = source.copy()
    take_outcomes(shuffled, source, shuffled_rows(fold_groups(source), seed))
    with using(seed=r_seed):
        return protocol(shuffled)
