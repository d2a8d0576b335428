"""AWS clients with the user's own credentials."""

import boto3
from botocore.exceptions import BotoCoreError

from bulkhead.aws_client import Caller
from bulkhead.deploy import profiles
from bulkhead.errors import InputError


def users_caller(region: str | None) -> Caller:
    """Return clients that find their credentials as the AWS CLI would. Without `region`, they use the profile's."""
    try:
        session = boto3.Session()
        region = region or session.region_name
        profiles.use_logins(session)
    except BotoCoreError as error:
        raise InputError(f"{error}; check AWS_PROFILE and your AWS configuration") from None
    if not region:
        raise InputError("no region is set; list `regions` in the owners file, or set AWS_DEFAULT_REGION")
    return Caller(session, region)
