"""The process of the engine, run for the Automation API with an environment and signals that Bulkhead controls."""

import signal
import subprocess
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path

from pulumi import automation
from semver import VersionInfo

from bulkhead import processes
from bulkhead.deploy.locks import running_mark
from bulkhead.deploy.project import ENGINE_MARK
from bulkhead.programs import manifest


class EngineCommand(automation.PulumiCommand):
    """A runner of the engine. The stock one would pass on the whole environment, and the terminal's Ctrl-C."""

    def __init__(self, executable: Path, environment: Mapping[str, str]) -> None:
        self.command = str(executable)
        self.version = VersionInfo.parse(manifest.programs()[manifest.PULUMI].version)
        self._environment = environment
        self._lock = threading.Lock()
        self._changing: set[subprocess.Popen[bytes]] = set()
        self.interrupted = False

    def run(
        self,
        args: list[str],
        cwd: str,
        additional_env: Mapping[str, str],
        on_output: automation.OnOutput | None = None,
        on_error: automation.OnOutput | None = None,
    ) -> automation.CommandResult:
        """Run the engine to its end. Raise `CommandError` if it fails."""
        changes = args[0] in ("up", "refresh", "destroy", "preview")
        marks = {"PULUMI_AUTOMATION_API": "true"} | ({ENGINE_MARK: cwd} if changes else {})
        marks |= {"PULUMI_EXPERIMENTAL": "true"} if {"--plan", "--save-plan"} & set(args) else {}
        with tempfile.TemporaryFile() as errors:
            with self._lock:
                if changes and self.interrupted:
                    raise automation.CommandError(automation.CommandResult("", "interrupted", 1))
                process = processes.start(
                    [self.command, "--non-interactive", *args],
                    environment={**self._environment, **additional_env, **marks},
                    cwd=cwd,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                )
                if changes:
                    self._changing.add(process)
            (mark := running_mark(Path(cwd), process.pid)).touch()
            lines = []
            with process:
                for raw in process.stdout or ():
                    lines.append(raw.decode(errors="replace").rstrip())
                    if on_output:
                        on_output(lines[-1])
            with self._lock:
                self._changing.discard(process)
            if process.returncode >= 0:
                mark.unlink(missing_ok=True)
            errors.seek(0)
            result = automation.CommandResult(
                "\n".join(lines), errors.read().decode(errors="replace"), process.returncode
            )
        if result.code != 0:
            raise automation.CommandError(result)
        return result

    def interrupt(self) -> None:
        """Interrupt the running engines.

        The first time, each finishes the calls under way and records them. The second time, each stops at once.
        """
        with self._lock:
            self.interrupted = True
            for process in self._changing:
                process.send_signal(signal.SIGINT)
