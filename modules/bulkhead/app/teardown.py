"""Take a lab down, or return its sandbox to the last `up`."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from bulkhead import app, folders
from bulkhead.app.context import LabContext

if TYPE_CHECKING:
    from bulkhead.app.destroy import AwsDownResult
    from bulkhead.app.leases.results import LeaseInfo


@dataclass(frozen=True)
class SandboxDownResult:
    """The state in which `down` left a sandbox."""

    lab: str
    sandbox: Literal["stopped", "absent"]
    existed: bool = field(repr=False)


@dataclass(frozen=True)
class ResetResult:
    """A sandbox that is as the last `up` left it. `leases` are those that were ended."""

    lab: str
    seconds: float
    leases: Sequence["LeaseInfo"]
    sandbox: Literal["running"] = "running"


def down(lab: LabContext, *, keep: bool = False, yes: bool = False) -> "SandboxDownResult | AwsDownResult":
    """Delete the sandbox with everything in it, or with `keep` only stop it. Deleting needs confirmation.

    On AWS, snapshot and delete what runs, and keep all other data.
    """
    if lab.target.is_real and not keep:
        from bulkhead.app import destroy  # It brings in the engine, which deleting a sandbox does without.

        result = destroy.shut_down(lab, yes=yes)
        shut_down_fabric(lab, keep=False)
        return result
    sandbox = lab.require_sandbox("down --keep")
    if not keep:
        sandbox.require_own()
        lab.confirm(f"deletes the sandbox of {lab.spec.name} and everything in it", yes=yes)
    app.jobs.watchdog.stop_all(lab.target.project.home)
    _end_drill_programs(lab, keep=keep)
    existed = shut_down_fabric(lab, keep=keep) | sandbox.shut_down(keep=keep)
    return SandboxDownResult(lab.spec.name, "stopped" if existed and keep else "absent", existed)


def _end_drill_programs(lab: LabContext, *, keep: bool) -> None:
    """End what a drill's fault has started, such as a node. A command of the drill's own page would end itself."""
    home = lab.target.project.home
    if not (home / "drill").exists():
        return
    from bulkhead.runbook import drill_run, record, workspace  # They bring in the checker, which `down` does without.

    if workspace.DRILL_VARIABLE not in os.environ and drill_run.end_processes(record.DrillFolder.within(home)) and keep:
        abandon = lab.suggested_command("rehearse --abandon")
        lab.callbacks.warn(f"the programs of the drill that is under way have ended for good; end it with `{abandon}`")


def shut_down_fabric(lab: LabContext, *, keep: bool) -> bool:
    """Stop or delete the lab's simulated fabric. Most homes never had one, and need not import its code."""
    return (folders.home() / "fabric").exists() and app.fabric.machines.shut_down(lab, keep=keep)


def reset(lab: LabContext, *, yes: bool = False) -> ResetResult:
    """Return the sandbox to the state in which `up` last left it. This ends leases, and needs confirmation."""
    from bulkhead.app.lease_reset import LeasesAtReset  # It brings in the whole fleet, which `down` does without.

    sandbox = lab.require_sandbox("reset")
    sandbox.require_deployed()
    sandbox.require_own()
    consequence, leases = "discards every change made to the sandbox since it was deployed", LeasesAtReset(lab)
    if named := ", ".join(f"{lease.id} of {lease.holder}" for lease in leases.held):
        consequence += f", and ends these leases with their jobs and files: {named}"
    if jobs := app.jobs.ending.unfinished_jobs(lab):
        consequence += f", and cancels these training jobs: {', '.join(jobs)}"
    lab.confirm(consequence, yes=yes)
    started = time.monotonic()
    app.jobs.ending.end_jobs(lab, jobs)
    with sandbox.locked("reset"), leases.ending():
        sandbox.reset()
    if lab.spec.image_policy:  # The registry has gone back, and the clusters have not.
        app.cluster_images.update_or_warn(lab, None, None)
    return ResetResult(lab.spec.name, round(time.monotonic() - started, 1), tuple(leases.held))
