"""Times the database adapters at other options than the defaults, and beside no pool at all.

Run it under `tests/servers/run.py`.
"""

import asyncio
import os
import sqlite3
import statistics
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from functools import partial
from time import perf_counter_ns
from typing import Any

import psycopg
import psycopg_pool
import sqlalchemy

import millpond.dbapi
from millpond.sqlalchemy import MillpondPool

MODE = os.environ.get("BENCH", "table")
ROUNDS, LOANS, CONNECTS = (1, 20, 5) if MODE == "smoke" else (5, 1_000, 100)
Step = Callable[[], object]


def report(interface: str, case: str, pool: str, nanoseconds: float) -> None:
    print(interface, case, pool, f"{nanoseconds:.1f}", sep="\t", flush=True)


def each_time(step: Step, count: int) -> Iterator[int]:
    for _ in range(count):
        began = perf_counter_ns()
        step()
        yield perf_counter_ns() - began


def race(case: str, steps: Mapping[str, Step]) -> None:
    rounds = [
        {pool: statistics.mean(each_time(step, LOANS)) for pool, step in steps.items()}
        for _ in range(ROUNDS)
    ]
    for pool in steps:
        report("Python", case, pool, min(times[pool] for times in rounds))


def scoped(borrow: Callable[[], Any], work: Callable[[Any], object]) -> Step:
    def step() -> None:
        with borrow() as connection:
            work(connection)

    step()
    return step


def select_one(connection: Any) -> object:
    return connection.execute("select 1").fetchone()


def nothing(_: object) -> None:
    pass


def discard_all(connection: psycopg.Connection[Any]) -> None:
    connection.execute("discard all")


connect = partial(psycopg.connect, autocommit=True)


def fresh_against_pooled() -> None:
    with millpond.dbapi.pool(connect) as pool:
        steps = {
            "millpond": (scoped(pool.borrow, select_one), LOANS),
            "fresh connection": (scoped(connect, select_one), CONNECTS),
        }
        rounds = [
            {name: sorted(each_time(*step)) for name, step in steps.items()} for _ in range(ROUNDS)
        ]
    for name in steps:
        runs = [times[name] for times in rounds]
        report("Python", "PostgreSQL select 1, mean", name, min(map(statistics.fmean, runs)))
        p99 = min(run[len(run) * 99 // 100] for run in runs)
        report("Python", "PostgreSQL select 1, p99", name, p99)


def against_psycopg_pool() -> None:
    """psycopg_pool resets no session unless told to, so each side is timed both ways."""
    peer = partial(psycopg_pool.ConnectionPool, min_size=4, kwargs={"autocommit": True}, open=True)
    with (
        millpond.dbapi.pool(connect, max_size=4) as resetting,
        millpond.dbapi.pool(connect, max_size=4, reset_session=False) as plain,
        peer(reset=discard_all) as resetting_peer,
        peer() as plain_peer,
    ):
        for case, ours, theirs, work in [
            ("psycopg select 1, session reset", resetting, resetting_peer, select_one),
            ("psycopg select 1, no session reset", plain, plain_peer, select_one),
            ("psycopg empty loan, no session reset", plain, plain_peer, nothing),
        ]:
            steps = {"millpond": scoped(ours.borrow, work)}
            race(case, steps | {"psycopg_pool": scoped(theirs.connection, work)})


def discarding(engine: sqlalchemy.Engine) -> sqlalchemy.Engine:
    @sqlalchemy.event.listens_for(engine, "reset")
    def reset(connection: Any, *_: object) -> None:
        connection.rollback()
        connection.autocommit = True
        discard_all(connection)
        connection.autocommit = False

    return engine


def against_queue_pool(folder: str) -> None:
    def query(connection: sqlalchemy.Connection) -> object:
        return connection.exec_driver_sql("select 1").scalar()

    postgres, sqlite = "postgresql+psycopg://", f"sqlite:///{folder}/db"
    theirs = sqlalchemy.create_engine
    ours = partial(theirs, poolclass=MillpondPool)
    pinging = partial(theirs, pool_pre_ping=True)
    plain = partial(ours, millpond_options={"reset_session": False})
    for case, our_engine, their_engine, work in [
        ("select 1, session reset", ours(postgres), discarding(theirs(postgres)), query),
        ("select 1, no session reset", plain(postgres), theirs(postgres), query),
        ("select 1, safe from a restart", plain(postgres), pinging(postgres), query),
        ("empty loan, no session reset", plain(postgres), theirs(postgres), nothing),
        ("SQLite select 1, no session reset", plain(sqlite), theirs(sqlite), query),
    ]:
        engines = our_engine, their_engine
        steps = (scoped(engine.connect, work) for engine in engines)
        race(f"SQLAlchemy {case}", dict(zip(("millpond", "QueuePool"), steps, strict=True)))
        for engine in engines:
            engine.dispose()


def sqlite_against_fresh(folder: str) -> None:
    def read(connection: sqlite3.Connection) -> object:
        return connection.execute("select count(*) from notes").fetchone()

    connect = partial(sqlite3.connect, f"{folder}/db", check_same_thread=False)
    with closing(connect()) as connection:
        connection.execute("create table notes (body text)")
    with millpond.dbapi.pool(connect) as pool:
        fresh = scoped(lambda: closing(connect()), read)
        race("SQLite read", {"millpond": scoped(pool.borrow, read), "fresh connection": fresh})


async def against_async_psycopg_pool() -> None:
    async def mean_time(borrow: Callable[[], Any]) -> float:
        began = perf_counter_ns()
        for _ in range(LOANS):
            async with borrow() as connection:
                await (await connection.execute("select 1")).fetchone()
        return (perf_counter_ns() - began) / LOANS

    async def discard(connection: psycopg.AsyncConnection[Any]) -> None:
        await connection.execute("discard all")

    connect = partial(psycopg.AsyncConnection.connect, autocommit=True)
    for case, reset in [("session reset", discard), ("no session reset", None)]:
        ours = millpond.dbapi.async_pool(connect, max_size=4, reset_session=bool(reset))
        theirs: Any = psycopg_pool.AsyncConnectionPool(
            min_size=4, kwargs={"autocommit": True}, reset=reset, open=False
        )
        async with ours, theirs:
            await ours.open()
            await theirs.wait()
            borrows = {"millpond": ours.borrow, "psycopg_pool": theirs.connection}
            rounds = [
                {pool: await mean_time(borrow) for pool, borrow in borrows.items()}
                for _ in range(ROUNDS)
            ]
        for pool in borrows:
            report("asyncio", f"psycopg select 1, {case}", pool, min(it[pool] for it in rounds))


def main() -> None:
    os.environ["PGPORT"] = os.environ["MILLPOND_DIRECT_PORT"]  # past the fault proxy
    fresh_against_pooled()
    if MODE != "table":
        against_psycopg_pool()
        asyncio.run(against_async_psycopg_pool())
        with tempfile.TemporaryDirectory() as folder:
            sqlite_against_fresh(folder)
            against_queue_pool(folder)


if __name__ == "__main__":
    main()
