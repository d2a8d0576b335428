"""A node as `scontrol --oneliner show node` describes it, and whether Slurm itself keeps jobs off it."""

import re
from dataclasses import dataclass

_SLURM_USER = "slurm"
# slurmctld gives these when a node registers with less than slurm.conf lists for it.
_REGISTRATION_REASON = re.compile(r"Low (RealMemory|TmpDisk|CPUs|socket|core|thread)|gres/\S+ .*(count|specification)")
# slurmd and slurmstepd run as root, so the author does not tell these from a person's.
_DAEMON_REASON = re.compile(
    r"Kill task failed|(Prolog|Epilog) (error|failure)|Job env setup error|batch job complete failure"
    r"|Duplicate jobid|SlurmdSpoolDir is full|Node unexpectedly rebooted"
)
# Newer releases of slurmctld add these to a drained node's reason, as when slurmd has been stopped for SlurmdTimeout.
_APPENDED = re.compile(r"( : (Not responding|Node unexpectedly rebooted))+$")


@dataclass(frozen=True)
class SlurmNode:
    """The state of one node in Slurm, with the reason that was given for it."""

    states: frozenset[str]
    reason: str
    author: str
    """The user who gave the reason."""

    @classmethod
    def parse(cls, line: str) -> "SlurmNode | None":
        """Return the node that a line describes, or None if the line has no state."""
        if not (state := re.search(r" State=(\S+)", line)):
            return None
        found = re.search(r" Reason=(.*?) \[(\S+)@", line)
        reason, author = found.groups() if found else ("", "")
        if appended := _APPENDED.search(reason):  # slurmctld is shown as the author, but it only appended.
            reason, author = reason[: appended.start()], ""
        return cls(frozenset(re.findall(r"[A-Z_]+", state[1])), reason, author)

    @property
    def is_invalid(self) -> bool:
        """Whether it last registered with less than slurm.conf lists for it."""
        return "INVALID_REG" in self.states

    @property
    def was_invalid(self) -> bool:
        """Whether it is still drained for a bad registration, though its latest one was good."""
        return self.author == _SLURM_USER and bool(_REGISTRATION_REASON.match(self.reason)) and not self.is_invalid

    @property
    def refusal(self) -> str | None:
        """Why Slurm gives it no jobs, if that is Slurm's own decision. A person's drain is not, and nor is silence."""
        if self.is_invalid:
            cause = f" ({self.reason})" if _REGISTRATION_REASON.match(self.reason) else ""
            return f"Slurm finds its registration invalid{cause}; compare `slurmd -C` on it with slurm_nodes"
        known = _REGISTRATION_REASON.match(self.reason) or _DAEMON_REASON.match(self.reason)
        its_own = known or (self.author == _SLURM_USER and self.reason != "Not responding")
        if its_own and self.states & {"DRAIN", "DOWN", "FAIL"}:
            return f"Slurm keeps it drained ({self.reason}); fix that, and resume the node with `scontrol update`"
        return None
