"""Write the leaderboard and the claims tables of the docs. Usage: result_pages.py RESULTS DOCS

RESULTS is the folder in which run.sh has run the five papers and the part `comparisons`.
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

import pandas as pd

from uc_bridge.papers import report
from uc_bridge.papers.catalogue import analyses, papers
from uc_bridge.papers.report import FLAGS
from uc_bridge.report.wording import interval

# What run.sh gives each paper.
INPUTS = {
    "gsp786": "TCGA-BLCA in place of the discovery cohort, 468 genes of GSE13507, and a panel of "
    "2,029 genes of IMvigor210. TCGA-BLCA has no class 3.",
    "logitda": "a panel of 2,029 genes of IMvigor210, with limma in place of DESeq2 and without "
    "domain adaptation; GSE91061, which is melanoma; and the clinical data of GSE176307.",
    "omc": "a panel of 2,029 genes of IMvigor210, and 25 patients of Snyder 2017.",
    "primus": "TCGA-BLCA, and a panel of 1,768 genes of IMvigor210. That panel lacks three of the "
    "six features, so the model is `primus-reduced`, not PRIMUS.",
    "risk8": "TCGA-BLCA, and 86 patients of IMvigor210 as TPM.",
}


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
    note = auc["transductive"].map({True: "Scaled on the whole cohort", False: ""})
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
    absent = claims[~ran].groupby(["reason", "note"], sort=False).size().reset_index(name="claims")
    absent = absent.assign(reason=absent["reason"].map(report.REASONS))[
        ["claims", "reason", "note"]
    ]
    parts = [
        f"# Claims: {papers()[name].title}",
        f"{papers()[name].reference}.",
        " ".join(report.what_holds(claims)),
        markdown(report.printed_headlines(claims)),
        f"These figures come from {INPUTS[name]} {extent(run)} `make bench` "
        "repeats the run. [The manual](../reproduce.md#reading-the-report) explains the columns.",
        "## Every claim that ran",
        f"{report.overall(claims)} {left_out(name, claims)}".strip(),
        markdown(report.printed_claims(claims[ran], numbered)),
        "## Caveats",
        markdown(pd.DataFrame({"Number": list(numbered.values()), "Caveat": list(numbered)})),
        "## Not run",
        markdown(absent.set_axis(["Claims", "They need", "In detail"], axis=1)),
    ]
    return "\n\n".join(parts) + "\n"


def left_out(name: str, claims: pd.DataFrame) -> str:
    """A sentence on the analyses with claims that the run did not include."""
    steps = [
        step for step in analyses(name) if step.claims and step.id not in set(claims["analysis"])
    ]
    if not steps:
        return ""
    count, titles = sum(len(step.claims) for step in steps), "; ".join(step.title for step in steps)
    return f"The paper's other {count} claims were not part of this run ({titles})."


def extent(run: dict[str, Any]) -> str:
    if run["parameters"]["quick"]:
        return "They were made with `--quick`."
    cut = " ".join(f"--cut {learner}" for learner in run["parameters"].get("cut", ()))
    return f"Nothing was cut short but `{cut}`." if cut else "Nothing was cut short."


def read_claims(folder: Path) -> tuple[pd.DataFrame, dict[str, Any]]:
    run = json.loads((folder / "run.json").read_text(encoding="utf-8"))
    if run["simulated"]:
        sys.exit(f"{folder} was made from simulated values, which are never published as results.")
    types = {"published": "str"} | dict.fromkeys(FLAGS, "boolean")
    return report.with_remarks(pd.read_csv(folder / "claims.tsv", sep="\t", dtype=types), run), run


def fill(page: Path, key: str, table: pd.DataFrame) -> None:
    start, end = f"<!-- {key} -->", f"<!-- /{key} -->"
    filled, text = f"{start}\n{markdown(table)}\n{end}", page.read_text(encoding="utf-8")
    text = re.sub(f"{start}.*{end}", lambda _: filled, text, flags=re.DOTALL)
    page.write_text(text, encoding="utf-8")


def main(results: Path, docs: Path) -> None:
    found = []
    for name, paper in papers().items():
        claims, run = read_claims(results / name)
        page = claims_page(name, claims, run)
        (docs / "claims" / f"{name}.md").write_text(page, encoding="utf-8")
        every = sum(len(step.claims) for step in analyses(name))
        ran = f"{(claims['verdict'] != 'not-run').sum()} of {every}"
        found.append(
            (f"[{paper.title}](claims/{name}.md)", " ".join(report.what_holds(claims)), ran)
        )
    columns = ["Paper", "What was found", "Claims that ran"]
    fill(docs / "reproduce.md", "findings", pd.DataFrame(found, columns=columns))
    if (results / "leaderboard").exists():
        fill(docs / "results.md", "leaderboard", leaderboard(results))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
