"""Moving data to R and back: the bridge beside ryp and anndata2ri, those that are installed.

Both sides use the values, since ryp converts lazily: R sums or counts every column, and so does
Python with what comes back, and the totals are checked. The contenders take turns, each in a
process of its own with the same R, and the best of several runs counts. Starting R is not timed.
CPU time, which includes the worker's, is the figure to trust on a busy machine.
ryp needs R's arrow package, and anndata2ri needs SingleCellExperiment.
Arguments, if any, choose among the works of `RIVALS`.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import psutil

RUNS = 7
# `use` reads every value. Its total comes back with the data, so it cannot be skipped.
R_CODE = """
use <- function(x) {
  if (isS4(x)) return(sum(SummarizedExperiment::assay(x, withDimnames = FALSE)@x))
  if (is.matrix(x)) return(sum(x))
  number <- function(y) {
    if (is.character(y)) nchar(y, "bytes") else if (is.factor(y)) as.integer(y) else y
  }
  sum(vapply(x, function(y) as.double(sum(number(y))), 0))
}
both <- function(x) list(total = use(x), x = x)
"""
RIVALS = {
    "matrix": "ryp",
    "by column": "ryp",
    "named matrix": "ryp",
    "data frame": "ryp",
    "mixed columns": "ryp",
    "sparse cells": "anndata2ri",
}
LABELS = {
    "matrix": "31,286 x 348 matrix",
    "by column": "The same, stored by column as in R",
    "named matrix": "The same with row and column names",
    "data frame": "The same as a data frame",
    "mixed columns": "A million rows of mixed columns",
    "sparse cells": "AnnData of 50,000 sparse cells",
}


@cache
def data(work):
    import anndata
    import numpy as np
    import pandas as pd
    from scipy import sparse

    random = np.random.default_rng(0)
    if work == "matrix":
        return random.normal(size=(31_286, 348))
    if work == "by column":
        return np.asfortranarray(data("matrix"))
    if work in ("named matrix", "data frame"):
        return pd.DataFrame(data("matrix")).rename(index="gene{}".format, columns="s{}".format)
    rows = 1_000_000 if work == "mixed columns" else 50_000
    table = pd.DataFrame(
        {
            "number": random.normal(size=rows),
            "count": random.integers(100, size=rows),
            "flag": random.random(rows) < 0.5,
            "group": pd.Categorical.from_codes(random.integers(3, size=rows), list("abc")),
            "gene": random.choice([f"gene{at}" for at in range(20_000)], rows).astype(object),
        }
    )
    if work == "mixed columns":
        return table
    genes, found = 20_000, 500
    places = np.arange(0, genes, genes // found) + random.integers(40, size=(rows, found))
    counts = random.integers(1, 9, rows * found).astype(np.float32)
    x = sparse.csr_matrix((counts, places.ravel(), np.arange(rows + 1) * found), (rows, genes))
    var = pd.DataFrame({"length": np.arange(genes)}).rename(index="gene{}".format)
    obsm = {"X_pca": random.normal(size=(rows, 50))}
    return anndata.AnnData(x, obs=table.rename(index="cell{}".format), var=var, obsm=obsm)


def use(x):
    import numpy as np

    if hasattr(x, "X"):
        return x.X.data.sum(dtype=float)
    if isinstance(x, np.ndarray):
        return x.sum()
    if "gene" not in x:
        return x.to_numpy().sum()
    numbers = sum(x[name].to_numpy().sum() for name in ("number", "count", "flag"))
    return numbers + (x["group"].cat.codes.to_numpy() + 1).sum() + x["gene"].str.len().sum()


def bridge(script):
    import uc_bridge as ucb

    functions = ucb.r.source(script)

    def through(x, as_matrix):
        back = functions.both(ucb.r.matrix(x) if as_matrix else x)
        return back["total"], back["x"].to_anndata() if hasattr(x, "X") else back["x"]

    return through


def ryp(script):
    import ryp

    ryp.r(Path(script).read_text())

    def through(x, as_matrix):
        ryp.to_r(x, "x", format="matrix" if as_matrix else None)
        form = "pandas" if hasattr(x, "columns") else "numpy"
        return ryp.to_py("use(x)"), ryp.to_py("x", format=form)

    return through


def anndata2ri(script):
    import anndata2ri
    from rpy2 import robjects

    robjects.r(Path(script).read_text())

    def through(x, _):
        with (robjects.default_converter + anndata2ri.converter).context():
            robjects.globalenv["x"] = x
            return robjects.r("use(x)")[0], robjects.globalenv["x"]

    return through


def clocks():
    workers = (child.cpu_times() for child in psutil.Process().children(recursive=True))
    return time.perf_counter(), time.process_time() + sum(t.user + t.system for t in workers)


def contend(name, script):
    """Do each work that is named on the standard input, and print its seconds of wall and CPU."""
    through = globals()[name](script)
    for line in sys.stdin:
        given = data(line.strip())
        start = clocks()
        in_r, back = through(given, line.strip() == "named matrix")
        in_python = use(back)
        seconds = [now - then for now, then in zip(clocks(), start, strict=True)]
        expected = use(given)
        assert abs(in_r - expected) + abs(in_python - expected) < 1e-3, (in_r, in_python, expected)
        del back
        print(*seconds, flush=True)


def race(work, names, script):
    from uc_bridge.r import installation

    r = installation.find()
    environment = installation.clean_environment(r.home) | {"RPY2_CFFI_MODE": "ABI"}
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    command = [r.home / "bin" / "R", "CMD", sys.executable, __file__, "--as"]
    running = [subprocess.Popen([*command, n, script], env=environment, **options) for n in names]
    best = [[float("inf")] * 2 for _ in names]
    for _ in range(RUNS):
        for at, process in enumerate(running):
            print(work, file=process.stdin)
            best[at] = list(map(min, best[at], map(float, process.stdout.readline().split())))
    for process in running:
        process.communicate()
        assert process.returncode == 0
    return best


def calls_on_an_object():
    import uc_bridge as ucb

    experiment = ucb.r.call("identity", data("sparse cells"))
    best = [float("inf")] * 2
    for _ in range(200):
        for at, argument in enumerate((experiment, 1)):
            start = time.perf_counter()
            ucb.r.call("nrow", argument)
            best[at] = min(best[at], time.perf_counter() - start)
    print(
        f"A call on that experiment, from an earlier call: {best[0] * 1000:.2f} ms, "
        f"{best[0] / best[1]:.1f} tiny calls"
    )


def main():
    import pandas as pd

    import uc_bridge as ucb

    print(f"R {ucb.r.versions()['R']}, pandas {pd.__version__}. Seconds there and back:")
    has_experiments = not ucb.r.unavailable("SingleCellExperiment")
    with tempfile.NamedTemporaryFile("w", suffix=".R") as script:
        print(R_CODE, file=script, flush=True)
        for work in sys.argv[1:] or RIVALS:
            rival = RIVALS[work]
            if work == "sparse cells" and not has_experiments:
                continue
            own, *other = race(work, ["bridge", *[rival] * bool(find_spec(rival))], script.name)
            print(f"{LABELS[work]} (load {os.getloadavg()[0]:.1f})")
            for at, clock in enumerate(("wall", "CPU")):
                beside = "is not installed"
                if other:
                    beside = f"{other[0][at]:.3f}, ratio {own[at] / other[0][at]:.2f}"
                print(f"  {clock:<4} {own[at]:.3f}, {rival} {beside}", flush=True)
    if has_experiments:
        calls_on_an_object()


if __name__ == "__main__":
    contend(*sys.argv[2:]) if sys.argv[1:2] == ["--as"] else main()
