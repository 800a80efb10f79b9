"""What needs no R works without the names that Python has only on POSIX."""

import subprocess
import sys

# Other libraries choose their own calls by the platform, so they load before it is changed.
PROGRAM = """
import mmap, os, signal, socket, sys
import anndata, filelock, joblib, lifelines, matplotlib.pyplot, platformdirs, sklearn.linear_model

for module, names in {
    os: "fork getegid geteuid getgid getloadavg getpgid getuid killpg register_at_fork setsid",
    signal: "SIGALRM SIGHUP SIGKILL SIGPIPE SIGSTOP alarm",
    mmap: "MAP_PRIVATE MAP_SHARED PROT_READ",
    socket: "AF_UNIX",
}.items():
    for name in names.split():
        delattr(module, name)
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pwd", "resource", "termios"]))

import builtins, types
windows, real_import = types.SimpleNamespace(**vars(sys) | {"platform": "win32"}), __import__
def importing(name, scope=None, *args, **kwargs):
    is_ours = (scope or {}).get("__name__", "").startswith("uc_bridge")
    return windows if name == "sys" and is_ours else real_import(name, scope, *args, **kwargs)
builtins.__import__ = importing

import uc_bridge as ucb
from uc_bridge.cli import main

cohort = ucb.datasets.simulate(40, 120)
cohort.to_df("counts").T.to_csv("counts.csv")
cohort.obs.to_csv("clinical.csv")
for command in (
    "import counts.csv --clinical clinical.csv -o c.h5ad",
    "compare c.h5ad --methods tmb,ridge --repeats 1 --jobs 1 -o out",
    "train c.h5ad --method ridge -o ridge.ucb",
    "predict ridge.ucb c.h5ad -o scores.tsv",
):
    try:
        main(command.split())
    except SystemExit as end:
        assert not end.code, command
ucb.r.call("sum", 1)
"""


def test_the_main_job_runs_and_a_call_of_r_says_what_it_needs(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True, text=True
    )
    assert "inside WSL" in done.stderr.splitlines()[-1], done.stderr
    assert len((tmp_path / "scores.tsv").read_text().splitlines()) == 41
