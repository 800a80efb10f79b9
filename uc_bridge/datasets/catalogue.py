"""The entries of `sources.toml`."""

import re
import tomllib
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files as package_files
from typing import Any

from uc_bridge.errors import InputError
from uc_bridge.io.tables.text import key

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
