#!/usr/bin/python3
"""Give every GPU the MIG instances named, or turn MIG off if none is. Print a line for each GPU that differs."""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

NEEDS_REBOOT = 75
NOTHING_FOUND = 6  # This is nvidia-smi's status when there is no instance to destroy.
IN_USE = "In use by another client"
# The kubelet would start the device plugin again. The plugin's container outlives it, so is ended by name.
CLIENT_UNITS = ("kubelet.service", "nvidia-dcgm-exporter.service", "nvidia-dcgm.service")
CLIENT_PROGRAMS = ("nvidia-device-plugin", "gpu-feature-discovery", "dcgm-exporter")
STOP_SECONDS = 30
SAVED = Path("/var/lib/nvidia-mig-layout/saved.json")
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Gpu:
    """One GPU's MIG mode and instances."""

    index: str
    capable: bool
    enabled: bool
    pending: bool
    profiles: list[str]

    def has(self, profiles: list[str]) -> bool:
        # `nvidia-smi -L` may leave off a profile's suffix, such as +me.
        sizes = [sorted(re.split(r"[+-]", name)[0] for name in names) for names in (self.profiles, profiles)]
        return self.enabled == self.pending == bool(profiles) and sizes[0] == sizes[1]


def run(*command: str) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(command, capture_output=True, text=True, check=False)


def smi(*arguments: str, tolerate: int = 0) -> str:
    done = run("nvidia-smi", *arguments)
    if done.returncode not in (0, tolerate):
        output = (done.stdout + done.stderr).strip()
        print(f"nvidia-smi {' '.join(arguments)} failed: {output}", file=sys.stderr)
        sys.exit(NEEDS_REBOOT if IN_USE in output else 1)
    return done.stdout


def read() -> list[Gpu]:
    sections = re.findall(r"^GPU (\d+):.*\n((?:[ \t].*\n?)*)", smi("-L"), re.MULTILINE)
    profiles = {index: re.findall(r"MIG (\S+) +Device", devices) for index, devices in sections}
    rows = smi("--query-gpu=index,mig.mode.current,mig.mode.pending", "--format=csv,noheader").splitlines()
    return [
        Gpu(index, "N/A" not in mode, mode == "Enabled", pending == "Enabled", profiles.get(index, []))
        for index, mode, pending in (row.split(", ") for row in rows)
    ]


def indexes(gpus: list[Gpu]) -> str:
    return ",".join(gpu.index for gpu in gpus)


def client_processes() -> list[int]:
    """Return the processes of CLIENT_PROGRAMS. The kernel cuts a process's name to 15 characters."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            name, files = (process / "comm").read_text(errors="replace").strip(), (process / "fd").iterdir()
            if name in (program[:15] for program in CLIENT_PROGRAMS) and any(files):  # A zombie has no files.
                found.append(int(process.name))
    return found


@contextmanager
def clients_stopped() -> Iterator[None]:
    """Stop the GPUs' clients for a while. They block a change of mode, and read the layout only when they start."""
    running = [unit for unit in CLIENT_UNITS if run("systemctl", "is-active", unit).returncode == 0]
    if running:
        run("systemctl", "stop", *running)
    try:
        for pid in client_processes():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        deadline = time.monotonic() + STOP_SECONDS
        while client_processes() and time.monotonic() < deadline:
            time.sleep(0.1)
        yield
    finally:
        if running:  # They are ordered after this program's unit, so waiting could last for ever.
            run("systemctl", "start", "--no-block", *running)


def set_mode(gpus: list[Gpu], enabled: bool) -> None:
    def behind() -> list[Gpu]:
        return [gpu for gpu in read() if gpu.enabled != enabled]

    smi("-i", indexes(gpus), "-mig", str(int(enabled)))
    if waiting := behind():
        run("nvidia-smi", "-i", indexes(waiting), "-r")
        if waiting := behind():
            print(f"GPU {indexes(waiting)} cannot be reset, so the MIG mode changes at the next boot", file=sys.stderr)
            sys.exit(NEEDS_REBOOT)


def lay_out(gpus: list[Gpu], profiles: list[str]) -> None:
    wanted = bool(profiles)
    if divided := [gpu for gpu in gpus if gpu.enabled]:
        smi("mig", "-i", indexes(divided), "-dci", tolerate=NOTHING_FOUND)
        smi("mig", "-i", indexes(divided), "-dgi", tolerate=NOTHING_FOUND)
    if switching := [gpu for gpu in gpus if not gpu.enabled == gpu.pending == wanted]:
        set_mode(switching, wanted)
    if profiles:
        # The largest go first, as small instances placed early can leave no room for a large one.
        smi("mig", "-i", indexes(gpus), "-cgi", ",".join(sorted(profiles, reverse=True)), "-C")


def saved_before_reboot() -> dict[str, list[dict[str, Any]]]:
    """Return each GPU's saved instances. If no reboot has followed, nothing was lost, and there are none."""
    record = json.loads(SAVED.read_text()) if SAVED.exists() else None
    return record["gpus"] if record and record["boot"] != BOOT_ID.read_text() else {}


def save() -> None:
    """Write down each divided GPU's instances, unless an earlier record is still to be restored."""
    if saved_before_reboot() or run("nvidia-smi", "-L").returncode:
        return
    SAVED.unlink(missing_ok=True)
    layouts = {gpu.index: instances(gpu) for gpu in read() if gpu.enabled}
    if layouts:
        SAVED.parent.mkdir(exist_ok=True)
        record = {"format": FORMAT_VERSION, "boot": BOOT_ID.read_text(), "gpus": layouts}
        SAVED.with_suffix(".new").write_text(json.dumps(record))
        SAVED.with_suffix(".new").replace(SAVED)
        print(f"GPU {','.join(layouts)}: saved in {SAVED}")


def instances(gpu: Gpu) -> list[dict[str, Any]]:
    listed, computing = (smi("mig", "-i", gpu.index, option, tolerate=NOTHING_FOUND) for option in ("-lgi", "-lci"))
    parts = re.findall(r"(?m)^\| +\d+ +(\d+) +MIG (\S+)", computing)
    return [
        {"profile": name, "start": start, "compute": [part for owner, part in parts if owner == number]}
        for name, number, start in re.findall(r"(?m)^\| +\d+ +MIG (\S+) +\d+ +(\d+) +(\d+):", listed)
    ]


def restore() -> None:
    """Make the saved instances on each GPU that has none. The host may have its own way to make them at boot."""
    layouts = saved_before_reboot()
    lost = [gpu for gpu in read() if gpu.index in layouts and not (gpu.enabled and instances(gpu))]
    if lost:
        with clients_stopped():
            if whole := [gpu for gpu in lost if not gpu.enabled]:
                set_mode(whole, enabled=True)
            for gpu in lost:
                for instance in layouts[gpu.index]:
                    create(gpu, instance)
        print(f"GPU {indexes(lost)}: restored")
    SAVED.unlink()


def create(gpu: Gpu, instance: dict[str, Any]) -> None:
    parts = instance["compute"]
    is_filled = len(parts) == 1 and not re.match(r"\dc\.", parts[0])  # A part is named like 1c.3g.40gb.
    made = smi("mig", "-i", gpu.index, "-cgi", f"{instance['profile']}:{instance['start']}", *["-C"] * is_filled)
    if parts and not is_filled:
        smi("mig", "-i", gpu.index, "-gi", re.findall(r"GPU instance ID +(\d+)", made)[0], "-cci", ",".join(parts))


def converge(profiles: list[str], *, check: bool) -> None:
    wrong = [gpu for gpu in read() if not gpu.has(profiles)]
    if unable := [gpu for gpu in wrong if not gpu.capable]:
        sys.exit(f"GPU {indexes(unable)} does not support MIG")
    for gpu in wrong:
        found = ", ".join(gpu.profiles) or ("no instances" if gpu.enabled else "MIG off")
        print(f"GPU {gpu.index}: {found} -> {', '.join(profiles) or 'MIG off'}")
    if check:
        return
    SAVED.unlink(missing_ok=True)
    if wrong:
        with clients_stopped():
            lay_out(wrong, profiles)
        if wrong := [gpu for gpu in read() if not gpu.has(profiles)]:
            sys.exit(f"GPU {indexes(wrong)} did not take the layout")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    actions = parser.add_mutually_exclusive_group()
    actions.add_argument("--check", action="store_true", help="change nothing")
    actions.add_argument("--save", action="store_true", help="write down the present layout, ahead of a reboot")
    actions.add_argument("--restore", action="store_true", help="make the saved layout again")
    parser.add_argument("profiles", nargs="*")
    options = parser.parse_args()
    if options.save:
        save()
    elif options.restore:
        restore()
    else:
        converge(options.profiles, check=options.check)


if __name__ == "__main__":
    main()
