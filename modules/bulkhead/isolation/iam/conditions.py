"""The Condition element of a statement, with every operator that IAM has."""

import operator
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from ipaddress import ip_network
from typing import Any

from bulkhead.isolation.iam.pattern_examples import examples
from bulkhead.isolation.iam.patterns import (
    Context,
    Undecidable,
    Unknown,
    arn_like,
    escape,
    expand,
    like,
    literal,
    not_given,
)

_Comparison = Callable[[str, str], bool]
"""A comparison says whether a value in a policy matches a value in a request."""


def timestamp(text: str) -> float:
    """Return the seconds since 1970 of a date, which IAM takes in ISO 8601 or as such a number."""
    with suppress(ValueError):
        return float(text)
    parsed = datetime.fromisoformat(f"{text}-01" if len(text) == len("2026-01") else text)
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()


def _ordered(read: Callable[[str], Any], compare: Callable[[Any, Any], bool]) -> _Comparison:
    return lambda wanted, given: compare(read(given), read(wanted))


@lru_cache(maxsize=4096)
def _in_range(wanted: str, given: str) -> bool:
    network, address = ip_network(wanted, strict=False), ip_network(given, strict=False)
    return network.version == address.version and address.subnet_of(network)  # type: ignore[arg-type]


_ORDERS = {
    "Equals": operator.eq,
    "LessThan": operator.lt,
    "LessThanEquals": operator.le,
    "GreaterThan": operator.gt,
    "GreaterThanEquals": operator.ge,
}
_COMPARISONS: dict[str, _Comparison] = {
    "StringEquals": lambda wanted, given: literal(wanted) == given,
    "StringEqualsIgnoreCase": lambda wanted, given: literal(wanted).lower() == given.lower(),
    "StringLike": like,
    "ArnEquals": arn_like,  # AWS treats this as ArnLike, wildcards included.
    "ArnLike": arn_like,
    "Bool": lambda wanted, given: wanted.lower() == given.lower(),
    "BinaryEquals": operator.eq,
    "IpAddress": _in_range,
    **{f"Numeric{name}": _ordered(Decimal, compare) for name, compare in _ORDERS.items()},
    **{f"Date{name}": _ordered(timestamp, compare) for name, compare in _ORDERS.items()},
}
_NEGATED = (
    "StringNotEquals",
    "StringNotEqualsIgnoreCase",
    "StringNotLike",
    "ArnNotEquals",
    "ArnNotLike",
    "NumericNotEquals",
    "DateNotEquals",
    "NotIpAddress",
)
_OPERATORS = {name.lower(): (test, False) for name, test in _COMPARISONS.items()} | {
    name.lower(): (_COMPARISONS[name.replace("Not", "")], True) for name in _NEGATED
}


@lru_cache(maxsize=256)
def _parse_operator(name: str) -> tuple[str, str, bool]:
    """Return an operator's quantifier and its base name, both in lower case, and whether it has IfExists."""
    quantifier, _, base = name.lower().rpartition(":")
    plain = base.removesuffix("ifexists")
    if quantifier not in ("", "foranyvalue", "forallvalues") or (plain not in _OPERATORS and base != "null"):
        raise Undecidable(f"{name} is not a condition operator that Bulkhead knows")
    return quantifier, plain, plain != base


@dataclass(slots=True)
class Condition:
    """One test of one key, such as StringEquals on aws:SourceVpc. A statement applies only if all of its tests hold."""

    operator: str
    key: str
    values: tuple[str, ...]

    @property
    def family(self) -> str:
        """Return the kind of value that the operator compares, such as `string` or `date`."""
        base = self.operator.lower().rpartition(":")[2].removeprefix("not")
        return next(filter(base.startswith, ("string", "arn", "numeric", "date", "bool", "binary", "ip", "null")), "")

    @property
    def quantified(self) -> bool:
        """Return whether the operator has a defined meaning for a key with several values."""
        return ":" in self.operator or self.family == "null"

    def patterns(self, value: str) -> list[str]:
        """Return wildcard patterns that separate the texts that match one of the values from those that do not."""
        if self.family == "arn":  # IAM fills out a short ARN with wildcards.
            return [value + ":*" * (5 - value.count(":")) if value != "*" else value]
        if self.family not in ("string", "binary"):
            return []
        plain = value if "like" in self.operator.lower() else escape(value)
        return [plain, escape(value.swapcase())] if "ignorecase" in self.operator.lower() else [plain]

    def holds(self, context: Context, *, variables: bool) -> bool:
        """Return whether the condition holds. Raise Undecidable if that depends on a value that is not known.

        `variables` says whether the policy's version expands policy variables.
        """
        given = context.get(self.key.lower())
        if not isinstance(given, Unknown):
            return self._holds_for(given, context, variables)
        results = {self._holds_for(value, context, variables) for value in self._samples(given, context, variables)}
        if len(results) != 1:
            raise not_given(self.key)
        return results.pop()

    def _samples(self, unknown: Unknown, context: Context, variables: bool) -> list[str | None]:
        """Return enough of the values that an unknown key may have to get every result that the condition can give."""
        absent = [None] if unknown.may_be_absent else []
        if unknown.choices or self.family == "null":
            return [*(unknown.choices or ["present"]), *absent]
        if self.family not in ("string", "arn") or "ignorecase" in self.operator.lower():
            raise not_given(self.key)
        wanted = (expand(value, context) if variables else value for value in self.values)
        patterns = [pattern for value in wanted if value is not None for pattern in self.patterns(value)]
        never = [unknown.never] if unknown.never else []
        found = examples((str(unknown), *never, *patterns))
        return [*(text for text in found if like(unknown, text) and not (never and like(never[0], text))), *absent]

    def _holds_for(self, given: str | tuple[str, ...] | None, context: Context, variables: bool) -> bool:
        quantifier, base, if_exists = _parse_operator(self.operator)
        if base == "null":
            return ("true" if given in (None, ()) else "false") in map(str.lower, self.values)
        test, negated = _OPERATORS[base]
        if given is None or given == ():
            return if_exists or quantifier == "forallvalues" or (negated and not quantifier)

        wanted = [expand(value, context) for value in self.values] if variables else self.values
        try:
            results = [
                any(value is not None and test(value, member) for value in wanted) != negated
                for member in ((given,) if isinstance(given, str) else given)
            ]
        except (ValueError, ArithmeticError):
            raise Undecidable(f"a value of {self.key} is not of the kind that {self.operator} compares") from None
        if not quantifier and any(results) != all(results):
            raise Undecidable(f"{self.key} has several values, and {self.operator} has no ForAnyValue or ForAllValues")
        return all(results) if quantifier == "forallvalues" else any(results)
