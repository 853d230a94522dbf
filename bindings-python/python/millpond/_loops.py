"""What an async pool needs of event loops: who is running, a wait, and word of their shutdown."""

from __future__ import annotations

import asyncio
import sys
import weakref
from asyncio import AbstractEventLoop, Future
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from typing import Protocol

from ._native import Wait

current_task: Callable[[AbstractEventLoop], object]
if sys.version_info >= (3, 12):
    current_task = asyncio.current_task
else:
    # Here the public function is this very lookup, wrapped in Python code that triples its cost.
    current_task = vars(asyncio.tasks)["_current_tasks"].get

running_loop: Callable[[], AbstractEventLoop | None] = asyncio._get_running_loop


def ring(bell: Future[None] | None) -> None:
    if bell is not None and not bell.done() and not bell.get_loop().is_closed():
        bell.set_result(None)


async def settled(wait: Wait) -> Wait:
    """Gives `wait` back once its outcome has come."""
    try:
        while future := wait.future():
            await future
    except BaseException:
        wait.cancel()
        raise
    return wait


class Tenant(Protocol):
    async def leave(self, loop: AbstractEventLoop) -> None: ...


_watches: dict[AbstractEventLoop, tuple[weakref.WeakSet[Tenant], AsyncGenerator[None]]] = {}


def on_shutdown(loop: AbstractEventLoop, tenant: Tenant) -> None:
    """Has `tenant.leave` awaited as the running `loop` shuts down, without keeping it alive."""
    if loop not in _watches:
        for other in [other for other in _watches.copy() if other.is_closed()]:
            _watches.pop(other, None)
        # asyncio has no shutdown hook, but it does finalize each async generator that has begun.
        watch = _watch(loop)
        _watches[loop] = weakref.WeakSet(), watch
        with suppress(StopIteration):
            watch.asend(None).send(None)
    _watches[loop][0].add(tenant)


async def _watch(loop: AbstractEventLoop) -> AsyncGenerator[None]:
    try:
        yield
    finally:
        if running_loop() is loop:
            tenants, _ = _watches.pop(loop)
            await asyncio.gather(*[tenant.leave(loop) for tenant in tenants])
