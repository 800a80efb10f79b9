"""A table that begins with whole numbers is read as such, until a cell says otherwise."""

import numpy as np
import pytest

from uc_bridge.io.tables.matrices import read_matrix


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("7", 7),
        ("-7", -7),
        ("1.5", 1.5),
        ("1e-03", 0.001),
        ("1e+05", 100_000),
        ("2147483648", 2**31),
        ("NA", np.nan),
        ("nan", np.nan),
    ],
)
def test_a_late_cell_keeps_its_value(tmp_path, cell, value):
    expected = np.arange(900.0).reshape(300, 3)
    rows = [[f"G{at}", *map(str, row.astype(int))] for at, row in enumerate(expected)]
    rows[-2][2], expected[-2, 1] = cell, value
    text = "\n".join("\t".join(row) for row in [["gene", "a", "b", "c"], *rows])
    (path := tmp_path / "counts.tsv").write_text(text)
    found = read_matrix(path).values
    assert found.dtype == np.float64
    np.testing.assert_array_equal(found, expected)
