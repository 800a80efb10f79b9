import numpy as np
import pandas as pd
import pytest

import uc_bridge as ucb
from tests.saved.cohorts import simulated
from uc_bridge.cli import main


def run(*arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code


@pytest.fixture
def cohort(tmp_path):
    ucb.io.write_cohort(simulated(), tmp_path / "cohort.h5ad")
    return tmp_path / "cohort.h5ad"


def test_train_then_predict(cohort, tmp_path, capsys):
    model, table = tmp_path / "model.ucb", tmp_path / "scores.tsv"
    assert (
        run("train", cohort, "--method", "tmb", "--endpoint", "os", "--jobs", 1, "-o", model) == 0
    )
    assert "Validation: c_index 0." in capsys.readouterr().out
    for _ in range(2):
        with pytest.warns(UserWarning, match="60 samples"):
            assert run("predict", model, cohort, "-o", table) == 0
    written, tmb = pd.read_csv(table, sep="\t", index_col="sample"), simulated().obs["tmb"]
    np.testing.assert_array_equal(written["score"], -tmb)
    assert written["call"].dropna().tolist() == (tmb.dropna() < tmb.median()).tolist()


@pytest.mark.parametrize(("option", "holds"), [((), "none"), (("--keep-ids",), "hashes of")])
def test_train_says_whether_it_keeps_ids(cohort, tmp_path, capsys, option, holds):
    options = ("--method", "tmb", "--repeats", 0, "-o", tmp_path / "model", *option)
    assert run("train", cohort, *options) == 0
    assert f"Patient-level values: {holds}" in capsys.readouterr().out
    assert (ucb.load_model(tmp_path / "model").training_ids is None) == (not option)


def test_no_file_is_lost(cohort, tmp_path, capsys):
    before, model = cohort.read_bytes(), tmp_path / "model.ucb"
    ucb.train(cohort, "tmb", repeats=0, output=model)
    (tmp_path / "mine.tsv").write_text("mine")
    for arguments, message in (
        (("train", cohort, "--method", "tmb", "-o", cohort, "--overwrite"), "replace its input"),
        (("train", cohort, "--method", "tmb", "-o", model), "--overwrite"),
        (("predict", model, cohort, "-o", model, "--overwrite"), "replace its input"),
        (("predict", model, cohort, "-o", tmp_path / "mine.tsv"), "--overwrite"),
        (("predict", cohort, model, "-o", tmp_path / "new.tsv"), "not a uc_bridge model"),
    ):
        assert run(*arguments) == 1
        assert message in capsys.readouterr().err
    assert (cohort.read_bytes(), (tmp_path / "mine.tsv").read_text()) == (before, "mine")
    assert ucb.load_model(model).name == "tmb"
