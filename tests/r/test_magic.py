"""`%%R` in a real notebook."""

import base64
import io

import nbformat
import pytest
from matplotlib.image import imread
from nbclient import NotebookClient

CELLS = {
    "load": "%load_ext uc_bridge\nimport pandas as pd, uc_bridge as ucb\n"
    "frame, k = pd.DataFrame({'x': [1, 2, 3]}), 10",
    "in and out": "%%R -i d=frame,k -o table -o n\ntable <- transform(d, y = x * k)\nn <- 3L\nn",
    "back": "print(table['y'].tolist(), n)",
    "line": "value = %R -i frame.x sum(frame.x) -1 + nchar('a b')\nprint(value)",
    "figures": "%%R -w 4 -h 3 -u in -r 50\nhist(d$x)\nplot(d$x)\ncat('after')",
    "svg": "%%R --graphics-device svg\nplot(1)",
    "call": "ucb.r.call('plot', [1, 2])",
    "call with value": "counts = ucb.r.call('hist', [1, 2])['counts']",
    "returned": "ucb.r.run('lattice::xyplot(1 ~ 1)')",
    "error": "%%R\ncat('before')\nstop('no such gene')",
    "ctrl-c": "%%R\nSys.sleep(600)",
    "alive": "%Rget n",
}


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    cells = {name: nbformat.v4.new_code_cell(code) for name, code in CELLS.items()}
    client = NotebookClient(
        nbformat.v4.new_notebook(cells=list(cells.values())),
        allow_errors=True,
        timeout_func=lambda cell: 1 if "Sys.sleep" in cell.source else 120,
        interrupt_on_timeout=True,
    )
    with pytest.MonkeyPatch.context() as patch:
        for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR"):
            patch.setenv(name, str(tmp_path_factory.mktemp("jupyter")))
        client.execute()
    return dict(zip(CELLS, (cell.outputs for cell in client.nb.cells), strict=True))


def text(outputs):
    return "".join(output.get("text", "") for output in outputs)


def images(outputs):
    found = (output.get("data", {}).get("image/png") for output in outputs)
    return [imread(io.BytesIO(base64.b64decode(image))) for image in found if image]


def test_values_go_in_and_out(outputs):
    assert text(outputs["in and out"]) == "[1] 3\n"
    assert text(outputs["back"]) == "[10, 20, 30] 3\n"
    assert text(outputs["line"]) == "8.0\n"


def test_each_figure_is_shown_once_at_its_size(outputs):
    assert [image.shape[:2] for image in images(outputs["figures"])] == [(150, 200)] * 2
    assert outputs["figures"][0].output_type == "display_data"
    assert "image/svg+xml" in outputs["svg"][0].data
    assert [len(images(outputs[name])) for name in ("call", "call with value", "returned")] == [
        1
    ] * 3


def test_the_session_outlives_an_error_and_ctrl_c(outputs):
    assert text(outputs["error"]) == "before"
    assert "no such gene" in outputs["error"][-1].evalue
    assert outputs["ctrl-c"][-1].ename == "KeyboardInterrupt"
    assert outputs["alive"][0].data["text/plain"] == "3"
