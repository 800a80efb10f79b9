"""What it costs to refuse a table that is too large."""

import gzip
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from common import Figures

import uc_bridge as ucb

GENES, SAMPLES, BLOCK = 60_000, 20_000, 100


def figures(data: Path) -> Figures:
    header = "\t".join(["gene", *(f"S{i}" for i in range(SAMPLES))]) + "\n"
    rows = "".join(f"G{i}" + f"\t{i % 10}" * SAMPLES + "\n" for i in range(BLOCK))
    with TemporaryDirectory() as folder:
        path = Path(folder, "large.tsv.gz")
        # Gzip members can be joined, which spares compressing gigabytes.
        blocks = gzip.compress(rows.encode()) * (GENES // BLOCK)
        path.write_bytes(gzip.compress(header.encode()) + blocks)
        read, start = ucb.io.read_cohort, time.process_time()
        try:
            read(path)
        except ucb.InputError as error:
            if "too large" not in str(error):
                raise
        else:
            raise AssertionError("The table was not refused.")
        seconds = time.process_time() - start
    yield f"refusing {GENES:,} by {SAMPLES:,} one-digit counts", f"{seconds:.1f} CPU seconds"
