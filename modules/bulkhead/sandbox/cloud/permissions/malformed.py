"""Policies that AWS would refuse to store. moto takes them, and one would then lock everybody out."""

from bulkhead.isolation.iam.policies import statements
from bulkhead.sandbox.cloud.call import Call
from bulkhead.sandbox.cloud.refusals import Refusal

# This gives the parameter, the error's code, and whether the policy names principals.
_POLICIES = {
    "ec2:CreateVpcEndpoint": ("PolicyDocument", "InvalidPolicyDocument", True),
    "ec2:ModifyVpcEndpoint": ("PolicyDocument", "InvalidPolicyDocument", True),
    "ecr:PutRegistryPolicy": ("policyText", "InvalidParameterException", True),
    "ecr:SetRepositoryPolicy": ("policyText", "InvalidParameterException", True),
    "iam:CreateRole": ("AssumeRolePolicyDocument", "MalformedPolicyDocument", True),
    "iam:UpdateAssumeRolePolicy": ("PolicyDocument", "MalformedPolicyDocument", True),
    "kms:CreateKey": ("Policy", "MalformedPolicyDocumentException", True),
    "kms:PutKeyPolicy": ("Policy", "MalformedPolicyDocumentException", True),
    "s3:PutBucketPolicy": ("Policy", "MalformedPolicy", True),
    "secretsmanager:PutResourcePolicy": ("ResourcePolicy", "MalformedPolicyDocumentException", True),
    "sts:AssumeRole": ("Policy", "MalformedPolicyDocument", False),
    "sts:GetFederationToken": ("Policy", "MalformedPolicyDocument", False),
}


def check(call: Call) -> None:
    """Refuse a call that would store a policy which cannot be parsed."""
    if call.action == "organizations:CreatePolicy" and call.parameters.get("Type") == "SERVICE_CONTROL_POLICY":
        parameter, code, names_principals = "Content", "MalformedPolicyDocumentException", False
    elif call.action in _POLICIES:
        parameter, code, names_principals = _POLICIES[call.action]
    else:
        return
    if text := call.parameters.get(parameter):
        try:
            statements(text, parameter, names_principals=names_principals)
        except (ValueError, RecursionError) as error:
            raise Refusal(code, str(error)) from None
