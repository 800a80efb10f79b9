"""Time `uc-bridge benchmark` against `import scanpy` and against PredictioR.

Usage: public_speed.py OUT [COHORT.h5ad]...

It uses the public cohorts that can be read, and any that are given. Times are CPU seconds with the
files cached. PredictioR is timed if R finds it and `meta`, on the same cohorts and signatures.
"""

import os
import subprocess
import sys
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

import uc_bridge as ucb
from uc_bridge.datasets.catalogue import find
from uc_bridge.datasets.fetching import load_for_pool
from uc_bridge.evaluate.random_genes import linear_weights
from uc_bridge.genes.signatures import signatures

MINE = {"CXCL9": 1.2, "CXCL10": 0.5, "IFNG": 0.4, "TGFB1": -0.8}
ROUNDS = 3


def cost(*command: object) -> tuple[float, float]:
    """CPU seconds, and gigabytes at the peak."""
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    assert status == 0, command
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 1e6


def write_for_r(folder: Path, cohorts: pd.DataFrame, own: list[str]) -> None:
    """Each cohort as raw doubles and a table, which R reads faster than any file of its own."""
    folder.mkdir(exist_ok=True)
    given = {ucb.cohort.info(c).name: c for c in map(ucb.io.load_cohort, own)}
    for row in cohorts.itertuples():
        cohort = given[row.cohort] if row.yours else load_for_pool(find(row.cohort))
        np.nan_to_num(ucb.cohort.values(cohort)).tofile(folder / f"{row.cohort}.bin")
        (folder / f"{row.cohort}.genes").write_text("\n".join(cohort.var_names) + "\n")
        fields = ["responder", "os_months", "os_event", "pfs_months", "pfs_event"]
        outcomes = pd.DataFrame({name: ucb.cohort.numeric(cohort, name) for name in fields})
        outcomes.to_csv(folder / f"{row.cohort}.csv", index=False)
    cohorts[["cohort", "cancer", "pooled"]].to_csv(folder / "cohorts.csv", index=False)
    weights = {name: linear_weights(each) for name, each in signatures().items()}
    table = pd.concat({"mine": pd.Series(MINE), **weights}, names=["signature", "gene_name"])
    table.rename("weight").to_csv(folder / "signatures.csv")


def main(out: Path, own: list[str]) -> None:
    out.mkdir(parents=True, exist_ok=True)
    pd.Series(MINE, name="weight").rename_axis("gene").to_csv(out / "mine.csv")
    also = [word for path in own for word in ("--also", path)]
    command = ["uc-bridge", "benchmark", out / "mine.csv", *also, "-o", out / "mine", "--overwrite"]
    cost(*command)
    rounds = [(cost(sys.executable, "-c", "import scanpy"), cost(*command)) for _ in range(ROUNDS)]
    scanpy, ours = (median(each[side][0] for each in rounds) for side in (0, 1))
    cohorts = pd.read_csv(out / "mine/cohorts.tsv", sep="\t").dropna(subset="patients")
    print(f"{len(cohorts)} cohorts, {cohorts['patients'].sum():.0f} patients")
    print(f"import scanpy  {scanpy:6.1f} s")
    peak = max(each[1][1] for each in rounds)
    print(
        f"benchmark      {ours:6.1f} s, {ours / scanpy:.1f} times that, in {peak:.2f} GB",
        flush=True,
    )

    probe = ["Rscript", "-e", "library(PredictioR); library(meta)"]
    if subprocess.run(probe, capture_output=True, check=False).returncode:
        print("PredictioR or meta is not installed, so it was not timed.")
        return
    write_for_r(out / "for_r", cohorts, own)
    theirs, _ = cost("Rscript", Path(__file__).with_name("predictior_loop.R"), out / "for_r")
    once = float((out / "for_r/whole_matrix.txt").read_text())
    theirs -= once
    print(f"PredictioR     {theirs:6.1f} s, {theirs / ours:.1f} times the benchmark")
    whole = theirs + once * (len(signatures()) + 1)
    print(f"  on whole matrices, from one signature: {whole:.0f} s, {whole / ours:.0f} times")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
