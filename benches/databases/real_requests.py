"""Times one small query for each loan, with every pool at its own defaults.

Run it under `tests/servers/run.py` and `millpond-relay`. Arguments keep the cases that contain one.
"""

import asyncio
import os
import sqlite3
import sys
import tempfile
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, closing
from functools import partial
from time import perf_counter
from typing import Any

import asyncpg
import pg8000.dbapi
import psycopg
import psycopg2
import psycopg_pool
import pymysql
import sqlalchemy
from daemons import HOST, MariaDB

import millpond.dbapi
from millpond.sqlalchemy import MillpondPool

IS_SMOKE = os.environ.get("BENCH") == "smoke"
ROUNDS, ROUND_SECONDS = (1, 0.0) if IS_SMOKE else (9, 0.2)
CROWD, CONNECTIONS = 50, 10
PORTS = {
    "near": int(os.environ["MILLPOND_DIRECT_PORT"]),
    "far": int(os.environ["MILLPOND_FAR_PORT"]),
}

Request = Callable[[], Any]
Pools = dict[str, Request]
Opener = Callable[[AsyncExitStack, int, bool], Awaitable[Pools]]
"""Opens millpond and its peer on a port, with ten connections each if a crowd is coming."""


def scoped(borrow: Callable[[], Any], work: Callable[[Any], object]) -> Request:
    def request() -> None:
        with borrow() as connection:
            work(connection)

    return request


def scoped_async(borrow: Callable[[], Any], work: Callable[[Any], Awaitable[object]]) -> Request:
    async def request() -> None:
        async with borrow() as connection:
            await work(connection)

    return request


def read(connection: Any) -> None:
    connection.execute("select 1").fetchone()


def read_and_commit(connection: Any) -> None:
    read(connection)
    connection.commit()


def read_by_cursor(connection: Any) -> None:
    with closing(connection.cursor()) as cursor:
        cursor.execute("select 1")
        cursor.fetchall()
    connection.commit()


async def read_async(connection: Any) -> None:
    await (await connection.execute("select 1")).fetchone()


async def on_psycopg(
    work: Callable[[Any], None], autocommit: bool, stack: AsyncExitStack, port: int, crowd: bool
) -> Pools:
    where: dict[str, Any] = {"port": port, "autocommit": autocommit}
    sizes: dict[str, Any] = {"min_size": CONNECTIONS} if crowd else {}
    ours = stack.enter_context(millpond.dbapi.pool(partial(psycopg.connect, **where)))
    theirs = stack.enter_context(psycopg_pool.ConnectionPool(kwargs=where, open=False, **sizes))
    return {"millpond": scoped(ours.borrow, work), "psycopg_pool": scoped(theirs.connection, work)}


async def on_async_psycopg(stack: AsyncExitStack, port: int, crowd: bool) -> Pools:
    where: dict[str, Any] = {"port": port, "autocommit": True}
    sizes: dict[str, Any] = {"min_size": CONNECTIONS} if crowd else {}
    ours = millpond.dbapi.async_pool(partial(psycopg.AsyncConnection.connect, **where))
    theirs: Any = psycopg_pool.AsyncConnectionPool(kwargs=where, open=False, **sizes)
    for pool in (ours, theirs):
        await stack.enter_async_context(pool)
    return {
        "millpond": scoped_async(ours.borrow, read_async),
        "psycopg_pool": scoped_async(theirs.connection, read_async),
    }


async def on_asyncpg(stack: AsyncExitStack, port: int, _crowd: bool) -> Pools:
    ours = await stack.enter_async_context(
        millpond.dbapi.async_pool(partial(asyncpg.connect, port=port))
    )
    theirs = await stack.enter_async_context(asyncpg.create_pool(port=port))
    borrows = {"millpond": ours.borrow, "asyncpg.Pool": theirs.acquire}
    return {
        pool: scoped_async(it, lambda c: c.fetchval("select 1")) for pool, it in borrows.items()
    }


async def on_sqlalchemy(stack: AsyncExitStack, port: int, crowd: bool) -> Pools:
    sizes = {"pool_size": CONNECTIONS, "max_overflow": 0} if crowd else {}
    make = partial(sqlalchemy.create_engine, f"postgresql+psycopg://{HOST}:{port}", **sizes)
    engines = {"millpond": make(poolclass=MillpondPool), "QueuePool": make()}
    for engine in engines.values():
        stack.callback(engine.dispose)
    return {
        pool: scoped(it.begin, lambda c: c.exec_driver_sql("select 1").scalar())
        for pool, it in engines.items()
    }


async def on_dbapi(
    connect: Callable[[int], Any], stack: AsyncExitStack, port: int, crowd: bool
) -> Pools:
    """These drivers have no pool of their own at which callers can wait."""
    sizes: dict[str, Any] = {"pool_size": CONNECTIONS, "max_overflow": 0} if crowd else {}
    ours = stack.enter_context(millpond.dbapi.pool(lambda: connect(port)))
    theirs = sqlalchemy.QueuePool(lambda: connect(port), **sizes)
    stack.callback(theirs.dispose)
    return {
        "millpond": scoped(ours.borrow, read_by_cursor),
        "QueuePool": scoped(lambda: closing(theirs.connect()), read_by_cursor),
    }


async def time_round(request: Request, callers: int, threads: ThreadPoolExecutor) -> float:
    """Seconds for each request."""
    began = perf_counter()

    def call() -> int:
        count = 0
        while not count or perf_counter() < began + ROUND_SECONDS:
            request()
            count += 1
        return count

    async def call_async() -> int:
        count = 0
        while not count or perf_counter() < began + ROUND_SECONDS:
            await request()
            count += 1
        return count

    if asyncio.iscoroutinefunction(request):
        counts = await asyncio.gather(*(call_async() for _ in range(callers)))
    else:
        counts = [it.result() for it in [threads.submit(call) for _ in range(callers)]]
    return (perf_counter() - began) / sum(counts)


async def compare(
    name: str, opener: Opener, ports: dict[str, int], crowds: tuple[bool, ...]
) -> None:
    for crowd, (distance, port) in ((crowd, it) for crowd in crowds for it in ports.items()):
        case = ", ".join([name, *[f"{CROWD} callers"] * crowd, distance])
        if not any(part in case for part in sys.argv[1:] or [""]):
            continue
        async with AsyncExitStack() as stack:
            pools, callers = await opener(stack, port, crowd), CROWD if crowd else 1
            threads = stack.enter_context(ThreadPoolExecutor(callers))
            rounds = [
                {
                    pool: await time_round(request, callers, threads)
                    for pool, request in pools.items()
                }
                for _ in range(ROUNDS)
            ]
        interface = "asyncio" if asyncio.iscoroutinefunction(pools["millpond"]) else "Python"
        for pool in pools:
            print(
                interface,
                case,
                pool,
                f"{min(it[pool] for it in rounds) * 1e9:.1f}",
                sep="\t",
                flush=True,
            )


async def main(mariadb_port: int, folder: str) -> None:
    alone, both = (False,), (False, True)
    await compare("psycopg, autocommit", partial(on_psycopg, read, True), PORTS, both)
    await compare(
        "psycopg, a read in a transaction", partial(on_psycopg, read, False), PORTS, alone
    )
    await compare(
        "psycopg, with a commit", partial(on_psycopg, read_and_commit, False), PORTS, both
    )
    await compare("SQLAlchemy, engine.begin()", on_sqlalchemy, PORTS, both)
    await compare("asyncpg", on_asyncpg, PORTS, both)
    await compare("psycopg, asyncio, autocommit", on_async_psycopg, PORTS, both)
    others: list[tuple[str, Callable[[int], Any], dict[str, int]]] = [
        ("psycopg2", lambda port: psycopg2.connect(port=port), PORTS),
        (
            "pg8000",
            lambda port: pg8000.dbapi.connect("postgres", HOST, port=port, ssl_context=False),
            PORTS,
        ),
        (
            "PyMySQL",
            lambda port: pymysql.connect(host=HOST, port=port, user="root", ssl_disabled=True),
            {"near": mariadb_port},
        ),
        (
            "sqlite3",
            lambda _: sqlite3.connect(f"{folder}/db", check_same_thread=False),
            {"near": 0},
        ),
    ]
    for name, connect, ports in others:
        await compare(f"{name}, with a commit", partial(on_dbapi, connect), ports, both)


if __name__ == "__main__":
    with MariaDB() as mariadb, tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(mariadb.port, temporary))
