"""What `Pool` and `AsyncPool` have in common."""

from __future__ import annotations

import sys
from collections.abc import Callable

from ._driver import Driver
from ._records import ResourceInfo, Stats, resources_from


class PoolFace:
    _driver: Driver

    @property
    def name(self) -> str:
        """The pool's name in errors, logs and metrics."""
        return self._driver.core.name

    @property
    def closed(self) -> bool:
        """Whether the pool has been closed."""
        return self._driver.core.closed

    def stats(self) -> Stats:
        """The counts and totals."""
        return tuple.__new__(Stats, self._driver.core.stats())

    def snapshot(self) -> list[ResourceInfo]:
        """One row for each resource, oldest first."""
        return resources_from(self._driver.core.snapshot())

    def _begin_close(self) -> None:
        self._driver.core.begin_close()

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing() and hasattr(self, "_driver") and not self.closed:
            self._begin_close()

    def __repr__(self) -> str:
        if not hasattr(self, "_driver"):
            return object.__repr__(self)
        stats = self.stats()
        return (
            f"<millpond.{type(self).__name__} {self.name!r}: {'closed, ' if self.closed else ''}"
            f"{stats.in_use} of {stats.max_size} in use, {stats.idle} idle, "
            f"{stats.waiting} waiting>"
        )
