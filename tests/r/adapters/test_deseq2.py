"""DESeq2's test, size factors and transformation, which share one slow start of plain R."""

import pickle

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse

from tests.rscript import rscript
from uc_bridge import InputError, r
from uc_bridge.r.adapters.design import read_design
from uc_bridge.r.calls import call_package_script

GROUPS = {"design": "~ IC level", "contrast": ("IC level", "IC2+", "IC2-")}


def assert_equal(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-8, atol=1e-8)


@pytest.fixture(scope="module")
def gappy(cohort):
    """The cohort with a zero in every gene but one, which is no guide to depth."""
    copy = cohort.copy()
    counts = copy.layers["counts"]
    counts[np.arange(copy.n_vars) % copy.n_obs, np.arange(copy.n_vars)] = 0
    counts[:, 50] = np.random.default_rng(0).integers(1, 1000, copy.n_obs)
    return copy


@pytest.fixture(scope="module")
def plain(cohort, gappy):
    return rscript(
        """
        library(DESeq2)
        samples <- data.frame(
          group = factor(obs[["IC level"]], c("IC2-", "IC2+", "IC0"), c("minus", "plus", "zero")),
          responder = factor(obs$responder), age = obs$age
        )
        make <- function(design, x = counts) DESeqDataSetFromMatrix(t(x), samples, design)
        adjusted <- DESeq(make(~ age + responder))
        training <- estimateDispersions(estimateSizeFactors(make(~ 1)[, 1:18]))
        reference <- exp(rowMeans(log(BiocGenerics::counts(training))))
        # Beside the training samples, whose factors are known, geoMeans's rescaling can be undone.
        all <- estimateSizeFactors(make(~ 1), geoMeans = reference)
        sizeFactors(all) <- sizeFactors(all) * sizeFactors(training)[[1]] / sizeFactors(all)[[1]]
        dispersionFunction(all) <- dispersionFunction(training)
        sparse <- estimateSizeFactors(make(~ 1, gappy), type = "poscounts")
        list(
          groups = results(DESeq(make(~ group)), contrast = c("group", "plus", "minus")),
          adjusted = results(adjusted, contrast = c("responder", "True", "False"), alpha = 0.05),
          slope = results(adjusted, name = "age"),
          factors = sizeFactors(adjusted),
          poscounts = sizeFactors(sparse),
          vst = t(assay(varianceStabilizingTransformation(adjusted))),
          frozen = t(assay(varianceStabilizingTransformation(all, blind = FALSE)))
        )
        """,
        counts=cohort.to_df("counts"),
        gappy=gappy.to_df("counts"),
        obs=cohort.obs,
    )


@pytest.fixture(scope="module")
def groups(cohort):
    return r.deseq2(cohort, **GROUPS)


def test_groups_equal_plain_r(cohort, groups, plain):
    assert_equal(groups, plain["groups"])
    assert groups.index.tolist() == cohort.var_names.tolist()
    assert " ".join(groups) == "base_mean log2_fold_change se statistic p_value p_adjusted"
    assert groups["log2_fold_change"].iloc[:20].median() == pytest.approx(2, abs=0.3)
    # The data reach each special case: unexpressed, an outlier left in, and one replaced.
    assert groups["p_value"].iloc[[30, 42, 40]].isna().tolist() == [True, True, False]


def test_covariates_and_slopes_equal_plain_r(cohort, plain):
    design = "~ age + responder"
    adjusted = r.deseq2(cohort, design=design, contrast=("responder", True, False), alpha=0.05)
    assert_equal(adjusted, plain["adjusted"])
    assert_equal(r.deseq2(cohort, design=design, contrast="age"), plain["slope"])


def test_blocks_and_cores_change_nothing(cohort, plain):
    model = read_design(cohort, **GROUPS)
    counts, options = cohort.layers["counts"].T, {**model.formula, "block_cells": 6000}
    serial, parallel = (
        call_package_script("DESeq2", "differential", counts, jobs=jobs, **options)
        for jobs in (1, 2)
    )
    assert_equal(serial["table"], plain["groups"])
    pd.testing.assert_frame_equal(parallel["table"], serial["table"], check_exact=True)


def test_outliers_are_replaced_as_in_plain_r_and_r_is_left_as_it_was():
    rng = np.random.default_rng(1)
    means = rng.lognormal(6, 1, 200) * rng.uniform(0.5, 2, (50, 1))
    counts = rng.negative_binomial(2, 2 / (2 + means))
    counts[rng.integers(50, size=40), np.arange(40)] += 500_000
    obs = pd.DataFrame({"arm": ["a"] * 34 + ["b"] * 16}, [f"s{at}" for at in range(50)])
    cohort = AnnData(np.log2(counts + 1), obs, layers={"counts": counts})
    plain = rscript(
        """
        library(DESeq2)
        fit <- DESeq(DESeqDataSetFromMatrix(t(counts), data.frame(arm = factor(obs$arm)), ~ arm))
        list(table = results(fit), replaced = sum(mcols(fit)$replace, na.rm = TRUE))
        """,
        counts=cohort.to_df("counts"),
        obs=obs,
    )
    assert np.ravel(plain["replaced"])[0] >= 30
    state = "c(S4Vectors:::disableValidity(), compiler::enableJIT(-1))"
    before = r.run(state)
    assert_equal(r.deseq2(cohort, design="~ arm", contrast=("arm", "b", "a")), plain["table"])
    np.testing.assert_array_equal(r.run(state), before)


def test_trimmed_means_equal_rs_own():
    rng = np.random.default_rng(0)
    for size, trim in ((3, 1 / 3), (7, 0.2), (4, 0.2), (23, 0.25), (100, 0.125)):
        x = rng.poisson(rng.lognormal(1, 3, (30, 1)), (30, size)) / 1.1
        found = call_package_script("DESeq2", "row_trimmed_means", x, trim)
        np.testing.assert_allclose(found, r.run("apply(x, 1, mean, trim = t)", x=x, t=trim), 1e-13)


def test_estimated_counts_are_rounded_and_that_is_recorded(cohort, groups):
    estimated = cohort.copy()
    estimated.layers["counts"] = sparse.csr_matrix(np.abs(cohort.layers["counts"] - 0.3))
    result = r.deseq2(estimated, **GROUPS, jobs=1)
    assert_equal(result, groups)
    assert (result.attrs["counts_rounded"], groups.attrs["counts_rounded"]) == (True, False)


@pytest.mark.parametrize(
    ("cells", "value", "message"),
    [((0, 0), -1, "HLA-DRA"), ((0, 1), np.nan, "7SK"), ((0, 0), 3e9, "between"), (2, 0, "0002")],
)
def test_impossible_counts_are_refused(cohort, cells, value, message):
    broken = cohort.copy()
    broken.layers["counts"] = cohort.layers["counts"].astype(float)
    broken.layers["counts"][cells] = value
    with pytest.raises(InputError, match=message):
        r.deseq2(broken, **GROUPS)


@pytest.mark.parametrize("method", [r.deseq2, r.edger, r.voom])
def test_log_values_do_not_pass_for_counts(cohort, method):
    logged = cohort.copy()
    logged.layers["counts"] = np.log1p(cohort.layers["counts"])
    with pytest.raises(InputError, match="not read counts"):
        method(logged, **GROUPS)


def test_a_cohort_without_counts_is_sent_to_limma(cohort):
    with pytest.raises(InputError, match="limma"):
        r.deseq2(AnnData(cohort.X, obs=cohort.obs), **GROUPS)


def test_size_factors_equal_plain_r(cohort, plain):
    assert_equal(r.size_factors(cohort), plain["factors"].iloc[:, 0])


@pytest.mark.parametrize("first_count", [0, 500])
def test_size_factors_never_rest_on_a_single_gene(gappy, plain, first_count):
    copy = gappy.copy()
    copy.layers["counts"][0, 50] = first_count
    with pytest.warns(UserWarning, match="poscounts"):
        factors = r.size_factors(copy)
    np.testing.assert_allclose(factors, plain["factors"].iloc[:, 0], rtol=0.15)


def test_poscounts_factors_equal_plain_r_and_freeze(gappy, plain):
    with pytest.warns(UserWarning, match="poscounts"):
        factors, frozen = r.size_factors(gappy), r.fit_vst(gappy)
    assert_equal(factors, plain["poscounts"].iloc[:, 0])
    assert_equal(frozen.size_factors(gappy), factors)


def test_vst_equals_plain_r(cohort, plain):
    assert_equal(r.vst(cohort), plain["vst"])


def test_a_frozen_vst_treats_each_new_sample_alone(cohort, plain):
    frozen = pickle.loads(pickle.dumps(r.fit_vst(cohort[:18])))
    assert_equal(frozen.transform(cohort[18:]), plain["frozen"].iloc[18:])
    assert_equal(frozen.transform(cohort[[20], ::-1]), plain["frozen"].iloc[[20]])
    with pytest.raises(InputError, match="HLA-DRA"):
        frozen.transform(cohort[:, 1:])
    with pytest.raises(InputError, match="two samples"):
        r.vst(cohort[:1])
