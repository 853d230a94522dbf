"""Each pool under test, at its defaults, filled with resources that do nothing."""

from __future__ import annotations

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, cast

import psycopg_pool
from asyncio_connection_pool import ConnectionPool, ConnectionStrategy
from psycopg.pq import TransactionStatus
from sqlalchemy import event
from sqlalchemy.pool import QueuePool

import millpond


@dataclass(frozen=True)
class Setup:
    size: int = 16
    hook: str | None = None
    """One of "reset", "is_broken" and "validate"."""
    validates_every_loan: bool = False
    """The peers always do, on the caller's thread and with no timeout."""


def nothing(*_: object) -> None:
    pass


async def nothing_async(*_: object) -> None:
    pass


class Connection:
    """As much of a connection as the peers look at."""

    def __init__(self) -> None:
        self.pgconn = SimpleNamespace(transaction_status=TransactionStatus.IDLE)

    @classmethod
    def connect(cls, *_: object, **__: object) -> Any:
        return cls()

    def close(self) -> Any:
        pass


class AsyncConnection(Connection):
    @classmethod
    async def connect(cls, *_: object, **__: object) -> Any:
        return cls()

    async def close(self) -> None:
        pass


def settings(setup: Setup, is_async: bool) -> dict[str, Any]:
    options: dict[str, Any] = {"create": Connection, "destroy": None, "max_size": setup.size}
    if setup.hook is not None:
        options[setup.hook] = nothing_async if is_async and setup.hook != "is_broken" else nothing
    if setup.validates_every_loan:
        options["validate_after"] = 0
    return options


def millpond_pool(setup: Setup) -> millpond.Pool[Connection]:
    pool: millpond.Pool[Connection] = millpond.Pool(**settings(setup, is_async=False))
    for lease in [pool.acquire() for _ in range(setup.size)]:
        lease.release()
    return pool


async def millpond_async_pool(setup: Setup) -> millpond.AsyncPool[Connection]:
    pool: millpond.AsyncPool[Connection] = millpond.AsyncPool(**settings(setup, is_async=True))
    for lease in [await pool.acquire() for _ in range(setup.size)]:
        await lease.release()
    return pool


def psycopg_settings(setup: Setup, hook: object) -> dict[str, Any]:
    """It looks at each returning connection's status anyway, which is its `is_broken`."""
    return {
        "min_size": setup.size,
        "open": False,
        "reset": hook if setup.hook == "reset" else None,
        "check": hook if setup.hook == "validate" else None,
    }


def psycopg(setup: Setup) -> Any:
    options = psycopg_settings(setup, nothing)
    pool = psycopg_pool.ConnectionPool(connection_class=cast(Any, Connection), **options)
    pool.open(wait=True)
    return pool


async def psycopg_async(setup: Setup) -> Any:
    options = psycopg_settings(setup, nothing_async)
    pool = psycopg_pool.AsyncConnectionPool(connection_class=cast(Any, AsyncConnection), **options)
    await pool.open(wait=True)
    return pool


def sqlalchemy(setup: Setup) -> QueuePool:
    pool = QueuePool(Connection.connect, setup.size, max_overflow=0, reset_on_return=None)
    if setup.hook is not None:
        event.listen(pool, "reset" if setup.hook == "reset" else "checkout", nothing)
    for connection in [pool.connect() for _ in range(setup.size)]:
        connection.close()
    return pool


class Strategy(ConnectionStrategy[Connection]):
    async def make_connection(self) -> Connection:
        return Connection()

    def connection_is_closed(self, conn: Connection) -> bool:
        return False

    async def close_connection(self, conn: Connection) -> None:
        pass


def asyncio_connection_pool(setup: Setup) -> ConnectionPool[Connection]:
    return ConnectionPool(strategy=Strategy(), max_size=setup.size)
