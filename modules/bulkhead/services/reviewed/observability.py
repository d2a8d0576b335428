"""Grafana, X-Ray, and the parts of CloudWatch that the provider keeps in modules of their own."""

from bulkhead.services.base.types import OWN_ACCOUNT, Harmless, Service, Unmodelled

_WATCH = "It only watches its own account's resources."
_FLAG = "It only chooses which variant of a feature a user gets."
_TOKEN = "let whoever holds the token use a workspace from the internet"
_TELEMETRY = "It only turns on or lists its own account's telemetry."
_ALL_TELEMETRY = "list or turn on telemetry in every account of the organisation"
_CANARIES = "It only groups canaries."
_TRACE = "It only says how its own account's traces are sampled and kept."

SERVICE = Service(
    "Observability",
    {
        "applicationinsights.Application": Harmless(_WATCH),
        "devopsguru.EventSourcesConfig": Harmless(_WATCH),
        "devopsguru.NotificationChannel": Harmless(_WATCH),
        "devopsguru.ResourceCollection": Harmless(_WATCH),
        "devopsguru.ServiceIntegration": Harmless(_WATCH),
        "evidently.Feature": Harmless(_FLAG),
        "evidently.Launch": Harmless(_FLAG),
        "evidently.Segment": Harmless(_FLAG),
        "evidently.Project": Harmless(
            "It keeps its events in a log group or a bucket.",
            holds_data=True,
            writes_to=("dataDelivery.s3Destination.bucket",),
        ),
        "grafana.LicenseAssociation": Harmless("It only adds a licence."),
        "grafana.RoleAssociation": Harmless(
            "It lets the organisation's own users of Identity Center see one workspace."
        ),
        "grafana.Workspace": Harmless(
            "It reads its own account, only assigned users sign in, and its VPC settings admit nobody.",
            holds_data=True,
            id="g-{digest}",
            arn="grafana:{region}:{account}:/workspaces/{id}",
            outputs=lambda given: {"endpoint": "{id}.grafana-workspace.{region}.amazonaws.com".format_map(given)},
            unless=("organizationalUnits", "organizationRoleName"),
            only_if={"accountAccessType": ("CURRENT_ACCOUNT",)},
            despite=("permissionType", "networkAccessControl", "notificationDestinations", "vpcConfiguration"),
        ),
        "grafana.WorkspaceApiKey": Unmodelled(_TOKEN),
        "grafana.WorkspaceServiceAccountToken": Unmodelled(_TOKEN),
        "grafana.WorkspaceSamlConfiguration": Unmodelled(
            "let the users of an outside identity provider into a workspace"
        ),
        "grafana.WorkspaceServiceAccount": Harmless("Nobody can use it without a token, which is another resource."),
        "networkflowmonitor.Monitor": Harmless("It only measures flows within its scope."),
        "networkflowmonitor.Scope": Harmless(
            "It measures the flows of its own account.",
            only_if={"targets.targetIdentifier.targetId.accountId": OWN_ACCOUNT},
        ),
        "networkmonitor.Monitor": Harmless("It only groups probes."),
        "networkmonitor.Probe": Harmless(
            "It only times packets to a destination, over the routes that exist.",
            despite=("destination", "destinationPort"),
        ),
        "observabilityadmin.CentralizationRuleForOrganization": Unmodelled(
            "copy the logs of the organisation's accounts into one"
        ),
        "observabilityadmin.TelemetryEnrichment": Harmless(_TELEMETRY),
        "observabilityadmin.TelemetryEvaluation": Harmless(_TELEMETRY),
        "observabilityadmin.TelemetryRule": Harmless(_TELEMETRY),
        "observabilityadmin.TelemetryEvaluationForOrganization": Unmodelled(_ALL_TELEMETRY),
        "observabilityadmin.TelemetryRuleForOrganization": Unmodelled(_ALL_TELEMETRY),
        "observabilityadmin.TelemetryPipeline": Unmodelled(
            "move logs from and to places that only its own configuration names"
        ),
        "rum.AppMonitor": Harmless("It takes in events only from callers that IAM allows.", holds_data=True),
        "rum.MetricsDestination": Harmless(
            "It sends metrics to a destination in its own account.", despite=("destination", "destinationArn")
        ),
        "synthetics.Canary": Harmless(
            "It only calls out, from private addresses, and writes its results to a bucket.",
            writes_to=("artifactS3Location",),
            despite=("vpcConfig",),
        ),
        "synthetics.Group": Harmless(_CANARIES),
        "synthetics.GroupAssociation": Harmless(_CANARIES),
        "xray.EncryptionConfig": Harmless(_TRACE),
        "xray.Group": Harmless(_TRACE),
        "xray.IndexingRule": Harmless(_TRACE),
        "xray.SamplingRule": Harmless(_TRACE),
        "xray.TraceSegmentDestination": Harmless(_TRACE, despite=("destination",)),
        "xray.ResourcePolicy": Unmodelled("let another account send or read traces"),
    },
)
