"""The dnsmasq in each VPC's router. It has no upstream server, so no query leaves the sandbox."""

import subprocess
from collections.abc import Mapping

from bulkhead import processes
from bulkhead.errors import BulkheadError
from bulkhead.sandbox import requirements
from bulkhead.sandbox.network.namespaces import NetworkNamespace

_END_WITH_THIS_THREAD = ("setpriv", "--pdeathsig=KILL")
_DNSMASQ = ("dnsmasq", "--no-daemon", "--no-resolv", "--no-hosts", "--bind-interfaces", "--conf-file=-")


class Resolvers:
    """The running DNS servers. Each ends with the thread that started it, however that thread ends."""

    def __init__(self) -> None:
        self._running: dict[str, tuple[str, subprocess.Popen[bytes]]] = {}

    def apply(self, configurations: Mapping[str, str], namespaces: Mapping[str, NetworkNamespace]) -> None:
        """Run one server for each VPC. Restart one only if its configuration has changed or it has died."""
        for vpc_id, (configuration, server) in list(self._running.items()):
            if configurations.get(vpc_id) != configuration or server.poll() is not None:
                del self._running[vpc_id]
                server.kill()
                server.wait()
        for vpc_id in configurations.keys() - self._running.keys():
            self._running[vpc_id] = configurations[vpc_id], _start(namespaces[vpc_id], configurations[vpc_id])


def _start(namespace: NetworkNamespace, configuration: str) -> subprocess.Popen[bytes]:
    with namespace.entered():
        server = processes.start(
            [*_END_WITH_THIS_THREAD, *_DNSMASQ],
            environment={"PATH": requirements.search_path()},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
    assert server.stdin
    assert server.stderr
    with server.stdin:
        server.stdin.write(configuration.encode())
    with server.stderr:
        first_line = next(filter(bytes.strip, server.stderr), b"it gave no reason")
    if b"started" not in first_line:  # dnsmasq says this once it listens.
        server.kill()
        server.wait()
        raise BulkheadError(f"the sandbox's DNS server did not start: {first_line.decode(errors='replace').strip()}")
    return server
