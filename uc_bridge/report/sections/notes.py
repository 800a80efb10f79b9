"""What the answer had no need for, and what did not run."""

from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.report.page import Answer, Block, Bullets, Heading, Section, Table


def notes(result: Evaluation, said: Answer) -> Section:
    blocks: list[Block] = []
    if rest := [note for note in result.notes if note not in said.warnings]:
        blocks += [Heading("How the data were handled"), Bullets(rest)]
    rows = result.metrics[result.metrics["status"] != "ok"]
    whole = rows["metric"].isin(["roc_auc", "c_index"])
    if len(rows):
        what = rows["method"].where(whole, rows["method"] + ": " + rows["metric"])
        table = rows.assign(method=what).groupby(["method", "status", "note"], sort=False)["cohort"]
        shown = table.agg(lambda cohorts: ", ".join(cohorts.unique())).reset_index()
        shown = shown.set_axis(["Method", "Status", "Why", "Where"], axis=1)
        blocks += [Heading("What was not run"), Table(shown)]
    left = rows.loc[whole & rows["cohort"].isin(list(result.patients)), "method"].nunique()
    gist = "how the data were handled"
    if left:
        gist += f"; {left} of the methods did not run everywhere"
    return Section("Notes", blocks, gist)
