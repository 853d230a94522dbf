"""The tasks in which an async pool runs its hooks, on one loop and in one process."""

from __future__ import annotations

import sys
from asyncio import AbstractEventLoop, CancelledError, Future, Task, TimerHandle, _unregister_task
from collections.abc import Awaitable, Coroutine
from contextvars import Context
from functools import partial
from inspect import CORO_CREATED, getcoroutinestate, isawaitable, iscoroutine

from ._driver import Driver
from ._eager import EagerStarter, start_later
from ._loops import current_task, ring, running_loop
from ._native import Job

Pending = Awaitable[object]


async def until(future: Pending) -> None:
    await future


def give_up(job: Job, pending: Pending | None) -> None:
    """Reports a hook that will never take its first step."""
    if isinstance(pending, Coroutine):
        pending.close()
    job.failed(CancelledError())


def _is_in_greenlet() -> bool:
    """A greenlet that a hook spawned here, as SQLAlchemy's do, would return into the caller's."""
    getcurrent = getattr(sys.modules.get("greenlet"), "getcurrent", None)
    return getcurrent is not None and getcurrent().parent is not None


class Tenancy:
    """The end of `asyncio.run` cancels even tasks that have not begun, so those are mended here."""

    def __init__(self, driver: Driver, loop: AbstractEventLoop) -> None:
        self.loop = loop
        self.timer: TimerHandle | None = None
        self.has_left = False
        """Whether the pool has been through the end of a loop, and is only draining."""
        self.jobs: dict[Job, Task[None]] = {}
        self.listeners: set[Task[None]] = set()
        self._driver = driver
        self._by_slot: dict[int, Job] = {}
        self._releasers: dict[Job, Future[None]] = {}
        self._start_now = EagerStarter(loop).start
        self._is_starting = False

    @property
    def tasks(self) -> list[Task[None]]:
        return [*self.jobs.values(), *self.listeners]

    @property
    def is_caller_its_own(self) -> bool:
        """Whether the caller is one of these tasks."""
        return running_loop() is self.loop and (
            self._is_starting or current_task(self.loop) in self.tasks
        )

    def _is_collecting(self, error: BaseException) -> bool:
        """Whether `error` came to a task from the collector, and not from its hook."""
        return isinstance(error, GeneratorExit) and not self.is_caller_its_own

    def start(self, job: Job, pending: Pending | None, is_eager: bool) -> bool:
        """Runs a hook, or awaits what it gave. Gives whether that is still running."""
        body = self._run(job, pending)
        # Not beneath another, since each job that ends can start the next.
        if is_eager and not self._is_starting and not _is_in_greenlet():
            try:
                self._is_starting = True
                task = self._start_now(body)
            finally:
                self._is_starting = False
            if task is None:
                return False
        else:
            task = start_later(self.loop, body)
            task.add_done_callback(partial(self._mend, job, pending), context=Context())
        self.jobs[job] = task
        if job.hook == "destroy":
            # Out of `all_tasks`, which the end of `asyncio.run` cancels. The driver limits it then.
            _unregister_task(task)
        if job.hook != "abort":
            self._by_slot[job.slot] = job
        return True

    async def _run(self, job: Job, pending: Pending | None) -> None:
        try:
            result = self._driver.call(job) if pending is None else pending
            if result is not None and isawaitable(result):
                result = await result
            self._driver.conclude(job, result)
        except BaseException as error:
            if self._is_collecting(error):
                raise
            try:
                job.failed(error)
            finally:
                self._forget(job)
            if isinstance(error, KeyboardInterrupt):
                raise
        self._forget(job)

    def _forget(self, job: Job) -> None:
        if self.jobs.pop(job, None) is not None:
            ring(self._releasers.pop(job, None))
            if self._by_slot.get(job.slot) is job:
                del self._by_slot[job.slot]

    def _mend(self, job: Job, pending: Pending | None, _task: object) -> None:
        if job in self.jobs:
            self._forget(job)
            if job.hook == "destroy" and job.is_unreported:
                self.start(job, None, is_eager=False)
            else:
                give_up(job, pending)

    def cancel(self, slot: int) -> None:
        """Cancels the hook that is running on a slot, and ends its releaser's wait."""
        if job := self._by_slot.get(slot):
            self.jobs[job].cancel()
            ring(self._releasers.pop(job, None))

    def finish_reset(self, job: Job, pending: Pending) -> Awaitable[None] | None:
        """Awaits a reset in a task of its own, which the releaser's cancellation cannot reach."""
        loop, here = self.loop, running_loop()
        # A caller on no loop may be about to run this one.
        if here is not loop and (here or loop.is_running() or loop.is_closed()):
            give_up(job, pending)
        elif self.start(job, pending, here is loop):
            return until(self._releasers.setdefault(job, loop.create_future()))
        return None

    def listen(self, pending: Pending) -> None:
        """Awaits what `on_event` gave."""

        async def run() -> None:
            try:
                await pending
            except (Exception, GeneratorExit) as error:
                if self._is_collecting(error):
                    raise
                self._driver.log_listener_failure()

        def mend(task: Task[None]) -> None:
            self.listeners.discard(task)
            if iscoroutine(pending) and getcoroutinestate(pending) == CORO_CREATED:
                if self.has_left:
                    pending.close()
                else:
                    self.listen(pending)

        self.listeners.add(task := start_later(self.loop, run()))
        task.add_done_callback(mend)
