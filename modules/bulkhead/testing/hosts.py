"""A testinfra host that notices when a test may have changed it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from testinfra.backend.ssh import SshBackend
from testinfra.host import Host

# All the other modules only read.
_MODULES_THAT_CHANGE = ("ansible", "puppet_resource", "salt")


class _Backend(SshBackend):  # type: ignore[misc]
    """Runs commands as root over SSH, with no master connection that would outlive the host."""

    def __init__(self, name: str, ssh_config: Path, before_command: Callable[[], None]) -> None:
        super().__init__(name, ssh_config=str(ssh_config), controlpersist=0, sudo=True)
        self._before_command = before_command

    def run(self, command: str, *arguments: str, **options: Any) -> Any:
        self._before_command()
        return super().run(command, *arguments, **options)


class WatchedHost(Host):  # type: ignore[misc]
    """A host that calls `on_change` when a test runs a command of its own, since nobody can tell what that does.

    testinfra's modules, such as `file` and `service`, only read. They go through a second host that is not watched.
    """

    def __init__(
        self, name: str, ssh_config: Path, *, before_command: Callable[[], None], on_change: Callable[[], None]
    ) -> None:
        self._reader, self._on_change = Host(_Backend(name, ssh_config, before_command)), on_change
        self._reader.backend.set_host(self._reader)

    def __repr__(self) -> str:
        return repr(self._reader)

    @property
    def backend(self) -> Any:
        """The connection, through which `run`, `check_output` and their like send their commands."""
        self._on_change()
        return self._reader.backend

    def exists(self, command: str) -> bool:
        return bool(self._reader.exists(command))

    def find_command(self, *arguments: Any, **options: Any) -> str:
        return str(self._reader.find_command(*arguments, **options))

    def __getattr__(self, name: str) -> Any:
        if name in _MODULES_THAT_CHANGE:
            self._on_change()
        return getattr(self._reader, name)
