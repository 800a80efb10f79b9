import logging

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

from tests.rscript import rscript
from uc_bridge.errors import InputError
from uc_bridge.r import calls
from uc_bridge.r.adapters.samr import samr
from uc_bridge.runtime.executor import run_tasks

AWKWARD = ["HLA-DRA", "7SK", "0040", "NA"]


def made(shift=3.0, n_genes=60):
    x = np.random.default_rng(0).normal(8, 1, (24, n_genes))
    x[:8, :4] += shift
    x[:8, 4:8] -= shift
    obs = pd.DataFrame({"group": np.repeat(["z", "a", "m"], 8)}, [f"s{i:02d}" for i in range(24)])
    genes = AWKWARD + [f"g{i}" for i in range(4, n_genes)]
    return AnnData(x, obs, pd.DataFrame(index=genes))


def run(cohort, **options):
    return samr(cohort, **{"groupby": "group", "group": "z", "permutations": 20, **options})


@pytest.fixture(scope="module")
def table():
    return run(made())


def test_equals_plain_rscript():
    cohort = made(shift=1.5, n_genes=520)  # From 500 genes, samr estimates s0.
    plain = rscript(
        """
        d <- list(x = t(as.matrix(x)), y = rep(2:1, c(8, 16)), logged2 = TRUE)
        fit <- samr::samr(d, resp.type = "Two class unpaired", nperms = 20, random.seed = 5)
        deltas <- samr::samr.compute.delta.table(fit)
        delta <- min(deltas[which(deltas[, 5] <= 0.2), 1])
        hits <- samr::samr.compute.siggenes.table(fit, delta, d, deltas)
        hits <- rbind(hits$genes.up, hits$genes.lo)
        list(all = data.frame(d = unname(fit$tt), fold = unname(fit$foldchange), delta = delta),
             hits = hits[, c("Row", "q-value(%)")])
        """,
        x=cohort.to_df(),
    )
    ours = run(cohort, seed=5, fdr=0.2)
    np.testing.assert_allclose(ours["score"], plain["all"]["d"], rtol=1e-10)
    np.testing.assert_allclose(2 ** ours["log2_fold_change"], plain["all"]["fold"], rtol=1e-10)
    assert ours.attrs["delta"] == pytest.approx(plain["all"]["delta"].iloc[0])
    rows = plain["hits"]["Row"].to_numpy() - 2  # One for R's counting, and one for samr's header.
    assert len(rows) > 3
    assert sorted(rows) == np.flatnonzero(ours["significant"]).tolist()
    np.testing.assert_allclose(ours["q_value"].iloc[rows], plain["hits"]["q-value(%)"] / 100)


def test_each_result_sits_on_its_own_gene(table):
    assert table.index[:4].tolist() == AWKWARD
    assert table["significant"].iloc[:8].all()
    assert table["significant"].sum() <= 10
    assert (table["q_value"].iloc[:8] < 0.05).all()
    assert table["q_value"].iloc[8:].median() > 0.3


def test_q_values_are_shares(table):
    assert table["q_value"].between(0, 1).all()


@pytest.mark.parametrize("labels", [(True, False), (0, 1), (1, 2), ("a", "b")])
def test_any_labels_serve_and_the_case_sets_the_sign(table, labels):
    cohort = made()
    cohort.obs["group"] = np.repeat(labels, [8, 16])
    pd.testing.assert_frame_equal(run(cohort, group=labels[0]), table)
    assert (table["score"].iloc[:4] > 0).all()


def test_fold_change_is_a_difference_of_logs_against_the_control():
    cohort = made()
    expected = cohort.X[:8].mean(axis=0) - cohort.X[8:16].mean(axis=0)
    np.testing.assert_allclose(run(cohort, reference="a")["log2_fold_change"], expected)
    cohort.obs.loc[cohort.obs["group"] == "m", "group"] = None
    np.testing.assert_allclose(run(cohort)["log2_fold_change"], expected)


def test_an_fdr_out_of_reach_gives_a_table_without_hits():
    cohort = made(shift=0)
    cohort.X[:8] -= cohort.X[:8].mean(axis=0) - cohort.X[8:].mean(axis=0) * 1.0001
    table = run(cohort)
    assert len(table) == 60
    assert not table["significant"].any()
    assert np.isnan(table.attrs["delta"])


def test_constant_genes_are_not_tested(table):
    cohort = made()
    wider = cohort.to_df().join(pd.DataFrame(1.0, cohort.obs_names, range(600)).add_prefix("flat"))
    found = run(AnnData(wider, cohort.obs))
    pd.testing.assert_frame_equal(found.iloc[:60], table)
    assert found["score"].iloc[60:].isna().all()
    assert not found["significant"].iloc[60:].any()


def test_sample_order_changes_nothing_and_nothing_is_printed(table, caplog, capfd):
    with caplog.at_level(logging.INFO, "uc_bridge.r"):
        pd.testing.assert_frame_equal(run(made()[::-1].copy()), table)
    assert "perm" not in caplog.text + capfd.readouterr().out


@pytest.mark.parametrize(("value", "message"), [(np.nan, "'7SK' have missing"), (5e3, "log-scale")])
def test_unusable_values_are_refused(value, message):
    cohort = made()
    cohort.X[3, 1] = value
    with pytest.raises(InputError, match=message):
        run(cohort)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"group": "q"}, "has 0 with 'q'"), ({"fdr": 5}, "share"), ({"groupby": "x"}, "no column")],
)
def test_bad_arguments(options, message):
    with pytest.raises(InputError, match=message):
        run(made(), **options)


def test_only_a_large_step_ends_its_r(monkeypatch, table):
    before = calls.call("Sys.getpid")
    run(made())
    assert calls.call("Sys.getpid") == before
    monkeypatch.setattr(calls, "_LARGE_STEP_VALUES", 100)
    run_tasks(lambda *_: run(made()), None, [0], jobs=1)
    assert calls.call("Sys.getpid") == before, "the next fold would load its packages again"
    pd.testing.assert_frame_equal(run(made()), table)
    assert calls.call("Sys.getpid") != before
