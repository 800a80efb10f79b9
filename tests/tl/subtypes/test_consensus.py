from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import uc_bridge as ucb
from tests.planted_bladder import bladder
from uc_bridge.cohort import info, set_info
from uc_bridge.errors import InputError
from uc_bridge.io.references import consensus_centroids

CLASSES = list(consensus_centroids())


def test_planted_classes_come_back_with_pearsons_correlation_and_the_separation():
    cohort = bladder(12, CLASSES)
    cohort.X[0, :40] = np.nan
    found = ucb.tl.consensus_subtypes(cohort)
    assert cohort.obs["consensus"].tolist() == cohort.obs["planted"].tolist()
    for sample, profile in cohort.to_df().iterrows():
        expected = consensus_centroids().corrwith(profile)
        np.testing.assert_allclose(found.loc[sample, CLASSES].astype(float), expected)
        gaps = sorted(expected.max() - expected)
        assert found.loc[sample, "separation"] == pytest.approx(gaps[1] / np.median(gaps))
        assert found.loc[sample, "correlation"] == pytest.approx(expected.max())


def test_one_sample_gets_what_it_gets_among_others():
    cohort = bladder(6)
    alone = ucb.tl.consensus_subtypes(cohort[4].copy())
    pd.testing.assert_frame_equal(alone, ucb.tl.consensus_subtypes(cohort).iloc[[4]])


def test_a_sample_like_no_class_gets_none():
    cohort = bladder(6)
    cohort.X[0] = np.random.default_rng(0).permutation(cohort.X[0])
    first = ucb.tl.consensus_subtypes(cohort).iloc[0]
    assert first[["class", "separation"]].isna().all()
    assert first["correlation"] < 0.2


def test_other_cancers_and_normal_tissue_get_no_class():
    cohort = bladder(4)
    cohort.obs["cancer"] = ["urothelial", "melanoma", None, "urothelial"]
    cohort.obs["tissue"] = ["tumour", "tumour", "tumour", "normal"]
    with pytest.warns(UserWarning, match="2 of 4 samples.*'melanoma', 'normal tissue'"):
        found = ucb.tl.consensus_subtypes(cohort)
    assert found["class"].notna().tolist() == [True, False, True, False]
    with pytest.raises(InputError, match=r"bladder tumours.*'melanoma'"):
        ucb.tl.consensus_subtypes(cohort[1].copy())


@pytest.mark.parametrize("scale", ["zscore", "log2"])
def test_centred_genes_are_refused_whatever_they_are_called(scale):
    cohort = bladder(30)
    cohort.X -= np.median(cohort.X, axis=0)
    set_info(cohort, replace(info(cohort), unit=scale, scale=scale))
    with pytest.raises(InputError, match="expression levels"):
        ucb.tl.consensus_subtypes(cohort)


def test_the_shipped_centroids_are_the_published_ones(shared):
    published = ucb.io.read_centroids(shared / "data/resources/consensus_mibc_centroids.tsv")
    pd.testing.assert_frame_equal(consensus_centroids(), published, check_names=False)
