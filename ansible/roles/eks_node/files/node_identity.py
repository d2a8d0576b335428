#!/usr/bin/python3
"""Write what the kubelet needs to know of this instance. It runs at each start, so an image carries none of it.

EKS lets an instance be one node only: the one that is named after its private DNS name.
"""

import base64
import configparser
import json
import sys
import urllib.request
from pathlib import Path

SECONDS = 30


def metadata_service() -> str:
    """Return the address of the metadata service that the AWS CLI uses."""
    settings = configparser.RawConfigParser()
    settings.read(Path("~/.aws/config").expanduser())
    return settings.get("default", "ec2_metadata_service_endpoint", fallback="http://169.254.169.254").rstrip("/")


def identity(service: str) -> dict[str, str]:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(method: str, path: str, header: str, value: str) -> str:
        request = urllib.request.Request(f"{service}/latest/{path}", method=method, headers={header: value})
        with opener.open(request, timeout=SECONDS) as answer:
            return str(answer.read().decode().split()[0])

    token = ask("PUT", "api/token", "X-aws-ec2-metadata-token-ttl-seconds", "60")
    instance, address, zone, name = (
        ask("GET", f"meta-data/{path}", "X-aws-ec2-metadata-token", token)
        for path in ("instance-id", "local-ipv4", "placement/availability-zone", "local-hostname")
    )
    return {"INSTANCE_ID": instance, "NODE_IP": address, "NODE_NAME": name, "PROVIDER_ID": f"aws:///{zone}/{instance}"}


def main(kubeconfig: Path, folder: Path) -> None:
    try:
        variables = identity(metadata_service())
    except OSError as error:
        sys.exit(f"the instance metadata service did not say which instance this is: {error}")
    authority = json.loads(kubeconfig.read_text())["clusters"][0]["cluster"]["certificate-authority-data"]
    folder.mkdir(exist_ok=True)
    (folder / "ca.crt").write_bytes(base64.b64decode(authority))
    (folder / "environment").write_text("".join(f"{name}={value}\n" for name, value in variables.items()))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
