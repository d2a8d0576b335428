"""App Mesh, Elastic Beanstalk, GameLift and Lightsail. Lightsail's network is outside the account's VPCs."""

from bulkhead.services.base.types import OWN_ACCOUNT, Harmless, Service, Unmodelled

_PROXY = "It only configures proxies in its own mesh, and opens no path."
_TEMPLATE = "It runs nothing until an environment uses it."
_PLACEMENT = "It only chooses the fleet that hosts a session."
_GAME = "It only keeps code for its own account's fleets."
_SERVERS = "run servers that the internet can reach, with a role"
_CERTIFICATE = "It only proves a domain's name."
_CONTAINERS = "serve containers to the internet"
_DISK = "Only an instance of its own account can use the disk."
_FRONT = "serve an instance or a bucket to the internet"
_DNS = "It only publishes names."
_BALANCING = "It only tunes a load balancer."

SERVICE = Service(
    "Other compute",
    {
        "appmesh.GatewayRoute": Harmless(_PROXY, only_if={"meshOwner": OWN_ACCOUNT}),
        "appmesh.Route": Harmless(
            _PROXY,
            only_if={"meshOwner": OWN_ACCOUNT},
            despite=("spec.grpcRoute.retryPolicy", "spec.http2Route.retryPolicy", "spec.httpRoute.retryPolicy"),
        ),
        "appmesh.VirtualGateway": Harmless(
            _PROXY,
            only_if={"meshOwner": OWN_ACCOUNT},
            despite=("spec.listeners.tls.validation.trust", "spec.backendDefaults.clientPolicy"),
        ),
        "appmesh.VirtualNode": Harmless(
            _PROXY,
            only_if={"meshOwner": OWN_ACCOUNT},
            despite=(
                "spec.backendDefaults.clientPolicy",
                "spec.backends.virtualService.clientPolicy",
                "spec.listeners.tls.validation.trust",
            ),
        ),
        "appmesh.VirtualRouter": Harmless(_PROXY, only_if={"meshOwner": OWN_ACCOUNT}),
        "appmesh.VirtualService": Harmless(_PROXY, only_if={"meshOwner": OWN_ACCOUNT}),
        "appmesh.Mesh": Harmless("It only groups proxies, and opens no path."),
        "elasticbeanstalk.Application": Harmless(_TEMPLATE),
        "elasticbeanstalk.ApplicationVersion": Harmless(_TEMPLATE),
        "elasticbeanstalk.ConfigurationTemplate": Harmless(_TEMPLATE),
        "elasticbeanstalk.Environment": Unmodelled(
            "make instances, security groups and a load balancer that is public by default", holds_data=True
        ),
        "gamelift.Alias": Harmless(_PLACEMENT),
        "gamelift.GameSessionQueue": Harmless(_PLACEMENT, despite=("destinations", "playerLatencyPolicies")),
        "gamelift.Build": Harmless(_GAME, holds_data=True),
        "gamelift.Script": Harmless(_GAME, holds_data=True),
        "gamelift.Fleet": Unmodelled(_SERVERS),
        "gamelift.GameServerGroup": Unmodelled(_SERVERS),
        "lightsail.Bucket": Harmless("It is private until it has a key or an attached resource.", holds_data=True),
        "lightsail.BucketAccessKey": Unmodelled("let whoever holds the key read and write a bucket"),
        "lightsail.BucketResourceAccess": Unmodelled("let an instance on the internet read and write a bucket"),
        "lightsail.Certificate": Harmless(_CERTIFICATE),
        "lightsail.LbCertificate": Harmless(_CERTIFICATE),
        "lightsail.LbCertificateAttachment": Harmless(_CERTIFICATE),
        "lightsail.ContainerService": Unmodelled(_CONTAINERS),
        "lightsail.ContainerServiceDeploymentVersion": Unmodelled(_CONTAINERS),
        "lightsail.Database": Harmless(
            "Only its own account's Lightsail resources can reach it.", holds_data=True, unless=("publiclyAccessible",)
        ),
        "lightsail.Disk": Harmless(_DISK, holds_data=True),
        "lightsail.Disk_attachment": Harmless(_DISK),
        "lightsail.Distribution": Unmodelled(_FRONT),
        "lightsail.Lb": Unmodelled(_FRONT),
        "lightsail.LbAttachment": Unmodelled(_FRONT),
        "lightsail.Domain": Harmless(_DNS, holds_data=True),
        "lightsail.DomainEntry": Harmless(_DNS),
        "lightsail.Instance": Unmodelled("run a host with a public address and open ports", holds_data=True),
        "lightsail.InstancePublicPorts": Unmodelled("open an instance's ports to the internet"),
        "lightsail.KeyPair": Harmless(
            "It admits nobody until an instance uses it, and its public key is no secret.",
            holds_data=True,
            despite=("publicKey",),
        ),
        "lightsail.LbHttpsRedirectionPolicy": Harmless(_BALANCING),
        "lightsail.LbStickinessPolicy": Harmless(_BALANCING),
        "lightsail.StaticIp": Harmless("It leads nowhere until it is attached."),
        "lightsail.StaticIpAttachment": Unmodelled("give an instance a fixed public address"),
    },
)
