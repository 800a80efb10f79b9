import pytest

from uc_bridge.cli.options import as_flags
from uc_bridge.errors import option, options_worded
from uc_bridge.runtime.executor import run_tasks


@pytest.mark.parametrize(
    ("name", "value", "in_python", "in_a_shell"),
    [
        ("folds", 3, "folds=3", "--folds 3"),
        ("unit", ..., "unit=", "--unit"),
        ("all_visits", True, "all_visits=True", "--all-visits"),
        ("keep", ["CRP", "a b"], "keep=['CRP', 'a b']", "--keep CRP --keep 'a b'"),
        ("mapping", {"patient": None}, "mapping={'patient': None}", "--map patient="),
        ("mapping", {"tmb": "$(x)"}, "mapping={'tmb': '$(x)'}", "--map 'tmb=$(x)'"),
        (
            "recode",
            {"os_event": {"1": 0, "2": 1}},
            "recode={'os_event': {'1': 0, '2': 1}}",
            "--recode os_event:1=0 --recode os_event:2=1",
        ),
        (
            "about",
            {"mine": {"high_means": "resistance"}},
            "about={'mine': {'high_means': 'resistance'}}",
            "--resistance mine",
        ),
    ],
)
def test_an_option_is_worded_for_the_interface_in_use(name, value, in_python, in_a_shell):
    with options_worded(as_flags):
        assert option(name, value) == in_a_shell
    assert option(name, value) == in_python


def test_worker_processes_word_options_as_their_parent_does():
    with options_worded(as_flags):
        assert run_tasks(option, "folds", [2, 3], jobs=2) == ["--folds 2", "--folds 3"]
