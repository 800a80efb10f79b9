from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import uc_bridge as ucb
from tests.saved.cohorts import recorded
from uc_bridge.cohort import outcome

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

COHORT = ucb.datasets.simulate(90, 120, effect=2)
COHORT.obs.loc[COHORT.obs_names[::9], ["responder", "recist"]] = np.nan
RESPONDER = pd.Series(outcome(COHORT, "response").event, COHORT.obs_names).dropna()
TPM = COHORT.to_df("tpm")
LOG = np.log2(TPM + 1)
Z = (LOG - LOG.mean()) / LOG.std()
WEIGHTS = {"CXCL9": 1.2, "CD8A": 0.1, "TGFB1": -0.8}
SUM = Z[list(WEIGHTS)] @ pd.Series(WEIGHTS)
SIDES = {"up": ["CXCL9", "CD8A"], "down": ["TGFB1"]}
DIFFERENCE = Z[SIDES["up"]].mean(axis=1) - Z["TGFB1"]
DIRECTIONS = {"CXCL9": "up", "CD8A": "up", "TGFB1": "down"}
QUICK = {"repeats": 1, "folds": 3, "jobs": 1}

FORMS = {
    "weights": (WEIGHTS, SUM),
    "series": (pd.Series(WEIGHTS), SUM),
    "table": (pd.DataFrame({"gene": list(WEIGHTS), "weight": list(WEIGHTS.values())}), SUM),
    "indexed": (pd.Series(WEIGHTS).to_frame("coef"), SUM),
    "sides": (SIDES, DIFFERENCE),
    "directions": (pd.Series(DIRECTIONS), DIFFERENCE),
    "down alone": ({"down": ["TGFB1"]}, -Z["TGFB1"]),
    "list": (["CXCL9", "CD8A"], Z[["CXCL9", "CD8A"]].mean(axis=1)),
    "log2-tpm": ({**WEIGHTS, "unit": "log2-tpm"}, LOG[list(WEIGHTS)] @ pd.Series(WEIGHTS)),
    "tpm": ({"weights": WEIGHTS, "unit": "tpm"}, TPM[list(WEIGHTS)] @ pd.Series(WEIGHTS)),
    "log2": ({**WEIGHTS, "unit": "log2"}, COHORT.to_df()[list(WEIGHTS)] @ pd.Series(WEIGHTS)),
}


def auc(scores):
    return roc_auc_score(RESPONDER, scores[RESPONDER.index])


def row(methods, cohort=COHORT, **options):
    return ucb.compare(cohort, methods, **QUICK | options).headline.iloc[0]


@pytest.mark.parametrize(("form", "by_hand"), FORMS.values(), ids=FORMS)
def test_each_form_is_the_score_computed_by_hand(form, by_hand, tmp_path):
    scored = COHORT.copy()
    ucb.tl.score_signatures(scored, {"mine": form})
    np.testing.assert_allclose(scored.obsm["signatures"]["mine"], by_hand)
    found = row({"mine": form})
    assert (found["method"], found["estimate"]) == ("mine", pytest.approx(auc(by_hand)))
    assert found["transductive"] == (not isinstance(form, dict) or "unit" not in form)
    judged = COHORT[RESPONDER.index].copy()
    ucb.tl.score_signatures(judged, {"mine": form})
    ucb.train(judged, {"mine": form}, repeats=0, output=tmp_path / "model")
    saved = ucb.predict(judged, tmp_path / "model")["score"]
    np.testing.assert_allclose(saved, judged.obsm["signatures"]["mine"])


@pytest.mark.parametrize("form", [WEIGHTS, SIDES, pd.Series(WEIGHTS)], ids=str)
def test_a_signature_needs_no_name(form):
    assert row(form)["method"] == ucb.train(COHORT, form, repeats=0).name == "signature"


@pytest.mark.parametrize("method", [{"mine": ["CXCL9", "CD8A", "GZMB"]}, "tge8", "davoli-is"])
def test_a_gene_lists_auc_does_not_depend_on_the_seed(method):
    first, second = (row(method, seed=seed, folds=3 + seed) for seed in (0, 1))
    assert (
        first[["estimate", "low", "high"]].tolist() == second[["estimate", "low", "high"]].tolist()
    )


def test_coverage_counts_absolute_weight():
    light = {**WEIGHTS, "ABSENT1": 0.1, "ABSENT2": -0.1, "ABSENT3": 0.1}
    assert row({"mine": light})["estimate"] == pytest.approx(auc(SUM))
    heavy = {**dict.fromkeys(COHORT.var_names[:9], 0.1), "ABSENT": -0.9}
    assert "80% of the weight of its 10 genes, and has 50.0%" in row({"mine": heavy})["note"]


def test_a_patient_and_a_saved_model_count_weight_too():
    model, gappy = ucb.train(COHORT, WEIGHTS, repeats=0), COHORT[:3].copy()
    for sample, gene in enumerate(["CD8A", "CXCL9"]):
        at = gappy.var_names.get_loc(gene)
        gappy.X[sample, at] = gappy.layers["tpm"][sample, at] = np.nan
    table = ucb.predict(gappy, model)
    np.testing.assert_allclose(table["coverage"], [2 / 2.1, 0.9 / 2.1, 1])
    assert table["score"].isna().tolist() == [False, True, False]


def test_weights_for_a_unit_do_not_run_on_another():
    found = row({"mine": {**WEIGHTS, "unit": "log2-tpm"}}, recorded(COHORT))
    assert found["status"] == "not-run"
    assert "needs log2-tpm values" in found["note"]


def test_high_can_mean_resistance():
    turned = pytest.approx(1 - auc(SUM))
    assert row({"mine": {**WEIGHTS, "high_means": "resistance"}})["estimate"] == turned
    about = {"mine": {"high_means": "resistance"}}
    assert row({"mine": WEIGHTS}, about=about)["estimate"] == turned
    assert row([], scores=SUM.rename("mine"), about=about)["estimate"] == turned
    # Resistance goes with risk, which is how scores are read for survival.
    risks = [row([], scores=SUM.rename("mine"), endpoint="os", about=a) for a in (about, None)]
    assert risks[0]["estimate"] == risks[1]["estimate"]


@pytest.mark.parametrize("name", ["tmb", "user-tmb"])
def test_what_is_said_of_a_column_leaves_its_built_in_namesake_alone(name):
    options = {"scores": COHORT.obs[["tmb"]], "about": {name: {"high_means": "resistance"}}}
    built_in, own = ucb.compare(COHORT, "tmb", **options, **QUICK).headline["estimate"]
    assert own == pytest.approx(1 - built_in)


def test_a_signature_is_not_ranked_on_the_cohort_that_it_came_from():
    methods = {
        "a": {**WEIGHTS, "derived_from": "Simulated"},
        "b": {**SIDES, "derived_from": "other"},
    }
    about = {"c": {"derived_from": "simulated"}}
    result = ucb.compare(COHORT, methods, scores=SUM.rename("c"), about=about, **QUICK)
    assert result.headline["derived_here"].tolist() == [True, False, True]
    assert result.ranking["method"].tolist() == ["b"]


def test_added_value_takes_weights():
    scores, about = -SUM.rename("mine"), {"mine": {"high_means": "resistance"}}
    as_scores = ucb.added_value(COHORT, [], scores=scores, about=about, **QUICK).table
    as_weights = ucb.added_value(COHORT, {"mine": WEIGHTS}, **QUICK).table
    assert as_weights["gain"].item() == pytest.approx(as_scores["gain"].item(), abs=0.02)


def test_the_command_line_takes_a_file_and_what_is_said_of_it(tmp_path, cli):
    COHORT.write_h5ad(tmp_path / "c.h5ad")
    pd.Series(WEIGHTS, name="weight").rename_axis("gene").to_csv(tmp_path / "mine.csv")
    said = [
        "--resistance",
        "mine",
        "--derived-from",
        "mine=simulated",
        "--weights-unit",
        "mine=tpm",
    ]
    options = ["--methods", tmp_path / "mine.csv", "--repeats", 1, "--jobs", 1, *said]
    cli("compare", tmp_path / "c.h5ad", *options, "-o", tmp_path / "out")
    found = pd.read_csv(tmp_path / "out" / "metrics.tsv", sep="\t").iloc[0]
    assert found["estimate"] == pytest.approx(1 - auc(FORMS["tpm"][1]), abs=1e-4)
    assert found["derived_here"]


@pytest.mark.parametrize(
    ("methods", "about", "message"),
    [
        ({"a": {"up": ["CD8A"], "down": ["CD8A"]}}, None, "'CD8A' twice"),
        ({"a": {"up": ["CD8A"], "dwn": ["TGFB1"]}}, None, "mixes forms"),
        ({"a": {"CD8A": np.nan}}, None, "no finite weight for 'CD8A'"),
        ({"a": {"CD8A": 0}}, None, "other than 0"),
        ({"a": {**WEIGHTS, "unit": "rpkm"}}, None, "Choose zscore, log2"),
        ({"a": {**SIDES, "unit": "tpm"}}, None, "takes no unit"),
        ({"a": {**SIDES, "high_means": "bad"}}, None, "'response' or 'resistance'"),
        ({"a": pd.Series([1.2, -0.8])}, None, "by gene"),
        ({"a": WEIGHTS}, {"b": {"high_means": "resistance"}}, "said about 'b'"),
        ("tmb", {"tmb": {"high_means": "resistance"}}, "Yours are: none"),
        ({"a": "tmb"}, {"a": {"high_means": "resistance"}}, "its own direction"),
    ],
)
def test_refusals(methods, about, message):
    with pytest.raises(ucb.InputError, match=message):
        ucb.compare(COHORT, methods, about=about)


def test_a_cox_models_weights_mean_risk(tmp_path):
    cohort = ucb.datasets.simulate(80, 200, effect=2)
    (tmp_path / "cox.csv").write_text("gene,coef,HR\nCXCL9,-1.2,0.30\nTGFB1,0.8,2.23\n")
    (tmp_path / "ratios.csv").write_text("Gene,HR\nCXCL9,0.30\nTGFB1,2.23\n")
    methods = {"cox": tmp_path / "cox.csv", "turned": {"CXCL9": 1.2, "TGFB1": -0.8}}
    found = ucb.compare(cohort, methods, endpoint="os", repeats=1, jobs=1).headline["estimate"]
    assert 0.5 < found.iloc[0] == pytest.approx(found.iloc[1])
    with pytest.raises(ucb.InputError, match="natural logarithms, named 'logHR'"):
        ucb.compare(cohort, tmp_path / "ratios.csv")


def test_sides_in_any_spelling_are_one_signature_and_a_gene_is_one_under_any_name():
    cohort = ucb.datasets.simulate(30, 200)
    usual, spelt = cohort.copy(), cohort.copy()
    ucb.tl.score_signatures(usual, {"up": ["CXCL9"], "down": ["TGFB1"]})
    ucb.tl.score_signatures(spelt, {"Up": ["CXCL9"], "DN": ["TGFB1"]})
    pd.testing.assert_frame_equal(usual.obsm["signatures"], spelt.obsm["signatures"])
    with pytest.raises(ucb.InputError, match="'PDL1' twice, also as 'CD274'"):
        ucb.tl.score_signatures(cohort, {"CD274": 0.5, "PDL1": -0.5})


@pytest.mark.parametrize(("origin", "expected"), [("trial", 1), ("a.h5ad", 1), ("trail", 0)])
def test_an_origin_is_one_cohorts_name_or_file(tmp_path, origin, expected):
    for seed, (file, name) in enumerate({"a": "trial", "b": "trial2"}.items()):
        cohort = ucb.datasets.simulate(40, 40, seed=seed)
        ucb.cohort.set_info(cohort, replace(ucb.cohort.info(cohort), name=name))
        ucb.io.write_cohort(cohort, tmp_path / f"{file}.h5ad")
    mine = {"mine": {"CXCL9": 1.0, "derived_from": origin}}
    result = ucb.compare(tmp_path / "a.h5ad", mine, validate=tmp_path / "b.h5ad", repeats=1, jobs=1)
    assert result.headline["derived_here"].tolist() == [expected, False]
    assert ("none of these cohorts" in str(result)) != expected


def test_an_origin_is_found_where_it_is_left_out_of_a_merge():
    parts = {name: ucb.datasets.simulate(40, 40, seed=seed) for seed, name in enumerate("ab")}
    mine = {"mine": {"CXCL9": 1.0, "derived_from": "a"}}
    result = ucb.compare(ucb.merge(parts), mine, leave_out="cohort", repeats=1, jobs=1)
    left_out = result.headline.query("protocol == 'external'")
    assert left_out["derived_here"].tolist() == [True, False]
