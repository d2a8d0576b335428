"""A small organisation, built by hand in an empty sandbox, for tests of what it refuses and records."""

import itertools
import json
from functools import cache

from botocore.exceptions import ClientError

from bulkhead.sandbox import control, shell
from bulkhead.sandbox.credentials import MANAGEMENT_ACCOUNT_ID
from support.changes import allow, document
from support.commands import client, client_with

EVERYTHING = allow("*")


def outcome(call, **arguments):
    """The error's code, or `ok`."""
    try:
        call(**arguments)
    except ClientError as error:
        return error.response["Error"]["Code"]
    return "ok"


def refusal(call, **arguments):
    try:
        call(**arguments)
    except ClientError as error:
        return error.response["Error"]["Message"]
    raise AssertionError("the call was not refused")


class Organization:
    """A management account, and the member accounts `red` and `blue`."""

    def __init__(self, sandbox):
        self.sandbox, self.record, self._numbers = sandbox, sandbox.start(), itertools.count()
        self.endpoint, self.management = shell.endpoint(self.record), MANAGEMENT_ACCOUNT_ID
        self.admin = cache(lambda account, service: client(self.endpoint, account, service))
        organizations = self.admin(self.management, "organizations")
        self.id = organizations.create_organization(FeatureSet="ALL")["Organization"]["Id"]
        root = organizations.list_roots()["Roots"][0]["Id"]
        organizations.enable_policy_type(RootId=root, PolicyType="SERVICE_CONTROL_POLICY")
        made = (organizations.create_account(Email=f"{name}@example.org", AccountName=name) for name in ("red", "blue"))
        self.red, self.blue = (response["CreateAccountStatus"]["AccountId"] for response in made)

    def name(self):
        return f"thing-{next(self._numbers)}"

    def role(self, account, *statements, trust=None, **more):
        return Role(self, account, statements, trust or allow("sts:AssumeRole", None, {"AWS": account}), more)

    def policy(self, account, *statements):
        made = self.admin(account, "iam").create_policy(PolicyName=self.name(), PolicyDocument=document(*statements))
        return made["Policy"]["Arn"]

    def bucket(self, account, make=lambda arn: ()):
        """With one object, `file`. `make` gives its policy's statements."""
        s3, name = self.admin(account, "s3"), self.name()
        s3.create_bucket(Bucket=name)
        s3.put_object(Bucket=name, Key="file", Body=b"content")
        if statements := make(f"arn:aws:s3:::{name}"):
            s3.put_bucket_policy(Bucket=name, Policy=document(*statements))
        return name

    def key(self, account, *statements):
        policy = document(allow("kms:*", who={"AWS": account}), *statements)
        return self.admin(account, "kms").create_key(Policy=policy)["KeyMetadata"]["Arn"]

    def holding(self, credentials, service):
        keys = [credentials.get(field) for field in ("AccessKeyId", "SecretAccessKey", "SessionToken")]
        return client_with(self.endpoint, keys, service)

    def from_a_host(self, aws, **origin):
        """Have a client's calls arrive as those that the sandbox forwards from a host do."""
        header = json.dumps({"token": self.record.token, "address": "10.0.0.5", "vpc": None, "endpoint": None} | origin)
        aws.meta.events.register(
            "before-send", lambda request, **_: request.headers.update({control.ORIGIN_HEADER: header})
        )
        return aws


class Role:
    def __init__(self, organization, account, statements, trust, more):
        self._organization, self._iam, self.name = organization, organization.admin(account, "iam"), organization.name()
        self.arn = self._iam.create_role(RoleName=self.name, AssumeRolePolicyDocument=document(trust), **more)["Role"][
            "Arn"
        ]
        keys = control.role_credentials(organization.record, account, self.name)
        self.credentials = keys | {"SessionToken": keys["Token"]}
        if statements:
            self.permit(*statements)

    def permit(self, *statements):
        """Replace the role's inline policy with these statements."""
        self._iam.put_role_policy(RoleName=self.name, PolicyName="own", PolicyDocument=document(*statements))

    def aws(self, service):
        return self._organization.holding(self.credentials, service)
