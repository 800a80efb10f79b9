import numpy as np
import pytest

from uc_bridge import InputError, tl
from uc_bridge.datasets.simulated import simulate


@pytest.fixture(scope="module")
def twice():
    """By name, each patient's biopsy on treatment comes first."""
    once = simulate(40, 20)
    cohort = simulate(80, 20, seed=1)
    cohort.obs = once.obs.iloc[np.repeat(np.arange(40), 2)].set_axis(cohort.obs_names)
    cohort.obs["when"] = ["On", "Pre"] * 40
    return cohort


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize(
    "run",
    [
        lambda cohort: tl.logistic(cohort, "CXCL9"),
        lambda cohort: tl.cox(cohort, "age + CXCL9"),
        lambda cohort: tl.kaplan_meier(cohort, "CXCL9"),
        lambda cohort: tl.differential(cohort, "responder", method="welch"),
        tl.cox_screen,
    ],
)
def test_sample_names_do_not_choose_the_visit(twice, run):
    with pytest.raises(InputError, match=r"differ in 'when' \('On', 'Pre'\)"):
        run(twice)
    run(twice[twice.obs["when"] == "Pre"])


def test_what_is_the_same_at_each_visit_needs_no_choice(twice):
    with pytest.warns(UserWarning, match="each patient counts once"):
        assert tl.cox(twice, "age").n == 40
