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


def test_a_method_changes_its_object_for_good():
    counter = r.run(
        "local({n <- 0; add <- function(by.what) {n <<- n + by.what; parent.env(environment())}"
        "\nenvironment()})"
    )
    assert counter.add(1).add(by_what=2) is counter
    twin = copy.deepcopy(counter)
    r.stop()
    counter.n += 1
    assert (counter["n"], twin["n"]) == (4, 3)


@pytest.mark.parametrize(
    ("made", "counted"),
    [
        ("list(list(list2env(list(n = 0))))", "x[[1]][[1]]$n <- x[[1]][[1]]$n + 1"),
        ("structure(1, e = list2env(list(n = 0)))", "{e <- attr(x, 'e'); e$n <- e$n + 1}"),
        ("list(local({n <- 0; function() n <<- n + 1}))", "x[[1]]()"),
    ],
)
def test_a_change_inside_an_object_lasts(made, counted):
    x = r.keep("identity", r.code(made))
    assert [r.run(counted, x=x) for _ in range(2)] == [1, 2]
    assert r.run(counted, x=pickle.loads(pickle.dumps(x))) == 3


def test_a_vector_has_a_length_values_and_selections():
    x = r.run("structure(c(a = 5, b = 7, c = NA), class = 'scores')")
    assert (len(x), x.shape, x["b"], 7 in x) == (3, (3,), 7, True)
    assert list(x)[:2] == np.asarray(x[:2]).tolist() == [5, 7]
    assert np.asarray(x[::-1])[1:].tolist() == np.asarray(x[["b", "a"]]).tolist() == [7, 5]
    assert (x == 7).tolist() == (~(x < 6)).tolist() == [False, True, pd.NA]
    x[-1] = 9
    assert np.asarray(1 + x[np.array([False, True, True])]).tolist() == [8, 10]
    for wrong in (3, [True, False], (0, -1), pd.array([True, None, True])):
        with pytest.raises(IndexError):
            x[wrong]
    with pytest.raises(ValueError, match="ambiguous"):
        bool(x)


def test_a_matrix_is_selected_and_set_by_rows_and_columns():
    x = r.run("Matrix::sparseMatrix(1:2, 1:2, x = c(3, 4), dimnames = list(c('a', 'b'), NULL))")
    before = copy.copy(x)
    x["a", 1] = 9
    assert np.asarray(x).tolist() == [[3, 9], [0, 4]]
    assert before[0, :].tolist() == [3, 0]


def test_an_s4_class_is_read_by_its_own_methods():
    with r.Session() as session:
        x = session.run(
            """
            setClass("Trial", representation(n = "numeric"))
            setMethod("length", "Trial", function(x) 2L)
            setMethod("$", "Trial", function(x, name) if (name == "arm") "treated")
            setMethod("[[", "Trial", function(x, i) if (is.numeric(i)) 10 * i)
            setMethod("[", "Trial", function(x, i, j, k, ..., drop) c(i, missing(j), k))
            new("Trial", n = 1)
            """
        )
        assert (x["arm"], x[0], list(x)) == ("treated", 10, [10, 20])
        assert x[:2, :, 4].tolist() == [1, 2, 1, 5]
        with pytest.raises(KeyError):
            x["other"]


def test_an_element_is_what_the_dollar_gives(fit):
    assert fit
    assert fit.df_residual == 2
    fit["rank"] = 7
    r.stop()
    assert r.run("x$rank", x=fit) == 7
    assert next(iter(fit)).index.tolist() == ["(Intercept)", "x"]
    assert r.run("package_version('4.2')")["minor"] == 2


def test_a_returned_function_keeps_its_variables():
    scaled = [r.run("f <- function(x) k * x; function(x) f(x)", k=k) for k in (2, 3)]
    assert r.call("ecdf", [1, 2, 3, 4])(2) == 0.5
    assert [each(1) for each in scaled] == [2, 3]


@pytest.mark.parametrize("in_block", [False, True])
def test_a_model_is_fitted_again_on_its_own_data(in_block):
    def fitted(data):
        return r.run("lm(y ~ 1, d)", d=data) if in_block else r.call("lm", r.formula("y ~ 1"), data)

    doubled, slope = DATA.assign(y=DATA.y * 2), np.polyfit(DATA.x, DATA.y, 1)[0]
    one, two = fitted(DATA), fitted(doubled)
    r.stop()
    moved = r.call("update", one, data=doubled)
    assert r.call("update", moved, r.formula("~ x"))["coefficients"]["x"] == pytest.approx(
        2 * slope
    )
    assert r.call("step", one, r.formula("~ x"), trace=0)["rank"] == 2
    slopes = r.run("sapply(list(a, b), function(fit) coef(update(fit, ~ x))[[2]])", a=one, b=two)
    np.testing.assert_allclose(slopes, [slope, 2 * slope])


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
