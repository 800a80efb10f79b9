import gzip
import os
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"
# What `make test-fast` leaves out, with every test on real data. Each takes several seconds.
SLOW = """
    api/test_adding_value api/test_chosen_methods api/test_merging api/test_own_signatures
    api/test_benchmark
    api/test_clinical_comparators api/test_discover api/test_profile saved/test_formula
    api/test_predict api/test_result api/test_scales_agree api/test_sharing api/test_validation
    cli/test_cohort_files cli/test_cohorts cli/test_comparing cli/test_setup docs/
    evaluate/test_error_rates evaluate/test_feature_enrichment evaluate/test_pooling
    evaluate/test_resume evaluate/test_unjudged io/clinical/test_advice
    io/expression/test_gene_naming io/test_rds models/logitda/test_selection models/omc/test_trees
    models/risk/test_discovery models/test_no_leaks papers/test_gsp786 papers/test_logitda
    papers/test_own papers/test_primus papers/test_risk8 pp/test_immune r/adapters/ r/estimators/
    papers/test_downloads
    r/test_bioconductor r/test_blocks r/test_conversion r/test_experiments r/test_figures
    r/test_magic r/test_objects r/test_tutorial report/test_answer report/test_browser
    report/test_patient_pages
    runtime/test_cluster runtime/test_paging saved/test_each_patient_alone saved/test_every_method
    saved/test_ready_model test_windows tl/enrichment/ tl/immune/test_pathways tl/test_edges_in_r
    tl/test_groupby tl/test_signature_formulas
"""


def pytest_collection_modifyitems(items):
    slow = tuple(f"tests/{start}" for start in SLOW.split())
    for item in items:
        if item.nodeid.startswith(slow) or "shared" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """No test touches the user's cache, and none gets another's result in place of its own."""
    os.environ["UC_BRIDGE_NO_CACHE"] = "1"
    os.environ["UC_BRIDGE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("UC_BRIDGE_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("UC_BRIDGE_NO_CACHE")
    return tmp_path / "cache"


@pytest.fixture
def server(tmp_path, empty_cache, monkeypatch):
    """A web server on loopback: its `url`, the `folder` that it serves, and its `requests`."""
    folder, requests = tmp_path / "served", []
    folder.mkdir()
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_GET(self):
            requests.append(self.path)
            super().do_GET()

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{http.server_port}"
        yield SimpleNamespace(url=url, folder=folder, requests=requests)
        http.shutdown()


@pytest.fixture
def publish(server, monkeypatch):
    """Put a file on the loopback mirror at `HOST/PATH`. No real source can then be reached."""
    monkeypatch.setenv("UC_BRIDGE_MIRROR", server.url)

    def put(address, content):
        path = server.folder / address
        path.parent.mkdir(parents=True, exist_ok=True)
        data = content.encode() if isinstance(content, str) else content
        path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
        return path

    return put


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and reference output beside the checkout."""
    if not (SHARED / "data").is_dir():
        pytest.skip("the real data in ../shared is absent")
    return SHARED


@pytest.fixture(scope="session")
def cli():
    """Run `uc-bridge` as a user would."""

    def run(*arguments, **options):
        command = [Path(sys.executable).with_name("uc-bridge"), *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=False, **options)

    return run
