"""Run the stacks under Pulumi's mocks, and collect the resources that they register."""

import asyncio
import functools
import importlib
import json
import sys

import pulumi

from bulkhead.spec import load, names
from support.commands import REPOSITORY

sys.path.append(str(REPOSITORY / "stacks"))


class _Mocks(pulumi.runtime.Mocks):
    def __init__(self, lab):
        self.resources = {}
        self.earlier = {}
        self.earlier |= {name: name for name in ("organization_id", "tenants_path", "account_id", "vpc_id", "key_arn")}
        self.earlier |= {name: name for name in ("public_zone_id", "deployer_role_arn", "tenant_link_role_arn")}
        self.earlier["accounts"] = {
            owner: owner[:12].ljust(12, "0") for owner in (names.MANAGEMENT, *lab.member_accounts)
        }
        self.earlier["private_route_tables"] = {zone: f"table-{zone}" for zone in lab.zone_ids}
        self.earlier["shared_zones"] = {service: f"zone-{service}" for service in lab.platform.shared_services}

    def new_resource(self, args):
        if args.typ == "pulumi:pulumi:StackReference":
            return args.name, {"outputs": self.earlier}
        kind = args.typ.rpartition(":")[2] if args.typ.startswith("aws:") else args.typ
        key = (f"{args.typ.split(':')[1].partition('/')[0]}.{kind}" if args.typ.startswith("aws:") else kind, args.name)
        assert key not in self.resources, f"two resources are named {key}"
        self.resources[key] = json.loads(json.dumps(args.inputs)) | {
            "provider": (args.provider or "").split("::")[-2:-1]
        }
        made_up = ("arn", "keyId", "zoneId", "allocationId", "defaultNetworkAclId", "privateIp", "masterAccountId")
        computed = {name: f"{name}-{args.name}" for name in (*made_up, "dnsName", "fqdn")} | {
            "roots": [{"id": "root"}],
            "latestVersion": 1,
            "dnsEntries": [{"dnsName": "name", "hostedZoneId": "zone"}],
            "domainValidationOptions": [{"resourceRecordName": "name", "resourceRecordValue": "value"}],
        }
        outputs = computed | args.inputs
        if kind == "Cluster":
            outputs["vpcConfig"] = {**outputs["vpcConfig"], "clusterSecurityGroupId": "eks-group"}
        return f"id-{args.name}", outputs

    def call(self, args):
        return {"insecureValue": args.args["name"]}


def register(program, lab):
    """The resources of `program()`, by their short type and their name."""
    mocks = _Mocks(lab)

    async def run():
        pulumi.runtime.settings.reset_options()
        pulumi.runtime.settings.set_root_resource(None)
        pulumi.runtime.set_mocks(mocks, project="bulkhead", stack="test", preview=False)
        program()
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.gather(*tasks)
        await pulumi.runtime.stack.wait_for_rpcs()  # raises what any of them raised

    asyncio.run(run())
    return mocks.resources


@functools.cache
def plan(text, owner):
    lab = load.loads(text).lab
    if tenant := lab.tenant(owner):
        return register(lambda: importlib.import_module("tenant_layer").build(lab, tenant), lab)
    return register(lambda: importlib.import_module(f"{owner}_layer").build(lab), lab)


def of_type(resources, kind):
    return {name: inputs for (found, name), inputs in resources.items() if found == kind}
