"""Pools of database connections, with their hooks ready-made.

    pool = millpond.dbapi.pool(lambda: psycopg.connect(dsn), max_size=10)

The hooks close, ping, notice a closed socket without a round trip and unblock a hung one. On each
return they roll back, and put the connection back as `connect` left it. They never commit a
borrower's work.
"""

import inspect
import weakref
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from millpond import AsyncPool, ConfigError, Pool

from ._claims import SAME_CONNECTION, Claims
from ._clues import Clues
from ._drivers import async_steward_class, steward_class
from ._steward import Steward

__all__ = ["async_hooks", "async_pool", "hooks", "pool"]

Connection = TypeVar("Connection")


def pool(
    connect: Callable[[], Connection], *, reset_session: bool = True, **options: Any
) -> Pool[Connection]:
    """A pool of the connections that `connect` makes, for any DB-API driver.

    With `reset_session=False` a return only rolls back and restores the client's own settings, such
    as autocommit. `options` are those of `Pool`; a hook among them replaces the ready-made one.
    """
    return Pool(**_with_options(hooks, connect, reset_session, options))


def async_pool(
    connect: Callable[[], Awaitable[Connection]], *, reset_session: bool = True, **options: Any
) -> AsyncPool[Connection]:
    """As `pool`, for `psycopg.AsyncConnection` and asyncpg."""
    return AsyncPool(**_with_options(async_hooks, connect, reset_session, options))


def hooks(connect: Callable[[], Any], *, reset_session: bool = True) -> dict[str, Any]:
    """The hooks of `pool`, for the singleton: `millpond.configure(**hooks(connect))`."""
    if inspect.iscoroutinefunction(connect):
        raise ConfigError(_USE_ASYNC_POOL)
    made = _ThreadedHooks(connect, reset_session)
    return made.table() | {"abort": made.abort}


def async_hooks(
    connect: Callable[[], Awaitable[Any]], *, reset_session: bool = True
) -> dict[str, Any]:
    """The hooks of `async_pool`, for `millpond.aio.configure`."""
    return _AsyncHooks(connect, reset_session).table()


_USE_ASYNC_POOL = "connect is asynchronous; use millpond.dbapi.async_pool"


def _with_options(
    make: Callable[..., dict[str, Any]], connect: Any, reset_session: bool, options: dict[str, Any]
) -> dict[str, Any]:
    if "create" in options:
        raise ConfigError("create is not an option here: connect makes the connections")
    return make(connect, reset_session=reset_session) | options


class _Stewards(dict[int, Steward]):
    """By the connection's id, since a sqlite3 one takes neither attributes nor weak references."""

    def __missing__(self, key: int) -> Steward:
        # It slipped past `Claims`, and its twin has been destroyed.
        raise ConfigError(SAME_CONNECTION)


class _Hooks:
    """Finds each connection's steward, since a hook is given only the connection."""

    def __init__(self, connect: Callable[[], Any], reset_session: bool) -> None:
        # A sqlite3 connection is callable.
        if not callable(connect) or hasattr(type(connect), "cursor"):
            raise ConfigError(
                f"connect must be a function that makes a connection, not {type(connect).__name__};"
                " for example: lambda: psycopg.connect(dsn)"
            )
        if not isinstance(reset_session, bool):
            raise ConfigError(f"reset_session must be True or False, not {reset_session!r}")
        self.connect = connect
        self.reset_session = reset_session
        self.claims = Claims()
        self.stewards = _Stewards()

    def table(self) -> dict[str, Any]:
        names = ("create", "destroy", "validate", "reset", "is_broken")
        return {name: getattr(self, name) for name in names}

    def keep(self, connection: Any, steward: Steward) -> None:
        self.stewards[id(connection)] = steward
        # One whose lease is lost is never destroyed.
        with suppress(TypeError):
            weakref.finalize(connection, self.stewards.pop, id(connection), None).atexit = False

    def validate(self, connection: Any) -> Any:
        return self.stewards[id(connection)].ping(connection)

    def reset(self, connection: Any) -> Any:
        return self.stewards[id(connection)].reset(connection)

    def is_broken(self, connection: Any) -> bool:
        return self.stewards[id(connection)].is_broken(connection)


class _ThreadedHooks(_Hooks):
    def create(self) -> Any:
        clues = Clues(self.connect)
        with clues.watching():
            connection = self.connect()
        if inspect.iscoroutine(connection):
            connection.close()
            raise ConfigError(_USE_ASYNC_POOL)
        if not hasattr(connection, "close"):
            raise ConfigError(f"connect must return a connection, not {type(connection).__name__}")
        self.claims.add(connection)
        try:
            steward = steward_class(connection)(connection, self.reset_session)
            steward.learn(connection, clues)
        except BaseException:
            self.claims.remove(connection)
            with suppress(Exception):
                connection.close()
            raise
        self.keep(connection, steward)
        return connection

    def destroy(self, connection: Any) -> None:
        self.claims.remove(connection)
        try:
            self.stewards[id(connection)].close(connection)
        finally:
            self.stewards.pop(id(connection), None)

    def abort(self, connection: Any) -> None:
        if steward := self.stewards.get(id(connection)):
            steward.abort(connection)


class _AsyncHooks(_Hooks):
    async def create(self) -> Any:
        clues = Clues(self.connect)
        with clues.watching():
            connection = self.connect()
            if not inspect.isawaitable(connection):
                with suppress(Exception):
                    connection.close()
                raise ConfigError("connect is not asynchronous; use millpond.dbapi.pool")
            connection = await connection
        self.claims.add(connection)
        try:
            if (kind := async_steward_class(connection)) is None:
                raise ConfigError(
                    f"connect gave {type(connection).__name__}, not a connection of psycopg or"
                    " asyncpg; for other drivers, give millpond.AsyncPool their hooks"
                )
            steward = kind(connection, self.reset_session)
            if pending := steward.learn(connection, clues):
                await pending
        except BaseException:
            with suppress(Exception):
                await connection.close()
            raise
        self.keep(connection, steward)
        return connection

    async def destroy(self, connection: Any) -> None:
        del self.stewards[id(connection)]
        await connection.close()
