"""The ways into a VPC from outside AWS: VPNs, Direct Connect, Outposts, Cloud WAN and Verified Access.

What lies at their far end is in no plan, so each type that completes such a link is unmodelled. The parts that carry
nothing by themselves are harmless.
"""

from bulkhead.services.base.types import Harmless, Service, Unmodelled

_OUTSIDE_NETWORK = Unmodelled("join a network outside AWS to a VPC or a transit gateway")
_REMOTE_USERS = Unmodelled("let remote users into a VPC, through Client VPN")
_OTHER_ACCOUNTS_LINE = Unmodelled("give another account a part of a Direct Connect line, or take a part of its line")
_CLOUD_WAN = Unmodelled("join VPCs and outside networks through Cloud WAN, whose policy is not evaluated")
_VERIFIED_USERS = Unmodelled("let users on the internet reach a private application, by a Cedar policy")
_LEARNT_ROUTES = Unmodelled("let an appliance put any route into a VPC's route tables, over BGP")

_NO_TUNNEL_YET = "It carries nothing without a VPN connection or a virtual interface, which is judged by itself."
_LINE = Harmless("It is a physical line, which carries nothing until it has a virtual interface.")
_INVENTORY = Harmless("It only describes a network, for Network Manager's maps.", despite=("globalNetworkId",))
_NO_ENDPOINT_YET = "It lets nobody in without a Verified Access endpoint, which is judged by itself."

SERVICE = Service(
    "Hybrid networks",
    {
        "ec2.CustomerGateway": Harmless(_NO_TUNNEL_YET, id="cgw-{digest}"),
        "ec2.VpnGateway": Harmless(_NO_TUNNEL_YET, id="vgw-{digest}", despite=("vpcId",)),
        "ec2.VpnConcentrator": Harmless(_NO_TUNNEL_YET),
        # The gateway of these two may have been made elsewhere, with tunnels that the plan does not show.
        "ec2.VpnGatewayAttachment": _OUTSIDE_NETWORK,
        "ec2.VpnGatewayRoutePropagation": Unmodelled("put the routes of a network outside AWS into a route table"),
        "ec2.VpnConnection": Unmodelled(
            _OUTSIDE_NETWORK.risk,
            id="vpn-{digest}",
            outputs=lambda made: {"transitGatewayAttachmentId": f"tgw-attach-{made['digest']}"},
        ),
        "ec2.VpnConnectionRoute": _OUTSIDE_NETWORK,
        "ec2.CarrierGateway": Unmodelled("open a VPC to a mobile carrier's network", id="cagw-{digest}"),
        "ec2.LocalGatewayRoute": _OUTSIDE_NETWORK,
        "ec2.LocalGatewayRouteTableVpcAssociation": _OUTSIDE_NETWORK,
        "vpc.RouteServer": Harmless("It changes no route until it propagates to a route table."),
        "vpc.RouteServerVpcAssociation": Harmless(
            "It changes no route until the server propagates to a route table.", despite=("vpcId",)
        ),
        "vpc.RouteServerEndpoint": _LEARNT_ROUTES,
        "vpc.RouteServerPeer": _LEARNT_ROUTES,
        "vpc.RouteServerPropagation": _LEARNT_ROUTES,
        "ec2clientvpn.AuthorizationRule": _REMOTE_USERS,
        "ec2clientvpn.Endpoint": _REMOTE_USERS,
        "ec2clientvpn.NetworkAssociation": _REMOTE_USERS,
        "ec2clientvpn.Route": _REMOTE_USERS,
        "directconnect.Connection": _LINE,
        "directconnect.ConnectionAssociation": _LINE,
        "directconnect.ConnectionConfirmation": _LINE,
        "directconnect.LinkAggregationGroup": _LINE,
        "directconnect.MacsecKeyAssociation": Harmless("It only encrypts a line."),
        "directconnect.Gateway": Harmless(_NO_TUNNEL_YET),
        "directconnect.BgpPeer": _OUTSIDE_NETWORK,
        "directconnect.GatewayAssociation": _OUTSIDE_NETWORK,
        "directconnect.GatewayAssociationProposal": _OUTSIDE_NETWORK,
        "directconnect.PrivateVirtualInterface": _OUTSIDE_NETWORK,
        "directconnect.TransitVirtualInterface": _OUTSIDE_NETWORK,
        "directconnect.PublicVirtualInterface": Harmless("It reaches only the public addresses of AWS, as anyone can."),
        "directconnect.HostedConnection": _OTHER_ACCOUNTS_LINE,
        "directconnect.HostedPrivateVirtualInterface": _OTHER_ACCOUNTS_LINE,
        "directconnect.HostedPrivateVirtualInterfaceAccepter": _OTHER_ACCOUNTS_LINE,
        "directconnect.HostedPublicVirtualInterface": _OTHER_ACCOUNTS_LINE,
        "directconnect.HostedPublicVirtualInterfaceAccepter": _OTHER_ACCOUNTS_LINE,
        "directconnect.HostedTransitVirtualInterface": _OTHER_ACCOUNTS_LINE,
        "directconnect.HostedTransitVirtualInterfaceAcceptor": _OTHER_ACCOUNTS_LINE,
        "networkmanager.GlobalNetwork": Harmless("It is only a container for the descriptions of networks."),
        "networkmanager.Connection": _INVENTORY,
        "networkmanager.CustomerGatewayAssociation": _INVENTORY,
        "networkmanager.Device": Harmless(_INVENTORY.reason, despite=("awsLocation.subnetArn", "globalNetworkId")),
        "networkmanager.Link": _INVENTORY,
        "networkmanager.LinkAssociation": _INVENTORY,
        "networkmanager.Site": _INVENTORY,
        "networkmanager.TransitGatewayConnectPeerAssociation": _INVENTORY,
        "networkmanager.TransitGatewayRegistration": _INVENTORY,
        "networkmanager.AttachmentAccepter": _CLOUD_WAN,
        "networkmanager.AttachmentRoutingPolicyLabel": _CLOUD_WAN,
        "networkmanager.ConnectAttachment": _CLOUD_WAN,
        "networkmanager.ConnectPeer": _CLOUD_WAN,
        "networkmanager.CoreNetwork": _CLOUD_WAN,
        "networkmanager.CoreNetworkPolicyAttachment": _CLOUD_WAN,
        "networkmanager.DxGatewayAttachment": _CLOUD_WAN,
        "networkmanager.PrefixListAssociation": _CLOUD_WAN,
        "networkmanager.SiteToSiteVpnAttachment": _CLOUD_WAN,
        "networkmanager.TransitGatewayPeering": _CLOUD_WAN,
        "networkmanager.TransitGatewayRouteTableAttachment": _CLOUD_WAN,
        "networkmanager.VpcAttachment": _CLOUD_WAN,
        "verifiedaccess.Endpoint": _VERIFIED_USERS,
        "verifiedaccess.Group": _VERIFIED_USERS,
        "verifiedaccess.InstanceTrustProviderAttachment": _VERIFIED_USERS,
        "verifiedaccess.TrustProvider": Unmodelled("say whose sign-ins Verified Access believes"),
        "verifiedaccess.Instance": Harmless(_NO_ENDPOINT_YET, despite=("cidrEndpointsCustomSubdomain",)),
        "verifiedaccess.InstanceLoggingConfiguration": Harmless(
            "It only writes logs, and the bucket that gets them is judged.",
            writes_to=("accessLogs.s3.bucketName",),
            despite=("accessLogs.includeTrustContext",),
        ),
    },
    bears_on_the_network=True,
)
