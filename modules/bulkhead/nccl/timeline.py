"""Putting the events of all files in one order, each with its rank."""

from dataclasses import dataclass
from itertools import groupby
from math import inf

from bulkhead.nccl.evidence import LogEvent
from bulkhead.nccl.model import LogLine, Rank
from bulkhead.nccl.roster import RankResolver
from bulkhead.nccl.signs import SignRole


@dataclass(frozen=True, slots=True, eq=False)
class TimelineEntry:
    """An event, with the process that it is about and its time."""

    event: LogEvent
    who: Rank
    seconds: float  # infinite in a file with no times

    @property
    def role(self) -> SignRole:
        return self.event.sign.role

    @property
    def identities(self) -> set[object]:
        """The ways to identify the process. Two entries that share one are from the same process."""
        ranks = [] if self.who.rank is None else [self.who.rank]
        return {*ranks, *([] if self.who.pid is None else [(self.who.host, self.who.pid, self.who.gpu)])}

    @property
    def place(self) -> str:
        return f"{self.event.file}:{self.event.line}"

    @property
    def line(self) -> LogLine:
        event, who = self.event, self.who
        time = event.stamp.text if event.stamp else None
        return LogLine(event.file, event.line, who.host, who.rank, who.gpu, who.pid, time, event.text)


def timeline(events: list[LogEvent], resolver: RankResolver) -> list[TimelineEntry]:
    """Sort the events by time, and then as they were read.

    An event with no time has that of the line above it, or else that of the next event.
    """
    stamps = [stamp for event in events if (stamp := event.stamp or event.earlier_stamp)]
    near = max(stamps, key=lambda stamp: stamp.has_year).moment if stamps else None
    entries = []
    for _, group in groupby(events, lambda event: event.file):
        own = [(event, event.stamp or event.earlier_stamp) for event in group]
        last = next((stamp.seconds(near) for _, stamp in own if stamp and near), inf)
        for event, stamp in own:
            seconds = stamp.seconds(near) if stamp and near else last
            # NCCL's own times are whole seconds, which must not jump the finer ones above them.
            last = last if seconds.is_integer() and 0 < last - seconds < 1 else seconds
            entries.append(TimelineEntry(event, resolver.identify(event.file, event.author, event.stated_rank), last))
    return sorted(entries, key=lambda entry: entry.seconds)
