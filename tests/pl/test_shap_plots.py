import numpy as np
import pytest
from matplotlib.figure import Figure

import uc_bridge as ucb
from uc_bridge import shap_values
from uc_bridge.pl.models import shap_interaction, shap_summary
from uc_bridge.saved.shap import OTHER


@pytest.fixture(scope="module")
def explanation():
    cohort = ucb.datasets.simulate(40, 12)
    cohort.var_names = [f"$\\{gene}$" for gene in cohort.var_names]
    return shap_values(cohort, ucb.models.Ridge().fit(cohort), interactions=True)


def test_the_summary_accounts_for_the_whole_score(explanation):
    ax = shap_summary(explanation, top=4, ax=Figure().subplots())
    ax.figure.draw_without_rendering()
    drawn = sum(dots.get_offsets()[:, 0] for dots in ax.collections)
    np.testing.assert_allclose(drawn + explanation.base_value, explanation.output)
    assert ax.get_yticklabels()[-1].get_text() == OTHER


def test_the_interaction_plot_shows_the_feature_named(explanation):
    name = explanation.values.columns[3]
    ax = shap_interaction(explanation, name, ax=Figure().subplots())
    ax.figure.draw_without_rendering()
    np.testing.assert_allclose(ax.collections[0].get_offsets()[:, 0], explanation.features[name])
    with pytest.raises(ucb.InputError, match="'CD4'"):
        shap_interaction(explanation, "CD4")
