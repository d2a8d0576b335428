"""Deploy a lab."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bulkhead.app import estates
from bulkhead.app.arguments import StrPath, selection
from bulkhead.app.context import LabContext
from bulkhead.app.deployment import gate
from bulkhead.app.deployment.deployment import Deployment
from bulkhead.app.deployment.results import VerifiedRunResult
from bulkhead.app.deployment.runner import StackRunner, all_done
from bulkhead.app.deployment.schedule import Schedule
from bulkhead.app.gitops import Manifests, changing_clusters
from bulkhead.app.preview import allowed_harm
from bulkhead.deploy import order
from bulkhead.deploy.program import PulumiProgram
from bulkhead.deploy.saved_plan import SavedPlan
from bulkhead.errors import InputError
from bulkhead.spec.names import stack_owner


@dataclass(frozen=True, kw_only=True)
class UpResult(VerifiedRunResult):
    """What `up` did, and the verdict on what is now deployed."""

    endpoint: str | None
    """Where the sandbox listens. It is None on AWS."""


def up(
    lab: LabContext,
    *,
    only: str | Iterable[str] | None = None,
    refresh: bool | None = None,
    plan: StrPath | None = None,
    allow_data_loss: str | Iterable[str] = (),
    lift_denial: str | Iterable[str] = (),
    verify: bool = True,
    official_plugin: bool = False,
    memory: float | None = None,
    yes: bool = False,
) -> UpResult:
    """Deploy the organisation, then the platform, then the tenants side by side. Then verify isolation.

    A change that fails its preview raises `RefusedError`, and nothing is changed. A stack that fails does not raise:
    look at the result's `ok` and `verdict`. On AWS this needs confirmation.
    """
    if plan and refresh:
        raise InputError("--refresh would do more than the plan has; leave it out")
    allowed = allowed_harm(allow_data_loss, lift_denial)
    target, runner, saved = lab.target, StackRunner(lab, memory), SavedPlan.read(Path(plan)) if plan else None
    all_stacks = order.stacks(lab.spec)
    stacks = order.chosen(all_stacks, selection(only, "only"))
    if target.is_real:
        lab.require_confirmable("changes real AWS", yes=yes)

    with target.exclusively("up"):
        endpoint = target.create(official_plugin=official_plugin)
        if refresh is None:
            refresh = not saved and target.is_known_to_have_drifted()
        deployment = Deployment(
            runner,
            stacks,
            lab_file=lab.file,
            program=PulumiProgram.of(lab.file.path),
            refreshed=stacks if refresh else (),
            allowed=allowed,
            saved=saved,
        )
        _refuse_to_abandon(lab, deployment.states, all_stacks)
        if saved:
            saved.check(lab.file, deployment.states.values())
        if verify or target.is_real:
            gate.check(deployment)
        else:
            deployment.preview()
            deployment.refuse_harm()
        schedule = Schedule.of(deployment)
        if schedule.drained_hosts:
            lab.callbacks.note(f"This stops {', '.join(schedule.drained_hosts)}, each once it is drained.")
        if target.is_real:
            lab.confirm(f"changes real AWS, from the account {target.management_account}", yes=yes)

        was_edited = target.project.stage(lab.file, deployment.program)
        target.claim()
        results = schedule.apply()
        if stacks == all_stacks:
            changed = was_edited or any(result.changes for result in results)
            target.finish_change(finished=all_done(results), changed=changed)

    isolation = None
    if verify and all_done(results):
        new_owners = {stack_owner(stack) for stack in all_stacks if stack not in deployment.states}
        manifests = Manifests.of(lab.file, new_owners | changing_clusters(deployment.operations))
        isolation = estates.of_cloud(lab).verify(manifests=manifests)
    return UpResult(**runner.summary(results), isolation=isolation, endpoint=endpoint)


def _refuse_to_abandon(lab: LabContext, deployed: Collection[str], wanted: Sequence[str]) -> None:
    """Refuse if a deployed stack is no longer in the lab, as nothing would manage its resources."""
    abandoned = set(deployed).difference(wanted)
    if moved := sorted(stack for stack in abandoned if stack_owner(stack) in map(stack_owner, wanted)):
        destroy = lab.suggested_command("destroy")
        raise InputError(f"{moved[0]} is deployed in another region; put `region` back, or run `{destroy}` first")
    if tenants := sorted(map(stack_owner, abandoned)):
        offboard = lab.suggested_command(f"tenant remove {tenants[0]}")
        raise InputError(f"{', '.join(tenants)}: deployed, but not in the lab file; put it back, or run `{offboard}`")
