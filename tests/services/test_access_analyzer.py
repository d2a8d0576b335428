"""IAM Access Analyzer's lists of resource types are AWS's own account of what can let others in."""

import botocore.session
import pytest

from bulkhead.services import table
from bulkhead.services.base.types import Modelled

# Each has the kind whose policy is evaluated, and the provider's type that sets that policy, if there is one.
MODELLED = {
    "ApiGateway::RestApi": ("API", "apigateway.RestApiPolicy"),
    "Backup::BackupVault": ("backup vault", "backup.VaultPolicy"),
    "CloudTrail::Dashboard": ("Lake dashboard", None),
    "CloudTrail::EventDataStore": ("event data store", None),
    "CodeArtifact::Domain": ("package domain", "codeartifact.DomainPermissions"),
    "DynamoDB::Stream": ("stream of table", "dynamodb.ResourcePolicy"),
    "DynamoDB::Table": ("table", "dynamodb.ResourcePolicy"),
    "EC2::Snapshot": ("disk snapshot", "ec2.SnapshotCreateVolumePermission"),
    "ECR::Repository": ("repository", "ecr.RepositoryPolicy"),
    "EFS::FileSystem": ("file system", "efs.FileSystemPolicy"),
    "IAM::AssumeRolePolicyDocument": ("role", "iam.Role"),
    "IAM::Role": ("role", "iam.Role"),
    "IAM::User": (None, "iam.UserPolicy"),  # A user has no resource policy.
    "KMS::Key": ("key", "kms.KeyPolicy"),
    "Kinesis::Stream": ("stream", "kinesis.ResourcePolicy"),
    "Kinesis::StreamConsumer": ("stream consumer", "kinesis.ResourcePolicy"),
    "Lambda::Function": ("function", "lambda.Permission"),
    "Lambda::LayerVersion": ("layer", "lambda.LayerVersionPermission"),
    "OpenSearchService::Domain": ("search domain", "opensearch.DomainPolicy"),
    "RDS::DBClusterSnapshot": ("database snapshot", "rds.ClusterSnapshot"),
    "RDS::DBSnapshot": ("database snapshot", "rds.Snapshot"),
    "S3::AccessPoint": ("access point", "s3control.AccessPointPolicy"),
    "S3::Bucket": ("bucket", "s3.BucketPolicy"),
    "S3::Glacier": ("Glacier vault", "glacier.Vault"),
    "S3Express::AccessPoint": ("directory access point", "s3control.AccessPointPolicy"),
    "S3Express::DirectoryBucket": ("directory bucket", "s3.BucketPolicy"),
    "S3Outposts::AccessPoint": ("Outposts access point", "s3control.AccessPointPolicy"),
    "S3Outposts::Bucket": ("Outposts bucket", "s3control.BucketPolicy"),
    "S3Tables::Table": ("S3 table", "s3tables.TablePolicy"),
    "S3Tables::TableBucket": ("table bucket", "s3tables.TableBucketPolicy"),
    "SNS::Topic": ("topic", "sns.TopicPolicy"),
    "SQS::Queue": ("queue", "sqs.QueuePolicy"),
    "SecretsManager::Secret": ("secret", "secretsmanager.SecretPolicy"),
}


def test_the_table_here_has_each_type_that_access_analyzer_checks():
    model = botocore.session.get_session().get_service_model("accessanalyzer")
    checked = {name for shape in ("ResourceType", "AccessCheckResourceType") for name in model.shape_for(shape).enum}
    assert checked == {f"AWS::{name}" for name in MODELLED}


@pytest.mark.parametrize("name", MODELLED)
def test_each_of_them_is_modelled(name):
    kind, setter = MODELLED[name]
    assert kind is None or kind in table.KINDS
    assert setter is None or isinstance(table.lookup(setter), Modelled)
