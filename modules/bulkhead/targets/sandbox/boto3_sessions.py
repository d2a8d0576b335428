"""boto3 sessions whose clients reach a sandbox, whatever the user's own AWS settings say."""

import os
from collections.abc import Mapping
from functools import cache
from typing import Any

import boto3
import botocore.loaders
import botocore.session
from botocore.config import Config

# Each of these maps a setting to its key in a profile, its variable, its default, and its conversion.
_WITHOUT_PROFILES = {
    "profile": (None, None, None, None),
    "config_file": (None, None, os.devnull, None),
    "credentials_file": (None, None, os.devnull, None),
}
# S3 Control's calls go to ACCOUNT.HOST, which cannot name loopback, so they reach the sandbox as their proxy.
_S3_CONTROL = "http://s3-control.sandbox.invalid"


class _SandboxSession(botocore.session.Session):  # type: ignore[misc]
    """A botocore session that gives the sandbox's endpoint to each client, where it outranks every variable."""

    def __init__(self, endpoint: str) -> None:
        super().__init__(_WITHOUT_PROFILES)
        self._endpoint = endpoint
        self.register_component("data_loader", _loader())

    def create_client(
        self,
        service_name: str,
        *arguments: Any,
        endpoint_url: str | None = None,
        config: Config | None = None,
        **options: Any,
    ) -> Any:
        by_proxy = service_name == "s3control" and not endpoint_url
        ours = Config(
            proxies={"http": self._endpoint} if by_proxy else {},
            defaults_mode="legacy",  # With `auto`, botocore would ask the metadata service where it runs.
            inject_host_prefix=False,
            use_dualstack_endpoint=False,
            use_fips_endpoint=False,
        )
        options["endpoint_url"] = endpoint_url or (_S3_CONTROL if by_proxy else self._endpoint)
        return super().create_client(service_name, *arguments, config=ours.merge(config or Config()), **options)


def session(variables: Mapping[str, str]) -> boto3.Session:
    """Return a session with the endpoint, the region and the keys that `bulkhead env` would give a shell."""
    return boto3.Session(
        aws_access_key_id=variables["AWS_ACCESS_KEY_ID"],
        aws_secret_access_key=variables["AWS_SECRET_ACCESS_KEY"],
        aws_session_token=variables["AWS_SESSION_TOKEN"],
        region_name=variables["AWS_REGION"],
        botocore_session=_SandboxSession(variables["AWS_ENDPOINT_URL"]),
    )


@cache
def _loader() -> Any:
    """Return one loader for all sessions, as reading a service's model is most of the cost of its first client."""
    return botocore.loaders.create_loader()
