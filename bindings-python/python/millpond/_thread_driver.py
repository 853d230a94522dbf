"""Does a pool's work on threads."""

from __future__ import annotations

import sys
import threading
from functools import partial
from inspect import isawaitable

from ._driver import Driver
from ._hooks import Hooks, refuse_awaitable
from ._native import Core, Job, close_on_thread
from ._observers import Observers
from ._options import Timeout
from ._records import CloseReport, report_from
from ._workers import Timer, Workers, new_wakeup


class ThreadDriver(Driver):
    def __init__(self, core: Core, hooks: Hooks, observers: Observers) -> None:
        super().__init__(core, hooks, observers)
        self._workers = Workers()
        self._timer = Timer(self._workers)

    def dispatch(self) -> None:
        core = self.core
        if core.closed:
            self._workers.dismiss()
        if core.has_jobs:
            self._workers.submit(self._run_jobs)
        # A thread cannot be cancelled, so an overdue hook is left to `abort`.
        _wakeups, _overdue, timer_moved, events = core.take_backlog()
        if timer_moved:
            self._timer.move(core)
        if events and threading.get_ident() == self._timer.ident:
            # A slow listener must not stop the clock.
            self._workers.submit(partial(self.tell_events, events))
        elif events:
            core.call_as_hook(self.tell_events, events)

    def dispatch_later(self) -> None:
        self._workers.submit(self.dispatch)

    def recover(self) -> None:
        """The workers or the timer may be in any state, so new ones take over."""
        self._workers.dismiss()
        self._timer.stop()
        self._workers = Workers()
        self._timer = Timer(self._workers)
        self._timer.move(self.core)
        self.dispatch_later()

    def new_wakeup(self) -> threading.Lock:
        if self._workers.was_refused and self.core.closed:
            # `close` is waiting. From Python 3.12, no thread can start in an `atexit` function.
            self._run_jobs()
        elif self._workers.was_refused:
            self.recover()
        return new_wakeup()

    def close(self, timeout: Timeout) -> CloseReport:
        # A hook would wait for itself, and no other thread runs while the interpreter finalizes.
        must_not_wait = (
            self._workers.include_caller or self.core.is_caller_in_hook or sys.is_finalizing()
        )
        report = report_from(close_on_thread(self.core, timeout, must_not_wait))
        self._workers.dismiss()
        if report.outstanding == 0 and not must_not_wait:
            self._workers.join()
        return report

    def _run_jobs(self) -> None:
        while job := Job.take(self.core):
            if self.core.has_jobs:
                self._workers.submit(self._run_jobs)
            self._run(job)

    def _run(self, job: Job) -> None:
        try:
            result = self.call_hook(job)
            if result is not None and isawaitable(result):
                raise refuse_awaitable(job.hook, result)
            self.report(job, result)
        except BaseException as error:
            job.failed(error)
