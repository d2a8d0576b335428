"""Isolation as the hosts meet it. Each refusal stands beside its twin that works."""

import json
import shlex

import pytest

from support.host_settings import SECRET

A0, A1, B0 = "tenant-a-gpu-0", "tenant-a-gpu-1", "tenant-b-gpu-0"

CONNECTS = "import socket, sys; socket.create_connection((sys.argv[1], int(sys.argv[2])), 1)"
LOGS_IN = r"""import socket, sys
link = socket.create_connection((sys.argv[1], 5432), 2)
link.sendall(b"\0\0\0\x09\0\3\0\0\0"); print(link.recv(99))"""


def python(host, program, *arguments):
    return host.run(shlex.join(["python3", "-c", program, *map(str, arguments)]))


def reaches(host, address, port=22):
    done = python(host, CONNECTS, address, port)
    assert done.succeeded or "timed out" in done.stderr, done.stderr
    return done.succeeded


def resolved(host, name):
    return host.run("getent ahostsv4 %s", name).stdout.partition(" ")[0]


def address_of(sandbox, name):
    return sandbox.host(name).interface("eth0").addresses[0]


def runner_address(user):
    """Return the address from which a host sees `fleet ssh` come."""
    return user.run("fleet", "ssh", A0, "echo $SSH_CLIENT").stdout.split()[0]


def routes_to(ec2, cidr):
    """Return each table that sends the range over a peering, with that peering."""
    tables = ec2.describe_route_tables()["RouteTables"]
    routes = ((table, route) for table in tables for route in table["Routes"] if "VpcPeeringConnectionId" in route)
    return {
        table["RouteTableId"]: route["VpcPeeringConnectionId"]
        for table, route in routes
        if route["DestinationCidrBlock"] == cidr
    }


def open_wide(ec2):
    """Let all private addresses through every ACL and every group of an account."""
    for acl in ec2.describe_network_acls()["NetworkAcls"]:
        for egress in (False, True):
            entry = {"RuleNumber": 1, "Protocol": "-1", "RuleAction": "allow", "CidrBlock": "10.0.0.0/8"}
            ec2.create_network_acl_entry(NetworkAclId=acl["NetworkAclId"], Egress=egress, **entry)
    anyone = [{"IpProtocol": "-1", "IpRanges": [{"CidrIp": "10.0.0.0/8"}]}]
    for group in ec2.describe_security_groups()["SecurityGroups"]:
        ec2.authorize_security_group_ingress(GroupId=group["GroupId"], IpPermissions=anyone)
        ec2.authorize_security_group_egress(GroupId=group["GroupId"], IpPermissions=anyone)


def a_tenant_reaches_and_resolves_its_own_and_what_is_shared_and_no_other_tenant(sandbox, user):
    a, b = sandbox.host(A0), sandbox.host(B0)
    assert runner_address(user).startswith("10.0.")
    assert (reaches(a, address_of(sandbox, A1)), reaches(a, address_of(sandbox, B0))) == (True, False)
    name = "gpu-0.tenant-b.sandbox.internal"
    assert (resolved(b, name), resolved(a, name)) == (address_of(sandbox, B0), "")
    endpoint = resolved(a, "sts.us-east-1.amazonaws.com")
    assert (endpoint[:5], reaches(a, endpoint, 443), reaches(a, endpoint, 22)) == ("10.0.", True, False)

    [database] = sandbox.session("tenant-a").client("rds").describe_db_instances()["DBInstances"]
    assert "only answers" in python(a, LOGS_IN, database["Endpoint"]["Address"]).stdout
    assert "timed out" in python(b, LOGS_IN, database["Endpoint"]["Address"]).stderr


def a_host_has_its_own_roles_permissions_and_none_in_another_tenant(sandbox):
    a, secrets = sandbox.host(A0), sandbox.session("tenant-a").client("secretsmanager")
    secrets.put_secret_value(SecretId="sandbox/tenant-a/app", SecretString=SECRET)
    own = json.loads(a.check_output("aws secretsmanager get-secret-value --secret-id sandbox/tenant-a/app"))
    assert own["SecretString"] == SECRET
    other = sandbox.session("tenant-b").client("secretsmanager").describe_secret(SecretId="sandbox/tenant-b/app")["ARN"]
    assert "(AccessDeniedException)" in a.run("aws secretsmanager get-secret-value --secret-id %s", other).stderr

    def assume(tenant):
        """Have the host assume a new role in the tenant's account that trusts tenant-a's hosts."""
        hosts = sandbox.session("tenant-a").client("iam").get_role(RoleName="sandbox-gpu-hosts")["Role"]["Arn"]
        trust = json.dumps(
            {
                "Version": "2012-10-17",
                "Statement": [{"Effect": "Allow", "Principal": {"AWS": hosts}, "Action": "sts:AssumeRole"}],
            }
        )
        iam = sandbox.session(tenant).client("iam")
        role = iam.create_role(RoleName="helper", AssumeRolePolicyDocument=trust)["Role"]
        tried = a.run("aws sts assume-role --role-session-name me --role-arn %s", role["Arn"])
        iam.delete_role(RoleName="helper")
        return tried

    assert "assumed-role/helper/me" in assume("tenant-a").stdout
    assert "(AccessDenied)" in assume("tenant-b").stderr


def a_deleted_route_cuts_off_one_tenant_until_drift_is_fixed(sandbox, user):
    platform = sandbox.session("platform").client("ec2")
    for table in routes_to(platform, "10.10.0.0/16"):
        platform.delete_route(RouteTableId=table, DestinationCidrBlock="10.10.0.0/16")
    with pytest.raises(RuntimeError, match="timed out"):
        sandbox.host(A0).run("true")
    assert sandbox.host(B0).check_output("hostname") == B0
    user.run("drift", "--fix", "--only=tenant-a", "--yes")
    assert sandbox.host(A0).check_output("hostname") == A0


def a_peering_forwards_nothing_onward_whatever_the_routes_and_rules(sandbox, user):
    platform, a, b = (sandbox.session(owner).client("ec2") for owner in ("platform", "tenant-a", "tenant-b"))
    for ec2, far in ((a, "10.20.0.0/16"), (b, "10.10.0.0/16")):
        for table, peering in routes_to(ec2, "10.0.0.0/16").items():
            ec2.create_route(RouteTableId=table, DestinationCidrBlock=far, VpcPeeringConnectionId=peering)
    for ec2 in (a, b, platform):
        open_wide(ec2)
    host = sandbox.host(A0)
    runner = runner_address(user)
    host.check_output("ip route add 10.20.0.0/16 via %s dev eth0 onlink", runner)
    assert "refused" in python(host, CONNECTS, runner, 22).stderr  # so the way to the platform is open now
    assert not reaches(host, address_of(sandbox, B0))

    # The cloud knows nothing of a route on a host, so there the kernel and the checker must differ.
    host.check_output("ip route add blackhole 10.10.0.0/17")
    host.check_output("ip route add blackhole 198.51.100.7")
    found = user.json("verify", "--live", status=1)
    rules = {finding["rule"] for finding in found["findings"]}
    assert ({"stray-route", "live-disagreement"} <= rules, "tenant-path" in rules) == (True, False)
    disagreements = [finding for finding in found["findings"] if finding["rule"] == "live-disagreement"]
    assert all("gpu-0" in finding["subject"] for finding in disagreements)


@pytest.mark.slow
@pytest.mark.usefixtures("configuration")
def test_isolation_from_inside_the_hosts(bulkhead_sandbox, sandbox_user):
    """These share one boot of the hosts, and each leaves more changed than the one before."""
    a_tenant_reaches_and_resolves_its_own_and_what_is_shared_and_no_other_tenant(bulkhead_sandbox, sandbox_user)
    a_host_has_its_own_roles_permissions_and_none_in_another_tenant(bulkhead_sandbox)
    a_deleted_route_cuts_off_one_tenant_until_drift_is_fixed(bulkhead_sandbox, sandbox_user)
    a_peering_forwards_nothing_onward_whatever_the_routes_and_rules(bulkhead_sandbox, sandbox_user)
