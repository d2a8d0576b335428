"""ElastiCache: a cluster reports the security groups that it was given."""

from typing import Any

from moto.elasticache.models import CacheCluster

from bulkhead.sandbox.cloud.patching import Method, around


@around(CacheCluster, "__init__")
def _with_groups(original: Method, cluster: Any, *args: Any, **kwargs: Any) -> None:
    original(cluster, *args, **kwargs)
    cluster.security_groups = [
        {"SecurityGroupId": group_id, "Status": "active"} for group_id in cluster.security_group_ids
    ]
