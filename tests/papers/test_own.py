"""A reader's own paper, starting from the manual's example."""

import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from lifelines.utils import concordance_index
from sklearn.metrics import roc_auc_score

import uc_bridge as ucb
from uc_bridge.cli import main

MANUAL = (Path(__file__).parents[2] / "docs" / "check-a-paper.md").read_text(encoding="utf-8")
EXAMPLE = re.search(r"```toml\n(.*?)```", MANUAL, re.DOTALL)[1]
WEIGHTS = pd.Series({"CXCL9": 1.2, "IFNG": 0.5, "TGFB1": -0.8})
SIGNATURE = re.search(r"\[signature\].*?\n\n", EXAMPLE, re.DOTALL)[0]
ROLES = EXAMPLE[: EXAMPLE.index("[signature]")]


def named(cohort, name):
    ucb.cohort.set_info(cohort, replace(ucb.cohort.info(cohort), name=name, simulated=False))
    return cohort


@pytest.fixture(scope="module")
def cohorts():
    everyone = ucb.datasets.simulate(150, 100, effect=2)
    everyone = everyone[everyone.obs["responder"].notna().to_numpy()]
    first, second = everyone[:60].copy(), everyone[60:].copy()
    return {"discovery": named(first, "one"), "validation": named(second, "two")}


def score(cohort):
    x = np.log2(cohort.to_df("tpm")[WEIGHTS.index] + 1)
    return ((x - x.mean()) / x.std(ddof=0)) @ WEIGHTS


def responder(cohort):
    return cohort.obs["responder"].astype(bool)


def claim(role, metric, value, extra=""):
    return f'[[claims]]\nrole = "{role}"\nmetric = "{metric}"\nvalue = {value}\n{extra}\n'


def run(tmp_path, text, cohorts):
    (tmp_path / "paper.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    return ucb.reproduce(tmp_path / "paper.toml", cohorts, quick=True, jobs=1).claims


def test_the_manuals_example(cohorts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = cohorts.values()
    ucb.io.write_cohort(first, "discovery.h5ad")
    ucb.io.write_cohort(second, "validation.h5ad")
    Path("my_paper.toml").write_text(EXAMPLE.replace("three-gene", "<b>three-gene"))
    with pytest.raises(SystemExit) as end:
        main(shlex.split(re.search(r"uc-bridge (reproduce my_paper.*)", MANUAL)[1]))
    assert end.value.code == 0
    claims = pd.read_csv("mine/claims.tsv", sep="\t")
    high = score(second) > 0.4
    survival = second.obs[["os_months", "os_event"]].assign(high=high).astype(float)
    expected = [
        roc_auc_score(responder(first), score(first)),
        (high == responder(second)).mean(),
        CoxPHFitter().fit(survival, "os_months", "os_event").hazard_ratios_["high"],
    ]
    assert claims["as_published"].tolist() == pytest.approx(expected, abs=1e-3)
    assert claims["leak_free"].notna().tolist() == [False, True, True]
    assert claims["papers_input"].tolist() == [False, True, True]
    baseline_and_auc = [
        1 - responder(second).mean(),
        roc_auc_score(responder(second), score(second)),
    ]
    assert claims.loc[1, ["baseline", "auc"]].tolist() == pytest.approx(baseline_and_auc, abs=1e-3)
    page = Path("mine/report.html").read_text(encoding="utf-8")
    assert "three main claims, all could be tested here" in page
    assert "the score calls response correctly for" in page
    assert "Counting the minor" not in page
    assert "discovery has 60 patients, and the paper 298" in page.split("<main>")[0]
    assert "<b>three" not in page


def test_a_risk_score_keeps_its_direction(cohorts, tmp_path):
    cohort = cohorts["validation"]
    text = ROLES + SIGNATURE.replace('"response"', '"risk"')
    text += "".join(claim("validation", metric, 0.6) for metric in ("c_index", "auc", "accuracy"))
    expected = [
        concordance_index(cohort.obs["os_months"], -score(cohort), cohort.obs["os_event"]),
        roc_auc_score(responder(cohort), -score(cohort)),
        ((score(cohort) <= 0.4) == responder(cohort)).mean(),
    ]
    found = run(tmp_path, text, {"validation": cohort})["as_published"]
    assert found.tolist() == pytest.approx(expected, abs=1e-3)


def test_training_patients_leave_the_leak_free_value(cohorts, tmp_path):
    cohort = cohorts["validation"]
    given = {"discovery": named(cohort[:25].copy(), "one"), "validation": cohort}
    found = run(tmp_path, ROLES + SIGNATURE + claim("validation", "auc", 0.7), given).iloc[0]
    expected = [roc_auc_score(responder(cohort)[n:], score(cohort)[n:]) for n in (0, 25)]
    assert found[["as_published", "leak_free"]].tolist() == pytest.approx(expected)


def test_a_method_is_fitted_on_the_training_role(cohorts, tmp_path):
    text = 'method = "ridge"\n' + ROLES + claim("discovery", "auc", 0.99)
    text += claim("discovery", "auc", 0.7, "cross_validated = true")
    text += claim("validation", "accuracy", 0.7)
    fitted, nested, external = run(tmp_path, text, cohorts).itertuples()
    first, second = cohorts.values()
    rows = ucb.compare(first, ["ridge"], validate=second, repeats=1, jobs=1).metrics
    aucs = rows.query("metric == 'roc_auc'").set_index("protocol")["estimate"]
    assert fitted.as_published > fitted.leak_free == nested.as_published == aucs["nested-cv"]
    assert external.auc == pytest.approx(aucs["external"])
    absent = run(tmp_path, text, {"validation": second})
    assert absent["note"].str.contains("'discovery': 'FILE'").all()


@pytest.mark.parametrize("method", ["tmb", "ucb-response"])
def test_a_hazard_ratio_is_of_the_score_as_it_is_printed(cohorts, tmp_path, method):
    cohort, metrics = cohorts["validation"], ["c_index", "hazard_ratio"]
    text = f'method = "{method}"\n' + ROLES + "".join(claim("validation", m, 0.6) for m in metrics)
    found = run(tmp_path, text, cohorts)
    printed = cohort.obs["tmb"] if method == "tmb" else ucb.predict(cohort, method)["score"].array
    obs = cohort.obs[["os_months", "os_event"]].assign(score=printed).dropna().astype(float)
    halves = obs.assign(score=obs["score"] > obs["score"].median())
    expected = [
        concordance_index(obs["os_months"], obs["score"], obs["os_event"]),
        CoxPHFitter().fit(halves, "os_months", "os_event").hazard_ratios_["score"],
    ]
    assert found["as_published"].tolist() == pytest.approx(expected, abs=1e-3)
    assert found["note"].str.contains(f"on {len(obs)} patients").all()


def test_a_cut_off_beyond_every_score_gives_no_accuracy(cohorts, tmp_path):
    text = ROLES + SIGNATURE.replace("0.4", "50") + claim("validation", "accuracy", 0.7)
    assert "both sides of the cut-off" in run(tmp_path, text, cohorts)["note"].item()


@pytest.mark.parametrize(
    ("right", "wrong", "key"),
    [
        ('metric = "accuracy"', 'metric = "acuracy"', "claims[2].metric"),
        ("value = 0.71", "value = 71", "claims[2].value"),
        ("value = 0.55", 'value = "0.55"', "claims[3].value"),
        ('place = "Figure 3"', 'endpoint = "response"', "claims[3].endpoint"),
        ('role = "discovery"', 'role = "training"', "claims[1].role"),
        ('trained_on = "discovery"', 'trained_on = "trial"', "trained_on"),
        ("cut_off", "cutoff", "signature.cutoff"),
        ('high_means = "response"', "", "signature.high_means"),
        ("IFNG = 0.5", "IFNG = nan", "signature.weights.IFNG"),
        ("IFNG = 0.5", "intercept = 0.5", "signature.weights"),
        ("cut_off = 0.4", 'unit = "reads"', "signature.unit"),
        ("cut_off = 0.4", 'genes = ["CD8A"]', "signature"),
        ("roles.validation", "roles.Validation", "roles.Validation"),
        ("title =", 'method = "model.py"\ntitle =', "method"),
        ("value = 0.78", "value = 0,78", "is not TOML"),
    ],
)
def test_a_mistake_is_named_with_its_key(tmp_path, right, wrong, key):
    with pytest.raises(ucb.InputError, match=re.escape(f" {key}: ")):
        run(tmp_path, EXAMPLE.replace(right, wrong), {})
