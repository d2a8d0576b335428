"""Time `bulkhead up` with the sandbox checking and recording every call, and with that switched off.

usage: python benchmarks/enforcement.py [TENANTS]
"""

import os
import sys

import psutil

from bulkhead.sandbox import control
from bulkhead.sandbox.folder import SandboxFolder
from meter import Meter
from up import bulkhead, lab_text, new_home

TARGET = 1.15


def measure(permissions: str, tenants: int) -> Meter:
    os.environ[control.PERMISSIONS_VARIABLE] = permissions
    with new_home(lab_text(tenants)) as home:
        with Meter(home) as meter:
            bulkhead("up", home=home)
        record = SandboxFolder(home / "sandbox" / "bench").record()
        if control.ask(record)["enforcing"] != (permissions == "on"):
            sys.exit(f"the sandbox did not start with permissions {permissions}")
        cloud = sum(psutil.Process(record.pid).cpu_times()[:2])
    print(
        f"  {permissions}: {meter.seconds:.0f} s; {meter.cpu:.0f} s of CPU, {cloud:.1f} s of it the cloud's", flush=True
    )
    return meter


def main(tenants: int) -> int:
    print(f"{os.cpu_count()} cores, {tenants} tenants. Run `bulkhead up` once beforehand: downloads would be timed.")
    on, off = measure("on", tenants), measure("off", tenants)  # A cold cache then counts against the checks.
    wall, cpu = on.seconds / off.seconds, on.cpu / off.cpu
    met = max(wall, cpu) <= TARGET
    print(
        f"  {wall:.2f} times as long, {cpu:.2f} times the CPU; the target of {TARGET} is {'met' if met else 'missed'}"
    )
    return int(not met)


if __name__ == "__main__":
    if len(sys.argv) > 2 or not all(word.isdecimal() for word in sys.argv[1:]):
        sys.exit(__doc__)
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 2))
