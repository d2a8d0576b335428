"""Short ways to write IAM policies, and the parties that they name."""

import pulumi

ORGANIZATION = "o-a1b2c3d4e5"
ORGANIZATION_ARN = f"arn:aws:organizations::999999999999:organization/{ORGANIZATION}"
IN_ORGANIZATION = {"StringEquals": {"aws:PrincipalOrgID": ORGANIZATION}}
VENDOR = "444455556666"
"""This account is outside the organisation."""


def policy(*statements):
    return pulumi.Output.json_dumps({"Version": "2012-10-17", "Statement": list(statements)})


def allow(principal, action, resource=None, condition=None):
    parts = {"Principal": principal, "Action": action, "Resource": resource, "Condition": condition}
    return {"Effect": "Allow", **{key: part for key, part in parts.items() if part is not None}}


def service(name):
    return {"Service": f"{name}.amazonaws.com"}


def objects(bucket):
    return pulumi.Output.concat(bucket.arn, "/*")
