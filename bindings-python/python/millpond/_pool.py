"""The pool for threads."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Generic, TypeVar

from ._face import PoolFace
from ._native import Core, ThreadLender
from ._options import REQUIRED, Timeout
from ._records import CloseReport
from ._thread_driver import ThreadDriver

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from ._options import Settings

T = TypeVar("T")


class Pool(ThreadLender[T], PoolFace, Generic[T]):
    """A pool for threads and greenlets. It starts nothing until it is used.

    `create()` makes a resource and `destroy(resource)` closes one (`None` if there is no need).
    Both run on the pool's own threads, so a resource must work on any thread. The optional hooks
    are `validate`, `reset` (by default the resource's `rollback()`), `finish_reset`, `is_broken`,
    `abort`, `lend` and `revoke`; `Options` lists the other keywords.

    A `with` statement closes the pool at its end, and so does dropping it.
    """

    __module__ = "millpond"
    _driver: ThreadDriver

    def __init__(
        self,
        create: Callable[[], T] = REQUIRED,
        destroy: Callable[[T], object] | None = REQUIRED,
        **options: Unpack[Settings[T]],
    ) -> None:
        self._driver = ThreadDriver({"create": create, "destroy": destroy, **options})

    def _resolve(self) -> Core:
        self._driver.notice_greenlets()
        return self._driver.core

    def resize(self, max_size: int | None = None, min_size: int | None = None) -> None:
        """Changes the sizes that are given. A pool that is now too big shrinks as loans return."""
        self._driver.core.resize(max_size, min_size)

    def retire_all(self) -> None:
        """Replaces every resource, the lent ones on return: for a failover or new credentials."""
        self._driver.core.retire_all()

    def close(self, timeout: Timeout = ...) -> CloseReport:
        """Fails the waiters, destroys the idle resources, and waits for the rest (30 s by default).

        A later release destroys its resource. It can be repeated, and a closed pool stays closed.
        """
        return self._driver.close(timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()
