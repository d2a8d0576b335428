#!/usr/bin/python3
"""Set traffic classes, PFC and ECN on the interfaces named. Print a line for each setting that differs."""

import argparse
import re
import subprocess
import sys
import time
from pathlib import Path

NET = Path("/sys/class/net")
# This holds a file for each interface that was set up, so that one that leaves the list is reset. A boot clears both.
TOUCHED = Path("/run/roce-qos")
PRIORITIES = range(8)

# Keys are mlnx_qos's options, and the paths of ECN's files under the interface's folder.
Settings = dict[str, str]


def each_priority(values: dict[int, object], rest: object) -> str:
    """Return a list for mlnx_qos, with a value for each priority. Those not in `values` get `rest`."""
    return ",".join(str(values.get(priority, rest)) for priority in PRIORITIES)


def wanted_settings(options: argparse.Namespace) -> Settings:
    classes = (options.training, options.storage, options.services)
    roce = options.training[0] // 8
    return {
        "--trust": "dscp",
        "--pfc": each_priority({roce: 1}, 0),
        "--prio_tc": ",".join(map(str, PRIORITIES)),
        "--tsa": each_priority({options.congestion // 8: "strict"}, "ets"),
        "--tcbw": each_priority({dscp // 8: share for dscp, share in classes}, 0),
        **{f"--dscp2prio {dscp}": str(dscp // 8) for dscp in (*(dscp for dscp, _ in classes), options.congestion)},
        f"ecn/roce_np/enable/{roce}": "1",
        f"ecn/roce_rp/enable/{roce}": "1",
        "ecn/roce_np/cnp_dscp": str(options.congestion),
    }


# ECN stays on, as it is on a new card.
UNSET = {
    "--trust": "pcp",
    "--pfc": each_priority({}, 0),
    "--tsa": each_priority({}, "vendor"),
    "--tcbw": each_priority({}, 0),
}


def mlnx_qos(interface: str, *arguments: str) -> str:
    done = subprocess.run(["mlnx_qos", "-i", interface, *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"mlnx_qos failed on {interface}: {(done.stdout + done.stderr).strip()}")
    return done.stdout


def read(interface: str) -> Settings:
    report = mlnx_qos(interface)
    tsa: dict[int, object] = {}
    shares: dict[int, object] = {}
    classes: dict[int, object] = {}
    for number, rest in re.findall(r"^tc: (\d)(.*(?:\n(?!tc:).*)*)", report, re.MULTILINE):
        tsa[int(number)] = "".join(re.findall(r"tsa: (\w+)", rest))
        shares[int(number)] = "".join(re.findall(r"bw: (\d+)%", rest)) or 0
        classes |= {int(priority): number for priority in re.findall(r"priority: +(\d)", rest)}
    found = {
        "--trust": "".join(re.findall(r"trust state: (\w+)", report)),
        "--pfc": ",".join("".join(re.findall(r"^\s*enabled((?:[ \t]+\d)+)", report, re.MULTILINE)).split()),
        "--prio_tc": each_priority(classes, "?"),
        "--tsa": each_priority(tsa, "vendor"),
        "--tcbw": each_priority(shares, 0),
    }
    for priority, dscps in re.findall(r"prio:(\d) dscp:([\d,]+)", report):
        found |= {f"--dscp2prio {int(dscp)}": priority for dscp in dscps.split(",") if dscp}
    return found


def differences(interface: str, wanted: Settings) -> Settings:
    """Return the present value of each setting that is not as wanted."""
    files = {key: NET / interface / key for key in wanted if key.startswith("ecn/")}
    found = read(interface) | {key: path.read_text().strip() for key, path in files.items()}
    return {key: found.get(key, "unset") for key, value in wanted.items() if found.get(key) != value}


def write(interface: str, wanted: Settings) -> None:
    mlnx_qos(interface, "--trust", wanted["--trust"])
    queues = [key for key in ("--pfc", "--prio_tc", "--tsa", "--tcbw") if key in wanted]
    mlnx_qos(interface, *(word for key in queues for word in (key, wanted[key])))
    for key in differences(interface, wanted):
        if key.startswith("ecn/"):
            (NET / interface / key).write_text(f"{wanted[key]}\n")
        elif key.startswith("--dscp2prio"):
            mlnx_qos(interface, "--dscp2prio", f"set,{key.split()[1]},{wanted[key]}")


def converge(interface: str, wanted: Settings, *, check: bool) -> None:
    wrong = differences(interface, wanted)
    for key, value in wrong.items():
        print(f"{interface} {key}: {value} -> {wanted[key]}")
    if wrong and not check:
        write(interface, wanted)
        if wrong := differences(interface, wanted):
            sys.exit(f"{interface} did not take {', '.join(wrong)}; is its firmware in charge of DCBX?")


def traffic_class(text: str) -> tuple[int, int]:
    dscp, share = text.split(":")
    return int(dscp), int(share)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="change nothing")
    parser.add_argument("--wait", type=int, default=0, help="seconds to wait for the interfaces to appear")
    for name in ("training", "storage", "services"):
        parser.add_argument(f"--{name}", type=traffic_class, required=True, metavar="DSCP:SHARE")
    parser.add_argument("--congestion", type=int, required=True, metavar="DSCP")
    parser.add_argument("interfaces", nargs="*")
    options = parser.parse_args()

    deadline = time.monotonic() + options.wait
    while missing := [name for name in options.interfaces if not (NET / name / "ecn").exists()]:
        if time.monotonic() >= deadline:
            sys.exit(f"Not an NVIDIA card with the DOCA-OFED driver: {', '.join(missing)}")
        time.sleep(1)
    for interface in options.interfaces:
        if not options.check:
            TOUCHED.mkdir(exist_ok=True)
            (TOUCHED / interface).touch()
        converge(interface, wanted_settings(options), check=options.check)
    for mark in TOUCHED.glob("*"):
        if mark.name not in options.interfaces:
            if (NET / mark.name).exists():
                converge(mark.name, UNSET, check=options.check)
            if not options.check:
                mark.unlink()


if __name__ == "__main__":
    main()
