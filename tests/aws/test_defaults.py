"""What the stacks register so that a lab deploys on real AWS, and is safe there, with no option set."""

import base64
import email

import pytest
from moto.ec2.models.instance_types import INSTANCE_TYPE_OFFERINGS
from ruamel.yaml import YAML

from bulkhead.deploy import failed_creations
from bulkhead.deploy.state import StackState
from bulkhead.spec import deployable, load, machines, model, regions
from bulkhead.spec.problems import BadLabError
from support.labs import ON_AWS, SMALLEST, edited
from support.plans import of_type, plan

RESERVATION = "cr-0123456789abcdef0"
HOSTS = "instance_type: p5.48xlarge"
GIVEN_ACCOUNT = edited(
    edited(ON_AWS, "organization: {", "organization: {id: o-a1b2c3d4e5, tenants_unit: ou-ab12-11111111, "),
    "name: tenant-b",
    "name: tenant-b\n    account: '222222222222'",
)


def problem(text):
    with pytest.raises(BadLabError) as refusal:
        load.loads(text)
    [found] = refusal.value.problems
    return found.message


def offered(region):
    offerings = INSTANCE_TYPE_OFFERINGS["availability-zone-id"][region]
    return {(offering["InstanceType"], offering["Location"]) for offering in offerings}


@pytest.mark.parametrize("region", regions.ZONES)
def test_a_default_lab_asks_only_for_types_that_its_zones_offer(region):
    text, available = edited(edited(SMALLEST, "count: 4", "count: 0"), "us-east-1", region), offered(region)
    every_zone = f"zones: [{', '.join(regions.ZONES[region])}]\n"
    for lab in (load.loads(text).lab, load.loads(text + every_zone).lab):
        groups = list(machines.groups(lab))
        assert {(group.instance_type, zone) for group in groups for zone in group.zones} <= available
        can_have_gpus = all((model.DEFAULT_GPU_TYPE, zone) in available for zone in lab.zone_ids)
        assert any(group.key == "cluster.gpu_pool" for group in groups) == can_have_gpus


def test_the_gpu_pool_is_left_out_where_it_cannot_be_made_or_is_switched_off():
    def pools(text):
        return set(of_type(plan(text, "tenant-b"), "eks.NodeGroup"))

    assert pools(SMALLEST) == {"cluster-system", "cluster-gpu"}
    assert pools(edited(SMALLEST, "us-east-1", "eu-west-1")) == {"cluster-system"}
    assert pools(f"{SMALLEST}    cluster: {{gpu_pool: false}}\n") == {"cluster-system"}


def test_a_pool_keeps_to_the_zones_that_it_names():
    text = f"{SMALLEST}    cluster: {{gpu_pool: {{size: 1, zones: [use1-az2]}}}}\n"
    groups = of_type(plan(text, "tenant-b"), "eks.NodeGroup")
    [subnet] = groups["cluster-gpu"]["subnetIds"]
    assert subnet.endswith("private-use1-az2")
    assert len(groups["cluster-system"]["subnetIds"]) == 2
    assert "the lab has no zone 'use1-az6'" in problem(edited(text, "use1-az2", "use1-az6"))


def test_only_gpu_nodes_take_their_gpus_as_mounts():
    templates = of_type(plan(SMALLEST, "tenant-b"), "ec2.LaunchTemplate")
    assert "userData" not in templates["cluster-system"]
    [part] = email.message_from_bytes(base64.b64decode(templates["cluster-gpu"]["userData"])).get_payload()
    assert part.get_content_type() == "text/x-shellscript"
    assert "--set accept-nvidia-visible-devices-as-volume-mounts=true" in part.get_payload()


def test_hosts_run_in_the_reservation_that_they_name():
    def host(keys):
        return plan(edited(SMALLEST, HOSTS, HOSTS + keys), "tenant-a")["ec2.Instance", "gpu-0"]

    on_demand = host("")
    reserved, in_a_block = (
        host(f", zones: [use1-az2], {key}: {RESERVATION}") for key in ("capacity_reservation", "capacity_block")
    )
    target = {"capacityReservationTarget": {"capacityReservationId": RESERVATION}}
    assert not on_demand.keys() & {"capacityReservationSpecification", "instanceMarketOptions"}
    assert (reserved["capacityReservationSpecification"], reserved.get("instanceMarketOptions")) == (target, None)
    assert in_a_block["capacityReservationSpecification"] == target
    assert in_a_block["instanceMarketOptions"] == {"marketType": "capacity-block"}
    assert in_a_block["rootBlockDevice"]["deleteOnTermination"] is False


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (f"capacity_block: {RESERVATION}", "is in one zone; name it in gpu_hosts.zones"),
        (f"zones: [use1-az1, use1-az2], capacity_reservation: {RESERVATION}", "is in one zone"),
        (f"zones: [use1-az1], capacity_block: {RESERVATION}, capacity_reservation: {RESERVATION}", "remove one"),
        ("zones: [use1-az1], capacity_block: cb-1", "'cb-1' is not the ID of a capacity reservation"),
    ],
)
def test_a_reservation_that_cannot_work_is_refused(keys, message):
    assert message in problem(edited(SMALLEST, HOSTS, f"{HOSTS}, {keys}"))


def test_an_account_that_the_lab_was_given_keeps_its_public_buckets_unless_it_asks():
    def kinds(text):
        return {kind for kind, _ in plan(text, "tenant-b")} & {"ebs.EncryptionByDefault", "s3.AccountPublicAccessBlock"}

    assert kinds(SMALLEST) == {"ebs.EncryptionByDefault", "s3.AccountPublicAccessBlock"}
    assert kinds(GIVEN_ACCOUNT) == {"ebs.EncryptionByDefault"}
    asking = edited(GIVEN_ACCOUNT, "name: tenant-b", "name: tenant-b\n    block_public_buckets: true")
    assert load.loads(asking).lab.blocks_public_buckets("tenant-b")
    assert not load.loads(f"{SMALLEST}    block_public_buckets: false\n").lab.blocks_public_buckets("tenant-b")


def test_the_runner_boots_with_the_tools_to_install_bulkhead_and_use_a_cluster():
    user_data = plan(SMALLEST, "platform")["ec2.Instance", "runner"]["userData"]
    assert user_data.startswith("#cloud-config\n")
    config = YAML(typ="safe").load(user_data)
    assert {"git", "python3-venv"} <= set(config["packages"])
    assert [command[2] for command in config["snap"]["commands"]] == ["aws-cli", "kubectl"]


@pytest.mark.parametrize("domain", ["example.org", "Example.COM", "mail.example.net", "acme.test", "acme.invalid"])
def test_an_address_that_nobody_can_read_is_refused_on_aws_and_the_lab_still_opens(domain):
    text = edited(ON_AWS, "}@example.org", f"}}@{domain}")
    with pytest.raises(BadLabError, match=rf"bulkhead.yaml:14: no mail reaches {domain.lower()}"):
        deployable.refuse_placeholders(load.loads(text))


@pytest.mark.parametrize(
    "text", [SMALLEST, edited(ON_AWS, "}@example.org", "}@counterexample.org")], ids=["sandbox", "real"]
)
def test_any_other_address_is_allowed(text):
    assert deployable.refuse_placeholders(load.loads(text)) is None


def test_what_failed_as_it_was_made_is_replaced_even_after_a_refresh():
    def resource(urn, kind, **more):
        return {"urn": urn, "type": f"aws:{kind}", "outputs": {}, **more}

    group = "eks/nodeGroup:NodeGroup"
    resources = [
        resource("active", group, outputs={"status": "ACTIVE"}),
        resource("degraded", group, outputs={"status": "DEGRADED"}),
        resource("just failed", group, initErrors=["VcpuLimitExceeded"]),
        resource("refreshed", group, outputs={"status": "CREATE_FAILED"}),
        resource("on its way out", group, outputs={"status": "CREATE_FAILED"}, delete=True),
        resource("slow, and holds data", "rds/instance:Instance", initErrors=["timeout"]),
    ]
    assert failed_creations.urns(StackState("stack", {"resources": resources})) == ["just failed", "refreshed"]
