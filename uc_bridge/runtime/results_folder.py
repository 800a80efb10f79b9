"""A folder of results: written whole or not at all, and never over another run's unasked."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from uc_bridge.errors import InputError, some
from uc_bridge.runtime.output import staged

_RECORD = "run.json"
_IDENTITY = ("inputs", "methods", "parameters")


def check_folder(
    folder: Path, run: Mapping[str, Any], *, overwrite: bool, names: Sequence[str] = ()
) -> None:
    """Refuse a folder in which this run would replace what is not its own.

    Parameters
    ----------
    folder
        Where the results will go.
    run
        Its record, or the part that is known so far.
    overwrite
        Allow another run's results to be replaced.
    names
        The files that it will write.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and results are a folder. Choose another name.")
    in_the_way = [name for name in (_RECORD, "report.html", *names) if (folder / name).exists()]
    earlier, as_stored = _earlier_run(folder), json.loads(json.dumps(run))
    same_run = all(earlier.get(key) == as_stored[key] for key in _IDENTITY if key in run)
    if in_the_way and not same_run and not overwrite:
        raise InputError(
            f"{folder} holds other results ({some(in_the_way, 3)}). "
            "Choose another folder, or pass --overwrite to replace them."
        )


@contextmanager
def results_folder(folder: Path, run: Mapping[str, Any], *, overwrite: bool) -> Iterator[Path]:
    """Write results whole or not at all. Files that are no run's are left alone.

    Parameters
    ----------
    folder
        Where the files move once the block has succeeded. Those of the run that they replace go.
    run
        The record for `run.json`.
    overwrite
        Replace another run's results, and remove tables that were added to this same run.

    Returns
    -------
    A scratch folder to write in.
    """
    check_folder(folder, run, overwrite=overwrite)
    with staged(folder / _RECORD) as record:
        draft = record.parent
        yield draft
        files = _files(draft)
        check_folder(folder, run, overwrite=overwrite, names=files)
        earlier = _earlier_run(folder)
        outdated = [name for name in _files(folder) if name in earlier.get("files", [])]
        kept = []
        if not overwrite and not earlier.get("unfinished"):
            kept = [name for name in outdated if name not in files and "/" not in name]
            outdated = [name for name in outdated if name not in kept]
        text = json.dumps({**run, "files": sorted([*files, *kept])}, indent=2) + "\n"
        record.write_text(text, encoding="utf-8")
        # The record comes first and says that the files are on their way, so that a run which is
        # killed here is not taken for a whole one, and can be repeated without --overwrite.
        unfinished = {**run, "files": sorted({*files, *outdated}), "unfinished": True}
        with staged(folder / _RECORD) as notice:
            notice.write_text(json.dumps(unfinished, indent=2) + "\n", encoding="utf-8")
        for name in outdated:
            (folder / name).unlink()
        for name in files:
            (folder / name).parent.mkdir(exist_ok=True)
            (draft / name).replace(folder / name)


def _files(folder: Path) -> list[str]:
    found = (*folder.glob("*"), *folder.glob("figures/*"), *folder.glob("tables/*"))
    return sorted(path.relative_to(folder).as_posix() for path in found if path.is_file())


def _earlier_run(folder: Path) -> dict[str, Any]:
    try:
        record = json.loads((folder / _RECORD).read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) else {}
