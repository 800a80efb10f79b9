"""Every public name says what it takes and what it gives."""

import dataclasses
import inspect
import re
from types import FunctionType

import pytest

import uc_bridge as ucb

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


@pytest.mark.parametrize("text", [None, "Add.", "Add.\n\nParameters\n----------\na\n    One.\n"])
def test_a_gap_is_found(text):
    def add(a, b) -> int:
        return a + b

    add.__doc__ = text
    assert gaps(add)
