"""`ucb-response`: its weights, its scale, and the inputs that it can use."""

import tomllib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

import uc_bridge as ucb
from benchmarks import model_card, ready_model
from tests.saved.cohorts import recorded, z_scored
from uc_bridge.cohort import info, set_info
from uc_bridge.models.integrated import PROGRAMMES, card, frozen, tpm_scale

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def clinic():
    return ucb.datasets.simulate(40, 200, seed=3)


def only(cohort, genes, fields):
    part = cohort[:, genes].copy()
    part.obs = part.obs[fields]
    return part


def leaves(value):
    items = value.values() if isinstance(value, dict) else value
    return (
        [x for item in items for x in leaves(item)] if isinstance(value, dict | list) else [value]
    )


def test_the_shipped_weights_are_those_of_the_integrated_model_on_imvigor210(shared):
    built = tomllib.loads(ready_model.rebuilt(shared / "data"))
    assert list(built["weights"]) == list(frozen()["weights"])
    assert leaves(built) == pytest.approx(leaves(frozen()), abs=3e-5)
    cohort = ready_model.training_cohort(shared / "data")
    expected = ucb.models.Integrated().fit(cohort).score_samples(cohort)
    table = ucb.predict(cohort, "ucb-response", reference=cohort)
    np.testing.assert_allclose(table["score"], expected, atol=1e-4)
    assert table["seen_in_training"].all()


def test_the_shipped_scale_gives_the_trial_its_training_probabilities(shared):
    built = ready_model.trial_scale(ready_model.trial_levels(shared / "data"))
    pd.testing.assert_frame_equal(built, tpm_scale()[built.columns], atol=1e-5)
    tpm = ucb.io.read_cohort(shared / "data/imvigor210/panel_log2tpm.tsv.gz", unit="log2-tpm")
    z = only(ready_model.training_cohort(shared / "data"), list(built.index), [])
    expected = ucb.predict(z, "ucb-response", reference=z).set_index("sample")["probability"]
    found = ucb.predict(tpm, "ucb-response").set_index("sample")["probability"]
    assert (found - expected).abs().mean() < 0.02
    assert abs((found - expected).mean()) < 0.005


def test_the_shipped_card_is_what_the_model_gives(shared):
    cohorts = model_card.cohorts(shared / "data")
    for row in (row for row in card()["tests"] if row["cohort"] in cohorts):
        obs = model_card.scored(cohorts[row["cohort"]], row["inputs"], exactly=True).obs
        obs = obs.dropna(subset="responder")
        aucs = [roc_auc_score(obs["responder"].astype(int), obs[c]) for c in ("probability", "tmb")]
        found = [len(obs), *aucs, obs["probability"].mean(), obs["responder"].mean()]
        shipped = [row["patients"], row["auc"][0], row["tmb_auc"][0]]
        assert found == pytest.approx([*shipped, row["predicted"], row["observed"]], abs=1e-3)


def test_counts_give_one_probability_whatever_gene_lengths_come_with_them(shared):
    folder = shared / "data/tcga_blca"
    counts = pd.read_csv(folder / "counts.tsv.gz", sep="\t", index_col=0, usecols=range(9))
    own, *others = (
        ucb.predict(ucb.io.read_cohort(counts, **options), "ucb-response")["probability"]
        for options in ({"genes": folder / "genes.tsv.gz"}, {}, {"default_lengths": False})
    )
    assert own.notna().all()
    for found in others:
        np.testing.assert_allclose(found, own, atol=0.015)
        assert abs((found - own).mean()) < 0.005


def test_it_is_derived_on_imvigor210_and_snyder(shared):
    folder = shared / "data/snyder2017"
    snyder = ucb.io.read_cohort(
        folder / "log2counts.tsv.gz", clinical=folder / "clinical.csv", unit="log2-counts", name="x"
    )
    for cohort in (snyder, ready_model.training_cohort(shared / "data")):
        row = ucb.compare(cohort, "ucb-response", repeats=1, jobs=1).headline.iloc[0]
        assert (row["status"], row["derived_here"]) == ("ok", True)


def test_a_worked_example_from_the_file_of_weights(clinic):
    stored, part = frozen(), only(clinic, ["CXCL9", "CD8A"], ["tmb"])
    scale = tpm_scale().loc["CXCL9"]
    gene = (np.log2(part.to_df("tpm")["CXCL9"] + 1) - scale["mean"]) / scale["divisor"]
    tmb = np.log2(part.obs["tmb"].astype(float) + 1)
    gene, tmb = ((x - stored["mean"][i]) / stored["deviation"][i] for x, i in ((gene, 1), (tmb, 4)))
    both, alone = stored["weights"]["CXCL9 + tmb"], stored["weights"]["CXCL9"]
    expected = (both[0] + both[1] * gene + both[2] * tmb).fillna(alone[0] + alone[1] * gene)
    table = ucb.predict(part, "ucb-response")
    np.testing.assert_allclose(table["probability"], expit(expected), rtol=1e-9)
    assert table["inputs_used"].tolist() == np.where(tmb.isna(), "CXCL9", "CXCL9; tmb").tolist()
    assert table["inputs_used"].nunique() == 2
    assert (table["probability_low"] < table["probability"]).all()
    assert (table["probability"] < table["probability_high"]).all()


def test_a_reference_adds_the_other_programmes(clinic):
    alone, scaled = (ucb.predict(clinic[:1], "ucb-response", reference=r) for r in (None, clinic))
    assert alone["inputs_used"].item().startswith("interferon-gamma; CXCL9; tmb")
    assert "CXCL9; fibroblast-tgf-beta; proliferation; tmb" in scaled["inputs_used"].item()
    assert not alone.attrs["notes"]


def test_a_few_genes_do_not_stand_for_a_programme(clinic):
    genes = ["CXCL9", *PROGRAMMES["proliferation"][:5], *PROGRAMMES["interferon-gamma"][:3]]
    part = only(clinic, genes, [])
    for reference in (None, part):
        table = ucb.predict(part, "ucb-response", reference=reference)
        assert set(table["inputs_used"]) == {"interferon-gamma; CXCL9"}


def as_panel_tpm(cohort):
    tpm = cohort.to_df("tpm")
    rescaled = ucb.io.read_cohort(tpm.div(tpm.sum(axis=1), axis=0).T * 1e6, unit="tpm")
    rescaled.obs = cohort.obs
    set_info(rescaled, replace(info(rescaled), field_units={"tmb": "per-mb"}))
    return rescaled


@pytest.mark.parametrize(
    "measured",
    [
        z_scored,
        as_panel_tpm,
        lambda cohort: recorded(cohort, scale="log2"),
        lambda cohort: recorded(cohort, scale="log2-fpkm"),
        lambda cohort: recorded(cohort, layers=["counts"], scale="log2-panel-cpm", panel=True),
    ],
)
def test_genes_with_no_fixed_scale_are_used_only_with_a_reference(clinic, measured):
    cohort = measured(clinic)
    with pytest.warns(UserWarning, match="Expression was not used.*reference="):
        table = ucb.predict(cohort, "ucb-response")
    without = ucb.predict(only(clinic, [], list(clinic.obs)), "ucb-response")
    np.testing.assert_array_equal(table["probability"], without["probability"])
    scaled = ucb.predict(cohort, "ucb-response", reference=cohort)
    assert scaled["inputs_used"].str.contains("CXCL9").all()
    with pytest.raises(ucb.InputError, match=r"no input that it can use.*reference="):
        ucb.predict(only(cohort, slice(None), []), "ucb-response")


def test_tmb_is_used_only_in_a_declared_unit_and_the_advice_declares_it(tmp_path):
    def scored(tmb, **options):
        table = pd.DataFrame({"sample": ["A", "B"], "TMB": tmb, "ECOG": [0, 1]})
        table.to_csv(tmp_path / "clinical.csv", index=False)
        cohort = ucb.io.read_cohort(clinical=tmp_path / "clinical.csv", **options)
        return ucb.predict(cohort, "ucb-response")

    per_mb = scored([1.0, 12.0], mapping={"tmb_per_mb": "TMB"})
    assert set(per_mb["inputs_used"]) == {"tmb; ecog"}
    with pytest.warns(UserWarning, match="{'tmb_per_mb': 'TMB'}.*{'tmb_count': 'TMB'}.*exome_mb="):
        assert set(scored([38, 456])["inputs_used"]) == {"ecog"}
    counted = {"mapping": {"tmb_count": "TMB"}}
    with pytest.warns(UserWarning, match="TMB was not used.*exome_mb="):
        assert set(scored([38, 456], **counted)["inputs_used"]) == {"ecog"}
    converted = scored([38, 456], **counted, exome_mb=38)
    np.testing.assert_allclose(converted["probability"], per_mb["probability"])


def test_a_local_response_rate_moves_the_odds_and_replaces_the_allowance_for_hospitals(clinic):
    usual = ucb.predict(clinic, "ucb-response")
    local = ucb.predict(clinic, "ucb-response", response_rate=0.4)
    shift = logit(local["probability"]) - logit(usual["probability"])
    np.testing.assert_allclose(shift, np.log((0.4 / 0.6) / (68 / 230)))
    pd.testing.assert_frame_equal(local[["score", "call"]], usual[["score", "call"]])
    wide, narrow = (
        (logit(table["probability_high"]) - logit(table["probability_low"])) / (2 * 1.959964)
        for table in (usual, local)
    )
    np.testing.assert_allclose(np.sqrt(wide**2 - narrow**2), card()["between_hospitals"], 1e-5)


@pytest.mark.parametrize("rate", [30, 0, 1, np.nan, "0.3"])
def test_a_response_rate_is_a_share(clinic, rate):
    with pytest.raises(ucb.InputError, match=r"response_rate=0\.3"):
        ucb.predict(clinic, "ucb-response", response_rate=rate)


def test_pdl1_level_3_counts_as_in_the_trial(clinic):
    part = only(clinic[:3], ["CD8A"], [])
    part.obs["pdl1_ic"] = [1, 2, 3]
    low, high, highest = ucb.predict(part, "ucb-response")["score"]
    assert low < high == highest


def test_compare_scores_as_predict_does_and_by_default(clinic):
    assert ucb.models.get("ucb-response").default
    result = ucb.compare(clinic, "ucb-response", repeats=1, jobs=1)
    found = result.predictions.set_index("sample")["score"]
    expected = ucb.predict(clinic, "ucb-response").set_index("sample")["score"]
    np.testing.assert_allclose(found, expected[found.index])
    assert result.headline[["transductive", "derived_here"]].iloc[0].tolist() == [False, False]


def test_counts_of_a_few_genes_need_others_to_show_their_depth(clinic):
    counts = clinic[:, ["CXCL9", "CD8A", "GZMB"]].to_df("counts")
    counts["CXCL9"] *= 5

    def scores(table, unit):
        cohort = ucb.io.read_cohort(table.T, unit=unit)
        return ucb.predict(cohort, "ucb-response", reference=cohort)["score"]

    with pytest.raises(ucb.InputError, match="cannot be told from a deep sample"):
        scores(counts, "counts")
    with_housekeeping = scores(counts.assign(ACTB=100 * counts["CXCL9"].max()), "counts")
    assert with_housekeeping.corr(scores(counts, "intensity")) > 0.99


def test_it_is_not_adjusted_for_its_own_inputs(clinic):
    result = ucb.compare(clinic, "ucb-response,ifny", repeats=1, jobs=1)
    assert result.added_value["method"].tolist() == ["ifny"]
