"""The entries of `sources.toml`, and where each one's files come from."""

import re
import tomllib
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache
from importlib.resources import files as package_files
from pathlib import Path
from typing import Any

from uc_bridge.errors import InputError, UcBridgeError, option, some
from uc_bridge.io.tables.text import key
from uc_bridge.pp.origins import origin_names, public_cohort
from uc_bridge.runtime.download import download
from uc_bridge.runtime.output import sha256

_ANY_SERIES = "GEO"
_CLINSETS = (
    "https://raw.githubusercontent.com/bhklab/ClinSets/"
    "b26e9c2824de95c9b1988bb9b13e421cff556f71/data"
)


class Treatment(StrEnum):
    """What a cohort's patients were given."""

    PD1 = "anti-PD-(L)1"
    CTLA4 = "anti-CTLA-4"
    WITH_CHEMOTHERAPY = "anti-PD-(L)1 with chemotherapy"
    WITH_OTHERS = "anti-PD-(L)1 with other drugs"


@dataclass(frozen=True)
class Remote:
    """A file at its source."""

    url: str
    name: str
    sha256: str | None = None
    git_blob: str | None = None


@dataclass(frozen=True)
class Dataset:
    """A public cohort. `sources.toml` explains the keys."""

    name: str
    reader: str
    files: dict[str, dict[str, str]]
    title: str = ""
    """What reports call it, such as "Gide 2019"."""
    description: str = ""
    citation: str = ""
    terms: str = ""
    treatment: Treatment | None = None
    """None for a cohort that had no checkpoint inhibitor."""
    patients: int | None = None
    outcomes: list[str] = field(default_factory=list)
    """Some of `response`, `os`, `pfs` and `dss`."""
    response: str = "RECIST"
    """How response was judged."""
    has_expression: bool = True
    has_tmb: bool = False
    left_out: str = ""
    """Why a checkpoint-inhibitor cohort is not in the default pool, as a sentence."""
    opened: bool = False
    """Whether its reader has been run on the real files."""
    note: str = ""
    cancer: str | None = None
    aliases: list[str] = field(default_factory=list)
    series: str = ""
    platform: str = ""
    samples: int | None = None
    rows: int = 0
    unit: str | None = None
    fields: list[str] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    keep: dict[str, str] = field(default_factory=dict)
    drop: dict[str, str] = field(default_factory=dict)
    recode: dict[str, dict[str, str]] = field(default_factory=dict)
    prepared: dict[str, str] = field(default_factory=dict)

    @property
    def study(self) -> str:
        """The same for cohorts of one paper, such as "Ravi et al. 2023"."""
        return self.citation.partition(",")[0]

    @property
    def in_default_pool(self) -> bool:
        return self.treatment is not None and not self.left_out

    @property
    def shares_patients_with(self) -> list[str]:
        """The datasets that hold some of its patients, or may."""
        from_origins = public_cohort(self.name)
        return origin_names(from_origins.shares_patients_with) if from_origins else []

    def remote(self, role: str, platform: str = "") -> Remote:
        parts = {"name": self.name, "series": self.series, "platform": platform}
        # GEO's folders hold a thousand accessions each.
        parts |= {f"{part}_group": re.sub(r"\d{1,3}$", "nnn", id_) for part, id_ in parts.items()}
        entry = {
            name: text.format(**parts, clinsets=_CLINSETS)
            for name, text in self.files[role].items()
        }
        return Remote(**{"name": entry["url"].rpartition("/")[2], **entry})


@cache
def _entries() -> dict[str, dict[str, Any]]:
    return tomllib.loads((package_files("uc_bridge.datasets") / "sources.toml").read_text("utf-8"))


def names() -> list[str]:
    return [name for name in _entries() if name != _ANY_SERIES]


def checkpoint_cohorts() -> list[Dataset]:
    """Every cohort of the catalogue that was treated with a checkpoint inhibitor."""
    return [dataset for dataset in map(find, names()) if dataset.treatment]


def _dataset(name: str, entry: dict[str, Any]) -> Dataset:
    entry = {"title": name, **entry}
    if "treatment" in entry:
        entry["treatment"] = treatment = Treatment(entry["treatment"])
        if treatment != Treatment.PD1:
            entry["left_out"] = f"Its patients had {treatment}, not anti-PD-(L)1 alone."
    return Dataset(name, **entry)


def find(name: str) -> Dataset:
    """The dataset of that name, in any case or punctuation. `GSE1-GPL2` names one platform."""
    entries = _entries()
    spellings = {
        key(spelling): known
        for known in names()
        for spelling in (known, *entries[known].get("aliases", ()))
    }
    name = spellings.get(key(name), name)
    if accession := re.fullmatch(r"(GSE[0-9]+)(GPL[0-9]+)?", key(name).upper()):
        series, general = accession[1], entries[_ANY_SERIES]
        own = entries.get(series, {})
        platform = accession[2] or own.get("platform", "")
        merged = general | own | {"files": general["files"] | own.get("files", {})}
        merged |= {"series": series, "platform": platform}
        return _dataset(f"{series}-{platform}" if platform else series, merged)
    if name in names():
        return _dataset(name, entries[name])
    raise InputError(
        f"Unknown dataset '{name}'. Choose one of {', '.join(names())}, or any other GEO series by "
        "its GSE number."
    )


@dataclass
class Supply:
    """Hands files to a reader, and keeps a record of them. With `path`, it downloads nothing."""

    path: Path | None
    """A folder, or the dataset's main file with the others beside it."""
    scratch: Path
    """An empty folder that lasts until the cohort is made."""
    genes: Path | None = None
    """The user's own gene table or probe map."""
    sources: dict[str, str] = field(default_factory=dict)
    log: list[str] = field(default_factory=list)

    @property
    def file(self) -> Path | None:
        return self.path if self.path and not self.path.is_dir() else None

    @property
    def folder(self) -> Path | None:
        return self.file.parent if self.file else self.path

    def local(self, *patterns: str) -> Path | None:
        """The user's file, gzipped or not, for the first of the patterns that matches any."""
        if self.folder is None:
            return None
        for pattern in patterns:
            plain = pattern.removesuffix(".gz")
            found = sorted(self.folder.glob(f"{plain}.gz")) or sorted(self.folder.glob(plain))
            if len(found) > 1:
                raise InputError(
                    f"{self.folder} holds {some(path.name for path in found)}, and any could be "
                    "meant. Keep one there."
                )
            if found:
                return found[0]
        return None

    def main(self, role: str, remote: Remote) -> Path:
        """The file that `--from FILE` stands for, whatever its name."""
        return self.record(role, self.file) if self.file else self.get(role, remote)

    def get(self, role: str, remote: Remote) -> Path:
        if self.path is None:
            return self.record(role, self._download(remote))
        if found := self.local(remote.name):
            return self.record(role, found)
        raise InputError(
            f"{self.folder} has no {remote.name}, and with {option('path')} nothing is "
            "downloaded. Save it "
            f"there from {remote.url}"
        )

    def record(self, role: str, path: Path) -> Path:
        self.sources[role] = f"{path.name} sha256:{sha256(path)}"
        return path

    def _download(self, remote: Remote) -> Path:
        remedy = (
            f"Try again, or save it as {remote.name} in a folder with the cohort's other files, "
            f"and give that folder with {option('path')}."
        )
        path = download(remote.url, remedy=remedy, sha256=remote.sha256)
        with path.open("rb") as stream:
            start = stream.read(200).lstrip().lower()
        # A sign-in or error page comes with the status 200, and would stay in the cache for good.
        if not start or start.startswith((b"<!doctype", b"<html", b"<?xml")):
            path.unlink()
            answer = "a web page" if start else "nothing"
            raise UcBridgeError(f"Cannot download {remote.url}: {answer} came instead. {remedy}")
        checked = ", with the known checksum" if remote.sha256 else ""
        self.log.append(f"Source: {remote.url}{checked}.")
        return path
