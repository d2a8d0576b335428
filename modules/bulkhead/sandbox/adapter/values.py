"""Conversion of values between Pulumi's form and Terraform's.

Both are plain Python here. Pulumi marks a secret with a wrapper and an unknown with a special string; Terraform has no
secrets, and its unknown is a msgpack extension.
"""

import json
from typing import Any

import msgpack

from bulkhead.sandbox.adapter.launch import ProviderError
from bulkhead.sandbox.adapter.shapes import Shape


class _Unknown:
    def __repr__(self) -> str:
        return "UNKNOWN"


UNKNOWN = _Unknown()

PULUMI_UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
_PULUMI_UNKNOWNS = {  # These stand for a string, a boolean, a number, an array and an object.
    PULUMI_UNKNOWN,
    "1c4a061d-8072-4f0a-a4cb-0ff528b18fe7",
    "3eeb2bf0-c639-47a8-9e75-3b44932eb421",
    "6a19a0b0-7e62-4c92-b797-7f8e31da9cc2",
    "dd056dcd-154b-4c76-9bd3-c8f88648b5ff",
}
_SIGNATURE, _SECRET = "4dabf18193072939515e22adb298388d", "1b47061264138c4ac30d75fd1eb44270"


def secret(value: Any) -> dict[str, Any]:
    return {_SIGNATURE: _SECRET, "value": value}


def is_secret(value: Any) -> bool:
    return isinstance(value, dict) and value.get(_SIGNATURE) == _SECRET


def holds_secret(value: Any) -> bool:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return is_secret(value) or any(map(holds_secret, parts))


def revealed(value: Any) -> Any:
    """Return a value without its secret wrapper, if it has one."""
    while is_secret(value):
        value = value.get("value")
    return value


def to_terraform(value: Any, shape: Shape, path: str = "") -> Any:
    """Convert a value from Pulumi's form. `path` names it in errors."""
    value = revealed(value)
    if value is None:
        return None
    if isinstance(value, str) and value in _PULUMI_UNKNOWNS:
        return UNKNOWN
    if isinstance(value, dict) and _SIGNATURE in value:
        raise ProviderError(f"{path}: the sandbox's adapter takes no assets or resource references")
    if shape.kind == "object":
        return _object(_expect(value, dict, path), shape, path)
    if shape.kind == "map":
        items = _expect(value, dict, path).items()
        return {key: to_terraform(item, shape.item, path) for key, item in items if item is not None}
    if shape.kind in ("list", "set"):
        listed = [value] if shape.single else _expect(value, list, path)
        return [to_terraform(item, shape.item, path) for item in listed]
    return _scalar(value, shape, path)


def _object(value: dict[str, Any], shape: Shape, path: str) -> dict[str, Any]:
    keys = {field.key for field in shape.fields.values()}
    for key, item in value.items():
        if key not in keys and not key.startswith("__") and item is not None:
            raise ProviderError(f"{path}{key}: terraform-provider-aws has no such property")
    result = {}
    for name, field in shape.fields.items():
        result[name] = to_terraform(value.get(field.key), field.shape, f"{path}{field.key}.")
        if result[name] is None and field.block and field.shape.kind != "object":
            result[name] = {} if field.shape.kind == "map" else []  # Blocks are never null.
    return result


def _scalar(value: Any, shape: Shape, path: str) -> Any:
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # Pulumi has only floats.
    if shape.kind == "string":
        return value if isinstance(value, str) else json.dumps(value)
    if shape.kind == "dynamic":
        return [json.dumps(_cty_type(value)).encode(), value]
    if shape.kind == "bool":
        return _expect({"true": True, "false": False}.get(str(value), value), bool, path)
    return _expect(value, (int, float, str), path)  # Terraform reads a number from a string too.


def _cty_type(value: Any) -> Any:
    if isinstance(value, dict):
        return ["object", {key: _cty_type(item) for key, item in value.items()}]
    if isinstance(value, list):
        return ["tuple", list(map(_cty_type, value))]
    return "bool" if isinstance(value, bool) else "number" if isinstance(value, int | float) else "string"


def _expect(value: Any, kind: type | tuple[type, ...], path: str) -> Any:
    if not isinstance(value, kind):
        raise ProviderError(f"{path.rstrip('.')}: a {type(value).__name__} does not fit here")
    return value


def to_pulumi(value: Any, shape: Shape) -> Any:
    """Convert a value from Terraform's form, and wrap its sensitive fields as secrets."""
    if value is None:
        return None
    if value is UNKNOWN:
        return PULUMI_UNKNOWN
    if shape.kind == "object":
        result = {}
        for name, field in shape.fields.items():
            if (item := to_pulumi(value.get(name), field.shape)) is not None:
                result[field.key] = secret(item) if field.sensitive and item != PULUMI_UNKNOWN else item
        return result
    if shape.kind == "map":
        return {key: to_pulumi(item, shape.item) for key, item in value.items()}
    if shape.kind in ("list", "set"):
        items = [to_pulumi(item, shape.item) for item in value]
        return next(iter(items), None) if shape.single else items
    if shape.kind == "dynamic":
        return value[1]
    return float(value) if shape.kind == "number" else value


def encode(value: Any) -> dict[str, bytes]:
    """Return the fields of a DynamicValue message that holds a value."""
    return {"msgpack": msgpack.packb(value, default=lambda _: msgpack.ExtType(0, b"\0"))}


def decode(message: Any) -> Any:
    """Return the value that a DynamicValue message holds."""
    return msgpack.unpackb(message.msgpack, ext_hook=lambda *_: UNKNOWN) if message.msgpack else None
