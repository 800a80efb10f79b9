"""SHAP values: each patient's score, split among the features.

`attribute` gives exact values for linear models and trees (`TreeShap`), and samples them for any
other method (`sampled_shapley`). A "player" is a feature, or a pool of minor features, that gets
one value.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import roots_sh_legendre

from uc_bridge.cohort import BURDEN_FIELDS, CLINICAL_FIELDS, Floats, info, set_info
from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.signatures import gene_matrix
from uc_bridge.models.base import Method, Scoring, View, name_order, scoring
from uc_bridge.models.state import LEAF, TreeEnsemble
from uc_bridge.saved.model import Model
from uc_bridge.saved.scoring import Prediction, predicted
from uc_bridge.saved.training import Inputs

OTHER = "other features"
MISSING = "missing values"
POOLS = [OTHER, MISSING]
_NEGLIGIBLE = 1e-12
_SAMPLED_FEATURES = 30
_INTERACTING_FEATURES = 10
_ORDERS_FROM_ONE_PATIENT = 8
_MADE_UP_PATIENTS = 6
_CELLS_AT_ONCE = 500_000
_LEAST_SHARE = 1e-300
Function = Callable[[np.ndarray], Floats]
_WALK_CELLS_AT_ONCE = 4_000_000
_SCREENING_PAIRS = 24


@dataclass(frozen=True, repr=False)
class Explanation:
    """SHAP values: a sample's `base_value` plus its row of `values` is its `output`."""

    values: pd.DataFrame
    """Samples by features, the most important first. A positive value raises the score.
    A value that a sample lacks has 0: whatever its stand-in does is under `missing values`."""
    features: pd.DataFrame
    """The same cells as the model saw them, NaN where missing."""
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
        """How much each feature moves the scores.

        Returns
        -------
        By feature, the mean absolute value. `missing values` is no feature, and is left out.
        """
        return (
            self.values.drop(columns=MISSING, errors="ignore").abs().mean().rename("mean_abs_shap")
        )

    def largest(self, count: int = 5) -> pd.Series:
        """The features that move each sample's score most, as `predict` names them.

        Parameters
        ----------
        count
            How many to name.

        Returns
        -------
        By sample, text such as `CXCL9 +0.41; TGFB1 -0.2`.
        """
        values = self.values.drop(columns=MISSING, errors="ignore").sort_index(axis=1)
        names, effects = values.columns.tolist(), values.to_numpy()
        orders = np.argsort(-np.abs(effects).round(12), axis=1, kind="stable")[:, :count]
        texts = [
            "; ".join(f"{names[at]} {row[at]:+.3g}" for at in order if abs(row[at]) > _NEGLIGIBLE)
            for row, order in zip(effects, orders, strict=True)
        ]
        return pd.Series(texts, values.index, dtype=object)

    def interaction(self, first: str, second: str) -> pd.Series:
        """What two features add together beyond their main effects.

        Parameters
        ----------
        first, second
            Columns of `values`.

        Returns
        -------
        A value per sample.
        """
        if absent := [name for name in (first, second) if name not in self.values]:
            raise InputError(
                f"No SHAP values for {some(absent)}. Choose among {some(self.values.columns)}, "
                f"or raise {option('max_features')}."
            )
        row, column = self.values.columns.get_indexer([first, second])
        halves = 1 if first == second else 2
        return pd.Series(halves * self._pairs()[:, row, column], index=self.values.index)

    def strongest_interactions(self) -> pd.DataFrame:
        """Rank the pairs of features.

        Returns
        -------
        A row per pair, the strongest first: `first`, `second` and `mean_abs_interaction`.
        """
        names = self.values.columns
        rows, columns = np.triu_indices(len(names.drop(POOLS, errors="ignore")), k=1)
        strength = 2 * np.abs(self._pairs()).mean(axis=0)[rows, columns]
        table = pd.DataFrame({"first": names[rows], "second": names[columns]})
        return table.assign(mean_abs_interaction=strength).sort_values(
            "mean_abs_interaction", ascending=False, kind="stable", ignore_index=True
        )

    def _pairs(self) -> Floats:
        if self.interactions is None:
            raise InputError(
                f"This has no interaction values. Explain with {option('interactions', True)}."
            )
        return self.interactions


class Subject(NamedTuple):
    """What is to be explained: a method's scores, and the patients to compare them with."""

    method: Method
    scored: Scoring
    inputs: Inputs | None = None
    """A saved model's record of its training."""
    background: Scoring | None = None

    @classmethod
    def of_method(cls, method: Method, cohort: AnnData, background: AnnData | None) -> "Subject":
        scored = scoring(method, cohort)
        others = None if background is None else scoring(method, background)
        return cls(method, scored, background=others)

    @classmethod
    def of_model(
        cls,
        model: Model | str | Path,
        cohort: AnnData,
        background: AnnData | None,
        reference: AnnData | None,
    ) -> "Subject":
        opened, _, scored, _ = predicted(cohort, model, reference)
        others = None
        if background is not None:
            # The ready model converts each cohort by itself. The others keep the first one's unit.
            is_ready_model = opened.is_published and opened.inputs.optional_genes
            others = predicted(background, model if is_ready_model else opened, reference).scored
        return cls(opened.method, scored, opened.inputs, others)


def explain_prediction(prediction: Prediction) -> Explanation | None:
    """None if no sample has a score, or if the model reads no feature."""
    method, inputs = prediction.model.method, prediction.model.inputs
    has_features = inputs.genes or inputs.fields or inputs.blocks
    if not has_features or prediction.table["score"].isna().all():
        return None
    return attribute(Subject(method, prediction.scored, inputs))


def attribute(
    subject: Subject,
    *,
    interactions: bool = False,
    max_features: int | None = None,
    n_background: int = 50,
    seed: int = 0,
) -> Explanation:
    """The work of `shap_values`.

    For a saved model with no background, no patient's values depend on another's.
    """
    method, scored, inputs, background = subject
    has_own_centre = scored.view and scored.view.is_exact and scored.view.centre is not None
    other = background
    if background is None and inputs is not None and not has_own_centre:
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
            size = column_effects(
                view.output, x if inputs is None else others, reference, seed=seed
            )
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
    swappable = _SwappableInputs(
        method, cohorts, np.concatenate([each.scores[rows] for each, rows in parts])
    )
    return View(swappable.names, swappable.donors, swappable.score), swappable.shown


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
    """The result, with the features ordered by importance and the samples as they were given."""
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


# Exact values for trees


class _Condition(NamedTuple):
    """The conditions that the path to a node sets on one feature."""

    feature: int
    above: float = -np.inf
    up_to: float = np.inf
    may_be_missing: bool = True
    share: float = 1.0
    """The share of the training weight that passes this feature's splits."""


class TreeShap:
    """SHAP values of the trees' margin. A feature left out follows the training patients' branches.

    The shap library's recursion subtracts nearly equal numbers, so it loses precision or fails on
    the long paths that a forest grows on sparse genes. Here a Shapley weight is written as an
    integral, which Gauss-Legendre quadrature gives exactly from positive terms alone.
    """

    def __init__(self, trees: TreeEnsemble) -> None:
        self.precision = np.float32 if trees.single_precision else np.float64
        by_length = defaultdict(list)
        for leaf, path in _leaves(trees):
            by_length[len(path)].append((trees.value[leaf] / trees.divisor, path))
        # For each length of path: the leaves' values, and leaves by features by conditions.
        self.groups = []
        for length, leaves in by_length.items():
            values = np.array([value for value, _ in leaves])
            paths = np.array([path for _, path in leaves], dtype=float)
            self.groups.append((values, paths.reshape(len(values), length, 5)))
        reached = (values @ paths[:, :, 4].prod(axis=1) for values, paths in self.groups)
        self.base_value = float(sum(reached)) + trees.offset

    def values(self, x: Floats) -> Floats:
        total = np.zeros(x.shape[::-1])
        for features, met, weight, gain, loss in self._terms(x, cells_per_row=1):
            # Leaves by features by rows.
            terms = np.where(met, gain @ weight, (loss @ weight)[:, None])
            total += _membership(features, x.shape[1]) @ terms.reshape(-1, len(x))
        return total.T

    def interactions(self, x: Floats, player: NDArray[np.intp], values: Floats) -> Floats:
        """Interaction values between players, whose `values` each row then sums to."""
        count = values.shape[1]
        pairs = np.zeros((len(x), count, count))
        for features, met, weight, gain, loss in self._terms(x, cells_per_row=count):
            each = np.where(met.mT[:, :, None], gain.mT[:, None], loss[:, None])
            joint = (each @ np.eye(count)[player[features]][:, None]).swapaxes(0, 1)
            weighted = joint * weight.transpose(2, 0, 1)[..., None]
            pairs += weighted.reshape(len(x), -1, count).mT @ joint.reshape(len(x), -1, count) / 2
        diagonal = np.arange(count)
        pairs[:, diagonal, diagonal] += values - pairs.sum(axis=2)
        return pairs

    def _terms(self, x: Floats, cells_per_row: int) -> Iterator[tuple[np.ndarray, ...]]:
        """For some leaves at a time: their features, and whether each row meets each condition.

        Then, at each point t of the quadrature, where every feature is known with probability t:
        each leaf's expected part of each row's margin, and how that changes, relatively, on knowing
        a feature whose condition is met, or is not.
        """
        columns = np.ascontiguousarray(x.T, dtype=self.precision)
        for values, paths in self.groups:
            if not (length := paths.shape[1]):
                continue
            t, quadrature = roots_sh_legendre(length // 2 + 1)
            step = max(_CELLS_AT_ONCE // (len(x) * length * cells_per_row), 1)
            for start in range(0, len(values), step):
                some = slice(start, start + step)
                features = paths[some, :, 0].astype(np.intp)
                above, up_to, may_be_missing, share = np.split(paths[some, :, 1:], 4, axis=2)
                seen = columns[features]
                met = (above < seen) & (seen <= up_to) | np.isnan(seen) & (may_be_missing > 0)
                unmet = np.maximum(share, _LEAST_SHARE) * (1 - t)
                logs = np.log((unmet + t) / unmet).mT @ met + np.log(unmet).sum(axis=1)[..., None]
                weight = np.exp(logs) * quadrature[:, None] * values[some, None, None]
                yield features, met, weight, (1 - share) / (unmet + t), -1 / (1 - t)


def _leaves(trees: TreeEnsemble) -> Iterator[tuple[int, list[_Condition]]]:
    waiting: list[tuple[int, dict[int, _Condition]]] = [(root, {}) for root in trees.roots]
    while waiting:
        node, path = waiting.pop()
        if trees.left[node] == LEAF:
            yield node, list(path.values())
            continue
        feature, cut = int(trees.feature[node]), trees.threshold[node]
        before = path.get(feature, _Condition(feature))
        for child, is_left in ((trees.left[node], True), (trees.right[node], False)):
            condition = _Condition(
                feature,
                before.above if is_left else max(before.above, cut),
                min(before.up_to, cut) if is_left else before.up_to,
                before.may_be_missing and trees.missing_left[node] == is_left,
                before.share * trees.weight[child] / trees.weight[node],
            )
            waiting.append((child, path | {feature: condition}))


def _membership(features: NDArray[np.intp], count: int) -> csr_array:
    """The matrix that adds each term to its feature."""
    cells = (features.ravel(), np.arange(features.size))
    return csr_array((np.ones(features.size), cells), shape=(count, features.size))


# Sampled values for any other method


def sampled_shapley(
    function: Function,
    x: np.ndarray,
    background: np.ndarray,
    player: NDArray[np.intp],
    *,
    interactions: bool,
    seed: int,
) -> tuple[Floats, Floats | None]:
    """Values, rows by players, and if asked their interactions, main effects on the diagonal.

    Starting from a background patient, one player's columns are swapped in at a time, so the steps
    add up to the whole difference. Each order is also taken backwards, which makes the result exact
    up to interactions of two players.

    `player` numbers the player that owns each column. All rows share the same orders.
    """
    count, rng = int(player.max()) + 1, np.random.default_rng(seed)
    values = np.zeros((len(x), count))
    pairs = np.zeros((len(x), count, count)) if interactions else None
    for reference in background:
        forwards = rng.permutation(count)
        for position in (forwards, count - 1 - forwards):
            prefixes = position < np.arange(count + 1)[:, None]
            path = _evaluate(function, x, reference, prefixes[:, player])
            values += np.diff(path, axis=1)[:, position]
            if pairs is not None:
                toggled = (prefixes[:, None] ^ np.eye(count, dtype=bool)).reshape(-1, count)
                other = _evaluate(function, x, reference, toggled[:, player])
                other = other.reshape(len(x), count + 1, count)
                # What each player is worth after each step, and so how each step changes that.
                worth = (other - path[:, :, None]) * np.where(prefixes, -1, 1)
                pairs += np.diff(worth, axis=1)[:, position]
    values /= 2 * len(background)
    if pairs is None:
        return values, None
    # Each pair was estimated from both sides, and its effect is split between two cells.
    pairs = (pairs + pairs.transpose(0, 2, 1)) / (8 * len(background))
    diagonal = np.arange(count)
    pairs[:, diagonal, diagonal] = 0
    pairs[:, diagonal, diagonal] = values - pairs.sum(axis=2)
    return values, pairs


def column_effects(
    function: Function, x: np.ndarray, background: np.ndarray, *, seed: int
) -> Floats:
    """How much swapping each column alone moves the function, over a few pairs of rows."""
    rng, alone = np.random.default_rng(seed), np.arange(x.shape[1])
    step = max(_WALK_CELLS_AT_ONCE // x.shape[1], 1)
    effect = np.zeros(x.shape[1])
    for _ in range(_SCREENING_PAIRS):
        row, reference = x[rng.integers(len(x))], background[rng.integers(len(background))]
        for start in range(0, len(alone), step):
            swapped = alone[start : start + step, None] == alone
            outputs = function(np.vstack([row, np.where(swapped, reference, row)]))
            effect[start : start + step] += np.abs(outputs[1:] - outputs[0])
    return effect / _SCREENING_PAIRS


def _evaluate(
    function: Function, x: np.ndarray, reference: np.ndarray, own: NDArray[np.bool_]
) -> Floats:
    """Rows by masks: the function of each row, with the reference where the mask is false."""
    step = max(_WALK_CELLS_AT_ONCE // own.size, 1)
    parts = [
        function(np.where(own, x[start : start + step, None], reference).reshape(-1, x.shape[1]))
        for start in range(0, len(x), step)
    ]
    return np.concatenate(parts).reshape(len(x), len(own))


class _SwappableInputs:
    """Scores artificial patients who take each input from a different real sample, its donor.

    This explains a method of which nothing is known but `score_samples`. The inputs are genes
    (with all their layers), fields of `obs`, and whole `obsm` blocks.
    """

    def __init__(self, method: Method, cohorts: list[AnnData], scores: Floats) -> None:
        first, needs = cohorts[0], method.needs()
        if needs.by_sample_id:
            raise InputError(
                "These scores were looked up by sample ID, so no feature explains them."
            )
        self.method, self.record = method, info(first)
        self.genes = sorted(first.var_names) if needs.all_genes else needs.genes(first.var_names)
        self.var = first.var.loc[self.genes]
        layers = [
            name for name in first.layers if name and all(name in each.layers for each in cohorts)
        ]
        self.matrices = {
            name: np.vstack([gene_matrix(each, self.genes, name) for each in cohorts])
            for name in (None, *layers)
        }
        # A class with no `needs()` may declare them in the registry, so any field may count.
        unstated = (*BURDEN_FIELDS, *CLINICAL_FIELDS) if type(method).needs is Method.needs else ()
        named = dict.fromkeys((*needs.fields, *needs.optional_fields, *unstated))
        fields = [name for name in named if name in first.obs]
        self.obs = pd.concat([each.obs.reindex(columns=fields) for each in cohorts])
        self.blocks = {
            key: pd.concat([pd.DataFrame(each.obsm[key]) for each in cohorts]) for key in needs.obsm
        }
        self.names = [*self.genes, *fields, *self.blocks]
        self.donors = np.tile(np.arange(len(scores))[:, None], len(self.names))
        # A block has no one value, and text is shown by its place in the alphabet.
        blocks = np.zeros((len(scores), len(self.blocks)))
        self.shown = pd.DataFrame(
            np.column_stack([self.matrices[None], *map(_numbers, dict(self.obs).values()), blocks]),
            columns=self.names,
        )
        half = slice(len(scores) // 2, None)
        if not np.allclose(self.score(self.donors[half]), scores[half]):
            raise InputError(
                f"{type(method).__name__} scores a patient differently among other patients, or "
                "reads inputs that its needs() does not declare, so SHAP values are not defined. "
                "Freeze its reference in fit, and declare its inputs."
            )

    def score(self, donors: NDArray[np.intp]) -> Floats:
        """A score for each row of `donors`, which names the sample that gives each input."""
        of_genes, rest = np.split(donors, [len(self.genes)], axis=1)
        index, rows = pd.Index(np.arange(len(donors)).astype(str)), iter(rest.T)
        matrices = {name: np.take_along_axis(x, of_genes, 0) for name, x in self.matrices.items()}
        obs = pd.DataFrame({n: column.array[next(rows)] for n, column in self.obs.items()}, index)
        obsm = {key: block.iloc[next(rows)].set_axis(index) for key, block in self.blocks.items()}
        cohort = AnnData(matrices.pop(None), obs=obs, var=self.var, layers=matrices, obsm=obsm)
        set_info(cohort, self.record)
        return np.asarray(self.method.score_samples(cohort), dtype=float)


def _numbers(column: pd.Series) -> Floats:
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(dtype=float, na_value=np.nan)
    return np.where(column.isna(), np.nan, pd.factorize(column.astype(str), sort=True)[0])
