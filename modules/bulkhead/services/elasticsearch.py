"""Amazon Elasticsearch Service, which is OpenSearch Service under its former name. `opensearch` lists its domains."""

from bulkhead.services import opensearch
from bulkhead.services.base.types import Service

SERVICE = Service(
    "Elasticsearch",
    {
        "elasticsearch.Domain": opensearch.domain_row(
            "accessPolicies", "vpcOptions"
        ),  # The reader of both types reads these.
        "elasticsearch.DomainPolicy": opensearch.DOMAIN_POLICY,
        "elasticsearch.VpcEndpoint": opensearch.ENDPOINT,
        "elasticsearch.DomainSamlOptions": opensearch.SAML_OPTIONS,
    },
    after=("VPC filters", "EKS"),
    bears_on_the_network=True,
    keys=("DomainStatusList",),  # A snapshot that someone has put together by hand may have these.
)
