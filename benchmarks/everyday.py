"""The commands that users run most, against what any Python tool would wait for.

Usage: everyday.py DATA, in the folder in which run.sh has run the part `cohorts`.

Times are wall-clock seconds, so the machine should be idle. The contenders take turns, and the
median counts. Every command starts from an empty cache, unless its name says `again`.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import uc_bridge as ucb

ROUNDS = 3
SIGNATURE = "gene,weight\nCXCL9,1.2\nCXCL10,0.5\nIFNG,0.4\nCD8A,0.6\nGZMB,0.3\nTGFB1,-0.8\n"
PLAIN_IMPORT = """
import sys, anndata, pandas
counts, clinical = (pandas.read_csv(path, sep="\\t", index_col=0) for path in sys.argv[1:3])
anndata.AnnData(counts.T, clinical.reindex(counts.columns)).write_h5ad(sys.argv[3])
"""

Command = list[str | Path]


def seconds(command: Command, cache: Path) -> float:
    start, settings = time.perf_counter(), os.environ | {"UC_BRIDGE_CACHE": str(cache)}
    subprocess.run(command, check=True, capture_output=True, env=settings)
    return time.perf_counter() - start


def race(commands: dict[str, Command], out: Path) -> None:
    """The first command is the baseline. Each writes to `out`."""
    times: dict[str, list[float]] = {name: [] for name in commands}
    sizes, cache = {}, out.with_name("cache").resolve()
    for _ in range(ROUNDS):
        for name, command in commands.items():
            if "again" not in name:
                shutil.rmtree(cache, ignore_errors=True)
            times[name].append(seconds(command, cache))
            sizes[name] = f"{out.stat().st_size / 1e6:.0f} MB" if out.is_file() else ""
            shutil.rmtree(out, ignore_errors=True)
            out.unlink(missing_ok=True)
    baseline = median(next(iter(times.values())))
    for name, own in times.items():
        spread = f"({min(own):.1f} to {max(own):.1f})"
        ratio = f"{median(own) / baseline:.2f} times as long"
        print(f"{name:44}{median(own):5.1f} s {spread}  {ratio}  {sizes[name]}", flush=True)


def main(data: Path, scratch: Path) -> None:
    (signature := scratch / "mine.csv").write_text(SIGNATURE, encoding="utf-8")
    cohorts = {"IMvigor210's panel": Path("panel_log2tpm.h5ad")}
    for shape in ((60, 2000), (348, 31_286)):
        cohorts["{} x {:,}".format(*shape)] = path = scratch / f"{shape[0]}.h5ad"
        ucb.io.write_cohort(ucb.datasets.simulate(*shape), path)
    out = scratch / "out.h5ad"
    commands: dict[str, Command] = {"import scanpy": [sys.executable, "-c", "import scanpy"]}
    for label, path in cohorts.items():
        for name, rivals in (("compare", ",tmb,pdl1"), ("added-value", "")):
            options = ["--methods", f"{signature}{rivals}", "--response", "mine", "-o", out]
            commands[f"{name}, {label}"] = ["uc-bridge", name, path, *options]
    race(commands, out)

    counts, clinical, genes = (
        data / "tcga_blca" / name for name in ("counts.tsv.gz", "clinical.tsv", "genes.tsv.gz")
    )
    ours: Command = ["uc-bridge", "import", counts, "--clinical", clinical, "-o", out]
    plain: Command = [sys.executable, "-c", PLAIN_IMPORT, counts, clinical, out]
    with_genes = [*ours, "--genes", genes]
    imports = {"import": ours, "import again": ours, "import --genes": with_genes}
    race({"pandas and anndata": plain, **imports}, out)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=".") as folder:
        main(Path(sys.argv[1]), Path(folder))
