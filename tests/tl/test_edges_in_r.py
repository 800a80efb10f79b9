"""Small, tied, sparse and gapped data, many sets at once, against one run of plain R."""

import os
import warnings

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

from tests.rscript import rscript
from uc_bridge import InputError, r, tl
from uc_bridge.cohort import Info, outcome, set_info
from uc_bridge.stats.metrics import log_hazard_ratio

# For a wider search: EDGE_SETS=1000 EDGE_SEED=1 pytest tests/tl/test_edges_in_r.py
SETS, SEED = int(os.environ.get("EDGE_SETS", 60)), int(os.environ.get("EDGE_SEED", 0))
GENES = ["plain", "rare", "tied", "gapped"]

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::uc_bridge.r.RWarning")

PROGRAM = """
suppressMessages(library(survival))
genes <- c("plain", "rare", "tied", "gapped")
each <- function(size, f) {
  found <- vapply(split(d, d$set), FUN.VALUE = numeric(size), function(s) {
    tryCatch(as.numeric(suppressWarnings(f(s))), error = function(e) rep(NA_real_, size))
  })
  matrix(found, ncol = size, byrow = TRUE)
}
# An estimate that is infinite moves on when the tolerance tightens. It counts as none.
finite_cox <- function(formula, s) {
  environment(formula) <- environment()
  fit <- function(e) coxph(formula, s, eps = e, iter.max = 200, toler.chol = 1e-14, model = TRUE)
  loose <- fit(1e-7)
  tight <- fit(1e-11)
  stopifnot(all(abs(coef(loose) - coef(tight)) < 0.01), all(diag(tight$var) > 0))
  # So does one that stopped only where its hazards overflow.
  stopifnot(all(diag(tight$var) < 1e8), diff(range(tight$linear.predictors)) < 500)
  tight
}
whole <- function(fit) {
  # Where the coefficient is 0, R orders the patients by its rounding error.
  c_index <- if (all(abs(coef(fit)) < 1e-12)) NA else concordance(fit)$concordance
  c(coef(summary(fit))[, c(1, 3)], fit$loglik[2], summary(fit)$logtest[3], c_index)
}
y <- Surv(os_months, os_event) ~ 1
screen <- function(s, gene) {
  tryCatch(whole(finite_cox(update(y, paste("~", gene)), s))[1:2], error = function(e) c(NA, NA))
}
or_na <- function(value) tryCatch(value, error = function(e) NA)
per_gene <- function(f) each(4, function(s) sapply(genes, function(g) or_na(f(s[[g]], s$arm))))
two_each <- function(x, arm, arms) all(table(factor(arm, arms)[!is.na(x)]) >= 2)
list(
  cox = each(7, function(s) whole(finite_cox(update(y, ~ gapped + rare), s))),
  strata = each(5, function(s) whole(finite_cox(update(y, ~ tied + strata(arm)), s))),
  drift = each(2, function(s) {
    cox.zph(finite_cox(update(y, ~ gapped + rare), s), terms = FALSE)$table[1:2, "p"]
  }),
  screen = each(8, function(s) sapply(genes, screen, s = s)),
  two_groups = each(1, function(s) screen(s, "rare")[1]),
  medians = each(9, function(s) {
    t(summary(survfit(update(y, ~ arm), s, conf.type = "log-log"))$table[, 7:9])
  }),
  log_rank = each(1, function(s) {
    test <- survdiff(update(y, ~ arm), s)
    stopifnot(any(test$var > 1e-12))
    pchisq(test$chisq, sum(test$exp > 0) - 1, lower.tail = FALSE)
  }),
  later = each(3, function(s) {
    curve <- survfit(y, subset(s, os_months > 0.15), conf.type = "log-log")
    at <- summary(curve, 0.45, extend = min(curve$surv) == 0)
    # Limits of 1 to 1 would claim certainty.
    if (at$surv == 1) c(1, NA, NA) else c(at$surv, at$lower, at$upper)
  }),
  c_index = each(4, function(s) sapply(genes, function(g) {
    concordance(update(y, paste("~", g)), s, reverse = TRUE)$concordance
  })),
  kruskal = per_gene(function(x, arm) {
    if (length(unique(arm[!is.na(x)])) > 2) kruskal.test(x, arm)$p.value
    else wilcox.test(x ~ arm)$p.value
  }),
  wilcoxon = per_gene(function(x, arm) wilcox.test(x[arm == "a"], x[arm == "b"])$p.value),
  welch = per_gene(function(x, arm) {
    stopifnot(two_each(x, arm, c("a", "b")))
    t.test(x[arm == "a"], x[arm == "b"])$p.value
  }),
  `mann-whitney` = per_gene(function(x, arm) {
    stopifnot(two_each(x, arm, c("a", "b")))
    wilcox.test(x[arm == "a"], x[arm == "b"], exact = FALSE)$p.value
  })
)
"""


def draw(rng):
    n = rng.integers(6, 16) if rng.random() < 0.6 else rng.integers(16, 70)
    rare = np.zeros(n)
    rare[rng.choice(n, rng.integers(1, 4), replace=False)] = 1
    plain = rng.normal(size=n)
    tenths = rng.exponential(4 * np.exp(-rng.choice([0, 1, 3]) * rare - rng.choice([0, 1]) * plain))
    tenths = np.floor(tenths) if rng.random() < 0.7 else tenths
    return pd.DataFrame(
        {
            # Equal in tenths of a month, yet not as floats.
            "os_months": np.where(rng.random(n) < 0.5, tenths / 10, tenths * 0.1),
            "os_event": 1.0 * (rng.random(n) < rng.choice([0.3, 0.7, 1])),
            "arm": rng.permutation([*"aabbcc", *rng.choice(list("abc"), n - 6)]),
            "plain": plain,
            "rare": rare,
            "tied": rng.integers(0, 3, n) * 1.0,
            "gapped": np.where(rng.random(n) < 0.25, np.nan, plain + rng.normal(8, 0.5, n)),
        },
        index=[f"s{at:02}" for at in range(n)],
    )


def as_cohort(table, genes=GENES):
    cohort = AnnData(table[genes], obs=table.drop(columns=genes))
    set_info(cohort, Info("edges", "log2", "log2"))
    return cohort


@pytest.fixture(scope="module")
def cases():
    rng = np.random.default_rng(SEED)
    tables = [draw(rng) for _ in range(SETS)]
    stacked = pd.concat([t.assign(set=at) for at, t in enumerate(tables)], ignore_index=True)
    return [as_cohort(table) for table in tables], rscript(PROGRAM, d=stacked)


def whole(model):
    estimates = model.table[["coefficient", "se"]].to_numpy().T.ravel()
    c_index = model.c_index if model.table["coefficient"].abs().max() >= 1e-12 else np.nan
    return [*estimates, model.log_likelihood, model.p_value, c_index]


def medians(cohort):
    table = tl.kaplan_meier(cohort, "arm").table[["median", "median_low", "median_high"]]
    return table.replace(np.inf, np.nan)


def log_ratio(cohort):
    observed = outcome(cohort, "os")
    found = log_hazard_ratio(cohort.to_df()["rare"].to_numpy(), observed.time, observed.event)
    return np.nan if found is None else found.value


def later(cohort):
    table = tl.conditional_survival(cohort, survived=[0.15], further=0.3)
    return table[["survival", "low", "high"]]


def c_index(cohort):
    def of(gene):
        try:
            return tl.c_index(cohort.obs["os_months"], cohort.obs["os_event"], cohort.to_df()[gene])
        except InputError:
            return np.nan

    return [of(gene) for gene in GENES]


def two_groups(cohort, method):
    table = tl.differential(cohort, "arm", method=method, group="b", reference="a")
    return table["p_value"].reindex(GENES)


def pairwise(cohort):
    table = tl.compare_groups(cohort.to_df(), cohort.obs["arm"], pairwise=True)
    return table.query("first == 'a' and second == 'b'")["p_value"]


OURS = {
    "cox": lambda c: whole(tl.cox(c, "gapped + rare")),
    "strata": lambda c: whole(tl.cox(c, "tied", strata="arm")),
    "drift": lambda c: tl.cox(c, "gapped + rare").table["ph_p_value"],
    "screen": lambda c: tl.cox_screen(c)[["coefficient", "se"]],
    "two_groups": log_ratio,
    "medians": medians,
    "log_rank": lambda c: tl.kaplan_meier(c, "arm").p_value,
    "later": later,
    "c_index": c_index,
    "kruskal": lambda c: tl.compare_groups(c.to_df(), c.obs["arm"])["p_value"],
    "wilcoxon": pairwise,
    "welch": lambda c: two_groups(c, "welch"),
    "mann-whitney": lambda c: two_groups(c, "mann-whitney"),
}


@pytest.mark.parametrize("name", OURS)
def test_equals_r_or_both_have_no_value(cases, name):
    cohorts, expected = cases
    wrong, with_values = [], 0
    for at, (cohort, theirs) in enumerate(zip(cohorts, expected[name].to_numpy(), strict=True)):
        if name == "drift" and np.isnan(theirs).all():
            continue  # R tests no term unless it can test all.
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", RuntimeWarning)
                ours = np.ravel(OURS[name](cohort))
        except InputError as refusal:
            if "cannot determine" in str(refusal):
                continue
            ours = np.full(len(theirs), np.nan)
        with_values += np.isfinite(ours).any()
        if not np.allclose(ours, theirs, rtol=1e-5, atol=1e-7, equal_nan=True):
            wrong.append(f"set {at}, n {cohort.n_obs}: {ours} where R has {theirs}")
    assert not wrong, f"{len(wrong)} sets differ:\n" + "\n".join(wrong[:6])
    assert with_values > SETS / 5


@pytest.mark.parametrize("trend", [False, True])
def test_limma_with_gaps_gives_the_contrast_or_nothing(trend):
    rng = np.random.default_rng(SEED)
    x = pd.DataFrame(rng.normal(8, 1, (12, 300)), [f"s{at}" for at in range(12)]).add_prefix("g")
    x = x.mask(rng.random(x.shape) < np.linspace(0, 1, 300))
    obs = pd.DataFrame({"arm": list("aaaabbbbcccc"), "site": list("pppqpqqqppqq")}, x.index)
    expected = rscript(
        """
        design <- model.matrix(~ arm + site, obs)
        list(change = sapply(x, function(gene) {
          seen <- design[!is.na(gene), , drop = FALSE]
          estimable <- nrow(seen) && qr(rbind(seen, c(0, 1, 0, 0)))$rank == qr(seen)$rank
          if (estimable) lm.fit(seen, na.omit(gene))$coefficients[[2]] else NA_real_
        }))
        """,
        x=x,
        obs=obs,
    )["change"].squeeze()
    cohort = as_cohort(x.join(obs), list(x))
    table = r.limma(cohort, design="~ arm + site", contrast=("arm", "b", "a"), trend=trend)
    assert 50 < expected.isna().sum() < 200
    np.testing.assert_allclose(table["log2_fold_change"], expected, atol=1e-9)
    assert table["p_value"].isna().tolist() == expected.isna().tolist()


def test_arms_that_differ_by_rounding_error_are_equal():
    tenths = np.arange(1.0, 31)
    table = pd.DataFrame({"os_months": np.r_[tenths / 10, tenths * 0.1], "os_event": 1.0})
    table = table.assign(arm=np.repeat([0.0, 1.0], 30)).rename(str)
    cohort = as_cohort(table, ["arm"])
    assert tl.cox(cohort, "arm").table["hazard_ratio"].item() == pytest.approx(1, abs=1e-9)
    assert tl.kaplan_meier(cohort, "arm").p_value == pytest.approx(1)
