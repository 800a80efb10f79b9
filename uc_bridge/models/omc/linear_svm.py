"""scikit-learn's `SVR(kernel="linear")`, solved on its k + 1 weights by an interior-point method.

libsvm moves two patients' multipliers at a time, and on weak signals needs some hundred thousand
moves. This takes about a dozen Newton steps, and ends nearer the optimum.
"""

import numpy as np
from scipy.linalg.blas import dsyrk
from scipy.linalg.lapack import dpotrf, dpotrs

from uc_bridge.cohort import Floats
from uc_bridge.errors import InputError
from uc_bridge.models.state import Linear

_COST, _EPSILON = 1.0, 0.1  # scikit-learn's defaults.
_TOLERANCE = 1e-9
_MAX_STEPS = 100
_SIDES = np.array([1.0, -1.0])  # A patient can lie above the tube or below it.


def fit_linear_svm(x: Floats, y: Floats) -> Linear:
    centre = x.mean(axis=0)
    weights = _solve(np.asfortranarray(np.column_stack([x - centre, np.ones(len(x))])), y)[:-1]
    # Where a range of intercepts is optimal, this is its middle, which libsvm takes too.
    intercept = np.median((y - x @ weights) + _EPSILON * _SIDES[:, None])
    return Linear(weights, float(intercept))


def _solve(design: Floats, y: Floats) -> Floats:
    """Mehrotra's predictor and corrector, from a start that meets every linear constraint."""
    n, size = design.shape
    sides, diagonal = _SIDES[:, None], np.arange(size)
    penalised, coefficients = np.r_[np.ones(size - 1), 0], np.r_[np.zeros(size - 1), y.mean()]
    # By side and patient: the multiplier and its room below the cost, then their partners, the room
    # inside the tube and the error beyond it. At the optimum each pair's product is zero.
    point, move = np.full((2, 2, 2, n), _COST / 2), np.empty((2, 2, 2, n))
    duals, slacks = point
    inside = sides * (y.mean() - y) + _EPSILON
    slacks[:] = np.maximum([inside, -inside], 0) + 0.5

    def newton(aim: Floats) -> tuple[Floats, float]:
        """Fills `move`. Returns the coefficients' move, and the longest step that is allowed."""
        pull = stiffness * (aim[0] - aim[1])
        forces = _SIDES @ (duals[0] + pull) @ design - penalised * coefficients
        change = dpotrs(factor, forces, lower=True)[0]
        move[0, 0] = pull - stiffness * sides * (design @ change)
        move[0, 1] = -move[0, 0]
        move[1] = aim - ratios * move[0]
        return change, -1 / min((move / point).min(), -1e-9)

    for _ in range(_MAX_STEPS):
        if (gap := np.vdot(duals, slacks) / duals.size) < _TOLERANCE:
            return coefficients
        ratios = slacks / duals
        stiffness = 1 / (ratios[0] + ratios[1])
        rooted = design * np.sqrt(stiffness[0] + stiffness[1])[:, None]
        normal = dsyrk(1.0, rooted, trans=True, lower=True)
        # The small excess keeps the matrix positive definite when features are collinear.
        normal[diagonal, diagonal] = normal.diagonal() * (1 + 1e-14) + penalised
        factor, failed = dpotrf(normal, lower=True, clean=False, overwrite_a=True)
        if failed:
            break
        reached = point + min(newton(-slacks)[1], 1) * move
        target = gap * (np.vdot(*reached) / duals.size / gap) ** 3
        change, longest = newton((target - move[0] * move[1]) / duals - slacks)
        step = min(0.995 * longest, 1)
        point += step * move
        coefficients += step * change
    raise InputError(
        f"The linear SVM found no optimum on features as large as {abs(design).max():.3g}. "
        "Put them on a log scale."
    )
