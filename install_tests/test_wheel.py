"""The wheel, installed where there is no R, works without R and with an R that comes later."""

import pandas as pd
import pytest

from install_tests.environments import (
    NO_R_NEEDED,
    ROOT,
    UV,
    Environment,
    auc_rows,
    report_text,
    run,
)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    # This builds the wheel from the source distribution, so it checks both.
    run(UV, "build", ROOT, "--out-dir", "dist", cwd=folder)
    [wheel] = folder.glob("dist/*.whl")
    environment = Environment(folder)
    environment.pip_install(wheel, with_r=False, **NO_R_NEEDED)
    return environment


def test_every_script_and_data_file_is_installed(installed):
    installed.check_files()


def test_the_demo_runs_deseq2_and_glmnet(installed):
    installed.check_demo()


def test_without_r_python_methods_run_and_the_others_say_why_not(installed):
    code = "import uc_bridge as u; u.io.write_cohort(u.datasets.simulate(120), 'cohort.h5ad')"
    installed.run("python", "-c", code, with_r=False)
    command = "uc-bridge compare cohort.h5ad --repeats 1 --jobs 1 -o without-r"
    installed.run(*command.split(), with_r=False)
    rows = auc_rows(installed.folder / "without-r")
    assert [method for method, row in rows.items() if row["status"] == "failed"] == []
    for method in ("tmb", "tge8", "ridge", "integrated"):
        assert rows[method]["status"] == "ok"
        assert float(rows[method]["estimate"]) > 0.5
    for method in ("lasso", "logitda"):
        assert rows[method]["status"] == "not-run"
        assert "R is not installed" in rows[method]["note"]
    assert "uc-bridge setup-r" in report_text(installed.folder / "without-r")


def test_without_r_the_doctor_names_the_remedy(installed):
    assert "uc-bridge setup-r" in installed.run("uc-bridge", "doctor", with_r=False, status=1)


def test_without_r_one_patient_with_tpm_and_tmb_gets_a_probability_and_a_page(installed):
    (installed.folder / "tpm.tsv").write_text("gene\tP1\nCXCL9\t41.5\nCXCL10\t80.2\nACTB\t2210.7\n")
    (installed.folder / "patient.csv").write_text("sample,TMB (mut/Mb)\nP1,14\n")
    for command in (
        "uc-bridge import tpm.tsv --unit tpm --clinical patient.csv -o patient.h5ad",
        "uc-bridge predict ucb-response patient.h5ad -o scores.tsv --pages pages",
    ):
        installed.run(*command.split(), with_r=False)
    row = pd.read_csv(installed.folder / "scores.tsv", sep="\t").iloc[0]
    assert row["inputs_used"] == "CXCL9; tmb"
    assert row["probability"] == pytest.approx(0.37, abs=0.01)
    page = (installed.folder / "pages/P1.html").read_text("utf-8")
    assert f"{row['probability']:.0%}" in page
    assert "Rose 2021" in page
