"""Values on their way to R (`to_r`) and back (`from_r`)."""

import datetime
import json
import pickle

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy import sparse

from uc_bridge import InputError, datasets, io, r
from uc_bridge.r.objects import ask


def through(value):
    return r.call("identity", value)


def in_r(code):
    return r.call("eval", r.call("str2lang", code))


@pytest.mark.parametrize(
    ("value", "code"),
    [
        (None, "NULL"),
        (3, "3L"),
        (2**31, "2147483648"),
        (-(2**31), "-2147483648"),
        (np.nan, "NA_real_"),
        (pd.NA, "NA"),
        (["NA", None, "", "é膀"], 'c("NA", NA, "", "\\u00e9\\u8180")'),
        ([1, 2.5, None], "c(1, 2.5, NA)"),
        ([1, "a", True], 'list(1L, "a", TRUE)'),
        ([], "list()"),
        (pd.Series([True, np.nan, False]), "c(TRUE, NA, FALSE)"),
        (pd.Series([1, None], dtype="Int64"), "c(1L, NA)"),
        (pd.Series([True, None], dtype="boolean"), "c(TRUE, NA)"),
        (pd.Series([None, None], dtype="string"), "c(NA_character_, NA)"),
        (np.array([1, 2**32 - 1], dtype=np.uint32), "c(1, 4294967295)"),
        (np.array([1, 2], dtype=">i4"), "1:2"),
        (np.ma.array([1, 2], mask=[False, True]), "c(1L, NA)"),
        (np.arange(6).reshape(2, 3), "matrix(0:5, 2, byrow = TRUE)"),
        (np.arange(12).reshape(2, 6)[:, ::2], "matrix(2L * 0:5, 2, byrow = TRUE)"),
        (pd.Categorical([20, None, 10]), "factor(c(20, NA, 10))"),
        (pd.Categorical(["a"], ["b", "a"], ordered=True), 'ordered("a", c("b", "a"))'),
        (pd.Series({"HLA-DRA": 1.0, "0040": 2.0}), 'c("HLA-DRA" = 1, "0040" = 2)'),
        (pd.Series([1.0], index=[7]), 'c("7" = 1)'),
        ({"a b": None, "c": {"d": b"\0x"}}, 'list("a b" = NULL, c = list(d = as.raw(c(0, 120))))'),
        ([datetime.date(2020, 2, 29), None], 'as.Date(c("2020-02-29", NA))'),
        (
            [pd.Timestamp("2020-02-29 12:00", tz="Asia/Tokyo"), pd.NaT],
            'as.POSIXct(c("2020-02-29 12:00", NA), tz = "Asia/Tokyo")',
        ),
        (datetime.datetime(2020, 2, 29, 1), 'as.POSIXct("2020-02-29 01:00", tz = "GMT")'),
        (pd.to_timedelta(["90s"]), 'as.difftime(90, units = "secs")'),
        (
            sparse.coo_array(([1, 2, 4], ([1, 1, 0], [0, 0, 2]))),
            "Matrix::sparseMatrix(2:1, c(1, 3), x = c(3, 4))",
        ),
        (
            pd.DataFrame({"x": [1, 2]}, index=["a", "b"]),
            "data.frame(x = 1:2, row.names = c('a', 'b'))",
        ),
        (
            r.matrix(pd.DataFrame({"7SK": [1.0]}, index=["a"])),
            "matrix(1, dimnames = list('a', '7SK'))",
        ),
    ],
)
def test_r_receives_what_one_would_type_there(value, code):
    # Compared inside R, so that a fault on the way back cannot cancel one on the way in.
    same = in_r(f"function(x) identical(x, {code})")
    assert r.call("do.call", same, {"x": value}) is True


def test_arrow_numbers_stay_numbers():
    pytest.importorskip("pyarrow")
    frame = pd.DataFrame({"i": [1, None], "f": [0.5, None], "b": [True, None], "s": ["a", None]})
    back = through(frame.convert_dtypes(dtype_backend="pyarrow"))
    assert back.iloc[0].tolist() == [1, 0.5, True, "a"]
    assert back.iloc[1].isna().all()


def test_missing_values_from_r_are_missing():
    assert in_r("c(1L, NA)").tolist() == [1, pd.NA]
    assert in_r("c(TRUE, NA)").tolist() == [True, pd.NA]
    assert in_r("NA_integer_") is pd.NA
    assert in_r("NA_character_") is pd.NA
    np.testing.assert_array_equal(in_r("matrix(c(1L, NA), 1)"), [[1, np.nan]])
    with np.errstate(invalid="raise"):
        assert np.isnan(in_r("c(1, NA)") + 1).tolist() == [False, True]


def test_times_from_r():
    noon = in_r("as.POSIXlt('2020-07-01 12:00:00.25', tz = 'Europe/Paris')")
    assert (noon, noon.hour) == (pd.Timestamp("2020-07-01 10:00:00.25", tz="UTC"), 12)
    assert in_r("as.Date('2020-03-01') - as.Date('2020-02-01')") == pd.Timedelta(days=29)
    assert in_r("as.POSIXct('9999-12-31', tz = 'GMT')").year == 9999


def test_text_that_is_not_utf8_is_refused():
    with pytest.raises(r.RError, match="iconv"):
        in_r("`Encoding<-`(rawToChar(as.raw(c(97, 233))), 'bytes')")


def test_sending_changes_nothing_in_python():
    values = np.array([1.0, np.nan])
    unsorted = sparse.csc_matrix(([1.0, 2.0], [1, 0], [0, 2]))
    before = values.tobytes(), unsorted.indices.tolist()
    assert through(unsorted).toarray().tolist() == [[2], [1]]
    through(values)
    assert (values.tobytes(), unsorted.indices.tolist()) == before


def test_values_survive_a_collection_amid_their_building():
    value = {"a": pd.DataFrame({"t": ["x", None], "f": pd.Categorical(["u", "v"])}), "b": [1, "c"]}
    through(value)
    try:
        r.call("gctorture2", 50)
        back = through(value)
    finally:
        r.stop()
    assert repr(back) == repr(value)


@pytest.mark.parametrize("is_forbidden", [False, True])
def test_large_arrays_cross_whole(is_forbidden, monkeypatch):
    if is_forbidden:  # As where one process may not reach another's memory.
        monkeypatch.setattr("uc_bridge.r.session._copy", lambda *_: False)
    values = np.random.default_rng(0).normal(size=(4001, 70))
    values[::7, -1] = np.nan
    back = r.run("list(x = x, sums = rowSums(x), lost = sum(is.na(x) & !is.nan(x)))", x=values)
    np.testing.assert_array_equal(back["x"], values)
    np.testing.assert_allclose(back["sums"], values.sum(axis=1))
    assert back["lost"] == 572


def test_labels_from_r():
    assert in_r("table(c('b', 'a', 'b'))").to_dict() == {"a": 1, "b": 2}
    assert in_r("table(c('x', 'y'), c('u', 'v'))").loc["y"].to_dict() == {"u": 0, "v": 1}
    assert in_r("iconv('\\u00e9', 'UTF-8', 'latin1')") == "é"
    assert in_r("data.frame(a = 3:5)").index.tolist() == [0, 1, 2]
    assert in_r("as.Date(c('2020-02-29', NA))").tolist() == [datetime.date(2020, 2, 29), None]


def test_rows_that_r_selects_keep_their_labels():
    frame = pd.DataFrame({"a": [5, 6, 7, 8], "b": 0.5})
    pd.testing.assert_frame_equal(r.call("utils::tail", frame, 3), frame.tail(3))


def test_a_default_index_is_numbered_as_read_csv_numbers_it(tmp_path):
    frame = pd.DataFrame({"x": [1.5, 2, 3, 4], "y": [1, 2, 9, 4.5]})
    frame.to_csv(tmp_path / "d.csv", index=False)
    assert r.run("identical(d, read.csv(file))", d=frame, file=tmp_path / "d.csv") is True
    assert r.run("d[names(which.max(residuals(lm(y ~ x, d)))), 'y']", d=frame) == 9
    assert r.call("residuals", r.call("lm", r.formula("y ~ x"), frame)).idxmax() == "3"


@pytest.mark.parametrize("index", [None, [7157, 672, 1, 2], [1, 2, 3, 4], [3, 0, 2, 1]])
def test_selected_rows_come_back_with_their_labels_by_every_route(index):
    frame = pd.DataFrame({"a": [5, 6, np.nan, 8], "b": 0.5}, index)
    wanted, whole = frame.dropna(), frame.reset_index(drop=True)
    if index:
        assert r.call("rownames", frame).tolist() == list(map(str, index))
    selected = r.call("na.omit", frame)
    for found in (
        selected,
        through(selected),
        r.run("d <- na.omit(d); d", other=whole, d=frame),
        r.call("split", frame, [1, 1, 2, 1])["1"],
        r.run("d[-3, ]", d=through(frame)),
    ):
        pd.testing.assert_frame_equal(found, wanted)


def test_rows_that_pandas_selected_are_numbered_as_their_whole_table():
    frame = pd.DataFrame({"a": [5, 6, 7, 8], "b": 0.5})
    part = frame.iloc[[2, 0]]
    assert r.run("d[rownames(part), 'a']", part=part, d=frame).tolist() == [7, 5]
    pd.testing.assert_frame_equal(r.run("part", part=part, d=frame), part)
    for genes in (part[["b"]], part.rename_axis("gene"), part.assign(a=1)):
        assert r.run("rownames(genes)", genes=genes, d=frame).tolist() == ["2", "0"]


def test_a_session_gives_selected_rows_their_labels():
    frame = pd.DataFrame({"a": [5, 6, np.nan, 8], "b": 0.5})
    with r.Session() as session:
        session["d"] = frame
        session.run("d <- na.omit(d); d$b <- 2; genes <- data.frame(a = 1:2, row.names = 4:3)")
        pd.testing.assert_frame_equal(session["d"], frame.dropna().assign(b=2.0))
        assert session["genes"].index.tolist() == [4, 3]
        session["part"] = frame.tail(1)
        assert session.run("d[rownames(part), 'a']") == 8


def test_lists_and_scalars_from_r_can_be_stored(tmp_path):
    found = r.run("""noted <- function(x) structure(x, note = 1)
        noted(list(items = list(1, 2), real = noted(0.5), whole = noted(2L), word = noted("a")))""")
    plain = {"items": [1, 2], "real": 0.5, "whole": 2, "word": "a"}
    assert json.loads(json.dumps(found)) == pickle.loads(pickle.dumps(found)) == plain
    assert b"uc_bridge" not in pickle.dumps(found)
    cohort = datasets.simulate(20, 20)
    cohort.uns["found"] = found
    io.write_cohort(cohort, tmp_path / "ours.h5ad")
    cohort.write_h5ad(tmp_path / "theirs.h5ad")
    for name in ("ours.h5ad", "theirs.h5ad"):
        stored = anndata.read_h5ad(tmp_path / name).uns["found"]
        assert stored | {"items": stored["items"].tolist()} == plain


def test_a_result_outlives_garbage_collection():
    result = r.call("seq", 0.5, 9999.5)
    r.call("rnorm", 10**6)
    r.call("gc")
    np.testing.assert_array_equal(result, np.arange(10000) + 0.5)
    assert result.flags.writeable


def test_a_model_goes_back_to_r_unchanged():
    data = pd.DataFrame({"x": [0.0, 1, 2, 3], "y": [1.0, 3.5, 4.5, 7]})
    fit = r.call("lm", r.call("as.formula", "y ~ x"), data)
    assert fit.classes == ("lm",)
    np.testing.assert_allclose(fit["coefficients"], np.polyfit(data.x, data.y, 1)[::-1])
    assert r.call("predict", fit, pd.DataFrame({"x": [1.5]})).item() == pytest.approx(4)
    with pytest.raises(KeyError):
        fit["coef"]


@pytest.mark.parametrize(
    "code", ["list(a = 1, a = 2)", "list(a = 1, 2)", "1i", "addNA(factor(NA))"]
)
def test_what_python_cannot_hold_stays_an_r_object(code):
    value = in_r(code)
    assert isinstance(value, r.RObject)
    assert r.call("do.call", in_r(f"function(x) identical(x, {code})"), {"x": value}) is True


@pytest.mark.parametrize(
    "code",
    [
        "model.matrix(~ factor(cyl), mtcars)",
        "scale(matrix(1:6, 3))",
        "matrix(c(1L, NA), 1, dimnames = list(NULL, c('a', 'b')))",
        "matrix(c(TRUE, NA), 2, dimnames = list(c('a', 'a'), NULL))",
        "table(cyl = mtcars$cyl, am = mtcars$am)",
        "table(c('a', NA), useNA = 'ifany')",
        "tapply(1:4, c(1, 1, 2, 2), sum)",
        "C(factor(1:3), sum)",
        "data.frame(f = C(factor(1:3), helmert), n = I(1:3))",
        "iris",
        "iris[c(3, 1), ]",
        "iris[0, ]",
        "model.frame(mpg ~ wt, mtcars)[1:2]",
        "regexpr('a', c('ba', 'c'))",
        "regexpr('a', 'ba')",
        "NaN",
        "as.difftime(1, units = 'days')",
        "list(1, 2)",
        "list(a = list('x'), b = character())",
        "structure(list(a = 1, b = NULL), note = 'kept')",
        "c(NaN, NA, 1)",
        "c(NA_character_, NA)",
        "as.difftime(1:2, units = 'days')",
        "as.POSIXlt(c('2020-01-01 10:00', NA), tz = 'Europe/Paris')",
    ],
)
def test_a_value_that_goes_back_unchanged_is_the_same(code):
    value = r.run(code)
    assert not isinstance(value, r.RObject)
    assert r.run(f"identical(x, {code})", x=value) is True


def test_a_copy_of_a_table_is_the_same_value_and_plain_pandas(tmp_path):
    design = r.run("model.matrix(~ wt, mtcars)")
    assert type(design) is pd.DataFrame
    assert b"uc_bridge.r." not in pickle.dumps(design, protocol=0).replace(b"uc_bridge.r\n", b"")
    design.to_parquet(tmp_path / "design.parquet")
    for twin in (design.copy(), pickle.loads(pickle.dumps(design))):
        assert r.run("identical(x, model.matrix(~ wt, mtcars))", x=twin) is True


def test_a_change_in_python_reaches_r():
    scaled, counts = r.run("scale(as.matrix(mtcars))"), r.run("table(mtcars$cyl)")
    scaled.iloc[0, 0], counts.iloc[0] = 99, 99
    assert r.run("c(x[1, 1], y[[1]])", x=scaled, y=counts).tolist() == [99, 99]


def test_a_matrix_stays_one_until_it_gains_a_column():
    values = r.run("as.matrix(mtcars)")
    for part in (values.T, values[values["am"] == 1], values[["wt"]] * 2, values.add_prefix("x")):
        assert r.call("is.matrix", part)
    for table in (values.assign(y=1.0), values[["wt"]].assign(y=1.0), pd.DataFrame(values)):
        assert r.call("is.data.frame", table)
    assert len(r.call("lm", r.formula("mpg ~ wt"), values)["coefficients"]) == 2


def test_an_adapter_gets_plain_values():
    found = ask("run_block", "list(as.matrix(iris[1:2]), list(1, 2))", False, wanted="bare")
    assert (found[0].attrs, type(found[1])) == ({}, list)


def test_no_name_is_made_up_for_an_argument():
    assert r.call("cbind", [1, 2], [3, 4]).tolist() == [[1, 3], [2, 4]]
    assert r.call("as.data.frame", r.call("table", ["a", "b"])).columns.tolist() == ["Var1", "Freq"]


def test_a_named_matrix_goes_to_a_primitive():
    values = r.run("cbind(a = 1:2)")
    assert r.call("$<-", {"n": 1}, "m", values)["m"].equals(values)


def test_a_column_keeps_what_r_knew_of_it():
    table = r.run("data.frame(wait = as.difftime(1:2, units = 'days'), row.names = c('a', 'b'))")
    assert r.call("as.numeric", table["wait"]).tolist() == [1, 2]


def test_contrasts_follow_a_factor_into_a_table():
    table = pd.DataFrame({"y": [1.0, 2, 3, 4]}).assign(f=r.run("C(factor(c(1:3, 3)), sum)"))
    design = r.call("model.matrix", r.formula("~ f"), table[1:])
    assert design.iloc[-1].tolist() == [1, -1, -1]


def test_rows_of_a_table_from_r_have_one_number_on_each_side():
    iris = r.run("iris")
    wide = r.call("subset", iris, r.code("Sepal.Width > 4"))
    pd.testing.assert_frame_equal(wide, iris[iris["Sepal.Width"] > 4])
    for selection in (wide, iris.loc[wide.index]):
        assert r.run("identical(x, subset(iris, Sepal.Width > 4))", x=selection) is True


def test_a_call_passed_as_an_argument_is_not_run():
    assert r.call("class", r.call("str2lang", "stop('ran')")) == "call"


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (2**53 + 1, "cannot hold the integer"),
        (np.array([2**64 - 1], dtype=np.uint64), "cannot hold the integer"),
        ("a\0b", "NUL"),
        ("\ud800", "not valid Unicode"),
        ({1, 2}, "counterpart of a set"),
        ({1: "a"}, "Names in R are text"),
        (np.array([1j]), "complex128"),
        (sparse.csr_array(np.eye(2) * 1j), "real numbers"),
        (pd.Series([1.0], index=[0.5]), "Names in R are text"),
        (pd.Categorical([1, "1"]), "repeat as text"),
        (pd.DataFrame({"mixed": [1, "a"]}), "Column 'mixed'"),
        (pd.Series([datetime.date.min, datetime.datetime.min]), "of one kind"),
        (pd.DataFrame({"a": [1, 2]}, index=["s", "s"]), "repeat the row names"),
    ],
)
def test_what_r_cannot_hold_is_refused(value, message):
    with pytest.raises(InputError, match=message):
        through(value)


quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
texts = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=6)
integers = st.integers(-(2**31) + 1, 2**31 - 1)
scalars = st.none() | st.booleans() | integers | st.floats(allow_nan=False) | texts | st.dates()


@st.composite
def frames(draw):
    index = draw(
        st.lists(texts, unique=True, min_size=1, max_size=5)
        | st.lists(integers, unique=True, min_size=1, max_size=5)
    )

    def column(elements):
        return draw(st.lists(st.none() | elements, min_size=len(index), max_size=len(index)))

    levels = draw(st.lists(texts, unique=True, min_size=1, max_size=3))
    columns = [
        np.array(column(st.floats()), dtype=float),
        pd.array(column(integers), dtype="Int64"),
        pd.array(column(st.booleans()), dtype="boolean"),
        pd.array(column(texts), dtype="string"),
        pd.Categorical(column(st.sampled_from(levels)), levels, ordered=draw(st.booleans())),
    ]
    names = draw(st.lists(texts, unique=True, min_size=len(columns), max_size=len(columns)))
    return pd.DataFrame(dict(zip(names, columns, strict=True)), index=index)


@quick
@given(frames())
def test_frames_round_trip(frame):
    back = through(frame)
    # Without missing values, a column returns in numpy's plain type.
    nullable = {name: dtype for name, dtype in frame.dtypes.items() if dtype != "category"}
    assert [dtype.kind for dtype in back.dtypes] == ["f", "i", "b", "O", "O"]
    pd.testing.assert_frame_equal(back.astype(nullable), frame, check_exact=True)


@quick
@given(
    arrays.arrays(
        st.sampled_from(["?", "i1", "u2", "i4", "u4", "f4", "f8"]),
        arrays.array_shapes(max_dims=3, min_side=0, max_side=4),
    )
)
def test_arrays_round_trip(array):
    with np.errstate(invalid="ignore"):
        back = np.atleast_1d(through(array))
        assert back.shape == array.shape
        np.testing.assert_array_equal(back, array)


@quick
@given(st.recursive(scalars, lambda inner: st.dictionaries(texts.filter(bool), inner, max_size=3)))
def test_nested_values_round_trip(value):
    assert repr(through(value)) == repr(value)
