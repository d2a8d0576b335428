"""Time `artifact promote` beside a bare `oras cp` of the same content, and watch the memory of all that takes part.

usage: python benchmarks/promote.py [HOME]    (HOME is a BULKHEAD_HOME where the bundled lab is deployed)
"""

import json
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bulkhead.app.context import LabContext
from bulkhead.app.registry_access import assume_registry_role, oci_tools
from bulkhead.spec import load, names
from bulkhead.spec.names import Stage
from meter import Meter
from up import bulkhead

TARGET, ROUNDS = 1.3, 3
MEGABYTES = (20, 2000)


def timed(action: Callable[[], object]) -> float:
    os.sync()
    started = time.monotonic()
    action()
    return time.monotonic() - started


def publish(home: Path, megabytes: int) -> tuple[str, str, str]:
    """Publish a version of new bytes, and return its number, its digest, and the flag for its evidence."""
    number, piece = f"{megabytes}.{time.time_ns()}", random.randbytes(10**6)
    with (file := home / "weights.bin").open("wb") as stream:
        stream.writelines(piece for _ in range(megabytes))
    given = ("publish", "runtime", number, f"weights={file}", f"--commit={'0' * 40}", "--json")
    found = json.loads(bulkhead("artifact", *given, home=home))
    file.unlink()
    (report := home / "report.xml").write_text('<testsuite><testcase name="loads"/></testsuite>')
    return number, found["digest"], f"--evidence={found['variants'][0]['digest']}={report}"


def measure(home: Path, megabytes: int) -> float:
    """Return how many times as long a promotion takes as a bare copy. The bare copy goes first in every other round."""
    times: dict[str, list[float]] = {"oras": [], "promote": []}
    lab = LabContext(load.load(load.default_path()))
    with oci_tools(lab.callbacks) as tools, Meter(home) as meter:
        registry, _ = assume_registry_role(lab, names.PROMOTER, tools)
        snapshot, spare = registry.repository("runtime", Stage.SNAPSHOT), registry.repository("runtime", Stage.RELEASE)
        for turn in range(ROUNDS):
            number, digest, evidence = publish(home, megabytes)
            copy = ("cp", "--from-plain-http", "--to-plain-http", snapshot.reference(digest), spare.reference(digest))
            promote = ("artifact", "promote", "runtime", number, "--to=staging", evidence)
            both: list[tuple[str, Callable[[], object]]] = [("oras", partial(tools.run, "oras", *copy))]
            both.append(("promote", partial(bulkhead, *promote, home=home)))
            for name, action in reversed(both) if turn % 2 else both:
                times[name].append(timed(action))
            for blob in home.glob("sandbox/*/registry/storage/**/blobs/sha256/*/*/data"):
                if blob.stat().st_size == megabytes * 10**6:
                    blob.unlink()
    bare, ours = (statistics.median(seconds) for seconds in times.values())
    print(f"{megabytes} MB: oras {bare:.1f} s, promote {ours:.1f} s, {ours / bare:.2f} times")
    print(f"  peak memory, with publishing and the sandbox: {meter.peak_bytes / 1e6:.0f} MB", flush=True)
    return ours / bare


if __name__ == "__main__":
    print(f"{os.cpu_count()} cores; the median of {ROUNDS}; the target is {TARGET} times for the largest.", flush=True)
    with ExitStack() as stack:
        home = Path(sys.argv[1] if sys.argv[1:] else stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        os.environ["BULKHEAD_HOME"] = str(home)
        if not sys.argv[1:]:
            stack.callback(bulkhead, "down", "--yes", home=home)
            bulkhead("up", "--no-verify", home=home)
        ratios = [measure(home, megabytes) for megabytes in MEGABYTES]
    sys.exit(ratios[-1] > TARGET)
