"""Write the leaderboard and the claims tables of the docs. Usage: result_pages.py RESULTS DOCS

RESULTS is the folder in which run.sh has run `papers` and, for the leaderboard, `comparisons`.
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

import pandas as pd

from uc_bridge.papers import report
from uc_bridge.papers.catalogue import papers
from uc_bridge.papers.report import FLAGS
from uc_bridge.report.wording import interval


def markdown(table: pd.DataFrame) -> str:
    rows = [table.columns, ["---"] * table.shape[1], *table.fillna("").to_numpy()]
    cells = ([str(cell).replace("|", r"\|").replace("<", "&lt;") for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def leaderboard(results: Path) -> pd.DataFrame:
    rows = pd.read_csv(results / "leaderboard" / "metrics.tsv", sep="\t")
    rows = rows.query("protocol != 'external' and status == 'ok'")
    text = rows.assign(text=rows.apply(interval, axis=1)).pivot(
        index="method", columns="metric", values="text"
    )
    auc = rows.query("metric == 'roc_auc'").set_index("method")
    auc = auc.sort_values(["derived_here", "estimate"], ascending=[True, False])
    note = auc["transductive"].map({True: "Transductive", False: ""})
    return pd.DataFrame(
        {
            "Method": [f"`{name}`" for name in auc.index],
            "Patients": auc["n"],
            "ROC-AUC": text["roc_auc"][auc.index],
            "MCC": text["mcc"][auc.index],
            "Note": note.mask(auc["derived_here"], "Derived here, so optimistic and not ranked"),
        }
    )


def claims_page(name: str, claims: pd.DataFrame, run: dict[str, Any]) -> str:
    ran, numbered = claims["verdict"] != "not-run", report.shared_caveats(claims)
    absent = claims[~ran].groupby("note", sort=False).size()
    parts = [
        f"# Claims: {papers()[name].title}",
        f"{papers()[name].reference}. Written by `make bench`. The run: {extent(run)}. "
        "[Results](../results.md#the-papers) has the cohorts and the headline claims, and "
        "[Reproducing a paper](../reproduce.md) explains the columns.",
        f"{report.what_holds(claims)} {report.overall(claims)}",
        markdown(report.printed_claims(claims[ran], numbered)),
        "## Caveats",
        markdown(pd.DataFrame({"Number": list(numbered.values()), "Caveat": list(numbered)})),
        "## Not run",
        markdown(pd.DataFrame({"Claims": absent.to_numpy(), "Why": absent.index})),
    ]
    return "\n\n".join(parts) + "\n"


def extent(run: dict[str, Any]) -> str:
    if run["parameters"]["quick"]:
        return "`--quick`"
    cut = " ".join(f"--cut {learner}" for learner in run["parameters"].get("cut", ()))
    return f"whole but for `{cut}`" if cut else "whole"


def main(results: Path, docs: Path) -> None:
    counts, headlines = [], []
    (docs / "claims").mkdir(exist_ok=True)
    for name in papers():
        types = {"published": "str"} | dict.fromkeys(FLAGS, "boolean")
        claims = pd.read_csv(results / name / "claims.tsv", sep="\t", dtype=types)
        run = json.loads((results / name / "run.json").read_text(encoding="utf-8"))
        claims = report.with_remarks(claims, run)
        page = claims_page(name, claims, run)
        (docs / "claims" / f"{name}.md").write_text(page, encoding="utf-8")
        link = f"[`{name}`](claims/{name}.md)"
        counts.append({"Paper": link, "Run": extent(run), **report.verdict_counts(claims)})
        top = report.printed_claims(claims[claims["headline"]], {}).drop(columns="Note")
        top.insert(0, "Paper", f"`{name}`")
        headlines.append(top)
    tables = {"headlines": pd.concat(headlines), "verdicts": pd.DataFrame(counts)}
    if (results / "leaderboard").exists():
        tables["leaderboard"] = leaderboard(results)
    page = (docs / "results.md").read_text(encoding="utf-8")
    for key, table in tables.items():
        start, end = f"<!-- {key} -->", f"<!-- /{key} -->"
        filled = f"{start}\n{markdown(table)}\n{end}"
        page = re.sub(f"{start}.*{end}", lambda _, filled=filled: filled, page, flags=re.DOTALL)
    (docs / "results.md").write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
