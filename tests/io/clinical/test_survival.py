import pytest

from tests.io.clinical.tables import MONTH, cohort_with, listed, log_of
from uc_bridge.errors import InputError

STATUS = ["Dead", "Alive", "Dead", "Alive", "Alive", "Dead"]
DEATH = [400, None, 90, None, None, 700]
SEEN = [None, 800, None, 650, 30, None]
SEEN_BY_ALL = [200, 800, 10, 650, 30, 700]
MONTHS = pytest.approx([days / MONTH for days in (400, 800, 90, 650, 30, 700)])
EVENTS = [1, 0, 1, 0, 0, 1]


@pytest.mark.parametrize(
    "columns",
    [
        {"vital_status": STATUS, "death_days_to": DEATH, "last_contact_days_to": SEEN_BY_ALL},
        {"a.vital_status": STATUS, "a.days_to_death": DEATH, "b.days_to_last_followup": SEEN},
        {"died (days)": DEATH, "FU months": [None if d is None else d / MONTH for d in SEEN]},
        {"status": EVENTS, "daysToDeath": DEATH, "daysToLastFollowUp": SEEN_BY_ALL},
    ],
)
def test_survival_in_two_columns(columns):
    obs = cohort_with(columns).obs
    assert (listed(obs["os_months"]), listed(obs["os_event"])) == (MONTHS, EVENTS)


def test_who_has_a_value_does_not_say_what_a_column_is():
    columns = {"vital_status": STATUS, "autopsy (days)": DEATH, "scan (days)": SEEN}
    assert "os_months" not in cohort_with(columns).obs


def test_map_names_both_columns():
    obs = cohort_with({"pfs_event": EVENTS, "a": DEATH, "b": SEEN_BY_ALL}, pfs_days="a + b").obs
    assert listed(obs["pfs_months"]) == MONTHS


def test_a_death_of_unknown_date_is_neither_censored_nor_dated():
    times = {"days_to_death": [None, *DEATH[1:]], "days_to_last_follow_up": SEEN_BY_ALL}
    obs = cohort_with({"vital_status": STATUS, **times}).obs
    assert (listed(obs["os_months"])[0], obs["os_event"].iloc[0]) == (None, 1)
    assert "os_event" not in cohort_with({"status": EVENTS, **times}).obs


def test_rows_repeated_for_treatments_and_visits():
    cohort = cohort_with(
        {
            "sample": ["a", "a", "a", "b", "b"],
            "vital_status": ["Alive", "Alive", None, "Dead", "Dead"],
            "days_to_death": [None, None, None, 61, 61],
            "days_to_last_follow_up": [90, 1000, None, None, 20],
            "drug": ["y", "x", "x", "x", "x"],
            "stage": ["I", "III", "I", "II", "2"],
        }
    )
    assert listed(cohort.obs["os_months"]) == pytest.approx([1000 / MONTH, 61 / MONTH])
    assert listed(cohort.obs["drug"]) == ["x | y", "x"]
    assert listed(cohort.obs["stage"]) == [None, 2]
    assert "stage is missing where a sample's rows disagree: 'a'" in log_of(cohort)


@pytest.mark.parametrize(
    ("columns", "mapping", "message"),
    [
        ({"os_event": EVENTS, "t": DEATH}, {"os_days": "t"}, "no time for 3 of the 3 .* living"),
        ({"os_event": EVENTS, "os_days": [d or 0 for d in DEATH]}, {}, "the living"),
        ({"os_event": EVENTS, "t": SEEN}, {"os_days": "t"}, "samples with an event"),
        (
            {"os_event": EVENTS, "death_days": DEATH, "followup": SEEN_BY_ALL},
            {"os_days": "followup"},
            r"died later.*os_days=death_days\+followup",
        ),
        ({"os_event": [0] * 6, "death_days": DEATH, "fu_days": SEEN}, {}, "had no os event"),
        ({"os_months": [3, 9], "pfs_months": [60, 200]}, {}, "longer than overall survival"),
        (
            {"os_event": EVENTS, "os_months": [5] * 6, "pfs_months": [15, 1, 1, 1, 1, 1]},
            {},
            "in 1 of 6 rows .'s0'",
        ),
        ({"os_event": [0, 1], "dss_event": [1, 1]}, {}, "'s0' died of the disease"),
        ({"sample": ["a", "a"], "tmb": [1, 20]}, {}, "'tmb' has rows that disagree for 'a'"),
    ],
)
def test_what_cannot_be_true_is_refused(columns, mapping, message):
    with pytest.raises(InputError, match=message):
        cohort_with(columns, **mapping)


def test_rounding_and_a_later_scan_of_the_living_are_possible():
    columns = {"os_event": EVENTS, "os_months": [5] * 6, "pfs_months": [5.4, 8, 1, 1, 1, 1]}
    assert "pfs is longer than the follow-up for os in 's1'" in log_of(cohort_with(columns))
