"""pyproject.toml declares what the code imports, and nothing else."""

import ast
import sys
import tomllib
from functools import cache
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
OWN = {"uc_bridge", "tests", "install_tests", "benchmarks", "docs"}

providers = cache(metadata.packages_distributions)


def declared(*extras):
    lists = [PROJECT["dependencies"], *(PROJECT["optional-dependencies"][e] for e in extras)]
    wanted = [Requirement(line) for lines in lists for line in lines]
    return {canonicalize_name(r.name): r for r in wanted if not r.marker or r.marker.evaluate()}


@cache
def imported(folder):
    """Each third-party module that a folder imports, with the distributions that provide it."""
    modules = set()
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module)
    tops = {module.split(".")[0] for module in modules} - sys.stdlib_module_names - OWN
    return {top: set(map(canonicalize_name, providers().get(top, [top]))) for top in tops}


def undeclared(folder, *extras):
    # From 3.6 the rpy2 distribution holds no code, and brings the one that does.
    names = {*declared(*extras), "rpy2-rinterface"}
    return sorted(module for module, found in imported(folder).items() if not found & names)


def test_what_the_package_imports_is_declared():
    assert undeclared("uc_bridge", "cluster", "notebook") == []


def test_what_the_tests_import_is_declared():
    assert undeclared("tests", "cluster", "dev") == []


def test_what_is_declared_is_imported():
    # The rpy2 distribution holds no code: rpy2-rinterface provides the module.
    # pandas imports xlrd, for the .xls that InnateDB serves.
    # gseapy is part of the promised stack: it takes a `Gsea`'s ranking and sets as they are.
    used = {"rpy2", "xlrd", "gseapy"}.union(*imported("uc_bridge").values())
    assert set(declared("cluster", "notebook")) - used == set()


def test_each_dependency_has_a_lower_bound():
    for name, requirement in declared("cluster", "notebook").items():
        assert {bound.operator for bound in requirement.specifier} & {">=", "=="}, name


def test_the_constraints_pin_what_the_tests_need():
    lines = (ROOT / "constraints.txt").read_text(encoding="utf-8").split()
    pinned = {canonicalize_name(name): v for name, v in (line.split("==") for line in lines)}
    for name, requirement in declared("cluster", "dev").items():
        assert name in pinned, "Run `make lock`."
        assert pinned[name] in requirement.specifier
