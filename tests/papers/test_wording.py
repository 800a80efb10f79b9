"""What is said of a paper is fair to it, and can be understood."""

import math
import re

import pandas as pd
import pytest

import uc_bridge as ucb
from tests.docs.pages import ROOT
from uc_bridge.genes.signatures import signatures
from uc_bridge.papers import report
from uc_bridge.papers.catalogue import analyses, papers
from uc_bridge.papers.recipe import BaseRecipe, Sheet, directional_p
from uc_bridge.papers.verdicts import claim_row


def claim_of(paper, analysis, id):
    (step,) = (step for step in analyses(paper) if step.id == analysis)
    return next(claim for claim in step.claims if claim.id == id)


def judged(paper, analysis, id, value, **options):
    """The claim as a table of one row, as if it had run on the paper's input."""
    claim, sheet = claim_of(paper, analysis, id), Sheet({})
    sheet.claim(id, value, **options)
    recipe = BaseRecipe(papers()[paper], {}, quick=False, seed=0, jobs=1)
    recipe.departures = recipe.remaining_leaks = lambda _: iter(())
    row = claim_row(claim, sheet, recipe)
    return pd.DataFrame([row], columns=[*report.COLUMNS, "remarks"])


@pytest.mark.parametrize(
    ("interval", "other_input", "verdict"),
    [
        ((1.81, 0.99, 3.31), "", "Too uncertain to tell"),
        ((1.81, 0.99, 3.31), "another split", "Too uncertain to tell (not the paper's exact data)"),
        ((1.81, 1.5, 2.2), "", "Differs"),
    ],
)
def test_a_claim_differs_only_if_its_interval_misses_the_papers_value(
    interval, other_input, verdict
):
    options = {"leak_free": (1.5, 1.1, 2.1), "approximate": other_input}
    claims = judged("risk8", "split_survival", "test_hr", interval, **options)
    (printed,) = report.printed_headlines(claims).to_dict("records")
    assert printed["Verdict"] == verdict
    assert printed["Found here"] == "{} ({} to {})".format(*interval)
    assert ("came out differently" in report.what_holds(claims)[1]) == (verdict == "Differs")


@pytest.mark.parametrize(
    ("leak_free", "is_blamed"),
    [((0.227, 0.05, 0.4), False), ((0.15, -0.03, 0.33), False), ((0.05, -0.1, 0.2), True)],
)
def test_the_leak_is_blamed_only_if_the_interval_without_it_misses_too(leak_free, is_blamed):
    claims = judged("omc", "merged_cohorts", "lgbm", (0.299, 0.1, 0.5), leak_free=leak_free)
    assert ("no longer" in report.printed_headlines(claims)["Verdict"].item()) == is_blamed


def test_a_p_value_is_shown_with_the_effect_behind_it():
    effect = "hazard ratio 1.81 (0.99 to 3.31)"
    claims = judged(
        "risk8", "split_survival", "test_p", (0.0515, math.nan, math.nan), effect=effect
    )
    assert report.printed_claims(claims, {})["Found here"].item() == f"p = 0.0515; {effect}"


def test_an_effect_the_other_way_is_not_shown_as_a_p_value():
    p, against = directional_p(0.001, as_claimed=False)
    claims = judged("risk8", "split_survival", "test_p", p, note=against)
    assert (
        report.printed_claims(claims, {})["Found here"].item() == "The effect goes the opposite way"
    )


def test_a_run_on_simulated_values_keeps_no_score():
    claims = judged("omc", "chosen_genes", "k", 29).assign(simulated=True)
    assert report.what_holds(claims)[0].endswith("so it says nothing about the paper.")


@pytest.mark.parametrize("paper", papers())
def test_each_main_claim_is_a_sentence(paper):
    for claim in (claim for step in analyses(paper) for claim in step.claims):
        assert not re.match(r"[PZ] (of|for) ", claim.what)
        if claim.headline:
            assert re.fullmatch(r"[A-Z]\S*( \S+){5,}\.", claim.statement)


@pytest.mark.parametrize(
    ("paper", "method", "citation"),
    [
        ("omc", "omc-cart", "Piyawajanusorn et al. 2025"),
        ("logitda", "logitda", "Langfelder et al. 2025"),
        ("primus", "primus", "Dyugay et al. 2022"),
        ("risk8", "risk8", "Li et al. 2021"),
        ("gsp786", "gsp", "Song et al. 2019"),
    ],
)
def test_each_paper_is_cited_in_full(paper, method, citation):
    assert re.fullmatch(rf"{citation}\. .{{40,}}\. .+ \d+:\d+.*", papers()[paper].reference)
    assert ucb.models.registry.get(method).reference.startswith(citation)


def test_the_t_cell_inflamed_weights_are_credited_to_their_source():
    assert "Cristescu" in signatures()["tcell-inflamed"].reference


@pytest.mark.parametrize(
    ("figure", "must_say"),
    [
        (r"TMB.*0\.73", "234"),
        ("GSE91061", "melanoma"),
        (r"LogitDA.*0\.7[89]", "domain adaptation"),
        ("LogitDA", "PCD4989g"),
        ("eight-gene.*hazard ratio", "2.56"),
    ],
)
def test_the_readme_gives_a_figure_only_with_what_it_needs(figure, must_say):
    findings = (ROOT / "README.md").read_text("utf-8").partition("## What it finds")[2]
    findings = " ".join(findings.partition("\n## ")[0].split())
    assert findings
    assert must_say in findings or not re.search(figure, findings)
