"""Ties a pool to one event loop, and brings its work there from wherever it arises."""

from __future__ import annotations

import asyncio
import sys
import weakref
from asyncio import AbstractEventLoop, CancelledError
from collections.abc import Awaitable, Mapping
from contextlib import suppress
from contextvars import Context
from typing import Any

from ._driver import Driver
from ._errors import ConfigError
from ._loops import current_task, on_shutdown, ring, running_loop, settled
from ._native import Job, Parting
from ._records import Event
from ._tenancy import Tenancy, give_up

PATIENCE = 0.5
"""How long to wait as a loop ends, for destroys and the like: enough for a goodbye, and no more."""

_inherited: list[Tenancy] = []
"""What a forked child must never free, since the tasks in it hold the parent's resources."""


class TaskDriver(Driver):
    is_async = True

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__(settings)
        self._tenancies: dict[int, Tenancy] = {}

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
        return tenancy is not None and (tenancy.has_left or tenancy.loop.is_closed())

    @property
    def is_caller_a_hook(self) -> bool:
        tenancy = self._tenancy
        return tenancy is not None and tenancy.is_caller_its_own

    def enter(self, loop: AbstractEventLoop) -> None:
        """Makes sure that the running `loop` is this driver's, taking it if there is no other."""
        core = self.core
        tenancy = self._tenancy
        if tenancy is None:
            _inherited.extend(self._tenancies.copy().values())
            tenancy = self._tenancies.setdefault(core.epoch, Tenancy(self, loop))
            if tenancy.loop is loop:
                self.new_bell = loop.create_future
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
        core.set_home(not tenancy.has_left)

    def _move(self, old: Tenancy, loop: AbstractEventLoop) -> None:
        """Closes the core of a loop that has gone, and destroys what is left on this one."""
        new = Tenancy(self, loop)
        new.has_left = True
        self.core.set_home(False)
        self._tenancies[self.core.epoch] = new
        self.new_bell = loop.create_future
        on_shutdown(loop, self)
        self.core.begin_close()
        for job in list(old.jobs):
            job.failed(CancelledError("its event loop closed"))
        self.attend()

    async def leave(self, loop: AbstractEventLoop) -> None:
        """Destroys the idle resources while their loop can still run."""
        tenancy = self._tenancy
        if tenancy is None or tenancy.loop is not loop:
            return
        tenancy.has_left = True
        self.core.set_home(False)
        await settled(self.core.close(PATIENCE, only_destroys=True))
        await self.await_listeners()
        for task in tenancy.tasks:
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
        for slot in overdue:
            tenancy.cancel(slot)
        if timer_moved:
            self._move_timer(tenancy)
        self.tell(events)
        self.start_jobs()

    def start_jobs(self) -> None:
        core = self.core
        tenancy = self._tenancies.get(core.epoch)
        if tenancy is None or tenancy.loop is not running_loop():
            self.attend()
            return
        while job := core.next_job():
            # A caller may be waiting for these, and a reset must leave at once.
            tenancy.start(job, None, job.hook in ("validate", "finish_reset"))

    def attend_later(self) -> None:
        tenancy = self._tenancy
        if tenancy is None or sys.is_finalizing():
            return
        loop = running_loop() if tenancy.loop.is_closed() else tenancy.loop
        if loop is not None:
            with suppress(RuntimeError):  # It has just closed.
                loop.call_soon_threadsafe(self.attend, context=Context())

    def _move_timer(self, tenancy: Tenancy) -> None:
        if tenancy.timer is not None:
            tenancy.timer.cancel()
        delay = self.core.next_tick()
        if delay is not None:
            tenancy.timer = tenancy.loop.call_later(
                delay, _tick, weakref.ref(self), context=Context()
            )

    def finish_reset(self, job: Job, pending: Awaitable[object]) -> Awaitable[None] | None:
        if tenancy := self._tenancies.get(self.core.epoch):
            return tenancy.finish_reset(job, pending)
        give_up(job, pending)
        return None

    def end_from_afar(self, parting: Parting) -> Awaitable[object] | None:
        """Ends a loan for a caller that may not be on the pool's loop."""
        tenancy = self._tenancy
        if tenancy is None or self.is_spent:
            # There is nothing to reset it for, and its destroy must wait for some loop to run.
            parting.discard()
            return None if tenancy is None or running_loop() else self._attend_when_awaited()
        if tenancy.loop is running_loop():
            return parting.end()

        async def end() -> None:
            if pending := parting.end():
                await pending

        async def join() -> None:
            waiting = {asyncio.wrap_future(ended)}
            # A loop that stops says nothing, and its hooks' timeouts stop with it.
            while waiting and tenancy.loop.is_running():
                _, waiting = await asyncio.wait(waiting, timeout=PATIENCE)

        ended = asyncio.run_coroutine_threadsafe(end(), tenancy.loop)
        # The end of `asyncio.run` may cancel that before it has begun.
        ended.add_done_callback(lambda _: parting.discard())
        return join() if tenancy.loop.is_running() else None

    async def _attend_when_awaited(self) -> None:
        self.attend()

    def finish_telling(self, pending: Awaitable[object]) -> None:
        if tenancy := self._tenancy:
            tenancy.listen(pending)

    async def await_listeners(self) -> None:
        """Waits briefly for an async `on_event`, so that the pool's last events have been told."""
        tenancy = self._tenancy
        if tenancy is not None and tenancy.listeners and not tenancy.is_caller_its_own:
            await asyncio.wait(tenancy.listeners, timeout=PATIENCE)

    def log(self, event: Event) -> None:
        # The end of `asyncio.run` cancels every task, and a hook that it cuts short has not failed.
        if event.kind != "hook_failure" or not isinstance(event.error, CancelledError):
            super().log(event)


def _tick(reference: weakref.ref[TaskDriver]) -> None:
    if driver := reference():
        driver.core.tick()
