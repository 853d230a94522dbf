"""Does a pool's work on one event loop, and brings it there from wherever it arises."""

from __future__ import annotations

import asyncio
import sys
import weakref
from asyncio import AbstractEventLoop, CancelledError, Future, InvalidStateError, TimerHandle
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context
from functools import partial
from inspect import isawaitable
from typing import Any

from ._driver import Driver
from ._errors import ConfigError
from ._hook_tasks import HookTasks
from ._hooks import Hooks, close_unawaited
from ._loops import on_shutdown, running_loop, wake
from ._native import PENDING, Core, Job, PendingRelease, Unfinished, close_in_task
from ._observers import Observers
from ._options import Timeout
from ._records import CloseReport, Event, report_from
from ._signals import may_be_interrupt

GRACE = 0.5
"""How long destroys and listeners get as a loop ends: enough for a goodbye, and no more."""


class TaskDriver(Driver):
    new_wakeup: Callable[[], Future[None]]

    def __init__(
        self, core: Core, hooks: Hooks, observers: Observers, loop: AbstractEventLoop
    ) -> None:
        super().__init__(core, hooks, observers)
        self._is_draining = False
        """Whether a loop has ended under the core, which is therefore closed."""
        self._backlogs: list[tuple[list[Future[None]], list[int], bool, list[Any]]] = []
        self._set_loop(loop)

    @property
    def has_lost_its_loop(self) -> bool:
        """If so, none of the core's resources may be lent again."""
        return self._is_draining or self._loop.is_closed()

    def enter(self, loop: AbstractEventLoop) -> None:
        """Prepares for a caller on the running `loop`, or refuses it."""
        if self._loop.is_closed():
            self._drain_on(loop)
        elif self._loop is not loop:
            raise ConfigError(
                f"pool {self.core.name!r} belongs to another event loop, which is still open; "
                "give each loop an AsyncPool of its own"
            )
        elif not self._is_draining:
            on_shutdown(loop, self)
            self.core.set_loop_thread(True)

    def dispatch(self) -> None:
        if (loop := running_loop()) is not self._loop:
            if loop is not None and self._loop.is_closed():
                self._drain_on(loop)
            else:
                self.dispatch_later()
            return
        try:
            self.core.move_backlog(self._backlogs)
            while self._backlogs:
                self._work_off_first_backlog()
            while job := Job.take(self.core):
                self._tasks.start_job(job)
        except BaseException as error:
            if may_be_interrupt(error):
                self.dispatch_later()
            raise

    def _work_off_first_backlog(self) -> None:
        """It stays in the list until the steps that can be repeated are done, in case of Ctrl-C."""
        wakeups, overdue, timer_moved, events = self._backlogs[0]
        for wakeup in wakeups:
            wake(wakeup)
        if overdue:
            self._tasks.cancel_overdue(set(overdue))
        if timer_moved:
            self._move_timer()
        del self._backlogs[:1]
        if events:
            self.tell_events(events)

    def is_too_late(self, error: BaseException) -> bool:
        return isinstance(error, InvalidStateError) or self._loop.is_closed()

    def dispatch_later(self) -> None:
        loop = running_loop() if self._loop.is_closed() else self._loop
        if loop is not None and not sys.is_finalizing():
            with suppress(RuntimeError):  # It has just closed.
                loop.call_soon_threadsafe(self.dispatch, context=Context())

    def interpret(self, hook: str, answer: object) -> bool | Unfinished | Awaitable[object]:
        if hook == "is_broken" or not isawaitable(answer):
            return super().interpret(hook, answer)
        if hook == "reset":
            return answer
        # Only a task of the pool's may await `finish_reset`, and that calls it again.
        close_unawaited(answer)
        return PENDING

    def await_reset(self, job: Job, awaitable: Awaitable[object]) -> Awaitable[None] | None:
        loop, here = self._loop, running_loop()
        # A caller on no loop may be about to run this one.
        if here is loop or not (here or loop.is_running() or loop.is_closed()):
            return self._tasks.start_reset(job, awaitable)
        close_unawaited(awaitable)
        job.failed(CancelledError())
        return None

    def release_on_loop(self, release: PendingRelease) -> Awaitable[None] | None:
        loop = self._loop

        async def dispatch() -> None:
            self.dispatch()

        async def finish() -> None:
            if reset := release.finish():
                await reset

        async def wait_for_finish() -> None:
            waiting = {asyncio.wrap_future(finished)}
            # A loop that stops says nothing, and its hooks' timeouts stop with it.
            while waiting and loop.is_running():
                _, waiting = await asyncio.wait(waiting, timeout=GRACE)

        if self.has_lost_its_loop:
            # There is nothing to reset it for, and its destroy must wait for some loop to run.
            release.discard()
            return None if running_loop() else dispatch()
        if loop is running_loop():
            return release.finish()
        finished = asyncio.run_coroutine_threadsafe(finish(), loop)
        # The end of `asyncio.run` may cancel that before it has begun.
        finished.add_done_callback(lambda _: release.discard())
        return wait_for_finish() if loop.is_running() else None

    def await_listener(self, awaitable: Awaitable[object]) -> None:
        self._tasks.start_listener(awaitable)

    def log(self, event: Event) -> None:
        # The end of `asyncio.run` cancels every task, and a hook that it cuts short has not failed.
        if event.kind != "hook_failure" or not isinstance(event.error, CancelledError):
            super().log(event)

    def close(self, timeout: Timeout) -> Awaitable[CloseReport]:
        """Checks `timeout` now, and closes the core when the result is awaited."""
        is_in_hook = self._tasks.include_caller
        closing = close_in_task(self.core, timeout, is_in_hook, only_destroys=False)

        async def finish() -> CloseReport:
            report = report_from(await closing)
            if report.outstanding == 0 and not is_in_hook:
                await self._wait_for_listeners()
            return report

        return finish()

    async def shut_down(self) -> None:
        """Destroys the idle resources while their loop can still run."""
        self._begin_draining()
        await close_in_task(self.core, GRACE, must_not_wait=False, only_destroys=True)
        await self._wait_for_listeners()
        for task in self._tasks.all:
            task.cancel()
        await asyncio.sleep(0)

    async def _wait_for_listeners(self) -> None:
        if self._tasks.listeners:
            await asyncio.wait(self._tasks.listeners, timeout=GRACE)

    def _set_loop(self, loop: AbstractEventLoop) -> None:
        self._loop = loop
        self._tasks = HookTasks(self, loop)
        self._timer: TimerHandle | None = None
        self.new_wakeup = partial(Future, loop=loop)

    def _begin_draining(self) -> None:
        self._is_draining = True
        self.core.set_loop_thread(False)

    def _drain_on(self, loop: AbstractEventLoop) -> None:
        """Closes the core of a loop that has closed, and destroys what is left on this one."""
        unfinished = list(self._tasks.jobs)
        self._begin_draining()
        self._set_loop(loop)
        on_shutdown(loop, self)
        self.core.begin_close()
        for job in unfinished:
            job.failed(CancelledError("its event loop closed"))
        self.dispatch()

    def _move_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        if (delay := self.core.next_tick()) is not None:
            # The loop must not keep a dropped pool alive.
            weak_core = weakref.ref(self.core)
            self._timer = self._loop.call_later(delay, _tick, weak_core, context=Context())


def _tick(weak_core: weakref.ref[Core]) -> None:
    if core := weak_core():
        core.tick()
