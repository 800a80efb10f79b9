import hashlib
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from uc_bridge.errors import UcBridgeError
from uc_bridge.runtime import download as module
from uc_bridge.runtime.cache import cache_root
from uc_bridge.runtime.download import NotFoundError, download

PIECE = 1 << 16
CONTENT = b"".join(bytes([number]) * PIECE for number in range(6))


@pytest.fixture
def flaky(empty_cache, monkeypatch):
    """A loopback server that honours ranges, and hangs up after `limit` bytes of each answer."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("UC_BRIDGE_MIRROR", raising=False)
    state = SimpleNamespace(content=CONTENT, tag='"1"', limit=None, delay=0, starts=[])

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_GET(self):
            resumes = self.headers["If-Range"] == state.tag
            start = int(self.headers["Range"][len("bytes=") : -1]) if resumes else 0
            size = len(state.content)
            state.starts.append(start)
            time.sleep(state.delay)
            self.send_response(206 if resumes else 200)
            self.send_header("ETag", state.tag)
            self.send_header("Content-Length", str(size - start))
            if resumes:
                self.send_header("Content-Range", f"bytes {start}-{size - 1}/{size}")
            self.end_headers()
            self.wfile.write(state.content[start:][: state.limit])

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        state.url = f"http://127.0.0.1:{http.server_port}/big.bin"
        yield state
        http.shutdown()


def test_a_file_is_fetched_once_and_announced(server, capsys):
    (server.folder / "a.txt").write_text("first")
    path = download(f"{server.url}/a.txt", remedy="")
    assert (path.name, path.read_text()) == ("a.txt", "first")
    assert download(f"{server.url}/a.txt", remedy="") == path
    assert server.requests == ["/a.txt"]
    assert capsys.readouterr().err.count("Downloading a.txt") == 1


@pytest.mark.parametrize("kind", ["sha256", "git_blob"])
def test_only_the_pinned_file_enters_or_leaves_the_cache(server, kind):
    file, url = server.folder / "a.txt", f"{server.url}/a.txt"
    file.write_text("whole")
    pins = {
        "sha256": hashlib.sha256(b"whole").hexdigest(),
        "git_blob": subprocess.check_output(["git", "hash-object", file], text=True).strip(),
    }
    pin = {kind: pins[kind]}
    file.write_text("damaged")
    with pytest.raises(UcBridgeError, match=r"checksum .* Use --from\.$"):
        download(url, remedy="Use --from.", **pin)
    assert b"damaged" not in [f.read_bytes() for f in cache_root().rglob("*") if f.is_file()]
    file.write_text("whole")
    download(url, remedy="", **pin).write_text("spoilt in the cache")
    assert download(url, remedy="", **pin).read_text() == "whole"
    assert download(f"{server.url}/moved/a.txt", remedy="", **pin).read_text() == "whole"


def test_a_file_that_fails_its_check_is_not_kept(server):
    (server.folder / "a.txt").write_text("sign in")
    with pytest.raises(UcBridgeError, match="it is no table"):
        download(f"{server.url}/a.txt", remedy="", check=lambda _: "it is no table")
    (server.folder / "a.txt").write_text("table")
    assert download(f"{server.url}/a.txt", remedy="").read_text() == "table"


def test_a_broken_transfer_resumes_in_this_call_and_the_next(flaky):
    flaky.limit = PIECE
    with pytest.raises(UcBridgeError, match="kept breaking off"):
        download(flaky.url, remedy="")
    assert not list(cache_root().rglob("big.bin"))
    assert download(flaky.url, remedy="").read_bytes() == CONTENT
    assert flaky.starts == [number * PIECE for number in range(6)]


def test_a_file_that_changed_during_a_break_is_not_spliced(flaky):
    flaky.limit = PIECE
    with pytest.raises(UcBridgeError):
        download(flaky.url, remedy="")
    flaky.content, flaky.tag, flaky.limit = CONTENT[::-1], '"2"', None
    assert download(flaky.url, remedy="").read_bytes() == CONTENT[::-1]


def test_callers_that_want_one_file_share_one_transfer(flaky):
    flaky.delay = 0.2
    with ThreadPoolExecutor(3) as pool:
        contents = list(pool.map(lambda _: download(flaky.url, remedy="").read_bytes(), range(3)))
    assert (contents, flaky.starts) == ([CONTENT] * 3, [0])


def test_a_silent_host_is_waited_for_only_once(flaky, monkeypatch):
    monkeypatch.setattr(module, "_SECONDS_OF_SILENCE", 0.2)
    monkeypatch.setattr(module, "_LONG_WAIT_SECONDS", 0.1)
    monkeypatch.setattr(module, "_silent_since", {})
    flaky.delay, flaky.limit = 2, 0
    for url in (flaky.url, f"{flaky.url}.2"):
        with pytest.raises(UcBridgeError, match="Timeout"):
            download(url, remedy="")
    assert len(flaky.starts) <= 1


def test_a_missing_file_names_the_address_and_the_remedy(server):
    with pytest.raises(UcBridgeError, match=r"/absent: the server answered 404.* Use --from\.$"):
        download(f"{server.url}/absent", remedy="Use --from.")


def test_a_mirror_is_asked_in_place_of_the_host(server, monkeypatch):
    monkeypatch.setenv("UC_BRIDGE_MIRROR", f"{server.url}/copy/")
    host = server.url.removeprefix("http://")
    with pytest.raises(NotFoundError):
        download(f"{server.url}/a.txt", remedy="")
    assert server.requests == [f"/copy/{host}/a.txt"]
