"""What `Pool` and `AsyncPool` have in common."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import Any

from ._hooks import split_settings
from ._native import Core
from ._observers import Observers
from ._records import ResourceInfo, Stats, resources_from


class BasePool:
    def _set_up(self, settings: Mapping[str, Any], is_async: bool) -> None:
        self._hooks, self._options = split_settings(settings, is_async)
        self._core = Core(self._options, self._hooks, is_async=is_async)
        self._set_observers(Observers())

    def _set_observers(self, observers: Observers) -> None:
        self._observers = observers
        observers.follow(self._core)

    def _find_core(self) -> Core:
        """The core, with a driver that is ready for the caller."""
        raise NotImplementedError

    def _begin_close(self) -> None:
        self._core.begin_close()

    @property
    def name(self) -> str:
        """The pool's name in errors, logs and metrics."""
        return self._core.name

    @property
    def closed(self) -> bool:
        """Whether the pool has been closed."""
        return self._core.closed

    def stats(self) -> Stats:
        """The counts and totals."""
        return Stats._make(self._core.stats())

    def snapshot(self) -> list[ResourceInfo]:
        """One row for each resource, oldest first."""
        return resources_from(self._core.snapshot())

    def resize(self, max_size: int | None = None, min_size: int | None = None) -> None:
        """Changes the sizes that are given. A pool that is now too big shrinks as loans return."""
        self._find_core().resize(max_size, min_size)

    def retire_all(self) -> None:
        """Replaces every resource, the lent ones on return: for a failover or new credentials."""
        if self._core.driver is not None:
            self._core.retire_all()

    def observe(self, observer: object) -> Callable[[], None]:
        """Tells an `Observer` of each loan and event. Returns a function that stops that."""
        return self._observers.add(observer)

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing() and hasattr(self, "_core") and not self.closed:
            self._begin_close()

    def __repr__(self) -> str:
        if not hasattr(self, "_core"):
            return object.__repr__(self)
        stats = self.stats()
        return (
            f"<millpond.{type(self).__name__} {self.name!r}: {'closed, ' if self.closed else ''}"
            f"{stats.in_use} of {stats.max_size} in use, {stats.idle} idle, "
            f"{stats.waiting} waiting>"
        )
