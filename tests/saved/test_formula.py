"""The printed coefficients, applied by hand, against `predict`."""

import re

import numpy as np
import pandas as pd
import pytest

import uc_bridge as ucb
from tests.saved.cohorts import quick, recorded, simulated, wide
from uc_bridge import cli

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NUMBER = r"(-?[\d.]+(?:e-?\d+)?)"


def value(cohort, term, unit):
    """What a reader takes the printed unit to mean."""
    if term in cohort.obs:
        column = cohort.obs[term]
        if unit.startswith("1 for male"):
            return (column == "M").to_numpy(dtype=float)
        if top := re.search(r"at most (\d)", unit):
            column = column.clip(upper=int(top[1]))
        return (np.log2(column + 1) if unit.startswith("log2(") else column).to_numpy(dtype=float)
    tpm, log_cpm = cohort.to_df("tpm")[term], cohort.to_df()[term]
    log_tpm = np.log2(tpm + 1)
    return {
        "log2(TPM + 1)": log_tpm,
        "TPM": tpm,
        "ln(TPM + 0.01)": np.log(tpm + 0.01),
        "log2(counts per million + 1)": log_cpm,
        "log2(48.3 x counts per million + 1)": np.log2(48.3 * (2**log_cpm - 1) + 1),
        "z-score within the cohort": (log_tpm - log_tpm.mean()) / log_tpm.std(),
    }[unit].to_numpy()


def assert_by_hand(printed, cohort, predicted):
    """Uses nothing but the text."""
    total = float(re.search(rf"^  Intercept +{NUMBER}$", printed, re.M)[1])
    for term, coefficient, unit in re.findall(rf"^  (\S+) +{NUMBER}  x (.+)$", printed, re.M):
        total = total + float(coefficient) * value(cohort, term, unit)
    if "1 / (1 + exp(-sum))" in printed:
        total = 1 / (1 + np.exp(-total))
    elif "exp(sum)" in printed:
        total = np.exp(total)
    scored = predicted["score"].notna().to_numpy() & ~np.isnan(total)
    assert scored.sum() >= 8
    np.testing.assert_allclose(total[scored], predicted["score"][scored], rtol=1e-4, atol=1e-4)
    cut_off = float(re.search(rf"the cut-off, {NUMBER},", printed)[1])
    clear = scored & (abs(total - cut_off) > 1e-4)
    assert (total > cut_off)[clear].tolist() == predicted["call"][clear].tolist()


@pytest.mark.parametrize(
    "name", ["discover", "lasso-cox", "tmb-clinical", "tmb", "tge8", "cyt", "omc-lr", "logitda"]
)
def test_a_printed_model_gives_its_predictions(name):
    spec, training, new = quick(name)
    model = ucb.train(training, spec, repeats=0)
    assert_by_hand(str(model), new, ucb.predict(new, model))


def test_weights_for_tpm_are_printed_for_tpm():
    weights = {"CXCL9": 0.5, "TGFB1": -2.0, "unit": "tpm"}
    model = ucb.train(simulated(), weights, repeats=0)
    assert model.formula.coefficients.to_dict() == pytest.approx({"CXCL9": 0.5, "TGFB1": -2})
    assert set(model.formula.units) == {"TPM"}


def test_a_long_formula_is_printed_only_on_request(tmp_path, capsys):
    new = simulated(12, seed=1)
    model = ucb.train(simulated(), "ridge", repeats=0, output=tmp_path / "ridge.ucb")
    assert "For its 150 coefficients" in str(model)
    assert_by_hand(str(ucb.formula(tmp_path / "ridge.ucb")), new, ucb.predict(new, model))
    with pytest.raises(SystemExit) as end:
        cli.main(["formula", str(tmp_path / "ridge.ucb"), "-o", str(tmp_path / "terms.tsv")])
    assert end.value.code == 0
    assert "the cut-off" in capsys.readouterr().out
    table = pd.read_csv(tmp_path / "terms.tsv", sep="\t", index_col="term")["coefficient"]
    log_odds = table.pop("Intercept") + new.to_df()[table.index] @ table
    np.testing.assert_allclose(1 / (1 + np.exp(-log_odds)), model.method.score_samples(new))


@pytest.mark.parametrize("inputs", [None, "tmb", "genes", "genes,pdl1_ic", "ecog,liver_mets"])
@pytest.mark.parametrize("z_scores", [False, True])
def test_the_ready_model_for_each_choice_of_inputs(inputs, z_scores):
    cohort = simulated(30).copy()
    cohort.obs.loc[cohort.obs_names[:5], "pdl1_ic"] = 3
    given = cohort.copy()
    if inputs:
        fields = {"tmb", "pdl1_ic", "ecog", "liver_mets"} - set(inputs.split(","))
        given.obs = given.obs.drop(columns=list(fields))
    if inputs and "genes" not in inputs:
        given = given[:, -5:].copy()
    else:
        given = recorded(given, np.log2(given.layers["tpm"] + 1), scale="log2-tpm", unit="log2-tpm")
    predicted = ucb.predict(given, "ucb-response", reference=given if z_scores else None)
    formula = ucb.formula("ucb-response", inputs=inputs, z_scores=z_scores)
    assert_by_hand(str(formula), cohort, predicted)


@pytest.mark.parametrize("name", ["risk8", "logitda49"])
def test_the_published_formulas(name):
    cohort = wide(30)
    predicted = ucb.predict(cohort, name, reference=cohort if name == "logitda49" else None)
    assert_by_hand(str(ucb.formula(name)), cohort, predicted)


@pytest.mark.parametrize("name", ["omc-cart", "omc-svm-rbf", "davoli-is", "integrated"])
def test_a_model_that_is_no_weighted_sum_prints_none(name):
    spec, training, _ = quick(name)
    model = ucb.train(training, spec, repeats=0)
    assert "Formula: none" in str(model)
    with pytest.raises(ucb.InputError, match="has no formula"):
        ucb.formula(model)


def test_an_input_that_the_model_does_not_read_is_refused():
    with pytest.raises(ucb.InputError, match=r"ucb-response reads .*liver_mets"):
        ucb.formula("ucb-response", inputs="age")
