"""The singleton for threads, whose methods are the functions of `millpond`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from ._native import ThreadSource
from ._options import REQUIRED, Timeout
from ._pool import Pool
from ._records import CloseReport
from ._singleton import Singleton

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._options import Settings

T = TypeVar("T")


class ThreadSingleton(ThreadSource[Any], Singleton[Pool[Any]]):
    def configure(
        self,
        create: Callable[[], T] = REQUIRED,
        destroy: Callable[[T], object] | None = REQUIRED,
        **options: Unpack[Settings[T]],
    ) -> None:
        """Makes the singleton from the arguments of `Pool`. Fails while an earlier one is open."""
        self._configure(Pool(create, destroy, **options))

    def replace(
        self,
        create: Callable[[], T] = REQUIRED,
        destroy: Callable[[T], object] | None = REQUIRED,
        **options: Unpack[Settings[T]],
    ) -> Pool[Any] | None:
        """As `configure`, but closes any earlier pool, whose waiting callers move to the new one.

        It does not wait for the old pool to drain; to do so, call `close` on the result.
        """
        return self._replace(Pool(create, destroy, **options))

    def close(self, timeout: Timeout = ...) -> CloseReport:
        """As `Pool.close`. The singleton can then be configured again."""
        return self.get_pool().close(timeout)


singleton = ThreadSingleton()
