"""Starts a pool's tasks: in the loop's next turn, or at once.

Either way the body sees none of its starter's context, and never its starter as `current_task()`.
No task is made with `create_task`, whose factory may be eager.
"""

from __future__ import annotations

import asyncio
import sys
from asyncio import AbstractEventLoop, CancelledError, Task
from collections.abc import Coroutine, Generator
from contextvars import Context
from typing import Any

Body = Coroutine[Any, Any, None]


def _quiet(task: Task[None]) -> Task[None]:
    # A loop may be abandoned with a hook under way, and that is no fault of its user's.
    task._log_destroy_pending = False  # type: ignore[attr-defined]
    return task


def start_later(loop: AbstractEventLoop, body: Body) -> Task[None]:
    return _quiet(Context().run(Task, body, loop=loop, name="millpond"))


if sys.version_info >= (3, 12):

    class EagerStarter:
        def __init__(self, loop: AbstractEventLoop) -> None:
            self._loop = loop

        def start(self, body: Body) -> Task[None] | None:
            """Runs `body` until it first waits, and gives its task; `None` if it never did."""
            task = Task(body, loop=self._loop, name="millpond", context=Context(), eager_start=True)
            return None if task.done() else _quiet(task)

else:
    _current_tasks = vars(asyncio.tasks)["_current_tasks"]
    _ENDED = object()

    class Sequel:
        """A task that is due in the loop's next turn, to carry on a body that has begun by then."""

        def __init__(self, loop: AbstractEventLoop) -> None:
            self.begun: tuple[Context, Body, Any] | None = None
            """The body's context, the body, and what it is waiting for."""
            # Already under way, so that even a cancellation before that turn reaches the body.
            (run := self._run()).send(None)
            self.task: Any = start_later(loop, run)

        async def _run(self) -> None:
            await self

        def __await__(self) -> Generator[Any, None, None]:
            error: BaseException | None = None
            try:
                yield
            except CancelledError as cancellation:
                error = cancellation
            finally:
                self.task = None
            if self.begun is None:
                return
            context, body, awaited = self.begun
            must_wait = asyncio.isfuture(awaited) and (error is None or awaited.cancel(*error.args))
            if must_wait:
                awaited._asyncio_future_blocking = True
            while True:
                if must_wait:
                    try:
                        error = yield awaited
                    except BaseException as thrown:
                        error = thrown
                step: Any = body.send if error is None else body.throw
                try:
                    awaited = context.run(step, error)
                except StopIteration:
                    return
                must_wait = True

    class EagerStarter:
        """Eager tasks, before asyncio had them.

        The first step is taken in the name of a `Sequel`'s task. One that is not needed serves the
        next body too, or a caller that never yields would fill the loop's queue with them.
        """

        def __init__(self, loop: AbstractEventLoop) -> None:
            self._loop = loop
            self._spare: Sequel | None = None

        def start(self, body: Body) -> Task[None] | None:
            loop, sequel, context = self._loop, self._spare, Context()
            if sequel is None or sequel.task is None or sequel.task._must_cancel:
                sequel = self._spare = Sequel(loop)
            task: Task[None] = sequel.task
            caller = _current_tasks.get(loop)
            try:
                _current_tasks[loop] = task
                awaited: Any = context.run(next, body.__await__(), _ENDED)
            finally:
                if caller is None:
                    del _current_tasks[loop]
                else:
                    _current_tasks[loop] = caller
            if awaited is _ENDED:
                return None
            if asyncio.isfuture(awaited):
                # As a task would, so that others can await it meanwhile.
                awaited._asyncio_future_blocking = False
            self._spare, sequel.begun = None, (context, body, awaited)
            return task
