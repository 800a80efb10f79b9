import numpy as np
import pytest

from tests.planted_subtypes import cohort_of, planted
from uc_bridge.errors import InputError
from uc_bridge.io.cohort_files import write_cohort
from uc_bridge.tl.subtype_assignment import assign_by_centroids

SOURCE = planted(seed=3)
TABLE = SOURCE.to_df().groupby(SOURCE.obs["truth"]).mean().T


def agreement(cohort):
    return (cohort.obs["centroid_class"].astype(object) == cohort.obs["truth"]).mean()


def test_one_sample_gets_pearsons_correlations_by_gene_name(tmp_path):
    cohort = planted()[[0]].copy()
    found = assign_by_centroids(cohort, TABLE.iloc[::-1].rename(columns={"class 1": "Ba/Sq"}))
    expected = np.corrcoef(cohort.X, TABLE.T)[0, 1:]
    np.testing.assert_allclose(found.iloc[0], expected)
    second, best = np.sort(expected)[-2:]
    separation = (best - second) / (best - np.median(expected))
    assert cohort.obs["centroid_class_separation"].iloc[0] == pytest.approx(separation)
    write_cohort(cohort, tmp_path / "c.h5ad")


def test_levels_and_centred_values_are_never_mixed():
    cohort = planted()
    cohort.X += 5 * np.arange(cohort.n_vars)
    assign_by_centroids(cohort, TABLE.sub(TABLE.mean(axis=1), axis=0))
    assert agreement(cohort) == 1
    x = cohort.to_df()
    z = cohort_of((x - x.mean()) / x.std(), scale="zscore", truth=cohort.obs["truth"])
    with pytest.raises(InputError, match="needs expression levels, and the values are z-scores"):
        assign_by_centroids(z, TABLE.add(5 * np.arange(len(TABLE)), axis=0))
    assign_by_centroids(z, TABLE.sub(TABLE.mean(axis=1), axis=0))
    assert agreement(z) == 1


def test_a_sample_like_no_centroid_has_no_class():
    cohort = planted(8)
    cohort.X[0], cohort.X[1], cohort.X[2] = 20 - cohort.X[0], 3, np.nan
    assign_by_centroids(cohort, TABLE)
    assert cohort.obs["centroid_class"].isna().tolist() == [True] * 3 + [False] * 5


def test_low_coverage_is_refused():
    with pytest.raises(InputError, match="needs 80%"):
        assign_by_centroids(planted()[:, :30].copy(), TABLE)
