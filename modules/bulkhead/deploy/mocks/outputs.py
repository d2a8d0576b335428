"""The outputs that AWS would give a new resource, made up in the right shape. A resource always gets the same ones."""

import hashlib
import json
from ipaddress import IPv4Network
from typing import Any

MANAGEMENT_ACCOUNT_ID = "123456789012"

# This gives each type's ID prefix, and the service and the last part of its ARN.
_FORMS = {
    "acm.Certificate": ("", "acm", "certificate/{id}"),
    "cloudtrail.Trail": ("", "cloudtrail", "trail/{name}"),
    "cloudwatch.LogGroup": ("", "logs", "log-group:{name}"),
    "dynamodb.Table": ("", "dynamodb", "table/{name}"),
    "ec2.DefaultSecurityGroup": ("sg-", "ec2", "security-group/{id}"),
    "ec2.EgressOnlyInternetGateway": ("eigw-", "ec2", "egress-only-internet-gateway/{id}"),
    "ec2.Eip": ("eipalloc-", "ec2", "elastic-ip/{id}"),
    "ec2.Instance": ("i-", "ec2", "instance/{id}"),
    "ec2.InternetGateway": ("igw-", "ec2", "internet-gateway/{id}"),
    "ec2.LaunchTemplate": ("lt-", "ec2", "launch-template/{id}"),
    "ec2.NatGateway": ("nat-", "ec2", "natgateway/{id}"),
    "ec2.NetworkAcl": ("acl-", "ec2", "network-acl/{id}"),
    "ec2.RouteTable": ("rtb-", "ec2", "route-table/{id}"),
    "ec2.SecurityGroup": ("sg-", "ec2", "security-group/{id}"),
    "ec2.Subnet": ("subnet-", "ec2", "subnet/{id}"),
    "ec2.Vpc": ("vpc-", "ec2", "vpc/{id}"),
    "ec2.VpcEndpoint": ("vpce-", "ec2", "vpc-endpoint/{id}"),
    "ec2.VpcPeeringConnection": ("pcx-", "ec2", "vpc-peering-connection/{id}"),
    "ecr.Repository": ("", "ecr", "repository/{name}"),
    "eks.Cluster": ("", "eks", "cluster/{name}"),
    "eks.NodeGroup": ("", "eks", "nodegroup/{clusterName}/{id}"),
    "iam.InstanceProfile": ("", "iam", "instance-profile{path}{name}"),
    "iam.OpenIdConnectProvider": ("", "iam", "oidc-provider/{host}"),
    "iam.Policy": ("", "iam", "policy{path}{name}"),
    "iam.Role": ("", "iam", "role{path}{name}"),
    "kms.Key": ("", "kms", "key/{id}"),
    "lb.LoadBalancer": ("", "elasticloadbalancing", "loadbalancer/app/{name}/{id}"),
    "lb.TargetGroup": ("", "elasticloadbalancing", "targetgroup/{name}/{id}"),
    "organizations.Organization": ("o-", "organizations", "organization/{id}"),
    "organizations.OrganizationalUnit": ("ou-", "organizations", "ou/{id}"),
    "organizations.Policy": ("p-", "organizations", "policy/{id}"),
    "rds.Instance": ("db-", "rds", "db:{identifier}"),
    "route53.Zone": ("Z", "route53", "hostedzone/{id}"),
    "secretsmanager.Secret": ("", "secretsmanager", "secret:{name}-{id}"),
}
_ID_IS = {
    "ec2.DefaultNetworkAcl": "defaultNetworkAclId",
    "ec2.VpcPeeringConnectionAccepter": "vpcPeeringConnectionId",
    "iam.Role": "name",
    "s3.Bucket": "bucket",
    "secretsmanager.Secret": "arn",
}


class Outputs:
    """A source of made-up outputs, which gives no address out twice."""

    def __init__(self) -> None:
        self._subnets: dict[str, IPv4Network] = {}
        self._taken: set[tuple[str, int]] = set()

    def of(
        self, kind: str, urn: str, account: str, region: str, inputs: dict[str, Any]
    ) -> tuple[str, dict[str, Any], list[str]]:
        """Return a resource's ID, its outputs, and the parts of them that are made up."""
        digest = hashlib.sha256(urn.encode()).hexdigest()[:17]
        number, (start, service, form) = int(digest, 16), _FORMS.get(kind, ("", kind.partition(".")[0], "{id}"))
        made_id = f"{number % 9 + 1}{number % 10**11:011}" if kind == "organizations.Account" else start + digest
        named = {"name": f"{urn.rpartition('::')[2]}-{digest}", "identifier": made_id, "path": "/", **inputs}
        last = form.format_map(named | {"id": made_id, "host": inputs.get("url", "").removeprefix("https://")})
        place = {"iam": f":{account}", "route53": ":"}.get(service, f"{region}:{account}")
        values: dict[str, Any] = {"name": named["name"], "arn": f"arn:aws:{service}:{place}:{last}"}
        match kind:
            case "acm.Certificate":
                challenge = {"resourceRecordName": f"_{digest}.{inputs['domainName']}", "resourceRecordValue": digest}
                values["domainValidationOptions"] = [challenge]
            case "ec2.Eip":
                values |= {
                    "allocationId": made_id,
                    "publicIp": str(self._address("", IPv4Network("198.18.0.0/15"), number)),
                }
            case "ec2.Instance" | "ec2.NatGateway" if inputs.get("subnetId") in self._subnets:
                values["privateIp"] = self._address(inputs["subnetId"], self._subnets[inputs["subnetId"]], number)
            case "ec2.LaunchTemplate":
                # Any change makes a new version, but for one to the template's own tags.
                data = json.dumps(
                    {key: inputs[key] for key in sorted(inputs.keys() - {"tags", "tagsAll"})}, sort_keys=True
                )
                values["latestVersion"] = 10**11 + int(hashlib.sha256(data.encode()).hexdigest(), 16) % 10**11
            case "ec2.Subnet" if "cidrBlock" in inputs:
                self._subnets[made_id] = IPv4Network(inputs["cidrBlock"])
            case "ec2.Vpc":
                values |= {"defaultNetworkAclId": f"acl-{digest}", "defaultSecurityGroupId": f"sg-{digest}"}
                values |= dict.fromkeys(("mainRouteTableId", "defaultRouteTableId"), f"rtb-{digest}")
            case "ec2.VpcEndpoint":
                values["dnsEntries"] = [{"dnsName": f"{made_id}.{region}.vpce.amazonaws.com", "hostedZoneId": "ZVPCE"}]
            case "eks.Cluster":
                inputs = inputs | {"vpcConfig": inputs["vpcConfig"] | {"clusterSecurityGroupId": f"sg-{digest}"}}
                values["identities"] = [{"oidcs": [{"issuer": f"https://oidc.eks.{region}.amazonaws.com/id/{digest}"}]}]
            case "kms.Key":
                values["keyId"] = made_id
            case "lb.LoadBalancer":
                values |= {"dnsName": f"{named['name']}.{region}.elb.amazonaws.com", "zoneId": "ZELB"}
            case "organizations.Organization":
                values |= {"masterAccountId": account, "roots": [{"id": f"r-{digest}"}]}
            case "route53.Record":
                values["fqdn"] = inputs["name"]
            case "route53.Zone":
                values["zoneId"] = made_id
            case "s3.Bucket":
                bucket = inputs.get("bucket", named["name"])
                values |= {"bucket": bucket, "arn": f"arn:aws:s3:::{bucket}"}
        made_up = [digest, *(str(values[key]) for key in ("privateIp", "publicIp", "latestVersion") if key in values)]
        values |= inputs
        return values.get(_ID_IS.get(kind, ""), made_id), values, [*made_up, *[made_id] * made_id.isdigit()]

    def _address(self, subnet_id: str, network: IPv4Network, number: int) -> str:
        usable = network.num_addresses - 5
        offsets = (4 + (number + step) % usable for step in range(usable))
        offset = next((candidate for candidate in offsets if (subnet_id, candidate) not in self._taken), 4)
        self._taken.add((subnet_id, offset))
        return str(network[offset])
