"""An Ansible module that installs apt packages at exact versions, and holds them.

The apt module cannot move a held set of packages or finish an interrupted install, and it loads apt's whole cache to
learn that there is nothing to do.
"""

import fcntl
import re
import time
from dataclasses import dataclass
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.gpu_processes import refusal

DOCUMENTATION = """
module: exact_packages
short_description: Install, upgrade or downgrade apt packages to exact versions, and hold them
options:
  names: {description: Packages to install., type: list, elements: str, default: []}
  version: {description: "Their version, without epoch or revision. Without one, any will do, unheld.", type: str}
  others: {description: "More packages, each with its own version, or an empty one for any.", type: dict, default: {}}
  one_of:
    description: Names that one package has had. The first that exists at O(version) is installed.
    type: list
    elements: str
    default: []
  absent: {description: Packages to remove., type: list, elements: str, default: []}
  family:
    description: >-
      A regular expression for the names of a driver's packages. Each installed one that has a driver's version number
      is held at O(version), or removed if it does not exist in that version.
    type: str
  spare_gpu_jobs: {description: Fail sooner than change a package while a GPU is in use., type: bool, default: false}
"""

DRIVER_VERSION = re.compile(r"\d{3}(\.\d+)+")
LISTS_GO_STALE_SECONDS = 3600
LOCK_SECONDS = 900  # The apt of a killed run may still be building a kernel module.
ENVIRONMENT = {"DEBIAN_FRONTEND": "noninteractive", "LC_ALL": "C", "NEEDRESTART_SUSPEND": "1"}
INSTALL = [
    *("apt-get", "install", "--yes", "--quiet", "--fix-broken", "--no-install-recommends", "--allow-downgrades"),
    *("-o", f"DPkg::Lock::Timeout={LOCK_SECONDS}"),
    *("-o", "DPkg::Options::=--force-confdef", "-o", "DPkg::Options::=--force-confold"),
]


@dataclass(frozen=True)
class Package:
    """An installed package."""

    version: str
    held: bool
    configured: bool = True


Packages = dict[str, Package]


def upstream(version: str) -> str:
    """Return a Debian version without its epoch and revision."""
    return version.split(":", 1)[-1].rsplit("-", 1)[0]


@dataclass(frozen=True)
class Goal:
    """The packages that the task asks for."""

    named: dict[str, str]
    absent: list[str]
    family: str
    version: str

    def versions(self, installed: Packages) -> dict[str, str]:
        """Return the wanted version of each named package, and of each installed member of the family."""
        members = {
            name: self.version
            for name, package in installed.items()
            if self.family and re.match(self.family, name) and DRIVER_VERSION.fullmatch(upstream(package.version))
        }
        return {name: version for name, version in (members | self.named).items() if name not in self.absent}

    def wrong(self, installed: Packages) -> dict[str, str]:
        """Return the packages that are missing, half installed or at another version."""
        return {
            name: version
            for name, version in self.versions(installed).items()
            if not ((found := installed.get(name)) and found.configured and version in ("", upstream(found.version)))
        }

    def unheld(self, installed: Packages) -> list[str]:
        exact = [name for name, version in self.versions(installed).items() if version]
        return [name for name in exact if name in installed and not installed[name].held]

    def unwanted(self, installed: Packages) -> list[str]:
        return [name for name in self.absent if name in installed]

    def met(self, installed: Packages) -> bool:
        return not (self.wrong(installed) or self.unheld(installed) or self.unwanted(installed))

    def forecast(self, installed: Packages) -> Packages:
        """Return the packages as they will be once the goal is met."""
        kept = {name: package for name, package in installed.items() if name not in self.absent}
        held = {name: Package(installed[name].version, held=True) for name in self.unheld(installed)}
        moved = {name: Package(version or "any", held=bool(version)) for name, version in self.wrong(installed).items()}
        return kept | held | moved


def build_errors(output: str) -> str:
    """Return what DKMS's log says, if apt's output names one. apt itself only reports that a script failed."""
    named = re.search(r"Consult (/var/lib/dkms/\S+/make\.log)", output)
    if not named or not Path(named[1]).is_file():
        return ""
    lines = Path(named[1]).read_text(errors="replace").splitlines()
    shown = [line for line in lines if "error:" in line][:3] or lines[-5:]
    return f"the kernel module did not build. {named[1]} says: {' '.join(shown)}\n"


class Apt:
    """The host's apt and dpkg."""

    def __init__(self, module: AnsibleModule) -> None:
        self.module = module

    def run(self, *command: str, may_fail: bool = False) -> str:
        status, output, errors = self.module.run_command(
            list(command), environ_update=ENVIRONMENT, expand_user_and_vars=False
        )
        if status and not may_fail:
            cause = f"{build_errors(output + errors)}{errors.strip()}"
            self.module.fail_json(msg=f"{' '.join(command[:2])} failed: {cause}", stdout=output, rc=status)
        return str(output + errors if status else output)

    def installed(self) -> Packages:
        rows = self.run("dpkg-query", "--show", "--showformat=${Package}\t${Version}\t${db:Status-Abbrev}\n")
        return {
            name: Package(version, held=status[0] == "h", configured=status[1] in "iWt" and status[2] != "R")
            for name, version, status in (row.split("\t") for row in rows.splitlines())
            if status[1] not in "nc"
        }

    def offers(self, names: list[str]) -> dict[str, dict[str, str]]:
        """Return, for each package, the newest full version of each upstream version."""
        found: dict[str, dict[str, str]] = {name: {} for name in names}
        for row in self.run("apt-cache", "madison", *names).splitlines():
            name, version, origin = (cell.strip() for cell in row.split("|", 2))
            if name in found and not origin.endswith("Sources"):
                found[name].setdefault(upstream(version), version)
        return found

    def wait_for_lock(self) -> None:
        deadline = time.monotonic() + LOCK_SECONDS
        with Path("/var/lib/dpkg/lock-frontend").open("a") as lock:
            while time.monotonic() < deadline:
                try:
                    fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except OSError:
                    time.sleep(0.5)
                else:
                    return
        self.module.fail_json(msg=f"Another program has held dpkg's lock for {LOCK_SECONDS} seconds")

    def finish_interrupted_install(self) -> None:
        if any(Path("/var/lib/dpkg/updates").iterdir()):
            # A package that cannot be configured may be the very one that is about to be replaced.
            self.run("dpkg", "--configure", "--pending", may_fail=True)


def lists_are_stale() -> bool:
    downloads = Path("/var/lib/apt/lists/partial")
    return not downloads.exists() or time.time() - downloads.stat().st_mtime > LISTS_GO_STALE_SECONDS


def find(apt: Apt, goal: Goal, installed: Packages) -> dict[str, dict[str, str]]:
    """Return what apt offers. Fail, before anything is touched, if that leaves out a package that was asked for."""
    names = list(goal.versions(installed))
    needed = {name: version for name, version in goal.wrong(installed).items() if name in goal.named}

    def lacking(offers: dict[str, dict[str, str]]) -> list[str]:
        return [name for name, version in needed.items() if not offers[name] or version not in ("", *offers[name])]

    if not lists_are_stale() and not lacking(offers := apt.offers(names)):
        return offers
    # A source that cannot be verified must not keep the other sources' packages from being installed.
    report = apt.run("apt-get", "update", "--quiet", may_fail=True)
    complaints = "".join(f" apt says: {line}" for line in re.findall(r"(?m)^E: (.*)", report)[:2])
    offers = apt.offers(names)
    for name in lacking(offers):
        wanted, known = f"{name} {needed[name]}".strip(), ", ".join(offers[name]) or "none"
        apt.module.fail_json(
            msg=f"No apt source offers {wanted}. Versions on offer: {known}.{complaints}", stdout=report
        )
    return offers


def choose(apt: Apt, names: list[str], version: str) -> str:
    """Return the first name that is installed, or else offered, at this version."""
    installed = apt.installed()
    if present := [name for name in names if name in installed and upstream(installed[name].version) == version]:
        return present[0]
    if not apt.module.check_mode:
        apt.run("apt-get", "update", "--quiet", may_fail=True)
    offers = apt.offers(names)
    return next((name for name in names if version in offers[name]), names[0])


def move(apt: Apt, goal: Goal, installed: Packages) -> Packages:
    """Install and remove packages to meet the goal, and return what is then installed."""
    offers = find(apt, goal, installed)

    def request(name: str, version: str) -> str:
        if not version:
            return name
        return f"{name}={offers[name][version]}" if version in offers[name] else f"{name}-"

    ours = [*(name for name, version in goal.versions(installed).items() if version), *goal.absent]
    if held := [name for name in ours if name in installed and installed[name].held]:
        apt.run("apt-mark", "unhold", *held)
    if not all(package.configured for package in installed.values()):
        # apt fixes the dependencies that a killed install left broken only when it is asked for nothing else.
        apt.run(*INSTALL, may_fail=True)
        installed = apt.installed()
    # What was asked for goes first, so that apt settles the conflicts. What it leaves at another version follows.
    asked = [request(name, version) for name, version in goal.wrong(installed).items() if name in goal.named]
    if asked := asked + [f"{name}-" for name in goal.unwanted(installed)]:
        apt.run(*INSTALL, *asked)
        installed = apt.installed()
    if left := goal.wrong(installed):
        if left.keys() - offers.keys():
            offers = apt.offers(list(left))
        apt.run(*INSTALL, *(request(name, version) for name, version in left.items()))
    return apt.installed()


def converge(apt: Apt, goal: Goal) -> Packages:
    apt.wait_for_lock()
    apt.finish_interrupted_install()
    installed = apt.installed()
    if goal.wrong(installed) or goal.unwanted(installed):
        installed = move(apt, goal, installed)
    if wrong := goal.wrong(installed):
        apt.module.fail_json(msg=f"apt did not bring these to their versions: {', '.join(wrong)}")
    if unheld := goal.unheld(installed):
        apt.run("apt-mark", "hold", *unheld)
    return goal.forecast(installed)


def describe(packages: Packages, others: Packages) -> str:
    """Return one side of the diff: a line for each package that the other side does not have alike."""
    return "".join(
        f"{name} {package.version}{' held' * package.held}{' half installed' * (not package.configured)}\n"
        for name, package in sorted(packages.items())
        if package != others.get(name)
    )


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "names": {"type": "list", "elements": "str", "default": []},
            "version": {"type": "str", "default": ""},
            "others": {"type": "dict", "default": {}},
            "one_of": {"type": "list", "elements": "str", "default": []},
            "absent": {"type": "list", "elements": "str", "default": []},
            "family": {"type": "str", "default": ""},
            "spare_gpu_jobs": {"type": "bool", "default": False},
        },
        supports_check_mode=True,
    )
    given = module.params
    named = dict.fromkeys(given["names"], given["version"]) | {name: str(v) for name, v in given["others"].items()}
    for name in (*named, *given["one_of"], *given["absent"]):
        if not re.fullmatch(r"[a-z0-9][a-z0-9+.-]*[a-z0-9+]", name):
            module.fail_json(msg=f"{name!r} is not a package's name")
    apt = Apt(module)
    if given["one_of"]:
        named[choose(apt, given["one_of"], given["version"])] = given["version"]
    goal = Goal(named, given["absent"], given["family"], given["version"])
    before = apt.installed()
    if goal.met(before):
        module.exit_json(changed=False)
    moved = [*goal.wrong(before), *goal.unwanted(before)]
    if moved and given["spare_gpu_jobs"] and (message := refusal(f"changing {moved[0]}")):
        module.fail_json(msg=message)
    after = goal.forecast(before) if module.check_mode else converge(apt, goal)
    module.exit_json(changed=True, diff={"before": describe(before, after), "after": describe(after, before)})


if __name__ == "__main__":
    main()
