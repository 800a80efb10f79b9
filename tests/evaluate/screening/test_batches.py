import numpy as np
import pandas as pd

import uc_bridge as ucb
from uc_bridge.evaluate.screening import batch_notes


def test_a_column_that_nearly_equals_the_response_is_in_the_answer():
    cohort = ucb.datasets.simulate(60, 40)
    plates = np.where(cohort.obs["responder"], 1, 2 + np.arange(60) % 2)
    plates[np.flatnonzero(plates == 2)[:2]] = 1
    cohort.obs["x7"] = plates
    summary = ucb.compare(cohort, "tmb", repeats=1, jobs=1).summary()
    assert "the response can be told from 'x7' (58 of 60 patients)" in summary


def test_chance_ids_and_the_outcomes_own_columns_are_not():
    simulated = ucb.datasets.simulate(60, 40)
    responder = simulated.obs["responder"].to_numpy(bool)
    clinical = pd.DataFrame(
        {
            "sample": simulated.obs_names,
            "y": 1 * responder,
            "group": np.where(responder, "CR/PR", "SD/PD"),
            "tube": np.arange(60),
            "site": np.arange(60) % 18,
        }
    )
    cohort = ucb.io.read_cohort(
        simulated.to_df().T, clinical=clinical, unit="log2", mapping={"responder": "y"}
    )
    assert batch_notes(cohort) == []
