"""The IAM search, which finds all that a caller can do to a resource: any action, on any part of it, in any context.

There are endlessly many requests, but a policy can only tell them apart by which of its statements they match. A
statement is a conjunction of tests, each on one dimension: the action, the resource, or one condition key. Two values
that pass the same tests are interchangeable, so each dimension has only a few values that matter.

1. Drop the statements that cannot match because of what the caller cannot choose, such as its own account.
2. For each dimension, list one value for each set of statements that it passes. A set is an integer, with one bit for
   each statement.
3. Go through the dimensions, intersecting the sets. Keep one choice of values for each distinct set, and drop any set
   that has no grant left in it.
4. Hand each remaining set's request to the evaluator, unless the set has a Deny in it.

So the search only proposes requests, and the evaluator has the last word on each. What the lab approves is written as
statements too, which get bits like any other. That splits the requests into those that are approved and those that are
not.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from bulkhead.isolation.iam import actions, deputies, reserved
from bulkhead.isolation.iam.callers import PossibleCaller
from bulkhead.isolation.iam.choices import CallerChoices, Value
from bulkhead.isolation.iam.conditions import Condition
from bulkhead.isolation.iam.directory import Actor, PolicyDirectory
from bulkhead.isolation.iam.evaluation import (
    Decision,
    IamRequest,
    IamVerdict,
    Statements,
    by_policies,
    covers,
    principal_match,
)
from bulkhead.isolation.iam.pattern_examples import examples
from bulkhead.isolation.iam.patterns import Context, Undecidable, arn_like, expand, like, variables_in
from bulkhead.isolation.iam.policies import Statement
from bulkhead.isolation.iam.principals import PrincipalMatch
from bulkhead.services.base.resources import Resource

_MAX_STATEMENT_SETS = 20_000
_MAX_ASSIGNMENTS = 200
_ACTION, _RESOURCE = "action", "resource"  # Every condition key has a colon, so these names cannot clash with one.

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class SearchSpace:
    """The requests to search: any of these actions on this ARN."""

    arn: str
    actions: tuple[str, ...]
    resource: Resource | None = None
    account: str | None = None
    """This account owns the resource, if the estate does not list it."""
    open_ended: bool = False
    """If this is true, the search covers every ARN that starts with `arn`, such as all of a bucket's objects."""
    landmarks: tuple[str, ...] = ()
    """Resources that match these patterns are tried separately, even if no statement tells them from the rest."""


@dataclass(frozen=True, slots=True)
class Witness:
    """A request that gets through, or may, which shows that some access exists."""

    request: IamRequest
    verdict: IamVerdict
    """The decision is either allowed or unknown."""
    chosen: Context
    """The caller has to give these condition keys these values."""
    approved: bool
    actions: tuple[str, ...] = ()
    """The request stands for those of these actions."""
    resources: tuple[str, ...] = ()
    """It stands for those on these ARNs, each of which is an example of a kind that the policies tell apart."""
    matched: Statements = ()
    """All those requests match these statements. There are none if the search could not be completed."""
    approvals: Statements = ()
    denials: Statements = ()
    """These statements may deny other requests of the same caller in the same space."""


@dataclass(slots=True)
class _Candidate:
    """A request for one set of statements, with a bit for each action and each example ARN that leads to that set."""

    picks: dict[str, Value]
    actions: int = -1
    resources: int = -1


_Dimension = dict[int, _Candidate]
"""A dimension maps each set of statements, as bits, to one value that passes the tests of exactly those."""


class AccessSearch:
    """The search over one estate's policies."""

    def __init__(self, directory: PolicyDirectory) -> None:
        self.directory, self.choices = directory, CallerChoices(directory)

    def all(self, caller: PossibleCaller, space: SearchSpace, approvals: Statements = ()) -> Iterator[Witness]:
        """Yield one request of each kind that the caller can get through.

        Kinds differ in the statements that they match, and in whether they write. A request is marked as approved if it
        matches one of `approvals`. If the search cannot be completed, the last witness has an unknown verdict.
        """
        if not space.open_ended:
            space = replace(space, actions=_possible_actions(space.actions, space.arn, caller.service))
        if not space.actions:
            return
        template = self._request(next(caller.actors(())), space)
        everything = itertools.chain(template.on_resource, template.identity, template.boundary or (), *template.scps)
        relevant = [
            statement for statement in (*everything, *template.rcps, *approvals) if _actions_of(statement, space)
        ]
        try:
            searches = [
                _PrincipalSearch(self.choices, caller, space, self._request(actor, space), relevant, approvals)
                for actor in caller.actors(relevant)
            ]
            possible = {id(statement): statement for search in searches for statement in search.statements}
            denials = [statement for statement in possible.values() if not statement.allows]
            for search in searches:
                yield from (replace(witness, approvals=approvals, denials=denials) for witness in search.witnesses())
        except Undecidable as error:
            yield Witness(template, IamVerdict(Decision.UNKNOWN, str(error)), {}, approved=False)

    def first(self, caller: PossibleCaller, space: SearchSpace, approvals: Statements = ()) -> Witness | None:
        """Return a request that gets through and is not approved, or None.

        A certain one is preferred to one in doubt.
        """
        unapproved = [witness for witness in self.all(caller, space, approvals) if not witness.approved]
        return min(unapproved, key=lambda witness: witness.verdict.decision is Decision.UNKNOWN, default=None)

    def _request(self, actor: Actor, space: SearchSpace) -> IamRequest:
        return self.directory.request(actor, space.actions[0], space.arn, space.resource, space.account)


def _possible_actions(names: tuple[str, ...], arn: str, service: str) -> tuple[str, ...]:
    """Return the actions that AWS does not refuse on an ARN, and that would be of use to the caller."""
    return tuple(
        action
        for action in names
        if not reserved.refusal(action, arn) and deputies.is_for_the_customer(service, action)
    )


def _actions_of(statement: Statement, space: SearchSpace) -> int:
    """Return a mask with a bit set for each of the space's actions that the statement covers."""
    return actions.matching(space.actions, statement.actions, statement.not_action)


class _PrincipalSearch:
    """The search of one space, for one principal."""

    def __init__(
        self,
        choices: CallerChoices,
        caller: PossibleCaller,
        space: SearchSpace,
        request: IamRequest,
        relevant: Statements,
        approvals: Statements,
    ) -> None:
        self._choices, self._caller, self._space, self._request = choices, caller, space, request
        self._approvals = set(map(id, approvals))
        foreign = request.principal.account != request.resource_account
        self._grants = {
            id(statement)
            for statement in (*request.on_resource, *(() if foreign else request.identity))
            if statement.allows
        }
        self.statements = [statement for statement in relevant if self._may_match(statement)]

    def witnesses(self) -> Iterator[Witness]:
        """Yield one request of each kind that gets through.

        A policy variable that the caller can choose ties several dimensions together. So likely values of each are
        tried in turn, and the search is run for every assignment.
        """
        if not any(id(statement) in self._grants for statement in self.statements):
            return
        variables = sorted(
            {key for statement in self.statements for key in self._free_variables(statement, statement.texts())}
        )
        exposed = False
        for assignment in itertools.islice(itertools.product(*map(self._variable_values, variables)), _MAX_ASSIGNMENTS):
            for witness in self._solve(self.statements, dict(zip(variables, assignment, strict=True))):
                exposed |= not witness.approved
                yield witness
        # The likely values may have missed one that gets in. They have not, if nothing gets in even with every test
        # of a variable decided in the caller's favour.
        if variables and not exposed and self._may_get_in(self._relaxed()):
            raise Undecidable(f"it hangs on the variable {variables[0]}, which the caller can choose")

    def _may_get_in(self, statements: Statements) -> bool:
        approvals = _bits(id(statement) in self._approvals for statement in statements)
        return any(not matching & approvals for matching in self._candidates(statements, {})[0])

    def _is_fixed(self, key: str) -> bool:
        return self._choices.is_fixed(key.lower(), self._caller, self._request, self._space.resource)

    def _free_variables(self, statement: Statement, texts: Iterable[str]) -> list[str]:
        """Return the policy variables in these texts whose values the caller can choose."""
        return [key for text in texts for key in variables_in(text) if statement.variables and not self._is_fixed(key)]

    def _may_match(self, statement: Statement) -> bool:
        """Return whether a statement can match at all, judging only by what the caller cannot choose."""
        request = self._request
        surely, perhaps = principal_match(statement, request)
        if (perhaps if statement.allows else surely) is PrincipalMatch.NONE:
            return False
        if id(statement) in self._grants and not deputies.may_use(
            self._caller.service, self._caller.account, statement
        ):
            return False
        settled = (
            condition
            for condition in statement.conditions
            if self._is_fixed(condition.key) and not self._free_variables(statement, condition.values)
        )
        if not all(self._holds(statement, condition, request.context) for condition in settled):
            return False
        if self._space.open_ended or self._free_variables(statement, statement.resources or ()):
            return True
        return covers(statement, request.resource, request.context)

    def _holds(self, statement: Statement, condition: Condition, context: Context) -> bool:
        """Return whether a condition holds. A doubt favours the caller here, and the evaluator reports it later."""
        try:
            return condition.holds(context, variables=statement.variables)
        except Undecidable:
            return statement.allows and id(statement) not in self._approvals

    def _variable_values(self, key: str) -> list[Value]:
        """Return likely values for a variable: those that it is compared with, and the words of the ARN."""
        conditions = [condition for statement in self.statements for condition in statement.conditions]
        compared = (
            self._request.context.get(condition.key.lower())
            for condition in conditions
            if key in variables_in(" ".join(condition.values))
        )
        words = (
            word
            for text in (self._space.arn, *self._space.landmarks)
            for word in re.findall(r"[\w.-]+", text.split(":")[-1])
        )
        own = self._choices.values(
            key, [condition for condition in conditions if condition.key.lower() == key], self._caller, self._request
        )
        more = () if key == "aws:userid" else (*compared, *words, "example")
        return list(dict.fromkeys([*(value[0] if isinstance(value, tuple) else value for value in own), *more]))

    def _relaxed(self) -> list[Statement]:
        """Return the statements with every test that has a free variable decided in the caller's favour."""
        relaxed = []
        for statement in self.statements:
            if not self._free_variables(statement, statement.texts()):
                relaxed.append(statement)
            elif statement.allows and id(statement) not in self._approvals:
                resources = tuple(re.sub(r"\$\{[^}]*\}", "*", text) for text in statement.resources or ("*",))
                conditions = [
                    condition
                    for condition in statement.conditions
                    if not self._free_variables(statement, condition.values)
                ]
                relaxed.append(
                    replace(statement, resources=None if statement.not_resource else resources, conditions=conditions)
                )
                self._grants |= {id(relaxed[-1])} if id(statement) in self._grants else set()
        return relaxed

    def _solve(self, statements: Statements, assigned: dict[str, Value]) -> Iterator[Witness]:
        """Evaluate each candidate request for one assignment of the variables, and yield those that get through."""
        candidates, arns = self._candidates(statements, assigned)
        for matching, candidate in candidates.items():
            picks = dict(candidate.picks)
            action, resource = str(picks.pop(_ACTION)), str(picks.pop(_RESOURCE))
            chosen = {key: value for key, value in (assigned | picks).items() if value is not None}
            request = replace(self._request, action=action, resource=resource, context=self._context(assigned | picks))
            if (verdict := by_policies(request)).decision in (Decision.ALLOWED, Decision.UNKNOWN):
                matched = _picked(statements, matching)
                approved = any(id(statement) in self._approvals for statement in matched)
                reach = _picked(self._space.actions, candidate.actions), _picked(arns, candidate.resources)
                yield Witness(request, verdict, chosen, approved, *reach, matched)

    def _context(self, chosen: dict[str, Value]) -> Context:
        return {key: value for key, value in {**self._request.context, **chosen}.items() if value is not None}

    def _candidates(
        self, statements: Statements, assigned: dict[str, Value]
    ) -> tuple[dict[int, _Candidate], list[str]]:
        """Return a candidate for each set of statements that has a grant and no Deny, and the example ARNs.

        Above the statements' bits, one more says whether the action writes, and one stands for each landmark. They keep
        those kinds of request apart, even where they match the same statements.
        """
        grants = _bits(id(statement) in self._grants for statement in statements)
        arns = self._resources(statements, context := self._context(assigned))
        dimensions = (
            self._action_dimension(statements),
            self._resource_dimension(statements, arns, context),
            *self._key_dimensions(statements, assigned),
        )
        sets = {-1: _Candidate({})}  # With every bit set, all the statements still match.
        for dimension in dimensions:
            narrowed: dict[int, _Candidate] = {}
            for (matching, so_far), (passing, step) in itertools.product(sets.items(), dimension.items()):
                if (both := matching & passing) & grants:
                    if (joined := narrowed.get(both)) is None:
                        joined = narrowed[both] = _Candidate(so_far.picks | step.picks, 0, 0)
                    joined.actions |= so_far.actions & step.actions
                    joined.resources |= so_far.resources & step.resources
            if len(sets := narrowed) > _MAX_STATEMENT_SETS:
                raise Undecidable("its statements can combine in too many ways to try")
        denials = _bits(not statement.allows for statement in statements)
        return {matching: candidate for matching, candidate in sets.items() if not matching & denials}, arns

    def _key_dimensions(self, statements: Statements, assigned: dict[str, Value]) -> Iterator[_Dimension]:
        """Yield the dimension of each condition key. That of a key which the caller cannot choose picks nothing."""
        context = self._context(assigned)
        tests_by_key: dict[str, list[tuple[int, Condition]]] = {}
        for index, statement in enumerate(statements):
            for condition in statement.conditions:
                tests_by_key.setdefault(condition.key.lower(), []).append((index, condition))
        for key, tests in tests_by_key.items():
            values: Sequence[Value] = [context.get(key)]
            if is_free := key not in assigned and not self._is_fixed(key):
                conditions = [condition for _, condition in tests]
                values = self._choices.values(key, conditions, self._caller, self._request.in_context(context))
            dimension: _Dimension = {}
            for value in values:
                given = self._context(assigned | {key: value}) if is_free else context
                failed = {index for index, condition in tests if not self._holds(statements[index], condition, given)}
                dimension.setdefault(~sum(1 << index for index in failed), _Candidate({key: value} if is_free else {}))
            yield dimension

    def _action_dimension(self, statements: Statements) -> _Dimension:
        """Split the actions into classes that every statement treats alike, and pick the first action of each."""
        names = self._space.actions
        masks = [*(_actions_of(statement, self._space) for statement in statements), actions.writing(names)]
        classes = [(1 << len(names)) - 1]
        for mask in set(masks):
            classes = [part for members in classes for part in (members & mask, members & ~mask) if part]
        dimension: _Dimension = {}
        for lowest, members in sorted((members & -members, members) for members in classes):
            passing = _bits((mask & lowest for mask in masks), and_all_above=True)
            dimension[passing] = _Candidate({_ACTION: names[lowest.bit_length() - 1]}, actions=members)
        return dimension

    def _resource_dimension(self, statements: Statements, arns: Sequence[str], context: Context) -> _Dimension:
        dimension: _Dimension = {}
        for index, arn in enumerate(arns):
            covering = [covers(statement, arn, context) for statement in statements]
            landmarks = [arn_like(landmark, arn) for landmark in self._space.landmarks]
            first = _Candidate({_RESOURCE: arn}, resources=0)
            dimension.setdefault(_bits([*covering, True, *landmarks]), first).resources |= 1 << index
        return dimension

    def _resources(self, statements: Statements, context: Context) -> list[str]:
        """Return one ARN of each kind that the statements and the landmarks can tell apart."""
        if not self._space.open_ended:
            return [self._space.arn]
        *head, start = self._space.arn.split(":", 5)
        texts = (
            expand(text, context) if statement.variables else text
            for statement in statements
            for text in statement.resources or ()
        )
        patterns = (text.split(":", 5) for text in (*texts, *self._space.landmarks) if text)
        tails = dict.fromkeys(parts[5] for parts in patterns if len(parts) == 6 and all(map(like, parts, head)))
        return [":".join([*head, tail]) for tail in examples(tuple(tails), start)]


def _picked(items: Sequence[T], mask: int) -> tuple[T, ...]:
    """Return the items whose bits are set, the first having the lowest."""
    return tuple(item for index, item in enumerate(items) if mask >> index & 1)


def _bits(truths: Iterable[object], and_all_above: bool = False) -> int:
    """Return an integer with a bit set for each true value, lowest first, and optionally with all higher bits set."""
    listed = list(truths)
    return sum(1 << index for index, truth in enumerate(listed) if truth) | (-1 << len(listed) if and_all_above else 0)
