"""Whether an exception that has come out of a hook may be a signal handler's, such as a time limit.

One that a handler in Python raised has that very function in its traceback. Any other handler
leaves no trace, and then it is safer to show the caller a hook's failure than to swallow its limit.
"""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Iterator
from functools import partial
from traceback import walk_tb
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType

from ._errors import PoolError


def may_be_interrupt(error: BaseException) -> bool:
    if not isinstance(error, Exception):
        return True
    if not _may_run_handlers():
        return False
    codes = [_code_of(it) for it in _handlers()]
    if any(frame.f_code is it for frame, _ in walk_tb(error.__traceback__) for it in codes):
        return True
    return None in codes and not _has_known_source(error)


def threads_are_greenlets() -> bool:
    return not isinstance(threading.get_ident, BuiltinFunctionType)


def _may_run_handlers() -> bool:
    return threads_are_greenlets() or threading.get_ident() == threading.main_thread().ident


def _handlers() -> Iterator[object]:
    handlers = map(signal.getsignal, signal.valid_signals())
    return (it for it in handlers if callable(it) and it is not signal.default_int_handler)


def _code_of(handler: object) -> CodeType | None:
    """What runs first when `handler` is called, unless that is not Python."""
    if isinstance(handler, partial):
        return _code_of(handler.func)
    if isinstance(handler, MethodType):
        return _code_of(handler.__func__)
    function = handler if isinstance(handler, FunctionType) else type(handler).__call__
    return function.__code__ if isinstance(function, FunctionType) else None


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
