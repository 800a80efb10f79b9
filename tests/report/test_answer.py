from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import logit, ndtri
from scipy.stats import mannwhitneyu
from sklearn.metrics import roc_auc_score

import uc_bridge as ucb
from tests.report.pages import unexplained_columns
from uc_bridge.cohort import info, set_info
from uc_bridge.report import curves
from uc_bridge.report.answer import answer
from uc_bridge.report.performance import overview
from uc_bridge.report.wording import Featured, limits
from uc_bridge.stats.power import patients_needed

QUICK = {"repeats": 1, "folds": 2, "jobs": 1, "progress": False}


def cohorts(count, n=150):
    made = [ucb.datasets.simulate(n, 40, seed=seed) for seed in range(count)]
    for number, cohort in enumerate(made):
        cohort.obs_names = cohort.obs["patient"] = [f"{number}-{at:03d}" for at in range(n)]
    return made


def planted(cohort, auc):
    """Scores with about this ROC-AUC, spread evenly within each class."""
    responder = cohort.obs["responder"].astype(float)
    place = responder.groupby(responder).transform(lambda v: (np.arange(len(v)) + 0.5) / len(v))
    return ndtri(place) + np.sqrt(2) * ndtri(auc) * responder


def titled(cohort, title):
    set_info(cohort, replace(info(cohort), display_name=title))
    return cohort


def first_table(result):
    rows = answer(result).tables[0].rows
    return rows.set_index(rows.columns[0])


def test_it_is_about_the_users_method_even_where_another_wins():
    first, second = cohorts(2)
    for cohort in (first, second):
        cohort.obs["tmb"] = np.exp(planted(cohort, 0.8))
    mine = pd.concat([planted(first, 0.5), planted(second, 0.8)]).rename("mine")
    result = ucb.compare(first, "tmb,tnb,ifny", scores=mine, validate=second, **QUICK)
    assert answer(result).sentences[0] == (
        "Across 2 urothelial cohorts, 'mine' predicts response better than chance, but less well "
        "than TMB."
    )
    table, auc = first_table(result), roc_auc_score(first.obs["responder"].astype(int), mine[:150])
    assert table.at["simulated", "ROC-AUC (95% CI)"].startswith(f"{auc:.2f} (")
    assert table["Against chance"].tolist() == ["inconclusive", "better", "better"]
    assert table["Against TMB"].tolist() == ["worse", "inconclusive", "worse"]
    assert "is 0.15 lower than that of TMB" in str(result)

    ink = Featured.of(result).colours
    pictures = [b for b in curves.response_curves(result).blocks if hasattr(b, "figure")]
    lines = [line for picture in pictures for line in picture.figure.axes[0].lines]
    assert [line.get_color() for line in lines if line.get_label() == "mine"] == [ink["mine"]] * 4
    assert len({ink[method] for method in ("mine", "tmb", "tnb", "ifny")}) == 4
    fifths = pictures[-1].numbers
    assert fifths["Patients"].tolist() == [30] * 5
    top = second.obs["responder"][mine[150:].nlargest(30).index]
    assert fifths["Responders"].iloc[-1] == top.sum()
    assert overview(result).figure.axes[0].lines[0].get_color() == ink["mine"]


def test_each_cohort_has_a_row_with_a_figure_or_a_reason(tmp_path):
    origin, panel, *others = map(titled, cohorts(4, 40), ["Origin", "Panel", "Third", "Fourth"])
    others[0].obs["tmb"] = np.nan
    mine = {"mine": list(origin.var_names[:5]), "tmb": "tmb"}
    result = ucb.compare(
        origin,
        mine,
        validate=[panel[:, 20:].copy(), *others],
        about={"mine": {"derived_from": "simulated"}},
        **QUICK,
    )
    table = first_table(result)
    assert list(table.index) == ["Origin", "Panel", "Third", "Fourth", "Pooled"]
    assert table.at["Origin", "Patients"].startswith("the method was derived from these patients")
    assert table.at["Panel", "Patients"] == "too many of the method's genes are missing"
    assert table["Patients"].iloc[2:].tolist() == [40, 40, 80]
    assert str(result).count("Across the 2 urothelial cohorts that can test it") == 1
    assert "It can be compared with TMB only in Fourth." in str(result)
    assert '<td colspan="4"' in result._repr_html_()
    report = result.write(tmp_path)
    assert "<title>Predicting response in 4 cohorts</title>" in report.read_text()
    assert unexplained_columns(report) == []
    assert "transductive" not in report.read_text()
    assert [file.name for file in tmp_path.glob("figures/*decision*")] == []


def test_a_batch_and_a_high_figure_stay_in_a_crowded_answer():
    first, *others = cohorts(4, 60)
    first.obs["plate"] = np.where(first.obs["responder"], "a", "b")
    scores = pd.concat([planted(c, 0.95) for c in (first, *others)]).rename("my <b> score")
    lists = {f"list{at}": [*first.var_names[at : at + 5], "TYPO"] for at in range(4)}
    result = ucb.compare(first, ["tmb", "pdl1", lists], scores=scores, validate=others, **QUICK)
    text = str(result)
    wanted = ("Simulated data", "told from 'plate'", "far above published", "your 5 methods")
    assert [part for part in wanted if part not in text] == []
    assert "TYPO" not in text
    html = result._repr_html_()
    assert "my &lt;b&gt; score" in html
    assert "data:image/svg+xml" in html


def test_a_gene_that_several_cohorts_lack_is_one_warning():
    first, *others = cohorts(3, 40)
    result = ucb.compare(first, {"mine": [*first.var_names[:5], "TYPO"]}, validate=others, **QUICK)
    assert str(result).count("TYPO") == 1


def test_the_method_that_holds_over_the_cohorts_leads():
    first, *others = cohorts(3, 80)
    scores = {
        "lucky": pd.concat([planted(first, 0.8), *(planted(c, 0.35) for c in others)]),
        "steady": pd.concat([planted(c, 0.7) for c in (first, *others)]),
    }
    result = ucb.compare(first, "tmb", scores=pd.DataFrame(scores), validate=others, **QUICK)
    assert "'steady' predicts response better than chance" in answer(result).sentences[0]


def test_a_model_is_answered_for_by_its_validation():
    first, second = cohorts(2, 120)
    second.obs["responder"] = second.obs["responder"].sample(frac=1, random_state=1).array
    del second.obs["recist"]
    conclusion = answer(ucb.compare(first, "clinical", validate=second, **QUICK)).sentences[0]
    assert conclusion.startswith("When validated in 'simulated-1', ")
    assert "better than chance" not in conclusion


@pytest.mark.parametrize(
    ("n", "auc", "wanted"),
    [
        (40, 0.6, ["no clear evidence that 'mine' predicts", "would take about", "only 10 resp"]),
        (900, 0.5, ["'mine' predicts response weakly, if at all"]),
        (150, 0.25, ["in the opposite direction"]),
    ],
)
def test_a_result_that_is_not_positive_says_what_is_left_open(n, auc, wanted):
    (cohort,) = cohorts(1, n)
    text = str(ucb.compare(cohort, "tmb", scores=planted(cohort, auc).rename("mine"), **QUICK))
    assert [part for part in wanted if part not in text] == []
    assert "better than chance" not in text


def test_the_patients_said_to_be_needed_give_about_the_power_promised():
    (cohort,) = cohorts(1, 40)
    result = ucb.compare(cohort, "tmb", scores=planted(cohort, 0.55).rename("mine"), **QUICK)
    row = result.ranking.set_index("method").loc["mine"]
    n = int(patients_needed(40, logit(row["low"]), logit(row["high"]), logit(0.65)))
    assert f"true ROC-AUC of 0.65 would take about {n} patients" in str(result)
    scores = np.random.default_rng(0).normal(size=(1000, n))
    responders = scores[:, : n // 4] + np.sqrt(2) * ndtri(0.65)
    assert 0.75 < (mannwhitneyu(responders, scores[:, n // 4 :], axis=1)[1] < 0.05).mean() < 0.9


def test_subgroups_are_printed():
    (cohort,) = cohorts(1)
    result = ucb.compare(cohort, "pdl1", by="sex", **QUICK)
    women = cohort.obs.query("sex == 'F'")
    auc = roc_auc_score(women["responder"].astype(int), women["pdl1_ic"])
    assert f"sex=F {len(women)} {auc:.2f} (" in " ".join(str(result).split())
    assert "for PD-L1 (immune cells)" in str(result)


def test_rounding_never_hides_on_which_side_a_limit_lies():
    assert limits({"low": 0.0031, "high": 0.2}, 0, sign="+") == "+0.003 to +0.20"
    assert limits({"low": 0.4998, "high": 0.7}, 0.5) == "0.4998 to 0.70"


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ({"methods": {"mine": ["NO1", "NO2"], "tmb": "tmb"}}, "Could not run 'mine': needs"),
        ({"methods": "lasso-cox"}, "No method could be tested"),
    ],
)
def test_what_could_not_be_judged_is_said(given, wanted):
    assert wanted in str(ucb.compare(cohorts(1, 40)[0], **given, **QUICK))


def test_added_value_answers_for_the_users_score():
    (cohort,) = cohorts(1)
    found = ucb.added_value(cohort, "ifny", scores=planted(cohort, 0.82).rename("mine"), **QUICK)
    ratio = found.table.set_index("method").at["mine", "ratio"]
    assert "In 'simulated', 'mine' adds to TMB, PD-L1 on immune cells, ECOG" in str(found)
    assert f"Its adjusted odds ratio is {ratio:.2f}" in str(found)
    assert "<img" in found._repr_html_()


def test_added_value_names_every_method_that_adds_anywhere():
    first, second = cohorts(2, 120)
    scores = {f"s{at}": pd.concat([planted(first, 0.8), planted(second, 0.8)]) for at in range(6)}
    scores["late"] = pd.concat([planted(first, 0.25), planted(second, 0.8)])
    found = ucb.added_value(
        first, "tnb", baseline="age", scores=pd.DataFrame(scores), validate=second, **QUICK
    )
    assert "Of the other methods, 'late' adds to age in 'simulated-1'." in str(found)
    assert [name for name in scores if name not in str(found)] == []
    assert set(scores) <= set(overview(found.comparison).numbers["Method"])


def test_a_cohort_that_is_given_twice_is_no_replication():
    first, *others = cohorts(4, n=60)
    result = ucb.compare(first, "tmb", validate=[*others, others[0]], **QUICK)
    assert "Across 4 urothelial cohorts" in str(result)
    assert first_table(result).at["Pooled", "Patients"] == result.ranking["n"].iloc[:4].sum()
    assert "are, or may be, also in 'simulated-1'." in str(result)


def test_cohorts_that_disagree_are_in_the_headline():
    first, *others = every = cohorts(3, 120)

    def headline(*aucs):
        mine = pd.concat(map(planted, every, aucs)).rename("mine")
        result = ucb.compare(first, "tmb", scores=mine, validate=others, **QUICK)
        assert "different cohorts" not in overview(result).caption
        return answer(result).sentences[0]

    assert "differ widely" in headline(0.9, 0.5, 0.7)
    assert "differ widely" not in headline(0.7, 0.7, 0.7)


def test_a_cohort_that_shares_patients_with_the_origin_says_so():
    origin, *others = cohorts(3, 60)
    part = origin[:25].copy()
    set_info(part, replace(info(part), name="part"))
    result = ucb.compare(
        origin,
        {"mine": list(origin.var_names[:5]), "tmb": "tmb"},
        validate=[part, *others],
        about={"mine": {"derived_from": "simulated"}},
        **QUICK,
    )
    reasons, caption = first_table(result)["Patients"], overview(result).caption
    assert reasons["simulated"].startswith("the method was derived from these patients")
    assert "also in simulated, where the method was derived" in reasons["part"]
    assert "rest on different cohorts" in caption
    assert "is in no pool" in caption


def test_the_user_chooses_the_methods_in_the_figures(tmp_path):
    (cohort,) = cohorts(1)
    result = ucb.compare(cohort, "tmb,pdl1,tnb,ifny", show="tnb,pdl1", **QUICK)
    assert overview(result).points["method"].tolist() == ["tnb", "pdl1"]
    result.write(tmp_path, show=["TMB"])
    for table in ("01-overview", "*roc-curves*", "*decision*"):
        (file,) = tmp_path.glob(f"figures/{table}.tsv")
        assert set(pd.read_csv(file, sep="\t")["method"].str.lower()) == {"tmb"}
    with pytest.raises(ucb.InputError, match=r"cannot show 'ridge'.*'tmb'"):
        ucb.compare(cohort, "tmb", show="ridge")


def test_a_legend_says_responders():
    obs = cohorts(1, 40)[0].obs
    ax = ucb.pl.boxes(obs[["tmb", "age"]], obs["responder"], ax=Figure().subplots())
    assert [text.get_text() for text in ax.get_legend().texts] == ["Non-responders", "Responders"]
