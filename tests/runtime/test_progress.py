from uc_bridge.runtime import progress
from uc_bridge.runtime.executor import run_tasks


def test_a_log_gets_lines_only_from_a_long_run_with_a_label(monkeypatch, capsys):
    run_tasks(max, 0, [1, 2], jobs=1, progress="Fitting")
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    run_tasks(max, 0, [1, 2], jobs=1)
    assert capsys.readouterr().err == ""
    run_tasks(max, 0, [1, 2], jobs=1, progress="Fitting")
    assert capsys.readouterr().err == "Fitting: 1 of 2\nFitting: 2 of 2\n"


def test_a_terminal_gets_a_bar(monkeypatch, capsys):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("FORCE_COLOR", "1")
    run_tasks(max, 0, [1, 2], jobs=1, progress="Fitting")
    assert "2/2" in capsys.readouterr().err
