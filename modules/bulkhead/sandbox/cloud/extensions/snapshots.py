"""EBS: a listing of snapshots keeps to the owners that it asks for. moto would add those behind every public image."""

from typing import Any

from moto.ec2.responses.elastic_block_store import ElasticBlockStore

from bulkhead.sandbox.cloud.patching import Method, around


@around(ElasticBlockStore)
def describe_snapshots(original: Method, call: Any) -> Any:
    answer = original(call)
    if asked := call._get_param("OwnerIds"):
        owners = {call.current_account if owner == "self" else owner for owner in asked}
        answer.result["Snapshots"] = [
            snapshot for snapshot in answer.result["Snapshots"] if snapshot.owner_id in owners
        ]
    return answer
