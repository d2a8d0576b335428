"""Turn the steps of Pulumi's own preview into operations."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from bulkhead.deploy.stack_preview import UNKNOWN, EngineStep
from bulkhead.deploy.state import StackState, is_cloud_resource, short_type
from bulkhead.preview import denials
from bulkhead.preview.operations import (
    KNOWN_AFTER_APPLY,
    Op,
    Operation,
    PropertyChange,
    expiring,
    holds_data_by_inputs,
    sparing_new_stores,
)
from bulkhead.preview.properties import differences, touches

_SIGNATURE = "4dabf18193072939515e22adb298388d"  # Pulumi marks secrets, and other special values, with this key.
_OPS = frozenset(Op)


def operations(stack: str, steps: Sequence[EngineStep]) -> Iterator[Operation]:
    """Yield an operation for each step that creates, updates, replaces or deletes a resource of a provider."""
    yield from sparing_new_stores(list(_operations(stack, steps)))


def _operations(stack: str, steps: Sequence[EngineStep]) -> Iterator[Operation]:
    recorded = {step["urn"]: step["oldState"].get("outputs") or {} for step in steps if step["op"] == "refresh"}
    given_a_policy = _given_a_policy(steps)
    for step in steps:
        *_, types, name = step["urn"].split("::", 3)
        token = types.rpartition("$")[2]
        old, new = step.get("oldState") or {}, step.get("newState") or {}
        if step["op"] in _OPS and is_cloud_resource(token, old or new):
            options, op = old or new, Op(step["op"])
            properties = [] if op is Op.DELETE else list(_properties(step, _inputs(old), _inputs(new)))
            protected, retained = bool(options.get("protect")), bool(options.get("retainOnDelete"))
            outputs = old.get("outputs") or {}
            if old.get("id") in given_a_policy and "policy" not in _inputs(old):
                outputs = outputs | {"policy": None}
            lifted = denials.added(outputs, known=[recorded.get(step["urn"], outputs), _inputs(new)]) if outputs else []
            kind = short_type(token)
            expires = expiring(kind, _inputs(old) if old else None, _inputs(new)) if new else ()
            holds_data = holds_data_by_inputs(kind, _inputs(options))
            fate = (op, step["urn"], properties, protected, retained)
            yield Operation(stack, kind, name, *fate, lifted_denials=lifted, expires=expires, holds_data=holds_data)


def _given_a_policy(steps: Sequence[EngineStep]) -> set[str]:
    """Return the IDs that resources with a policy refer to, as a bucket policy does to its bucket.

    Such a bucket shows the policy among its own outputs after a refresh. It is judged where it is managed.
    """
    every = (_inputs(step.get("oldState") or {}) for step in steps)
    return {value for inputs in every if "policy" in inputs for value in inputs.values() if isinstance(value, str)}


def deletions(state: StackState) -> Iterator[Operation]:
    """Return the operations that would remove a whole stack."""
    return operations(
        state.stack, [{"op": "delete", "urn": resource["urn"], "oldState": resource} for resource in state.managed()]
    )


def _properties(step: EngineStep, before: dict[str, Any], after: dict[str, Any]) -> Iterator[PropertyChange]:
    """Yield the properties that a step changes."""
    if step["op"] == Op.CREATE:
        yield from (PropertyChange(key, None, value) for key, value in sorted(after.items()))
        return
    actual = without_secrets(step["oldState"].get("outputs") or {})
    forcing = step.get("replaceReasons") or []
    for key in sorted({*(step.get("diffReasons") or ()), *forcing}):
        # With the same input, it is the cloud or the provider's default tags that differ.
        changes = (
            list(differences(before.get(key), after.get(key), key))
            or (key in after and list(differences(actual.get(key), after[key], key)))
            or [(key, before.get(key), KNOWN_AFTER_APPLY)]
        )
        yield from (PropertyChange(path, was, now, touches(path, forcing)) for path, was, now in changes)


def _inputs(state: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: without_secrets(value) for key, value in (state.get("inputs") or {}).items() if not key.startswith("__")
    }


def without_secrets(value: Any) -> Any:
    """Return a value from the engine with each secret hidden, and each unknown value in words."""
    if isinstance(value, dict):
        return "[secret]" if _SIGNATURE in value else {key: without_secrets(member) for key, member in value.items()}
    if isinstance(value, list):
        return list(map(without_secrets, value))
    return KNOWN_AFTER_APPLY if value == UNKNOWN else value
