import numpy as np
import pandas as pd
import pytest

import uc_bridge as ucb
from uc_bridge.cohort import info

QUICK = {"repeats": 1, "folds": 2, "jobs": 1, "progress": False}


@pytest.fixture
def cohort():
    simulated = ucb.datasets.simulate(40, 30)
    clinical = simulated.obs[["recist", "tmb", "ecog", "sex"]].rename(columns={"recist": "BOR"})
    clinical = clinical.assign(
        name=[f"O'SECRET {n}" for n in range(40)], stage="SECRET-T2", site=["a", "b"] * 20
    )
    clinical.loc["O'SECRET \"not sequenced"] = clinical.iloc[0]
    cohort = ucb.io.read_cohort(
        simulated.to_df().T, clinical=clinical.rename_axis("sample"), unit="log2"
    )
    assert "SECRET" in " ".join(info(cohort).log)
    cohort.uns["key"] = {"S1": "SECRET", "unwritable": object()}
    cohort.obsm["contacts"] = pd.DataFrame({"phone": "SECRET"}, cohort.obs_names)
    return cohort


@pytest.mark.parametrize("run", [ucb.compare, ucb.added_value])
def test_no_file_of_the_results_holds_what_the_run_did_not_use(cohort, tmp_path, run):
    run(cohort, "tge8", subset=["site=a", "site=b"], output=tmp_path, **QUICK)
    assert not [f for f in tmp_path.rglob("*") if f.is_file() and b"SECRET" in f.read_bytes()]
    stored = ucb.io.load_cohort(tmp_path / "cohort.h5ad")
    assert set(stored.obs) - {"patient"} == {"recist", "responder", "tmb", "ecog", "sex", "site"}
    assert (list(stored.obsm), list(stored.uns)) == (["scores"], ["uc_bridge"])
    assert info(stored).field_columns["BOR"] == "recist"
    np.testing.assert_array_equal(stored.X, cohort.X)
    assert "name" in cohort.obs


def test_the_tables_are_written_even_if_the_cohort_cannot_be(cohort, tmp_path):
    cohort.var["note"] = "a\0b"
    with pytest.warns(UserWarning, match="no cohort.h5ad"):
        ucb.compare(cohort, "tmb", output=tmp_path, **QUICK)
    assert {"metrics.tsv", "report.html"} <= {path.name for path in tmp_path.iterdir()}


def test_patients_are_numbered_and_keep_their_folds(cohort, tmp_path):
    cohort.obs["patient"] = [f"SECRET-{7 * n % 39}" for n in range(40)]
    cohort.obs.iloc[-1, :-1] = cohort.obs.iloc[0, :-1]
    result = ucb.compare(cohort, "ridge", output=tmp_path, **QUICK)
    assert not [f for f in tmp_path.rglob("*") if f.is_file() and b"SECRET" in f.read_bytes()]
    stored = ucb.io.load_cohort(tmp_path / "cohort.h5ad")
    again = ucb.compare(stored, "ridge", **QUICK).predictions
    written = pd.read_csv(tmp_path / "predictions.tsv", sep="\t")
    assert stored.obs["patient"].nunique() == 39
    assert written["patient"].tolist() == again["patient"].tolist()
    assert again["score"].tolist() == pytest.approx(result.predictions["score"].tolist())


def test_a_report_names_no_sample_even_in_its_warnings(tmp_path):
    cohort = ucb.datasets.simulate(40, 30)
    cohort.obs["possible_patient"] = pd.Categorical(["a", "a", *[None] * 38])
    page = ucb.compare(cohort, "tmb", repeats=1, jobs=1).write(tmp_path).read_text("utf-8")
    assert "may each be one patient" in page
    assert not any(sample in page for sample in cohort.obs_names)
