"""The settings that a host gets from its VPC before it first boots: its DNS server, and how to reach AWS."""

import os
from pathlib import Path

from bulkhead.estate.network import Vpc
from bulkhead.estate.ranges import format_address
from bulkhead.files import write_atomically
from bulkhead.sandbox.gpu.packages import SET_ASIDE_FOLDER
from bulkhead.sandbox.hosts import image
from bulkhead.sandbox.network.wiring import credentials_address
from bulkhead.sandbox.services.authority import CertificateAuthority

_CA_BUNDLE = "etc/ssl/certs/ca-certificates.crt"


def configure(disk: Path, vpc: Vpc, authority: CertificateAuthority) -> None:
    """Write the settings to the disk, unless that has been done.

    A host that has run may have made links on its disk, and from outside the host those lead to this machine's files.
    """
    if (marker := disk.with_name("configured")).exists():
        return
    aws_config = f"[default]\nregion = {vpc.region}\nca_bundle = /{_CA_BUNDLE}\ncli_pager =\n"
    aws_config += f"ec2_metadata_service_endpoint = http://{format_address(credentials_address(vpc))}/\n"
    aws_config += "metadata_service_timeout = 30\n"
    certificate = authority.certificate().decode()
    files = {
        # A person who logs in can try the network with the AWS CLI at once. sudo and systemd set their own PATH, so no
        # role or service finds it there.
        "etc/environment": f"PATH=/usr/local/bin:/usr/bin:/bin:{SET_ASIDE_FOLDER}/awscli/usr/bin\n",
        # Otherwise apt would offer to remove the libraries of the packages that are set aside.
        "var/lib/apt/extended_states": "",
        "etc/resolv.conf": f"nameserver {format_address(vpc.resolver)}\n",
        "usr/local/share/ca-certificates/bulkhead-sandbox.crt": certificate,
        _CA_BUNDLE: certificate,  # The stand-in internet has no other authority.
        "root/.aws/config": aws_config,
        f"home/{image.USER}/.aws/config": aws_config,
    }
    for name, text in files.items():
        write_atomically(disk / name, text, mode=0o644)
        for folder in Path(name).parents:  # An overlay shows the disk's mode, and not the image's.
            (disk / folder).chmod(0o700 if folder.name == "root" else 0o755)
    for name in (".aws", ".aws/config"):
        os.chown(disk / "home" / image.USER / name, image.USER_ID, image.USER_ID)
    marker.touch()
