"""Decide IAM requests that bring their own policies, with no estate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from bulkhead.errors import InputError
from bulkhead.isolation.iam import request_file
from bulkhead.isolation.iam.evaluation import AllowedResources, Decision, IamVerdict
from bulkhead.isolation.iam.policies import Statement
from bulkhead.isolation.steps import EvidenceStep


@dataclass(frozen=True, slots=True)
class AccessDecision:
    """How AWS would decide one request, and why."""

    decision: Decision
    reason: str
    statements: Sequence[Statement]
    """The statements that decided it, each with its `policy`, `index` and `sid`."""
    resources: Sequence[AllowedResources]
    """For a resource with a wildcard: which of the resources that match it are allowed."""
    evidence: Sequence[EvidenceStep] = ()
    line: int | None = None
    """The request's line, if it came from a file."""

    @classmethod
    def of(
        cls, verdict: IamVerdict, evidence: Sequence[EvidenceStep] = (), line: int | None = None
    ) -> "AccessDecision":
        return cls(verdict.decision, verdict.reason, verdict.statements, verdict.resources, evidence, line)


def decide_requests(path: str | PathLike[str]) -> list[AccessDecision]:
    """Decide each request of a JSON Lines file."""
    return [AccessDecision.of(request.decide(), line=line) for line, request in request_file.read(Path(path))]


def condition_keys(context: Mapping[str, str | Sequence[str]]) -> dict[str, str | tuple[str, ...]]:
    """Return a request's condition keys as the evaluator takes them. Their names are not case-sensitive."""
    merged: dict[str, list[str]] = {}
    for key, given in context.items():
        values = [given] if isinstance(given, str) else given
        if ":" not in key or not (isinstance(values, Sequence) and all(isinstance(value, str) for value in values)):
            raise InputError(f"{key!r} is not a condition key with its value; write it like sts:ExternalId=VALUE")
        merged.setdefault(key.lower(), []).extend(values)
    return {key: values[0] if len(values) == 1 else tuple(values) for key, values in merged.items()}
