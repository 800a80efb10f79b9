import html
import re

import numpy as np
import pytest

import uc_bridge as ucb
from uc_bridge.cohort import outcome

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def words(path):
    body = path.read_text("utf-8").partition("<body>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", body)).split())


@pytest.fixture
def clinic():
    cohort = ucb.datasets.simulate(12, 120, seed=1)
    cohort.obs["tmb"] = [np.nan, 900, *np.linspace(3, 20, 10)]
    return cohort


def test_a_page_says_what_the_table_does(clinic, tmp_path):
    table = ucb.predict(clinic, "ucb-response", pages=tmp_path)
    lacking, far, usual = (words(tmp_path / f"{name}.html") for name in clinic.obs_names[:3])
    row = table.iloc[2]
    interval = f"{row['probability_low']:.0%} to {row['probability_high']:.0%}"
    assert f"{row['probability']:.0%} (95% interval {interval})" in usual
    assert "23% responded" in usual
    assert "Research use only" in usual
    assert "Tumour mutation burden 3 -" in usual
    assert "Tumour mutation burden: missing, and not used" in lacking
    assert "Tumour mutation burden: 900 is out of range" in far
    assert "No probability is given" in far


@pytest.mark.parametrize(
    ("method", "says"),
    [("tge8", "95% interval"), ("ridge", "95% interval"), ("risk8", "It is not a probability")],
)
def test_any_model_has_pages(clinic, tmp_path, method, says):
    training = ucb.datasets.simulate(80, 120)
    if method == "risk8":
        clinic.var_names = [*ucb.models.get(method).estimator.named_genes(), *clinic.var_names[8:]]
    model = method if method == "risk8" else ucb.train(training, method, repeats=1, jobs=1)
    ucb.predict(clinic, model, pages=tmp_path, top=0)
    page = words(tmp_path / f"{clinic.obs_names[2]}.html")
    assert says in page
    assert "What pushed it up and down" in page


def test_a_score_that_is_no_probability_gets_a_calibrated_one():
    training, new = (ucb.datasets.simulate(900, 60, effect=2, seed=seed) for seed in (0, 1))
    table = ucb.predict(new, ucb.train(training, "cyt", repeats=0), top=0)
    table["responder"] = outcome(new, "response").event
    thirds = table.groupby(table["score"].rank() // 301)[["probability", "responder"]].mean()
    assert thirds["responder"].diff().min() > 0.03
    np.testing.assert_allclose(thirds["probability"], thirds["responder"], atol=0.07)


def test_sample_ids_stay_text_and_keep_a_page_each(clinic, tmp_path):
    odd = ["../<script>x</script>", "a/b", "a_b", "A_B"]
    clinic.obs_names = [*odd, *clinic.obs_names[4:]]
    ucb.predict(clinic, "ucb-response", pages=tmp_path / "pages")
    pages = list(tmp_path.rglob("*.html"))
    assert len({page.name.lower() for page in pages if page.parent.name == "pages"}) == 12
    assert not any("<script" in page.read_text("utf-8") for page in pages)
    assert all(any(f" {name} Model" in words(page) for page in pages) for name in odd)


def test_other_pages_are_replaced_only_when_asked(clinic, tmp_path):
    options = {"pages": tmp_path / "pages"}
    ucb.predict(clinic, "ucb-response", **options)
    ucb.predict(clinic, "ucb-response", **options)
    clinic.obs["ecog"] = 2
    with pytest.raises(ucb.InputError, match="--overwrite"):
        ucb.predict(clinic, "ucb-response", output=tmp_path / "scores.tsv", **options)
    assert not (tmp_path / "scores.tsv").exists()
    ucb.predict(clinic, "ucb-response", overwrite=True, **options)
    assert "ECOG performance status 2" in words(tmp_path / f"pages/{clinic.obs_names[2]}.html")
