"""Privilege escalation: how whoever holds one identity can come to hold more in the same account.

Assuming a role is found by the ordinary search. This module covers the other ways: rewriting a policy, removing a
boundary, creating an identity or credentials, passing a role to a service that runs code, and getting into an instance.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from bulkhead.estate.access import IamIdentity
from bulkhead.isolation.iam.actions import matching
from bulkhead.isolation.iam.callers import PossibleCaller
from bulkhead.isolation.iam.directory import UNLIMITED
from bulkhead.isolation.iam.evaluation import Decision
from bulkhead.isolation.iam.search import AccessSearch, SearchSpace, Witness

_CREATE = {"role": ("iam:CreateRole",), "user": ("iam:CreateUser",)}
_REWRITE = {
    "role": ("iam:PutRolePolicy", "iam:AttachRolePolicy"),
    "user": ("iam:PutUserPolicy", "iam:AttachUserPolicy"),
}
_CHANGE_BOUNDARY = {
    "role": ("iam:DeleteRolePermissionsBoundary", "iam:PutRolePermissionsBoundary"),
    "user": ("iam:DeleteUserPermissionsBoundary", "iam:PutUserPermissionsBoundary"),
}
_NEW_VERSION = ("iam:CreatePolicyVersion",)
_LOG_IN = ("iam:CreateAccessKey", "iam:CreateLoginProfile", "iam:UpdateLoginProfile")
_TAKING_OVER = (
    "iam:PassRole",
    "iam:UpdateAssumeRolePolicy",
    *_LOG_IN,
    *_NEW_VERSION,
    *_REWRITE["role"],
    *_REWRITE["user"],
)
_ENTER_INSTANCE = (
    "ssm:StartSession",
    "ssm:SendCommand",
    "ec2-instance-connect:SendSSHPublicKey",
    "ec2:ModifyInstanceAttribute",
)
# With these actions, a service runs the caller's code as a role that the caller passes to it.
_LAUNCH: dict[str, tuple[str, ...]] = {
    "ec2": ("ec2:RunInstances", "ec2:AssociateIamInstanceProfile", "ec2:ReplaceIamInstanceProfileAssociation"),
    "pods.eks": ("eks:CreatePodIdentityAssociation",),
    "lambda": ("lambda:CreateFunction", "lambda:UpdateFunctionConfiguration"),
    "ecs-tasks": ("ecs:RunTask", "ecs:CreateService"),
    "cloudformation": ("cloudformation:CreateStack", "cloudformation:UpdateStack"),
    "codebuild": ("codebuild:CreateProject", "codebuild:UpdateProject"),
    "glue": ("glue:CreateJob", "glue:CreateDevEndpoint"),
    "sagemaker": ("sagemaker:CreateNotebookInstance", "sagemaker:CreateTrainingJob"),
    "states": ("states:CreateStateMachine",),
}


@dataclass(frozen=True, slots=True)
class Foothold:
    """What someone has come to control in an account."""

    account: str
    identity: IamIdentity | None
    """None stands for the whole account, in which its holder can create any role."""
    rewritten: bool = False
    """If this is true, the holder can give the identity any policy."""
    unbounded: bool = False
    """If this is true, the holder can remove the identity's permissions boundary."""

    def caller(self, search: AccessSearch) -> PossibleCaller:
        """Return the caller that the holder can act as."""
        if self.identity is None:
            return PossibleCaller(self.account)
        actor = search.directory.actor(self.identity)
        boundary = None if self.unbounded else actor.boundary
        return PossibleCaller(
            self.account, replace(actor, identity=UNLIMITED if self.rewritten else actor.identity, boundary=boundary)
        )


def escalations(search: AccessSearch, foothold: Foothold) -> Iterator[tuple[Foothold, list[Witness]]]:
    """Yield each foothold that can be gained from this one in a single move, with the calls that it takes."""
    if (own := foothold.identity) is None:
        return
    access, caller, home = search.directory.access, foothold.caller(search), f"arn:aws:iam::{foothold.account}:"

    def may_try(names: tuple[str, ...]) -> bool:
        """Return whether the identity's policies allow any of these actions on anything."""
        allowing = (statement for statement in (caller.actor.identity if caller.actor else ()) if statement.allows)
        return any(matching(names, statement.actions, statement.not_action) for statement in allowing)

    def can(actions: tuple[str, ...], arn: str, *, open_ended: bool = False) -> list[Witness]:
        """Return one allowed call of any of these actions, or an empty list."""
        space = SearchSpace(arn, actions, access.resources.get(arn), foothold.account, open_ended)
        return [witness] if (witness := search.first(caller, space)) else []

    def can_rewrite(identity: IamIdentity) -> list[Witness]:
        attached = (can(_NEW_VERSION, policy.name) for policy in identity.policies if policy.name.startswith(home))
        return can(_REWRITE[_kind(identity)], identity.arn) or next(filter(None, attached), [])

    def can_run_code_as(role: IamIdentity) -> list[Witness]:
        if role.arn not in access.resources or not (passing := can(("iam:PassRole",), role.arn)):
            return []
        services = {
            service.removesuffix(".amazonaws.com")
            for statement in search.directory.policies_on(access.resources[role.arn])
            for service in (statement.principals or {}).get("Service", ())
        }
        launches = (can(_LAUNCH[service], "*") for service in sorted(services & _LAUNCH.keys()))
        return next((passing + launch for launch in launches if launch), [])

    # Widen the identity that is already held.
    if calls := can_rewrite(own):
        yield replace(foothold, rewritten=True), calls
    if own.boundary and (calls := can(_CHANGE_BOUNDARY[_kind(own)], own.arn) or can(_NEW_VERSION, own.boundary.name)):
        yield replace(foothold, unbounded=True), calls

    # Create an identity, give it any policy, and get into it. A new role trusts whoever its creator chooses.
    for kind, get_in in (("role", _CREATE["role"]), ("user", _LOG_IN)):
        steps = [can(actions, f"{home}{kind}/", open_ended=True) for actions in (_CREATE[kind], _REWRITE[kind], get_in)]
        if all(steps):
            yield Foothold(foothold.account, None), steps[0] + steps[1]
            if all(call.verdict.decision is Decision.ALLOWED for step in steps for call in step):
                return  # Nothing in the account is left to gain.

    # Take over another identity.
    for other in access.identities.values() if may_try(_TAKING_OVER) else ():
        if other.account != foothold.account or other is own:
            continue
        get_in = _LOG_IN if _kind(other) == "user" else ("iam:UpdateAssumeRolePolicy",)
        if calls := can(get_in, other.arn) or can_run_code_as(other):
            yield Foothold(foothold.account, other), calls
        if (rewriting := can_rewrite(other)) and (calls := calls or can(("sts:AssumeRole",), other.arn)):
            yield Foothold(foothold.account, other, rewritten=True), rewriting + calls

    # Get into an instance, and use its role.
    for instance, role in access.instance_roles.items() if may_try(_ENTER_INSTANCE) else ():
        if role.startswith(home) and (calls := can(_ENTER_INSTANCE, instance)):
            yield Foothold(foothold.account, access.identities[role]), calls


def _kind(identity: IamIdentity) -> str:
    return "role" if ":role/" in identity.arn else "user"
