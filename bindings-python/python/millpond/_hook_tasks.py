"""The tasks in which an async pool runs its hooks on one event loop."""

from __future__ import annotations

import asyncio
import sys
from asyncio import AbstractEventLoop, CancelledError, Future, Task
from collections.abc import Awaitable, Collection, Coroutine
from contextvars import Context
from functools import partial
from inspect import isawaitable
from typing import Any

from ._driver import Driver
from ._hooks import close_unawaited
from ._loops import running_loop, wake
from ._native import Job

# A caller may be waiting for these, so they start at once where Python has eager tasks.
URGENT_HOOKS = ("validate", "reset", "finish_reset")


class HookTask(Task[None]):
    def __del__(self) -> None:
        """Unlike other tasks it does not complain if its loop is abandoned while it is pending."""


def spare_from_cancel_all(task: Task[None]) -> None:
    """Takes a task out of `all_tasks()`, each of which the end of `asyncio.run` cancels.

    asyncio exports this function for other kinds of task, and has no other way to do it. The test
    that a loop's end does not cut a destroy short holds on Python 3.10 to 3.15.
    """
    asyncio._unregister_task(task)


def is_in_greenlet() -> bool:
    getcurrent = getattr(sys.modules.get("greenlet"), "getcurrent", None)
    return getcurrent is not None and getcurrent().parent is not None


class HookTasks:
    def __init__(self, driver: Driver, loop: AbstractEventLoop) -> None:
        self.loop = loop
        self.jobs: dict[Job, Task[None]] = {}
        self.listeners: set[Task[None]] = set()
        self._driver = driver
        self._releasers: dict[Job, Future[None]] = {}
        """For each reset, what the borrower who released its resource is waiting on."""
        self._is_starting = False
        """Whether an eager task is taking its first step."""

    @property
    def all(self) -> list[Task[None]]:
        return [*self.jobs.values(), *self.listeners]

    @property
    def include_caller(self) -> bool:
        is_here = running_loop() is self.loop
        return is_here and (self._is_starting or asyncio.current_task() in self.all)

    def start_job(self, job: Job, awaitable: Awaitable[object] | None = None) -> None:
        """Runs a job's hook, or awaits what that has already given."""
        task = self._start(self._run_job(job, awaitable), job.hook in URGENT_HOOKS)
        if not task.done():
            self.jobs[job] = task
            task.add_done_callback(partial(self._job_ended, job, awaitable), context=Context())
            if job.hook == "destroy":
                spare_from_cancel_all(task)

    def start_reset(self, job: Job, awaitable: Awaitable[object]) -> Awaitable[None] | None:
        """The reset gets a task of its own, which cancelling its releaser does not reach."""

        async def wait(ended: Future[None]) -> None:
            await ended

        self.start_job(job, awaitable)
        if job not in self.jobs:
            return None
        return wait(self._releasers.setdefault(job, self.loop.create_future()))

    def start_listener(self, awaitable: Awaitable[object]) -> None:
        def ended(task: Task[None]) -> None:
            self.listeners.discard(task)
            close_unawaited(awaitable)

        self.listeners.add(task := self._start(self._run_listener(awaitable), is_urgent=False))
        task.add_done_callback(ended, context=Context())
        spare_from_cancel_all(task)

    def cancel_overdue(self, slots: Collection[int]) -> None:
        for job, task in self.jobs.items():
            if job.slot in slots and job.hook != "abort":
                task.cancel()
                # The hook may ignore that, and its releaser must not wait for ever.
                wake(self._releasers.pop(job, None))

    def _start(self, body: Coroutine[Any, Any, None], is_urgent: bool) -> Task[None]:
        """The task sees none of the caller's context, and does not come from the loop's factory."""
        # Eager tasks must not nest, since each job that ends can start the next. And a greenlet
        # that a hook spawned beneath the caller's, as SQLAlchemy's do, would return into that.
        may_be_eager = is_urgent and not self._is_starting and not is_in_greenlet()
        if sys.version_info >= (3, 12) and may_be_eager:
            try:
                self._is_starting = True
                return HookTask(
                    body, loop=self.loop, name="millpond", context=Context(), eager_start=True
                )
            finally:
                self._is_starting = False
        return Context().run(HookTask, body, loop=self.loop, name="millpond")

    async def _run_job(self, job: Job, awaitable: Awaitable[object] | None) -> None:
        try:
            result = self._driver.call_hook(job) if awaitable is None else awaitable
            if result is not None and isawaitable(result):
                result = await result
            self._driver.report(job, result)
        except BaseException as error:
            if self._is_from_collector(error):
                raise
            job.failed(error)
            if isinstance(error, KeyboardInterrupt):
                raise

    def _job_ended(self, job: Job, awaitable: Awaitable[object] | None, _task: object) -> None:
        del self.jobs[job]
        wake(self._releasers.pop(job, None))
        if not job.is_reported:  # Its task was cancelled before its first step.
            close_unawaited(awaitable)
            job.failed(CancelledError())

    async def _run_listener(self, awaitable: Awaitable[object]) -> None:
        try:
            await awaitable
        except (Exception, GeneratorExit) as error:
            if self._is_from_collector(error):
                raise
            self._driver.log_listener_failure()

    def _is_from_collector(self, error: BaseException) -> bool:
        """The collector closes an abandoned task's coroutine, but a hook may raise the same."""
        return isinstance(error, GeneratorExit) and not self.include_caller
