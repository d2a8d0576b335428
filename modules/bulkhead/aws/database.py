"""A tenant's PostgreSQL database."""

import pulumi
import pulumi_aws as aws
from pulumi import Input, Output

from bulkhead.aws.component import Component, Scope
from bulkhead.aws.network import Network
from bulkhead.aws.security_group import SecurityGroup
from bulkhead.spec import model
from bulkhead.spec.values import Ports

POSTGRES = Ports(5432, 5432)


class Database(Component, token="bulkhead:aws:Database"):
    """A private, encrypted database. RDS keeps its password in Secrets Manager, so it is never in Pulumi's state."""

    def __init__(
        self,
        name: str,
        scope: Scope,
        network: Network,
        settings: model.Database,
        *,
        key_arn: Input[str],
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, opts)
        self.group = SecurityGroup(name, scope, network, opts=self.child())
        subnets = aws.rds.SubnetGroup(name, name=scope.name(), subnet_ids=network.subnet_ids(), opts=self.child())
        instance = aws.rds.Instance(
            name,
            identifier=scope.name(),
            engine="postgres",
            engine_version=settings.version,
            auto_minor_version_upgrade="." not in settings.version,
            allow_major_version_upgrade=True,
            instance_class=settings.instance_class,
            multi_az=settings.multi_az,
            storage_type="gp3",
            allocated_storage=settings.storage_gb,
            storage_encrypted=True,
            kms_key_id=key_arn,
            username="postgres",
            manage_master_user_password=True,
            master_user_secret_kms_key_id=key_arn,
            port=POSTGRES.first,
            db_subnet_group_name=subnets.name,
            vpc_security_group_ids=[self.group.id],
            publicly_accessible=False,
            apply_immediately=True,  # Otherwise a change waits for the maintenance window, and shows as drift.
            backup_retention_period=7,
            copy_tags_to_snapshot=True,
            deletion_protection=scope.keep_data,
            skip_final_snapshot=not scope.keep_data,
            # The name has the VPC's ID, as RDS refuses to delete a database whose snapshot's name is taken.
            final_snapshot_identifier=Output.concat(scope.name("final-"), network.vpc.id),
            opts=self.child(protect=scope.keep_data),
        )
        self.address = instance.address
        self.register_outputs({"address": self.address})
