"""Blocks of R code, and sessions: their state, and crashes, threads, forks and Ctrl-C."""

import gc
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, redirect_stdout
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from tests.r.test_session import eventually, is_gone
from tests.rscript import rscript
from uc_bridge import r


@pytest.fixture(scope="module")
def session():
    with r.Session() as made:
        yield made


@contextmanager
def ctrl_c_soon(session, seconds=0.3):
    session.run("1")  # R has started.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            threading.Timer(seconds, os.kill, (os.getpid(), signal.SIGINT)).start()
            yield
    finally:
        signal.signal(signal.SIGINT, previous)


def test_a_block_equals_plain_r_and_leaves_nothing():
    data = pd.DataFrame({"t": [1.0, 2, 3, 4, 5], "e": [1, 1, 0, 1, 1], "x": [2.0, 5, 1, 3, 0]})
    code = "library(survival); fit <- coxph(Surv(t, e) ~ x, d)\n"
    expected = rscript(code + "list(b = coef(fit))", d=data)["b"].iloc[0, 0]
    assert r.run(code + "coef(fit)", d=data)["x"] == pytest.approx(expected, rel=1e-12)
    assert r.run("c(exists('fit'), exists('d'), exists('coxph'))").tolist() == [False] * 3


def test_values_are_data_whatever_their_names_and_text():
    values = {"code": '"); stop("ran', "x": None, "values": r.run("quote(stop('ran'))")}
    assert r.run("list(code, x, class(values))", **values) == [values["code"], None, "call"]


def test_a_block_prints_as_rscript_does_and_says_where_it_failed(capsys):
    assert r.run("1 + 1; invisible(5); 3") == 3
    assert capsys.readouterr().out == "[1] 2\n"
    with pytest.raises(r.RError, match=r"(?s)non-numeric.*In: log\(x\)"):
        r.run("x <- 'a'\nlog(x)\n2")
    with pytest.warns(r.RWarning, match="Session"):
        r.run("set.seed(1)")


def test_output_is_shown_while_r_is_still_at_work(tmp_path):
    seen = tmp_path / "seen"
    screen = SimpleNamespace(write=lambda text: seen.touch(), flush=lambda: None)
    with redirect_stdout(screen), r.using(timeout=60):
        assert r.run("cat('early'); while (!file.exists(seen)) Sys.sleep(0.01); 1", seen=seen) == 1


def test_a_session_keeps_its_state_to_itself(session):
    session["x"] = pd.Series({"a": 1.5})
    assert session.run("library(tools); options(digits = 3); y <- x * 2") is None
    session.package("base").set_seed(7)
    draws = [session.run("runif(1)"), session.call("runif", 1)]
    np.testing.assert_allclose(draws, rscript("set.seed(7); list(u = runif(2))")["u"].iloc[:, 0])
    assert session["y"]["a"] == 3
    assert session.run("format(pi) == '3.14' && file_ext('a.b') == 'b'") is True
    assert r.run("exists('y') || getOption('digits') == 3") is False
    del session["y"]
    assert ("x" in session, "y" in session) == (True, False)
    with pytest.raises(KeyError, match="no variable 'df'"):
        session["df"]


def test_files_are_written_across_calls_and_closed_at_the_end(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with r.Session() as own:
        own.run("out <- file('log.txt', 'w'); png('plot.png')")
        own.run("writeLines('one', out); plot(1:3)")
        pid = own.call("Sys.getpid")
    assert (tmp_path / "log.txt").read_text() == "one\n"
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert is_gone(pid)
    with pytest.raises(r.RError, match="closed"):
        own.run("1")


def test_a_plot_is_added_to_across_calls(session):
    first = session.run("plot(1:3)")
    assert session.run("NULL") is None
    assert session.run("abline(h = 2, lwd = 9)")._repr_png_() != first._repr_png_()
    assert session.run("hist(1:9)").value["counts"].sum() == 9


def test_an_object_of_a_session_has_its_methods_and_follows_its_changes(session):
    session.run("print.box <- function(x) cat('box of', x$n); b <- list2env(list(n = 1))")
    box = session.run("structure(b, class = 'box')")
    session.run("b$n <- 2")
    assert repr(box) == "box of 2"
    session.run("b$n <- 3")
    assert r.run("x$n", x=box) == pickle.loads(pickle.dumps(box))["n"] == 3


def test_a_session_keeps_a_callback(session):
    session["twice"] = lambda x: 2 * x
    gc.collect()
    assert session.run("twice(4)") == 8
    with pytest.raises(r.RError, match="waiting"):
        session.run("f()", f=lambda: session.run("1"))


@pytest.mark.parametrize("code", ["Sys.sleep(600)", "repeat NULL"])
def test_ctrl_c_and_a_time_out_keep_the_state(session, code):
    session["kept"] = 1
    with ctrl_c_soon(session):
        session.run(code)
    with pytest.raises(r.RError, match="session goes on"), r.using(timeout=0.2):
        session.run(code)
    assert session.run("kept + 1") == 2


def test_a_session_that_a_background_job_starts_can_be_interrupted():
    previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        with r.Session() as own, pytest.raises(r.RError, match="goes on"), r.using(timeout=0.2):
            own.run("repeat NULL")
    finally:
        signal.signal(signal.SIGINT, previous)


def test_ctrl_c_amid_many_small_calls_keeps_the_state(session):
    session["kept"] = values = np.zeros(200_000)
    for _ in range(4):
        with ctrl_c_soon(session, 0.05):
            while True:
                session.run("x", x=values)
    assert "kept" in session


def test_an_r_that_ignores_ctrl_c_is_stopped_and_the_loss_is_told(session, monkeypatch):
    monkeypatch.setattr("uc_bridge.r.session._SECONDS_TO_OBEY", 0.2)
    with ctrl_c_soon(session):
        session.run("suspendInterrupts(repeat NULL)")
    with pytest.raises(r.RError, match="state is gone"):
        session.run("1")
    assert session.keys() == []


def test_a_crash_says_that_the_state_is_gone(session):
    fit = session.run("lm(mpg ~ wt, mtcars)")
    with pytest.raises(r.RError, match="state is gone"):
        session.run("x <- 1; quit('no')")
    pid = session.run("x <- 1; Sys.getpid()")
    os.kill(pid, signal.SIGKILL)
    assert eventually(lambda: is_gone(pid) and not session._r.is_running())
    with pytest.raises(r.RError, match="state is gone"):
        session["x"]
    assert (session.keys(), fit["rank"]) == ([], 2)


def test_threads_take_turns(session):
    session["n"] = 0
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda i: session.run("n <- n + 1; i", i=i), range(40)))
    assert (replies, session["n"]) == (list(range(40)), 40)


def test_a_fork_is_told_and_spares_its_parents_session(session):
    def child():
        with pytest.raises(r.RError, match="fork"):
            session.run("n <- 2")
        session.close()

    session["n"] = 1
    fork = multiprocessing.get_context("fork").Process(target=child)
    fork.start()
    fork.join()
    assert (fork.exitcode, session["n"]) == (0, 1)


def test_a_file_is_complete_when_python_ends_with_the_session_open(tmp_path):
    program = "from uc_bridge import r; s = r.Session(); s.run(\"cat(1, file = file('a', 'w'))\")"
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert (tmp_path / "a").read_text() == "1"


def test_a_session_ends_when_it_is_dropped_or_python_is_killed():
    pid = r.Session().call("Sys.getpid")
    assert is_gone(pid)
    program = "from uc_bridge import r; r.Session().run('cat(Sys.getpid(), fill = 9); repeat 1')"
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as parent:
        pid = int(parent.stdout.readline())
        parent.kill()
    assert eventually(lambda: is_gone(pid))
