"""Read a project that was applied into a sandbox, from the plan that OpenTofu makes afterwards.

That plan has every expression evaluated with IDs that exist. Unlike a reading of the sandbox's cloud, it also has the
types that are not modelled. And whatever it would still change has either failed to apply, or does not read back.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping

from bulkhead.foreign.terraform_document import Json, TerraformDocument
from bulkhead.services.base.responses import Gap

_RANDOM = re.compile(r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|(?<=[a-z]-)[0-9a-f]{8}(?:[0-9a-f]{9})?\b")
_ONLY_RANDOM = re.compile(rf"(?:[a-z]+-)*(?:{_RANDOM.pattern})")
# These data sources compute their answers, or describe AWS itself. The last two fail for what the sandbox lacks.
_SAME_IN_ANY_CLOUD = frozenset(
    {
        "aws_ami",
        "aws_arn",
        "aws_availability_zone",
        "aws_availability_zones",
        "aws_caller_identity",
        "aws_canonical_user_id",
        "aws_default_tags",
        "aws_ec2_instance_type",
        "aws_elb_service_account",
        "aws_iam_policy_document",
        "aws_partition",
        "aws_region",
        "aws_service_principal",
        "aws_vpc_endpoint_service",
        "aws_iam_policy",
        "aws_ssm_parameter",
    }
)
_NEXT_STEP = "verify the JSON of a plan instead"


def gaps(plan: Json, failures: Mapping[str, str]) -> Iterator[Gap]:
    """Yield what the sandbox does not have as it was planned. `failures` has the causes, by address."""
    for address, cause in failures.items():
        yield Gap("", address or "the project", f"the sandbox could not apply it ({cause}); {_NEXT_STEP}")
    for instance in TerraformDocument(plan).instances.values():
        if not instance.is_managed and instance.type not in _SAME_IN_ANY_CLOUD:
            yield Gap("", instance.address, f"it looks up what exists, and the sandbox starts empty; {_NEXT_STEP}")
    for entry in plan.get("resource_changes", ()):
        change = entry["change"]
        if entry["mode"] != "managed" or change["actions"] == ["no-op"] or entry["address"] in failures:
            continue
        if change.get("before") and change.get("after"):
            lost = ", ".join(name for name, value in change["after"].items() if value != change["before"].get(name))
            yield Gap("", entry["address"], f"the sandbox does not read back its {lost or 'values'}; {_NEXT_STEP}")
        elif not failures:  # Otherwise it was waiting for one that failed.
            yield Gap("", entry["address"], f"the sandbox does not have it after applying it; {_NEXT_STEP}")


def with_steady_ids(plan: Json, position: int) -> Json:
    """Replace the IDs that the sandbox drew at random, so that findings and waivers are the same in each run."""
    steady: dict[str, str] = {}
    for entry in plan.get("resource_changes", ()):
        values = entry["change"].get("before") or {}
        for key in ("id", *(key for key in values if key.startswith("default_") and key.endswith("_id"))):
            drawn = _RANDOM.search(its_id := str(values.get(key)))
            is_a_name = its_id in (values.get("name"), values.get("bucket"))
            if drawn and _ONLY_RANDOM.fullmatch(its_id) and not is_a_name and drawn[0] not in steady:
                digits = iter(hashlib.sha256(f"{position} {entry['address']} {key}".encode()).hexdigest())
                steady[drawn[0]] = "".join(mark if mark == "-" else next(digits) for mark in drawn[0])
    replaced: Json = json.loads(_RANDOM.sub(lambda found: steady.get(found[0], found[0]), json.dumps(plan)))
    return replaced
