import numpy as np
import pytest

import uc_bridge as ucb
from tests.easier_reference import reference_cohort, reference_table
from uc_bridge.errors import InputError
from uc_bridge.r.adapters.progeny import progeny_weights


@pytest.fixture(scope="module")
def weights():
    return progeny_weights()


@pytest.fixture
def cohort(weights):
    cohort = ucb.datasets.simulate(10, len(weights))
    cohort.var_names = weights.index[::-1]
    return cohort


def test_z_scores_are_refused():
    cohort = ucb.datasets.simulate(20, 60)
    cohort.uns["uc_bridge"] |= {"unit": "zscore", "scale": "zscore"}
    with pytest.raises(InputError, match="PROGENy needs expression levels"):
        ucb.tl.pathway_activity(cohort)


def test_an_activity_is_the_weighted_sum_of_one_sample(cohort, weights):
    found = ucb.tl.pathway_activity(cohort)
    assert found.shape == (10, 14)
    np.testing.assert_allclose(found, (cohort.to_df() @ weights)[found.columns], rtol=1e-5)
    np.testing.assert_allclose(ucb.tl.pathway_activity(cohort[:1].copy()), found[:1])


def test_a_gap_reaches_only_the_pathways_of_its_gene(cohort, weights):
    cohort.X[0, 0] = np.nan
    found = ucb.tl.pathway_activity(cohort)
    assert found.iloc[0].isna().equals(weights.loc[cohort.var_names[0], found.columns] != 0)
    assert found[1:].notna().all(axis=None)


def test_a_pathway_without_its_genes_is_left_out(cohort, weights):
    with pytest.warns(UserWarning, match="Left out 'WNT'"):
        found = ucb.tl.pathway_activity(cohort[:, weights.index[weights["WNT"] == 0]].copy())
    assert found.shape == (10, 13)
    with pytest.raises(InputError, match="genome-wide"):
        ucb.tl.pathway_activity(cohort[:, ::10].copy())


def test_as_easier_equals_easier(shared):
    found = ucb.tl.pathway_activity(reference_cohort(shared), as_easier=True)
    expected = reference_table(shared, "pathways")
    np.testing.assert_allclose(found.loc[expected.index, expected.columns], expected, rtol=1e-6)
