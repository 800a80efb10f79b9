import re

import numpy as np
import pandas as pd
import pytest

from tests.io.expression.made_up import COUNTS, GENES, LOGS, SAMPLES, assert_holds, log
from uc_bridge.errors import InputError
from uc_bridge.io import read_cohort

IN_DOUBT = "TTP CRP OS AGE DOR Crp eGFR ansprechen Y2 change_RECIST1.1 SUVMAX PFS2 PDL1_TPS NAC"
EVENTS = [1, 0, 0, 1] * 4
MONTHS = np.linspace(1.5, 9, 16).tolist()


def with_rows(table, **rows):
    return pd.concat([table.astype(object), pd.DataFrame(rows, SAMPLES, dtype=object).T])


def large(table):
    """With enough unnamed transcripts to be no hand-picked panel."""
    names = [f"LOC9{at:06}" for at in range(5000)]
    return pd.concat([table, pd.DataFrame(table.iloc[0].to_dict(), names)])


@pytest.mark.parametrize("name", ["DCB", "Age", "follow up", "os_months", "AVAL"])
@pytest.mark.parametrize("turned", [False, True])
def test_a_known_clinical_name_goes_to_obs(saved, name, turned):
    padded = with_rows(LOGS, **{name: MONTHS})
    cohort = read_cohort(saved(padded.T if turned else padded), unit="log2")
    assert_holds(cohort, LOGS)
    assert cohort.obs[name].tolist() == MONTHS


@pytest.mark.parametrize("name", IN_DOUBT.split())
def test_a_name_in_doubt_is_asked_about_whatever_its_values_and_either_answer_works(name):
    table = with_rows(LOGS, **{name: LOGS.iloc[0] + 0.25}).astype(float)
    advice = f"keep={[name]}. If not, give ignore={[name]}"
    with pytest.raises(InputError, match=re.escape(advice)):
        read_cohort(table, unit="log2")
    cohort = read_cohort(table, unit="log2", ignore=[name])
    assert_holds(cohort, LOGS)
    assert cohort.obs[name].tolist() == pytest.approx(table.loc[name].tolist())
    assert name in read_cohort(table, unit="log2", keep=[name]).var["source_id"].tolist()


def test_an_unknown_word_is_told_from_a_gene_without_r(monkeypatch):
    monkeypatch.setattr("uc_bridge.io.expression.genes.unavailable", lambda *_: "No R.")
    with pytest.raises(InputError, match="table: 'SUVMAX' could be"):
        read_cohort(with_rows(LOGS, SUVMAX=MONTHS, GZMK=MONTHS, AOAH=MONTHS), unit="log2")


def test_no_row_leaves_because_of_its_values():
    table = with_rows(LOGS, IL2=EVENTS, XQZ9=EVENTS, MSTRG7=range(16)).astype(float)
    assert_holds(read_cohort(table, unit="log2"), table)


def test_among_thousands_of_genes_symbols_and_unnamed_transcripts_raise_no_question():
    names = "CRP MET ALB T CRIPAK Y_RNA snoU13 U6 7SK XLOC_000017 MSTRG.4 RP11-4B16.3 Six3os1_2 pk"
    table = with_rows(large(COUNTS), **dict.fromkeys(names.split(), range(16)))
    cohort = read_cohort(with_rows(table, response=EVENTS).astype(int))
    assert set(cohort.var["source_id"]) == set(table.index)
    assert cohort.obs["responder"].tolist() == EVENTS


def test_among_thousands_of_genes_words_and_doubles_are_still_asked_about():
    doubts = ["AGE", "CRP", "CRP.1", "RESPONSE_6M", "TTP", "ansprechen"]
    table = with_rows(large(COUNTS), **dict.fromkeys(doubts, range(16))).astype(int)
    with pytest.raises(InputError, match=re.escape(f"ignore={doubts}")):
        read_cohort(table)


@pytest.mark.parametrize("name", ["EFS", "TTR", "DMFS", "CBR", "EFS_time"])
def test_an_outcome_added_to_thousands_of_genes_is_asked_about(name):
    genes = large(LOGS)
    added = with_rows(genes.iloc[:0], **{name: MONTHS})
    beside = with_rows(added, response=EVENTS)
    for parts in ([added, genes], [genes, added], [genes[:9], beside, genes[9:]]):
        with pytest.raises(InputError, match=re.escape(f"ignore={[name]}")):
            read_cohort(pd.concat(parts).astype(float), unit="log2")


def test_an_id_or_a_gene_table_shows_that_a_name_is_a_genes():
    table = LOGS.rename({"CD4": "CRP"})
    beside = table.reset_index(names="symbol").set_axis(["ENSG00000132693", *GENES["ensembl"][1:]])
    assert_holds(read_cohort(beside, unit="log2"), table)
    lengths = pd.DataFrame({"gene": table.index, "length": 900})
    assert_holds(read_cohort(table, unit="log2", genes=lengths), table)


def test_a_clinical_row_with_no_id_goes_by_the_name_beside_it():
    table = with_rows(LOGS, os_months=MONTHS).astype(float).reset_index(names="symbol")
    cohort = read_cohort(table.set_axis([*GENES["ensembl"], ""]), unit="log2")
    assert_holds(cohort, LOGS)
    assert cohort.obs["os_months"].tolist() == MONTHS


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


@pytest.mark.parametrize("rows", [{"MET": EVENTS}, {"MET": MONTHS, "age": [60] * 16}])
def test_met_is_the_gene_unless_it_is_a_flag_or_stands_among_clinical_rows(rows):
    assert "MET" in read_cohort(with_rows(LOGS, MET=MONTHS), unit="log2").var_names
    with pytest.raises(InputError, match="'MET' could be genes"):
        read_cohort(with_rows(LOGS, **rows), unit="log2")
