"""The pool behind a module's functions."""

from __future__ import annotations

import os
import threading
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ._native import Core, already_configured, unconfigured
from ._records import ResourceInfo, Stats

if TYPE_CHECKING:
    from ._async_pool import AsyncPool
    from ._pool import Pool

P = TypeVar("P", bound="Pool[Any] | AsyncPool[Any]")

_locks: dict[int, threading.RLock] = {}


def swap_lock() -> threading.RLock:
    """Guards a compare and swap. Reentrant for signal handlers, and new in each forked child."""
    return _locks.setdefault(os.getpid(), threading.RLock())


class Singleton(Generic[P]):
    """Borrowers need not be told of a swap: they find the old pool closed, and resolve again."""

    _pool: P | None = None

    def _resolve(self) -> Core:
        return self.get_pool()._resolve()

    def _configure(self, pool: P) -> None:
        with swap_lock():
            if self._pool is not None and not self._pool.closed:
                raise already_configured()
            self._pool = pool

    def _replace(self, pool: P) -> P | None:
        with swap_lock():
            old, self._pool = self._pool, pool
        if old is not None:
            old._begin_close()
        return old

    def get_pool(self) -> P:
        """The pool that is the singleton now."""
        pool = self._pool
        if pool is None:
            raise unconfigured()
        return pool

    def stats(self) -> Stats:
        """The counts and totals."""
        return self.get_pool().stats()

    def snapshot(self) -> list[ResourceInfo]:
        """One row for each resource, oldest first."""
        return self.get_pool().snapshot()

    def resize(self, max_size: int | None = None, min_size: int | None = None) -> None:
        """Changes the sizes that are given. A pool that is now too big shrinks as loans return."""
        self.get_pool().resize(max_size, min_size)

    def retire_all(self) -> None:
        """Replaces every resource, the lent ones on return: for a failover or new credentials."""
        self.get_pool().retire_all()
