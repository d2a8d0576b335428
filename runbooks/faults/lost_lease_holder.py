"""A CI agent dies or freezes, and its job keeps running."""

import json
import os
import signal

from bulkhead.runbook import Stage

from . import hosts, labs

_WORK = "sandbox-gpu work 86400"


class LostLeaseHolder(hosts.HostFault):
    variants = ("killed", "frozen", "escaped")
    patience = 20
    hints = (
        "`bulkhead lease list --tenant $TENANT` names the holder. Is anything still on its GPUs?",
        "`bulkhead lease reclaim` fences the holder, and ends what it started under the lease.",
        "You must end a process that was started outside the lease yourself. Editing the table frees nothing.",
    )

    def prepare(self, stage: Stage) -> None:
        super().prepare(stage)
        hosts.move(stage, "free")

    def inject(self, stage: Stage) -> None:
        lease = ("lease", "run", f"--device={stage.host.name}/gpu0", "--ttl=6", "--holder=jenkins-nightly-412")
        agent = stage.start("bulkhead", *lease, "--", *_WORK.split())
        stage.wait_for("the job", lambda: _has_job(stage), every=0.5)
        stage.memory["token"] = hosts.leases(stage)[0]["token"]
        if stage.variant == "escaped":
            # This runs outside the lease, as a container does when a job asks a daemon to start it.
            uuid = "$(nvidia-smi --query-gpu=uuid --format=csv,noheader --id=0)"
            stage.on(stage.host, f"systemd-run --unit=nightly-412 --setenv=CUDA_VISIBLE_DEVICES={uuid} {_WORK}")
        os.kill(agent.pid, signal.SIGSTOP if stage.variant == "frozen" else signal.SIGKILL)

    def symptom(self, stage: Stage) -> str | None:
        if not any(lease["owner"] == "ci" for lease in hosts.leases(stage)):
            return None
        with labs.opened(stage) as lab:
            leases = lab.leases.list(tenant=stage.tenant.name).leases
        if any(lease.host == stage.host.name and lease.state == "quarantined" for lease in leases):
            return f"a GPU of {stage.host.name} is quarantined"
        return None

    def unmended(self, stage: Stage) -> str | None:
        if _has_job(stage):
            return "the GPU counts as free, but the old job is still on it"
        tokens = json.loads(stage.on(stage.host, "cat /var/lib/bulkhead/gate.json").stdout)["floors"]
        if max(token for device, token in tokens if device in ([], [0])) <= int(stage.memory["token"]):
            return "the host has not fenced the old holder, which can still start a job"
        return None

    def remove_fault(self, stage: Stage) -> None:
        # The brackets keep the pattern from matching the shell that runs this command.
        stage.on(stage.host, f"pkill -f '[{_WORK[0]}]{_WORK[1:]}$' || true")
        for lease in hosts.leases(stage):
            if lease["owner"] == "ci":
                with labs.opened(stage) as lab:
                    lab.leases.release(f"{stage.host.name}:{lease['token']}")


def _has_job(stage: Stage) -> bool:
    return bool(stage.on(stage.host, "nvidia-smi --query-compute-apps=pid --format=csv,noheader --id=0").stdout)
