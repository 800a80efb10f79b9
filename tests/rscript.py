"""Plain Rscript, the reference for the adapters. Nothing here goes through the bridge."""

import subprocess
import tempfile
from pathlib import Path

import pandas as pd

from uc_bridge.r import installation

PROGRAM = """
for (.file in list.files("in")) assign(.file, utils::read.csv(
  file.path("in", .file), row.names = 1, check.names = FALSE, colClasses = c(.label = "character")
))
.results <- local({{
{code}
}})
for (.name in names(.results)) {{
  .table <- as.data.frame(.results[[.name]], check.names = FALSE)
  .table[] <- lapply(.table, function(x) if (is.double(x)) sprintf("%.17g", x) else x)
  utils::write.csv(.table, file.path("out", .name))
}}
"""


def rscript(code, **tables):
    """Run `code` with each DataFrame as a data frame of that name.

    The code ends in a named list of tables, matrices or vectors, which come back as a dict of
    DataFrames. Both ways go through CSV at full precision.
    """
    r = installation.find()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "in").mkdir()
        (folder / "out").mkdir()
        for name, table in tables.items():
            table.to_csv(folder / "in" / name, index_label=".label", na_rep="NA")
        (folder / "program.R").write_text(PROGRAM.format(code=code), encoding="utf-8")
        done = subprocess.run(
            [r.rscript, "--vanilla", "program.R"],
            cwd=folder,
            env=installation.clean_environment(r.home),
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return {
            path.name: pd.read_csv(path, index_col=0, float_precision="round_trip")
            for path in (folder / "out").iterdir()
        }


def library_with_matrix(version, folder, monkeypatch):
    """Put first a library that records this version of Matrix, which glmnet and DESeq2 load."""
    (folder / "Matrix" / "Meta").mkdir(parents=True)
    (folder / "Matrix" / "Meta" / "package.rds").touch()
    (folder / "Matrix" / "DESCRIPTION").write_text(f"Package: Matrix\nVersion: {version}\n")
    monkeypatch.setenv("UC_BRIDGE_R_LIBS", str(folder))
