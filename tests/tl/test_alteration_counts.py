"""Who counts in a gene's frequency is the same in the table, the oncoprint and the profile."""

import numpy as np
import pandas as pd
import pytest

import uc_bridge as ucb
from tests.planted_bladder import bladder, with_mutations
from uc_bridge.genes.mutations import ALTERED
from uc_bridge.tl import profile as parts

pytestmark = pytest.mark.filterwarnings("ignore:.*no copy-number data")


@pytest.fixture(autouse=True)
def without_r(monkeypatch):
    monkeypatch.setattr(parts, "unavailable", lambda *_: "R is not installed")


def add_missense(cohort, samples, gene):
    calls = pd.DataFrame({"sample": samples, "Hugo_Symbol": gene})
    calls["Variant_Classification"] = "Missense_Mutation"
    panel = ["CDKN2A", "FGFR3"]
    ucb.io.add_mutations(cohort, ucb.io.read_maf(calls, sequenced=cohort.obs_names, panel=panel))


@pytest.fixture(scope="module")
def merged():
    """CDKN2A: 2 mutated and 7 deleted of 50, and 5 mutated of 20 who have no copy number."""
    other = bladder(20, seed=1)
    other.obs_names = "other " + other.obs_names
    add_missense(other, other.obs_names[:5], "CDKN2A")
    return ucb.merge({"both": with_mutations(bladder(50)), "mutations only": other})


def test_a_sample_without_copy_number_is_not_taken_for_unaltered(merged):
    def counts(cohort, **kinds):
        return (
            ucb.tl.mutation_frequency(cohort, "CDKN2A", **kinds).iloc[0][["mutated", "n"]].tolist()
        )

    with pytest.warns(UserWarning, match="20 of 70 sequenced samples have no copy-number data"):
        assert counts(merged, kinds=ALTERED) == [9, 50]
    assert counts(merged, kinds=["deletion"]) == [7, 50]
    assert counts(merged) == [7, 70]
    assert counts(merged[merged.obs_names.str.startswith("other")], kinds=ALTERED) == [5, 20]
    assert ucb.tl.frequent_genes(merged, min_frequency=0.12, kinds=["deletion"]) == ["CDKN2A"]


def test_the_oncoprint_draws_every_mutation_and_gives_both_frequencies(merged):
    ax = ucb.pl.oncoprint(merged, ["CDKN2A"])
    assert [text.get_text() for text in ax.texts] == ["10%", "Mutated", "18%", "Altered"]
    assert sorted(pd.DataFrame(ax.images[0].get_array()[0]).value_counts()) == [2, 5, 7, 15, 41]


def test_the_profile_says_whom_each_share_is_of(merged):
    result = ucb.profile(merged.copy())
    row = result.tables["mutations"].loc["CDKN2A"]
    assert row[["altered", "n", "mutated", "n_sequenced"]].tolist() == [9, 50, 7, 70]
    said = "Of the 50 patients with both mutation and copy-number data, CDKN2A is altered in 18%"
    assert said in " ".join(result.summary().split())
    assert set(result.cohort.obs["fgfr3"].filter(like="other")) == {"not mutated"}


def test_a_patient_counts_by_the_tumour_before_treatment():
    cohort = bladder(12)
    cohort.obs = pd.DataFrame(
        {
            "patient": np.repeat(list("abcd"), 3),
            "tissue": ["Normal", "Tumor", "Tumor"] * 4,
            "timepoint": ["Pre", "On", "Pre"] * 4,
        },
        cohort.obs_names,
    )
    add_missense(cohort, cohort.obs_names[[2, 5, 8, 10]], "FGFR3")
    assert ucb.tl.mutation_frequency(cohort, "FGFR3")["frequency"].item() == 0.75
    assert ucb.pl.oncoprint(cohort, ["FGFR3"]).texts[0].get_text() == "75%"
    assert ucb.profile(cohort).tables["mutations"].loc["FGFR3", "frequency"] == 0.75
