"""A user with sandbox hosts, and an observer who watches them from outside any rollout."""

import json
import shlex
import subprocess
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import testinfra

from bulkhead.sandbox.hosts.hosts import HostContainers
from support.commands import User
from support.host_settings import SETTINGS
from support.labs import LAB, edited

SETTLED = "systemctl is-system-running --wait"


def _with(text, instance_type, **more):
    return edited(text, f"{instance_type},", f"{instance_type}, {json.dumps(more)[1:-1]},")


HOSTS_LAB = _with(LAB, "p5.48xlarge", settings=SETTINGS["tenant-a"], secrets=["app"])
HOSTS_LAB = _with(HOSTS_LAB, "g6e.12xlarge", settings=SETTINGS["tenant-b"])


class Operator(User):
    """A user whose sandbox has hosts, which start when they are first needed."""

    @cached_property
    def started(self):
        return self.json("fleet", "up")

    @property
    def ssh_config(self):
        return Path(self.started["ssh_config"])

    @property
    def inventory(self):
        return Path(self.started["inventory"])

    def wait_for_network(self):
        HostContainers(self.home / "sandbox" / "sandbox").wait_for_network()

    def host(self, name):
        return testinfra.get_host(f"ssh://{name}", ssh_config=str(self.ssh_config), sudo=True, controlpersist=0)

    def ssh(self, name, script):
        command = ["ssh", "-F", self.ssh_config, name, f"sudo sh -c {shlex.quote(script)}"]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    def on(self, name, script):
        done = self.ssh(name, script)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def drivers(self, names):
        query = "nvidia-smi --query-gpu=driver_version --format=csv,noheader -i 0"
        return [self.on(name, query) for name in names]

    @contextmanager
    def observing(self, names, *, per_tenant, per_zone):
        """Yield the hosts that are ever seen out of service, and fail if more were out at once than is allowed."""
        places = {
            host["name"]: (host["tenant"], host["zone"]) for host in self.started["hosts"] if host["name"] in names
        }
        observer = _Observer(self, places, per_tenant, per_zone)
        observer.start()
        try:
            yield observer.seen_out
        finally:
            observer.stopping.set()
            observer.join()
        assert observer.rounds > 1
        assert observer.breaches == []


class _Observer(threading.Thread):
    """A host is out if it does not answer, is marked as drained, or its GPUs do not answer."""

    _QUESTION = (
        """! grep -qs '"drained": true' /var/lib/bulkhead/state.json && nvidia-smi -L >/dev/null 2>&1; echo $?\n"""
    )

    def __init__(self, operator, places, per_tenant, per_zone):
        super().__init__(daemon=True)
        self._config, self._places, self._bounds = operator.ssh_config, places, (per_tenant, per_zone)
        self._shells, self.stopping = {}, threading.Event()
        self.seen_out, self.breaches, self.rounds = set(), [], 0

    def run(self):
        while not self.stopping.wait(1):
            out = [name for name in self._places if self._is_out(name)]
            self.seen_out.update(out)
            # Asked again in reverse, those that are still out were all out at one moment.
            if self._too_many(out) and self._too_many(still := [name for name in out[::-1] if self._is_out(name)]):
                self.breaches.append(still)
            self.rounds += 1
        for name in list(self._shells):
            self._hang_up(name)

    def _too_many(self, out):
        counts = (Counter(self._places[name][side] for name in out) for side in (0, 1))
        return any(max(count.values(), default=0) > bound for count, bound in zip(counts, self._bounds, strict=True))

    def _is_out(self, name):
        for _ in range(2):  # The first shell may be from before a reboot.
            if name not in self._shells:
                self._shells[name] = subprocess.Popen(
                    ["ssh", "-F", self._config, "-o", "ServerAliveInterval=3", name, "sudo sh"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    bufsize=0,
                )
            with suppress(BrokenPipeError):
                self._shells[name].stdin.write(self._QUESTION.encode())
                if answer := self._shells[name].stdout.readline():
                    return answer != b"0\n"
            self._hang_up(name)
        return True

    def _hang_up(self, name):
        with self._shells.pop(name) as shell:
            shell.kill()
