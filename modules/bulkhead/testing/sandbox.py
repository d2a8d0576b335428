"""The value of the `bulkhead_sandbox` fixture."""

from typing import TYPE_CHECKING

import pytest

import bulkhead
from bulkhead.app.reusable import ReusableSandbox

if TYPE_CHECKING:
    import boto3
    from testinfra.host import Host


class SandboxFixture:
    """A deployed copy of the lab that one test may change as it likes."""

    def __init__(self, reusable: ReusableSandbox) -> None:
        self._reusable = reusable

    def __repr__(self) -> str:
        return f"<the test sandbox in {self._reusable.sandbox.home}>"

    def live(self) -> "bulkhead.EstateView":
        """Read the sandbox as it is now, and return its estate, which has `verify()`, `reach()` and `can()`."""
        return self._reusable.live()

    def session(self, account_name: str, *, role: str | None = None) -> "boto3.Session":
        """Return a boto3 session as the administrator of an account, such as "tenant-a", or as one of its roles."""
        return self._reusable.session(account_name, role)

    def host(self, name: str) -> "Host":
        """Return a testinfra host, such as "tenant-a-gpu-0", that the roles have configured. Commands run as root.

        The test is skipped where hosts cannot run, as without root.
        """
        from bulkhead.testing.hosts import WatchedHost  # Most tests need no hosts.

        __tracebackhide__ = True
        reusable = self._reusable
        if obstacle := reusable.hosts_obstacle():
            pytest.skip(f"the sandbox's hosts cannot run here: {obstacle}")
        return WatchedHost(
            name,
            reusable.ssh_config(name),
            before_command=reusable.wait_for_network,
            on_change=reusable.note_host_change,
        )

    def environment(self, account_name: str = "management", *, role: str | None = None) -> dict[str, str]:
        """Return a whole environment in which `aws`, `pulumi`, `bulkhead` or any other program uses this sandbox."""
        return self._reusable.environment(account_name, role)
