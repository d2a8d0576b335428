"""The services that move, process and share data sets. IAM judges the roles that they are given."""

from bulkhead.services.base.types import Harmless, Service, Unmodelled

_CLEAN_ROOM = "let other accounts query tables and receive the results"
_UNPUBLISHED = "It is private until it is published, which no resource does."
_CATALOGUE = "It only describes entries of a catalogue."
_BLUEPRINT = "let a domain's projects make resources and data grants in an account"
_KDB = "Only the clusters of its environment can read it."
_PLUGIN = "It does nothing until a connector uses it."

SERVICE = Service(
    "Analytics",
    {
        "appflow.ConnectorProfile": Unmodelled("keep the credentials with which flows reach a service outside AWS"),
        "appflow.Flow": Unmodelled("copy data to a service outside AWS, or to another account's bucket"),
        "cleanrooms.Collaboration": Unmodelled(_CLEAN_ROOM),
        "cleanrooms.Membership": Unmodelled(_CLEAN_ROOM),
        "cleanrooms.ConfiguredTable": Unmodelled("offer a table's columns to a collaboration of accounts"),
        "cloudsearch.Domain": Harmless(
            "It refuses everyone else until it has an access policy, which is another resource.",
            holds_data=True,
            despite=("endpointOptions.tlsSecurityPolicy", "scalingParameters.desiredReplicationCount"),
        ),
        "cloudsearch.DomainServiceAccessPolicy": Unmodelled("let anyone search or change a domain's documents"),
        "dataexchange.DataSet": Harmless(_UNPUBLISHED, holds_data=True),
        "dataexchange.Revision": Harmless(_UNPUBLISHED, holds_data=True),
        "dataexchange.EventAction": Unmodelled("export each new revision to a bucket of any account"),
        "dataexchange.RevisionAssets": Unmodelled(
            "give a data set's subscribers objects, or access to a bucket and its keys", holds_data=True
        ),
        "datapipeline.Pipeline": Harmless("It does nothing until it has a definition, which is another resource."),
        "datapipeline.PipelineDefinition": Unmodelled("start instances and copy data to anywhere"),
        "datazone.AssetType": Harmless(_CATALOGUE),
        "datazone.FormType": Harmless(_CATALOGUE),
        "datazone.Domain": Unmodelled("open a portal whose users are granted data outside IAM", holds_data=True),
        "datazone.Environment": Unmodelled("make roles and data grants in any associated account", holds_data=True),
        "datazone.EnvironmentBlueprintConfiguration": Unmodelled(_BLUEPRINT),
        "datazone.EnvironmentProfile": Unmodelled(_BLUEPRINT),
        "datazone.Glossary": Harmless(_CATALOGUE, holds_data=True),
        "datazone.GlossaryTerm": Harmless(_CATALOGUE, holds_data=True),
        "datazone.Project": Unmodelled("subscribe its members to other projects' data", holds_data=True),
        "datazone.UserProfile": Unmodelled("let a user into a domain"),
        "finspace.KxCluster": Unmodelled("serve a database into a VPC, from AWS's own network", holds_data=True),
        "finspace.KxDatabase": Harmless(_KDB, holds_data=True),
        "finspace.KxDataview": Harmless(_KDB, holds_data=True),
        "finspace.KxVolume": Harmless(_KDB, holds_data=True),
        "finspace.KxEnvironment": Harmless(
            "It is joined to no network unless it names a transit gateway.",
            holds_data=True,
            unless=("transitGatewayConfiguration",),
        ),
        "finspace.KxScalingGroup": Harmless("It only reserves hosts."),
        "finspace.KxUser": Unmodelled("let a role connect to an environment's clusters"),
        "kinesisanalyticsv2.Application": Harmless(
            "It has only private addresses, and writes where its role may.",
            holds_data=True,
            despite=(
                "applicationConfiguration.sqlApplicationConfiguration.outputs.destinationSchema",
                "applicationConfiguration.vpcConfiguration",
            ),
        ),
        "kinesisanalyticsv2.ApplicationSnapshot": Harmless("It cannot be shared.", holds_data=True),
        "mskconnect.Connector": Unmodelled("copy topics to or from any system that its plugin can reach"),
        "mskconnect.CustomPlugin": Harmless(_PLUGIN),
        "mskconnect.WorkerConfiguration": Harmless(_PLUGIN),
        "mwaa.Environment": Harmless(
            "Its web server and its workers have only private addresses.",
            holds_data=True,
            id="{name}",
            arn="airflow:{region}:{account}:environment/{name}",
            only_if={"webserverAccessMode": ("PRIVATE_ONLY",)},
            despite=("networkConfiguration",),
        ),
        "opensearchingest.Pipeline": Unmodelled(
            "take in data at a public endpoint, and write it to any account's domain or bucket", holds_data=True
        ),
        "redshiftdata.Statement": Unmodelled(
            "run any SQL, which can share a database or unload it to another account", holds_data=True
        ),
    },
)
