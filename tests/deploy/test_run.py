import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

from bulkhead.deploy import order
from bulkhead.deploy.results import StackOutcome, StackResult
from bulkhead.deploy.run import run
from bulkhead.spec import load
from support.labs import with_tenants

LAYERS = order.layers(reversed(order.stacks(load.loads(with_tenants(6)).lab)))


class Engines:
    interrupted = False

    def __init__(self):
        self.told = threading.Event()

    def interrupt(self):
        self.interrupted = True
        self.told.set()


def outcomes(operation, at_once=3, engines=None):
    results = run(
        LAYERS,
        lambda stack: StackResult(stack, operation(stack.rpartition(".")[2]) or StackOutcome.DONE),
        at_once=at_once,
        engines=engines or Engines(),
        watcher=Mock(),
    )
    return {result.name.rpartition(".")[2]: result.outcome for result in results}


def test_layers_run_in_order_and_tenants_together_within_the_bound():
    started, running, most, three = [], set(), [], threading.Barrier(3, timeout=10)

    def operation(owner):
        started.append(owner)
        running.add(owner)
        if owner.startswith("t"):
            three.wait()
        most.append(len(running))
        running.remove(owner)

    assert set(outcomes(operation).values()) == {StackOutcome.DONE}
    assert started[:2] == ["organization", "platform"]
    assert max(most) == 3


def test_a_failed_tenant_stops_no_other():
    found = outcomes(lambda owner: StackOutcome.FAILED if owner == "t5" else None, at_once=1)
    assert [owner for owner, outcome in found.items() if outcome is not StackOutcome.DONE] == ["t5"]


def test_a_failed_platform_holds_back_the_tenants():
    found = outcomes(lambda owner: StackOutcome.FAILED if owner == "platform" else None)
    assert list(found.values()) == [StackOutcome.DONE, StackOutcome.FAILED, *[StackOutcome.SKIPPED] * 6]


def test_after_ctrl_c_no_stack_starts():
    engines, handler = Engines(), signal.getsignal(signal.SIGINT)

    def operation(owner):
        if owner == "t5":
            os.kill(os.getpid(), signal.SIGINT)
            assert engines.told.wait(10)

    assert list(outcomes(operation, 1, engines).values()) == [StackOutcome.DONE] * 3 + [StackOutcome.SKIPPED] * 5
    assert signal.getsignal(signal.SIGINT) is handler


def test_a_run_works_from_a_thread_that_cannot_handle_signals():
    with ThreadPoolExecutor(1) as pool:
        assert set(pool.submit(outcomes, lambda _: None).result().values()) == {StackOutcome.DONE}


def test_less_memory_means_fewer_stacks_but_never_none():
    assert (
        1 == order.stacks_at_once(0) < order.stacks_at_once(4 * order.GIB) < order.stacks_at_once(order.DEFAULT_MEMORY)
    )
