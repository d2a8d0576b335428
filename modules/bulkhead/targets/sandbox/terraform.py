"""Apply a Terraform project's folder into a sandbox of its own."""

from pathlib import Path

from bulkhead.errors import InputError
from bulkhead.foreign import terraform_applied
from bulkhead.foreign.terraform import TerraformStack
from bulkhead.foreign.terraform_files import REMEDY
from bulkhead.progress import Progress
from bulkhead.sandbox.opentofu import jail, project


def apply(folder: Path, default_account: str, progress: Progress, *, position: int) -> TerraformStack:
    """Return what a copy of the project makes. `position` tells it from the estate's other folders."""
    try:
        if not project.code_files(folder):
            raise InputError("it has no .tf file")
        progress.note(f"Applying a copy of {folder} into a sandbox of its own")
        result = jail.run(folder, jail.TofuJob(default_account), progress)
    except InputError as error:
        raise InputError(f"{folder} was not applied: {error}. {REMEDY}") from None
    except OSError as error:
        raise InputError(f"{folder} was not applied: {error.filename}: {error.strerror}. {REMEDY}") from None
    plan = terraform_applied.with_steady_ids(result.plan, position)
    return TerraformStack(folder, plan, result.accounts, list(terraform_applied.gaps(plan, result.failures)))
