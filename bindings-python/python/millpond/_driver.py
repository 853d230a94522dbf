"""What the drivers for threads and for asyncio share: how to call a hook and report its result.

A driver runs its core's jobs and tells its events. Each process that uses a pool has a driver of
its own. `_native.pyi` lists the methods that the core calls.
"""

from __future__ import annotations

import logging
from array import array
from collections.abc import Awaitable, Callable, Iterable
from inspect import isawaitable
from typing import Any, TypeVar

from ._hooks import Hooks, has_reset, refuse_awaitable
from ._native import Core, Job, Unfinished
from ._observers import Observers
from ._records import Event, event_from
from ._signals import may_be_interrupt

logger = logging.getLogger("millpond")

T = TypeVar("T")


class Driver:
    def __init__(self, core: Core, hooks: Hooks, observers: Observers) -> None:
        self.core = core
        self._hooks = hooks
        self._observers = observers

    def call_hook(self, job: Job) -> object:
        hook = self._hooks.get(name := job.hook)
        if hook is None:
            return None
        if name == "finish_reset":
            return hook(job.resource, job.timeout)
        return hook() if name == "create" else hook(job.resource)

    def report(self, job: Job, result: object) -> None:
        """Tells the core that the job's hook has returned `result`."""
        name = job.hook
        if name == "create":
            job.created(result, has_reset(self._hooks, result), self._descriptors_of(result))
        elif name == "validate":
            job.returned(result is None or bool(result))
        else:
            job.returned(result if name in ("reset", "finish_reset") else None)

    def _descriptors_of(self, resource: object) -> array[int]:
        try:
            hook = self._hooks.get("close_in_child")
            return array("i", () if hook is None else hook(resource))
        except Exception:
            # The resource exists, and must reach the pool to be destroyed.
            logger.exception("pool %r: close_in_child must give file descriptors", self.core.name)
            return array("i")

    def interpret(self, hook: str, answer: object) -> bool | Unfinished | Awaitable[object]:
        if isawaitable(answer):
            raise refuse_awaitable(hook, answer)
        # Only `False` fails a reset, which may well return a row count of 0.
        return bool(answer) if hook == "is_broken" else True

    def keeps(self, error: BaseException, resource: object) -> bool:
        try:
            answer = "keep_on" in self._hooks and self._hooks["keep_on"](error, resource)
            if isawaitable(answer):
                raise refuse_awaitable("keep_on", answer)
            return bool(answer)
        except Exception as failure:
            logger.exception("pool %r: keep_on failed", self.core.name)
            if may_be_interrupt(failure):
                raise
            return False

    def on_acquire(self, waited: float) -> None:
        self._tell(self._observers.methods("on_acquire"), [waited])

    def on_release(self, held: float) -> None:
        self._tell(self._observers.methods("on_release"), [held])

    def tell_events(self, rows: list[Any]) -> None:
        listeners = [self._hooks.get("on_event", self.log), *self._observers.methods("on_event")]
        self._tell(listeners, map(event_from, rows))

    def _tell(self, listeners: list[Callable[[T], object]], all_news: Iterable[T]) -> None:
        interrupts = []
        for news in all_news:
            for listener in listeners:
                try:
                    result = listener(news)
                    if isinstance(news, Event) and result is not None and isawaitable(result):
                        self.await_listener(result)
                except Exception as error:
                    self.log_listener_failure()
                    interrupts += [error] if may_be_interrupt(error) else []
        if interrupts:
            raise interrupts.pop()

    def await_listener(self, awaitable: Awaitable[object]) -> None:
        raise refuse_awaitable("on_event", awaitable)

    def log(self, event: Event) -> None:
        logger.log(logging.WARNING if event.is_warning else logging.DEBUG, "%s", event.message)

    def log_listener_failure(self) -> None:
        logger.exception("pool %r: an observer or on_event failed", self.core.name)
