import numpy as np
import pandas as pd
import pytest

from tests.planted_subtypes import cohort_of
from tests.rscript import rscript
from uc_bridge.errors import InputError
from uc_bridge.io.mutations import add_mutations
from uc_bridge.tl.mutations import (
    frequent_genes,
    load_by_group,
    mutation_frequency,
    mutation_groups,
    mutation_status,
)

CARRIERS = {"TP53": [*range(16), 20, 21, 40], "ATM": [0, 1, 2, 3, 41], "BRCA2": [3, 22]}


@pytest.fixture(scope="module")
def cohort():
    """Sixty sequenced patients in three groups, and ten more in the first who were not."""
    names = [f"s{i:02d}" for i in range(70)]
    groups = np.repeat(list("abca"), [20, 20, 20, 10])
    cohort = cohort_of(pd.DataFrame(1.0, index=names, columns=["RB1"]), subtype=groups)
    rows = [(names[i], g, "Missense_Mutation") for g, members in CARRIERS.items() for i in members]
    rows += [(name, "TTN", "Silent") for name in names[:60]]
    add_mutations(cohort, pd.DataFrame(rows, columns=["sample", "gene", "Variant_Classification"]))
    return cohort


def test_frequencies_count_only_the_sequenced(cohort):
    table = mutation_frequency(cohort, groupby="subtype")
    assert table.index.tolist() == ["TP53", "ATM"]
    assert table.loc["TP53", ["n", "n: a", "frequency: a"]].tolist() == [60, 20, 0.8]
    assert frequent_genes(cohort, min_frequency=0) == ["TP53", "ATM", "BRCA2"]
    assert mutation_frequency(cohort, groupby="subtype", min_frequency=0.9).empty


def test_tests_equal_plain_r(cohort):
    plain = rscript(
        """
        t <- function(m) rbind(m, 20 - m)
        p <- c(chisq.test(t(c(16, 2, 1)))$p.value,
               chisq.test(t(c(4, 0, 1)), simulate.p.value = TRUE, B = 1e5)$p.value)
        load <- log1p(obs$mutation_load)
        list(p = p, bh = p.adjust(p, "BH"), fisher = fisher.test(t(c(4, 0)))$p.value,
             t = t.test(load[obs$subtype == "a"], load[obs$subtype != "a"])$p.value)
        """,
        obs=cohort.obs,
    )
    table = mutation_frequency(cohort, ["TP53", "ATM", "TTN"], groupby="subtype")
    assert table["test"].tolist() == ["chi-squared", "permutation", "none"]
    assert table["p_value"].iloc[0] == pytest.approx(plain["p"].iloc[0, 0])
    assert table["p_value"].iloc[1] == pytest.approx(plain["p"].iloc[1, 0], abs=0.01)
    assert table["p_adjusted"].iloc[0] == pytest.approx(plain["bh"].iloc[0, 0])
    two = mutation_frequency(cohort[:40], "ATM", groupby="subtype")
    assert two["p_value"].iloc[0] == pytest.approx(plain["fisher"].iloc[0, 0])
    assert load_by_group(cohort).loc["a", "p_value"] == pytest.approx(plain["t"].iloc[0, 0])


def test_a_group_is_mutated_when_any_member_is(cohort):
    repair = {"DNA repair": mutation_groups()["DNA repair"]}
    assert len(repair["DNA repair"]) == 165
    row = mutation_frequency(cohort, repair).loc["DNA repair"]
    assert row[["genes_covered", "mutated"]].tolist() == [2, 6]


def test_refusals(cohort):
    with pytest.raises(InputError, match="Choose from nonsense"):
        mutation_status(cohort, "TP53", kinds=["Missense_Mutation"])
    with pytest.raises(InputError, match="fewer than two groups"):
        mutation_frequency(cohort[:20], groupby="subtype")
    with pytest.raises(InputError, match="add_mutations"):
        mutation_status(cohort_of(cohort.to_df()), "TP53")
