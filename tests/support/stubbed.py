"""Run the listings of a service that the sandbox lacks, on answers that botocore checks against AWS's models."""

from contextlib import ExitStack
from functools import cache

import boto3
from botocore.stub import Stubber

from bulkhead.aws_client import Caller
from bulkhead.estate import live
from bulkhead.estate.parse import parse
from support.planner import REGION, B


@cache
def _caller():
    return Caller(boto3.Session("key", "secret"), REGION)


def read_stubbed(service, *answers):
    """Return the estate that a service's listings find. Each answer is a call and its response, and all are used."""
    stubbers = {}
    with ExitStack() as stack:
        for call, response in answers:
            client, operation = call.split()
            if client not in stubbers:
                stubbers[client] = stack.enter_context(Stubber(_caller()._client(client)))
            stubbers[client].add_response(operation, response)
        responses = live.read_some(_caller(), B, REGION, service.regional)
        for stubber in stubbers.values():
            stubber.assert_no_pending_responses()
    assert responses.gaps == []
    return parse(responses)
