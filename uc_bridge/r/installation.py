"""Which R is used, which packages it has, and the environment in which it runs."""

import csv
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from uc_bridge.r.errors import RError, RUnavailable
from uc_bridge.runtime.fingerprints import SCRIPTS, python_software

_HOME_SETTING = "UC_BRIDGE_R_HOME"
LIBRARY_SETTING = "UC_BRIDGE_R_LIBS"
_OLDEST_R = (4, 2)

_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


@dataclass(frozen=True)
class Installation:
    home: Path
    version: str
    personal_library: Path
    """R's default place for a user's packages, which may not exist yet."""
    libraries: tuple[Path, ...]

    @property
    def rscript(self) -> Path:
        return self.home / "bin" / "Rscript"


def home_setting() -> str | None:
    """The environment variable that names R's home, if one is set."""
    return next((name for name in (_HOME_SETTING, "R_HOME") if os.environ.get(name)), None)


def find() -> Installation:
    """The R that the settings name, or else the one on PATH. Raises `RError` if there is none."""
    if sys.platform == "win32":
        raise RError(
            "uc_bridge calls R on Linux and macOS only. On Windows, install it inside WSL "
            "(`wsl --install`) and run `uc-bridge setup-r` there. All that needs no R works here."
        )
    setting = home_setting()
    if setting is None:
        return _inspect(_home_on_path(os.environ.get("PATH")), _library_settings())
    home = Path(os.environ[setting]).expanduser().absolute()
    if not (home / "bin" / "Rscript").is_file():
        raise RError(f"{setting} is {home}, which holds no R. Set it to what `R RHOME` prints.")
    return _inspect(home, _library_settings())


def forget() -> None:
    """Look for R afresh, as after an installation."""
    _home_on_path.cache_clear()
    _inspect.cache_clear()


def own_libraries() -> list[Path]:
    """The folders of `UC_BRIDGE_R_LIBS`."""
    folders = os.environ.get(LIBRARY_SETTING, "").split(os.pathsep)
    return [Path(folder).expanduser().absolute() for folder in folders if folder]


def user_environment(home: Path) -> dict[str, str]:
    """The user's environment, pointed at this R and these libraries."""
    libraries = filter(None, [*map(str, own_libraries()), os.environ.get("R_LIBS")])
    return {**os.environ, "R_HOME": str(home), "R_LIBS": os.pathsep.join(libraries)}


def clean_environment(home: Path) -> dict[str, str]:
    """An environment in which start-up files, the locale and threads cannot change a number."""
    return {
        **user_environment(home),
        **dict.fromkeys(("R_PROFILE", "R_PROFILE_USER", "R_ENVIRON_USER"), os.devnull),
        **dict.fromkeys(_THREAD_LIMITS, "1"),
        "LC_ALL": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
        "LANGUAGE": "en",
    }


def _library_settings() -> tuple[str | None, ...]:
    return tuple(map(os.environ.get, (LIBRARY_SETTING, "R_LIBS", "R_LIBS_USER", "R_LIBS_SITE")))


@cache
def _home_on_path(path: str | None) -> Path:
    program = shutil.which("R", path=path)
    if program is None:
        raise RError(
            "R is not installed, or not on PATH. Run `uc-bridge setup-r`, "
            f"or set {_HOME_SETTING} to an R that you have."
        )
    return Path(_output([program, "RHOME"], dict(os.environ))[-1])


@cache
def _inspect(home: Path, _cache_key: tuple[str | None, ...]) -> Installation:
    options = ("--vanilla", "--default-packages=NULL")  # R then starts in half the time.
    command = [str(home / "bin" / "Rscript"), *options, str(SCRIPTS / "installation.R")]
    version, personal, *libraries = _output(command, clean_environment(home))
    if tuple(map(int, version.split(".")[:2])) < _OLDEST_R:
        raise RError(
            f"The R at {home} is version {version}, and uc_bridge needs 4.2 or later. "
            f"Upgrade it, or set {_HOME_SETTING} to a newer one."
        )
    return Installation(home, version, Path(personal), tuple(map(Path, libraries)))


def _output(command: list[str], environment: dict[str, str]) -> list[str]:
    try:
        done = subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
    except OSError as error:
        reason = str(error)
    else:
        if done.returncode == 0 and done.stdout.strip():
            return done.stdout.splitlines()
        reason = done.stderr.strip() or f"exit status {done.returncode}"
    raise RError(
        f"{command[0]} does not run ({reason}). Reinstall R, or set {_HOME_SETTING} to another."
    )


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
    """The description of the copy that R would load; empty if there is none."""
    for library in find().libraries:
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
        find()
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
    return {"R": find().version, **found}


def software() -> dict[str, str]:
    """The versions of all that decides a number, down to the R packages that others load."""
    return python_software() | versions(*sorted(with_dependencies(*versions())))
