import pytest

from support.estate import RANGES, TENANTS, instances, subnets, tags


def subnet_ids(user, owner, tier):
    return {subnet["SubnetId"] for subnet in subnets(user, owner, tier)}


@pytest.mark.parametrize(
    ("owner", "kind", "count"), [("platform", "runner", 1), *((tenant, "gpu-host", 4) for tenant in TENANTS)]
)
def test_hosts_are_private_encrypted_and_tagged(deployed, owner, kind, count):
    hosts, ec2 = instances(deployed, owner), deployed.aws(owner, "ec2")
    assert len(hosts) == count
    for host in hosts:
        assert tags(host).items() >= {"bulkhead:role": kind, "bulkhead:owner": owner, "environment": "lab"}.items()
        assert host["MetadataOptions"]["HttpTokens"] == "required"
        assert host["SubnetId"] in subnet_ids(deployed, owner, "private")
        assert "PublicIpAddress" not in host
        assert len(host["SecurityGroups"]) == 1
        [disk] = ec2.describe_volumes(VolumeIds=[device["Ebs"]["VolumeId"] for device in host["BlockDeviceMappings"]])[
            "Volumes"
        ]
        assert (disk["Encrypted"], disk["KmsKeyId"]) == (True, deployed.outputs[owner]["key_arn"])


@pytest.mark.parametrize("owner", RANGES)
def test_clusters_are_private_and_only_gpu_pools_are_tainted(deployed, owner):
    eks, name = deployed.aws(owner, "eks"), f"sandbox-{owner}"
    cluster = eks.describe_cluster(name=name)["cluster"]
    network = cluster["resourcesVpcConfig"]
    assert (network["endpointPrivateAccess"], network["endpointPublicAccess"]) == (True, False)
    assert cluster["accessConfig"]["authenticationMode"] == "API"
    groups = [
        eks.describe_nodegroup(clusterName=name, nodegroupName=group)["nodegroup"]
        for group in eks.list_nodegroups(clusterName=name)["nodegroups"]
    ]
    pools = {
        group["labels"]["bulkhead/pool"]: (group["taints"], group["labels"].get("nvidia.com/gpu.present"))
        for group in groups
    }
    gpu = {"gpu": ([{"key": "nvidia.com/gpu", "value": "true", "effect": "NO_SCHEDULE"}], "true")}
    assert pools == {"system": ([], None)} | (gpu if owner in TENANTS else {})


@pytest.mark.parametrize("tenant", TENANTS)
def test_the_database_and_the_secrets_are_under_the_tenants_key(deployed, tenant):
    key = deployed.outputs[tenant]["key_arn"]
    assert deployed.account_id(tenant) in key
    [database] = deployed.aws(tenant, "rds").describe_db_instances()["DBInstances"]
    assert (database["PubliclyAccessible"], database["StorageEncrypted"], database["KmsKeyId"]) == (False, True, key)
    assert {subnet["SubnetIdentifier"] for subnet in database["DBSubnetGroup"]["Subnets"]} == subnet_ids(
        deployed, tenant, "private"
    )
    assert deployed.aws(tenant, "secretsmanager").describe_secret(SecretId=f"sandbox/{tenant}/app")["KmsKeyId"] == key


@pytest.mark.parametrize("tenant", TENANTS)
def test_with_no_certificate_the_load_balancer_does_not_listen(deployed, tenant):
    elb = deployed.aws(tenant, "elbv2")
    [balancer] = elb.describe_load_balancers()["LoadBalancers"]
    assert {zone["SubnetId"] for zone in balancer["AvailabilityZones"]} == subnet_ids(deployed, tenant, "public")
    assert elb.describe_listeners(LoadBalancerArn=balancer["LoadBalancerArn"])["Listeners"] == []


@pytest.mark.parametrize(("owner", "count"), [("audit", 1), ("platform", 3), ("tenant-a", 1), ("tenant-b", 1)])
def test_buckets_are_versioned_encrypted_and_never_public(deployed, owner, count):
    s3 = deployed.aws(owner, "s3")
    buckets = [{"Bucket": bucket["Name"]} for bucket in s3.list_buckets()["Buckets"]]
    assert len(buckets) == count
    for bucket in buckets:
        assert s3.get_bucket_versioning(**bucket)["Status"] == "Enabled"
        [rule] = s3.get_bucket_encryption(**bucket)["ServerSideEncryptionConfiguration"]["Rules"]
        assert deployed.account_id(owner) in rule["ApplyServerSideEncryptionByDefault"]["KMSMasterKeyID"]
        assert list(s3.get_public_access_block(**bucket)["PublicAccessBlockConfiguration"].values()) == [True] * 4
