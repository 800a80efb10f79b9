from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import t

import uc_bridge as ucb
from tests.models import test_no_leaks as leaks
from tests.rscript import rscript
from uc_bridge.api.compare import added_value
from uc_bridge.cli import main
from uc_bridge.cohort import info, outcome, set_info
from uc_bridge.evaluate.added_value import Baseline
from uc_bridge.models import Method, MethodSpec, Needs, get

QUICK = {"repeats": 1, "folds": 3, "jobs": 1}


class Memoriser(Method):
    """Perfect on its training patients, and noise on all others."""

    def _fit(self, cohort, target):
        self.seen_ = pd.Series(10 * outcome(cohort, "response").event, cohort.obs_names)

    def score_samples(self, cohort):
        assert "tmb" not in cohort.obs
        return self.seen_.reindex(cohort.obs_names, fill_value=0).to_numpy() + cohort.X[:, -1]


@pytest.fixture(scope="module")
def cohort():
    return ucb.datasets.simulate(600, 200)


@pytest.fixture(scope="module")
def planted(cohort):
    truth = cohort.obsm["planted"]
    scores = pd.DataFrame({"truth": truth["benefit"], "tmb-again": cohort.obs["tmb"]})
    memoriser = MethodSpec("memoriser", Memoriser(), "", Needs(all_genes=True))
    return added_value(cohort, [memoriser, "ridge", "risk8"], scores=scores, **QUICK)


def test_only_new_information_gains(planted):
    table = planted.table.set_index("method")
    assert (table.loc[["truth", "ridge"], "low"] > 0).all()
    assert (table.loc[["tmb-again", "memoriser"], "gain"].abs() < 0.02).all()
    assert table.loc["risk8", "status"] == "not-run"
    assert table["verdict"].to_dict() == {
        "truth": "adds",
        "ridge": "adds",
        "tmb-again": "in the baseline",
        "memoriser": "not shown to add",
        "risk8": "not run",
    }


@pytest.mark.parametrize(
    ("endpoint", "model"),
    [
        ("response", "glm(responder ~ ecog + log2(tmb + 1) + z, binomial, d)"),
        (
            "os",
            "coxph(Surv(os_months, os_event) ~ ecog + log2(tmb + 1) + z, d)",
        ),
    ],
)
def test_the_ratio_and_its_test_are_those_of_plain_r(endpoint, model):
    cohort = ucb.datasets.simulate(150, 20)
    score = cohort.obsm["planted"]["benefit"].rename("mine")
    baseline = "ecog,tmb"
    found = added_value(cohort, [], scores=score, baseline=baseline, endpoint=endpoint, **QUICK)
    d = cohort.obs[["responder", "os_months", "os_event", "ecog", "tmb"]].astype(float)
    row = found.table.set_index("method").loc["mine"]
    low, high = np.log(row["ratio_low"]), np.log(row["ratio_high"])
    code = f"""
        library(survival)
        d <- d[!is.na(d$tmb), ]
        d$z <- qnorm((rank(d$mine) - 0.5) / nrow(d))
        d$z <- d$z / sqrt(mean((d$z - mean(d$z))^2))
        fit <- {model}
        statistic <- drop1(fit, test = "Chisq")["z", "LRT"]
        at <- function(b) {{
          d$fixed <- b * d$z
          2 * (logLik(fit) - logLik(update(fit, . ~ . - z + offset(fixed), data = d)))[[1]]
        }}
        list(r = c(coef(fit)["z"], statistic, at({low}), at({high})))
    """
    coefficient, statistic, *at_limits = rscript(code, d=d.assign(mine=score))["r"].iloc[:, 0]
    events = outcome(cohort, endpoint).event[d["tmb"].notna()].sum()
    reference = t(events - 3)
    if endpoint == "os":
        statistic, *at_limits = (1 - 2 / events) * np.array([statistic, *at_limits])
    assert row["ratio_low"] < row["ratio"] == pytest.approx(np.exp(coefficient), rel=1e-4)
    assert at_limits == pytest.approx([reference.ppf(0.975) ** 2] * 2, rel=1e-3)
    assert row["p_value"] == pytest.approx(2 * reference.sf(np.sqrt(statistic)), rel=1e-4)


def test_more_fields_than_responders_give_no_verdict():
    cohort = ucb.datasets.simulate(24, 100)
    found = added_value(cohort, "ifny,clinical", **QUICK).table.set_index("method")
    assert found["verdict"].to_dict() == {"ifny": "too few patients", "clinical": "in the baseline"}


def test_a_method_gets_no_weight_for_fitting_its_own_training_patients(planted):
    weights = planted.comparison.features.set_index("feature")["mean_weight"]
    assert abs(weights["memoriser score"]) < 0.15 < weights["ridge score"]


def test_test_and_gain_are_on_the_patients_who_have_the_baseline(planted, cohort):
    row = planted.table.set_index("method").loc["truth"]
    models = planted.comparison.headline.set_index("method").loc[["baseline", "baseline+truth"]]
    assert [row["baseline"], row["estimate"]] == models["estimate"].tolist()
    assert {row["n"], *models["n"]} == {cohort.obs["tmb"].notna().sum()}
    assert "baseline" not in set(planted.comparison.ranking["method"])


def test_a_copy_of_tmb_cannot_fill_its_gaps(cohort):
    rng, gappy = np.random.default_rng(0), cohort.copy()
    z = rng.normal(size=600)
    gappy.obs = gappy.obs[["patient"]].assign(
        responder=rng.random(600) < expit(2 * z - 1),
        tmb=np.where(np.arange(600) % 2, 2 ** (4 + z), np.nan),
    )
    copy = pd.Series(z + 0.4 * rng.normal(size=600), gappy.obs_names)
    row = added_value(gappy, [], scores=copy, baseline="tmb", **QUICK).table.iloc[0]
    assert (row["verdict"], row["n"]) == ("not shown to add", 300)
    assert abs(row["gain"]) < 0.02


@pytest.mark.parametrize("endpoint", ["response", "os"])
def test_a_ratio_is_for_the_score_as_it_was_defined(cohort, endpoint):
    benefit = cohort.obsm["planted"]["benefit"]
    scores = pd.DataFrame({"good": benefit, "bad": -benefit})
    about = {"good": {"high_means": "response"}, "bad": {"high_means": "resistance"}}
    options = {"scores": scores, "about": about, "endpoint": endpoint}
    result = ucb.compare(cohort, "tge8", baseline="tmb", **options, **QUICK)
    table = result.added_value.set_index("method")
    assert set(table["verdict"]) == {"adds"}
    assert table.at["good", "ratio"] == pytest.approx(1 / table.at["bad", "ratio"])
    assert table.at["good", "ratio_low"] == pytest.approx(1 / table.at["bad", "ratio_high"])
    assert ((table.loc[["good", "tge8"], "ratio"] > 1) == (endpoint == "response")).all()
    if endpoint == "os":
        split = result.metrics.query("metric == 'hazard_ratio'").set_index("method")["estimate"]
        assert max(split["good"], split["tge8"]) < 1 < split["bad"]


def test_a_baseline_field_may_be_typed_in_any_case_unless_a_column_has_that_name(cohort):
    assert Baseline.of("TMB, PDL1,Ecog", cohort, "response").columns == ("tmb", "pdl1_ic", "ecog")
    own = cohort.copy()
    own.obs["TMB"] = np.linspace(0.5, 9, own.n_obs)
    assert Baseline.of("TMB", own, "response").columns == ("TMB",)


def test_any_columns_can_be_the_baseline_and_codes_are_asked_about():
    cohort = ucb.datasets.simulate(240, 20)
    rng = np.random.default_rng(0)
    site = rng.integers(1, 4, 240)
    cohort.obs = cohort.obs[["patient", "pdl1_ic"]].assign(
        site=site, responder=rng.random(240) < np.where(site == 2, 0.7, 0.15)
    )
    mine = pd.Series((site == 2) + rng.normal(0, 0.3, 240), cohort.obs_names)

    def verdict(**declared):
        ucb.tl.declare(cohort, **declared)
        found = added_value(cohort, [], scores=mine, baseline="pdl1, site", **QUICK)
        return found.table["verdict"].item(), found.table["gain"].item() > 0.05

    with pytest.raises(ucb.InputError, match=r"categorical=\['site'\]"):
        verdict()
    assert verdict(categorical="site") == ("not shown to add", False)
    assert verdict(continuous="site") == ("adds", True)
    for wrong, cause in (("responder", "cannot be in"), ("sit", "no column"), (3, "names no")):
        with pytest.raises(ucb.InputError, match=cause):
            added_value(cohort, [], scores=mine, baseline=wrong)


def test_a_clinical_field_that_few_patients_have_does_not_take_the_others_away():
    cohort = ucb.datasets.simulate(120, 20)
    cohort.obs["age"] = cohort.obs["age"].where(np.arange(120) < 30)
    result = ucb.compare(cohort, [], scores=cohort.obsm["planted"]["benefit"], **QUICK)
    assert "age" not in result.baseline.columns
    assert result.added_value["n"].item() == cohort.obs["tmb"].notna().sum()


@pytest.mark.parametrize("fault", leaks.FAULTS[1:])
@pytest.mark.parametrize("name", ["tge8", "random-genes"])
def test_a_stack_is_free_of(name, fault):
    spec = Baseline(("tmb", "ecog")).spec("baseline", get(name))
    assert not fault(leaks.Subject(lambda _: spec, leaks.small()))


@pytest.mark.parametrize("endpoint", ["response", "os"])
def test_a_derived_method_gets_the_same_difference_but_is_marked_and_not_tested(endpoint):
    cohort = ucb.datasets.simulate(90, 150)
    options = {"endpoint": endpoint, "repeats": 2, "folds": 2, "jobs": 1}
    plain = added_value(cohort, {"mine": "tge8"}, **options).table
    about = {"mine": {"derived_from": "simulated"}}
    derived = added_value(cohort, {"mine": "tge8"}, about=about, **options).table
    columns = ["baseline", "estimate", "gain", "low", "high", "ratio", "ratio_low"]
    np.testing.assert_allclose(derived[columns], plain[columns], equal_nan=False)
    assert derived["verdict"].item() == "derived here"
    assert derived["p_adjusted"].isna().all()


def test_z_scores_get_the_reduced_variant_and_a_cohort_without_tmb_another_baseline():
    cohort = ucb.datasets.simulate(90, 150)
    cohort.layers.clear()
    del cohort.obs["tmb"]
    set_info(cohort, replace(info(cohort), unit="zscore", scale="zscore"))
    with pytest.raises(ucb.InputError, match="baseline='clinical'"):
        added_value(cohort, "cyt")
    assert added_value(cohort, "cyt", baseline="clinical", **QUICK).table["ratio"].item() > 0
    found = added_value(cohort, "cyt", baseline=ucb.models.Clinical(["ecog"]), **QUICK)
    assert found.table[["method", "status"]].to_numpy().tolist() == [["cyt-z", "ok"]]


def test_the_command_writes_the_table_for_each_cohort(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in (0, 1):
        ucb.io.write_cohort(ucb.datasets.simulate(60, 100, seed=seed), f"{seed}.h5ad")
    arguments = "added-value 0.h5ad --validate 1.h5ad --methods ifny --repeats 1 --jobs 1 -o out"
    with pytest.raises(SystemExit, match="0"):
        main(arguments.split())
    table = pd.read_csv("out/added_value.tsv", sep="\t")
    assert table["cohort"].tolist() == ["simulated", "simulated-1"]
    assert f"{table['ratio'][1]:.2f}" in capsys.readouterr().out
