"""AWS IAM: roles, users and groups, with their policies and their credentials."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from bulkhead.services.base.facts import Transfer
from bulkhead.services.base.import_ids import by_listing, repeatable
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import CannotReadError, Plan, PlannedResource
from bulkhead.services.base.resources import Policy, Resource, ResourceKind, resource_from
from bulkhead.services.base.responses import Item, Responses
from bulkhead.services.base.types import Harmless, Modelled, Service, Unmodelled

ROLE = ResourceKind(
    "role", "sts", actions=("sts:AssumeRole", "sts:AssumeRoleWithWebIdentity", "sts:AssumeRoleWithSAML")
)
EVERYTHING = {"Statement": {"Effect": "Allow", "Action": "*", "Resource": "*"}}

_ACCESS_KEY, _PASSWORD = "an access key", "a console password"


@dataclass(frozen=True)
class _IdentityKind:
    """Roles, users or groups, with the names of their fields in iam:GetAccountAuthorizationDetails."""

    word: str
    response_key: str
    name_field: str
    inline_field: str

    def key(self, account: str, name: str) -> str:
        """Return the name under which the plan knows an identity. IAM's names are the same in any case."""
        return f"the {self.word} {name.lower()} of {account}"

    def item(self, arn: str, name: str) -> Item:
        return {"Arn": arn, self.name_field: name, self.inline_field: [], "AttachedManagedPolicies": []}


_ROLES = _IdentityKind("role", "RoleDetailList", "RoleName", "RolePolicyList")
_USERS = _IdentityKind("user", "UserDetailList", "UserName", "UserPolicyList")
_GROUPS = _IdentityKind("group", "GroupDetailList", "GroupName", "GroupPolicyList")


def add_administrator_role(plan: Plan, account: str, region: str, name: str, trusted_account: str) -> None:
    """Add the role that Organizations makes in a new account."""
    trust = {"Statement": {"Effect": "Allow", "Principal": {"AWS": trusted_account}, "Action": "sts:AssumeRole"}}
    role: Item = _ROLES.item(f"arn:aws:iam::{account}:role/{name}", name) | {"AssumeRolePolicyDocument": trust}
    role["RolePolicyList"].append({"PolicyName": "AdministratorAccess", "PolicyDocument": EVERYTHING})
    plan.items[account, region, _ROLES.response_key].append(plan.remember(role, _ROLES.key(account, name)))


def _or_unread(resource: PlannedResource, key: str, unread: Any = None) -> Any:
    """Return an input, or `unread` if it is not known.

    An identity's policy lets nobody into its account, so one that is unread is a finding only where a call needs it.
    """
    try:
        return resource[key]
    except CannotReadError:
        return unread


def _add_identity(kind: _IdentityKind, plan: Plan, resource: PlannedResource, more: Item) -> Item:
    if plan.find(key := kind.key(resource.account, resource["name"])):
        raise CannotReadError(f"the plan has another {kind.word} of the same name in the same account")
    if boundary := _or_unread(resource, "permissionsBoundary", "a boundary that is not known yet"):
        more = more | {"PermissionsBoundary": {"PermissionsBoundaryArn": boundary}}
    item = kind.item(resource["arn"], resource["name"]) | more | {"Tags": resource.tags}
    return plan.add(resource, kind.response_key, item, key)


def _identity(kind: _IdentityKind, plan: Plan, resource: PlannedResource, name: str) -> Item:
    """Return an identity by its name. One that the plan does not make may have any other policy too."""
    if found := plan.find(key := kind.key(resource.account, name)):
        return found
    item: Item = kind.item(f"arn:aws:iam::{resource.account}:{kind.word}/{name}", name) | {"IsOutsideThePlan": True}
    item[kind.inline_field].append({"PolicyName": "outside the plan", "PolicyDocument": None})
    return plan.add(resource, kind.response_key, item, key)


def _attach(identity: Item, arn: str) -> None:
    identity["AttachedManagedPolicies"].append({"PolicyArn": arn})


def _policy(plan: Plan, resource: PlannedResource) -> None:
    if not resource.existing:
        versions = [{"IsDefaultVersion": True, "Document": _or_unread(resource, "policy")}]
        plan.add(resource, "Policies", {"Arn": resource["arn"], "PolicyVersionList": versions})


def _role(plan: Plan, resource: PlannedResource) -> None:
    if resource.existing:
        return
    inline = [
        {"PolicyName": policy.get("name"), "PolicyDocument": policy.get("policy")}
        for policy in _or_unread(resource, "inlinePolicies", [{"name": "that is not known yet"}]) or ()
        if policy and any(policy.values())  # An empty block says that the role has no inline policy.
    ]
    own = {"AssumeRolePolicyDocument": resource["assumeRolePolicy"], "RolePolicyList": inline}
    role = _add_identity(_ROLES, plan, resource, own)
    for arn in _or_unread(resource, "managedPolicyArns", ["a policy that is not known yet"]) or ():
        _attach(role, arn)


def _user_or_group(kind: _IdentityKind, plan: Plan, resource: PlannedResource) -> None:
    if not resource.existing:
        _add_identity(kind, plan, resource, {})


def _inline_policy(kind: _IdentityKind, plan: Plan, resource: PlannedResource) -> None:
    policy = {"PolicyName": resource["name"], "PolicyDocument": _or_unread(resource, "policy")}
    _identity(kind, plan, resource, resource[kind.word])[kind.inline_field].append(policy)


def _attachment(kind: _IdentityKind, plan: Plan, resource: PlannedResource) -> None:
    arn = _or_unread(resource, "policyArn", "a policy that is not known yet")
    _attach(_identity(kind, plan, resource, resource[kind.word]), arn)


def _attachment_to_many(plan: Plan, resource: PlannedResource) -> None:
    holders = ((_ROLES, resource["roles"]), (_USERS, resource["users"]), (_GROUPS, resource["groups"]))
    arn = resource["policyArn"]
    for kind, names in holders:
        for name in names or ():
            _attach(_identity(kind, plan, resource, name), arn)


def _exclusive_attachments(kind: _IdentityKind, name_input: str, plan: Plan, resource: PlannedResource) -> None:
    """Attach the listed policies. The provider also detaches every other, which another resource may attach again."""
    wanted, identity = resource["policyArns"] or (), _identity(kind, plan, resource, resource[name_input])
    attached = {attachment["PolicyArn"] for attachment in identity["AttachedManagedPolicies"]}
    for arn in wanted:
        if arn not in attached:
            _attach(identity, arn)
    _refuse_conflict(attached - set(wanted))


def _exclusive_inline_policies(kind: _IdentityKind, name_input: str, plan: Plan, resource: PlannedResource) -> None:
    identity = _identity(kind, plan, resource, resource[name_input])
    names = {policy["PolicyName"] for policy in identity[kind.inline_field]} - {"outside the plan"}
    _refuse_conflict(names - set(resource["policyNames"] or ()))


def _refuse_conflict(removed: set[str]) -> None:
    if removed:
        raise CannotReadError(f"it removes the policy {min(removed)}, which another resource adds, so either may win")


def _instance_profile(plan: Plan, resource: PlannedResource) -> None:
    if name := resource["role"]:
        _identity(_ROLES, plan, resource, name).setdefault("InstanceProfileList", []).append({"Arn": resource["arn"]})


def _members_of_group(plan: Plan, resource: PlannedResource) -> None:
    for name in resource["users"] or ():
        _identity(_USERS, plan, resource, name).setdefault("GroupList", []).append(resource["group"])


def _groups_of_user(plan: Plan, resource: PlannedResource) -> None:
    _identity(_USERS, plan, resource, resource["user"]).setdefault("GroupList", []).extend(resource["groups"] or ())


def _password(plan: Plan, resource: PlannedResource) -> None:
    _identity(_USERS, plan, resource, resource["user"]).setdefault("Credentials", []).append(_PASSWORD)


def _access_key(plan: Plan, resource: PlannedResource) -> None:
    """Add an active key, and state that it goes to each other account in which a resource is made from it."""
    if resource["status"] == "Inactive":
        return
    _identity(_USERS, plan, resource, resource["user"]).setdefault("Credentials", []).append(_ACCESS_KEY)
    for taker in _made_from_access_keys(plan).get(resource.urn, ()):
        if taker.account not in ("", resource.account):
            place = f"{taker.type} {taker.name}"
            plan.state(resource, Transfer(f"user {resource['user']}", "access key", place, taker.account))


def _made_from_access_keys(plan: Plan) -> Item:
    """Return the resources that have an input from an access key, by the key's URN. The plan is searched once."""
    if (found := plan.find("what is made from access keys")) is None:
        found = plan.remember(defaultdict(list), "what is made from access keys")
        keys = {key.urn for key in plan.by_type["iam.AccessKey"]}
        for resource in (resource for resources in plan.by_type.values() for resource in resources):
            for urn in keys.intersection(urn for urns in resource.depends_on.values() for urn in urns):
                found[urn].append(resource)
    return found


def _list_identities(caller: Calls) -> Listed:
    response = caller.pages("iam get_account_authorization_details")
    for policy in response.get("Policies", ()):
        policy["PolicyVersionList"] = [
            version for version in policy["PolicyVersionList"] if version["IsDefaultVersion"]
        ]
    for user in response.get("UserDetailList", ()):
        user["Credentials"] = list(_list_credentials(caller, user["UserName"]))
    for key in ("RoleDetailList", "UserDetailList", "GroupDetailList", "Policies"):
        yield key, response.get(key, [])


def _list_credentials(caller: Calls, user: str) -> Iterator[str]:
    keys = caller.listed("iam list_access_keys", "AccessKeyMetadata", UserName=user)
    yield from (_ACCESS_KEY for key in keys if key["Status"] == "Active")
    if caller.one("iam get_login_profile", absent="NoSuchEntity", UserName=user):
        yield _PASSWORD


def _parse(responses: Responses) -> Iterator[Resource]:
    for item in responses.items_of("RoleDetailList"):
        if not item.get("IsOutsideThePlan"):
            trust = Policy(f"the trust policy of {item['Arn']}", item["AssumeRolePolicyDocument"])
            yield resource_from(responses, ROLE, item["Arn"], item["RoleName"], item, [trust], has_own_policy=False)


def _find_issuer(caller: Calls, inputs: Item) -> Iterator[str]:
    listed = caller.listed("iam list_open_id_connect_providers", "OpenIDConnectProviderList")
    return (provider["Arn"] for provider in listed if provider["Arn"].endswith(inputs["url"].removeprefix("https:/")))


def _linked_role_outputs(made: Item) -> Item:
    name = f"AWSServiceRoleFor{made['digest']}"
    return {
        "name": name,
        "arn": f"arn:aws:iam::{made['account']}:role/aws-service-role/{made['awsServiceName']}/{name}",
    }


_TRUSTED_BY_ROLES = "It lets nobody in until a role trusts it, and that trust is judged."
_SIGNS_IN = Unmodelled("let whoever holds this credential act as its user, from anywhere")

# A policy may be given as an object, whose fields `despite` names, because the evaluator reads it whole.
SERVICE = Service(
    "IAM",
    {
        "iam.Policy": Modelled(
            _policy,
            id="{arn}",
            arn="iam::{account}:policy{path}{name}",
            despite=("policy", "delayAfterPolicyCreationInMs"),
            import_id=lambda caller, inputs: [
                policy["Arn"]
                for policy in caller.listed("iam list_policies", "Policies", Scope="Local")
                if policy["PolicyName"] == inputs["name"]
            ],
        ),
        "iam.Role": Modelled(
            _role,
            id="{name}",
            arn="iam::{account}:role{path}{name}",
            despite=("assumeRolePolicy", "forceDetachPolicies"),
            import_id=by_listing("iam list_roles", "Roles", "RoleName", {"RoleName": "name"}),
        ),
        "iam.User": Modelled(partial(_user_or_group, _USERS), id="{name}", arn="iam::{account}:user{path}{name}"),
        "iam.Group": Modelled(partial(_user_or_group, _GROUPS), id="{name}", arn="iam::{account}:group{path}{name}"),
        "iam.RolePolicy": Modelled(partial(_inline_policy, _ROLES), despite=("policy",), import_id=repeatable),
        "iam.UserPolicy": Modelled(partial(_inline_policy, _USERS), despite=("policy",)),
        "iam.GroupPolicy": Modelled(partial(_inline_policy, _GROUPS), despite=("policy",)),
        "iam.RolePolicyAttachment": Modelled(partial(_attachment, _ROLES), import_id=repeatable),
        "iam.UserPolicyAttachment": Modelled(partial(_attachment, _USERS)),
        "iam.GroupPolicyAttachment": Modelled(partial(_attachment, _GROUPS)),
        "iam.PolicyAttachment": Modelled(_attachment_to_many),
        "iam.RolePolicyAttachmentsExclusive": Modelled(partial(_exclusive_attachments, _ROLES, "roleName")),
        "iam.UserPolicyAttachmentsExclusive": Modelled(partial(_exclusive_attachments, _USERS, "userName")),
        "iam.GroupPolicyAttachmentsExclusive": Modelled(partial(_exclusive_attachments, _GROUPS, "groupName")),
        "iam.RolePoliciesExclusive": Modelled(partial(_exclusive_inline_policies, _ROLES, "roleName")),
        "iam.UserPoliciesExclusive": Modelled(partial(_exclusive_inline_policies, _USERS, "userName")),
        "iam.GroupPoliciesExclusive": Modelled(partial(_exclusive_inline_policies, _GROUPS, "groupName")),
        "iam.GroupMembership": Modelled(_members_of_group),
        "iam.UserGroupMembership": Modelled(_groups_of_user),
        "iam.InstanceProfile": Modelled(
            _instance_profile,
            id="{name}",
            arn="iam::{account}:instance-profile{path}{name}",
            import_id=by_listing(
                "iam list_instance_profiles", "InstanceProfiles", "InstanceProfileName", {"InstanceProfileName": "name"}
            ),
        ),
        "iam.AccessKey": Modelled(
            _access_key, outputs=lambda made: dict.fromkeys(("secret", "sesSmtpPasswordV4"), made["digest"])
        ),
        "iam.UserLoginProfile": Modelled(_password),
        "iam.ServiceSpecificCredential": _SIGNS_IN,
        "iam.SigningCertificate": _SIGNS_IN,
        "iam.SshKey": _SIGNS_IN,
        "iam.OpenIdConnectProvider": Harmless(
            _TRUSTED_BY_ROLES, id="{arn}", arn="iam::{account}:oidc-provider/{host}", import_id=_find_issuer
        ),
        "iam.SamlProvider": Harmless(_TRUSTED_BY_ROLES, id="{arn}", arn="iam::{account}:saml-provider/{name}"),
        "iam.ServiceLinkedRole": Harmless(
            "Only its service can assume it, and only for this account.", outputs=_linked_role_outputs
        ),
        "iam.AccountAlias": Harmless("It only names the account's sign-in page.", despite=("accountAlias",)),
        "iam.AccountPasswordPolicy": Harmless("It only says what passwords must look like."),
        "iam.OrganizationsFeatures": Harmless("It gives powers only to the management account, which is trusted."),
        "iam.OutboundWebIdentityFederation": Harmless("It lets the account's own principals prove who they are."),
        "iam.SecurityTokenServicePreferences": Harmless("It only chooses the format of session tokens."),
        "iam.ServerCertificate": Harmless(
            "A certificate proves a name, and lets nobody in.", arn="iam::{account}:server-certificate{path}{name}"
        ),
        "iam.VirtualMfaDevice": Harmless("A second factor lets nobody in by itself."),
        "rolesanywhere.TrustAnchor": Harmless(
            "Only the account's own private CA can issue the certificates that it accepts, and its policy is judged.",
            arn="rolesanywhere:{region}:{account}:trust-anchor/{id}",
            unless=("source.sourceData.x509CertificateData",),
        ),
        "rolesanywhere.Profile": Harmless(
            "Its policies only narrow the sessions of those whom a trust anchor lets in.",
            arn="rolesanywhere:{region}:{account}:profile/{id}",
            despite=("managedPolicyArns", "sessionPolicy"),
        ),
    },
    after=("Organizations",),
    kinds=(ROLE,),
    clients=("iam",),
    worldwide=(_list_identities,),
    keys=("GroupDetailList", "Policies", "RoleDetailList", "UserDetailList"),
    parse=_parse,
)
