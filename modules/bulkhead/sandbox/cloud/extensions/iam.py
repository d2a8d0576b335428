"""IAM: AWS's managed policies, and a user's permissions boundary."""

import functools
import json
from typing import Any

from moto.core.responses import EmptyResult
from moto.iam import models
from moto.iam.aws_managed_policies import aws_managed_policies_data
from moto.iam.responses import IamResponse
from moto.organizations.models import FakeAccount

from bulkhead.sandbox.cloud.patching import Method, around, missing
from bulkhead.spec.names import BOOTSTRAP_ROLE

models.User.permissions_boundary_arn = None
models.User.permissions_boundary = models.Role.permissions_boundary


@around(IamResponse)
def create_user(original: Method, call: Any) -> Any:
    answer = original(call)
    _bound_user(call)
    return answer


@missing(IamResponse)
def put_user_permissions_boundary(call: Any) -> Any:
    return _bound_user(call)


@missing(IamResponse)
def delete_user_permissions_boundary(call: Any) -> Any:
    return _bound_user(call)


def _bound_user(call: Any) -> Any:
    call.backend.get_user(call._get_param("UserName")).permissions_boundary_arn = call._get_param("PermissionsBoundary")
    return EmptyResult()


@around(FakeAccount, "__init__")
def _with_an_administrator(original: Method, account: Any, *args: Any, **kwargs: Any) -> None:
    original(account, *args, **kwargs)
    role = kwargs.get("RoleName", BOOTSTRAP_ROLE)
    models.iam_backends[account.id]["global"].attach_role_policy("arn:aws:iam::aws:policy/AdministratorAccess", role)


@functools.cache
def _aws_policy(name: str) -> Any:
    """Parse only one policy of moto's megabytes. Each starts on a line of its own, indented by one space."""
    _, found, rest = aws_managed_policies_data.partition(f"\n {json.dumps(name)}:")
    return json.JSONDecoder().raw_decode(rest)[0] if found else None


def _loading_aws_policy(original: Method, backend: Any, policy_arn: str, *args: Any, **kwargs: Any) -> Any:
    """Add an AWS-managed policy to an account when it is first named. All of them would cost a second and 39 MB."""
    name = policy_arn.rpartition("/")[2]
    if policy_arn.startswith("arn:aws:iam::aws:") and policy_arn not in backend.managed_policies and _aws_policy(name):
        policy = models.AWSManagedPolicy.from_data(name, backend.account_id, backend.region_name, _aws_policy(name))
        if backend.managed_policies.setdefault(policy.arn, policy) is policy:
            backend.aws_managed_policies.append(policy)
    return original(backend, policy_arn, *args, **kwargs)


for _call in ("attach_group_policy", "attach_role_policy", "attach_user_policy", "get_policy", "get_policy_version"):
    around(models.IAMBackend, _call)(_loading_aws_policy)
