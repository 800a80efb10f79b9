import numpy as np
import pandas as pd
import pytest

import uc_bridge as ucb
from tests.rscript import rscript
from uc_bridge.cohort import outcome
from uc_bridge.errors import InputError
from uc_bridge.evaluate.fitting import restrict
from uc_bridge.models.base import EMPTY_SELECTION
from uc_bridge.models.risk import ImmuneRisk, discover_risk_signature
from uc_bridge.stats.metrics import concordance


@pytest.fixture(scope="module")
def cohort():
    return ucb.datasets.simulate(150, 300, effect=2)


@pytest.fixture(scope="module")
def found(cohort):
    return discover_risk_signature(cohort, jobs=1)


def test_it_finds_planted_immune_genes_and_writes_nothing(cohort, found):
    assert (found.differential["log2_fold_change"][["CD8A", "CXCL9"]] > 0.5).all()
    assert set(cohort.var["programme"][found.weights.index].mode()) == {"immune"}
    assert found.genes.loc[found.weights.index].all(axis=None)
    assert list(found.funnel.values()) == sorted(found.funnel.values(), reverse=True)
    assert "immune_cluster" not in cohort.obs
    assert "cell_markers" not in cohort.obsm


def test_the_weights_are_those_of_step_on_the_lasso_genes(cohort, found):
    expected = rscript(
        """
        y <<- survival::Surv(d$os_months, d$os_event)
        list(weights = coef(step(survival::coxph(y ~ ., x), trace = 0)))
        """,
        d=cohort.obs,
        x=cohort.to_df()[found.genes.query("lasso").index],
    )["weights"].iloc[:, 0]
    assert found.weights.to_dict() == pytest.approx(
        expected.rename(lambda g: g.strip("`")).to_dict()
    )
    assert (found.score(cohort) > found.cut_off).mean() == 0.5


def test_the_method_is_that_signature_and_predicts_new_patients(cohort, found):
    new = ucb.datasets.simulate(200, 300, effect=2, seed=1)
    scores = ImmuneRisk().fit(cohort).score_samples(new)
    assert np.ptp(scores - found.score(new)) < 1e-9
    assert concordance(scores[None], np.zeros((1, 200), int), outcome(new, "os")).value > 0.6


def test_imported_fractions_reach_the_fit_and_log_values_go_to_limma(cohort):
    cohort = cohort[:, ~cohort.var_names.str.match("CD|GZM|TBX")].copy()
    method = ImmuneRisk(immune_genes=["CXCL9", "CXCL10"])
    assert "add_cell_fractions" in method.needs().lacking(cohort)
    cd8 = 1 / (1 + np.exp(-cohort.obsm["planted"]["immune"]))
    cohort.obsm["cell_fractions"] = pd.DataFrame({"CD8": cd8, "other": 1 - cd8})
    del cohort.layers["counts"]
    assert method.needs().lacking(cohort) is None
    method.fit(restrict(cohort, np.arange(150), [method.needs()], outcomes=True))
    assert method.notes_[0] == "immune clusters from cell fractions"
    assert "limma" in method.notes_[1]
    assert set(method.importances().index) in ({"CXCL9"}, {"CXCL10"}, {"CXCL9", "CXCL10"})


def test_no_candidate_gives_a_constant_score(cohort):
    cohort = cohort.copy()
    del cohort.layers["counts"]
    method = ImmuneRisk(min_log2_fold_change=50).fit(cohort)
    assert EMPTY_SELECTION in method.notes_
    assert (method.score_samples(cohort) == 0).all()


@pytest.mark.parametrize(
    ("genes", "message"), [("GeneList.txt", "read_immune_genes"), (["ENSG1"], "gene symbols")]
)
def test_unusable_immune_genes_are_refused(cohort, genes, message):
    with pytest.raises(InputError, match=message):
        discover_risk_signature(cohort, immune_genes=genes)
