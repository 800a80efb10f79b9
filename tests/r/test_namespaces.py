import inspect
import pickle
import pydoc

import numpy as np
import pytest

from uc_bridge import r


def test_a_package_gives_its_functions_and_data():
    stats = r.package("stats")
    assert {"median", "model_matrix", "p_adjust_methods"} <= set(dir(stats))
    assert stats.p_adjust([0.01, 0.02], "bonferroni").tolist() == [0.02, 0.04]
    assert stats["p.adjust.methods"][0] == "holm"
    assert r.package("datasets").iris.shape == (150, 5)
    assert pickle.loads(pickle.dumps(stats)).median([1, 2, 9]) == 2
    assert r.call("sapply", {"a": [1, 2, 9]}, pickle.loads(pickle.dumps(stats.median)))["a"] == 2


def test_a_wrong_name_gets_the_near_ones():
    with pytest.raises(AttributeError, match="'median'"):
        r.package("stats").meidan()
    with pytest.raises(r.RUnavailable, match="setup-r absentpackage"):
        r.package("absentpackage")


def test_help_and_completion_are_rs():
    median = r.package("stats").median
    assert "Compute the sample median" in pydoc.render_doc(median)
    assert {"x", "na_rm"} <= set(inspect.signature(median).parameters)


def test_underscores_find_the_dots_of_a_function_or_its_methods():
    base, gappy = r.package("base"), [1, None, 3]
    assert base.sum(gappy, na_rm=True) == 4  # A primitive.
    assert base.mean(gappy, na_rm=True) == 2  # Only mean.default names it.
    assert base.seq(from_=2, length_out=2).tolist() == [2, 3]
    assert r.package("Matrix").colSums(r.code("matrix(c(1, NA))"), na_rm=True) == 1  # S4.


def test_a_keyword_is_followed_through_the_dots():
    gappy, groups = [1, None, 3], ["a", "a", "b"]
    for mean in ("mean", r.code("mean"), r.package("base").mean):
        assert r.call("tapply", gappy, groups, mean, na_rm=True).tolist() == [1, 3]
    assert r.call("rep", 1, length_out=2).tolist() == [1, 1]
    x = np.random.default_rng(0).normal(size=(40, 3))
    fit = r.call("glmnet::cv.glmnet", x, x[:, 0], nfolds=3, penalty_factor=[1, 1, 0])
    assert np.asarray(fit["glmnet.fit"]["beta"])[:, 0].nonzero()[0].tolist() == [2]


def test_a_keyword_that_nothing_reads_is_refused():
    for function in ("mean", "sum", "t.test"):
        with pytest.raises(r.RError, match="`na_remove`"):
            r.call(function, [1, None], na_remove=True)


def test_a_data_set_loads_by_name():
    assert r.package("survival").lung.shape == (228, 10)
    assert r.package("glmnet").QuickStartExample["x"].shape == (100, 20)  # It needs data().


def test_other_underscores_stay(tmp_path):
    assert r.call("list", na_rm=1, full_names=2) == {"na_rm": 1, "full_names": 2}
    assert r.call("data.frame", is_na=1, check_names=False).columns.tolist() == ["is_na"]
    (tmp_path / "s.R").write_text("f <- function(a.b = 0, a_b = 0) a_b - a.b")
    assert r.source(tmp_path / "s.R").f(a_b=1) == 1
