"""The means to repeat a call: given the same seed and time, it gives the same IDs and timestamps again.

Within `ReplayConditions.applied()`, this thread's clock stands still and its random numbers follow from the seed. Each
function that draws has a stream of its own, so a cache that is warm in one run and cold in the next shifts no other's.
"""

import datetime
import hashlib
import os
import random
import secrets
import sys
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any

from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from moto.core.base_backend import AccountSpecificBackend
from moto.moto_api._internal import mock_random

from bulkhead.sandbox.cloud.patching import Method, around

_GENERATORS = {module.__name__ for module in (random, secrets, uuid)} | {type(mock_random).__module__, __name__}
_real_time, _real_urandom = time.time, os.urandom
_current: ContextVar["ReplayConditions | None"] = ContextVar("conditions", default=None)
_modules_seen: set[str] = set()


class ReplayConditions:
    """The random seed and the time under which one call is carried out."""

    def __init__(self, seed: bytes, now: float, still_seconds: float = 1) -> None:
        """Stop the clock at `now`. It moves on after `still_seconds`, as a long poll waits for it."""
        self.seed, self.now = seed, now
        self.is_repeatable = True
        self._started, self._still_seconds = time.monotonic(), still_seconds
        self._streams: dict[str, random.Random] = {}
        self._draws: Counter[str] = Counter()

    @classmethod
    def fresh(cls) -> "ReplayConditions":
        return cls(_real_urandom(32), _real_time())

    @contextmanager
    def applied(self) -> Iterator[None]:
        _replace_clocks()
        random.seed(self.seed)  # A few of moto's services draw from the module itself.
        with self._as_current():
            yield

    @contextmanager
    def _as_current(self) -> Iterator[None]:
        earlier = _current.set(self)
        try:
            yield
        finally:
            _current.reset(earlier)

    def time(self) -> float:
        if (elapsed := time.monotonic() - self._started) < self._still_seconds:
            return self.now
        self.is_repeatable = False
        return self.now + elapsed

    def stream(self) -> random.Random:
        if (site := _call_site()) not in self._streams:
            self._streams[site] = random.Random(self.seed + site.encode())
        return self._streams[site]

    def urandom(self, size: int) -> bytes:
        self._draws[site := _call_site()] += 1
        return hashlib.shake_256(self.seed + f"{site} {self._draws[site]}".encode()).digest(size)


def install(salt: str) -> None:
    """Route this process's clock and random numbers through the current conditions, where there are any."""
    unseeded = random.Random()

    def stream() -> random.Random:
        return conditions.stream() if (conditions := _current.get()) else unseeded

    def urandom(size: int, /) -> bytes:
        return conditions.urandom(size) if (conditions := _current.get()) else _real_urandom(size)

    time.time = _time
    os.urandom = vars(random)["_urandom"] = urandom
    vars(mock_random).update(random=lambda: stream().random(), getrandbits=lambda bits: stream().getrandbits(bits))

    @around(AccountSpecificBackend, "__getitem__")
    def backend(original: Method, backends: Any, region: str) -> Any:
        """Create a backend from a seed of its own, as moto creates one for whichever call first looks at it."""
        if dict.__contains__(backends, region):
            return original(backends, region)
        name = f"{salt} {backends.service_name} {backends.account_id} {region}"
        with ReplayConditions(
            hashlib.sha256(name.encode()).digest(), _time(), still_seconds=float("inf")
        )._as_current():
            return original(backends, region)

    def generating(original: Method, *arguments: Any, **named: Any) -> Any:
        """Mark the call as not repeatable, as OpenSSL generates keys from random numbers of its own."""
        if conditions := _current.get():
            conditions.is_repeatable = False
        return original(*arguments, **named)

    for owner, name in ((rsa, "generate_private_key"), (ec, "generate_private_key")):
        around(owner, name)(generating)
    around(ed25519.Ed25519PrivateKey, "generate")(generating)


def _time() -> float:
    return conditions.time() if (conditions := _current.get()) else _real_time()


def _call_site() -> str:
    frame = sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__") in _GENERATORS:
        frame = frame.f_back
    return f"{frame.f_globals.get('__name__')}.{frame.f_code.co_qualname}"


class _LikeDatetime(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, datetime.datetime)


class _Datetime(datetime.datetime, metaclass=_LikeDatetime):
    """A stand-in for `datetime`, whose own clock cannot be replaced. It creates only ordinary datetimes."""

    def __new__(cls, *arguments: Any, **named: Any) -> Any:
        return datetime.datetime(*arguments, **named)

    @classmethod
    def now(cls, tz: datetime.tzinfo | None = None) -> Any:
        return datetime.datetime.fromtimestamp(_time(), tz)

    @classmethod
    def utcnow(cls) -> Any:
        return cls.now(datetime.UTC).replace(tzinfo=None)


_DATETIME_MODULE = SimpleNamespace(
    **{name: getattr(datetime, name) for name in datetime.__all__} | {"datetime": _Datetime}
)


def _replace_clocks() -> None:
    """Give each newly imported module of moto's the stand-in `datetime`. moto imports a service on first use."""
    if len(sys.modules) == len(_modules_seen):
        return
    for name in set(sys.modules) - _modules_seen:
        _modules_seen.add(name)
        if name.startswith(("moto.", f"{__package__}.")) and name != __name__:
            names = vars(sys.modules[name])
            if names.get("datetime") is datetime:
                names["datetime"] = _DATETIME_MODULE
            elif names.get("datetime") is datetime.datetime:
                names["datetime"] = _Datetime
