import anndata
import h5py
import numpy as np
import pytest

import uc_bridge as ucb
from uc_bridge.cohort import layers
from uc_bridge.io import load_cohort, packed_matrices, write_cohort
from uc_bridge.io.cohort_files import can_replace, seal


@pytest.fixture(autouse=True)
def any_size(monkeypatch):
    monkeypatch.setattr(packed_matrices, "_SMALLEST_BYTES", 1)


@pytest.fixture
def cohort():
    """Most genes are silent, as in a whole transcriptome. The layer `noise` cannot shrink."""
    made, rng = ucb.datasets.simulate(30, 400), np.random.default_rng(0)
    made.X[:, 100:] = made.layers["counts"][:, 100:] = 0
    made.X[3, 5], made.X[4, 200] = np.nan, -0.0
    made.layers["noise"] = rng.normal(size=made.shape)
    made.layers["by_column"] = np.asfortranarray(made.X, dtype=np.float32)
    made.layers["flags"] = rng.integers(2, size=made.shape, dtype=np.int16)
    made.obsm["pca"] = rng.normal(size=(30, 2))
    made.raw = made[:, :5].copy()
    return made


def assert_same_bits(found, cohort):
    expected = {None: cohort.X, **layers(cohort)}
    for name, matrix in {None: found.X, **layers(found)}.items():
        assert matrix.dtype == expected[name].dtype
        assert matrix.tobytes() == expected.pop(name).tobytes()
    assert not expected


@pytest.mark.parametrize("read", [load_cohort, anndata.read_h5ad])
def test_every_reader_gets_the_same_bits_from_a_smaller_file(cohort, tmp_path, read):
    write_cohort(cohort, path := tmp_path / "packed.h5ad")
    with h5py.File(path) as file:
        for name in ("X", "layers/counts", "layers/by_column", "layers/flags"):
            assert file[name].id.get_storage_size() < file[name].nbytes / 2
        assert file["layers/noise"].compression is None
    found = read(path)
    assert_same_bits(found, cohort)
    assert found.obs.equals(cohort.obs)
    np.testing.assert_array_equal(found.obsm["pca"], cohort.obsm["pca"])
    np.testing.assert_array_equal(found.raw.X, cohort.raw.X)


def test_a_packed_cohort_opens_backed_and_keeps_its_seal(cohort, tmp_path):
    seal(cohort)
    write_cohort(cohort, path := tmp_path / "packed.h5ad")
    assert can_replace(cohort, load_cohort(path))
    backed = anndata.read_h5ad(path, backed="r")
    np.testing.assert_array_equal(backed.X[2:5, 3:9], cohort.X[2:5, 3:9])
    backed.file.close()


@pytest.mark.parametrize(
    "options",
    [
        {"chunks": (1, 400)},
        {"chunks": (1, 400), "shuffle": True},
        {"chunks": (1, 400), "fletcher32": True},
        {"chunks": (2, 400)},
        {"chunks": (1, 100)},
        {"chunks": (1, 400), "dtype": ">f8"},
    ],
)
def test_another_programs_compression_is_read_right(cohort, tmp_path, options):
    write_cohort(cohort, path := tmp_path / "repacked.h5ad")
    with h5py.File(path, "r+") as file:
        marks = dict(file.pop("X").attrs)
        file.create_dataset("X", data=cohort.X, compression="gzip", **options).attrs.update(marks)
    np.testing.assert_array_equal(load_cohort(path).X, cohort.X)


def test_a_damaged_row_is_an_error(cohort, tmp_path):
    write_cohort(cohort, path := tmp_path / "packed.h5ad")
    with h5py.File(path) as file:
        chunk = file["layers/counts"].id.get_chunk_info(7)
    content = bytearray(path.read_bytes())
    content[chunk.byte_offset + chunk.size // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(ucb.InputError, match="damaged"):
        load_cohort(path)
