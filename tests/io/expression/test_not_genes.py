import numpy as np
import pandas as pd
import pytest

from tests.io.expression.made_up import COUNTS, LOGS, SAMPLES, assert_holds, log
from uc_bridge.errors import InputError
from uc_bridge.io import read_cohort

EVENTS = [1, 0, 0, 1] * 4
MONTHS = np.linspace(1.5, 9, 16).tolist()


def with_rows(table, **rows):
    return pd.concat([table.astype(object), pd.DataFrame(rows, SAMPLES, dtype=object).T])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("ansprechen", EVENTS),
        ("DCB", EVENTS),
        ("CR", EVENTS),  # An alias, as OS and DSS are.
        ("OS", MONTHS),
        ("AGE", list(range(50, 66))),
        ("follow up", MONTHS),
        ("Y2", EVENTS),
        ("change_RECIST1.1", MONTHS),
        ("AVAL", list(range(3, 19))),
        ("SUVMAX", MONTHS),
        ("ARM", ["x", "y"] * 8),
    ],
)
@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize(("table", "unit"), [(COUNTS, "counts"), (LOGS, "log2")])
def test_a_clinical_row_goes_to_obs(saved, name, values, turned, table, unit):
    padded = with_rows(table, **{name: values})
    cohort = read_cohort(saved(padded.T if turned else padded), unit=unit)
    assert_holds(cohort, table)
    assert cohort.obs[name].tolist() == values


def test_among_all_genes_a_label_goes_and_weak_transcripts_stay():
    rng = np.random.default_rng(0)
    weak = ["Y_RNA", "snoU13", "U6", "7SK", "XLOC_000017", "MSTRG.4", "RP11-4B16.3", "IL8", "pk"]
    names = [*(f"LOC9{at:06}" for at in range(12_000)), *weak]
    table = pd.DataFrame(rng.poisson(0.1, (len(names), 16)), names, SAMPLES)
    table.loc["pk"] = [1] + [0] * 15
    padded = with_rows(pd.concat([COUNTS, table]), cluster=[1, 2, 3, 4] * 4, DCB=EVENTS)
    cohort = read_cohort(padded.astype(int), default_lengths=False)
    assert {"cluster", "DCB"} <= set(cohort.obs)
    assert {*weak} <= set(cohort.var["source_id"])
    assert cohort.layers["counts"].sum() == COUNTS.sum().sum() + table.sum().sum()


def test_rows_among_the_genes_give_fields_with_or_without_a_clinical_table(saved):
    path = saved(with_rows(LOGS, futime=MONTHS, DEAD=EVENTS, NLR=MONTHS).T)
    mapping = {"os_months": "futime", "os_event": "DEAD"}
    clinical = pd.DataFrame({"sample": SAMPLES, "NLR": MONTHS})[::-1]
    for options in ({"ignore": "NLR"}, {"clinical": clinical}):
        cohort = read_cohort(path, unit="log2", mapping=mapping, **options)
        assert_holds(cohort, LOGS)
        assert cohort.obs[["os_months", "os_event"]].T.to_numpy().tolist() == [MONTHS, EVENTS]


def test_the_user_has_the_last_word_and_the_log_names_the_doubts(saved):
    path = saved(with_rows(LOGS, luciferase=LOGS.iloc[0], XQZ9=LOGS.iloc[1]))
    cohort = read_cohort(path, unit="log2", keep="luciferase")
    assert "no known genes: 'XQZ9', 'luciferase'" in log(cohort)
    with pytest.raises(InputError, match="no row or column 'XYZ'"):
        read_cohort(path, unit="log2", ignore="XYZ")


def test_a_clinical_column_may_mix_numbers_and_words(saved):
    cohort = read_cohort(saved(LOGS.T.assign(block=[*range(15), "lost"])), unit="log2")
    assert_holds(cohort, LOGS)
    assert cohort.obs["block"].iloc[-1] == "lost"


def test_groups_may_stand_above_the_sample_ids(saved):
    cohort = read_cohort(saved("arm," + ",".join("ab" * 8) + "\n" + COUNTS.to_csv(index_label="g")))
    assert_holds(cohort, COUNTS)
    assert cohort.obs["arm"].tolist() == list("ab" * 8)


@pytest.mark.parametrize("turned", [False, True])
def test_a_gene_with_words_for_values_is_not_passed_over(saved, turned):
    table = with_rows(LOGS, IFNG=["Undetermined"] * 16)
    with pytest.raises(InputError, match="'IFNG' holds 'Undetermined'"):
        read_cohort(saved(table.T if turned else table), unit="log2")


@pytest.mark.parametrize(
    ("table", "unit", "name", "rows"),
    [
        (LOGS, "log2", "CRP", {"CRP": np.linspace(0.4, 140, 16).tolist()}),
        (LOGS, "log2", "MET", {"MET": EVENTS}),
        (COUNTS, "counts", "MET", {"MET": EVENTS, "age": [60] * 16}),
        (LOGS, "log2", "DOR", {"DOR": MONTHS, "age": [60] * 16}),
    ],
)
def test_a_clinical_value_with_a_genes_name_is_asked_about(saved, table, unit, name, rows):
    path = saved(with_rows(table, **rows).T)
    with pytest.raises(InputError, match=f"'{name}' could be genes.*--keep.*--ignore"):
        read_cohort(path, unit=unit)
    cohort = read_cohort(path, unit=unit, ignore=name)
    assert_holds(cohort, table)
    assert cohort.obs[name].tolist() == pytest.approx(rows[name])
    if name != "CRP":
        assert read_cohort(path, unit=unit, keep=name).n_vars == len(table) + 1


def test_weak_genes_whose_logarithms_are_whole_stay():
    table = with_rows(LOGS, MET=EVENTS, IL2=EVENTS[::-1], IL4=[0, 1, 1, 1.585] * 4).astype(float)
    assert_holds(read_cohort(table, unit="log2"), table)


def test_forgotten_names_among_thousands_of_genes_stay():
    names = [*(f"LOC9{at:06}" for at in range(2000)), "QZXW"]
    table = pd.DataFrame(np.random.default_rng(0).poisson(9, (2001, 16)), names, SAMPLES)
    assert "QZXW" in read_cohort(pd.concat([COUNTS, table])).var_names
