"""Pools of database connections, with their hooks ready-made.

    pool = millpond.dbapi.pool(lambda: psycopg.connect(dsn), setup="set app.region = 'eu'")

Each loan gets a handle that ends with it. Each return rolls back, wipes the session and applies
`setup` again. The hooks never commit a borrower's work.
"""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from millpond import AsyncPool, Pool

from ._driver import Driver, register
from ._handles import unwrap
from ._hooks import pool_arguments

__all__ = ["Driver", "async_hooks", "async_pool", "hooks", "pool", "register", "unwrap"]

T = TypeVar("T")


def pool(connect: Callable[[], T], **options: Any) -> Pool[T]:
    """A pool of the connections that `connect` makes, for any DB-API driver.

    `setup` is SQL text, or a function of the connection, whose effect holds for every loan. With
    `reset_session=False` a return only rolls back and restores the client's own settings. The
    other `options` are those of `Pool`; a hook among them runs as well as the ready-made one,
    but `validate` takes the place of the ping.
    """
    return Pool(**hooks(connect, **options))


def async_pool(connect: Callable[[], Awaitable[T]], **options: Any) -> AsyncPool[T]:
    """As `pool`, for `psycopg.AsyncConnection` and asyncpg."""
    return AsyncPool(**async_hooks(connect, **options))


def hooks(connect: Callable[[], Any], **options: Any) -> dict[str, Any]:
    """As `pool`, for the singleton: `millpond.configure(**hooks(connect))`."""
    return pool_arguments(connect, options, is_async=False)


def async_hooks(connect: Callable[[], Awaitable[Any]], **options: Any) -> dict[str, Any]:
    """As `async_pool`, for `millpond.aio.configure`."""
    return pool_arguments(connect, options, is_async=True)
