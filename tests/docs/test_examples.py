"""Every code block of the README and the manual, run from the top of its page.

A `text` block is a file, if the words before it are "Save ... as `NAME`". Otherwise it is what the
last code printed, with `...` for what is left out. A `none` block shows a run on real cohorts.
"""

import re
import shlex
from pathlib import Path

import pytest

import uc_bridge as ucb
from tests.docs.pages import PAGES, ROOT, blocks
from uc_bridge import cli

# A new user has no files. Each tutorial makes its own, or follows the first.
TUTORIALS = {
    "my-cohort.md": (),
    "compare.md": (),
    "several-cohorts.md": (),
    "discover.md": (),
    "ready-model.md": (),
    "scanpy.md": (),
    "check-a-paper.md": (),
}
# install_tests runs these, in environments of its own.
INSTALLING = re.compile(r"make |\w+=\w+ pip install |uc-bridge setup-r")
# These would download real cohorts. Their own tests run them against a mirror.
DOWNLOADING = re.compile(r"uc-bridge (benchmark|reproduce) \S+ -o \w+$")


@pytest.fixture
def run(monkeypatch, capsys):
    """Run a block, and fail if a method that it names has no result."""
    results, make, printed = [], ucb.Comparison.__init__, ""

    def recorded(result, **parts):
        make(result, **parts)
        results.append(result)

    def check(example):
        words = set(re.findall(r"[\w-]+", example))
        # A partial answer comes before the whole one.
        for result in results[-1:] if example.startswith("uc-bridge") else results:
            assert "failed" not in set(result.metrics["status"])
            named = {spec.name for spec in result.specs if spec.name.removeprefix("user-") in words}
            for cohort, rows in result.metrics.groupby("cohort"):
                absent = named - set(rows.query("status == 'ok'")["method"])
                assert not absent, f"{sorted(absent)} did not run on {cohort}"
        results.clear()

    def run_block(block, names):
        nonlocal printed
        if block.language == "python":
            exec(compile(block.code, "<example>", "exec"), names)
            check(block.code)
        elif block.language == "sh":
            for line in block.code.replace("\\\n", " ").splitlines():
                if not (INSTALLING.match(line) or DOWNLOADING.match(line)):
                    command(line)
                    check(line)
        elif file := re.search(r"Save .*? as `(.+?)`", block.before):
            Path(file[1]).write_text(block.code)
        elif block.language == "text":
            assert_shown(block.code, printed)
        if block.language in ("python", "sh"):
            printed = "".join(capsys.readouterr())

    monkeypatch.setattr(ucb.Comparison, "__init__", recorded)
    return run_block


def assert_shown(shown, printed):
    words = " ".join(printed.split())
    for part in shown.split("..."):
        assert " ".join(part.split()) in words, f"The page shows\n{part}\nbut this came:\n{printed}"


def test_output_that_was_not_printed_is_noticed():
    assert_shown("AUC 0.71\n...\nDone", "The AUC  0.71 is low.\nDone.")
    with pytest.raises(AssertionError, match="this came"):
        assert_shown("AUC 0.72", "The AUC 0.71 is low.")


def command(line):
    program, *arguments = shlex.split(line, comments=True)
    assert program == "uc-bridge"
    if arguments[0] == "compare" and "--methods" not in arguments:
        arguments += ["--repeats", "1", "--folds", "3"]  # The default set takes a minute.
    with pytest.raises(SystemExit) as end:
        cli.main(arguments)
    assert end.value.code == 0, line


@pytest.mark.parametrize("name", TUTORIALS)
def test_a_new_user_can_follow_the_tutorial(name, empty_folder, run):
    for earlier in TUTORIALS[name]:
        run(blocks(ROOT / "docs" / earlier)[0], {})
    names = {}
    for block in blocks(ROOT / "docs" / name):
        run(block, names)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p) and p.name not in TUTORIALS], ids=lambda page: page.name
)
def test_the_examples_run(page, users_folder, geo_mirror, run):
    if page.name == "README.md":
        Path("trial.h5ad").unlink()  # It makes its own.
    names = users_folder | {"__name__": "__main__"}
    for block in blocks(page):
        run(block, names)


@pytest.mark.parametrize("method", ["logitda49", "clinical"])
def test_a_named_method_that_does_not_run_is_noticed(method, users_folder, run):
    del users_folder["cohort"].obs["ecog"]  # A reduced variant then stands in for `clinical`.
    example = blocks(PAGES[0])[0]._replace(
        language="python", code=f"ucb.compare(cohort, 'tmb,{method}', repeats=1)"
    )
    with pytest.raises(AssertionError, match=f"{method}.*did not run"):
        run(example, users_folder)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_and_picture_leads_somewhere(page):
    pattern = r'(?:\]\(|src=")(?!http)([^)#"]*)#?([^)"]*)'
    for file, anchor in re.findall(pattern, page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
