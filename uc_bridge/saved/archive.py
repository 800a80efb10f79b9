"""The container: a zip of `model.json` and numbered `.npy` arrays."""

import hashlib
import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from uc_bridge.errors import InputError
from uc_bridge.runtime.output import staged
from uc_bridge.saved.encoding import decode, encode
from uc_bridge.saved.version1 import upgraded

FORMAT = "uc_bridge model"
FORMAT_VERSION = 2
_INDEX = "model.json"
_MAX_BYTES = 2**30


def write_archive(contents: dict[str, Any], path: Path) -> None:
    arrays: list[np.ndarray] = []
    encoded = {name: encode(value, arrays) for name, value in contents.items()}
    index: dict[str, Any] = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "arrays": len(arrays),
    }
    index |= {"model": encoded}
    index["sha256"] = _checksum(index, arrays)
    with staged(path) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(_INDEX, json.dumps(index, indent=1, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(f"arrays/{number}.npy", "w") as member:
                np.save(member, array, allow_pickle=False)


def read_archive(path: Path) -> dict[str, Any]:
    """The contents. Damage surfaces as whatever zipfile, json or NumPy raise."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MAX_BYTES:
            raise ValueError("it unpacks to more than 1 GB")
        index = json.loads(archive.read(_INDEX)) if _INDEX in archive.namelist() else {}
        if index.get("format") != FORMAT:
            raise ValueError("it is a zip file of something else")
        if index["format_version"] > FORMAT_VERSION:
            raise NewerFormat(
                f"{path} has model format version {index['format_version']}, and this uc_bridge "
                f"reads up to {FORMAT_VERSION}. Upgrade uc_bridge."
            )
        arrays = [
            np.lib.format.read_array(
                io.BytesIO(archive.read(f"arrays/{number}.npy")), allow_pickle=False
            )
            for number in range(index["arrays"])
        ]
    contents = {name: decode(value, arrays) for name, value in index["model"].items()}
    checksum = index.pop("sha256", None)
    is_version_1 = index["format_version"] == 1 and checksum is None
    if not is_version_1 and checksum != _checksum(index, arrays):
        raise ValueError("its content was changed after it was saved: the checksum differs")
    return upgraded(contents) if is_version_1 else contents


def _checksum(index: dict[str, Any], arrays: list[np.ndarray]) -> str:
    """Of all content, and not of how it is indented or packed."""
    shapes = [[array.dtype.str, array.shape] for array in arrays]
    digest = hashlib.sha256(json.dumps([index, shapes]).encode())
    for array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()


class NewerFormat(InputError):
    """A sound file that this release is too old to read."""
