"""The unit of work: fit one method on one set of patients, and score another."""

import random
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from anndata import AnnData, concat
from numpy.typing import NDArray
from sklearn.base import clone

from uc_bridge import r
from uc_bridge.cohort import Floats
from uc_bridge.errors import OUT_OF_MEMORY, UcBridgeError, is_out_of_memory
from uc_bridge.evaluate.inputs import restrict, take_outcomes
from uc_bridge.models.base import Method
from uc_bridge.models.spec import MethodSpec
from uc_bridge.runtime.settings import current

MAX_FEATURES_KEPT = 5000


@dataclass(frozen=True)
class Split:
    """Rows of the training cohort and of the test cohort, which may be the same cohort."""

    train: NDArray[np.intp]
    test: NDArray[np.intp]
    repeat: int = 0
    fold: int = 0
    outcome_rows: NDArray[np.intp] | None = None
    """In a permutation, the row from which each row of the cohort takes its outcomes."""
    blind: bool = False
    """True when a fixed formula is fitted on the test patients, without their outcomes."""


@dataclass(frozen=True)
class FitTask:
    spec: MethodSpec
    train_key: str
    test_key: str
    split: Split
    endpoint: str
    seed: int
    reference_keys: tuple[str, ...] = ()
    """For a method that learns no outcomes, the cohorts whose samples together set its scale."""
    followed_key: str | None = None
    followed_rows: tuple[int, ...] = ()
    """Further samples to score, once the fit and its test scores are settled."""


@dataclass(frozen=True)
class Fit:
    scores: Floats = field(default_factory=lambda: np.empty(0))
    threshold: float = np.nan
    median: float = np.nan
    notes: tuple[str, ...] = ()
    importances: pd.Series | None = None
    error: str | None = None
    followed: tuple[float, ...] = ()
    """The scores of the task's `followed_rows`."""


def fit_and_score(cohorts: Mapping[str, AnnData], task: FitTask) -> Fit:
    """A pure function of its arguments. A method's failure is a result, so the others go on."""
    spec, split, source = task.spec, task.split, cohorts[task.train_key]
    train = restrict(source, split.train, [spec.needs], outcomes=not split.blind)
    test = restrict(cohorts[task.test_key], split.test, [spec.needs], outcomes=False)
    if split.outcome_rows is not None:
        take_outcomes(train, source, split.outcome_rows[split.train])
    in_r = r.using(seed=task.seed, timeout=current().r_timeout)
    with warnings.catch_warnings(record=True) as caught, _global_seed(task.seed), in_r:
        warnings.simplefilter("always")
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.simplefilter("ignore", FutureWarning)
        warnings.simplefilter("ignore", ResourceWarning)
        try:
            method = clone(spec.estimator)
            method.endpoint, method.seed = task.endpoint, task.seed
            if split.blind:
                method.fit_on_reference(train, None)
            elif task.reference_keys:
                method.fit_on_reference(_reference(cohorts, task), train)
            else:
                method.fit(train, target=test if spec.transductive else None)
            scores = np.asarray(method.score_samples(test), dtype=float).reshape(test.n_obs)
            importances = method.importances()
        except UcBridgeError as error:
            return Fit(error=str(error))
        except Exception as error:  # A user's estimator can raise anything.
            if is_out_of_memory(error):
                return Fit(error=OUT_OF_MEMORY)
            return Fit(error=f"{type(error).__name__}: {error}")
        notes = [*method.notes_, *(f"warning: {str(w.message).strip()[:200]}" for w in caught)]
        followed = _followed_scores(method, cohorts, task)
    if np.isinf(scores).any():
        return Fit(error="it gave infinite scores")
    heaviest = np.argsort(-importances.abs().to_numpy(), kind="stable")[:MAX_FEATURES_KEPT]
    return Fit(
        scores,
        method.threshold_,
        method.median_,
        tuple(dict.fromkeys(notes)),
        importances.iloc[heaviest] if split.outcome_rows is None else None,
        followed=followed,
    )


def _followed_scores(
    method: Method, cohorts: Mapping[str, AnnData], task: FitTask
) -> tuple[float, ...]:
    scores = np.full(len(task.followed_rows), np.nan)
    if task.followed_key:
        rows = np.array(task.followed_rows)
        samples = restrict(cohorts[task.followed_key], rows, [task.spec.needs], outcomes=False)
        # No metric rests on them, so they must not fail the fit. The report counts who is scored.
        with suppress(Exception):
            scores[:] = np.ravel(method.score_samples(samples))
    return tuple(scores.tolist())


def _reference(cohorts: Mapping[str, AnnData], task: FitTask) -> AnnData:
    whole = (cohorts[key] for key in task.reference_keys)
    parts = [restrict(c, np.arange(c.n_obs), [task.spec.needs], outcomes=False) for c in whole]
    return concat(parts, merge="first", uns_merge="first")


@contextmanager
def _global_seed(seed: int) -> Iterator[None]:
    """An estimator with no seed of its own draws from NumPy's or Python's global generator."""
    state = np.random.get_state()  # noqa: NPY002
    python_state = random.getstate()
    np.random.seed(seed)  # noqa: NPY002
    random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(state)  # noqa: NPY002
        random.setstate(python_state)
