from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import zscore
from sklearn.metrics import roc_auc_score

import uc_bridge as ucb
from tests.twice_measured import PLANTED, renamed, two_cohorts, without
from uc_bridge.cli import main
from uc_bridge.cohort import info, set_info

QUICK = {"repeats": 1, "folds": 2, "jobs": 1}


@pytest.fixture
def cohorts():
    return two_cohorts()


def combat_by_the_paper(batches):
    """The parametric empirical Bayes steps, without covariates."""
    mean = np.vstack(batches).mean(axis=0)
    pooled = np.sqrt(np.vstack([(x - x.mean(axis=0)) ** 2 for x in batches]).mean(axis=0))
    adjusted = []
    for x in batches:
        z, n = (x - mean) / pooled, len(x)
        shift, variance = z.mean(axis=0), z.var(axis=0, ddof=1)
        m, s2, tau2 = variance.mean(), variance.var(ddof=1), shift.var(ddof=1)
        shape, rate = m**2 / s2 + 2, m**3 / s2 + m
        for _ in range(100):
            gamma = (n * tau2 * shift + variance * shift.mean()) / (n * tau2 + variance)
            variance = (rate + ((z - gamma) ** 2).sum(axis=0) / 2) / (n / 2 + shape - 1)
        adjusted.append((z - gamma) / np.sqrt(variance) * pooled + mean)
    return np.vstack(adjusted)


def quantiles_by_sorting(batches):
    x = np.vstack(batches)
    return np.sort(x).mean(axis=0)[x.argsort().argsort()]


@pytest.mark.parametrize(
    ("method", "independent"),
    [
        ("scale", lambda batches: np.vstack([zscore(x, ddof=1) for x in batches])),
        ("quantile", quantiles_by_sorting),
        ("combat", combat_by_the_paper),
    ],
)
def test_corrections_equal_independent_ones_and_ignore_outcomes(cohorts, method, independent):
    a, b = cohorts
    rng = np.random.default_rng(0)
    a.X += rng.uniform(0, 1e-3, a.shape)
    b.X = 1.5 * b.X + rng.normal(1, 1, b.n_vars) + rng.uniform(0, 1e-3, b.shape)
    b = b[:, :49:-1].copy()
    merged = ucb.merge([a, b], method=method)
    assert set(merged.var_names) == set(b.var_names)
    expected = independent([c[:, merged.var_names].X for c in (a, b)])
    np.testing.assert_allclose(merged.X, expected, atol=2e-3 if method == "combat" else 1e-9)
    np.testing.assert_array_equal(ucb.merge([without(a), without(b)], method=method).X, merged.X)


def test_old_and_new_symbols_meet(cohorts):
    for cohort, symbol in zip(cohorts, ("HROB", "C17orf53"), strict=True):
        cohort.var_names = [symbol, *(f"G{number}" for number in range(399))]
    np.testing.assert_allclose(
        ucb.merge(cohorts)[100:, "HROB"].X.ravel(), zscore(cohorts[1].X[:, 0], ddof=1)
    )


def test_combat_keeps_gaps_and_drops_what_it_cannot_correct(cohorts):
    a, b = cohorts
    a.X[0, 0], b.X[:, 1] = np.nan, 0
    merged = ucb.merge([a, b], method="combat")
    assert set(a.var_names) - set(merged.var_names) == {a.var_names[1]}
    assert np.isnan(merged.X).sum() == np.isnan(merged[0, a.var_names[0]].X).sum() == 1


def test_colliding_ids_stay_apart_and_shared_patients_are_joined(cohorts):
    merged = ucb.merge({"a": renamed(cohorts[0]), "b": renamed(cohorts[1][::-1])})
    patient = merged.obs["patient"]
    assert merged.obs_names.is_unique
    assert patient.nunique() == 140 - PLANTED
    assert patient["a:X000"] == patient["b:X039"] != patient["b:X000"]


def test_a_burden_in_another_unit_is_scaled_and_marked(cohorts):
    a, b = cohorts
    marked = {}
    for unit, factor in (("per-mb", 1), ("count", 38)):
        b.obs["tmb"] *= factor
        set_info(b, replace(info(b), field_units={"tmb": unit}))
        merged = ucb.merge([a, b])
        rows = ucb.compare(merged, "tmb,pdl1,ridge", **QUICK).headline
        marked[unit] = set(rows.loc[rows["transductive"], "method"])
    assert marked == {"per-mb": {"ridge"}, "count": {"ridge", "tmb"}}
    medians = merged.obs.groupby("cohort", observed=True)["tmb"].median()
    np.testing.assert_allclose(medians, a.obs["tmb"].median())


def test_a_declared_unit_that_the_medians_contradict_is_not_stacked(cohorts):
    a, b = cohorts
    b.obs["tmb"] *= 38
    assert info(a).field_units["tmb"] == info(b).field_units["tmb"]
    merged = ucb.merge({"a": a, "b": b})
    medians = merged.obs.groupby("cohort", observed=True)["tmb"].median()
    np.testing.assert_allclose(medians, a.obs["tmb"].median())
    np.testing.assert_allclose(merged.obs["tmb_as_given"][a.n_obs :], b.obs["tmb"])
    assert info(merged).field_units["tmb"] == "relative"


def test_other_numbers_under_one_name_are_not_stacked(cohorts):
    a, b = cohorts
    a.obs["time"], b.obs["time"], a.obs["cohort"] = 1.0, 30.0, "arm 1"
    obs = ucb.merge({"a": a, "b": b}).obs
    assert "time" not in obs
    assert obs[["time (a)", "time (b)", "cohort (a)"]].count().tolist() == [100, 40, 100]


def test_what_cannot_be_merged_is_refused(cohorts):
    a, b = cohorts
    z = b.copy()
    set_info(z, replace(info(z), unit="zscore", scale="zscore"))
    del z.layers["tpm"]
    for given, method, message in [
        ([a], "scale", "two cohorts or more"),
        ([a, b], "harmony", "Unknown method"),
        ([a, z], "combat", "holds z-scores"),
        ([a, b[:3].copy()], "scale", "under 10 samples"),
        ([a[:, :9].copy(), b[:, 9:].copy()], "scale", "share 0 usable genes"),
        ([ucb.merge([a, b]), b], "scale", "itself merged"),
    ]:
        with pytest.raises(ucb.InputError, match=message):
            ucb.merge(given, method=method)


def external(result):
    return result.predictions.query("protocol == 'external'").set_index("sample")["score"]


@pytest.mark.parametrize("joined", [True, False])
def test_a_cohort_is_scored_without_its_shared_patients(cohorts, joined):
    merged = ucb.merge(cohorts)
    if not joined:
        merged.obs["patient"] = merged.obs_names
        set_info(merged, replace(info(merged), sources={}))
    result = ucb.compare(merged, "ridge", leave_out="cohort", by="cohort", **QUICK)
    apart = ucb.compare(merged[PLANTED:].copy(), "ridge", holdout="cohort=simulated-1", **QUICK)
    pd.testing.assert_series_equal(external(result)[external(apart).index], external(apart))
    assert result.headline["n"].tolist()[1:] == [100, 40, 100, 40]
    assert len(result.overlap) == 2 * PLANTED


def test_a_cohort_with_no_outcome_is_named_and_the_rest_go_on(cohorts):
    bare = without(ucb.datasets.simulate(20, 400, seed=2))
    trial = cohorts[0].copy()
    trial.obs["public_cohort"] = "imvigor210"
    merged = ucb.merge({"trial": trial, "b": cohorts[1], "c": bare}, name="imvigor210+")
    result = ucb.compare(merged, "tge8", leave_out="cohort", **QUICK)
    assert any("cohort=c]' was not scored" in note for note in result.notes)
    ran = result.headline.query("status == 'ok' and protocol == 'external'")
    assert ran["derived_here"].tolist() == [False, True]


@pytest.mark.parametrize("clinical", [True, False])
def test_validation_leaves_out_patients_under_other_ids(cohorts, clinical):
    a, b = cohorts
    b = b if clinical else without(b, "os_months", "pfs_months")
    result = ucb.compare(a, "ridge", validate=b, **QUICK)
    apart = ucb.compare(a[PLANTED:].copy(), "ridge", validate=b, **QUICK)
    pd.testing.assert_series_equal(external(result), external(apart))
    assert result.headline["n"].tolist() == [100, 40]
    assert f"{PLANTED} training patients {'are also' if clinical else 'may be'}" in " ".join(
        result.notes
    )
    assert ucb.compare(a, "tmb", validate=b, **QUICK).overlap.equals(result.overlap)


def test_the_commands(cohorts, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, cohort in zip("ab", cohorts, strict=True):
        ucb.io.write_cohort(cohort, f"{name}.h5ad")

    def run(command):
        with pytest.raises(SystemExit) as end:
            main(command.split())
        return end.value.code

    assert run("overlap a.h5ad b.h5ad -o pairs.tsv") == 0
    assert "chance would give" in capsys.readouterr().out
    pairs = pd.read_csv("pairs.tsv", sep="\t")
    assert (list(pairs), len(pairs)) == (["sample_a", "sample_b", "evidence"], PLANTED)
    assert run("overlap a.h5ad b.h5ad -o b.h5ad") == run("merge a.h5ad b.h5ad -o a.h5ad") == 1
    assert run("merge a.h5ad b.h5ad --method quantile -o m.h5ad") == 0
    options = "--methods ridge --leave-out cohort --repeats 1 --folds 2 --jobs 1"
    assert run(f"compare m.h5ad {options} -o out") == 0
    assert pd.read_csv("out/metrics.tsv", sep="\t")["transductive"].all()
    assert pd.read_csv("out/quality.tsv", sep="\t")["library_size"].count() == 140
    page = (tmp_path / "out/report.html").read_text()
    assert all(title in page for title in ("Sample quality", "Features", "left out: cohort="))


def test_a_score_that_only_tells_the_cohorts_apart_gains_nothing():
    rng, parts = np.random.default_rng(0), {}
    for seed, (name, rate) in enumerate({"high": 0.7, "low": 0.1}.items()):
        parts[name] = cohort = ucb.datasets.simulate(100, 30, seed=seed)
        cohort.obs = cohort.obs[["tmb"]].assign(responder=rng.random(100) < rate)
    merged = ucb.merge(parts)
    score = (merged.obs["cohort"] == "high") * 10 + pd.Series(rng.random(200), merged.obs_names)
    result = ucb.compare(merged, "tmb", scores=score.rename("site"), baseline="tmb", **QUICK)
    within = [
        (roc_auc_score(own["responder"].astype(int), score[own.index]), own["responder"].sum())
        for _, own in merged.obs.groupby("cohort", observed=True)
    ]
    expected = np.average([auc for auc, _ in within], weights=[n * (100 - n) for _, n in within])
    assert roc_auc_score(merged.obs["responder"].astype(int), score) > 0.75
    assert result.headline.set_index("method").loc["site", "estimate"] == pytest.approx(expected)
    assert result.added_value.set_index("method").loc["site", "p_value"] > 0.05
