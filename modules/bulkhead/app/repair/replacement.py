"""Replace a host's instance once a person has approved that. Each step may be repeated.

On AWS, only the runner reaches the hosts, and it may not deploy. So `approve` drains the host and configures the new
one there, and in between a person runs `replace` with the credentials that deploy.
"""

import time
from dataclasses import replace

from bulkhead.app import deployed_hosts, drift
from bulkhead.app.context import LabContext
from bulkhead.app.deployed_hosts import DeployedHost
from bulkhead.app.fleet import FleetApi
from bulkhead.app.lab_hosts import LabHosts
from bulkhead.app.repair import context
from bulkhead.app.repair.results import ReplacedInstance
from bulkhead.errors import BulkheadError, InputError
from bulkhead.fleet.instances import Instance
from bulkhead.repair.hosts import RepairHosts, ownership
from bulkhead.repair.journal import RepairJournal
from bulkhead.repair.model import RepairCase, RepairOutcome, RepairStage
from bulkhead.scheduling.leases.model import Ledger
from bulkhead.waiting import wait_until

_DRAIN_SECONDS = 30
_WAIT_SECONDS, _POLL_SECONDS = 3600, 15


def replace_host(lab: LabContext, journal: RepairJournal, case: RepairCase) -> None:
    """Drain the case's host, have another instance of its name deployed, and configure that and put it in service."""
    old = host if (host := _listed(lab, case)) and host.id == case.instance_id else None
    if old:  # It may have got work since an earlier approval.
        _require_idle(context.hosts_of(lab, [case.tenant]), old)
    again = f"a person has approved its replacement; if that was interrupted, approve {case.host} again"
    case = journal.record(case, replace(case, stage=RepairStage.REPLACING, reason=again, trouble=""))
    fleet = FleetApi(lab)
    if lab.target.is_real:
        _wait_for_new_instance(lab, case)
    else:
        with lab.target.exclusively("repair approve"):
            if deployed := _deployed(lab, case.instance_id):
                _deploy_again(lab, deployed)
        fleet.up()
    lab.callbacks.note(f"Configuring the new {case.host}.")
    if not fleet.rollout(tenants=[case.tenant], limit=",".join(_with_slurm_peers(lab, case)), yes=True).ok:
        unfinished = f"the rollout for the new {case.host} has not succeeded"
        raise BulkheadError(f"{unfinished}; see `bulkhead fleet list` and `repair status`, and approve it again")
    journal.close(case, RepairOutcome.REPLACED, time.time())


def replace_instance(lab: LabContext, instance_id: str, *, yes: bool) -> ReplacedInstance:
    """Terminate an instance that repair has drained or that is stopped, and deploy another of its name."""
    lab.target.start()
    with lab.target.exclusively("repair replace"):
        if not (host := _deployed(lab, instance_id)):
            raise InputError(
                f"{instance_id!r} is not the instance of any of the lab's GPU hosts; give the ID that `bulkhead repair "
                "approve` shows. If this was interrupted, `bulkhead up --refresh` deploys what is missing"
            )
        lab.require_confirmable(loss := describe_loss(host.id, host.name), yes=yes)
        drift.require_deployed_from_here(lab, host.stack)
        lab.confirm(loss, yes=yes)
        if deployed_hosts.in_service(lab.spec.name, [host], is_out=_is_drained):
            raise BulkheadError(
                f"{host.name} may have a job, as repair has not drained it, so nothing was changed; run `bulkhead "
                f"repair approve {host.name}` first, on AWS from the runner. If it no longer answers, stop its instance"
            )
        _deploy_again(lab, host)
    return ReplacedInstance(host.name, host.id)


def describe_loss(instance_id: str, host: str) -> str:
    return f"terminates {instance_id}, which is {host}, and loses all that is on its disks"


def _listed(lab: LabContext, case: RepairCase) -> Instance | None:
    """Return the instance that has the host's name now."""
    hosts = LabHosts(lab, [case.tenant])
    return next((host for host in hosts.tenancies.instances(hosts.tenants[0]) if host.name == case.host), None)


def _with_slurm_peers(lab: LabContext, case: RepairCase) -> list[str]:
    """Return the hosts to configure. Every node of a Slurm cluster has the address of every other."""
    hosts = LabHosts(lab, [case.tenant])
    clusters = ([host.name for host in hosts.slurm_hosts(site)] for site in hosts.sites)
    return next((cluster for cluster in clusters if case.host in cluster), [case.host])


def _require_idle(hosts: RepairHosts, host: Instance) -> None:
    """Refuse a host that still has a job, or that a command is working on. One that is silent cannot be asked."""
    if (owner := hosts.owners()[host.name]).is_in_hand:
        raise BulkheadError(f"{owner.held_by} is at work on {host.name}; approve it again afterwards")
    if hosts.look(host).error:
        return
    try:
        hosts.drain(host, _DRAIN_SECONDS)
    except BulkheadError as error:
        raise BulkheadError(f"{host.name} was not replaced, as it cannot be drained ({error}); end its jobs") from None
    finally:
        hosts.leave_cordoned(host)


def _is_drained(ledger: Ledger) -> bool:
    """Return whether repair's lease is a host's only one, and repair is not at work on it. A cordon leaves others."""
    return len(ledger.leases) == 1 and ledger.leases[0].is_lost and ownership(ledger).is_ours


def _wait_for_new_instance(lab: LabContext, case: RepairCase) -> None:
    def answers() -> bool:
        host = _listed(lab, case)
        return bool(host and host.id != case.instance_id and not context.hosts_of(lab, [case.tenant]).look(host).error)

    if answers():
        return
    step = f"run `bulkhead repair replace {case.instance_id}` where you run `bulkhead up`"
    lab.callbacks.warn(f"The runner may not deploy, so {step}. This waits for the new {case.host}.")
    if not wait_until(answers, timeout=_WAIT_SECONDS, interval=_POLL_SECONDS):
        raise BulkheadError(f"no new {case.host} has answered; {step} if you have not, and approve it again")


def _deployed(lab: LabContext, instance_id: str) -> DeployedHost | None:
    hosts = deployed_hosts.gpu_hosts(lab.target.engine().states(), lab.target.caller)
    return next((host for host in hosts if host.id == instance_id), None)


def _deploy_again(lab: LabContext, host: DeployedHost) -> None:
    """Terminate an instance, and have its stack make another."""

    def is_gone() -> bool:
        states = deployed_hosts.instance_states(host.instance.caller(), [{"Name": "instance-id", "Values": [host.id]}])
        return states.get(host.id, "terminated") == "terminated"

    if not is_gone():
        lab.callbacks.note(f"Terminating {host.id}, which is {host.name}.")
        host.instance.caller().one("ec2 terminate_instances", InstanceIds=[host.id])
    # The provider takes an instance that is still shutting down for one that is there, and would make no other.
    if not wait_until(is_gone, timeout=_WAIT_SECONDS, interval=_POLL_SECONDS):
        raise BulkheadError(f"{host.id} is still shutting down, so {host.name} has no new instance; run this again")
    drift.redeploy(lab, host.stack)
