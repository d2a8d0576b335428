"""Open the JSON of `terraform show -json` or `tofu show -json`, and say what to run for any other file."""

from pathlib import Path
from typing import Any

from bulkhead.errors import InputError
from bulkhead.foreign import json_files

REMEDY = (
    "Make a plan's JSON with `terraform plan -out=tfplan && terraform show -json tfplan > plan.json`, or with `tofu`"
)
_FORMATS = ("0.2", "1")  # Terraform 1.0 wrote 0.2. A later minor version of a format only adds to it.


def load(path: Path) -> dict[str, Any]:
    """Return the JSON of a whole plan or of a state."""
    if path.suffix in (".tf", ".tofu"):
        raise refusal(path, "it is one file of a project; give its folder, or a plan")
    document = json_files.load(path, REMEDY)
    if not isinstance(document, dict) or "format_version" not in document:
        raise _not_shown(path, document)
    version = str(document["format_version"])
    if version not in _FORMATS and version.partition(".")[0] not in _FORMATS:
        raise refusal(path, f"its format is {version[:20]}, and Bulkhead reads those of Terraform 1 and OpenTofu 1")
    if document.get("errored"):
        raise refusal(path, "planning ended with an error, so it lacks some resources; fix that error first")
    if document.get("complete") is False or document.get("deferred_changes"):
        raise incomplete(path, "some changes are left out or put off")
    if not {"values", "resource_changes", "configuration"} & document.keys():
        raise refusal(path, "it is neither a plan nor a state with anything in it")
    return document


def refusal(path: Path, cause: str) -> InputError:
    """Return the error for a file that cannot be read, with the command that makes one that can."""
    return InputError(f"{path}: {cause}. {REMEDY}")


def incomplete(path: Path, sign: str) -> InputError:
    """Return the error for a plan of only a part of its configuration."""
    return refusal(path, f"the plan is incomplete, as {sign}; plan without -target, -exclude and -refresh-only")


def _not_shown(path: Path, document: Any) -> InputError:
    keys = document.keys() if isinstance(document, dict) else set()
    if keys & {"steps", "deployment", "changeSummary", "checkpoint"}:
        return InputError(f"{path}: it is Pulumi's JSON. Give it with --pulumi")
    if keys & {"lineage", "encrypted_data"}:
        return InputError(f"{path}: it is a raw state. Run `terraform show -json {path} > state.json` (or `tofu show`)")
    return refusal(path, "it is JSON, but not what `terraform show -json` prints")
