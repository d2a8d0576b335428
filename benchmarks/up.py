"""Time `bulkhead up` of the bundled lab, from nothing, beside the first release's.

With TENANTS, also time a lab of each of those sizes beside plain `pulumi up`, one stack after another.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import released
from bulkhead import folders
from bulkhead.deploy import order
from bulkhead.sandbox.sandbox import Sandbox
from bulkhead.spec import load
from meter import Meter

TARGET_BESIDE_THE_RELEASE = 8
TARGETS_BESIDE_PULUMI = {2: 1.5, 8: 2.5}
MEMORY_TARGET = 8e9
RUNS = 3
LAB_NAME = "bulkhead.yaml"

THIS_CHECKOUT = (sys.executable, "-m", "bulkhead")
# These switch off the provider's waits, which the first release does not do itself. Only its warm-up gets them.
NO_WAITS = {"VCR_MODE": "REPLAY_ONLY", "VCR_PATH": tempfile.gettempdir()}

Command = Sequence[str | Path]


def lab_text(tenants: int) -> str:
    lines = (f"  - {{name: tenant-{n}, cidr: 10.{n}.0.0/16, gpu_hosts: {{count: 4}}}}\n" for n in range(1, tenants + 1))
    return "version: 1\nname: bench\nplatform: {cidr: 10.0.0.0/16}\ntenants:\n" + "".join(lines)


def run(*command: str | Path, home: Path, cwd: Path | None = None, variables: Mapping[str, str] = {}) -> str:
    """Run a command with a home of its own, and return its output. End the benchmark if it fails."""
    inherited = {name: value for name, value in os.environ.items() if name not in NO_WAITS}
    environment = {**inherited, **variables, "BULKHEAD_HOME": str(home)}
    done = subprocess.run(command, cwd=cwd or home, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def bulkhead(*arguments: str, home: Path) -> str:
    return run(*THIS_CHECKOUT, *arguments, home=home)


@contextmanager
def new_home(lab: str | None = None, program: Command = THIS_CHECKOUT) -> Iterator[Path]:
    """Yield an empty home with this lab file, or with none for the bundled lab. Its sandbox is deleted afterwards."""
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder).resolve()
        if lab:
            (home / LAB_NAME).write_text(lab)
        try:
            yield home
        finally:
            run(*program, "down", "--yes", home=home)


def time_first_up(program: Command, variables: Mapping[str, str] = {}) -> float:
    """Return the seconds that `up` takes to deploy and verify the bundled lab."""
    with new_home(program=program) as home:
        started = time.monotonic()
        run(*program, "up", home=home, variables=variables)
        return time.monotonic() - started


def beside_the_release(checkout: Path) -> bool:
    """Print the comparison with the first release, and return whether it meets its target."""
    release = [released.command(checkout)]
    print("Warming up, so that neither downloads nor the cache of schemas is timed.", flush=True)
    time_first_up(THIS_CHECKOUT)
    time_first_up(release, NO_WAITS)
    times = [time_first_up(THIS_CHECKOUT) for _ in range(RUNS)]
    ours = statistics.median(times)
    print(f"  this checkout: {ours:.1f} s, the median of {', '.join(f'{taken:.1f}' for taken in times)}", flush=True)
    theirs = time_first_up(release)
    is_met = theirs / ours >= TARGET_BESIDE_THE_RELEASE
    print(f"  {released.COMMIT}: {theirs:.1f} s")
    print(f"  {theirs / ours:.1f} times as fast; the target of {TARGET_BESIDE_THE_RELEASE} is {_word(is_met)}")
    return is_met


def beside_pulumi(tenants: int) -> bool:
    """Print the comparison with plain `pulumi` for a lab of this size, and return whether it meets its target."""
    print(f"{tenants} tenants", flush=True)
    ours, plain = _measure("bulkhead up", _with_bulkhead, tenants), _measure("pulumi up", _with_pulumi, tenants)
    ratio, target = plain.seconds / ours.seconds, TARGETS_BESIDE_PULUMI.get(tenants, 1)
    is_met = ratio >= target and ours.peak_bytes <= MEMORY_TARGET
    print(f"  {ratio:.2f} times as fast; the target of {target} within 8 GB is {_word(is_met)}")
    return is_met


def _with_bulkhead(home: Path) -> None:
    bulkhead("up", "--no-verify", home=home)


def _with_pulumi(home: Path) -> None:
    """Deploy with the same engine, adapter and sandbox. Skip the preview, as `bulkhead up` does for a new stack."""
    run(sys.executable, __file__, "--empty-sandbox", home=home)
    lab = load.load(home / LAB_NAME).lab
    folder = home / lab.target / lab.name
    for stack in order.stacks(lab):
        run(folder / "bin" / "pulumi", "stack", "init", stack, home=home, cwd=folder / "project")
        run(folder / "bin" / "pulumi", "up", "--yes", "--skip-preview", home=home, cwd=folder / "project")


def _start_empty_sandbox() -> None:
    lab_file = load.load(folders.home() / LAB_NAME)
    sandbox = Sandbox(lab_file)
    sandbox.create(official_plugin=False)
    sandbox.start()
    sandbox.project.stage(lab_file)
    sandbox.engine(sandbox.project)  # This writes the launcher.


def _measure(label: str, deploy: Callable[[Path], None], tenants: int) -> Meter:
    with new_home(lab_text(tenants)) as home, Meter(home) as meter:
        deploy(home)
    peak = meter.peak_bytes / 1e9
    print(f"  {label}: {meter.seconds:.0f} s; {meter.cpu:.0f} s of CPU; {peak:.1f} GB at the peak", flush=True)
    return meter


def _word(is_met: bool) -> str:
    return "met" if is_met else "missed"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tenants", nargs="*", type=int, metavar="TENANTS", help="for example, 2 8")
    parser.add_argument("--empty-sandbox", action="store_true", help=argparse.SUPPRESS)
    released.add_option(parser)
    arguments = parser.parse_args()
    if arguments.empty_sandbox:
        _start_empty_sandbox()
        return 0
    print(f"{os.cpu_count()} cores")
    results = [beside_the_release(released.checkout(arguments.released)), *map(beside_pulumi, arguments.tenants)]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
