"""A lab's sandbox: its process, its checkpoint, and the engine that deploys into it."""

import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace

import psutil
from filelock import FileLock

from bulkhead import processes
from bulkhead.deploy.engine import Engine
from bulkhead.deploy.project import Project
from bulkhead.errors import BulkheadError, InputError
from bulkhead.sandbox import control, shell
from bulkhead.sandbox.folder import Record, SandboxFolder
from bulkhead.spec import names
from bulkhead.spec.load import LAB_VARIABLE, LabFile
from bulkhead.spec.values import suggestion

_SERVER = "bulkhead.sandbox.cloud"
_START_SECONDS = 120
_MOTO_SETTINGS = {
    "MOTO_ACM_VALIDATION_WAIT": "0",
    "MOTO_DISABLE_GLOBAL_CORS": "true",  # or any web page could read it
    "MOTO_EC2_LOAD_DEFAULT_AMIS": "false",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
}


class Sandbox:
    def __init__(self, lab_file: LabFile) -> None:
        self._lab_file, self._lab = lab_file, lab_file.lab
        self.project = Project.of(self._lab)
        self.folder = SandboxFolder(self.project.home)
        # Held while the process starts or stops. `env` takes it, and so can run beside a long `up`.
        self._turning = FileLock(f"{self.folder.path}.server.lock")

    def create(self, *, official_plugin: bool) -> None:
        """Make the sandbox, unless there is one."""
        if not self.folder.exists():
            self.folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.folder.state.mkdir(exist_ok=True)
            self.folder.write_record(Record(secrets.token_hex(16), official_plugin=official_plugin))
        elif official_plugin and not self.folder.record().official_plugin:
            raise InputError("this sandbox was made with the adapter; run `bulkhead down` before changing plugins")

    def require(self) -> None:
        if not self.folder.exists():
            raise BulkheadError(f"the lab {self._lab.name!r} has no sandbox; deploy one with `bulkhead up`")

    def process(self) -> psutil.Process | None:
        pid = self.folder.record().pid if self.folder.exists() else None
        return None if pid is None else processes.find(pid, str(self.folder.path))

    def health(self) -> str:
        if not self.process():
            return "stopped" if self.folder.exists() else "not deployed yet"
        control.ask(self.folder.record())
        return f"answers at {shell.endpoint(self.folder.record())}"

    def start(self) -> Record:
        """Start the process from the saved cloud, unless it is running."""
        self.require()
        with self._turning:
            if not self.process():
                self.folder.finish_restoring()
                self._launch()
            record = self.folder.record()
        self.accounts()
        return record

    def stop(self) -> None:
        with self._turning:
            self._end_process()

    def reset(self) -> None:
        self.require()
        if self.folder.checkpoint_writes() is None:
            raise BulkheadError("no `up` has finished in this sandbox, so there is nothing to return to; run it again")
        with self._turning:
            self._end_process()
            self.folder.restore_checkpoint()
            self.folder.write_record(replace(self.folder.record(), unfinished=False))
            self.start()

    def remove(self) -> None:
        with self._turning:
            with suppress(BulkheadError):  # with a damaged record, the server ends when its folder goes
                self._end_process()
            shutil.rmtree(self.folder.path)

    def accounts(self) -> dict[str, str]:
        """Each account's ID by its owner. Asking also brings the AWS profiles up to date."""
        found = control.ask(self.folder.record())["accounts"]
        accounts = {name.removeprefix(f"{self._lab.name}-"): account_id for name, account_id in found.items()}
        accounts[names.MANAGEMENT] = found[names.MANAGEMENT]
        shell.write_profiles(self.folder, self._lab.region, accounts)
        return accounts

    def changed_since_checkpoint(self) -> bool:
        return bool(control.ask(self.folder.record())["writes"] != self.folder.checkpoint_writes())

    def settle(self, *, finished: bool, changed: bool) -> None:
        """Save the cloud after the engine has run, and move the checkpoint if that completed a change.

        A run that changed nothing keeps the checkpoint, so that `reset` still undoes what was added by hand.
        """
        self.start()
        control.ask(self.folder.record(), "POST")
        pending = changed or self.folder.record().unfinished or self.folder.checkpoint_writes() is None
        if pending and finished:
            self.folder.take_checkpoint()
        with self._turning:
            self.folder.write_record(replace(self.folder.record(), unfinished=pending and not finished))

    def engine(self) -> Engine:
        self.require()
        shell.write_launchers(self.folder, self.folder.record(), self.project, self._lab)
        environment = shell.without_aws(os.environ) | {LAB_VARIABLE: str(self.project.lab_file)}
        return Engine(self.project, self.folder.path / "bin" / "pulumi", environment)

    def variables(self, account: str) -> dict[str, str]:
        """The environment of a shell in one of the sandbox's accounts."""
        record, accounts = self.start(), self.accounts()
        if account not in accounts:
            fix = suggestion(account, accounts, f"it has {', '.join(accounts)}")
            raise InputError(f"the sandbox has no account {account!r}; {fix}")
        shell.write_launchers(self.folder, record, self.project, self._lab)
        launchers = str(self.folder.path / "bin")
        rest = (each for each in os.environ.get("PATH", os.defpath).split(os.pathsep) if each != launchers)
        return {
            **shell.aws_variables(self.folder, record, self._lab.region, account, accounts[account]),
            **shell.past_proxies(os.environ),
            shell.MARKER: self._lab.name,
            LAB_VARIABLE: str(self._lab_file.path.resolve()),
            "PATH": os.pathsep.join([launchers, *rest]),
        }

    def _launch(self) -> None:
        self.folder.write_record(replace(self.folder.record(), pid=None))
        self.folder.log.parent.mkdir(exist_ok=True)
        with self.folder.log.open("wb") as log:
            server = processes.start(
                [sys.executable, "-Pm", _SERVER, self.folder.path],
                environment=shell.without_aws(os.environ) | _MOTO_SETTINGS,
                cwd="/",
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        try:
            deadline = time.monotonic() + _START_SECONDS
            while self.folder.record().pid != server.pid:  # the server writes that once it listens
                if server.poll() is not None or time.monotonic() > deadline:
                    cause = self.folder.log.read_text().strip().rpartition("\n")[2] or "it gave no reason"
                    raise BulkheadError(f"the sandbox did not start: {cause}")
                time.sleep(0.05)
        except BaseException:
            server.kill()
            raise

    def _end_process(self) -> None:
        if process := self.process():
            processes.end(process)
