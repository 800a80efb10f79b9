"""The R packages that uc_bridge uses, and which of them are installed."""

import csv
import re
from dataclasses import dataclass
from functools import cache

from uc_bridge.r import installation
from uc_bridge.r.errors import RError, RUnavailable
from uc_bridge.runtime.fingerprints import SCRIPTS, python_software


@dataclass(frozen=True)
class Package:
    """A row of `r_scripts/packages.tsv`."""

    package: str
    need: str
    """`required`, `optional` or `development`."""
    debian: str
    repository: str
    """`CRAN`, or `Bioconductor` (which includes CRAN) if it needs any package from there."""
    conda_forge: str
    purpose: str


@cache
def catalogue() -> dict[str, Package]:
    with (SCRIPTS / "packages.tsv").open(encoding="utf-8") as file:
        return {
            row["package"]: Package(**{key: "" if v == "-" else v for key, v in row.items()})
            for row in csv.DictReader(file, delimiter="\t")
        }


def _description(package: str) -> bytes:
    """Of the copy that R would load; empty if there is none."""
    for library in installation.find().libraries:
        if (library / package / "Meta" / "package.rds").is_file():
            return (library / package / "DESCRIPTION").read_bytes()
    return b""


def installed_version(package: str) -> str | None:
    """The version that R would load, read without loading it."""
    found = re.search(rb"^Version:\s*(\S+)", _description(package), re.MULTILINE)
    return found[1].decode() if found else None


def _loaded_with(package: str) -> list[str]:
    fields = re.findall(rb"^(?:Depends|Imports):(.*(?:\n[ \t].*)*)", _description(package), re.M)
    return [name.decode() for name in re.findall(rb"(?:^|,)\s*([\w.]+)", b",".join(fields))]


def with_dependencies(*packages: str) -> list[str]:
    """These packages, and all that R loads with those that are installed."""
    names = list(packages)
    for name in names:
        names += [other for other in dict.fromkeys(_loaded_with(name)) if other not in names]
    return [name for name in names if name != "R"]


def remedy(*packages: str) -> str:
    """The command that installs these packages."""
    return f"uc-bridge setup-r {' '.join(packages)}"


def unavailable(*packages: str) -> str | None:
    """Say why R or these packages cannot be used.

    Parameters
    ----------
    *packages
        Names of R packages.

    Returns
    -------
    The reason, with the command that mends it. None if all are installed.
    """
    try:
        installation.find()
    except RError as error:
        return str(error)
    missing = [package for package in packages if installed_version(package) is None]
    if not missing:
        return None
    subject = "package {} is" if len(missing) == 1 else "packages {} are"
    return f"The R {subject.format(', '.join(missing))} not installed. Run `{remedy(*missing)}`."


def require(*packages: str) -> None:
    """Raise `RError`, with the remedy, unless R and these packages are installed."""
    if reason := unavailable(*packages):
        raise RUnavailable(reason)


def versions(*packages: str) -> dict[str, str]:
    """The versions of R and of these packages.

    Parameters
    ----------
    *packages
        Names of R packages. By default, all that uc_bridge calls.

    Returns
    -------
    The version for each name, and for `"R"`. What is not installed is left out.
    """
    if unavailable():
        return {}
    names = packages or [p.package for p in catalogue().values() if p.need != "development"]
    found = {name: version for name in names if (version := installed_version(name))}
    return {"R": installation.find().version, **found}


def software() -> dict[str, str]:
    """The versions of all that decides a number, down to the R packages that others load."""
    return python_software() | versions(*sorted(with_dependencies(*versions())))
