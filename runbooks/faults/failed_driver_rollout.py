"""A stray file takes effect only when its host reboots, so a driver upgrade fails, and so does its rollback."""

from bulkhead.errors import BulkheadError
from bulkhead.runbook import Stage

from . import hosts

_STRAY_FILES = {
    "blocked-module": ("/etc/modprobe.d/zz-passthrough.conf", "install nvidia /bin/false"),
    "unit-override": (
        "/etc/systemd/system/nvidia-persistenced.service.d/zz-debug.conf",
        "[Service]\nExecStartPre=/opt/debug/trace-start",
    ),
}


class FailedDriverRollout(hosts.HostFault):
    variants = tuple(_STRAY_FILES)
    hints = (
        "The old driver failed too. What took effect only at the reboot?",
        "On $HOST, try `sudo modprobe nvidia`, and look at `systemctl --failed`.",
        "Look under /etc for a file that neither a package nor a role put there. Then run `bulkhead fleet rollback`.",
    )

    def inject(self, stage: Stage) -> None:
        path, text = _STRAY_FILES[stage.variant]
        stage.on(stage.host, f"echo '{text}' > {path}")
        outcome = hosts.try_rollout(stage, driver=hosts.another_driver(stage)).outcome
        if outcome != "rollback_failed":
            raise BulkheadError(f"the rollout should have stranded the host, but it ended as {outcome}")

    def remove_fault(self, stage: Stage) -> None:
        stage.on(stage.host, f"rm -f {_STRAY_FILES[stage.variant][0]}; systemctl daemon-reload")
