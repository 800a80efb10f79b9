"""All five papers from an empty cache, on small stand-ins for every source."""

import subprocess
import sys

import pandas as pd
import pytest

from tests.docs.pages import ROOT
from uc_bridge.papers.catalogue import analyses, papers


@pytest.fixture(scope="module")
def rehearsed(shared, tmp_path_factory):
    out = tmp_path_factory.mktemp("rehearsal")
    command = ["-m", "benchmarks.rehearsal", shared / "data", out, "--small", "--no-report"]
    done = subprocess.run(
        [sys.executable, *command], cwd=ROOT, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert "could not be fetched" not in done.stderr
    return {paper: pd.read_csv(out / f"{paper}.tsv", sep="\t") for paper in papers()}


def test_every_claim_gets_a_value_unless_no_data_could_give_one(rehearsed):
    for paper, found in rehearsed.items():
        claims = [claim for step in analyses(paper) for claim in step.claims]
        not_run = found.loc[found["as_published"].isna(), ["claim", "reason"]].to_numpy().tolist()
        assert not_run == [[claim.label, "not-published"] for claim in claims if claim.missing]


def test_every_estimate_of_prediction_has_its_intervals(rehearsed):
    for paper, found in rehearsed.items():
        claims = [claim for step in analyses(paper) for claim in step.claims]
        is_estimate = [
            c.kind in ("auc", "accuracy", "hazard") or (c.predictive and c.kind == "share")
            for c in claims
        ]
        rows = found[is_estimate].dropna(subset="as_published")
        assert rows.loc[rows[["as_published_low", "low"]].isna().any(axis=1), "claim"].empty


def test_the_planted_findings_come_back(rehearsed):
    value = pd.concat(rehearsed).droplevel(1).set_index(["analysis", "id"], append=True)
    assert value.loc[("gsp786", "classifier", "matched"), "as_published"] == 4
    assert value.loc[("logitda", "signatures_tested", "ours_auc"), "as_published"] > 0.9
    assert value.loc[("risk8", "treated_survival", "risk_hr"), "as_published_low"] > 1
    assert value.loc[("omc", "independence", "patients"), "as_published"] > 0
    assert rehearsed["primus"]["variant"].isna().all()
