"""What `reproduce` fetches, and why a claim did not run."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

import uc_bridge as ucb
from tests.datasets.test_geo import ANNOTATION, PLATFORM, SERIES, matrix
from tests.papers.running import by_id, offline
from tests.papers.test_primus import ISOTYPES, planted
from uc_bridge.cli import main
from uc_bridge.papers import planning
from uc_bridge.papers.catalogue import IATLAS, analyses, papers

pytestmark = pytest.mark.filterwarnings("ignore:These files hold")
OTHER_COHORTS = {"only": ["other_cohorts"], "progress": False}


@pytest.fixture(autouse=True)
def gse111636(publish):
    """The mirror has this cohort alone, and no real source can be reached."""
    publish(ANNOTATION, PLATFORM)
    response = {"treatment response": ("responder", "progressor", "progressor")}
    address = f"{SERIES}/GSE111nnn/GSE111636/matrix/GSE111636_series_matrix.txt.gz"
    publish(address, matrix("GSE111636", response))


def test_one_command_says_what_it_fetches_and_goes_on_without_what_fails(tmp_path, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["reproduce", "logitda", "--only", "other_cohorts", "-o", str(tmp_path / "out")])
    printed = capsys.readouterr()
    announced, estimate = printed.err.splitlines()[:2]
    assert "GSE111636" in announced
    assert "--no-download" in announced
    assert "IMvigor210" in announced  # Its patients are looked for in the other cohorts.
    assert estimate.startswith("This should take about")
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "could not be fetched" in page
    assert "1 of 7 claims ran" in " ".join(printed.out.split())


def test_a_run_that_lacks_nothing_public_or_is_told_not_to_stays_offline(server):
    cohorts = dict.fromkeys(("imvigor210", "snyder"), ucb.datasets.simulate(30, 20))
    ucb.reproduce("omc", cohorts, only=["patients", "network"])
    ucb.reproduce("omc", {"snyder": cohorts["snyder"]}, only=["patients"], download=False)
    assert server.requests == []
    ucb.reproduce("omc", cohorts, only=["network"], download=True)
    assert "stringdb" in server.requests[0]
    with pytest.raises(ucb.InputError, match="are a download"):
        offline("omc", cohorts, gene_sets=["kegg"])


def test_with_no_cohort_at_all_the_failures_are_the_error():
    with pytest.raises(ucb.UcBridgeError, match=r"(?s)No cohort could be fetched.*TCGA-BLCA.*404"):
        ucb.reproduce("risk8", only=["clusters"])
    with pytest.raises(ucb.InputError, match="was given none"):
        offline("risk8")


@pytest.mark.parametrize(
    ("paper", "only", "given", "roles"),
    [
        ("gsp786", "classifier", [], ["discovery", "yush", "ssh"]),
        ("logitda", "selection", [], ["imvigor210", "clinical"]),
        ("risk8", "patients", ["imvigor210"], ["tcga"]),
    ],
)
def test_only_what_the_chosen_analyses_read_is_fetched(paper, only, given, roles):
    steps = [step for step in analyses(paper) if step.id == only]
    plan = planning.plan_downloads(
        papers()[paper], steps, given, download=None, has_gene_sets=False
    )
    assert list(plan.roles) == roles


@pytest.mark.parametrize(
    ("iatlas", "used", "reason"),
    [
        ("whole", IATLAS, None),
        ("without immunoglobulins", "imvigor210", "controlled-access"),
        ("down", "imvigor210", "public-download"),
    ],
)
def test_primus_takes_iatlas_where_it_has_the_genes(monkeypatch, iatlas, used, reason):
    def fetch(name):
        if name == IATLAS and iatlas == "down":
            raise ucb.UcBridgeError("The server is down.")
        cohort = planted(60)
        if name != IATLAS or iatlas != "whole":
            cohort = cohort[:, ~cohort.var_names.isin(ISOTYPES)].copy()
        cohort.obs["public_cohort"] = "imvigor210"
        ucb.cohort.set_info(cohort, replace(ucb.cohort.info(cohort), name=name))
        return cohort

    monkeypatch.setattr(ucb.datasets, "fetch", fetch)
    result = ucb.reproduce("primus", only=["trial_isotypes"], progress=False)
    assert result.run["inputs"][0]["name"] == used
    claim = by_id(result).loc["trial_isotypes.survival"]
    assert claim["reason"] == reason if reason else "iAtlas's own quantification" in claim["note"]


def test_what_a_second_source_lacks_is_still_public(monkeypatch):
    def fetch(name):
        if name != IATLAS:
            raise ucb.UcBridgeError("The server is down.")
        cohort = ucb.datasets.simulate(40, 20)
        cohort.obs = cohort.obs.drop(columns="pdl1_ic").assign(public_cohort="imvigor210")
        return cohort

    monkeypatch.setattr(ucb.datasets, "fetch", fetch)
    result = ucb.reproduce("logitda", only=["patients"], progress=False)
    assert by_id(result).loc["patients.pdl1", "reason"] == "public-download"
    assert "IMvigor210 (iAtlas) was used in its place" in result.summary()


def test_each_claim_that_did_not_run_has_one_of_three_reasons():
    only = ["other_cohorts", "separation", "selection"]
    result = offline("logitda", {"gse111636": ucb.datasets.simulate(30, 20)}, only=only)
    reasons = by_id(result)["reason"]
    assert reasons.isna().equals(by_id(result)["verdict"] != "not-run")
    assert reasons["other_cohorts.gse176307"] == "public-download"
    # IMvigor210 is missing too, but downloading it would not be enough.
    assert reasons["selection.auc"] == "controlled-access"
    assert reasons["separation.onset"] == "not-published"
    assert "5 need controlled access and 1 needs what the paper does not" in result.summary()


def test_a_laptop_runs_no_more_jobs_than_its_memory_holds(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 10)
    monkeypatch.setattr("os.sysconf", {"SC_PHYS_PAGES": 4e6, "SC_PAGE_SIZE": 4000}.get)
    whole, panel = (SimpleNamespace(n_obs=348, n_vars=genes) for genes in (31_286, 2000))
    assert [planning.jobs_that_fit([each]) for each in (whole, panel)] == [3, 10]


@pytest.mark.parametrize("paper", papers())
def test_every_analysis_has_been_timed(paper):
    entry, steps = papers()[paper], analyses(paper)
    said = planning.time_needed(entry, steps, entry.roles, cut=(), quick=False)
    assert "simulated cohorts of the paper's size" in said
    assert ("hours" in said) or paper not in ("omc", "logitda")
