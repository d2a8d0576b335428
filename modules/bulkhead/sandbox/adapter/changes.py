"""The part of planning that Terraform's core does around a provider: propose a state, and compare two."""

import copy
import re
from collections.abc import Iterable
from typing import Any

from bulkhead.sandbox.adapter.shapes import Shape
from bulkhead.sandbox.adapter.values import UNKNOWN, revealed


def proposed(prior: Any, config: Any, shape: Shape) -> Any:
    """Return the configuration, with what the provider computed last time wherever the configuration is silent."""
    if config is None or config is UNKNOWN:
        return config
    if shape.kind == "list":
        earlier = dict(enumerate(prior or ()))
        return [proposed(earlier.get(index), item, shape.item) for index, item in enumerate(config)]
    if shape.kind == "map":
        return {key: proposed((prior or {}).get(key), item, shape.item) for key, item in config.items()}
    if shape.kind == "set":  # Items have no position, so an old one is kept if the configuration could have made it.
        return [
            next(
                (old for old in prior or () if same(proposed(old, item, shape.item), old, shape.item)),
                proposed(None, item, shape.item),
            )
            for item in config
        ]
    result = {}
    for name, field in shape.fields.items():
        before = (prior or {}).get(name)
        if field.block:
            result[name] = proposed(before, config[name], field.shape)
        elif field.write_only:
            result[name] = None
        else:
            result[name] = before if field.computed and config[name] is None else config[name]
    return result


def same(one: Any, other: Any, shape: Shape) -> bool:
    """Compare two values. Null and empty count as the same, as Pulumi's state cannot always tell them apart."""
    if one is UNKNOWN or other is UNKNOWN:
        return False
    if is_empty(one) or is_empty(other):
        return is_empty(one) and is_empty(other)
    if shape.kind == "object":
        return all(same(one.get(name), other.get(name), field.shape) for name, field in shape.fields.items())
    if shape.kind == "map":
        return one.keys() == other.keys() and all(same(one[key], other[key], shape.item) for key in one)
    if shape.kind == "list":
        return len(one) == len(other) and all(same(a, b, shape.item) for a, b in zip(one, other, strict=True))
    if shape.kind == "set":
        return _covers(one, other, shape.item) and _covers(other, one, shape.item)
    return float(one) == float(other) if shape.kind == "number" else bool(one == other)


def _covers(items: list[Any], others: list[Any], shape: Shape) -> bool:
    return all(any(same(item, other, shape) for item in items) for other in others)


def is_empty(value: Any) -> bool:
    return value is None or value in ("", [], {})


def differs_at(prior: Any, planned: Any, shape: Shape, steps: Iterable[str | int]) -> bool:
    """Return whether the value at a path changes. A provider lists paths that force a replacement, changed or not."""
    for step in steps:
        if prior is UNKNOWN or planned is UNKNOWN or shape.kind == "set":
            break
        prior, planned = _child(prior, step), _child(planned, step)
        shape = shape.fields[str(step)].shape if shape.kind == "object" else shape.item
    return not same(prior, planned, shape)


def ignoring(paths: Iterable[str], inputs: dict[str, Any], state: dict[str, Any]) -> dict[str, Any]:
    """Return the inputs, with the cloud's present value at each of Pulumi's `ignoreChanges` paths."""
    inputs = copy.deepcopy(inputs)
    for path in paths:
        found = re.findall(r'\[(\d+)\]|\["([^"]*)"\]|([^.\[\]]+)', path)
        _carry_over([int(index) if index else quoted or key for index, quoted, key in found], state, inputs)
    return inputs


def _carry_over(steps: list[str | int], source: Any, target: Any) -> None:
    source, target = revealed(source), revealed(target)
    if not isinstance(target, dict | list):
        return
    present: list[Any] = list(target if isinstance(target, dict) else range(len(target)))
    chosen: list[Any] = present if steps[0] == "*" else steps[:1]
    for step in chosen:
        if steps[1:]:
            _carry_over(steps[1:], _child(source, step), _child(target, step))
        elif isinstance(target, dict) or step in present:
            target[step] = _child(source, step)


def _child(value: Any, step: str | int) -> Any:
    if isinstance(value, list):
        return value[step] if isinstance(step, int) and step < len(value) else None
    return value.get(step) if isinstance(value, dict) else None
