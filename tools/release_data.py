"""Have a release of Bulkhead make each kind of stored data, and pack that for `tests/upgrade`.

usage: python tools/release_data.py CHECKOUT ARCHIVE

CHECKOUT is the release's source, after its `make setup`. This starts a host, so it needs root.
The archive's keys and tokens guard nothing but this sandbox, which holds nothing of value.
"""

import json
import os
import shutil
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from bulkhead import processes

LAB = """\
version: 1
name: old
target: sandbox
region: us-east-1
tags: {environment: lab}
fleet: {soak_seconds: 0}
artifacts: {replica_region: us-west-2}
platform: {cidr: 10.0.0.0/16}
tenants:
  - name: tenant-a
    cidr: 10.10.0.0/16
    gpu_hosts: {count: 1, instance_type: g6e.12xlarge}
"""
PLANNED_LAB = LAB.replace("environment: lab", "environment: planned")
EVIDENCE = """\
<testsuite name="smoke">
  <properties><property name="artifact.digest" value="{digest}"/></properties>
  <testcase name="trains"/>
</testsuite>
"""
# The hosts' disks are too large to keep. The rest is made again when it is needed, and names this machine's paths.
LEFT_OUT = ("bin", "inventories", "logs", "pulumi-home", "__pycache__", "enter.sh", "*.lock", "*.pid", "*.sock", "log")


class Release:
    def __init__(self, checkout: Path, scratch: Path) -> None:
        self._program = checkout / ".venv" / "bin" / "bulkhead"
        self.home, self.work = scratch / "home", scratch / "work"
        self.work.mkdir()
        # These two switch off the provider's waits, which the first release did not do itself.
        no_waits = {"VCR_MODE": "REPLAY_ONLY", "VCR_PATH": str(scratch)}
        self._environment = {**os.environ, **no_waits, "BULKHEAD_HOME": str(self.home)}

    def run(self, *arguments: str) -> Any:
        print("bulkhead", *arguments, flush=True)
        done = processes.run([self._program, *arguments, "--json"], environment=self._environment)
        if done.returncode:
            sys.exit(done.stdout.decode() + done.stderr.decode())
        return json.loads(done.stdout)

    def keep(self, copy: Path) -> None:
        self.run("down", "--keep")
        shutil.copytree(self.home, copy, symlinks=True, ignore=_left_out)


def _left_out(folder: str, names: list[str]) -> set[str]:
    if Path(folder).name == "hosts" and "rollouts" in names:
        return set(names) - {"rollouts"}
    return shutil.ignore_patterns(*LEFT_OUT)(folder, names)


def release_an_artifact(release: Release) -> Any:
    with zipfile.ZipFile(wheel := release.work.parent / "trainer-1.0-py3-none-any.whl", "w") as archive:
        archive.writestr("trainer-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: trainer\nVersion: 1.0\n")
    published = release.run("artifact", "publish", "runtime", "1.0", f"wheel={wheel}", f"--commit={'c0ffee':0<40}")
    (evidence := wheel.with_name("smoke.xml")).write_text(EVIDENCE.format(digest=published["variants"][0]["digest"]))
    release.run("artifact", "promote", "runtime", "1.0", "--to=staging", f"--evidence={evidence}")
    release.run("artifact", "promote", "runtime", "1.0", "--to=release", "--tenant=tenant-a")
    return release.run("artifact", "list")


def make(release: Release, packed: Path) -> None:
    """Fill `packed` with the data, and with `said.json`, which is what the release's own commands said of it."""
    release.run("init", "--project", "--name=team", f"--lab={packed / 'repository' / 'bulkhead.yaml'}")
    (release.work / "bulkhead.yaml").write_text(LAB)
    (release.work / "planned.yaml").write_text(PLANNED_LAB)
    release.run("up")
    said = {"python": list(sys.version_info[:2]), "outputs": release.run("outputs")}
    said["artifacts"] = release_an_artifact(release)
    release.run("fleet", "up")
    said["rollouts"] = [release.run("fleet", "rollout", *more) for more in ((), ("--set=baseline_ssh_passwords=true",))]
    said["lease"] = release.run("lease", "acquire", "--gpus=2", "--ttl=604800", "--holder=a researcher")
    said["session"] = release.run("env", "--account=tenant-a", "--role=deploy")
    said["session"] = {
        name: value for name, value in said["session"].items() if name.endswith(("_KEY", "_ID", "_TOKEN"))
    }
    release.run("snapshot", "snapshot")
    said["verify"] = release.run("verify", "--snapshot=snapshot")
    release.run("preview", "--engine", "--lab=planned.yaml", "--save-plan=plan.json")
    release.run("cluster", "manifests", "manifests")
    release.keep(packed / "home")
    said["practice"] = release.run("rehearse", "--practice", "s3-access-denied", "--seed=0")["alert"]
    release.keep(packed / "practice")
    shutil.copytree(release.work, packed / "work")
    (packed / "said.json").write_text(json.dumps(said, indent=1))


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def pack(folder: Path, archive: Path, hidden: list[Path]) -> None:
    """Write the archive. Each `hidden` path is replaced by one of the same length, so that pickles still load."""
    for file in filter(Path.is_file, folder.rglob("*")):
        content = original = file.read_bytes()
        for path in map(bytes, hidden):
            content = content.replace(path, b"/".ljust(len(path), b"x"))
        if content != original:
            file.write_bytes(content)
    with tarfile.open(archive, "w:xz", preset=9) as written:
        for member in sorted(folder.iterdir()):
            written.add(member, member.name, filter=_anonymous)


def main(checkout: Path, archive: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="bulkhead-") as folder:
        release, packed = Release(checkout, Path(folder)), Path(folder, "packed")
        os.chdir(release.work)
        try:
            make(release, packed)
        finally:
            release.run("down", "--yes")
        pack(packed, archive, hidden=[checkout, Path.home() / ".ansible"])
    print(f"{archive}: {archive.stat().st_size:,} bytes")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
