"""A version passes its tests, is released to a tenant, and fails on the host. The health gate checks only GPUs."""

import zipfile

from bulkhead.runbook import Stage

from . import hosts, labs

_PASSING_REPORT = '<testsuite name="smoke"><testcase name="imports"/></testsuite>'


class BadRelease(hosts.HostFault):
    hints = (
        "Each host keeps two releases, under /opt/bulkhead/artifacts/$ARTIFACT.",
        "`bulkhead artifact trace DIGEST` says what a digest is, and whether it is sound.",
        "Roll out the earlier digest. Do not build it again, and do not switch the symlink by hand.",
    )

    def prepare(self, stage: Stage) -> None:
        super().prepare(stage)
        stage.alert["ARTIFACT"] = stage.lab.platform.repositories[0]
        stage.memory["digest"] = _deploy(stage, "print('ready')")

    def inject(self, stage: Stage) -> None:
        _deploy(stage, "import flash_attention_3")

    def symptom(self, stage: Stage) -> str | None:
        wheels = f"/opt/bulkhead/artifacts/{stage.alert['ARTIFACT']}/current/*/*.whl"
        if (job := stage.on(stage.host, f"PYTHONPATH=$(echo {wheels}) python3 -m trainer", check=False)).returncode:
            return f"the trainer does not start: {job.stderr.splitlines()[-1]}"
        return super().symptom(stage)

    def unmended(self, stage: Stage) -> str | None:
        wanted = hosts.state(stage)["good"]["configuration"]["settings"]["artifacts_wanted"]
        if wanted != {stage.alert["ARTIFACT"]: stage.memory["digest"]}:
            return "the trainer starts, but the host's last good configuration does not name the earlier release"
        return super().unmended(stage)


def _deploy(stage: Stage, program: str) -> str:
    """Release a wheel with this program to the tenant, roll it out to the host, and return its digest."""
    name, number = stage.alert["ARTIFACT"], f"0.{stage.random.randrange(10**5, 10**6)}.{len(program)}"
    wheel_path, report = stage.folder / f"trainer-{number}-py3-none-any.whl", stage.folder / "smoke.xml"
    with zipfile.ZipFile(wheel_path, "w") as wheel:
        metadata = f"Metadata-Version: 2.1\nName: trainer\nVersion: {number}\n"
        wheel.writestr(f"trainer-{number}.dist-info/METADATA", metadata)
        wheel.writestr("trainer.py", program)
    report.write_text(_PASSING_REPORT)
    variants = dict.fromkeys(stage.lab.artifacts.required_variants.get(name) or ["wheel"], wheel_path)
    with labs.opened(stage) as lab:
        version = lab.artifacts.publish(name, number, variants, commit=f"{stage.random.getrandbits(160):040x}")
        evidence = [f"{variant.digest}={report}" for variant in version.variants]
        lab.artifacts.promote(name, number, to="staging", evidence=evidence)
        lab.artifacts.promote(name, number, to="release", tenant=stage.tenant.name)
    hosts.roll_out(stage, settings={"artifacts_wanted": {name: version.digest}})
    return str(version.digest)
