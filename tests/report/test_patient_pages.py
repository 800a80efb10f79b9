import html
import os
import re
import shutil
import subprocess
from datetime import date

import numpy as np
import pytest

import uc_bridge as ucb
from tests.saved.cohorts import recorded
from uc_bridge.cohort import outcome
from uc_bridge.report.patient_pages import file_names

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
    clinic.obs["pdl1_cps"] = 15
    table = ucb.predict(clinic, "ucb-response", pages=tmp_path)
    lacking, far, usual = (words(tmp_path / f"{name}.html") for name in clinic.obs_names[:3])
    row = table.iloc[2]
    interval = f"{row['probability_low']:.0%} to {row['probability_high']:.0%}"
    for text in (
        f"{row['probability']:.0%} (95% interval {interval})",
        "PD-1 or PD-L1 blockade",
        "complete or partial response",
        "298 patients with advanced urothelial cancer",
        "23% responded",
        "Research use only",
        "Tumour mutation burden 3 mutations per Mb -",
        f"CXCL9 {clinic.to_df('tpm')['CXCL9'].iloc[2]:.3g} TPM",
        "Proliferation programme measured Not used: needs reference patients",
        "PD-L1 CPS 15 Present, but not usable by this model",
        "This set of inputs is untested",
        f"{date.today()} · model ucb-response · uc_bridge {ucb.__version__}",
    ):
        assert text in usual
    assert "Tumour mutation burden Not recorded, so not used" in lacking
    assert f"No probability {table['reason'][1]}" in far
    assert "900 mutations per Mb" in far
    assert not re.search(r"Score|interval|Effect", far)


def test_a_page_gives_the_tests_of_its_own_inputs_beside_tmb(clinic, tmp_path):
    one = clinic[[2], ["CXCL9"]].copy()
    one.obs = one.obs[["tmb"]]
    ucb.predict(one, "ucb-response", pages=tmp_path, response_rate=0.4)
    page = words(tmp_path / f"{one.obs_names[0]}.html")
    assert re.search(r"Rose 2021 87 0\.79 \(.{12}\) 0\.77 ", page)
    assert "not shown to do better" in page
    assert re.search(r"from 2 of the model.{1,5}s 8 inputs", page)
    assert "local response rate of 40%" in page
    assert "untested in independent" not in page


def test_a_page_holds_no_name_but_its_own_and_no_option(clinic, tmp_path):
    def named(cohort, name):
        return recorded(cohort, layers=["counts", "tpm"], name=name, simulated=False)

    (tmp_path / "secret_list.txt").write_text("CXCL9\nCD8A\nGZMB\n")
    training = named(ucb.datasets.simulate(60, 120), "secret_training")
    own = ucb.train(training, tmp_path / "secret_list.txt", repeats=0)
    new = recorded(named(clinic, "secret_batch"), layers=["counts", "tpm"], field_units={})
    for number, model in enumerate((own, "ucb-response")):
        ucb.predict(new, model, reference=named(new, "secret_too"), pages=tmp_path / str(number))
        page = (tmp_path / f"{number}/{new.obs_names[2]}.html").read_text("utf-8")
        assert not re.search(r"secret|--[a-z]|mapping|reference=|tmb_per_mb", page)
        assert set(re.findall(r"SIM1-\d+", page)) == {new.obs_names[2]}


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
    assert "how each moved the result" in page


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
    assert all(any(f" {name} {date.today()}" in words(page) for page in pages) for name in odd)


def test_no_file_is_named_after_another_sample():
    samples = ["B21.1", "B21_1", "B21 1", "B21/1", "B21:1", ".", "nul", "é" * 200, "é" * 201]
    names = file_names(samples)
    assert names[:5] == ["B21.1.html", "B21_1.html", "B21 1.html", "B21%2F1.html", "B21%3A1.html"]
    assert names == [name for sample in samples for name in file_names([sample])]
    assert len(set(names)) == len(samples)
    assert max(len(name.encode()) for name in names) < 143
    assert "nul.html" not in names


def test_a_page_that_differs_by_more_than_its_date_is_replaced_only_when_asked(clinic, tmp_path):
    options, page = {"pages": tmp_path / "pages"}, tmp_path / f"pages/{clinic.obs_names[2]}.html"
    ucb.predict(clinic, "ucb-response", **options)
    written = page.read_text("utf-8")
    page.write_text(written.replace(str(date.today()), "2020-01-01"), "utf-8")
    ucb.predict(clinic, "ucb-response", **options)
    page.write_text(edited := written.replace("</h1>", "</h1>Seen in clinic."), "utf-8")
    with pytest.raises(ucb.InputError, match="overwrite=True"):
        ucb.predict(clinic, "ucb-response", output=tmp_path / "scores.tsv", **options)
    assert not (tmp_path / "scores.tsv").exists()
    assert page.read_text("utf-8") == edited
    ucb.predict(clinic, "ucb-response", overwrite=True, **options)
    assert page.read_text("utf-8") == written


@pytest.mark.parametrize("model", ["ucb-response", "ridge"])
def test_the_longest_pages_print_on_one_sheet(clinic, tmp_path, model):
    if not (browser := shutil.which("chromium")):
        pytest.skip("needs chromium")
    if model == "ridge":
        one, reference = clinic[[2], 3:].copy(), clinic
        model = ucb.train(ucb.datasets.simulate(60, 120), model, repeats=1, folds=2, jobs=1)
    else:
        # These inputs have the longest table of tests, and the others all have a remark.
        one, reference = recorded(clinic[[2]], scale="log2"), None
        one.obs = one.obs[["tmb", "ecog"]].assign(ecog=1)
    one.obs_names = ["A rather long identifier, as some hospitals write them, 2027-000123-B"]
    one.obs = one.obs.assign(pdl1_cps=10, pdl1_tc=1)
    ucb.predict(one, model, reference=reference, response_rate=0.3, pages=tmp_path / "pages")
    (page,) = (tmp_path / "pages").iterdir()
    flags = ["headless", "disable-gpu", "disable-background-networking", "disable-component-update"]
    flags += [f"user-data-dir={tmp_path / 'profile'}", f"print-to-pdf={tmp_path / 'page.pdf'}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("no-sandbox")
    command = [browser, *(f"--{flag}" for flag in flags), page.as_uri()]
    subprocess.run(command, check=True, capture_output=True, timeout=120)
    assert len(re.findall(rb"/Type\s*/Page\b", (tmp_path / "page.pdf").read_bytes())) == 1
