import io
import tarfile
import tempfile
import zipfile

import pytest

from uc_bridge.cohort import info
from uc_bridge.errors import InputError
from uc_bridge.io import read_cohort
from uc_bridge.io.tables import archives
from uc_bridge.runtime.output import sha256

COUNTS = "CD8A\t{}\n__no_feature\t9\n"
FILES = {"run/a.counts": COUNTS.format(1), "run/b.counts": COUNTS.format(2)}
KINDS = ["x.tar", "x.tar.gz", "x.zip"]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Deep enough that a file which got out would still be within the test's folder."""
    folder = tmp_path / "deep/down/scratch"
    folder.mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def pack(path, files):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, text in files.items():
                archive.writestr(name, text)
        return path
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return path


@pytest.mark.parametrize("name", KINDS)
def test_an_archive_reads_as_its_folder_does(tmp_path, scratch, name):
    path = pack(tmp_path / name, FILES | {"__MACOSX/run/._a.counts": "\0"})
    cohort = read_cohort(path)
    assert cohort.to_df("counts").to_dict() == {"CD8A": {"a": 1, "b": 2}}
    assert info(cohort).sources == {"expression": f"{name} sha256:{sha256(path)}"}
    assert not list(scratch.glob("*uc-bridge-*"))


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("member", ["../../out", "run/../../../out", "..\\..\\out", "{}/out"])
def test_nothing_is_written_outside_the_folder(tmp_path, name, member):
    path = pack(tmp_path / name, FILES | {member.format(tmp_path): "x"})
    with pytest.raises(InputError, match="outside its folder"):
        read_cohort(path)
    assert [file for file in tmp_path.rglob("*") if file.is_file()] == [path]


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE])
def test_links_are_refused(tmp_path, kind):
    link = tarfile.TarInfo("run")
    link.type, link.linkname = kind, str(tmp_path)
    with tarfile.open(tmp_path / "x.tar", "w") as archive:
        archive.addfile(link)
        archive.addfile(tarfile.TarInfo("run/out"))
    with pytest.raises(InputError, match="link"):
        read_cohort(tmp_path / "x.tar")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("limit", "value"), [("MAX_BYTES", 30), ("MAX_FILES", 1)])
def test_an_archive_past_the_limits_is_refused(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(archives, limit, value)
    with pytest.raises(InputError, match="too large"):
        read_cohort(pack(tmp_path / "x.zip", FILES))


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("share", [0.1, 0.6])
def test_an_archive_that_is_cut_short_loses_no_sample_in_silence(tmp_path, name, share):
    path = pack(tmp_path / name, {f"{n}.counts": COUNTS.format(n) for n in range(1, 40)})
    whole = path.read_bytes()
    path.write_bytes(whole[: int(len(whole) * share)])
    with pytest.raises(InputError, match="cut short"):
        read_cohort(path)


def test_a_message_names_the_file_within_the_archive(tmp_path):
    with pytest.raises(InputError) as refusal:
        read_cohort(pack(tmp_path / "x.zip", FILES | {"run/c.counts": ""}))
    assert str(tmp_path / "x.zip/run/c.counts") in str(refusal.value)
