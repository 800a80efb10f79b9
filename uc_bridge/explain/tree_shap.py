"""TreeSHAP on trees held as plain arrays, through the shap library."""

import numpy as np
from numpy.typing import NDArray

from uc_bridge.cohort import Floats
from uc_bridge.models.state import LEAF, TreeEnsemble

_CELLS_AT_ONCE = 10_000_000


class TreeShap:
    """Exact values of the margin. A feature left out follows the training patients' branches."""

    def __init__(self, trees: TreeEnsemble) -> None:
        import shap  # It takes seconds to load.

        self.used = np.unique(trees.feature[trees.left != LEAF])
        column = np.where(trees.left == LEAF, LEAF, self.used.searchsorted(trees.feature))
        members = []
        for root, end in zip(trees.roots, [*trees.roots[1:], len(trees.left)], strict=True):
            own = slice(root, end)
            left, right = (np.maximum(side[own] - root, LEAF) for side in (trees.left, trees.right))
            members.append(
                {
                    "children_left": left,
                    "children_right": right,
                    "children_default": np.where(trees.missing_left[own], left, right),
                    "features": column[own],
                    "thresholds": trees.threshold[own].copy(),
                    "values": trees.value[own, None] / trees.divisor,
                    "node_sample_weight": trees.weight[own].copy(),
                }
            )
        precision = np.float32 if trees.single_precision else np.float64
        self.explainer = shap.TreeExplainer(
            {"trees": members, "input_dtype": precision}, feature_perturbation="tree_path_dependent"
        )
        self.base_value = np.asarray(self.explainer.expected_value).item() + trees.offset

    def values(self, x: Floats) -> Floats:
        values = np.zeros(x.shape)
        if len(self.used):
            values[:, self.used] = self.explainer.shap_values(x[:, self.used])
        return values

    def interactions(self, x: Floats, player: NDArray[np.intp]) -> Floats:
        """Interaction values, summed over the columns of each player."""
        member = np.eye(player.max() + 1)[player[self.used]]
        pairs = np.zeros((len(x), member.shape[1], member.shape[1]))
        step = max(_CELLS_AT_ONCE // (len(self.used) + 1) ** 2, 1)
        for start in range(0, len(x) if len(self.used) else 0, step):
            rows = slice(start, start + step)
            pairs[rows] = (
                member.T @ self.explainer.shap_interaction_values(x[rows, self.used]) @ member
            )
        return pairs
