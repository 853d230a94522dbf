"""The pool for asyncio."""

from __future__ import annotations

from asyncio import AbstractEventLoop, current_task, get_running_loop
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from ._base_pool import BasePool
from ._errors import ConfigError
from ._loops import running_loop
from ._native import Core, TaskSource
from ._options import REQUIRED, Timeout
from ._records import CloseReport
from ._swap_lock import swap_lock
from ._task_driver import TaskDriver

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from ._options import Settings

T = TypeVar("T")


class AsyncSource(TaskSource[T]):
    async def open(self, timeout: Timeout = ...) -> None:
        """Waits for `min_size` resources, at least one, or fails with the factory's error."""
        await self._open(timeout)


class AsyncPool(AsyncSource[T], BasePool, Generic[T]):
    """A pool for asyncio tasks, with the arguments of `Pool`. It starts nothing until it is used.

    Hooks run on the event loop, and any but `is_broken`, `keep_on`, `lend`, `revoke` and
    `close_in_child` may return an awaitable. The pool belongs to the loop that first uses it; once
    that loop has closed, it starts again, empty, on the next.

    An `async with` statement closes the pool at its end, and so does dropping it.
    """

    __module__ = "millpond"

    @overload
    def __init__(
        self,
        create: Callable[[], Awaitable[T]] = ...,
        destroy: Callable[[T], object] | None = ...,
        **options: Unpack[Settings[T]],
    ) -> None: ...

    # With a plain `T`, mypy finds that an async `create` matches both, and infers `Any`.
    @overload
    def __init__(
        self,
        create: Callable[[], Awaitable[T] | T] = ...,
        destroy: Callable[[T], object] | None = ...,
        **options: Unpack[Settings[T]],
    ) -> None: ...

    def __init__(self, create: Any = REQUIRED, destroy: Any = REQUIRED, **options: Any) -> None:
        self._is_closed = False
        self._set_up({"create": create, "destroy": destroy, **options}, is_async=True)

    @property
    def closed(self) -> bool:
        """Whether the pool has been closed."""
        # The end of a loop closes the core, but not the pool.
        return self._is_closed

    def resize(self, max_size: int | None = None, min_size: int | None = None) -> None:
        """Changes the sizes that are given. A pool that is now too big shrinks as loans return."""
        core = self._core
        is_unused = core.driver is None
        if not self._is_closed and (_is_spent(core) or (is_unused and running_loop() is None)):
            # There is no loop on which to make resources yet.
            self._replace_core(core, max_size, min_size)
        else:
            (self._find_core() if is_unused else core).resize(max_size, min_size)

    async def close(self, timeout: Timeout = ...) -> CloseReport:
        """Fails the waiters, destroys the idle resources, and waits for the rest (30 s by default).

        A later release destroys its resource. It can be repeated, and a closed pool stays closed.
        """
        closing = self._find_driver(get_running_loop()).close(timeout)
        self._is_closed = True
        return await closing

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.close()

    def _find_driver(self, loop: AbstractEventLoop) -> TaskDriver:
        core = self._core
        if not isinstance(driver := core.driver, TaskDriver):
            driver = TaskDriver(core, self._hooks, self._observers, loop)
            driver = core.attach(driver, partial(current_task, loop))
        driver.enter(loop)
        return driver

    def _find_core(self) -> Core:
        if self._is_closed:
            return self._core
        if (loop := running_loop()) is None:
            raise ConfigError(f"pool {self.name!r} is async, and no event loop is running")
        if _is_spent(core := self._core):
            self._replace_core(core, None, None)
        return self._find_driver(loop).core

    def _replace_core(self, old: Core, max_size: int | None, min_size: int | None) -> None:
        """Starts again, empty, with these sizes or else the present ones."""
        stats = self.stats()
        sizes = {
            "max_size": stats.max_size if max_size is None else max_size,
            "min_size": stats.min_size if min_size is None else min_size,
        }
        new = Core(self._options | sizes, self._hooks, is_async=True)
        with swap_lock():
            if self._core is old:
                self._core = new
                self._observers.follow(new)
        old.begin_close()
        if isinstance(old.driver, TaskDriver):
            old.driver.dispatch_later()

    def _begin_close(self) -> None:
        self._is_closed = True
        super()._begin_close()


def _is_spent(core: Core) -> bool:
    """Whether the core of an open pool has outlived its loop, here or in a parent process."""
    driver = core.driver
    return core.closed or (isinstance(driver, TaskDriver) and driver.has_lost_its_loop)
