"""Shapley values of any function, by walking from background rows to the row explained.

A walk swaps in one player's columns at a time, so its steps add up to the whole difference. Each
order is also walked backwards, which makes the result exact up to interactions of two players.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from uc_bridge.cohort import Floats

Function = Callable[[np.ndarray], Floats]
_WALK_CELLS_AT_ONCE = 4_000_000
_SCREENING_PAIRS = 24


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


def screen(function: Function, x: np.ndarray, background: np.ndarray, *, seed: int) -> Floats:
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
