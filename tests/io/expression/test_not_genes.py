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
    path = saved(with_rows(LOGS, luciferase=LOGS.iloc[0], XQZ=LOGS.iloc[1]))
    cohort = read_cohort(path, unit="log2", keep="luciferase")
    assert "no known genes: 'XQZ', 'luciferase'" in log(cohort)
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
