"""Log in to a lab's hosts. This is apart from the fleet's other use cases so that it starts fast."""

import socket
from collections.abc import Sequence

from bulkhead.app.arguments import as_list
from bulkhead.app.context import LabContext
from bulkhead.app.lab_hosts import LabHosts
from bulkhead.errors import InputError
from bulkhead.spec.values import suggestion


def ssh_command(lab: LabContext, host: str, command: Sequence[str] = ()) -> list[str]:
    """Return the command line that logs in to one of the lab's hosts, or that runs `command` there."""
    hosts = LabHosts(lab)
    if host not in (known := [instance.name for instance in hosts.instances]):
        raise InputError(f"the lab has no host {host!r}; {suggestion(host, known, 'see `bulkhead fleet list`')}")
    return ["ssh", "-F", str(hosts.ssh_config), "--", host, *as_list(command)]


def tunnel(lab: LabContext, address: str, port: int, ssh: socket.socket) -> None:
    """Connect to a host on AWS, and pass the connection over the socket `ssh`, as SSH's ProxyUseFdpass expects."""
    lab.target.hosts.tunnel(address, port, ssh)
