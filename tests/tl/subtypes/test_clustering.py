import numpy as np
import pandas as pd
import pytest

from tests.planted_subtypes import planted
from tests.rscript import rscript
from uc_bridge.tl.subtypes import NoSubtypes, cluster_samples


def centred(cohort):
    return cohort.to_df() - cohort.to_df().median()


def partition(labels):
    return {frozenset(np.flatnonzero(labels == label)) for label in set(labels)}


def test_equals_merging_mean_profiles_by_correlation():
    x = centred(planted(24, noise=2.5))
    groups = [[i] for i in range(24)]
    while len(groups) > 3:
        similar = np.corrcoef([x.iloc[group].mean() for group in groups]) - 9 * np.eye(len(groups))
        a, b = sorted(np.unravel_index(similar.argmax(), similar.shape))
        groups[a] += groups.pop(b)
    found = cluster_samples(x, 3, 0, "pearson")
    assert partition(found["cluster"]) == set(map(frozenset, groups))
    assert (np.diff(found.sort_values("leaf")["cluster"]) != 0).sum() == 2


def test_silhouettes_equal_rs_and_only_positive_ones_are_core():
    x = centred(planted(60, noise=4))
    found = cluster_samples(x, 4, 0.05, "pearson").query("cluster > 0")
    plain = rscript(
        "list(s = cluster::silhouette(k$cluster, as.dist(1 - cor(t(x))))[, 'sil_width'])",
        x=x.loc[found.index],
        k=found[["cluster"]],
    )["s"].iloc[:, 0]
    np.testing.assert_allclose(found["silhouette"], plain, atol=1e-10)
    assert found["core"].tolist() == (plain > 0).tolist()
    assert not found["core"].all()


def test_the_cut_goes_deeper_than_an_outlier():
    cohort = planted(40)
    x = centred(cohort)
    x += np.resize([2, -2], x.shape[1])  # What all share makes the outlier the first to split off.
    x.loc["odd"] = np.where(x.columns.str.startswith("ZNF"), 9.0, 0.0)
    found = cluster_samples(x, 4, 0.05, "pearson")
    assert found.loc["odd", "cluster"] == 0
    assert partition(found["cluster"].iloc[:40]) == partition(cohort.obs["truth"])


def test_too_few_samples():
    with pytest.raises(NoSubtypes, match="5 patients are too few"):
        cluster_samples(pd.DataFrame(np.eye(5)), 4, 0.05, "pearson")
