import json

import pytest

from uc_bridge.errors import InputError
from uc_bridge.runtime.output import results_folder

RUN = {"inputs": ["a"], "parameters": {"seed": 0}}


def write(folder, text="new", *, overwrite=False, added=()):
    with results_folder(folder, RUN, overwrite=overwrite) as draft:
        (draft / "figures").mkdir()
        for name in ("report.html", "metrics.tsv", f"figures/{text}.svg", *added):
            (draft / name).write_text(text)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edit_record(folder, change):
    record = json.loads((folder / "run.json").read_text())
    change(record)
    (folder / "run.json").write_text(json.dumps(record))


EDITS = {
    "a table": lambda folder: (folder / "metrics.tsv").write_text("mine"),
    "a figure that would go": lambda folder: (folder / "figures/old.svg").write_text("mine"),
    "a file that would be made": lambda folder: (folder / "figures/new.svg").write_text("mine"),
    "the record": lambda folder: edit_record(folder, lambda record: record.update(note="mine")),
    "an earlier release's": lambda folder: edit_record(folder, lambda record: record.pop("sha256")),
}


@pytest.mark.parametrize("edit", EDITS)
def test_what_may_have_been_edited_needs_overwrite(tmp_path, edit):
    write(tmp_path, "old")
    EDITS[edit](tmp_path)
    before = contents(tmp_path)
    with pytest.raises(InputError, match="overwrite=True"):
        write(tmp_path)
    assert contents(tmp_path) == before
    write(tmp_path, overwrite=True)
    assert (tmp_path / "metrics.tsv").read_text() == "new"


def test_the_same_run_replaces_only_its_untouched_files(tmp_path):
    write(tmp_path, "old", added=["extra.tsv"])
    (tmp_path / "extra.tsv").write_text("mine")
    (tmp_path / "figures/own.png").write_text("mine")
    (tmp_path / "metrics.tsv").unlink()
    write(tmp_path)
    found = {path.name: text for path, text in contents(tmp_path).items()}
    assert found["extra.tsv"] == found["own.png"] == b"mine"
    assert found["metrics.tsv"] == found["new.svg"] == b"new"
    assert "old.svg" not in found
    with pytest.raises(InputError, match=r"extra\.tsv"):
        write(tmp_path, added=["extra.tsv"])
