"""millpond as SQLAlchemy's pool: `create_engine(url, poolclass=MillpondPool)`."""

import copy
import inspect
import os
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from operator import methodcaller
from typing import Any

from sqlalchemy import exc, pool, util

import millpond

from .dbapi._claims import Claims
from .dbapi._clues import Clues
from .dbapi._drivers import async_steward_class, steward_class
from .dbapi._steward import Steward

__all__ = ["MillpondPool", "PoolTimeoutError"]

_LARGEST_POOL = 1_000_000
_SECONDS_TO_DISPOSE = 5


class PoolTimeoutError(exc.TimeoutError, millpond.AcquireTimeoutError):
    """Caught as either library's timeout."""


def _finish(result: Any) -> Any:
    """An asyncio engine runs its pool in greenlets, which can wait for a coroutine."""
    return util.await_only(result) if result is not None and inspect.isawaitable(result) else result


class _Entry:
    """What millpond lends: SQLAlchemy's record of a connection, with its steward."""

    def __init__(self, owner: "MillpondPool") -> None:
        self.dialect: Any = owner._dialect
        clues = Clues(owner._creator, *owner.dispatch.connect)
        with clues.watching():
            self.record: Any = owner._create_connection()
        self.dbapi_connection = self.connection = self.record.dbapi_connection
        self.claims = owner._claims
        self.claims.add(self.record.driver_connection)
        try:
            if not self.dialect.is_async:
                kind = steward_class(self.connection)
            elif known := async_steward_class(self.record.driver_connection):
                kind, self.connection = known, self.record.driver_connection
            else:
                kind = Steward
            self.steward = kind(self.connection, owner._resets_session)
            _finish(self.steward.learn(self.connection, clues))
        except BaseException:
            self.destroy()
            raise
        self.reset: Callable[[], Any] = partial(self.steward.reset, self.connection)
        if self.dialect.is_async and kind is Steward:
            self.reset = partial(util.greenlet_spawn, self.reset)

    def destroy(self) -> None:
        self.claims.remove(self.connection)
        self.record.close()

    def validate(self) -> bool:
        if type(self.steward) is not Steward:
            _finish(self.steward.ping(self.connection))
            return True
        alive: bool = self.dialect.do_ping(self.dbapi_connection)
        self.dialect.do_rollback(self.dbapi_connection)
        return alive

    def is_broken(self) -> bool:
        # Lent an invalidated record, SQLAlchemy would reconnect it on the spot, with no deadline.
        return (
            self.record.dbapi_connection is not self.dbapi_connection
            or self.record._is_hard_or_soft_invalidated()
            or self.steward.is_broken(self.connection)
        )

    def abort(self) -> None:
        self.steward.abort(self.connection)


class MillpondPool(pool.Pool):
    """A `poolclass` for `create_engine` and `create_async_engine`, with `QueuePool`'s arguments.

    `millpond_options` takes any option of `millpond.dbapi.pool`, and overrides them.
    """

    #: The pool underneath, for `stats()` and the like. `dispose()` replaces it.
    millpond: "millpond.Pool[Any] | millpond.AsyncPool[Any]"

    def __init__(
        self,
        creator: Callable[..., Any],
        pool_size: int = 5,
        max_overflow: int = 10,
        timeout: float | None = 30.0,
        use_lifo: bool = True,
        recycle: float = -1,
        pre_ping: bool = False,
        millpond_options: Mapping[str, Any] | None = None,
        **kw: Any,
    ) -> None:
        super().__init__(creator, **kw)
        for name, size, least in (("pool_size", pool_size, 0), ("max_overflow", max_overflow, -1)):
            if type(size) is not int or size < least:
                raise millpond.ConfigError(f"{name} must be an integer from {least}, not {size!r}")
        unlimited = pool_size == 0 or max_overflow == -1
        options: dict[str, Any] = {
            "name": self._orig_logging_name or "default",
            "max_size": _LARGEST_POOL if unlimited else pool_size + max_overflow,
            "acquire_timeout": timeout,
            "idle_order": "recent" if use_lifo else "fifo",
            "reset_session": True,
        }
        if pool_size and not {"min_size", "max_size"} & set(millpond_options or ()):
            options["max_idle"] = pool_size
        if timeout == 0:
            # QueuePool never waits for a return then, but it does wait to connect.
            del options["acquire_timeout"]
            options["max_waiters"] = 0
        if recycle == 0:
            options["max_uses"] = 1
        elif recycle != -1:
            options["max_lifetime"] = recycle
        if pre_ping:
            options["validate_after"] = 0
        self._options = options | dict(millpond_options or {})
        self._timeout = timeout
        self._claims = Claims()
        self._leases: dict[Any, Any] = {}
        self.millpond = self._make_pool()
        _pools.add(self)

    def _make_pool(self) -> Any:
        options = dict(self._options)
        resets_session = options.pop("reset_session")
        if not isinstance(resets_session, bool):
            raise millpond.ConfigError(
                f"reset_session must be True or False, not {resets_session!r}"
            )
        hooks: dict[str, Any] = {
            "create": partial(_Entry, self),
            "destroy": _Entry.destroy,
            "validate": _Entry.validate,
        }
        if taken := options.keys() & {*hooks, "reset", "is_broken", "abort"}:
            raise millpond.ConfigError(
                f"millpond_options cannot hold {min(taken)}; use SQLAlchemy's pool events"
            )
        if self._dialect.is_async:
            hooks = {name: partial(util.greenlet_spawn, hook) for name, hook in hooks.items()}
        hooks["is_broken"] = _Entry.is_broken
        hooks["reset"] = None if self._reset_on_return is pool.reset_none else methodcaller("reset")
        self._resets_session = resets_session and hooks["reset"] is not None
        if self._dialect.is_async:
            return millpond.AsyncPool(**hooks, **options)
        return millpond.Pool(**hooks, abort=_Entry.abort, **options)

    async def _acquire_async(self) -> Any:
        """Runs in the caller's task, where the borrow site can be seen."""
        return await self.millpond.acquire()  # type: ignore[misc]

    def _do_get(self) -> pool.ConnectionPoolEntry:
        current: Any = self.millpond
        try:
            if self._dialect.is_async:
                lease = util.await_only(self._acquire_async())
            else:
                lease = current.acquire()
        except millpond.PoolClosedError:
            if self.millpond is current:
                raise
            return self._do_get()
        except (millpond.AcquireTimeoutError, millpond.QueueFullError) as error:
            if self._timeout != 0 and isinstance(error, millpond.QueueFullError):
                raise
            raise PoolTimeoutError(str(error)) from error.__cause__
        except millpond.UnavailableError as error:
            raise _as_drivers_error(error)  # noqa: B904 - it has its cause
        record: pool.ConnectionPoolEntry = lease.resource.record
        self._leases[record] = lease
        return record

    def _do_return_conn(self, record: pool.ConnectionPoolEntry) -> None:
        lease = self._leases.pop(record, None)
        if lease is None:
            return
        if record.dbapi_connection is None:
            # Invalidated or detached. This may be the garbage collector, which cannot wait.
            if ending := lease.discard():
                ending.close()
        elif pending := lease.release():
            util.await_only(pending)

    def recreate(self) -> "MillpondPool":
        return type(self)(
            self._creator,
            timeout=self._timeout,
            millpond_options=self._options,
            echo=self.echo,
            logging_name=self._orig_logging_name,
            reset_on_return=self._reset_on_return,
            dialect=self._dialect,
            _dispatch=self.dispatch,
        )

    def dispose(self) -> None:
        """Closes the idle connections, and the others as they return."""
        old, self.millpond = self.millpond, self._make_pool()
        if not self._dialect.is_async or util.concurrency.in_greenlet():
            _finish(old.close(timeout=0 if old.stats().in_use else _SECONDS_TO_DISPOSE))

    def status(self) -> str:
        return repr(self.millpond)

    def size(self) -> int:
        """As `QueuePool`: how many connections are kept when all are idle."""
        return self.millpond.stats().max_idle

    def timeout(self) -> Any:
        return self._options.get("acquire_timeout", 0)

    def checkedin(self) -> int:
        return self.millpond.stats().idle

    def checkedout(self) -> int:
        return self.millpond.stats().in_use

    def overflow(self) -> int:
        return self.millpond.stats().size - self.size()


def _as_drivers_error(error: millpond.UnavailableError) -> BaseException:
    """SQLAlchemy turns the driver's own error into the `OperationalError` that programs expect."""
    if error.__cause__ is not None:
        with suppress(Exception):
            # A copy, since every caller is given the same cause.
            own = copy.copy(error.__cause__)
            own.__cause__ = error
            return own
    return error


_pools: "weakref.WeakSet[MillpondPool]" = weakref.WeakSet()
_inherited: list[object] = []


def _disown_inherited_loans() -> None:
    """SQLAlchemy rolls back what it collects, which in a child is the parent's transaction."""
    for each in _pools:
        for record, lease in each._leases.items():
            _inherited.append((record.dbapi_connection, lease))
            record.fairy_ref = record.dbapi_connection = None
        each._leases.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_inherited_loans)
