"""The standards that every planned resource must meet: encryption, public access blocks and tags."""

from collections.abc import Iterable, Iterator, Sequence

from bulkhead.isolation.findings import Finding
from bulkhead.isolation.steps import EvidenceStep
from bulkhead.preview.compare import provider_behaviour
from bulkhead.services import table
from bulkhead.services.base.planned import PlannedResource
from bulkhead.spec import names
from bulkhead.spec.verification import Rule

_OWN_TAGS = ("bulkhead:lab", "bulkhead:owner")
_PUBLIC_ACCESS_BLOCKS = ("blockPublicAcls", "blockPublicPolicy", "ignorePublicAcls", "restrictPublicBuckets")


def check(resources: Sequence[PlannedResource], required_tags: Iterable[str]) -> Iterator[Finding]:
    """Yield a finding for each store that is not encrypted, each bucket that could be public, and each missing tag."""
    blocked_buckets = {
        resource["bucket"]
        for resource in resources
        if resource.type == "s3.BucketPublicAccessBlock" and all(resource[key] for key in _PUBLIC_ACCESS_BLOCKS)
    }
    encrypted_buckets = {
        resource["bucket"]
        for resource in resources
        if resource.type == "s3.BucketServerSideEncryptionConfiguration"
        and any(
            "kms" in rule.get("applyServerSideEncryptionByDefault", {}).get("sseAlgorithm", "")
            for rule in resource["rules"]
        )
    }
    untagged: dict[tuple[str, str], list[PlannedResource]] = {}
    for resource in resources:
        is_bucket = resource.type == "s3.Bucket"
        if (is_bucket and resource["bucket"] not in encrypted_buckets) or (
            (is_encrypted := table.lookup(resource.type).is_encrypted) and not is_encrypted(resource)
        ):
            yield _finding(Rule.UNENCRYPTED, resource, "is not encrypted with a KMS key")
        if is_bucket and resource["bucket"] not in blocked_buckets:
            yield _finding(Rule.PUBLIC_BUCKET, resource, "has no public access block with all four settings")
        for tag in (*_OWN_TAGS, *required_tags) if provider_behaviour().get(resource.type, {}).get("tagged") else ():
            if not any(tag_entry["Key"] == tag and tag_entry["Value"] for tag_entry in resource.tags):
                untagged.setdefault((names.stack_owner(resource.stack), tag), []).append(resource)
    for (owner, tag), lacking in untagged.items():
        steps = [EvidenceStep("resource", _label(example), f"has no tag {tag}") for example in lacking[:5]]
        yield Finding(
            Rule.MISSING_TAG,
            f"{owner} {tag}",
            f"{len(lacking)} resources of {owner} lack the tag {tag}",
            steps,
            target=owner,
        )


def _label(resource: PlannedResource) -> str:
    return f"{names.stack_owner(resource.stack)}/{resource.type}/{resource.name}"


def _finding(rule: Rule, resource: PlannedResource, flaw: str) -> Finding:
    label = _label(resource)
    return Finding(
        rule,
        label,
        f"{label} {flaw}",
        [EvidenceStep("resource", label, flaw)],
        target=names.stack_owner(resource.stack),
    )
