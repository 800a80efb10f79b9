"""The one way to the network: a cached download that the user asked for."""

import hashlib
import os
import re
import sys
from pathlib import Path
from typing import cast

import pooch
import requests

from uc_bridge.errors import UcBridgeError
from uc_bridge.runtime.cache import cache_folder

_MIRROR_SETTING = "UC_BRIDGE_MIRROR"
_SECONDS_OF_SILENCE = 60


class NotFoundError(UcBridgeError):
    """The server answered, and has no such file."""


def download(url: str, *, remedy: str, sha256: str | None = None) -> Path:
    """Fetch a file, unless it is in the cache. One that is cut short never enters it.

    Parameters
    ----------
    url
        With `UC_BRIDGE_MIRROR` set, `https://HOST/PATH` is asked of `MIRROR/HOST/PATH` and of
        nothing else.
    remedy
        Ends the message of a failure.
    sha256
        The digest that the file must have.

    Returns
    -------
    Its path in the cache.
    """
    if mirror := os.environ.get(_MIRROR_SETTING):
        url = f"{mirror.rstrip('/')}/{url.partition('://')[2]}"
    name = re.sub(r"[^\w.-]+", "_", url.rstrip("/").rpartition("/")[2])[-100:].strip(".")
    folder = cache_folder("downloads", hashlib.sha256(url.encode()).hexdigest()[:16])
    fetch = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=_SECONDS_OF_SILENCE)
    pooch.get_logger().setLevel("WARNING")
    kind = UcBridgeError
    try:
        return Path(pooch.retrieve(url, sha256, name or "file", folder, downloader=fetch))
    except requests.HTTPError as error:
        answer = cast(requests.Response, error.response)
        cause = f"the server answered {answer.status_code} {answer.reason}"
        kind = NotFoundError if answer.status_code == 404 else kind
    except requests.RequestException as error:
        cause = f"the connection failed ({type(error).__name__})"
    except OSError as error:
        cause = f"it cannot be saved in {folder} ({error.strerror})"
    except ValueError:
        cause = "its checksum is not the known one, so the file has changed or is damaged"
    raise kind(f"Cannot download {url}: {cause}. {remedy}")
