"""Amazon QuickSight, whose users and permissions are its own and are not in IAM."""

from bulkhead.services.base.types import Harmless, Service, Unmodelled

_LIMIT = "It only protects its account's QuickSight, or limits what users do there."
_PRIVATE = "It is in its own account, and nobody sees it without permissions."
_EMPTY = "It is in its own account, and has no members of itself."
_MEMBER = "give users what a group or a role may see"
_REFRESH = "It only refreshes a data set of its own account."

SERVICE = Service(
    "QuickSight",
    {
        "quicksight.AccountSettings": Harmless(_LIMIT, despite=("awsAccountId",)),
        "quicksight.CustomPermissions": Harmless(
            _LIMIT,
            despite=(
                "capabilities.createSharedFolders",
                "capabilities.renameSharedFolders",
                "capabilities.shareAnalyses",
                "capabilities.shareDashboards",
                "capabilities.shareDataSources",
                "capabilities.shareDatasets",
                "capabilities.viewAccountSpiceCapacity",
                "customPermissionsName",
                "awsAccountId",
            ),
        ),
        "quicksight.IpRestriction": Harmless(
            _LIMIT, despite=("awsAccountId", "vpcEndpointIdRestrictionRuleMap", "vpcIdRestrictionRuleMap")
        ),
        "quicksight.KeyRegistration": Harmless(_LIMIT, despite=("awsAccountId",)),
        "quicksight.RoleCustomPermission": Harmless(_LIMIT, despite=("customPermissionsName", "awsAccountId")),
        "quicksight.UserCustomPermission": Harmless(_LIMIT, despite=("customPermissionsName", "awsAccountId")),
        "quicksight.AccountSubscription": Unmodelled(
            "let the groups of a directory sign in from the internet", holds_data=True
        ),
        "quicksight.Analysis": Harmless(_PRIVATE, holds_data=True, unless=("permissions",), despite=("awsAccountId",)),
        "quicksight.Dashboard": Harmless(_PRIVATE, holds_data=True, unless=("permissions",), despite=("awsAccountId",)),
        "quicksight.DataSet": Harmless(
            "Nobody sees it without permissions, and its row and column rules only narrow them.",
            holds_data=True,
            unless=("permissions",),
            despite=(
                "awsAccountId",
                "columnLevelPermissionRules",
                "rowLevelPermissionDataSet",
                "rowLevelPermissionTagConfiguration",
            ),
        ),
        "quicksight.DataSource": Harmless(
            "It only calls out, and nobody uses it without permissions.",
            unless=("permissions",),
            despite=("awsAccountId", "vpcConnectionProperties"),
        ),
        "quicksight.Folder": Harmless(_PRIVATE, unless=("permissions",), despite=("awsAccountId",)),
        "quicksight.Template": Harmless(_PRIVATE, unless=("permissions",), despite=("awsAccountId",)),
        "quicksight.Theme": Harmless(_PRIVATE, unless=("permissions",), despite=("awsAccountId",)),
        "quicksight.FolderMembership": Unmodelled("show an asset to everyone who shares a folder"),
        "quicksight.Group": Harmless(_EMPTY, despite=("awsAccountId",)),
        "quicksight.Namespace": Harmless(_EMPTY, despite=("awsAccountId",)),
        "quicksight.GroupMembership": Unmodelled(_MEMBER),
        "quicksight.RoleMembership": Unmodelled(_MEMBER),
        "quicksight.IamPolicyAssignment": Unmodelled("give QuickSight's users an IAM policy's access to data"),
        "quicksight.Ingestion": Harmless(_REFRESH, despite=("awsAccountId",)),
        "quicksight.RefreshSchedule": Harmless(_REFRESH, despite=("awsAccountId",)),
        "quicksight.TemplateAlias": Harmless(
            "It only names a version of its own account's template.", despite=("awsAccountId",)
        ),
        "quicksight.User": Unmodelled("invite anyone by email to sign in"),
        "quicksight.VpcConnection": Harmless(
            "It only calls out, from private addresses in a VPC.",
            despite=("securityGroupIds", "subnetIds", "vpcConnectionId", "awsAccountId"),
        ),
    },
)
