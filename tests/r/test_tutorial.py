"""docs/scanpy.md, beside the same analysis typed into plain R."""

import re
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib import pyplot

from tests.rscript import rscript

PAGE = Path(__file__).parents[2] / "docs" / "scanpy.md"
PLAIN = """
y <- edgeR::calcNormFactors(edgeR::DGEList(as.matrix(counts)))
design <- model.matrix(~ as.logical(responder), obs)
v <- limma::voom(y, design)
set.seed(0)
hidden <- sva::sva(v$E, design, n.sv = 2)$sv
fit <- limma::eBayes(limma::lmFit(v, cbind(design, hidden)))
list(
  factors = y$samples["norm.factors"], E = v$E, weights = v$weights, hidden = hidden,
  table = limma::topTable(fit, coef = 2, number = Inf, sort.by = "P")
)
"""


def test_every_result_equals_plain_rs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    own = {}
    for block in re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL):
        exec(compile(block, PAGE.name, "exec"), own)
    pyplot.close("all")
    adata, back, table = own["adata"], own["back"], own["table"]
    plain = rscript(PLAIN, counts=adata.to_df("counts").T, obs=adata.obs[["responder"]])

    assert table.index.tolist() == plain["table"].index.tolist()
    assert back.obs_names.tolist() == plain["E"].columns.tolist()
    for found, expected in (
        (back.obs[["norm.factors"]], plain["factors"]),
        (back.X.T, plain["E"].loc[back.var_names]),
        (back.layers["weights"].T, plain["weights"]),
        (back.obsm["X_sva"], plain["hidden"]),
        (table[plain["table"].columns], plain["table"]),
        (back.var["logFC"], plain["table"].loc[back.var_names, "logFC"]),
    ):
        np.testing.assert_allclose(found, expected, rtol=1e-10)
    assert back.obs["response"].tolist() == adata.obs["response"].tolist()
    assert {file.name for file in tmp_path.iterdir()} == {"voom.svg", "pca.png", "genes.png"}
