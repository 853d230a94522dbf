"""The functions that the native module calls. The methods that it calls are in `_native.pyi`."""

from __future__ import annotations

from . import _errors
from ._errors import AwaitableHookError, ConfigError, PermanentError, PoolError, is_interruption
from ._proxy import proxy_for

__all__ = ["build_error", "describe", "is_interruption", "is_misuse", "proxy_for", "unmark"]


def is_misuse(error: BaseException | None) -> bool:
    """Whether a hook has failed in a way that trying again cannot mend."""
    return isinstance(error, AwaitableHookError)


def build_error(class_name: str, message: str, cause: BaseException | None) -> PoolError:
    error = ConfigError(message) if is_misuse(cause) else getattr(_errors, class_name)(message)
    if cause is not None:
        error.__cause__ = cause
    return error


def unmark(error: BaseException) -> tuple[BaseException, bool]:
    """The exception to blame for a hook's failure, and whether it was marked as permanent."""
    if not isinstance(error, PermanentError):
        return error, False
    return next((it for it in error.args if isinstance(it, BaseException)), error), True


def describe(error: BaseException) -> str:
    try:
        text = str(error).encode(errors="backslashreplace").decode()
    except Exception:
        text = ""
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
