"""One bash for a whole page, as an operator has one terminal, so that a block can use what an earlier one has set."""

import os
import select
import shlex
import signal
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bulkhead import processes
from bulkhead.errors import BulkheadError
from bulkhead.files import write_atomically

BLOCK_TIMEOUT_SECONDS = 1800
MAX_OUTPUT_BYTES = 16 * 2**20


@dataclass(frozen=True)
class BlockResult:
    """A block's exit status, and its stdout and stderr together, as a terminal would show them."""

    status: int
    output: str


class PageShell:
    """A running bash that sources one block at a time. It keeps each block and its output in `scratch`."""

    def __init__(
        self, environment: Mapping[str, str], cwd: Path, scratch: Path, timeout: float = BLOCK_TIMEOUT_SECONDS
    ) -> None:
        self._script, self._output, self._timeout = scratch / "step.sh", scratch / "step.out", timeout
        self._bash = processes.start(
            ["bash", "--noprofile", "--norc", "-u"],
            environment=environment,
            cwd=cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )

    @property
    def is_alive(self) -> bool:
        return self._bash.poll() is None

    def run(self, script: str, *, strict: bool) -> BlockResult:
        """Run a block. If `strict`, the first command that fails ends the shell, even within a pipeline."""
        write_atomically(self._script, script)
        self._output.unlink(missing_ok=True)  # A background job of an earlier block keeps writing to the old file.
        source, output = shlex.quote(str(self._script)), shlex.quote(str(self._output))
        settings = "-eo pipefail" if strict else "+eo pipefail"
        reply = self._ask(f"set {settings}; . {source} </dev/null >{output} 2>&1; printf '%s\\0' $?")
        status = self._bash.wait() if reply is None else int(reply)
        self._refuse_excess_output()
        printed = self._output.read_text(errors="replace") if self._output.exists() else ""
        return BlockResult(status, printed.replace(f"{self._script}: ", ""))

    def lookup(self, name: str) -> str:
        """Return the value of a shell variable, which is empty if it is not set."""
        return self._ask(f"printf '%s\\0' \"${{{name}-}}\"") or ""

    def close(self) -> None:
        """Kill the shell and its background jobs."""
        if self._bash.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._bash.pid, signal.SIGKILL)
        with suppress(BrokenPipeError), self._bash:
            pass

    def _ask(self, line: str) -> str | None:
        """Send bash a line, and return its reply up to a NUL, or None if the shell has ended."""
        assert self._bash.stdin
        assert self._bash.stdout
        with suppress(BrokenPipeError):
            os.write(self._bash.stdin.fileno(), f"{line}\n".encode())
        reply, deadline = b"", time.monotonic() + self._timeout
        while not reply.endswith(b"\0"):
            if select.select([self._bash.stdout], [], [], 0.1)[0]:
                if not (chunk := os.read(self._bash.stdout.fileno(), 65536)):
                    return None
                reply += chunk
            elif not self.is_alive:
                return None
            elif time.monotonic() > deadline:
                raise BulkheadError(f"it had not ended after {self._timeout:g} seconds")
            self._refuse_excess_output()
        return reply[:-1].decode(errors="replace")

    def _refuse_excess_output(self) -> None:
        if self._output.exists() and self._output.stat().st_size > MAX_OUTPUT_BYTES:
            raise BulkheadError(f"it printed more than {MAX_OUTPUT_BYTES // 2**20} MiB")
