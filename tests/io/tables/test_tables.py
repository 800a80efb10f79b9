import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from uc_bridge.errors import InputError
from uc_bridge.io.tables import table
from uc_bridge.io.tables.matrices import read_matrix
from uc_bridge.io.tables.table import read_table

CLEAN = "gene,0040,S-2\nCD8A,1520.5,12\nGZMB,3.25,0\nTP53,7,48211\n"
VALUES = [[1520.5, 12], [3.25, 0], [7, 48211]]
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")

SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces as delimiter": CLEAN.replace(",", " "),
    "decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1520", "1.520").replace("48211", "48.211"),
    "thousands commas": CLEAN.replace("1520.5", '"1,520.5"').replace("48211", '"48,211"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": "Expression of three genes\n\n" + CLEAN,
    "title with a comma": "Exported 3 May, final\n" + CLEAN,
    "padded title": "Expression;;\n;;\n" + SEMICOLONS,
    "excel's hint": "sep=;\n" + SEMICOLONS,
    "comments": "# a, b, c\n#1,2,3\n" + CLEAN + "# the end\n",
    "commented header": "#" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "stray spaces": CLEAN.replace(",", " , "),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "trailing delimiter below the header": CLEAN.replace("\n", ",\n").replace("S-2,", "S-2"),
    "empty first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "margin, title and no corner": "Table 1,,,\n"
    + "".join(f",{line}\n" for line in CLEAN.removeprefix("gene").splitlines()),
    "r's short header": CLEAN.removeprefix("gene,"),
    "r's short header, titled": "Counts\n" + SEMICOLONS.removeprefix("gene;"),
    "r's quotes": '"","0040","S-2"\n"CD8A",1520.5,12\n"GZMB",3.25,0\n"TP53",7,48211\n',
    "repeated header": CLEAN.replace("GZMB", "gene,0040,S-2\nGZMB"),
    "ids last": "0040,S-2,gene\n1520.5,12,CD8A\n3.25,0,GZMB\n7,48211,TP53\n",
    "zeros guarded": CLEAN.replace("0040", '="0040"'),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.fixture
def save(tmp_path):
    def write(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.mark.parametrize("form", SAVED)
def test_a_matrix_reads_the_same_however_it_was_saved(save, form):
    matrix = read_matrix(save(SAVED[form]))
    assert matrix.values.tolist() == VALUES
    assert matrix.columns == ["0040", "S-2"]
    assert matrix.rows.cells.to_numpy().ravel().tolist() == ["CD8A", "GZMB", "TP53"]


@pytest.mark.parametrize("form", SAVED)
def test_a_text_table_reads_the_same_however_it_was_saved(save, form):
    table = read_table(save(SAVED[form]))
    assert table.numbers("S-2").tolist() == [12, 0, 48211]
    assert len(table.cells.columns) == 3


@pytest.mark.parametrize("text", ["Title\ngene,0040\nA,5\nB,6\n", "0040\nA,5\nB,6\n"])
def test_with_one_sample_a_title_is_told_from_rs_header(save, text):
    matrix = read_matrix(save(text))
    assert (matrix.columns, matrix.values.tolist()) == (["0040"], [[5], [6]])


@pytest.mark.parametrize("text", ["Zürich", "Дуно Лодегу", "舰侩"])
def test_text_is_not_garbled(save, text):
    table = read_table(save(f"id\tsite\na\t{text}\nb\tOslo\n"))
    assert table.cells["site"].tolist() == [text, "Oslo"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_gets_the_remedy(save, encoding):
    with pytest.raises(InputError, match=r"not text in UTF-8.*'CSV UTF-8'"):
        read_table(save("id\tsite\na\tZürich\n".encode(encoding)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("gene;a\nA;1.234\nB;2.500\n", "'1.234'.*decimals or thousands"),
        ("gene\ta\nA\t1,234\nB\t7\n", "'1,234'.*decimals or thousands"),
        ("gene\ta\nA\t1.234\nB\t7\n", "'1.234'.*decimals or thousands"),
        ("gene;a\nA;1,5\nB;2.5\n", "line 3, column 'a' holds '2.5'"),
        ("gene,a\nA,1\nB,#DIV/0!\n", "line 3, column 'a' holds '#DIV/0!'"),
        ("gene,a\nA,1\nB,-Inf\n", "holds '-Inf'"),
        ("gene,a\nA,1\nB,1_0\n", "holds '1_0'"),
        ("gene,a,b\nA,1,2\nB,1,2\nC,1\n", "line 4 has 2 fields"),
        ("gene,a,b\nA,1,2\nB,1,2\nC,1,2,3\n", "line 4 has 4 fields"),
        ('gene,a\nA,1\n"B,2\nC,3\n', "line 3.*quotation mark"),
        ("gene,a\n", "no rows of data"),
        ("", "no rows of data"),
        (b"PK\x03\x04\0\0\0\x81\x8d", "is a zip"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cut short"),
    ],
)
def test_a_doubtful_matrix_is_refused_with_the_cause(save, content, message):
    with pytest.raises(InputError, match=message):
        read_matrix(save(content))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read .*absent\.csv"):
        read_table(tmp_path / "absent.csv")


def test_a_table_past_the_limits_is_refused_before_its_values_are_read(save, monkeypatch):
    monkeypatch.setattr(table, "MAX_CELLS", 1000)
    with pytest.raises(InputError, match="too large"):
        read_matrix(save("gene,a\n" + "A,1\n" * 600 + "B,not a number\n"))


def test_columns_take_a_type_only_where_nothing_is_lost(save):
    table = read_table(save("id,zip,n,dose,flag,mark\na,0123,1,0.5,TRUE,+\nb,4,2,NA,false,-\n"))
    assert table.typed("zip").tolist() == ["0123", "4"]
    assert table.typed("n").dtype == np.int64
    np.testing.assert_array_equal(table.typed("dose"), [0.5, np.nan])
    assert table.typed("flag").tolist() == [True, False]
    assert table.typed("mark").tolist() == ["+", "-"]


def test_a_frames_categories_keep_their_order():
    grade = pd.Categorical(["high", "low", None], ["low", "high"], ordered=True)
    typed = read_table(pd.DataFrame({"grade": grade})).typed("grade")
    pd.testing.assert_extension_array_equal(typed.array, grade)


@pytest.mark.parametrize("header", [",sample,recist", "sample,recist"])
def test_row_numbers_do_not_hide_the_header(save, header):
    table = read_table(save(f"{header}\n1,A-1,PD\n2,0040,CR\n"))
    assert table.cells["sample"].tolist() == ["A-1", "0040"]


def test_other_columns_settle_a_decimal_mark_only_if_they_agree(save):
    assert read_table(save("id;a;b\nx;0,5;12,500\n")).numbers("b").tolist() == [12.5]
    with pytest.raises(InputError, match="column 'b' holds '12,500'"):
        read_table(save("id;version;a;b\nx;1.1;0,5;12,500\n")).numbers("b")


def test_two_different_columns_cannot_share_a_name(save):
    with pytest.raises(InputError, match="two different columns named 'os'"):
        read_table(save("id,os,os\na,1,2\n"))


def render(rows, delimiter, quoting, ending, title):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=ending).writerows(rows)
    return (title + text.getvalue()).encode()


STYLES = {
    "delimiter": st.sampled_from("\t;,"),
    "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    "ending": st.sampled_from(["\n", "\r\n"]),
    "title": st.sampled_from(["", "\ufeff", "My table\n\n", "# made today\n"]),
}


@settings(derandomize=True, deadline=None, max_examples=120, database=None)
@given(
    values=st.integers(1, 4).flatmap(
        lambda width: st.lists(
            st.lists(st.floats(-1e9, 1e9), min_size=width, max_size=width), min_size=1, max_size=5
        )
    ),
    comma=st.booleans(),
    corner=st.sampled_from([["gene"], [""]]),
    **STYLES,
)
def test_any_numbers_come_back_exactly(tmp_path_factory, values, comma, corner, **style):
    values = [[0.5] * len(values[0]), *values]
    samples = [f"S{i}" for i in range(len(values[0]))]
    mark = "," if comma else "."
    rows = [[f"G{i}", *(repr(v).replace(".", mark) for v in row)] for i, row in enumerate(values)]
    path = tmp_path_factory.getbasetemp() / "numbers.txt"
    path.write_bytes(render([[*corner, *samples], *rows], **style))
    matrix = read_matrix(path)
    assert (matrix.columns, matrix.values.tolist()) == (samples, values)


@settings(derandomize=True, deadline=None, max_examples=120, database=None)
@given(
    notes=st.lists(st.text('xé字 ,;"|#\n0', max_size=8).map("q{}q".format), min_size=1, max_size=6),
    **STYLES,
)
@example(notes=["q;\n;q"], delimiter="\t", quoting=0, ending="\n", title="")
def test_any_text_comes_back_exactly(tmp_path_factory, notes, **style):
    rows = [[f"00{i}", note, str(i)] for i, note in enumerate(notes)]
    path = tmp_path_factory.getbasetemp() / "text.txt"
    path.write_bytes(render([["sample", "note", "n"], *rows], **style))
    assert read_table(path).cells.to_numpy().tolist() == rows


@pytest.mark.parametrize("delimiter", ["\t", ",", ";"])
def test_two_stray_quotation_marks_do_not_swallow_the_rows_between(tmp_path, delimiter):
    text = 'sample|note|a|b\nS1|"big|1|2\nS2|x|3|4\nS3|2"|5|6\nS4|x|7|8\n'
    (tmp_path / "t.txt").write_text(text.replace("|", delimiter))
    with pytest.raises(InputError, match=r"line 2 .* rows up to line 4"):
        read_table(tmp_path / "t.txt")
