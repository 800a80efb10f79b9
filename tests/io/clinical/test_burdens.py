import pandas as pd
import pytest

from tests.io.clinical.tables import cohort_with, listed
from uc_bridge.cohort import info
from uc_bridge.errors import InputError
from uc_bridge.io import read_cohort


@pytest.mark.parametrize(
    ("header", "unit"),
    [
        ("TMB (mut/Mb)", "per-mb"),
        ("TMB_mutsPerMb", "per-mb"),
        ("FMOne mutation burden per MB", "per-mb"),
        ("Tumor mutational burden (TMB), mutations/megabase", "per-mb"),
        ("TMB_NONSYNONYMOUS", "per-mb"),
        ("TMB (nonsynonymous)", "per-mb"),
        ("Mutation Count", "count"),
        ("Number of nonsynonymous mutations", "count"),
        ("total_mutations", "count"),
        ("TMB", None),
        ("Mutation load", None),
        ("tmb_nonsynonymous", None),
    ],
)
def test_only_the_header_says_the_unit_and_never_the_size_of_the_values(header, unit):
    for values in ([2, 5, 9], [150, 420, 900]):
        cohort = cohort_with({header: values})
        assert (listed(cohort.obs["tmb"]), info(cohort).field_units.get("tmb")) == (values, unit)


def test_the_column_that_states_per_megabase_comes_first():
    assert listed(cohort_with({"TMB": [76], "TMB (mut/Mb)": [2]}).obs["tmb"]) == [2]


def test_a_logarithm_has_no_unit():
    assert info(cohort_with({"log2 TMB/Mb": [1.5, 3.2]}, tmb="log2 TMB/Mb")).field_units == {}


@pytest.mark.parametrize("header", ["TMB unit", "Units"])
def test_a_column_of_units_declares_one(header):
    cohort = cohort_with({"TMB": [4, 8, None], header: ["mut/Mb", "Muts/Mb", ""]})
    assert info(cohort).field_units == {"tmb": "per-mb"}
    for other in ("count", "percentile"):
        with pytest.raises(InputError, match="TMB"):
            cohort_with({"TMB": [4, 80], header: ["mut/Mb", other]})


@pytest.mark.parametrize(
    "columns",
    [
        {"TMB (mut/Mb)": [1, 0, 0, 1]},
        {"TMB (mut/Mb)": [1, 2, 2, 1, 1, 2]},
        {"TMB (mut/Mb)": ["High", "Low"]},
        {"TMB (mut/Mb)": [-0.4, 1.2]},
        {"mutation count": [4.4, 12]},
    ],
)
def test_values_that_contradict_the_unit_stop_the_import(columns):
    with pytest.raises(InputError, match="holds"):
        cohort_with(columns)


def test_one_patient_may_have_one_mutation_per_megabase():
    assert listed(cohort_with({"TMB (mut/Mb)": [1]}).obs["tmb"]) == [1]


def test_counts_convert_by_the_size_that_the_user_gives():
    table = pd.DataFrame({"sample": ["a", "b"], "tmb": [76, 380]})
    with pytest.raises(InputError, match="tmb_count"):
        read_cohort(clinical=table, exome_mb=38)
    cohort = read_cohort(clinical=table, mapping={"tmb_count": "tmb"}, exome_mb=38)
    assert (listed(cohort.obs["tmb"]), listed(cohort.obs["tmb_count"])) == ([2, 10], [76, 380])
    assert info(cohort).field_units == {"tmb": "per-mb"}
    with pytest.raises(InputError, match="has none"):
        read_cohort(cohort, exome_mb=38)


def test_a_stored_cohort_is_converted_once():
    converted = read_cohort(cohort_with({"mutation count": [76, 95]}), exome_mb=38)
    again = read_cohort(converted, mapping={"age": None})
    assert (listed(again.obs["tmb"]), info(again).field_units) == ([2, 2.5], {"tmb": "per-mb"})
    assert info(again).field_columns["mutation count"] == "tmb"
