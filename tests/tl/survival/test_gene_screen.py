import numpy as np
import pytest
from statsmodels.stats.multitest import multipletests

from uc_bridge.datasets.simulated import simulate
from uc_bridge.errors import InputError
from uc_bridge.tl.survival import cox, cox_screen


@pytest.fixture
def cohort():
    return simulate(300, 300, effect=2)


def test_it_equals_lifelines_and_finds_the_planted_genes(cohort):
    cohort.X[::5, 200] = np.nan
    screen = cox_screen(cohort)
    for gene in cohort.var_names[[0, 200, 299]]:
        model = cox(cohort, [gene])
        np.testing.assert_allclose(
            screen.loc[gene].iloc[:6].astype(float), model.table.iloc[0, :6], 1e-6
        )
        assert screen.loc[gene, "n"] == model.n
    protective = (screen["p_adjusted"] < 0.05) & (screen["hazard_ratio"] < 1)
    share = protective.groupby(cohort.var["programme"], observed=True).mean()
    assert share["immune"] > 0.8
    assert share["none"] < 0.03


def test_genes_without_an_estimate_say_why_and_leave_the_adjustment(cohort):
    cohort.X[:, 0], cohort.X[:, 1] = 3, 1 - cohort.obs["os_event"]
    screen = cox_screen(cohort)
    assert screen["note"].str[:13].tolist()[:3] == ["does not vary", "no finite est", ""]
    rest = screen.iloc[2:]
    np.testing.assert_allclose(
        rest["p_adjusted"], multipletests(rest["p_value"], method="fdr_bh")[1]
    )


def test_named_genes_come_in_their_order_and_must_exist(cohort):
    assert cox_screen(cohort, genes=["IFNG", "CD8A"]).index.tolist() == ["IFNG", "CD8A"]
    with pytest.raises(InputError, match="lacks the genes 'NOPE'"):
        cox_screen(cohort, genes=["IFNG", "NOPE"])
