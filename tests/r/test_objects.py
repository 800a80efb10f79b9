"""Values that stay in R."""

import copy
import multiprocessing
import pickle
import signal

import numpy as np
import pandas as pd
import psutil
import pytest

from tests.r.test_session import eventually
from uc_bridge import InputError, r
from uc_bridge.r.wire import Channel

DATA = pd.DataFrame({"x": [0.0, 1, 2, 3], "y": [1.0, 3.5, 4.5, 7], "weights": [9.0, 1, 1, 1]})


def in_r(code):
    return r.call("identity", r.code(code))


@pytest.fixture
def fit():
    return r.call("lm", r.formula("y ~ x"), DATA)


def test_elements_are_listed_and_read_by_name(fit):
    assert fit.keys()[:2] == ["coefficients", "residuals"]
    assert "rank" in fit
    assert fit["rank"] == 2
    with pytest.raises(KeyError, match="'coefficients'"):
        fit["coef"]


def test_slots_are_listed_and_read_by_name():
    square = in_r("Matrix::sparseMatrix(1:2, 1:2, x = c(3, 4), dimnames = list(c('a', 'b'), NULL))")
    assert {"x", "Dim", "Dimnames"} <= set(square.keys())
    assert square["x"].tolist() == [3, 4]
    assert r.call("dist", np.eye(3))["Size"] == 3


def test_an_object_prints_as_in_r(fit):
    assert "lm(formula = y ~ x" in repr(fit)
    assert repr(in_r("as.roman(14)")) == "[1] XIV"


def test_an_argument_is_not_taken_for_a_column_of_that_name():
    weights = np.array([1.0, 2, 3, 4])
    fit = r.call("lm", r.formula("y ~ x"), DATA, weights=weights)
    expected = np.polyfit(DATA.x, DATA.y, 1, w=np.sqrt(weights))[::-1]
    np.testing.assert_allclose(fit["coefficients"], expected)
    assert r.call("model.frame", r.call("lm", r.formula("y ~ x"), DATA, model=False)).shape == (
        4,
        2,
    )


def test_only_a_formula_passes_as_one():
    with pytest.raises(r.RError, match="not a formula"):
        r.call("class", r.formula("stop('ran')"))
    assert r.call("class", "y ~ x") == "character"


def test_code_stands_in_the_call_unevaluated():
    assert r.call("subset", DATA, r.code("x > 1")).index.tolist() == [2, 3]
    with pytest.raises(InputError, match="argument by itself"):
        r.call("identity", [r.code("1")])


def test_keep_leaves_a_value_with_its_attributes():
    scaled = r.keep("scale", DATA)
    assert scaled["scaled:center"]["x"] == 1.5
    assert r.call("identity", scaled).shape == (4, 3)


def test_an_object_crosses_once_for_each_r(monkeypatch):
    large = r.keep("seq", 0.5, 99_999.5)
    sizes, transfer = [], Channel._transfer
    monkeypatch.setattr(
        Channel,
        "_transfer",
        lambda self, buffers, move: (
            sizes.append(sum(b.nbytes for b in buffers)) or transfer(self, buffers, move)
        ),
    )
    for crossings in (0, 1):
        assert [r.call("length", large) for _ in range(3)] == [100_000] * 3
        assert sum(size > 800_000 for size in sizes) == crossings
        r.stop()


def test_an_object_outlives_its_r_with_its_methods():
    spline = r.call("splines::interpSpline", DATA.x, DATA.y)

    def through_the_knot():
        return r.call("predict", spline, 1)["y"] == pytest.approx(3.5)

    with pytest.raises(r.RError, match="signal 9"):
        r.call("tools::pskill", r.call("Sys.getpid"), int(signal.SIGKILL))
    assert through_the_knot()
    with pytest.raises(r.RError, match="within"), r.using(timeout=0.1):
        r.call("Sys.sleep", 600)
    assert through_the_knot()


def test_an_object_pickles_and_works_in_a_fork(fit):
    for twin in (pickle.loads(pickle.dumps(fit)), copy.deepcopy(fit)):
        assert twin == fit
        assert twin["rank"] == 2
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(r.call, ("nobs", fit)) == 4
    assert r.call("nobs", fit) == 4


def test_a_call_cannot_change_an_environment_for_the_next():
    place = r.call("list2env", {"a": 1})
    r.call("assign", "a", 2, envir=place)
    assert place["a"] == 1


@pytest.mark.parametrize(
    ("made", "counted"),
    [
        ("list(list(list2env(list(n = 0))))", "x[[1]][[1]]$n <- x[[1]][[1]]$n + 1"),
        ("structure(1, e = list2env(list(n = 0)))", "{e <- attr(x, 'e'); e$n <- e$n + 1}"),
        ("list(local({n <- 0; function() n <<- n + 1}))", "x[[1]]()"),
    ],
)
def test_a_call_cannot_change_what_is_inside_an_object(made, counted):
    x = r.keep("identity", r.code(made))
    assert [r.call("with", {"x": x}, r.code(counted)) for _ in range(2)] == [1, 1]


def test_r_frees_what_python_drops():
    worker = psutil.Process(r.call("Sys.getpid"))
    r.call("gc")
    before = worker.memory_info().rss
    large = r.keep("rep", 0.5, 10**7)
    r.call("gc")
    assert worker.memory_info().rss > before + 60e6
    del large
    assert eventually(lambda: worker.memory_info().rss < before + 30e6)


def test_more_drops_than_a_pipe_holds_are_all_heard():
    count = "length(ls(environment(sys.function(1))$kept))"
    r.stop()
    many = in_r("lapply(1:4000, function(i) quote(a))")
    assert in_r(count) == 4000
    worker = psutil.Process(r.call("Sys.getpid"))
    worker.suspend()
    del many
    worker.resume()
    assert eventually(lambda: in_r(count) == 0)
