import subprocess
import tarfile

import pytest

from uc_bridge import InputError, UcBridgeError, r
from uc_bridge.cli.setup import doctor, setup_r
from uc_bridge.r import install, installation
from uc_bridge.r.installation import Package


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """A CRAN on disk that holds `tiny`, and a catalogue that also wants the absent `extra`."""
    source, contrib = tmp_path / "tiny", tmp_path / "cran" / "src" / "contrib"
    (source / "R").mkdir(parents=True)
    contrib.mkdir(parents=True)
    description = "Package: tiny\nVersion: 1.2\n"
    (source / "DESCRIPTION").write_text(description)
    (source / "NAMESPACE").write_text("export(answer)\n")
    (source / "R" / "answer.R").write_text("answer <- function() 42\n")
    (contrib / "PACKAGES").write_text(description)
    with tarfile.open(contrib / "tiny_1.2.tar.gz", "w:gz") as archive:
        archive.add(source, "tiny")
    profile = tmp_path / "profile"
    profile.write_text(f'options(repos = c(CRAN = "{(tmp_path / "cran").as_uri()}"))\n')
    monkeypatch.setenv("R_PROFILE_USER", str(profile))
    monkeypatch.setenv("UC_BRIDGE_R_LIBS", str(tmp_path / "my library"))
    catalogue = {
        "tiny": Package("tiny", "required", "", "CRAN", "", "answers"),
        "extra": Package("extra", "optional", "", "CRAN", "", "more answers"),
    }
    for module in (installation, install):
        monkeypatch.setattr(module, "catalogue", lambda: catalogue)


def test_doctor_shows_r_and_its_packages(cli):
    done = cli("doctor")
    assert done.returncode == 0, done.stderr
    versions = r.versions()
    assert f"R {versions['R']} at" in done.stdout
    assert ["DESeq2", versions["DESeq2"]] in [line.split()[:2] for line in done.stdout.splitlines()]


def test_doctor_without_r_gives_the_remedy(cli, tmp_path):
    done = cli("doctor", env={"PATH": str(tmp_path)})
    assert done.returncode == 1
    assert "uc-bridge setup-r" in done.stderr
    assert "Traceback" not in done.stderr


def test_setup_mends_what_doctor_finds(repository, capsys):
    with pytest.raises(UcBridgeError, match="uc-bridge setup-r tiny"):
        doctor()
    setup_r()
    assert "Could not install the optional extra" in capsys.readouterr().out
    doctor()
    assert "run `uc-bridge setup-r extra`" in capsys.readouterr().out
    assert r.call("tiny::answer") == 42


def test_a_package_asked_for_by_name_must_install(repository):
    with pytest.raises(UcBridgeError, match="Could not install extra"):
        setup_r(["extra"])


def test_setup_skips_what_is_there(monkeypatch, capsys):
    assert r.unavailable("limma") is None
    monkeypatch.setattr(subprocess, "run", lambda *a, **k: pytest.fail(f"ran {a}"))
    setup_r(["limma"])
    assert capsys.readouterr().out == "1 of 1 R packages are installed.\n"


def test_a_package_name_is_not_a_path():
    with pytest.raises(InputError, match="No R package can be named"):
        setup_r(["../limma"])


def test_doctor_names_what_an_installed_package_cannot_load_without(repository, tmp_path, capsys):
    setup_r(["tiny"])
    with (tmp_path / "my library/tiny/DESCRIPTION").open("a") as file:
        file.write("Imports: stats, gone (>= 1.0)\n")
    with pytest.raises(UcBridgeError, match="uc-bridge setup-r gone"):
        doctor()
    assert "cannot load without gone" in capsys.readouterr().out
