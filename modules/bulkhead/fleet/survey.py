"""What a host says of itself: who holds it, what last worked on it, and how its GPUs are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter

from bulkhead.fleet import agent
from bulkhead.fleet.health.gate import Expected, Health, Sample, Verdict, judge
from bulkhead.fleet.playbooks import AGENT, Ansible, Result
from bulkhead.fleet.roles import Configuration
from bulkhead.fleet.shell import Shell
from bulkhead.fleet.slurm_node import SlurmNode


@dataclass(frozen=True)
class Good:
    """A configuration that passed the gate on this host."""

    configuration: Configuration
    rollout: str | None
    gpus: int | None


@dataclass(frozen=True)
class Deployed:
    name: str
    place: str
    """`current`, or `previous` for the one that is kept for a rollback."""
    digest: str


@dataclass(frozen=True)
class Report:
    error: str | None = None
    """Why nothing is known of it."""
    holder: str | None = None
    drained: bool = False
    good: Good | None = None
    sample: Sample | None = None
    hardware: str = ""
    obstacles: Sequence[str] = ()
    """What its preflight found."""
    artifacts: Sequence[Deployed] = ()
    in_maintenance: bool = False
    """Whether a person has it, by `lease move`."""
    slurm_node: str = ""
    """Slurm's line about it, if its slurmd runs."""
    nccl_settings: Mapping[str, str] = field(default_factory=dict, repr=False)
    jobs: Sequence[str] = ()
    """The processes on its GPUs, if they were asked for."""

    @classmethod
    def of(cls, result: Result) -> "Report":
        if not (said := result.reports.get(AGENT)):
            return cls(result.error or "it gave no report")
        try:  # a host is its tenant's, and may say anything
            return _REPORT.validate_python({**said["state"], **said, "error": None})
        except (KeyError, TypeError, ValueError):
            return cls("its report makes no sense; look at its /var/lib/bulkhead/state.json")

    @property
    def slurm(self) -> SlurmNode | None:
        return SlurmNode.parse(self.slurm_node)

    @property
    def slurm_refusal(self) -> str | None:
        return self.slurm.refusal if self.slurm else None

    @property
    def was_held_back(self) -> bool:
        """Whether a rollout has left it drained before it ever passed the gate."""
        return self.drained and not self.good

    def expected(self, gpus: int | None) -> Expected:
        """With no count given, it should have as many GPUs as when it last passed the gate."""
        return Expected(gpus=self.good.gpus if gpus is None and self.good else gpus)

    def health(self, expected: Expected) -> Health | None:
        return judge(self.sample, expected) if self.sample else None

    def sickness(self, gpus: int | None, *, ignoring: str = "") -> str | None:
        """Why it could not serve, whatever its configuration. A problem whose code is `ignoring` is left out."""
        if not (health := self.health(self.expected(gpus))):
            return self.error
        serious = (each for each in health.problems if each.severity in (Verdict.FAILED, Verdict.UNKNOWN))
        return "; ".join(each.summary for each in serious if each.code != ignoring) or None


_REPORT = TypeAdapter(Report)


def survey(ansible: Ansible, orders: Mapping[str, Mapping[str, Any]]) -> dict[str, Report]:
    """Give each host's agent its orders, which may be none, and return its report."""
    return {host: Report.of(result) for host, result in ansible.survey(orders).items()}


def asking_program() -> bytes:
    """Return the agent with no orders, for a host's Python to read from standard input."""
    return agent.program(None, {})


def directly(shell: Shell, host: str) -> Report:
    """Return the report of one of a lab's hosts, without Ansible."""
    output = shell.ask(host, ["python3", *agent.ARGUMENTS], asking_program())
    try:
        return Report.of(Result(reports={AGENT: agent.parse_report(0, output, "")}))
    except ValueError as error:
        return Report(str(error))
