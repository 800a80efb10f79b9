from itertools import count
from types import SimpleNamespace

from uc_bridge.runtime import executor
from uc_bridge.runtime.executor import run_tasks


def test_a_log_gets_lines_only_from_a_long_run_with_a_label(monkeypatch, capsys):
    run_tasks(max, 0, [1, 2], jobs=1, progress="Fitting")
    monkeypatch.setattr(executor, "time", SimpleNamespace(monotonic=count(0, 40).__next__))
    run_tasks(max, 0, [1, 2], jobs=1)
    assert capsys.readouterr().err == ""
    run_tasks(max, 0, range(6), jobs=1, progress="Fitting")  # Each takes 40 s by this clock.
    assert capsys.readouterr().err.splitlines() == [
        "Fitting: 2 of 6, about 3 min left",
        "Fitting: 4 of 6, about 2 min left",
    ]


def test_a_terminal_gets_a_bar(monkeypatch, capsys):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("FORCE_COLOR", "1")
    run_tasks(max, 0, [1, 2], jobs=1, progress="Fitting [/mine]")
    shown = capsys.readouterr().err
    assert "2/2" in shown
    assert "Fitting [/mine]" in shown
