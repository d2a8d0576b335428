"""Find out from its logs why a distributed job failed."""

from os import PathLike
from pathlib import Path

from bulkhead.errors import InputError
from bulkhead.nccl.evidence import gather
from bulkhead.nccl.model import Triage
from bulkhead.nccl.triage import triage


def triage_nccl(*logs: str | PathLike[str]) -> Triage:
    """Find the first real error in the logs of all of a job's ranks, and its likely causes.

    Each log is a file, a folder of files, or "-" for standard input.
    """
    if not logs or not all(isinstance(log, str | PathLike) for log in logs):
        raise InputError("give the job's logs, with one file or folder in each argument")
    return triage(gather([Path(log) for log in logs]))
