from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import t

import uc_bridge as ucb
from tests.models import test_no_leaks as leaks
from tests.rscript import rscript
from uc_bridge.api.adding_value import added_value
from uc_bridge.cli import main
from uc_bridge.cohort import info, outcome, set_info
from uc_bridge.evaluate.gains import gains
from uc_bridge.evaluate.stacking import stacked_spec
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
    cohort = cohort[cohort.obs["tmb"].notna()].copy()
    score = cohort.obsm["planted"]["benefit"].rename("mine")
    baseline = ucb.models.Clinical(["ecog", "tmb"])
    found = added_value(cohort, [], scores=score, baseline=baseline, endpoint=endpoint, **QUICK)
    d = cohort.obs[["responder", "os_months", "os_event", "ecog", "tmb"]].astype(float)
    row = found.table.set_index("method").loc["mine"]
    low, high = np.log(row["ratio_low"]), np.log(row["ratio_high"])
    code = f"""
        library(survival)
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
    reference = t(outcome(cohort, endpoint).event.sum() - 3)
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


def test_it_is_the_paired_difference_of_compare_on_the_same_patients(planted, cohort):
    row = planted.table.set_index("method").loc["tmb-again"]
    pairs = planted.comparison.differences.set_index(["method_a", "method_b"])
    pair = pairs.loc["tmb-clinical", "tmb-clinical+tmb-again"]
    assert [row["gain"], row["low"]] == [-pair["difference"], -pair["high"]]
    assert row["n"] == cohort.obs["tmb"].notna().sum()


@pytest.mark.parametrize("fault", leaks.FAULTS[1:])
@pytest.mark.parametrize("name", ["tge8", "random-genes"])
def test_a_stack_is_free_of(name, fault):
    spec = stacked_spec(get("tmb-clinical"), get(name))
    assert not fault(leaks.Subject(lambda _: spec, leaks.small()))


@pytest.mark.parametrize("endpoint", ["response", "os"])
def test_a_derived_method_gets_the_same_difference_but_is_marked_and_not_tested(endpoint):
    cohort = ucb.datasets.simulate(90, 150)
    options = {"endpoint": endpoint, "repeats": 2, "folds": 2, "jobs": 1}
    methods = "tmb-clinical,tge8,integrated"
    plain = gains(ucb.compare(cohort, methods, **options))
    set_info(cohort, replace(info(cohort), name="IMvigor210"))
    derived = gains(ucb.compare(cohort, methods, **options))
    columns = ["baseline", "estimate", "gain", "low", "high"]
    np.testing.assert_allclose(derived[columns], plain[columns], equal_nan=False)
    assert derived["derived_here"].all()
    tested = added_value(cohort, "tge8", **options).table.iloc[0]
    assert (tested["verdict"], tested["ratio"] > 0) == ("derived here", True)
    assert np.isnan(tested["p_adjusted"])


def test_z_scores_get_the_reduced_variant_and_a_cohort_without_tmb_another_baseline():
    cohort = ucb.datasets.simulate(90, 150)
    cohort.layers.clear()
    del cohort.obs["tmb"]
    set_info(cohort, replace(info(cohort), unit="zscore", scale="zscore"))
    with pytest.raises(ucb.InputError, match="--baseline clinical"):
        added_value(cohort, "cyt")
    with pytest.raises(ucb.InputError, match="The baseline is"):
        added_value(cohort, "cyt", baseline="ridge")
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
    assert f"{table['gain'][1]:+.2f}" in capsys.readouterr().out
