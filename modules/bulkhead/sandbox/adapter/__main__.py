"""Serve the engine until it ends this process or is itself gone. The first argument is the provider's path."""

import gc
import os
import signal
import sys
import threading
from pathlib import Path
from urllib.parse import urlsplit

from bulkhead.sandbox.adapter.launch import ProviderError, ProviderProcess


def main() -> None:
    if urlsplit(os.environ.get("AWS_ENDPOINT_URL", "")).hostname != "127.0.0.1":
        sys.exit("This pulumi-resource-aws serves only Bulkhead's sandbox, and AWS_ENDPOINT_URL points elsewhere.")
    engine, ending = os.getppid(), threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: ending.set())

    process = ProviderProcess(Path(sys.argv[1]))
    try:
        gc.disable()
        from bulkhead.sandbox.adapter import service  # It takes as long to import as the provider takes to start.

        server, port = service.start(process)
        gc.freeze()
        gc.enable()
        print(port, flush=True)
        while not ending.wait(0.5) and os.getppid() == engine:
            pass
    except ProviderError as error:
        sys.exit(str(error))
    finally:
        process.kill()
    server.stop(None)
    os._exit(0)  # Do not wait for the calls that the provider will never answer.


main()
