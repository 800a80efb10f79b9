import numpy as np
import pytest

from uc_bridge.pp.units import normalise

GENOME = [f"G{i}" for i in range(20_000)]
# Half the genes have three times the reads and are three times as long.
UNEVEN = np.tile([1.0, 3.0], 10_000)


def test_genome_wide_counts_give_cpm_and_tpm():
    scaled = normalise(np.outer([10, 70.5], UNEVEN), GENOME, unit="counts", lengths=UNEVEN * 1000)
    assert (scaled.scale, scaled.panel) == ("log2-cpm", False)
    np.testing.assert_allclose(scaled.x[:, :2], np.log2([[26, 76], [26, 76]]))
    np.testing.assert_allclose(scaled.layers["tpm"], 50)
    assert scaled.layers["counts"][1, 0] == 70.5


def test_tpm_is_taken_before_genes_merge_and_is_missing_without_a_length():
    lengths = np.append(UNEVEN * 1000, np.nan)
    counts = np.append(UNEVEN, 5)[None]
    tpm = normalise(counts, ["G1", *GENOME[1:], "X"], unit="counts", lengths=lengths).layers["tpm"]
    np.testing.assert_allclose(tpm[0, [0, 1, -1]], [100, 50, np.nan])


def test_too_few_lengths_give_no_tpm():
    lengths = np.where(np.arange(20_000) < 15_000, 1000, np.nan)
    scaled = normalise(UNEVEN[None], GENOME, unit="counts", lengths=lengths)
    assert list(scaled.layers) == ["counts"]
    assert "75% of the reads" in scaled.log[0]


def test_genome_wide_fpkm_becomes_tpm():
    scaled = normalise(UNEVEN[None], GENOME, unit="fpkm")
    assert scaled.scale == "log2-tpm"
    np.testing.assert_allclose(scaled.layers["tpm"][0, :2], [25, 75])


@pytest.mark.parametrize(
    ("unit", "scale", "layers", "expected"),
    [
        ("tpm", "log2-tpm", ["tpm"], [2, 4]),
        ("fpkm", "log2-fpkm", [], [2, 4]),
        ("counts", "log2-panel-cpm", ["counts"], [250_001, 750_001]),
    ],
)
def test_a_panel_is_never_rescaled_to_tpm(unit, scale, layers, expected):
    scaled = normalise(np.array([[1.0, 3.0]]), ["A", "B"], unit=unit, lengths=np.array([1.0, 2.0]))
    assert (scaled.scale, list(scaled.layers), scaled.panel) == (scale, layers, True)
    np.testing.assert_allclose(scaled.x, np.log2([expected]))


def test_logged_values_are_unlogged_before_they_merge():
    x = np.log2(np.array([[0, 3, 4]]) + 0.001).round(5)
    scaled = normalise(x, ["A", "B", "B"], unit="log2-tpm", pseudocount=0.001)
    assert scaled.x[0, 0] == 0
    assert scaled.x[0, 1] == pytest.approx(3, abs=1e-5)
