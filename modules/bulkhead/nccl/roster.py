"""Which process is which rank, on which host and GPU. Any one line tells only a part of that."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import TypeVar

from bulkhead.nccl.messages import Author
from bulkhead.nccl.model import Rank
from bulkhead.nccl.quoting import without_secrets

MAX_PROCESSES = 50_000

_RANK_IN_NAME = re.compile(r"(?<![a-z])(?<!local[-_])(?<!node[-_])rank[-_.]?(\d{1,7})", re.IGNORECASE)
_T = TypeVar("_T")


@dataclass(slots=True)
class JobProcess:
    """A process on one GPU, and its place in the largest communicator that it joined."""

    file: str
    label: str
    host: str | None
    pid: int | None
    device: int | None  # as CUDA numbers it for this process
    gpu: int | None = None  # as nvidia-smi numbers it
    bus_id: str | None = None
    rank: int | None = None
    size: int = 0
    launched_as: int | None = None  # the rank that its launcher gives it
    started: bool = False
    completed: bool = False


class Roster:
    """The processes that the logs have shown, by host, pid and GPU."""

    def __init__(self) -> None:
        self.members: dict[tuple[str | None, int | None, int | None], JobProcess] = {}
        self.full = False

    def member(self, file: str, author: Author) -> JobProcess:
        """Return the author's process, and add it if it is new and the roster has room."""
        key = author.host, author.pid, author.gpu
        if known := self.members.get(key):
            return known
        member = JobProcess(file, author.label, *key)
        self.full |= len(self.members) >= MAX_PROCESSES
        return member if self.full else self.members.setdefault(key, member)


class RankResolver:
    """Works out the rank, host and GPU of a line's author from the roster, where only one answer fits."""

    def __init__(self, roster: Roster, authors: Iterable[Author], files: int) -> None:
        self._several_files = files > 1
        self._processes = {(host, pid) for host, pid, _ in roster.members}
        members = [replace(member, host=self._host(member.host, member.pid)) for member in roster.members.values()]
        authors = list(authors)
        # A rank in a smaller group, such as one for tensor parallelism, is not the rank in the job.
        least = max((author.rank + 1 for author in authors if author.rank is not None), default=0)
        size = max((member.size for member in members), default=0)
        self.world = size if size >= least else 0
        launched = {(member.host, member.pid): member.launched_as for member in members if member.device is None}
        with_device = {(member.host, member.pid) for member in members if member.device is not None}
        self.members = [
            member for member in members if member.device is not None or (member.host, member.pid) not in with_device
        ]
        for member in self.members:
            given = launched.get((member.host, member.pid), member.launched_as)
            member.rank = given if given is not None else member.rank if member.size == self.world else None
        self._by_pid: defaultdict[tuple[str | None, int | None], list[JobProcess]] = defaultdict(list)
        self._by_rank: defaultdict[int | None, list[JobProcess]] = defaultdict(list)
        for member in self.members:
            for host in {member.host, None}:  # containers on different hosts have the same pids
                self._by_pid[host, member.pid].append(member)
            self._by_rank[member.rank].append(member)
        self._streams: defaultdict[tuple[str, str], set[tuple[str | None, int | None]]] = defaultdict(set)
        for member in self.members:
            self._streams[member.file, member.label].add((member.host, member.pid))
        self._stream_hosts = {key: _only(host for host, _ in processes) for key, processes in self._streams.items()}
        self._tasks_are_ranks = all(
            len(self._streams.get((member.file, member.label), ())) == 1 for member in self.members if member.label
        ) and all(
            author.rank in (None, author.task) and (author.gpu or 0) <= author.task
            for author in authors
            if author.task is not None
        )

    @property
    def ranks(self) -> list[Rank]:
        found = {_rank_of(member) for member in self.members if member.rank is not None}
        return sorted(found, key=lambda rank: (rank.rank, rank.host or "", rank.pid or 0))

    def identify(self, file: str, author: Author, stated_rank: int | None) -> Rank:
        """Return all that is known about a line's author.

        `stated_rank` is a rank that the message names. It may be a rank in a smaller group, so it counts last.
        """
        host, pid, rank = self._host(author.host, author.pid), author.pid, author.rank
        stream, own_stream = self._streams.get((file, author.label), set()), bool(author.label) or self._several_files
        if pid is None and rank is None and stated_rank is None and own_stream and len(stream) == 1:
            host, pid = next(iter(stream))
        found = self._by_process(file, host, pid, author.gpu) if pid is not None else None
        task = author.task if self._tasks_are_ranks else None
        in_name = int(name[1]) if len(stream) < 2 and (name := _RANK_IN_NAME.search(PurePath(file).name)) else None
        stated = (rank, found and found.rank) if author.gpu is None else (found and found.rank, rank)
        rank = next((candidate for candidate in (*stated, task, in_name, stated_rank) if candidate is not None), None)
        if found is None and pid is None and rank is not None:
            found = _one_of(self._by_rank.get(rank, []), file)
        known = _rank_of(found) if found else Rank(pid=pid, gpu=author.gpu)
        host = host or known.host or (self._stream_hosts.get((file, author.label)) if own_stream else None)
        return replace(known, rank=rank, host=_shown(host or author.node))

    def _by_process(self, file: str, host: str | None, pid: int, device: int | None) -> JobProcess | None:
        """Find a process by its pid. A helper thread may log the wrong device, so that only breaks a tie."""
        members = self._by_pid.get((host, pid), [])
        members = [member for member in members if member.rank is not None] or members
        return _one_of([member for member in members if member.device == device] or members, file)

    def _host(self, host: str | None, pid: int | None) -> str | None:
        """Return the host's name without the end of another message that ran into it."""
        endings = (host[-length:] for length in range(1, len(host))) if host else ()
        return next((ending for ending in endings if (ending, pid) in self._processes and ending[0].isalpha()), host)


def _one_of(members: list[JobProcess], file: str) -> JobProcess | None:
    """Return the one process that these are, if they are one. Restarts on the same GPU count as one."""
    members = [member for member in members if member.file == file] or members
    return members[0] if _only((member.host, member.device) for member in members) else None


def _only(values: Iterable[_T]) -> _T | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None


def _rank_of(member: JobProcess) -> Rank:
    gpu = member.device if member.gpu is None else member.gpu
    return Rank(member.rank, _shown(member.host), member.pid, gpu, member.bus_id)


def _shown(host: str | None) -> str | None:
    """Hide any secret in a host's name. A long run of hex digits is kept, as containers have such names."""
    return host if not host or re.fullmatch("[0-9a-f]+", host) else without_secrets(host)
