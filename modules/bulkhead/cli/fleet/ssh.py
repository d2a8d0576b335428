"""The command `bulkhead fleet ssh`, and the hidden one through which SSH reaches a host on AWS."""

import os
import socket
import sys
from typing import Annotated

import typer

from bulkhead.cli import options
from bulkhead.cli.fleet import flags


def ssh(
    host: Annotated[str, typer.Argument(metavar="HOST")],
    command: Annotated[list[str] | None, typer.Argument(metavar="[COMMAND]...")] = None,
    lab: options.Lab = None,
) -> None:
    """Log in to one of the lab's hosts, or run a command on it. The exit status is that command's."""
    words = command or []
    os.execvp("ssh", list(flags.open_fleet(lab).ssh_command(host, words[1:] if words[:1] == ["--"] else words)))


def tunnel(address: str, port: int, lab: options.Lab = None) -> None:
    """Serve as SSH's ProxyCommand for a host on AWS. SSH gives it a socket as its standard output."""
    fleet = flags.open_fleet(lab)
    with socket.fromfd(sys.stdout.fileno(), socket.AF_UNIX, socket.SOCK_STREAM) as to_ssh:
        fleet.tunnel(address, port, to_ssh)
