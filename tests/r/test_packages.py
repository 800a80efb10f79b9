import json
from pathlib import Path

import pytest

from uc_bridge import r
from uc_bridge.r.installation import catalogue, software, with_dependencies

REQUIRED = [name for name, package in catalogue().items() if package.need == "required"]


def test_every_required_package_is_installed():
    assert r.unavailable(*REQUIRED) is None


def test_versions_are_those_that_r_reports():
    found = r.versions("limma", "absentpackage")
    assert list(found) == ["R", "limma"]
    assert found["limma"] == r.call("utils::packageDescription", "limma", fields="Version")


def test_the_software_covers_every_package_that_r_loads():
    r.stop()
    for package in ("glmnet", "pamr"):
        r.call("base::loadNamespace", package)
    loaded = set(r.call("base::loadedNamespaces")) - {"base", "compiler", "datasets", "tools"}
    assert {"Matrix", "survival"} <= loaded <= set(software())


def test_a_missing_package_names_the_command():
    assert r.unavailable("limma", "absentpackage") == (
        "The R package absentpackage is not installed. Run `uc-bridge setup-r absentpackage`."
    )


def test_without_r_there_is_a_reason(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("R_HOME", raising=False)
    monkeypatch.delenv("UC_BRIDGE_R_HOME", raising=False)
    assert "uc-bridge setup-r" in r.unavailable("limma")
    assert r.versions() == {}
    with pytest.raises(r.RError, match="R is not installed"):
        r.call("sum", 1)
    monkeypatch.setenv("UC_BRIDGE_R_HOME", str(tmp_path))
    assert "holds no R" in r.unavailable()


def test_the_lock_file_has_each_required_package_and_no_address():
    text = (Path(__file__).parents[2] / "renv.lock").read_text()
    assert set(REQUIRED) <= set(json.loads(text)["Packages"])
    assert "://" not in text
    sources = {record["Source"] for record in json.loads(text)["Packages"].values()}
    assert sources == {"Repository", "Bioconductor"}


def test_a_package_that_needs_bioconductor_is_installed_from_there():
    locked = json.loads((Path(__file__).parents[2] / "renv.lock").read_text())["Packages"]
    for name in REQUIRED:
        sources = {locked[each]["Source"] for each in with_dependencies(name) if each in locked}
        assert ("Bioconductor" in sources) == (catalogue()[name].repository == "Bioconductor"), name
