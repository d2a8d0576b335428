"""The services that hold, deliver and test code. IAM judges the roles that they are given."""

from bulkhead.services.base.types import Harmless, Service, Unmodelled

_SITE = "serve a site to the internet"
_SPACE = "show code to the members of a space, whom IAM does not govern"
_APPROVAL = "It only says who must approve a pull request."
_CONNECTION = "It lets its own account read a Git host, once a person has approved it."
_GIT_HOST = "It only calls out to a Git server, from private addresses in a VPC."
_DEPLOY = "It only deploys to its own account's resources."
_DEVICES = "It only chooses test devices and their settings."
_TESTS = "Only IAM in its own account governs it."

SERVICE = Service(
    "Developer tools",
    {
        "amplify.App": Unmodelled("serve a site to the internet, and build it with a role"),
        "amplify.BackendEnvironment": Harmless("It only records the name of a stack."),
        "amplify.Branch": Unmodelled(_SITE),
        "amplify.DomainAssociation": Unmodelled(_SITE),
        "amplify.Webhook": Unmodelled("let whoever has its URL start a build"),
        "cloud9.EnvironmentEC2": Unmodelled(
            "start an instance with a public address and an open SSH port", holds_data=True
        ),
        "cloud9.EnvironmentMembership": Unmodelled("let another user work in an environment, with its credentials"),
        "codebuild.Fleet": Harmless(
            "Its hosts only call out, from private addresses in a VPC.", despite=("vpcConfigs",)
        ),
        "codebuild.Project": Harmless(
            "Its builds are private, only call out from a VPC, and write to buckets.",
            id="{arn}",
            arn="codebuild:{region}:{account}:project/{name}",
            only_if={"projectVisibility": ("PRIVATE",)},
            writes_to=(
                "artifacts.location",
                "secondaryArtifacts.location",
                "cache.location",
                "logsConfig.s3Logs.location",
            ),
            despite=("environment.dockerServer.securityGroupIds", "vpcConfig"),
        ),
        "codebuild.ReportGroup": Harmless(
            "It keeps test reports, and exports them to a bucket.",
            holds_data=True,
            writes_to=("exportConfig.s3Destination.bucket",),
        ),
        "codebuild.ResourcePolicy": Unmodelled("let another account read a project's builds or reports"),
        "codebuild.SourceCredential": Harmless("It lets its own account's builds read a Git host."),
        "codebuild.Webhook": Harmless(
            "It builds one repository, and a fork's pull request only once that is approved.",
            unless=("scopeConfiguration",),
            only_if={"pullRequestBuildPolicy.requiresCommentApproval": ("ALL_PULL_REQUESTS", "FORK_PULL_REQUESTS")},
        ),
        "codecatalyst.DevEnvironment": Unmodelled(_SPACE, holds_data=True),
        "codecatalyst.Project": Unmodelled(_SPACE, holds_data=True),
        "codecatalyst.SourceRepository": Unmodelled(_SPACE, holds_data=True),
        "codecommit.ApprovalRuleTemplate": Harmless(_APPROVAL),
        "codecommit.ApprovalRuleTemplateAssociation": Harmless(_APPROVAL),
        "codecommit.Repository": Harmless(
            "It has no policy, so only IAM in its own account governs it.",
            holds_data=True,
            id="{repositoryName}",
            arn="codecommit:{region}:{account}:{repositoryName}",
        ),
        "codecommit.Trigger": Harmless(
            "It notifies only the destinations whose ARNs it names.", despite=("triggers.destinationArn",)
        ),
        "codeconnections.Connection": Harmless(
            _CONNECTION, id="{arn}", arn="codeconnections:{region}:{account}:connection/{digest}"
        ),
        "codeconnections.Host": Harmless(_GIT_HOST, despite=("vpcConfiguration",)),
        "codedeploy.Application": Harmless(_DEPLOY),
        "codedeploy.DeploymentConfig": Harmless(_DEPLOY),
        "codedeploy.DeploymentGroup": Harmless(_DEPLOY),
        "codeguruprofiler.ProfilingGroup": Harmless("It only holds profiles, for its own account.", holds_data=True),
        "codegurureviewer.RepositoryAssociation": Harmless("It only lets AWS comment on a repository's code."),
        "codepipeline.CustomActionType": Harmless("It only describes an action, whose workers need IAM's permission."),
        "codepipeline.Pipeline": Harmless(
            "It acts with the roles that it names, and keeps its artifacts in a bucket.",
            id="{name}",
            arn="codepipeline:{region}:{account}:{name}",
            writes_to=("artifactStores.location",),
        ),
        "codepipeline.Webhook": Harmless(
            "Only a request that is signed with its secret starts the pipeline.",
            only_if={"authentication": ("GITHUB_HMAC",)},
        ),
        "codestarconnections.Connection": Harmless(
            _CONNECTION, id="{arn}", arn="codestar-connections:{region}:{account}:connection/{digest}"
        ),
        "codestarconnections.Host": Harmless(_GIT_HOST, despite=("vpcConfiguration",)),
        "codestarnotifications.NotificationRule": Harmless("It notifies only the targets whose ARNs it names."),
        "devicefarm.DevicePool": Harmless(_DEVICES),
        "devicefarm.InstanceProfile": Harmless(_DEVICES),
        "devicefarm.NetworkProfile": Harmless(_DEVICES),
        "devicefarm.Project": Harmless(_TESTS, holds_data=True),
        "devicefarm.Upload": Harmless(_TESTS, holds_data=True),
        "devicefarm.TestGridProject": Harmless(
            "Its browsers only call out, from private addresses in a VPC.", despite=("vpcConfig",)
        ),
    },
)
