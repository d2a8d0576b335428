"""Run the telemetry hub, and read what it has collected."""

from typing import TYPE_CHECKING

from bulkhead.lazy import submodule_getter

if TYPE_CHECKING:
    from bulkhead.app.telemetry import agents as agents
    from bulkhead.app.telemetry import alerts as alerts
    from bulkhead.app.telemetry import api as api
    from bulkhead.app.telemetry import hub as hub
    from bulkhead.app.telemetry import in_sandbox as in_sandbox
    from bulkhead.app.telemetry import on_aws as on_aws
    from bulkhead.app.telemetry import readers as readers
    from bulkhead.app.telemetry import time_range as time_range
    from bulkhead.app.telemetry import top as top
    from bulkhead.app.telemetry import usage as usage
else:
    __getattr__ = submodule_getter(__name__)
