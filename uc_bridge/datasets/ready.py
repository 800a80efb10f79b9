"""The cache of cohorts that are ready to pool, so that only the first benchmark prepares them."""

import json
import os
from functools import cache
from importlib import metadata
from pathlib import Path

from anndata import AnnData

from uc_bridge.datasets.catalogue import Dataset
from uc_bridge.errors import InputError
from uc_bridge.genes import symbols
from uc_bridge.io.cohort_files import read_anndata, write_cohort
from uc_bridge.r import installation
from uc_bridge.r.adapters.annotation import LENGTH_PACKAGE
from uc_bridge.runtime.cache import cache_folder
from uc_bridge.runtime.download import MIRROR_SETTING
from uc_bridge.runtime.fingerprints import PACKAGE, SCRIPTS, fingerprint

_MADE_FROM = "uc_bridge_made_from"
# All that a reader can import, since the later packages import from these and never the reverse.
_READING_PACKAGES = ("r", "genes", "pp", "io", "datasets")
_LIBRARIES = ("anndata", "numpy", "pandas", "rdata")


def load(dataset: Dataset) -> AnnData | None:
    """The stored cohort, or None unless today's code would make it again from the same files."""
    try:
        cohort = read_anndata(_path(dataset))
    except InputError:  # It is absent or damaged.
        return None
    made_from = json.loads(cohort.uns.pop(_MADE_FROM))
    downloads = list(map(Path, made_from["downloads"]))
    return cohort if made_from["key"] == _key(dataset, downloads) else None


def save(dataset: Dataset, cohort: AnnData, downloads: list[Path]) -> None:
    """Store the cohort, in place of any earlier version."""
    made_from = {"key": _key(dataset, downloads), "downloads": list(map(str, downloads))}
    cohort.uns[_MADE_FROM] = json.dumps(made_from)
    try:
        write_cohort(cohort, _path(dataset))
    finally:
        del cohort.uns[_MADE_FROM]


def _path(dataset: Dataset) -> Path:
    return cache_folder("cohorts") / f"{dataset.name.replace(':', '-')}.h5ad"


def _key(dataset: Dataset, downloads: list[Path]) -> str:
    found = [path.stat() for path in downloads if path.exists()]
    is_pinned = all({"sha256", "git_blob"} & set(file) for file in dataset.files.values())
    mirror = None if is_pinned else os.environ.get(MIRROR_SETTING)
    # R's packages name the genes and give their lengths.
    annotation = [
        None if installation.unavailable(package) else installation.installed_version(package)
        for package in (symbols.PACKAGE, LENGTH_PACKAGE)
    ]
    files = [(status.st_size, status.st_mtime_ns) for status in found]
    return fingerprint(repr(dataset), files, mirror, annotation, _reading_code())


@cache
def _reading_code() -> str:
    paths = [*PACKAGE.glob("*.py"), *SCRIPTS.glob("*.R")]
    for name in _READING_PACKAGES:
        paths += (PACKAGE / name).rglob("*.*")
    contents = [path.read_bytes() for path in sorted(paths) if path.suffix != ".pyc"]
    return fingerprint(contents, [metadata.version(name) for name in _LIBRARIES])
