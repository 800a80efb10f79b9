import numpy as np
import pandas as pd
import pytest

from tests.io.expression.made_up import COUNTS, SAMPLES, assert_holds, log
from uc_bridge.errors import InputError
from uc_bridge.io import read_cohort

RNG = np.random.default_rng(1)


@pytest.mark.parametrize("name", ["tx_len", "chromStart", "baseMean", "log2FC", "adj.P.Val"])
def test_a_column_with_a_known_name_describes_the_genes(saved, name):
    cohort = read_cohort(saved(COUNTS.assign(**{name: COUNTS["P01"] + 1})))
    assert_holds(cohort, COUNTS)
    assert f"'{name}'" in log(cohort)


@pytest.mark.parametrize("name", ["size", "p", "Normal", "all16"])
def test_any_other_word_among_ids_is_asked_about_and_either_answer_works(name):
    table = COUNTS.assign(**{name: RNG.integers(500, 9000, 32)})
    with pytest.raises(InputError, match=rf"keep=\['{name}'\].*ignore=\['{name}'\]"):
        read_cohort(table)
    assert_holds(read_cohort(table, ignore=[name]), COUNTS)
    assert_holds(read_cohort(table, keep=[name]), table)


@pytest.mark.parametrize(
    "names", [["Ann", "Bob", "Cy"], ["UC-A1", "UC-A2", "UC-AB"], ["A1_mean", "A2_mean", "A3_mean"]]
)
def test_samples_that_are_named_alike_stay_whatever_their_values(names):
    table = COUNTS.iloc[:, :2].assign(poor=RNG.poisson(3, 32)).set_axis(names, axis=1)
    assert_holds(read_cohort(table), table)


def test_the_clinical_table_vouches_for_a_column():
    table = COUNTS.assign(water=RNG.poisson(3, 32))
    assert_holds(read_cohort(table, clinical=pd.DataFrame({"id": [*SAMPLES, "water"]})), table)


def test_a_table_of_test_results_gives_its_samples_or_says_that_it_has_none():
    names = ["baseMean", "log2FoldChange", "lfcSE", "stat", "pvalue", "padj"]
    results = pd.DataFrame(RNG.uniform(size=(32, 6)), COUNTS.index, names)
    assert_holds(read_cohort(results.join(COUNTS.iloc[:, :2])), COUNTS.iloc[:, :2])
    with pytest.raises(InputError, match="statistics about genes"):
        read_cohort(results, unit="log2")


@pytest.mark.parametrize("decimals", [0, 4])
def test_counts_with_one_upper_quartile_were_normalised(decimals):
    raw = pd.DataFrame(RNG.poisson(RNG.lognormal(5, 2, (400, 1)) * RNG.lognormal(0, 0.4, (400, 5))))
    raw = raw.rename("XLOC_{:06}".format).add_prefix("S")
    scaled = (1000 * raw / raw[raw > 0].quantile(0.75)).round(decimals)
    assert_holds(read_cohort(raw), raw)
    with pytest.raises(InputError, match="upper quartile is 1000, so the counts were normalised"):
        read_cohort(scaled, unit="counts")


def test_ratios_that_are_numbered_like_samples_do_not_pass_beside_counts():
    ratios = (COUNTS.iloc[:, :8] / 7.3).set_axis([f"rel{at}" for at in range(8)], axis=1)
    with pytest.raises(InputError, match=r"decimals in 'rel0'.*ignore="):
        read_cohort(COUNTS.join(ratios), unit="counts")
    assert_holds(read_cohort(COUNTS.join(ratios), ignore=list(ratios)), COUNTS)
