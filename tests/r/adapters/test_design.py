"""Designs and contrasts, through limma, whose fold change is a plain difference of means."""

import numpy as np
import pandas as pd
import pytest

from uc_bridge import InputError, r

FIRST = np.arange(24) < 10


@pytest.fixture
def small(cohort):
    return cohort[:, :20].copy()


def difference(cohort, level, reference):
    return cohort.X[level].mean(axis=0) - cohort.X[reference].mean(axis=0)


@pytest.mark.parametrize(
    ("column", "level", "reference"),
    [
        (np.where(FIRST, "a", "b"), "a", "b"),
        (np.where(FIRST, "b", "a"), "b", "a"),
        (np.where(FIRST, "IC2+", "IC2-"), "IC2+", "IC2-"),
        (pd.Categorical(np.where(FIRST, "x", "y"), ["x", "unused", "y"], ordered=True), "x", "y"),
        (pd.Categorical(np.where(FIRST, 10, 2)), 10, 2),
        (FIRST, True, False),
        (FIRST, "True", "False"),
        (FIRST.astype(object), 1, 0),
        (FIRST.astype(float), True, False),
        (pd.array(FIRST.astype(int), dtype="Int64"), 1, 0),
    ],
)
def test_the_contrast_sets_the_sign_for_any_kind_of_column(small, column, level, reference):
    small.obs["group"] = column
    result = r.limma(small, design="~ group", contrast=("group", level, reference))
    np.testing.assert_allclose(result.log2_fold_change, difference(small, FIRST, ~FIRST))


@pytest.mark.parametrize("name", ["my group", "CD8+ T:cells", "stop('ran')"])
def test_a_column_name_stays_text(small, name):
    small.obs[name] = FIRST
    for design in (f"~ {name}", f"~ 1 + `{name}`", [name]):
        result = r.limma(small, design=design, contrast=(name, True, False))
        np.testing.assert_allclose(result.log2_fold_change, difference(small, FIRST, ~FIRST))


def test_incomplete_samples_are_dropped_and_shown(small):
    small.obs.loc[["0000", "0003"], "responder"] = pd.NA
    with pytest.warns(UserWarning, match="Dropped 2 of 24 samples.*'responder'.*'0000', '0003'"):
        result = r.limma(small, design="~ responder", contrast=("responder", True, False))
    assert result.attrs["dropped_samples"] == ["0000", "0003"]
    yes, no = (small.obs.responder.eq(v).fillna(False).to_numpy(bool) for v in (True, False))
    np.testing.assert_allclose(result.log2_fold_change, difference(small, yes, no))


@pytest.mark.parametrize(
    ("design", "contrast", "message"),
    [
        ("~ age + poly(age, 2)", "age", "nor a function"),
        ("~ age", ("responder", True, False), "not in the design"),
        ("~ responder", "responder", "Say which two"),
        ("~ responder", ("responder", True), "column, level, reference"),
        ("~ responder", ("responder", True, True), "with itself"),
        ("~ IC level", ("IC level", "IC2", "IC0"), "Choose among 'IC0'"),
        ("~ age * responder", "age", "interaction"),
        ("~ age + constant", "age", "in every sample"),
        ("~ age + twice", "age", "cannot be told apart"),
        ("~ age + label", "age", "no replicates"),
    ],
)
def test_a_design_that_cannot_be_fitted_says_why(small, design, contrast, message):
    small.obs = small.obs.assign(constant="M", twice=2 * small.obs.age, label=small.obs_names)
    with pytest.raises(InputError, match=message):
        r.limma(small, design=design, contrast=contrast)
