"""What an async pool needs to know of event loops: which is running, and when one shuts down."""

from __future__ import annotations

import asyncio
import weakref
from asyncio import AbstractEventLoop, Future
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Protocol


def running_loop() -> AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def wake(future: Future[None] | None) -> None:
    if future is not None and not future.done() and not future.get_loop().is_closed():
        future.set_result(None)


class LoopUser(Protocol):
    async def shut_down(self) -> None: ...


_watches: dict[AbstractEventLoop, tuple[weakref.WeakSet[LoopUser], AsyncGenerator[None]]] = {}


def on_shutdown(loop: AbstractEventLoop, user: LoopUser) -> None:
    """Has `user.shut_down()` awaited as the running `loop` ends, without keeping `user` alive."""
    if loop not in _watches:
        for other in [other for other in _watches.copy() if other.is_closed()]:
            _watches.pop(other, None)
        # asyncio has no shutdown hook, but it does finalize each async generator that has begun.
        watch = _watch(loop)
        _watches[loop] = weakref.WeakSet(), watch
        with suppress(StopIteration):
            watch.asend(None).send(None)
    _watches[loop][0].add(user)


async def _watch(loop: AbstractEventLoop) -> AsyncGenerator[None]:
    try:
        yield
    finally:
        if running_loop() is loop:
            users, _ = _watches.pop(loop)
            await asyncio.gather(*[user.shut_down() for user in users])
