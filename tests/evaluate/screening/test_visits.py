import numpy as np
import pandas as pd
import pytest

import uc_bridge as ucb
from uc_bridge.cohort import OUTCOME_FIELDS
from uc_bridge.errors import InputError
from uc_bridge.evaluate.screening import one_visit
from uc_bridge.pp.visits import SHOWS_RESPONSE
from uc_bridge.saved.scoring import predicted

QUICK = {"repeats": 1, "jobs": 1, "progress": False}


def paired(first="Pre", second="On", column="visit", pairs=30, seed=0):
    """60 samples, of which the first 2 x `pairs` are two each of one patient."""
    cohort = ucb.datasets.simulate(60, 40, seed=seed)
    rows = np.arange(60)
    owner = np.where(rows < 2 * pairs, rows // 2 * 2, rows)
    for name in cohort.obs.columns.intersection(["patient", *OUTCOME_FIELDS]):
        cohort.obs[name] = cohort.obs[name].array[owner]
    cohort.obs[column] = np.where(owner == rows, first, second)
    return cohort


def screened(cohort, **subset):
    (part,), notes = one_visit([cohort], subset, all_visits=False)
    return part, notes


@pytest.mark.parametrize(
    ("first", "second", "option"),
    [
        ("Pre", "On", "subset=.'x=Pre"),
        ("at baseline", "cycle two", "subset='x=VALUE'"),
        ("A", "B", "subset='x=VALUE'"),
        (0, np.arange(60) + 20, "subset='x=VALUE'"),
        (-1 - np.arange(60) % 7, np.arange(60) + 20, "subset=.'x=-1', 'x=-2'"),
        (False, True, "subset='x=VALUE'"),
    ],
)
def test_a_visit_is_found_under_any_header(first, second, option):
    with pytest.raises(InputError, match=f"{option}.*all_visits=True"):
        screened(paired(first, second, "x"))


def test_one_patient_is_enough_where_the_values_say_it():
    with pytest.raises(InputError, match=r"subset=.'visit=baseline"):
        screened(paired("baseline", "on-treatment", pairs=1))


def test_a_visit_inside_the_sample_ids_is_found():
    cohort = paired()
    cohort.obs_names = cohort.obs["patient"].astype(str) + "_" + cohort.obs.pop("visit")
    with pytest.raises(InputError, match="Add the visit to the clinical table"):
        screened(cohort)


def test_what_varies_harmlessly_within_patients_passes():
    rng = np.random.default_rng(0)
    cohort = paired("screening", "baseline")
    cohort.obs["subtype"] = rng.choice(["luminal", "basal"], 60)
    cohort.obs["rin"], cohort.obs["tube"] = rng.uniform(5, 9, 60).round(1), cohort.obs_names
    assert screened(cohort)[0].n_obs == 60
    assert screened(paired("left", "right", pairs=1))[1] == []


def test_a_subset_must_settle_the_visit():
    cohort = paired()
    cohort.obs["plate"] = np.where(cohort.obs["visit"] == "Pre", np.arange(60) % 4, 9)
    part, notes = screened(cohort, visit=["Pre"])
    assert (part.n_obs, notes) == (30, [])
    for subset in ({"sex": ["M"]}, {"visit": ["Pre", "On"]}):
        with pytest.raises(InputError, match="visit=Pre"):
            screened(cohort, **subset)


def test_the_answer_says_when_the_samples_may_be_from_treatment():
    late = ucb.compare(paired(), "tmb", subset="visit=On", folds=2, **QUICK)
    assert "'visit' is 'On' for 30 of 30 samples" in late.summary()
    assert "only if its samples were taken before" in screened(paired("A", "B"), visit=["B"])[1][0]


@pytest.mark.parametrize(
    "run",
    [
        lambda cohort, **options: ucb.compare(cohort, "tmb", **options).summary(),
        lambda cohort, **options: repr(ucb.added_value(cohort, "tge8", **options)),
        lambda cohort, **options: ucb.train(cohort, "tmb", **options).summary(),
    ],
)
def test_each_function_stops_and_has_both_remedies(run):
    cohort = paired()
    with pytest.raises(InputError, match=r"subset=.'visit=Pre"):
        run(cohort, **QUICK)
    assert "every visit" in run(cohort, all_visits=True, folds=2, **QUICK)
    assert "on treatment" not in run(cohort, subset="visit=Pre", folds=2, **QUICK)


def test_holding_out_does_not_settle_it():
    with pytest.raises(InputError, match=r"subset=.'visit=Pre"):
        ucb.compare(paired(), "tmb", holdout="sex=F", **QUICK)


@pytest.mark.parametrize(
    ("main", "subset"),
    [
        (ucb.datasets.simulate(60, 40), ["visit=baseline"]),
        (paired(), ["visit=Pre", "visit=baseline"]),
    ],
)
def test_a_validation_cohort_takes_the_condition_on_its_visits(main, subset):
    other = paired("baseline", "week 4", seed=1)
    with pytest.raises(InputError, match=r"'simulated-1'.*subset=.'visit=baseline"):
        ucb.compare(main, "tmb", validate=other, subset=subset[:-1], folds=2, **QUICK)
    result = ucb.compare(main, "tmb", validate=other, subset=subset, folds=2, **QUICK)
    assert set(result.patients["simulated-1[visit=baseline]"]["visit"]) == {"baseline"}


def test_riaz_stops_and_imvigor210_does_not(shared):
    riaz, trial = shared / "data/riaz2017", shared / "data/imvigor210"
    counts = pd.read_csv(riaz / "counts.csv.gz", index_col=0, nrows=300)
    cohort = ucb.io.read_cohort(counts, clinical=riaz / "clinical.tsv", unit="counts")
    with pytest.raises(InputError, match=r"subset=.'visit=Pre'],"):
        screened(cohort)
    part, notes = screened(cohort, visit=["Pre"])
    assert (part.n_obs, notes) == (51, [])
    cohort = ucb.io.read_cohort(trial / "panel_z.tsv.gz", clinical=trial / "clinical.csv")
    part, notes = screened(cohort)
    assert (part.n_obs, notes) == (348, [])


def test_technical_replicates_are_no_visits():
    assert screened(paired(1, 2, "tech_rep"))[1] == []
    cohort = paired(1, 2, "x")
    cohort.X[1::2] = cohort.X[::2] + np.random.default_rng(0).normal(0, 0.02, (30, 40))
    assert screened(cohort)[1] == []


def test_the_random_gene_control_is_screened():
    options = {"draws": 1, "jobs": 1, "progress": False}
    cohort, genes = paired(), {"mine": list(paired().var_names[:3])}
    with pytest.raises(InputError, match=r"subset=.'visit=Pre"):
        ucb.random_gene_control(cohort, genes, **options)
    chosen = ucb.random_gene_control(cohort, genes, subset="visit=Pre", **options)
    by_hand = ucb.random_gene_control(cohort[::2].copy(), genes, **options)
    assert chosen.estimate == by_hand.estimate


def test_visits_that_the_ids_state_stop_a_run_although_the_patients_are_only_suspected():
    cohort = ucb.datasets.simulate(40, 30)
    cohort.obs = cohort.obs.drop(columns=["patient", "sex", "age"])
    cohort.obs_names = [f"Pt{n}_{visit}" for n in range(20) for visit in ("pre", "on")]
    with (
        pytest.warns(UserWarning, match="small groups"),
        pytest.raises(InputError, match="on treatment"),
    ):
        ucb.compare(cohort, "tmb", repeats=1, jobs=1)


@pytest.mark.parametrize(
    ("pattern", "warns"),
    [
        ("C{}", False),
        ("plate1_C{}", False),
        ("P{}_pre", False),
        ("P{}_on", True),
        ("P{}-post", True),
        ("P{}_C2D1", True),
        ("P{}_C2_D1", True),
    ],
)
def test_only_plain_words_in_an_id_suggest_a_biopsy_on_treatment(pattern, warns):
    cohort = ucb.datasets.simulate(40, 40)
    model = ucb.train(cohort, "pdl1", repeats=0)
    cohort.obs_names = [pattern.format(number) for number in range(10, 50)]
    assert any(SHOWS_RESPONSE in note for note in screened(cohort)[1]) == warns
    table = predicted(cohort, model).table
    assert any(SHOWS_RESPONSE in note for note in table.attrs["notes"]) == warns
    assert table["score"].notna().any()
