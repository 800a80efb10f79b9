"""Fixed cut-offs, mutations, conditions and computed terms, against plain R and planted truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import uc_bridge as ucb
from tests.rscript import rscript
from uc_bridge.cohort import info, set_info
from uc_bridge.columns import column
from uc_bridge.errors import InputError
from uc_bridge.evaluate.subgroups import conditions, hold_out, subset, subset_notes

QUICK = {"repeats": 1, "folds": 3, "jobs": 1}
RESISTANCE = {"FGFR3_mutated": {"high_means": "resistance"}}


def with_markers(n, seed):
    """FGFR3 is mutated mostly in non-responders, and the last ten patients were not sequenced."""
    cohort, draw = ucb.datasets.simulate(n, 60, seed=seed), np.random.default_rng(seed)
    obs = cohort.obs
    obs["pdl1_cps"] = draw.choice(["<1", "5", "10", "35", ">=10", ">=1"], n)
    obs["haemoglobin_g_dl"] = draw.normal(11, 2, n).round(1)
    is_mutated = draw.random(n) < np.where(obs["responder"].fillna(False), 0.1, 0.5)
    obs["planted"] = np.where(np.arange(n) < n - 10, is_mutated, np.nan)
    calls = [(name, "TTN", "Silent") for name in obs.index[:-10]]
    calls += [(name, "FGFR3", "Missense_Mutation") for name in obs.index[obs["planted"] == 1]]
    table = pd.DataFrame(calls, columns=["sample", "gene", "Variant_Classification"])
    ucb.io.add_mutations(cohort, table)
    return cohort


@pytest.fixture(scope="module")
def cohort():
    return with_markers(150, 0)


def with_tmb_unit(cohort, units):
    changed = cohort.copy()
    set_info(changed, replace(info(cohort), field_units=units))
    return changed


def test_predictive_values_and_their_limits_equal_plain_r(cohort):
    methods = ["tmb-10", "pdl1-ic23", "cps-10", "bellmunt", "FGFR3_mutated"]
    result = ucb.compare(cohort, methods, about=RESISTANCE, **QUICK)
    plain = rscript(
        """
        cps <- c("<1" = F, "5" = F, "10" = T, "35" = T, ">=10" = T)[d$pdl1_cps]
        bellmunt <- (d$ecog > 0) + (d$haemoglobin_g_dl < 10) + d$liver_mets
        calls <- list(d$tmb >= 10, d$pdl1_ic >= 2, cps, bellmunt == 0, d$planted == 0)
        rate <- function(y) {
          test <- prop.test(sum(y), length(y), correct = FALSE)
          c(length(y), sum(y), test$estimate, test$conf.int)
        }
        y <- d$responder == "True"
        y[!d$responder %in% c("True", "False")] <- NA
        among <- function(x) rate(na.omit(y[which(x)]))
        rows <- lapply(calls, function(x) rbind(among(x), among(!x)))
        list(rates = do.call(rbind, rows))
        """,
        d=cohort.obs,
    )["rates"].to_numpy()
    rates = result.response_rates
    assert rates["method"].tolist() == list(np.repeat(methods, 2))
    np.testing.assert_allclose(rates[["n", "responders", "rate", "low", "high"]], plain, atol=1e-9)
    limits = result.metrics.set_index("metric")[["estimate", "low", "high"]]
    np.testing.assert_allclose(limits.loc["ppv"], plain[::2, 2:], atol=1e-9)
    np.testing.assert_allclose(limits.loc["npv"], 1 - plain[1::2][:, [2, 4, 3]], atol=1e-9)


def test_a_hazard_ratio_is_for_having_the_finding(cohort):
    result = ucb.compare(cohort, ["tmb-10", "bellmunt"], endpoint="os", **QUICK)
    ratios = result.metrics.query("metric == 'hazard_ratio'")["estimate"]
    expected = [
        ucb.tl.cox(cohort, term).table["hazard_ratio"].item() for term in ("tmb>=10", "bellmunt>0")
    ]
    np.testing.assert_allclose(ratios, expected, rtol=1e-4)


@pytest.mark.parametrize(("units", "remedy"), [({}, "tmb_per_mb"), ({"tmb": "count"}, "exome_mb")])
def test_the_cut_off_of_tmb_needs_its_unit_in_each_cohort(cohort, units, remedy):
    other = with_markers(80, 1)
    first = with_tmb_unit(cohort, units)
    first.obs["tmb"] = (first.obs["tmb"] * 38).round()
    result = ucb.compare(first, "tmb,tmb-10", validate=other, **QUICK)
    here, there = result.headline.query("method == 'tmb-10'").itertuples()
    assert here.status == "not-run"
    assert remedy in here.note
    assert "median" not in there.note
    calls = result.predictions.query("method == 'tmb-10'").set_index("sample")["call"]
    assert calls.tolist() == (other.obs["tmb"][calls.index] >= 10).tolist()


def test_a_mutation_has_a_declared_direction_and_leaves_out_the_unsequenced(cohort):
    with pytest.raises(InputError, match="Say what a mutation in FGFR3 is expected to mean"):
        ucb.compare(cohort, "tmb,FGFR3_mutated", **QUICK)
    found = ucb.added_value(
        cohort, "FGFR3_mutated", baseline="log2(tmb + 1)", about=RESISTANCE, **QUICK
    )
    row = found.table.iloc[0]
    assert (row["verdict"], row["ratio"] < 1) == ("adds", True)
    assert row["n"] == len(cohort.obs[["planted", "tmb", "responder"]].dropna())


def test_a_mutation_serves_as_baseline_subset_and_subgroup(cohort):
    named, planted = (
        ucb.compare(cohort, "tmb", baseline=name, by=name, subset="age>=60", **QUICK)
        for name in ("FGFR3_mutated", "planted")
    )
    np.testing.assert_allclose(named.added_value["ratio"], planted.added_value["ratio"])
    np.testing.assert_allclose(
        *(r.headline.query("method == 'tmb'")["estimate"] for r in (named, planted))
    )
    assert (
        subset(cohort, conditions("FGFR3_mutated=no")).n_obs == (cohort.obs["planted"] == 0).sum()
    )
    with pytest.raises(InputError, match="cannot be in the baseline"):
        ucb.compare(cohort, "tmb", baseline="log2(os_months + 1)", **QUICK)


def test_formulas_equal_plain_r(cohort):
    terms = "log2(tmb + 1) * {} + I(age / 10) + I((age - 60)^2) + factor(pdl1_ic) + (ecog >= 1)"
    model = f"coxph(Surv(os_months, os_event) ~ {terms.format('planted')}, d)"
    plain = rscript(f"library(survival); list(b = sort(coef({model})))", d=cohort.obs)[
        "b"
    ].squeeze()
    found = ucb.tl.cox(cohort, terms.format("FGFR3_mutated")).table["coefficient"]
    np.testing.assert_allclose(sorted(found), plain, rtol=1e-4)


@pytest.mark.filterwarnings("ignore:Dropped")
def test_a_design_in_r_takes_the_same_terms(cohort):
    own = cohort.copy()
    own.obs["logged"] = np.log2(own.obs["tmb"] + 1)
    named = ucb.r.voom(
        own, design="~ log2(tmb + 1) + FGFR3_mutated", contrast=("FGFR3_mutated", True, False)
    )
    pd.testing.assert_frame_equal(
        named, ucb.r.voom(own, design="~ logged + planted", contrast="planted")
    )


def test_a_bare_gene_is_still_its_expression(cohort):
    gene = cohort.var_names[0]
    assert ucb.tl.cox(cohort, f"sqrt({gene} + 1) + {gene}").table.index[1] == gene
    with pytest.raises(InputError, match="write FGFR3_mutated"):
        column(cohort, "FGFR3")


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        ("__import__('os').getcwd()", "not a column, nor a function"),
        ("I(tmb.sum())", "no gene or column"),
        ("log(ecog)", "add 1"),
        ("tmb - 1", "no gene or column"),
        ("log2(sex)", "where numbers are needed"),
        ("pdl1_cps", "Split it, as in 'pdl1_cps>=10'"),
        ("NOSUCH_mutated", "status is unknown"),
    ],
)
def test_other_terms_are_refused_and_never_run(cohort, term, cause):
    with pytest.raises(InputError, match=cause):
        ucb.tl.logistic(cohort, term)


@pytest.mark.parametrize(
    ("given", "query"),
    [
        ("tmb>=10", "tmb >= 10"),
        ("tmb < 10", "tmb < 10"),
        (["age>60", "age<=70", "sex=F"], "60 < age <= 70 and sex == 'F'"),
        ({"age": ">=65", "sex": "!=F"}, "age >= 65 and sex == 'M'"),
        ("planted!=1", "planted == 0"),
        ("pdl1_cps>=10", "pdl1_cps in ['10', '35', '>=10']"),
        ("pdl1_cps=>=10", "pdl1_cps == '>=10'"),
    ],
)
def test_a_missing_value_meets_no_condition(cohort, given, query):
    assert list(subset(cohort, conditions(given)).obs_names) == list(cohort.obs.query(query).index)


def test_missing_values_are_counted_and_not_held_out(cohort):
    wanted, missing = conditions("tmb>=10"), cohort.obs["tmb"].isna().sum()
    assert f"unknown for {missing} of the 150" in subset_notes(cohort, wanted)[0]
    rest, held = hold_out(cohort, wanted)
    assert (held.obs["tmb"].min() >= 10, rest.obs["tmb"].isna().sum()) == (True, missing)
    with pytest.raises(InputError, match="has sex=Female"):
        subset(cohort, conditions("sex!=Female"))


def test_a_group_named_like_a_bound_is_that_group(cohort):
    own = cohort.copy()
    own.obs["band"] = np.where(own.obs["age"] < 65, "<65", ">=65")
    for given in ({"band": "<65"}, "band=<65", "band<65"):
        assert subset(own, conditions(given)).n_obs == (own.obs["age"] < 65).sum()


@pytest.mark.parametrize("condition", ["visit=Pre", "visit!=On"])
def test_after_a_merge_a_visit_keeps_the_cohorts_that_have_none(cohort, condition):
    visited = ucb.datasets.simulate(40, 60, seed=2)
    visited.obs["visit"] = ["Pre", "On", "Pre", None] * 10
    visited.obs["site"] = "A"
    merged = ucb.merge({"plain": cohort, "visited": visited})
    result = ucb.compare(merged, "tmb", subset=condition, **QUICK)
    assert result.cohort.obs["cohort"].value_counts().to_dict() == {"plain": 150, "visited": 20}
    assert any("No visit is recorded in 'plain'" in note for note in result.notes)
    assert subset(merged, conditions("site=A")).n_obs == 40


def test_a_merge_keeps_mutations_and_who_was_tested_for_them(cohort, tmp_path):
    targeted, bare = (ucb.datasets.simulate(20, 60, seed=seed) for seed in (2, 3))
    genes = ["TP53"] * 5 + ["RB1"] * 15
    calls = pd.DataFrame({"sample": targeted.obs_names, "gene": genes, "effect": "missense"})
    ucb.io.add_mutations(targeted, calls, panels={"small": ["TP53", "RB1", "ATM"]})
    merged = ucb.merge({"targeted": targeted, "exome": cohort, "bare": bare})
    ucb.io.write_cohort(merged, tmp_path / "merged.h5ad")
    status = ucb.tl.mutation_status(ucb.io.load_cohort(tmp_path / "merged.h5ad"), ["FGFR3", "TP53"])
    planted, unknown = cohort.obs["planted"].tolist(), [np.nan] * 20
    np.testing.assert_array_equal(status["FGFR3"].astype(float), unknown + planted + unknown)
    tp53 = [1] * 5 + [0] * 15 + [0] * 140 + [np.nan] * 10 + unknown
    np.testing.assert_array_equal(status["TP53"].astype(float), tp53)


def test_terms_as_people_write_them(cohort):
    obs = cohort.obs
    assert column(cohort, "age \u2265 65").tolist() == (obs["age"] >= 65).tolist()
    assert column(cohort, "pdl1_ic>=IC2").equals(column(cohort, "pdl1-ic23"))
    assert np.allclose(column(cohort, "I(-age^2 + 2 * -age)"), -(obs["age"] ** 2) - 2 * obs["age"])
    others = subset(cohort, conditions("pdl1_cps!=10"))
    assert set(others.obs["pdl1_cps"]) == {"<1", "5", "35"}


def test_the_answer_says_that_a_subset_left_the_validation_cohort_whole(cohort):
    result = ucb.compare(cohort, "tmb-10", subset="age>=60", validate=with_markers(40, 1), **QUICK)
    assert "age>=60 selects only in" in result.summary()
