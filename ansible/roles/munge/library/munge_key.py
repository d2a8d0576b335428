"""An Ansible module that reads munge's key, making one if there is none, or writes it."""

import base64
import os
import secrets
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: munge_key
short_description: Return munge's key, or set it
options:
  key: {description: "The key to set, in Base64. Without it, the host's own is returned as `key`.", type: str}
"""

KEY = Path("/etc/munge/munge.key")


def own_key() -> bytes:
    """Return this host's key. Several nodes may ask at once, and all get the first that is made."""
    if not KEY.exists():
        KEY.parent.mkdir(mode=0o700, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=KEY.parent, buffering=0) as draft, suppress(FileExistsError):
            draft.write(secrets.token_bytes(128))
            os.link(draft.name, KEY)
    return KEY.read_bytes()


def is_set(key: bytes) -> bool:
    return KEY.exists() and (KEY.read_bytes(), KEY.owner(), KEY.stat().st_mode & 0o077) == (key, "munge", 0)


def write_key(key: bytes) -> None:
    with tempfile.NamedTemporaryFile(dir=KEY.parent, delete=False) as draft:
        draft.write(key)
    for path in (draft.name, str(KEY.parent)):
        shutil.chown(path, "munge", "munge")
    Path(draft.name).replace(KEY)


def main() -> None:
    module = AnsibleModule(argument_spec={"key": {"type": "str", "no_log": True}}, supports_check_mode=True)
    if module.params["key"] is None:
        key = b"" if module.check_mode and not KEY.exists() else own_key()
        module.exit_json(changed=False, key=base64.b64encode(key).decode())
    wanted = base64.b64decode(module.params["key"])
    if (changed := not is_set(wanted)) and not module.check_mode:
        write_key(wanted)
    module.exit_json(changed=changed)


if __name__ == "__main__":
    main()
