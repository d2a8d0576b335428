"""The services that encode, store and stream video."""

from bulkhead.services.base.types import Harmless, Service, Unmodelled

_INGEST = "take in video from the internet"
_MULTIPLEX = "send video on through MediaConnect, to other accounts too"

SERVICE = Service(
    "Media",
    {
        "elastictranscoder.Pipeline": Harmless(
            "It writes its output to buckets, and grants it to nobody.",
            unless=("contentConfigPermissions", "thumbnailConfigPermissions"),
            writes_to=("outputBucket", "contentConfig.bucket", "thumbnailConfig.bucket"),
        ),
        "elastictranscoder.Preset": Harmless(
            "Its policies only size and pad pictures.",
            despite=(
                "thumbnails.paddingPolicy",
                "thumbnails.sizingPolicy",
                "video.paddingPolicy",
                "video.sizingPolicy",
                "videoWatermarks.sizingPolicy",
            ),
        ),
        "ivs.Channel": Unmodelled("stream video to anyone on the internet"),
        "ivs.PlaybackKeyPair": Unmodelled("let whoever holds the private key admit viewers"),
        "ivs.RecordingConfiguration": Harmless(
            "It writes recordings to a bucket.", writes_to=("destinationConfiguration.s3.bucketName",)
        ),
        "ivschat.LoggingConfiguration": Harmless(
            "It writes messages to its own account's logs, or to a bucket.",
            writes_to=("destinationConfiguration.s3.bucketName",),
        ),
        "ivschat.Room": Unmodelled("let clients on the internet that hold a token read and write messages"),
        "mediaconvert.Queue": Harmless("It only orders its own account's jobs."),
        "medialive.Channel": Unmodelled("send video to any URL or bucket"),
        "medialive.Input": Unmodelled(_INGEST),
        "medialive.InputSecurityGroup": Unmodelled(_INGEST),
        "medialive.Multiplex": Unmodelled(_MULTIPLEX),
        "medialive.MultiplexProgram": Unmodelled(_MULTIPLEX),
        "mediapackage.Channel": Unmodelled("take in video from whoever holds its password"),
        "mediapackagev2.ChannelGroup": Harmless("It only groups channels."),
        "mediastore.Container": Harmless(
            "It is private until it has a policy, which is another resource.", holds_data=True
        ),
        "mediastore.ContainerPolicy": Unmodelled("let anyone read or write a container's objects"),
    },
)
