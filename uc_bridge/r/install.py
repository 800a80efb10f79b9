"""Installing R packages: from Debian, else CRAN or Bioconductor, else conda-forge."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from uc_bridge.errors import InputError, some
from uc_bridge.r import installation, session
from uc_bridge.r.calls import call
from uc_bridge.r.errors import RError
from uc_bridge.r.installation import Package, catalogue, installed_version, unavailable
from uc_bridge.runtime.fingerprints import SCRIPTS

Say = Callable[[str], object]

_DEBIAN_R_HOME = Path("/usr/lib/R")


def install(names: Sequence[str], *, say: Say = print) -> list[str]:
    """Install those of these packages that are missing, and R itself on Debian.

    Returns the packages that are still missing.
    """
    if wrong := [name for name in names if not re.fullmatch(r"[A-Za-z][A-Za-z0-9.]+", name)]:
        raise InputError(f"No R package can be named {some(wrong)}. Check the spelling.")
    # Bioconductor's repositories include CRAN, so they serve any package outside the catalogue.
    wanted = [
        catalogue().get(n) or Package(n, "required", "", "Bioconductor", "", "") for n in names
    ]
    if sys.platform != "win32" and not shutil.which("R") and not installation.home_setting():
        _install_r(say)
    installation.find()

    def missing() -> list[Package]:
        return [package for package in wanted if installed_version(package.package) is None]

    for source in (_from_debian, _from_repositories, _from_conda_forge):
        if lacking := missing():
            source(lacking, say)
            installation.forget()
            session.stop()
    return [package.package for package in missing()]


def _install_r(say: Say) -> None:
    _apt_install(["r-base-core", "r-base-dev"], say)
    installation.forget()
    if unavailable():
        raise RError(
            "R is not installed, and could not be installed from here. Install R 4.2 or later "
            "(Debian: `sudo apt-get install r-base-dev`; macOS: `brew install r`; "
            "conda: `conda install -c conda-forge r-base`), then run `uc-bridge setup-r` again."
        )


def _apt_install(packages: list[str], say: Say) -> None:
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    if not all(map(shutil.which, ["apt-get", *sudo])):
        return
    say(f"Installing from Debian: {' '.join(packages)}")
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    subprocess.run([*apt, "update"])
    subprocess.run([*apt, "install", "--no-install-recommends", *packages])


def _from_debian(packages: list[Package], say: Say) -> None:
    names = [package.debian for package in packages if package.debian]
    if names and installation.find().home == _DEBIAN_R_HOME:
        _apt_install(names, say)


def _library() -> Path:
    """Where new packages go: the first of `UC_BRIDGE_R_LIBS`, or R's library for this user."""
    library = [*installation.own_libraries(), installation.find().personal_library][0]
    try:
        library.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=library).close()
    except OSError as error:
        raise RError(
            f"Cannot install R packages in {library}: {error.strerror}. "
            f"Set {installation.LIBRARY_SETTING} to a folder that you can write to."
        ) from error
    return library


def _from_repositories(packages: list[Package], say: Say) -> None:
    r = installation.find()
    for repository in ("CRAN", "Bioconductor"):
        if names := [package.package for package in packages if package.repository == repository]:
            say(f"Installing from {repository}: {' '.join(names)}")
            # With the user's start-up files, which name their mirror and proxy.
            command = [r.rscript, SCRIPTS / "install.R", _library(), repository, *names]
            subprocess.run(list(map(str, command)), env=installation.user_environment(r.home))


def _from_conda_forge(packages: list[Package], say: Say) -> None:
    """Copy in conda-forge's build for this version of R, and keep it if it loads."""
    packages = [package for package in packages if package.conda_forge]
    if not packages:
        return
    client = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if client is None:
        say(f"conda-forge has {some(p.package for p in packages)}: put micromamba on PATH for it.")
        return
    build = "r" + "".join(installation.find().version.split(".")[:2])
    specs = [f"{package.conda_forge}=*={build}*" for package in packages]
    say(f"Installing from conda-forge: {' '.join(package.package for package in packages)}")
    library = _library()
    with tempfile.TemporaryDirectory(prefix=".uc-bridge-", dir=library) as scratch:
        prefix = Path(scratch) / "environment"
        options = ["--yes", "--quiet", "--no-deps", "--override-channels", "--channel=conda-forge"]
        subprocess.run([client, "create", *options, f"--prefix={prefix}", *specs])
        for name in (package.package for package in packages):
            built = prefix / "lib" / "R" / "library" / name
            if not built.is_dir():
                continue
            try:
                call("base::loadNamespace", name, **{"lib.loc": _with_searched(built.parent)})
            except RError as error:
                say(f"conda-forge's {name} does not load in this R. {error}")
            else:
                shutil.copytree(built, Path(scratch) / name).rename(library / name)


def _with_searched(library: Path) -> list[str]:
    return list(map(str, [library, *installation.find().libraries]))
