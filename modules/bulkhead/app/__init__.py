"""The use cases, each written once for the command line, the Python API, the pytest plugin and the drills.

A use case takes a `LabContext` and plain arguments, and returns a frozen result whose attributes have the names of the
command's JSON fields. It prints nothing and asks nothing: progress and confirmation go through the context's callbacks.
"""

from typing import TYPE_CHECKING

from bulkhead.lazy import submodule_getter

if TYPE_CHECKING:
    from bulkhead.app import context as context
    from bulkhead.app import estates as estates
    from bulkhead.app import iam_requests as iam_requests
else:
    __getattr__ = submodule_getter(__name__)
