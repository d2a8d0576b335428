"""The user's AWS profiles, including those that `aws login` has created."""

import os
import shlex
import shutil
from typing import Any

from bulkhead import processes
from bulkhead.errors import InputError

Profile = dict[str, str]

FROM_LOGIN = "bulkhead_from_login"  # This key marks, in memory, a profile that `use_logins` has changed.
RENEW_AHEAD_SECONDS = 270  # The CLI has new keys from five minutes before the old ones expire.


def chain(session: Any) -> dict[str, Profile]:
    """Return a boto3 session's profile, and then each one from which it takes its credentials, by name."""
    profiles = session._session.full_config["profiles"]
    found: dict[str, Profile] = {}
    name = session.profile_name
    while name in profiles and name not in found:
        found[name] = profiles[name]
        name = profiles[name].get("source_profile")
    return found


def use_logins(session: Any) -> None:
    """Have the AWS CLI that made a login supply its credentials and renew them. No file is changed.

    boto3 can read a login only with the package awscrt, which would also change how it signs every request.
    """
    if os.environ.get("AWS_ACCESS_KEY_ID"):  # Keys take precedence over any profile.
        return
    for name, profile in chain(session).items():
        if "login_session" in profile and "aws_access_key_id" not in profile:
            export = [_aws_cli_2(name), "configure", "export-credentials", "--profile", name, "--format", "process"]
            profile |= {FROM_LOGIN: profile.pop("login_session"), "credential_process": shlex.join(export)}
    if FROM_LOGIN in chain(session).get(session.profile_name, {}):
        # A login's keys last 15 minutes, which botocore takes for nearly expired: it would run the CLI for every call.
        credentials = session.get_credentials()
        credentials._advisory_refresh_timeout = credentials._mandatory_refresh_timeout = RENEW_AHEAD_SECONDS


def _aws_cli_2(profile: str) -> str:
    """Return the path of the AWS CLI version 2. Bulkhead's own version 1 may come first on the PATH."""
    for program in filter(None, (shutil.which("aws", path=folder) for folder in os.get_exec_path())):
        if processes.run([program, "--version"], environment=os.environ).stdout.startswith(b"aws-cli/2"):
            return program
    raise InputError(
        f"the profile {profile} is from `aws login`, which needs version 2 of the AWS CLI; put that on the PATH"
    )
