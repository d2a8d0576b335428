import pytest


@pytest.mark.parametrize("is_public", [True, False])
def test_a_cluster_is_exposed_only_in_a_public_subnet(plan, is_public):
    vpc, private, public = plan.network()
    public.values["mapPublicIpOnLaunch"] = True
    ssh = {"protocol": "tcp", "fromPort": 22, "toPort": 22, "cidrBlocks": ["0.0.0.0/0"]}
    closed = plan.add("ec2.SecurityGroup", "closed", vpcId=vpc.id)
    opened = plan.add("ec2.SecurityGroup", "open", vpcId=vpc.id, ingress=[ssh])
    groups = f"{closed.id}, {opened.id}"
    network = {"subnetId": (public if is_public else private).id, "additionalMasterSecurityGroups": groups}
    plan.add("emr.Cluster", name="spark", ec2Attributes=network)
    rules = [finding.rule for finding in plan.verify().findings if "EMR cluster spark" in finding.summary]
    assert rules == (["internet-exposure"] if is_public else [])


def test_a_cluster_in_the_default_vpc_is_not_judged(plan):
    plan.add("emr.Cluster", name="spark")
    assert plan.rules() == {"undecided"}
