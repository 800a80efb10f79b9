"""What holds for every paper."""

import html
import importlib
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import uc_bridge as ucb
from tests.papers.running import offline
from uc_bridge.cli import main
from uc_bridge.papers.catalogue import Claim, analyses, papers
from uc_bridge.papers.verdicts import TOLERANCES, agrees


def test_there_are_five():
    assert set(papers()) == {"omc", "logitda", "primus", "gsp786", "risk8"}


@pytest.mark.parametrize("paper", papers())
def test_every_analysis_has_code_in_the_papers_order(paper):
    recipe = importlib.import_module(f"uc_bridge.papers.{paper}.recipe").Recipe
    steps = analyses(paper)
    with_code = [step.id for step in steps]
    assert [name for name in vars(recipe) if name in with_code] == with_code
    claims = [claim for step in steps for claim in step.claims]
    assert len({claim.label for claim in claims}) == len(claims)
    for claim in claims:
        assert claim.kind in TOLERANCES
        assert set(claim.roles) <= set(papers()[paper].roles)
        assert claim.what.startswith("Hazard ratio") == (claim.kind == "hazard")
        assert ("accuracy" in claim.what.lower()) == (claim.kind == "accuracy")
    assert 3 <= sum(claim.headline for claim in claims) <= 6
    assert all(step.claims or step.all_roles for step in steps)
    assert all(role.source for role in papers()[paper].roles.values())


@pytest.mark.parametrize(
    ("kind", "published", "obtained", "expected"),
    [
        ("auc", 0.77, 0.74, True),
        ("auc", 0.77, 0.739, False),
        ("ratio", 3.36, 3.06, True),
        ("ratio", 3.36, 2.24, False),
        ("ratio", 0.2, -0.2, False),
        ("hazard", 3.36, 3.09, True),
        ("hazard", 0.96, 0.95, True),
        ("hazard", 0.96, 1.0, False),
        ("hazard", 1.0, 0.97, True),
        ("hazard", 0.96, 0.999, False),
        ("hazard", 1.09, 0.95, False),
        ("count", 298, 297, False),
        ("p", "<0.05", 0.049, True),
        ("p", "<0.001", 0.06, False),
        ("p", ">0.05", 0.04, False),
    ],
)
def test_tolerances(kind, published, obtained, expected):
    claim = Claim("id", "what", published, kind, "cohort", "place", [], "clinical")
    assert agrees(claim, obtained) is expected


def command(capsys, *arguments):
    with pytest.raises(SystemExit) as end:
        main(["reproduce", "--no-download", *map(str, arguments)])
    printed = capsys.readouterr()
    return end.value.code, printed.out + printed.err


def test_help_lists_the_roles_and_a_wrong_one_is_refused(capsys, tmp_path):
    shown = command(capsys, "--help")[1]
    assert all(role.what in shown for paper in papers().values() for role in paper.roles.values())
    status, message = command(capsys, "omc", "--cohort", "tcga=a.h5ad", "-o", tmp_path)
    assert status == 1
    assert "roles 'imvigor210', 'snyder'" in message


def test_another_cohort_never_reproduces_or_refutes(capsys, tmp_path):
    ucb.io.write_cohort(ucb.datasets.simulate(60, 50), tmp_path / "c.h5ad")
    first = analyses("omc")[0]
    arguments = ["omc", "--cohort", f"imvigor210={tmp_path / 'c.h5ad'}", "--only", first.id]
    assert command(capsys, *arguments, "-o", tmp_path / "out")[0] == 0
    claims = pd.read_csv(tmp_path / "out" / "claims.tsv", sep="\t")
    assert " ".join(claims).startswith(
        "claim published as_published leak_free low high verdict note"
    )
    assert set(claims["papers_input"].dropna()) == {False}
    assert set(claims["verdict"]) == {"approximate", "not-run"}
    assert claims.query("verdict == 'approximate'")["note"].str.contains("stands in").all()
    assert claims.query("verdict == 'not-run'")["note"].str.contains("--cohort snyder=").any()
    assert "report.html" in json.loads((tmp_path / "out" / "run.json").read_text())["files"]
    assert (
        "holds other results" in command(capsys, *arguments, "--quick", "-o", tmp_path / "out")[1]
    )


def test_the_shuffled_null_moves_outcomes_together_and_leaves_the_rest():
    cohort = ucb.datasets.simulate(40, 20)
    outcomes = ["recist", "responder", "os_months", "os_event"]
    one, two = ucb.shuffled_null(cohort, lambda each: each.obs, shuffles=2, jobs=1)
    assert set(one[outcomes].itertuples(False)) == set(cohort.obs[outcomes].itertuples(False))
    assert one["age"].equals(cohort.obs["age"])
    assert len({tuple(obs["os_months"]) for obs in (one, two, cohort.obs)}) == 3


def trial(samples, name="imvigor210"):
    """68 responders, as in the trial, among however many samples."""
    cohort = ucb.datasets.simulate(samples, 20)
    ucb.cohort.set_info(cohort, replace(ucb.cohort.info(cohort), name=name))
    cohort.obs["public_cohort"] = name
    cohort.obs["responder"] = np.arange(samples) < 68
    cohort.obs["recist"] = np.where(cohort.obs["responder"], "PR", "PD")
    return cohort


@pytest.mark.parametrize(
    ("samples", "verdicts", "said"),
    [
        (348, ["differs", "reproduced"], "3 agree with the paper and 1 differs. 4 of them had"),
        (299, ["approximate"] * 2, "2 agree with the paper and 2 differ. None of them"),
    ],
)
def test_agreement_and_input_are_kept_apart(samples, verdicts, said):
    result = offline("omc", {"imvigor210": trial(samples)}, only=["patients"])
    graded_and_responders = result.claims.iloc[1:3]
    assert graded_and_responders["verdict"].tolist() == verdicts
    assert graded_and_responders["agrees"].tolist() == [False, True]
    assert graded_and_responders["papers_input"].tolist() == [samples == 348] * 2
    assert result.claims.iloc[4:][["agrees", "papers_input"]].isna().all(axis=None)
    assert said in result.summary()


def test_a_shared_remark_is_one_caveat_even_with_a_semicolon_in_it(tmp_path):
    cohort = trial(165, "gse13507")
    cohort.obs["t_stage"] = np.resize(["Ta", "T2"], 165)
    result = offline("gsp786", {"discovery": cohort}, only=["patients"], output=tmp_path)
    (remark,) = set(result.claims.query("verdict == 'approximate'")["note"])
    assert "; " in remark
    page = html.unescape((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert f">{remark}<" in page
    assert page.count(">caveats 1<") == 2


def test_the_data_that_most_claims_wait_for_is_named():
    only = ["patients", "progression"]
    said = offline("gsp786", {"tcga": trial(80)}, only=only, progress=False).run["most_wanted"]
    # Five claims need UROMOL, but some of those need this one too.
    assert said.startswith("Most wanted, by 4 of the 18 claims that did not run: GSE13507")
    assert "uc-bridge fetch GSE13507" in said


def test_only_samples_from_before_treatment_are_taken():
    cohort = trial(100)
    cohort.obs = cohort.obs.iloc[np.arange(100) // 2].set_axis(cohort.obs_names)
    cohort.obs["visit"] = ["On", "Pre"] * 50
    result = offline("omc", {"imvigor210": cohort}, only=["patients"])
    assert result.claims["as_published"].iloc[0] == 50
    assert "50 samples from before treatment" in result.summary()
    cohort.obs["visit"] = ["V1", "V2"] * 50
    with pytest.raises(ucb.InputError, match="none reads as before treatment"):
        offline("omc", {"imvigor210": cohort}, only=["patients"])


@pytest.mark.parametrize(("name", "is_the_papers"), [("GSE176307", True), ("another", False)])
def test_an_imported_cohort_that_cannot_be_recognised_is_known_by_its_name(name, is_the_papers):
    cohort = trial(89, name)
    del cohort.obs["public_cohort"]
    claims = offline("logitda", {"gse176307": cohort}, only=["other_cohorts"]).claims
    assert claims["papers_input"].iloc[0] == is_the_papers


def test_only_a_slow_learner_can_be_cut():
    with pytest.raises(ucb.InputError, match="Choose among xgb"):
        offline("omc", {"imvigor210": trial(80)}, cut=["cart"])
