"""A pool for anything that is dear to make: connections, clients, workers.

    millpond.configure(create=connect, destroy=lambda conn: conn.close(), max_size=10)
    with millpond.borrow(timeout=2) as conn: ...

These functions serve one pool for the whole process, and `millpond.aio` has the same for asyncio.
`Pool` and `AsyncPool` make pools of your own.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from . import _callbacks  # noqa: F401 - the native module needs it, perhaps too late to import it
from ._errors import (
    AcquireTimeoutError,
    ConfigError,
    PermanentError,
    PoolClosedError,
    PoolError,
    QueueFullError,
    StaleLeaseError,
    UnavailableError,
)
from ._native import DEFERRED, PENDING, AsyncLease, Lease
from ._native import VERSION as _VERSION
from ._observers import Observer
from ._options import Duration, Options, Timeout
from ._pool import Pool
from ._protocols import AsyncLeaseProtocol, AsyncPoolProtocol, LeaseProtocol, PoolProtocol
from ._proxy import proxy_for
from ._records import CloseReport, Event, Holder, ResourceInfo, Stats
from ._thread_singleton import singleton as _singleton

if TYPE_CHECKING:
    from . import aio
    from ._async_pool import AsyncPool
else:
    # The adapters' packages are optional, and asyncio imports ssl, which gevent must patch first.
    def __getattr__(name: str) -> object:
        if name in ("aio", "dbapi", "otel", "sqlalchemy"):
            return _import_module(f".{name}", __name__)
        if name == "AsyncPool":
            return _import_module("._async_pool", __name__).AsyncPool
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__version__ = _VERSION

__all__ = [
    "DEFERRED",
    "PENDING",
    "AcquireTimeoutError",
    "AsyncLease",
    "AsyncLeaseProtocol",
    "AsyncPool",
    "AsyncPoolProtocol",
    "CloseReport",
    "ConfigError",
    "Duration",
    "Event",
    "Holder",
    "Lease",
    "LeaseProtocol",
    "Observer",
    "Options",
    "PermanentError",
    "Pool",
    "PoolClosedError",
    "PoolError",
    "PoolProtocol",
    "QueueFullError",
    "ResourceInfo",
    "StaleLeaseError",
    "Stats",
    "Timeout",
    "UnavailableError",
    "acquire",
    "aio",
    "borrow",
    "close",
    "configure",
    "get_pool",
    "observe",
    "open",
    "proxy_for",
    "replace",
    "resize",
    "retire_all",
    "snapshot",
    "stats",
    "try_acquire",
]

configure = _singleton.configure
replace = _singleton.replace
get_pool = _singleton.get_pool
open = _singleton.open
borrow = _singleton.borrow
acquire = _singleton.acquire
try_acquire = _singleton.try_acquire
stats = _singleton.stats
snapshot = _singleton.snapshot
resize = _singleton.resize
retire_all = _singleton.retire_all
observe = _singleton.observe
close = _singleton.close
