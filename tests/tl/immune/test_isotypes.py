import numpy as np
import pytest

from tests.models.primus.cohorts import immune_cohort
from uc_bridge import InputError
from uc_bridge.tl.immune import igg1_iga


def test_worked_example():
    cohort = immune_cohort(4)[:, ["IGHA2", "IGHG1", "IGHA1"]].copy()
    cohort.layers["tpm"] = np.array([[1.0, 12, 3], [2, 0, 2], [0, 0, 0], [0, 5, 0]])
    np.testing.assert_allclose(igg1_iga(cohort), [3, 0, np.nan, 5000])
    cohort.X = np.log2(cohort.layers.pop("tpm") + 1)
    np.testing.assert_allclose(igg1_iga(cohort), [3, 0, np.nan, 5000])


def test_half_of_iga_is_not_enough():
    with pytest.raises(InputError, match="lacks 'IGHA2'"):
        igg1_iga(immune_cohort(4)[:, ["IGHG1", "IGHA1"]].copy())
