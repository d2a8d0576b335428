"""The order in which a deployment changes its stacks, so that a GPU host in service is drained before it stops."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bulkhead.app.deployment.deployment import Deployment
from bulkhead.app.deployment.runner import Change, all_done
from bulkhead.deploy import order
from bulkhead.deploy.results import StackOutcome, StackResult, StackWatcher
from bulkhead.deploy.state import resource_name
from bulkhead.errors import BulkheadError

if TYPE_CHECKING:
    from bulkhead.app.deployed_hosts import DeployedHost
    from bulkhead.app.host_drains import Drains

Wave = Sequence["DeployedHost"]


@dataclass(frozen=True)
class Schedule:
    """A previewed deployment, and the waves in which it stops hosts that are in service. Most have no waves."""

    deployment: Deployment
    waves: Sequence[Wave] = ()
    drains: "Drains | None" = None

    @classmethod
    def of(cls, deployment: Deployment) -> "Schedule":
        """Plan the waves within the fleet's bounds. Refuse if a host that is in service cannot be drained."""
        if not (stopping := {operation.urn for operation in deployment.operations if operation.interrupts}):
            return cls(deployment)
        from bulkhead.app import deployed_hosts, host_drains  # They bring in the whole fleet, which few changes need.

        lab = deployment.lab
        hosts = deployed_hosts.gpu_hosts(deployment.states.values(), lab.target.caller)
        drains = host_drains.Drains(lab, "up")
        try:
            waves = drains.waves(
                deployed_hosts.in_service(lab.spec.name, [host for host in hosts if host.urn in stopping])
            )
            for stack, preview in deployment.previews.items():
                groups = [_urns(wave, stack) for wave in waves]
                its_hosts = [host for wave in waves for host in wave if host.stack == stack]
                if shared := preview.replaced_for_several(groups):
                    cause = f"they cannot go in waves, as all need {resource_name(shared[0])}, which is replaced"
                    raise host_drains.refusal(its_hosts, cause)
                if held := preview.deleted_under_waiting_hosts(groups):
                    cause = f"they cannot go in waves, as some have {resource_name(held[0])}, which is deleted"
                    raise host_drains.refusal(its_hosts, cause)
        except BulkheadError as error:
            raise deployment.refusal(str(error)) from None
        return cls(deployment, waves, drains)

    @property
    def drained_hosts(self) -> list[str]:
        return [host.name for wave in self.waves for host in wave]

    def apply(self) -> list[StackResult]:
        """Deploy the stacks. One that stops hosts in service runs after the others, once for each wave."""
        deployment, results = self.deployment, dict[str, StackResult]()
        in_waves = _stacks(*self.waves)
        _merge(results, self._run(set(deployment.stacks) - in_waves, deployment.update))
        can_go_on = all_done([results[earlier] for stack in in_waves for earlier in deployment.earlier_stacks(stack)])
        for number, wave in enumerate(self.waves):
            if not can_go_on or deployment.engine.command.interrupted:
                _mark(results, _stacks(*self.waves[number:]), StackOutcome.SKIPPED)
                break
            can_go_on = self._apply_wave(wave, self.waves[number + 1 :], results)
        return [results[stack] for stack in deployment.stacks]

    def _apply_wave(self, wave: Wave, later: Sequence[Wave], results: dict[str, StackResult]) -> bool:
        """Change the hosts of one wave while they are drained, and return whether all went well."""

        def update(stack: str, watcher: StackWatcher, recovered: bool) -> StackResult:
            # A stack's last wave also makes the rest of its changes.
            only = _urns(wave, stack) if stack in _stacks(*later) else []
            return self.deployment.update(stack, watcher, recovered, only)

        assert self.drains
        try:
            self.drains.await_room(wave)
            with self.drains.out_of_service(wave):
                _merge(results, done := self._run(_stacks(wave), update))
        except BulkheadError as error:
            _mark(results, _stacks(wave), StackOutcome.FAILED, str(error))
            return False
        return all_done(done)

    def _run(self, stacks: Collection[str], update: Change) -> list[StackResult]:
        layers = order.layers(stack for stack in self.deployment.stacks if stack in stacks)
        return self.deployment.runner.change(self.deployment.engine, layers, update)


def _stacks(*waves: Wave) -> set[str]:
    return {host.stack for wave in waves for host in wave}


def _urns(wave: Wave, stack: str) -> list[str]:
    return [host.urn for host in wave if host.stack == stack]


def _merge(results: dict[str, StackResult], new: Sequence[StackResult]) -> None:
    for result in new:
        results[result.name] = results[result.name].followed_by(result) if result.name in results else result


def _mark(results: dict[str, StackResult], stacks: Collection[str], outcome: StackOutcome, *errors: str) -> None:
    """Give an outcome to those of the stacks that have not failed already."""
    unfailed = [stack for stack in stacks if stack not in results or results[stack].outcome is StackOutcome.DONE]
    _merge(results, [StackResult(stack, outcome, errors=errors) for stack in unfailed])
