from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lifelines.utils import concordance_index
from sklearn.metrics import roc_auc_score

import uc_bridge as ucb
from tests.report.pages import unexplained_columns
from tests.rscript import rscript
from uc_bridge import cli
from uc_bridge.api import benchmark as api
from uc_bridge.cli.benchmark import benchmark as command
from uc_bridge.cohort import PUBLIC_COHORT, Outcome, info, set_info
from uc_bridge.datasets.catalogue import find
from uc_bridge.evaluate.chosen_methods import choose
from uc_bridge.evaluate.runs import Unranked
from uc_bridge.models import registry
from uc_bridge.pp.origins import origin_of
from uc_bridge.report.benchmark_answer import Findings, leaderboard
from uc_bridge.stats.metrics import concordance_values

WEIGHTS = {"CXCL9": 1.2, "IFNG": 0.5, "TGFB1": -0.8}
ALL = "across cancer types"
CLINSETS = "raw.githubusercontent.com/bhklab/ClinSets/b26e9c2824de95c9b1988bb9b13e421cff556f71"


def trial(name, cancer, n, seed, effect=2):
    cohort = ucb.datasets.simulate(n, 150, effect=effect, seed=seed)
    cohort.obs["cancer"] = cancer
    set_info(cohort, replace(info(cohort), name=name))
    return cohort


@pytest.fixture(scope="module")
def trials():
    sizes = {"skin": ("melanoma", 70), "a": ("urothelial", 90), "b": ("urothelial", 60)}
    return [trial(name, *facts, seed) for seed, (name, facts) in enumerate(sizes.items())]


@pytest.fixture(scope="module")
def result(trials):
    return ucb.benchmark({"mine": WEIGHTS}, also=trials, cohorts=[])


@pytest.fixture
def quick(monkeypatch):
    """A benchmark with two rivals."""
    monkeypatch.setattr(api, "collection_specs", lambda: list(map(registry.get, ["cyt", "tge8"])))
    return lambda signatures, also, **more: ucb.benchmark(signatures, also=also, cohorts=[], **more)


def pooled(result, method="mine", cancer=ALL, endpoint="response"):
    rows = result.pooled.query("method == @method and cancer == @cancer and endpoint == @endpoint")
    return rows.set_index("metric")


def score(cohort):
    x = np.log2(cohort.to_df("tpm")[list(WEIGHTS)] + 1)
    return (x - x.mean()) / x.std() @ pd.Series(WEIGHTS)


def test_each_cohorts_figures_are_those_of_other_libraries(result, trials):
    rows = result.headline.query("method == 'mine'").set_index(["cohort", "endpoint"])["estimate"]
    for cohort in trials:
        obs, name = cohort.obs.assign(score=score(cohort)), info(cohort).name
        judged = obs.dropna(subset="responder")
        auc = roc_auc_score(judged["responder"].astype(bool), judged["score"])
        assert rows[name, "response"] == pytest.approx(auc)
        c_index = concordance_index(obs["os_months"], obs["score"], obs["os_event"].astype(bool))
        assert rows[name, "os"] == pytest.approx(c_index)


def test_pooled_figures_are_those_of_proc_and_metafor(result, trials):
    parts = [
        c.obs[["responder", "tmb"]].astype(float).assign(x=score(c), k=k)
        for k, c in enumerate(trials)
    ]
    code = """
        one <- function(d) {
          both <- d[!is.na(d$tmb), ]
          auc <- function(d, x) as.numeric(pROC::roc(d$responder, d[[x]], direction = "<")$auc)
          weight <- function(y) sum(y) * sum(1 - y) / length(y)
          c(auc = auc(d, "x"), w = weight(d$responder),
            gap = auc(both, "x") - auc(both, "tmb"), w_gap = weight(both$responder))
        }
        k <- as.data.frame(t(sapply(split(d, d$k), one)))
        mean_of <- function(x, w) metafor::rma(x, rep(1, length(x)), weights = w, method = "FE")$b
        fit <- metafor::rma(p$effect, p$variance, method = "PM", test = "adhoc")
        list(found = c(mean_of(k$auc, k$w), mean_of(k$gap, k$w_gap), mean_of(k$auc[-1], k$w[-1]),
                       plogis(c(fit$b, fit$ci.lb, fit$ci.ub))))
    """
    own = result.pooled_from.query("method == 'mine' and metric == 'roc_auc' and cancer == @ALL")
    patients = pd.concat(parts).dropna(subset="responder")
    expected = rscript(code, d=patients, p=own[["effect", "variance"]])["found"].iloc[:, 0]
    every = pooled(result)
    found = [
        *every.loc[["roc_auc", "roc_auc_minus_tmb"], "estimate"],
        pooled(result, cancer="urothelial").at["roc_auc", "estimate"],
        *every.loc["roc_auc", ["random_estimate", "random_low", "random_high"]],
    ]
    assert found == pytest.approx(expected.tolist(), abs=1e-4)


def test_a_formula_is_pooled_exactly_as_compare_pools_it(trials, quick):
    options = {"baseline": "tmb", "repeats": 1, "folds": 2, "jobs": 1}
    about = {"mine": {"unit": "log2-tpm"}}
    found = pooled(quick({"mine": WEIGHTS}, trials[1:], about=about), cancer="urothelial")
    methods = {"mine": WEIGHTS, "tmb": "tmb"}
    compared = ucb.compare(trials[1], methods, validate=trials[2], about=about, **options)
    expected = compared.pooled.query("method == 'mine'").set_index("metric")
    assert list(found.index) == ["roc_auc", "roc_auc_minus_tmb", "odds_ratio_per_sd", "added_value"]
    columns = ["estimate", "low", "high", "n", "p_value", "verdict"]
    pd.testing.assert_frame_equal(found[columns], expected[columns], check_dtype=False)


def test_urothelial_cancer_comes_first_and_all_cancers_last(result):
    assert result.pooled["cancer"].unique().tolist() == ["urothelial", "melanoma", ALL]
    assert "cancer and in the pool of all cancers, 'mine' predicts" in result.summary()


def test_the_rank_counts_the_rivals_that_do_better_on_shared_cohorts(result):
    rows = result.headline.query("endpoint == 'response' and reason == ''")
    auc = rows.pivot(index="method", columns="cohort", values="estimate").drop("tmb")
    sizes = result.cohorts.set_index("cohort")
    weight = sizes["responders"] * (1 - sizes["responders"] / sizes["with_response"])
    ranks = result.ranking.query("cancer == @ALL and endpoint == 'response'").set_index("method")
    ahead = {
        method: (((auc.drop("mine") - auc.loc[method]) @ weight.astype(float)) > 1e-12).sum()
        for method in auc.index
    }
    assert ranks.loc["mine", ["rank", "rivals"]].tolist() == [1 + ahead["mine"], len(auc) - 1]
    published = ranks.drop(["mine", "tmb"])
    assert published["rank"].tolist() == list(range(1, len(auc)))
    assert published.index.map(ahead).is_monotonic_increasing
    assert len(auc) > 5
    assert pooled(result).at["roc_auc", "family_size"] == 1


def test_a_signature_that_few_patients_can_judge_is_not_ranked(trials, quick):
    made_it, small = trials[1].copy(), trial("small", "urothelial", 20, 5)
    made_it.obs[PUBLIC_COHORT] = "imvigor210"
    rows = quick(None, [made_it, small]).ranking.query("endpoint == 'os'").set_index("method")
    assert rows["n"].to_dict().items() >= {"cyt": 110, "tge8": 20}.items()
    assert rows["rank"].dropna().to_dict() == {"cyt": 1}


def test_genes_and_correlations_are_those_of_the_plain_values(result, trials):
    skin = trials[0][trials[0].obs["responder"].notna()]
    genes = result.genes.query("cancer == 'melanoma'").set_index("gene")
    for gene, weight in WEIGHTS.items():
        auc = roc_auc_score(skin.obs["responder"].astype(bool), skin.to_df("tpm")[gene])
        assert genes.loc[gene, ["estimate", "weight"]].tolist() == pytest.approx([auc, weight])
    each = [
        score(c).corr(ucb.tl.score_signatures(c.copy(), "cyt")["cyt"], "spearman") for c in trials
    ]
    found = result.correlations.set_index("rival").at["cyt", "correlation"]
    assert found == pytest.approx(np.average(each, weights=[c.n_obs for c in trials]))


def test_a_gene_that_alone_predicts_beats_every_random_one_but_itself(quick):
    cohorts = [trial(f"t{seed}", "lung", 80, seed, effect=0) for seed in (1, 2)]
    rng = np.random.default_rng(0)
    for cohort in cohorts:
        responded = cohort.obs["responder"].fillna(False).to_numpy(bool)
        column = cohort.var_names.get_loc("CXCL9")
        cohort.X[:, column] = 6 + 1.3 * responded + rng.normal(size=cohort.n_obs)
        cohort.layers["tpm"][:, column] = 2 ** cohort.X[:, column] - 1
    found = quick({"planted": ["CXCL9"], "idle": ["TGFB1"]}, cohorts).random_genes
    found = found.query("endpoint == 'response'").set_index("method")
    assert found.at["planted", "p_value"] < 0.03 < found.at["idle", "p_value"]
    assert found.at["planted", "random_mean"] == pytest.approx(0.5, abs=0.06)


def test_many_scores_at_once_have_the_c_index_of_each():
    rng = np.random.default_rng(0)
    scores, time, event = (
        rng.integers(5, size=(40, 6)),
        rng.integers(1, 9, 40),
        rng.integers(2, size=40),
    )
    expected = [concordance_index(time, -column, event) for column in scores.T]
    assert concordance_values(scores.astype(float), Outcome(event, time)) == pytest.approx(expected)


def copy_of(cohort, name, rows=slice(None)):
    copy = cohort[rows].copy()
    copy.obs_names = [f"{name}{number}" for number in range(copy.n_obs)]
    copy.obs = copy.obs.drop(columns="patient", errors="ignore")
    set_info(copy, replace(info(cohort), name=name))
    return copy


def test_no_patient_counts_twice_and_a_copy_of_the_origin_is_the_origin(trials, quick):
    _, a, b = trials
    signatures, about = {"mine": WEIGHTS, "made": ["IFNG"]}, {"made": {"derived_from": "part"}}
    found = quick(signatures, [copy_of(a, "part", slice(40)), a, b], about=about)
    alone = quick(signatures, [a, b])
    columns = ["estimate", "p_value", "n", "cohorts"]
    pd.testing.assert_frame_equal(
        *(pooled(r, cancer="urothelial")[columns] for r in (found, alone))
    )
    assert found.shared_patients.to_numpy().tolist() == [["part", "a", 40]]
    reasons = found.headline.query("endpoint == 'os'").set_index(["method", "cohort"])["reason"]
    assert reasons["mine", "part"] == Unranked.COUNTED
    assert reasons["made"].to_dict() == {"part": Unranked.DERIVED, "a": Unranked.DERIVED, "b": ""}
    assert set(found.pooled_from.query("method == 'made'")["cohort"]) == {"b"}


def test_a_known_trial_counts_once_even_with_too_few_genes_to_match_its_patients(trials, quick):
    whole = trials[1].copy()
    whole.obs[PUBLIC_COHORT] = "imvigor210"
    panel = copy_of(whole[:, list(WEIGHTS)], "panel", slice(50))
    found = quick({"mine": WEIGHTS}, [panel, whole])
    assert pooled(found, cancer="urothelial", endpoint="os").at["c_index", "n"] == whole.n_obs
    # The trial's own signature is not pooled over it.
    assert "tge8" not in set(found.pooled["method"])


def test_a_copy_under_another_name_for_its_cancer_counts_once(trials, quick):
    skin = copy_of(trials[0], "copy")
    skin.obs["cancer"] = "skin"
    found = quick({"mine": WEIGHTS}, [trials[0], skin, trials[2]])
    assert found.shared_patients.to_numpy().tolist() == [["skin", "copy", 70]]
    assert pooled(found, endpoint="os").at["c_index", "n"] == 70 + 60


@pytest.fixture
def public(monkeypatch, trials, quick):
    """A benchmark on two public cohorts, which are simulated."""
    cohorts = {"riaz2017": trials[1].copy(), "hugo2016": trials[2].copy()}
    for name, cohort in cohorts.items():
        cohort.obs[PUBLIC_COHORT] = name
        set_info(cohort, replace(info(cohort), name=name))
    monkeypatch.setattr(api, "load_for_pool", lambda dataset: cohorts[dataset.name])
    return lambda signatures, **more: ucb.benchmark(signatures, cohorts=list(cohorts), **more)


def test_what_was_made_on_part_of_a_public_cohort_is_not_pooled_over_it(trials, public):
    part = copy_of(trials[1], "part", slice(40))
    part.obs[PUBLIC_COHORT] = "riaz2017"
    found = public(
        replace(registry.get("cyt"), name="m", derived_from=origin_of(part, samples=False))
    )
    assert set(found.pooled_from.query("method == 'm'")["cohort"]) == {"hugo2016"}
    assert "The figures assume" not in found.summary()


def test_an_origin_goes_by_any_name_that_fetch_takes_and_a_near_one_is_refused(public):
    def from_(name):
        return public({"mine": WEIGHTS}, about={"mine": {"derived_from": name}})

    assert set(from_("GSE91061").pooled_from.query("method == 'mine'")["cohort"]) == {"hugo2016"}
    for near, meant in {"riaz.h5ad": "riaz2017", "Mariathasan 2018": "imvigor210"}.items():
        with pytest.raises(ucb.InputError, match=f"'derived_from': '{meant}'"):
            from_(near)
    assert "none of these cohorts, so" in from_("our trial").summary()


def test_a_nearly_perfect_figure_is_doubted_and_the_advice_leaves_its_cohort_out(trials, quick):
    home = trials[2].copy()
    responded = home.obs["responder"].fillna(False).to_numpy(float)
    noise = np.random.default_rng(0).normal(size=(home.n_obs, 3))
    home.layers["tpm"][:, home.var_names.get_indexer(list(WEIGHTS))] = 2 ** (
        4 + 1.8 * responded[:, None] + noise
    )
    home.X = np.log2(home.layers["tpm"] + 1)
    about = {"mine": {"derived_from": "b"}}
    doubted, followed = (
        quick({"mine": list(WEIGHTS)}, [trials[1], home], about=a) for a in (None, about)
    )
    assert f"then too high. If it was, give about={about}." in doubted.summary()
    assert "too high" not in followed.summary()


def test_the_answer_says_what_it_assumes_and_no_rank_is_given_twice(result):
    assert "assume that none of these cohorts helped to make 'mine'" in result.summary()
    board = leaderboard(Findings(result), ALL).set_index("Signature")["Rank"]
    assert board.drop("mine (yours)").tolist() == list(range(1, len(board)))
    assert (
        board.index.get_loc("mine (yours)") + 1
        == Findings(result).ranked(ALL).set_index("method").at["mine", "rank"]
    )


def test_each_argument_of_the_command_is_a_signature(monkeypatch, tmp_path):
    def stop(signatures, **_):
        raise ucb.InputError(" | ".join(spec.name for spec in choose(signatures, "response")))

    monkeypatch.setattr(api, "benchmark", stop)
    with pytest.raises(ucb.InputError, match=r"^CXCL9\+IFNG \| TGFB1\+FAP \| cyt \| tmb$"):
        command(tmp_path, ["CXCL9,IFNG", "TGFB1,FAP", "cyt,tmb"])


def test_a_signature_of_resistance_and_missing_genes(trials, quick):
    lacking = trials[2][:, trials[2].var_names != "CXCL9"].copy()
    about = {"bad": {"high_means": "resistance"}}
    found = quick({"good": ["CXCL9"], "bad": ["CXCL9"]}, [trials[1], lacking], about=about)
    for endpoint in ("response", "os"):
        up, down = (pooled(found, name, "urothelial", endpoint) for name in ("good", "bad"))
        assert up["estimate"].iloc[0] == pytest.approx(1 - down["estimate"].iloc[0])
    assert f"b (yours) ({Unranked.GENES})" in found.summary()


def test_a_saved_model_is_tested_everywhere_but_on_its_training_patients(trials, quick):
    model = ucb.train(trials[1], "ridge", repeats=1, jobs=1, progress=False)
    found = quick({"saved": model}, trials[1:])
    assert set(found.pooled_from.query("method == 'saved'")["cohort"]) == {"b"}
    with pytest.raises(ucb.InputError, match="'ridge' must first be trained"):
        quick("ridge", trials)


def test_a_model_that_knows_no_cancer_says_why_it_scores_no_melanoma(trials, quick):
    unstated = trials[1].copy()
    del unstated.obs["cancer"]
    model = ucb.train(unstated, "ridge", repeats=1, jobs=1, progress=False)
    assert "import that cohort with cancer= and train again" in quick(model, trials[0]).summary()
    # An origin that the user adds does not make it forget its own.
    (spec,) = choose({"m": model}, "response", about={"m": {"derived_from": "hugo2016"}})
    assert model.derived_from in spec.derived_from


def test_the_folder_names_no_patient_and_explains_its_columns(result, trials, tmp_path):
    report = result.write(tmp_path)
    assert unexplained_columns(report) == []
    for path in (*tmp_path.rglob("*.tsv"), tmp_path / "run.json", report):
        assert "SIM" not in path.read_text("utf-8").replace("Simulated", "").split("base64")[0]
    assert not list(tmp_path.glob("*.h5ad"))


def test_without_a_signature_the_published_ones_are_ranked(trials, quick, tmp_path):
    found = quick(None, trials[1:], output=tmp_path)
    assert "2 of 2 published signatures clearly predict response" in found.summary()
    assert unexplained_columns(tmp_path / "report.html") == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cancer": "thyroid"}, "Their cancers are: urothelial, melanoma"),
        ({"cohorts": "tcga-blca"}, "no expression of patients on a checkpoint inhibitor"),
        ({"cohorts": []}, "no cohort to test on"),
        ({"cohorts": "hugo2016", "subset": "sex=F"}, "is for your own cohorts"),
    ],
)
def test_a_wrong_request_is_refused_before_any_download(publish, server, options, message):
    with pytest.raises(ucb.InputError, match=message):
        ucb.benchmark(["CXCL9", "IFNG"], **options)
    assert not server.requests


def test_other_treatments_are_pooled_only_on_request_and_a_failure_is_named(monkeypatch, quick):
    def load(dataset):
        if dataset.name not in (seeds := {"gide2019": 1, "vanallen2015": 2}):
            raise ucb.UcBridgeError(f"{dataset.title} is gone.")
        return trial(dataset.name, "melanoma", 50, seeds[dataset.name])

    monkeypatch.setattr(api, "load_for_pool", load)
    usual, every = (
        ucb.benchmark({"mine": WEIGHTS}, cancer="Melanoma", all_treatments=asked)
        for asked in (False, True)
    )
    assert set(usual.pooled_from["cohort"]) == {"gide2019"}
    assert (
        set(usual.metrics["cohort"])
        == set(every.pooled_from["cohort"])
        == {"gide2019", "vanallen2015"}
    )
    cohorts = usual.cohorts.set_index("cohort")
    assert cohorts.at["vanallen2015", "treatment"] == "anti-CTLA-4"
    assert cohorts.at["hugo2016", "failure"] == "Hugo 2016 is gone."
    assert "Hugo 2016" in usual.summary()


def test_the_command_on_real_files_from_an_empty_cache(shared, publish, server, tmp_path, capsys):
    data = shared / "data"
    (server.folder / CLINSETS).parent.mkdir(parents=True)
    (server.folder / CLINSETS).symlink_to(data / "clinsets")
    rose = ucb.io.read_cohort(
        data / "gse176307/log2tpm.tsv",
        clinical=data / "gse176307/clinical.tsv",
        unit="log2-tpm",
        name="rose",
        cancer="urothelial",
    )
    ucb.io.write_cohort(rose, tmp_path / "rose.h5ad")
    (tmp_path / "mine.csv").write_text("gene,weight\nCXCL9,1\n")
    out = tmp_path / "results"
    arguments = ["benchmark", tmp_path / "mine.csv", "--also", tmp_path / "rose.h5ad", "-o", out]
    with pytest.raises(SystemExit, match="0"):
        cli.main(list(map(str, arguments)))
    assert "Gide 2019" in " ".join(capsys.readouterr().out.split())

    cohorts = pd.read_csv(out / "cohorts.tsv", sep="\t", index_col=0).dropna(subset="patients")
    public = {"hwang2020", "jung2019", "miao2018-kidney", "shiuan2021"}
    assert set(cohorts.index) == {"rose", *public}
    assert all(cohorts.at[name, "citation"] == find(name).citation for name in public)
    metrics = pd.read_csv(out / "metrics.tsv", sep="\t").query("method == 'mine'")
    auc = metrics.query("metric == 'roc_auc'").set_index("cohort")["estimate"]
    assert auc["rose"] == pytest.approx(0.67, abs=0.005)
    ranking = pd.read_csv(out / "ranking.tsv", sep="\t").query("method == 'mine'")
    assert ranking["cancer"].unique().tolist() == ["urothelial", "lung", "kidney", ALL]
