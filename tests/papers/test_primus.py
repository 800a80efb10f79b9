import numpy as np
import pandas as pd
import pytest
from lifelines.statistics import logrank_test
from scipy.stats import kruskal
from sklearn.metrics import f1_score

import uc_bridge as ucb
from tests.models.primus.cohorts import CYTOTOXIC, LEUKOCYTE, immune_cohort
from tests.papers.running import offline
from uc_bridge.papers.catalogue import analyses, papers
from uc_bridge.papers.primus.recipe import Recipe

ISOTYPES = ["IGHG1", "IGHA1", "IGHA2"]


def tpm(cohort):
    return cohort.to_df("tpm")


def ratio(cohort):
    return tpm(cohort)["IGHG1"] / tpm(cohort)[["IGHA1", "IGHA2"]].sum(axis=1)


def planted(n=120, seed=0):
    """High IgG1/IgA lengthens survival, and high clonality shortens it."""
    cohort, rng = immune_cohort(n, seed), np.random.default_rng(seed)
    clones = rng.uniform(size=n)
    cohort.obs["os_months"] = rng.exponential(20 * ratio(cohort) ** 2 * np.exp(-4 * clones))
    cohort.obs["os_event"] = rng.binomial(1, 0.8, n)
    cohort.obs["igh_clonality"] = np.where(np.arange(n) < 10, np.nan, clones)
    cohort.obs["mRNA subtype"] = np.resize(["Basal-squamous", "Luminal_infiltrated"], n)
    cohort.obs["Immune.phenotype"] = np.resize(["desert", "desert", "excluded", "inflamed"], n)
    cohort.obs["pdl1_ic"] = rng.integers(0, 3, n)
    return cohort


def run(only, **cohorts):
    result = offline("primus", cohorts, only=only, quick=True, jobs=1, progress=False)
    ids = [f"{a.id}.{c.id}" for a in analyses("primus") if a.id in only for c in a.claims]
    return result.claims.set_axis(ids)


def log_rank(cohort, values):
    values = values.dropna()
    high, low = (cohort.obs.loc[values.index[(values > values.median()) == s]] for s in (1, 0))
    times, events = ([high[c], low[c]] for c in ("os_months", "os_event"))
    return logrank_test(*times, *events).p_value


@pytest.fixture(autouse=True)
def _small_forests(monkeypatch):
    monkeypatch.setattr("uc_bridge.models.primus.N_TREES", 4)
    monkeypatch.setattr("uc_bridge.models.primus.MIN_LEAVES", (10,))
    monkeypatch.setattr("uc_bridge.models.primus.SVM_COSTS", (1.0,))


@pytest.fixture(scope="module")
def cohort():
    return planted()


def test_markers_are_tested_within_the_subtype(cohort):
    got = run(["tcga_patients", "tcga_isotypes", "tcga_clonality"], tcga=cohort)["as_published"]
    basal, clones = cohort.obs_names[::2], cohort.obs["igh_clonality"]
    assert got["tcga_patients.basal_squamous"] == 60
    assert got["tcga_clonality.patients"] == 110
    assert got["tcga_clonality.basal_patients"] == 55
    expected = log_rank(cohort, ratio(cohort)[basal])
    assert got["tcga_isotypes.basal_squamous"] == pytest.approx(expected)
    assert got["tcga_clonality.all"] == pytest.approx(log_rank(cohort, clones))
    assert got["tcga_clonality.basal"] == pytest.approx(log_rank(cohort, clones[basal]))


def test_without_tcgas_subtypes_the_consensus_class_stands_in(cohort, monkeypatch):
    bare = cohort.copy()
    del bare.obs["mRNA subtype"]
    classes = pd.DataFrame({"class": np.resize(["Ba/Sq", "LumP", "LumU"], 120)}, bare.obs_names)
    monkeypatch.setattr(ucb.tl, "consensus_subtypes", lambda *_, **__: classes)
    rows = run(["tcga_isotypes"], tcga=bare)
    row = rows.loc["tcga_isotypes.basal_squamous"]
    assert row["as_published"] == pytest.approx(log_rank(bare, ratio(bare)[::3]))
    assert "Ba/Sq stands in" in row["note"]
    assert rows.loc["tcga_isotypes.luminal_infiltrated", "reason"] == "public-download"


def test_an_effect_in_the_other_direction_does_not_confirm_a_claim(cohort):
    turned = cohort.copy()
    turned.obs["os_months"] = 1 / turned.obs["os_months"]
    two_sided = log_rank(turned, ratio(turned))
    row = run(["trial_isotypes"], imvigor210=turned).loc["trial_isotypes.survival"]
    assert two_sided < 0.05
    assert row["as_published"] == pytest.approx(1 - two_sided / 2)
    assert "runs against the claim" in row["note"]


def test_four_groups_agree_only_if_the_papers_group_lives_longest(cohort):
    turned = cohort.copy()
    turned.obs["igh_clonality"] = 1 - turned.obs["igh_clonality"]
    found = [run(["trial_clonality"], imvigor210=each) for each in (cohort, turned)]
    as_claimed, other = (rows.loc["trial_clonality.crossed", "as_published"] for rows in found)
    assert as_claimed < 0.05
    assert other == 1


def test_the_trials_markers_match_a_direct_computation(cohort):
    only = ["immune_sets", "trial_isotypes", "trial_clonality", "trial_cd8"]
    got = run(only, imvigor210=cohort)["as_published"]
    responder = cohort.obs["responder"].astype(bool)
    assert got["immune_sets.imvigor210_found"] == len(LEUKOCYTE) / 32
    assert np.isnan(got["immune_sets.tcga_found"])
    z = (tpm(cohort)[CYTOTOXIC] - tpm(cohort)[CYTOTOXIC].mean()) / tpm(cohort)[CYTOTOXIC].std()
    raw = z @ np.linalg.svd(z)[2][0]
    assert got["trial_cd8.raw"] == pytest.approx(kruskal(raw[responder], raw[~responder]).pvalue)
    assert got["trial_cd8.normalised"] < min(got["trial_cd8.raw"], 0.05)
    own = ratio(cohort)[2::4]
    assert got["trial_isotypes.excluded"] == pytest.approx(
        kruskal(own[responder], own[~responder]).pvalue
    )
    expected = log_rank(cohort, cohort.obs["igh_clonality"][::2])
    assert got["trial_clonality.basal"] == pytest.approx(expected)


def test_what_a_cohort_lacks_is_named(cohort):
    bare = cohort[:, ~cohort.var_names.isin(ISOTYPES)].copy()
    del bare.obs["igh_clonality"]
    rows = run(["trial_isotypes", "trial_clonality"], imvigor210=bare)
    assert "IGHG1" in rows.loc["trial_isotypes.survival", "note"]
    assert "ucb.tl.clonality" in rows.loc["trial_clonality.crossed", "note"]
    assert set(rows.filter(like="trial_", axis=0)["verdict"]) == {"not-run"}


def test_a_row_that_rests_on_the_reduced_model_says_so(cohort):
    bare = cohort[:, ~cohort.var_names.isin(ISOTYPES)].copy()
    result = offline("primus", {"imvigor210": bare}, only=["baselines", "forest"], jobs=1)
    assert result.claims["variant"].tolist() == [""] * 2 + ["primus-reduced"] * 6
    assert "by primus-reduced" in result.summary()


def test_without_the_leak_the_other_cohort_shapes_nothing_and_is_cut_as_published(cohort):
    tcga = planted(80, seed=1)
    row = run(["transfer"], imvigor210=cohort, tcga=tcga).loc["transfer.all"]
    score = ucb.models.primus_transfer(cohort, tcga, leak_free=True)
    part = ucb.models.primus_transfer(cohort, tcga[:10].copy(), leak_free=True)
    assert part.tolist() == score[:10].tolist()
    p = log_rank(tcga, score)
    assert row["leak_free"] in (pytest.approx(p), pytest.approx(1 - p / 2))


def test_with_nothing_to_learn_the_leak_free_split_and_folds_are_the_papers(cohort):
    method = ucb.models.Primus(features=["igg1-iga", "tgfb1-raw"])
    fits = [
        ucb.models.primus_as_published(cohort, method, leak_free=each) for each in (False, True)
    ]
    pd.testing.assert_frame_equal(fits[0].nested, fits[1].nested)
    rows = fits[1].predictions
    same = (rows["out_of_fold"] == rows["score"]).groupby(rows["part"]).all()
    assert same.to_dict() == {"holdout": True, "train": False}


def test_a_requantified_trial_takes_its_phenotypes_from_the_clinical_table(cohort):
    clinical = cohort[::-1, :0].copy()
    clinical.obs["patient"] = clinical.obs_names
    clinical.obs_names = "SAM" + clinical.obs_names
    requantified = cohort.copy()
    requantified.obs = cohort.obs.drop(columns="Immune.phenotype").assign(patient=cohort.obs_names)
    for each in (clinical, requantified):
        each.obs["public_cohort"] = "imvigor210"
    joined = run(["trial_isotypes"], imvigor210=requantified, clinical=clinical)
    whole = run(["trial_isotypes"], imvigor210=cohort)
    assert joined["as_published"].tolist() == whole["as_published"].tolist()


def test_the_full_model_runs_on_a_cohort_with_its_genes(cohort):
    rows = run(["forest"], imvigor210=cohort)
    scored = ucb.models.primus_as_published(cohort, ucb.models.Primus()).predictions
    f1 = {part: f1_score(own["responder"], own["call"]) for part, own in scored.groupby("part")}
    assert rows.loc["forest.primus_f1", "as_published"] == pytest.approx(
        f1["train"] - f1["holdout"]
    )
    own = rows.loc["forest.svm"]
    assert 0.25 < own["low"] < own["leak_free"] < own["high"]
    assert not rows["note"].str.contains("reduced").any()
    assert "kept after seeing IMvigor210" in own["note"]


def test_leaving_out_the_genes_that_no_fit_can_use_changes_no_score(cohort):
    recipe = Recipe(
        papers()["primus"], dict.fromkeys(("imvigor210", "clinical"), cohort), True, 0, 1
    )
    assert recipe.modelled.n_vars < cohort.n_vars
    whole = ucb.models.primus_as_published(cohort, ucb.models.RefinedPrimus(), leak_free=True)
    pd.testing.assert_frame_equal(recipe.leak_free("primus").predictions, whole.predictions)


def test_the_cd8_genes_are_chosen_from_the_training_responses(monkeypatch):
    # Four trees are too few to rank eight genes.
    monkeypatch.setattr("uc_bridge.models.primus.N_TREES", 50)
    cohort, rng = immune_cohort(150), np.random.default_rng(1)
    telling = ["GZMA", "IFNG", "PRF1", "TBX21"]
    responder = pd.Series(rng.random(150) < 0.4, index=cohort.obs_names)
    cohort.obs["responder"] = responder
    cohort.layers["tpm"][np.ix_(responder, cohort.var_names.isin(telling))] *= 3
    model = ucb.models.RefinedPrimus("svm", immune_set=LEUKOCYTE).fit(cohort)
    assert model.features_.parts[0].genes == telling
    assert model.features_.names == ["cd8", "igg1-iga", "nk", "IL21", "GNLY", "tgfb1-raw"]


def test_the_trials_patients_are_counted_in_the_clinical_table(cohort):
    got = run(["trial_patients"], imvigor210=cohort[:40].copy(), clinical=cohort[:, :0].copy())
    assert got.loc[
        ["trial_patients.patients", "trial_patients.desert"], "as_published"
    ].tolist() == [120, 60]
