"""Stand-ins for the system's own tools, which would otherwise ask the machine's kernel."""

import time
from collections.abc import Sequence

from . import kernel, models
from .arguments import parse
from .host import RUN, ProgramError, SimulatedHost


def _options(
    program: str, arguments: list[str], known: Sequence[str], words: list[str] | None = None
) -> dict[str, str]:
    # getopt lets short flags share a dash.
    separated = []
    for word in arguments:
        separated += [f"-{letter}" for letter in word[1:]] if word[0:1] == "-" and word[1:].isalpha() else [word]
    return parse(
        separated, known, lambda word: ProgramError(f"{program}: unrecognized option '{word}'"), operands=words
    )


def dmesg(host: SimulatedHost, arguments: list[str]) -> None:
    known = (
        "-T|--ctime",
        "-t|--notime",
        "-r|--raw",
        "-k|--kernel",
        "-P|--nopager",
        "-L|--color",
        "-c|--read-clear",
        "-C|--clear",
        "-l|--level=",
        "-f|--facility=",
        "--time-format=",
    )
    options = _options("dmesg", arguments, known)
    style = options.get("--time-format", "ctime" if "-T" in options else "notime" if "-t" in options else "")
    if style not in ("", "ctime", "notime", "iso"):
        raise ProgramError(f"dmesg: unknown time format: {style}")
    if not host.is_privileged:
        raise ProgramError("dmesg: read kernel buffer failed: Operation not permitted")
    for line in [] if "-C" in options else host.read(f"{RUN}/kernel.log").splitlines():
        seconds, _, text = line.partition(" ")
        moment = host.boot["started"] + float(seconds)
        stamp = {
            "": f"[{seconds:>12}] ",
            "notime": "",
            "ctime": f"[{time.ctime(moment)}] ",
            "iso": time.strftime(f"%Y-%m-%dT%H:%M:%S,{int(moment % 1 * 1e6):06}+00:00 ", time.gmtime(moment)),
        }[style]
        print(f"{'<4>' if '-r' in options else ''}{stamp}{text}")
    if "-c" in options or "-C" in options:
        host.write(f"{RUN}/kernel.log", "")


def modprobe(host: SimulatedHost, arguments: list[str]) -> None:
    words: list[str] = []
    options = _options(
        "modprobe", arguments, ("-r|--remove", "-a|--all", "-n|--dry-run", "-q|--quiet", "-v|--verbose"), words
    )
    if not words:
        raise ProgramError("modprobe: ERROR: missing parameters. See -h.")
    names = [word.replace("-", "_") for word in (words if "-a" in options or "-r" in options else words[:1])]
    for name in names:
        if not kernel.exists(host, name) and name not in host.boot["modules"]:
            raise ProgramError(f"modprobe: FATAL: Module {name} not found in directory /lib/modules/{host.kernel}")
    if "-n" in options:
        return
    if not host.is_privileged:
        raise ProgramError(f"modprobe: ERROR: could not insert '{names[0]}': Operation not permitted")
    with host.changing():
        for name in names:
            if "-r" not in options:
                kernel.load(host, name)
            elif name in host.boot["modules"]:
                kernel.unload(host, name)


def rmmod(host: SimulatedHost, arguments: list[str]) -> None:
    for name in arguments:
        if name.replace("-", "_") not in host.boot["modules"]:
            raise ProgramError(f"rmmod: ERROR: Module {name} is not currently loaded")
    modprobe(host, ["-r", *arguments])


def lsmod(host: SimulatedHost, arguments: list[str]) -> None:
    print("Module                  Size  Used by")
    for name in reversed(host.boot["modules"]):
        print(f"{name:<19} {16384:>8}  0")


def modinfo(host: SimulatedHost, arguments: list[str]) -> None:
    words: list[str] = []
    options = _options(
        "modinfo", arguments, ("-F|--field=", "-k|--set-version=", "-n|--filename", "-l|--license"), words
    )
    if not words:
        raise ProgramError("modinfo: ERROR: missing module or filename.")
    only = options.get("-F", "filename" if "-n" in options else "license" if "-l" in options else "")
    for word in words:
        name = word.replace("-", "_")
        if not kernel.exists(host, name):
            raise ProgramError(f"modinfo: ERROR: Module {word} not found.")
        fields = {"filename": f"/lib/modules/{host.kernel}/updates/dkms/{word}.ko", "license": "GPL"}
        if name in kernel.NVIDIA_MODULES:
            version, flavour = host.installed_module()
            fields |= {"version": version, "license": "Dual MIT/GPL" if flavour == "open" else "NVIDIA"}
        for field, value in (fields | {"name": name}).items():
            if only in ("", field):
                print(value if only else f"{field + ':':<16}{value}")


def mokutil(host: SimulatedHost, arguments: list[str]) -> None:
    options = _options("mokutil", arguments, ("--sb-state", "-t|--test-key=", "-l|--list-enrolled"))
    if "--sb-state" in options:
        print(f"SecureBoot {'enabled' if host.secure_boot else 'disabled'}")
    elif "-t" in options:
        if not host.read(options["-t"].lstrip("/")):
            raise ProgramError(f"Failed to open {options['-t']}", 255)
        print(f"{options['-t']} is not enrolled")
    elif not options:
        raise ProgramError("Usage:\n  mokutil OPTIONS [ARGS...]", 255)


def update_initramfs(host: SimulatedHost, arguments: list[str]) -> None:
    options = _options("update-initramfs", arguments, ("-u", "-c", "-d", "-v", "-k="))
    if not options.keys() & {"-u", "-c", "-d"}:
        raise ProgramError("You must specify at least one of -c, -u, or -d.", 2)
    print(f"update-initramfs: Generating /boot/initrd.img-{host.kernel}")


def build_module(host: SimulatedHost, arguments: list[str]) -> None:
    """Build the module for the running kernel and the newest, as DKMS does when its package is configured."""
    [driver] = arguments
    log = f"var/lib/dkms/nvidia/{driver}/build/make.log"
    for release in dict.fromkeys((host.kernel, host.newest_kernel())):
        print(f"Building initial module for {release}")
        if error := models.build_error(driver, release):
            host.write(log, f"DKMS make.log for nvidia-{driver} for kernel {release}\n{error}\nmake: *** Error 2\n")
            print(f"Consult /{log} for more information.")
            raise ProgramError(f"Error! Bad return status for module build on kernel: {release} (x86_64)", 10)
