"""A cohort's rules hold wherever it came from, and a stored one that breaks them still opens."""

import numpy as np
import pytest

import uc_bridge as ucb
from uc_bridge.cohort import count_patients, joined_labels, one_per_patient

BREAKS = {
    "two outcomes": lambda obs: {"patient": np.arange(len(obs)) // 2},
    "logarithm": lambda obs: {"tmb": np.log2(obs["tmb"] + 0.1) - 6},
    "percentages": lambda obs: {"pdl1_ic": obs["pdl1_ic"] * 20},
    "in years": lambda obs: {"age": obs["age"] * 365},
}
ENTRIES = [
    lambda cohort: ucb.compare(cohort, "tmb", repeats=1, jobs=1),
    lambda cohort: ucb.train(cohort, "tmb"),
    lambda cohort: ucb.predict(cohort, "ucb-response"),
    lambda cohort: ucb.merge([cohort, cohort]),
    lambda cohort: ucb.overlap(cohort, cohort),
]


@pytest.mark.parametrize("rule", BREAKS)
def test_a_rule_broken_in_python_is_refused_at_every_entry(rule, tmp_path):
    cohort = ucb.datasets.simulate(30, 40)
    cohort.obs = cohort.obs.assign(**BREAKS[rule](cohort.obs))
    ucb.io.write_cohort(cohort, path := tmp_path / "cohort.h5ad")
    for entry in ENTRIES:
        with pytest.raises(ucb.InputError, match=rule):
            entry(ucb.io.load_cohort(path))


def test_progression_after_death_is_refused_only_where_it_is_analysed():
    cohort = ucb.datasets.simulate(30, 40)
    cohort.obs["pfs_months"] *= 30
    with pytest.raises(ucb.InputError, match="beyond the time of death"):
        ucb.compare(cohort, "tmb", endpoint="pfs", repeats=1, jobs=1)
    assert len(ucb.compare(cohort, "tmb", endpoint="os", repeats=1, jobs=1).metrics)


def test_a_patient_counts_once_by_the_first_sample_in_name_order():
    cohort = ucb.datasets.simulate(20, 30)[:4].copy()
    cohort.obs_names, cohort.obs["patient"] = list("dcba"), ["x", "x", None, "y"]
    assert count_patients(cohort) == 3
    assert one_per_patient(cohort).tolist() == [3, 2, 1]
    assert one_per_patient(cohort, [True, False, False, True]).tolist() == [3, 0]


def test_labels_join_along_a_chain():
    joined = joined_labels(list("eddcba"), [1, 1, 2, 2, None, None], [None, 0, None, 5, 5, None])
    assert "".join(joined) == "bbbbba"


def test_a_header_with_a_slash_survives_being_stored_as_nested_groups():
    cohort = ucb.datasets.simulate(20, 30)
    cohort.uns["uc_bridge"]["field_columns"] = {"TMB (mut": {"Mb)": "tmb"}}
    assert ucb.cohort.info(cohort).field_columns == {"TMB (mut/Mb)": "tmb"}
