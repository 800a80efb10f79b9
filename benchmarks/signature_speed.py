"""CPU time to score every published signature on 21 simulated cohorts of 20,000 genes."""

import time

import numpy as np

import uc_bridge as ucb
from uc_bridge.genes.signatures import signatures
from uc_bridge.tl.signatures import score_collection

SIZES = [348, 181, 150, 121, 105, 89, 70, 55, 51, 45, 42, 41, 35, 33, 27, 27, 26, 25, 24, 21, 20]


def cohorts():
    whole = ucb.datasets.simulate(max(SIZES), 20_000)
    absent = sorted({g for each in signatures().values() for g in each.genes} - {*whole.var_names})
    whole.var_names = [*whole.var_names[: -len(absent)], *absent]
    # Each lacks other genes, so that names are matched afresh.
    random = np.random.default_rng(0)
    return [whole[:size, random.random(whole.n_vars) > 0.005].copy() for size in SIZES]


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


if __name__ == "__main__":
    given = cohorts()
    together = seconds(lambda: [score_collection(cohort) for cohort in given])
    singly = seconds(
        lambda: [score_collection(c, [each]) for c in given for each in signatures().values()]
    )
    print(f"{len(signatures())} signatures, {sum(SIZES):,} samples: {together:.1f} CPU seconds")
    print(f"One signature at a time takes {singly / together:.1f} times as long")
