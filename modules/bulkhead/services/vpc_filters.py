"""The filters of Amazon VPC, which are network ACLs and security groups."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from bulkhead.services.base.import_ids import Finder, by_name_tag, repeatable
from bulkhead.services.base.listing import Calls, single_call
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Modelled, Service

_ANYWHERE = {"IpProtocol": "-1", "IpRanges": [{"CidrIp": "0.0.0.0/0"}]}


_SIDES = {"ingress": "IpPermissions", "egress": "IpPermissionsEgress"}


def add_defaults(plan: Plan, vpc: PlannedResource) -> None:
    """Add the network ACL and the security group that AWS gives a new VPC."""
    everything = {"ruleNo": 100, "action": "allow", "protocol": "-1", "cidrBlock": "0.0.0.0/0"}
    rules = {"ingress": [everything], "egress": [everything]}
    _add_acl(plan, vpc, vpc["defaultNetworkAclId"], vpc.id, rules)["IsDefault"] = True
    add_default_group(plan, vpc, vpc["defaultSecurityGroupId"], "default", vpc.id, f"the default group of {vpc.id}")


def groups_or_default(plan: Plan, given: Iterable[str] | None, subnet_id: str) -> list[str]:
    """Return the given security groups, or else the default group of the subnet's VPC."""
    return list(given or [plan.known(f"the default group of {plan.known(subnet_id)['VpcId']}")["GroupId"]])


def _acl_entry(inputs: Mapping[str, Any], egress: bool) -> Item:
    return {
        "RuleNumber": inputs.get("ruleNumber") or inputs["ruleNo"],
        "RuleAction": inputs.get("ruleAction") or inputs["action"],
        "Egress": egress,
        "Protocol": inputs["protocol"],
        "CidrBlock": inputs.get("cidrBlock") or inputs["ipv6CidrBlock"],
        "PortRange": {"From": inputs.get("fromPort"), "To": inputs.get("toPort")},
        "IcmpTypeCode": {"Type": inputs.get("icmpType"), "Code": inputs.get("icmpCode")},
    }


def _acl_contents(inputs: Mapping[str, Any]) -> Item:
    return {
        "Entries": [
            _acl_entry(rule, side == "egress") for side in ("ingress", "egress") for rule in inputs.get(side, ())
        ],
        "Associations": [{"SubnetId": subnet_id} for subnet_id in inputs.get("subnetIds", ())],
    }


def _add_acl(plan: Plan, resource: PlannedResource, acl_id: str, vpc_id: str, inputs: Mapping[str, Any]) -> Item:
    return plan.add(resource, "NetworkAcls", {"NetworkAclId": acl_id, "VpcId": vpc_id, **_acl_contents(inputs)}, acl_id)


def _acl(plan: Plan, resource: PlannedResource) -> None:
    _add_acl(plan, resource, resource.id, resource["vpcId"], resource.values)


def _default_acl(plan: Plan, resource: PlannedResource) -> None:
    plan.known(resource["defaultNetworkAclId"]).update(_acl_contents(resource.values))


def _acl_rule(plan: Plan, resource: PlannedResource) -> None:
    plan.known(resource["networkAclId"])["Entries"].append(_acl_entry(resource.values, bool(resource["egress"])))


def _acl_association(plan: Plan, resource: PlannedResource) -> None:
    plan.known(resource["networkAclId"])["Associations"].append({"SubnetId": resource["subnetId"]})


def add_default_group(
    plan: Plan, resource: PlannedResource, group_id: str, name: str, vpc_id: str, *names: str
) -> None:
    """Add a security group that AWS creates by itself. It admits its own members, and lets everything out."""
    itself = {"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": group_id}]}
    group = {"GroupId": group_id, "GroupName": name, "VpcId": vpc_id}
    plan.add(
        resource,
        "SecurityGroups",
        group | {"IpPermissions": [itself], "IpPermissionsEgress": [_ANYWHERE]},
        group_id,
        *names,
    )


def _permission(inputs: Mapping[str, Any], group_id: str) -> Item:
    """Return a security group's permission, from any of the provider's three ways to write a rule."""

    def gathered(*keys: str) -> list[str]:
        values = (inputs[key] for key in keys if key in inputs)
        return [name for value in values for name in (value if isinstance(value, list) else [value])]

    groups = gathered("securityGroups", "sourceSecurityGroupId", "referencedSecurityGroupId")
    return {
        "IpProtocol": inputs.get("ipProtocol") or inputs["protocol"],
        "FromPort": inputs.get("fromPort"),
        "ToPort": inputs.get("toPort"),
        "IpRanges": [{"CidrIp": cidr} for cidr in gathered("cidrBlocks", "cidrIpv4")],
        "Ipv6Ranges": [{"CidrIpv6": cidr} for cidr in gathered("ipv6CidrBlocks", "cidrIpv6")],
        "PrefixListIds": [{"PrefixListId": list_id} for list_id in gathered("prefixListIds", "prefixListId")],
        "UserIdGroupPairs": [
            {"GroupId": peer.rpartition("/")[2]} for peer in groups + [group_id] * bool(inputs.get("self"))
        ],
    }


def _inline_rules(resource: PlannedResource, group_id: str) -> Item:
    """Return a group's own rules. The provider removes AWS's default ones."""
    return {key: [_permission(rule, group_id) for rule in resource[side] or ()] for side, key in _SIDES.items()}


def _group(plan: Plan, resource: PlannedResource) -> None:
    group = {"GroupId": resource.id, "GroupName": resource["name"], "VpcId": resource["vpcId"]}
    plan.add(resource, "SecurityGroups", group | _inline_rules(resource, resource.id), resource.id)


def _default_group(plan: Plan, resource: PlannedResource) -> None:
    group = plan.known(f"the default group of {resource['vpcId']}")
    group.update(_inline_rules(resource, group["GroupId"]))


def _rule(plan: Plan, resource: PlannedResource, side: str = "") -> None:
    group = plan.known(resource["securityGroupId"])
    group[_SIDES[side or resource["type"]]].append(_permission(resource.values, group["GroupId"]))


def _find_acl_rule(caller: Calls, inputs: Item) -> Iterator[str]:
    [acl] = caller.listed("ec2 describe_network_acls", "NetworkAcls", NetworkAclIds=[inputs["networkAclId"]])
    number, egress = int(inputs["ruleNumber"]), bool(inputs.get("egress"))
    if any((entry["RuleNumber"], entry["Egress"]) == (number, egress) for entry in acl["Entries"]):
        yield f"{inputs['networkAclId']}:{number}:{inputs['protocol']}:{str(egress).lower()}"


def _group_rules(caller: Calls, group_id: str, *, egress: bool) -> list[Item]:
    filters = [{"Name": "group-id", "Values": [group_id]}]
    rules = caller.listed("ec2 describe_security_group_rules", "SecurityGroupRules", Filters=filters)
    return [rule for rule in rules if rule["IsEgress"] == egress]


def _group_rule(*, egress: bool) -> Finder:
    def find(caller: Calls, inputs: Item) -> Iterator[str]:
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


def remove_default_egress(caller: Calls, group_id: str) -> None:
    """Do what the provider does when it creates a group, and never in an update."""
    if rules := _group_rules(caller, group_id, egress=True):
        rule_ids = [rule["SecurityGroupRuleId"] for rule in rules]
        caller.one("ec2 revoke_security_group_egress", GroupId=group_id, SecurityGroupRuleIds=rule_ids)


SERVICE = Service(
    "VPC filters",
    {
        "ec2.NetworkAcl": Modelled(
            _acl,
            id="acl-{digest}",
            arn="ec2:{region}:{account}:network-acl/{id}",
            import_id=by_name_tag("describe_network_acls", "NetworkAcls", "NetworkAclId"),
        ),
        "ec2.DefaultNetworkAcl": Modelled(_default_acl, id="{defaultNetworkAclId}", import_id=repeatable),
        "ec2.NetworkAclRule": Modelled(_acl_rule, import_id=_find_acl_rule),
        "ec2.NetworkAclAssociation": Modelled(_acl_association),
        "ec2.SecurityGroup": Modelled(
            _group,
            id="sg-{digest}",
            arn="ec2:{region}:{account}:security-group/{id}",
            import_id=by_name_tag("describe_security_groups", "SecurityGroups", "GroupId"),
        ),
        "ec2.DefaultSecurityGroup": Modelled(
            _default_group, id="sg-{digest}", arn="ec2:{region}:{account}:security-group/{id}", import_id=repeatable
        ),
        "vpc.SecurityGroupIngressRule": Modelled(partial(_rule, side="ingress"), import_id=_group_rule(egress=False)),
        "vpc.SecurityGroupEgressRule": Modelled(partial(_rule, side="egress"), import_id=_group_rule(egress=True)),
        "ec2.SecurityGroupRule": Modelled(_rule),
    },
    after=("VPC",),
    bears_on_the_network=True,
    clients=("ec2",),
    regional=(single_call("ec2 describe_network_acls", "NetworkAcls"),),
    keys=("NetworkAcls",),
)
