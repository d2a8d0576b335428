"""Send real packets and make real calls in a sandbox, and set the results beside the computed verdict."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

from bulkhead.estate.model import Estate
from bulkhead.isolation.findings import Report
from bulkhead.live import lookups, verdict
from bulkhead.live.packets import Prober
from bulkhead.live.probes import Opener
from bulkhead.sandbox import needs, trials
from bulkhead.sandbox.hosts.hosts import Hosts
from bulkhead.sandbox.network.namespaces import opening
from bulkhead.sandbox.network.network import RunningNetwork
from bulkhead.sandbox.sandbox import Sandbox


def compare(sandbox: Sandbox, region: str, estate: Estate, computed: Report) -> Report:
    """Return the computed verdict, with a finding for each trial that disagrees with it."""
    tried, undecided = trials.calls(sandbox.start(), estate, region), 0
    if not (obstacle := needs.network_obstacle()):
        with _network(Hosts(sandbox.folder.path), estate) as opener:
            prober = Prober(opener, randomness := random.Random())
            tried += [*prober.trials(estate.network), *lookups.trials(estate, opener, randomness)]
            undecided = prober.undecided
    return verdict.combined(computed, tried, undecided=undecided, obstacle=obstacle)


@contextmanager
def _network(hosts: Hosts, estate: Estate) -> Iterator[Opener]:
    """Open sockets in the network that the hosts are in. With no hosts, build one that lasts as long as the block."""
    if hosts.running():
        hosts.settle()
        with opening(hosts.borrow) as opener:
            yield opener
    else:
        with RunningNetwork() as network, opening(network.borrow) as opener:
            network.apply(estate)
            yield opener
