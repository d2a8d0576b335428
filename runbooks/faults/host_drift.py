"""Somebody changes a host by hand."""

from bulkhead.runbook import Stage

from . import hosts

# Each variant has the command that makes the change, and a command that succeeds for as long as the change remains.
_CHANGES = {
    "edited-file": ("echo NCCL_P2P_DISABLE=1 >> /etc/nccl.conf", "grep -q P2P_DISABLE /etc/nccl.conf"),
    "disabled-service": ("systemctl disable nvidia-dcgm-exporter", "! systemctl is-enabled nvidia-dcgm-exporter"),
    "released-hold": ("apt-mark unhold nvidia-persistenced", "! apt-mark showhold | grep -q persistenced"),
}


class HostDrift(hosts.HostFault):
    variants = tuple(_CHANGES)
    hints = (
        "The roles can say what they would change, without changing it.",
        "Run `bulkhead fleet drift --tenant $TENANT --hosts $HOST`.",
        "A rollout with the same settings fixes it, and drains the host first.",
    )

    def inject(self, stage: Stage) -> None:
        stage.on(stage.host, _CHANGES[stage.variant][0])

    def symptom(self, stage: Stage) -> str | None:
        if self.needs_rollout(stage):
            return f"{stage.host.name} is not as the roles left it"
        return super().symptom(stage)

    def needs_rollout(self, stage: Stage) -> bool:
        return not stage.on(stage.host, _CHANGES[stage.variant][1], check=False).returncode
