"""What AWS's own services will do for a customer, which is less than their principals are allowed.

A policy that names a service lets it act for any customer, unless a condition says otherwise. But some services refuse
to work across accounts, and some write only under a path that has the customer's account in it.
"""

import re

from bulkhead.isolation.iam.policies import Statement
from bulkhead.services.base.resources import Resource

LOAD_BALANCER_LOGS = "logdelivery.elasticloadbalancing.amazonaws.com"

# These put the customer's account after `AWSLogs/`, and refuse a prefix that has that word in it. CloudTrail and Config
# take any prefix, so a path does not hold them.
_HELD_BY_THE_PATH = (LOAD_BALANCER_LOGS, "delivery.logs.amazonaws.com")
LOG_DELIVERY = (*_HELD_BY_THE_PATH, "cloudtrail.amazonaws.com", "config.amazonaws.com")
# A service checks a bucket with these before it delivers, and shows the customer nothing of the answer.
_PREFLIGHT_ACTIONS = ("s3:GetBucketAcl", "s3:GetBucketLocation", "s3:ListBucket")
# These use a key only to encrypt what they send to a topic or a queue, whose own policy is judged.
_ENCRYPT_MESSAGES = ("cloudwatch.amazonaws.com", "events.amazonaws.com", "s3.amazonaws.com", "sns.amazonaws.com")
_ACCOUNT_IN_PATH = re.compile(r"/AWSLogs/(?:aws-account-id=)?(\d{12})/")

# Each service acts as itself on these services' resources only for their own account. For another account it needs a
# role, or the customer's own permission, and both are judged.
_OWN_ACCOUNT_ONLY = {
    "delivery.logs.amazonaws.com": ("logs",),
    "elasticloadbalancing.amazonaws.com": ("lambda",),
    "es.amazonaws.com": ("logs",),
    "events.amazonaws.com": ("logs", "sns", "sqs"),
    "logging.s3.amazonaws.com": ("s3",),
    "route53.amazonaws.com": ("logs",),
    "secretsmanager.amazonaws.com": ("lambda",),
    "sqs.amazonaws.com": ("sqs",),
}


def works_across_accounts(service: str, resource: Resource) -> bool:
    """Return whether a customer can get at this resource of another account through a service."""
    if resource.kind.service == "kms" and service in _ENCRYPT_MESSAGES:
        return False
    return resource.kind.service not in _OWN_ACCOUNT_ONLY.get(service, ())


def is_for_the_customer(service: str, action: str) -> bool:
    """Return whether a customer gains anything when the service takes this action."""
    return service not in LOG_DELIVERY or action not in _PREFLIGHT_ACTIONS


def may_use(service: str, account: str, grant: Statement) -> bool:
    """Return whether a service that works for this account would call on any resource that a statement allows."""
    if service not in _HELD_BY_THE_PATH or grant.not_resource or grant.resources is None:
        return True
    in_objects = (resource for resource in grant.resources if not re.fullmatch(r"arn:aws:s3:::[^/*?]+", resource))
    return any(not (path := _ACCOUNT_IN_PATH.search(resource)) or path[1] == account for resource in in_objects)
