"""The per-gene Cox screen against a lifelines loop, in CPU time on one core.

    python benchmarks/cox_screen_speed.py tcga_blca.h5ad [--sample 300 | --all]

The screen fits the 20,000 most expressed genes. The loop fits a random sample of them, and its time
is scaled up; with --all it fits every one. Exits with 1 if a target is missed.
"""

import argparse
import sys
import time
import warnings

import anndata
import numpy as np
import pandas as pd
from lifelines import CoxPHFitter
from threadpoolctl import threadpool_limits

from uc_bridge.cohort import outcome, values
from uc_bridge.tl.survival.gene_screen import cox_screen

SPEED_UP, AGREEMENT = 100, 1e-5
# lifelines' defaults can stop with the fourth decimal of a coefficient still wrong.
FULL_PRECISION = {"precision": 1e-10, "r_precision": 1e-14}


def loop(cohort, genes, fit_options=None):
    survival, coefficients = outcome(cohort, "os"), []
    for column in values(cohort[:, genes]).T:
        frame = pd.DataFrame({"gene": column, "time": survival.time, "event": survival.event})
        fit = CoxPHFitter().fit(frame, "time", "event", fit_options=fit_options)
        coefficients.append(fit.params_["gene"])
    return np.array(coefficients)


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cohort", help="an imported cohort with overall survival")
    parser.add_argument("--genes", type=int, default=20_000)
    parser.add_argument("--sample", type=int, default=300, help="genes for the lifelines loop")
    parser.add_argument("--all", action="store_true", help="run the loop on every gene")
    options = parser.parse_args()
    cohort = anndata.read_h5ad(options.cohort)
    most_expressed = np.argsort(-values(cohort).mean(axis=0))[: options.genes]
    cohort = cohort[outcome(cohort, "os").known, most_expressed].copy()
    size = cohort.n_vars if options.all else min(options.sample, cohort.n_vars)
    sample = np.random.default_rng(0).choice(cohort.var_names, size, replace=False)

    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        screen, ours = timed(cox_screen, cohort)
        by_default, theirs = timed(loop, cohort, sample)
        converged = loop(cohort, sample, FULL_PRECISION)
    theirs *= cohort.n_vars / size
    found = screen.loc[sample, "coefficient"].to_numpy()
    gap, default_gap = (np.abs(found - other).max() for other in (converged, by_default))
    print(f"{cohort.n_vars:,} genes, {cohort.n_obs} patients")
    print(f"cox_screen      {ours:8.2f} s")
    print(f"lifelines loop  {theirs:8.2f} s, from {size:,} genes, with its default stopping rule")
    print(f"speed-up        {theirs / ours:8.0f}   (target {SPEED_UP})")
    print(f"largest coefficient difference from lifelines (target {AGREEMENT:g}):")
    print(f"  run to convergence {gap:.1e}; with its default stopping rule {default_gap:.1e}")
    return int(not (theirs / ours >= SPEED_UP and gap <= AGREEMENT))


if __name__ == "__main__":
    sys.exit(main())
