"""The bridge on this R, with the oldest and the newest rpy2 that pyproject.toml allows."""

import os
import sys
import tomllib

import pytest

from install_tests.environments import NO_R_NEEDED, ROOT, UV, run

# Only the worker uses rpy2. These reach all that it asks of it.
TESTS = [
    "tests/r/test_conversion.py::test_labels_from_r",
    "tests/r/test_conversion.py::test_large_arrays_cross_whole",
    "tests/r/test_calls.py::test_errors_become_exceptions",
    "tests/r/test_blocks.py::test_a_session_keeps_a_callback",
    "tests/r/test_blocks.py::test_ctrl_c_and_a_time_out_keep_the_state",
]


@pytest.mark.parametrize("end", ["lowest-direct", "highest"])
def test_the_bridge_at_each_end_of_the_range(end, tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    [wanted] = [line for line in project["dependencies"] if line.startswith("rpy2")]
    folder = tmp_path / "rpy2"
    install = [UV, "pip", "install", "--python", sys.executable, "--target", folder]
    run(*install, "--resolution", end, wanted, cwd=tmp_path, env=os.environ | NO_R_NEEDED)

    env = os.environ | {"PYTHONPATH": str(folder)}
    found = "import rpy2.rinterface_lib as used; print(used.__file__)"
    assert run(sys.executable, "-c", found, cwd=ROOT, env=env).startswith(str(folder))
    options = ["-q", "-p", "no:cacheprovider", "--basetemp", tmp_path / "tests"]
    summary = run(sys.executable, "-m", "pytest", *options, *TESTS, cwd=ROOT, env=env)
    print(*(path.stem for path in folder.glob("rpy2*.dist-info")), summary.splitlines()[-1])
