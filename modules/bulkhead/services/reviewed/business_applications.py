"""The services for contact centres, calls, campaigns, mailboxes and workflows."""

from bulkhead.services.base.types import Harmless, Service, Unmodelled

_AUDIT_LOGS = "It only reads an outside application's audit logs in."
_CALL = "let any telephone call invoke a function"
_IAM_ONLY = "Only callers that IAM allows in its own account can use it."
_TRUNK = "It carries no calls until it has an origination or a termination."
_CALL_LOGS = "It records calls in its own account."
_DIAL = "let hosts outside AWS place calls"
_CALLERS = "let callers use a bot or a function through a contact flow"
_ROUTING = "It only says how a contact centre handles its calls."
_AGENTS = "let users whom IAM does not govern hear recordings and read contacts"
_CHANNEL = "It sends only the messages that IAM lets a caller send."
_MESSAGE = "It only shapes messages."
_MAIL_DOMAIN = "It only names the domain of a mail organisation."
_MAILBOX = "open mailboxes whose users sign in from the internet"

SERVICE = Service(
    "Business applications",
    {
        "appfabric.AppAuthorization": Harmless(_AUDIT_LOGS),
        "appfabric.AppAuthorizationConnection": Harmless(_AUDIT_LOGS),
        "appfabric.Ingestion": Harmless(_AUDIT_LOGS),
        "appfabric.AppBundle": Harmless("It only groups ingestions."),
        "appfabric.IngestionDestination": Unmodelled("write audit logs to any account's bucket"),
        "appintegrations.DataIntegration": Harmless("It only reads an outside application's data in."),
        "chime.SdkvoiceGlobalSettings": Harmless(
            "It writes records of calls to a bucket.", writes_to=("voiceConnector.cdrBucket",)
        ),
        "chime.SdkvoiceSipMediaApplication": Unmodelled(_CALL),
        "chime.SdkvoiceSipRule": Unmodelled(_CALL),
        "chime.SdkvoiceVoiceProfileDomain": Harmless(_IAM_ONLY, holds_data=True),
        "chime.VoiceConnector": Harmless(_TRUNK),
        "chime.VoiceConnectorGroup": Harmless(_TRUNK),
        "chime.VoiceConnectorLogging": Harmless(_CALL_LOGS),
        "chime.VoiceConnectorStreaming": Harmless(_CALL_LOGS),
        "chime.VoiceConnectorOrigination": Unmodelled("send calls to hosts outside AWS"),
        "chime.VoiceConnectorTermination": Unmodelled(_DIAL),
        "chime.VoiceConnectorTerminationCredentials": Unmodelled(_DIAL),
        "chimesdkmediapipelines.MediaInsightsPipelineConfiguration": Harmless(
            "It writes recordings to a bucket, and insights to the ARNs that it names.",
            writes_to=(
                "elements.amazonTranscribeCallAnalyticsProcessorConfiguration.postCallAnalyticsSettings.outputLocation",
                "elements.s3RecordingSinkConfiguration.destination",
            ),
        ),
        "connect.BotAssociation": Unmodelled(_CALLERS),
        "connect.LambdaFunctionAssociation": Unmodelled(_CALLERS),
        "connect.ContactFlow": Harmless(_ROUTING),
        "connect.ContactFlowModule": Harmless(_ROUTING),
        "connect.HoursOfOperation": Harmless(_ROUTING),
        "connect.Queue": Harmless(_ROUTING),
        "connect.QuickConnect": Harmless(_ROUTING),
        "connect.RoutingProfile": Harmless(_ROUTING),
        "connect.UserHierarchyGroup": Harmless(_ROUTING),
        "connect.UserHierarchyStructure": Harmless(_ROUTING),
        "connect.Vocabulary": Harmless(_ROUTING),
        "connect.Instance": Unmodelled("open a contact centre whose users sign in from the internet", holds_data=True),
        "connect.InstanceStorageConfig": Harmless(
            "It writes recordings to a bucket or to the stream that it names.",
            writes_to=("storageConfig.s3Config.bucketName",),
        ),
        "connect.PhoneNumber": Unmodelled("let anyone call a contact centre", holds_data=True),
        "connect.PhoneNumberContactFlowAssociation": Unmodelled("let anyone who calls run a contact flow"),
        "connect.SecurityProfile": Unmodelled(_AGENTS),
        "connect.User": Unmodelled(_AGENTS),
        "customerprofiles.Domain": Harmless(
            "IAM governs calls to it, and it exports matches to a bucket.",
            holds_data=True,
            unless=("deadLetterQueueUrl",),
            writes_to=(
                "matching.exportingConfig.s3Exporting.s3BucketName",
                "ruleBasedMatching.exportingConfig.s3Exporting.s3BucketName",
            ),
        ),
        "customerprofiles.Profile": Harmless(
            "It is one customer's record, whose account number is not AWS's.",
            holds_data=True,
            despite=("accountNumber",),
        ),
        "pinpoint.AdmChannel": Harmless(_CHANNEL),
        "pinpoint.ApnsChannel": Harmless(_CHANNEL),
        "pinpoint.ApnsSandboxChannel": Harmless(_CHANNEL),
        "pinpoint.ApnsVoipChannel": Harmless(_CHANNEL),
        "pinpoint.ApnsVoipSandboxChannel": Harmless(_CHANNEL),
        "pinpoint.BaiduChannel": Harmless(_CHANNEL),
        "pinpoint.EmailChannel": Harmless(_CHANNEL),
        "pinpoint.GcmChannel": Harmless(_CHANNEL),
        "pinpoint.SmsChannel": Harmless(_CHANNEL),
        "pinpoint.App": Harmless(_IAM_ONLY, holds_data=True, unless=("campaignHook.webUrl",)),
        "pinpoint.EmailTemplate": Harmless(_MESSAGE),
        "pinpoint.Smsvoicev2ConfigurationSet": Harmless(_MESSAGE),
        "pinpoint.EventStream": Harmless(
            "It writes only to the destination whose ARN it names.", despite=("destinationStreamArn",)
        ),
        "pinpoint.Smsvoicev2OptOutList": Harmless(_IAM_ONLY, holds_data=True),
        "pinpoint.Smsvoicev2PhoneNumber": Harmless(_CHANNEL, holds_data=True, unless=("twoWayChannelEnabled",)),
        "swf.Domain": Harmless(_IAM_ONLY, holds_data=True),
        "workmail.DefaultDomain": Harmless(_MAIL_DOMAIN, despite=("organizationId",)),
        "workmail.Domain": Harmless(_MAIL_DOMAIN, despite=("organizationId",)),
        "workmail.Group": Unmodelled("pass anyone's mail on to its members"),
        "workmail.Organization": Unmodelled(_MAILBOX, holds_data=True),
        "workmail.User": Unmodelled(_MAILBOX, holds_data=True),
    },
)
