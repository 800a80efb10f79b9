"""Every analysis that takes a cohort refuses one that breaks the contract."""

import inspect

import pytest

import uc_bridge as ucb

# The contract is checked first, so the other arguments need only be there.
ARGUMENTS = {"design": "sex", "contrast": ("sex", "M", "F")}


def entry_points():
    for namespace in (ucb.tl, ucb.pl, ucb.r):
        for name in namespace.__all__:
            function = getattr(namespace, name)
            takes_cohort = inspect.isfunction(function) and "cohort" in function.__annotations__
            if takes_cohort and name != "declare":
                yield pytest.param(function, id=name)


@pytest.fixture(scope="module")
def broken():
    cohort = ucb.datasets.simulate(30, 60)
    cohort.obs["tmb"] = -1.5
    return cohort


@pytest.mark.parametrize("function", list(entry_points()))
def test_a_negative_burden_is_refused(function, broken):
    parameters = inspect.signature(function).parameters.values()
    needed = [p.name for p in parameters if p.default is p.empty and p.kind != p.VAR_POSITIONAL]
    with pytest.raises(ucb.InputError, match=r"'tmb' holds -1\.5"):
        function(broken, **{name: ARGUMENTS.get(name, "sex") for name in needed[1:]})
