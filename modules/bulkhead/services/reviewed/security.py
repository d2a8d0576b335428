"""Access Analyzer, Security Lake, and the services for keys, signing and applications' permissions."""

from bulkhead.services.base.types import OWN_ACCOUNT, Harmless, Service, Unmodelled

_CEDAR = "Its principals and policies are an application's own, and grant nothing in AWS."

SERVICE = Service(
    "Security",
    {
        "accessanalyzer.Analyzer": Harmless(
            "It only reports on access, and its account IDs narrow the report.",
            id="{analyzerName}",
            arn="access-analyzer:{region}:{account}:analyzer/{analyzerName}",
            despite=(
                "configuration.internalAccess.analysisRule.inclusions.accountIds",
                "configuration.unusedAccess.analysisRule.exclusions.accountIds",
            ),
        ),
        "accessanalyzer.ArchiveRule": Harmless("It only archives findings."),
        "cloudhsmv2.Cluster": Harmless(
            "It has only private addresses in the subnets that it is given.", holds_data=True, despite=("subnetIds",)
        ),
        "cloudhsmv2.Hsm": Harmless(
            "It has only a private address in its cluster's subnet.", holds_data=True, despite=("subnetId",)
        ),
        "paymentcryptography.Key": Harmless("Only IAM in its own account governs its use.", holds_data=True),
        "paymentcryptography.KeyAlias": Harmless("It only names a key."),
        "securitylake.AwsLogSource": Harmless(
            "It collects its own account's logs, if it lists that account.", only_if={"source.accounts": OWN_ACCOUNT}
        ),
        "securitylake.CustomLogSource": Unmodelled("make a role by which another account writes to the lake"),
        "securitylake.DataLake": Unmodelled(
            "gather the security logs of the organisation's accounts in one", holds_data=True
        ),
        "securitylake.Subscriber": Unmodelled("let another account read the security logs in the lake"),
        "securitylake.SubscriberNotification": Unmodelled(
            "tell an endpoint outside AWS of each new object in the lake"
        ),
        "signer.SigningJob": Harmless("It copies a signed object to a bucket.", writes_to=("destination.s3.bucket",)),
        "signer.SigningProfile": Harmless("Only its own account can sign with it.", holds_data=True),
        "signer.SigningProfilePermission": Unmodelled("let another account sign code with a profile"),
        "verifiedpermissions.IdentitySource": Harmless(
            _CEDAR,
            despite=(
                "configuration.openIdConnectConfiguration.tokenSelection.accessTokenOnly.principalIdClaim",
                "configuration.openIdConnectConfiguration.tokenSelection.identityTokenOnly.principalIdClaim",
                "policyStoreId",
                "principalEntityType",
            ),
        ),
        "verifiedpermissions.Policy": Harmless(
            _CEDAR,
            despite=(
                "definition.templateLinked.policyTemplateId",
                "definition.templateLinked.principal",
                "policyStoreId",
            ),
        ),
        "verifiedpermissions.PolicyTemplate": Harmless(_CEDAR, despite=("policyStoreId",)),
        "verifiedpermissions.Schema": Harmless(_CEDAR, despite=("policyStoreId",)),
        "verifiedpermissions.PolicyStore": Harmless(_CEDAR, holds_data=True),
    },
)
