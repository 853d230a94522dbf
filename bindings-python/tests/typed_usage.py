"""Checked by mypy and pyright, and never run. Each ignored error must really be one."""

# pyright: reportUnnecessaryTypeIgnoreComment=true

import sqlite3
from datetime import timedelta
from sqlite3 import Connection
from typing import Any

from typing_extensions import assert_type

import millpond
from millpond import AsyncLease, AsyncPool, Lease, Pool


def connect() -> Connection:
    return sqlite3.connect(":memory:")


async def connect_async() -> Connection:
    return connect()


def threads() -> None:
    pool = Pool(create=connect, destroy=lambda conn: conn.close(), idle_timeout=timedelta(1))
    assert_type(pool, Pool[Connection])
    assert_type(Pool(connect, None, reset=lambda conn: conn.rollback()), Pool[Connection])
    with pool as entered, entered.borrow(timeout=None) as conn:
        assert_type(conn, Connection)
    assert_type(pool.acquire(2, priority=1).resource, Connection)
    assert_type(pool.acquire().proxy(), Connection)
    assert_type(pool.try_acquire(), Lease[Connection] | None)
    assert_type(pool.close().outstanding, int)

    millpond.configure(create=connect, destroy=lambda conn: conn.close(), max_size=3)
    assert_type(millpond.acquire(), Lease[Any])

    Pool(connect, None, max_size="3")  # type: ignore[arg-type]
    Pool(connect, None, maxsize=3)  # type: ignore[call-arg]
    pool.acquire(timeout="1")  # type: ignore[arg-type]


async def tasks() -> None:
    pool = AsyncPool(create=connect_async, destroy=lambda conn: conn.close())
    assert_type(pool, AsyncPool[Connection])
    assert_type(AsyncPool(connect, None), AsyncPool[Connection])
    async with pool as entered, entered.borrow() as conn:
        assert_type(conn, Connection)
    lease = await pool.acquire()
    assert_type(lease, AsyncLease[Connection])
    await lease.release()

    millpond.aio.configure(create=connect_async, destroy=lambda conn: conn.close())
    async with millpond.aio.borrow() as anything:
        assert_type(anything, Any)


def protocols() -> None:
    pools: list[millpond.PoolProtocol[Connection]] = [Pool(connect, None), millpond]
    async_pools: list[millpond.AsyncPoolProtocol[Connection]] = [AsyncPool(connect_async, None)]
    print(pools, async_pools)
