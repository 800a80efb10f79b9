from dataclasses import replace

import numpy as np
import pytest
from sklearn.feature_selection import f_regression
from sklearn.linear_model import LinearRegression
from sklearn.metrics import matthews_corrcoef
from sklearn.model_selection import cross_val_predict
from sklearn.tree import DecisionTreeRegressor

import uc_bridge as ucb
from tests.papers.running import offline
from uc_bridge.cohort import count_patients, info, numeric, set_info, values
from uc_bridge.papers.catalogue import papers
from uc_bridge.papers.omc import recipe as omc
from uc_bridge.papers.omc.recipe import Recipe
from uc_bridge.papers.recipe import Sheet

SHARED_PATIENTS = 6


def reproduce(cohorts, *only):
    return offline("omc", cohorts, only=only, quick=True, jobs=1, progress=False)


def sheet(result, analysis):
    return next(sheet for step, sheet in result.sheets if step.id == analysis)


def value(result, analysis, claim):
    return sheet(result, analysis).obtained[claim].as_published[0]


def graded(cohort):
    return cohort[cohort.obs["recist"].notna()]


@pytest.fixture(scope="module")
def cohorts():
    everyone = ucb.datasets.simulate(70, 60, effect=2)
    first, second = everyone[:40].copy(), everyone[40 - SHARED_PATIENTS :, ::-1].copy()
    set_info(second, replace(info(second), name="second"))
    return {"imvigor210": first, "snyder": second}


@pytest.fixture(scope="module")
def result(cohorts):
    return reproduce(cohorts, "patients", "independence", "biomarkers", "chosen_genes")


@pytest.fixture(scope="module")
def authors_model(cohorts):
    """The authors' search in plain scikit-learn: the kept genes, and the refitted tree."""
    train = graded(cohorts["imvigor210"])
    x, y = np.log2(values(train, "counts") + 1), numeric(train, "recist")
    order = np.argsort(-f_regression(x, y)[0])
    tree = DecisionTreeRegressor(random_state=58554051)
    mcc = [
        matthews_corrcoef(y <= 2, cross_val_predict(tree, x[:, order[:k]], y, cv=10) <= 2)
        for k in range(2, len(y) // 2 + 1)
    ]
    kept = order[: 2 + np.round(mcc, 3).argmax()]
    return list(train.var_names[kept]), tree.fit(x[:, kept], y)


def test_patients_are_counted_and_the_shared_ones_found(cohorts, result):
    responders = cohorts["snyder"].obs["recist"].isin(["CR", "PR"]).sum()
    assert value(result, "patients", "snyder_responders") == responders
    assert value(result, "independence", "patients") == SHARED_PATIENTS


def test_the_kept_genes_are_those_of_the_authors_search(result, authors_model):
    genes, tree = authors_model
    table = sheet(result, "chosen_genes").tables["Table 2, the kept genes"]
    assert list(table["Gene"]) == genes
    np.testing.assert_allclose(table["Importance"], tree.feature_importances_, atol=1e-9)


def test_the_tree_is_tested_on_log_counts_matched_by_gene(cohorts, result, authors_model):
    genes, tree = authors_model
    test = graded(cohorts["snyder"])
    calls = tree.predict(np.log2(values(test[:, genes], "counts") + 1)) <= 2
    runs = sheet(result, "biomarkers").tables["Figure 3, against single markers"]
    expected = matthews_corrcoef(numeric(test, "recist") <= 2, calls)
    assert runs["MCC"].iloc[0] == pytest.approx(expected)


def test_only_the_leak_free_value_leaves_out_the_shared_patients(cohorts, result):
    test = graded(cohorts["snyder"])

    def mcc(train):
        train = graded(train)
        line = LinearRegression().fit(numeric(train, "pdl1_ic")[:, None], numeric(train, "recist"))
        calls = line.predict(numeric(test, "pdl1_ic")[:, None]) <= 2
        return matthews_corrcoef(numeric(test, "recist") <= 2, calls)

    found, train = sheet(result, "biomarkers").obtained["pdl1_ic"], cohorts["imvigor210"]
    assert found.as_published[0] == pytest.approx(mcc(train))
    assert found.leak_free[0] == pytest.approx(mcc(train[:-SHARED_PATIENTS]))


@pytest.mark.parametrize(("given", "absent"), [("imvigor210", "snyder"), ("snyder", "imvigor210")])
def test_an_analysis_of_both_cohorts_names_the_absent_one(cohorts, given, absent):
    both = ("independence", "biomarkers", "clusters", "merged_cohorts", "easier", "added_scores")
    claims = reproduce({given: cohorts[given]}, *both).claims
    assert set(claims["verdict"]) == {"not-run"}
    assert claims["note"].str.contains(f"'{absent}': 'FILE'").all()


@pytest.mark.parametrize(("shared", "verdict"), [(SHARED_PATIENTS, "differs"), (0, "approximate")])
def test_patients_in_parts_of_both_cohorts_refute_their_independence(cohorts, shared, verdict):
    parts = cohorts | {"snyder": cohorts["snyder"][SHARED_PATIENTS - shared :]}
    parts = {role: cohort.copy() for role, cohort in parts.items()}
    for role, cohort in parts.items():
        set_info(cohort, replace(info(cohort), name=role))
        cohort.obs["public_cohort"] = role
    claim = reproduce(parts, "independence").claims.iloc[0]
    assert (claim["as_published"], claim["verdict"]) == (shared, verdict)


def test_patients_that_stand_ins_share_refute_nothing(result):
    assert result.claims.query("analysis == 'independence'")["verdict"].iloc[0] == "approximate"


def test_without_shared_patients_nothing_leaks_into_the_validation_cohort(cohorts):
    apart = cohorts | {"snyder": cohorts["snyder"][SHARED_PATIENTS:].copy()}
    claims = reproduce(apart, "biomarkers").claims
    assert claims["as_published"].nunique() > 1
    assert claims["leak_free"].tolist() == claims["as_published"].tolist()


def test_on_the_merged_cohorts_only_the_folds_of_shared_patients_change(cohorts, monkeypatch):
    monkeypatch.setattr(Recipe, "amount", lambda *_, **__: 3)
    monkeypatch.setattr(omc, "BEST", {"cart": omc.GENES})
    recipe = Recipe(papers()["omc"], cohorts, quick=True, seed=0, jobs=1)
    found = Sheet({})
    recipe.merged_cohorts(found)
    assert count_patients(recipe.stacked) - count_patients(recipe.grouped) == SHARED_PATIENTS
    np.testing.assert_array_equal(recipe.stacked.X, recipe.grouped.X)
    predictions = ucb.compare(
        recipe.grouped, {"model": ucb.models.OMC("cart")}, folds=3, repeats=3, jobs=1
    ).predictions.dropna(subset="outcome")
    # The paper's statistic: the best run, with each cut at the middle of its range.
    runs = [
        matthews_corrcoef(run["outcome"], run["score"] >= run["score"].agg(["min", "max"]).mean())
        for _, run in predictions.groupby("repeat")
    ]
    assert max(runs) > np.mean(runs)
    assert found.obtained["cart"].leak_free[0] == pytest.approx(max(runs))
    assert "kept in one fold even as published" in found.obtained["cart"].departures[0]


def test_without_the_leak_no_held_out_outcome_reaches_the_kept_genes_of_figure_5(cohorts):
    def kept(leak_free, held_out_recist):
        recipe = Recipe(papers()["omc"], cohorts, quick=True, seed=0, jobs=1)
        recipe.runs, recipe.outer_folds = 1, 2
        folds = recipe._folds(leak_free)[0]
        recipe.stacked.obs.loc[folds == 0, "recist"] = np.resize(held_out_recist, sum(folds == 0))
        patients = recipe.merged.obs["patient"].to_numpy()
        is_divided = bool(set(patients[folds == 0]) & set(patients[folds == 1]))
        assert is_divided != leak_free
        return recipe._kept("cart", leak_free)[0, 0]

    assert np.array_equal(kept(True, ["CR", "PD"]), kept(True, ["PD", "CR"]))
    assert not np.array_equal(kept(False, ["CR", "PD"]), kept(False, ["PD", "CR"]))


def test_no_shared_patients_is_our_reading_and_not_the_papers_number(result):
    assert "in the paper: Shared patients: 0 (our reading)" in result.summary()


def test_a_cut_shortens_that_learner_alone(cohorts):
    recipe = Recipe(papers()["omc"], cohorts, quick=False, seed=0, jobs=1, cut=["xgb"])
    assert [recipe.method(name).max_k for name in ("xgb", "lgbm")] == [10, None]
    assert list(recipe.cuts.values()) == ["Largest k for XGBoost: 10, not half the patients"]
    assert [bool(recipe.model_departures(name)) for name in ("xgb", "lgbm")] == [True, False]
