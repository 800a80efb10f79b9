import numpy as np
import pandas as pd
import pytest

import uc_bridge as ucb
from tests.twice_measured import PLANTED, renamed, two_cohorts, without
from uc_bridge.pp.overlap import likeness


@pytest.fixture
def cohorts():
    return two_cohorts()


def ids(table):
    return list(zip(table["sample_a"], table["sample_b"], strict=True))


def planted(a, b):
    return list(zip(a.obs_names[:PLANTED], b.obs_names[:PLANTED], strict=True))


def test_planted_patients_are_found_in_either_order(cohorts):
    a, b = cohorts
    found = ucb.overlap(a, b)
    assert ids(found.pairs) == planted(a, b)
    assert found.pairs["evidence"].str.endswith("same sex; same OS status, 1.0 days apart").all()
    assert ids(ucb.overlap(b[::-1].copy(), a[:, ::-1].copy()).pairs) == planted(b, a)
    assert ucb.overlap(a, b[PLANTED:].copy()).pairs.empty


def test_correlations_equal_those_of_explicit_residuals(cohorts):
    a, b = ((c.X - c.X.mean(axis=0)) / c.X.std(axis=0, ddof=1) for c in cohorts)
    top = np.linalg.svd(a, full_matrices=False)[2][:20]
    a, b = (z - z @ top.T @ top for z in (a, b))
    expected = a @ b.T / np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))
    np.testing.assert_allclose(likeness(*cohorts).correlation, expected, atol=1e-9)


def test_chance_is_all_matches_where_every_record_is_the_same(cohorts):
    assert ucb.overlap(*cohorts).by_chance < 0.5
    for cohort in cohorts:
        cohort.obs[["os_months", "os_event", "sex"]] = [24.0, 0.0, "M"]
    assert ucb.overlap(*cohorts).by_chance == pytest.approx(PLANTED)


def test_a_record_that_differs_rejects_the_match(cohorts):
    a, b = cohorts
    first, second = b.obs_names[:2]
    a.obs["os_event"] = b.obs["os_event"] = 1.0
    b.obs.loc[first, "sex"] = "F" if b.obs.loc[first, "sex"] == "M" else "M"
    b.obs.loc[second, "os_months"] += 2.1
    found = ucb.overlap(a, b)
    assert ids(found.pairs) == planted(a, b)[2:]
    assert found.possible.empty


def test_survival_rounded_to_months_leaves_a_match_possible(cohorts):
    a, b = cohorts
    a.obs["os_event"] = b.obs["os_event"] = 1.0
    a.obs["os_months"] = a.obs["os_months"].round() + 0.4
    b.obs.loc[b.obs_names[:PLANTED], "os_months"] = a.obs["os_months"].round().array[:PLANTED]
    found = ucb.overlap(a, b)
    assert (ids(found.pairs), ids(found.possible)) == ([], planted(a, b))


def test_longer_follow_up_leaves_a_match_possible_where_others_are_confirmed(cohorts):
    a, b = cohorts
    a.obs.loc[a.obs_names[:3], "os_event"] = 0.0
    b.obs.loc[b.obs_names[:3], "os_months"] += 12
    found = ucb.overlap(a, b)
    assert (ids(found.possible), ids(found.pairs)) == (planted(a, b)[:3], planted(a, b)[3:])
    assert ucb.overlap(a, b[np.r_[:3, PLANTED:40]].copy()).possible.empty


def test_without_survival_a_match_is_only_possible(cohorts):
    a, b = cohorts
    found = ucb.overlap(a, without(b))
    assert found.pairs.empty
    assert ids(found.possible) == planted(a, b)
    for lacking in ("sex", "os_months"):
        assert ids(ucb.overlap(a, without(b, lacking)).pairs) == planted(a, b)
    b.obs.loc[b.obs_names[:2], ["os_months", "pfs_months"]] = np.nan
    found = ucb.overlap(a, b)
    assert (ids(found.possible), ids(found.pairs)) == (planted(a, b)[:2], planted(a, b)[2:])


@pytest.mark.parametrize(("whole", "part"), [(100, 100), (100, 3), (100, 1), (4, 4), (1, 1)])
def test_a_renamed_copy_needs_no_clinical_data(cohorts, whole, part):
    a = without(cohorts[0][:whole])
    copy = renamed(a[:part])
    copy.X = copy.X.round(2)
    assert ids(ucb.overlap(a, copy).pairs) == list(zip(a.obs_names, copy.obs_names, strict=False))


def test_a_rescaled_copy_is_found(cohorts):
    a = without(cohorts[0])
    copy = renamed(a)
    copy.X = copy.X * 0.5 + np.linspace(0, 3, copy.n_vars)
    assert ids(ucb.overlap(a, copy).pairs) == list(zip(a.obs_names, copy.obs_names, strict=True))


@pytest.mark.parametrize("sizes", [(1, 1), (2, 2), (3, 5), (100, 1), (100, 2)])
def test_a_few_strangers_are_not_matched(cohorts, sizes):
    a, b = (without(c[-size:]) for c, size in zip(cohorts, sizes, strict=True))
    found = ucb.overlap(a, b)
    assert found.pairs.empty
    assert found.possible.empty
    assert "could be missed" in found.summary()


def test_one_sample_measured_again_is_found(cohorts):
    a, b = cohorts
    assert ids(ucb.overlap(a, b[:1].copy()).pairs) == planted(a, b)[:1]


def test_empty_libraries_are_not_one_patient(cohorts):
    a, b = cohorts
    a.X[-1] = b.X[-1] = 0
    assert (a.obs_names[-1], b.obs_names[-1]) not in ids(ucb.overlap(a, b).pairs)


def test_cohorts_that_number_alike_are_matched_by_their_data(cohorts):
    a, b = renamed(cohorts[0]), renamed(cohorts[1][::-1])
    found = ucb.overlap(a, b)
    assert found.ids_collide
    assert ids(found.pairs) == planted(a, b[::-1])


def test_with_no_shared_gene_ids_still_count(cohorts):
    a = cohorts[0]
    b = a[:20].copy()
    b.var_names = "probe-" + pd.RangeIndex(b.n_vars).astype(str)
    found = ucb.overlap(a, b)
    assert found.patients == 20
    assert "share 0 genes" in found.summary()
