import html
import re

import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from anndata import AnnData

import uc_bridge as ucb
from tests.planted_bladder import bladder, with_mutations
from tests.report.pages import unexplained_columns
from uc_bridge import cli
from uc_bridge.cohort import Info, set_info
from uc_bridge.errors import InputError
from uc_bridge.genes.signatures import signatures
from uc_bridge.tl import profile as parts

EXPRESSION_PARTS = {"consensus", "quantiseq", "mcp_counter", "pathways", "signatures", "quality"}


@pytest.fixture(autouse=True, scope="module")
def without_r():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parts, "unavailable", lambda *_: "R is not installed")
        yield


@pytest.fixture(scope="module")
def profiled(without_r, tmp_path_factory):
    cohort, folder = with_mutations(bladder()), tmp_path_factory.mktemp("profile")
    cohort.obs["batch"] = np.resize(["<b>one", "$two$"], cohort.n_obs)
    return cohort, ucb.profile(cohort, genes=["CDKN2A", "BRCA1"], output=folder), folder


def page_text(folder):
    page = (folder / "report.html").read_text(encoding="utf-8")
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def test_the_summary_gives_what_was_planted(profiled):
    cohort, result, _ = profiled
    assert cohort.obs["consensus"].tolist() == cohort.obs["planted"].tolist()
    summary = " ".join(result.summary().split())
    assert summary.startswith("Of 60 patients' tumours, 33% are ")
    assert "FGFR3 is altered in 11 of 50 (22%" in summary
    assert "goes with more responses" in summary
    assert "It needs R" in result.not_run["pathways"]
    tests = result.tables["outcomes"].set_index(["endpoint", "feature"]).sort_index()
    assert tests.loc[[("response", "T.cells.CD8")], "p_adjusted"].item() < 1e-6
    assert tests.loc["os", "p_adjusted"].min() > 0.05


def test_deletions_count_and_a_gene_that_was_not_sequenced_stops_nothing(profiled):
    cohort, result, _ = profiled
    table = result.tables["mutations"]
    assert table.loc["CDKN2A", ["n", "mutated", "deleted"]].tolist() == [50, 2, 7]
    assert table.loc["CDKN2A", "frequency"] == 0.18
    assert np.isnan(table.loc["BRCA1", "frequency"])
    counts = cohort.obs["fgfr3"].value_counts().to_dict()
    assert counts == {
        "not altered": 39,
        "mutated": 10,
        "amplified": 1,
        "deleted": 0,
        "not mutated": 0,
    }


def test_the_page_explains_its_columns_and_names_no_sample(profiled):
    *_, folder = profiled
    assert unexplained_columns(folder / "report.html") == []
    assert not re.search(r"\bS0\d\d\b", page_text(folder))
    assert pd.read_csv(folder / "consensus.tsv", sep="\t").columns[:2].tolist() == [
        "sample",
        "class",
    ]


def test_the_written_cohort_plots_in_scanpy(profiled):
    cohort = sc.read_h5ad(profiled[2] / "cohort.h5ad")
    colours = ["consensus", "immune_fraction", "fgfr3", "quality_flags"]
    assert len(sc.pl.pca(cohort, color=colours, show=False)) == 4
    cells = sc.get.obs_df(cohort, obsm_keys=[("deconvolution", "T.cells.CD8")])
    assert cells.iloc[:, 0].groupby(cohort.obs["responder"]).mean().diff().iloc[1] > 0.05


def test_the_users_own_slots_stay_and_a_second_profile_adds_nothing():
    cohort = bladder(8)
    cohort.obs["consensus"], cohort.obsm["X_pca"] = "mine", np.zeros((8, 2))
    ucb.profile(cohort)
    slots = [set(cohort.obs), set(cohort.obsm), set(cohort.uns)]
    ucb.profile(cohort)
    assert slots == [set(cohort.obs), set(cohort.obsm), set(cohort.uns)]
    assert set(cohort.obs["consensus"]) == {"mine"}
    assert not cohort.obsm["X_pca"].any()
    assert cohort.obs["profile_consensus"].tolist() == cohort.obs["planted"].tolist()


def test_one_sample_through_the_command(tmp_path, capsys):
    ucb.io.write_cohort(with_mutations(bladder())[1].copy(), tmp_path / "one.h5ad")
    with pytest.raises(SystemExit, match="0"):
        cli.main(["profile", str(tmp_path / "one.h5ad"), "-o", str(tmp_path / "out")])
    assert "This tumour is in the basal/squamous class" in capsys.readouterr().out
    assert "FGFR3 is mutated." in page_text(tmp_path / "out")
    with pytest.raises(InputError, match="would replace their input"):
        ucb.profile(tmp_path / "out/cohort.h5ad", output=tmp_path / "out")


def test_a_patient_counts_once_by_the_sample_before_treatment():
    before, later = bladder(30), bladder(30, ["NE-like"])
    later.obs_names = "A" + later.obs_names  # These come first by name.
    both = sc.concat([later, before], uns_merge="same")
    del both.obs["planted"]
    both.obs["patient"] = both.obs_names.str[-3:]
    both.obs["visit"] = np.repeat(["On", "Pre"], 30)
    both.obs[["os_months", "os_event"]] = np.tile(before.obs[["os_months", "os_event"]], (2, 1))
    both.obs["responder"] = np.tile(before.obs["responder"], 2).astype(bool)
    result = ucb.profile(both)
    assert result.summary().startswith("Of 30 patients' tumours, 33% are")
    tests = [
        each.tables["outcomes"].query("part == 'quantiseq'")
        for each in (result, ucb.profile(before))
    ]
    np.testing.assert_allclose(*(each[["n", "ratio", "p_value"]] for each in tests))

    both.obs["visit"] = np.repeat(["T2", "T1"], 30)
    assert "subset={'visit'" in ucb.profile(both).not_run["outcomes"]
    assert ucb.profile(both, subset="visit=T1").tables["outcomes"]["n"].max() == 30


def test_another_cancer_gets_everything_but_the_classes():
    cohort = bladder(6)
    cohort.obs = cohort.obs[[]].assign(cancer="melanoma")
    result = ucb.profile(cohort)
    assert "melanoma" in result.not_run["consensus"]
    assert "no response or survival" in result.not_run["outcomes"]
    assert "consensus" not in cohort.obs
    assert "deconvolution" in cohort.obsm


def test_z_scores_give_signatures_and_a_reason_for_the_rest():
    genes = list(signatures()["tge8"].genes)
    cohort = AnnData(
        pd.DataFrame(
            np.random.default_rng(0).normal(size=(12, len(genes))), list("abcdefghijkl"), genes
        )
    )
    set_info(cohort, Info("z", "zscore", "zscore", panel=True))
    result = ucb.profile(cohort)
    assert "signatures" in result.tables
    for part in ("consensus", "quantiseq", "mcp_counter", "pathways"):
        assert "z-scores" in result.not_run[part]


def test_mutations_and_outcomes_need_no_expression():
    result = ucb.profile(with_mutations(bladder()[:, :0].copy()))
    assert set(result.not_run) == EXPRESSION_PARTS
    assert set(result.tables["outcomes"]["feature"]) == {"FGFR3", "CDKN2A"}


def test_a_merged_cohort_says_what_the_merge_lost():
    first, second = bladder(20), bladder(20, seed=1)
    second.obs_names = "T" + second.obs_names
    result = ucb.profile(ucb.merge({"first": first, "second": second}, method="quantile"))
    assert "merge" in result.not_run["quantiseq"]
    assert result.cohort.obs["consensus"].tolist() == result.cohort.obs["planted"].tolist()


def test_a_copy_is_listed():
    cohort = bladder(12)
    cohort.obs = cohort.obs[[]]
    cohort.X[5] = cohort.X[2]
    with pytest.warns(UserWarning, match="S005"):
        result = ucb.profile(cohort)
    assert result.tables["copies"].to_numpy().tolist() == [["S002", "S005", "identical"]]
    assert result.summary().startswith("Of 11 patients")


def test_a_patients_page_has_the_class_and_fgfr3(tmp_path):
    cohort = with_mutations(bladder())[[1, 55]].copy()
    cohort.obs["tmb"] = 10.0
    ucb.predict(cohort, "ucb-response", pages=tmp_path)
    sequenced, other = ((tmp_path / f"{name}.html").read_text("utf-8") for name in cohort.obs_names)
    assert "basal/squamous, a clear call" in sequenced
    assert "FGFR3:</strong> mutated" in sequenced
    assert "FGFR3" not in other


def test_normal_tissue_changes_no_tumours_signature_scores():
    cohort = bladder(30)
    cohort.obs["tissue"] = ["Tumor"] * 20 + ["Normal"] * 10
    alone = ucb.profile(cohort[:20].copy()).tables["signatures"]
    pd.testing.assert_frame_equal(ucb.profile(cohort).tables["signatures"].iloc[:20], alone)


def test_two_samples_get_counts_and_no_clean_bill_of_health():
    summary = " ".join(ucb.profile(bladder(2)).summary().split())
    assert summary.startswith("Of 2 patients' tumours, 1 is ")
    assert "too few samples or genes to look for outliers" in summary
