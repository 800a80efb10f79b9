import numpy as np
import pandas as pd
import pytest
from lifelines.statistics import logrank_test
from scipy import stats
from sklearn.metrics import roc_auc_score

import uc_bridge as ucb
from tests.papers.running import offline
from uc_bridge.papers.catalogue import papers
from uc_bridge.papers.logitda.recipe import (
    Comparator,
    Recipe,
    _responders_rank_higher,
    logitda,
    refit_in_folds,
)
from uc_bridge.papers.recipe import HeldOut, Sheet, auc_difference, model_measures, scores_of

WEIGHTS = ucb.models.LogitDA49.weights()
RULES = ["NCOA3", "HSP90AA1", "EZH2", "PDCD1", "CD69"]
CELLS = ["Plasma_cells", "Macrophages_M1"]


def simulated(patients, seed):
    cohort = ucb.datasets.simulate(patients, 120, seed=seed)
    cohort = cohort[cohort.obs["responder"].notna().to_numpy(), :54].copy()
    cohort.var_names = [*WEIGHTS.index, *RULES]
    cohort.obs_names = cohort.obs["patient"] = [f"s{seed}-{n}" for n in range(cohort.n_obs)]
    # Whatever their weights, the first six genes fall in responders and the rest rise.
    cohort.X = 6 + np.outer(responder(cohort), np.where(np.arange(54) < 6, -1, 1))
    cohort.X = cohort.X + np.random.default_rng([seed, 1]).normal(size=cohort.shape)
    del cohort.layers["counts"]
    cohort.layers["tpm"] = 2.0**cohort.X
    noise = np.random.default_rng(seed).random((cohort.n_obs, 2))
    planted = noise + np.outer(responder(cohort), [0.3, -0.5])
    cohort.obsm["cell_fractions"] = pd.DataFrame(planted, cohort.obs_names, CELLS)
    return cohort


def responder(cohort):
    return cohort.obs["responder"].astype(bool)


def levels(cohort):
    return np.log2(cohort.to_df("tpm").astype(float) + 1)


def row(result, start):
    (found,) = result.claims[result.claims["claim"].str.startswith(start)].itertuples()
    return found


@pytest.fixture(scope="module")
def train():
    return simulated(90, 1)


@pytest.fixture(scope="module")
def other():
    return simulated(50, 2)


@pytest.fixture(scope="module")
def result(train, other, tmp_path_factory):
    sets = tmp_path_factory.mktemp("sets") / "sets.gmt"
    down = WEIGHTS.index[:6]
    sets.write_text("\t".join(["REACTOME_CELL_CYCLE", "made up", *down, *RULES[:2]]) + "\n")
    only = ["patients", "prognosis", "pathways", "cell_types", "other_cohorts", "recent_signatures"]
    cohorts = {"imvigor210": train, "gse176307": other}
    return offline("logitda", cohorts, only=only, gene_sets=[sets], jobs=1, progress=False)


def test_the_test_cohort_is_named_as_controlled_access(train):
    only = ["selection", "signatures_tested", "combined_tested"]
    claims = offline("logitda", {"imvigor210": train}, only=only, progress=False).claims
    assert set(claims["reason"]) == {"controlled-access"}
    assert claims["note"].str.contains("controlled-access.*PCD4989g").all()


def test_patients_are_counted(result, train):
    found = row(result, "Responders (IMvigor210")
    assert (found.as_published, found.verdict) == (responder(train).sum(), "approximate")


def test_survival_tests_put_the_median_in_the_high_group(result, train):
    time, event = (train.obs[name].astype(float) for name in ("os_months", "os_event"))
    high = levels(train)[WEIGHTS.index].apply(lambda level: level >= level.median())
    p = [logrank_test(time[h], time[~h], event[h], event[~h]).p_value for _, h in high.items()]
    expected = pd.Series(stats.false_discovery_control(p), WEIGHTS.index)
    assert row(result, "RFC4, adjusted").as_published == pytest.approx(expected["RFC4"])


def test_a_pathway_is_found_under_its_own_name(result):
    found = row(result, "Down genes, cell cycle")
    assert found.as_published == pytest.approx(stats.hypergeom.sf(5, 54, 8, 6))
    assert "paper's term" not in found.note
    assert row(result, "KEGG HTLV-1").verdict == "not-run"


def test_a_cell_type_that_is_lower_in_responders_does_not_agree(result, train):
    plasma, yes = train.obsm["cell_fractions"]["Plasma_cells"], responder(train)
    expected = stats.ttest_ind(plasma[yes], plasma[~yes], equal_var=False).pvalue
    assert row(result, "Plasma cells").as_published == pytest.approx(expected)
    assert row(result, "M1 macrophages").as_published > 0.95


def test_responders_must_have_the_higher_scores():
    groups, score = pd.Series(["CR/PR", "CR/PR", "SD", "PD"]), pd.Series([2, 3, 4, 1])
    assert _responders_rank_higher(score, groups, {"CR/PR", "PD"})
    assert not _responders_rank_higher(score, groups, {"CR/PR", "SD"})
    assert _responders_rank_higher(-score, groups, {"SD", "PD"})


def test_the_published_weights_score_another_cohort(result, other):
    x = levels(other)[WEIGHTS.index]
    call = ((x - x.mean()) / x.std()) @ WEIGHTS - 0.3594661345 > 0
    found = row(result, "Accuracy of the published model (GSE176307")
    assert found.as_published == pytest.approx((call == responder(other)).mean())
    assert found.low < found.leak_free < found.high
    assert found.baseline == pytest.approx(1 - responder(other).mean())
    assert found.auc == pytest.approx(roc_auc_score(responder(other), (x / x.std()) @ WEIGHTS))


def test_a_rule_on_medians(result, train):
    high = levels(train) > levels(train).median()
    right = (high["PDCD1"] & high["CD69"]) == responder(train)
    assert row(result, "PDCD1 and CD69").as_published == pytest.approx(right.mean())


def test_both_ways_to_the_test_cohort_s_measures_agree(train, other):
    methods = {
        "few": ucb.models.SignatureRidge(RULES, penalties=[0.1]),
        "many": ucb.models.SignatureRidge("logitda49", penalties=[0.1]),
    }
    compared = ucb.compare(train, methods, validate=other, repeats=1, folds=2, jobs=1)
    held_out, aucs = HeldOut(compared, external=True), {}
    for name, method in methods.items():
        found = model_measures(method.fit(train, other), other)
        aucs[name] = roc_auc_score(responder(other), method.score_samples(other))
        assert found["fp"][0] == pytest.approx((method.predict(other) & ~responder(other)).sum())
        for measure, value in found.items():
            assert held_out.measure(name, measure)["estimate"] == pytest.approx(value[0])
    for first, second in (("few", "many"), ("many", "few")):
        scores = (scores_of(methods[name], other) for name in (first, second))
        gain, low, high = auc_difference(other, *scores)
        assert low < gain < high
        assert gain == pytest.approx(aucs[first] - aucs[second])


def test_a_model_with_nothing_to_choose_has_the_same_value_without_the_leak(train):
    method = ucb.models.SignatureRidge(RULES[:1], penalties=[0.1])
    published = ucb.models.logitda_as_published(train, method, repeats=2, jobs=1)
    refitted = refit_in_folds(train, [method], None, repeats=2, seed=0, jobs=1)
    assert refitted.repeats["auc"].tolist() == pytest.approx(published.repeats["auc"].tolist())


def test_the_leak_free_value_adapts_to_no_cohort_that_the_papers_does_not(train):
    found = refit_in_folds(train, [logitda()], None, repeats=1, seed=0, jobs=1)
    assert all(model.genes_ and model.alpha_ == 0 for model in found.models)


def test_in_the_test_cohort_only_training_patients_can_leak(train, other):
    rows = [Comparator("ours", "LogitDA", genes49=list(WEIGHTS.index))]
    recipe = Recipe(papers()["logitda"], {"imvigor210": train, "validation": other}, True, 0, 1)
    recipe._test_externally(sheet := Sheet({}), rows, "Table 1")
    assert all(found.leak_free == found.as_published for found in sheet.obtained.values())
    recipe.seen = other.obs_names[:10]
    recipe._test_externally(sheet := Sheet({}), rows, "Table 1")
    counts = [sheet.obtained[f"ours_{cell}"].leak_free[0] for cell in ("tp", "tn", "fp", "fn")]
    assert sum(counts) == pytest.approx(other.n_obs - 10)


def test_a_gene_goes_down_by_its_expression_and_not_by_its_weight(result):
    assert [row(result, side).as_published for side in ("Up-regulated", "Down-regulated")] == [
        43,
        6,
    ]


def test_the_published_model_is_not_run_on_27_of_its_genes(train, other):
    cohorts = {"imvigor210": train[:, :27].copy(), "gse176307": other[:, :27].copy()}
    only = ["combined", "pathways", "recist", "other_cohorts"]
    result = offline("logitda", cohorts, only=only, jobs=1, progress=False)
    assert result.claims.query("verdict != 'not-run'")["claim"].tolist() == [
        "Patients (GSE176307; Discussion)"
    ]
    found = row(result, "Accuracy of the published model (GSE176307")
    assert "27 of the 49 genes" in found.note
    assert found.baseline == pytest.approx(1 - responder(other).mean())


def test_shuffles_that_select_nothing_get_no_figure(train, monkeypatch):
    monkeypatch.setattr(Recipe, "amount", lambda *_, **__: 2)
    cohort = train[:, :10].copy()
    result = offline("logitda", {"imvigor210": cohort}, only=["optimism"], jobs=1)
    sheet = result.sheets[0][1]
    assert "In 2 of 2 shuffles the protocol selects nothing." in sheet.blocks[0].text
    assert sheet.tables["Optimism of LogitDA"]["as_published"].notna().tolist() == [1, 0, 0]


def test_tmb_alone_takes_every_patient_of_the_clinical_table(train):
    cohorts = {"imvigor210": train[:40, :5].copy(), "clinical": train[:, :0].copy()}
    result = offline("logitda", cohorts, only=["tmb"], quick=True, jobs=1)
    assert f"of the {train.n_obs} patients have a TMB" in row(result, "TMB, leave").note
    # Five folds are another statistic than leaving one out, so they are no leak-free value of it.
    assert np.isnan(row(result, "TMB, leave").leak_free)


def test_gse91061_before_treatment(shared):
    folder = shared / "data" / "riaz2017"
    cohort = ucb.io.read_cohort(
        folder / "counts.csv.gz", clinical=folder / "clinical.tsv", name="GSE91061"
    )
    result = offline("logitda", {"gse91061": cohort}, only=["other_cohorts"])
    assert row(result, "Patients with a response (GSE91061").verdict == "reproduced"
    found = row(result, "Accuracy of the published model (GSE91061")
    assert (found.as_published, found.baseline) == pytest.approx((32 / 49, 39 / 49))
