"""OMC's search for k against a scikit-learn loop, in CPU time on one core.

    python benchmarks/omc_speed.py imvigor210/panel_z.tsv.gz [--learners cart,rf] [--ties]

Both sides search every k on the training patients of one outer fold of five, with the same inner
folds and the same rankings. The outcomes come from clinical.csv beside the panel.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from scipy.stats import sem
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import threadpool_limits
from xgboost import XGBRegressor

from uc_bridge.cohort import RECIST
from uc_bridge.models import omc
from uc_bridge.models.omc_learners import make_learner
from uc_bridge.stats.folds import assign_folds

INNER_FOLDS = 10
# Each learner's baseline, and the speed-up that it must reach.
BASELINES = {
    "cart": (DecisionTreeRegressor(), 50),
    "rf": (RandomForestRegressor(), 50),
    "lr": (LinearRegression(), 10),
    "knn": (KNeighborsRegressor(), 10),
    "svm-rbf": (SVR(), None),
    "svm-linear": (SVR(kernel="linear"), 20),
    "lgbm": (LGBMRegressor(n_jobs=1, verbose=-1, force_col_wise=True), None),
    "xgb": (XGBRegressor(n_jobs=1), None),
}
SLOW = ("rf", "svm-linear", "lgbm", "xgb")


def read_panel(panel):
    clinical = pd.read_csv(panel.with_name("clinical.csv"), index_col=0).sort_index()
    recist = clinical["Best.Confirmed.Overall.Response"]
    y = recist.map({level: code for code, level in enumerate(RECIST, 1)}).dropna()
    x = pd.read_csv(panel, sep="\t", index_col=0).sort_index()[y.index].T
    return x.to_numpy(), y.to_numpy(), clinical.loc[y.index, "ANONPT_ID"].to_numpy()


def outer_fold(x, y, patients, seed):
    """The training patients of one outer fold, and their inner folds."""
    train = assign_folds(y <= 2, patients, 5, seed) != 0
    return x[train], y[train], assign_folds(y[train] <= 2, patients[train], INNER_FOLDS, seed)


def compare_ties(name, x, y, patients):
    """Ties broken by rank against ties broken at random, on the same folds and values of k."""
    n_splits, n_seeds, ks = (
        (20, 5, range(10, 111, 25)) if name == "cart" else (2, 5, range(10, 36, 25))
    )
    ours, theirs = [], []
    for split in range(n_splits):
        fold = outer_fold(x, y, patients, split)
        every = omc.pooled_predictions(make_learner(name, 0), *fold, range(ks[0], ks[-1] + 1))
        ours.append(omc.pooled_mcc(every[:, :: ks.step], fold[1]))
        loops = [make_learner(BASELINES[name][0], seed) for seed in range(n_seeds)]
        runs = [omc.pooled_predictions(loop, *fold, ks) for loop in loops]
        theirs.append([omc.pooled_mcc(run, fold[1]) for run in runs])
    ours, theirs = np.array(ours), np.array(theirs)
    inside = (theirs.min(axis=1) <= ours) & (ours <= theirs.max(axis=1))
    difference = (ours - theirs.mean(axis=1)).mean(axis=1)
    print(
        f"{name}, {n_splits} splits, k in {list(ks)}: mean MCC {ours.mean():.3f}, scikit-learn "
        f"{theirs.mean():.3f} (standard error of the difference {sem(difference):.3f}; "
        f"SD between seeds {np.sqrt(theirs.var(axis=1, ddof=1).mean()):.3f}). Inside the range of "
        f"{n_seeds} seeds: {inside.mean():.0%}; one more seed would be "
        f"{(n_seeds - 1) / (n_seeds + 1):.0%}.",
        flush=True,
    )


def timed_search(learner, x, y, inner, n_folds):
    """CPU seconds of the sweeps, and their predictions, NaN outside the folds that were run."""
    ks = omc.candidate_ks(*x.shape)
    seconds, predictions = 0.0, np.full((len(y), len(ks)), np.nan)
    learner.sweep(x[:, :3], y, x[:2, :3], range(2, 4))  # Loads or compiles what it needs.
    for fold in range(n_folds):
        held = inner == fold
        ranking = omc.rank(x[~held], y[~held], ks[-1])
        train, test = ranking.matrix(x[~held]), ranking.matrix(x[held])
        start = time.process_time()
        predictions[held] = learner.sweep(train, y[~held], test, ks)
        seconds += time.process_time() - start
    return seconds, predictions


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("panel", type=Path)
    parser.add_argument("--learners", default=",".join(BASELINES))
    parser.add_argument(
        "--slow-folds",
        type=int,
        default=1,
        choices=range(1, INNER_FOLDS + 1),
        help=f"inner folds to run for {', '.join(SLOW)}; all ten take about half an hour",
    )
    parser.add_argument("--ties", action="store_true", help="compare the trees' MCC, not speed")
    arguments = parser.parse_args()
    x, y, patients = read_panel(arguments.panel)
    if arguments.ties:
        for name in sorted({"cart", "rf"} & set(arguments.learners.split(","))):
            compare_ties(name, x, y, patients)
        return
    x, y, inner = outer_fold(x, y, patients, seed=0)
    print(f"{len(y)} patients, {x.shape[1]} genes, k from 2 to {len(y) // 2}")
    print("learner     folds  loop (s)  OMC (s)    ratio  target  largest difference")
    missed = False
    for name in arguments.learners.split(","):
        baseline, target = BASELINES[name]
        n_folds = arguments.slow_folds if name in SLOW else INNER_FOLDS
        slow, expected = timed_search(make_learner(baseline, 0), x, y, inner, n_folds)
        fast, found = timed_search(make_learner(name, 0), x, y, inner, n_folds)
        is_tree = name in ("cart", "rf")
        difference = "ties differ" if is_tree else f"{np.nanmax(abs(found - expected)):.0e}"
        missed |= slow / fast < (target or 0)
        print(
            f"{name:<11}{n_folds:>6}{slow:>10.2f}{fast:>9.3f}{slow / fast:>9.2f}{target or '':>8}"
            f"  {difference}",
            flush=True,
        )
    raise SystemExit("A target was missed." if missed else 0)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "X does not have valid feature names")
    with threadpool_limits(1):
        main()
