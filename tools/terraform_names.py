"""Write bulkhead/foreign/terraform_names.json, which joins the provider's schema to the pulumi-aws SDK.

Run this after changing the version of either. It reads the SDK's source, as importing all of it takes a minute.
"""

import hashlib
import importlib.util
import json
import re
import sys
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from bulkhead.deploy.state import short_type
from bulkhead.foreign.terraform_names import TABLE, TRAITS, camel_case
from bulkhead.programs import manifest
from bulkhead.programs.fetch import fetch_missing
from bulkhead.progress import Progress
from bulkhead.sandbox.adapter.launch import ProviderProcess
from bulkhead.sandbox.adapter.naming import guess_terraform_name, pulumi_keys
from bulkhead.sandbox.adapter.terraform import Terraform

Properties = dict[str, str]
"""This maps each of Pulumi's keys to its annotation, as text."""

# These types' names follow no rule.
IRREGULAR = {
    "account.AlternativeContact": "aws_account_alternate_contact",
    "alb.LoadBalancer": "aws_alb",
    "apigateway.Response": "aws_api_gateway_gateway_response",
    "appconfig.EventIntegration": "aws_appintegrations_event_integration",
    "autoscaling.Tag": "aws_autoscaling_group_tag",
    "cfg.Recorder": "aws_config_configuration_recorder",
    "cfg.RecorderStatus": "aws_config_configuration_recorder_status",
    "cfg.Rule": "aws_config_config_rule",
    "cloudformation.CloudFormationType": "aws_cloudformation_type",
    "cloudtrail.Trail": "aws_cloudtrail",
    "cloudwatch.InternetMonitor": "aws_internetmonitor_monitor",
    "codeartifact.DomainPermissions": "aws_codeartifact_domain_permissions_policy",
    "codedeploy.Application": "aws_codedeploy_app",
    "codepipeline.Pipeline": "aws_codepipeline",
    "cognito.IdentityPoolRoleAttachment": "aws_cognito_identity_pool_roles_attachment",
    "controltower.ControlTowerControl": "aws_controltower_control",
    "datasync.EfsLocation": "aws_datasync_location_efs",
    "datasync.FsxOpenZfsFileSystem": "aws_datasync_location_fsx_openzfs_file_system",
    "datasync.LocationFsxLustre": "aws_datasync_location_fsx_lustre_file_system",
    "datasync.LocationFsxWindows": "aws_datasync_location_fsx_windows_file_system",
    "datasync.NfsLocation": "aws_datasync_location_nfs",
    "datasync.S3Location": "aws_datasync_location_s3",
    "directconnect.HostedTransitVirtualInterfaceAcceptor": "aws_dx_hosted_transit_virtual_interface_accepter",
    "directconnect.LinkAggregationGroup": "aws_dx_lag",
    "directoryservice.ServiceRegion": "aws_directory_service_region",
    "ec2.DedicatedHost": "aws_ec2_host",
    "ec2.EncryptionControl": "aws_vpc_encryption_control",
    "ec2.NetworkInterfaceSecurityGroupAttachment": "aws_network_interface_sg_attachment",
    "ec2.PeeringConnectionOptions": "aws_vpc_peering_connection_options",
    "ec2.SecurityGroupAssociation": "aws_vpc_endpoint_security_group_association",
    "ec2.VpcEndpointServiceAllowedPrinciple": "aws_vpc_endpoint_service_allowed_principal",
    "elb.ListenerPolicy": "aws_load_balancer_listener_policy",
    "elb.LoadBalancer": "aws_elb",
    "elb.LoadBalancerCookieStickinessPolicy": "aws_lb_cookie_stickiness_policy",
    "elb.SslNegotiationPolicy": "aws_lb_ssl_negotiation_policy",
    "iam.SshKey": "aws_iam_user_ssh_key",
    "lb.LoadBalancer": "aws_lb",
    "licensemanager.LicenseGrant": "aws_licensemanager_grant",
    "licensemanager.LicenseGrantAccepter": "aws_licensemanager_grant_accepter",
    "location.RouteCalculation": "aws_location_route_calculator",
    "rds.InstanceDesiredState": "aws_rds_instance_state",
    "rds.RoleAssociation": "aws_db_instance_role_association",
    "s3.BucketObjectv2": "aws_s3_object",
    "s3.BucketReplicationConfig": "aws_s3_bucket_replication_configuration",
    "ses.MailFrom": "aws_ses_domain_mail_from",
    "sns.DataProtectionPolicy": "aws_sns_topic_data_protection_policy",
    "storagegateway.CachesIscsiVolume": "aws_storagegateway_cached_iscsi_volume",
}

OLDER_NAMES = {"ec2.EncryptionControl"}
PULUMIS_OWN = {"code", "defaultAddonsToRemoves", "elasticacheReservedCacheNodeId"}
"""Terraform has no attribute of the same meaning as these properties."""

COMPUTED_NESTED_BLOCKS = {
    "additional_model_data_source",
    "cloudwatch_logging_options",
    "cold_storage_options",
    "connectivity_info",
    "ec2_configuration",
    "egress_configuration",
    "elastic_load_balancing",
    "grpc_config",
    "instances_distribution",
    "model_data_source",
    "node_options",
    "override",
    "request_configuration",
    "secrets_manager_configuration",
    "space_storage_settings",
    "storage_info",
}
"""The provider fills in these blocks within other blocks. Only a plan shows that, so the list is not complete."""

SINGLE, LIST, SET, MAP, GROUP = range(1, 6)  # These are Schema.NestedBlock.NestingMode.
DEEPEST = 8  # WAF's and QuickSight's blocks nest much further, in every combination.

SDK = Path(importlib.util.find_spec("pulumi_aws").origin).parent  # type: ignore[arg-type, union-attr]
GETTER = re.compile(r'@pulumi\.getter(?:\(name="(\w+)"\))?\n(?:    @.*\n)*    def (\w+)\(self\) -> (.*):')
LETTERS = {trait: letter for letter, trait in TRAITS.items()}


def properties_of(source: str) -> Properties:
    return {key or name: annotation for key, name, annotation in GETTER.findall(source)}


def sdk_resources() -> Iterator[tuple[str, Properties, dict[str, str]]]:
    """Yield each resource's short name and properties, with the source of each nested type of its module."""
    for folder in sorted(path.parent for path in SDK.glob("*/__init__.py")):
        nested = nested_types(folder)
        for source in map(Path.read_text, sorted(folder.glob("[a-z]*.py"))):
            if token := re.search(r'type_token\("(aws:[^"]+)"\)', source):
                yield short_type(token[1]), properties_of(source[token.end() :]), nested


def nested_types(folder: Path) -> dict[str, str]:
    parts = path.read_text().split("\nclass ")[1:] if (path := folder / "outputs.py").exists() else []
    return {part.partition("(")[0]: part for part in parts}


class Blocks:
    """The blocks of the table, each listed once under a digest of its content."""

    def __init__(self) -> None:
        self.by_digest: dict[str, dict[str, str]] = {}

    def add(self, fields: dict[str, Any], properties: Properties, nested: dict[str, str], depth: int = 0) -> str:
        """List the fields that do not follow the rule, and return the digest, which is empty if there are none."""
        keys, listed = pulumi_keys(list(fields), properties), {}
        for name, (traits, members) in fields.items():
            key = keys.get(name, camel_case(name))
            annotation, block = properties.get(key, ""), ""
            if "is_collection" in traits and annotation and "Sequence[" not in annotation:
                traits = traits - {"is_list", "is_unordered"} | {"is_single"}
            # The protocol cannot say that a block is computed, but at the top the SDK then promises a value.
            is_promised = annotation and "Optional[" not in annotation
            if "is_optional_block" in traits and (is_promised or (depth and name in COMPUTED_NESTED_BLOCKS)):
                traits = traits | {"is_computed"}
            if members and depth < DEEPEST:
                inner = re.search(r"outputs\.(\w+)", annotation)
                block = self.add(members(), properties_of(nested.get(inner[1], "") if inner else ""), nested, depth + 1)
            letters = "".join(sorted(LETTERS[trait] for trait in traits if trait in LETTERS))
            if entry := f"{letters}:{key if key != camel_case(name) else ''}:{block}".rstrip(":"):
                listed[name] = entry
        if not listed:
            return ""
        digest = hashlib.sha256(json.dumps(listed, sort_keys=True).encode()).hexdigest()[:8]
        assert self.by_digest.setdefault(digest, listed) == listed
        return digest


def fields_of(block: Any) -> dict[str, Any]:
    """Return the traits of each field of a schema's block, and a function for its own fields if it has any."""
    fields = {}
    for attribute in block.attributes:
        traits, members = type_traits(json.loads(attribute.type))
        facts = {
            "is_computed": attribute.computed and attribute.optional,
            "is_output": attribute.computed and not attribute.optional,
            "is_required": attribute.required and "is_list" in traits,
            "is_sensitive": attribute.sensitive,
        }
        fields[attribute.name] = (traits | {trait for trait, holds in facts.items() if holds}, members)
    for inner in block.block_types:
        traits = {LIST: {"is_collection"}, SET: {"is_collection", "is_unordered"}}.get(inner.nesting, {"is_object"})
        optional = set() if inner.min_items else {"is_optional_block"}
        fields[inner.type_name] = (traits | optional, lambda inner=inner: fields_of(inner.block))
    return fields


def type_traits(declared: Any) -> tuple[set[str], Any]:
    """Return the same for a cty type, which is given in JSON, such as "string" or ["list", ["object", {...}]]."""
    match declared:
        case ["object", members, *_]:
            return {"is_object"}, lambda: {name: type_traits(member) for name, member in members.items()}
        case [("list" | "set") as kind, ["object", *_] as item]:
            return {"is_collection", *["is_unordered"] * (kind == "set")}, type_traits(item)[1]
        case ["list" | "set", ["map", _]]:
            return {"is_collection", "is_map"}, None
        case ["list" | "set", _]:
            return {"is_collection", "is_list"}, None
    return set(), None


def build(schemas: Any) -> dict[str, Any]:
    blocks, resources, types = Blocks(), dict[str, list[str]](), dict[str, str]()
    known = list(schemas.resource_schemas)
    for short_name, properties, nested in sdk_resources():
        module, _, name = short_name.partition(".")
        found = IRREGULAR.get(short_name) or guess_terraform_name(module, name, known)
        is_alias = short_name in OLDER_NAMES or (module == "s3" and name.endswith("V2"))  # These are older names too.
        found = found or (guess_terraform_name(module, name.removesuffix("V2"), known) if is_alias else None)
        if not found:
            sys.exit(f"Add {short_name} to IRREGULAR.")
        fields = fields_of(schemas.resource_schemas[found].block)
        if missing := properties.keys() - pulumi_keys(list(fields), properties).values() - PULUMIS_OWN:
            print(f"{short_name} has {', '.join(sorted(missing))}, which {found} lacks.", file=sys.stderr)
        types[short_name] = found
        if not is_alias:
            if found in resources:
                print(
                    f"{short_name} and {resources[found][0]} are both {found}. Add one to OLDER_NAMES.", file=sys.stderr
                )
            resources[found] = [re.sub(r"^alb\.", "lb.", short_name), blocks.add(fields, properties, nested)]
    for name in sorted(set(known) - set(resources)):
        print(f"Pulumi has no type for {name}.", file=sys.stderr)
    result = (SDK / "iam" / "get_policy_document.py").read_text()
    document = fields_of(schemas.data_source_schemas["aws_iam_policy_document"].block)
    return {
        "versions": {"provider": manifest.programs()[manifest.AWS_PROVIDER].version, "sdk": version("pulumi-aws")},
        "policy_document": blocks.add(document, properties_of(result), nested_types(SDK / "iam")),
        "aliases": {short_name: name for short_name, name in types.items() if resources[name][0] != short_name},
        "resources": resources,
        "blocks": blocks.by_digest,
    }


def one_row_a_line(table: dict[str, Any]) -> str:
    def rows(value: Any) -> str:
        if not isinstance(value, dict):
            return json.dumps(value)
        lines = (f'"{key}":{json.dumps(value[key], separators=(",", ":"), sort_keys=True)}' for key in sorted(value))
        return "{\n" + ",\n".join(lines) + "\n}"

    return "{\n" + ",\n".join(f'"{key}":{rows(value)}' for key, value in table.items()) + "\n}\n"


if __name__ == "__main__":
    fetch_missing([manifest.AWS_PROVIDER], Progress())
    with Terraform(ProviderProcess(manifest.programs()[manifest.AWS_PROVIDER].path())) as provider:
        everything = provider.call("GetSchema")
    TABLE.write_text(one_row_a_line(build(everything)))
