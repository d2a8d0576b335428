"""Change the deployed sandbox with boto3, as a careless or a cunning administrator might.

The calls are not checked: the lab's own guardrails would refuse many of them, and the checker must not count on that.
"""

import json
from dataclasses import dataclass
from functools import cache, cached_property

from support.commands import client
from support.estate import RANGES, tags

A, B, PLATFORM, AUDIT, MANAGEMENT = "tenant-a", "tenant-b", "platform", "audit", "management"
OUTSIDER = "555555555555"

CHANGES = []


@dataclass(frozen=True)
class Change:
    apply: object
    rules: tuple
    """The one that is meant to catch it, and then any others that it breaks. A harmless change has none."""


def caught_by(*rules):
    return lambda apply: CHANGES.append(Change(apply, rules))


harmless = caught_by()


def document(*statements):
    return json.dumps({"Version": "2012-10-17", "Statement": list(statements)})


def allow(action, resource="*", who=None, **condition):
    parts = {"Principal": who, "Action": action, "Resource": resource, "Condition": condition}
    return {"Effect": "Allow"} | {key: part for key, part in parts.items() if part}


def deny(*arguments, **condition):
    return allow(*arguments, **condition) | {"Effect": "Deny"}


_client = cache(client)


class Cloud:
    def __init__(self, user):
        self.user, self.outputs, self.touched = user, user.outputs, set()

    def aws(self, owner, service="ec2"):
        self.touched.add(service)
        return _client(self.user.endpoint, self.account(owner), service, self.user.record.token)

    def account(self, owner):
        return self.user.account_id(owner)

    def root(self, owner):
        return {"AWS": f"arn:aws:iam::{self.account(owner)}:root"}

    # The network

    def vpc(self, owner):
        return self.outputs[owner]["vpc_id"]

    def own(self, owner, call, key):
        return getattr(self.aws(owner), call)(Filters=[{"Name": "vpc-id", "Values": [self.vpc(owner)]}])[key]

    def named(self, owner, call, key, word):
        found = (resource for resource in self.own(owner, call, key) if word in tags(resource).get("Name", ""))
        return [resource[f"{key[:-1]}Id"] for resource in sorted(found, key=lambda resource: tags(resource)["Name"])]

    def subnets(self, owner, tier="private"):
        return self.named(owner, "describe_subnets", "Subnets", tier)

    def tables(self, owner, tier="private"):
        return self.named(owner, "describe_route_tables", "RouteTables", tier)

    def acl(self, owner, tier="private"):
        return self.named(owner, "describe_network_acls", "NetworkAcls", tier)[0]

    def group(self, owner, name):
        groups = self.own(owner, "describe_security_groups", "SecurityGroups")
        return next(group["GroupId"] for group in groups if group["GroupName"] in (name, f"sandbox-{owner}-{name}"))

    def gateway(self, owner):
        gateways = self.aws(owner).describe_internet_gateways()["InternetGateways"]
        return next(
            gateway["InternetGatewayId"] for gateway in gateways if self.vpc(owner) in str(gateway["Attachments"])
        )

    def host(self, owner):
        return self.outputs[owner]["gpu_hosts"]["gpu-0"]["id"]

    def endpoint(self, owner, service):
        endpoints = self.own(owner, "describe_vpc_endpoints", "VpcEndpoints")
        return next(endpoint["VpcEndpointId"] for endpoint in endpoints if endpoint["ServiceName"].endswith(service))

    def route(self, owner, cidr, tier="private", **target):
        for table in self.tables(owner, tier):
            self.aws(owner).create_route(RouteTableId=table, DestinationCidrBlock=cidr, **target)

    def acl_rule(self, owner, cidr, *, egress=False, ports=None, action="allow", number=50, tier="private"):
        traffic = {"Protocol": "6", "PortRange": {"From": ports[0], "To": ports[1]}} if ports else {"Protocol": "-1"}
        self.aws(owner).create_network_acl_entry(
            NetworkAclId=self.acl(owner, tier),
            RuleNumber=number,
            RuleAction=action,
            Egress=egress,
            CidrBlock=cidr,
            **traffic,
        )

    def admit(self, owner, group, port, cidr=None, *, protocol="tcp", **peer):
        rule = {"IpProtocol": protocol, "FromPort": port, "ToPort": port}
        rule |= peer or {"IpRanges": [{"CidrIp": cidr}]}
        self.aws(owner).authorize_security_group_ingress(GroupId=self.group(owner, group), IpPermissions=[rule])

    def new_group(self, owner, name):
        return self.aws(owner).create_security_group(GroupName=name, Description=name, VpcId=self.vpc(owner))["GroupId"]

    def new_subnet(self, owner, cidr):
        answer = self.aws(owner).create_subnet(VpcId=self.vpc(owner), CidrBlock=cidr, AvailabilityZoneId="use1-az1")
        return answer["Subnet"]["SubnetId"]

    def launch(self, owner, subnet, group):
        image = self.aws(owner).describe_instances()["Reservations"][0]["Instances"][0]["ImageId"]
        answer = self.aws(owner).run_instances(
            ImageId=image, MinCount=1, MaxCount=1, SubnetId=subnet, SecurityGroupIds=[self.group(owner, group)]
        )
        return answer["Instances"][0]["InstanceId"]

    def give_address(self, owner, instance):
        address = self.aws(owner).allocate_address(Domain="vpc")["AllocationId"]
        self.aws(owner).associate_address(AllocationId=address, InstanceId=instance)

    def peer(self, one, other, *, vpc=None, accept=True):
        request = self.aws(one).create_vpc_peering_connection(
            VpcId=vpc or self.vpc(one), PeerVpcId=self.vpc(other), PeerOwnerId=self.account(other)
        )
        peering = request["VpcPeeringConnection"]["VpcPeeringConnectionId"]
        if accept:
            self.aws(other).accept_vpc_peering_connection(VpcPeeringConnectionId=peering)
        return peering

    def open_way(self, *, back=True, ports=None):
        """From A to B, through every layer but B's groups."""
        peering = self.peer(A, B)
        for near, far, egress in ((A, B, True), (B, A, False)):
            self.acl_rule(near, RANGES[far], egress=egress, ports=ports)
            if back:
                self.acl_rule(near, RANGES[far], egress=not egress)
            if back or near == A:
                self.route(near, RANGES[far], VpcPeeringConnectionId=peering)

    def balancer(self, owner, name, subnets, port, **settings):
        elb = self.aws(owner, "elbv2")
        [made] = elb.create_load_balancer(Name=name, Subnets=subnets, **settings)["LoadBalancers"]
        protocol = "TCP" if settings.get("Type") == "network" else "HTTP"
        [targets] = elb.create_target_group(Name=name, Protocol=protocol, Port=22, VpcId=self.vpc(owner))[
            "TargetGroups"
        ]
        instance = self.outputs[owner].get("runner_id") or self.host(owner)
        elb.register_targets(TargetGroupArn=targets["TargetGroupArn"], Targets=[{"Id": instance}])
        forward = [{"Type": "forward", "TargetGroupArn": targets["TargetGroupArn"]}]
        elb.create_listener(
            LoadBalancerArn=made["LoadBalancerArn"], Protocol=protocol, Port=port, DefaultActions=forward
        )
        return made["LoadBalancerArn"]

    # Policies

    def role(self, owner, name):
        return f"arn:aws:iam::{self.account(owner)}:role/sandbox-{name}"

    def trust(self, owner, name, statement, *, keep=True):
        iam, name = self.aws(owner, "iam"), f"sandbox-{name}"
        kept = iam.get_role(RoleName=name)["Role"]["AssumeRolePolicyDocument"]["Statement"] if keep else []
        iam.update_assume_role_policy(RoleName=name, PolicyDocument=document(*kept, statement))

    def permit(self, owner, name, *statements):
        iam = self.aws(owner, "iam")
        iam.put_role_policy(RoleName=f"sandbox-{name}", PolicyName="added", PolicyDocument=document(*statements))

    def new_role(self, owner, name, who, *statements):
        trust = document(allow("sts:AssumeRole", None, who))
        self.aws(owner, "iam").create_role(RoleName=f"sandbox-{name}", AssumeRolePolicyDocument=trust)
        if statements:
            self.permit(owner, name, *statements)

    def bucket(self, owner, purpose="data"):
        return f"sandbox-{purpose}-{self.account(owner)}-us-east-1"

    def share(self, owner, purpose, make, action, path="/*", who="*", **condition):
        """Add a statement to a bucket's policy."""
        s3, name = self.aws(owner, "s3"), self.bucket(owner, purpose)
        kept = json.loads(s3.get_bucket_policy(Bucket=name)["Policy"])["Statement"]
        statement = make(action, f"arn:aws:s3:::{name}{path}", who, **condition)
        s3.put_bucket_policy(Bucket=name, Policy=document(*kept, statement))

    def key_policy(self, owner, edit):
        kms = self.aws(owner, "kms")
        its = {
            "KeyId": kms.describe_key(KeyId=f"alias/sandbox-{owner}")["KeyMetadata"]["KeyId"],
            "PolicyName": "default",
        }
        kms.put_key_policy(Policy=document(*edit(json.loads(kms.get_key_policy(**its)["Policy"])["Statement"])), **its)

    def repository_policy(self, name, statement, *, without=None):
        ecr = self.aws(PLATFORM, "ecr")
        given = json.loads(ecr.get_repository_policy(repositoryName=name)["policyText"])["Statement"]
        kept = (existing for existing in given if existing["Sid"] != without)
        ecr.set_repository_policy(repositoryName=name, policyText=document(*kept, statement))

    @cached_property
    def in_organization(self):
        return {"StringEquals": {"aws:PrincipalOrgID": self.outputs["organization"]["organization_id"]}}

    def scp(self, name):
        policies = self.aws(MANAGEMENT, "organizations").list_policies(Filter="SERVICE_CONTROL_POLICY")["Policies"]
        return next(policy["Id"] for policy in policies if policy["Name"] == f"sandbox-{name}")

    def unit(self, owner):
        return self.aws(MANAGEMENT, "organizations").list_parents(ChildId=self.account(owner))["Parents"][0]["Id"]

    # DNS

    def vpc_of(self, owner):
        return {"VPCRegion": "us-east-1", "VPCId": self.vpc(owner)}

    def new_zone(self, owner, name):
        zone = self.aws(owner, "route53").create_hosted_zone(Name=name, CallerReference=name, VPC=self.vpc_of(owner))
        return zone["HostedZone"]["Id"]

    def associate(self, zone, owner, guest, *, only_authorize=False):
        its = {"HostedZoneId": zone, "VPC": self.vpc_of(guest)}
        self.aws(owner, "route53").create_vpc_association_authorization(**its)
        if not only_authorize:
            self.aws(guest, "route53").associate_vpc_with_hosted_zone(**its)

    def record(self, owner, zone, name, address):
        record = {"Name": name, "Type": "A", "TTL": 60, "ResourceRecords": [{"Value": address}]}
        changes = {"Changes": [{"Action": "UPSERT", "ResourceRecordSet": record}]}
        self.aws(owner, "route53").change_resource_record_sets(HostedZoneId=zone, ChangeBatch=changes)
