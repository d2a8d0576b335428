"""Serve until the engine ends us, or is gone. The only argument that we read is the provider's path."""

import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import grpc
from pulumi.runtime.proto import provider_pb2_grpc

from bulkhead.sandbox.adapter.service import AwsProvider


def main() -> None:
    if urlsplit(os.environ.get("AWS_ENDPOINT_URL", "")).hostname != "127.0.0.1":
        sys.exit("This pulumi-resource-aws serves only Bulkhead's sandbox, and AWS_ENDPOINT_URL points elsewhere.")
    engine, ending = os.getppid(), threading.Event()
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, lambda *_: ending.set())

    provider = AwsProvider(Path(sys.argv[1]))
    # Most calls sleep in one of the provider's waits, so each needs a thread of its own.
    server = grpc.server(ThreadPoolExecutor(256), options=[("grpc.max_receive_message_length", -1)])
    provider_pb2_grpc.add_ResourceProviderServicer_to_server(provider, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)

    while not ending.wait(0.5) and os.getppid() == engine:
        pass
    provider.close()
    os._exit(0)  # without waiting for the calls that the provider will now never answer


main()
