"""What a plan does to a resource that exists. Unlike Pulumi's mocks, Terraform has asked the provider."""

from bulkhead.foreign.terraform_document import ResourceInstance
from bulkhead.foreign.terraform_names import Attributes, pulumi_type
from bulkhead.preview.compare import for_display
from bulkhead.preview.operations import Op, Operation, PropertyChange, expiring
from bulkhead.preview.properties import differences, touches
from bulkhead.services.base.planned import PlannedResource


def operation(instance: ResourceInstance, before: PlannedResource, after: PlannedResource | None) -> Operation | None:
    """Return the update, the replacement or the deletion of an instance, or None if it stays as it is."""
    actions = set(instance.actions)
    if actions <= {"no-op", "read"}:
        return None
    # A resource that is forgotten, or has skip_destroy, stays in the cloud.
    retained = "forget" in actions or (instance.before or {}).get("skip_destroy") is True
    named = (before.stack, before.type, before.name)
    if after is None or actions == {"forget"}:
        return Operation(*named, Op.DELETE, before.urn, retained=retained)
    forcing = [_pulumi_path(path, pulumi_type(instance.type)[1]) for path in instance.replace_paths]
    # With tagsAll there, a change to a resource's own tags would be shown twice.
    old, new = ({key: value for key, value in side.inputs.items() if key != "tags"} for side in (before, after))
    changes = [
        PropertyChange(path, for_display(was), for_display(now), touches(path, forcing))
        for path, was, now in differences(old, new)
    ]
    op = Op.REPLACE if "create" in actions else Op.UPDATE
    changes.sort(key=lambda change: change.path)
    expires = expiring(before.type, before.inputs, after.inputs)
    return Operation(*named, op, before.urn, changes, retained=retained, expires=expires)


def _pulumi_path(path: list[str | int], attributes: Attributes) -> str:
    keys = []
    for name in (step for step in path if isinstance(step, str)):
        keys.append(attributes[name].key)
        attributes = attributes[name].members
    return ".".join(keys)
