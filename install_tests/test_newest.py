"""The bridge, glmnet and pamr on conda-forge's R and Python, with the newest Python packages."""

import os
import shutil

import pytest

from install_tests.environments import NO_R_NEEDED, ROOT, UV, run

R, PYTHON, PANDAS = "4.5", "3.14", "3"
TESTS = [
    "tests/r/test_blocks.py::test_ctrl_c_and_a_time_out_keep_the_state",
    "tests/r/test_blocks.py::test_a_session_keeps_its_state_to_itself",
    "tests/r/test_blocks.py::test_a_session_that_a_background_job_starts_can_be_interrupted",
    "tests/r/test_calls.py",
    "tests/r/test_conversion.py",
    "tests/r/test_figures.py",
    "tests/r/test_namespaces.py",
    "tests/r/test_objects.py",
    "tests/r/test_session.py",
    "tests/r/adapters/test_glmnet.py",
    "tests/r/adapters/test_pamr.py",
    "--deselect=tests/r/test_figures.py::test_a_ggplot_is_built_in_steps_and_outlives_r",
    # conda-forge has no Bioconductor packages.
    "--deselect=tests/r/test_calls.py::test_a_package_function_on_a_frame_equals_plain_r",
]
VERSIONS = """
import platform, pandas, uc_bridge
print(uc_bridge.r.call("base::getElement", uc_bridge.r.call("R.Version"), "version.string"))
print("Python", platform.python_version(), "pandas", pandas.__version__)
"""


def test_the_bridge_on_the_newest_r_python_and_pandas(tmp_path):
    if not shutil.which("micromamba"):
        give_up = pytest.fail if os.environ.get("REQUIRE_MICROMAMBA") else pytest.skip
        give_up(f"the tests on R {R} need micromamba on PATH")
    conda, python = tmp_path / "conda", tmp_path / "venv" / "bin" / "python"
    create = ["micromamba", "create", "--yes", "--quiet", "--no-pyc", "--prefix", conda]
    packages = [f"r-base={R}", "r-glmnet", "r-pamr", "r-survival", f"python={PYTHON}"]
    run(*create, "--override-channels", "--channel=conda-forge", *packages, cwd=tmp_path)
    # Packages built for another R would not load in this one.
    env = {k: v for k, v in os.environ.items() if "R_LIBS" not in k and k != "R_HOME"}
    env |= NO_R_NEEDED | {"UC_BRIDGE_R_HOME": str(conda / "lib" / "R")}
    run(UV, "venv", "--python", conda / "bin" / "python", "venv", cwd=tmp_path)
    wanted = [ROOT, f"pandas>={PANDAS}", "pytest", "hypothesis", "psutil"]
    run(UV, "pip", "install", "--python", python, *wanted, cwd=tmp_path, env=env)

    versions = run(python, "-c", VERSIONS, cwd=ROOT, env=env)
    assert f"R version {R}." in versions
    assert f"Python {PYTHON}." in versions
    options = ["-q", "-p", "no:cacheprovider", "--basetemp", tmp_path / "tests"]
    summary = run(python, "-m", "pytest", *options, *TESTS, cwd=ROOT, env=env).splitlines()[-1]
    assert "skipped" not in summary
    print(versions, summary, sep="")
    shutil.rmtree(conda)  # pytest would keep its gigabyte for three runs.
