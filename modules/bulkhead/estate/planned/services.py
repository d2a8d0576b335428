"""Translate what is planned to run in the VPCs, and the DNS zones that name it."""

from collections.abc import Iterable

from bulkhead.estate.planned.network import add_default_group
from bulkhead.estate.planned.resources import PlannedResource, ResponseBuilder
from bulkhead.estate.responses import Item


def describe(builder: ResponseBuilder) -> None:
    """Add the responses for hosts, NAT gateways, endpoints, clusters, databases, load balancers and zones."""
    for step in (_hosts, _endpoints, _clusters, _databases, _balancers, _zones):
        step(builder)


def _groups(
    builder: ResponseBuilder,
    resource: PlannedResource,
    given: Iterable[str] | None,
    subnet_id: str,
    key: str = "GroupId",
) -> list[Item]:
    """Return references to the given security groups, or else to the default group of the subnet's VPC."""
    subnet = None if given else builder.known(resource, subnet_id)
    default = subnet and builder.known(resource, f"default group of {subnet['VpcId']}")
    return [{key: group_id} for group_id in given or ([default["GroupId"]] if default else ())]


def _hosts(builder: ResponseBuilder) -> None:
    elastic_ips = list(builder.take("ec2.Eip"))
    addresses = {name: eip["publicIp"] for eip in elastic_ips for name in (eip.id, eip["instance"])}
    for resource in builder.take("ec2.NatGateway"):
        nat_addresses = [
            {"PrivateIp": resource["privateIp"], "PublicIp": addresses.get(resource["allocationId"] or "")}
        ]
        builder.add(
            resource,
            "NatGateways",
            {
                "NatGatewayId": resource.id,
                "SubnetId": resource["subnetId"],
                "NatGatewayAddresses": nat_addresses,
                "Tags": resource.tags,
            },
        )
    for resource in builder.take("ec2.Instance"):
        if subnet := builder.known(resource, resource["subnetId"]):
            public = resource["associatePublicIpAddress"]
            instance = {
                "InstanceId": resource.id,
                "SubnetId": resource["subnetId"],
                "PrivateIpAddress": resource["privateIp"],
                "PublicIpAddress": addresses.get(resource.id),
                "PublicAddressPlanned": subnet["MapPublicIpOnLaunch"] if public is None else public,
                "SecurityGroups": _groups(builder, resource, resource["vpcSecurityGroupIds"], resource["subnetId"]),
                "SourceDestCheck": resource["sourceDestCheck"],
                "IamInstanceProfile": {
                    "Arn": f"arn:aws:iam::{resource.account}:instance-profile/{resource['iamInstanceProfile']}"
                },
                "Tags": resource.tags,
            }
            builder.add(resource, "Reservations", {"Instances": [instance]})


def _endpoints(builder: ResponseBuilder) -> None:
    for resource in builder.take("ec2.VpcEndpoint"):
        subnets = resource["subnetIds"] or []
        endpoint = {
            "VpcEndpointId": resource.id,
            "VpcId": resource["vpcId"],
            "ServiceName": resource["serviceName"],
            "VpcEndpointType": resource["vpcEndpointType"],
            "SubnetIds": subnets,
            "RouteTableIds": resource["routeTableIds"],
            "Groups": _groups(builder, resource, resource["securityGroupIds"], subnets[0]) if subnets else [],
            "DnsEntries": [{"DnsName": entry["dnsName"]} for entry in resource["dnsEntries"]],
            "PolicyDocument": resource["policy"],
            "Tags": resource.tags,
        }
        builder.add(resource, "VpcEndpoints", endpoint)


def _clusters(builder: ResponseBuilder) -> None:
    templates = {}
    for resource in builder.take("ec2.LaunchTemplate"):
        first = (resource["networkInterfaces"] or [{}])[0]
        public = {"true": True, "false": False}.get(first.get("associatePublicIpAddress"))
        interface = {"Groups": first.get("securityGroups"), "AssociatePublicIpAddress": public}
        templates[resource.id] = {"SecurityGroupIds": resource["vpcSecurityGroupIds"], "NetworkInterfaces": [interface]}
    for resource in builder.take("eks.Cluster"):
        config = {"endpointPrivateAccess": False, "endpointPublicAccess": True} | resource["vpcConfig"]
        if subnet := builder.known(resource, config["subnetIds"][0]):
            add_default_group(
                builder,
                resource,
                config["clusterSecurityGroupId"],
                f"eks-cluster-sg-{resource['name']}",
                subnet["VpcId"],
            )
        cluster = {
            "name": resource["name"],
            "arn": resource["arn"],
            "resourcesVpcConfig": config,
            "accessConfig": resource["accessConfig"],
            "nodegroups": [],
            "accessEntries": [],
        }
        builder.add(
            resource,
            "EksClusters",
            cluster | {"identity": {"oidc": resource["identities"][0]["oidcs"][0]}},
            f"cluster {resource.account} {resource['name']}",
        )
    for resource, cluster in builder.parts("eks.NodeGroup", "clusterName", "cluster {account} "):
        template = templates.get((resource["launchTemplate"] or {}).get("id", ""))
        cluster["nodegroups"].append(
            {"nodegroupArn": resource["arn"], "subnets": resource["subnetIds"], "LaunchTemplateData": template}
        )
    for resource, cluster in builder.parts("eks.AccessEntry", "clusterName", "cluster {account} "):
        cluster["accessEntries"].append(resource["principalArn"])


def _databases(builder: ResponseBuilder) -> None:
    subnets = {
        (resource.account, resource["name"]): resource["subnetIds"] for resource in builder.take("rds.SubnetGroup")
    }
    for resource in builder.take("rds.Instance"):
        subnet_ids = subnets.get((resource.account, resource["dbSubnetGroupName"]), ["a subnet of the default VPC"])
        database = {
            "DBInstanceIdentifier": resource["identifier"] or resource["name"],
            "DBInstanceArn": resource["arn"],
            "DBSubnetGroup": {"Subnets": [{"SubnetIdentifier": subnet_id} for subnet_id in subnet_ids]},
            "VpcSecurityGroups": _groups(
                builder, resource, resource["vpcSecurityGroupIds"], subnet_ids[0], "VpcSecurityGroupId"
            ),
            "PubliclyAccessible": resource["publiclyAccessible"],
        }
        builder.add(resource, "DBInstances", database)


def _balancers(builder: ResponseBuilder) -> None:
    for resource in builder.take("lb.LoadBalancer"):
        subnets = resource["subnets"] or [mapping["subnetId"] for mapping in resource["subnetMappings"]]
        balancer = {
            "LoadBalancerArn": resource["arn"],
            "LoadBalancerName": resource["name"],
            "Type": resource["loadBalancerType"] or "application",
            "Scheme": "internal" if resource["internal"] else "internet-facing",
            "AvailabilityZones": [{"SubnetId": subnet_id} for subnet_id in subnets],
            "SecurityGroups": resource["securityGroups"],
        }
        builder.add(resource, "LoadBalancers", balancer)
        builder.add(
            resource, "LoadBalancerListeners", {"LoadBalancerArn": resource["arn"], "Listeners": []}, resource["arn"]
        )
    for resource, listeners in builder.parts("lb.Listener", "loadBalancerArn"):
        actions = [{"TargetGroupArn": action.get("targetGroupArn")} for action in resource["defaultActions"]]
        listeners["Listeners"].append(
            {"Protocol": resource["protocol"], "Port": resource["port"], "DefaultActions": actions}
        )
    for resource in builder.take("lb.TargetGroup"):
        group = {"TargetGroupArn": resource["arn"], "Protocol": resource["protocol"], "Port": resource["port"]}
        builder.add(resource, "TargetGroups", group | {"TargetType": resource["targetType"] or "instance"})
        builder.add(
            resource,
            "LoadBalancerTargetHealth",
            {"TargetGroupArn": resource["arn"], "TargetHealthDescriptions": []},
            resource["arn"],
        )
    for resource, health in builder.parts("lb.TargetGroupAttachment", "targetGroupArn"):
        health["TargetHealthDescriptions"].append({"Target": {"Id": resource["targetId"], "Port": resource["port"]}})


def _zones(builder: ResponseBuilder) -> None:
    for resource in builder.take("route53.Zone"):
        vpcs = [{"VPCId": vpc["vpcId"]} for vpc in resource["vpcs"] or ()]
        zone = {"Id": resource.id, "Name": resource["name"], "Config": {"PrivateZone": bool(vpcs)}, "VPCs": vpcs}
        builder.add(resource, "HostedZones", zone | {"AuthorizedVPCs": [], "ResourceRecordSets": []}, resource.id)
    for kind, key in (("route53.ZoneAssociation", "VPCs"), ("route53.VpcAssociationAuthorization", "AuthorizedVPCs")):
        for resource, zone in builder.parts(kind, "zoneId"):
            zone[key].append({"VPCId": resource["vpcId"]})
    for resource, zone in builder.parts("route53.Record", "zoneId"):
        name = (
            resource["name"]
            if resource["name"].rstrip(".").endswith(zone["Name"])
            else f"{resource['name']}.{zone['Name']}".lstrip(".")
        )
        values = [*(resource["records"] or ()), *(alias["name"] for alias in resource["aliases"] or ())]
        zone["ResourceRecordSets"].append(
            {"Name": name, "Type": resource["type"], "ResourceRecords": [{"Value": value} for value in values]}
        )
