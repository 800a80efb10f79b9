"""Writing files and results folders: whole or not at all, and never over the user's work."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from uc_bridge.errors import InputError, UcBridgeError, option, some

_PREFIX, _LOCK = ".uc-bridge-", ".lock"
_PATTERN = _PREFIX + "[a-z0-9_]" * 8

_RECORD = "run.json"
_IDENTITY = ("inputs", "methods", "parameters")
# The record's key for the SHA-256 of each file as it was written, and of the record's other keys.
_DIGESTS = "sha256"


@contextmanager
def results_folder(folder: Path, run: Mapping[str, Any], *, overwrite: bool) -> Iterator[Path]:
    """Write results whole or not at all. Files that no run wrote are left alone.

    Parameters
    ----------
    folder
        Where the files move once the block has succeeded. Those of the run that they replace go.
    run
        The record for `run.json`.
    overwrite
        Replace another run's results and edited files, and remove tables that were added to this
        same run.

    Returns
    -------
    A scratch folder to write in.
    """
    check_folder(folder, run, overwrite=overwrite)
    with staged(folder / _RECORD) as record:
        draft = record.parent
        yield draft
        new = {name: sha256(draft / name) for name in _files(draft)}
        check_folder(folder, run, overwrite=overwrite, names=list(new))
        earlier = _earlier_run(folder)
        old = {name: earlier.get(_DIGESTS, {}).get(name, "") for name in _listed(folder, earlier)}
        kept = {}
        if not overwrite and not earlier.get("unfinished"):
            kept = {name: old[name] for name in old if name not in new and "/" not in name}
        _write_record(record, run, new | kept)
        # The record is first written as unfinished, with both digests of each file. A run that is
        # killed here is then not taken for complete, and can be repeated without `overwrite`.
        either = {name: f"{old.get(name, '')} {new.get(name, '')}" for name in old | new}
        with staged(folder / _RECORD) as notice:
            unfinished = {name: either[name] for name in either if name not in kept}
            _write_record(notice, {**run, "unfinished": True}, unfinished)
        for name in old.keys() - kept.keys():
            (folder / name).unlink()
        for name in new:
            (folder / name).parent.mkdir(exist_ok=True)
            (draft / name).replace(folder / name)


def save_table(table: pd.DataFrame, path: Path, *, overwrite: bool) -> None:
    """Write a TSV whole or not at all. A file that holds something else needs `overwrite`."""
    with staged(path) as draft:
        write_table(table, draft)
        unchanged = path.is_file() and path.read_bytes() == draft.read_bytes()
        check_free(path, overwrite=overwrite or unchanged)


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """A private folder, which is locked while it is in use and removed afterwards.

    Parameters
    ----------
    parent
        Where to make it; by default in `TMPDIR`.

    Returns
    -------
    An empty folder.
    """
    with tempfile.TemporaryDirectory(prefix=_PREFIX, dir=parent, ignore_cleanup_errors=True) as top:
        lock = FileLock(Path(top, _LOCK), thread_local=False)
        with suppress(OSError, NotImplementedError):  # Some cluster file systems have no locks.
            lock.acquire()
        try:
            # `remove_abandoned` looks for this folder, so it is made only after the lock is taken.
            (folder := Path(top, "new")).mkdir()
            yield folder
        finally:
            shutil.rmtree(Path(top, "new"), ignore_errors=True)
            lock.release()


def remove_abandoned(parent: Path) -> None:
    """Remove the scratch folders that no live process holds.

    Parameters
    ----------
    parent
        The folder to look in, besides `TMPDIR`.
    """
    for place in (parent, Path(tempfile.gettempdir())):
        for top in place.glob(_PATTERN):
            # A lock that is held raises an OSError, as does another user's folder.
            with suppress(OSError, NotImplementedError):
                if not top.is_symlink() and (top / "new").is_dir():
                    with FileLock(top / _LOCK, timeout=0):
                        shutil.rmtree(top)


@contextmanager
def staged(
    destination: Path,
    *,
    remedy: str = "Choose another place, or free some space.",
    tidy: bool = True,
) -> Iterator[Path]:
    """A scratch path beside `destination`, which replaces it once the block has succeeded.

    Parameters
    ----------
    destination
        The file or folder to write.
    remedy
        What the error advises if that fails.
    tidy
        First remove what killed runs left there, which means listing the folder.
    """
    made = [folder for folder in destination.parents if not folder.exists()]
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        if tidy:
            remove_abandoned(destination.parent)
        with scratch_folder(destination.parent) as scratch:
            draft = scratch / destination.name
            yield draft
            draft.replace(destination)
    except OSError as error:
        raise UcBridgeError(
            f"Cannot write {destination}: {error.strerror or error}. {remedy}"
        ) from error
    finally:
        for folder in made:
            with suppress(OSError):  # It is not empty, because the write succeeded.
                folder.rmdir()


def check_free(path: Path, *, overwrite: bool) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder, and the output is one file. Give a file name.")
    if path.exists() and not overwrite:
        raise InputError(
            f"{path} exists. Choose another name, or pass {option('overwrite', True)} to replace "
            "it."
        )


def refuse_edits(changed: Sequence[Path]) -> None:
    """The rule for every output: what was changed since it was written needs `overwrite`."""
    if changed:
        raise InputError(
            f"{some(map(str, changed), 3)} may hold your own work: it was changed since uc_bridge "
            "wrote it, or has no record to show otherwise. Write somewhere else, or pass "
            f"{option('overwrite', True)} to replace it."
        )


def check_room(draft: Path, size: int) -> None:
    """Raise `OSError` unless `size` bytes fit. They are written, as free space ignores quotas."""
    block = bytes(1 << 20)
    with draft.open("wb") as file:
        for _ in range(0, size, len(block)):
            file.write(block)
    draft.unlink()


def write_table(table: pd.DataFrame, path: Path, *, sep: str = "\t") -> None:
    """Write a TSV in which text that a spreadsheet would run as a formula stays text."""

    def as_text(cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        # The writer quotes a line feed, but may leave a lone carriage return to start a new row.
        text = cell.replace("\r\n", "\n").replace("\r", "\n")
        return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\n")) else text

    safe = table.copy()
    for at, (_, column) in enumerate(table.items()):
        if not pd.api.types.is_numeric_dtype(column):
            safe.isetitem(at, column.map(as_text))
    safe.rename(columns=as_text).to_csv(path, sep=sep, index=False, lineterminator="\n")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_folder(
    folder: Path, run: Mapping[str, Any], *, overwrite: bool, names: Sequence[str] = ()
) -> None:
    """Refuse a folder in which this run would replace another's results, or the user's work.

    Parameters
    ----------
    folder
        Where the results will go.
    run
        Its record, or the part that is known so far.
    overwrite
        Allow anything to be replaced.
    names
        The files that it will write.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and results are a folder. Choose another name.")
    in_the_way = [name for name in (_RECORD, "report.html", *names) if (folder / name).exists()]
    if overwrite or not in_the_way:
        return
    earlier, as_stored = _earlier_run(folder), json.loads(json.dumps(run))
    if any(earlier.get(key) != as_stored[key] for key in _IDENTITY if key in run):
        raise InputError(
            f"{folder} holds other results ({some(in_the_way, 3)}). "
            f"Choose another folder, or pass {option('overwrite', True)} to replace them."
        )
    # A run replaces all the figures and tables of the one before it, whatever their names.
    at_risk = {*in_the_way, *(name for name in _listed(folder, earlier) if "/" in name)}
    written = earlier.get(_DIGESTS, {})
    digests = {name: _digest(folder, name, earlier) for name in sorted(at_risk)}
    refuse_edits([folder / name for name in digests if digests[name] not in written.get(name, "")])


def _write_record(path: Path, run: Mapping[str, Any], digests: Mapping[str, str]) -> None:
    record = json.loads(json.dumps({**run, "files": sorted(digests)}))
    record[_DIGESTS] = dict(sorted({**digests, _RECORD: _record_digest(record)}.items()))
    path.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


def _record_digest(record: Mapping[str, Any]) -> str:
    rest = {key: value for key, value in record.items() if key != _DIGESTS}
    return hashlib.sha256(json.dumps(rest, sort_keys=True).encode()).hexdigest()


def _digest(folder: Path, name: str, record: Mapping[str, Any]) -> str:
    if name == _RECORD:
        return _record_digest(record)
    return sha256(folder / name) if (folder / name).is_file() else "a folder"


def _listed(folder: Path, record: Mapping[str, Any]) -> list[str]:
    """The files of that run which are still there."""
    return [name for name in _files(folder) if name in record.get("files", [])]


def _files(folder: Path) -> list[str]:
    found = (*folder.glob("*"), *folder.glob("figures/*"), *folder.glob("tables/*"))
    return sorted(path.relative_to(folder).as_posix() for path in found if path.is_file())


def _earlier_run(folder: Path) -> dict[str, Any]:
    try:
        record = json.loads((folder / _RECORD).read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) else {}
