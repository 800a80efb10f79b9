import os
import subprocess
import sys
import tempfile

from uc_bridge.runtime.output import staged

WRITER = """
import sys
from pathlib import Path
from uc_bridge.runtime.output import scratch_folder, staged
with scratch_folder() as other, staged(Path(sys.argv[1])) as draft:
    for path in (draft, other / "copy"):
        path.write_text("patients")
    print(flush=True)
    input()
"""


def test_the_next_run_removes_a_killed_runs_copies_and_no_live_ones(tmp_path, monkeypatch):
    out, temporary = tmp_path / "out", tmp_path / "tmp"
    (out / ".uc-bridge-notes").mkdir(parents=True)
    temporary.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))

    def copies_after_a_run():
        with staged(out / "next") as draft:
            draft.write_text("")
        return sum(f.is_file() and f.read_text() == "patients" for f in tmp_path.rglob("*"))

    command = [sys.executable, "-c", WRITER, out / "first"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(temporary)}, **pipes) as writer:
        writer.stdout.readline()
        assert copies_after_a_run() == 2
        writer.kill()
    assert copies_after_a_run() == 0
    assert {path.name for path in out.iterdir()} == {".uc-bridge-notes", "next"}
