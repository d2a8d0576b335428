"""The one place that decides between AWS and the sandbox."""

from bulkhead.errors import InputError
from bulkhead.progress import Progress
from bulkhead.spec.load import LabFile
from bulkhead.targets.protocol import Target
from bulkhead.targets.sandbox.target import SandboxTarget


def choose(lab_file: LabFile, progress: Progress) -> Target:
    """Return the target that the lab file names. Nothing is called or started yet."""
    if lab_file.lab.target == "sandbox":
        return SandboxTarget(lab_file, progress)
    from bulkhead.targets.aws.target import AwsTarget  # It imports boto3, which many commands on a sandbox do without.

    return AwsTarget(lab_file, progress)


def require_sandbox(target: Target, refusal: str) -> SandboxTarget:
    """Return the target for work that only a sandbox can do, or raise `refusal` if the lab is for AWS."""
    if not isinstance(target, SandboxTarget):
        raise InputError(refusal)
    return target
