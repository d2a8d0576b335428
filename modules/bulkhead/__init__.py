"""A multi-tenant GPU platform on AWS, with a sandbox to rehearse in and a checker that proves tenants are isolated.

```python
estate = bulkhead.load("bulkhead.yaml").plan()
assert estate.verify().verdict == "holds"
```

The names of this package are those of `bulkhead.api`, which is imported when one of them is first used.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bulkhead.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        # `from bulkhead import files` asks here first, and must not pay for the whole API.
        is_public = name == "__all__" or (name.isidentifier() and not name.startswith("_"))
        if not is_public or find_spec(f"{__name__}.{name}") or name not in (*_api().__all__, "__all__"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(_api(), name)

    def __dir__() -> list[str]:
        return list(_api().__all__)

    def _api():
        return import_module(f"{__name__}.api")
