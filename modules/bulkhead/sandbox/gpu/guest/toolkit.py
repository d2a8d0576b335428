"""The stand-in for `nvidia-ctk`, which has only its commands for the Container Device Interface."""

import re

from . import nvml
from .arguments import parse
from .host import ProgramError, SimulatedHost


def main(host: SimulatedHost, arguments: list[str]) -> None:
    version, *arguments = arguments
    match arguments:
        case ["--version" | "-v"]:
            print(f"NVIDIA Container Toolkit CLI version {version}")
        case ["cdi", "generate", *rest]:
            options = parse(rest, ["--output="], _unknown)
            if "--output" in options:
                host.write(options["--output"].lstrip("/"), _specification(host))
            else:
                print(_specification(host), end="")
        case ["cdi", "list", *rest]:
            parse(rest, [], _unknown)
            paths = [path for folder in ("etc/cdi", "var/run/cdi") for path in (host.root / folder).glob("*.yaml")]
            names = {name for path in paths for name in re.findall(r'(?m)^ *- name: "?([^"\n]+)', path.read_text())}
            for name in sorted(names):
                print(f"nvidia.com/gpu={name}")
        case _:
            raise ProgramError("nvidia-ctk: this stand-in answers only `cdi generate`, `cdi list` and `--version`", 3)


def _unknown(word: str) -> ProgramError:
    return ProgramError(f"Incorrect Usage: flag provided but not defined: {word}")


def _specification(host: SimulatedHost) -> str:
    try:
        nvml.initialize(host)
    except ProgramError as error:
        cause = "Driver/library version mismatch" if error.status == nvml.MISMATCH else "Driver Not Loaded"
        raise ProgramError(f"failed to generate CDI spec: failed to initialize NVML: {cause}") from None
    devices: dict[str, list[int]] = {}
    for gpu in host.working_gpus():
        names = [str(gpu.number), gpu.uuid]
        if gpu.number in host.boot["mig"]:
            slices = enumerate(nvml.mig_uuid(gpu, instance["id"]) for instance in host.mig_devices(gpu))
            names = [name for index, uuid in slices for name in (f"{gpu.number}:{index}", uuid)]
        devices |= {name: [gpu.number] for name in names}
    devices["all"] = sorted({number for [number] in devices.values()})
    lines = ["---", "cdiVersion: 0.5.0", "kind: nvidia.com/gpu", "devices:"]
    for name, numbers in devices.items():
        lines += [f'  - name: "{name}"' if name[0].isdigit() else f"  - name: {name}", "    containerEdits:"]
        lines += ["      deviceNodes:", *(f"        - path: /dev/nvidia{number}" for number in numbers)]
    lines += ["containerEdits:", "  deviceNodes:", "    - path: /dev/nvidiactl", "  mounts:"]
    for library in ("libcuda", "libnvidia-ml"):
        path = f"/usr/lib/x86_64-linux-gnu/{library}.so.{host.driver}"
        lines += [
            f"    - hostPath: {path}",
            f"      containerPath: {path}",
            "      options: [ro, nosuid, nodev, rbind]",
        ]
    return "\n".join([*lines, ""])
