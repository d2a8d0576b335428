"""OpenSearch: endpoint authorisations and data access policies. The sandbox cannot make any, so it lists none."""

import json
from typing import Any

from moto.es import urls
from moto.opensearch.responses import OpenSearchServiceResponse
from moto.opensearchserverless.responses import OpenSearchServiceServerlessResponse

from bulkhead.sandbox.cloud.patching import missing

urls.url_paths["{0}/2021-01-01/opensearch/domain/(?P<domainname>[^/]+)/listVpcEndpointAccess$"] = (
    OpenSearchServiceResponse.dispatch
)


@missing(OpenSearchServiceResponse)
def list_vpc_endpoint_access(call: Any) -> str:
    return json.dumps({"AuthorizedPrincipalList": []})


@missing(OpenSearchServiceServerlessResponse)
def list_access_policies(call: Any) -> str:
    return json.dumps({"accessPolicySummaries": []})
