from itertools import islice, product

import numpy as np
import pandas as pd
import pytest

import uc_bridge as ucb
from uc_bridge.errors import InputError

CDR3 = ["TGT" + "".join(bases) for bases in islice(product("ACGT", repeat=6), 300)]


def repertoires(sizes, v="IGHV1-2", c="IGHG1"):
    return pd.DataFrame(
        {"sample": sample, "junction": cdr3, "v_call": v, "c_call": c, "count": count}
        for sample, counts in sizes.items()
        for cdr3, count in zip(CDR3, counts, strict=False)
    )


@pytest.fixture
def cohort():
    return ucb.datasets.simulate(60, 150)


def test_worked_examples(cohort):
    a, b, c, d, e = cohort.obs_names[:5]
    heavy = repertoires({a: [150, 75, 75], b: [1] * 300, c: [5000], d: [200, 99]})
    light = repertoires({a: [900], d: [900]}, v="IGKV1-5", c="IGKC")
    with pytest.warns(UserWarning, match="1 of 4 samples have under 300 IGH reads"):
        ucb.tl.clonality(cohort, pd.concat([heavy, light], ignore_index=True))
    found = cohort.obs.loc[[a, b, c, d, e]]
    expected = [1 - 1.5 / np.log2(3), 0, 1, np.nan, np.nan]
    np.testing.assert_allclose(found["igh_clonality"], expected, atol=1e-12)
    np.testing.assert_array_equal(found["igh_reads"], [300, 300, 5000, 299, np.nan])


def test_the_draw_is_without_replacement_and_follows_only_the_seed(cohort):
    a, b = cohort.obs_names[:2]
    counts = [200, 50, *[2] * 100]
    table = repertoires({a: counts, b: [400, 30]})

    def value(rows, **options):
        return ucb.tl.clonality(cohort, rows, **options).loc[a, "clonality"]

    assert value(table) == value(table[table["sample"] == a][::-1].reset_index(drop=True))
    assert value(table) != value(table, seed=1)
    rng, reads, by_hand = np.random.default_rng(0), np.repeat(range(102), counts), []
    for _ in range(400):
        p = np.unique(rng.permutation(reads)[:300], return_counts=True)[1] / 300
        by_hand.append(1 + (p * np.log(p)).sum() / np.log(len(p)))
    assert value(table, draws=400) == pytest.approx(np.mean(by_hand), abs=0.004)


def test_an_isotype_is_taken_alone(cohort):
    a = cohort.obs_names[0]
    table = pd.concat([repertoires({a: [150, 150]}), repertoires({a: [900]}, c="IGHA1")])
    ucb.tl.clonality(cohort, table.reset_index(drop=True), isotype="IGHG")
    assert cohort.obs.loc[a, ["ighg_reads", "ighg_clonality"]].tolist() == [300, 0]


def test_no_usable_sample_is_an_error(cohort):
    with pytest.raises(InputError, match="the most is 20"):
        ucb.tl.clonality(cohort, repertoires({cohort.obs_names[0]: [20]}))
    with pytest.raises(InputError, match="mapping of sample IDs"):
        ucb.tl.clonality(cohort, repertoires({"stranger": [400]}))


def test_crossed_with_igg1_iga_it_finds_the_planted_long_survivors(cohort):
    clonal, igg1 = np.arange(60) % 2 == 1, np.arange(60) % 4 >= 2
    cohort = cohort[:, :3].copy()
    cohort.obs = cohort.obs.drop(columns=["pfs_months", "pfs_event"])
    cohort.var_names = ["IGHG1", "IGHA1", "IGHA2"]
    cohort.layers["tpm"] = np.column_stack([np.where(igg1, 90.0, 10.0), np.full((60, 2), 10.0)])
    cohort.obs["os_months"] = np.arange(1, 61) / 10 + 50 * (igg1 & ~clonal)
    cohort.obs["os_event"] = 1
    sizes = [[900, 20, 20] if each else [100] * 9 for each in clonal]
    ucb.tl.clonality(cohort, repertoires(dict(zip(cohort.obs_names, sizes, strict=True))))
    groups = ucb.tl.kaplan_meier(cohort, [ucb.tl.igg1_iga(cohort), "igh_clonality"])
    assert groups.table["n"].tolist() == [15] * 4
    best = groups.samples.index[groups.samples["groupby"] == groups.table["median"].idxmax()]
    assert set(best) == set(cohort.obs_names[igg1 & ~clonal])
    assert groups.p_value < 1e-4
