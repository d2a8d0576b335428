"""Put the telemetry agent on a lab's running hosts, and take it off again. Nothing here drains a host."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from bulkhead.app.context import LabContext
from bulkhead.app.lab_hosts import LabHosts
from bulkhead.errors import BulkheadError
from bulkhead.fleet.instances import Instance
from bulkhead.fleet.shell import HostShell
from bulkhead.telemetry import agent_setup
from bulkhead.telemetry.certificates import Authority
from bulkhead.telemetry.settings import ExpectedHost

_HOSTS_AT_ONCE = 32
_ANSWER_SECONDS = 300  # A host that hangs must not keep the others from their agents for ever.

Failures = dict[str, str]
"""What went wrong on each host that failed, by its name. One host's failure does not stop the others."""


def expected(hosts: Sequence[Instance]) -> list[ExpectedHost]:
    """Return what the hub is told of the hosts that should report."""
    return [
        ExpectedHost(tenant=host.tenant, name=host.name, instance_id=host.id, instance_type=host.type, gpus=host.gpus)
        for host in hosts
    ]


def install(lab: LabContext, hosts: LabHosts, only: Sequence[Instance] | None = None) -> Failures:
    """Install and enrol the agent on all the hosts, or on `only` these. Repeating it changes nothing."""
    authority, url = Authority(lab.target.telemetry.authority()), lab.target.telemetry.ingest_url
    urls = {tenant.name: url(tenant.name) for tenant in hosts.tenants}
    return _on_each(hosts, only, lambda shell, host: agent_setup.install(shell, host, urls[host.tenant], authority))


def remove(lab: LabContext, hosts: LabHosts, only: Sequence[Instance] | None = None) -> Failures:
    """Remove the agent, with its key and whatever it has not yet sent. A host that has none is left as it is."""
    return _on_each(hosts, only, agent_setup.remove)


def _on_each(hosts: LabHosts, only: Sequence[Instance] | None, act: Callable[[HostShell, Instance], None]) -> Failures:
    chosen, ssh_config = hosts.instances if only is None else only, hosts.ssh_config
    shell = HostShell(lambda: ssh_config, _ANSWER_SECONDS)

    def failure_on(host: Instance) -> str | None:
        try:
            act(shell, host)
        except BulkheadError as error:
            return str(error).removeprefix(f"{host.name}: ")
        return None

    with ThreadPoolExecutor(_HOSTS_AT_ONCE) as threads:
        outcomes = zip(chosen, threads.map(failure_on, chosen), strict=True)
        return {host.name: failure for host, failure in outcomes if failure is not None}
