"""`discover` on planted truth, and everything by which it could flatter."""

import zipfile
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import uc_bridge as ucb
from tests.models.test_no_leaks import shuffled
from tests.report.pages import unexplained_columns
from tests.saved.cohorts import simulated, z_scored
from uc_bridge import cli
from uc_bridge.cohort import Info, info, set_info
from uc_bridge.models import SignatureSearch
from uc_bridge.report.clinical import comparison_flows

QUICK = {"repeats": 1, "folds": 3, "jobs": 1, "progress": False}
TRUE = [f"G{number:04d}" for number in range(10)]


def planted(patients=120, genes=200, *, effect=1.5, true=3, seed=0, name="planted"):
    """The first `true` genes raise the odds of response, and lower the hazard, by turns."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(patients, genes))
    benefit = z[:, :true] @ np.resize([effect, -effect], true)
    death, last_seen = rng.exponential(12 * np.exp(benefit / 2)), rng.uniform(10, 40, patients)
    obs = pd.DataFrame(
        {
            "responder": pd.array(rng.random(patients) < expit(benefit - 1), dtype="boolean"),
            "os_months": np.minimum(death, last_seen),
            "os_event": (death <= last_seen).astype(float),
            "tmb": rng.lognormal(2, 0.7, patients),
        },
        index=[f"{name}{seed}-case{number:03d}" for number in range(patients)],
    )
    levels = np.random.default_rng(genes).uniform([[5], [0.4]], [[10], [1.5]], (2, genes))
    var = pd.DataFrame(index=[f"G{number:04d}" for number in range(genes)])
    cohort = AnnData(levels[0] + levels[1] * z, obs=obs, var=var)
    set_info(cohort, Info(name, "log2", "log2", field_units={"tmb": "per-mb"}))
    return cohort


@cache
def found():
    return ucb.discover(planted(), **QUICK)


def held_out(result, cohort=None):
    rows = result.comparison.predictions.query("method == 'discovered'")
    rows = (
        rows[rows["protocol"] != "external"] if cohort is None else rows.query("cohort == @cohort")
    )
    return rows.set_index("sample")


def test_most_of_ten_genes_are_recovered_among_2000():
    chosen = [
        SignatureSearch().fit(planted(200, 2000, effect=1, true=10, seed=s)) for s in range(4)
    ]
    assert np.mean([each.importances().index.isin(TRUE).sum() for each in chosen]) > 5


def test_the_answer_gives_the_honest_figure_and_the_flattering_one_once():
    result, cohort = found(), planted()
    assert result.found
    assert np.sign(result.signature[TRUE[:3]]).tolist() == [1, -1, 1]
    assert (result.genes.loc[TRUE[:3], "share_of_fits"] == 1).all()
    scores = ucb.predict(cohort, result.model)["score"]
    assert result.flattering == pytest.approx(roc_auc_score(cohort.obs["responder"], scores))
    folds = held_out(result).groupby("fold")
    honest = np.mean([roc_auc_score(rows["outcome"], rows["score"]) for _, rows in folds])
    text = str(result)
    assert f"cross-validated ROC-AUC is {honest:.2f}" in text
    assert text.count(f"{result.flattering:.2f}") == text.count("too optimistic to report") == 1
    control = next(spec for spec in result.comparison.specs if spec.name == "random-genes")
    assert control.estimator.n_genes == len(result.signature)
    assert set(result.comparison.ranking["family_size"]) == {1}


def test_it_is_the_method_that_train_saves():
    trained = ucb.train(planted(), "discover", repeats=0)
    assert trained.method.importances().to_dict() == found().signature.to_dict()
    assert trained.threshold == found().model.threshold
    # It knows its cohort as a whole, and a new fit of it does not inherit that.
    assert trained.patient_values is None
    assert "digests" in found().model.patient_values
    assert ucb.models.is_origin(planted(), trained.derived_from)
    refitted = ucb.train(planted(seed=1), trained, repeats=0)
    assert not ucb.models.is_origin(planted(), refitted.derived_from)


def test_where_nothing_is_found_it_says_so_first():
    result = ucb.discover(planted(80, effect=0), **QUICK)
    assert not result.found
    assert str(result).startswith("Nothing was found.")
    assert result.flattering > result.model.performance["estimate"].iloc[0] + 0.1


@pytest.mark.parametrize("most", [1, 2])
def test_the_number_of_genes_is_limited_even_among_copies(most):
    cohort = planted()
    cohort.X[:, 10:14] = cohort.X[:, [0]]
    assert 1 <= len(SignatureSearch(most).fit(cohort).importances()) <= most


def test_the_signature_does_not_see_held_out_outcomes_or_genes():
    cohort = planted()
    cohort.obs["site"] = np.resize(["a", "a", "b"], cohort.n_obs)
    aside = cohort.obs_names[cohort.obs["site"] == "b"]
    changed = shuffled(cohort, aside, 0)
    changed.X[cohort.obs["site"] == "b", 50:] *= 1.2
    first, second = (ucb.discover(c, holdout="site=b", **QUICK) for c in (cohort, changed))
    assert first.signature.equals(second.signature)
    assert first.model.formula.coefficients.equals(second.model.formula.coefficients)
    assert held_out(first)["score"].equals(held_out(second)["score"])


@pytest.mark.parametrize("endpoint", ["response", "os"])
def test_the_files_remember_their_patients_and_rank_as_the_model_does(endpoint, tmp_path):
    cohort, other = planted(), planted(60, seed=1, name="other")
    result = ucb.discover(cohort, endpoint=endpoint, output=tmp_path, **QUICK)
    assert unexplained_columns(tmp_path / "report.html") == []
    with zipfile.ZipFile(tmp_path / "model.ucb") as archive:
        written = b"".join(map(archive.read, archive.namelist()))
    for name in ("signature.csv", "report.html"):
        written += (tmp_path / name).read_bytes()
    assert not any(sample.encode() in written for sample in cohort.obs_names)

    renamed = cohort[::-1].copy()
    renamed.obs_names = [f"x{number}" for number in range(cohort.n_obs)]
    set_info(renamed, replace(info(cohort), name="renamed"))
    methods = {
        "file": tmp_path / "signature.csv",
        "series": result.signature,
        "model": tmp_path / "model.ucb",
    }
    there = ucb.compare(renamed, methods, endpoint=endpoint, validate=other, **QUICK)
    assert set(there.ranking["cohort"]) == {"other"}
    assert set(there.ranking["method"]) == set(methods)
    # On the training patients' scale, the three are one ranking.
    scores = there.predictions.query("cohort == 'other'").pivot(
        index="sample", columns="method", values="score"
    )
    assert (scores.rank().nunique(axis=1) == 1).all()
    assert (there.ranking["verdict"] == "better").all()
    # Scaled within a cohort, the file ranks as the model does with that cohort as its reference.
    alone = ucb.compare(other, [tmp_path / "signature.csv"], endpoint=endpoint, **QUICK)
    scaled = ucb.predict(other, result.model, reference=other).set_index("sample")["score"]
    assert alone.predictions.set_index("sample")["score"].corr(scaled, method="spearman") > 1 - 1e-9


def test_validation_tests_the_written_signature_on_shared_genes_and_other_patients():
    cohort, new = planted(), planted(60, seed=1, name="other")
    twice = cohort[:15].copy()
    twice.obs_names = [f"again{number}" for number in range(15)]
    other = AnnData(np.vstack([new.X, twice.X]), obs=pd.concat([new.obs, twice.obs]), var=new.var)
    other = other[:, 1:150].copy()
    set_info(other, info(new))
    result = ucb.discover(cohort, validate=other, **QUICK)
    assert set(result.genes.index) <= set(other.var_names)
    assert result.model.training["patients"] == 105
    assert "15 patients of 'planted' are, or may be, also in 'other'" in str(result)
    assert [step.n for step in comparison_flows(result.comparison)[0].steps()][:2] == [120, 105]
    assert "this held in 'other'" in str(result)
    without = SignatureSearch().fit(cohort[15:, 1:150].copy()).importances()
    assert result.signature.to_dict() == pytest.approx(without.to_dict())
    predicted = ucb.predict(other, result.model).set_index("sample")
    tested = held_out(result, "other").loc[predicted.index]
    np.testing.assert_allclose(tested["score"], predicted["score"])
    assert tested["call"].astype(bool).tolist() == predicted["call"].tolist()


def test_a_validation_cohort_on_another_scale_is_scored_as_its_own_reference():
    other = z_scored(simulated(40, seed=1))
    result = ucb.discover(simulated(), validate=other, **QUICK)
    predicted = ucb.predict(other, result.model, reference=other).set_index("sample")["score"]
    np.testing.assert_allclose(held_out(result, "simulated-1")["score"], predicted.sort_index())
    assert result.resemblance["correlation"].abs().is_monotonic_decreasing
    closest = result.resemblance.iloc[0]
    theirs = ucb.tl.score_signatures(simulated().copy(), closest["signature"]).iloc[:, 0]
    ours = pd.Series(result.model.method.score_samples(simulated()), theirs.index)
    assert closest["correlation"] == pytest.approx(ours.corr(theirs, method="spearman"))


def test_genes_that_only_stand_in_for_the_baseline_do_not_add_to_it():
    cohort = planted(150, effect=2.5, true=1)
    noise = np.random.default_rng(1).normal(0, 0.05, cohort.n_obs)
    cohort.obs["tmb"] = np.exp2(cohort.X[:, 0] + noise) / 20
    cohort.obs.loc[cohort.obs_names[::4], "tmb"] = np.nan
    assert TRUE[0] in SignatureSearch().fit(cohort).importances()
    result = ucb.discover(cohort, baseline="tmb", **QUICK)
    assert TRUE[0] not in result.signature
    assert not result.found
    assert (
        "no clear evidence that the genes chosen in 'planted' add to TMB"
        in str(result).splitlines()[0]
    )
    assert not result.model.inputs.fields


def test_candidates_limit_the_search_and_may_not_come_from_these_patients():
    cohort = planted(effect=0)
    table = ucb.tl.differential(cohort, "responder", method="welch").nsmallest(15, "p_value")
    with pytest.raises(ucb.InputError, match="were chosen on patients of 'planted'"):
        ucb.discover(cohort, candidates=table, **QUICK)
    result = ucb.discover(cohort, candidates=list(table.index), **QUICK)
    assert set(result.genes.index) <= set(table.index)
    assert "look as if they were picked in 'planted'" in str(result)
    # Found elsewhere, they are allowed, and the signature remembers that cohort too.
    elsewhere = ucb.discover(planted(seed=1, name="other"), candidates=table, **QUICK)
    assert ucb.models.is_origin(cohort, elsewhere.signature.attrs["derived_from"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_genes": 0}, "whole number"),
        ({"candidates": ["CXCL9", "G0001"]}, "has 1 of the 2 candidate genes"),
        ({"baseline": "responder"}, "cannot be in the baseline"),
        ({"subset": "tmb>22"}, "takes more patients"),
        ({"endpoint": "pfs"}, "has no pfs outcome"),
        ({"validate": simulated()}, "has 0 of the genes"),
        ({"validate": planted()}, "validates nothing"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(ucb.InputError, match=message):
        ucb.discover(planted(), **options, **QUICK)


def test_the_command_refuses_a_folder_of_other_results_before_it_fits(tmp_path, capsys):
    ucb.io.write_cohort(planted(), tmp_path / "trial.h5ad")
    (tmp_path / "found").mkdir()
    (tmp_path / "found" / "signature.csv").write_text("mine")
    with pytest.raises(SystemExit):
        cli.main(["discover", str(tmp_path / "trial.h5ad"), "-o", str(tmp_path / "found")])
    assert "--overwrite" in capsys.readouterr().err
    assert (tmp_path / "found" / "signature.csv").read_text() == "mine"


def test_the_model_is_judged_on_its_hold_out_and_beside_rivals():
    cohort = planted()
    cohort.obs["site"] = np.resize(["A", "A", "B"], cohort.n_obs)
    result = ucb.discover(cohort, holdout="site=B", **QUICK)
    _, in_hold_out, _, in_search, *_ = result.summary().split("\n\n")
    assert in_hold_out.startswith("In planted (site=B)")
    assert "TMB reaches" in in_hold_out
    assert in_search.startswith("In planted (not site=B), TMB reaches")
    for site, was_used in (("A", True), ("B", False)):
        again = ucb.compare(cohort, {"model": result.model}, subset=f"site={site}", **QUICK)
        assert again.headline["derived_here"].item() == was_used
