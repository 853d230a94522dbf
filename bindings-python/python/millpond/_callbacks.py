"""The functions that the native module calls. The methods that it calls are in `_native.pyi`."""

from __future__ import annotations

from . import _errors
from ._errors import AwaitableHookError, ConfigError, PermanentError, PoolError
from ._proxy import proxy_for
from ._signals import may_be_interrupt
from ._thread_driver import become_thread

__all__ = ["become_thread", "build_error", "describe", "is_misuse", "may_be_interrupt", "proxy_for"]


def is_misuse(error: BaseException | None) -> bool:
    """Whether a hook has failed in a way that trying again cannot mend."""
    return isinstance(error, AwaitableHookError)


def build_error(class_name: str, message: str, cause: BaseException | None) -> PoolError:
    error = ConfigError(message) if is_misuse(cause) else getattr(_errors, class_name)(message)
    if cause is not None:
        error.__cause__ = cause
    return error


def describe(error: BaseException) -> tuple[BaseException, str, bool]:
    """The exception to blame for a hook's failure, its text, and whether it is permanent."""
    if is_permanent := isinstance(error, PermanentError):
        error = next((it for it in error.args if isinstance(it, BaseException)), error)
    try:
        text = str(error).encode(errors="backslashreplace").decode()
    except Exception as failure:
        if may_be_interrupt(failure):
            raise
        text = ""
    return error, f"{type(error).__name__}: {text}" if text else type(error).__name__, is_permanent
