"""A threaded pool's own threads: workers that come and go with the jobs, and one timer.

A signal handler or the collector can re-enter any of this, so no lock is ever held while code runs;
locks serve only to sleep on. They are looked up at each use, since gevent may replace them late.
Sleeping threads hold the driver weakly or not at all, so that a dropped pool can be collected.
"""

from __future__ import annotations

import _thread
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

LINGER = 1.0
FAREWELL = 0.5
"""How long a drained pool's threads get to leave `on_event` and let go of the hooks."""


class Employer(Protocol):
    def work(self) -> None: ...

    def tick(self) -> float | None:
        """Does what is due, and gives the seconds until more is; `None` for never."""


def new_bell() -> threading.Lock:
    """A lock to sleep on until it is released."""
    bell = threading.Lock()
    bell.acquire()
    return bell


def seize(lock: threading.Lock) -> bool:
    # gevent's locks switch to other greenlets when `acquire(False)` fails, even in a finalizer.
    return not lock.locked() and lock.acquire(False)


def ring(bell: threading.Lock) -> None:
    try:
        if bell.locked():
            bell.release()
    except RuntimeError:
        pass  # Another thread got there first.


class Worker:
    def __init__(self, employer: Employer) -> None:
        self.employer: Employer | None = employer
        self.bell = new_bell()


class Crew:
    def __init__(self) -> None:
        self.is_stranded = False
        """Whether a thread that it needed could not be started."""
        self._threads: set[threading.Thread] = set()
        self._roles: dict[int, str] = {}
        self._idle: list[Worker] = []
        self._is_dismissed = False
        self._worker_is_coming = threading.Lock()
        self._helper_is_coming = threading.Lock()
        self._errands: deque[Callable[[], object]] = deque()
        self._has_runner = threading.Lock()
        self._timer_bell = new_bell()
        self._has_timer = threading.Lock()
        self._timed: Callable[[], Employer | None] = lambda: None

    @property
    def callers_role(self) -> str | None:
        """What the calling thread does in this crew, if it belongs to it."""
        return self._roles.get(threading.get_ident())

    def _spawn(self, role: str, body: Callable[[], object]) -> bool:
        def run() -> None:
            self._roles[ident := threading.get_ident()] = role
            try:
                body()
            finally:
                del self._roles[ident]
                self._threads.discard(thread)

        # `Thread.start` takes a lock and then blocks, so it gets a bare thread to do that on.
        def start() -> None:
            try:
                thread.start()
            except RuntimeError:
                run()

        thread = threading.Thread(target=run, name=f"millpond-{role}", daemon=True)
        if not sys.is_finalizing():
            self._threads.add(thread)
            with suppress(RuntimeError):
                _thread.start_new_thread(start, ())
                return True
        self._threads.discard(thread)
        self.is_stranded = True
        return False

    def send_worker(self, employer: Employer) -> None:
        """Sees that one worker is on its way.

        Each does the same before it starts a hook, so a hung hook never holds up another, and quick
        ones need few threads.
        """
        if not seize(self._worker_is_coming):
            return
        try:
            worker = self._idle.pop()
        except IndexError:
            worker = Worker(employer)
            if not self._spawn("worker", lambda: self._work(worker)):
                ring(self._worker_is_coming)
        else:
            worker.employer = employer
            worker.bell.release()

    def _work(self, worker: Worker) -> None:
        while worker.employer is not None:
            ring(self._worker_is_coming)
            worker.employer.work()
            worker.employer = None
            self._idle.append(worker)
            if self._is_dismissed or not worker.bell.acquire(True, LINGER):
                try:
                    self._idle.remove(worker)
                except ValueError:
                    # It was picked just as it gave up.
                    worker.bell.acquire()

    def move_timer(self, employer: Employer) -> None:
        bell = self._timer_bell
        # Anew each time, since the collector clears it before a dropped pool's last jobs run.
        self._timed = weakref.ref(employer, lambda _: ring(bell))
        ring(bell)
        if seize(self._has_timer) and not self._spawn("timer", self._keep_time):
            ring(self._has_timer)

    def _keep_time(self) -> None:
        while True:
            employer = self._timed()
            delay = None if employer is None else employer.tick()
            del employer
            if delay is not None:
                self._timer_bell.acquire(timeout=min(delay, threading.TIMEOUT_MAX))
                continue
            ring(self._has_timer)
            if not (seize(self._timer_bell) and seize(self._has_timer)):
                return

    def send_helper(self, attend: Callable[[], object]) -> None:
        """Has `attend` called soon, once for any number of requests."""

        def run() -> None:
            ring(self._helper_is_coming)
            attend()

        if seize(self._helper_is_coming) and not self._spawn("helper", run):
            ring(self._helper_is_coming)

    def run_errand(self, errand: Callable[[], object]) -> None:
        """Has `errand` run after the earlier ones, on one thread however slow they are."""
        self._errands.append(errand)
        if seize(self._has_runner) and not self._spawn("runner", self._run_errands):
            ring(self._has_runner)

    def _run_errands(self) -> None:
        while True:
            try:
                while self._errands:
                    self._errands.popleft()()
            finally:
                ring(self._has_runner)
            if not (self._errands and seize(self._has_runner)):
                return

    def disband(self) -> None:
        """Lets every thread end, for another crew to take over."""
        self.dismiss()
        self._timed = lambda: None
        ring(self._timer_bell)

    def dismiss(self) -> None:
        """Stops workers from lingering."""
        self._is_dismissed = True
        with suppress(IndexError):
            while True:
                self._idle.pop().bell.release()

    def await_quiet(self) -> None:
        """Waits briefly for the threads to end, so that the pool's last events have been told."""
        deadline = time.monotonic() + FAREWELL
        while self._threads and time.monotonic() < deadline:
            for thread in self._threads.copy():
                if thread.is_alive():
                    thread.join(max(0, deadline - time.monotonic()))
                else:
                    time.sleep(0.0001)
