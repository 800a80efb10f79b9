from dataclasses import replace

import anndata
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.stats import t

import uc_bridge as ucb
from tests.rscript import rscript
from uc_bridge.cohort import Outcome, info, set_info
from uc_bridge.stats.ratios import Ratio, Stratum

QUICK = {"repeats": 1, "folds": 2, "jobs": 1}
TRAIN = ucb.datasets.simulate(80, 100)
OUTCOMES = ["responder", "os_months", "os_event"]


def other(seed, effect=1.0, n=150):
    return ucb.datasets.simulate(n, 100, effect=effect, seed=seed)


@pytest.fixture(scope="module")
def cohorts():
    return [TRAIN, other(1, 0, 60), other(2), other(3, 3, 100)]


@pytest.fixture(scope="module")
def patients(cohorts):
    """As a referee would have them: each cohort's outcomes, TMB and the user's score."""
    parts = [
        c.obs[[*OUTCOMES, "tmb"]].astype(float).assign(cohort=info(c).name, mine=c.X[:, :8].sum(1))
        for c in cohorts
    ]
    return pd.concat(parts)


def compared(cohorts, patients, methods="tmb", **options):
    about = {"mine": {"high_means": "response"}}
    options |= {"scores": patients["mine"], "about": about, "validate": cohorts[1:]}
    return ucb.compare(cohorts[0], methods, baseline="tmb", **options, **QUICK)


@pytest.fixture(scope="module")
def result(cohorts, patients):
    return compared(cohorts, patients, "tmb,ridge")


def test_a_cohort_that_shares_patients_with_a_validation_origin_is_not_pooled():
    origin, part = other(1, n=60), other(1, n=60)[:30].copy()
    part.obs_names = [f"P{number}" for number in range(30)]
    part.obs = part.obs.drop(columns="patient", errors="ignore")
    set_info(part, replace(info(part), name="part"))
    about = {"mine": {"derived_from": info(origin).name}}
    options = {"validate": [origin, part], "about": about, **QUICK}
    rows = ucb.compare(TRAIN, {"mine": ["CXCL9", "IFNG"]}, **options).headline
    assert rows["derived_here"].tolist() == [False, True, True]


def mine(result):
    return result.pooled.query("method == 'mine'").set_index("metric")


def test_the_auc_and_its_difference_are_procs_by_cohort(result, patients):
    code = """
        curve <- function(d, x) pROC::roc(d$responder, d[[x]], direction = "<")
        one <- function(d) {
          a <- curve(d, "mine")
          both <- d[!is.na(d$tmb), ]
          b <- curve(both, "mine")
          tmb <- curve(both, "tmb")
          weight <- function(y) sum(y) * sum(1 - y) / length(y)
          c(auc = a$auc, w_auc = weight(d$responder), v_auc = pROC::var(a),
            gap = b$auc - tmb$auc, w_gap = weight(both$responder),
            v_gap = pROC::var(b) + pROC::var(tmb) - 2 * pROC::cov(b, tmb))
        }
        k <- as.data.frame(t(sapply(split(d, d$cohort), one)))
        pool <- function(x, v, w) {
          fit <- metafor::rma(x, v, weights = w, method = "FE")
          c(fit$b, fit$se)
        }
        list(r = c(pool(k$auc, k$v_auc, k$w_auc), pool(k$gap, k$v_gap, k$w_gap)))
    """
    auc, auc_error, gap, gap_error = rscript(code, d=patients)["r"].iloc[:, 0]
    alone, pair = (mine(result).loc[name] for name in ("roc_auc", "roc_auc_minus_tmb"))
    assert [alone["estimate"], pair["estimate"]] == pytest.approx([auc, gap])
    assert alone["high"] - alone["low"] == pytest.approx(2 * 1.96 * auc_error, rel=0.1)
    # Welch's degrees of freedom lie between the responders' and everyone's.
    assert 1.96 < (pair["high"] - gap) / gap_error < t.ppf(0.975, 60)


@pytest.mark.parametrize(
    ("endpoint", "metric", "model"),
    [
        ("response", "odds_ratio_per_sd", "glm(responder ~ cohort + z, binomial, d)"),
        ("response", "added_value", "glm(responder ~ cohort / log2(tmb + 1) + z, binomial, d)"),
        ("os", "hazard_ratio_per_sd", "coxph(Surv(os_months, os_event) ~ strata(cohort) + z, d)"),
        (
            "os",
            "added_value",
            "coxph(Surv(os_months, os_event) ~ strata(cohort) + cohort:log2(tmb + 1) + z, d)",
        ),
    ],
)
def test_ratios_are_those_of_one_model_in_r(result, cohorts, patients, endpoint, metric, model):
    found = result if endpoint == "response" else compared(cohorts, patients, endpoint="os")
    d = patients.dropna(subset="tmb") if metric == "added_value" else patients
    code = f"""
        library(survival)
        d$z <- ave(d$mine, d$cohort, FUN = function(x) {{
          z <- qnorm((rank(x) - 0.5) / length(x))
          z / sqrt(mean(z^2))
        }})
        fit <- {model}
        list(r = c(coef(fit)["z"], 2 * (logLik(fit) - logLik(update(fit, . ~ . - z)))))
    """
    coefficient, statistic = rscript(code, d=d)["r"].iloc[:, 0]
    events = d.groupby("cohort")["responder" if endpoint == "response" else "os_event"].sum().sum()
    slopes = 4 if metric == "added_value" else 0
    freedom = events - 1 - slopes
    statistic *= 1 - slopes / (2 * events if endpoint == "response" else events)
    row = mine(found).loc[metric]
    assert row["estimate"] == pytest.approx(np.exp(coefficient), rel=1e-5)
    assert row["p_value"] == pytest.approx(2 * t.sf(np.sqrt(statistic), freedom), rel=1e-4)
    assert row["n"] == len(d)


def test_a_long_baseline_in_small_cohorts_does_not_make_noise_add():
    rng, p_values = np.random.default_rng(3), []
    for _ in range(300):
        strata = []
        for cohort in "ABC":
            survival = Outcome(np.ones(20), rng.exponential(size=20))
            names = np.char.add(cohort, np.arange(20).astype(str))
            score, fields = rng.normal(size=20), rng.normal(size=(20, 7))
            strata.append(Stratum.of(score, fields, survival, names))
        p_values.append(Ratio.fit(strata).p_value)
    assert 0.02 < np.mean(np.array(p_values) < 0.05) < 0.09


def test_the_methods_paragraph_is_true_of_fixed_scores(cohorts, tmp_path):
    methods, fewer_genes = {"mine": list(TRAIN.var_names[:5])}, cohorts[2][:, :80].copy()
    ucb.compare(TRAIN, methods, validate=fewer_genes, output=tmp_path / "out", **QUICK)
    page = (tmp_path / "out" / "report.html").read_text()
    assert "cut-offs were trained on 80 other patients" in page
    assert "were refitted on the" not in page
    assert "multiplied by 1 - k/(2m)" in page


def test_random_effects_are_metafors(result):
    code = """
        one <- function(rows) {
          fit <- metafor::rma(effect, variance, data = rows, method = "PM", test = "adhoc",
                              control = list(tol = 1e-12))
          metric <- rows$metric[1]
          back <- if (metric == "roc_auc") plogis else if (grepl("minus", metric)) identity else exp
          c(back(c(fit$b, fit$ci.lb, fit$ci.ub)), fit$tau2, fit$I2 / 100)
        }
        list(pooled = t(sapply(split(parts, paste(parts$method, parts$metric)), one)))
    """
    expected = rscript(code, parts=result.pooled_from)["pooled"]
    found = result.pooled.set_index(result.pooled["method"] + " " + result.pooled["metric"])
    assert len(found) == len(expected) == 10
    assert found["tau2"].max() > 0.05
    columns = ["random_estimate", "random_low", "random_high", "tau2", "i2"]
    np.testing.assert_allclose(found.loc[expected.index, columns], expected, atol=1e-6)


def test_a_method_is_pooled_over_the_cohorts_that_it_learned_nothing_from(
    result, cohorts, patients
):
    own = result.headline.set_index(["method", "cohort"])
    parts = result.pooled_from.query("metric == 'roc_auc'").set_index(["method", "cohort"])
    columns = ["estimate", "low", "high", "n"]
    pd.testing.assert_frame_equal(parts[columns], own.loc[parts.index, columns])
    counts = result.pooled.query("metric == 'roc_auc'").set_index("method")["cohorts"]
    assert counts.to_dict() == {"mine": 4, "tmb": 4, "ridge": 3}
    assert ucb.compare(TRAIN, "ridge", validate=cohorts[1], **QUICK).pooled.empty
    assert ucb.compare(TRAIN, "tmb", holdout="ecog=0", **QUICK).pooled.empty

    about = {"mine": {"derived_from": "simulated"}}
    assert f"out of it (option about={about})" in str(result)
    options = {"scores": patients["mine"], "about": about, "validate": cohorts[1:]}
    assert set(ucb.compare(TRAIN, [], **options, **QUICK).pooled["cohorts"]) == {3}


def test_cancer_types_are_mixed_only_under_a_label_that_says_so():
    def pools(*types):
        made = [other(seed, n=40) for seed in range(len(types))]
        for cohort, cancer in zip(made, types, strict=True):
            cohort.obs["cancer"] = np.resize(cancer, 40)
        result = ucb.compare(made[0], "ifny", validate=made[1:], **QUICK)
        rows = result.pooled.query("metric == 'roc_auc'")
        return dict(zip(rows["cancer"], rows["cohorts"], strict=True)), str(result)

    found, text = pools("melanoma", "urothelial", "melanoma")
    assert found == {"melanoma": 2, "across cancer types": 3}
    assert text.index("cohorts of any cancer type") < text.index("In the 2 melanoma cohorts")
    assert pools(None, None)[0] == {"not stated": 2}
    assert "No cancer type is stated for 'simulated-1'" in pools("melanoma", None)[1]
    assert pools("melanoma", ["melanoma", "lung"])[0] == {"across cancer types": 2}


def test_a_patient_of_two_cohorts_counts_once_for_each_method():
    first, second = other(1), other(2)
    again = first[:40].copy()
    again.obs_names = again.obs["patient"] = [f"renamed-{number}" for number in range(40)]
    second = anndata.concat([second, again], uns_merge="first", merge="first")
    set_info(second, replace(info(first), name="second"))
    result = ucb.compare(first, "ifny,ridge", validate=[second, other(3)], **QUICK)
    counts = result.pooled.query("metric == 'roc_auc'").set_index("method")["n"]
    # The first cohort is not in ridge's pool, so its patients count where they were held out.
    assert counts.to_dict() == {"ifny": 450, "ridge": 340}
    assert "40 patients of 'second' are, or may be, also in '" in " ".join(result.notes)


def test_left_out_parts_are_pooled_with_each_patient_once():
    cohort = other(1)
    cohort.obs = cohort.obs[["responder"]].assign(site=np.repeat(list("abc"), 50))
    cohort.obs["patient"] = [f"p{number % 140}" for number in range(150)]
    cohort.obs["responder"] = cohort.obs.groupby("patient")["responder"].transform("first")
    result = ucb.compare(cohort, "ifny,ridge", leave_out="site", all_visits=True, **QUICK)
    parts = result.pooled_from.query("metric == 'roc_auc'").set_index("method")
    assert parts.loc["ifny", "n"].tolist() == [50, 50, 40]
    # The parts train each other's models, as folds do.
    own = result.headline.query("method == 'ridge'").iloc[1]
    assert parts.loc["ridge", "low"].iloc[0] < own["low"]


def test_the_folder_and_the_plot(result, tmp_path):
    ax = ucb.pl.pooled_forest(result, "added_value", methods=["ridge"], ax=Figure().subplots())
    *names, last = (label.get_text() for label in ax.get_yticklabels())
    assert names == ["Ridge on all genes", "simulated-1", "simulated-2", "simulated-3"]
    assert (last.startswith("random effects"), ax.get_xscale()) == (True, "log")
    with pytest.raises(ucb.InputError, match="Choose 'roc_auc'"):
        ucb.pl.pooled_forest(result, "auc")
    two = ucb.compare(TRAIN, "tmb", validate=other(1), output=tmp_path, **QUICK)
    assert two.pooled["random_low"].isna().all()
    header = (tmp_path / "pooled.tsv").read_text().split()
    assert header[:8] == ["method", "metric", "estimate", "low", "high", "tau2", "cohorts", "n"]
    assert list((tmp_path / "figures").glob("01-overview.svg"))
    assert "which two cohorts cannot answer" in (tmp_path / "report.html").read_text(
        encoding="utf-8"
    )
