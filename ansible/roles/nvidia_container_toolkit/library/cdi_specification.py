"""An Ansible module that keeps the CDI specification in step with the GPUs and the driver."""

import re
import shutil
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: cdi_specification
short_description: Have the toolkit write its CDI specification again if the devices or the driver differ from it
"""

SPECIFICATION = Path("/var/run/cdi/nvidia.yaml")
UUID = r"\b(?:GPU|MIG)-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def expected(module: AnsibleModule) -> set[str]:
    """Return the devices' UUIDs and the driver's library. A divided GPU is offered only as its MIG devices."""
    if not shutil.which("nvidia-smi"):
        return {"a driver"}
    listing = module.run_command(["nvidia-smi", "-L"])[1]
    gpus = [re.findall(UUID, section) for section in re.split(r"^(?=GPU )", listing, flags=re.MULTILINE)]
    versions = module.run_command(["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"])[1]
    libraries = {f"libcuda.so.{version}" for version in re.findall(r"^[\d.]+$", versions, re.MULTILINE)}
    return {uuid for uuids in gpus for uuid in uuids[1:] or uuids} | (libraries or {"a driver"})


def described() -> set[str]:
    """Return the UUIDs and the driver's library that the specification names."""
    text = SPECIFICATION.read_text() if SPECIFICATION.exists() else ""
    return set(re.findall(rf"{UUID}|libcuda\.so\.\d+(?:\.\d+)+", text))


def main() -> None:
    module = AnsibleModule(argument_spec={}, supports_check_mode=True)
    wanted, before = expected(module), described()
    if wanted <= before:
        module.exit_json(changed=False)
    if not module.check_mode:
        module.run_command(["systemctl", "daemon-reload"])
        module.run_command(["systemctl", "reset-failed", "nvidia-cdi-refresh.service"])
        module.run_command(["systemctl", "restart", "nvidia-cdi-refresh.service"], check_rc=True)
        if missing := wanted - described():
            module.fail_json(msg=f"nvidia-cdi-refresh left {SPECIFICATION} without {', '.join(sorted(missing))}")
    lines = ["".join(f"{name}\n" for name in sorted(side)) for side in (before - wanted, wanted - before)]
    module.exit_json(changed=True, diff={"before": lines[0], "after": lines[1]})


if __name__ == "__main__":
    main()
