"""A signature that was found on some patients knows them again, and knows nobody else."""

import numpy as np
import pandas as pd
import pytest

import uc_bridge as ucb
from uc_bridge.cohort import values
from uc_bridge.io.signatures import own_signatures
from uc_bridge.pp.origins import from_origin, joined_origins, origin_column, origin_of

TRIAL, OTHER = (ucb.datasets.simulate(60, 300, seed=seed) for seed in (0, 1))
ORIGIN = origin_of(TRIAL)
UP = {"mine": {"high_means": "response"}}


def anonymous(cohort):
    """Under other IDs and another name, in another order, with nothing but a response."""
    cohort = cohort[::-1, ::-1].copy()
    cohort.obs = cohort.obs[["responder"]].set_axis([f"x{at}" for at in range(cohort.n_obs)])
    cohort.uns["uc_bridge"] = {**cohort.uns["uc_bridge"], "name": "elsewhere"}
    return cohort


def imported(matrix, unit, clinical=None):
    table = pd.DataFrame(matrix, TRIAL.obs_names, TRIAL.var_names).T
    return ucb.io.read_cohort(table, clinical=clinical, unit=unit, name="again")


def test_patients_are_known_under_other_ids_and_one_by_one():
    assert all(from_origin(anonymous(TRIAL), ORIGIN))
    assert from_origin(anonymous(TRIAL[:1]), ORIGIN) == [True]


def test_other_patients_with_the_same_ids_and_name_are_not_known():
    twin = OTHER.copy()
    twin.obs_names, twin.uns = TRIAL.obs_names, TRIAL.uns
    assert not any(from_origin(twin, ORIGIN))


def test_the_rest_of_a_public_cohort_is_a_hold_out_only_in_the_same_table():
    public = TRIAL.copy()
    public.obs["public_cohort"] = "imvigor210"
    origin = origin_of(public, np.arange(60) < 30)
    assert from_origin(public, origin) == [True] * 30 + [False] * 30
    requantified = imported(values(OTHER, "counts"), "counts")
    requantified.var_names = TRIAL.var_names
    requantified.obs["public_cohort"] = "imvigor210"
    assert all(from_origin(requantified, origin))


def test_a_change_of_unit_hides_nobody():
    counts = values(TRIAL, "counts")
    assert all(from_origin(imported(np.log2(counts + 1), "log2-counts"), ORIGIN))
    x = values(TRIAL)
    clinical = TRIAL.obs[["os_months", "os_event"]].rename_axis("sample").reset_index()
    z_scores = imported((x - x.mean(axis=0)) / x.std(axis=0), "zscore", clinical)
    assert all(from_origin(z_scores, ORIGIN))


def test_a_merge_hides_nobody_either_way():
    merged = ucb.merge({"a": anonymous(TRIAL), "b": OTHER})
    assert from_origin(merged, ORIGIN) == [True] * 60 + [False] * 60
    assert all(from_origin(TRIAL[:5], origin_of(merged)))


@pytest.mark.parametrize("rows", [1, 7, 500])
def test_a_column_holds_the_whole_origin_and_no_id(rows):
    column = origin_column(ORIGIN, rows)
    assert joined_origins(*column) == ORIGIN
    assert not any(name in ORIGIN for name in TRIAL.obs_names)


def test_a_differential_table_is_not_judged_where_it_was_made(tmp_path):
    top = ucb.tl.differential(TRIAL, "responder", method="welch").head(10)
    top.to_csv(tmp_path / "mine.csv")
    forms = [top, top["log2_fold_change"], tmp_path / "mine.csv"]
    for form, cohort in zip(forms, [TRIAL, anonymous(TRIAL), anonymous(TRIAL[10:])], strict=True):
        result = ucb.compare(cohort, {"mine": form}, about=UP, validate=OTHER, repeats=1, jobs=1)
        assert result.headline["derived_here"].tolist() == [True, False]
    part = TRIAL[:, :150].copy()
    result = ucb.compare(OTHER, {"mine": top}, about=UP, validate=part, min_coverage=0.1, jobs=1)
    assert result.headline["derived_here"].tolist() == [False, True]


def test_a_signature_table_may_name_its_cohort():
    table = pd.DataFrame({"gene": ["CXCL9", "IFNG"], "weight": [1, 2], "Derived from": "simulated"})
    assert ucb.compare(TRIAL, {"mine": table}, repeats=1, jobs=1).headline["derived_here"].item()


def test_a_patient_is_known_by_a_biopsy_that_was_not_used():
    paired = TRIAL.copy()
    paired.obs["patient"] = [f"P{number % 30}" for number in range(60)]
    origin = origin_of(paired, np.arange(60) < 20)
    assert from_origin(paired[30:], origin) == [True] * 20 + [False] * 10


def test_a_cohort_without_survival_is_known_after_other_genes_are_imported():
    responses = TRIAL.obs[["responder"]].rename_axis("sample").reset_index()
    x = values(TRIAL)
    origin = origin_of(imported(x, "log2", responses))
    z_scores = (x - x.mean(axis=0)) / x.std(axis=0)
    assert all(from_origin(imported(z_scores, "zscore", responses), origin))
    others = responses.assign(responder=OTHER.obs["responder"].to_numpy())
    assert not any(from_origin(imported(values(OTHER), "log2", others), origin))


@pytest.mark.parametrize("group", [True, False])
def test_a_differential_table_of_response_gives_its_own_direction(group):
    top = ucb.tl.differential(TRIAL, "responder", method="welch", group=group).head(10)
    for table in (top, top.rename(columns={"log2_fold_change": "z_difference"})):
        (signature,) = own_signatures(table)
        assert signature.high_means == ("response" if group else "resistance")
    by_sex = ucb.tl.differential(TRIAL, "sex", method="welch").head(10)
    for unclear in (top.assign(log2_fold_change=-top["log2_fold_change"]), by_sex):
        with pytest.raises(ucb.errors.InputError, match="direction"):
            own_signatures(unclear)


def test_a_bare_list_of_the_top_genes_gets_a_caution_whose_advice_works():
    def top_genes(cohort):
        return list(ucb.tl.differential(cohort, "responder", method="welch").index[:10])

    lists = {"picked": top_genes(TRIAL), "fixed": list(TRIAL.var_names[-10:])}
    result = ucb.compare(TRIAL, lists, repeats=1, jobs=1)
    ((caution, method),) = (item for item in result.cautions.items() if "picked in" in item[0])
    about = {"picked": {"derived_from": "simulated"}}
    assert method == "picked"
    assert f"about={about}" in caution
    told = ucb.compare(TRIAL, lists, about=about, repeats=1, jobs=1)
    assert told.headline.query("derived_here")["method"].tolist() == ["picked"]
    elsewhere = ucb.compare(OTHER, lists, validate=TRIAL, repeats=1, jobs=1)
    assert sum("picked in" in note for note in elsewhere.notes) == 1


def test_two_cohorts_that_list_their_responders_first_are_not_taken_for_one():
    responses = pd.DataFrame({"sample": TRIAL.obs_names, "responder": np.arange(60) < 25})
    first, second = (imported(values(each), "log2", responses) for each in (TRIAL, OTHER))
    assert not any(from_origin(second, origin_of(first)))
