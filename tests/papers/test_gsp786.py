from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from lifelines.statistics import logrank_test
from scipy import stats

import uc_bridge as ucb
from tests.papers.running import offline
from tests.planted_subtypes import LEVELS, cohort_of, planted
from uc_bridge.papers.catalogue import analyses
from uc_bridge.papers.gsp786.recipe import high_grade_t1, invasive


def run(cohorts, *only, **options):
    """The claims, indexed by analysis and claim, and each analysis's sheet."""
    result = offline("gsp786", cohorts, only=only, quick=True, jobs=1, progress=False, **options)
    ids = [f"{a.id}.{c.id}" for a in analyses("gsp786") if a.id in only for c in a.claims]
    return result.claims.set_axis(ids), {step.id: sheet for step, sheet in result.sheets}


def with_survival(cohort, endpoint):
    """Class 3 lives longest without the event, as the paper finds only under atezolizumab."""
    rng, n = np.random.default_rng(5), cohort.n_obs
    cohort.obs[f"{endpoint}_months"] = rng.exponential(np.where(is_3(cohort), 40, 8))
    cohort.obs[f"{endpoint}_event"] = 1.0 * (rng.random(n) < 0.8)
    return cohort


def is_3(cohort):
    return (cohort.obs["truth"] == "class 3").to_numpy()


def log_rank(cohort, endpoint, rows=slice(None)):
    obs, inside = cohort.obs[rows], is_3(cohort)[rows]
    time, event = obs[f"{endpoint}_months"], obs[f"{endpoint}_event"]
    return logrank_test(time[inside], time[~inside], event[inside], event[~inside]).p_value


@pytest.fixture(scope="module")
def cohorts(tmp_path_factory):
    rng = np.random.default_rng(0)
    treated = with_survival(planted(120, seed=1), "os")
    for name in ("pdl1_tc", "pdl1_ic", "tmb"):
        treated.obs[name] = 1.0 * rng.integers(0, 3, 120)
    early = with_survival(planted(80, seed=2), "pfs")
    early.obs["t_stage"] = rng.choice(["Ta", "T1", "T2-4"], 80)
    sequenced = planted(60, seed=3)
    rows = [(sample, "TTN") for sample in sequenced.obs_names]
    rows += [(sample, "TP53") for sample in sequenced.obs_names[is_3(sequenced)][:9]]
    rows += [(s, "FGFR3") for s in sequenced.obs.query("truth == 'class 2'").index]
    rows += [(sample, gene) for sample in sequenced.obs_names[::5] for gene in ("RB1", "BRCA1")]
    calls = pd.DataFrame(rows, columns=["Tumor_Sample_Barcode", "Hugo_Symbol"])
    maf = tmp_path_factory.mktemp("gsp786") / "calls.maf"
    calls.assign(Variant_Classification="Missense_Mutation").to_csv(maf, sep="\t", index=False)
    ucb.io.add_mutations(sequenced, maf)
    return {"discovery": planted(), "imvigor210": treated, "uromol": early, "tcga": sequenced}


@pytest.fixture(scope="module")
def with_class_3(cohorts, tmp_path_factory):
    sets = tmp_path_factory.mktemp("gsp786") / "sets.gmt"
    genes = [*cohorts["discovery"].var_names[12:24], "ZNF700", "ZNF701", "ZNF702"]
    sets.write_text("\t".join(["TGF_BETA_SIGNALING", "", *genes]) + "\n")
    only = ("progression", "mutations", "response", "tgf_beta", "logistic")
    return run(cohorts, *only, gene_sets=[sets])


def test_response_and_survival_are_those_of_the_planted_class(cohorts, with_class_3):
    treated, value = cohorts["imvigor210"], with_class_3[0]["as_published"]
    fisher = stats.fisher_exact(pd.crosstab(is_3(treated), treated.obs["responder"]))
    assert value["response.fisher"] == pytest.approx(fisher.pvalue, abs=0, rel=1e-6)
    assert value["response.survival"] == pytest.approx(log_rank(treated, "os"), abs=0, rel=1e-6)
    assert with_class_3[1]["tgf_beta"].tables["TGF-beta sets"]["nes"].item() < 0


def test_table_1_is_the_logistic_fit(cohorts, with_class_3):
    obs = cohorts["imvigor210"].obs
    terms = [obs["pdl1_tc"], obs["pdl1_ic"], np.log10(obs["tmb"] + 1), obs["truth"] == "class 3"]
    x = sm.add_constant(np.column_stack(terms).astype(float))
    fit = sm.GLM(obs["responder"].to_numpy(float), x, sm.families.Binomial()).fit()
    for name, expected in (("coefficient", fit.params), ("se", fit.bse)):
        ids = [f"logistic.{term}_{name}" for term in ("tc", "ic", "tmb", "subtype")]
        assert with_class_3[0].loc[ids, "as_published"].tolist() == pytest.approx(
            expected[1:], 1e-4
        )


def test_mutations_are_counted_within_the_planted_classes(with_class_3):
    value = with_class_3[0]["as_published"]
    assert (value["mutations.tp53_3"], value["mutations.tp53_4"]) == (9 / 15, 0)
    pooled = stats.chi2_contingency([[15, 15], [0, 30]], correction=False)
    assert value["mutations.fgfr3"] == pytest.approx(pooled.pvalue)


def test_a_clear_effect_the_other_way_does_not_agree(cohorts, with_class_3):
    early, claim = cohorts["uromol"], with_class_3[0].loc["progression.uromol"]
    p = log_rank(early, "pfs", (early.obs["t_stage"] != "T2-4").to_numpy())
    assert p < 0.05
    assert 1 - claim["as_published"] == pytest.approx(p / 2, rel=1e-4)
    assert not claim["agrees"]


def test_survival_by_class_agrees_only_if_class_1_lives_longest():
    discovery = with_survival(planted(), "dss")
    other = run({"discovery": discovery}, "survival")[0].loc["survival.cnuh"]
    assert other["as_published"] == 1
    assert "class 3 lives longest" in other["note"]
    discovery.obs["dss_months"] *= np.where(discovery.obs["truth"] == "class 1", 50, 1)
    assert run({"discovery": discovery}, "survival")[0].loc["survival.cnuh", "as_published"] < 0.05


def test_no_claim_is_read_off_another_class(cohorts):
    # A fourth cluster that is high in cell cycle, like class 3, but high in TGF-beta too.
    levels = LEVELS | {"class 3": {"cell cycle": 1, "TGF-beta": 1}}
    discovery = with_survival(planted(levels=levels), "dss")
    given = {"discovery": discovery, "imvigor210": cohorts["imvigor210"]}
    claims, _ = run(given, "classes", "survival", "response", "logistic")
    lacking = claims.filter(regex=r"^response|^logistic|(size|share)_3|survival.cnuh", axis=0)
    assert len(lacking) == 21
    assert set(lacking["reason"]) == {"public-download"}  # The discovery cohort is a stand-in.
    assert lacking["note"].str.contains("no class matches the paper's class 3").all()
    assert claims.loc["classes.size_4", "as_published"] == 20


@pytest.mark.parametrize("role", ["discovery", "validation"])
def test_gse13507_is_counted_in_either_role(shared, role):
    folder = shared / "data" / "gse13507"
    clinical = pd.read_csv(folder / "clinical.tsv", sep="\t", index_col="sample")
    x = pd.DataFrame(0.0, clinical.index, ["FGFR3"])
    cohort = cohort_of(x, **clinical[["invasiveness", "tnm", "grade"]])
    claims, _ = run({"discovery": planted(), role: cohort}, "patients")
    value = claims["as_published"]
    assert value["patients.cnuh_mibc"] == (clinical["invasiveness"] == "MIBC").sum()
    assert value["patients.t1_high"] == sum(clinical.tnm.str[:2] + clinical.grade == "T1high")
    assert claims.loc["patients.cnuh", "verdict"] == "reproduced"
    assert claims.loc["patients.cnuh_mibc", "verdict"] == "approximate"
    assert "'yush': 'FILE'" in claims.loc["patients.yush_mibc", "note"]


def test_a_tumour_of_unknown_stage_is_in_neither_group():
    x = pd.DataFrame(0.0, list("abcdef"), ["FGFR3"])
    stages = ["pTa", "T1N0M0", "T2b", "TX", None, "Tis"]
    cohort = cohort_of(x, stage=[1.0] * 6, tumor_stage=stages, grade=["High Grade"] * 6)
    assert invasive(cohort).to_dict() == {"a": False, "b": False, "c": True, "f": False}
    assert high_grade_t1(cohort).tolist() == ["b"]
    with pytest.raises(ucb.InputError, match="T stages"):
        invasive(cohort_of(x, stage=[1.0] * 6))


def test_a_gene_that_is_only_lowered_heads_no_block_of_the_heat_map():
    found = ucb.tl.train_subtypes(planted(40), permutations=5, n_thresholds=3, folds=2)
    shrunken = np.zeros_like(found.pam.shrunken)
    shrunken[0, 3], shrunken[1, 2] = -1, 1
    classifier = replace(found.classifier, pam=replace(found.pam, shrunken=shrunken))
    blocks = replace(found, classifier=classifier).top_genes()
    assert blocks == {"class 1": [], "class 2": [], "class 3": [found.genes[1]], "class 4": []}
