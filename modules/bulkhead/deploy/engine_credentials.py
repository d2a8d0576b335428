"""Lend the engine credentials that its own AWS library, from 2024, cannot get by itself.

That library knows nothing of `aws login`, and cannot ask for an MFA code. It does know the protocol by which a
container gets credentials, so Bulkhead serves its own that way, on loopback, for as long as it runs. They are renewed
as they expire, and never written to a file.
"""

import json
import os
import secrets
import threading
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from bulkhead.deploy import profiles

_BEYOND_THE_ENGINE = (profiles.FROM_LOGIN, "mfa_serial")
_OTHER_SOURCES = (
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_DEFAULT_PROFILE",
    "AWS_PROFILE",
    "AWS_ROLE_ARN",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
)
_SETTINGS = {"ca_bundle": "AWS_CA_BUNDLE", "use_fips_endpoint": "AWS_USE_FIPS_ENDPOINT"}
_LENT_FOR = timedelta(seconds=profiles.RENEW_AHEAD_SECONDS)  # Whatever botocore hands out lasts at least this long.


def environment(session: Any, inherited: Mapping[str, str]) -> dict[str, str]:
    """Return the environment in which the engine, or another program, has the identity of this boto3 session."""
    chain = list(profiles.chain(session).values())
    needs_lending = any(key in profile for profile in chain for key in _BEYOND_THE_ENGINE)
    if not needs_lending or inherited.get("AWS_ACCESS_KEY_ID"):
        return dict(inherited)
    url, token = _serve(session.get_credentials())
    settings = {variable: chain[0][key] for key, variable in _SETTINGS.items() if key in chain[0]}
    return {
        **settings,
        **{name: value for name, value in inherited.items() if name not in _OTHER_SOURCES},
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_CONTAINER_CREDENTIALS_FULL_URI": url,
        "AWS_CONTAINER_AUTHORIZATION_TOKEN": token,
    }


@cache
def _serve(credentials: Any) -> tuple[str, str]:
    """Return the address of a new server of these credentials, and the token that it asks for."""
    token = secrets.token_urlsafe(32)

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            if not secrets.compare_digest(self.headers.get("Authorization", "").encode(), token.encode()):
                self._answer(403, {"code": "AccessDenied", "message": "The token is wrong."})
                return
            try:
                keys = credentials.get_frozen_credentials()
            except (BotoCoreError, ClientError) as error:
                self._answer(400, {"code": "CredentialsExpired", "message": str(error)})
                return
            expiry = f"{datetime.now(UTC) + _LENT_FOR:%Y-%m-%dT%H:%M:%SZ}"
            lent = {"AccessKeyId": keys.access_key, "SecretAccessKey": keys.secret_key, "Token": keys.token}
            self._answer(200, lent | {"Expiration": expiry})

        def _answer(self, status: int, content: Mapping[str, str]) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

        def log_message(self, format: str, *args: Any) -> None:
            """Keep requests out of the terminal."""

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/", token
