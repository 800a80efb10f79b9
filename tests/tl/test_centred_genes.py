"""What sets one gene against another within a sample refuses genes that were centred."""

import numpy as np
import pandas as pd
import pytest

import uc_bridge as ucb
from uc_bridge.errors import InputError
from uc_bridge.genes.signatures import lacking_levels, with_variants
from uc_bridge.models.signatures import SignatureMethod


@pytest.fixture(scope="module")
def levels(shared):
    path = shared / "data/imvigor210/genome_log2tpm_86.tsv.gz"
    return np.log2(2 ** pd.read_csv(path, sep="\t", index_col=0, usecols=range(21)) + 1)


@pytest.fixture(scope="module")
def centred(levels):
    return ucb.io.read_cohort(levels.sub(levels.median(axis=1), axis=0), unit="log2")


@pytest.mark.parametrize("samples", [1, 2, 5, 20])
def test_they_are_refused_in_any_number_of_samples(centred, samples):
    for analyse in (
        ucb.tl.consensus_subtypes,
        lambda cohort: ucb.tl.deconvolve(cohort, relative=True),
        lambda cohort: ucb.tl.ssgsea(cohort, {"set": cohort.var_names[:30].tolist()}),
    ):
        with pytest.raises(InputError, match="centred on zero"):
            analyse(centred[:samples].copy())


def test_only_signatures_that_compare_genes_are_left_out(centred):
    scored = {with_variants()[name].formula for name in ucb.tl.score_signatures(centred)}
    assert {"mean", "z-mean"} <= scored
    assert not scored & {"pairs", "ssgsea", "within-sample", "over-background"}
    assert "centred on zero" in SignatureMethod(with_variants()["impres"]).needs().check(centred)


def test_levels_that_were_only_shifted_are_accepted(levels):
    levels = levels.iloc[:, :3]
    for shift in (levels.median(), levels.loc[["ACTB", "GAPDH"]].mean()):
        assert lacking_levels(ucb.io.read_cohort(levels - shift, unit="log2")) is None
