import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri
from sklearn.metrics import roc_auc_score

import uc_bridge as ucb
from uc_bridge.report.performance import overview, response_curves
from uc_bridge.report.wording import Featured, limits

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


def test_it_is_about_the_users_method_even_where_another_wins():
    first, second = cohorts(2)
    for cohort in (first, second):
        cohort.obs["tmb"] = np.exp(planted(cohort, 0.8))
    mine = pd.concat([planted(first, 0.5), planted(second, 0.8)]).rename("mine")
    result = ucb.compare(first, "tmb,tnb,ifny", scores=mine, validate=second, **QUICK)
    text, auc = str(result), roc_auc_score(first.obs["responder"].astype(int), mine[:150])
    assert "Pooled over 2 urothelial cohorts (300 patients), mine beats chance but is worse" in text
    assert f"In simulated alone, its ROC-AUC is {auc:.2f} (" in text
    assert "it is worse than TMB and is not shown to beat chance." in text
    assert "it beats chance but is not shown to beat TMB." in text
    assert "not compared with PD-L1" in text

    ink = Featured.of(result).colours
    pictures = [b for b in response_curves(result).blocks if hasattr(b, "figure")]
    lines = [line for picture in pictures for line in picture.figure.axes[0].lines]
    assert [line.get_color() for line in lines if line.get_label() == "mine"] == [ink["mine"]] * 4
    assert len({ink[method] for method in ("mine", "tmb", "tnb", "ifny")}) == 4
    fifths = pictures[-1].numbers
    assert fifths["patients"].tolist() == [30] * 5
    assert (
        fifths["responders"].iloc[-1]
        == second.obs["responder"][mine[150:].nlargest(30).index].sum()
    )
    picture = overview(result)
    assert picture.figure.axes[0].lines[0].get_color() == ink["mine"]
    verdicts = picture.numbers.query("Method == 'mine'")["Against TMB"].tolist()
    assert verdicts == ["worse", "no difference shown", "worse"]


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


def test_rounding_never_hides_on_which_side_a_limit_lies():
    assert limits({"low": 0.0031, "high": 0.2}, 0, sign="+") == "+0.003 to +0.20"
    assert limits({"low": 0.4998, "high": 0.7}, 0.5) == "0.4998 to 0.70"


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ({"methods": {"mine": ["NO1", "NO2"], "tmb": "tmb"}}, "Not run: mine ("),
        ({"methods": "lasso-cox"}, "No method could be ranked."),
    ],
)
def test_what_could_not_be_judged_is_said(given, wanted):
    assert wanted in str(ucb.compare(cohorts(1, 40)[0], **given, **QUICK))


def test_added_value_answers_for_the_users_score():
    (cohort,) = cohorts(1)
    found = ucb.added_value(cohort, "ifny", scores=planted(cohort, 0.82).rename("mine"), **QUICK)
    ratio = found.table.set_index("method").at["mine", "ratio"]
    assert "In simulated, mine adds to TMB, PD-L1 on immune cells, ECOG" in str(found)
    assert f"odds ratio per standard deviation is {ratio:.2f}" in str(found)
    assert "<img" in found._repr_html_()


def test_a_cohort_that_is_given_twice_is_no_replication():
    first, *others = cohorts(4, n=60)
    result = ucb.compare(first, "tmb", validate=[*others, others[0]], **QUICK)
    assert "Pooled over 4 urothelial cohorts" in str(result)
    assert " of 4." in str(result)
    assert "in an earlier cohort" in str(result)
