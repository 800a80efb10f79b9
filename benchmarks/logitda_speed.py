"""LogitDA's grid against a plain glmnet loop in Rscript, in CPU time on one core.

    python benchmarks/logitda_speed.py imvigor210/panel_z.tsv.gz [--fold 0]

Both sides search every p, alpha and lambda on the training patients of one outer fold of five,
with the same ranked genes and inner folds. R's start and its reading of the data are not timed.
The outcomes come from clinical.csv beside the panel.
"""

import argparse
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import uc_bridge as ucb
from uc_bridge.cohort import outcome
from uc_bridge.models import logitda_fitting
from uc_bridge.models.base import in_name_order
from uc_bridge.models.logitda_fitting import Domains, rank_candidates
from uc_bridge.r import installation
from uc_bridge.stats.folds import cohort_folds

REQUIRED_SPEED_UP = 3


def one_outer_fold(panel, fold):
    cohort = ucb.io.read_cohort(panel, clinical=panel.with_name("clinical.csv"), unit="zscore")
    cohort = in_name_order(cohort[outcome(cohort, "response").known].copy())
    test = cohort_folds(cohort, "response", 5, seed=0) == fold
    train = cohort[~test].copy()
    domains = Domains.of(train, cohort[test].copy())
    table, _ = rank_candidates(
        domains, test="limma", fdr=0.1, count=max(logitda_fitting.TOP_P), min_genes=0
    )
    return {
        "x": domains.references(table.index.tolist())[0].matrix(train),
        "y": outcome(train, "response").event,
        "ks_p": table["ks_p"].to_numpy(),
        "folds": logitda_fitting.repeated_folds(train, repeats=1, seed=0),
    }


def glmnet_loop(problem, search):
    axes = {"top_p": search.top_p, "alphas": search.alphas, "lambdas": search.penalties}
    r = installation.find()
    with tempfile.TemporaryDirectory() as folder:
        for name, numbers in (problem | axes).items():
            np.savetxt(Path(folder) / name, numbers)
        command = [r.rscript, "--vanilla", Path(__file__).with_name("logitda_loop.R"), folder]
        one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        environment = installation.clean_environment(r.home) | one_thread
        printed = subprocess.check_output(command, env=environment, text=True)
    seconds, *auc = map(float, printed.split())
    return seconds, replace(search, auc=np.reshape(auc, search.auc.shape))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("panel", type=Path)
    parser.add_argument("--fold", type=int, default=0, choices=range(5))
    arguments = parser.parse_args()
    problem = one_outer_fold(arguments.panel, arguments.fold)
    start = time.process_time()
    ours = logitda_fitting.search_grid(**problem)
    our_seconds = time.process_time() - start
    their_seconds, theirs = glmnet_loop(problem, ours)

    print("{} patients, {} genes,".format(*problem["x"].shape), f"{ours.auc.size:,} cells")
    for name, seconds, search in (("grid", our_seconds, ours), ("glmnet", their_seconds, theirs)):
        choice = "p {}, alpha {}, lambda {}".format(*search.best)
        print(f"{name:8}{seconds:7.2f} s   {choice}, inner AUC {np.nanmax(search.auc):.4f}")
    speed_up, gap = their_seconds / our_seconds, np.nanmax(np.abs(ours.auc - theirs.auc))
    print(f"{speed_up:.1f} times faster; no cell's AUC differs by more than {gap:.4f}")
    if speed_up < REQUIRED_SPEED_UP or ours.best != theirs.best:
        raise SystemExit(f"Missed: {REQUIRED_SPEED_UP} times faster, with the same choice.")


if __name__ == "__main__":
    main()
