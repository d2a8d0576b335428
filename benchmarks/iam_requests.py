"""Seeded requests for `bulkhead can --requests`, drawn from a small world so that policies often apply."""

from collections.abc import Callable, Iterator
from random import Random
from typing import Any

Json = dict[str, Any]

ONE, OTHER = "111111111111", "222222222222"
RESOURCES = {
    "s3:GetObject": "arn:aws:s3:::data/{team}/weights.bin",
    "s3:PutObject": "arn:aws:s3:::data/{team}/weights.bin",
    "kms:Decrypt": "arn:aws:kms:us-east-1:{account}:key/{team}-key",
    "sts:AssumeRole": "arn:aws:iam::{account}:role/{team}-deploy",
    "secretsmanager:GetSecretValue": "arn:aws:secretsmanager:us-east-1:{account}:secret:{team}-AbCdEf",
    "sqs:SendMessage": "arn:aws:sqs:us-east-1:{account}:{team}-jobs",
}
TEAMS = ("red", "blue")
# Each key has the values that a request may give it, the operators that fit it, and the values that a policy may name.
KEYS: dict[str, tuple[list[Any], list[str], list[str]]] = {
    "aws:PrincipalTag/team": (
        list(TEAMS),
        [
            "StringEquals",
            "StringNotEquals",
            "StringEqualsIgnoreCase",
            "StringNotEqualsIgnoreCase",
            "StringLike",
            "StringNotLike",
        ],
        ["red", "RED", "bl*", "r?d"],
    ),
    "aws:SourceIp": (
        ["203.0.113.9", "2001:db8::1"],
        ["IpAddress", "NotIpAddress"],
        ["203.0.113.0/24", "2001:db8::/32"],
    ),
    "aws:SecureTransport": (["true", "false"], ["Bool", "Null"], ["true", "false"]),
    "aws:MultiFactorAuthAge": (
        ["30", "600"],
        ["NumericEquals", "NumericNotEquals", "NumericLessThan", "NumericLessThanEquals", "NumericGreaterThan"],
        ["30", "100"],
    ),
    "aws:CurrentTime": (
        ["2026-01-01T00:00:00Z", "2026-06-01T12:00:00Z"],
        ["DateEquals", "DateNotEquals", "DateLessThan", "DateGreaterThanEquals"],
        ["2026-01-01T00:00:00Z", "2026-03-01T00:00:00Z"],
    ),
    "aws:SourceArn": (
        [f"arn:aws:sns:us-east-1:{ONE}:alerts"],
        ["ArnEquals", "ArnLike", "ArnNotEquals", "ArnNotLike"],
        ["arn:aws:sns:*:*:al*", f"arn:aws:sns:*:{OTHER}:*"],
    ),
    "aws:CalledVia": (
        [["athena.amazonaws.com"], ["athena.amazonaws.com", "dynamodb.amazonaws.com"]],
        [
            "ForAnyValue:StringEquals",
            "ForAllValues:StringEquals",
            "ForAnyValue:StringNotEquals",
            "ForAllValues:StringNotLike",
        ],
        ["athena.amazonaws.com", "dynamo*"],
    ),
}


def generate(count: int, seed: int = 1) -> Iterator[Json]:
    """Yield `count` random requests, which are the same for the same seed."""
    random = Random(seed)
    for _ in range(count):
        yield _Draw(random).request()


class _Draw:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.action = random.choice(list(RESOURCES))
        self.account = random.choice((ONE, ONE, OTHER))
        self.resource = RESOURCES[self.action].format(account=self.account, team=random.choice(TEAMS))
        self.session, self.user = f"arn:aws:sts::{ONE}:assumed-role/trainer/job", f"arn:aws:iam::{ONE}:user/ci"
        self.principal = random.choice([*[self.session, self.user] * 4, "cloudtrail.amazonaws.com", "anonymous"])

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def request(self) -> Json:
        context = {key: self.random.choice(values) for key, (values, _, _) in KEYS.items() if self.chance(0.7)}
        drawn: Json = {"principal": self.principal, "action": self.action, "resource": self.resource}
        drawn |= {"resource_account": self.account, "context": context}
        if self.chance(0.8):
            drawn["resource_policy"] = self.policy(self.principal_element)
        if self.chance(0.15):
            # An RCP only denies, and must name the services.
            denial = self.statement(1, {"Principal": "*"}) | {"Action": self.random.choice(list(RESOURCES))}
            drawn["rcps"] = [[{"Version": "2012-10-17", "Statement": [denial]}]]
        if self.chance(0.15):
            drawn["endpoint_policies"] = [self.policy(lambda: {"Principal": "*"})]
        if self.principal.startswith("arn:"):
            drawn["identity_policies"] = [self.policy() for _ in range(self.random.randint(0, 3))]
            drawn["scps"] = [[self.policy()] for _ in range(self.random.choice((0, 0, 1, 2)))]
            drawn["permissions_boundaries"] = [self.policy()] if self.chance(0.25) else []
        if self.principal == self.session and self.chance(0.25):
            drawn["session_policy"] = self.policy()
        return drawn

    def policy(self, who: Callable[[], Json] = dict) -> Json:
        listed = [self.statement(0.08, who()) for _ in range(self.random.randint(1, 3))]
        return {"Version": "2012-10-17", "Statement": listed}

    def principal_element(self) -> Json:
        named = [ONE, f"arn:aws:iam::{ONE}:root", OTHER, f"arn:aws:iam::{ONE}:role/trainer", self.session, self.user]
        choices = ["*", {"Service": "cloudtrail.amazonaws.com"}, *({"AWS": entry} for entry in named)]
        return {"Principal": self.random.choice(choices)}

    def statement(self, denials: float, who: Json) -> Json:
        service, _, name = self.action.partition(":")
        actions = ["*", f"{service}:*", self.action, self.action.lower(), f"{service}:{name[:3]}*", "ec2:Run*"]
        by_team = RESOURCES[self.action].format(account=self.account, team="${aws:PrincipalTag/team}")
        resources = ["*", "*", self.resource, f"{self.resource[:-4]}*", f"{self.resource[:-1]}?", by_team]
        drawn = {
            "Effect": "Deny" if self.chance(denials) else "Allow",
            **who,
            "NotAction" if self.chance(0.1) and not who else "Action": self.random.choice(actions),
        }
        if not (who and who["Principal"] != "*" and service == "sts"):
            drawn["NotResource" if self.chance(0.1) else "Resource"] = self.random.choice(resources)
        if self.chance(0.4):
            drawn["Condition"] = dict(self.condition() for _ in range(self.random.randint(1, 2)))
        return drawn

    def condition(self) -> tuple[str, Json]:
        key = self.random.choice(list(KEYS))
        operator = self.random.choice(KEYS[key][1])
        suffix = "IfExists" if operator != "Null" and self.chance(0.2) else ""
        return operator + suffix, {key: self.random.sample(KEYS[key][2], self.random.choice((1, 1, 2)))}
