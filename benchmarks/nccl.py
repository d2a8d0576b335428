"""Time `bulkhead nccl` beside `grep -c` on the same file, and take its peak memory at two sizes."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

RANKS, ROUNDS, TARGET = 256, 3, 5
GB = 10**9

Lines = Callable[[random.Random, int], Iterator[str]]


def head(rank: int) -> str:
    return f"{rank // 8}: gpu-node-{rank // 8:02}:{4000 + rank}:{5000 + rank} [{rank % 8}]"


def stamp(step: int) -> str:
    return time.strftime("%F %T", time.gmtime(1_740_823_200 + step))


def start() -> Iterator[str]:
    for rank in range(RANKS):
        info = f"{head(rank)} NCCL INFO"
        place = f"comm 0x55d0 rank {rank} nranks {RANKS} cudaDev {rank % 8} nvmlDev {rank % 8} busId {rank % 8 + 1}b000"
        yield f"{info} Bootstrap : Using eth0:10.0.0.{rank // 8}<0>"
        yield f"{info} NET/Plugin: Failed to find ncclCollNetPlugin_v8 symbol."
        yield f"{info} Using network IB"
        yield f"{info} {place} - Init START"
        yield from (
            f"{info} Channel {channel:02}/0 : {rank}[0] -> 8[0] [send] via NET/IB/0/GDRDMA" for channel in range(32)
        )
        yield f"{info} {place} - Init COMPLETE"


def training(chance: random.Random, step: int) -> Iterator[str]:
    """Yield what NCCL_DEBUG_SUBSYS=COLL writes, each host's progress, and one line with a keyword."""
    for rank in range(RANKS):
        send, receive, comm = (f"0x7f{chance.getrandbits(40):010x}" for _ in range(3))
        yield (
            f"{head(rank)} NCCL INFO AllReduce: opCount {step:x} sendbuff {send} recvbuff {receive} count "
            f"{chance.randrange(2**24)} datatype 7 op 0 root 0 comm {comm} [nranks={RANKS}] stream 0x55d0"
        )
        if rank % 4 == 0:
            loss, rate = chance.random(), chance.randrange(10**5)
            yield f"{rank // 8}: [rank{rank}]: {stamp(step)} INFO step {step} | loss {loss:.4f} | tokens/s {rate}"
    yield f"0: [rank0]: {stamp(step)} WARNING step {step}: validation error rose to {chance.random():.4f}"


def flood(chance: random.Random, step: int) -> Iterator[str]:
    """Yield one warning from every rank, which differ only in their numbers."""
    for rank in range(RANKS):
        yield (
            f"{head(rank).replace(' ', f' [{stamp(step)}] ', 1)} transport/net_ib.cc:2244 NCCL WARN NET/IB: Got "
            f"completion from peer 10.0.0.9<{chance.randrange(2**16)}> with status=5 opcode=0 len=0 vendor err 249"
        )


def write(path: Path, lines: Lines, size: int) -> None:
    """Write 400 different steps over and over, and at the very end the error that is to be found."""
    chance = random.Random(1)
    steps = "".join(f"{line}\n" for step in range(400) for line in lines(chance, step)).encode()
    with path.open("wb") as log:
        log.write("".join(f"{line}\n" for line in start()).encode())
        while log.tell() < size:
            log.write(steps[: steps.find(b"\n", size - log.tell()) + 1 or None])
        log.write(f"{head(77)} include/alloc.h:123 NCCL WARN Cuda failure 2 'out of memory'\n".encode())
        log.flush()
        os.fsync(log.fileno())


def timed(*command: str | Path) -> tuple[float, bytes]:
    """Time a command. Its output goes to a pipe, as GNU grep stops at the first match when it writes to /dev/null."""
    started = time.perf_counter()
    output = subprocess.run(command, stdout=subprocess.PIPE).stdout
    return time.perf_counter() - started, output


def peak_megabytes(*command: str | Path) -> float:
    """Measure a command's peak memory from a small parent, as a child's peak starts at its parent's size."""
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(timed(sys.executable, "-c", script, *command)[1]) * 1024 / 10**6


def measure(path: Path, lines: Lines) -> float:
    ours = (sys.executable, "-m", "bulkhead", "nccl", "--json", str(path))
    peaks = []
    for size in (GB // 10, GB):
        write(path, lines, size)
        peaks.append(peak_megabytes(*ours))
    rounds = [(timed("grep", "-c", "NCCL WARN", path), timed(*ours)) for _ in range(ROUNDS)]
    if (first := json.loads(rounds[0][1][1])["first_error"])["rank"] != 77:
        raise SystemExit(f"triage blamed the wrong line: {first}")
    grep, triage = (min(timings[side][0] for timings in rounds) for side in (0, 1))
    print(
        f"{lines.__name__}: grep -c {grep:.2f} s, bulkhead {triage:.2f} s, ratio {triage / grep:.1f}; "
        f"the target is {TARGET}. Peak {peaks[0]:.0f} MB at 0.1 GB and {peaks[1]:.0f} MB at 1 GB"
    )
    return triage / grep


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        usual, _ = (measure(Path(folder, "job.log"), lines) for lines in (training, flood))
    return int(usual > TARGET)


if __name__ == "__main__":
    sys.exit(main())
