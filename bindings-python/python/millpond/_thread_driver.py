"""Runs a pool's hooks on threads."""

from __future__ import annotations

import sys
import threading
from collections.abc import Mapping
from functools import partial
from inspect import isawaitable
from types import BuiltinFunctionType
from typing import Any

from ._crew import Crew, new_bell
from ._driver import Driver, refuse_awaitable
from ._native import Job
from ._options import Timeout
from ._records import CloseReport, report_from


class ThreadDriver(Driver):
    is_async = False

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__(settings)
        self._crews: dict[int, Crew] = {}

    @property
    def crew(self) -> Crew:
        """This process's own, made when it is first needed."""
        epoch = self.core.epoch
        return self._crews.get(epoch) or self._crews.setdefault(epoch, Crew())

    def new_bell(self) -> threading.Lock:
        if self.crew.is_stranded:
            self.recover()
        return new_bell()

    def notice_greenlets(self) -> None:
        """Lets a timeout tell apart the "threads" of gevent, which share one real thread."""
        if not isinstance(threading.get_ident, BuiltinFunctionType):
            self.core.identify_by(threading.get_ident)

    def attend(self) -> None:
        crew, core = self.crew, self.core
        self.notice_greenlets()
        if core.closed:
            crew.dismiss()
        if core.has_jobs:
            crew.send_worker(self)
        _, _, timer_moved, events = core.take_chores()
        if timer_moved:
            crew.move_timer(self)
        if events and crew.callers_role == "timer":
            # A slow listener must not stop the clock.
            crew.run_errand(partial(self.tell, events))
        elif events:
            core.call_as_hook(self.tell, events)

    def start_jobs(self) -> None:
        self.crew.send_worker(self)

    def attend_later(self) -> None:
        self.crew.send_helper(self.attend)

    def recover(self) -> None:
        if crew := self._crews.pop(self.core.epoch, None):
            crew.disband()
        self.crew.move_timer(self)
        super().recover()

    def work(self) -> None:
        while job := self.core.next_job():
            if self.core.has_jobs:
                self.crew.send_worker(self)
            self._run(job)

    def _run(self, job: Job) -> None:
        try:
            result = self.call(job)
            if result is not None and isawaitable(result):
                raise refuse_awaitable(job.hook, result)
            self.conclude(job, result)
        except BaseException as error:
            job.failed(error)

    def tick(self) -> float | None:
        if self.core.next_tick() == 0:
            self.core.tick()
        return self.core.next_tick()

    @property
    def is_caller_a_hook(self) -> bool:
        return self.crew.callers_role is not None or self.core.is_caller_a_hook

    def close(self, timeout: Timeout) -> CloseReport:
        # A hook would wait for itself, and no other thread runs while the interpreter finalizes.
        can_wait = not (sys.is_finalizing() or self.is_caller_a_hook)
        wait = self.core.close(timeout if can_wait else 0)
        crew = self.crew
        crew.dismiss()
        if crew.is_stranded:
            self.work()
        report = report_from(wait.report())
        if report.outstanding == 0 and can_wait:
            crew.await_quiet()
        return report
