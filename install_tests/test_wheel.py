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


def test_without_r_the_ready_model_scores_a_cohort_and_one_patient(installed):
    data = ROOT.parent / "shared" / "data" / "gse176307"
    if not data.is_dir():
        pytest.skip("the real data in ../shared is absent")
    code = f"""
import uc_bridge as u
c = u.io.read_cohort(r"{data}/log2tpm.tsv", clinical=r"{data}/clinical.tsv", unit="log2-tpm")
for name, part in dict(all=c, one=c[:1], rest=c[1:]).items():
    u.io.write_cohort(part.copy(), name + ".h5ad")
"""
    installed.run("python", "-c", code, with_r=False)
    for arguments in ("all.h5ad -o all.tsv", "one.h5ad -o one.tsv --reference rest.h5ad --pages p"):
        installed.run("uc-bridge", "predict", "ucb-response", *arguments.split(), with_r=False)
    whole, one = (
        pd.read_csv(installed.folder / f"{name}.tsv", sep="\t") for name in ("all", "one")
    )
    assert whole["score"].count() == 89
    assert one["probability"].item() == pytest.approx(whole["probability"][0], abs=0.01)
    assert len(list(installed.folder.glob("p/*.html"))) == 1
