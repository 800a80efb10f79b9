import numpy as np
import pytest
from scipy.special import expit

import uc_bridge as ucb
from tests.rscript import rscript
from uc_bridge.errors import InputError
from uc_bridge.genes.signatures import signatures
from uc_bridge.models.logitda import LogitDA, SignatureRidge
from uc_bridge.tl.group_tests import reclassification

TGE8 = sorted(signatures()["tge8"].genes)


def test_a_signature_equals_glmnet_on_cohorts_scaled_by_themselves(train, target):
    model = SignatureRidge("tge8", penalties=[0.05]).fit(train, target)
    code = """
    y <- y[[1]]
    fit <- glmnet::glmnet(scale(log2(x + 1)), y, family = "binomial", alpha = 0, lambda = 0.05,
      weights = 1 / ifelse(y == 1, sum(y), sum(1 - y)), thresh = 1e-16)
    list(link = predict(fit, scale(log2(new + 1))))
    """
    x, new = (cohort[:, TGE8].to_df("tpm") for cohort in (train, target))
    link = rscript(code, x=x, new=new, y=train.obs[["responder"]].astype(int))["link"]
    np.testing.assert_allclose(model.score_samples(target), expit(link.iloc[:, 0]), atol=1e-6)


def test_joined_features_count_once_and_a_patient_without_tmb_has_no_score(train, target):
    model = SignatureRidge(["tge8", "CXCL9", "FAP"], fields="tmb", selected=LogitDA())
    weights = model.fit(train, target).importances()
    genes = {*TGE8, "FAP", *LogitDA().fit(train, target).genes_}
    assert weights.index.tolist() == [*sorted(genes), "tmb"]
    assert weights.idxmax() == "tmb"
    np.testing.assert_array_equal(np.isnan(model.score_samples(target)), target.obs["tmb"].isna())
    assert "patients without tmb are left out" in model.notes_


def test_it_runs_in_compare_and_is_transductive_only_with_genes(train):
    methods = {
        "alone": SignatureRidge(fields="tmb"),
        "joined": SignatureRidge("tge8", fields="tmb"),
        "uncovered": SignatureRidge("logitda49"),
    }
    result = ucb.compare(train, methods=methods, repeats=1, jobs=1)
    calls = result.predictions.query("repeat == 1").pivot(
        index="sample", columns="method", values="call"
    )
    changed = reclassification(train, before=calls["alone"], after=calls["joined"])
    assert changed["n"].sum() == train.obs["tmb"].count()
    assert changed["net"].sum() > 0
    metrics = result.metrics
    rows = metrics.query("metric == 'roc_auc'").set_index("method")
    assert rows.loc[["alone", "joined"], "transductive"].tolist() == [False, True]
    assert 0.6 < rows.loc["alone", "estimate"] < rows.loc["joined", "estimate"]
    assert set(metrics.query("method == 'uncovered'")["status"]) == {"not-run"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "no features"),
        ({"genes": "tge9"}, "Only 0 of 1 genes"),
        ({"fields": "recist"}, "is an outcome"),
        ({"fields": "stage"}, "missing or constant"),
        ({"selected": True}, "Give `LogitDA"),
    ],
)
def test_unusable_features_are_refused(options, message, train):
    with pytest.raises(InputError, match=message):
        SignatureRidge(**options).fit(train)


def test_housekeeping_genes_are_not_features():
    lists = SignatureRidge("tcell-inflamed").needs().gene_lists
    assert set(lists["tcell-inflamed"]) & {"CXCL9", "TBP"} == {"CXCL9"}
