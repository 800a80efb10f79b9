import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeRegressor

from uc_bridge.models.state import grow_forest, predict_at_depth

rng = np.random.default_rng(0)
X, NEW = rng.normal(size=(2, 150, 5))
Y = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=150)


def test_a_tree_cut_short_is_the_shallow_tree():
    deep = grow_forest(X, Y, n_trees=1, min_leaf=8, max_depth=9, max_features=None, seed=0)
    for depth in (1, 2, 3, 9):
        shallow = DecisionTreeRegressor(max_depth=depth, min_samples_leaf=8).fit(X, Y)
        np.testing.assert_allclose(predict_at_depth(deep, NEW, depth), shallow.predict(NEW))


def test_a_forest_on_labels_agrees_with_the_classifier():
    y = (Y > 0.5).astype(float)
    ours = grow_forest(X, y, n_trees=300, min_leaf=5, max_depth=4, max_features="sqrt", seed=0)
    theirs = RandomForestClassifier(300, min_samples_leaf=5, max_depth=4, random_state=0).fit(X, y)
    assert np.abs(ours.predict(NEW) - theirs.predict_proba(NEW)[:, 1]).mean() < 0.025
