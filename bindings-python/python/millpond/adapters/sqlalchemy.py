"""millpond as SQLAlchemy's pool: `create_engine(url, poolclass=MillpondPool)`."""

import copy
import inspect
import os
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

import sqlalchemy
from sqlalchemy import event, exc, pool, util

import millpond

from .dbapi._driver import Driver, driver_for
from .dbapi._pooled import Pooled, watched
from .dbapi._session import require_version
from .dbapi._settings import Settings, carried_out
from .dbapi._watch import statements_of

__all__ = ["MillpondPool", "PoolTimeoutError"]

_LARGEST_POOL = 1_000_000
_SECONDS_TO_DISPOSE = 5
_ENTRY, _CREATORS_STATEMENTS = "millpond.entry", "millpond.creators_statements"


class PoolTimeoutError(exc.TimeoutError, millpond.AcquireTimeoutError):
    """Caught as either library's timeout."""

    __module__ = "millpond.sqlalchemy"


def _finish(result: Any) -> Any:
    """An asyncio engine runs its pool in greenlets, which can wait for a coroutine."""
    return util.await_only(result) if result is not None and inspect.isawaitable(result) else result


class _Entry(Pooled):
    """What millpond lends: a connection with SQLAlchemy's record of it."""

    def __init__(self, owner: "MillpondPool", settings: Settings) -> None:
        self.dialect: Any = owner._dialect
        making = watched(settings, owner._create_connection, attrgetter("driver_connection"))
        self.record, statements = carried_out(making, is_async=False)
        self.dbapi_connection = self.record.dbapi_connection
        kind = driver_for(given := self.record.driver_connection)
        if kind.is_async != self.dialect.is_async:
            kind, given = Driver, self.dbapi_connection

        def fire_events(_: object) -> None:
            owner.dispatch.connect(self.dbapi_connection, self.record)
            self.dialect.do_commit(self.dbapi_connection)
            _finish(self.driver.apply(settings.setup))

        try:
            try:
                super().__init__(kind(given, settings), statements)
            except millpond.ConfigError:
                # The connect events do more than make settings, so they must run after each wipe.
                setup = partial(util.greenlet_spawn, fire_events) if kind.is_async else fire_events
                creators = statements[: self.record.record_info.get(_CREATORS_STATEMENTS)]
                super().__init__(kind(given, replace(settings, setup=setup)), creators)
            cache = getattr(self.dbapi_connection, "_prepared_statement_cache", None)
            getattr(self.driver, "statement_caches", []).extend([] if cache is None else [cache])
            self.dialect.do_commit(self.dbapi_connection)
            _finish(carried_out(self.open(), kind.is_async))
        except BaseException:
            self.record.close()
            raise
        self.record.record_info[_ENTRY] = self

    def validate(self) -> Any:
        if type(self.driver) is not Driver:
            return _finish(self.driver.ping()) is not False
        alive = self.dialect.do_ping(self.dbapi_connection)
        self.dialect.do_rollback(self.dbapi_connection)
        return alive

    def reset_in_greenlet(self) -> Any:
        return self.reset() if self.driver.is_async else util.greenlet_spawn(self.reset)

    def is_broken(self) -> bool:
        # Lent an invalidated record, SQLAlchemy would reconnect it on the spot, with no deadline.
        record = self.record
        if record.dbapi_connection is not self.dbapi_connection:
            return True
        return record._is_hard_or_soft_invalidated() or self.driver.is_unfit(self.needs_reset)


def _create_and_count(create: Callable[[Any], Any], record: Any) -> Any:
    """Statements that come after the creator's are the connect events'."""
    given = getattr(made := create(record), "driver_connection", made)
    statements = statements_of(driver_for(given).find_in(given))
    record.record_info[_CREATORS_STATEMENTS] = len(statements or ())
    return made


def _stop_before_close(_: object, record: Any) -> None:
    entry = record.record_info.pop(_ENTRY, None)
    if entry and (not entry.driver.is_async or util.concurrency.in_greenlet()):
        _finish(carried_out(entry.stop(), entry.driver.is_async))


def _note_error(context: Any) -> None:
    is_open = (it := context.connection) is not None and not (it.closed or it.invalidated)
    if is_open and (entry := (it.connection.record_info or {}).get(_ENTRY)):
        entry.driver.note_error(context.original_exception)


class MillpondPool(pool.Pool):
    """A `poolclass` for `create_engine` and `create_async_engine`, with `QueuePool`'s arguments.

    `millpond_options` takes any option of `millpond.dbapi.pool`, and overrides them.
    """

    __module__ = "millpond.sqlalchemy"  # SQLAlchemy names the pool's logger after it.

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
        require_version("SQLAlchemy", sqlalchemy.__version__, "2.0.24")
        super().__init__(creator, **kw)
        self._connect_aside = partial(self._invoke_creator, None)  # type: ignore[arg-type]
        self._invoke_creator = partial(_create_and_count, self._invoke_creator)
        if not kw.get("_dispatch"):  # A pool that replaces another inherits its listeners.
            event.listen(self, "close", _stop_before_close)
            if isinstance(self._dialect, sqlalchemy.engine.Dialect):
                event.listen(self._dialect, "handle_error", _note_error)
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
        self._leases: dict[Any, Any] = {}
        self.millpond = self._make_pool()
        _pools.add(self)

    def _make_pool(self) -> Any:
        options = dict(self._options)
        resets = self._reset_on_return is not pool.reset_none
        setup, resets_session = options.pop("setup", None), options.pop("reset_session")
        settings = Settings(self._connect_aside, setup, resets_session, self._dialect.is_async)
        settings = replace(settings, resets_session=resets_session and resets)
        hooks: dict[str, Any] = {
            "create": partial(_Entry, self, settings),
            "destroy": lambda it: it.record.close(),
            "validate": _Entry.validate,
        }
        if taken := options.keys() & {
            *hooks,
            "reset",
            "finish_reset",
            "is_broken",
            "keep_on",
            "close_in_child",
            "abort",
            "lend",
            "revoke",
        }:
            raise millpond.ConfigError(
                f"millpond_options cannot hold {min(taken)}; use SQLAlchemy's pool events"
            )
        if self._dialect.is_async:
            hooks = {name: partial(util.greenlet_spawn, hook) for name, hook in hooks.items()}
        # One that is never reset always counts as returning, and that check leaves the socket out.
        hooks["is_broken"] = (
            _Entry.is_broken if resets else lambda it: it.is_broken() or it.driver.has_hung_up()
        )
        reset = _Entry.reset_in_greenlet if self._dialect.is_async else _Entry.reset
        hooks["reset"] = reset if resets else None
        hooks["close_in_child"] = _Entry.close_in_child
        hooks["finish_reset"] = lambda it, timeout: it.driver.finish_reset(timeout)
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
        lease.resource.needs_reset = True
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
