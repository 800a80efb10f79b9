"""The report as a reader meets it: in Chromium, from a file, with nothing beside it."""

import os
import shutil
from xml.etree import ElementTree

import pandas as pd
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

import uc_bridge as ucb
from uc_bridge.report.page import Section, TableBlock

HOSTILE = "<script>document.title='x'</script>$\\frac{$"
SORTED = ["-0.50 (-1 to 0)", "-0.05", "< 0.001", "0.001", "9", "10", "1,200", "none", ""]


@pytest.fixture(scope="module")
def result():
    cohort = ucb.datasets.simulate(90, 100, effect=2)
    cohort.obs["site"] = cohort.obs["sex"].map({"F": "<b>north</b>", "M": "south"})
    scores = cohort.obsm["planted"]["benefit"].rename(HOSTILE)
    options = {"repeats": 1, "permutations": 2, "jobs": 1}
    return ucb.compare(cohort, "tmb,ridge,tls", scores=scores, by="site", **options)


@pytest.fixture(scope="module")
def report(result, tmp_path_factory):
    names = [f"<i>gene</i> {number}" for number in range(2, 11)]
    rows = pd.DataFrame({"<b>Name</b>": names, "Value": SORTED}).sample(frac=1, random_state=0)
    return result.write(
        tmp_path_factory.mktemp("results"), sections=[Section("Mine", [TableBlock(rows)])]
    )


@pytest.fixture(scope="module")
def page(report, tmp_path_factory):
    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (browser and driver):
        pytest.skip("needs chromium and chromedriver")
    alone = shutil.copy(report, tmp_path_factory.mktemp("alone"))
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    for flag in [*flags.split(), "disable-component-update", "disable-sync"]:
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chromium:
        chromium.get(f"file://{alone}")
        yield chromium


def shown(page):
    return page.execute_script("return document.body.innerText")


def opened(page, title):
    """A section, alone open on a fresh page."""
    page.refresh()
    section = page.find_element(By.XPATH, f"//details[summary/h2 = '{title}']")
    section.find_element(By.TAG_NAME, "summary").click()
    return section


def test_it_opens_with_the_printed_answer_and_little_else(page, result):
    assert page.find_element(By.ID, "answer").text.split() == str(result).split()
    assert f"{HOSTILE} beats chance" in page.find_element(By.CLASS_NAME, "verdict").text
    assert "Simulated data" in page.find_element(By.CLASS_NAME, "banner").text
    assert len(shown(page).split()) < 400


def test_every_part_opens_on_demand(page):
    titles = {heading.text for heading in page.find_elements(By.TAG_NAME, "h2")}
    assert titles >= {
        "Every method", "ROC and calibration", "Survival curves", "Paired differences", "Patients",
        "Added value", "Permutations", "Subgroups", "Notes", "Methods", "Versions",
    }  # fmt: skip
    assert "genes of tls" not in shown(page)
    assert "genes of tls" in opened(page, "Notes").text


def test_figures_draw_offline_and_without_errors(page):
    widths = page.execute_script("return [...document.images].map(image => image.naturalWidth)")
    assert len(widths) >= 6
    assert min(widths) > 200
    assert page.execute_script("return performance.getEntriesByType('resource')") == []
    assert page.get_log("browser") == []


def test_users_text_stays_text(page):
    assert "site=<b>north</b>" in opened(page, "Subgroups").text
    assert page.find_elements(By.TAG_NAME, "b") == []
    assert len(page.find_elements(By.TAG_NAME, "script")) == 1
    assert page.title == "Predicting response in simulated"


def test_a_large_table_sorts_by_number_and_filters(page):
    section = opened(page, "Mine")

    def column(at):
        cells = section.find_elements(By.CSS_SELECTOR, f"tr:not([hidden]) td:nth-child({at})")
        return [cell.text for cell in cells]

    by_name, by_value = section.find_elements(By.TAG_NAME, "button")
    by_value.click()
    assert column(2) == SORTED
    by_value.click()
    assert column(2) == [*SORTED[-3::-1], *SORTED[-2:]]
    by_name.click()
    assert column(1) == [f"<i>gene</i> {number}" for number in range(2, 11)]
    section.find_element(By.TAG_NAME, "input").send_keys("</I> 1")
    assert column(1) == ["<i>gene</i> 10"]


def test_printing_opens_the_sections_and_closes_them_again(page):
    page.refresh()
    page.execute_script("dispatchEvent(new Event('beforeprint'))")
    assert "Flow of patients" in shown(page)
    page.execute_script("dispatchEvent(new Event('afterprint'))")
    assert "Flow of patients" not in shown(page)


def test_it_fits_a_phone_with_everything_open(page):
    metrics = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    page.execute_script("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.execute_script("return document.documentElement.scrollWidth") <= 390


def test_each_figure_fits_a_journal_keeps_its_text_and_has_a_table(report):
    for svg in (report.parent / "figures").glob("*.svg"):
        root = ElementTree.parse(svg).getroot()
        assert round(float(root.get("width").removesuffix("pt")) / 72 * 25.4) in (89, 183)
        assert root.findall(".//{*}text")
        pdf = svg.with_suffix(".pdf").read_bytes()
        assert b"/FontFile2" in pdf
        assert b"/Type3" not in pdf
        assert len(pd.read_csv(svg.with_suffix(".tsv"), sep="\t"))
