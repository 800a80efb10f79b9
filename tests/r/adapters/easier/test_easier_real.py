"""The adapter on the real easier. `UC_BRIDGE_EASIER_TEST_CACHE` names a cache with its data."""

import os

import numpy as np
import pytest

import uc_bridge as ucb
from tests.easier_reference import reference_cohort, reference_table
from uc_bridge.r.adapters.easier import lacking_setup


@pytest.fixture
def run(shared, monkeypatch):
    if cache := os.environ.get("UC_BRIDGE_EASIER_TEST_CACHE"):
        monkeypatch.setenv("UC_BRIDGE_CACHE", cache)

    def run(part, **options):
        if reason := lacking_setup([part]):
            pytest.skip(reason)
        found = ucb.r.easier(reference_cohort(shared), part, **options)[part]
        return found, reference_table(shared, part).loc[found.index, found.columns]

    return run


def test_scores(run):
    found, expected = run("scores")
    assert found.shape == (24, 11)
    expected["chemokines"] *= np.sign(expected["chemokines"].corr(expected["IFNy"]))
    fixed = [name for name in found if not name.startswith("resF")]
    np.testing.assert_allclose(found[fixed], expected[fixed], atol=1e-8, rtol=0)
    assert found.corrwith(expected).min() > 0.99


def test_cell_fractions(run):
    np.testing.assert_allclose(*run("cell_fractions"), atol=1e-8, rtol=0)


def test_pathways(run):
    np.testing.assert_allclose(*run("pathways", remove_signature_genes=False), rtol=1e-6)
