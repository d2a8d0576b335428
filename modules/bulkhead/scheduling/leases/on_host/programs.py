"""Running a program on the host."""

import subprocess
import sys

TIMEOUT_SECONDS = 45  # nvidia-smi can hang for good on a broken GPU


def run(*command: str, timeout: float | None = TIMEOUT_SECONDS) -> tuple[int | None, str]:
    """Return a program's exit status, or None if it hung, and its output, or its errors if it has no output."""
    try:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    except FileNotFoundError:
        return 127, f"{command[0]} is not installed"
    try:
        output, errors = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        process.kill()  # and not waited for: it may be stuck in the driver
        return None, ""
    return process.returncode, (output or errors).decode(errors="replace")


def run_or_exit(purpose: str, *command: str) -> None:
    status, output = run(*command)
    if status != 0:
        sys.exit(f"could not {purpose}: {' '.join(output.split()) or f'{command[0]} gave no reason'}")
