"""A sandbox's artifacts: a registry behind the sandbox's own endpoint, and signing keys in its folder."""

from bulkhead.artifacts import keys
from bulkhead.artifacts.signing import SigningKey
from bulkhead.artifacts.tools import OciTools
from bulkhead.aws_client import Caller
from bulkhead.progress import Progress
from bulkhead.sandbox import distribution
from bulkhead.sandbox.sandbox import Sandbox


class SandboxRegistry:
    """The `TargetRegistry` for a sandbox."""

    def __init__(self, sandbox: Sandbox, progress: Progress) -> None:
        self._keys_folder, self._progress = sandbox.folder.path / "keys", progress

    def prepare(self, caller: Caller, tools: OciTools) -> str:
        distribution.fetch(self._progress.note)
        return str(caller.settings["endpoint_url"]).removeprefix("http://")

    def signing_keys(self, caller: Caller, tools: OciTools) -> dict[str, SigningKey]:
        keys.generate(self._keys_folder, tools)
        return keys.in_folder(self._keys_folder)
