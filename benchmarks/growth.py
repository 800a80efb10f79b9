"""`import` and the default `compare` at the size of full IMvigor210, and ten times the patients.

    python benchmarks/growth.py commands FOLDER    the commands on 348 x 31,286 simulated counts
    python benchmarks/growth.py steps FOLDER       each step's time at 348 and 3,480 patients

FOLDER takes the files, and a cache that starts empty.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from measuring import measure

PATIENTS, GENES, WITH_RESPONSE = 348, 31_286, 298 / 348
COMMAND = Path(sys.executable).with_name("uc-bridge")


def write_tables(folder: Path, patients: int, genes: int) -> None:
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv

    import uc_bridge as ucb

    cohort = ucb.datasets.simulate(patients, genes)
    columns = [pa.array(cohort.var_names), *cohort.layers["counts"].astype(np.int64)]
    options = csv.WriteOptions(delimiter="\t", quoting_style="none")
    csv.write_csv(pa.table(columns, ["gene", *cohort.obs_names]), folder / "counts.tsv", options)
    clinical = cohort.obs.drop(columns="responder").rename_axis("sample")
    clinical.iloc[round(patients * WITH_RESPONSE) :, clinical.columns.get_loc("recist")] = None
    clinical.to_csv(folder / "clinical.csv")
    cohort.var[["length"]].rename_axis("symbol").to_csv(folder / "genes.csv")


def commands(folder: Path) -> None:
    def run(line: str) -> None:
        subprocess.run([COMMAND, *line.split()], cwd=folder, check=True, stdout=subprocess.DEVNULL)

    # In a process of its own, so that the simulation's memory is not counted.
    subprocess.run([sys.executable, __file__, "tables", folder], check=True)
    start = time.perf_counter()
    for _ in range(10):
        run("--help")
    print(f"--help {(time.perf_counter() - start) / 10:.2f} s")
    tables = "counts.tsv --clinical clinical.csv --genes genes.csv"
    measure("import", lambda: run(f"import {tables} -o cohort.h5ad"))
    measure("compare", lambda: run("compare cohort.h5ad -o results --overwrite"))
    measure("compare, from the cache", lambda: run("compare cohort.h5ad -o results"))


def one_fit(cohorts, task) -> float:
    """Seconds, after a small fit that loads and compiles."""
    from uc_bridge.evaluate.fitting import fit_and_score

    for each in task:
        start = time.perf_counter()
        fit = fit_and_score(cohorts, each)
        assert not fit.error, fit.error
    return time.perf_counter() - start


def tree_loop(cohort) -> float:
    """Seconds for scikit-learn's tree at every k in ten inner folds, scaled from four of the k."""
    import numpy as np
    from sklearn.tree import DecisionTreeRegressor

    from uc_bridge.cohort import numeric
    from uc_bridge.models.omc import search

    ks = search.candidate_ks(cohort.n_obs, cohort.n_vars)
    rows = np.arange(cohort.n_obs) % 10 > 0
    x, y = cohort.X[rows], numeric(cohort, "recist")[rows]
    ranked = search.rank(x, y, ks[-1]).matrix(x)
    start = time.perf_counter()
    for eighth in (1, 3, 5, 7):
        DecisionTreeRegressor(random_state=0).fit(ranked[:, : ks[-1] * eighth // 8], y)
    return (time.perf_counter() - start) / 4 * len(ks) * 10


def steps_at(folder: Path, patients: int, genes: int) -> dict[str, float]:
    import uc_bridge as ucb
    from uc_bridge.evaluate import trials
    from uc_bridge.evaluate.fitting import FitTask
    from uc_bridge.models.registry import registry
    from uc_bridge.runtime.executor import run_tasks

    def timed(step, work, *arguments, **options):
        start = time.perf_counter()
        result = work(*arguments, **options)
        seconds[step] = time.perf_counter() - start
        return result

    seconds: dict[str, float] = {}
    write_tables(folder, patients, genes)
    tables = {"clinical": folder / "clinical.csv", "genes": folder / "genes.csv"}
    cohort = timed("import", ucb.io.read_cohort, folder / "counts.tsv", **tables)
    specs = [s for s in registry().values() if s.default and "response" in s.endpoints]
    fixed = [spec for spec in specs if spec.learns != "outcomes"]
    result = timed("markers and signatures", ucb.compare, cohort, fixed, repeats=1, jobs=1)
    timed("report and tables", result.write, folder / "results", overwrite=True)

    learned = [s for s in specs if s.learns == "outcomes" and not s.needs.lacking(cohort)]
    learned.sort(key=lambda spec: spec.name != "omc-rf")  # It takes as long as all the others.
    needs, folds = [spec.needs for spec in learned], {"folds": 5, "repeats": 1, "seed": 0}
    sources = {"small": ucb.datasets.simulate(60, 2000), "whole": cohort}
    cv = {k: trials.cross_validation(c, needs, "response", **folds) for k, c in sources.items()}
    del cohort, result, sources
    tasks = [
        [FitTask(spec, key, key, trial.splits[0], "response", 0) for key, trial in cv.items()]
        for spec in learned
    ]
    fits = run_tasks(one_fit, {key: trial.train for key, trial in cv.items()}, tasks, jobs=2)
    seconds |= {f"one fit of {s.name}": fit for s, fit in zip(learned, fits, strict=True)}
    whole = cv["whole"]
    seconds["omc-cart as a scikit-learn loop"] = tree_loop(whole.train[whole.splits[0].train])
    return seconds


def steps(folder: Path) -> None:
    import pandas as pd

    os.environ["UC_BRIDGE_NO_CACHE"] = "1"
    steps_at(folder, 60, 2000)  # This round only loads and compiles.
    table = pd.DataFrame({n: steps_at(folder, n, GENES) for n in (PATIENTS, 10 * PATIENTS)})
    print(table.assign(ratio=table[10 * PATIENTS] / table[PATIENTS]).round(2).to_string())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=("commands", "steps", "tables"))
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    folder = options.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    if options.part == "tables":
        return write_tables(folder, PATIENTS, GENES)
    os.environ["UC_BRIDGE_CACHE"] = str(folder)
    os.environ.pop("UC_BRIDGE_NO_CACHE", None)
    shutil.rmtree(folder / "uc-bridge-cache", ignore_errors=True)
    return commands(folder) if options.part == "commands" else steps(folder)


if __name__ == "__main__":
    main()
