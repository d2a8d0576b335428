"""Parse private hosted zones, Resolver rules, and each VPC's DNS settings."""

from collections import defaultdict

from bulkhead.estate.dns import DnsModel, ForwardingRule, Zone
from bulkhead.estate.ranges import format_address, parse_cidr
from bulkhead.services.base.responses import Gap, Item, Responses


def read(responses: Responses) -> DnsModel:
    """Return the DNS part of the estate."""
    zones = [
        Zone(
            item["Id"].rpartition("/")[2],
            _normal_name(item["Name"]),
            responses.current.account,
            [str(vpc["VPCId"]) for vpc in item["VPCs"]],
            [str(vpc["VPCId"]) for vpc in item.get("AuthorizedVPCs") or ()],
            _records(item),
        )
        for item in responses.items_of("HostedZones")
        if (item.get("Config") or {}).get("PrivateZone") and not responses.lacks(item, "VPCs", item["Id"])
    ]
    rules = {
        item["Id"]: (
            item["RuleType"],
            ForwardingRule(str(item["Id"]), _normal_name(item["DomainName"]), responses.account_of(item)),
        )
        for item in responses.items_of("ResolverRules")
    }
    forwarded = defaultdict(list)
    for item in responses.items_of("ResolverRuleAssociations"):
        if (rule_id := item["ResolverRuleId"]) not in rules and "autodefined" not in rule_id:
            responses.gaps.append(Gap(responses.current.account, rule_id, "a VPC uses this rule, which is not listed"))
        elif rule_id in rules and rules[rule_id][0] == "FORWARD":
            forwarded[item["VPCId"]].append(rules[rule_id][1])
    return DnsModel(zones, _obstacles(responses), dict(forwarded))


def _normal_name(text: str) -> str:
    """Return a name in lower case with no final dot. Route 53 writes a wildcard's `*` as an octal escape."""
    return text.lower().rstrip(".").replace("\\052", "*")


def _records(zone: Item) -> dict[str, list[str]]:
    records: dict[str, list[str]] = defaultdict(list)
    for record in zone.get("ResourceRecordSets") or ():
        answers = records[_normal_name(record["Name"])]  # A name with only other records still hides a wildcard.
        if record["Type"] in ("A", "AAAA", "CNAME"):
            answers += [_normal_name(entry["Value"]) for entry in record.get("ResourceRecords") or ()]
            answers += [_normal_name(record["AliasTarget"]["DNSName"])] if record.get("AliasTarget") else []
    return dict(records)


def _obstacles(responses: Responses) -> dict[str, str]:
    """Return why a VPC does not use its private zones, for each that does not."""
    servers = {
        item["DhcpOptionsId"]: [entry["Value"] for entry in setting["Values"]]
        for item in responses.items_of("DhcpOptions")
        for setting in item["DhcpConfigurations"]
        if setting["Key"] == "domain-name-servers"
    }
    obstacles = {}
    for vpc in responses.items_of("Vpcs"):
        for attribute in ("EnableDnsHostnames", "EnableDnsSupport"):
            if vpc.get(attribute) is False:
                obstacles[vpc["VpcId"]] = f"{attribute} is off"
        aws_servers = [
            "AmazonProvidedDNS",
            "169.254.169.253",
            "fd00:ec2::253",
            format_address(parse_cidr(vpc.get("CidrBlock", "::/0"))[0] + 2),
        ]
        if others := [server for server in servers.get(vpc.get("DhcpOptionsId"), ()) if server not in aws_servers]:
            obstacles[vpc["VpcId"]] = f"its DHCP options name the DNS server {others[0]}"
    return obstacles
