"""Splitting scores among features: the one path of `shap_values` and of `predict`."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from uc_bridge.cohort import Floats, info
from uc_bridge.errors import InputError, option
from uc_bridge.explain.explanation import MISSING, OTHER, Explanation
from uc_bridge.explain.mosaics import Mosaics
from uc_bridge.explain.tree_shap import TreeShap
from uc_bridge.models.base import Method, Scoring, name_order, scoring
from uc_bridge.models.state import TreeEnsemble
from uc_bridge.models.view import View
from uc_bridge.saved.inputs import Inputs
from uc_bridge.stats.shapley import sampled_shapley, screen

_SAMPLED_FEATURES = 30
_INTERACTING_FEATURES = 10
_ORDERS_FROM_ONE_PATIENT = 8
_MADE_UP_PATIENTS = 6


def attribute(
    method: Method,
    scored: Scoring,
    inputs: Inputs | None = None,
    *,
    background: Scoring | None = None,
    interactions: bool = False,
    max_features: int | None = None,
    n_background: int = 50,
    seed: int = 0,
) -> Explanation:
    """As `shap_values`, from what scoring has read.

    With a saved model's `inputs` and no background, no patient's values depend on another's.
    """
    stands_alone = scored.view and scored.view.is_exact and scored.view.centre is not None
    other = background
    if background is None and inputs is not None and not stands_alone:
        other = scoring(method, inputs.made_up(_MADE_UP_PATIENTS))
    samples = scored.cohort.obs_names[_rows(scored)]
    view, shown = _view(method, [scored] if other is None else [scored, other])
    x, others = np.split(view.filled, [len(samples)])
    if background is not None:
        reference = others
    elif view.centre is not None:
        reference = view.centre[None]
    elif inputs is not None:
        reference = others[:1]  # The first made-up patient is the typical one.
    elif len(x) > 1 or isinstance(view.predictor, TreeEnsemble):
        reference = x
    else:
        raise InputError(
            "One sample has nothing to be compared with. Give the training patients as "
            f"{option('background')}."
        )

    limit = max_features or (_INTERACTING_FEATURES if interactions else None)
    if view.is_exact:
        parts = _exact(view, x, reference, limit, interactions)
    else:
        size = method.importances().abs().reindex(view.names).fillna(0).to_numpy()
        limit = limit or _SAMPLED_FEATURES
        if len(size) > limit and not size.any():
            size = screen(view.output, x if inputs is None else others, reference, seed=seed)
        drawn = np.random.default_rng(seed).permutation(len(reference))[:n_background]
        parts = _sampled(view, x, reference[drawn], _players(size, limit), interactions, seed)
    if not np.isfinite(parts.values).all():
        raise InputError(
            "The method gives no score to some mixtures of these patients, which have missing "
            "values. Explain the patients whose inputs are complete."
        )
    features = shown.iloc[: len(samples), parts.kept].set_axis(samples)
    given = scored.cohort.obs_names[~np.isnan(scored.scores)]
    return _explanation(parts, features, view, view.output(x), given)


@dataclass(frozen=True)
class _Parts:
    algorithm: str
    base_value: float
    kept: NDArray[np.intp]
    """The columns that are players of their own. One more player may stand for the rest."""
    values: Floats
    pairs: Floats | None


def _rows(scored: Scoring) -> NDArray[np.intp]:
    """The samples that have a score, in name order."""
    order = name_order(scored.cohort.obs_names)
    if not len(rows := order[~np.isnan(scored.scores[order])]):
        raise InputError(f"The method scores no sample of cohort '{info(scored.cohort).name}'.")
    return rows


def _view(method: Method, scored: list[Scoring]) -> tuple[View, pd.DataFrame]:
    """The view of those samples of these cohorts, stacked, and its features' values."""
    parts = [(each, _rows(each)) for each in scored]
    views = [(each.view, rows) for each, rows in parts if each.view]
    if len(views) == len(parts):
        view = replace(views[0][0], x=np.vstack([each.x[rows] for each, rows in views]))
        shown = [(each.x if each.shown is None else each.shown)[rows] for each, rows in views]
        return view, pd.DataFrame(np.vstack(shown), columns=view.names)
    cohorts = [each.cohort[rows].copy() for each, rows in parts]
    mosaics = Mosaics(method, cohorts, np.concatenate([each.scores[rows] for each, rows in parts]))
    return View(mosaics.names, mosaics.donors, mosaics.score), mosaics.shown


def _players(size: Floats, limit: int | None) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The largest columns, and each column's player."""
    kept = np.sort(np.argsort(-size, kind="stable")[:limit])
    player = np.full(len(size), len(kept))
    player[kept] = np.arange(len(kept))
    return kept, player


def _exact(
    view: View, x: Floats, reference: Floats, limit: int | None, interactions: bool
) -> _Parts:
    trees = TreeShap(view.predictor) if isinstance(view.predictor, TreeEnsemble) else None
    if trees:
        base, values = trees.base_value, trees.values(x)
    else:
        base = float(view.predictor.predict(reference).mean())
        values = (x - reference.mean(axis=0)) * view.predictor.weights
    kept, player = _players(np.abs(values).mean(axis=0), limit)
    if len(kept) < len(player):
        values = np.c_[values[:, kept], values[:, player == len(kept)].sum(axis=1)]
    pairs = None
    if interactions:
        main_effects = values[:, :, None] * np.eye(values.shape[1])
        pairs = view.sign * (trees.interactions(x, player, values) if trees else main_effects)
    return _Parts("tree" if trees else "linear", view.sign * base, kept, view.sign * values, pairs)


def _sampled(
    view: View,
    x: np.ndarray,
    reference: np.ndarray,
    players: tuple[NDArray[np.intp], NDArray[np.intp]],
    interactions: bool,
    seed: int,
) -> _Parts:
    starts = reference.repeat(_ORDERS_FROM_ONE_PATIENT if len(reference) == 1 else 1, axis=0)
    kept, player = players
    values, pairs = sampled_shapley(
        view.output, x, starts, player, interactions=interactions, seed=seed
    )
    return _Parts("sampled", float(view.output(reference).mean()), kept, values, pairs)


def _explanation(
    parts: _Parts, features: pd.DataFrame, view: View, output: Floats, given: pd.Index
) -> Explanation:
    """With the features by importance and the samples as given."""
    count, values, pairs = len(parts.kept), parts.values, parts.pairs
    names = pd.Index([*features.columns, *[OTHER] * (values.shape[1] - count)])
    lacking = np.zeros(values.shape, dtype=bool)
    lacking[:, :count] = features.isna()
    if values[lacking].any() or (pairs is not None and pairs[lacking].any()):
        names, values = names.append(pd.Index([MISSING])), _set_aside(values, lacking)
        if pairs is not None:
            pairs = _set_aside(_set_aside(pairs, lacking[:, None]).mT, lacking[:, None])
    order = np.argsort(-np.abs(values[:, :count]).mean(axis=0), kind="stable")
    order = np.r_[order, count : len(names)].astype(np.intp)
    rows = features.index.get_indexer(given)
    scale = "log odds" if view.log_odds else "score"
    return Explanation(
        values=pd.DataFrame(values[np.ix_(rows, order)], given, names[order]),
        features=features.iloc[rows, order[:count]].reindex(columns=names[order]),
        base_value=parts.base_value,
        output=pd.Series(output[rows], index=given, name=scale),
        scale=scale,
        algorithm=parts.algorithm,
        interactions=None if pairs is None else pairs[np.ix_(rows, order, order)],
    )


def _set_aside(values: Floats, lacking: NDArray[np.bool_]) -> Floats:
    """Move the cells that are `lacking` to one more column."""
    moved = np.where(lacking, values, 0.0)
    return np.concatenate([values - moved, moved.sum(axis=-1, keepdims=True)], axis=-1)
