"""The command line by which Ansible reaches a host, so that later requests can go there without Ansible."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

SSH_FAILED = 255
"""The exit status of ssh when it could not connect or log in."""


@dataclass(frozen=True)
class HostRoute:
    """A way to run commands on one host as one user."""

    login: tuple[str, ...]
    """The program that takes a shell command as its last argument: ssh, or a local shell."""
    become: str
    """The words that run a quoted command as another user, such as `sudo -n /bin/sh -c`. They may be empty."""
    python: str
    """The host's Python, quoted for its shell."""
    folder: str | None = None
    """The working directory, for a local shell."""

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        return cls(tuple(fields["login"]), fields["become"], fields["python"], fields["folder"])

    def command(self, script: str) -> list[str]:
        """Return the command line that runs a shell script on the host."""
        return [*self.login, f"{self.become} {shlex.quote(script)}" if self.become else script]
