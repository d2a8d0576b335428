"""Run the rollout's playbooks, and read what they did to each host."""

import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import psutil

from bulkhead import files, folders, processes
from bulkhead.errors import BulkheadError, InputError
from bulkhead.fleet.inventory import literal
from bulkhead.fleet.redaction import is_encrypted, redact
from bulkhead.fleet.roles import LOGIN_IN_URL, Roles

_MARK = "BULKHEAD_ROLLOUT"
_FORKS = 50
_GRACE_SECONDS = 60


@dataclass(frozen=True)
class Change:
    task: str
    diff: str


@dataclass
class Result:
    """One host's part in one run."""

    error: str | None = None
    changes: list[Change] = field(default_factory=list)
    reports: dict[str, Any] = field(default_factory=dict)
    """What the rollout's own actions returned, by their names."""


@dataclass
class Ansible:
    inventories: Sequence[str]
    timeout: int
    """For any one task."""
    mitogen: bool = True
    environment: Mapping[str, str] = field(default_factory=dict)
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    owner: str = ""
    """The journal's path. It marks the processes, so that a later command can find those of a killed one."""
    interrupt_jobs: bool = False
    """Whether the roles may go ahead on a host whose GPUs are in use."""
    full_check: bool = False
    """Whether to run the roles in check mode even on a host whose transcript shows that nothing has changed."""
    _scratch: Path = field(init=False)

    @contextmanager
    def connected(self) -> Iterator[None]:
        """SSH connections are shared among the runs within, and closed after them."""
        with tempfile.TemporaryDirectory(prefix="bh-", dir="/tmp") as scratch:  # a socket's path must be short
            self._scratch = Path(scratch)
            try:
                yield
            finally:
                for master in self._scratch.glob("ssh/*"):
                    processes.run(["ssh", "-F", os.devnull, "-O", "exit", "-S", master, "-"], environment=os.environ)

    def matching(self, pattern: str) -> list[str]:
        command = [*self._command("adhoc"), "--list-hosts", "--", pattern]
        done = processes.run(command, environment=self._environment())
        if done.returncode:
            raise InputError(f"Ansible: {_cause(done.stderr)}")
        return [line.strip() for line in done.stdout.decode().splitlines()[1:]]

    def run(
        self,
        playbook: str,
        hosts: Collection[str],
        *,
        roles: Roles | None = None,
        per_host: Mapping[str, Mapping[str, Any]] | None = None,
        variables: Mapping[str, Any] | None = None,
        check: bool = False,
    ) -> dict[str, Result]:
        """`per_host` maps a kind of file, `orders` or `settings`, to each host's content for it."""
        if not hosts:
            return {}
        with tempfile.TemporaryDirectory(dir=self._scratch) as name:
            run = Path(name)
            inputs = {
                f"{hashlib.sha1(host.encode()).hexdigest()}.{kind}.json": json.dumps(content)
                for kind, contents in (per_host or {}).items()
                for host, content in contents.items()
            }
            extra = {**(variables or {}), "bulkhead_run": name, "site_batches": "100%", "site_max_fail_percentage": 100}
            extra["gpu_host_interrupt_jobs"] = self.interrupt_jobs
            inputs["extra.json"] = json.dumps(literal(extra | ({"bulkhead_site": str(roles.site)} if roles else {})))
            for file_name, text in (inputs | {"hosts": "\n".join(hosts)}).items():
                with files.writing(run / file_name):
                    (run / file_name).write_text(text)
            command = [*self._command("playbook"), f"--limit=@{run / 'hosts'}", f"--extra-vars=@{run / 'extra.json'}"]
            command += ["--diff", *(["--check"] if check else []), str(_rollout() / f"{playbook}.yml")]
            finished = self._watch(command, self._environment(roles), run)
            return self._results(hosts, run, finished=finished)

    def outlast(self) -> None:
        """Let the run that a killed command left behind finish, as ending it might stop apt half-way."""
        deadline = time.monotonic() + self.timeout
        # Only its first process counts: a worker that has lost that one waits for ever.
        leader = self._leader.read_text() if self._leader.exists() else None
        for process in processes.marked(_MARK, self.owner):
            with suppress(psutil.Error):
                while str(process.pid) == leader and process.cmdline() and time.monotonic() < deadline:
                    time.sleep(0.1)
        for process in processes.marked(_MARK, self.owner):
            processes.end(process, patience=5)

    @property
    def _leader(self) -> Path:
        return Path(self.owner).with_suffix(".pid")

    def _command(self, program: str) -> list[str]:
        return [sys.executable, "-Pm", "ansible", program, *(f"--inventory={each}" for each in self.inventories)]

    def _environment(self, roles: Roles | None = None) -> dict[str, str]:
        settings = {
            "ANY_ERRORS_FATAL": "false",
            "CACHE_PLUGIN": "memory",
            "FORKS": str(_FORKS),
            "HOST_KEY_CHECKING": "true",
            "INVENTORY_ANY_UNPARSED_IS_FAILED": "true",
            "INVENTORY_UNPARSED_FAILED": "true",
            "FORCE_COLOR": "false",
            "NOCOLOR": "true",
            "NO_TARGET_SYSLOG": "true",  # or each module logs its arguments on the host, a vault's values among them
            "PIPELINING": "true",
            "RETRY_FILES_ENABLED": "false",
            "SSH_CONTROL_PATH_DIR": str(self._scratch / "ssh"),
            "STRATEGY": "linear",
            "TASK_TIMEOUT": str(self.timeout),
            "VERBOSITY": "0",
        }
        if roles:
            settings["ROLES_PATH"] = str(roles.path / "roles")
        # Mitogen pays for its start only over many tasks, so the one-task playbooks do without.
        if roles and self.mitogen and (spec := find_spec("ansible_mitogen")) and spec.origin:
            plugins = Path(spec.origin).with_name("plugins") / "strategy"
            settings |= {"STRATEGY": "mitogen_linear", "STRATEGY_PLUGINS": str(plugins)}
        ours = {f"ANSIBLE_{name}": value for name, value in settings.items()}
        return {**os.environ, **self.environment, **self.secrets, **ours, "LC_ALL": _utf8(), _MARK: self.owner}

    def _watch(self, command: Sequence[str], environment: Mapping[str, str], run: Path) -> bool:
        """False if Ansible fell silent for longer than any task may take, and was ended."""
        environment = {**environment, "ANSIBLE_STDOUT_CALLBACK": "bulkhead_events"}
        with (run / "events").open("wb") as events, (run / "errors").open("wb") as errors:
            process = processes.start(command, environment=environment, stdout=events, stderr=errors)
        try:
            if self.owner:
                files.write_atomically(self._leader, str(process.pid))
            while time.time() < (run / "events").stat().st_mtime + self.timeout + _GRACE_SECONDS:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(1)
                    return True
            return False
        finally:
            if process.poll() is None:
                processes.end_family(process.pid, patience=5)
                process.wait()

    def _results(self, hosts: Collection[str], run: Path, *, finished: bool) -> dict[str, Result]:
        results = {host: Result() for host in hosts}
        passed: set[str] | None = None
        with (run / "events").open(errors="replace") as lines:
            for event in (json.loads(line) for line in lines if line.startswith('{"event"') and line.endswith("\n")):
                if event["event"] == "end":
                    passed = set(event["passed"])
                elif result := results.get(event["host"]):
                    self._record(result, event)
        if passed is None and finished:
            kind = InputError if all(each == Result() for each in results.values()) else BulkheadError
            raise kind(f"Ansible stopped: {self._hidden(_cause((run / 'errors').read_bytes()))}")
        for host, result in results.items():
            silence = "it is no longer in the inventory" if finished else f"timed out after {self.timeout} s"
            result.error = None if host in (passed or ()) else result.error or silence
        return results

    def _record(self, result: Result, event: Mapping[str, Any]) -> None:
        match event["event"]:
            case "report":
                result.reports[event["action"]] = event["report"]
            case "changed":
                result.changes.append(Change(event["task"], self._hidden(event["text"])))
            case "unreachable":
                result.error = self._hidden(f"unreachable: {event['text']}")
            case _:
                result.error = self._hidden(f"{event['task']}: {event['text']}")

    def _hidden(self, text: str) -> str:
        """The roles keep secrets out of their results. This is for a role of the user's that does not."""
        return LOGIN_IN_URL.sub("[secret]@", redact(text, self.secrets.values()))


def _rollout() -> Path:
    return folders.bundled() / "ansible" / "rollout"


def _utf8() -> str:
    """Ansible refuses to start under any other encoding."""
    return "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"


def _cause(errors: bytes) -> str:
    lines = errors.decode(errors="replace").splitlines()
    places = (re.fullmatch(r"(?:Origin: |.*inventory source )(/.*?)(?::\d+)*", line) for line in lines)
    encrypted = next((place[1] for place in places if place and is_encrypted(place[1])), None)
    if encrypted and not re.search(rb"(?i)decryption failed|no vault secrets", errors):  # a parser quotes its input
        return f"{encrypted} is encrypted and has a mistake in it; `ansible-inventory --list` shows which"
    # Ansible does not always say which file's YAML is at fault, and it may be a vault's.
    lines = [re.sub(r"""(YAML parsing failed: [^'"]*)['"].*['"]""", r"\1[not shown]", line) for line in lines]
    causes = [line.partition("]: ")[2] for line in lines if line.startswith("[ERROR]: ") or "Failed to parse" in line]
    return "; ".join(causes[-4:]) or " ".join(lines[-3:]) or "it gave no reason"
