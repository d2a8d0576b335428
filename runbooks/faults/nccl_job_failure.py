"""One host lacks something that NCCL needs, and every rank of a job fails. A script stands in for NCCL."""

from pathlib import Path
from typing import TYPE_CHECKING

from bulkhead.runbook import Fault, Stage

if TYPE_CHECKING:
    from bulkhead.spec.model import Tenant

_PROGRAM = "/usr/local/bin/all_reduce_perf"
_LIMITS, _SETTINGS = "/etc/security/limits.d/90-hardening.conf", "~admin/.nccl.conf"
_FAULTS = {
    "shared-memory": "mount -t tmpfs -o size=16m bulkhead-drill /dev/shm; head -c 12M /dev/zero > /dev/shm/nccl-Qx81vT",
    "locked-memory": f"echo '* - memlock 64' > {_LIMITS}",
    "interface": f"echo NCCL_SOCKET_IFNAME=ib0 > {_SETTINGS}",
}


class NcclJobFailure(Fault):
    needs = ("hosts",)
    variants = tuple(_FAULTS)
    hints = (
        "Most ranks only lost a peer. Which one failed first, and for a reason of its own?",
        "Run `bulkhead nccl $LOGS`.",
        "`all_reduce_perf` on a host shows whether NCCL starts there.",
    )

    def suits(self, tenant: "Tenant") -> bool:
        return tenant.gpu_hosts.count > 1

    def prepare(self, stage: Stage) -> None:
        stage.alert["LOGS"] = "logs"
        program = Path(__file__).with_name("all_reduce_perf.py").read_text()
        for host in stage.hosts:
            stage.run("ssh", host.name, f"sudo install /dev/stdin {_PROGRAM}", given=program)

    def inject(self, stage: Stage) -> None:
        stage.on(stage.host, _FAULTS[stage.variant])
        (logs := stage.folder / stage.alert["LOGS"]).mkdir()
        # The faulty host runs first, so that its error has the earliest time.
        for rank, host in sorted(enumerate(stage.hosts), key=lambda pair: pair[1] != stage.host):
            job = f"RANK={rank} WORLD_SIZE={len(stage.hosts)} PEER_FAILS={stage.host.address} all_reduce_perf"
            (logs / f"rank{rank}.log").write_text(stage.run("ssh", host.name, job, check=False).stdout)

    def symptom(self, stage: Stage) -> str | None:
        failed = stage.run("ssh", stage.host.name, "all_reduce_perf", check=False).returncode
        return "a job across the tenant's hosts fails as NCCL starts" if failed else None

    def clean_up(self, stage: Stage) -> None:
        unmount = "if findmnt --source bulkhead-drill --mountpoint /dev/shm; then umount /dev/shm; fi"
        stage.on(stage.host, f"rm -f {_LIMITS} {_SETTINGS} /var/tmp/90-hardening.conf; {unmount}")
        for host in stage.hosts:
            stage.on(host, f"rm -f {_PROGRAM}")
