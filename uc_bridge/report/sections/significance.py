"""Paired differences and the permutation test."""

import pandas as pd

from uc_bridge.evaluate.differences import BENCHMARKS, PLANNED, POWER, against
from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.pl.style import METRIC_LABELS
from uc_bridge.report.featured import BASELINES, Featured
from uc_bridge.report.page import Block, Heading, Section, Table, Text
from uc_bridge.report.wording import heading, interval, judged, of, p_value


def paired(result: Evaluation) -> Section:
    subject = Featured.of(result).subject
    blocks: list[Block] = []
    for cohort, endpoint in judged(result):
        pairs = of(result.differences, cohort, endpoint)
        if pairs.empty:
            continue
        blocks.append(Heading(heading(result, cohort, endpoint)))
        rivals = {m: against(pairs, m) for m in (*BENCHMARKS, *BASELINES, subject or "")}
        for at, method in enumerate(method for method, rows in rivals.items() if len(rows)):
            caption = f"Every method against {method}"
            blocks.append(Table(_table(rivals[method]), caption, folded=at > 0))
    intro = Text(
        "Each pair is compared on the patients that both can score. Intervals, adjusted p-values "
        "and verdicts are corrected for the pair's family: your methods against a marker, the "
        "built-in methods against it, or all other pairs. A difference that is not shown may still "
        f"be real: the last columns are for {POWER:.0%} power. differences.tsv has every pair, "
        "also with its uncorrected interval."
    )
    gist = "against the markers and each other, and the patients needed"
    return Section("Paired differences", [intro, *blocks] if blocks else [], gist)


def _table(rows: pd.DataFrame) -> pd.DataFrame:
    open_rows = rows[~rows["distinguishable"]]
    metric = METRIC_LABELS[rows["metric"].iloc[0]]
    return pd.DataFrame(
        {
            "Method": rows["method_a"],
            f"Difference in {metric}": rows.apply(interval, axis=1, value="difference", null=0),
            "n": rows["n"],
            "p": rows["p_value"].map(p_value),
            "Adjusted p": rows["p_adjusted"].map(p_value),
            "Verdict": rows["verdict"],
            "Detectable": open_rows["detectable"].map("{:.2f}".format, na_action="ignore"),
            **{
                f"Patients for {gain:.2f}": open_rows[name].dropna().map("{:,.0f}".format)
                for name, gain in PLANNED.items()
            },
        },
        index=rows.index,
    )


def permutations(result: Evaluation) -> Section:
    metrics = result.metrics[result.metrics["status"] == "ok"].set_index("method")
    null = metrics[metrics["metric"].str.startswith("null_")]
    if null.empty:
        return Section("Permutations")
    observed = of(result.headline, *next(judged(result))).set_index("method")["estimate"]
    table = pd.DataFrame(
        {
            "Real outcomes": observed[null.index].map("{:.2f}".format),
            "Shuffled: mean (central 95%)": null.apply(interval, axis=1),
            "p": metrics.loc[metrics["metric"] == "permutation_p", "estimate"].map(p_value),
        }
    )
    text = (
        f"Outcomes were shuffled between patients {result.run['parameters']['permutations']} "
        "times, and each method was fitted afresh in one round of cross-validation. A method that "
        "does not leak averages 0.5 there. These p-values are not adjusted."
    )
    blocks: list[Block] = [Text(text), Table(table.rename_axis("Method").reset_index())]
    return Section("Permutations", blocks, "each method on shuffled outcomes")
