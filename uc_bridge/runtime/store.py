"""Finished work on disk, under the fingerprint of all that went into it."""

import hashlib
import marshal
from typing import Any

from uc_bridge.runtime.cache_folder import SETTING, cache_folder
from uc_bridge.runtime.output import staged

_CHECKSUM_BYTES = 32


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
    remedy = f"Free some space (`uc-bridge cache clear`), or set {SETTING} to another folder."
    with staged(path, remedy=remedy, tidy=False) as draft:
        draft.write_bytes(_checksum(key, payload) + payload)


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()
