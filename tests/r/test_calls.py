import pickle

import numpy as np
import pandas as pd
import pytest

from tests.rscript import rscript
from uc_bridge import InputError, UcBridgeError, r


@pytest.fixture
def script(tmp_path):
    def write(code):
        path = tmp_path / "my script.R"
        path.write_text(code, encoding="utf-8")
        return r.source(path)

    return write


def test_a_package_function_on_a_frame_equals_plain_r():
    values = np.random.default_rng(0).normal(size=(3, 2))
    frame = pd.DataFrame(values, index=["HLA-DRA", "7SK", "0040"], columns=["a 1", "2"])
    expected = rscript("list(q = limma::normalizeQuantiles(x))", x=frame)["q"]
    for argument in (frame, r.matrix(frame)):
        result = r.call("limma::normalizeQuantiles", argument)
        pd.testing.assert_frame_equal(result, expected, rtol=0, atol=1e-12)


def test_every_keyword_belongs_to_r():
    keywords = {"seed": 1, "timeout": 2, "function": 3, "na.rm": True}
    assert r.call("list", **keywords) == keywords


def test_the_seed_is_set_for_each_call():
    expected = rscript("set.seed(7); list(u = runif(3))")["u"].iloc[:, 0]
    r.run("RNGkind('Wichmann-Hill'); runif(1)")
    with r.using(seed=7):
        np.testing.assert_array_equal(r.call("runif", 3), expected)
        np.testing.assert_array_equal(r.call("runif", 3), expected)
    assert r.call("runif", 1) != expected.iloc[0]


@pytest.mark.parametrize("setting", [{"seed": 2**31}, {"seed": 1.5}, {"timeout": 0}])
def test_bad_settings_are_refused(setting):
    with pytest.raises(InputError), r.using(**setting):
        pass


def test_errors_become_exceptions(script):
    with pytest.raises(r.RError, match="no such gene") as caught:
        script('f <- function() { cat("step 1\\n"); stop("no such gene") }').f()
    assert isinstance(caught.value, UcBridgeError)
    assert pickle.loads(pickle.dumps(caught.value)).console == "step 1\n"
    with pytest.raises(r.RError, match="No such file"):
        r.call("readRDS", "absent.rds")
    with pytest.raises(r.RError, match="uc-bridge setup-r absentpackage"):
        r.call("absentpackage::f")


def test_a_function_name_is_not_code():
    with pytest.raises(r.RError, match="not found"):
        r.call("(function() 1)")


def test_warnings_become_warnings():
    with pytest.warns(r.RWarning, match="NaNs produced") as caught:
        assert np.isnan(r.call("sqrt", -1))
    assert caught[0].filename == __file__


def test_printing_is_shown_unless_it_is_turned_off(capfd):
    with r.using(echo=False):
        r.call("cat", "quiet")
    r.call("message", "loud é")
    assert tuple(capfd.readouterr()) == ("loud é\n", "")


@pytest.mark.parametrize(
    ("name", "args", "kwargs"),
    [
        ("set.seed", [1], {}),
        ("base::options", [], {"digits": 3}),
        ("options", [{"digits": 3}], {}),
        ("library", ["tools"], {}),
        ("par", [], {"mfrow": [1, 2]}),
        ("png", ["lost.png"], {}),
        ("assign", ["x", 1], {}),
        ("data", ["iris"], {}),
    ],
)
def test_a_call_whose_effect_would_be_lost_is_refused(name, args, kwargs):
    with pytest.raises(r.RError, match="Session"):
        r.call(name, *args, **kwargs)
    assert r.call("options", "digits") == {"digits": 7}


def test_a_formula_and_code_see_the_package_that_is_called():
    expected = rscript(
        "library(survival); list(x = survdiff(Surv(time, status) ~ sex + strata(inst), lung)$chisq)"
    )["x"].iloc[0, 0]
    formula = r.formula("Surv(time, status) ~ sex + strata(inst)")
    found = r.call("survival::survdiff", formula, r.code("lung"))
    assert found["chisq"] == pytest.approx(expected, rel=1e-12)
    assert not r.call("exists", "strata")


def test_a_formula_may_use_a_package_that_was_opened():
    r.package("splines")
    design = r.call("model.matrix", r.formula("~ ns(x, 2)"), {"x": [1, 2, 4, 8]})
    assert design.shape == (4, 3)


def test_a_python_function_is_a_callback():
    assert r.call("sapply", [1, 2, 3], lambda x, by: x * by, by=2).tolist() == [2, 4, 6]
    best = r.call("optimize", lambda x: r.call("abs", x - 2), [0, 5])  # It may call R itself.
    assert best["minimum"] == pytest.approx(2, abs=1e-3)
    stored = r.call("Negate", lambda x: x > 0)
    r.stop()
    assert stored(1) is False
    with pytest.raises(ZeroDivisionError):
        r.call("sapply", [0], lambda x: 1 / x)
    with pytest.raises(r.RError, match="fork"):
        r.run("stop(parallel::mccollect(parallel::mcparallel(f(1)))[[1]])", f=abs)


def test_a_script_gives_its_functions(script):
    functions = script("k <- 2\ntwice <- function(x) k * x\nadd.one <- function(x) twice(x) + 1")
    assert dir(functions) == ["add.one", "twice"]
    assert functions.twice(x=4) == 8
    assert pickle.loads(pickle.dumps(functions))["add.one"](4) == 9
    with pytest.raises(AttributeError, match="twice"):
        functions.thrice()


def test_a_bad_script_says_why(script, tmp_path):
    with pytest.raises(r.RError, match="unexpected"):
        script("f <- function( {")
    with pytest.raises(InputError, match="no R script"):
        r.source(tmp_path / "absent.R")


def test_nothing_carries_over_between_calls(script):
    functions = script(
        """
        look <- function() list(
          exists("left"), getOption("digits"), getOption("mine"), search(), getwd(), sink.number(),
          Sys.getenv("LEFT"), Sys.getenv("LANGUAGE")
        )
        litter <- function() {
          left <<- 1; options(digits = 3, mine = 1); library(tools); setwd("/"); sink(tempfile())
          Sys.setenv(LEFT = "1", LANGUAGE = "de")
          stop("midway")
        }
        """
    )
    r.call("loadNamespace", "tools")
    before = repr(functions.look())
    with pytest.raises(r.RError, match="midway"):
        functions.litter()
    assert repr(functions.look()) == before


def test_r_follows_the_working_directory(tmp_path, monkeypatch):
    r.call("identity", 1)
    monkeypatch.chdir(tmp_path)
    r.call("saveRDS", {"a": 1}, "value.rds")
    assert r.call("readRDS", tmp_path / "value.rds") == {"a": 1}
