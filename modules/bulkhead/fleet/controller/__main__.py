# SPDX-License-Identifier: GPL-3.0-or-later
"""Run `ansible-playbook`, with an observer that starts after the inventory is read and before the playbook is."""

import gc
import sys
from pathlib import Path
from typing import Any

import ansible.context as context
from ansible.cli.playbook import PlaybookCLI

from bulkhead.fleet.controller import inputs, module_cache
from bulkhead.fleet.controller.observer import observer
from bulkhead.fleet.controller.sessions import pool


class ObservedPlaybookCLI(PlaybookCLI):  # type: ignore[misc]
    """Ansible's own command, with the steps that come before and after a playbook."""

    def run(self) -> int:
        try:
            status: int = super().run()
            module_cache.save()
            return status
        finally:
            pool.close()

    def _play_prereqs(self) -> Any:
        loader, inventory, variable_manager = super()._play_prereqs()
        # Otherwise a `group_vars` in the working directory would count, which it does not for a playbook.
        loader.set_basedir(str(Path(context.CLIARGS["args"][0]).parent))
        inputs.inventory.read(loader, inventory, variable_manager)
        module_cache.restore()
        observer.start()
        gc.freeze()  # A worker's collector would touch, and so copy, every page of this process.
        return loader, inventory, variable_manager


if __name__ == "__main__":
    gc.set_threshold(50_000)  # Ansible makes many objects and little garbage.
    ObservedPlaybookCLI.cli_executor(["ansible-playbook", *sys.argv[1:]])
