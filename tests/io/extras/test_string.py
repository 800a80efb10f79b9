import gzip
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl

import pytest

from uc_bridge.errors import InputError, UcBridgeError
from uc_bridge.io import download_string, read_string, send_genes_to_string, string

EXPECTED = [["CD274", "CD8A", 0.4], ["CD274", "PDCD1", 0.999]]
EXPORT = (
    "#node1\tnode2\thomology\tcombined_score\n"
    "PDCD1\tCD274\t0\t0.999\nCD274\tPDCD1\t0\t0.999\nCD8A\tCD274\t0\t0.400\nCD8A\tTP53\t0\t0.2\n"
)
LINKS = (
    "protein1 protein2 combined_score\n9606.ENSP1 9606.ENSP2 999\n9606.ENSP2 9606.ENSP1 999\n"
    "9606.ENSP3 9606.ENSP1 400\n9606.ENSP3 9606.ENSP2 150\n"
)
INFO = (
    "#string_protein_id\tpreferred_name\tprotein_size\tannotation\n"
    '9606.ENSP1\tCD274\t290\t"Ligand\n9606.ENSP2\tPDCD1\t288\tx\n9606.ENSP3\tCD8A\t235\tx\n'
)


@pytest.mark.parametrize(
    "text", [EXPORT, EXPORT[1:], EXPORT.replace("\t", ";").replace(".", ",").replace("\n", "\r\n")]
)
def test_an_export(tmp_path, text):
    (tmp_path / "string.tsv").write_text(text)
    assert read_string(tmp_path / "string.tsv").to_numpy().tolist() == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LINKS, "as names="),
        ("a\tb\nCD274\tPDCD1\n", "An export from STRING has"),
        (EXPORT.replace("0.2", "200"), "has the scores 200"),
        (EXPORT.replace("TP53", ""), "in rows 4"),
    ],
)
def test_refusals(tmp_path, text, message):
    (tmp_path / "string.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_string(tmp_path / "string.txt")


def test_a_real_export(shared):
    edges = read_string(shared / "data/resources/string_edges.tsv")
    assert len(edges) == 147
    assert edges.iloc[0].tolist() == ["C1QB", "VSIG4", 0.967]


def test_the_bulk_files_are_downloaded_once(server, monkeypatch):
    monkeypatch.setenv("UC_BRIDGE_MIRROR", server.url)
    for kind, text in (("protein.links.v12.0", LINKS), ("protein.info.v12.0", INFO)):
        folder = server.folder / "stringdb-downloads.org/download" / kind
        folder.mkdir(parents=True)
        (folder / f"9606.{kind}.txt.gz").write_bytes(gzip.compress(text.encode()))
    assert download_string().to_numpy().tolist() == EXPECTED
    assert download_string(min_score=0.7).to_numpy().tolist() == EXPECTED[1:]
    assert len(server.requests) == 2


@pytest.fixture
def api(monkeypatch):
    """STRING's two methods on loopback. It keeps the `forms` and sends the `answers`."""
    state = SimpleNamespace(forms={}, status=200)
    state.answers = {
        "/tsv/get_string_ids": "queryItem\tqueryIndex\tstringId\tpreferredName\n"
        "CD274\t0\t9606.ENSP1\tCD274\nCD8A\t1\t9606.ENSP3\tCD8A-2\nPDCD1\t3\t9606.ENSP2\tPDCD1\n",
        "/tsv/network": "stringId_A\tstringId_B\tpreferredName_A\tpreferredName_B\tscore\n"
        "9606.ENSP2\t9606.ENSP1\tPDCD1\tCD274\t0.999\n9606.ENSP1\t9606.ENSP3\tCD274\tCD8A-2\t0.4\n",
    }

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"])).decode()
            state.forms[self.path] = dict(parse_qsl(body))
            self.send_response(state.status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(state.answers.get(self.path, "").encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(string, "API_URL", f"http://127.0.0.1:{http.server_port}")
        monkeypatch.setattr(string, "SECONDS_BETWEEN_CALLS", 0)
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield state
        http.shutdown()


def test_the_api_answers_under_the_names_sent(api):
    with pytest.warns(UserWarning, match="'NOPE'"):
        edges = send_genes_to_string(["PDCD1", "NOPE", "CD8A", "CD274"])
    assert edges.to_numpy().tolist() == EXPECTED
    assert api.forms["/tsv/get_string_ids"]["identifiers"] == "CD274\rCD8A\rNOPE\rPDCD1"
    assert api.forms["/tsv/network"] == {
        "identifiers": "9606.ENSP1\r9606.ENSP3\r9606.ENSP2",
        "species": "9606",
        "caller_identity": "uc-bridge",
        "required_score": "400",
        "add_nodes": "0",
    }
    api.answers["/tsv/network"] = ""
    assert send_genes_to_string(["PDCD1", "CD274"]).empty


@pytest.mark.parametrize(("status", "message"), [(307, "307"), (500, "500"), (200, "did not")])
def test_a_failing_api_is_asked_once(api, status, message):
    api.status, api.answers = status, {"/tsv/get_string_ids": "<html>Busy</html>"}
    with pytest.raises(UcBridgeError, match=f"{message}.*read_string"):
        send_genes_to_string(["PDCD1", "CD274"])
    assert list(api.forms) == ["/tsv/get_string_ids"]
