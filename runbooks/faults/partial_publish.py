"""The job that publishes a version does not finish."""

import zipfile

from bulkhead.runbook import Fault, Stage
from bulkhead.spec import names

from . import labs

_BUILD_VARIANTS = ("cuda12.8", "cuda13.0")


class PartialPublish(Fault):
    variants = ("killed", "job-never-ran")
    planned = True  # The version is also missing before the job starts.
    hints = (
        "`bulkhead artifact list` shows which variants are in place. The job's files are in dist/.",
        "A version's tag is written last, and nothing needs deleting.",
        "Publishing the same files from the same commit again resumes where the job stopped.",
    )

    def prepare(self, stage: Stage) -> None:
        name, number = stage.lab.platform.repositories[0], f"0.0.{stage.random.randrange(10**5, 10**6)}"
        stage.alert |= {"ARTIFACT": name, "VERSION": number, "COMMIT": f"{stage.random.getrandbits(160):040x}"}
        del stage.alert["TENANT"]  # With no tenant of its own, the drill watches every tenant for harm.
        with labs.edited(stage) as lab:
            lab["artifacts"] = dict(lab.get("artifacts") or {}, required_variants={name: list(_BUILD_VARIANTS)})
        for variant in _BUILD_VARIANTS:
            (folder := stage.folder / "dist" / variant).mkdir(parents=True)
            with zipfile.ZipFile(folder / f"kernels-{number}-py3-none-any.whl", "w") as wheel:
                metadata = f"Metadata-Version: 2.1\nName: kernels\nVersion: {number}\nSummary: For {variant}\n"
                wheel.writestr(f"kernels-{number}.dist-info/METADATA", metadata)

    def inject(self, stage: Stage) -> None:
        name, number, commit = stage.alert["ARTIFACT"], stage.alert["VERSION"], stage.alert["COMMIT"]
        files = {path.parent.name: path for path in sorted(stage.folder.glob("dist/*/*"))}
        if stage.variant == "job-never-ran":
            first = _BUILD_VARIANTS[0]
            with labs.opened(stage) as lab:
                lab.artifacts.publish(name, number, {first: files[first]}, commit=commit)
        else:
            variants = (f"{variant}={path}" for variant, path in files.items())
            command = ("bulkhead", "artifact", "publish", name, number, f"--commit={commit}", *variants)
            # The job is killed as it tags its first variant.
            stage.kill_at("ecr:PutImage", *command, containing=f"{number}__", log="job.log")

    def symptom(self, stage: Stage) -> str | None:
        return None if stage.alert["VERSION"] in _tags(stage) else "snapshot has no such version to promote"

    def unmended(self, stage: Stage) -> str | None:
        tags = _tags(stage)
        missing = [variant for variant in _BUILD_VARIANTS if f"{stage.alert['VERSION']}__{variant}" not in tags]
        return f"the version was completed without {missing[0]}" if missing else None


def _tags(stage: Stage) -> set[str]:
    repository = names.repository(stage.alert["ARTIFACT"], names.Stage.SNAPSHOT)
    images = stage.aws(names.PLATFORM).listed("ecr list_images", "imageIds", repositoryName=repository)
    return {tag for image in images if (tag := image.get("imageTag") or "").startswith(stage.alert["VERSION"])}
