"""Time how soon a test has its sandbox from the cache, beside `up` of the bundled lab at the first release.

usage: python benchmarks/fixtures.py [--released DIR]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

import released
from bulkhead import folders

TARGET = 30
RUNS = 3
# The report times each test with its set-up. A first call shows that the sandbox answers.
TESTS = """\
def test_first(bulkhead_sandbox):
    assert bulkhead_sandbox.session("tenant-a").client("s3").list_buckets()["Buckets"]

def test_after_no_change(bulkhead_sandbox):
    bulkhead_sandbox.session("tenant-a").client("s3").create_bucket(Bucket="changed")

def test_after_a_change(bulkhead_sandbox):
    assert len(bulkhead_sandbox.session("tenant-a").client("s3").list_buckets()["Buckets"]) == 1

def test_the_end_of_the_session():
    pass
"""


def timed(*command: str | Path, folder: Path) -> float:
    started = time.monotonic()
    environment = os.environ | {"BULKHEAD_HOME": str(folder / "home")}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return time.monotonic() - started


def released_up(command: Path) -> float:
    with tempfile.TemporaryDirectory() as name:
        try:
            return timed(command, "up", folder=Path(name))
        finally:
            timed(command, "down", "--yes", folder=Path(name))


def pytest_run(folder: Path) -> dict[str, float]:
    """Return the seconds of each test, and of the whole run."""
    lab = folders.bundled() / "stacks" / "sandbox.yaml"
    whole = timed(sys.executable, "-m", "pytest", f"--bulkhead-lab={lab}", "--junit-xml=report.xml", folder=folder)
    cases = ElementTree.parse(folder / "report.xml").iter("testcase")
    return {case.attrib["name"]: float(case.attrib["time"]) for case in cases} | {"whole": whole}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    released.add_option(parser)
    command = released.command(released.checkout(parser.parse_args().released))
    print(f"{os.cpu_count()} cores. Run `bulkhead up` once beforehand, so that downloads are not timed.")
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "test_sandbox.py").write_text(TESTS)
        pytest_run(Path(name))  # This fills the cache.
        runs = [pytest_run(Path(name)) for _ in range(RUNS)]
    seconds = {name: statistics.median(run[name] for run in runs) for name in runs[0]}
    print(f"  the first test, with its sandbox from the cache: {seconds['test_first']:.2f} s")
    print(f"  a test after one that changed nothing: {seconds['test_after_no_change']:.2f} s")
    print(f"  a test after one that changed the cloud: {seconds['test_after_a_change']:.2f} s")
    print(f"  the whole pytest run: {seconds['whole']:.2f} s", flush=True)
    baseline = released_up(command)
    ratio = baseline / seconds["test_first"]
    print(f"  `up` at {released.COMMIT}: {baseline:.0f} s")
    print(f"  {ratio:.0f} times as fast; the target of {TARGET} is {'met' if ratio >= TARGET else 'missed'}")
    return int(ratio < TARGET)


if __name__ == "__main__":
    sys.exit(main())
