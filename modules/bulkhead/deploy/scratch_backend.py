"""A backend that lasts for one piece of work, so that the engine can read the cloud and leave the real state alone."""

import json
import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bulkhead.deploy.command import EngineCommand
from bulkhead.deploy.engine import explained
from bulkhead.deploy.state import Resource, StackState
from bulkhead.files import write_atomically

Refresh = Callable[[list[Resource]], StackState]


@contextmanager
def refreshing(command: EngineCommand, stack: str) -> Iterator[Refresh]:
    """Yield a function that takes resources with their providers, and returns a state of those that still exist."""
    with tempfile.TemporaryDirectory(prefix="bulkhead-scratch-") as folder, explained():
        backend, settings = Path(folder).as_uri(), Path(folder, f"Pulumi.{stack}.yaml")
        own = {
            "PULUMI_BACKEND_URL": backend,
            "BULKHEAD_SCRATCH_BACKEND": backend,
            "PULUMI_CONFIG_PASSPHRASE": secrets.token_hex(),
        }

        def pulumi(*arguments: str) -> str:
            return command.run([*arguments, "--stack", stack], folder, own).stdout

        def refresh(resources: list[Resource]) -> StackState:
            if not settings.exists():
                write_atomically(Path(folder, "Pulumi.yaml"), "name: bulkhead\nruntime: python\n")
                pulumi("stack", "init")
            sealed = {"type": "passphrase", "state": {"salt": settings.read_text().split()[-1]}}
            content = {"secrets_providers": sealed, "resources": resources}
            write_atomically(Path(folder, "copy.json"), json.dumps({"version": 3, "deployment": content}))
            pulumi("stack", "import", "--file", "copy.json")
            pulumi("refresh", "--yes", "--skip-preview")
            return StackState(stack, json.loads(pulumi("stack", "export", "--show-secrets"))["deployment"])

        yield refresh
