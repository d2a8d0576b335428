"""Spare a Pulumi program, and its engine, work whose result nobody reads."""

import gc
import os

from bulkhead.deploy import pulumi_internals


def begin() -> None:
    """Speed up the program. Call this first, before anything imports `pulumi_aws`."""
    gc.disable()  # The SDK's imports create many objects that all stay, and the process is short-lived.
    # The engine rewrites the whole state for each resource whose line of source has moved. After an upgrade, or from
    # another folder or machine, that is every resource.
    pulumi_internals.omit_source_positions()
    pulumi_internals.wait_for_outputs_together()
    pulumi_internals.import_resources_on_demand("pulumi_aws")
    if os.environ.get("PULUMI_AUTOMATION_API"):  # Plain `pulumi --debug` still gets them.
        pulumi_internals.drop_debug_messages()
