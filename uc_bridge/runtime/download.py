"""The one way to the network: a cached download that the user asked for."""

import hashlib
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import requests
from filelock import FileLock
from rich.console import Console
from rich.markup import escape
from rich.progress import DownloadColumn, Progress

from uc_bridge.errors import UcBridgeError
from uc_bridge.runtime import output
from uc_bridge.runtime.cache import cache_folder

MIRROR_SETTING = "UC_BRIDGE_MIRROR"
_SECONDS_TO_CONNECT, _SECONDS_OF_SILENCE = 10, 60
_ATTEMPTS = 4
_CHUNK_BYTES = 1 << 16

# A host that kept us waiting in vain is left alone for a while, or each of its files would too.
_LONG_WAIT_SECONDS, _SECONDS_LEFT_ALONE = 3, 120
_silent_since: dict[str, float] = {}


class NotFoundError(UcBridgeError):
    """The server answered, and has no such file."""


class _BrokenOffError(Exception):
    """The transfer began, and did not end."""


def download(
    url: str,
    *,
    remedy: str,
    sha256: str | None = None,
    git_blob: str | None = None,
    check: Callable[[Path], str | None] | None = None,
) -> Path:
    """Fetch a file, unless it is in the cache. Only a whole file that passes its checks enters it.

    A transfer that breaks off is resumed, in this call or a later one. Processes that want the
    same file take turns.

    Parameters
    ----------
    url
        With `UC_BRIDGE_MIRROR` set, `https://HOST/PATH` is asked of `MIRROR/HOST/PATH` and of
        nothing else.
    remedy
        Ends the message of a failure.
    sha256
        The digest that the file must have.
    git_blob
        The object ID that git must give it.
    check
        Says what is wrong with a newly arrived file, or returns None.

    Returns
    -------
    Its path in the cache.
    """
    url = _mirrored(url)
    path = _place(url, sha256 or git_blob)
    folder, part = path.parent, path.with_name(".unfinished")
    kind = UcBridgeError
    try:
        with FileLock(folder / ".lock"):
            if path.exists() and is_as_pinned(path, sha256, git_blob):
                return path
            path.unlink(missing_ok=True)
            _transfer(url, part, path.name)
            if not is_as_pinned(part, sha256, git_blob):
                cause = "its checksum is not the known one, so the file has changed or is damaged"
            elif check and (problem := check(part)):
                cause = problem
            else:
                return part.replace(path)
            part.unlink()
    except requests.HTTPError as error:
        answer = error.response
        assert answer is not None
        cause = f"the server answered {answer.status_code} {answer.reason}"
        kind = NotFoundError if answer.status_code == 404 else kind
    except requests.RequestException as error:
        cause = f"the connection failed ({type(error).__name__})"
    except _BrokenOffError:
        cause = "the connection kept breaking off. What has arrived is kept for the next try"
    except OSError as error:
        cause = f"it cannot be saved in {folder} ({error.strerror})"
    raise kind(f"Cannot download {url}: {cause}. {remedy}")


def is_downloaded(url: str) -> bool:
    """Whether the cache has this file, which is not pinned."""
    return _place(_mirrored(url)).exists()


def _mirrored(url: str) -> str:
    mirror = os.environ.get(MIRROR_SETTING)
    return f"{mirror.rstrip('/')}/{url.partition('://')[2]}" if mirror else url


def _place(url: str, pin: str | None = None) -> Path:
    """Where the cache keeps a file. A pinned one is the same from any mirror."""
    name = re.sub(r"[^\w.-]+", "_", url.rstrip("/").rpartition("/")[2])[-100:].strip(".")
    identity = pin or hashlib.sha256(url.encode()).hexdigest()
    return cache_folder("downloads", identity[:16]) / (name or "file")


def is_as_pinned(path: Path, sha256: str | None, git_blob: str | None) -> bool:
    if sha256 and output.sha256(path) != sha256:
        return False
    if not git_blob:
        return True
    header = b"blob %d\0" % path.stat().st_size
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha1(header)).hexdigest() == git_blob


def _transfer(url: str, part: Path, name: str) -> None:
    for _ in range(_ATTEMPTS):
        if _continue_transfer(url, part, name):
            return
    raise _BrokenOffError


def _continue_transfer(url: str, part: Path, name: str) -> bool:
    """Add to `part` what it lacks, and say whether it is then whole."""
    # With If-Range, a server whose file has changed since sends all of it again.
    version_file = part.with_name(".version")
    version = version_file.read_text() if version_file.exists() and part.exists() else ""
    start = part.stat().st_size if version else 0
    headers = {"Accept-Encoding": "identity"}
    if start:
        headers |= {"Range": f"bytes={start}-", "If-Range": version}
    with _ask(url, headers) as answer:
        span = answer.headers.get("Content-Range", "")
        if start and span == f"bytes */{start}":
            return True
        if start and answer.status_code in (206, 416) and not span.startswith(f"bytes {start}-"):
            part.unlink()
            return False
        answer.raise_for_status()
        if answer.status_code != 206:
            start = 0
            part.write_bytes(b"")
            version_file.write_text(_version(answer))
        length = None if _is_encoded(answer) else answer.headers.get("Content-Length")
        size = start + int(length) if length else None
        with part.open("ab") as file, _progress(name, start, size) as advance:
            try:
                for chunk in answer.iter_content(_CHUNK_BYTES):
                    advance(file.write(chunk))
            except requests.RequestException:
                return False
            return size in (None, file.tell())


def _is_encoded(answer: requests.Response) -> bool:
    """Whether the server compressed the file on the way, so that its byte counts are not ours."""
    return answer.headers.get("Content-Encoding", "identity") != "identity"


def _version(answer: requests.Response) -> str:
    """What identifies this version of the file, or "" if a transfer of it cannot be resumed."""
    if _is_encoded(answer):
        return ""
    tag = answer.headers.get("ETag", "")
    return tag if tag.startswith('"') else answer.headers.get("Last-Modified", "")


def _ask(url: str, headers: dict[str, str]) -> requests.Response:
    host, began = urlsplit(url).netloc, time.monotonic()
    if host in _silent_since and began - _silent_since[host] < _SECONDS_LEFT_ALONE:
        raise requests.Timeout
    try:
        timeout = (_SECONDS_TO_CONNECT, _SECONDS_OF_SILENCE)
        return requests.get(url, headers=headers, stream=True, timeout=timeout)
    except requests.RequestException:
        if time.monotonic() - began >= _LONG_WAIT_SECONDS:
            _silent_since[host] = time.monotonic()
        raise


@contextmanager
def _progress(name: str, start: int, size: int | None) -> Iterator[Callable[[int], None]]:
    """A function to call with each number of bytes that arrive. A log gets one line, not a bar."""
    console, label = Console(stderr=True), f"{'Resuming' if start else 'Downloading'} {name}"
    if console.is_terminal or console.is_jupyter:
        columns = (*Progress.get_default_columns(), DownloadColumn())
        with Progress(*columns, console=console, transient=True) as bar:
            task = bar.add_task(escape(label), total=size, completed=start)
            yield lambda count: bar.advance(task, count)
    else:
        print(f"{label} ({size / 1e6:.1f} MB)" if size else label, file=sys.stderr)
        yield lambda _: None
