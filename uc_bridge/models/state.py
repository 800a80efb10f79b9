"""Fitted state as plain data: trees, kernels and neighbours, and how a class is marked storable.

Each has `predict(x)`, where `x` is samples by features in the order used for training. A sample's
prediction never depends on the other rows, so equal patients get equal scores.
"""

import dataclasses
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn import config_context

from uc_bridge.cohort import Floats
from uc_bridge.errors import InputError

Class = TypeVar("Class", bound=type)

LEAF = -1
_NODE_FIELDS = ("left", "right", "feature", "threshold", "missing_left", "value", "weight")


@dataclasses.dataclass(frozen=True)
class Kind:
    name: str
    cls: type
    parts: list[str]
    renamed: Mapping[str, str]


BY_NAME: dict[str, Kind] = {}
BY_CLASS: dict[type, Kind] = {}


def stored(
    name: str, state: str = "", *, renamed: Mapping[str, str] | None = None
) -> Callable[[Class], Class]:
    """A decorator that lets a `Method`, or a dataclass of its fitted state, go in a model file.

    Files that users keep depend on the name and the parts. The class may move or be renamed, and
    may gain a part that has a default.

    Parameters
    ----------
    name
        Its name in files, which never changes.
    state
        For a method, the fitted attributes that score and explain, as in `"features_ weights_"`.
        A dataclass is stored whole.
    renamed
        For each parameter that older files spell differently, its name now.

    Returns
    -------
    The decorator, which returns the class unchanged.
    """

    def register(cls: Class) -> Class:
        # A notebook may define its class again.
        if name in BY_NAME and repr(BY_NAME[name].cls) != repr(cls):
            raise ValueError(f"Model files use the name {name!r} for {BY_NAME[name].cls}.")
        if dataclasses.is_dataclass(cls):
            parts = [field.name for field in dataclasses.fields(cls)]
        else:
            parts = [*state.split(), "threshold_", "median_", "notes_"]
        BY_NAME[name] = BY_CLASS[cls] = Kind(name, cls, parts, renamed or {})
        return cls

    return register


def stored_objects(value: Any) -> Iterator[Any]:
    """Each object of a stored kind within a fitted state, the outermost first."""
    if kind := BY_CLASS.get(type(value)):
        yield value
        value = [getattr(value, part) for part in kind.parts]
    if isinstance(value, list | tuple):
        for item in value:
            yield from stored_objects(item)


@stored("linear")
@dataclass(frozen=True)
class Linear:
    weights: Floats
    intercept: float

    @classmethod
    def from_sklearn(cls, model: Any) -> Self:
        """A linear regressor's prediction, or a binary classifier's decision function."""
        return cls(np.array(model.coef_, dtype=float).ravel(), np.asarray(model.intercept_).item())

    def predict(self, x: Floats) -> Floats:
        return (np.ascontiguousarray(x) * self.weights).sum(axis=1) + self.intercept


@stored("kernel-machine")
@dataclass(frozen=True)
class KernelMachine:
    """A support vector machine with a `linear` or `rbf` kernel."""

    vectors: Floats
    weights: Floats
    intercept: float
    kernel: str
    gamma: float

    patient_values = "the features of the support patients, with weights that show their outcomes"

    @classmethod
    def from_sklearn(cls, model: Any) -> Self:
        """An `SVR`'s prediction, or a binary `SVC`'s decision function."""
        if model.kernel not in ("linear", "rbf") or len(model.dual_coef_) != 1:
            raise InputError("Only a linear or RBF SVM with at most two classes can be stored.")
        vectors, weights = np.array(model.support_vectors_), np.array(model.dual_coef_[0])
        return cls(vectors, weights, float(model.intercept_[0]), model.kernel, float(model._gamma))

    def as_linear(self) -> Linear:
        """The same predictor with a weight per feature. The kernel must be linear."""
        if self.kernel != "linear":
            raise InputError("An RBF machine has no weight per feature. Use a linear kernel.")
        return Linear(self.weights @ self.vectors, self.intercept)

    def predict(self, x: Floats) -> Floats:
        if self.kernel == "linear":
            return self.as_linear().predict(x)
        similarity = np.exp(-self.gamma * cdist(x, self.vectors, "sqeuclidean"))
        return Linear(self.weights, self.intercept).predict(similarity)


@stored("neighbours")
@dataclass(frozen=True)
class Neighbours:
    """The mean target of the nearest training points. The earlier of two equally near wins."""

    points: Floats
    targets: Floats
    count: int = 5

    patient_values = "each training patient's features and outcome"

    def predict(self, x: Floats) -> Floats:
        # An explanation asks for 100,000 rows at once, whose distances would not fit the cache.
        parts = np.array_split(x, len(x) // 256 + 1)
        return np.concatenate([self.at(cdist(part, self.points, "sqeuclidean")) for part in parts])

    def at(self, distances: Floats) -> Floats:
        """The prediction for each row of distances to the points, which it overwrites."""
        total, rows = np.zeros(len(distances)), np.arange(len(distances))
        for _ in range(count := min(self.count, len(self.points))):
            nearest = distances.argmin(axis=1)
            total += self.targets[nearest]
            distances[rows, nearest] = np.inf
        return total / count


@stored("trees")
@dataclass(frozen=True)
class TreeEnsemble:
    """Trees laid end to end. The margin is `offset + sum of the leaves reached / divisor`."""

    roots: NDArray[np.int32]
    """Each tree's first node; its nodes run up to the next root."""
    left: NDArray[np.int32]
    """The child taken when the feature is at most `threshold`; `LEAF` in a leaf."""
    right: NDArray[np.int32]
    feature: NDArray[np.int32]
    threshold: Floats
    missing_left: NDArray[np.bool_]
    value: Floats
    """Meaningful in leaves only."""
    weight: Floats
    """The training weight that reached each node, which TreeSHAP needs."""
    divisor: float = 1.0
    offset: float = 0.0
    single_precision: bool = True
    """Whether features are rounded to float32 first, as scikit-learn and XGBoost do."""
    logistic: bool = False
    """Whether the margin is log odds, which `predict` turns into a probability."""

    patient_values = "tree splits and leaves, which can rest on one patient's values and outcome"

    @classmethod
    def from_trees(cls, trees: Sequence[dict[str, Any]], **options: Any) -> Self:
        """Join trees, each a dict of the node arrays above with its root at 0."""
        sizes = [len(tree["left"]) for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        nodes = {name: np.concatenate([tree[name] for tree in trees]) for name in _NODE_FIELDS}
        leaf, shift = nodes["left"] == LEAF, np.repeat(roots, sizes)
        return cls(
            roots=roots.astype(np.int32),
            left=np.where(leaf, LEAF, nodes["left"] + shift).astype(np.int32),
            right=np.where(leaf, LEAF, nodes["right"] + shift).astype(np.int32),
            feature=np.where(leaf, LEAF, nodes["feature"]).astype(np.int32),
            threshold=np.where(leaf, 0.0, nodes["threshold"].astype(float)),
            missing_left=nodes["missing_left"].astype(bool),
            value=nodes["value"].astype(float),
            weight=nodes["weight"].astype(float),
            **options,
        )

    @classmethod
    def from_sklearn(cls, model: Any) -> Self:
        """A tree or forest. A classifier predicts the probability of label 1 (or True)."""
        if hasattr(model, "learning_rate"):
            raise InputError("Only scikit-learn's single trees and forests can be stored.")
        if hasattr(model, "classes_") and not set(model.classes_) <= {0, 1}:
            raise InputError("Only a classifier trained on the labels 0 and 1 can be stored.")
        positive = np.asarray(getattr(model, "classes_", [1])) == 1
        trees = [
            {
                "left": tree.children_left,
                "right": tree.children_right,
                "feature": tree.feature,
                "threshold": tree.threshold,
                "missing_left": tree.missing_go_to_left,
                "value": tree.value[:, 0, positive].sum(axis=1),
                "weight": tree.weighted_n_node_samples,
            }
            for tree in (member.tree_ for member in getattr(model, "estimators_", [model]))
        ]
        return cls.from_trees(trees, divisor=float(len(trees)))

    @classmethod
    def from_xgboost(cls, model: Any) -> Self:
        """A booster or its scikit-learn wrapper, with squared-error or logistic loss."""
        booster = model.get_booster() if hasattr(model, "get_booster") else model
        learner = json.loads(booster.save_raw("json"))["learner"]
        logistic = _is_logistic(learner["objective"]["name"], "reg:squarederror", "binary:logistic")
        base = float(np.float32(learner["learner_model_param"]["base_score"].strip("[]")))
        trees = []
        for tree in learner["gradient_booster"]["model"]["trees"]:
            numbers = np.array(tree["split_conditions"], dtype=np.float32)
            trees.append(
                {
                    "left": tree["left_children"],
                    "right": tree["right_children"],
                    "feature": tree["split_indices"],
                    # XGBoost goes left on "less than".
                    "threshold": np.nextafter(numbers, np.float32(-np.inf)),
                    "missing_left": tree["default_left"],
                    "value": numbers,
                    "weight": tree["sum_hessian"],
                }
            )
        offset = float(np.log(base / (1 - base))) if logistic else base
        return cls.from_trees(trees, offset=offset, logistic=logistic)

    @classmethod
    def from_lightgbm(cls, model: Any) -> Self:
        """A booster or its scikit-learn wrapper, with squared-error or logistic loss."""
        dump = getattr(model, "booster_", model).dump_model()
        logistic = _is_logistic(dump["objective"], "regression", "binary sigmoid:1")
        trees = [_lightgbm_tree(tree["tree_structure"]) for tree in dump["tree_info"]]
        divisor = float(len(trees)) if dump["average_output"] else 1.0
        return cls.from_trees(trees, divisor=divisor, single_precision=False, logistic=logistic)

    def margin(self, x: Floats) -> Floats:
        x = np.asarray(x, dtype=np.float32 if self.single_precision else np.float64)
        node = np.repeat(self.roots, len(x))
        row = np.tile(np.arange(len(x)), len(self.roots))
        moving = np.flatnonzero(self.left[node] != LEAF)
        while moving.size:
            at = node[moving]
            seen = x[row[moving], self.feature[at]]
            goes_left = np.where(np.isnan(seen), self.missing_left[at], seen <= self.threshold[at])
            node[moving] = np.where(goes_left, self.left[at], self.right[at])
            moving = moving[self.left[node[moving]] != LEAF]
        leaves = self.value[node].reshape(len(self.roots), len(x))
        return leaves.cumsum(axis=0)[-1] / self.divisor + self.offset

    def predict(self, x: Floats) -> Floats:
        return expit(self.margin(x)) if self.logistic else self.margin(x)

    def importances(self, n_features: int) -> Floats:
        """Each feature's share of the weighted variance that the splits explain.

        For a single tree this is scikit-learn's impurity importance.
        """
        splits = np.flatnonzero(self.left != LEAF)
        total = self.value * self.weight
        for node in splits[::-1]:  # Children come after their parent.
            total[node] = total[self.left[node]] + total[self.right[node]]
        squares = np.divide(total**2, self.weight, out=np.zeros_like(total), where=self.weight > 0)
        gain = squares[self.left[splits]] + squares[self.right[splits]] - squares[splits]
        gains = np.bincount(self.feature[splits], gain.clip(0), n_features).astype(float)
        return gains / gains.sum() if gains.any() else gains


Predictor = Linear | KernelMachine | Neighbours | TreeEnsemble


def _is_logistic(objective: str, squared: str, logistic: str) -> bool:
    if objective not in (squared, logistic):
        raise InputError(f"A booster with objective '{objective}' cannot be stored.")
    return objective == logistic


def _lightgbm_tree(root: dict[str, Any]) -> dict[str, Any]:
    nodes, rows = [root], []
    for node in nodes:  # Grows as children are found.
        if "leaf_value" in node:
            rows.append((LEAF, LEAF, LEAF, 0.0, False, node["leaf_value"], node["leaf_count"]))
            continue
        if node["decision_type"] != "<=" or node["missing_type"] == "Zero":
            raise InputError("A booster with categorical or zero-as-missing splits is not stored.")
        # Where training had no gaps, LightGBM reads a missing value as 0.
        has_gaps = node["missing_type"] == "NaN"
        missing_left = node["default_left"] if has_gaps else node["threshold"] >= 0
        split = (node["split_feature"], node["threshold"], missing_left)
        rows.append((len(nodes), len(nodes) + 1, *split, 0.0, node["internal_count"]))
        nodes += [node["left_child"], node["right_child"]]
    return dict(zip(_NODE_FIELDS, zip(*rows, strict=True), strict=True))


def grow_forest(
    x: Floats,
    y: Floats,
    *,
    n_trees: int,
    min_leaf: int,
    max_depth: int,
    max_features: str | float | None,
    seed: int,
    weights: Floats | None = None,
) -> TreeEnsemble:
    """Regression trees on bootstrap samples, or a single tree on all samples.

    scikit-learn grows the trees. Its forest class spends longer on checking and cloning than on a
    tree of a few features, so the bagging is done here.

    On 0/1 labels squared error ranks splits as Gini does, so this is also a classifier.
    """
    from sklearn.tree import DecisionTreeRegressor

    n, random = len(y), np.random.RandomState(seed)
    drawn = random.multinomial(n, np.full(n, 1 / n), n_trees) if n_trees > 1 else np.ones((1, n))
    single = np.asfortranarray(x, dtype=np.float32)
    with config_context(skip_parameter_validation=True, assume_finite=True):
        trees = [
            DecisionTreeRegressor(
                max_depth=max_depth,
                min_samples_leaf=min_leaf,
                max_features=max_features,
                random_state=random,
            ).fit(single, y, sample_weight=counts, check_input=False)
            for counts in drawn * (1.0 if weights is None else weights)
        ]
    return TreeEnsemble.from_sklearn(SimpleNamespace(estimators_=trees))


def predict_at_depth(forest: TreeEnsemble, x: Floats, depth: int) -> Floats:
    """The prediction of a forest from `grow_forest`, had its trees stopped at `depth`."""
    level = forest.roots
    for _ in range(depth):
        splits = level[forest.left[level] != LEAF]
        level = np.concatenate([forest.left[splits], forest.right[splits]])
    left = forest.left.copy()
    left[level] = LEAF
    return replace(forest, left=left).predict(x)
