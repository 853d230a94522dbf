"""The pool for threads."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Generic, TypeVar

from ._base_pool import BasePool
from ._native import Core, ThreadSource
from ._options import REQUIRED, Timeout
from ._records import CloseReport
from ._signals import threads_are_greenlets
from ._thread_driver import ThreadDriver

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from ._options import Settings

T = TypeVar("T")


class Pool(ThreadSource[T], BasePool, Generic[T]):
    """A pool for threads and greenlets. It starts nothing until it is used.

    `create()` makes a resource and `destroy(resource)` closes one (`None` if there is no need).
    Both run on the pool's own threads, so a resource must work on any thread. The optional hooks
    are `validate`, `reset` (by default a DB-API connection's `rollback()`), `finish_reset`,
    `is_broken`, `keep_on`, `abort`, `lend`, `revoke` and `close_in_child`; `Options` lists the
    other keywords.

    A `with` statement closes the pool at its end, and so does dropping it.
    """

    __module__ = "millpond"

    def __init__(
        self,
        create: Callable[[], T] = REQUIRED,
        destroy: Callable[[T], object] | None = REQUIRED,
        **options: Unpack[Settings[T]],
    ) -> None:
        self._set_up({"create": create, "destroy": destroy, **options}, is_async=False)

    def _find_driver(self) -> ThreadDriver:
        core = self._core
        if isinstance(driver := core.driver, ThreadDriver):
            return driver
        driver = ThreadDriver(core, self._hooks, self._observers)
        # gevent's "threads" share a real one, so only its own `get_ident` can tell them apart.
        return core.attach(driver, threading.get_ident if threads_are_greenlets() else None)

    def _find_core(self) -> Core:
        return self._find_driver().core

    def close(self, timeout: Timeout = ...) -> CloseReport:
        """Fails the waiters, destroys the idle resources, and waits for the rest (30 s by default).

        A later release destroys its resource. It can be repeated, and a closed pool stays closed.
        """
        return self._find_driver().close(timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()
