"""SHAP values and interaction values for any fitted method."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from uc_bridge.cohort import Floats, info
from uc_bridge.errors import InputError, some
from uc_bridge.explain.tree_shap import TreeShap
from uc_bridge.explain.views import View, view_of
from uc_bridge.models.base import Method, name_order
from uc_bridge.models.state import Linear, TreeEnsemble
from uc_bridge.stats.shapley import sampled_shapley, screen

OTHER = "other features"
_SAMPLED_FEATURES = 30
_INTERACTING_FEATURES = 10


@dataclass(frozen=True, repr=False)
class Explanation:
    """For each sample, `base_value` plus its row of `values` is its `output`."""

    values: pd.DataFrame
    """Samples by features, the most important first. A positive value raises the score."""
    features: pd.DataFrame
    """The same cells as the model saw them."""
    base_value: float
    output: pd.Series
    scale: str
    """What `output` is: the `score`, or its `log odds`."""
    algorithm: str
    """`linear` and `tree` are exact; `sampled` is an estimate."""
    interactions: Floats | None = None
    """Samples by features by features. Main effects are on the diagonal; rows sum to `values`."""

    def __repr__(self) -> str:
        samples, features = self.values.shape
        return f"<{self.algorithm} SHAP values of the {self.scale}: {samples} x {features}>"

    def importance(self) -> pd.Series:
        """Each feature's mean absolute value."""
        return self.values.abs().mean().rename("mean_abs_shap")

    def interaction(self, first: str, second: str) -> pd.Series:
        """For each sample, what the two features add together beyond their main effects."""
        if absent := [name for name in (first, second) if name not in self.values]:
            raise InputError(
                f"No SHAP values for {some(absent)}. Choose among {some(self.values.columns)}, "
                "or raise max_features."
            )
        row, column = self.values.columns.get_indexer([first, second])
        halves = 1 if first == second else 2
        return pd.Series(halves * self._pairs()[:, row, column], index=self.values.index)

    def strongest_interactions(self) -> pd.DataFrame:
        """Each pair, as `first` and `second`, by its `mean_abs_interaction`."""
        names = self.values.columns
        rows, columns = np.triu_indices(len(names.drop(OTHER, errors="ignore")), k=1)
        strength = 2 * np.abs(self._pairs()).mean(axis=0)[rows, columns]
        table = pd.DataFrame({"first": names[rows], "second": names[columns]})
        return table.assign(mean_abs_interaction=strength).sort_values(
            "mean_abs_interaction", ascending=False, kind="stable", ignore_index=True
        )

    def _pairs(self) -> Floats:
        if self.interactions is None:
            raise InputError("This has no interaction values. Explain with interactions=True.")
        return self.interactions


def shap_values(
    cohort: AnnData,
    method: Method,
    *,
    background: AnnData | None = None,
    interactions: bool = False,
    max_features: int | None = None,
    n_background: int = 50,
    seed: int = 0,
) -> Explanation:
    """Split each sample's score among the features of a fitted method. No slot is written.

    Args:
        cohort: The samples to explain. Those that the method cannot score are left out.
        method: A fitted method.
        background: The patients to compare with, by default `cohort`. Trees always compare with
            their training patients.
        interactions: Also split the values among pairs of features.
        max_features: Pool all but this many as `other features`. By default 10 with interactions,
            30 for sampled values, and otherwise no limit.
        n_background: How many background patients sampled values draw.
        seed: For sampled values.
    """
    if not isinstance(method, Method) or not hasattr(method, "threshold_"):
        raise InputError(
            f"{method!r} is not a fitted method. Fit one first, as in "
            "ucb.models.Ridge().fit(cohort) or ucb.models.UserEstimator(estimator).fit(cohort)."
        )
    for name, number in (("max_features", max_features), ("n_background", n_background)):
        if number is not None and not (isinstance(number, Integral) and number >= 1):
            raise InputError(f"{name} is {number!r}. Give a whole number, 1 or more.")
    scored = [_scored(each, method) for each in (cohort, background) if each is not None]
    samples = scored[0][0].obs_names
    view = view_of(method, [part for part, _ in scored], np.concatenate([s for _, s in scored]))
    x = view.x[: len(samples)]
    reference = x if background is None else view.x[len(samples) :]
    if len(reference) < 2 and not isinstance(view.state, TreeEnsemble):
        raise InputError("One sample has nothing to be compared with. Give background=TRAINING.")
    limit = max_features or (_INTERACTING_FEATURES if interactions else None)
    if view.state is None:
        drawn = np.random.default_rng(seed).permutation(len(reference))[:n_background]
        parts = _sampled(view, x, reference[drawn], limit or _SAMPLED_FEATURES, interactions, seed)
    else:
        parts = _exact(view.state, x, reference, limit, interactions)
    if not np.isfinite(parts.values).all():
        raise InputError(
            "The method gives no score to some mixtures of these patients, which have missing "
            "values. Explain the patients whose inputs are complete."
        )

    count = len(parts.kept)
    order = np.argsort(-np.abs(parts.values[:, :count]).mean(axis=0), kind="stable")
    named = [view.names[at] for at in parts.kept[order]]
    names = named + [OTHER] * (parts.values.shape[1] - count)
    shown = (view.x if view.shown is None else view.shown)[: len(samples), parts.kept[order]]
    order = np.r_[order, count : len(names)].astype(np.intp)
    given = cohort.obs_names[cohort.obs_names.isin(samples)]
    rows = samples.get_indexer(given)
    return Explanation(
        values=pd.DataFrame(view.sign * parts.values[np.ix_(rows, order)], given, names),
        features=pd.DataFrame(shown[rows], given, named).reindex(columns=names),
        base_value=view.sign * parts.base_value,
        output=pd.Series(view.sign * view.function(x)[rows], index=given, name=view.scale),
        scale=view.scale,
        algorithm=parts.algorithm,
        interactions=None
        if parts.pairs is None
        else view.sign * parts.pairs[np.ix_(rows, order, order)],
    )


@dataclass(frozen=True)
class _Parts:
    algorithm: str
    base_value: float
    kept: NDArray[np.intp]
    """The columns that are players of their own. One more player may stand for the rest."""
    values: Floats
    pairs: Floats | None


def _scored(cohort: AnnData, method: Method) -> tuple[AnnData, Floats]:
    """The samples that have a score, in name order, and those scores."""
    scores, order = method.score_samples(cohort), name_order(cohort.obs_names)
    rows = order[~np.isnan(scores[order])]
    if not len(rows):
        raise InputError(f"The method scores no sample of cohort '{info(cohort).name}'.")
    unchanged = np.array_equal(rows, np.arange(cohort.n_obs))
    return cohort if unchanged else cohort[rows].copy(), scores[rows]


def _players(size: Floats, limit: int | None) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The largest columns, and each column's player."""
    kept = np.sort(np.argsort(-size, kind="stable")[:limit])
    player = np.full(len(size), len(kept))
    player[kept] = np.arange(len(kept))
    return kept, player


def _exact(
    state: Linear | TreeEnsemble,
    x: Floats,
    reference: Floats,
    limit: int | None,
    interactions: bool,
) -> _Parts:
    trees = TreeShap(state) if isinstance(state, TreeEnsemble) else None
    if isinstance(state, Linear):
        base = float(state.predict(reference).mean())
        values = (x - reference.mean(axis=0)) * state.weights
    elif trees:
        base, values = trees.base_value, trees.values(x)
    kept, player = _players(np.abs(values).mean(axis=0), limit)
    if len(kept) < len(player):
        values = np.c_[values[:, kept], values[:, player == len(kept)].sum(axis=1)]
    pairs = None
    if interactions:
        main_effects = values[:, :, None] * np.eye(values.shape[1])
        pairs = trees.interactions(x, player) if trees else main_effects
    return _Parts("tree" if trees else "linear", base, kept, values, pairs)


def _sampled(
    view: View, x: np.ndarray, reference: np.ndarray, limit: int, interactions: bool, seed: int
) -> _Parts:
    crowded = x.shape[1] > limit
    size = screen(view.function, x, reference, seed=seed) if crowded else np.ones(x.shape[1])
    kept, player = _players(size, limit)
    values, pairs = sampled_shapley(
        view.function, x, reference, player, interactions=interactions, seed=seed
    )
    return _Parts("sampled", float(view.function(reference).mean()), kept, values, pairs)
