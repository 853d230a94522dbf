"""An async pool's tasks and timer."""

from __future__ import annotations

from asyncio import AbstractEventLoop, Future, Task, TimerHandle

from ._eager import Body, EagerStarter, start_later
from ._loops import current_task, ring, running_loop
from ._native import Job


class Tenancy:
    """What a driver has on one loop, in one process."""

    def __init__(self, loop: AbstractEventLoop) -> None:
        self.loop = loop
        self.timer: TimerHandle | None = None
        self.jobs: dict[Job, Task[None]] = {}
        self.listeners: set[Task[None]] = set()
        self.releasers: dict[Job, Future[None]] = {}
        """What the caller who waits for each reset sleeps on."""
        self._by_slot: dict[int, Job] = {}
        self._start_now = EagerStarter(loop).start
        self.is_starting = False
        """Whether the caller is inside `start_now`."""

    @property
    def tasks(self) -> list[Task[None]]:
        return [*self.jobs.values(), *self.listeners]

    @property
    def is_about_to_run(self) -> bool:
        """Whether the caller, on no loop, can be expected to run this one next."""
        return not (running_loop() or self.loop.is_running() or self.loop.is_closed())

    @property
    def is_caller_its_own(self) -> bool:
        """Whether the caller is one of these tasks."""
        return running_loop() is self.loop and (
            self.is_starting or current_task(self.loop) in self.tasks
        )

    def is_collecting(self, error: BaseException) -> bool:
        """Whether `error` came to a task from the collector, and not from its hook."""
        return isinstance(error, GeneratorExit) and not self.is_caller_its_own

    def start(self, job: Job, body: Body) -> Task[None]:
        """Runs `body` from the next turn on. Each job that is started must be forgotten."""
        return self._note(job, start_later(self.loop, body))

    def start_now(self, job: Job, body: Body) -> bool:
        """Runs `body` until it first waits, and gives whether it did."""
        try:
            self.is_starting = True
            task = self._start_now(body)
        finally:
            self.is_starting = False
        if task is not None:
            self._note(job, task)
        return task is not None

    def _note(self, job: Job, task: Task[None]) -> Task[None]:
        self.jobs[job] = task
        if job.hook != "abort":
            self._by_slot[job.slot] = job
        return task

    def cancel(self, slot: int) -> None:
        """Cancels the hook that is running on a slot, and ends its releaser's wait."""
        if job := self._by_slot.get(slot):
            self.jobs[job].cancel()
            ring(self.releasers.pop(job, None))

    def forget(self, job: Job) -> None:
        if self.jobs.pop(job, None) is not None:
            ring(self.releasers.pop(job, None))
            if self._by_slot.get(job.slot) is job:
                del self._by_slot[job.slot]
