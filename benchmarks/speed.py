"""Time every public function and command, beside its peers.

Times are CPU seconds, child processes included, with nothing cached. A brief call is
repeated, and the mean of the repeats counts. A call with R as its peer starts R afresh, as
Rscript does.
"""

import argparse
import cProfile
import inspect
import os
import pstats
import sys
import traceback
import warnings
from collections import deque
from contextlib import chdir
from fnmatch import fnmatch
from functools import partial
from io import BytesIO
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from measuring import usage
from threadpoolctl import threadpool_limits
from timing.calls import CALLS, FIGURES, UNTIMED
from timing.peers import PEERS
from timing.study import SIZES, Study

import uc_bridge as ucb
from uc_bridge import cli

NAMESPACES = ("", "io", "pp", "tl", "pl", "r", "datasets", "genes")
BRIEFEST, MOST_ROUNDS = 0.2, 200


def public_calls():
    """This also loads every module, so that no call is charged for an import."""
    for prefix in NAMESPACES:
        space = getattr(ucb, prefix) if prefix else ucb
        names = (name for name in space.__all__ if inspect.isfunction(getattr(space, name)))
        yield from (f"{prefix}.{name}".lstrip(".") for name in names)
    yield from (f"uc-bridge {command.name}" for command in cli.assembled().registered_commands)


def with_inputs(function, study, **given):
    names = [name for name in inspect.signature(function).parameters if name != "words"]
    return partial(function, **{n: given[n] if n in given else getattr(study, n) for n in names})


def drawn(plot):
    plot()
    plt.savefig(BytesIO(), format="png")
    plt.close("all")


def timed(work, seconds):
    """A brief call is repeated for about so many seconds."""
    first = usage(work)
    if not seconds or first.cpu >= 4 * seconds:
        return first
    rounds = int(np.clip(seconds / first.cpu, 1, MOST_ROUNDS))
    found = usage(lambda: deque((work() for _ in range(rounds)), maxlen=1).pop())
    return found._replace(wall=found.wall / rounds, cpu=found.cpu / rounds)


def rows_of(name, study, peers, profile):
    work = with_inputs(CALLS[name], study)
    work = partial(drawn, work) if name in FIGURES else work
    if profile:
        (profiler := cProfile.Profile()).runcall(work)
        pstats.Stats(profiler).strip_dirs().sort_stats("cumulative").print_stats(profile)
        sys.stdout.flush()
        return
    if fresh := "Rscript" in PEERS.get(name, ()):
        ucb.r.stop()
    # A race is timed for longer, since its ratio is published.
    is_race = peers and name in PEERS
    repeat_for = 0 if fresh else 5 * BRIEFEST if is_race else BRIEFEST
    ours = timed(work, repeat_for)
    yield {"seconds": ours.cpu, "gb": ours.peak / 1e9}
    for peer, prepare in PEERS.get(name, {}).items():
        if any(fnmatch(peer, pattern) for pattern in peers):
            race = with_inputs(prepare, study, ours=ours.result)()
            theirs = timed(race.run, repeat_for)
            pair = (np.asarray(each, dtype=float).ravel() for each in (theirs.result, race.ours))
            seconds, gap = theirs.cpu * race.scale, np.nanmax(abs(np.subtract(*pair)))
            yield {"peer": peer, "seconds": seconds, "ratio": seconds / ours.cpu, "gap": gap}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public cohorts")
    parser.add_argument("folder", type=Path, help="for the cohorts' files and speed.tsv")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=["small", "riaz2017", "tcga"])
    parser.add_argument("--genes", type=int, help="keep only so many, the most expressed")
    parser.add_argument("--calls", nargs="+", default=["*"], help="patterns, such as 'tl.*'")
    parser.add_argument("--skip", nargs="+", default=[], help="patterns of calls to leave out")
    parser.add_argument("--peers", nargs="*", default=["*"], help="patterns; none runs no peer")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--profile", type=int, metavar="LINES", help="profile in place of timing")
    options = parser.parse_args()
    data, top = options.data.resolve(), options.folder.resolve()
    os.environ["UC_BRIDGE_NO_CACHE"] = "1"
    warnings.simplefilter("ignore")
    plt.switch_backend("agg")
    for name in public_calls():
        covered = any(f"{call} ".startswith(f"{name} ") for call in CALLS)
        if not (covered or any(part in name for part in (*UNTIMED, "uc-bridge reproduce"))):
            print(f"{name} has no entry in calls.py")
    chosen = [name for name in CALLS if any(fnmatch(name, each) for each in options.calls)]
    chosen = [name for name in chosen if not any(fnmatch(name, each) for each in options.skip)]
    rows, failed = [], []
    for size in options.sizes:
        (folder := top / f"{size}-{options.genes or 'all'}").mkdir(parents=True, exist_ok=True)
        study = Study(data, folder, size, options.genes, options.jobs)
        for name in chosen:
            try:
                with chdir(folder), threadpool_limits(1):
                    for row in rows_of(name, study, options.peers, options.profile):
                        rows.append({"size": size, "call": name, **row})
                        shown = (f"{k} {v:.3g}" if k != "peer" else v for k, v in row.items())
                        print(f"{size:9}{name:31}", *shown, sep="  ", flush=True)
            except ucb.UcBridgeError as error:  # A method may lack its genes in this cohort.
                print(f"{size:9}{name:31}  refused: {error}", flush=True)
            except Exception:  # The other calls are still timed.
                failed.append(f"{name} ({size})")
                traceback.print_exc()
    if rows:
        table = pd.DataFrame(rows)
        table.to_csv(top / "speed.tsv", sep="\t", index=False)
        if {"tcga", "tcga-x10"} <= set(options.sizes):
            own = table.dropna(subset="gb").set_index(["size", "call"])[["seconds", "gb"]]
            growth = (own.loc["tcga-x10"] / own.loc["tcga"]).sort_values("seconds")
            print(f"Ten times the patients, as a ratio:\n{growth.round(1).to_string()}")
    if failed:
        sys.exit(f"These calls failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
