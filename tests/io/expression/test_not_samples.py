import numpy as np
import pandas as pd
import pytest

from tests.io.expression.made_up import COUNTS, LOGS, SAMPLES, assert_holds, log
from uc_bridge.errors import InputError
from uc_bridge.io import read_cohort

RNG = np.random.default_rng(1)
NUMBERS = {
    "size": lambda _: RNG.integers(500, 9000, 32),
    "begins": lambda _: RNG.integers(10**5, 10**8, 32),
    "pct": lambda _: RNG.uniform(35, 65, 32),
    "p": lambda _: RNG.uniform(0, 1, 32),
    "effect": lambda _: RNG.normal(0, 2, 32),
    "level": lambda table: table.mean(axis=1).round(2),
    "all16": lambda table: table.sum(axis=1),
    "spread": lambda table: table.std(axis=1),
    "treated": lambda table: table.iloc[:, :8].mean(axis=1),
    "where": lambda _: [*range(1, 23), *"XXXXXYYYYY"],
}


@pytest.mark.parametrize("name", NUMBERS)
@pytest.mark.parametrize(("table", "unit"), [(COUNTS, "counts"), (LOGS, "log2")])
def test_numbers_that_describe_genes_are_no_sample(saved, name, table, unit):
    cohort = read_cohort(saved(table.assign(**{name: NUMBERS[name](table)})), unit=unit)
    assert_holds(cohort, table)
    assert f"'{name}'" in log(cohort)


def test_a_sample_with_an_odd_name_stays_as_does_a_poor_one_with_a_usual_name():
    table = COUNTS.rename(columns={"P01": "Normal"}).assign(P02=RNG.poisson(3, 32))
    assert_holds(read_cohort(table), table)


def test_the_clinical_table_or_an_option_vouches_for_a_column():
    table = COUNTS.assign(water=RNG.poisson(3, 32))
    assert_holds(read_cohort(table, clinical=pd.DataFrame({"id": [*SAMPLES, "water"]})), table)
    assert_holds(read_cohort(table, keep=["water"]), table)


def test_where_the_values_cannot_tell_the_options_are_named():
    z = pd.DataFrame(RNG.normal(size=(32, 16)), COUNTS.index, SAMPLES)
    table = z.assign(loading=RNG.normal(size=32))
    with pytest.raises(InputError, match=r"'loading' could be samples.*--keep.*--ignore"):
        read_cohort(table, unit="zscore")
    assert_holds(read_cohort(table, unit="zscore", ignore="loading"), z)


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
    with pytest.raises(InputError, match=r"decimals in 'rel0'.*--ignore"):
        read_cohort(COUNTS.join(ratios), unit="counts")
    assert_holds(read_cohort(COUNTS.join(ratios), ignore=list(ratios)), COUNTS)
