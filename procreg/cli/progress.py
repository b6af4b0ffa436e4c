"""A progress bar on standard error, shown only on a terminal and only after a delay."""

import os
import sys
import threading
from typing import Any, Self, TextIO

lazy from tqdm import tqdm

DISPLAY_DELAY_SECONDS = 1.5
REFRESH_INTERVAL_SECONDS = 0.2
BAR_FORMAT = "{bar:24} {n_fmt}/{total_fmt} {unit} [{elapsed}<{remaining}]"


class Progress:
    """Counts finished items. A thread refreshes the bar, so that its clock advances during one long item."""

    def __init__(self, total: int, unit: str, quiet: bool = False) -> None:
        self.finished_count = 0
        self._total, self._unit = total, unit
        self._bar: tqdm[Any] | None = None  # created after the delay, so that a short command never imports tqdm
        self._lock = threading.Lock()
        self._closed = threading.Event()
        if not quiet and sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            threading.Thread(target=self._refresh_until_closed, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed.set()
            if self._bar is not None:
                self._bar.close()

    def print_line(self, line: object, stream: TextIO) -> None:
        """Print `line` to `stream`, above the bar."""
        with self._lock:
            if self._bar is not None:
                self._bar.clear()
            print(line, file=stream, flush=True)

    def _refresh_until_closed(self) -> None:
        timeout = DISPLAY_DELAY_SECONDS
        while not self._closed.wait(timeout):
            timeout = REFRESH_INTERVAL_SECONDS
            with self._lock:
                if self._closed.is_set():
                    return
                if self._bar is None:
                    tqdm.set_lock(threading.RLock())  # its default lock is a semaphore, which leaks on SIGKILL
                    self._bar = tqdm(
                        total=self._total,
                        initial=self.finished_count,
                        unit=self._unit,
                        bar_format=BAR_FORMAT,
                        leave=False,
                    )
                self._bar.n = self.finished_count
                self._bar.refresh()
