"""The services that configure, govern and test an account's resources."""

from bulkhead.services.base.types import Harmless, Service, Unmodelled

_SETTING = "Only IAM in its own account governs who reads the configuration."
_EXTENSION = "It calls only the ARNs that it names."
_SHIFT = "It only concerns moving traffic away from an impaired zone."
_CHAT = "let the members of a chat channel run commands with a role"
_LICENCE = "It only counts the use of licences."
_NOTICE = "It only tells people of events in its own account."
_OTHERS_EVENTS = "gather the notifications of other accounts of the organisation"
_GROUP = "It only groups its own account's resources."
_SWITCH = "It only switches health checks on and off."
_READINESS = "It only compares the settings of replicas."
_LABEL = "It only labels resources."
_CATALOGUE = "It only lists templates, and neither launches nor shares them."
_QUOTA = "It only asks for quotas or watches them."
_PAGE = "It only says who is paged, and how."

SERVICE = Service(
    "Management and governance",
    {
        "appconfig.Application": Harmless(_SETTING),
        "appconfig.Environment": Harmless(_SETTING),
        "appconfig.Deployment": Harmless(_SETTING),
        "appconfig.ConfigurationProfile": Harmless(_SETTING, holds_data=True),
        "appconfig.HostedConfigurationVersion": Harmless(_SETTING, holds_data=True),
        "appconfig.DeploymentStrategy": Harmless(
            "It sets the pace of a rollout, and is copied at most to its own account's SSM.", despite=("replicateTo",)
        ),
        "appconfig.EventIntegration": Harmless("It only filters a partner's events for its own account."),
        "appconfig.Extension": Harmless(_EXTENSION),
        "appconfig.ExtensionAssociation": Harmless(_EXTENSION),
        "arcregionswitch.Plan": Unmodelled(
            "fail over databases, routing and capacity, through roles in other accounts"
        ),
        "arczonalshift.AutoshiftObserverNotificationStatus": Harmless(_SHIFT),
        "arczonalshift.ZonalAutoshiftConfiguration": Harmless(_SHIFT),
        "autoscalingplans.ScalingPlan": Harmless(
            "Its policies only change capacity.", despite=("scalingInstructions.scalingPolicyUpdateBehavior",)
        ),
        "chatbot.SlackChannelConfiguration": Unmodelled(_CHAT),
        "chatbot.TeamsChannelConfiguration": Unmodelled(_CHAT),
        "controltower.Baseline": Unmodelled("make roles, trails and stacks in every account of an organisational unit"),
        "controltower.ControlTowerControl": Harmless("It only forbids or detects things in an organisational unit."),
        "controltower.LandingZone": Unmodelled(
            "make roles in every account, and send their logs to one", holds_data=True
        ),
        "fis.ExperimentTemplate": Harmless(
            "It disturbs resources of its own account, with a role that IAM judges.",
            only_if={"experimentOptions.accountTargeting": ("single-account",)},
            writes_to=(
                "logConfiguration.s3Configuration.bucketName",
                "experimentReportConfiguration.outputs.s3Configuration.bucketName",
            ),
        ),
        "fis.TargetAccountConfiguration": Unmodelled("let an experiment disturb another account's resources"),
        "licensemanager.Association": Harmless(_LICENCE),
        "licensemanager.LicenseConfiguration": Harmless(_LICENCE),
        "licensemanager.LicenseGrant": Unmodelled("let another account use a licence"),
        "licensemanager.LicenseGrantAccepter": Unmodelled("take up a licence that another account has granted"),
        "notifications.ChannelAssociation": Harmless(_NOTICE),
        "notifications.ContactsEmailContact": Harmless(_NOTICE),
        "notifications.EventRule": Harmless(_NOTICE),
        "notifications.ManagedNotificationAccountContactAssociation": Harmless(_NOTICE),
        "notifications.ManagedNotificationAdditionalChannelAssociation": Harmless(_NOTICE),
        "notifications.NotificationConfiguration": Harmless(_NOTICE),
        "notifications.NotificationHub": Harmless(_NOTICE),
        "notifications.OrganizationalUnitAssociation": Unmodelled(_OTHERS_EVENTS),
        "notifications.OrganizationsAccess": Unmodelled(_OTHERS_EVENTS),
        "outposts.CapacityTask": Harmless("It only divides an Outpost's hardware among instance types."),
        "rbin.Rule": Harmless("It only keeps deleted snapshots and images for a time.", holds_data=True),
        "resiliencehub.ResiliencyPolicy": Harmless("Its policy only states targets for recovery.", despite=("policy",)),
        "resourceexplorer.Index": Harmless("It only indexes its own account's resources."),
        "resourceexplorer.View": Harmless("It only searches its own account's resources.", unless=("scope",)),
        "resourcegroups.Group": Harmless(_GROUP, id="{name}", arn="resource-groups:{region}:{account}:group/{name}"),
        "resourcegroups.Resource": Harmless(_GROUP),
        "route53recoverycontrol.Cluster": Harmless(
            "Its endpoints answer only calls that IAM allows.", despite=("networkType",)
        ),
        "route53recoverycontrol.ControlPanel": Harmless(_SWITCH),
        "route53recoverycontrol.RoutingControl": Harmless(_SWITCH),
        "route53recoverycontrol.SafetyRule": Harmless(_SWITCH),
        "route53recoveryreadiness.Cell": Harmless(_READINESS),
        "route53recoveryreadiness.ReadinessCheck": Harmless(_READINESS),
        "route53recoveryreadiness.RecoveryGroup": Harmless(_READINESS),
        "route53recoveryreadiness.ResourceSet": Harmless(_READINESS),
        "serverlessrepository.CloudFormationStack": Unmodelled(
            "make any resource, from a template that the plan does not show", holds_data=True
        ),
        "servicecatalog.AppregistryApplication": Harmless(_LABEL),
        "servicecatalog.AppregistryAttributeGroup": Harmless(_LABEL),
        "servicecatalog.AppregistryAttributeGroupAssociation": Harmless(_LABEL),
        "servicecatalog.BudgetResourceAssociation": Harmless(_LABEL),
        "servicecatalog.TagOption": Harmless(_LABEL),
        "servicecatalog.TagOptionResourceAssociation": Harmless(_LABEL),
        "servicecatalog.Constraint": Unmodelled("let a product's users launch it with a role, or into other accounts"),
        "servicecatalog.OrganizationsAccess": Unmodelled("let portfolios be shared with the whole organisation"),
        "servicecatalog.Portfolio": Harmless(_CATALOGUE),
        "servicecatalog.Product": Harmless(_CATALOGUE),
        "servicecatalog.ProductPortfolioAssociation": Harmless(_CATALOGUE),
        "servicecatalog.ProvisioningArtifact": Harmless(_CATALOGUE),
        "servicecatalog.PortfolioShare": Unmodelled("let other accounts launch a portfolio's products"),
        "servicecatalog.PrincipalPortfolioAssociation": Unmodelled(
            "let principals launch products, in each account that the portfolio is shared with"
        ),
        "servicecatalog.ProvisionedProduct": Unmodelled(
            "make any resource in any account, from a template that the plan does not show", holds_data=True
        ),
        "servicecatalog.ServiceAction": Unmodelled("let a product's users run an SSM document with a role"),
        "servicequotas.AutoManagement": Harmless(_QUOTA),
        "servicequotas.ServiceQuota": Harmless(_QUOTA),
        "servicequotas.Template": Harmless(_QUOTA),
        "servicequotas.TemplateAssociation": Harmless(_QUOTA),
        "ssmcontacts.Contact": Harmless(_PAGE),
        "ssmcontacts.ContactChannel": Harmless(_PAGE),
        "ssmcontacts.Plan": Harmless(_PAGE),
        "ssmincidents.ReplicationSet": Harmless("It keeps incidents in regions of its own account.", holds_data=True),
        "ssmincidents.ResponsePlan": Harmless(
            "It pages people, and runs automations in its own account.",
            only_if={"action.ssmAutomations.targetAccount": ("RESPONSE_PLAN_OWNER_ACCOUNT",)},
        ),
        "uxc.AccountCustomizations": Harmless(
            "It only changes how the account's console looks.", despite=("accountColor",)
        ),
    },
)
