"""A paper's methods, written from the run. Every allowance that widens an interval is stated."""

import re
from collections.abc import Callable, Iterator

import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import RECIST, outcome
from uc_bridge.evaluate.added_value import is_baseline_model
from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.evaluate.metrics import Scored
from uc_bridge.evaluate.pooling import ACROSS, ADDED_VALUE, NOT_STATED
from uc_bridge.evaluate.survival_by_call import follow_up
from uc_bridge.evaluate.verdicts import BENCHMARKS
from uc_bridge.report.curves import has_survival_curves
from uc_bridge.report.page import Block, Copyable, Heading, Section, TableBlock
from uc_bridge.report.wording import (
    ENDPOINT_NAMES,
    Featured,
    Titles,
    baseline_name,
    cohort_endpoints,
    listed,
    listed_apart,
    ratio_name,
)
from uc_bridge.stats.intervals import LEAST_UNPADDED

DELONG = "DeLong, DeLong and Clarke-Pearson 1988, Biometrics 44:837"
HARRELL = "Harrell et al. 1982, JAMA 247:2543"
_WILSON = "Wilson 1927, J Am Stat Assoc 22:209"
_WELCH = "Welch 1947, Biometrika 34:28"
MAX_T = "Hothorn, Bretz and Westfall 2008, Biom J 50:346"
_FIRTH = "Firth 1993, Biometrika 80:27"
ELTEREN = "van Elteren 1960, Bull Int Stat Inst 37:351"
_PAULE = "Paule and Mandel 1982, J Res Natl Bur Stand 87:377"
_KNAPP = "Knapp and Hartung 2003, Stat Med 22:2693"
_ALWAYS_USED = ("uc_bridge", "Python", "numpy", "pandas", "scipy", "scikit-learn", "lifelines")

_NAME_KEY = "What commands and the tables in the results folder call it."

_Cite = Callable[[str], str]


def methods(result: Evaluation) -> Section:
    cited: dict[str, int] = {}

    def cite(reference: str) -> str:
        return f" [{cited.setdefault(reference, len(cited) + 1)}]" if reference else ""

    featured = Featured.of(result)
    ran = result.headline.query("status == 'ok'")
    ran = ran[ran["cohort"].isin(list(result.patients))].drop_duplicates(["method", "cohort"])
    table = result.methods[result.methods["method"].isin(ran["method"])]
    if table.empty:
        return Section("Methods")
    scored = [each for by_method in result.scored.values() for each in by_method.values()]
    paragraphs = [
        [
            *_patients(result, table.set_index("method"), featured, cite),
            *_fitting(result, featured, scored),
            *_other_cohorts(result),
        ],
        [*_estimates(result, scored, cite), *_tests(result, featured, cite)],
        [*_ratios(result, cite), *_survival_curves(result, featured)],
        [*_pooling(result, cite), _software(result, scored)],
    ]
    noted = ran[ran["note"] != ""]
    titles, notes = Titles.of(result), noted["note"]
    if len(result.patients) > 1:
        notes = noted["cohort"].map(titles.cohort).astype(str) + ": " + notes
    table = table.assign(notes=table["method"].map(notes.groupby(noted["method"]).agg(". ".join)))
    table.insert(1, "name", table["method"])
    table["method"] = table["method"].map(titles.method)
    references = [f"[{number}] {reference}" for reference, number in cited.items()]
    blocks: list[Block] = [
        Copyable([*(" ".join(sentences) for sentences in paragraphs if sentences), *references]),
        Heading("The methods that ran"),
        TableBlock(table.rename(columns=str.capitalize), key={"Name": _NAME_KEY}),
    ]
    return Section("Methods", blocks, "text for a manuscript, with references")


def _patients(
    result: Evaluation, ran: pd.DataFrame, featured: Featured, cite: _Cite
) -> Iterator[str]:
    sizes = {c: rows["patient"].nunique() for c, rows in result.predictions.groupby("cohort")}
    titles, named = Titles.of(result), [*featured.leading, *featured.markers]
    cohorts = (
        f"{titles.cohort_in_sentence(c)} ({sizes.get(c, 0)} patients)" for c in result.patients
    )
    described = [
        _described(titles.in_sentence(name), ran.at[name, "summary"])
        + cite(ran.at[name, "reference"])
        for name in named
    ]
    count = len(ran.index.difference(featured.models))
    what = "one predictor" if count == 1 else f"{count} predictors"
    what += f" of {ENDPOINT_NAMES[result.endpoint]} in {listed_apart(list(cohorts))}"
    yield f"We evaluated {what}."
    if named:
        verb = "They included" if count > len(named) else "It was" if count == 1 else "They were"
        yield f"{verb} {listed_apart(described)}."
    definitions: dict[str, list[str]] = {}
    for cohort, endpoint in cohort_endpoints(result):
        if endpoint == "response":
            definitions.setdefault(_response(result.patients[cohort]), []).append(cohort)
    for definition, where in definitions.items():
        opening = f"In {titles.cohorts(where)}, response" if len(definitions) > 1 else "Response"
        yield f"{opening} was {definition}."
    if elsewhere := list(
        dict.fromkeys(c for c, e in cohort_endpoints(result) if e != result.endpoint)
    ):
        yield f"No response was recorded in {titles.cohorts(elsewhere)}, so survival was used."
    yield (
        "Patients with no recorded outcome were excluded. Each predictor was evaluated in the "
        "patients for whom it could be calculated."
    )


def _response(obs: pd.DataFrame) -> str:
    """What the cohort's own columns show a responder to be."""
    responder = outcome(AnnData(obs=obs), "response").event
    recist = obs["recist"].astype(object) if "recist" in obs else pd.Series(index=obs.index)
    yes, no = ([r for r in RECIST if (recist[responder == side] == r).any()] for side in (1, 0))
    if not (yes and no):
        return "as recorded in the clinical table"
    if both := [category for category in yes if category in no]:
        return (
            "as recorded in the clinical table, which counts some patients with a RECIST best "
            f"response of {listed(both, last='or')} as responders and others not"
        )
    defined = f"a RECIST best response of {listed(yes, last='or')}, against {listed(no, last='or')}"
    return defined + (", or as recorded where there was none" if recist.isna().any() else "")


def _described(title: str, summary: object) -> str:
    """A title that ends in brackets already says what it is."""
    return title if title.endswith(")") else f"{title} ({_as_parenthesis(str(summary))})"


def _as_parenthesis(summary: str) -> str:
    """A method's summary, which is addressed to the user, as an author would put it in brackets."""
    text = re.sub(
        r"(^|(?<=\())Your (\w+ ?\w*: )?|`",
        "",
        summary.split(". Their ")[0].split(". It ")[0].rstrip("."),
    )
    return re.sub(r"^[A-Z](?=[a-z]+\b)", lambda first: first[0].lower(), text)


def _names(scored: list[Scored], wanted: Callable[[Scored], object]) -> list[str]:
    rivals = (each for each in scored if not is_baseline_model(each.spec))
    return list(dict.fromkeys(each.spec.name for each in rivals if wanted(each)))


def _fitting(result: Evaluation, featured: Featured, scored: list[Scored]) -> Iterator[str]:
    titles = Titles.of(result)
    given, first = result.run["parameters"], titles.cohort_in_sentence(next(iter(result.patients)))
    rounds = "one round" if given["repeats"] == 1 else f"{given['repeats']} rounds"
    own_folds = any(each["role"] == "folds" for each in result.run["inputs"])
    yield (
        f"In {first}, all predictors shared {rounds} of {given['folds']}-fold cross-validation, "
        f"with folds {'given in advance' if own_folds else 'stratified by outcome'} and grouped by "
        "patient."
    )
    if learners := _names(scored, lambda each: each.spec.learns == "outcomes"):
        yield (
            f"For {titles.methods(learners, 5)}, every step was repeated within each training "
            "set: any selection of features, imputation, tuning and choice of cut-off."
        )
    if fixed := _names(scored, lambda each: each.spec.learns != "outcomes"):
        yield f"No genes or weights were fitted to these outcomes for {titles.methods(fixed, 5)}."
    rows = result.headline[result.headline["status"] == "ok"]
    rows = rows[rows["cohort"].isin(list(result.patients)) & ~rows["method"].isin(featured.models)]
    derived = rows[rows["derived_here"]]
    for cohort, own in derived.groupby("cohort", sort=False):
        yield (
            f"Patients of {titles.cohort_in_sentence(str(cohort))} had been used to derive "
            f"{titles.methods(own['method'], 5)}, so those results are optimistic and were "
            "excluded from all tests and pooled estimates."
        )
    if unknown := [m for m in featured.own if m in {*fixed, *learners} - set(derived["method"])]:
        yield (
            "The results assume that these patients' outcomes played no part in choosing "
            f"{titles.methods(unknown, 5)}."
        )
    yield "The direction of each score was specified before it was evaluated."
    if len(scaled := rows.loc[rows["transductive"], "method"].unique()):
        yield (
            f"For {titles.methods(scaled, 5)}, measurements were scaled with the test patients "
            "included, without using their outcomes."
        )


def _is_cut_at_own_median(scored: Scored) -> bool:
    return scored.own_values and not scored.spec.estimator.has_fixed_cut_off


def _other_cohorts(result: Evaluation) -> Iterator[str]:
    titles = Titles.of(result)
    as_given: dict[str, list[str]] = {}
    alike: dict[str, list[str]] = {}
    for cohort, row in result.flow.dropna(subset="trained_on").iterrows():
        here = [
            s for key, found in result.scored.items() if key[0] == cohort for s in found.values()
        ]
        if names := _names(here, _is_cut_at_own_median):
            as_given.setdefault(titles.methods(names, 5), []).append(str(cohort))
        if not (transferred := [each for each in here if not each.own_values]):
            continue
        models = [each for each in transferred if each.spec.learns == "outcomes"]
        what = "models and cut-offs" if models else "cut-offs"
        text = f"{what} were trained on {row['trained_on']} other patients"
        if pd.notna(row["left_out"]) and row["left_out"]:
            text += f", after excluding {row['left_out']} who are or may be in both cohorts"
        text += "."
        fewer_genes = pd.notna(row["genes"]) and row["genes"] < result.cohort.n_vars
        if fewer_genes and any(each.spec.needs.uses_expression for each in models):
            genes = f"{row['genes']:,} of {result.cohort.n_vars:,} genes"
            text += f" The models were refitted on the {genes} that both cohorts have."
        if row["standardised"] and any(each.spec.needs.uses_expression for each in transferred):
            text += " Expression was on different scales, so each cohort was z-scored separately."
        if fields := [
            f for f in row["rescaled"] if any(f in s.spec.needs.all_fields for s in transferred)
        ]:
            text += f" {listed(map(str.upper, fields))} was scaled to the training median."
        alike.setdefault(text, []).append(str(cohort))
    for text, cohorts in alike.items():
        yield f"For {titles.cohorts(cohorts)}, {text}"
    for names_listed, cohorts in as_given.items():
        yield (
            f"In {titles.cohorts(cohorts)}, {names_listed} used that cohort's own values, with its "
            "median as the cut-off."
        )


def _estimates(result: Evaluation, scored: list[Scored], cite: _Cite) -> Iterator[str]:
    if result.endpoint == "response":
        yield (
            "Performance was measured by the area under the ROC curve (AUC), with DeLong's "
            f"variance{cite(DELONG)}."
        )
    if any(each.endpoint != "response" for each in scored):
        yield (
            f"For survival, performance was measured by Harrell's C-index{cite(HARRELL)}, with "
            "the infinitesimal jackknife's variance."
        )
    if any(each.refitted for each in scored):
        yield (
            "For models fitted in each fold, performance was averaged over the folds, and the "
            "standard error was multiplied by √2 to allow for variation between training sets."
        )
    if any(len(set(each.clusters)) < len(each.samples) for each in scored):
        yield "Samples that are, or may be, from one patient formed one cluster in every variance."
    yield wilson_intervals(cite)
    if result.endpoint == "response":
        yield "Predictive values and response rates have Wilson intervals."
    if any("os_months" in obs or "pfs_months" in obs for obs in result.everyone.values()):
        yield "Median follow-up was estimated by the reverse Kaplan-Meier method."
    if result.endpoint == "response" and any(each.call_inflation > 1 for each in scored):
        yield (
            "Where a cut-off was learned in cross-validation, the standard errors of sensitivity, "
            "specificity and other measures at that cut-off were multiplied by √2. Where it was "
            "optimised, its variance over 100 bootstrap samples was added."
        )


def _tests(result: Evaluation, featured: Featured, cite: _Cite) -> Iterator[str]:
    markers = [name for method, name in BENCHMARKS.items() if method in featured.markers]
    primary = [method for method in featured.own if method in set(result.ranking["method"])]
    rivals = listed(["chance", *markers])
    if primary:
        names = Titles.of(result).methods(primary, 5)
        yield f"The primary comparisons were of {names} with {rivals}."
    yield "All tests were two-sided, at the 5% level."
    pairs = result.differences
    tests = {*pairs["test"], *result.pooled["test"].dropna()}
    if tests:
        yield "Pairs of predictors were compared in the patients who had both."
    if "welch" in tests:
        yield (
            "A single comparison with a marker used DeLong's paired test, with Welch's degrees of "
            f"freedom{cite(_WELCH)}."
        )
    if tests - {"welch"}:
        which = "Other comparisons" if "welch" in tests else "These comparisons"
        yield f"{which} used a t test on the paired difference (df = m - 1)."
    if "padded t" in tests:
        yield (
            f"Where m was under {LEAST_UNPADDED}, the variance was zero, or a model was fitted in "
            "each fold, (0.5/m)² was added to the variance of the difference. For such a model, "
            "its own variance was added too, capped at the variance of the difference."
        )
    if (pairs["family_size"] > 1).any() or (result.ranking["family_size"] > 1).any():
        questions = listed(["chance", *markers, "each other"])
        yield (
            "Tests and intervals were adjusted for multiple comparisons by the single-step max-T "
            f"method{cite(MAX_T)}. The family-wise error rate was 5%, separately for the "
            f"comparisons with {questions}."
        )
        if primary:
            yield "The primary comparisons were adjusted separately from the others."
    given = result.run["parameters"]
    if given["by"]:
        yield (
            f"The same held-out scores were also evaluated in subgroups by {given['by']}, with "
            "Bonferroni's correction for their number."
        )
    if given["permutations"]:
        count = given["permutations"]
        yield f"Each predictor was also cross-validated on {count} permutations of the outcomes."


def _ratios(result: Evaluation, cite: _Cite) -> Iterator[str]:
    adjusted = result.added_value.dropna(subset="ratio")
    if adjusted.empty and result.pooled.empty:
        return
    is_response = result.endpoint == "response"
    model = "logistic regression" if is_response else "Cox regression with Efron's ties"
    yield (
        f"Each score's {ratio_name(result.endpoint)} was estimated by {model}, on one sample per "
        "patient. Ratios are per standard deviation of the score, after a rank-based inverse "
        "normal transformation."
    )
    if len(adjusted):
        by_baseline: dict[str, list[str]] = {}
        for cohort in adjusted["cohort"].unique():
            by_baseline.setdefault(baseline_name(result, [cohort]), []).append(cohort)
        given = "; ".join(
            f"{name} in {Titles.of(result).cohorts(where)}" for name, where in by_baseline.items()
        )
        yield f"To test added value, they were adjusted for {given}, on complete cases."
        if "tmb" in result.baseline.columns:
            yield "TMB entered as log2(TMB + 1)."
        if result.baseline.optional:
            yield (
                "Clinical variables were added as linear terms in a fixed order, each only if at "
                "least half of the patients remained complete cases."
            )
    yield (
        "The square root of the likelihood-ratio statistic was compared with a t distribution "
        f"(df = {'m' if is_response else 'events'} - slope parameters). Intervals are from the "
        "profile likelihood, with Bonferroni's correction for the number of scores."
    )
    if len(adjusted) and not is_response:
        yield (
            "As a small-sample correction for added value, the statistic was first multiplied by "
            "1 - k/events, where k is the number of baseline parameters."
        )
    elif (result.pooled["metric"] == ADDED_VALUE).any():
        yield (
            "As a small-sample correction for pooled added value, the statistic was first "
            "multiplied by 1 - k/(2m), where k is the number of baseline parameters, and k and m "
            "are summed over the cohorts."
        )
    if is_response:
        yield f"Firth's correction was used in case of complete separation{cite(_FIRTH)}."
    scored = [each for by_method in result.scored.values() for each in by_method.values()]
    if any(each.refitted and not is_baseline_model(each.spec) for each in scored):
        yield (
            "For a model fitted in each fold, that square root was divided by √2, and only an "
            "effect in the expected direction could be significant."
        )
    if any(len(set(each.clusters)) < each.n for each in scored):
        yield "Patients who may be one person were allowed for by Rao and Scott's design effect."
    if result.added_value["gain"].notna().any():
        yield (
            "The gain in performance was measured by adding the score to a ridge regression on "
            "the baseline, fitted on complete cases in the same folds."
        )


def _survival_curves(result: Evaluation, featured: Featured) -> Iterator[str]:
    keys = list(cohort_endpoints(result))
    groups = (follow_up(result, *key, method) for key in keys for method in featured.in_detail)
    if any(map(has_survival_curves, groups)):
        split = "predicted response" if result.endpoint == "response" else "the median score"
        also = ", including patients with no recorded response" if len(result.unjudged) else ""
        yield (
            f"Kaplan-Meier curves were drawn for groups split by {split}{also}, "
            "and compared by Cox regression with a robust variance and by the log-rank test. Where "
            "the split was learned from the same cohort's outcomes, both standard errors were "
            "multiplied by √2."
        )


def _pooling(result: Evaluation, cite: _Cite) -> Iterator[str]:
    if (pooled := result.pooled).empty:
        return
    yield (
        "Each predictor was pooled over the cohorts that played no part in deriving or training "
        "it. A patient who was in two cohorts was counted in the first."
    )
    if ACROSS in set(pooled["cancer"]):
        yield "Cohorts were pooled within each cancer type, and across all types."
    elif NOT_STATED not in set(pooled["cancer"]):
        yield "Cohorts were pooled within their cancer type."
    weight = (
        "responders \N{MULTIPLICATION SIGN} non-responders"
        if result.endpoint == "response"
        else "comparable pairs"
    )
    own = "intercept" if result.endpoint == "response" else "baseline hazard"
    yield (
        "Conclusions rest on stratified estimates. For performance and its differences, each "
        f"cohort had the weight {weight} / patients{cite(ELTEREN)}. The tests above were applied "
        "to the weighted mean, with m and the degrees of freedom taken over all cohorts. Ratios "
        f"came from one model in which each cohort had its own {own} and its own slopes for "
        "any adjustment."
    )
    if result.run["parameters"]["leave_out"] and (result.headline["protocol"] == "nested-cv").any():
        yield (
            "In leave-one-cohort-out validation the training sets overlap, so the pooled standard "
            "error was also multiplied by √2."
        )
    if pooled["tau2"].notna().any():
        yield random_effects(cite)


def wilson_intervals(cite: _Cite) -> str:
    return (
        f"The 95% confidence intervals are Wilson intervals{cite(_WILSON)}, with the effective "
        "sample size implied by that variance. To protect small samples, the variance of an "
        "estimate A was at least 4A(1 - A) times the null variance of the Mann-Whitney statistic. "
        "With ties, this minimum was multiplied by min(1, t + |2A - 1| + 3/m), where t is the "
        "usual tie correction and m is the number of patients in the smaller outcome group."
    )


def random_effects(cite: _Cite) -> str:
    return (
        "With three or more cohorts, random-effects models were also fitted to the logit of "
        f"performance, to differences and to log ratios{cite(_PAULE)}. Their intervals are by "
        f"Knapp and Hartung{cite(_KNAPP)}, and never narrower than the unadjusted t interval."
    )


def _software(result: Evaluation, scored: list[Scored]) -> str:
    in_r = {package for each in scored for package in each.spec.needs.r_packages}
    used = {*_ALWAYS_USED, *in_r, *(["R"] if in_r else [])}
    versions = (f"{name} {v}" for name, v in result.run["versions"].items() if name in used)
    return f"The analysis used {listed(versions)}, with seed {result.run['parameters']['seed']}."
