"""A withheld answer to one write, with which a drill or a test interrupts its caller at a known moment."""

import threading
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from bulkhead.sandbox.cloud.call import Call

_LONGEST_SECONDS = 900


@dataclass
class HeldAnswer:
    """The description of the write whose answer is withheld."""

    action: str
    """A pattern, such as `ec2:RunInstances` or `ec2:*`."""
    containing: str = ""
    skip: int = 0
    """How many matching writes are answered first."""
    has_caught: bool = False
    _released: threading.Event = field(default_factory=threading.Event)

    def catches(self, call: Call) -> bool:
        """Count a write, and return whether it is the one to hold."""
        if self.has_caught or not fnmatchcase(call.action, self.action) or self.containing.encode() not in call.body:
            return False
        self.skip -= 1
        self.has_caught = self.skip < 0
        return self.has_caught

    def wait(self) -> None:
        self._released.wait(_LONGEST_SECONDS)

    def release(self) -> None:
        self._released.set()
