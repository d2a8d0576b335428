"""What the stacks register for labs other than the deployed one."""

import json

import pytest

from bulkhead.aws.component import Scope
from bulkhead.aws.key import Key
from bulkhead.aws.network import Network
from bulkhead.spec import acls, load
from support.labs import ON_AWS, SMALLEST, edited, with_tenants
from support.plans import of_type, plan, register

HEAD, _, REST = SMALLEST.partition("tenants:\n")
A, B = REST[: REST.index("  - name: tenant-b")], REST[REST.index("  - name: tenant-b") :]
C = "  - {name: another, cidr: 10.5.0.0/16}\n"


@pytest.mark.parametrize("owner", ["platform", "tenant-a"])
def test_other_tenants_coming_going_or_moving_change_nothing(owner):
    before = plan(SMALLEST, owner)
    assert len(before) > 100
    for tenants in (C + B + A, A):
        assert plan(f"{HEAD}tenants:\n{tenants}", owner) == before


def test_a_subclass_is_known_by_its_own_name_unless_it_states_a_token():
    class TeamKey(Key):
        pass

    class Renamed(Key, token="acme:aws:Key"):
        pass

    scope = Scope("demo", "research", "us-east-1", "111111111111")
    made = register(lambda: [kind(kind.__name__, scope) for kind in (Key, TeamKey, Renamed)], load.loads(SMALLEST).lab)
    components = {token for token, _ in made if ":aws:" in token}
    assert components == {"bulkhead:aws:Key", "bulkhead:aws:TeamKey", "acme:aws:Key"}


def test_a_new_tenant_adds_only_its_account_to_the_organisation():
    before, after = plan(SMALLEST, "organization"), dict(plan(f"{HEAD}tenants:\n{C}{B}{A}", "organization"))
    assert after.pop(("organizations.Account", "another"))["email"] == "demo-another@example.com"
    assert after == before


def test_a_new_zone_or_host_moves_no_subnet_and_no_host():
    grown = edited(
        edited(SMALLEST, "count: 4", "count: 5"), "platform:", "zones: [use1-az1, use1-az2, use1-az6]\nplatform:"
    )
    before, after = plan(SMALLEST, "tenant-a"), plan(grown, "tenant-a")
    for kind in ("ec2.Subnet", "ec2.Instance", "ec2.NatGateway"):
        assert of_type(before, kind).items() <= of_type(after, kind).items()
    assert len(of_type(after, "ec2.Subnet")) == 6


@pytest.mark.parametrize(
    ("part", "kind"), [("cluster", "eks.Cluster"), ("database", "rds.Instance"), ("load_balancer", "lb.LoadBalancer")]
)
def test_each_part_switches_off_alone(part, kind):
    kinds = {"eks.Cluster", "rds.Instance", "lb.LoadBalancer"}
    resources = plan(f"{SMALLEST}    {part}: false\n", "tenant-b")
    assert {found for found, _ in resources} & kinds == kinds - {kind}
    assert not [name for _, name in resources if part.replace("_", "-") in name]


def test_a_listener_needs_a_certificate_or_a_delegated_domain():
    assert not of_type(plan(SMALLEST, "tenant-b"), "lb.Listener")

    arn = "arn:aws:acm:us-east-1:111111111111:certificate/abc"
    own = plan(f"{SMALLEST}    load_balancer: {{certificate_arn: '{arn}'}}\n", "tenant-b")
    assert own["lb.Listener", "load-balancer"]["certificateArn"] == arn
    assert not of_type(own, "acm.Certificate")

    delegated = plan(edited(SMALLEST, "platform:\n", "platform:\n  domain_delegated: true\n"), "tenant-b")
    assert delegated["acm.Certificate", "load-balancer"]["domainName"] == "tenant-b.demo.test"
    assert delegated["lb.Listener", "load-balancer"]["protocol"] == "HTTPS"


def test_a_flow_for_one_tenant_opens_nothing_for_another():
    lab = SMALLEST + "flows: [{from: platform, to: database, port: 5432, tenants: [tenant-a], reason: Backups}]\n"
    added = plan(lab, "tenant-a").keys() - plan(SMALLEST, "tenant-a").keys()
    assert added == {("vpc.SecurityGroupIngressRule", "database-in-10.0.0.0-16-tcp-5432")}
    assert plan(lab, "tenant-b") == plan(SMALLEST, "tenant-b")


def test_a_flow_that_is_approved_twice_makes_one_rule():
    lab = SMALLEST + "flows: [{from: platform, to: gpu_hosts, port: 22, reason: Again}]\n"
    assert plan(lab, "tenant-a") == plan(SMALLEST, "tenant-a")


@pytest.mark.parametrize("owner", ["organization", "platform", "tenant-a"])
def test_the_administrator_role_makes_only_the_baseline(owner):
    resources = plan(SMALLEST, owner)
    providers = {
        name: json.loads(provider.get("assumeRoles", "[{}]"))[0]
        for name, provider in of_type(resources, "pulumi:providers:aws").items()
    }
    [admin] = (
        name for name, role in providers.items() if role.get("roleArn", "").endswith("/OrganizationAccountAccessRole")
    )
    assert json.loads(providers[admin]["policy"])["Statement"][0]["Action"] == ["iam:*"]
    made = {name for (kind, name), inputs in resources.items() if "." in kind and inputs["provider"] == [admin]}
    assert made == {"provisioner", "verifier", "workload-boundary", "deploy-boundary"}
    assert all(inputs["provider"] for (kind, _), inputs in resources.items() if "." in kind)


def test_the_platform_has_no_inline_routes_or_rules():
    resources = plan(SMALLEST, "platform")
    for kind in ("ec2.RouteTable", "ec2.NetworkAcl", "ec2.SecurityGroup"):
        assert of_type(resources, kind)
        assert not any(inputs.keys() & {"routes", "ingress", "egress"} for inputs in of_type(resources, kind).values())


def test_on_aws_data_is_kept():
    kept, disposable = plan(ON_AWS, "tenant-a"), plan(SMALLEST, "tenant-a")
    released = plan(edited(ON_AWS, "name: tenant-a", "name: tenant-a\n    keep_data: false"), "tenant-a")
    for resources, keeps in ((kept, True), (disposable, False), (released, False)):
        assert resources["rds.Instance", "database"]["deletionProtection"] == keeps
        assert resources["rds.Instance", "database"]["skipFinalSnapshot"] != keeps
        assert resources["s3.Bucket", "data"]["forceDestroy"] != keeps


def test_the_longest_names_fit_aws():
    lab, tenant = "l" * 20, "t" * 29
    text = edited(edited(with_tenants(1), "name: demo", f"name: {lab}"), "name: t0", f"name: {tenant}")
    text = edited(text, "us-east-1", "ap-southeast-2") + f"github: {{repository: {'o' * 39}/{'r' * 100}}}\n"
    resources = plan(text, "organization") | plan(text, "platform") | plan(text, tenant)
    limits = {
        ("organizations.Account", "name"): 50,
        ("organizations.Policy", "content"): 5120,
        ("iam.Role", "name"): 64,
        ("s3.Bucket", "bucket"): 63,
        ("iam.Role", "assumeRolePolicy"): 2048,
        ("iam.RolePolicy", "policy"): 10240,
        ("lb.LoadBalancer", "name"): 32,
        ("lb.TargetGroup", "name"): 32,
        ("rds.Instance", "identifier"): 63,
    }
    for (kind, key), limit in limits.items():
        assert max(len(inputs[key]) for inputs in of_type(resources, kind).values()) <= limit, kind


def test_a_component_works_in_another_program():
    lab = load.loads(SMALLEST).lab
    scope = Scope("acme", "research", "us-east-1", "111111111111")
    resources = register(
        lambda: Network("mine", scope, cidr=lab.platform.cidr, zones=lab.zone_ids, acls=acls.for_platform(lab)), lab
    )
    assert resources["ec2.Vpc", "mine"]["tags"] == {"Name": "acme-research"}
