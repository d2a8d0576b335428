"""The table of Terraform's names agrees with the pinned provider and the SDK."""

from importlib.metadata import version

import pytest

from bulkhead.foreign import terraform_names
from bulkhead.programs import manifest
from support import provider_types


def test_the_table_is_of_the_pinned_versions():
    pinned = {"provider": manifest.programs()[manifest.AWS_PROVIDER].version, "sdk": version("pulumi-aws")}
    assert terraform_names.table()["versions"] == pinned, "run tools/terraform_names.py"


def test_every_type_of_the_sdk_has_a_terraform_name():
    assert set(terraform_names.terraform_types()) == set(provider_types.all_types()), "run tools/terraform_names.py"


@pytest.mark.parametrize(
    ("terraform_type", "short_name", "attribute", "key", "is_single"),
    [
        ("aws_route_table", "ec2.RouteTable", "route", "routes", False),
        ("aws_db_instance", "rds.Instance", "db_subnet_group_name", "dbSubnetGroupName", False),
        ("aws_eks_cluster", "eks.Cluster", "vpc_config", "vpcConfig", True),
        ("aws_alb", "lb.LoadBalancer", "access_logs", "accessLogs", True),
        ("aws_api_gateway_stage", "apigateway.Stage", "rest_api_id", "restApi", False),
        ("random_id", "terraform:random_id", "byte_length", "byteLength", False),
    ],
)
def test_names_and_shapes(terraform_type, short_name, attribute, key, is_single):
    found, attributes = terraform_names.pulumi_type(terraform_type)
    assert (found, attributes[attribute].key, attributes[attribute].is_single) == (short_name, key, is_single)
