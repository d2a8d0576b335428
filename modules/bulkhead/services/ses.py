"""Amazon SES: the policies that let others send mail as a domain or an address."""

from bulkhead.services.base.facts import ResourcePolicy
from bulkhead.services.base.listing import Calls, Listed, account_of
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import ResourceKind
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Harmless, Modelled, Service

IDENTITY = ResourceKind("mail identity", "ses", ("identity",))
_RECEIPT = "It only chooses which incoming mail its rules see, by its sender's range."
_SENDING = "It only says how its own account's mail is sent."
_IDENTITY = "Only its own account can send as it, unless it has a policy."
_EVENTS = "It sends events only to the destinations whose ARNs it names."


def _policy_fact(account: str, region: str, identity: str, name: str, policy: object) -> ResourcePolicy:
    """Return one of the policies of an identity, which is given by its name or its ARN."""
    arn = identity if identity.startswith("arn:") else f"arn:aws:ses:{region}:{account}:identity/{identity}"
    return ResourcePolicy(IDENTITY.name, arn, arn.partition("/")[2], policy, f"policy {name}")


def _policy(plan: Plan, resource: PlannedResource) -> None:
    """Read a policy of either version of the API, whose inputs have different names."""
    identity, name = resource["identity"] or resource["emailIdentity"], resource["policyName"] or resource["name"]
    plan.state(resource, _policy_fact(resource.account, resource.region, identity, name, resource["policy"]))


def _dkim_outputs(given: Item) -> Item:
    return {"dkimTokens": [f"{given['digest']}{number}" for number in range(3)]}


def _list_policies(caller: Calls) -> Listed:
    for identity in caller.listed("sesv2 list_email_identities", "EmailIdentities"):
        found = caller.one("sesv2 get_email_identity_policies", EmailIdentity=identity["IdentityName"])
        for name, policy in found.get("Policies", {}).items():
            yield _policy_fact(account_of(caller), caller.region, identity["IdentityName"], name, policy)


SERVICE = Service(
    "SES",
    {
        "ses.IdentityPolicy": Modelled(_policy),
        "ses.ActiveReceiptRuleSet": Harmless(_RECEIPT),
        "ses.ReceiptFilter": Harmless(_RECEIPT, despite=("cidr", "policy")),
        "ses.ReceiptRuleSet": Harmless(_RECEIPT),
        "ses.ConfigurationSet": Harmless(_SENDING, despite=("deliveryOptions.tlsPolicy",)),
        "ses.DomainDkim": Harmless(_IDENTITY, id="{domain}", outputs=_dkim_outputs),
        "ses.DomainIdentity": Harmless(
            _IDENTITY,
            id="{domain}",
            arn="ses:{region}:{account}:identity/{domain}",
            outputs=lambda given: {"verificationToken": given["digest"]},
        ),
        "ses.DomainIdentityVerification": Harmless(_IDENTITY, id="{domain}"),
        "ses.EmailIdentity": Harmless(_IDENTITY, id="{email}", arn="ses:{region}:{account}:identity/{email}"),
        "ses.EventDestination": Harmless(
            _EVENTS, despite=("cloudwatchDestinations", "kinesisDestination", "snsDestination")
        ),
        "ses.IdentityNotificationTopic": Harmless(_EVENTS),
        "ses.MailFrom": Harmless(_SENDING),
        "ses.Template": Harmless(_SENDING),
        "ses.ReceiptRule": Harmless(
            "It passes incoming mail to a bucket, or to the ARNs that it names.",
            writes_to=("s3Actions.bucketName",),
            despite=("tlsPolicy", "workmailActions.organizationArn"),
        ),
        "sesv2.EmailIdentityPolicy": Modelled(_policy),
        "sesv2.AccountSuppressionAttributes": Harmless(_SENDING),
        "sesv2.AccountVdmAttributes": Harmless(_SENDING, despite=("guardianAttributes.optimizedSharedDelivery",)),
        "sesv2.ConfigurationSet": Harmless(
            _SENDING,
            despite=(
                "deliveryOptions.tlsPolicy",
                "trackingOptions.httpsPolicy",
                "vdmOptions.guardianOptions.optimizedSharedDelivery",
            ),
        ),
        "sesv2.ConfigurationSetEventDestination": Harmless(
            _EVENTS, despite=("eventDestination", "eventDestinationName")
        ),
        "sesv2.ContactList": Harmless("Only IAM in its own account governs it.", holds_data=True),
        "sesv2.DedicatedIpAssignment": Harmless(_SENDING, despite=("destinationPoolName",)),
        "sesv2.DedicatedIpPool": Harmless(_SENDING),
        "sesv2.EmailIdentity": Harmless(
            _IDENTITY, id="{emailIdentity}", arn="ses:{region}:{account}:identity/{emailIdentity}"
        ),
        "sesv2.EmailIdentityFeedbackAttributes": Harmless(_SENDING),
        "sesv2.EmailIdentityMailFromAttributes": Harmless(_SENDING),
        "sesv2.Tenant": Harmless(_SENDING),
        "sesv2.TenantResourceAssociation": Harmless(_SENDING),
    },
    kinds=(IDENTITY,),
    clients=("ses", "sesv2"),
    regional=(_list_policies,),
    permissions=("ses:GetEmailIdentityPolicies", "ses:ListEmailIdentities"),
)
