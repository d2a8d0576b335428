"""Fill each value that a plan does not know: with what it refers to where that is certain, and otherwise as unknown.

A link is certain when the expression has one unknown source, and the attribute takes such an ID, ARN or name whole.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from bulkhead.foreign.terraform_document import Json, ResourceInstance, has_mark
from bulkhead.foreign.terraform_names import Attribute, Attributes
from bulkhead.foreign.terraform_references import ExpressionSources, References, UnknownOutput
from bulkhead.services.base.planned import UNKNOWN

POLICY_DOCUMENT = "aws_iam_policy_document"

_IDENTIFIER = re.compile(r"(?:^|_)(id|identifier|arn|name|url)s?$")
# An attribute that ends in one of these words takes an ARN whole, although its name does not say so.
_TAKES_ARN = re.compile(r"(?:^|_)(destination|endpoint|identifier|key|principal|role|source|target|uri|value)s?$")
_TAKES_DOCUMENT = re.compile(r"polic(y|ies)|document|content")
_TAKES_TEXT = re.compile(r"polic(y|ies)$|document|definition|template_body")
_CALLERS_CHOICE = re.compile(r"(?i)aws:SecureTransport|s3:TlsVersion|s3:x-amz-server-side-encryption[\w-]*")
_POLICY_RESOURCES = ("resources", "not_resources")


@dataclass(frozen=True, slots=True)
class _Hole:
    """An attribute whose value is not known, in the block that is to have it."""

    block: Json
    name: str
    attribute: Attribute


class InstanceLinks:
    """The filling of one instance's unknown values. `value_of` gives the placeholder for another instance's."""

    def __init__(
        self, instance: ResourceInstance, references: References, value_of: Callable[[UnknownOutput], Any]
    ) -> None:
        self._instance, self._references, self._value_of = instance, references, value_of

    def filled(self, attributes: Attributes) -> Json:
        """Return the values after the plan. What the provider will choose is left out."""
        instance = self._instance
        unknown = {name: mask for name, mask in instance.unknown.items() if name not in ("id", "tags_all")}
        return self._block(instance.after or {}, unknown, attributes, instance.expressions, "")

    def _block(self, known: Json, unknown: Json, attributes: Attributes, expressions: Json | None, label: str) -> Json:
        """Fill a block. It has no `expressions` if it may come from a dynamic block, which the JSON leaves out."""
        values = dict(known)
        for name, mask in unknown.items():
            if not mask or (attribute := attributes[name]).is_output:
                continue
            given = expressions.get(name) if expressions else None
            if mask is not True:
                if has_mark(mask):
                    values[name] = self._partly_known(name, known[name], mask, attribute, given)
            elif isinstance(given, dict) and not attribute.is_object:
                values[name] = self._whole(f"{label}_{name}" if label and name == "name" else name, attribute, given)
            elif given is not None or expressions is None or not attribute.is_computed:
                values[name] = UNKNOWN
        return values

    def _sources(self, expression: Json) -> ExpressionSources:
        return self._references.of(expression, self._instance.module, self._instance.block)

    def _whole(self, name: str, attribute: Attribute, expression: Json) -> Any:
        """Return an attribute's value, or None if its expression is null, which leaves it to the provider."""
        sources = self._sources(expression)
        if sources.is_lost:
            return UNKNOWN
        if attribute.is_computed and sources.known and any(output.path for output in sources.unknown):
            return UNKNOWN  # As in `var.wanted ? aws_kms_key.main.arn : null`, the provider may be choosing it.
        if sources.unknown:
            return self._link(name, attribute, sources.unknown, is_alone=not sources.known)
        # Known sources give a known value, which is null here. The exception is text with a timestamp or a UUID in it.
        is_null = bool(sources.known) and all(value is None for value in sources.known)
        return None if is_null or (attribute.is_computed and not _TAKES_TEXT.search(name)) else UNKNOWN

    def _link(self, name: str, attribute: Attribute, outputs: Sequence[UnknownOutput], *, is_alone: bool) -> Any:
        if not attribute.is_list:
            return UNKNOWN if outputs[1:] else self._scalar(name, outputs[0])
        # One unknown member hides a list's others, even literals. But no literal can name a part of a new VPC.
        if (is_alone or not outputs[1:]) and all(_is_in_a_new_vpc(output.instance) for output in outputs):
            return [self._scalar(name, output) for output in dict.fromkeys(outputs)]
        return UNKNOWN

    def _scalar(self, name: str, output: UnknownOutput) -> Any:
        """Return the value of an output if an attribute of this name takes it whole."""
        kind = output.instance.type
        if kind == POLICY_DOCUMENT:
            is_text = output.path in (("json",), ("minified_json",)) and _TAKES_DOCUMENT.search(name)
            return self._value_of(output) if is_text else UNKNOWN
        if not output.path:  # The resource has one instance, and only the attribute is lost.
            suffix = _IDENTIFIER.search(name)
            if not (suffix and suffix[1] in ("id", "arn") and kind.endswith(f"_{name[: suffix.start()]}")):
                return UNKNOWN
            output = UnknownOutput(output.instance, (suffix[1],))
        value, source = self._value_of(output), str(output.path[-1])
        is_arn = isinstance(value, str) and value.startswith("arn:")
        return value if _takes_whole(self._instance.type, name, kind, source, is_arn=is_arn) else UNKNOWN

    def _partly_known(self, name: str, known: Any, mask: Any, attribute: Attribute, given: Any) -> Any:
        if isinstance(mask, dict):
            if not attribute.is_object or (given and "references" in given):
                return _with_holes(known, mask)
            return self._block(known, mask, attribute.members, given, name)
        if attribute.is_list and isinstance(given, dict):
            return self._members(name, known, mask, self._sources(given))
        if attribute.is_map or not all(isinstance(inner, dict) for inner in mask):
            return _with_holes(known, mask)
        if isinstance(given, dict):
            return self._blocks_of_one_expression(known, mask, attribute.members, self._sources(given))
        matched = _matched(known, mask, given or [], attribute)
        return [
            self._block(block, inner, attribute.members, expressions, name)
            for block, inner, expressions in zip(known, mask, matched, strict=True)
        ]

    def _members(self, name: str, known: list[Any], mask: list[Any], sources: ExpressionSources) -> list[Any]:
        """Fill a list that keeps its known members. Each unknown one must have a source of its own."""
        outputs = sources.unknown
        if sources.is_lost or len(outputs) != mask.count(True):
            return list(_with_holes(known, mask))
        if self._instance.type == POLICY_DOCUMENT and name in _POLICY_RESOURCES:
            # A path often follows an ARN here, so only the start is certain.
            starts = (str(self._scalar("arn", output)) for output in outputs)
            linked = iter([start if start == UNKNOWN else start + UNKNOWN for start in starts])
        else:
            linked = iter([self._scalar(name, output) for output in outputs])
        return [next(linked) if is_hole is True else member for member, is_hole in zip(known, mask, strict=True)]

    def _blocks_of_one_expression(
        self, known: list[Json], mask: list[Json], attributes: Attributes, sources: ExpressionSources
    ) -> list[Json]:
        """Fill inline routes or rules, for all of which the JSON has one list of references."""
        blocks = [self._block(block, inner, attributes, None, "") for block, inner in zip(known, mask, strict=True)]
        holes = [
            _Hole(block, name, attributes[name])
            for block, inner in zip(blocks, mask, strict=True)
            for name, is_hole in inner.items()
            if is_hole is True and name in block
        ]
        # A dynamic block among them has no references, so it leaves more holes than sources.
        if sources.is_lost or len(sources.unknown) < len(holes):
            return blocks
        for hole, outputs in _assigned(holes, sources.unknown):
            hole.block[hole.name] = self._link(hole.name, hole.attribute, outputs, is_alone=not sources.known)
        return blocks


def bound_resources(statement: Json) -> None:
    """Settle the paths after the ARNs in a statement of a resource's policy, where no path could change who gets in.

    An Allow is given every path, as it lets the same principals in with any. A Deny that any caller can avoid, by using
    TLS or by asking for encryption, is given them too. Any other Deny keeps its holes, and so is not judged.
    """
    resources, conditions = statement.get("resources"), statement.get("conditions")
    is_avoidable = isinstance(conditions, list) and all(
        isinstance(condition, dict) and _CALLERS_CHOICE.fullmatch(condition["variable"]) for condition in conditions
    )
    effect = statement.get("effect", "Allow")
    if isinstance(resources, list) and "principals" in statement and (effect == "Allow" or is_avoidable):
        statement["resources"] = [pattern for resource in resources for pattern in _with_every_path(resource)]


def _with_every_path(resource: str) -> list[str]:
    arn = resource.removesuffix(UNKNOWN)
    if arn in (resource, ""):
        return [resource]
    return [arn, f"{arn}/*"] if arn.startswith("arn:aws:s3:::") else [arn, f"{arn}/*", f"{arn}:*"]


def _assigned(holes: list[_Hole], outputs: Sequence[UnknownOutput]) -> list[tuple[_Hole, Sequence[UnknownOutput]]]:
    """Return the sources of each hole, if only one way to deal them out fits the holes' names."""
    if len(holes) == 1:
        return [(holes[0], outputs)]
    left, assigned = Counter(outputs), list[tuple[_Hole, Sequence[UnknownOutput]]]()
    if len(holes) != len(outputs):
        return []
    # The longer name is the narrower: gateway_id would fit a NAT gateway too, if nat_gateway_id had not taken it.
    for hole in sorted(holes, key=lambda hole: -len(hole.name)):
        fitting = [output for output in +left if len(left) == 1 or _stem(hole.name) in output.instance.type]
        if len(fitting) != 1:
            return []
        left[fitting[0]] -= 1
        assigned.append((hole, fitting))
    return assigned


def _matched(known: list[Json], mask: list[Json], given: list[Json], attribute: Attribute) -> Sequence[Json | None]:
    """Return the expressions of each block, or None for a block that cannot be told from the others."""
    matched: list[Json | None] = [None] * len(known)
    if len(given) != len(known):  # A dynamic block has added some.
        return matched
    if not attribute.is_unordered or len(given) == 1:
        return given
    twins = defaultdict(list)
    for position, block in enumerate(zip(known, mask, strict=True)):
        twins[repr(block)].append(position)
    for positions in twins.values():
        fitting = [
            expressions for expressions in given if _could_give(expressions, known[positions[0]], mask[positions[0]])
        ]
        if len(fitting) == len(positions):  # Blocks that look the same can take them in any order.
            for position, expressions in zip(positions, fitting, strict=True):
                matched[position] = expressions
    return matched


def _could_give(expressions: Json, known: Json, mask: Json) -> bool:
    """Return whether a block has each constant of these expressions, but for how a number or a set is written."""

    def spelled(value: Any) -> Any:
        return sorted(set(map(spelled, value))) if isinstance(value, list) else str(value).lower()

    constants = (
        (name, expression["constant_value"])
        for name, expression in expressions.items()
        if isinstance(expression, dict) and isinstance(expression.get("constant_value"), str | int | list)
    )
    return all(not has_mark(mask.get(name)) and spelled(known.get(name)) == spelled(value) for name, value in constants)


def _with_holes(known: Any, mask: Any) -> Any:
    if isinstance(mask, dict):
        return (known or {}) | {key: _with_holes((known or {}).get(key), inner) for key, inner in mask.items()}
    if isinstance(mask, list):
        return [_with_holes(member, inner) for member, inner in zip(known, mask, strict=True)]
    return UNKNOWN if mask else known


def _is_in_a_new_vpc(instance: ResourceInstance) -> bool:
    names_its_vpc = "vpc_id" in (instance.expressions or ())
    return instance.type == "aws_vpc" or (names_its_vpc and instance.unknown.get("vpc_id") is True)


def _stem(name: str) -> str:
    """Return what an attribute names, such as security_group for both security_group_id and security_groups."""
    return _IDENTIFIER.sub("", name).removesuffix("s")


@lru_cache(maxsize=4096)
def _takes_whole(kind: str, name: str, source_kind: str, source: str, *, is_arn: bool) -> bool:
    """Return whether the attribute `name` takes the attribute `source` of another resource with no text around it."""
    if name == "version":
        return source in ("latest_version", "default_version")
    if (kind, name) == ("aws_cloudfront_distribution", "domain_name"):
        return source in ("bucket_domain_name", "bucket_regional_domain_name", "dns_name")
    if not (_IDENTIFIER.search(source) or source == "bucket"):
        return False
    wanted = suffix[1] if (suffix := _IDENTIFIER.search(name)) else ""
    if name == "identifiers" or wanted == "arn":
        return is_arn
    if wanted in ("id", "identifier") or (is_arn and _TAKES_ARN.search(name)) or (name, source) == ("values", "id"):
        return True
    # A resource's own name is often built from another's, as in "${aws_s3_bucket.data.id}-logs".
    noun = _stem(name).rpartition("_")[2]
    may_be_its_own = kind == source_kind and not name.endswith("s")
    return not may_be_its_own and noun not in ("", "policy") and source_kind.endswith(f"_{noun}")
