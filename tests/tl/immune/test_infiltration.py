import anndata
import numpy as np
import pandas as pd
import pytest

from tests.rscript import rscript
from uc_bridge.datasets.simulated import simulate
from uc_bridge.errors import InputError
from uc_bridge.tl.immune import immune_clusters, score_cell_markers

HOT = np.arange(90) < 30


@pytest.fixture
def cohort():
    return simulate(90, 150)


def with_fractions(cohort, names=("T cells CD8", "Macrophages M0", "B cells")):
    rng = np.random.default_rng(0)
    shares = [rng.dirichlet([30, 5, 10] if hot else [5, 30, 10]) for hot in HOT]
    cohort.obsm["cell_fractions"] = pd.DataFrame(shares, cohort.obs_names, list(names))
    return cohort


def test_memberships_equal_cmeans_and_recover_the_planted_clusters(cohort):
    found = immune_clusters(with_fractions(cohort))
    expected = rscript(
        """
        fit <- e1071::cmeans(x, 2, m = 1.5, control = list(reltol = 1e-12))
        list(high = fit$membership[, which.max(fit$centers[, 1])])
        """,
        x=cohort.obsm["cell_fractions"],
    )
    np.testing.assert_allclose(found["immune_membership"], expected["high"].squeeze(), atol=1e-5)
    assert ((cohort.obs["immune_cluster"] == "high") == HOT).all()


def test_marker_scores_stand_in_and_the_result_is_saved(cohort, tmp_path):
    immune_clusters(cohort)
    cohort.write_h5ad(tmp_path / "c.h5ad")
    saved = anndata.read_h5ad(tmp_path / "c.h5ad")
    cd8 = saved.to_df()[["CD8A", "CD8B"]].mean(axis=1)
    np.testing.assert_allclose(saved.obsm["cell_markers"]["CD8 T cells"], cd8)
    # A perfect split of a normal variable puts its halves 1.6 standard deviations apart.
    planted, high = saved.obsm["planted"]["immune"], saved.obs["immune_cluster"] == "high"
    assert planted[high].mean() - planted[~high].mean() > planted.std()


def test_a_sample_without_fractions_has_no_cluster(cohort):
    with_fractions(cohort).obsm["cell_fractions"].iloc[3] = np.nan
    assert np.flatnonzero(immune_clusters(cohort)["immune_cluster"].isna()).tolist() == [3]


def test_fractions_without_cd8_need_a_direction(cohort):
    with_fractions(cohort, "abc")
    with pytest.raises(InputError, match="high_in"):
        immune_clusters(cohort)
    assert ((immune_clusters(cohort, high_in="b")["immune_cluster"] == "low") == HOT).all()


def test_undecided_memberships_are_refused(cohort):
    noise = np.random.default_rng(0).normal(size=(90, 40))
    cohort.obsm["noise"] = pd.DataFrame(noise, cohort.obs_names)
    with pytest.raises(InputError, match="Lower `fuzziness`"):
        immune_clusters(cohort, key="noise", fuzziness=2)


def test_too_few_markers_name_the_alternative(cohort):
    with pytest.raises(InputError, match="add_cell_fractions"):
        score_cell_markers(cohort[:, 40:90].copy())


def test_a_missing_marker_does_not_shift_its_cell_type(cohort):
    cohort.X[:, cohort.var_names.get_indexer(["CD8A", "CD8B"])] = [10.0, 2.0]
    cohort.X[0, cohort.var_names.get_loc("CD8A")] = np.nan
    np.testing.assert_allclose(score_cell_markers(cohort)["CD8 T cells"], 6)
