import pandas as pd
import pytest

import uc_bridge as ucb
from uc_bridge import cli

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_a_clinical_table_alone_is_scored_and_compared(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    whole = ucb.datasets.simulate(60, 60)
    table = whole.obs[["recist", "tmb", "ecog"]].rename(columns={"tmb": "TMB (mut/Mb)"})
    table.rename_axis("Kennung").to_csv("clinical.csv")
    for line in 2 * ["import --clinical clinical.csv -o c.h5ad"]:
        with pytest.raises(SystemExit, match="0"):
            cli.main(line.split())
    assert ucb.io.load_cohort("c.h5ad").obs_names.equals(whole.obs_names)
    assert set(ucb.predict("c.h5ad", "ucb-response")["inputs_used"]) == {"ecog", "tmb; ecog"}
    options = {"repeats": 1, "folds": 2, "jobs": 1}
    found = ucb.compare("c.h5ad", output="results", **options).headline.set_index("method")
    assert "failed" not in set(found["status"])
    assert found.loc[["integrated", "ucb-response"], "status"].eq("ok").all()
    assert found.loc["tmb", "estimate"] == ucb.compare(whole, "tmb", **options).headline.estimate[0]


def test_measurements_are_not_taken_for_ids():
    with pytest.raises(ucb.InputError, match="'sample': 'COLUMN'"):
        ucb.io.read_cohort(clinical=pd.DataFrame({"tmb": [1.5, 7, 12], "ecog": [0, 1, 1]}))
    with pytest.raises(ucb.InputError, match="or both"):
        ucb.io.read_cohort()


def test_imvigor210s_table_alone_keeps_both_samples_of_a_patient(shared):
    obs = ucb.io.read_cohort(clinical=shared / "data/imvigor210/clinical.csv").obs
    assert (len(obs), obs["patient"].nunique()) == (348, 347)


def test_a_row_of_totals_is_no_patient():
    table = pd.DataFrame({"sample": ["a", "b", "Total"], "age": [70, 60, 130]})
    assert list(ucb.io.read_cohort(clinical=table).obs_names) == ["a", "b"]


def test_numbered_patients_name_the_samples_before_any_other_text():
    table = pd.DataFrame({"diagnosis": ["UTUC", "Melanoma"], "Pt ID": [101, 102]})
    assert list(ucb.io.read_cohort(clinical=table).obs_names) == ["101", "102"]


def test_a_stored_cohort_with_no_genes_takes_further_options():
    table = pd.DataFrame({"Kennung": ["a", "b"], "TMB": [76, 95], "BOR": ["PR", "PD"]})
    stored = ucb.io.read_cohort(clinical=table)
    cohort = ucb.io.read_cohort(stored, mapping={"tmb_count": "TMB"}, exome_mb=38)
    assert cohort.obs["tmb"].to_dict() == {"a": 2, "b": 2.5}
    assert cohort.obs["responder"].tolist() == [True, False]
    assert ucb.cohort.info(cohort).field_columns["BOR"] == "recist"
