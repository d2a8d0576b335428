"""Time the quick preview beside the engine's, for one change to a deployed lab.

usage: python benchmarks/preview.py [TENANTS...]
"""

import json
import os
import sys
import time
from pathlib import Path

from up import LAB_NAME, bulkhead, lab_text, new_home

TARGET = 5
RUNS = 2


def timed(home: Path, *more: str) -> tuple[float, set[tuple[str, str]]]:
    started = time.monotonic()
    found = json.loads(bulkhead("preview", "--json", *more, home=home))
    return time.monotonic() - started, {(resource["urn"], resource["op"]) for resource in found["resources"]}


def measure(tenants: int) -> float:
    with new_home(lab_text(tenants)) as home:
        bulkhead("up", "--no-verify", home=home)
        (home / LAB_NAME).write_text(lab_text(tenants).replace("count: 4", "count: 5"))
        quick, quick_operations = min(timed(home) for _ in range(RUNS))
        engine, engine_operations = min(timed(home, "--engine") for _ in range(RUNS))
    if quick_operations != engine_operations or not quick_operations:
        sys.exit(f"the previews differ: {quick_operations ^ engine_operations}")
    print(
        f"{tenants} tenants: quick {quick:.1f} s, engine {engine:.1f} s, {engine / quick:.1f} times faster", flush=True
    )
    return engine / quick


if __name__ == "__main__":
    print(f"{os.cpu_count()} cores; the best of {RUNS} runs; the target is {TARGET} times.")
    ratios = [measure(int(count)) for count in sys.argv[1:] or (2, 8)]
    sys.exit(min(ratios) < TARGET)
