"""`shuffled_null`: what any protocol gives when the outcomes mean nothing."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from anndata import AnnData

from uc_bridge._docs import shared_parameters
from uc_bridge.cohort import fold_groups, outcome
from uc_bridge.evaluate.inputs import take_outcomes
from uc_bridge.r.calls import current_seed, using
from uc_bridge.r.packages import software
from uc_bridge.runtime.executor import derive_seed, run_tasks
from uc_bridge.runtime.paging import page_out
from uc_bridge.stats.folds import shuffled_rows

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
