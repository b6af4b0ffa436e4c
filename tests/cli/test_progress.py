"""The progress bar."""

import io
import sys
import time

from procreg.cli import progress
from tests.support.commands import wait_until


def capture_stderr(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "DISPLAY_DELAY_SECONDS", 0)
    monkeypatch.setattr(progress, "REFRESH_INTERVAL_SECONDS", 0.005)
    monkeypatch.setenv("TERM", "xterm")
    return stream


def test_a_terminal_gets_a_bar_that_is_erased_before_each_line(monkeypatch):
    stream = capture_stderr(monkeypatch, is_terminal=True)
    with progress.Progress(4, "jobs") as bar:
        bar.finished_count = 1
        wait_until(lambda: "1/4 jobs" in stream.getvalue())
        bar.print_line("WARNING: visible", stream)
    assert stream.getvalue().split("\n")[0].rpartition("\r")[2] == "WARNING: visible"


def test_a_pipe_gets_no_bar(monkeypatch):
    stream = capture_stderr(monkeypatch, is_terminal=False)
    with progress.Progress(4, "jobs") as bar:
        time.sleep(0.05)
        bar.print_line("WARNING: visible", stream)
    assert stream.getvalue() == "WARNING: visible\n"
