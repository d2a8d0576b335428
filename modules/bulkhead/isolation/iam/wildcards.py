"""Decide a request whose resource has a wildcard, such as `s3:GetObject` on `arn:aws:s3:::data/*`.

AWS never sees such a request: it stands for one request on each resource that matches. It counts as allowed if any of
those is, and the verdict then says which. Matching the `*` as if it were text would give wrong answers both ways.

Resources that match the same patterns of the policies get the same verdict. So this module builds one example ARN for
each combination of those patterns, part by part, and has each example decided as an ordinary request. It then describes
the allowed examples in the policies' own patterns, as in "data/* except data/secret/*".
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from bulkhead.isolation.iam import actions, reserved
from bulkhead.isolation.iam.evaluation import AllowedResources, Decision, IamRequest, IamVerdict
from bulkhead.isolation.iam.pattern_examples import examples
from bulkhead.isolation.iam.patterns import Undecidable, Unknown, arn_like, expand, like, literal

_MAX_EXAMPLES = 5000
_MAX_IN_REASON = 5
_REGION, _ACCOUNT = 3, 4  # These are their positions among the six parts of an ARN.
_OTHER_ACCOUNT = "999999999999"


@dataclass(frozen=True)
class ResourceScope:
    """The resources that match `pattern`, to all of which the same policies apply."""

    pattern: str
    request: IamRequest
    """This is a request on one of them, which carries those policies."""


def is_pattern(action: str, resource: str) -> bool:
    """Return whether the resource stands for many.

    A lone `*` does not, if the action can be called with no resource.
    """
    if resource == "*":
        return actions.needs_a_resource(action)
    return "*" in resource or "?" in resource


def decide(
    action: str, pattern: str, scopes: Iterable[ResourceScope], decide_one: Callable[[str], IamVerdict]
) -> IamVerdict:
    """Decide an action on every resource that matches the pattern, calling `decide_one` for an example of each kind."""
    if reason := reserved.refusal(action, pattern):
        return IamVerdict(Decision.EXPLICIT_DENY, reason)
    verdicts: list[IamVerdict] = []
    allowed: list[AllowedResources] = []
    for scope in scopes:
        named = list(dict.fromkeys(_patterns_in(scope.request)))
        try:
            tried = {arn: decide_one(arn) for arn in _examples(pattern, scope, named)}
        except Undecidable as error:
            verdicts.append(IamVerdict(Decision.UNKNOWN, str(error)))
            continue
        verdicts += tried.values()
        allowed += _describe_allowed(tried, pattern, scope, named)
    if allowed:
        return _allowed_for(allowed, verdicts)
    for decision in (Decision.UNKNOWN, Decision.IMPLICIT_DENY, Decision.EXPLICIT_DENY):
        if alike := [verdict for verdict in verdicts if verdict.decision is decision]:
            joined = _joined(alike)
            if decision is Decision.IMPLICIT_DENY and len({verdict.reason for verdict in alike}) > 1:
                return replace(joined, reason="it is allowed for none of the resources that match")
            return joined
    return IamVerdict(Decision.UNKNOWN, f"{pattern} matches no known resource that the action can be called on")


def _allowed_for(allowed: list[AllowedResources], verdicts: Sequence[IamVerdict]) -> IamVerdict:
    listed = "; ".join(map(str, allowed[:_MAX_IN_REASON]))
    more = len(allowed) - _MAX_IN_REASON
    reason = f"it is allowed for {listed}" + (f"; and {more} more" if more > 0 else "")
    if doubt := next((verdict for verdict in verdicts if verdict.decision is Decision.UNKNOWN), None):
        reason += f". For some others it is not known: {doubt.reason}"
    granting = _joined([verdict for verdict in verdicts if verdict.decision is Decision.ALLOWED])
    return replace(granting, reason=reason, resources=allowed)


def _joined(verdicts: Sequence[IamVerdict]) -> IamVerdict:
    """Return the first verdict, with the deciding statements of them all."""
    statements = {
        (statement.policy, statement.index): statement for verdict in verdicts for statement in verdict.statements
    }
    return replace(verdicts[0], statements=list(statements.values()))


def _patterns_in(request: IamRequest) -> Iterator[str]:
    """Yield the resource patterns of every statement for the request's action, with their variables filled in."""
    yield from reserved.patterns(request.action)
    for statement in request.statements():
        if actions.matching((request.action,), statement.actions, statement.not_action):
            for text in statement.resources or ():
                if filled := expand(text, request.context, loosely=True) if statement.variables else text:
                    yield filled


def _examples(pattern: str, scope: ResourceScope, named: Sequence[str]) -> list[str]:
    """Return one ARN for each combination of the `named` patterns, among those that the action can be called on."""
    found: list[str] = []
    partition = _parts(pattern)[1]
    for form in actions.arn_forms(scope.request.action) or ["*"]:
        wanted = [_parts(text) for text in (pattern, scope.pattern, form)]
        wanted[-1][1] = partition if partition.replace("-", "").isalpha() else scope.request.principal.partition
        others = [_parts(text) for text in named]
        choices: list[list[str]] = []
        for position in range(6):
            values = _part_examples(position, [parts[position] for parts in wanted], others, scope.request)
            if position == _ACCOUNT and pattern == "*":  # A lone `*` does not ask about accounts that nothing names.
                values = [value for value in values if value != _OTHER_ACCOUNT] or values
            choices.append(values)
            others = [parts for parts in others if any(like(parts[position], value) for value in choices[-1])]
        if math.prod(map(len, choices)) > _MAX_EXAMPLES:
            raise Undecidable(f"{pattern} matches too many kinds of resource to try; give a narrower one")
        arns = map(":".join, itertools.product(*choices))
        is_bucket = form.endswith(":s3:::*")
        found += [arn for arn in arns if not (is_bucket and "/" in arn)]
    return list(dict.fromkeys(found))


def _parts(pattern: str) -> list[str]:
    """Return the six parts of an ARN pattern, with `*` for any that it leaves out."""
    parts = pattern.split(":", 5)
    return parts + ["*"] * (6 - len(parts))


def _part_examples(position: int, wanted: list[str], others: Sequence[list[str]], request: IamRequest) -> list[str]:
    """Return examples for one of an ARN's six parts. Each matches all of `wanted`."""
    if exact := [text for text in wanted if "*" not in text and "?" not in text]:
        values = [literal(exact[0])]
    else:
        # The slash tells a bucket from its objects.
        patterns = tuple(
            dict.fromkeys([*wanted, *(parts[position] for parts in others), "*/*" if position == 5 else "*"])
        )
        values = [*_likely_values(position, request), *examples(patterns, without="" if position == 5 else ":")]
        if position == _ACCOUNT:
            values = _as_accounts(values, patterns)
    return [value for value in dict.fromkeys(values) if all(like(text, value) for text in wanted)]


def _likely_values(position: int, request: IamRequest) -> list[str]:
    """Return the regions or accounts that the verdict can depend on, although no resource pattern names them."""
    if position not in (_REGION, _ACCOUNT):
        return []
    keys = (
        ("aws:requestedregion", "ec2:region") if position == _REGION else ("aws:resourceaccount", "s3:resourceaccount")
    )
    own = [request.context.get(keys[0]), request.principal.account if position == _ACCOUNT else None]
    conditions = (condition for statement in request.statements() for condition in statement.conditions)
    compared = [value for condition in conditions if condition.key.lower() in keys for value in condition.values]
    known = (value for value in (*own, *compared) if isinstance(value, str) and not isinstance(value, Unknown))
    return [value.replace("*", "x").replace("?", "x") for value in known if "${" not in value]


def _as_accounts(values: Sequence[str], patterns: Sequence[str]) -> list[str]:
    """Fill each example out to an account's ID that matches the same patterns, and drop it if there is none."""
    accounts = []
    for value in values:
        digits = "".join(filter(str.isdigit, value))
        options = (value, digits.ljust(12, "9"), digits.rjust(12, "9"), _OTHER_ACCOUNT)
        outcome = [like(pattern, value) for pattern in patterns]
        accounts += [
            option
            for option in options
            if (option == "aws" or (len(option) == 12 and option.isdigit()))
            and [like(pattern, option) for pattern in patterns] == outcome
        ][:1]
    return accounts


def _describe_allowed(
    tried: dict[str, IamVerdict], asked: str, scope: ResourceScope, named: Sequence[str]
) -> list[AllowedResources]:
    """Describe which resources are allowed, in the policies' own patterns, and in as few of them as will do.

    For each allowed example, patterns are added to narrow it, and then to make exceptions, until no refused example is
    left inside. Descriptions that add nothing to a wider one are then dropped.
    """
    refused = {arn for arn, verdict in tried.items() if verdict.decision is not Decision.ALLOWED}
    # Where no pattern tells two examples apart, their type, their region or their account does.
    others = [
        *actions.arn_forms(scope.request.action),
        *(f"arn:*:*:{region}:*:*" for region in _likely_values(_REGION, scope.request)),
        *(f"arn:*:*:*:{account}:*" for account in _likely_values(_ACCOUNT, scope.request)),
    ]
    matches = {pattern: {arn for arn in tried if arn_like(pattern, arn)} for pattern in (*named, *others)}
    narrowest_first = sorted(named, key=lambda pattern: (len(matches[pattern]), -len(pattern)))
    found: list[tuple[set[str], AllowedResources]] = []
    for example in (arn for arn in tried if arn not in refused):
        within, excepted, inside = list[str](), list[str](), set(tried)
        for pattern in (*narrowest_first, *others):
            if example in matches[pattern] and (inside & refused) - matches[pattern]:
                within.append(pattern)
                inside &= matches[pattern]
        for pattern in (*reversed(narrowest_first), *others):
            if example not in matches[pattern] and inside & refused & matches[pattern]:
                excepted.append(pattern)
                inside -= matches[pattern]
        if not within:
            within = [asked if arn_like(scope.pattern, asked) else scope.pattern]
        elif not any(arn_like(scope.pattern, pattern) for pattern in within):
            within.insert(0, scope.pattern)
        found.append((inside, AllowedResources(tuple(map(literal, within)), tuple(map(literal, excepted)), example)))
    covered: set[str] = set()
    described = []
    for inside, resources in sorted(found, key=lambda entry: -len(entry[0])):
        if not inside <= covered:
            covered |= inside
            described.append(resources)
    return described
