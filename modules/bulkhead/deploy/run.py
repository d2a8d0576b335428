"""The schedule of a deployment: one layer of stacks after another, and the stacks of a layer side by side."""

import signal
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from typing import Protocol

from bulkhead.deploy.results import StackOutcome, StackResult, StackWatcher
from bulkhead.signals import handled_by

_WAKE_SECONDS = 0.2  # A signal that lands on another thread is handled only once the main one wakes.


class Interruptible(Protocol):
    """The engines of a run, which Ctrl-C interrupts together."""

    interrupted: bool

    def interrupt(self) -> None: ...


def run(
    layers: Sequence[Sequence[str]],
    operation: Callable[[str], StackResult],
    *,
    at_once: int,
    engines: Interruptible,
    watcher: StackWatcher,
) -> list[StackResult]:
    """Apply an operation to each stack. One that fails stops the later layers, but not the others in its own."""
    results: list[StackResult] = []

    def one(stack: str) -> StackResult:
        held_back = engines.interrupted or any(result.outcome is not StackOutcome.DONE for result in results)
        result = StackResult(stack, StackOutcome.SKIPPED) if held_back else operation(stack)
        watcher.finished(result)
        return result

    with _handling_interrupts(engines, watcher), ThreadPoolExecutor(at_once) as pool:
        for layer in layers:
            running = [pool.submit(one, stack) for stack in layer]
            while wait(running, _WAKE_SECONDS).not_done:
                pass
            results += [future.result() for future in running]
    return results


def _handling_interrupts(engines: Interruptible, watcher: StackWatcher) -> AbstractContextManager[None]:
    """Turn Ctrl-C, SIGTERM and SIGHUP into an interruption that lets the engines record their calls."""

    def stop(*_: object) -> None:
        first = not engines.interrupted
        engines.interrupt()
        if first:
            watcher.notice(
                "Stopping once the calls under way are recorded; a database takes the longest. "
                "A second Ctrl-C stops now, and can leave resources that Pulumi does not know of."
            )

    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return handled_by(stop, signal.SIGINT, signal.SIGTERM, *(() if under_nohup else (signal.SIGHUP,)))
