"""A meter of every process of one Bulkhead home: how much memory they hold, and how much CPU they use."""

import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

_TICK = 0.5
_TICKS_A_MEMORY_SAMPLE = 4  # Reading PSS walks the page tables.


class Meter:
    """A context manager that measures its block. It samples, so it misses the last half second of each process."""

    def __init__(self, home: Path) -> None:
        self._home, self._ending = str(home), threading.Event()
        self._thread = threading.Thread(target=self._watch)
        self._ours: dict[psutil.Process, bool] = {}
        self.seconds = self.cpu = 0.0
        self.peak_bytes = 0

    def __enter__(self) -> Self:
        self._started = time.monotonic()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.seconds = time.monotonic() - self._started
        self._ending.set()
        self._thread.join()

    def _watch(self) -> None:
        spent: dict[psutil.Process, float] = {}
        ticks = 0
        while not self._ending.wait(_TICK):
            used, memory = 0.0, 0
            for process in psutil.process_iter():
                with suppress(psutil.Error):
                    if process not in self._ours:
                        self._ours[process] = process.environ().get("BULKHEAD_HOME") == self._home
                    if self._ours[process]:
                        before, spent[process] = spent.get(process, 0), sum(process.cpu_times()[:2])
                        used += spent[process] - before
                        memory += process.memory_full_info().pss if ticks % _TICKS_A_MEMORY_SAMPLE == 0 else 0
            self.cpu += used
            self.peak_bytes = max(self.peak_bytes, memory)
            ticks += 1
