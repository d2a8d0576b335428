"""The two signing keys. The builder's key signs what was built, and the promoter's attests each promotion."""

import shutil
import ssl
from functools import cache, partial
from pathlib import Path

from filelock import FileLock

from bulkhead.artifacts.signing import SigningKey
from bulkhead.artifacts.tools import OciTools
from bulkhead.aws_client import Caller
from bulkhead.programs.manifest import COSIGN
from bulkhead.spec import names

ROLES = (names.BUILDER, names.PROMOTER)


def in_kms(lab_name: str, caller: Caller) -> dict[str, SigningKey]:
    """Return each role's key in KMS. Its public half is fetched when it is first needed."""

    def public_key(alias: str) -> str:
        der = caller.one("kms get_public_key", KeyId=alias)["PublicKey"]
        return ssl.DER_cert_to_PEM_cert(der).replace("CERTIFICATE", "PUBLIC KEY")

    aliases = {role: names.signing_key(lab_name, role) for role in ROLES}
    return {
        role: SigningKey(role, f"awskms:///{alias}", cache(partial(public_key, alias)))
        for role, alias in aliases.items()
    }


def in_folder(folder: Path) -> dict[str, SigningKey]:
    """Return each role's key in a folder that `generate` has filled."""
    return {role: SigningKey(role, str(folder / f"{role}.key"), (folder / f"{role}.pub").read_text) for role in ROLES}


def generate(folder: Path, tools: OciTools) -> None:
    """Generate a key pair with no password for each role, unless the folder exists already."""
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            shutil.rmtree(draft := folder.with_suffix(".draft"), ignore_errors=True)
            draft.mkdir(mode=0o700)
            for role in ROLES:
                tools.run(COSIGN, "generate-key-pair", f"--output-key-prefix={draft / role}")
            draft.rename(folder)
