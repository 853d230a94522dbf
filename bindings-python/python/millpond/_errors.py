"""The exceptions that a pool raises."""

from __future__ import annotations


class PoolError(Exception):
    """The base of every error that a pool raises."""

    __module__ = "millpond"


class AcquireTimeoutError(PoolError, TimeoutError):
    """Nothing became free in time. The message says what the pool was doing, and for whom."""

    __module__ = "millpond"


class QueueFullError(PoolError, RuntimeError):
    """`max_waiters` callers were already waiting."""

    __module__ = "millpond"


class UnavailableError(PoolError, ConnectionError):
    """Creates keep failing. `__cause__` is the factory's own error."""

    __module__ = "millpond"


class PoolClosedError(PoolError, RuntimeError):
    """The pool was closed."""

    __module__ = "millpond"


class StaleLeaseError(PoolError, RuntimeError):
    """The lease was released, or was inherited through a fork."""

    __module__ = "millpond"


class ConfigError(PoolError, ValueError, TypeError):
    """A bad option, or misuse."""

    __module__ = "millpond"


class PermanentError(Exception):
    """For `create` to raise around an error that trying again will not mend: a wrong password, say.

    After `raise PermanentError(error)` the breaker opens at once and retries are few. Callers get
    `UnavailableError`, with `error` as its `__cause__`.
    """

    __module__ = "millpond"


class AwaitableHookError(ConfigError):
    """A hook gave an awaitable where nothing can await it."""
