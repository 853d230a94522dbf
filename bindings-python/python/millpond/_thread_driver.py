"""Runs a threaded pool's hooks. The native module says which thread does so, and when."""

from __future__ import annotations

import sys
import threading
import time
from inspect import isawaitable

from ._driver import Driver
from ._hooks import refuse_awaitable
from ._native import Job, close_on_thread, run_thread
from ._options import Timeout
from ._records import CloseReport, report_from

LAST_EVENTS = 0.5
"""How long the workers get to leave a closed pool's `on_event` and let go of its hooks."""


class ThreadDriver(Driver):
    def run(self, job: Job) -> None:
        try:
            result = self.call_hook(job)
            if result is not None and isawaitable(result):
                raise refuse_awaitable(job.hook, result)
            self.report(job, result)
        except BaseException as error:
            job.failed(error)

    def close(self, timeout: Timeout) -> CloseReport:
        # A hook would wait for itself, and no other thread runs while the interpreter finalizes.
        must_not_wait = self.core.is_caller_in_hook or sys.is_finalizing()
        report = report_from(close_on_thread(self.core, timeout, must_not_wait))
        if report.outstanding == 0 and not must_not_wait:
            deadline = time.monotonic() + LAST_EVENTS
            while self.core.is_busy and time.monotonic() < deadline:
                time.sleep(0.0002)
        return report


def become_thread(is_timer: bool, is_greenlet: bool) -> None:
    """Runs on a bare thread, since `Thread.start` blocks, which a finalizer must not do."""
    name = "millpond-timer" if is_timer else "millpond-worker"
    thread = threading.Thread(None, run_thread, name, (is_timer, is_greenlet), daemon=True)
    try:
        thread.start()
    except RuntimeError:
        run_thread(is_timer, is_greenlet)
