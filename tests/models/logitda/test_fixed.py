import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from uc_bridge.errors import InputError
from uc_bridge.models.logitda import LogitDA49, published_model

WEIGHTS, INTERCEPT = published_model()


@pytest.fixture
def cohort(target):
    """Unlabelled, with the 49 genes."""
    cohort = target[:, :49].copy()
    cohort.var_names, cohort.obs = list(WEIGHTS), cohort.obs[[]]
    return cohort


def by_definition(cohort):
    logged = np.log2(cohort.to_df("tpm") + 1)
    z = (logged - logged.mean()) / logged.std()
    return expit(z @ pd.Series(WEIGHTS)[z.columns] + INTERCEPT)


def test_the_weights_are_the_published_ones(shared):
    table = pd.read_csv(shared / "reference/signatures.tsv", sep="\t")
    published = table.query("signature == 'LogitDA49'").set_index("gene")["weight"].to_dict()
    assert published == WEIGHTS | {"(Intercept)": INTERCEPT}


def test_scores_follow_the_definition_and_the_reference_is_frozen(cohort, train):
    model, expected = LogitDA49().fit(cohort), by_definition(cohort)
    assert len(model.importances()) == 49
    np.testing.assert_allclose(model.score_samples(cohort), expected)
    assert model.predict(cohort).tolist() == (expected > 0.5).tolist()
    assert model.score_samples(cohort[[4], ::-1].copy()) == model.score_samples(cohort)[4]
    np.testing.assert_allclose(LogitDA49().fit(train, cohort).score_samples(cohort), expected)


def test_absent_and_constant_genes_add_nothing_and_are_named(cohort):
    fewer = cohort[:, 1:].copy()
    fewer.layers["tpm"][:, 0] = 0
    model = LogitDA49().fit(fewer)
    np.testing.assert_allclose(model.score_samples(fewer), by_definition(cohort[:, 2:]))
    assert model.notes_ == ["absent or constant, so left out: 'ESPL1', 'POLA2'"]


def test_too_few_genes_or_samples_are_refused(cohort):
    with pytest.raises(InputError, match="Only 39 of 49 genes"):
        LogitDA49().fit(cohort[:, :39].copy())
    with pytest.raises(InputError, match="takes 10 samples"):
        LogitDA49().fit(cohort[:9].copy())
