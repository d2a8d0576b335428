"""Run an operation of the engine on several stacks, within a bound on memory, and report their progress."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from bulkhead.app.context import LabContext
from bulkhead.deploy import order, run
from bulkhead.deploy.results import StackOutcome, StackResult, StackWatcher
from bulkhead.deploy.state import StackState
from bulkhead.errors import BulkheadError, InputError

if TYPE_CHECKING:
    from bulkhead.deploy.engine import Engine

Layers = Sequence[Sequence[str]]
Read = Callable[[str, StackWatcher], StackResult]
Change = Callable[[str, StackWatcher, bool], StackResult]
"""Its last argument says whether the stack has just been recovered after a kill, and so must be refreshed."""

_LEAST_GIB, _MOST_GIB = 2, 4096


class StackRunner:
    """Runs stacks layer by layer for one use case, whose clock starts when this is made."""

    def __init__(self, lab: LabContext, memory: float | None = None) -> None:
        """`memory` is in GiB. By default it is 7, or what is free."""
        if memory is not None and not (isinstance(memory, int | float) and _LEAST_GIB <= memory <= _MOST_GIB):
            raise InputError(f"{memory!r} is no use as --memory; give it in GiB, from {_LEAST_GIB} to {_MOST_GIB}")
        self.lab, self._memory, self._started = lab, memory, time.monotonic()

    def read(self, engine: "Engine", stacks: Sequence[str], operation: Read) -> list[StackResult]:
        """Run an operation that changes nothing, and so needs no order among the stacks."""
        return self._run(engine, [stacks], operation)

    def change(self, engine: "Engine", layers: Layers, operation: Change) -> list[StackResult]:
        """Run an operation that changes the cloud. Each stack first recovers from any command that was killed."""
        with self.lab.target.changing() as may_need_recovery:

            def change_stack(stack: str, watcher: StackWatcher) -> StackResult:
                try:
                    recover = partial(self._recover, engine, watcher)
                    return operation(stack, watcher, may_need_recovery and engine.edit_state(stack, watcher, recover))
                except BulkheadError as error:  # It is this stack's failure, and the others in its layer go on.
                    return StackResult(stack, StackOutcome.FAILED, errors=(str(error),))

            return self._run(engine, layers, change_stack)

    def summary(self, stacks: Sequence[StackResult]) -> dict[str, Any]:
        """Return the fields that every `RunResult` has, for a use case that ends now."""
        return {
            "lab": self.lab.spec.name,
            "stacks": tuple(stacks),
            "seconds": round(time.monotonic() - self._started, 1),
            "logs": {stack.name: self.lab.target.project.log(stack.name) for stack in stacks},
        }

    def _run(self, engine: "Engine", layers: Layers, operation: Read) -> list[StackResult]:
        memory = self._memory * order.GIB if self._memory else min(order.DEFAULT_MEMORY, order.available_memory())
        stacks = [stack for layer in layers for stack in layer]
        with self.lab.callbacks.running_stacks() as watcher, engine.opening(stacks):
            return run.run(
                layers,
                lambda stack: operation(stack, watcher),
                at_once=order.stacks_at_once(memory),
                engines=engine.command,
                watcher=watcher,
            )

    def _recover(self, engine: "Engine", watcher: StackWatcher, state: StackState) -> bool:
        """Resolve the operations that the state records as under way, and return whether there were any."""
        if not state.pending:
            return False
        # These import boto3, and are needed only after a kill.
        from bulkhead.deploy import recovery, scratch_backend
        from bulkhead.preview.compare import provider_behaviour

        defaults = {kind: facts.get("defaults", {}) for kind, facts in provider_behaviour().items()}
        with scratch_backend.refreshing(engine.command, state.stack) as refresh:
            recovery.resolve_pending_operations(state, self.lab.target.caller, refresh, defaults, watcher.notice)
        return True


def all_done(results: Sequence[StackResult]) -> bool:
    return all(result.outcome is StackOutcome.DONE for result in results)
