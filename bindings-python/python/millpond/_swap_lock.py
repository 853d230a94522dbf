"""The one lock of the package, for replacing a pool, a core or an observer."""

import os
import threading

_locks: "dict[int, threading.RLock]" = {}


def swap_lock() -> "threading.RLock":
    """It is reentrant for the sake of signal handlers, and each forked child gets a new one."""
    return _locks.setdefault(os.getpid(), threading.RLock())
