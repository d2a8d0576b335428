"""Fabric Manager is upgraded or downgraded to a version that differs from the driver's."""

from typing import TYPE_CHECKING

from bulkhead.runbook import Stage

from . import hosts

if TYPE_CHECKING:
    from bulkhead.fleet.instances import Instance


class FabricManagerMismatch(hosts.HostFault):
    variants = ("restarted", "not-yet-restarted")
    hints = (
        "Compare `nv-fabricmanager --version` with the driver's version.",
        "/var/log/apt/history.log says what changed it.",
        "A rollout with the same settings pins both again.",
    )

    def suits_host(self, host: "Instance") -> bool:
        return host.type.startswith(("p4d", "p5")) and host.gpus > 1

    def inject(self, stage: Stage) -> None:
        # The host's index of NVIDIA's packages may be out of date. The other sources are not needed, and are slow.
        only_nvidia = '-o Dir::Etc::SourceList="$(echo /etc/apt/sources.list.d/cuda-*.list)" -o Dir::Etc::SourceParts=-'
        stage.on(stage.host, f"apt-get update {only_nvidia} -o APT::Get::List-Cleanup=false")
        options = "--yes --allow-downgrades --allow-change-held-packages"
        stage.on(stage.host, f"apt-get install {options} 'nvidia-fabricmanager={hosts.another_driver(stage)}*'")
        if stage.variant == "restarted":
            stage.on(stage.host, "systemctl restart nvidia-fabricmanager", check=False)

    def symptom(self, stage: Stage) -> str | None:
        if self.needs_rollout(stage):
            return f"Fabric Manager on {stage.host.name} is stopped, or does not match the driver"
        return super().symptom(stage)

    def unmended(self, stage: Stage) -> str | None:
        if "fabricmanager" not in stage.on(stage.host, "apt-mark showhold").stdout:
            return "Fabric Manager is not held, so the next upgrade changes it again"
        return super().unmended(stage)

    def needs_rollout(self, stage: Stage) -> bool:
        installed = stage.on(stage.host, "nv-fabricmanager --version", check=False).stdout
        return hosts.driver(stage) not in installed or not hosts.is_active(stage, "nvidia-fabricmanager")
