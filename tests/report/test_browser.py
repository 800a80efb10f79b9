"""The report as a reader meets it: in Chromium, from a file, with nothing beside it."""

import os
import shutil
from xml.etree import ElementTree

import pandas as pd
import pytest
from matplotlib.figure import Figure
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait

import uc_bridge as ucb
from tests.report.pages import everything_in, unexplained_columns
from uc_bridge.report.page import Answer, Picture, Section, TableBlock, write_page

HOSTILE = "<script>document.title='x'</script>$\\frac{$"
SORTED = ["-0.50 (-1 to 0)", "-0.05", "< 0.001", "0.001", "9", "10", "1,200", "none", ""]
PHONE = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": False}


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
    key = {"<b>Name</b>": 'A "name".', "Value": "<b>Any</b> number.", "Exact": "Unrounded."}
    close = pd.DataFrame({"Exact": [0.12341, 0.12339, 12345.6]})
    many = pd.DataFrame({"Gene": [f"<i>gene</i> {number}" for number in range(2, 20)]})
    sections = [
        Section(title, [TableBlock(table, key=key)])
        for title, table in (("Mine", rows), ("Close", close), ("Many", many))
    ]
    return result.write(tmp_path_factory.mktemp("results"), sections=sections)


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


def test_it_opens_with_the_printed_answer(page, result):
    on_screen = page.find_element(By.ID, "answer").text.replace("What the columns mean", "")
    assert on_screen.split() == str(result).split()
    assert f"'{HOSTILE}' predicts response" in page.find_element(By.CLASS_NAME, "verdict").text
    assert "Simulated data" in page.find_element(By.CLASS_NAME, "banner").text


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
    assert page.title == "Predicting response in 'simulated'"


def test_a_table_sorts_by_number_and_goes_back(page):
    section = opened(page, "Mine")

    def column(at):
        cells = section.find_elements(By.CSS_SELECTOR, f"tr:not([hidden]) td:nth-child({at})")
        return [cell.text for cell in cells]

    by_name, by_value = section.find_elements(By.TAG_NAME, "button")
    at_first = column(2)
    by_value.click()
    assert column(2) == SORTED
    by_value.click()
    assert column(2) == [*SORTED[-3::-1], *SORTED[-2:]]
    by_value.click()
    assert column(2) == at_first
    by_name.click()
    assert column(1) == [f"<i>gene</i> {number}" for number in range(2, 11)]


def test_every_table_sorts_by_its_unrounded_numbers(page):
    section = opened(page, "Close")
    section.find_element(By.TAG_NAME, "button").click()
    cells = section.find_elements(By.TAG_NAME, "td")
    assert [cell.text for cell in cells] == ["0.123", "0.123", "12,346"]
    assert cells[0].get_attribute("data-number") == "0.12339"
    assert page.find_elements(By.CSS_SELECTOR, "th:not(:has(button))") == []


def test_a_long_table_filters(page):
    section = opened(page, "Many")
    section.find_element(By.TAG_NAME, "input").send_keys("</I> 12")
    assert section.find_element(By.TAG_NAME, "tbody").text == "<i>gene</i> 12"


def test_columns_and_terms_have_a_key(page):
    section = opened(page, "Mine")
    section.find_element(By.CSS_SELECTOR, ".key summary").click()
    assert "<b>Any</b> number." in section.text
    terms = opened(page, "Terms").text
    assert "how often a responder scores higher" in terms
    assert "Random effects" not in terms


def test_a_column_without_a_key_is_found(tmp_path):
    rows = pd.DataFrame({"Adjusted p": [0.1], "AUC at 12 months": [0.6], "Zork": [1]})
    write_page(tmp_path, "A title", [Section("A", [TableBlock(rows)])], answer=Answer(["Yes."]))
    assert unexplained_columns(tmp_path / "report.html") == ["Zork"]


def test_a_figure_downloads_from_the_page_alone(page, report, tmp_path):
    page.refresh()
    where = {"behavior": "allow", "downloadPath": str(tmp_path)}
    page.execute_cdp_cmd("Browser.setDownloadBehavior", where)
    links = page.find_elements(By.CSS_SELECTOR, "#first a[download]")
    assert [link.text for link in links] == ["SVG", "PDF", "Data (TSV)"]
    for link in links:
        link.click()
        file = tmp_path / link.get_attribute("download")
        WebDriverWait(page, 30, 0.05).until(lambda _, file=file: file.exists())
        if file.suffix != ".tsv":
            assert file.read_bytes() == (report.parent / "figures" / file.name).read_bytes()
    assert len(pd.read_csv(file, sep="\t")) >= 3


def test_rows_of_single_samples_stay_in_the_folder(tmp_path):
    rows = pd.DataFrame({"sample": ["SECRET-1", "SECRET-2"], "score": [0.1, 0.2]})
    unnamed, totals = rows.rename(columns={"sample": "id"}), pd.DataFrame({"n": [2]})
    blocks = [
        TableBlock(rows),
        TableBlock(unnamed, per_sample=True),
        Picture("Points", Figure(), "", totals, unnamed),
        Picture("Data (TSV)", Figure(), "", rows),
        Picture("Mistaken", Figure(), "", points=rows, aggregate=True),
    ]
    write_page(tmp_path, "A title", [Section("A", blocks)], answer=Answer(["Yes."]))
    assert "SECRET" not in everything_in(tmp_path / "report.html")
    assert [file.read_text().count("SECRET") for file in tmp_path.glob("*/*.tsv")] == [2] * 5


def test_a_comparison_names_no_sample_in_its_page(report, result):
    text = everything_in(report)
    assert [sample for sample in result.cohort.obs_names if sample in text] == []


def test_the_methods_text_is_copied(page):
    page.execute_cdp_cmd(
        "Browser.grantPermissions",
        {"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]},
    )
    button = opened(page, "Methods").find_element(By.CLASS_NAME, "copy")
    button.click()
    WebDriverWait(page, 30, 0.05).until(lambda _: button.text == "Copied")
    copied = page.execute_script("return navigator.clipboard.readText()")
    assert copied.startswith("We evaluated")
    assert "DeLong, DeLong and Clarke-Pearson" in copied


def test_printing_opens_the_sections_and_closes_them_again(page):
    page.refresh()
    page.execute_script("dispatchEvent(new Event('beforeprint'))")
    assert "Flow of patients" in shown(page)
    page.execute_script("dispatchEvent(new Event('afterprint'))")
    assert "Flow of patients" not in shown(page)


@pytest.fixture
def phone(page):
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", PHONE)
    page.refresh()
    page.execute_script("document.querySelectorAll('details').forEach(each => each.open = true)")
    yield page
    page.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_it_fits_a_phone_and_no_figure_shrinks_out_of_reading(phone):
    assert phone.execute_script("return document.documentElement.scrollWidth") <= 390
    scales = phone.execute_script(
        "return [...document.images].map(i => i.getBoundingClientRect().width / i.naturalWidth)"
    )
    assert min(scales) >= 1
    assert phone.find_elements(By.CSS_SELECTOR, "figure.wide")


def test_on_a_phone_the_first_header_stays_with_its_cells(phone):
    offsets = phone.execute_script(
        """return [...document.querySelectorAll('.scroll:has(table)')].map(box => {
            box.scrollLeft = 200;
            const left = (part) => part.getBoundingClientRect().left;
            const firsts = ['th', 'td'].map(tag => left(box.querySelector(tag)) - left(box));
            return [box.scrollLeft, ...firsts];
        })"""
    )
    assert max(scrolled for scrolled, _, _ in offsets) > 100
    assert all(abs(header) < 1 and abs(cell) < 1 for _, header, cell in offsets)


def test_each_figure_fits_a_journal_keeps_its_text_and_has_a_table(report):
    for svg in (report.parent / "figures").glob("*.svg"):
        root = ElementTree.parse(svg).getroot()
        assert round(float(root.get("width").removesuffix("pt")) / 72 * 25.4) in (89, 183)
        assert root.findall(".//{*}text")
        pdf = svg.with_suffix(".pdf").read_bytes()
        assert b"/FontFile2" in pdf
        assert b"/Type3" not in pdf
        assert len(pd.read_csv(svg.with_suffix(".tsv"), sep="\t"))
