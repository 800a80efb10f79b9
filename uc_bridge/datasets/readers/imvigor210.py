"""The R package IMvigor210CoreBiologies: its tarball, its folder, or its `cds.RData`."""

import shutil
import tarfile
import zlib
from pathlib import Path, PurePosixPath

from uc_bridge.datasets.catalogue import Dataset, Supply
from uc_bridge.datasets.readers import Parts
from uc_bridge.errors import InputError, UcBridgeError, option
from uc_bridge.r import installation
from uc_bridge.r.adapters.rdata import read_gene_lists
from uc_bridge.r.calls import require

PACKAGE = "IMvigor210CoreBiologies"
_COUNTS, _MUTATIONS, _SIGNATURES = "cds.RData", "fmone.RData", "human_gene_signatures.RData"
_LARGEST_MEMBER = 2**30


def read_imvigor210(dataset: Dataset, supply: Supply) -> Parts:
    require()  # Without R, the download would be for nothing.
    given = _locate(dataset, supply)
    counts = given if given.suffix.lower() in (".rdata", ".rda") else _unpack(given, supply.scratch)
    extras = {}
    for role, name in (("mutations", _MUTATIONS), ("signatures", _SIGNATURES)):
        if (path := counts.with_name(name)).is_file():
            extras[role] = supply.record(role, path)
        else:
            supply.log.append(f"No {role}: {name} is not beside {counts.name}.")
    return Parts(
        counts,
        unit="counts",
        mutations=extras.get("mutations"),
        gene_sets=read_gene_lists(extras["signatures"]) if "signatures" in extras else {},
    )


def _locate(dataset: Dataset, supply: Supply) -> Path:
    """The counts, or the tarball that holds them."""
    if supply.path is None:
        for library in installation.find().libraries:
            if (installed := library / PACKAGE / "data" / _COUNTS).is_file():
                supply.log.append(f"Source: the installed R package {PACKAGE}.")
                return supply.record("expression", installed)
        return _download(dataset, supply)
    found = supply.file or supply.local(
        _COUNTS, f"data/{_COUNTS}", f"{PACKAGE}/data/{_COUNTS}", f"{PACKAGE}*.tar", "cds*.RData"
    )
    if found is None:
        raise InputError(
            f"{supply.path} has no {_COUNTS}. Give {option('path')} that file, "
            f"the folder of {PACKAGE}, or "
            f"its tarball from {dataset.remote('expression').url}"
        )
    return supply.record("expression", found)


def _download(dataset: Dataset, supply: Supply) -> Path:
    """The tarball from its makers, or else its three data files from a copy of the package."""
    try:
        return supply.get("expression", dataset.remote("expression"))
    except UcBridgeError as error:
        first = str(error)
    supply.log.append(f"{dataset.remote('expression').url} failed, so a copy was used.")
    roles = {"expression": "counts", "mutations": "mutations", "signatures": "signatures"}
    try:
        for role, name in roles.items():
            remote = dataset.remote(name)
            shutil.copyfile(supply.get(role, remote), supply.scratch / remote.name)
    except UcBridgeError as error:
        raise UcBridgeError(f"Both sources failed.\n{first}\n{error}") from None
    return supply.scratch / _COUNTS


def _unpack(tarball: Path, scratch: Path) -> Path:
    """Copy the three data files out. No name in the archive is ever used as a path."""
    try:
        with tarfile.open(tarball) as archive:
            for member in archive:
                name = PurePosixPath(member.name)
                if name.parent.name != "data" or name.name not in (
                    _COUNTS,
                    _MUTATIONS,
                    _SIGNATURES,
                ):
                    continue
                target = scratch / name.name
                if problem := _problem(member, target):
                    raise InputError(
                        f"{tarball} is not the package as published: '{member.name}' {problem}. "
                        "Download it again."
                    )
                with archive.extractfile(member) as packed, target.open("xb") as copy:  # type: ignore[union-attr]
                    shutil.copyfileobj(packed, copy)
    except (tarfile.TarError, EOFError, zlib.error, OSError) as error:
        raise InputError(
            f"Cannot unpack {tarball} ({str(error).splitlines()[0].rstrip(':')}). Give "
            f"{option('path')} the "
            f"whole tarball of {PACKAGE}, or its {_COUNTS}."
        ) from error
    if not (scratch / _COUNTS).is_file():
        raise InputError(f"{tarball} holds no data/{_COUNTS}. Use the tarball of {PACKAGE}.")
    return scratch / _COUNTS


def _problem(member: tarfile.TarInfo, target: Path) -> str | None:
    name = PurePosixPath(member.name)
    if name.is_absolute() or ".." in name.parts:
        return "points outside the archive"
    if not member.isfile():
        return "is a link or not a plain file"
    if member.size > _LARGEST_MEMBER:
        return f"has {member.size:,} bytes"
    return "is there twice" if target.exists() else None
