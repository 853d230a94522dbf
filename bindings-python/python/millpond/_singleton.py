"""The pool behind a module's functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

from ._base_pool import BasePool
from ._native import Core, already_configured, unconfigured
from ._records import ResourceInfo, Stats
from ._swap_lock import swap_lock

P = TypeVar("P", bound=BasePool)


class Singleton(Generic[P]):
    """Borrowers need not be told of a new pool: they find the old core closed, and ask again."""

    _pool: P | None = None

    def _find_core(self) -> Core:
        return self.get_pool()._find_core()

    def _configure(self, pool: P) -> None:
        with swap_lock():
            if self._pool is not None and not self._pool.closed:
                raise already_configured()
            self._replace(pool)

    def _replace(self, pool: P) -> P | None:
        with swap_lock():
            if (old := self._pool) is not None:
                pool._set_observers(old._observers)
            self._pool = pool
        if old is not None and not old.closed:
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

    def observe(self, observer: object) -> Callable[[], None]:
        """As `Pool.observe`. The observer stays when the singleton gets another pool."""
        return self.get_pool().observe(observer)
