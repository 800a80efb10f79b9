"""Training and transfer, on planted classes."""

import numpy as np
import pandas as pd
import pytest

from tests.planted_subtypes import cohort_of, planted
from uc_bridge.errors import InputError
from uc_bridge.io.cohort_files import load_cohort, write_cohort
from uc_bridge.tl.subtype_assignment import transfer_subtypes
from uc_bridge.tl.subtypes import Preparation, train_subtypes, variable_genes

QUICK = {"permutations": 10, "n_thresholds": 8, "folds": 3}


@pytest.fixture(scope="module")
def trained():
    cohort = planted()
    return cohort, train_subtypes(cohort, **QUICK)


def agreement(cohort):
    return (cohort.obs["subtype"].astype(object) == cohort.obs["truth"]).mean()


def test_planted_classes_are_found_and_named(trained):
    cohort, subtypes = trained
    assert agreement(cohort) == 1
    assert subtypes.notes == []
    assert subtypes.pam.cv_error == 0
    assert "MKI67" in subtypes.top_genes(12)["class 3"]
    assert "class 3: 20 core samples" in repr(subtypes)


def test_only_approved_symbols_are_kept(trained, tmp_path):
    chosen = trained[1].sam.query("selected and not approved")
    assert set(chosen["gene"]) == {"LOC123", "NOTAGENE"}
    assert "NOTAGENE" not in trained[1].genes
    (tmp_path / "hgnc.tsv").write_text("symbol\tstatus\nNOTAGENE\tApproved\nMKI67\tApproved\n")
    own = train_subtypes(planted(), hgnc=tmp_path / "hgnc.tsv", **QUICK)
    assert own.genes == ["MKI67", "NOTAGENE"]


def test_file_order_changes_nothing(trained):
    turned = planted()[::-1, ::-1].copy()
    subtypes = train_subtypes(turned, **QUICK)
    assert subtypes.sam.equals(trained[1].sam)
    key = "subtype_posteriors"
    np.testing.assert_array_equal(turned.obsm[key][::-1], trained[0].obsm[key])


def test_the_slots_survive_a_file(trained, tmp_path):
    write_cohort(trained[0], tmp_path / "c.h5ad")
    cohort = load_cohort(tmp_path / "c.h5ad")
    best = cohort.uns["subtype"]["classes"][cohort.obsm["subtype_posteriors"].argmax(axis=1)]
    assert best.tolist() == cohort.obs["truth"].tolist()
    transfer_subtypes(cohort, trained[1], scaling="frozen")
    assert agreement(cohort) == 1


def test_a_users_column_is_never_overwritten():
    with pytest.raises(InputError, match="already has a 'truth'"):
        train_subtypes(planted(), key="truth")


def test_the_variable_gene_filter_and_its_intersection():
    x = pd.DataFrame(5.0, index=[f"s{i}" for i in range(20)], columns=["A", "B", "C", "D"])
    x.iloc[:4, 0], x.iloc[:3, 1], x.iloc[:8, 2], x.iloc[:4, 3] = 6, 9, 5.9, 4
    assert variable_genes(cohort_of(x)) == ["A", "D"]
    assert variable_genes(cohort_of(x), cohort_of(x.assign(A=5.0))) == ["D"]


def test_training_keeps_to_genes_that_vary_elsewhere_and_to_the_cap():
    other = planted(seed=1)[:, 3:].copy()
    subtypes = train_subtypes(planted(), also_variable_in=[other], genes_per_class=5, **QUICK)
    assert set(subtypes.variable_genes) <= set(other.var_names)
    assert subtypes.sam.groupby("class")["selected"].sum().tolist() == [5] * 4


def test_frozen_preparation_repeats_the_training_values():
    cohort = planted(scale="log2-tpm", panel=False)
    cohort.X[:5, 0] = cohort.X[:40, 1] = 0
    preparation, centred = Preparation.learn(cohort)
    assert preparation.quantiles is not None
    assert centred["E2F1"].isna().sum() == 5
    assert "FOXM1" not in centred
    np.testing.assert_array_equal(preparation.apply(cohort[[2]]), centred.iloc[[2]])


def test_transfer_to_a_compressed_platform_with_a_third_of_the_genes(trained):
    other = planted(60, seed=1)[:, ::3].copy()
    other.X = 0.2 * other.X + np.arange(other.n_vars)
    shares = transfer_subtypes(other, trained[1])
    assert agreement(other) > 0.95
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert set(other.uns["subtype"]["genes"]) <= set(other.var_names)
    assert "genes are shared" in other.uns["subtype"]["notes"][-1]


def test_median_centring_removes_a_batch_shift(trained):
    other = planted(60, seed=1)
    other.X = other.X + np.arange(other.n_vars)
    transfer_subtypes(other, trained[1], scaling="median")
    assert agreement(other) == 1
    with pytest.raises(InputError, match="another platform"):
        transfer_subtypes(other, trained[1], scaling="frozen")


def test_frozen_scores_one_sample_and_leaves_an_empty_one_unclassified(trained):
    other = planted(8, seed=2)
    other.X[0] = np.nan
    batch = transfer_subtypes(other, trained[1], scaling="frozen")
    assert batch.iloc[0].isna().all()
    assert pd.isna(other.obs["subtype"].iloc[0])
    alone = transfer_subtypes(other[[3]].copy(), trained[1], scaling="frozen")
    assert alone.equals(batch.iloc[[3]])


@pytest.mark.parametrize(
    ("other", "scaling", "message"),
    [
        (planted(8), "zscore", "too few to scale"),
        (planted(scale="zscore"), "median", "would misplace"),
        (planted(scale="log2-tpm"), "frozen", "would misplace"),
        (planted()[:, :4].copy(), "zscore", "measures 4 of"),
    ],
)
def test_transfers_that_would_mislead_are_refused(trained, other, scaling, message):
    with pytest.raises(InputError, match=message):
        transfer_subtypes(other, trained[1], scaling=scaling)
