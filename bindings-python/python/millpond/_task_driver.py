"""Runs a pool's hooks as tasks of one event loop."""

from __future__ import annotations

import asyncio
import sys
import weakref
from asyncio import AbstractEventLoop, CancelledError, Future, Task
from collections.abc import Awaitable, Coroutine, Mapping
from contextlib import suppress
from contextvars import Context
from inspect import CORO_CREATED, getcoroutinestate, isawaitable, iscoroutine
from typing import Any

from ._driver import Driver
from ._errors import ConfigError
from ._loops import current_task, on_shutdown, running_loop
from ._native import AsyncLease, Job, Wait
from ._records import Event
from ._tenancy import Tenancy

PATIENCE = 0.5
"""How long a shutdown waits for destroys, and for listeners: enough for a goodbye, and no more."""

_inherited: list[Tenancy] = []
"""What a forked child must never free, since the tasks in it hold the parent's resources."""


def ring(bell: Future[None] | None) -> None:
    if bell is not None and not bell.done() and not bell.get_loop().is_closed():
        bell.set_result(None)


async def finish(wait: Wait) -> Any:
    try:
        while future := wait.future():
            await future
        return wait.result()
    finally:
        wait.cancel()


async def until(future: Awaitable[object]) -> None:
    await future


class TaskDriver(Driver):
    is_async = True

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__(settings)
        self._tenancies: dict[int, Tenancy] = {}
        self._has_left = False

    @property
    def _tenancy(self) -> Tenancy | None:
        return self._tenancies.get(self.core.epoch)

    @property
    def is_unused(self) -> bool:
        return self._tenancy is None

    @property
    def is_spent(self) -> bool:
        """Whether its loop has ended, so that none of its resources may be lent again."""
        tenancy = self._tenancy
        return self._has_left or (tenancy is not None and tenancy.loop.is_closed())

    @property
    def is_caller_a_hook(self) -> bool:
        tenancy = self._tenancy
        return tenancy is not None and asyncio.current_task() in tenancy.tasks

    def enter(self, loop: AbstractEventLoop) -> None:
        """Makes sure that the running `loop` is this driver's, taking it if there is no other."""
        core = self.core
        tenancy = self._tenancy
        if tenancy is None:
            _inherited.extend(self._tenancies.copy().values())
            tenancy = self._tenancies.setdefault(core.epoch, Tenancy(loop, core.epoch))
            if tenancy.loop is loop:
                self.new_bell, self._call_soon = loop.create_future, loop.call_soon
                core.identify_by(current_task, loop)
                on_shutdown(loop, self)
        elif tenancy.loop.is_closed():
            self._move(tenancy, loop)
            return
        if tenancy.loop is not loop:
            raise ConfigError(
                f"pool {core.name!r} belongs to another event loop, which is still open; "
                "give each loop an AsyncPool of its own"
            )
        core.set_home(not self._has_left)

    def _move(self, old: Tenancy, loop: AbstractEventLoop) -> None:
        """Closes the core of a loop that has gone, and destroys what is left on this one."""
        self._has_left = True
        self.core.set_home(False)
        self._tenancies[old.epoch] = Tenancy(loop, old.epoch)
        self.new_bell = loop.create_future
        on_shutdown(loop, self)
        self.core.begin_close()
        for job in filter(None, old.tasks.values()):
            job.failed(CancelledError("its event loop closed"))
        self.attend()

    async def leave(self, loop: AbstractEventLoop) -> None:
        """Destroys the idle resources while their loop can still run."""
        tenancy = self._tenancy
        if tenancy is None or tenancy.loop is not loop:
            return
        self._has_left = True
        self.core.set_home(False)
        await finish(self.core.close(PATIENCE, only_destroys=True))
        await self.await_listeners()
        for task in list(tenancy.tasks):
            task.cancel()
        await asyncio.sleep(0)

    def attend(self) -> None:
        tenancy, loop = self._tenancy, running_loop()
        if tenancy is None:
            return
        if tenancy.loop is not loop:
            if loop is not None and tenancy.loop.is_closed():
                self._move(tenancy, loop)
            else:
                self.attend_later()
            return
        bells, overdue, timer_moved, events = self.core.take_chores()
        for bell in bells:
            ring(bell)
        for task, releaser in filter(None, map(tenancy.by_slot.get, overdue)):
            task.cancel()
            ring(releaser)
        while job := self.core.next_job():
            self._start_job(tenancy, job)
        if timer_moved:
            self._move_timer(tenancy)
        self.tell(events)

    def attend_later(self) -> None:
        tenancy = self._tenancy
        if tenancy is None or sys.is_finalizing():
            return
        loop = running_loop() if tenancy.loop.is_closed() else tenancy.loop
        if loop is not None:
            with suppress(RuntimeError):  # It has just closed.
                loop.call_soon_threadsafe(self.attend, context=Context())

    def wake_soon(self) -> None:
        """Has the tasks whose bells ring in this turn of the loop woken in the next."""
        try:
            self._call_soon(self._wake)
        except RuntimeError:  # The loop has closed, so they will never run again.
            self.core.take_woken()

    def _wake(self) -> None:
        woken = iter(self.core.take_woken())
        sleepers = zip(woken, woken, woken)  # noqa: B905
        try:
            for context, callback, bell in sleepers:
                context.run(callback, bell)
        finally:
            # A task's `KeyboardInterrupt` or `SystemExit` comes through here.
            for context, callback, bell in sleepers:
                self._call_soon(callback, bell, context=context)

    def _move_timer(self, tenancy: Tenancy) -> None:
        if tenancy.timer is not None:
            tenancy.timer.cancel()
        delay = self.core.next_tick()
        if delay is not None:
            tenancy.timer = tenancy.loop.call_later(
                delay, _tick, weakref.ref(self), context=Context()
            )

    def _start_job(
        self,
        tenancy: Tenancy,
        job: Job,
        pending: Awaitable[object] | None = None,
        releaser: Future[None] | None = None,
    ) -> None:
        def forget(task: Task[None]) -> None:
            del tenancy.tasks[task]
            if tenancy.by_slot.get(job.slot) == (task, releaser):
                del tenancy.by_slot[job.slot]
            # The end of `asyncio.run` cancels even tasks that have not begun.
            if task.cancelled() and job.hook == "destroy" and job.is_unreported:
                self._start_job(tenancy, job)
            elif task.cancelled():
                _drop(job, pending)
                ring(releaser)

        task = tenancy.start(self._run(job, pending, releaser), job)
        task.add_done_callback(forget, context=Context())
        if job.hook != "abort":
            tenancy.by_slot[job.slot] = task, releaser

    async def _run(
        self, job: Job, pending: Awaitable[object] | None, releaser: Future[None] | None
    ) -> None:
        try:
            result = self.call(job) if pending is None else pending
            if isawaitable(result):
                result = await result
            self.conclude(job, result)
        except GeneratorExit:
            raise
        except BaseException as error:
            job.failed(error)
            if isinstance(error, KeyboardInterrupt):
                raise
        ring(releaser)

    def finish_reset(self, job: Job, pending: Awaitable[object]) -> Awaitable[None] | None:
        """Awaits a reset in a task of its own, which the releaser's cancellation cannot reach."""
        tenancy = self._tenancy
        if tenancy is None or not tenancy.is_within_reach():
            _drop(job, pending)
            return None
        releaser = tenancy.loop.create_future()
        self._start_job(tenancy, job, pending, releaser)
        return until(releaser)

    def end_from_afar(self, lease: AsyncLease[Any], discards: bool) -> Awaitable[None] | None:
        """Ends a lease for a caller that may not be on the pool's loop."""
        tenancy = self._tenancy
        if tenancy is None or self.is_spent:
            # There is nothing to reset it for, and its destroy must wait for some loop to run.
            lease._end(True)
            return None if tenancy is None or running_loop() else self._attend_when_awaited()
        if tenancy.loop is running_loop():
            return lease._end(discards)

        async def end() -> None:
            if pending := lease._end(discards):
                await pending

        async def join() -> None:
            await asyncio.shield(asyncio.wrap_future(ended))

        ended = asyncio.run_coroutine_threadsafe(end(), tenancy.loop)
        return join()

    async def _attend_when_awaited(self) -> None:
        self.attend()

    def finish_telling(self, pending: Awaitable[object]) -> None:
        async def listen() -> None:
            try:
                await pending
            except Exception:
                self.log_listener_failure()

        def retry_if_unbegun(_: Task[None]) -> None:
            # The end of `asyncio.run` cancels even tasks that have not begun.
            if iscoroutine(pending) and getcoroutinestate(pending) == CORO_CREATED:
                if self._has_left:
                    pending.close()
                else:
                    self.finish_telling(pending)

        if tenancy := self._tenancy:
            task = tenancy.start(listen())
            task.add_done_callback(tenancy.tasks.pop)
            task.add_done_callback(retry_if_unbegun)

    async def await_listeners(self) -> None:
        """Waits briefly for an async `on_event`, so that the pool's last events have been told."""
        tenancy = self._tenancy
        if tenancy is None or self.is_caller_a_hook:
            return
        if listeners := [task for task, job in tenancy.tasks.items() if job is None]:
            await asyncio.wait(listeners, timeout=PATIENCE)

    def log(self, event: Event) -> None:
        # The end of `asyncio.run` cancels every task, and a hook that it cuts short has not failed.
        if event.kind != "hook_failure" or not isinstance(event.error, CancelledError):
            super().log(event)


def _drop(job: Job, pending: Awaitable[object] | None) -> None:
    """Reports a hook that will never take its first step."""
    if isinstance(pending, Coroutine):
        pending.close()
    job.failed(CancelledError())


def _tick(reference: weakref.ref[TaskDriver]) -> None:
    if driver := reference():
        driver.core.tick()
