import io
import pickle
import subprocess

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

from uc_bridge import InputError, r
from uc_bridge.r import installation

DATA = pd.DataFrame({"x": [0.0, 1, 2, 3, 5], "y": [1.0, 3.5, 4.5, 7, 8]})
DRAWINGS = {
    "base": "{plot(1:3, col = 'red'); legend('top', legend = 'one', pch = 1)}",
    "grid": "{grid::grid.newpage(); grid::grid.circle(gp = grid::gpar(fill = 'red'))}",
    "panels": "{par(mfrow = c(1, 2)); hist(1:9); barplot(1:3)}",
    "lattice": "print(lattice::xyplot(1:3 ~ 1:3))",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def by_plain_r(code):
    program = f"png('plain.png', 7, 5, units = 'in', res = 50, type = 'cairo'); {code}; dev.off()"
    found = installation.find()
    environment = installation.clean_environment(found.home)
    subprocess.run([found.rscript, "-e", program], env=environment, check=True, capture_output=True)
    return imread("plain.png")[..., :3]


def share_that_differs(figure, expected):
    figure.save("own.png", dpi=50)
    return (np.abs(imread("own.png")[..., :3] - expected).max(axis=2) > 0.5).mean()


@pytest.mark.parametrize("kind", DRAWINGS)
def test_a_figure_is_the_one_that_plain_r_draws(kind):
    figure = r.plot("invisible", r.code(DRAWINGS[kind]))
    expected = by_plain_r(DRAWINGS[kind])
    assert figure.pages == 1
    assert share_that_differs(figure, expected) < 0.1 * (expected.min(axis=2) < 0.5).mean()


def test_a_ggplot_is_built_in_steps_and_outlives_r():
    gg = r.package("ggplot2")
    figure = gg.ggplot(DATA, gg.aes(r.code("x"), r.code("y"))) + gg.geom_point(size=5)
    assert r.plot(figure) is figure
    expected = by_plain_r(
        "library(ggplot2); d <- data.frame(x = c(0:3, 5), y = c(1, 3.5, 4.5, 7, 8));"
        "print(ggplot(d, aes(x, y)) + geom_point(size = 5))"
    )
    drawn = r.plot("print", figure)
    r.stop()
    assert share_that_differs(figure, expected) == 0
    # Laid out on another device, its text moves by part of a pixel.
    assert share_that_differs(drawn, expected) < 0.25 * (expected.min(axis=2) < 0.5).mean()


def test_a_figure_shows_saves_and_keeps_the_functions_value(folder):
    figure = pickle.loads(pickle.dumps(r.plot("hist", [1, 2, 2, 3], breaks=[0, 2, 4])))
    assert figure.value["counts"].tolist() == [3, 1]
    assert imread(io.BytesIO(figure._repr_png_())).shape[:2] == (500, 700)
    for name, start in (("100%d.svg", b"<?xml"), ("a.PDF", b"%PDF"), ("a.png", b"\x89PNG")):
        figure.save(name, width=3, height=3)
        assert (folder / name).read_bytes().startswith(start)
    with pytest.raises(InputError, match=r"\.svg, \.png or \.pdf"):
        figure.save("a.jpg")


def test_no_page_is_lost(folder):
    figure = r.plot("plot", r.call("lm", r.formula("y ~ x"), DATA))
    assert figure.pages == figure._repr_html_().count("<img") == 4
    with pytest.raises(InputError, match="from 1 to 4"):
        figure.save("one.png")
    for page in (1, 4):
        figure.save(f"{page}.png", page=page, dpi=30)
    assert not np.array_equal(imread("1.png"), imread("4.png"))


def test_no_call_leaves_a_file(folder):
    assert isinstance(r.call("plot", [1, 2]), r.RFigure)
    assert r.call("barplot", [1, 2]).ravel().tolist() == [0.7, 1.9]
    assert r.call("invisible", r.code("{par(mar = 1:4); NULL}")) is None
    with pytest.raises(r.RError, match="midway"):
        r.call("invisible", r.code("{plot(1); stop('midway')}"))
    with pytest.raises(r.RError, match="drew nothing"):
        r.plot("sum", 1)
    assert list(folder.iterdir()) == []
