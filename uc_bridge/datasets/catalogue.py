"""The entries of `sources.toml`, and where each one's files come from."""

import re
import tomllib
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files as package_files
from pathlib import Path
from typing import Any

from uc_bridge.errors import InputError, UcBridgeError, option, some
from uc_bridge.io.tables.text import key
from uc_bridge.runtime.download import download
from uc_bridge.runtime.output import sha256

_ANY_SERIES = "GEO"


@dataclass(frozen=True)
class Remote:
    """A file at its source."""

    url: str
    name: str
    sha256: str | None = None


@dataclass(frozen=True)
class Dataset:
    """A public cohort. `sources.toml` explains the keys."""

    name: str
    reader: str
    title: str
    files: dict[str, dict[str, str]]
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

    def remote(self, role: str, platform: str = "") -> Remote:
        parts = {"name": self.name, "series": self.series, "platform": platform}
        # GEO's folders hold a thousand accessions each.
        parts |= {f"{part}_group": re.sub(r"\d{1,3}$", "nnn", id_) for part, id_ in parts.items()}
        entry = {name: text.format(**parts) for name, text in self.files[role].items()}
        return Remote(**{"name": entry["url"].rpartition("/")[2], **entry})


@cache
def _entries() -> dict[str, dict[str, Any]]:
    return tomllib.loads((package_files("uc_bridge.datasets") / "sources.toml").read_text("utf-8"))


def names() -> list[str]:
    return [name for name in _entries() if name != _ANY_SERIES]


def find(name: str) -> Dataset:
    """The dataset of that name, in any case or punctuation. `GSE1-GPL2` names one platform."""
    entries = _entries()
    if accession := re.fullmatch(r"(GSE[0-9]+)(GPL[0-9]+)?", key(name).upper()):
        series, general = accession[1], entries[_ANY_SERIES]
        own = entries.get(series, {})
        platform = accession[2] or own.get("platform", "")
        merged = general | own | {"files": general["files"] | own.get("files", {})}
        merged |= {"series": series, "platform": platform}
        return Dataset(f"{series}-{platform}" if platform else series, **merged)
    for known in names():
        if key(name) in map(key, (known, *entries[known].get("aliases", ()))):
            return Dataset(known, **entries[known])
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
