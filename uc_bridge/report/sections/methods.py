"""A paper's methods paragraph, written from the run."""

import re
from collections.abc import Callable, Iterator

import pandas as pd

from uc_bridge.evaluate.differences import BENCHMARKS
from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.report.featured import Featured
from uc_bridge.report.page import Block, Bullets, Heading, Section, Table, Text
from uc_bridge.report.sections.adjusted import RULE, covariates
from uc_bridge.report.sections.survival import follow_up
from uc_bridge.report.wording import ENDPOINT_NAMES, judged, listed, of

_DELONG = "DeLong, DeLong and Clarke-Pearson 1988, Biometrics 44:837"
_HARRELL = "Harrell et al. 1982, JAMA 247:2543"
_MAX_T = "Westfall and Young 1993, Resampling-Based Multiple Testing, Wiley"
_PAULE = "Paule and Mandel 1982, J Res Natl Bur Stand 87:377"
_KNAPP = "Knapp and Hartung 2003, Stat Med 22:2693"
_ALWAYS_USED = ("uc_bridge", "Python", "numpy", "pandas", "scipy", "scikit-learn", "lifelines")

_Cite = Callable[[str], str]


def methods(result: Evaluation, further: str = "") -> Section:
    cited: dict[str, int] = {}

    def cite(reference: str) -> str:
        return f" [{cited.setdefault(reference, len(cited) + 1)}]" if reference else ""

    featured = Featured.of(result)
    ran = result.headline.query("status == 'ok'")
    ran = ran[ran["cohort"].isin(list(result.patients))].drop_duplicates(["method", "cohort"])
    table = result.methods[result.methods["method"].isin(ran["method"])]
    if table.empty:
        return Section("Methods")
    in_r = [p for s in result.specs if s.name in set(ran["method"]) for p in s.needs.r_packages]
    used = {*_ALWAYS_USED, *in_r, *["R"] * bool(in_r)}
    versions = (f"{name} {v}" for name, v in result.run["versions"].items() if name in used)
    sentences = [
        *_design(result, table.set_index("method"), featured, cite),
        *_statistics(result, featured, cite),
        further,
        f"The analysis used {listed(versions, 99)}, with seed {result.run['parameters']['seed']}.",
    ]
    noted = ran[ran["note"] != ""]
    notes = noted["cohort"] + ": " + noted["note"] if len(result.patients) > 1 else noted["note"]
    table = table.assign(notes=table["method"].map(notes.groupby(noted["method"]).agg(". ".join)))
    blocks: list[Block] = [
        Text(" ".join(filter(None, sentences))),
        Bullets([f"[{number}] {reference}" for reference, number in cited.items()]),
        Heading("The methods that ran"),
        Table(table.rename(columns=str.capitalize)),
    ]
    return Section("Methods", blocks, "a paragraph to paste, with references")


def _design(
    result: Evaluation, ran: pd.DataFrame, featured: Featured, cite: _Cite
) -> Iterator[str]:
    given = result.run["parameters"]
    sizes = {c: rows["patient"].nunique() for c, rows in result.predictions.groupby("cohort")}
    first, *others = (f"{c} ({sizes.get(c, 0)} patients)" for c in result.patients)
    described = (
        f"{name} ({_in_passing(ran.at[name, 'summary'])}){cite(ran.at[name, 'reference'])}"
        for name in featured.drawn
    )
    here = of(result.headline, *next(judged(result)))["status"].eq("ok").sum()
    count = "one predictor" if here == 1 else f"{here} predictors"
    among = ", among them" if here > len(featured.drawn) else ":"
    what = f"{count} of {ENDPOINT_NAMES[result.endpoint]} in {first}"
    yield f"We evaluated {what}" + f"{among} {listed(described)}" * bool(featured.drawn) + "."
    rounds = "one round" if given["repeats"] == 1 else f"{given['repeats']} rounds"
    folds = (
        "given in advance"
        if any(i["role"] == "folds" for i in result.run["inputs"])
        else "stratified by outcome"
    )
    yield (
        f"All shared {rounds} of {given['folds']}-fold cross-validation, with folds {folds} and "
        "grouped by patient. Whatever used outcomes, including feature selection, tuning and "
        "cut-offs, was learned from training patients only, and each score's direction was fixed "
        "in advance."
    )
    if others:
        yield f"Models fitted without them also scored the patients of {listed(others, 99)}."
    rows = result.headline[result.headline["status"] == "ok"]
    if len(saw := rows.loc[rows["transductive"], "method"].unique()):
        yield f"Test patients' inputs, never their outcomes, helped to scale {listed(saw, 5)}."
    if len(derived := rows.loc[rows["derived_here"], "method"].unique()):
        yield f"No predictor was ranked in a cohort that it came from ({listed(derived, 5)})."


def _in_passing(summary: str) -> str:
    """A method's summary, which is addressed to the user, as an author would put it in brackets."""
    text = re.sub(
        r"(^|(?<=\())Your (\w+ ?\w*: )?|`",
        "",
        summary.split(". Their ")[0].split(". It ")[0].rstrip("."),
    )
    return re.sub(r"^[A-Z](?=[a-z]+\b)", lambda first: first[0].lower(), text)


def _statistics(result: Evaluation, featured: Featured, cite: _Cite) -> Iterator[str]:
    is_response = result.endpoint == "response"
    metric = "the area under the ROC curve" if is_response else f"Harrell's C-index{cite(_HARRELL)}"
    yield (
        f"Performance was measured by {metric}, within folds for learned predictors and over all "
        "patients for fixed scores. Its 95% intervals rest on each patient's influence"
        f"{cite(_DELONG if is_response else '')}; for what was learned in cross-validation, "
        "standard errors were multiplied by √2."
    )
    markers = [name for method, name in BENCHMARKS.items() if method in featured.markers]
    paired = ", and compared in pairs on the patients that both could score" * bool(
        len(result.differences)
    )
    apart = f"; comparisons with {listed(markers)} were corrected separately" * bool(
        markers and paired
    )
    yield (
        f"Predictors were tested against chance{paired}, with step-down max-T control of the "
        f"family-wise error rate at 5%{cite(_MAX_T)}{apart}."
    )
    given = result.run["parameters"]
    if given["by"]:
        yield f"The same held-out scores were also judged within each value of {given['by']}."
    if given["permutations"]:
        yield f"Each was refitted on {given['permutations']} permutations of the outcomes."
    if len(result.pooled):
        yield (
            f"External cohorts were pooled by random effects{cite(_PAULE)}, with Knapp and "
            f"Hartung's interval{cite(_KNAPP)}."
        )
    keys = list(judged(result))
    if any(len(follow_up(result, *key, method)) for key in keys for method in featured.closely):
        split = "predicted response" if is_response else "the median training score"
        also = ", including patients with no recorded response" * bool(len(result.unjudged))
        yield (
            f"Survival was estimated by Kaplan and Meier's method in groups split by "
            f"{split}{also}, and compared by Cox regression and the log-rank test."
        )
    if not featured.adding and any(not covariates(result, *key)[1].empty for key in keys):
        model = (
            "Odds ratios were adjusted by logistic"
            if is_response
            else "Hazard ratios were adjusted by Cox"
        )
        yield f"{model} regression on complete cases. {RULE}."
