"""IoT Core, whose devices have certificates and policies outside IAM, and Location Service."""

from bulkhead.services.base.types import Harmless, Service, Unmodelled

_AUTHORISER = "let clients on the internet connect as a function decides"
_REGISTRY = "It only describes or watches its own account's devices."
_DEVICE = "let devices on the internet publish, subscribe or get credentials"
_IAM_ONLY = "Only callers that IAM allows in its own account can use it."

SERVICE = Service(
    "Internet of things",
    {
        "iot.Authorizer": Unmodelled(_AUTHORISER),
        "iot.DomainConfiguration": Unmodelled(_AUTHORISER),
        "iot.BillingGroup": Harmless(_REGISTRY),
        "iot.EventConfigurations": Harmless(_REGISTRY),
        "iot.IndexingConfiguration": Harmless(_REGISTRY),
        "iot.LoggingOptions": Harmless(_REGISTRY),
        "iot.ThingType": Harmless(_REGISTRY),
        "iot.CaCertificate": Unmodelled("let any device that an authority has signed register"),
        "iot.Certificate": Unmodelled("let whoever holds its key connect from the internet", holds_data=True),
        "iot.Policy": Unmodelled(_DEVICE),
        "iot.PolicyAttachment": Unmodelled(_DEVICE),
        "iot.ThingGroupMembership": Unmodelled(_DEVICE),
        "iot.ThingPrincipalAttachment": Unmodelled(_DEVICE),
        "iot.ProvisioningTemplate": Unmodelled("give new devices certificates and policies"),
        "iot.RoleAlias": Unmodelled("let devices on the internet assume a role"),
        "iot.Thing": Harmless(_REGISTRY, holds_data=True),
        "iot.ThingGroup": Harmless(_REGISTRY, holds_data=True),
        "iot.TopicRule": Unmodelled("send devices' messages to any account or URL"),
        "iot.TopicRuleDestination": Unmodelled("send devices' messages into a VPC"),
        "location.GeofenceCollection": Harmless(_IAM_ONLY, holds_data=True),
        "location.Tracker": Harmless(_IAM_ONLY, holds_data=True),
        "location.Map": Harmless(_IAM_ONLY),
        "location.PlaceIndex": Harmless(_IAM_ONLY),
        "location.RouteCalculation": Harmless(_IAM_ONLY),
        "location.TrackerAssociation": Harmless(_IAM_ONLY),
    },
)
