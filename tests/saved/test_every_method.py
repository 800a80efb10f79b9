import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression

import uc_bridge as ucb
from tests.saved.cohorts import quick, simulated
from uc_bridge.cohort import outcome
from uc_bridge.models.features import Scaled
from uc_bridge.models.registry import listed, registry
from uc_bridge.r import session

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("name", listed())
def test_scores_survive_the_file_alone_or_in_a_batch(name, tmp_path, monkeypatch):
    if reason := registry()[name].unsavable:
        with pytest.raises(ucb.InputError, match="cannot be saved") as refusal:
            ucb.train(simulated(), name)
        assert reason in str(refusal.value)
        return
    if (packages := registry()[name].needs.r_packages) and (why := ucb.r.unavailable(*packages)):
        pytest.skip(why)
    spec, training, new = quick(name)
    model = ucb.train(training, spec, repeats=0, output=tmp_path / "model")
    monkeypatch.delattr(session, "exchange")
    loaded = ucb.load_model(tmp_path / "model")
    batch = ucb.predict(new, loaded)
    np.testing.assert_allclose(batch["score"], model.method.score_samples(new), rtol=1e-12)
    np.testing.assert_array_equal(batch["score"], ucb.predict(new, model, top=0)["score"])
    assert batch["score"].nunique() > 1
    called = batch["call"].notna().to_numpy()
    assert batch["call"][called].tolist() == model.method.predict(new)[called].tolist()
    row = int(batch["score"].last_valid_index())
    alone = ucb.predict(new[[row], ::-1].copy(), loaded)
    pd.testing.assert_frame_equal(alone, batch.loc[[row]].reset_index(drop=True), check_exact=True)


@pytest.mark.parametrize(
    "method",
    [
        ucb.models.Ridge(),
        ucb.models.OMC("lr", features="genes+clinical", obsm="planted", k=8),
        ucb.models.SignatureRidge("tge8", fields="ecog"),
    ],
)
def test_a_model_scores_as_the_estimator_fitted_by_hand(method, tmp_path):
    training, new = simulated(), simulated(12, seed=1)
    ucb.train(training, method, repeats=0, output=tmp_path / "model")
    expected = clone(method).fit(training).score_samples(new)
    np.testing.assert_allclose(ucb.predict(new, tmp_path / "model")["score"], expected, rtol=1e-9)


@pytest.mark.parametrize("method", [LogisticRegression(), ucb.models.OMC(LinearRegression())])
def test_an_estimator_with_no_plain_form_is_refused(method):
    with pytest.raises(ucb.InputError, match="cannot be saved"):
        ucb.train(simulated(), method)


@ucb.models.stored("test-mean-difference", "features_ weights_")
class MeanDifference(ucb.models.Method):
    def _fit(self, cohort, target):
        self.features_ = Scaled.learn(cohort, ["CXCL9", "CD8A", "TGFB1"], ["ecog"])
        z, responder = self.features_.matrix(cohort), outcome(cohort, "response").event == 1
        self.weights_ = z[responder].mean(axis=0) - z[~responder].mean(axis=0)

    def needs(self):
        return ucb.models.Needs(all_genes=True, fields=("ecog",))

    def score_samples(self, cohort):
        return self.features_.matrix(cohort) @ self.weights_


def test_a_new_method_is_savable_from_its_own_file(tmp_path):
    training, new = simulated(), simulated(12, seed=1)
    ucb.train(training, MeanDifference(), repeats=0, output=tmp_path / "model")
    found = ucb.predict(new, tmp_path / "model")
    np.testing.assert_allclose(found["score"], MeanDifference().fit(training).score_samples(new))
    assert found["top_features"].str.contains("CXCL9").all()


def test_two_classes_cannot_share_a_stored_name():
    with pytest.raises(ValueError, match="use the name 'ridge'"):
        ucb.models.stored("ridge")(MeanDifference)
