"""A dress rehearsal of `reproduce`, on stand-ins for every source. It touches no other machine.

Usage: python -m benchmarks.rehearsal DATA OUT [PAPER]... [--small] [--plain] [--whole]

Each paper runs from an empty cache, and downloads its cohorts from a mirror on this machine. The
values are simulated, so only the times, the memory and which claims ran mean anything.
OUT/PAPER.toml has each analysis's CPU seconds, which run.sh gathers in papers/timings.toml.
"""

import argparse
import os
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.measuring import cpu_seconds, resident_memory, usage

PAPERS = ("gsp786", "primus", "risk8", "logitda", "omc")
CONTROLLED_NAMES = {
    "validation": "PCD4989g",
    "immotion150": "IMmotion150",
    "renal_validation": "PCD4989g-renal",
}
SMALL_GENOME = 500


@contextmanager
def mirror(folder: Path) -> Iterator[None]:
    """Serve the stand-ins. They cannot have the real files' checksums, and are marked simulated."""
    from benchmarks.rehearsal_sources import mirrored
    from uc_bridge.datasets.catalogue import Dataset

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_: object) -> None:
            pass

        def translate_path(self, path: str) -> str:
            return str(folder / mirrored(path.lstrip("/")))

    def unpinned(*arguments: Any, **options: Any) -> Any:
        return replace(remote(*arguments, **options), sha256=None, git_blob=None)

    remote = Dataset.remote
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        settings = {"UC_BRIDGE_MIRROR": address, "no_proxy": "127.0.0.1"}
        with patch.dict(os.environ, settings), patch.object(Dataset, "remote", unpinned):
            yield
        server.shutdown()


def simulated(cohort: Any) -> Any:
    from uc_bridge.cohort import info, set_info

    set_info(cohort, replace(info(cohort), simulated=True))
    return cohort


def rehearse(paper: str, sources: Any, options: argparse.Namespace) -> dict[str, float]:
    """Run one paper, and return the CPU seconds of each analysis."""
    import uc_bridge as ucb
    from uc_bridge.papers import reproducing
    from uc_bridge.papers.catalogue import analyses

    private, seconds = sources.folder / "private", {}
    fetch, run = ucb.datasets.fetch, reproducing._run

    def fetched(name: str) -> Any:
        cohort = simulated(fetch(name))
        if not options.plain:
            sources.complete(name, cohort)
        return cohort

    def timed(recipe: Any, step: Any) -> Any:
        # `cpu_seconds` leaves out the thread that calls it, which here does the work.
        start = cpu_seconds() + time.thread_time()
        sheet = run(recipe, step)
        seconds[step.id] = round(cpu_seconds() + time.thread_time() - start, 1)
        print(f"{step.id}: {seconds[step.id]} s of CPU", file=sys.stderr)
        return sheet

    cohorts, gene_sets = {}, []
    if paper == "logitda" and not options.plain:
        for role, name in CONTROLLED_NAMES.items():
            counts, clinical = private / f"{role}_counts.tsv", private / f"{role}_clinical.csv"
            cohort = ucb.io.read_cohort(
                counts, clinical=clinical, genes=private / "genes.csv", name=name
            )
            cohorts[role] = simulated(cohort)
        gene_sets = ["reactome", "kegg", private / "other.gmt"]
    elif paper == "omc" and not options.plain:
        ucb.r.download_easier_data()
        gene_sets = ["wikipathways", private / "wikipathways_cancer.gmt", private / "other.gmt"]
    elif options.small and not options.plain:
        gene_sets = [private / "other.gmt"]
    only = [step.id for step in analyses(paper) if step.claims and options.no_report]
    with patch.object(ucb.datasets, "fetch", fetched), patch.object(reproducing, "_run", timed):
        result = ucb.reproduce(
            paper, cohorts, quick=not options.whole, only=only, gene_sets=gene_sets, jobs=1
        )
    if not options.no_report:
        result.write(options.out / paper, overwrite=True)
    result.claims.to_csv(options.out / f"{paper}.tsv", sep="\t", index=False)
    ran = result.claims["verdict"] != "not-run"
    reasons = result.claims["reason"].value_counts().to_dict()
    print(f"{paper}: {ran.sum()} of {len(ran)} claims ran; not run: {reasons}")
    return seconds


def slow_searches(sources: Any) -> dict[str, float]:
    """The CPU seconds of a whole search by each slow learner, from every fifth k of one fold."""
    import numpy as np

    from uc_bridge.models.omc_learners import make_learner

    samples = sources.trial_tumours.head(290)
    x = np.log2(sources.counts(samples, sources.named[:145], "search").T.to_numpy() + 1)
    y, seconds = np.where(samples["responder"], 2.0, 4.0), {}
    for learner in ("xgb", "lgbm"):
        start, every_fifth = time.process_time(), range(2, 146, 5)
        for k in every_fifth:
            make_learner(learner, 0).fit(x[29:, :k], y[29:])
        seconds[f"search_{learner}"] = round(5 * 10 * (time.process_time() - start))
    return seconds


@contextmanager
def shrunk() -> Iterator[None]:
    """For the small setting: loops and grids are tiny, and a few hundred genes are a genome."""
    from uc_bridge.pp import units

    # Before any other module has read it.
    units.GENOME_WIDE = SMALL_GENOME

    from uc_bridge.models import logitda_fitting as grid

    # Before they become the defaults of LogitDA's parameters.
    grid.TOP_P, grid.ALPHAS, grid.PENALTIES = (15, 40), (0.2,), (1.0, 0.1)

    import uc_bridge as ucb
    from uc_bridge.models import automl, primus
    from uc_bridge.papers.omc import recipe as omc
    from uc_bridge.papers.recipe import BaseRecipe

    fetch_once = cache(ucb.datasets.fetch)

    def amount(_: Any, what: str, *, full: int, quick: int) -> int:
        return quick if quick >= 20 else min(quick, 2)

    with (
        patch.object(BaseRecipe, "amount", amount),
        patch.multiple(primus, N_TREES=8, MIN_LEAVES=(5,), SVM_COSTS=(1.0,)),
        patch.multiple(primus, INNER_FOLDS=2, _OUTER_FOLDS=2),
        patch.multiple(grid, INNER_FOLDS=2, _TREES=30, _SVM_COSTS=(1.0,), _SVM_GAMMAS=(1.0,)),
        patch.object(omc, "_CUT_K", 3),
        patch.object(automl, "N_TREES", 3),
        patch.object(ucb.datasets, "fetch", lambda name: fetch_once(name).copy()),
    ):
        yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the real tables, as for run.sh")
    parser.add_argument("out", type=Path, help="for the stand-ins and the reports")
    parser.add_argument("papers", nargs="*", default=PAPERS)
    parser.add_argument("--small", action="store_true", help="a few patients and genes")
    parser.add_argument("--plain", action="store_true", help="only what a plain download has")
    parser.add_argument("--whole", action="store_true", help="without --quick, which takes hours")
    parser.add_argument("--no-report", action="store_true", help="run and write only the claims")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        if options.small:
            stack.enter_context(shrunk())
            warnings.filterwarnings("ignore", "These files hold")
        import uc_bridge as ucb
        from benchmarks.rehearsal_sources import Sources

        sources = Sources(options.data, options.out.resolve() / "sources", options.small)
        if not (written := sources.folder / "written").exists():
            sources.write()
            written.touch()
        stack.enter_context(mirror(sources.folder / "mirror"))
        for paper in options.papers:
            with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ):
                os.environ.pop("UC_BRIDGE_NO_CACHE", None)
                os.environ["UC_BRIDGE_CACHE"] = empty
                if paper == "omc" and not options.plain:
                    os.environ["UC_BRIDGE_R_LIBS"] = str(sources.folder / "private" / "library")
                    os.environ["STAND_IN_DOWNLOADS"] = os.devnull
                    ucb.r.stop()
                seconds, wall, cpu, peak = usage(
                    partial(rehearse, paper, sources, options), resident_memory
                )
            print(f"{paper}: {wall:.0f} s, {cpu:.0f} s of CPU, {peak / 1e9:.2f} GB", flush=True)
            if paper == "omc" and not options.small:
                seconds |= slow_searches(sources)
            lines = [f"\n[{paper}]", *(f"{name} = {value}" for name, value in seconds.items())]
            (options.out / f"{paper}.toml").write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
