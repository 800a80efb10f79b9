"""Tar and zip archives, as GDC, GEO and cBioPortal hand out their files."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import IO

from uc_bridge.errors import InputError
from uc_bridge.runtime.output import scratch_folder

MAX_BYTES, MAX_FILES = 50 * 10**9, 100_000

_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".zip")


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES) and path.is_file()


@contextmanager
def unpacked(archive: Path) -> Iterator[Path]:
    """A temporary folder with the archive's files, or its one top folder or file."""
    with scratch_folder() as scratch:
        top = scratch / archive.name
        top.mkdir()
        try:
            _unpack(archive, top)
        except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise InputError(
                f"{archive} is damaged, cut short or encrypted ({error}). Download it again, or "
                "unpack it yourself."
            ) from error
        except OSError as error:
            raise InputError(
                f"Cannot unpack {archive}: {error.strerror or error}. Unpack it yourself, and give "
                "the folder."
            ) from error
        while top.is_dir() and len(entries := list(top.iterdir())) == 1:
            top = entries[0]
        try:
            yield top
        except InputError as error:
            raise InputError(str(error).replace(str(scratch), str(archive.parent))) from error


def _unpack(archive: Path, folder: Path) -> None:
    """Only plain files are made, so no link can lead a later one out of the folder."""
    total = 0
    for count, (name, size, open_member) in enumerate(_files(archive), 1):
        inside = PureWindowsPath(name)  # It takes either kind of slash, and knows drives.
        if inside.anchor or ".." in inside.parts or any(":" in part for part in inside.parts):
            raise InputError(
                f"{archive} holds '{name}', which could land outside its folder. Nothing was "
                "kept. Ask for the files again."
            )
        if (total := total + size) > MAX_BYTES or count > MAX_FILES:
            raise InputError(
                f"{archive} is too large. The limits are {MAX_BYTES / 1e9:g} GB unpacked and "
                f"{MAX_FILES:,} files. Unpack the expression files yourself, and give those."
            )
        if any(part.startswith((".", "__MACOSX")) for part in inside.parts):
            continue
        target = folder.joinpath(*inside.parts)
        target.parent.mkdir(parents=True, exist_ok=True)
        with open_member() as source, target.open("xb") as copy:
            shutil.copyfileobj(source, copy)


def _files(archive: Path) -> Iterator[tuple[str, int, Callable[..., IO[bytes]]]]:
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                if not entry.is_dir():
                    yield entry.filename, entry.file_size, partial(zipped.open, entry)
        return
    with tarfile.open(archive) as tar:
        for member in tar:
            if member.isfile():
                yield member.name, member.size, partial(tar.extractfile, member)  # type: ignore[misc]
            elif not member.isdir():
                # Skipping it could lose a sample silently.
                raise InputError(
                    f"{archive} holds '{member.name}', which is a link or device and not a file. "
                    "Pack the files themselves, as `tar --dereference` does."
                )
        _check_end(tar)


def _check_end(tar: tarfile.TarFile) -> None:
    """Check for the zeros that end an archive: tarfile stops silently at a damaged header."""
    stream = tar.fileobj
    is_whole = stream.tell() >= tar.offset + tarfile.BLOCKSIZE
    if not is_whole or any(block.strip(b"\0") for block in iter(lambda: stream.read(1 << 20), b"")):
        raise tarfile.ReadError("it has no proper end")
