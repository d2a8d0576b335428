"""For each resource type, a way to find the import IDs of what an interrupted creation may have made."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from bulkhead.aws_client import Caller
from bulkhead.estate.responses import Item, tags_of

Finder = Callable[[Caller, Item], Iterable[str]]
"""A function that takes a caller in the resource's account and the creation's inputs, and yields import IDs."""

# Making one of these a second time changes nothing, so the next update simply does it again.
HARMLESS_TO_REPEAT = (
    "acm.CertificateValidation",
    "ebs.EncryptionByDefault",
    "ec2.DefaultNetworkAcl",
    "ec2.DefaultSecurityGroup",
    "ec2.VpcPeeringConnectionAccepter",
    "ecr.RepositoryPolicy",
    "eks.AccessPolicyAssociation",
    "iam.RolePolicy",
    "iam.RolePolicyAttachment",
    "route53.VpcAssociationAuthorization",
    "s3.BucketPolicy",
    "s3.BucketPublicAccessBlock",
    "s3.AccountPublicAccessBlock",
    "s3.BucketServerSideEncryptionConfiguration",
    "s3.BucketVersioning",
)

_GONE = ("deleted", "deleting", "failed", "rejected", "shutting-down", "terminated")


def _tagged(call: str, key: str, field: str) -> Finder:
    """Return a finder by the Name tag. EC2 sets tags as it creates, and the stacks give each resource its own Name."""

    def find(caller: Caller, inputs: Item) -> Iterator[str]:
        listed = caller.listed(f"ec2 {call}", key)
        for item in (member for entry in listed for member in entry.get("Instances", [entry])):
            state = item.get("State") or item.get("Status") or ""
            state = state.get("Name") or state.get("Code") if isinstance(state, dict) else state
            if tags_of(item).get("Name") == inputs.get("tags", {}).get("Name", "") and str(state).lower() not in _GONE:
                yield item[field]

    return find


def _listed(call: str, key: str, field: str, alike: dict[str, str], asked: dict[str, str] | None = None) -> Finder:
    """Return a finder that lists. `alike` maps an item's fields to inputs, and `asked` the call's arguments."""

    def find(caller: Caller, inputs: Item) -> Iterator[str]:
        for item in caller.listed(call, key, **{name: inputs[source] for name, source in (asked or {}).items()}):
            if all(item.get(name) == inputs.get(source) for name, source in alike.items()):
                yield item[field]

    return find


def _in_cluster(call: str, key: str, matches: Callable[[Any, Item], object], form: str) -> Finder:
    """Return a finder among the children of an EKS cluster. `form` builds an ID from the cluster and the child."""

    def find(caller: Caller, inputs: Item) -> Iterator[str]:
        listed = caller.listed(f"eks {call}", key, clusterName=inputs["clusterName"])
        return (form.format(inputs["clusterName"], entry) for entry in listed if matches(entry, inputs))

    return find


def _table(caller: Caller, inputs: Item) -> Item:
    table: Item = caller.listed("ec2 describe_route_tables", "RouteTables", RouteTableIds=[inputs["routeTableId"]])[0]
    return table


def _route(caller: Caller, inputs: Item) -> Iterator[str]:
    if any(
        route.get("DestinationCidrBlock") == inputs.get("destinationCidrBlock", "")
        for route in _table(caller, inputs)["Routes"]
    ):
        yield f"{inputs['routeTableId']}_{inputs['destinationCidrBlock']}"


def _association(caller: Caller, inputs: Item) -> Iterator[str]:
    if any(association.get("SubnetId") == inputs["subnetId"] for association in _table(caller, inputs)["Associations"]):
        yield f"{inputs['subnetId']}/{inputs['routeTableId']}"


def _acl_rule(caller: Caller, inputs: Item) -> Iterator[str]:
    [acl] = caller.listed("ec2 describe_network_acls", "NetworkAcls", NetworkAclIds=[inputs["networkAclId"]])
    number, egress = int(inputs["ruleNumber"]), bool(inputs.get("egress"))
    if any((entry["RuleNumber"], entry["Egress"]) == (number, egress) for entry in acl["Entries"]):
        yield f"{inputs['networkAclId']}:{number}:{inputs['protocol']}:{str(egress).lower()}"


def _group_rules(caller: Caller, group_id: str, *, egress: bool) -> list[Item]:
    filters = [{"Name": "group-id", "Values": [group_id]}]
    rules = caller.listed("ec2 describe_security_group_rules", "SecurityGroupRules", Filters=filters)
    return [rule for rule in rules if rule["IsEgress"] == egress]


def _group_rule(*, egress: bool) -> Finder:
    def find(caller: Caller, inputs: Item) -> Iterator[str]:
        wanted = [inputs.get(key) for key in ("ipProtocol", "cidrIpv4", "referencedSecurityGroupId")]
        for rule in _group_rules(caller, inputs["securityGroupId"], egress=egress):
            same_ports = inputs["ipProtocol"] == "-1" or (rule["FromPort"], rule["ToPort"]) == (
                inputs["fromPort"],
                inputs["toPort"],
            )
            if (
                same_ports
                and [rule["IpProtocol"], rule.get("CidrIpv4"), rule.get("ReferencedGroupInfo", {}).get("GroupId")]
                == wanted
            ):
                yield rule["SecurityGroupRuleId"]

    return find


def _key(caller: Caller, inputs: Item) -> Iterator[str]:
    for key in caller.listed("kms list_keys", "Keys"):
        about = caller.one("kms describe_key", KeyId=key["KeyId"])["KeyMetadata"]
        if about["Description"] == inputs.get("description") and about["KeyState"] == "Enabled":
            yield key["KeyId"]


def _repository(caller: Caller, inputs: Item) -> Iterator[str]:
    """Find a repository by name, as a tenant's stack may not list the platform's."""
    if caller.one("ecr describe_repositories", absent="RepositoryNotFoundException", repositoryNames=[inputs["name"]]):
        yield inputs["name"]


def _bucket(caller: Caller, inputs: Item) -> Iterator[str]:
    """Find a bucket by name, as a provisioner may not list the account's buckets."""
    if caller.one("s3 get_bucket_location", absent="NoSuchBucket", Bucket=inputs["bucket"]):
        yield inputs["bucket"]


def _zone(caller: Caller, inputs: Item) -> Iterator[str]:
    for zone in caller.listed("route53 list_hosted_zones", "HostedZones"):
        if (zone["Name"].rstrip("."), zone["Config"].get("Comment")) == (inputs["name"], inputs.get("comment")):
            yield zone["Id"].rpartition("/")[2]


def _record(caller: Caller, inputs: Item) -> Iterator[str]:
    for record in caller.listed(
        "route53 list_resource_record_sets", "ResourceRecordSets", HostedZoneId=inputs["zoneId"]
    ):
        if (record["Name"].replace("\\052", "*").rstrip("."), record["Type"]) == (
            inputs["name"].rstrip("."),
            inputs["type"],
        ):
            yield f"{inputs['zoneId']}_{inputs['name']}_{inputs['type']}"


def _zone_association(caller: Caller, inputs: Item) -> Iterator[str]:
    zones = caller.one(
        "route53 list_hosted_zones_by_vpc", VPCId=inputs["vpcId"], VPCRegion=caller.region, MaxItems="1000"
    )
    if any(zone["HostedZoneId"].endswith(inputs["zoneId"]) for zone in zones["HostedZoneSummaries"]):
        yield f"{inputs['zoneId']}:{inputs['vpcId']}"


def _organization(caller: Caller, _: Item) -> Iterator[str]:
    if found := caller.one("organizations describe_organization", absent="AWSOrganizationsNotInUseException"):
        yield found["Organization"]["Id"]


def _policy_attachment(caller: Caller, inputs: Item) -> Iterator[str]:
    targets = caller.listed("organizations list_targets_for_policy", "Targets", PolicyId=inputs["policyId"])
    return (
        f"{target['TargetId']}:{inputs['policyId']}" for target in targets if target["TargetId"] == inputs["targetId"]
    )


def _issuer(caller: Caller, inputs: Item) -> Iterator[str]:
    listed = caller.listed("iam list_open_id_connect_providers", "OpenIDConnectProviderList")
    return (provider["Arn"] for provider in listed if provider["Arn"].endswith(inputs["url"].removeprefix("https:/")))


FINDERS: dict[str, Finder] = {
    "acm.Certificate": _listed(
        "acm list_certificates", "CertificateSummaryList", "CertificateArn", {"DomainName": "domainName"}
    ),
    "cloudtrail.Trail": _listed("cloudtrail describe_trails", "trailList", "TrailARN", {"Name": "name"}),
    "cloudwatch.LogGroup": _listed("logs describe_log_groups", "logGroups", "logGroupName", {"logGroupName": "name"}),
    "dynamodb.Table": lambda caller, inputs: (
        {inputs["name"]} & set(caller.listed("dynamodb list_tables", "TableNames"))
    ),
    "ec2.Eip": _tagged("describe_addresses", "Addresses", "AllocationId"),
    "ec2.FlowLog": _listed("ec2 describe_flow_logs", "FlowLogs", "FlowLogId", {"ResourceId": "vpcId"}),
    "ec2.Instance": _tagged("describe_instances", "Reservations", "InstanceId"),
    "ec2.InternetGateway": _tagged("describe_internet_gateways", "InternetGateways", "InternetGatewayId"),
    "ec2.LaunchTemplate": _listed(
        "ec2 describe_launch_templates", "LaunchTemplates", "LaunchTemplateId", {"LaunchTemplateName": "name"}
    ),
    "ec2.NatGateway": _tagged("describe_nat_gateways", "NatGateways", "NatGatewayId"),
    "ec2.NetworkAcl": _tagged("describe_network_acls", "NetworkAcls", "NetworkAclId"),
    "ec2.NetworkAclRule": _acl_rule,
    "ec2.Route": _route,
    "ec2.RouteTable": _tagged("describe_route_tables", "RouteTables", "RouteTableId"),
    "ec2.RouteTableAssociation": _association,
    "ec2.SecurityGroup": _tagged("describe_security_groups", "SecurityGroups", "GroupId"),
    "ec2.Subnet": _tagged("describe_subnets", "Subnets", "SubnetId"),
    "ec2.Vpc": _tagged("describe_vpcs", "Vpcs", "VpcId"),
    "ec2.VpcEndpoint": _tagged("describe_vpc_endpoints", "VpcEndpoints", "VpcEndpointId"),
    "ec2.VpcPeeringConnection": _tagged(
        "describe_vpc_peering_connections", "VpcPeeringConnections", "VpcPeeringConnectionId"
    ),
    "ecr.Repository": _repository,
    "eks.AccessEntry": _in_cluster(
        "list_access_entries", "accessEntries", lambda principal, given: principal == given["principalArn"], "{}:{}"
    ),
    "eks.Addon": _in_cluster("list_addons", "addons", lambda addon, given: addon == given["addonName"], "{}:{}"),
    "eks.Cluster": lambda caller, inputs: {inputs["name"]} & set(caller.listed("eks list_clusters", "clusters")),
    "eks.NodeGroup": _in_cluster(
        "list_nodegroups", "nodegroups", lambda group, given: group.startswith(given["nodeGroupNamePrefix"]), "{}:{}"
    ),
    "eks.PodIdentityAssociation": _in_cluster(
        "list_pod_identity_associations",
        "associations",
        lambda association, given: all(association[key] == given[key] for key in ("namespace", "serviceAccount")),
        "{0},{1[associationId]}",
    ),
    "iam.InstanceProfile": _listed(
        "iam list_instance_profiles", "InstanceProfiles", "InstanceProfileName", {"InstanceProfileName": "name"}
    ),
    "iam.OpenIdConnectProvider": _issuer,
    "iam.Policy": lambda caller, inputs: [
        policy["Arn"]
        for policy in caller.listed("iam list_policies", "Policies", Scope="Local")
        if policy["PolicyName"] == inputs["name"]
    ],
    "iam.Role": _listed("iam list_roles", "Roles", "RoleName", {"RoleName": "name"}),
    "kms.Alias": _listed("kms list_aliases", "Aliases", "AliasName", {"AliasName": "name"}),
    "kms.Key": _key,
    "lb.Listener": _listed(
        "elbv2 describe_listeners", "Listeners", "ListenerArn", {"Port": "port"}, {"LoadBalancerArn": "loadBalancerArn"}
    ),
    "lb.LoadBalancer": _listed(
        "elbv2 describe_load_balancers", "LoadBalancers", "LoadBalancerArn", {"LoadBalancerName": "name"}
    ),
    "lb.TargetGroup": _listed(
        "elbv2 describe_target_groups", "TargetGroups", "TargetGroupArn", {"TargetGroupName": "name"}
    ),
    "organizations.Account": _listed(
        "organizations list_accounts", "Accounts", "Id", {"Name": "name", "Email": "email"}
    ),
    "organizations.Organization": _organization,
    "organizations.OrganizationalUnit": _listed(
        "organizations list_organizational_units_for_parent",
        "OrganizationalUnits",
        "Id",
        {"Name": "name"},
        {"ParentId": "parentId"},
    ),
    "organizations.Policy": _listed(
        "organizations list_policies", "Policies", "Id", {"Name": "name"}, {"Filter": "type"}
    ),
    "organizations.PolicyAttachment": _policy_attachment,
    "rds.Instance": _listed(
        "rds describe_db_instances", "DBInstances", "DBInstanceIdentifier", {"DBInstanceIdentifier": "identifier"}
    ),
    "rds.SubnetGroup": _listed(
        "rds describe_db_subnet_groups", "DBSubnetGroups", "DBSubnetGroupName", {"DBSubnetGroupName": "name"}
    ),
    "route53.Record": _record,
    "route53.Zone": _zone,
    "route53.ZoneAssociation": _zone_association,
    "s3.Bucket": _bucket,
    "secretsmanager.Secret": _listed("secretsmanager list_secrets", "SecretList", "ARN", {"Name": "name"}),
    "vpc.SecurityGroupEgressRule": _group_rule(egress=True),
    "vpc.SecurityGroupIngressRule": _group_rule(egress=False),
}


def finish(kind: str, caller: Caller, resource_id: str) -> None:
    """Do what the provider does in a creation and never in an update: remove a group's default outbound rule."""
    if kind == "ec2.SecurityGroup" and (rules := _group_rules(caller, resource_id, egress=True)):
        rule_ids = [rule["SecurityGroupRuleId"] for rule in rules]
        caller.one("ec2 revoke_security_group_egress", GroupId=resource_id, SecurityGroupRuleIds=rule_ids)
