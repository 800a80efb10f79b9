import inspect
import pickle
import pydoc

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


def test_other_underscores_stay(tmp_path):
    assert r.call("list", na_rm=1, full_names=2) == {"na_rm": 1, "full_names": 2}
    (tmp_path / "s.R").write_text("f <- function(a.b = 0, a_b = 0) a_b - a.b")
    assert r.source(tmp_path / "s.R").f(a_b=1) == 1
