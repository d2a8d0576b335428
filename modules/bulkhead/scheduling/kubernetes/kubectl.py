"""Running the pinned kubectl without the user's own kubeconfig."""

import os
from pathlib import Path

from bulkhead import processes
from bulkhead.errors import BulkheadError
from bulkhead.programs import manifest

CACHE = "kubectl.cache"
"""The name of kubectl's cache folder, which is kept beside the kubeconfig."""


def run(*arguments: str | Path, kubeconfig: Path | None = None) -> str:
    """Run kubectl and return its output. Without a `kubeconfig`, it can reach no cluster."""
    environment = {"PATH": os.environ.get("PATH", os.defpath), "KUBECONFIG": str(kubeconfig or os.devnull)}
    environment |= {"KUBECACHEDIR": str(kubeconfig.with_name(CACHE))} if kubeconfig else {}
    done = processes.run([manifest.programs()[manifest.KUBECTL].path(), *arguments], environment=environment)
    if done.returncode:
        message = " ".join(done.stderr.decode(errors="replace").split()).removeprefix("error: ")
        raise BulkheadError(f"kubectl {arguments[0]} failed: {message[:600]}")
    return done.stdout.decode(errors="replace")
