"""The filters of Amazon VPC, which are network ACLs and security groups."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from bulkhead.services.base.import_ids import Finder, by_name_tag, repeatable
from bulkhead.services.base.listing import Calls, single_call
from bulkhead.services.base.network import associate_subnet, checked_range, is_first_to_set
from bulkhead.services.base.planned import CannotReadError, Plan, PlannedResource
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Harmless, Modelled, Service

_ANYWHERE = {"IpProtocol": "-1", "IpRanges": [{"CidrIp": "0.0.0.0/0"}]}
_SIDES = {"ingress": "IpPermissions", "egress": "IpPermissionsEgress"}


def add_defaults(plan: Plan, vpc: PlannedResource) -> None:
    """Add the network ACL and the security group that AWS gives a new VPC."""
    acl = _add_acl(plan, vpc, vpc["defaultNetworkAclId"], vpc.id, _allow_everything(100, "0.0.0.0/0"))
    plan.remember(acl, f"the default ACL of {vpc.id}")["IsDefault"] = True
    add_default_group(plan, vpc, vpc["defaultSecurityGroupId"], "default", vpc.id, f"the default group of {vpc.id}")


def open_defaults_to_ipv6(plan: Plan, vpc_id: str) -> None:
    """Add the rules that AWS gives a VPC's default filters when the VPC gets its first IPv6 range."""
    plan.known(f"the default ACL of {vpc_id}")["Entries"] += _allow_everything(101, "::/0")
    anywhere = {"IpProtocol": "-1", "Ipv6Ranges": [{"CidrIpv6": "::/0"}]}
    plan.known(f"the default group of {vpc_id}")["IpPermissionsEgress"].append(anywhere)


def default_vpc_key(resource: PlannedResource) -> str:
    """Return the name by which a plan knows the default VPC of the resource's account and region."""
    return resource.here("default", "VPC")


def _allow_everything(number: int, cidr: str) -> list[Item]:
    rule = {"ruleNo": number, "action": "allow", "protocol": "-1", "cidrBlock": cidr}
    return [_acl_entry(rule, egress) for egress in (False, True)]


def groups_or_default(plan: Plan, given: Iterable[str] | None, subnet_id: str) -> list[str]:
    """Return the given security groups, or else the default group of the subnet's VPC."""
    return list(given or [plan.known(f"the default group of {plan.known(subnet_id)['VpcId']}")["GroupId"]])


def _acl_entry(inputs: Mapping[str, Any], egress: bool) -> Item:
    return {
        "RuleNumber": inputs.get("ruleNumber") or inputs["ruleNo"],
        "RuleAction": inputs.get("ruleAction") or inputs["action"],
        "Egress": egress,
        "Protocol": inputs["protocol"],
        "CidrBlock": checked_range(inputs.get("cidrBlock") or inputs.get("ipv6CidrBlock")),
        "PortRange": {"From": inputs.get("fromPort"), "To": inputs.get("toPort")},
        "IcmpTypeCode": {"Type": inputs.get("icmpType"), "Code": inputs.get("icmpCode")},
    }


def _inline_entries(acl: PlannedResource) -> list[Item]:
    return [_acl_entry(rule, side == "egress") for side in _SIDES for rule in acl[side] or ()]


def _add_acl(plan: Plan, resource: PlannedResource, acl_id: str, vpc_id: str, entries: list[Item]) -> Item:
    acl = {"NetworkAclId": acl_id, "VpcId": plan.known(vpc_id)["VpcId"], "Entries": entries, "Associations": []}
    return plan.add(resource, "NetworkAcls", acl, acl_id)


def _associate_own_subnets(plan: Plan, resource: PlannedResource, acl: Item) -> None:
    for subnet_id in resource["subnetIds"] or ():
        associate_subnet(plan, acl, subnet_id, "network ACL")


def _acl(plan: Plan, resource: PlannedResource) -> None:
    plan.known(resource["vpcId"])
    acl = _add_acl(plan, resource, resource.id, resource["vpcId"], _inline_entries(resource))
    _associate_own_subnets(plan, resource, acl)


def _default_acl(plan: Plan, resource: PlannedResource) -> None:
    acl = plan.known(resource["defaultNetworkAclId"])
    former, acl["Entries"] = acl["Entries"], _inline_entries(resource)
    _associate_own_subnets(plan, resource, acl)
    if not is_first_to_set(plan, acl["NetworkAclId"]) and former != acl["Entries"]:
        raise CannotReadError("another resource gives the default network ACL different rules, and either may win")


def _acl_rule(plan: Plan, resource: PlannedResource) -> None:
    plan.known(resource["networkAclId"])["Entries"].append(_acl_entry(resource.values, bool(resource["egress"])))


def _acl_association(plan: Plan, resource: PlannedResource) -> None:
    associate_subnet(plan, plan.known(resource["networkAclId"]), resource["subnetId"], "network ACL")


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


def _permission(inputs: Mapping[str, Any], group_id: str, rule_id: str = "inline") -> Item:
    """Return a security group's permission, from any of the provider's three ways to write a rule."""

    def gathered(*keys: str) -> list[str]:
        values = filter(None, map(inputs.get, keys))
        return [name for value in values for name in (value if isinstance(value, list) else [value])]

    groups = gathered("securityGroups", "sourceSecurityGroupId", "referencedSecurityGroupId")
    return {
        "SecurityGroupRuleId": rule_id,
        "IpProtocol": inputs.get("ipProtocol") or inputs["protocol"],
        "FromPort": inputs.get("fromPort"),
        "ToPort": inputs.get("toPort"),
        "IpRanges": [{"CidrIp": checked_range(cidr)} for cidr in gathered("cidrBlocks", "cidrIpv4")],
        "Ipv6Ranges": [{"CidrIpv6": checked_range(cidr)} for cidr in gathered("ipv6CidrBlocks", "cidrIpv6")],
        "PrefixListIds": [{"PrefixListId": list_id} for list_id in gathered("prefixListIds", "prefixListId")],
        "UserIdGroupPairs": [
            {"GroupId": peer.rpartition("/")[2]} for peer in groups + [group_id] * bool(inputs.get("self"))
        ],
    }


def _inline_rules(resource: PlannedResource, group_id: str) -> Item:
    """Return a group's own rules. The provider removes AWS's default ones."""
    return {key: [_permission(rule, group_id) for rule in resource[side] or ()] for side, key in _SIDES.items()}


def _vpc_of(plan: Plan, group: PlannedResource) -> str:
    """Return the ID of a group's VPC. A group that names none is in the default VPC."""
    is_named = group.inputs.get("vpcId") or plan.find(group["vpcId"])
    return str(plan.known(group["vpcId"] if is_named else default_vpc_key(group))["VpcId"])


def _group(plan: Plan, resource: PlannedResource) -> None:
    name = resource.name if "name" in resource.unknown else resource["name"]
    group = {"GroupId": resource.id, "GroupName": name, "VpcId": _vpc_of(plan, resource)}
    plan.add(resource, "SecurityGroups", group | _inline_rules(resource, resource.id), resource.id)


def _default_group(plan: Plan, resource: PlannedResource) -> None:
    """Replace the rules that AWS gave a VPC's group. If two resources do, either may win, so their rules add up."""
    only_locks = not resource["ingress"] and not resource["egress"]
    if only_locks and not resource.inputs.get("vpcId") and not plan.find(default_vpc_key(resource)):
        return  # It empties the group of a default VPC in which the plan has nothing.
    group = plan.known(f"the default group of {_vpc_of(plan, resource)}")
    rules, is_first = _inline_rules(resource, group["GroupId"]), is_first_to_set(plan, group["GroupId"])
    plan.remember(group, resource.id).update(rules if is_first else {key: group[key] + rules[key] for key in rules})


def _rule(plan: Plan, resource: PlannedResource, side: str = "") -> None:
    group = plan.known(resource["securityGroupId"])
    permission = _permission(resource.values, group["GroupId"], resource["securityGroupRuleId"])
    group[_SIDES[side or resource["type"]]].append(permission)


def _exclusive_rules(plan: Plan, resource: PlannedResource) -> None:
    """Remove the rules that AWS gave a group. One that the plan declares would come back with the next update."""
    group, left_out = plan.known(resource["securityGroupId"]), set[str]()
    for key, listed in (("IpPermissions", "ingressRuleIds"), ("IpPermissionsEgress", "egressRuleIds")):
        kept = set(resource[listed] or ())
        group[key] = [permission for permission in group[key] if "SecurityGroupRuleId" in permission]
        declared = {permission["SecurityGroupRuleId"] for permission in group[key]}
        if kept - declared:
            raise CannotReadError("it keeps a rule that is not in the plan")
        left_out |= declared - kept
    if left_out:
        raise CannotReadError("it removes a rule that another resource of the plan makes, and either may win")


def _rule_outputs(made: Item) -> Item:
    return {"securityGroupRuleId": made["id"]}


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
            _default_group, id="sg-{vpcId}", arn="ec2:{region}:{account}:security-group/{id}", import_id=repeatable
        ),
        "vpc.SecurityGroupIngressRule": Modelled(
            partial(_rule, side="ingress"),
            id="sgr-{digest}",
            outputs=_rule_outputs,
            import_id=_group_rule(egress=False),
        ),
        "vpc.SecurityGroupEgressRule": Modelled(
            partial(_rule, side="egress"), id="sgr-{digest}", outputs=_rule_outputs, import_id=_group_rule(egress=True)
        ),
        "ec2.SecurityGroupRule": Modelled(_rule, id="sgr-{digest}", outputs=_rule_outputs),
        "ec2.VpcSecurityGroupRulesExclusive": Modelled(_exclusive_rules),
        "vpc.SecurityGroupVpcAssociation": Harmless(
            "It lets the hosts of another VPC take a group, and each host is judged with its groups.",
            despite=("securityGroupId", "vpcId"),
        ),
    },
    after=("VPC", "EKS"),  # A rule can be for the security group that EKS makes.
    bears_on_the_network=True,
    clients=("ec2",),
    regional=(single_call("ec2 describe_network_acls", "NetworkAcls"),),
    keys=("NetworkAcls",),
)
