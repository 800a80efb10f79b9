"""Scratch folders. They hold patients' data, so the next run removes those of a killed one."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PREFIX, _LOCK = ".uc-bridge-", ".lock"
_PATTERN = _PREFIX + "[a-z0-9_]" * 8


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
