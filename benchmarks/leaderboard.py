"""Write the leaderboard of published signatures into the manual.

Usage: leaderboard.py DOCS [COHORT.h5ad]...

It uses the public cohorts that can be read, and any that are given, and names them on the page.
"""

import sys
from pathlib import Path

import pandas as pd

import uc_bridge as ucb
from uc_bridge.pp.specimens import UROTHELIAL
from uc_bridge.report.benchmark_answer import Findings, cancer_title, place
from uc_bridge.report.wording import interval

START, END = "<!-- leaderboard: written by benchmarks/leaderboard.py -->", "<!-- end -->"


def table(found: Findings) -> pd.DataFrame:
    everywhere = found.cancers[-1]

    def figure(method: str, cancer: str, endpoint: str) -> str:
        if not (row := found.pooled(method, cancer, endpoint)):
            return ""
        text = interval(row, null=0.5)
        return f"**{text}**" if row["verdict"] == "better" else text

    return pd.DataFrame(
        {
            "Rank": row["rank"] if place(row) else "",
            "Signature": f"{found.titles[row['method']]}, `{row['method']}`",
            "Cohorts": row["cohorts"],
            "Patients": row["n"],
            "Response, all cancers": figure(row["method"], everywhere, "response"),
            "Response, urothelial": figure(row["method"], UROTHELIAL, "response"),
            "Overall survival, all cancers": figure(row["method"], everywhere, "os"),
        }
        for row in found.ranked(everywhere).to_dict("records")
    )


def text(result: ucb.Benchmark) -> str:
    found, cohorts = Findings(result), result.cohorts
    pooled, failed = cohorts[cohorts["pooled"]], cohorts[cohorts["failure"] != ""]
    lines = ["It rests on these cohorts. A patient who is in two of them counts once.", ""]
    for cancer, own in pooled.groupby("cancer", sort=False):
        names = [
            f"{row.title.removesuffix(' (yours)')}, n = {row.patients}" for row in own.itertuples()
        ]
        lines.append(f"- In {cancer_title(cancer)}: {'; '.join(names)}.")
    if len(failed):
        lines += [
            "",
            "These cohorts' whole files were not to hand when it was made: "
            f"{'; '.join(failed['title'])}. Your own run will include them, so its figures will "
            "differ.",
        ]
    rows = table(found)
    cells = [list(rows), ["---"] * rows.shape[1], *rows.astype(str).to_numpy()]
    return "\n".join([*lines, "", *(f"| {' | '.join(row)} |" for row in cells)])


if __name__ == "__main__":
    page = Path(sys.argv[1], "benchmark.md")
    before, _, rest = page.read_text("utf-8").partition(START)
    board = text(ucb.benchmark(also=sys.argv[2:]))
    page.write_text(f"{before}{START}\n{board}\n{END}{rest.partition(END)[2]}", "utf-8")
