"""What uc_bridge keeps to reuse: the cache's folder, and finished work in it."""

import hashlib
import marshal
import os
import shutil
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from uc_bridge.errors import InputError, UcBridgeError, some
from uc_bridge.runtime.output import staged

_SETTING = "UC_BRIDGE_CACHE"

_CHECKSUM_BYTES = 32


def cache_root() -> Path:
    """The cache. Even under `UC_BRIDGE_CACHE` it is a folder of its own, so clearing is safe."""
    if parent := os.environ.get(_SETTING):
        return Path(parent).expanduser().absolute() / "uc-bridge-cache"
    return user_cache_path("uc-bridge", appauthor=False)


def cache_folder(*parts: str) -> Path:
    """A folder inside the cache, private to the user.

    Write into it with `runtime.output.staged`, since several processes may share it.
    """
    root = cache_root()
    folder = root.joinpath(*parts)
    remedy = f"Set {_SETTING} to a folder of your own that you can write to."
    try:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = root.stat()
        if hasattr(os, "geteuid") and status.st_uid != os.geteuid():  # Windows has no user IDs.
            raise UcBridgeError(f"The cache folder {root} belongs to another user. {remedy}")
        if status.st_mode & 0o077:
            root.chmod(0o700)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise UcBridgeError(
            f"Cannot make the cache folder {folder}: {error.strerror}. {remedy}"
        ) from error
    return folder


def cache_contents() -> dict[str, tuple[int, int]]:
    """For each kind of entry, the number of files and their bytes."""
    contents = {}
    for kind in sorted(cache_root().glob("*/")):
        sizes = [file.stat().st_size for file in kind.rglob("*") if file.is_file()]
        contents[kind.name] = len(sizes), sum(sizes)
    return contents


def clear_cache(*kinds: str) -> dict[str, tuple[int, int]]:
    """Delete these kinds of entry, or all, and return what was there."""
    contents = cache_contents()
    if unknown := set(kinds) - set(contents):
        raise InputError(
            f"The cache holds no {some(sorted(unknown))}. `uc-bridge cache list` shows its kinds."
        )
    cleared = {kind: contents[kind] for kind in kinds or contents}
    for kind in cleared:
        shutil.rmtree(cache_root() / kind)
    return cleared


def load(kind: str, key: str) -> Any:
    """What was saved under `key`, or None if that is absent or not whole."""
    try:
        entry = (cache_folder(kind) / key).read_bytes()
    except OSError:
        return None
    payload = entry[_CHECKSUM_BYTES:]
    return marshal.loads(payload) if entry[:_CHECKSUM_BYTES] == _checksum(key, payload) else None


def save(kind: str, key: str, value: Any) -> None:
    """Keep `value`, which holds built-in types only."""
    payload, path = marshal.dumps(value), cache_folder(kind) / key
    remedy = f"Free some space (`uc-bridge cache clear`), or set {_SETTING} to another folder."
    with staged(path, remedy=remedy, tidy=False) as draft:
        draft.write_bytes(_checksum(key, payload) + payload)


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()
