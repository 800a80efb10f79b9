import numpy as np
import pandas as pd
import pytest

import uc_bridge as ucb
from tests.rscript import rscript
from uc_bridge.errors import InputError


def test_cibersort_fractions_against_response_equal_rs(shared):
    folder = shared / "data/imvigor210"
    cohort = ucb.io.read_cohort(
        folder / "panel_z.tsv.gz", clinical=folder / "clinical.csv", unit="zscore"
    )
    found = ucb.tl.compare_fractions(cohort, folder / "cibersort.tsv")
    fractions = pd.read_csv(folder / "cibersort.tsv", sep="\t", index_col=0)
    data = fractions.join(cohort.obs["responder"].dropna().astype(int), how="inner")
    expected = rscript(
        """
        yes <- data$responder == 1
        tests <- lapply(data[1:22], function(x) wilcox.test(x[yes], x[!yes]))
        p <- sapply(tests, `[[`, "p.value")
        list(table = data.frame(
          p_value = p, p_adjusted = p.adjust(p, "BH"),
          auc = unname(sapply(tests, `[[`, "statistic")) / sum(yes) / sum(!yes),
          median_responder = sapply(data[yes, 1:22], median)
        ))
        """,
        data=data,
    )["table"]
    np.testing.assert_allclose(found.loc[expected.index, expected.columns], expected, rtol=1e-8)
    assert set(found["n"]) == {298}
    assert set(found.index[:2]) == {"T_cells_follicular_helper", "Macrophages_M1"}


def test_any_block_and_grouping_with_each_patient_once():
    cohort = ucb.datasets.simulate(12, 150)
    cohort.obs = cohort.obs[[]].assign(arm=list("abc") * 4)
    cohort.obs["patient"] = [*range(11), 0]
    cohort.obsm["mine"] = pd.DataFrame({"B": [1, 2, 3] * 4, "T": 0.0}, cohort.obs_names)
    found = ucb.tl.compare_fractions(cohort, "mine", groupby="arm")
    assert found.loc["B", ["test", "n", "median_c"]].tolist() == ["Kruskal-Wallis", 11, 3]
    assert found.loc["B", "p_adjusted"] == pytest.approx(np.exp(-10 / 2))
    assert np.isnan(found.loc["T", "p_value"])
    with pytest.raises(InputError, match=r"neither a file nor.*'mine'"):
        ucb.tl.compare_fractions(cohort)
