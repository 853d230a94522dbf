"""Each pool under test, at its defaults, filled with resources that do nothing."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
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
    peers_time_out: bool = False
    """Their check gets a timeout, as millpond's always has."""
    hook_yields: bool = False
    """The async hook lets the loop turn once, as one that does I/O would."""


CHECK_TIMEOUT = 5.0
checkers = ThreadPoolExecutor()


def nothing(*_: object) -> None:
    pass


async def nothing_async(*_: object) -> None:
    pass


async def yield_once(*_: object) -> None:
    await asyncio.sleep(0)


def peers_hook(setup: Setup) -> Callable[..., None]:
    def bounded(*args: object) -> None:
        checkers.submit(nothing, *args).result(CHECK_TIMEOUT)

    return bounded if setup.peers_time_out else nothing


def async_hook(setup: Setup) -> Callable[..., Awaitable[None]]:
    return yield_once if setup.hook_yields else nothing_async


def peers_async_hook(setup: Setup) -> Callable[..., Awaitable[None]]:
    hook = async_hook(setup)

    async def bounded(connection: object) -> None:
        if sys.version_info >= (3, 11):
            async with asyncio.timeout(CHECK_TIMEOUT):
                await hook(connection)
        else:
            await asyncio.wait_for(hook(connection), CHECK_TIMEOUT)

    return bounded if setup.peers_time_out else hook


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
        is_awaited = is_async and setup.hook != "is_broken"
        options[setup.hook] = async_hook(setup) if is_awaited else nothing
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
    options = psycopg_settings(setup, peers_hook(setup))
    pool = psycopg_pool.ConnectionPool(connection_class=cast(Any, Connection), **options)
    pool.open(wait=True)
    return pool


async def psycopg_async(setup: Setup) -> Any:
    options = psycopg_settings(setup, peers_async_hook(setup))
    pool = psycopg_pool.AsyncConnectionPool(connection_class=cast(Any, AsyncConnection), **options)
    await pool.open(wait=True)
    return pool


def sqlalchemy(setup: Setup) -> QueuePool:
    pool = QueuePool(Connection.connect, setup.size, max_overflow=0, reset_on_return=None)
    if setup.hook is not None:
        event.listen(pool, "reset" if setup.hook == "reset" else "checkout", peers_hook(setup))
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
