"""The entries of `sources.toml`, and where each one's files come from."""

import re
import tomllib
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache
from importlib.resources import files as package_files
from pathlib import Path
from typing import Any

import pandas as pd

from uc_bridge.errors import InputError, option, some
from uc_bridge.io.tables.text import key
from uc_bridge.pp.origins import origin_names, public_cohort
from uc_bridge.runtime.download import download, is_as_pinned
from uc_bridge.runtime.output import sha256

_ANY_SERIES, _ANY_STUDY = "GEO", "cbioportal"
_RECIST = "RECIST"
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

    # What is known of it without a download.
    title: str = ""
    description: str = ""
    note: str = ""
    citation: str = ""
    terms: str = ""
    cancer: str | None = None
    treatment: Treatment | None = None
    patients: int | None = None
    outcomes: list[str] = field(default_factory=list)
    response: str = _RECIST
    has_expression: bool = True
    has_tmb: bool = False
    opened: bool = False
    aliases: list[str] = field(default_factory=list)

    # Its place among the others.
    left_out: str = ""
    not_pooled: dict[str, str] = field(default_factory=dict)
    copy_of: str = ""
    stand_in: str = ""

    # For its reader.
    series: str = ""
    platform: str = ""
    profile: str = ""
    samples: int | None = None
    rows: int = 0
    unit: str | None = None
    fields: list[str] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    keep: dict[str, str] = field(default_factory=dict)
    drop: dict[str, str] = field(default_factory=dict)
    recode: dict[str, dict[str, str]] = field(default_factory=dict)
    prepared: dict[str, str] = field(default_factory=dict)
    patient_pattern: str = ""
    responder_pattern: str = ""
    benefit_months: int = 0
    days_per_month: float = 0

    @property
    def study(self) -> str:
        """The same for cohorts of one paper, such as "Ravi et al. 2023"."""
        return self.citation.partition(",")[0]

    @property
    def is_recist(self) -> bool:
        """Whether it has responses, and a responder is a patient with CR or PR."""
        return "response" in self.outcomes and self.response == _RECIST

    @property
    def in_default_pool(self) -> bool:
        return self.treatment is not None and not self.left_out

    @property
    def public_name(self) -> str | None:
        """What `obs["public_cohort"]` and a signature's `derived_from` call its patients."""
        entry = public_cohort(self.copy_of or self.series or self.name)
        return entry.name if entry else None

    @property
    def shares_patients_with(self) -> list[str]:
        """The datasets that hold some of its patients, or may."""
        entry = public_cohort(self.public_name or "")
        return origin_names(entry.shares_patients_with) if entry else []

    def remote(self, role: str, platform: str = "", file: str = "") -> Remote:
        parts = {"name": self.name, "series": self.series, "platform": platform}
        # GEO's folders hold a thousand accessions each.
        parts |= {f"{part}_group": re.sub(r"\d{1,3}$", "nnn", id_) for part, id_ in parts.items()}
        parts |= {"file": file, "clinsets": _CLINSETS}
        entry = {name: text.format(**parts) for name, text in self.files[role].items()}
        return Remote(**{"name": entry["url"].rpartition("/")[2], **entry})


@cache
def _entries() -> dict[str, dict[str, Any]]:
    return tomllib.loads((package_files("uc_bridge.datasets") / "sources.toml").read_text("utf-8"))


def names() -> list[str]:
    return [name for name in _entries() if name not in (_ANY_SERIES, _ANY_STUDY)]


def checkpoint_cohorts() -> list[Dataset]:
    """Every cohort that was treated with a checkpoint inhibitor, without its further copies."""
    return [found for found in map(find, names()) if found.treatment and not found.copy_of]


def find(name: str) -> Dataset:
    """The dataset of that name, in any case or punctuation.

    `GSE1-GPL2` names one platform of a series, and `cbioportal:STUDY:PROFILE` one of a study's
    expression profiles.
    """
    if study := re.fullmatch(r"(?i)cbioportal:(\w[\w-]*)(?::([\w.-]+))?", name.strip(), re.ASCII):
        series, profile = study[1].lower(), study[2] or ""
        whole = f"{_ANY_STUDY}:{series}"
        entry = _filled(whole, _ANY_STUDY) | {"series": series, "profile": profile}
        return _dataset(f"{whole}:{profile}" if profile else whole, entry)
    name = _spellings().get(key(name), name)
    if accession := re.fullmatch(r"(GSE[0-9]+)(GPL[0-9]+)?", key(name).upper()):
        series = accession[1]
        entry = _filled(series, _ANY_SERIES)
        platform = accession[2] or entry.get("platform", "")
        entry |= {"series": series, "platform": platform}
        return _dataset(f"{series}-{platform}" if platform else series, entry)
    if name in names():
        return _dataset(name, _entries()[name])
    similar = [known for known in names() if key(name) and key(name) in key(known)]
    raise InputError(
        f"Unknown dataset '{name}'. "
        + (f"Did you mean {some(similar)}? " if similar else "")
        + "`uc-bridge fetch --list` shows the names. Any GEO series works too, by its GSE number, "
        "and any study of cBioPortal, as cbioportal:STUDY."
    )


@cache
def _spellings() -> dict[str, str]:
    return {
        key(spelling): name
        for name in names()
        if not name.startswith(_ANY_STUDY)
        for spelling in (name, *_entries()[name].get("aliases", ()))
    }


def _filled(name: str, archive: str) -> dict[str, Any]:
    """What holds for all of an archive's studies, and then what is known of this one."""
    general, own = _entries()[archive], _entries().get(name, {})
    return general | own | {"files": general["files"] | own.get("files", {})}


def _dataset(name: str, entry: dict[str, Any]) -> Dataset:
    entry = {"title": name, **entry}
    if original := entry.get("copy_of"):
        known = _entries()[original]
        entry = {fact: known[fact] for fact in ("citation", "cancer", "treatment")} | entry
        entry["left_out"] = f"It is another copy of {known['title']}."
    if "treatment" in entry:
        entry["treatment"] = treatment = Treatment(entry["treatment"])
        if treatment != Treatment.PD1:
            entry.setdefault("left_out", "Its patients did not have anti-PD-(L)1 alone.")
    return Dataset(name, **entry)


def available() -> pd.DataFrame:
    """List the public cohorts that `fetch` knows by name. Nothing is downloaded.

    Returns
    -------
    A row for each name, with its `title`, `cancer`, `treatment`, number of `patients` and
    `outcomes`; how `response` was judged; whether it has `expression` and `tmb`; whether the
    benchmark pools it by default (`pooled`) and, if not, why (`left_out`); the cohort that it is a
    `copy_of` or `shares_patients_with`; whether it has been `read_from_real_files`; and its
    `citation`, `terms` and `note`.

    Examples
    --------
    >>> ucb.datasets.available().query("cancer == 'melanoma' and pooled")
    """
    rows = {
        name: {
            "title": dataset.title,
            "cancer": dataset.cancer,
            "treatment": str(dataset.treatment or ""),
            "patients": dataset.patients,
            "outcomes": ", ".join(dataset.outcomes),
            "response": dataset.response if "response" in dataset.outcomes else "",
            "expression": dataset.has_expression,
            "tmb": dataset.has_tmb,
            "pooled": dataset.in_default_pool,
            "left_out": dataset.left_out,
            "copy_of": dataset.copy_of,
            "shares_patients_with": ", ".join(dataset.shares_patients_with),
            "read_from_real_files": dataset.opened,
            "citation": dataset.citation,
            "terms": dataset.terms,
            "note": dataset.note,
        }
        for name, dataset in zip(names(), map(find, names()), strict=True)
    }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("name")
    return table.astype({"patients": "Int64"})


@dataclass
class Supply:
    """Hands files to a reader, and keeps a record of them. With `path`, it downloads nothing."""

    path: Path | None
    """A folder, or the dataset's main file with the others beside it."""
    scratch: Path
    """An empty folder that lasts until the cohort is made."""
    cleanup: ExitStack
    """For whatever else must last that long."""
    genes: Path | None = None
    """The user's own gene table or probe map."""
    sources: dict[str, str] = field(default_factory=dict)
    log: list[str] = field(default_factory=list)
    downloads: list[Path] = field(default_factory=list)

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
            return self.record(role, self.download(remote))
        if found := self.local(remote.name):
            return self.record(role, found)
        raise InputError(
            f"{self.folder} has no {remote.name}, and with {option('path')} nothing is "
            "downloaded. Save it "
            f"there from {remote.url}"
        )

    def exact(self, dataset: Dataset, role: str) -> Path:
        """A file that must be the published one, since its reader corrects that file's faults."""
        remote = dataset.remote(role)
        path = (self.main if len(dataset.files) == 1 else self.get)(role, remote)
        if self.path and not is_as_pinned(path, remote.sha256, remote.git_blob):
            raise InputError(
                f"{path} is not the published file of {dataset.title}. Save it again from "
                f"{remote.url}, or read your own version with `uc-bridge import`."
            )
        return path

    def record(self, role: str, path: Path) -> Path:
        self.sources[role] = f"{path.name} sha256:{sha256(path)}"
        return path

    def download(self, remote: Remote, check: Callable[[Path], str | None] | None = None) -> Path:
        remedy = (
            f"Try again, or save it as {remote.name} in a folder with the cohort's other files, "
            f"and give that folder with {option('path')}."
        )
        pins = {"sha256": remote.sha256, "git_blob": remote.git_blob}
        path = download(remote.url, remedy=remedy, check=check or _instead_of_data, **pins)
        checked = ", with the known checksum" if any(pins.values()) else ""
        self.log.append(f"Source: {remote.url}{checked}.")
        self.downloads.append(path)
        return path


def _instead_of_data(path: Path) -> str | None:
    """A sign-in or error page comes with the status 200, and would stay in the cache for good."""
    with path.open("rb") as stream:
        start = stream.read(200).lstrip().lower()
    if not start:
        return "nothing came instead"
    is_page = start.startswith((b"<!doctype", b"<html", b"<?xml"))
    return "a web page came instead" if is_page else None
