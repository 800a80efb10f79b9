"""Every public name says what it takes and what it gives, and its examples run."""

import dataclasses
import doctest
import inspect
import re
from types import FunctionType

import pytest

import uc_bridge as ucb
from tests.docs.pages import PAGES, ROOT
from uc_bridge._docs import PARAMETERS

# Users are handed these, and never make one.
RETURNED = (ucb.r.RObject, ucb.r.RPackage, ucb.r.RScript)


def public():
    spaces = [ucb, *(m for m in (getattr(ucb, n) for n in ucb.__all__) if inspect.ismodule(m))]
    for space in spaces:
        own = [n for n, v in vars(space).items() if getattr(v, "__module__", "") == space.__name__]
        for name in getattr(space, "__all__", own):
            if name[0] == "_" or not callable(value := getattr(space, name)):
                continue
            yield f"{space.__name__}.{name}", value
            for method, member in vars(value).items() if inspect.isclass(value) else ():
                if method[0] != "_" and isinstance(member, FunctionType | classmethod):
                    yield f"{space.__name__}.{name}.{method}", getattr(value, method)


def section(value, *titles):
    pattern = rf"^(?:{'|'.join(titles)})\n-+\n(.*?)(?=^\w+\n-+\n|\Z)"
    return "".join(re.findall(pattern, inspect.getdoc(value) or "", re.M | re.S))


def takes_options(cls):
    return "__init__" in vars(cls) and not dataclasses.is_dataclass(cls)


def gaps(value):
    if not inspect.getdoc(value):
        return ["a docstring"]
    if inspect.isclass(value) and (value in RETURNED or not takes_options(value)):
        return []
    signature = inspect.signature(value)
    heads = re.findall(r"^\S.*", section(value, "Parameters"), re.M)
    named = {name for head in heads for name in re.findall(r"\w+", head)}
    found = [name for name in signature.parameters if name not in {*named, "self"}]
    gives = not inspect.isclass(value) and signature.return_annotation not in (None, "None")
    return found + ["Returns"] * (gives and not section(value, "Returns", "Yields"))


def test_every_parameter_and_result_is_documented():
    assert {name: found for name, value in public() if (found := gaps(value))} == {}


def test_shared_text_is_filled_in_and_each_entry_is_shared():
    left = r"^\{\w+\}$"
    assert not [name for name, value in public() if re.search(left, inspect.getdoc(value), re.M)]
    assert "ax\n    The axes to draw on" in section(ucb.pl.boxes, "Parameters")
    source = "".join(path.read_text("utf-8") for path in (ROOT / "uc_bridge").rglob("*.py"))
    assert [key for key in PARAMETERS if source.count(f" {{{key}}}\n") < 2] == []


def test_the_reference_places_only_public_names_and_each_once():
    pages = [*PAGES, *(ROOT / "docs" / "api").glob("*.rst")]
    text = "".join(page.read_text("utf-8") for page in pages)
    placed = re.findall(r"^\.\. auto(?:function|class):: (\S+)", text, re.M)
    assert len(placed) == len(set(placed))
    assert {"uc_bridge.r.run", "uc_bridge.tl.declare"} <= set(placed) <= set(dict(public()))


@pytest.mark.parametrize("text", [None, "Add.", "Add.\n\nParameters\n----------\na\n    One.\n"])
def test_a_gap_is_found(text):
    def add(a, b) -> int:
        return a + b

    add.__doc__ = text
    assert gaps(add)


@pytest.fixture(scope="module")
def given(users_files):
    """What the examples take for granted, under the names that are usual in Python and in R."""
    cohort = ucb.io.load_cohort(users_files / "trial.h5ad")
    ucb.io.add_mutations(cohort, users_files / "mutations.maf.gz")
    counts = cohort.to_df("counts").T
    matrix, design = ucb.r.matrix(counts.astype(int)), ucb.r.formula("~ sex")
    dds = ucb.r.call("DESeq2::DESeqDataSetFromMatrix", matrix, cohort.obs[["sex"]], design)
    return {
        "result": ucb.compare(cohort, "integrated,tmb", repeats=1, jobs=1),
        "cohort": cohort,
        "adata": cohort,
        "counts": counts,
        "frame": counts,
        "y": ucb.r.call("edgeR::DGEList", matrix),
        "dds": ucb.r.call("DESeq2::DESeq", dds, fitType="mean"),
    }


EXAMPLES = {name: text for name, value in public() if (text := section(value, "Examples"))}


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_examples_run(name, given, users_folder, geo_mirror):
    names = given | {"ucb": ucb, "cohort": given["cohort"].copy()}
    for example in doctest.DocTestParser().get_examples(EXAMPLES[name]):
        if example.want:
            assert repr(eval(example.source, names)) == example.want.strip()
        else:
            exec(example.source, names)
