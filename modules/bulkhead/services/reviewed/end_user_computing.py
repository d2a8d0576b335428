"""AppStream and WorkSpaces, which put people on the internet at desktops and browsers inside a VPC."""

from bulkhead.services.base.types import Harmless, Service, Unmodelled

_DESKTOP = "stream a desktop in a VPC, with a role, to the internet"
_ASSIGN = "let a stack's users onto a fleet"
_BROWSER = "It only sets what a portal's browser may do or trust."
_PORTAL = "give users on the internet a browser in a VPC"
_LOGGING = "It logs only to the ARN that it names."

SERVICE = Service(
    "End user computing",
    {
        "appstream.DirectoryConfig": Harmless(
            "It only keeps the service account and the units with which fleets join a domain.",
            despite=("organizationalUnitDistinguishedNames", "serviceAccountCredentials"),
        ),
        "appstream.Fleet": Unmodelled(_DESKTOP),
        "appstream.ImageBuilder": Unmodelled(_DESKTOP),
        "appstream.FleetStackAssociation": Unmodelled(_ASSIGN),
        "appstream.UserStackAssociation": Unmodelled(_ASSIGN),
        "appstream.Stack": Unmodelled("let its users copy files between a fleet and outside stores", holds_data=True),
        "appstream.User": Unmodelled("invite anyone by email to sign in"),
        "workspaces.ConnectionAlias": Harmless("It only names a registration code."),
        "workspaces.Directory": Unmodelled("let a directory's users reach desktops in a VPC from the internet"),
        "workspaces.IpGroup": Harmless("It only narrows where users may connect from."),
        "workspaces.Workspace": Unmodelled("give a user on the internet a desktop in a VPC", holds_data=True),
        "workspacesweb.BrowserSettings": Harmless(_BROWSER, despite=("browserPolicy",)),
        "workspacesweb.BrowserSettingsAssociation": Harmless(_BROWSER),
        "workspacesweb.DataProtectionSettings": Harmless(_BROWSER),
        "workspacesweb.DataProtectionSettingsAssociation": Harmless(_BROWSER),
        "workspacesweb.IpAccessSettings": Harmless(_BROWSER),
        "workspacesweb.IpAccessSettingsAssociation": Harmless(_BROWSER),
        "workspacesweb.IdentityProvider": Unmodelled("let the users of an outside identity provider into a portal"),
        "workspacesweb.NetworkSettings": Unmodelled(_PORTAL),
        "workspacesweb.NetworkSettingsAssociation": Unmodelled(_PORTAL),
        "workspacesweb.Portal": Unmodelled(_PORTAL),
        "workspacesweb.SessionLogger": Harmless(
            "It writes the events of sessions to a bucket.", writes_to=("logConfiguration.s3.bucket",)
        ),
        "workspacesweb.SessionLoggerAssociation": Harmless(_LOGGING),
        "workspacesweb.UserAccessLoggingSettings": Harmless(_LOGGING),
        "workspacesweb.UserAccessLoggingSettingsAssociation": Harmless(_LOGGING),
        "workspacesweb.TrustStore": Harmless(_BROWSER),
        "workspacesweb.TrustStoreAssociation": Harmless(_BROWSER, despite=("trustStoreArn",)),
        "workspacesweb.UserSettings": Harmless(_BROWSER),
        "workspacesweb.UserSettingsAssociation": Harmless(_BROWSER),
    },
)
