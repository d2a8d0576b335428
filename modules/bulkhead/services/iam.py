"""AWS IAM: roles and users, with their policies."""

from collections.abc import Iterator

from bulkhead.services.base.import_ids import by_listing, repeatable
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import Policy, Resource, ResourceKind, resource_from
from bulkhead.services.base.responses import Item, Responses
from bulkhead.services.base.types import Harmless, Modelled, Service

ROLE = ResourceKind("role", "sts", actions=("sts:AssumeRole", "sts:AssumeRoleWithWebIdentity"))
EVERYTHING = {"Statement": {"Effect": "Allow", "Action": "*", "Resource": "*"}}


def role_item(arn: str, name: str, trust: object) -> Item:
    """Return a role that has no permissions yet, as iam:GetAccountAuthorizationDetails lists it."""
    lists = ("RolePolicyList", "AttachedManagedPolicies", "InstanceProfileList")
    return {"Arn": arn, "RoleName": name, "AssumeRolePolicyDocument": trust} | {key: [] for key in lists}


def _role_key(account: str, name: str) -> str:
    return f"the role {name} of {account}"


def _policy(plan: Plan, resource: PlannedResource) -> None:
    versions = [{"IsDefaultVersion": True, "Document": resource["policy"]}]
    plan.add(resource, "Policies", {"Arn": resource["arn"], "PolicyVersionList": versions})


def _role(plan: Plan, resource: PlannedResource) -> None:
    role = role_item(resource["arn"], resource["name"], resource["assumeRolePolicy"]) | {
        "PermissionsBoundary": {"PermissionsBoundaryArn": resource["permissionsBoundary"]},
        "RolePolicyList": [
            {"PolicyName": policy["name"], "PolicyDocument": policy["policy"]}
            for policy in resource["inlinePolicies"] or ()
        ],
        "AttachedManagedPolicies": [{"PolicyArn": arn} for arn in resource["managedPolicyArns"] or ()],
        "Tags": resource.tags,
    }
    plan.add(resource, "RoleDetailList", role, _role_key(resource.account, resource["name"]))


def _role_policy(plan: Plan, resource: PlannedResource) -> None:
    policy = {"PolicyName": resource["name"], "PolicyDocument": resource["policy"]}
    plan.known(_role_key(resource.account, resource["role"]))["RolePolicyList"].append(policy)


def _role_attachment(plan: Plan, resource: PlannedResource) -> None:
    attached = plan.known(_role_key(resource.account, resource["role"]))["AttachedManagedPolicies"]
    attached.append({"PolicyArn": resource["policyArn"]})


def _instance_profile(plan: Plan, resource: PlannedResource) -> None:
    plan.known(_role_key(resource.account, resource["role"]))["InstanceProfileList"].append({"Arn": resource["arn"]})


def _list_identities(caller: Calls) -> Listed:
    response = caller.pages("iam get_account_authorization_details")
    for policy in response.get("Policies", ()):
        policy["PolicyVersionList"] = [
            version for version in policy["PolicyVersionList"] if version["IsDefaultVersion"]
        ]
    for key in ("RoleDetailList", "UserDetailList", "GroupDetailList", "Policies"):
        yield key, response.get(key, [])


def _parse(responses: Responses) -> Iterator[Resource]:
    for item in responses.items_of("RoleDetailList"):
        trust = Policy(f"the trust policy of {item['Arn']}", item["AssumeRolePolicyDocument"])
        yield resource_from(responses, ROLE, item["Arn"], item["RoleName"], item, [trust], has_own_policy=False)


def _find_issuer(caller: Calls, inputs: Item) -> Iterator[str]:
    listed = caller.listed("iam list_open_id_connect_providers", "OpenIDConnectProviderList")
    return (provider["Arn"] for provider in listed if provider["Arn"].endswith(inputs["url"].removeprefix("https:/")))


SERVICE = Service(
    "IAM",
    {
        "iam.Policy": Modelled(
            _policy,
            arn="iam::{account}:policy{path}{name}",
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
            import_id=by_listing("iam list_roles", "Roles", "RoleName", {"RoleName": "name"}),
        ),
        "iam.RolePolicy": Modelled(_role_policy, import_id=repeatable),
        "iam.RolePolicyAttachment": Modelled(_role_attachment, import_id=repeatable),
        "iam.InstanceProfile": Modelled(
            _instance_profile,
            arn="iam::{account}:instance-profile{path}{name}",
            import_id=by_listing(
                "iam list_instance_profiles", "InstanceProfiles", "InstanceProfileName", {"InstanceProfileName": "name"}
            ),
        ),
        "iam.OpenIdConnectProvider": Harmless(
            "It lets nobody in until a role trusts it, and that trust is judged.",
            arn="iam::{account}:oidc-provider/{host}",
            import_id=_find_issuer,
        ),
    },
    kinds=(ROLE,),
    clients=("iam",),
    worldwide=(_list_identities,),
    keys=("GroupDetailList", "Policies", "RoleDetailList", "UserDetailList"),
    parse=_parse,
)
