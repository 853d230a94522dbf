"""A threaded pool's own threads, which come and go with the work.

`concurrent.futures` will not do. A signal handler or the collector can re-enter any of this, so no
lock is held while code runs: a lock is either a flag or something to sleep on. Locks are made late,
since gevent may replace their type. An idle thread holds nothing of its pool's, so that a dropped
pool can be collected.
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

from ._native import Core

LINGER = 1.0
"""How long an idle worker waits for more work."""

LAST_EVENTS = 0.5
"""How long a closed pool's threads get to leave `on_event` and let go of the hooks."""

Work = Callable[[], object]


def new_wakeup() -> threading.Lock:
    """A lock to sleep on until it is released."""
    lock = threading.Lock()
    lock.acquire()
    return lock


def try_lock(lock: threading.Lock) -> bool:
    # gevent's locks switch to other greenlets when `acquire(False)` fails, even in a finalizer.
    return not lock.locked() and lock.acquire(False)


def unlock(lock: threading.Lock) -> None:
    try:
        if lock.locked():
            lock.release()
    except RuntimeError:
        pass  # Another thread got there first.


class Workers:
    """Runs each piece of work soon, however long the others take.

    Only one worker is on its way at a time, and it calls the next before it starts to work. So a
    hung hook never holds up another, and quick ones need few threads.
    """

    def __init__(self) -> None:
        self.was_refused = False
        """Whether a thread that was needed could not be started."""
        self._queue: deque[Work] = deque()
        self._threads: set[threading.Thread] = set()
        self._idents: set[int] = set()
        self._idle: list[threading.Lock] = []
        self._one_is_coming = threading.Lock()
        self._is_dismissed = False

    @property
    def include_caller(self) -> bool:
        return threading.get_ident() in self._idents

    def submit(self, work: Work) -> None:
        self._queue.append(work)
        self._call_worker()

    def dismiss(self) -> None:
        """Has each worker end as soon as it has nothing to do."""
        self._is_dismissed = True
        with suppress(IndexError):
            while True:
                self._idle.pop().release()

    def join(self) -> None:
        """Waits briefly for the threads to end, so that the pool's last events have been told."""
        deadline = time.monotonic() + LAST_EVENTS
        while self._threads and time.monotonic() < deadline:
            for thread in self._threads.copy():
                if thread.is_alive():
                    thread.join(max(0, deadline - time.monotonic()))
                else:
                    time.sleep(0.0001)

    def _call_worker(self) -> None:
        if try_lock(self._one_is_coming):
            try:
                self._idle.pop().release()
            except IndexError:
                self._start_thread()

    def _start_thread(self) -> None:
        def run() -> None:
            self._idents.add(ident := threading.get_ident())
            try:
                self._work()
            finally:
                self._idents.discard(ident)
                self._threads.discard(thread)

        # `Thread.start` takes a lock and then blocks, so it gets a bare thread to do that on.
        def start() -> None:
            try:
                thread.start()
            except RuntimeError:
                run()

        thread = threading.Thread(target=run, name="millpond-worker", daemon=True)
        if not sys.is_finalizing():
            self._threads.add(thread)
            with suppress(RuntimeError):
                _thread.start_new_thread(start, ())
                return
        self._threads.discard(thread)
        self.was_refused = True
        unlock(self._one_is_coming)

    def _work(self) -> None:
        wakeup = new_wakeup()
        while True:
            unlock(self._one_is_coming)
            while self._run_next():
                pass
            self._idle.append(wakeup)
            if self._is_dismissed or not wakeup.acquire(True, LINGER):
                with suppress(ValueError):
                    self._idle.remove(wakeup)
                    return
                # It was called just as it gave up.
                wakeup.acquire()

    def _run_next(self) -> bool:
        try:
            work = self._queue.popleft()
        except IndexError:
            return False
        if self._queue:
            self._call_worker()
        work()
        return True


class Timer:
    """Ticks a core on time. It occupies a worker for as long as the core has a deadline."""

    def __init__(self, workers: Workers) -> None:
        self.ident: int | None = None
        """The thread that is keeping time."""
        self._workers = workers
        self._core: Callable[[], Core | None] = lambda: None
        self._wakeup = new_wakeup()
        self._is_running = threading.Lock()

    def move(self, core: Core) -> None:
        """The core's next deadline has changed."""
        wakeup = self._wakeup
        # A new reference each time: the collector clears it before a dropped pool's last jobs run.
        self._core = weakref.ref(core, lambda _: unlock(wakeup))
        unlock(wakeup)
        if try_lock(self._is_running):
            self._workers.submit(self._keep_time)

    def stop(self) -> None:
        self._core = lambda: None
        unlock(self._wakeup)

    def _keep_time(self) -> None:
        while True:
            self.ident = threading.get_ident()
            while (delay := self._tick()) is not None:
                self._wakeup.acquire(timeout=min(delay, threading.TIMEOUT_MAX))
            self.ident = None
            unlock(self._is_running)
            # A `move` since the last tick may have found this thread still running.
            if not (try_lock(self._wakeup) and try_lock(self._is_running)):
                return

    def _tick(self) -> float | None:
        core = self._core()
        if core is not None and core.next_tick() == 0:
            core.tick()
        return None if core is None else core.next_tick()
