"""Writing a results folder atomically, without replacing another run's files or a user's edits."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from uc_bridge.errors import InputError, option, some
from uc_bridge.runtime.output import refuse_edits, sha256, staged

_RECORD = "run.json"
_IDENTITY = ("inputs", "methods", "parameters")
# The record's key for the SHA-256 of each file as it was written, and of the record's other keys.
_DIGESTS = "sha256"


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
