import anndata
import numpy as np
import pandas as pd
import pytest

from uc_bridge.cohort import info
from uc_bridge.errors import InputError
from uc_bridge.io import load_cohort, read_cohort, write_cohort


@pytest.fixture
def cohort():
    counts = pd.DataFrame({"01": [100, 3], "02": [5, 70], "03": [9, 9]}, index=["GA", "GB"])
    clinical = pd.DataFrame(
        {"sample": ["01", "02"], "patient": ["7", "7"], "recist": ["CR", "NE"], "site": ["é", None]}
    )
    return read_cohort(counts, clinical=clinical)


def test_a_cohort_comes_back_the_same(cohort, tmp_path):
    write_cohort(cohort, tmp_path / "ours.h5ad")
    cohort.copy().write_h5ad(tmp_path / "plain.h5ad")
    for name in ("ours.h5ad", "plain.h5ad"):
        back = load_cohort(tmp_path / name)
        pd.testing.assert_frame_equal(back.obs, cohort.obs)
        np.testing.assert_array_equal(back.X, cohort.X)
        np.testing.assert_array_equal(back.layers["counts"], cohort.layers["counts"])
        assert info(back) == info(cohort)


def test_any_column_survives(cohort, tmp_path):
    added = {
        "mut/Mb": ([1.5, 2, 3], [1.5, 2, 3]),
        "mut": ([1, 2, 3], [1, 2, 3]),
        "_index": (["a", "b", "c"], ["a", "b", "c"]),
        "": (["a", None, "c"], ["a", None, "c"]),
        "mixed": ([1, "x", None], ["1", "x", None]),
        "flags": ([True, None, False], [True, None, False]),
        "nothing": ([None] * 3, [None] * 3),
        "nullable": (pd.array([1.5, None, 2], "Float64"), [1.5, None, 2]),
        "whole": (pd.array([1, None, 2], "Int64"), [1, None, 2]),
        "text": (pd.array(["a", None, "b"], "string"), ["a", None, "b"]),
        "bins": (pd.cut([1, 2, 3], [0, 2, 4]), ["(0, 2]", "(0, 2]", "(2, 4]"]),
        "date": (pd.to_datetime(["2020-01-02", None, None]), ["2020-01-02 00:00:00", None, None]),
    }
    for name, (values, _) in added.items():
        cohort.obs[name] = values
    before = cohort.obs.copy()
    write_cohort(cohort, tmp_path / "c.h5ad")
    pd.testing.assert_frame_equal(cohort.obs, before)
    obs = load_cohort(tmp_path / "c.h5ad").obs
    assert list(obs) == list(before)
    for name, (_, expected) in added.items():
        assert obs[name].astype(object).where(obs[name].notna(), None).tolist() == expected


def test_a_failed_write_leaves_the_old_file(cohort, tmp_path):
    write_cohort(cohort, tmp_path / "c.h5ad")
    cohort.uns["unwritable"] = object()
    with pytest.raises(InputError, match="unwritable"):
        write_cohort(cohort, tmp_path / "c.h5ad")
    assert [path.name for path in tmp_path.iterdir()] == ["c.h5ad"]
    assert "unwritable" not in load_cohort(tmp_path / "c.h5ad").uns


def test_missing_damaged_and_foreign_files_are_explained(cohort, tmp_path):
    path = tmp_path / "c.h5ad"
    with pytest.raises(InputError, match="There is no file"):
        load_cohort(path)
    write_cohort(cohort, path)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match="damaged"):
        load_cohort(path)
    anndata.AnnData(np.ones((2, 2))).write_h5ad(path)
    with pytest.raises(InputError, match=r"c\.h5ad: This is not a uc_bridge cohort"):
        load_cohort(path)


@pytest.mark.parametrize("key", ["", ".", "/", "/X", "a/b", "_index", "a\0b", "x%%0", "..", "é"])
def test_any_key_in_any_slot_comes_back(cohort, tmp_path, key):
    table = pd.DataFrame({key: [1.0, 2, 3], "b": 0}, cohort.obs_names.rename(key))
    cohort.obs[key], cohort.layers[key] = [4, 5, 6], cohort.X + 1
    cohort.obsm[key], cohort.obsp[key] = table.rename_axis(cohort.obs_names.name), np.eye(3)
    cohort.uns[key] = {key: {"table": table}, "a": 1}
    cohort.var[key] = [1, 2]
    cohort.raw = cohort
    write_cohort(cohort, tmp_path / "c.h5ad")
    back = load_cohort(tmp_path / "c.h5ad")
    np.testing.assert_array_equal(back.X + 1, back.layers[key])
    np.testing.assert_array_equal(back.obsp[key], np.eye(3))
    assert (back.obs[key].tolist(), back.raw.var[key].tolist()) == ([4, 5, 6], [1, 2])
    assert back.obsm[key][key].tolist() == back.uns[key][key]["table"][key].tolist() == [1, 2, 3]


def test_gene_names_that_a_filter_blanked_come_back_missing(cohort, tmp_path):
    names = pd.DataFrame({"F": ["GA", np.nan], "M": [np.nan, np.nan]}, dtype=object)
    cohort.uns["filtered"] = {"names": names.to_records(index=False)}
    write_cohort(cohort, tmp_path / "c.h5ad")
    for each in (cohort, load_cohort(tmp_path / "c.h5ad")):
        assert pd.DataFrame(each.uns["filtered"]["names"]).isna().equals(names.isna())


def test_columns_that_the_first_release_renamed_come_back(cohort, tmp_path):
    cohort.obs["mut%2FMb%4"] = 1.5
    cohort.uns["uc_bridge_columns"] = {"obs": {"mut%2FMb%4": "mut/Mb"}}
    cohort.write_h5ad(tmp_path / "c.h5ad")
    assert load_cohort(tmp_path / "c.h5ad").obs["mut/Mb"].tolist() == [1.5] * 3
