from itertools import product

import numpy as np
import pandas as pd
import pytest

from uc_bridge.errors import InputError
from uc_bridge.io.tables.samples import find_id_column, match_rows, match_samples
from uc_bridge.io.tables.table import read_table


def test_rewritten_ids_meet_their_originals():
    cohort = ["0040", "0471", "TCGA-2F-A9KO", "Pt 7", "s1"]
    ids = ["X0040", "471", "TCGA.2F.A9KO", "Pt.7", "S1", "S2"]
    assert match_samples(ids, cohort) == dict(zip(ids, cohort, strict=False))


@pytest.mark.parametrize(
    ("ids", "cohort", "expected"),
    [
        (["40"], ["040", "0040"], {}),
        (["40", "X0040"], ["0040"], {}),
        (["40", "0040"], ["0040"], {"0040": "0040"}),
        (["A.1", "A-1"], ["A-1", "A.1"], {"A.1": "A.1", "A-1": "A-1"}),
        (["S1", "P1.1"], ["S01", "P11"], {}),
    ],
)
def test_a_doubtful_id_is_not_joined(ids, cohort, expected):
    assert match_samples(ids, cohort) == expected


def test_row_numbers_and_ages_are_not_taken_for_ids():
    frame = pd.DataFrame({"X": [1, 2, 3], "age": [3, 1, 2], "patient_id": [3, 2, 9]})
    assert find_id_column(read_table(frame), ["1", "2", "3"]) == "patient_id"


def test_two_columns_that_join_differently_need_a_choice():
    table = read_table(pd.DataFrame({"tumour": ["a", "b"], "paired": ["b", "a"]}))
    with pytest.raises(InputError, match="'sample': 'COLUMN'"):
        find_id_column(table, ["a", "b"])


def test_two_numberings_need_a_choice_even_if_one_matches_more():
    frame = pd.DataFrame({"patient_id": range(1, 11), "tube": [*range(9, 0, -1), 30]})
    with pytest.raises(InputError, match="'patient_id', 'tube'"):
        find_id_column(read_table(frame), [str(number) for number in range(1, 11)])


def test_ids_are_found_inside_titles():
    titles = ["Tumour U1", "tumour u10 (FFPE)", "U2_a", "U2_b", "U3-2 again", "U1 and U10", "U30"]
    samples = ["U1", "U10", "U2", "U3", "U3-2"]
    assert match_rows(titles, samples) == dict(
        zip(titles, ["U1", "U10", "U2", "U2", "U3-2"], strict=False)
    )
    table = read_table(pd.DataFrame({"accession": list("abcdefg"), "title": titles}))
    assert find_id_column(table, samples) == "title"


def test_a_number_in_a_title_is_an_id_only_if_it_is_the_only_one():
    titles = ["patient 1", "patient 2", "day 3 of patient 44"]
    assert match_rows(titles, ["1", "2", "3"]) == {"patient 1": "1", "patient 2": "2"}


IDS = ["UC-21-001", "UC-21-002", "UC-22-010", "T9_0915-1", "T9_0915_1"]


@pytest.mark.parametrize("form", ["{}_RNA", "RNA-{}", "{}.bam", "/run/bams/{}.sorted.bam", "{}T"])
def test_a_constant_prefix_or_suffix_on_either_side_is_passed_over(form):
    longer = [form.format(name) for name in IDS]
    assert match_rows(IDS, longer) == dict(zip(IDS, longer, strict=True))
    assert match_rows(longer, IDS) == dict(zip(longer, IDS, strict=True))
    assert match_rows(["P7", "P8"], [form.format("P7")]) == {"P7": form.format("P7")}


@pytest.mark.parametrize(
    ("cells", "samples"),
    [
        (["P1", "P2", "P3"], ["P1_T", "P2_T", "P3_N"]),
        (["P1_DNA", "P2_DNA", "P3_DNA"], ["P1_RNA", "P2_RNA", "P3_RNA"]),
        (["1", "2", "3"], ["S101", "S102", "S103"]),
        (["21", "22", "23"], ["UC-21-001"]),
        (["P11", "P12", "P21", "P22", "P23", "P24"], ["P1.1", "P1.2", "P2.1"]),
    ],
)
def test_a_part_that_may_tell_samples_apart_is_not_cut(cells, samples):
    assert match_rows(cells, samples) == {}


def test_punctuation_may_be_missing_on_one_side():
    assert match_samples(["Pt_1", "pt 2"], ["Pt1", "Pt2"]) == {"Pt_1": "Pt1", "pt 2": "Pt2"}
    bare = [name.replace("-", "") for name in IDS[:3]]
    assert match_rows(bare, IDS[:3]) == dict(zip(bare, IDS, strict=False))


def test_only_a_column_of_ids_may_be_the_samples_bare_numbers():
    samples = [f"S{number}" for number in range(1, 9)]
    frame = pd.DataFrame({"cycles": range(8, 0, -1), "name": list("abcdefgh")})
    assert find_id_column(read_table(frame), samples) is None
    assert find_id_column(read_table(frame.assign(patient=range(1, 9))), samples) == "patient"


def test_a_common_prefix_does_not_hide_the_titles_that_have_more():
    titles = ["Patient B1", "Patient B2", "Patient B3_1", "Patient B3_2"]
    assert list(match_rows(titles, ["B1", "B2", "B3"]).values()) == ["B1", "B2", "B3", "B3"]


def test_ids_of_any_scheme_find_their_own_rows_among_other_columns():
    rng = np.random.default_rng(0)
    schemes = ["P{}", "{:04}", "101-{:03}", "UC_21_{}", "GSM70{:02}", "Pt {}", "B{}.1"]
    affixes = ["{}", "{}_RNA", "Sample_{}", "{}.bam", "/data/{}_S1", "T-{}-FFPE"]
    for scheme, affix, is_clinical in product(schemes, affixes, (False, True)):
        plain = [scheme.format(number) for number in rng.choice(60, 16, replace=False) + 1]
        cells, samples = (
            ([affix.format(name) for name in plain], plain)
            if is_clinical
            else (plain, [affix.format(name) for name in plain])
        )
        others = {"age": rng.integers(20, 60, 14), "tmb": rng.random(14).round(1)}
        table = read_table(pd.DataFrame({**others, "ID": cells[2:]}))
        assert find_id_column(table, samples[:-2]) == "ID"
        expected = dict(zip(cells[2:-2], samples[2:-2], strict=True))
        assert match_rows(cells[2:], samples[:-2]) == expected
