import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import uc_bridge as ucb
from tests.saved.cohorts import recorded
from uc_bridge.evaluate.evaluation import ENRICHMENT_COLUMNS, enrich_features
from uc_bridge.models import ImmuneRisk, LogitDA, MethodSpec, SignatureRidge
from uc_bridge.models.custom import UserEstimator
from uc_bridge.models.features import usable_genes
from uc_bridge.models.gsp import Gsp
from uc_bridge.report.background import enrichment
from uc_bridge.report.page import Answer, Picture, write_page


@pytest.fixture(scope="module")
def cohort():
    return ucb.datasets.simulate(40, 400)


@pytest.fixture(scope="module")
def cycle(cohort):
    return cohort.var_names[cohort.var["programme"] == "cell_cycle"].tolist()


def features(**genes_and_share):
    rows = [
        (method.replace("_", "-"), gene, share, 1.0)
        for method, (genes, share) in genes_and_share.items()
        for gene in genes
    ]
    return pd.DataFrame(rows, columns=["method", "feature", "share_of_fits", "mean_weight"])


def test_only_methods_that_select_are_tested_and_reported(cohort, cycle, tmp_path):
    table = features(
        logitda=([*cycle, "tmb"], 0.6),
        mine=(cycle[:6], 1.0),
        lasso=(cycle, 0.4),
        ridge=(cohort.var_names, 1.0),
        random_genes=(cycle, 1.0),
        tge8=(cycle, 1.0),
    )
    found = enrich_features(table, cohort)
    assert found.table.groupby("method")["selected"].first().to_dict() == {"logitda": 30, "mine": 6}
    assert "cell cycle" in found.table["gene_set"][0]
    assert found.reason == "lasso chose fewer than 3 genes in half of its fits."
    direct = ucb.tl.over_representation(cycle[:6], background=usable_genes(cohort))
    own = found.table.query("method == 'mine'").drop(columns="method").reset_index(drop=True)
    pd.testing.assert_frame_equal(own, direct.query("overlap > 0").reset_index(drop=True))

    section = enrichment(*found)
    assert [b.name for b in section.blocks if isinstance(b, Picture)] == ["Enrichment logitda"]
    write_page(tmp_path, "Report", [section], answer=Answer(["An answer."]))
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert found.table["gene_set"][0] in page
    assert found.reason in page


def test_a_method_with_its_own_candidates_has_them_as_background(cohort, cycle):
    candidates = sorted({*cycle, *usable_genes(cohort)[:50]})
    spec = MethodSpec.of("risk", ImmuneRisk(immune_genes=candidates), "")
    found = enrich_features(features(risk=(cycle[:5], 1)), cohort, {"c": cycle}, specs=[spec])
    assert found.table["background"].tolist() == [len(candidates)]


@pytest.mark.parametrize(
    ("estimator", "count"),
    [
        (Gsp(quantile=False, approved_only=False), 100),
        (SignatureRidge(selected=LogitDA()), 180),
        (UserEstimator(LogisticRegression()), 300),
    ],
)
def test_the_background_is_what_each_method_can_choose(cohort, estimator, count):
    # A hundred genes each: variable, steady, barely expressed, and without reads.
    swing = np.outer(np.resize([-1, 1], 40), np.repeat([2, 0.1, 0.1, 0], 100))
    made = recorded(cohort, np.repeat([5, 5, 0.5, 0], 100) + swing, panel=False)
    made.var_names = [f"LOC{n}" if 180 <= n < 200 else f"SIM{n}" for n in range(400)]
    genes, spec = made.var_names, MethodSpec.of("mine", estimator, "")
    found = enrich_features(features(mine=(genes[:5], 1)), made, {"a": genes[:20]}, specs=[spec])
    assert found.table["background"].tolist() == [count]


def test_without_go_or_a_selection_the_table_is_empty(cohort, cycle, monkeypatch):
    assert enrichment(*enrich_features(features(), cohort)).blocks == []
    monkeypatch.setattr("uc_bridge.r.installation.installed_version", lambda package: None)
    table, reason = enrich_features(features(logitda=(cycle, 1.0)), cohort)
    assert (table.columns.tolist(), len(table)) == (ENRICHMENT_COLUMNS, 0)
    assert "uc-bridge setup-r org.Hs.eg.db GO.db" in reason


def test_logitda_picks_cell_cycle_genes_in_imvigor210(shared):
    folder = shared / "data/imvigor210"
    cohort = ucb.io.read_cohort(
        folder / "panel_z.tsv.gz", clinical=folder / "clinical.csv", unit="zscore"
    )
    result = ucb.compare(cohort, ["logitda"], repeats=1, jobs=1)
    best = enrich_features(result.features, result.cohort).table.iloc[0]
    assert best["p_adjusted"] < 1e-3
    assert any(word in best["gene_set"] for word in ("cell cycle", "division", "chromosome"))
