"""The pool for asyncio."""

from __future__ import annotations

from asyncio import get_running_loop
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from ._errors import ConfigError
from ._face import PoolFace
from ._loops import running_loop, settled
from ._native import Core, TaskLender
from ._options import REQUIRED, Timeout
from ._records import CloseReport, report_from
from ._singleton import swap_lock
from ._task_driver import TaskDriver

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from ._options import Settings

T = TypeVar("T")


class AsyncLender(TaskLender[T]):
    async def open(self, timeout: Timeout = ...) -> None:
        """Waits for `min_size` resources, at least one, or fails with the factory's error."""
        wait = self._begin_open(timeout)
        while wait is not None:
            wait = self._resume_open(await settled(wait))


class AsyncPool(AsyncLender[T], PoolFace, Generic[T]):
    """A pool for asyncio tasks, with the arguments of `Pool`. It starts nothing until it is used.

    Hooks run on the event loop, and any but `is_broken`, `lend` and `revoke` may return an
    awaitable. The pool belongs to the loop that first uses it; once that loop has closed, it starts
    again, empty, on the next.

    An `async with` statement closes the pool at its end, and so does dropping it.
    """

    __module__ = "millpond"
    _driver: TaskDriver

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
        self._settings = {"create": create, "destroy": destroy, **options}
        self._is_closed = False
        self._driver = TaskDriver(self._settings)

    @property
    def closed(self) -> bool:
        """Whether the pool has been closed."""
        return self._is_closed

    def _restart(self, old: TaskDriver, max_size: int | None, min_size: int | None) -> None:
        stats = self.stats()
        sizes = {
            "max_size": stats.max_size if max_size is None else max_size,
            "min_size": stats.min_size if min_size is None else min_size,
        }
        new = TaskDriver(self._settings | sizes)
        with swap_lock():
            if self._driver is old:
                self._driver = new
        old.core.begin_close()
        old.attend_later()

    def _resolve(self) -> Core:
        if not self._is_closed:
            loop = running_loop()
            if loop is None:
                raise ConfigError(f"pool {self.name!r} is async, and no event loop is running")
            if (driver := self._driver).is_spent:
                self._restart(driver, None, None)
            self._driver.enter(loop)
        return self._driver.core

    def _begin_close(self) -> None:
        self._is_closed = True
        super()._begin_close()

    def resize(self, max_size: int | None = None, min_size: int | None = None) -> None:
        """Changes the sizes that are given. A pool that is now too big shrinks as loans return."""
        driver = self._driver
        if self._is_closed or not (driver.is_unused or driver.is_spent):
            driver.core.resize(max_size, min_size)
        elif driver.is_spent or running_loop() is None:
            self._restart(driver, max_size, min_size)
        else:
            self._resolve().resize(max_size, min_size)

    def retire_all(self) -> None:
        """Replaces every resource, the lent ones on return: for a failover or new credentials."""
        if not self._driver.is_unused:
            self._driver.core.retire_all()

    async def close(self, timeout: Timeout = ...) -> CloseReport:
        """Fails the waiters, destroys the idle resources, and waits for the rest (30 s by default).

        A later release destroys its resource. It can be repeated, and a closed pool stays closed.
        """
        driver = self._driver
        driver.enter(get_running_loop())
        # A hook would wait for itself.
        wait = driver.core.close(0 if driver.is_caller_a_hook else timeout)
        self._is_closed = True
        report = report_from((await settled(wait)).report())
        if report.outstanding == 0:
            await driver.await_listeners()
        return report

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.close()
