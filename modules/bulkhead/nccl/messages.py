"""Taking a line apart into its launchers' prefixes and its message, or several messages that ran together."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from bulkhead.nccl import clock, quoting

# `host:pid:tid [gpu] file.cc:12 NCCL WARN`. Before 2.3 there is no "NCCL"; people who paste often cut the front off.
_HEAD = re.compile(
    r"(?<![\w.-])(?:(?:(?P<host>[\w.-]*+):(?P<pid>\d{1,9}):\d{1,9} )?\[(?P<gpu>\d{1,3})\] )?"
    r"(?P<said>(?:(?(pid)(?!NCCL )[^\[\]]{1,300}?|[A-Za-z][\w./-]*+):\d+ )?"
    r"(?(pid)(?:NCCL )?|NCCL )(?P<level>WARN|INFO)\b)"
)
_TORCH_RANK = re.compile(r"(?<![:\s])(?=\[rank\d{1,7}\]:)|(?<=[^:] )(?=\[rank\d{1,7}\]:)")
_PREFIX = re.compile(
    r"""\ ?(?:
        \[rank(?P<rank>\d{1,7})\]:                                           # PyTorch
      | (?P<label>
            (?P<task>\d{1,7}):(?!\d)                                         # srun -l
          | \[\d+,(?P<mpi>\d{1,7})\]\ ?<std(?:out|err)>:                     # mpirun --tag-output
          | \[[a-z_]*\d[\d|]*\]:                                             # torchrun --tee
          | \[pod/[^\]\s]+\]                                                 # kubectl logs --prefix
          | \((?P<actor>[^()]{0,80}?)pid=(?P<pid>\d{1,9})(?:,\ ip=[^()\s]+)?\)  # Ray, vLLM
          | (?P<node>(?=[a-z.-]*\d)[a-z0-9][a-z0-9.-]{1,62}):(?=\ )          # pdsh, DeepSpeed
          | [a-z][\w.-]*\ \|                                                 # docker compose
        )
      | std(?:out|err)\ [FP]\b                                               # containerd
      | \[?(?P<level>DEBUG|INFO|WARNING|ERROR|CRITICAL)\b[\]:]?
      | \[?[\w/]+\.(?:py|cpp):\d+\] | [\]|>-](?=\ |$) | \[(?=[IWEF]?\d)
    )""",
    re.VERBOSE,
)
_ACTOR_RANK = re.compile(r"rank=(\d{1,7})")


class Author(NamedTuple):
    """What one line says about the process that wrote it."""

    label: str = ""  # the launchers' prefixes, which tell the streams of one file apart
    host: str | None = None
    pid: int | None = None
    gpu: int | None = None
    rank: int | None = None
    task: int | None = None  # the Slurm task, which is a rank or a whole host's launcher
    node: str | None = None  # what the launcher calls the host


class Message(NamedTuple):
    """One message, without the prefixes of its line."""

    author: Author
    level: str | None  # NCCL's own WARN or INFO, or a logger's WARNING
    by_nccl: bool
    text: str
    front: str  # the text before the message, where a time would be


def messages(raw: bytes) -> Iterator[Message]:
    """Yield the messages of one line."""
    line = " ".join(quoting.uncoloured(_unwrapped(raw.decode(errors="replace"))).split())
    author, level, start = _prefixes(line)
    for index, part in enumerate(_TORCH_RANK.split(line[start:]) if "[rank" in line[start:] else [line[start:]]):
        front = line[:start]
        if index:
            own, level, skip = _prefixes(part)
            author, front, part = author._replace(rank=own.rank), part[:skip] + " " + front, part[skip:]
        yield from _split(part.lstrip(), author, level, front)


def _unwrapped(line: str) -> str:
    """Return the line inside the JSON object in which Docker or a log shipper has wrapped it, if one has."""
    if line.startswith('{"'):
        with suppress(ValueError, RecursionError):
            record = json.loads(line)
            if text := record.get("log") or record.get("message"):
                return f"{record.get('time') or record.get('timestamp') or ''} {text}"
    return line


def _prefixes(line: str) -> tuple[Author, str | None, int]:
    """Return the author, the log level and the end of a line's prefixes. Of nested ranks, the inner one counts."""
    found: dict[str, str] = {}
    label, start = "", 0
    while True:
        if end := clock.end_of_stamp(line, start + line.startswith(" ", start)):
            start = end
        elif prefix := _PREFIX.match(line, start):
            found |= {name: value for name, value in prefix.groupdict().items() if value}
            label, start = label + (f"[{prefix['mpi']}]" if prefix["mpi"] else prefix["label"] or ""), prefix.end()
        else:
            break
    actor = _ACTOR_RANK.search(found.get("actor", ""))
    rank = number(found.get("rank") or (actor[1] if actor else None))
    task, pid = number(found.get("task") or found.get("mpi")), number(found.get("pid"))
    return Author(label[:200], pid=pid, rank=rank, task=task, node=found.get("node")), found.get("level"), start


def _split(text: str, author: Author, level: str | None, front: str) -> Iterator[Message]:
    heads = list(_HEAD.finditer(text)) if "WARN" in text or "INFO" in text else []
    # Where two messages touch, the last word of one and the host of the next cannot be told apart: each gets both.
    ends = [*(max(head.end("host"), head.start()) for head in heads), len(text)]
    if not heads or heads[0].start():
        yield Message(author, level, False, text[: ends[0]], f"{front} {text[: min(ends[0], 80)]}")
    for index, head in enumerate(heads):
        lead = text[heads[index - 1].end() if index else 0 : head.start()]
        host = head["host"][-100:] if head["host"] else None
        if host and lead and quoting.without_secrets(lead + host).endswith(quoting.HIDDEN):
            host = None
        own = Author(author.label) if index else author
        own = own._replace(host=host, pid=number(head["pid"]) or own.pid, gpu=number(head["gpu"]))
        when = f"{lead[-40:]} {front}" if index else f"{front} {lead[-80:]}"
        yield Message(own, head["level"], True, text[head.start("said") : ends[index + 1]], when)


def number(text: str | None) -> int | None:
    return None if text is None else int(text)
