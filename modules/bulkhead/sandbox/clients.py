"""boto3 clients for a sandbox, which ignore the user's own profiles, endpoints and proxies."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import boto3
import botocore.session
from botocore.config import Config

from bulkhead.aws_client import Caller
from bulkhead.estate.network import Endpoint
from bulkhead.sandbox import control, credentials, shell
from bulkhead.sandbox.folder import SandboxRecord


@cache
def _session() -> Any:
    unset: dict[str, tuple[str | None, ...]] = {"profile": (None, None, None, None)}
    unset |= dict.fromkeys(("config_file", "credentials_file"), (None, None, os.devnull, None))
    return boto3.Session(botocore_session=botocore.session.Session(unset))


def preload_models() -> None:
    """Load the API models of the usual services, which is half of the time that a first verification takes."""
    loader = _session()._session.get_component("data_loader")
    for service in control.USUAL_SERVICES:
        for model in ("service-2", "endpoint-rule-set-1"):
            loader.load_service_model(service, model, api_version=None)


def caller(
    record: SandboxRecord, region: str, *, account_id: str = credentials.MANAGEMENT_ACCOUNT_ID, unchecked: bool = False
) -> Caller:
    """Return a caller that is an account's administrator. `unchecked` calls skip all policies and the audit trail."""
    token = record.token if unchecked else None
    return _caller(shell.endpoint(record), region, credentials.access_key(account_id), record.secret_key, token)


def caller_with_keys(endpoint: str, region: str, keys: Mapping[str, str]) -> Caller:
    """Return a caller with the keys that `control.role_credentials` or `control.instance_credentials` gave."""
    return _caller(endpoint, region, keys["AccessKeyId"], keys["SecretAccessKey"], keys["Token"] or None)


def _caller(endpoint: str, region: str, key: str, secret: str, token: str | None) -> Caller:
    settings = {
        "endpoint_url": endpoint,
        "aws_access_key_id": key,
        "aws_secret_access_key": secret,
        "aws_session_token": token,
    }
    # With `auto` for its defaults, botocore would ask the metadata service where it runs.
    plain = Config(proxies={}, defaults_mode="legacy", use_fips_endpoint=False, use_dualstack_endpoint=False)
    return Caller(
        _session(), region, settings, plain.merge(Config(retries={"mode": "standard", "total_max_attempts": 2}))
    )


def through_endpoint(plain: Caller, token: str, endpoint: Endpoint) -> Caller:
    """Return a caller whose calls seem to come through a VPC endpoint, and so are under its policy."""
    origin = json.dumps({"token": token, "address": control.HOST, "vpc": endpoint.vpc_id, "endpoint": endpoint.id})

    def mark(request: Any, **_: object) -> None:
        request.headers[control.ORIGIN_HEADER] = origin

    class Session:
        @staticmethod
        def client(*arguments: Any, **settings: Any) -> Any:
            made = plain.session.client(*arguments, **settings)
            made.meta.events.register("before-send", mark)
            return made

    return replace(plain, session=Session)
