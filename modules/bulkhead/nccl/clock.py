"""The times that launchers and loggers put before a line."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_STAMP = re.compile(
    rf"""(?<![\w.:-])(?:
        (?: (?P<year>20\d\d)[-/](?P<month>\d\d)[-/](?P<day>\d\d)[T\ _]
          | [IWEF](?P<glog>\d{{3,4}})\                      # PyTorch: E0301, or E301 from C++
          | (?P<short>\d\d-\d\d)\                           # vLLM
          | (?P<name>{"|".join(_MONTHS)})\ +(?P<date>\d\d?)\  # syslog
        ) (?P<clock>\d\d:\d\d:\d\d) (?:[.,](?P<fraction>\d{{1,9}}))? (?P<zone>Z|\ ?[+-][01]\d:?[034][05]\b)?
      | (?<=\[)(?P<epoch>1[5-9]\d{{8}}\.\d{{1,9}})(?=\])     # NCCL_DEBUG_TIMESTAMP_FORMAT, UCX
    )""",
    re.VERBOSE,
)
_LEAP_YEAR = 2000


class Stamp(NamedTuple):
    """A time as a log wrote it, and what it means."""

    text: str
    moment: datetime  # a time with no zone is taken as UTC
    has_year: bool
    has_zone: bool

    def seconds(self, near: datetime) -> float:
        """Return the seconds since 1970. A time with no year is given the one that brings it closest to `near`."""
        if self.has_year:
            return self.moment.timestamp()
        day = self.moment.replace(day=min(self.moment.day, 28))  # so that 29 February fits any year
        rest = (self.moment - day).total_seconds()
        candidates = (day.replace(year=near.year + step).timestamp() + rest for step in (-1, 0, 1))
        return min(candidates, key=lambda seconds: abs(seconds - near.timestamp()))


def end_of_stamp(text: str, start: int) -> int | None:
    """Return the end of the time that begins at `start`, or None if none begins there."""
    return found.end() if (found := _STAMP.match(text, start)) else None


def first_in(text: str) -> Stamp | None:
    return _stamp(found) if (found := _STAMP.search(text)) else None


def last_in(lines: str) -> Stamp | None:
    """Return the time of the last line that has one."""
    return next(filter(None, (first_in(line[:100]) for line in reversed(lines.splitlines()))), None)


def _stamp(found: re.Match[str]) -> Stamp | None:
    if found["epoch"]:
        return Stamp(found[0], datetime.fromtimestamp(float(found["epoch"]), UTC), has_year=True, has_zone=True)
    if found["name"]:
        month, day = _MONTHS.index(found["name"]) + 1, int(found["date"])
    else:
        month, day = divmod(
            int(found["glog"] or (found["short"] or found["month"] + found["day"]).replace("-", "")), 100
        )
    date, zone = f"{found['year'] or _LEAP_YEAR}-{month:02}-{day:02}", (found["zone"] or "Z").strip()
    try:
        moment = datetime.fromisoformat(f"{date}T{found['clock']}.{found['fraction'] or 0}{zone}")
    except ValueError:
        return None
    return Stamp(found[0][1:] if found["glog"] else found[0], moment, bool(found["year"]), bool(found["zone"]))
