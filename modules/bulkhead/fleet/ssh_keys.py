"""Make SSH key pairs."""

import os
from pathlib import Path

from bulkhead import processes
from bulkhead.errors import BulkheadError


def ensure(key: Path) -> str:
    """Return the public half of a key pair, which is made first if it does not exist."""
    if not key.exists():
        key.parent.mkdir(parents=True, exist_ok=True)
        command = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", str(key)]
        if (done := processes.run(command, environment=os.environ)).returncode:
            raise BulkheadError(f"ssh-keygen could not write {key}: {processes.last_error_line(done)}")
    return key.with_suffix(".pub").read_text().strip()
