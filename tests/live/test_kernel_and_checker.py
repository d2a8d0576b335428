"""What the Linux kernel does with packets in seeded networks, compared with what the checker computes."""

import random
import resource
from collections import Counter

import pytest

from bulkhead.live.packets import Prober
from bulkhead.sandbox.network.namespaces import socket_opener
from bulkhead.sandbox.network.network import RunningNetwork
from support import random_networks
from support.networks import entry, peered, rule

FAULTS_EACH, PROBES_EACH = 3, 400


def trials_of(network, layout, seed=0):
    with socket_opener(network.borrow) as opener:
        return Prober(opener, random.Random(seed)).trials(layout.estate().network, PROBES_EACH)


@pytest.mark.parametrize(
    ("seeds", "least"), [(range(4), 5_000), pytest.param(range(4, 104), 100_000, marks=pytest.mark.exhaustive)]
)
@pytest.mark.usefixtures("packets_can_be_sent")
def test_they_agree_on_random_layouts_and_after_each_fault(seeds, least):
    """Each fault is applied to the network while it runs."""
    tally = Counter()
    for seed in seeds:
        layout = random_networks.layout(rng := random.Random(seed))
        with RunningNetwork() as network:
            for step, fault in enumerate([None, *rng.sample(random_networks.FAULTS, FAULTS_EACH)]):
                if fault:
                    fault(layout, rng)
                network.apply(layout.estate())
                trials = trials_of(network, layout, f"{seed} {step}")
                assert [trial for trial in trials if not trial.agrees] == [], (seed, step, fault)
                tally.update(trial.observed for trial in trials)
    print(f"{tally.total()} probes in {len(seeds)} layouts agree: {dict(tally)}")
    assert tally.total() >= least
    assert tally["answered"] >= tally.total() / 4
    assert tally["arrives with no reply"] > len(seeds)


@pytest.mark.parametrize(
    "fault",
    [
        {"near": {"routes": []}},
        {"far": {"outbound": [entry(100, "allow", protocol="6", first=0, last=1023)]}},
        {"server": {"inbound": [rule("sg-server")]}},
    ],
)
def test_a_kernel_that_holds_something_else_disagrees_in_both_directions(network, fault):
    def ssh(trials):
        [found] = (trial for trial in trials if trial.subject == "client (10.1.0.9) -> server (10.2.0.9) tcp/22")
        return found.computed, found.observed, bool(found.evidence)

    network.apply(peered().estate())
    assert ssh(trials_of(network, peered(), 1)) == ("answered", "answered", False)
    assert ssh(trials_of(network, peered(**fault), 2)) == ("blocked", "answered", True)
    network.apply(peered(**fault).estate())
    assert ssh(trials_of(network, peered(), 3)) == ("answered", "blocked", True)


def test_a_low_limit_on_open_files_loses_no_probe(network, monkeypatch):
    def results(seed):
        return {(trial.subject, trial.observed) for trial in trials_of(network, peered(), seed)}

    network.apply(peered().estate())
    in_one_batch = results(1)
    limit = 2 * len(in_one_batch)  # This allows about half of the probes in a batch.
    monkeypatch.setattr(resource, "getrlimit", lambda _: (limit, limit))
    monkeypatch.setattr(resource, "setrlimit", lambda *_: None)
    assert results(2) == in_one_batch
    assert {"answered", "blocked"} <= {observed for _, observed in in_one_batch}
