"""An async pool's tasks and timer."""

from __future__ import annotations

from asyncio import AbstractEventLoop, Future, Task, TimerHandle
from collections.abc import Coroutine
from contextvars import Context
from typing import Any

from ._loops import running_loop
from ._native import Job


class Tenancy:
    """What a driver has on one loop, in one process."""

    def __init__(self, loop: AbstractEventLoop, epoch: int) -> None:
        self.loop = loop
        self.epoch = epoch
        self.timer: TimerHandle | None = None
        self.tasks: dict[Task[None], Job | None] = {}
        self.by_slot: dict[int, tuple[Task[None], Future[None] | None]] = {}
        """The task of each running hook, and the future of a releaser that waits for it."""

    def is_within_reach(self) -> bool:
        """Whether the caller is on this loop, or is about to run it."""
        if loop := running_loop():
            return loop is self.loop
        return not (self.loop.is_running() or self.loop.is_closed())

    def start(self, body: Coroutine[Any, Any, None], job: Job | None = None) -> Task[None]:
        # Not `create_task`, whose factory may be eager. The pool's work sees no caller's context.
        task = Context().run(Task, body, loop=self.loop, name="millpond")
        # A loop may be abandoned with a hook under way, and that is no fault of its user's.
        task._log_destroy_pending = False  # type: ignore[attr-defined]
        self.tasks[task] = job
        return task
