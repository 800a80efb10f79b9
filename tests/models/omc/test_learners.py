import numpy as np
import pytest
from lightgbm import LGBMRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from xgboost import XGBRegressor

from uc_bridge.errors import InputError
from uc_bridge.models.omc_learners import make_learner

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")

REFERENCES = {
    "lr": LinearRegression(),
    "knn": KNeighborsRegressor(),
    "svm-linear": SVR(kernel="linear", tol=1e-7),
    "svm-rbf": SVR(),
    "xgb": XGBRegressor(n_jobs=1),
    "lgbm": LGBMRegressor(n_jobs=1, verbose=-1),
}


def problem(n=90, p=20):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n + 15, p))
    y = 1.0 + np.digitize(x[:n, :3].sum(axis=1) + rng.normal(size=n), [-2, -1, 0])
    x = x * rng.uniform(0.5, 2, p) + rng.uniform(0, 8, p)
    return x[:n], y, x[n:]


def assert_equals_the_plain_loop(name, x, y, test, ks, tolerance=1e-8):
    expected = np.column_stack([REFERENCES[name].fit(x[:, :k], y).predict(test[:, :k]) for k in ks])
    learner = make_learner(name, 0)
    np.testing.assert_allclose(learner.sweep(x, y, test, ks), expected, rtol=0, atol=tolerance)
    # XGBoost adds its leaves in float32, and the stored trees in float64.
    stored = 1e-5 if name == "xgb" else tolerance
    np.testing.assert_allclose(learner.fit(x, y).predict(test), expected[:, -1], atol=stored)


@pytest.mark.parametrize("name", REFERENCES)
def test_every_k_equals_the_plain_loop(name):
    # libsvm stops within 1e-3 of the optimum, and rounding can change where.
    # Its kernel is in single precision, which limits it at any tolerance.
    tolerance = {"svm-rbf": 1e-2, "svm-linear": 1e-3}.get(name, 1e-8)
    assert_equals_the_plain_loop(name, *problem(), range(2, 21), tolerance)


@pytest.mark.parametrize("flaw", ["copy", "constant", "wide", "no-signal", "free-intercept"])
def test_the_linear_svm_on_degenerate_problems(flaw):
    x, y, test = problem(n=14 if flaw == "wide" else 60)
    if flaw == "copy":
        x[:, 1] = x[:, 0]
    elif flaw == "constant":
        x[:, :2] = 3.0
    elif flaw == "no-signal":
        y = np.where(np.arange(len(y)) % 5, 4.0, 1.0)
    elif flaw == "free-intercept":
        x, y = x / 1000, np.resize([1.0, 4.0], len(y))
    assert_equals_the_plain_loop("svm-linear", x, y, test, range(2, 21, 6), 1e-3)


@pytest.mark.parametrize("scale", [1e3, 1e6])
def test_the_linear_svm_on_a_feature_in_large_units(scale):
    # libsvm takes minutes here. So large a feature is as good as unpenalised, whatever its unit.
    x, y, test = problem()
    units = [np.r_[size, np.ones(19)] for size in (300, scale)]
    found = [make_learner("svm-linear", 0).fit(x * unit, y).predict(test * unit) for unit in units]
    np.testing.assert_allclose(*found, atol=1e-4)


def test_lightgbm_with_too_few_samples_to_split():
    assert_equals_the_plain_loop("lgbm", *problem(n=25, p=6), range(2, 7))


@pytest.mark.parametrize("flaw", ["copy", "near-copy", "constant", "constant-first", "wide"])
def test_least_squares_with_collinear_features(flaw):
    x, y, test = problem(n=14 if flaw == "wide" else 90)
    column, values = {
        "copy": (7, x[:, 2] - x[:, 4]),
        "near-copy": (7, x[:, 2] + 1e-7 * x[:, 7]),
        "constant": (7, 0.1),
        "constant-first": (0, 1.0),
        "wide": (0, x[:, 0]),
    }[flaw]
    x[:, column] = values
    assert_equals_the_plain_loop("lr", x, y, test, range(2, 21))


def test_tied_neighbours_are_the_same_in_the_search_and_the_fit():
    x, y, test = (np.round(part) for part in problem(p=6))
    knn, ks = make_learner("knn", 0), range(1, 7)
    fitted = np.column_stack([knn.fit(x[:, :k], y).predict(test[:, :k]) for k in ks])
    np.testing.assert_array_equal(knn.sweep(x, y, test, ks), fitted)


def test_a_users_regressor_is_seeded_unless_it_has_a_seed():
    pipeline = make_pipeline(StandardScaler(), RandomForestRegressor())
    x, y, _ = problem(n=20, p=3)
    assert make_learner(pipeline, 7).fit(x, y)[-1].random_state == 7
    assert pipeline[-1].random_state is None
    assert make_learner(RandomForestRegressor(random_state=1), 7).fit(x, y).random_state == 1


@pytest.mark.parametrize("learner", ["forest", LogisticRegression(), LinearRegression, None])
def test_anything_else_is_refused(learner):
    with pytest.raises(InputError, match="instance of a scikit-learn regressor"):
        make_learner(learner, 0)


def test_the_earlier_of_tied_neighbours_wins_in_a_large_batch():
    x, y, _ = problem(p=3)
    x, test = x.round(), np.random.default_rng(0).integers(0, 8, (700, 3))
    order = ((test[:, None] - x) ** 2).sum(axis=2).argsort(axis=1, kind="stable")
    found = make_learner("knn", 0).fit(x, y).predict(test)
    np.testing.assert_array_equal(found, y[order[:, :5]].mean(axis=1))
