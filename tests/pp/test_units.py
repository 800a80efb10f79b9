import numpy as np
import pytest

from uc_bridge.errors import InputError
from uc_bridge.pp import check_unit, infer_unit

rng = np.random.default_rng(0)
COUNTS = rng.poisson(rng.lognormal(4, 2.5, 13_000) * rng.lognormal(0, 0.5, (12, 13_000))) * 1.0
RATES = COUNTS / rng.uniform(500, 5000, 13_000)
TPM = RATES / RATES.sum(axis=1, keepdims=True) * 1e6
LOGGED = np.log2(TPM + 1)[:, TPM.std(axis=0) > 0]
TABLES = {
    "counts": COUNTS,
    "tpm": TPM,
    "fpkm": RATES / COUNTS.sum(axis=1, keepdims=True) * 1e9,
    "log2-counts": np.log2(COUNTS + 1),
    "log2-tpm": np.log2(TPM + 1),
    "zscore": (LOGGED - LOGGED.mean(axis=0)) / LOGGED.std(axis=0, ddof=1),
}


@pytest.mark.parametrize("unit", TABLES)
@pytest.mark.parametrize(
    "part", [np.s_[:], np.s_[:1], np.s_[:4, :300], np.s_[:, :3], np.s_[:1, :2]]
)
def test_honest_tables_of_any_size_are_accepted(unit, part):
    assert check_unit(TABLES[unit][part], unit, "x") == (1 if "log2" in unit else None)


@pytest.mark.parametrize(
    ("actual", "declared"),
    [
        (actual, declared)
        for actual, wrong in {
            "counts": "tpm fpkm log2-counts log2-tpm log2 zscore",
            "tpm": "counts log2-counts log2-tpm log2 zscore",
            "fpkm": "counts log2-tpm log2 zscore",
            "log2-counts": "counts tpm fpkm log2-tpm zscore",
            "log2-tpm": "counts tpm fpkm log2-counts zscore",
            "zscore": "counts tpm fpkm log2-counts log2-tpm log2",
        }.items()
        for declared in wrong.split()
    ],
)
def test_a_contradicted_unit_is_refused(actual, declared):
    with pytest.raises(InputError, match=f"x.tsv cannot be in the unit {declared}.*unit="):
        check_unit(TABLES[actual], declared, "x.tsv")


def test_estimated_counts_are_counts():
    assert check_unit(COUNTS * 1.0371, "counts", "x") is None


@pytest.mark.parametrize("unit", TABLES)
def test_only_counts_and_z_scores_are_inferred(unit):
    if unit in ("counts", "zscore"):
        assert infer_unit(TABLES[unit], "x") == unit
    else:
        with pytest.raises(InputError, match=f"{unit}.*Give unit="):
            infer_unit(TABLES[unit], "x")


@pytest.mark.parametrize("decimals", [2, 6])
@pytest.mark.parametrize("pseudocount", [1, 0.5, 0.01, 0.001])
def test_the_floor_gives_the_pseudocount(pseudocount, decimals):
    assert check_unit(np.log2(TPM + pseudocount).round(decimals), "log2-tpm", "x") == pseudocount


def test_a_pseudocount_that_does_not_show_is_asked_for():
    x = np.array([[-1.7, 3.2, 5.1]])
    with pytest.raises(InputError, match="Give it as pseudocount="):
        check_unit(x, "log2-tpm", "x")
    assert check_unit(x, "log2-tpm", "x", 0.001) == 0.001
    assert check_unit(x - 7, "log2-tpm", "x") == 0


@pytest.mark.parametrize(("actual", "stated"), [(0.001, 1), (1, 0.001)])
def test_a_pseudocount_that_the_floor_contradicts_is_refused(actual, stated):
    with pytest.raises(InputError, match="cannot have the pseudocount"):
        check_unit(np.log2(TPM + actual), "log2-tpm", "x", stated)
