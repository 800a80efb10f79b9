"""Tables whose first row is not what it seems."""

import pandas as pd
import pytest

from tests.io.expression.made_up import COUNTS, LOGS, SAMPLES, assert_holds
from uc_bridge.errors import InputError
from uc_bridge.io import read_cohort

CLINICAL = pd.DataFrame({"recist": ["CR", "PD"] * 8, "Code": SAMPLES, "os_days": 90, "os_event": 1})
NUMBERS = [str(1001 + 7 * at) for at in range(16)]


def test_a_long_table_with_no_header_does_not_lose_its_first_value(tmp_path):
    LOGS.stack().to_csv(path := tmp_path / "long.csv", header=False)
    with pytest.raises(InputError, match="no header"):
        read_cohort(path, unit="log2")


@pytest.mark.parametrize("turned", [False, True])
def test_samples_in_the_first_row_of_a_clinical_table_are_refused(tmp_path, turned):
    table = CLINICAL.set_index("Code")
    (table.T if turned else table).to_csv(path := tmp_path / "clinical.csv", header=turned)
    with pytest.raises(InputError, match=r"'P01'.* in its first row"):
        read_cohort(COUNTS, clinical=path)


def test_numbered_samples_under_a_short_heading(tmp_path):
    table = COUNTS.set_axis(NUMBERS, axis=1)
    table.to_csv(path := tmp_path / "counts.csv", index_label="Gen")
    assert_holds(read_cohort(path), table)


def test_numbered_patients_are_not_entrez_ids(tmp_path):
    CLINICAL.assign(Code=NUMBERS).set_index("Code").to_csv(path := tmp_path / "clinical.csv")
    with pytest.raises(InputError, match="a clinical table"):
        read_cohort(path)


def test_a_clinical_table_alone_has_its_ids_in_any_column():
    assert read_cohort(clinical=CLINICAL).obs_names.tolist() == SAMPLES


def test_a_column_of_non_responders_is_not_read_as_responders():
    clinical = pd.DataFrame({"sample": SAMPLES, "Non-responder": [1, 1, 1, 0] * 4})
    options = {"clinical": clinical, "mapping": {"responder": "Non-responder"}}
    with pytest.raises(InputError, match="'0': 1, '1': 0"):
        read_cohort(COUNTS, **options)
    cohort = read_cohort(COUNTS, recode={"responder": {1: 0, 0: 1}}, **options)
    assert cohort.obs["responder"].tolist() == [False, False, False, True] * 4


def test_dates_are_no_times():
    with pytest.raises(InputError, match="'os_date': 'os_days'"):
        read_cohort(COUNTS, clinical=CLINICAL.assign(os_days="2021-03-04"))


def test_a_small_panel_that_was_normalised_is_no_counts():
    levels = [500] * 15 + [510]
    with pytest.raises(InputError, match="upper quartile is 500"):
        read_cohort((COUNTS / COUNTS.quantile(0.75) * levels).round(), unit="counts")
