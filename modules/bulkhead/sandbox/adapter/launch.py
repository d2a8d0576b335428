"""Start terraform-provider-aws. This module imports little, so the provider starts while the adapter still loads."""

import os
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from bulkhead import processes

_HANDSHAKE = {
    "TF_PLUGIN_MAGIC_COOKIE": "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
    "PLUGIN_PROTOCOL_VERSIONS": "5",
}
# By default the provider logs every request, secrets included, for Terraform to filter.
_QUIET = dict.fromkeys(("TF_LOG", "TF_LOG_SDK", "TF_LOG_PROVIDER", "TF_LOG_PROVIDER_AWS"), "off")
# With both set, the provider's waiters do not sleep between polls. It is a hook for its own tests, and writes nothing.
_NO_WAITS = {"VCR_MODE": "REPLAY_ONLY", "VCR_PATH": tempfile.gettempdir()}
# The engine's setting for the collector is too lax for the provider's heap. The provider mostly waits for the sandbox,
# so more threads would only spin.
_GO_RUNTIME = {"GOGC": "100", "GOMAXPROCS": "1"}
PROVIDER_SETTINGS = _QUIET | _NO_WAITS | _GO_RUNTIME
"""A provider that calls a sandbox runs with these variables."""


class ProviderError(Exception):
    """The provider refused a call, or the adapter could not make it."""


class ProviderProcess:
    """One process of the provider. It is in the adapter's process group, which is what the engine kills."""

    def __init__(self, program: Path) -> None:
        self.program = program
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the process
        self._process = processes.start(
            [program],
            environment={**os.environ, **_HANDSHAKE, **PROVIDER_SETTINGS},
            stdout=subprocess.PIPE,
            stderr=self._log,
            own_session=False,
        )

    def wait_for_socket(self) -> Path:
        """Return the path of the socket on which the provider listens, once it does."""
        assert self._process.stdout is not None
        with self._process.stdout as greeting:
            parts = greeting.readline().decode().split("|")
        if len(parts) < 5:
            raise ProviderError(f"{self.program.name} did not start: {self.last_error()}")
        return Path(parts[3])

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()
        self._process.wait()

    def last_error(self) -> str:
        """Return the start of the provider's panic, or else the end of its log."""
        self._log.seek(0)
        log = self._log.read().decode(errors="replace")
        return log[log.find("panic:") :][:1000] if "panic:" in log else log[-1000:].strip()
