"""Whether an exception that has come out of a hook may be a signal handler's, such as a time limit.

Python does not mark such an exception, so the pool can only rule a handler out. What is left goes
to the caller: it is safer to show it a hook's failure than to swallow its time limit.
"""

from __future__ import annotations

import signal
import sys
import threading
from contextlib import suppress
from types import BuiltinFunctionType, ModuleType

from ._errors import PoolError


def may_be_interrupt(error: BaseException) -> bool:
    if not isinstance(error, Exception):
        return True
    return _may_run_handlers() and not _has_known_source(error) and _has_handlers()


def threads_are_greenlets() -> bool:
    return not isinstance(threading.get_ident, BuiltinFunctionType)


def _may_run_handlers() -> bool:
    return threads_are_greenlets() or threading.get_ident() == threading.main_thread().ident


def _has_handlers() -> bool:
    numbers = signal.valid_signals()
    if asyncio := sys.modules.get("asyncio"):
        with suppress(RuntimeError):
            asyncio.get_running_loop()
            numbers.discard(signal.SIGINT)  # `asyncio.run` has a handler for it, which cancels.
    handlers = map(signal.getsignal, numbers)
    return any(callable(it) and it is not signal.default_int_handler for it in handlers)


def _has_known_source(error: Exception) -> bool:
    """It is the pool's own, a system call's or a database driver's."""
    is_from_system = isinstance(error, OSError) and error.errno is not None
    return is_from_system or isinstance(error, PoolError) or dbapi_module_of(error) is not None


def dbapi_module_of(error: BaseException) -> ModuleType | None:
    """The DB-API module whose `Error` this is, or `None`."""
    name = type(error).__module__
    while name:
        members = getattr(sys.modules.get(name), "__dict__", {})
        if "apilevel" in members and isinstance(error, members.get("Error", ())):
            return sys.modules[name]
        name = name.rpartition(".")[0]
    return None
