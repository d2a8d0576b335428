"""The deployment and the configured hosts that all tests copy, kept in the pytest plugin's cache for one run."""

import pickle
import shutil
from contextlib import contextmanager
from functools import cached_property

import pytest

from bulkhead.app.disposable import DisposableSandbox
from bulkhead.app.sandbox_cache import SandboxCache
from bulkhead.sandbox.sandbox import Sandbox
from bulkhead.spec import load
from support import installs
from support.commands import User
from support.host_settings import SECRET
from support.hosts import HOSTS_LAB, Operator
from support.labs import LAB, SMALLEST


@contextmanager
def copy_of(saved_home, user):
    """Give a user a copy of a saved home, which is deleted with all its processes when the block ends."""
    with DisposableSandbox(load.loads(LAB), user.folder) as sandbox:
        sandbox.load(saved_home)
        yield user


@contextmanager
def empty_sandbox_in(home):
    """Run a sandbox with nothing deployed, which needs none of the pinned programs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BULKHEAD_HOME", str(home))
        sandbox = Sandbox(load.loads(SMALLEST))
        sandbox.create(official_plugin=False)
        sandbox.start()
    try:
        yield sandbox
    finally:
        sandbox.remove()


class SharedHomes:
    """The plugin's `SavedHomes`, made by the commands of an installed wheel so that tests can check what they said."""

    def __init__(self, folder, stack):
        self._folder, self._stack = folder, stack

    def deployed(self):
        return self.deployment.home

    def configured(self):
        return self.configuration.home

    @cached_property
    def deployment(self):
        return self._once("deployment", self._deploy)

    @cached_property
    def configuration(self):
        return self._once("configuration", self._configure)

    def _once(self, name, make):
        """Return the user that `make` returns in whichever worker asks first."""
        tried, saved = self._folder / f"{name}.tried", self._folder / name / f"{name}.pickle"

        def fill(folder):
            assert not tried.exists(), f"making the {name} failed in another worker"
            tried.touch()
            saved.write_bytes(pickle.dumps(make(folder)))

        self._stack.enter_context(SandboxCache(self._folder).entry(name, fill))
        return pickle.loads(saved.read_bytes())

    def _deploy(self, folder):
        user = User(folder, installs.from_wheel(folder))
        try:
            user.first_up = user.json("up")
            user.left_running = [process.cmdline()[2] for process in user.processes()]
            assert user.outputs
        finally:
            user.run("down", "--keep")
        return user

    def _configure(self, folder):
        operator = Operator(folder, self.deployment.python)
        shutil.copytree(self.deployed(), operator.home, symlinks=True)
        operator.write_lab(HOSTS_LAB)
        try:
            secrets = operator.aws("tenant-a", "secretsmanager")
            secrets.put_secret_value(SecretId="sandbox/tenant-a/app", SecretString=SECRET)
            assert len(operator.started["hosts"]) == 8
            operator.first_rollout = operator.run("fleet", "rollout", "--soak-seconds=0", "--json")
        finally:
            operator.run("down", "--keep")
        return operator
