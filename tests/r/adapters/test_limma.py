import anndata
import numpy as np
import pytest
from scipy.sparse import csr_matrix

from tests.rscript import rscript
from uc_bridge import InputError, r

CONTRAST = ("IC level", "IC2+", "IC2-")


@pytest.mark.filterwarnings("ignore:.*Zero sample variances")
@pytest.mark.parametrize("trend", [False, True])
def test_equals_plain_r(cohort, trend):
    expected = rscript(
        f"""
        group <- factor(obs[["IC level"]], c("IC0", "IC2-", "IC2+"))
        fit <- limma::lmFit(t(x), model.matrix(~ 0 + group + obs$age * obs$responder))
        fit <- limma::contrasts.fit(fit, c(0, -1, 1, 0, 0, 0))
        fit <- limma::eBayes(fit, trend = {str(trend).upper()})
        list(table = limma::topTable(fit, number = Inf, sort.by = "none"))
        """,
        x=cohort.to_df(),
        obs=cohort.obs,
    )["table"]
    result = r.limma(cohort, design="~ age * responder + IC level", contrast=CONTRAST, trend=trend)
    assert result.index.tolist() == expected.index.tolist()
    assert " ".join(result) == "base_mean log2_fold_change se statistic p_value p_adjusted"
    columns = ["AveExpr", "logFC", "t", "P.Value", "adj.P.Val"]
    np.testing.assert_allclose(result.drop(columns="se"), expected[columns], rtol=1e-8, atol=1e-8)
    np.testing.assert_allclose(result.se * result.statistic, result.log2_fold_change, atol=1e-12)


def test_counts_are_refused(cohort):
    with pytest.raises(InputError, match="log-scale"):
        r.limma(cohort, design="~ IC level", contrast=CONTRAST, layer="counts")


def test_a_sparse_backed_file_and_a_marked_formula_serve(cohort, tmp_path):
    anndata.AnnData(csr_matrix(cohort.X), cohort.obs, cohort.var).write_h5ad(tmp_path / "a.h5ad")
    backed = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")
    found = r.limma(backed, design=r.formula("~ `IC level`"), contrast=CONTRAST)
    np.testing.assert_array_equal(found, r.limma(cohort, design="~ IC level", contrast=CONTRAST))
