"""The engine for `target: aws`, and the guard that comes before any write."""

import os
from collections.abc import Mapping
from typing import Any

from bulkhead.aws_client import Caller, CallError
from bulkhead.deploy import engine_credentials
from bulkhead.deploy.backend import Backend
from bulkhead.deploy.engine import Engine
from bulkhead.deploy.locks import BucketLocks
from bulkhead.deploy.project import Project, engine_executable
from bulkhead.deploy.state import STACKS_FOLDER, StackState
from bulkhead.errors import InputError
from bulkhead.spec import names
from bulkhead.spec.load import LAB_VARIABLE
from bulkhead.spec.model import Lab

_ORGANIZATION = "aws:organizations/organization:Organization"


def check_caller(lab: Lab, caller: Caller, environment: Mapping[str, str]) -> None:
    """Refuse credentials, a region or a backend that are not the lab's own."""
    for variable in ("AWS_REGION", "AWS_DEFAULT_REGION"):
        if environment.get(variable, lab.region) not in ("", lab.region):
            raise InputError(
                f"{variable} is {environment[variable]}, and the lab is in {lab.region}; change or unset it"
            )
    own = f"s3://{Backend(lab).bucket}"
    if (given := environment.get("PULUMI_BACKEND_URL") or own).partition("?")[0].rstrip("/") != own:
        raise InputError(f"PULUMI_BACKEND_URL is {given.partition('?')[0]}, and the lab's state is in {own}; unset it")
    identity, wanted = caller.one("sts get_caller_identity"), lab.organization.management_account
    if identity["Account"] != wanted:
        raise InputError(
            f"you are {identity['Arn']}, and the lab's management account is {wanted}; "
            "choose other credentials, or correct organization.management_account"
        )
    if identity["Arn"].split(":", 5)[5].partition("/")[0] in ("root", "federated-user"):
        raise InputError(
            f"you are {identity['Arn']}, whom AWS lets assume no role, and the stacks work in each account through "
            "one; use an IAM user or a role with AdministratorAccess"
        )
    _check_organization(lab, caller)


def _check_organization(lab: Lab, caller: Caller) -> None:
    answer = caller.one("organizations describe_organization", absent="AWSOrganizationsNotInUseException")
    found, wanted = answer.get("Organization"), lab.organization.id
    if found and found["MasterAccountId"] != lab.organization.management_account:
        raise InputError(
            f"{lab.organization.management_account} is a member of {found['Id']}, and only that organisation's "
            f"management account, {found['MasterAccountId']}, can make accounts; deploy from there with "
            f"`organization.id: {found['Id']}`, or from an account that is in no organisation"
        )
    if wanted:
        _check_existing_organization(wanted, found["Id"] if found else "no organisation", caller)
    elif found and not _made_the_organization(lab, caller):
        raise InputError(
            f"the management account has an organisation already, which the lab {lab.name} did not make; "
            f"to deploy into it, set `organization.id: {found['Id']}`"
        )


def _made_the_organization(lab: Lab, caller: Caller) -> bool:
    """Return whether the lab's state has the organisation, or is creating it. This needs no engine."""
    stack = names.organization_stack(lab.name)
    place: dict[str, Any] = {"Bucket": Backend(lab).bucket, "ExpectedBucketOwner": lab.organization.management_account}
    prefix = f"{STACKS_FOLDER}/{stack}.json"
    try:
        listed = caller.listed("s3 list_objects_v2", "Contents", Prefix=prefix, **place)
    except CallError as error:
        if error.code != "NoSuchBucket":
            raise
        return False
    keys = {entry["Key"] for entry in listed}
    if prefix not in keys:
        return f"{prefix}.gz" in keys  # A user can have the engine compress its state.
    state = StackState.from_backend_file(stack, caller.one("s3 get_object", Key=prefix, **place)["Body"].read())
    recorded = [*state.managed(), *(operation["resource"] for operation in state.pending)]
    return any(resource["type"] == _ORGANIZATION for resource in recorded)


def _check_existing_organization(wanted: str, found: str, caller: Caller) -> None:
    if found != wanted:
        raise InputError(f"the management account is in {found}, and the lab in {wanted}; correct organization.id")
    [root] = caller.listed("organizations list_roots", "Roots")
    if {"Type": "SERVICE_CONTROL_POLICY", "Status": "ENABLED"} not in root["PolicyTypes"]:
        raise InputError(f"{wanted} has SCPs switched off, so no guardrail would hold; enable them on its root")


def check_backend(lab: Lab, caller: Caller) -> None:
    """Refuse a state bucket that is missing, unversioned or unencrypted."""
    if flaw := Backend(lab).flaw(caller):
        raise InputError(f"the state's bucket {Backend(lab).bucket} {flaw}; run `bulkhead backend`")


def check_stacks(lab: Lab, outputs: Mapping[str, object]) -> None:
    """Refuse a lab file that names other accounts than the outputs of the organisation's stack do."""
    accounts = outputs.get("accounts")
    deployed = {**accounts, "id": outputs.get("organization_id")} if isinstance(accounts, dict) else {}
    named = {"management": lab.organization.management_account, "id": lab.organization.id, **lab.existing_accounts}
    for what, wanted in named.items():
        if wanted and deployed.get(what, wanted) != wanted:
            thing = "the organisation" if what == "id" else f"the account of {what}"
            raise InputError(
                f"{thing} is {deployed[what]} in the deployed stacks, and {wanted} in the lab file; correct the file"
            )


def engine(project: Project, lab: Lab, caller: Caller) -> Engine:
    """Return an engine that runs as the caller, with its state in the lab's bucket."""
    backend = Backend(lab)
    own = {"PULUMI_BACKEND_URL": backend.url, "AWS_REGION": lab.region, LAB_VARIABLE: str(project.lab_file)}
    environment = {**engine_credentials.environment(caller.session, os.environ), **project.engine_variables(), **own}
    locks = BucketLocks(caller, backend.bucket, project.work_dir)
    return Engine(project, engine_executable(), environment, locks, backend.secrets_provider)
