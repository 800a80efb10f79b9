"""`groupby` is a column's name, a Series or an array, with one result."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import uc_bridge as ucb

COHORT = ucb.datasets.simulate(40, 200)
COHORT.obs["group"] = np.random.default_rng(0).choice(["a", "b"], COHORT.n_obs)
COHORT.obsm["cell_fractions"] = COHORT.to_df().iloc[:, :3]
CALLS = pd.DataFrame({"Tumor_Sample_Barcode": COHORT.obs_names})
CALLS["Hugo_Symbol"] = np.random.default_rng(1).choice(["TP53", "RB1"], COHORT.n_obs)
ucb.io.add_mutations(COHORT, CALLS.assign(Variant_Classification="Missense_Mutation"))
GROUPS = COHORT.obs["group"]


def drawn(ax):
    pictures = [image.get_array() for each in (ax, *ax.child_axes) for image in each.images]
    plt.close(ax.figure)
    return pd.DataFrame(np.concatenate([np.ravel(picture) for picture in pictures]))


ANALYSES = {
    "describe": lambda by: ucb.tl.describe(COHORT, groupby=by, variables=["age"]),
    "differential": lambda by: ucb.tl.differential(COHORT.copy(), groupby=by, method="welch"),
    "kaplan_meier": lambda by: ucb.tl.kaplan_meier(COHORT, by).table,
    "subtype_response": lambda by: ucb.tl.subtype_response(COHORT, groupby=by),
    "compare_fractions": lambda by: ucb.tl.compare_fractions(COHORT, groupby=by),
    "mutation_frequency": lambda by: ucb.tl.mutation_frequency(COHORT, ["TP53"], groupby=by),
    "load_by_group": lambda by: ucb.tl.load_by_group(COHORT, groupby=by, column="tmb"),
    "samr": lambda by: ucb.r.samr(COHORT, groupby=by, group="a", permutations=5),
    "heatmap": lambda by: drawn(ucb.pl.heatmap(COHORT, ["CXCL9", "IFNG"], groupby=by)),
    "oncoprint": lambda by: drawn(ucb.pl.oncoprint(COHORT, groupby=by)),
}


@pytest.mark.parametrize("name", ANALYSES)
def test_every_form_gives_one_result(name):
    expected = ANALYSES[name]("group")
    for form in (GROUPS.iloc[::-1], GROUPS.to_numpy(), GROUPS.tolist()):
        pd.testing.assert_frame_equal(ANALYSES[name](form), expected)


def test_a_table_may_hold_its_own_groups():
    table = COHORT.obs[["age", "tmb"]].astype(float)
    pd.testing.assert_frame_equal(
        ucb.tl.compare_groups(table.assign(group=GROUPS), "group"),
        ucb.tl.compare_groups(table, GROUPS),
    )
    pd.testing.assert_frame_equal(
        ucb.tl.tertile_contrast(table, "tmb"),
        ucb.tl.tertile_contrast(table[["age"]], table["tmb"].to_numpy()),
    )


@pytest.mark.parametrize("by", ["kind", ["early", "early", "late"]])
def test_a_forest_has_a_heading_for_each_group(by):
    table = pd.DataFrame({"method": list("abc"), "kind": ["early", "early", "late"]})
    ax = ucb.pl.forest(table.assign(estimate=0.6, low=0.5, high=0.7), groupby=by)
    plt.close(ax.figure)
    assert [t.get_text() for t in ax.texts if t.get_text().isalpha()] == ["early", "late"]


@pytest.mark.parametrize("wrong", [GROUPS.to_numpy()[1:], GROUPS.reset_index(drop=True), "absent"])
def test_groups_that_do_not_fit_the_samples_are_refused(wrong):
    with pytest.raises(ucb.InputError):
        ucb.tl.subtype_response(COHORT, groupby=wrong)
