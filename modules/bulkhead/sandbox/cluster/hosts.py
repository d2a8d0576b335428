"""Each node's state, read from its sandbox host.

A full health sample is costly, so one is taken only when a few of the host's files have changed, or the last is old.
"""

import json
import re
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from bulkhead import processes
from bulkhead.fleet.health import gate
from bulkhead.fleet.health.model import GpuHealth, Health, HealthVerdict
from bulkhead.fleet.survey import report_program
from bulkhead.sandbox import requirements
from bulkhead.sandbox.cluster.device_plugin import DevicePlugin
from bulkhead.sandbox.cluster.folder import NodeRecord
from bulkhead.sandbox.cluster.nodes import NodeState
from bulkhead.sandbox.gpu.guest import host as simulated
from bulkhead.sandbox.hosts import cgroups
from bulkhead.sandbox.hosts.hosts import HostContainers
from bulkhead.scheduling.kubernetes import marks

_RESAMPLE_SECONDS = 120
_SAMPLE_TIMEOUT = "100"  # the agent itself gives up on a hung nvidia-smi much sooner
_UNITS = "run/systemd/units"  # has a link for each unit that runs
# With one of these, CUDA starts on no GPU of the host.
_HOST_WIDE_PROBLEMS = ("fabric-manager", "library-mismatch", "cuda")
_SLICE = re.compile(r"MIG (\S+) +Device")
_UNCONFIGURED = DevicePlugin()


def usable(health: Health, listing: str, plugin: DevicePlugin = _UNCONFIGURED) -> dict[str, int]:
    """Count the GPUs, or their MIG slices, that the node offers. `listing` is the output of `nvidia-smi -L`.

    A GPU is left out if the plugin would have withdrawn it, or if it fails the health checks.
    """
    devices = Counter({marks.GPU: 0})
    if any(problem.code in _HOST_WIDE_PROBLEMS for problem in health.problems) or (
        _SLICE.search(listing) and not plugin.privileged
    ):
        return dict(devices)
    withdrawn = {xid.device for xid in health.xids if xid.kind == "Xid" and xid.code not in plugin.ignored_xids}
    for gpu in health.gpus:
        if gpu.verdict in (HealthVerdict.HEALTHY, HealthVerdict.DEGRADED) and gpu.device not in withdrawn:
            devices.update(_slices(gpu, listing) or [marks.GPU])
    return dict(devices)


def capacity(health: Health, listing: str, gpus: int) -> dict[str, int]:
    """Count all that the host should offer. A GPU that is partitioned counts only as its slices."""
    sliced = [slices for gpu in health.gpus if (slices := _slices(gpu, listing))]
    return {marks.GPU: gpus - len(sliced), **Counter(name for slices in sliced for name in slices)}


def _slices(gpu: GpuHealth, listing: str) -> list[str]:
    own = next((block for block in re.split(r"(?m)^(?=GPU )", listing) if gpu.uuid and gpu.uuid in block), "")
    return list(map(marks.mig_resource, _SLICE.findall(own)))


class HostWatcher:
    """Follows the sandbox's hosts, and keeps the last sample of each."""

    def __init__(self, sandbox: Path) -> None:
        self._hosts = HostContainers(sandbox)
        self._sampled: dict[str, tuple[object, float, NodeState]] = {}

    def states(
        self, nodes: tuple[NodeRecord, ...], plugins: Mapping[str, DevicePlugin]
    ) -> Iterator[tuple[str, NodeState]]:
        """Yield each node's name and state. While the sandbox runs no hosts, every node is nominal."""
        running = self._hosts.running()
        for node in nodes:
            plugin = plugins.get(node.name, _UNCONFIGURED)
            yield node.name, self._state(node, plugin) if running and node.instance else NodeState.nominal(node)

    def _state(self, node: NodeRecord, plugin: DevicePlugin) -> NodeState:
        if not (init := cgroups.init_pid(f"{self._hosts.folder.tag}/{node.instance}")):
            return NodeState("its host is not running")
        root = Path(f"/proc/{init}/root")
        if not (root / _UNITS / "invocation:kubelet.service").is_symlink():
            return NodeState("kubelet.service is not running on its host")
        fingerprint = (init, plugin, _fingerprint(root))
        earlier, when, state = self._sampled.get(node.name, (None, 0, NodeState()))
        if fingerprint != earlier or time.monotonic() - when > _RESAMPLE_SECONDS or state.down:
            state = _sample(init, node, plugin)
            self._sampled[node.name] = fingerprint, time.monotonic(), state
        return state


def _fingerprint(root: Path) -> list[object]:
    """Return values that change with the simulated GPUs' state, the installed driver and NVIDIA's services."""
    found: list[object] = []
    with suppress(OSError):  # the host may be going down
        state = [*(root / simulated.RUN).glob("*.json"), *(root / simulated.HARDWARE).parent.glob("*.json")]
        found += [path.read_bytes() for path in sorted(state)]
        links = [root / simulated.LIBRARY, *sorted((root / _UNITS).glob("invocation:nvidia-*"))]
        found += [path.readlink() for path in links if path.is_symlink()]
    return found


def _sample(init: int, node: NodeRecord, plugin: DevicePlugin) -> NodeState:
    """Sample a host with the rollout's agent. It does not use SSH, as a kubelet knows its GPUs without a network."""
    done = processes.run(
        ["timeout", _SAMPLE_TIMEOUT, "nsenter", f"--target={init}", "--all", "/usr/bin/python3", "-IS", "-"],
        environment={"PATH": requirements.search_path()},
        given=report_program(),
    )
    if done.returncode:
        return NodeState(f"its host gave no sample: {processes.last_error_line(done)}")
    fields = json.loads(done.stdout)["sample"]
    services = {name: gate.Service(**service) for name, service in fields["services"].items()}
    sample = gate.Sample(**fields | {"services": services})
    health = gate.judge(sample, gate.Expected(gpus=node.gpus))
    return NodeState(
        devices=usable(health, sample.listing, plugin), capacity=capacity(health, sample.listing, node.gpus)
    )
