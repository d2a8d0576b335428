"""Time the steps of `make sandbox` with hosts, beside the same steps of the first release. This needs root.

Each side starts from an empty home, deploys the bundled lab, boots and configures its eight hosts, and verifies them.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import released

TARGET_RATIO = 4

Step = tuple[str, ...]
STEPS: Sequence[Step] = (
    ("up",),
    ("fleet", "up", "--check"),
    ("fleet", "up"),
    ("fleet", "rollout"),
    ("verify", "--live"),
)
# These fetch the programs, and build the provider's schemas, the hosts' image and their packages.
WARM_UP_STEPS: Sequence[Step] = (("up", "--no-verify"), ("fleet", "up"))


def run(bulkhead: Path, step: Step, home: Path) -> float:
    """Run one command in a folder with no lab file, so that it uses the bundled lab, and return its seconds."""
    environment = os.environ | {"BULKHEAD_HOME": str(home)}
    started = time.monotonic()
    done = subprocess.run(
        [bulkhead, *step], cwd=home, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{bulkhead} {' '.join(step)} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return time.monotonic() - started


@contextmanager
def empty_home(bulkhead: Path) -> Iterator[Path]:
    """Yield a new BULKHEAD_HOME, and afterwards stop and remove whatever runs in it."""
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder).resolve()
        try:
            yield home
        finally:
            run(bulkhead, ("down", "--yes"), home)


def time_steps(label: str, bulkhead: Path, steps: Sequence[Step]) -> list[float]:
    """Run the steps in an empty home, and return the seconds that each took."""
    seconds = []
    with empty_home(bulkhead) as home:
        for step in steps:
            seconds.append(run(bulkhead, step, home))
            print(f"{label}: `{' '.join(step)}` took {seconds[-1]:.1f} s", file=sys.stderr, flush=True)
    return seconds


def print_comparison(before: Sequence[float], after: Sequence[float]) -> None:
    print(f"{'Step':<18}{released.COMMIT:>10}{'This tree':>12}{'Ratio':>8}")
    labels = [*(" ".join(step) for step in STEPS), "In all"]
    for label, old, new in zip(labels, [*before, sum(before)], [*after, sum(after)], strict=True):
        print(f"{label:<18}{old:>8.1f} s{new:>10.1f} s{old / new:>8.1f}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    released.add_option(parser)
    parser.add_argument("--no-warm-up", action="store_true", help="trust that both sides have filled BULKHEAD_CACHE")
    parser.add_argument("--no-baseline", action="store_true", help="time only this tree")
    options = parser.parse_args()

    sides = {"this tree": Path(sys.executable).with_name("bulkhead")}
    if not options.no_baseline:
        sides[released.COMMIT] = released.command(released.checkout(options.released))
    if not options.no_warm_up:
        for label, bulkhead in sides.items():
            time_steps(f"warming up {label}", bulkhead, WARM_UP_STEPS)
    seconds = {label: time_steps(label, bulkhead, STEPS) for label, bulkhead in sides.items()}

    print(f"`make sandbox` with hosts took {sum(seconds['this tree']):.1f} s on {os.cpu_count()} cores.")
    if options.no_baseline:
        return 0
    print_comparison(seconds[released.COMMIT], seconds["this tree"])
    met = sum(seconds[released.COMMIT]) >= TARGET_RATIO * sum(seconds["this tree"])
    print(f"The target of {TARGET_RATIO} times as fast is {'met' if met else 'missed'}.")
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
