"""The singleton for asyncio: the methods of `AsyncPool` as plain functions.

millpond.aio.configure(create=connect, destroy=lambda conn: conn.close())
async with millpond.aio.borrow() as conn: ...
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ._async_pool import AsyncPool, AsyncSource
from ._options import REQUIRED, Timeout
from ._records import CloseReport
from ._singleton import Singleton

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._options import Settings

__all__ = [
    "acquire",
    "borrow",
    "close",
    "configure",
    "get_pool",
    "observe",
    "open",
    "replace",
    "resize",
    "retire_all",
    "snapshot",
    "stats",
    "try_acquire",
]


class _TaskSingleton(AsyncSource[Any], Singleton[AsyncPool[Any]]):
    def configure(
        self,
        create: Callable[[], object] = REQUIRED,
        destroy: Callable[[Any], object] | None = REQUIRED,
        **options: Unpack[Settings[Any]],
    ) -> None:
        """Makes the singleton from the arguments of `AsyncPool`. Fails while another is open."""
        self._configure(AsyncPool(create, destroy, **options))

    def replace(
        self,
        create: Callable[[], object] = REQUIRED,
        destroy: Callable[[Any], object] | None = REQUIRED,
        **options: Unpack[Settings[Any]],
    ) -> AsyncPool[Any] | None:
        """As `configure`, but closes any earlier pool, whose waiting callers move to the new one.

        It does not wait for the old pool to drain; to do so, await `close` on the result.
        """
        return self._replace(AsyncPool(create, destroy, **options))

    async def close(self, timeout: Timeout = ...) -> CloseReport:
        """As `AsyncPool.close`. The singleton can then be configured again."""
        return await self.get_pool().close(timeout)


_singleton = _TaskSingleton()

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
