"""Interactions, tests of several terms, pairs and shrinkage, against one run of plain R."""

import numpy as np
import pandas as pd
import pytest

from tests.rscript import rscript
from uc_bridge import InputError, r
from uc_bridge.datasets.simulated import simulate
from uc_bridge.tl import differential

VISIT, ARM = ("visit", "on", "before"), ("arm", "drug", "control")
CASES = {
    "interaction": {"design": "~ visit * arm", "contrast": [VISIT, ARM]},
    "within": {"design": "~ visit * arm", "contrast": VISIT, "within": {"arm": "drug"}},
    "several": {"design": "~ visit + site", "reduced": "~ visit"},
    "paired": {"design": "~ patient + visit", "contrast": VISIT},
    "nested": {"design": "~ patient + visit * arm", "contrast": [ARM, VISIT]},
}


@pytest.fixture(scope="module")
def cohort():
    """Eight numbered patients, twice each. Ten genes rise on treatment, with the drug alone."""
    cohort, rng = simulate(16, 150), np.random.default_rng(0)
    cohort.obs = pd.DataFrame(
        {
            "patient": np.repeat(np.arange(8), 2),
            "visit": ["before", "on"] * 8,
            "arm": np.repeat(["control", "drug"], 8),
            "site": list("abcabcabcabcabca"),
        },
        index=cohort.obs_names,
    )
    base = np.r_[np.full(10, 200), np.exp(rng.normal(4, 2, 140))]
    mean = base * np.exp(rng.normal(0, 0.3, (8, 150))).repeat(2, axis=0)
    mean[9::2, :10] *= 8
    size = 1 / (0.05 + 2 / base)
    depth = rng.uniform(0.5, 2, (16, 1))
    counts = rng.negative_binomial(size, size / (size + mean * depth))
    counts[0] += 1
    cohort.layers["counts"], cohort.X = counts, np.log2(counts / depth + 1)
    return cohort


@pytest.fixture(scope="module")
def plain(cohort):
    return rscript(
        """
        suppressMessages({library(DESeq2); library(edgeR)})
        obs[] <- lapply(obs, factor)
        counts <- t(counts)
        crossed <- model.matrix(~ visit * arm, obs)
        paired <- model.matrix(~ patient + visit, obs)
        several <- model.matrix(~ visit + site, obs)
        nested <- cbind(paired, crossed[, 4])
        drug_first <- transform(obs, arm = relevel(arm, "drug"))
        cases <- list(
          interaction = list(crossed, 4), several = list(several, 3:4), paired = list(paired, 9),
          within = list(model.matrix(~ visit * arm, drug_first), 2), nested = list(nested, 10))
        found <- list()
        fixed_span <- if (packageVersion("limma") >= "3.60") list(adaptive.span = FALSE)
        for (name in names(cases)) {
          design <- cases[[name]][[1]]
          coef <- cases[[name]][[2]]
          y <- DGEList(counts)
          y <- calcNormFactors(y[filterByExpr(y, design), , keep.lib.sizes = FALSE])
          trend <- estimateDisp(y, design, span = min(1, 0.25 + 0.75 * sqrt(50 / nrow(y))))
          test <- glmQLFTest(glmQLFit(trend, design, legacy = TRUE), coef = coef)
          found[[paste0("edger-", name)]] <- topTags(test, Inf)$table
          top <- function(x) topTable(eBayes(lmFit(x, design)), coef, Inf)
          found[[paste0("voom-", name)]] <- top(do.call(voom, c(list(y, design), fixed_span)))
          found[[paste0("limma-", name)]] <- top(t(x))
        }
        fit <- function(design, ..., samples = obs) {
          DESeq(DESeqDataSetFromMatrix(counts, samples, design), quiet = TRUE, ...)
        }
        pairs <- fit(~ patient + visit)
        colnames(nested)[10] <- "both"
        c(found, list(
          `deseq2-interaction` = results(fit(~ visit * arm), name = "visiton.armdrug"),
          `deseq2-within` = results(
            fit(~ visit * arm, samples = drug_first), name = "visit_on_vs_before"),
          `deseq2-several` = results(fit(~ visit + site, test = "LRT", reduced = ~ visit)),
          `deseq2-paired` = results(pairs),
          `deseq2-nested` = results(fit(nested), name = "both"),
          ratio = results(fit(~ visit, test = "LRT", reduced = ~ 1)),
          normal = lfcShrink(pairs, "visit_on_vs_before", type = "normal"),
          ashr = if (requireNamespace("ashr")) lfcShrink(pairs, 9, type = "ashr") else 0,
          apeglm = if (requireNamespace("apeglm")) lfcShrink(pairs, 9, type = "apeglm") else 0))
        """,
        counts=cohort.to_df("counts"),
        x=cohort.to_df(),
        obs=cohort.obs,
    )


NAMES = {
    "base_mean": ["baseMean", "logCPM", "AveExpr"],
    "log2_fold_change": ["log2FoldChange", "logFC"],
    "se": ["lfcSE"],
    "statistic": ["stat", "t", "F"],
    "p_value": ["pvalue", "PValue", "P.Value"],
    "p_adjusted": ["padj", "FDR", "adj.P.Val"],
}


def assert_equal(table, expected):
    expected = expected.rename(columns={r: ours for ours, names in NAMES.items() for r in names})
    expected = expected[expected.columns.intersection(list(NAMES))]
    assert set(table["base_mean"].dropna().index) == set(expected.index)
    found = table.loc[expected.index, expected.columns]
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("method", ["deseq2", "edger", "voom", "limma"])
def test_equals_plain_r(cohort, plain, method, case):
    table, expected = getattr(r, method)(cohort, **CASES[case]), plain[f"{method}-{case}"]
    if case == "several":
        assert table[["log2_fold_change", "se"]].isna().all(axis=None)
        expected = expected.drop(columns=["log2FoldChange", "lfcSE"], errors="ignore")
    else:
        change = table["log2_fold_change"].iloc[:10].median()
        assert change == pytest.approx(1.5 if case == "paired" else 3, abs=0.5)
        if method == "edger":
            expected = expected.assign(F=np.sign(expected["logFC"]) * expected["F"] ** 0.5)
    assert_equal(table, expected)


def test_the_likelihood_ratio_test_keeps_a_contrasts_change(cohort, plain):
    assert_equal(r.deseq2(cohort, design="~ visit", contrast=VISIT, reduced="~ 1"), plain["ratio"])


@pytest.mark.parametrize("prior", ["normal", "ashr", "apeglm"])
def test_shrunken_changes_equal_plain_r(cohort, plain, prior):
    if prior != "normal" and (reason := r.unavailable(prior)):
        pytest.skip(reason)
    assert_equal(r.deseq2(cohort, **CASES["paired"], shrink=prior), plain[prior])


def test_an_effect_is_taken_at_a_value_of_a_number(cohort):
    dosed = cohort.copy()
    dosed.obs["dose"] = np.repeat([2.0, 5.0], 8)
    at_five = r.limma(dosed, design="~ visit * dose", contrast=VISIT, within={"dose": 5})
    np.testing.assert_allclose(at_five, r.limma(cohort, **CASES["within"]), atol=1e-9)


@pytest.mark.parametrize("method", ["deseq2", "edger", "voom"])
def test_differential_pairs_samples_and_leaves_out_the_unpaired(cohort, method):
    lone = cohort[1:].copy()
    with pytest.warns(UserWarning, match="no pair"):
        table = differential(
            lone, "visit", method=method, covariates="patient", expressed_only=False, key="de"
        )
    assert table.attrs["patients"] == {"before": 7, "on": 7}
    assert lone.obs["de_group"].count() == 14
    options = {} if method == "deseq2" else {"expressed_only": False}
    direct = getattr(r, method)(cohort[2:, table.index], **CASES["paired"], **options)
    np.testing.assert_allclose(table[direct.columns], direct, rtol=1e-5, atol=1e-8)


def test_differential_knows_a_paired_study(cohort):
    with pytest.raises(InputError, match=r"8 of 8 patients.*covariates=\['patient'\]"):
        differential(cohort, "visit")
    with pytest.raises(InputError, match="two patients with a sample on each side"):
        differential(cohort, "arm", covariates="patient")
    renamed = cohort.copy()
    renamed.obs["subject"] = "P" + cohort.obs["patient"].astype(str)
    by_subject, by_patient = (
        differential(renamed, "visit", covariates=name) for name in ("subject", "patient")
    )
    pd.testing.assert_frame_equal(by_subject, by_patient)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"design": "~ visit"}, "Say what to test"),
        ({"design": "~ visit * arm", "contrast": VISIT}, "within={'arm'"),
        ({"design": "~ visit + arm", "contrast": [VISIT, ARM]}, "not in the design"),
        ({"design": "~ visit + visit:arm", "contrast": [VISIT, ARM]}, "with its main effects"),
        ({**CASES["paired"], "within": {"arm": "drug"}}, "does not interact"),
        ({**CASES["within"], "within": {"arm": "other"}}, "Choose among"),
        ({**CASES["nested"], "contrast": ARM, "within": {"visit": "on"}}, "cannot be told apart"),
        ({"design": "~ patient + arm", "contrast": ARM}, "cannot be told apart"),
        ({"design": "~ visit", "reduced": "~ visit"}, "less the terms to test"),
        ({"design": "~ visit * arm", "reduced": "~ visit:arm"}, "less the terms to test"),
        ({**CASES["several"], "contrast": VISIT}, "would not be about the contrast"),
        ({**CASES["several"], "shrink": "normal"}, "Only a contrast"),
        ({**CASES["nested"], "shrink": "normal"}, "with an interaction"),
        ({**CASES["paired"], "shrink": True}, "one of 'normal'"),
    ],
)
def test_a_test_that_has_no_one_meaning_is_refused(cohort, options, message):
    with pytest.raises(InputError, match=message):
        r.deseq2(cohort, **options)
