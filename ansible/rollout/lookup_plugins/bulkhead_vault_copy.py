# SPDX-License-Identifier: GPL-3.0-or-later
"""Look up the value that a setting from a vault had when a configuration was recorded."""

from typing import Any

from ansible.plugins.lookup import LookupBase

from bulkhead.fleet.controller import vaulted

DOCUMENTATION = """
name: bulkhead_vault_copy
short_description: Decrypt this machine's copy of a setting
description: Used by C(bulkhead fleet).
"""


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[str], variables: Any = None, **options: Any) -> list[Any]:
        return [vaulted.key().load(copy_id) for copy_id in terms]
