"""The process that runs a rollout is killed while it has a host drained."""

from pathlib import Path

from bulkhead.runbook import Stage

from . import hosts

_CHANGE = "--set=nccl_info_until=2098-01-01T00:00:00Z"


class InterruptedRollout(hosts.HostFault):
    variants = ("journal-kept", "journal-lost")
    hints = (
        "`bulkhead fleet list --tenant $TENANT` says who holds the hosts.",
        "Is that rollout still running? Is its journal on this machine?",
        "With a journal, run `bulkhead fleet resume`. With none, run `bulkhead fleet rollout --take-over ID`.",
    )

    def inject(self, stage: Stage) -> None:
        earlier = set(_journals(stage))
        scope = (f"--tenant={stage.tenant.name}", f"--limit={stage.host.name}")
        controller = stage.start("bulkhead", "fleet", "rollout", *scope, "--soak-seconds=0", _CHANGE)
        journal = stage.wait_for("a journal", lambda: next(iter(set(_journals(stage)) - earlier), None), 300)
        stage.wait_for("the drain", lambda: '"step": "drain"' in journal.read_text(), 300, every=0.02)
        stage.kill(controller)
        stage.memory["rollout"] = journal.stem
        if stage.variant == "journal-lost":
            journal.rename(journal.with_suffix(".lost"))

    def unmended(self, stage: Stage) -> str | None:
        for host in stage.hosts:
            if hosts.state(stage, host)["holder"]:
                return f"a rollout still holds {host.name}"
        return super().unmended(stage)

    def remove_fault(self, stage: Stage) -> None:
        """Bring back a lost journal if its rollout still holds the host, so that it can be rolled back."""
        for lost in (stage.home / "hosts" / "rollouts").glob(f"{stage.memory.get('rollout')}.lost"):
            if hosts.state(stage)["holder"] == lost.stem:
                lost.rename(lost.with_suffix(".jsonl"))
            else:
                lost.unlink()


def _journals(stage: Stage) -> list[Path]:
    return list((stage.home / "hosts" / "rollouts").glob("*.jsonl"))
