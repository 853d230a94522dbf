"""`MillpondPool` under real engines."""

import asyncio
import gc
import os
import sqlite3
import subprocess
import sys
from contextlib import ExitStack

import psycopg
import pytest
import sqlalchemy
from daemons import HOST
from faults import control, in_background
from sqlalchemy import event, exc, orm
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

import millpond
from millpond.sqlalchemy import MillpondPool

pytestmark = pytest.mark.usefixtures("postgres")
PID = "select pg_backend_pid()"


@pytest.fixture
def make_engine():
    with ExitStack() as engines:

        def make(url="postgresql+psycopg://", **arguments):
            engine = sqlalchemy.create_engine(url, poolclass=MillpondPool, **arguments)
            engines.callback(engine.dispose)
            return engine

        yield make


def url_for(driver):
    return f"postgresql+{driver}://postgres@{HOST}:{os.environ['PGPORT']}"


def one(engine, sql):
    with engine.begin() as connection:
        return connection.exec_driver_sql(sql).scalar()


def run_on(dbapi_connection, sql):
    cursor = dbapi_connection.cursor()
    cursor.execute(sql)
    cursor.close()


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2", "pg8000"])
def test_connect_events_settings_stay_and_a_borrowers_go(make_engine, driver):
    engine = make_engine(url_for(driver), pool_size=1, max_overflow=0)
    event.listen(engine, "connect", lambda it, _: run_on(it, "set app.tenant = 'ours'"))
    pid = one(engine, PID)
    one(
        engine,
        "select set_config('app.tenant', 'x', false), set_config('role', 'pg_monitor', false)",
    )
    assert one(engine, "select current_setting('app.tenant') || current_user") == "ourspostgres"
    assert one(engine, PID) == pid


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2", "pg8000"])
def test_connect_events_that_do_more_run_after_each_wipe_as_does_setup(make_engine, driver):
    options = {"setup": "set app.region = 'eu'"}
    engine = make_engine(url_for(driver), pool_size=1, max_overflow=0, millpond_options=options)
    event.listen(
        engine, "connect", lambda it, _: run_on(it, "create temp table mine as select 1 a")
    )
    for _ in range(3):
        assert (
            one(engine, "update mine set a = a + 1 returning a || current_setting('app.region')")
            == "2eu"
        )
    assert engine.pool.millpond.stats().created == 1


def test_creator_that_does_more_than_make_settings_is_refused(make_engine):
    def creator():
        run_on(connection := psycopg.connect(), "create temp table mine (a int)")
        return connection

    with pytest.raises(millpond.ConfigError, match=r"create temp table mine.*move it to setup"):
        make_engine(creator=creator).connect()


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2", "pg8000"])
def test_read_only_error_replaces_the_connection_once_the_server_is_so(make_engine, demote, driver):
    engine = make_engine(url_for(driver), pool_size=1, max_overflow=0)
    engine.dispose()
    pid = one(engine, PID)
    demote()
    with pytest.raises(exc.DBAPIError, match="read-only"):
        one(engine, "create table never (a int)")
    assert one(engine, PID) != pid


def test_interrupted_query_is_cancelled(make_engine, running, alarm, eventually):
    engine = make_engine()
    with pytest.raises(exc.OperationalError, match="in progress"):  # from SQLAlchemy's rollback
        alarm.when(lambda: running("'slow'"))
        one(engine, "select 'slow', pg_sleep(60)")
    eventually(lambda: not running("'slow'"))


@pytest.mark.parametrize("dialect", ["postgresql", "mysql", "sqlite"])
def test_orm_commits_what_it_should_and_nothing_else(make_engine, mysql, tmp_path, dialect):
    class Base(orm.DeclarativeBase):
        pass

    class Visit(Base):
        __tablename__ = "orm_visits"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)

    urls = {
        "postgresql": "postgresql+psycopg://",
        "mysql": f"mysql+pymysql://root@{HOST}:{mysql.port}/test",
        "sqlite": f"sqlite:///{tmp_path}/db",
    }
    engine = make_engine(urls[dialect], pool_pre_ping=True, pool_size=1, max_overflow=0)
    Base.metadata.drop_all(engine)
    Base.metadata.create_all(engine)
    for number in (1, 2, 3):
        with orm.Session(engine) as session:
            session.add(Visit(id=number))
            session.flush() if number == 2 else session.commit()
    assert one(engine, "select sum(id) from orm_visits") == 4
    assert engine.pool.millpond.stats().created == 1


def test_isolation_levels_apply_where_they_were_asked_for(make_engine):
    engine = make_engine(isolation_level="REPEATABLE READ")
    strict = engine.execution_options(isolation_level="SERIALIZABLE")
    one(engine.execution_options(isolation_level="AUTOCOMMIT"), "select 1")
    levels = [one(it, "show transaction_isolation") for it in (engine, strict, engine)]
    assert levels == ["repeatable read", "serializable", "repeatable read"]


def test_queue_pools_sizes_and_timeout_apply(make_engine, eventually):
    engine = make_engine(pool_size=1, max_overflow=1, pool_timeout=1, pool_logging_name="shop")
    with engine.connect(), engine.connect():
        assert (engine.pool.size(), engine.pool.checkedout(), engine.pool.overflow()) == (1, 2, 1)
        with pytest.raises(exc.TimeoutError, match=r"shop.*test_sqlalchemy\.py:\d+") as caught:
            engine.connect()
    assert isinstance(caught.value, millpond.AcquireTimeoutError)
    eventually(lambda: engine.pool.checkedin() == 1)


@pytest.mark.parametrize("arguments", [{}, {"pool_pre_ping": True}, {"pool_recycle": 0}])
def test_timeout_of_zero_waits_to_connect_but_not_for_a_return(make_engine, arguments):
    engine = make_engine(pool_size=1, max_overflow=0, pool_timeout=0, **arguments)
    for _ in range(2):
        assert [one(engine, "select 1") for _ in range(3)] == [1, 1, 1]
        with engine.connect(), pytest.raises(exc.TimeoutError, match="1 of 1 in use"):
            engine.connect()
        assert engine.pool.timeout() == 0
        engine.dispose()


def test_recycle_of_zero_lends_each_connection_once(make_engine):
    engine = make_engine(pool_recycle=0)
    assert len({one(engine, PID) for _ in range(3)}) == 3


def test_creator_that_repeats_itself_is_explained(make_engine):
    only = sqlite3.connect(":memory:", check_same_thread=False)
    engine = make_engine("sqlite://", creator=lambda: only, pool_timeout=0.5)
    with engine.connect() as connection:
        with pytest.raises(exc.TimeoutError, match="same connection twice"):
            engine.connect()
        assert connection.exec_driver_sql("select 1").scalar() == 1


@pytest.mark.parametrize(
    ("arguments", "max_size"),
    [
        ({}, 15),
        ({"pool_size": 0}, 1_000_000),
        ({"max_overflow": -1}, 1_000_000),
        ({"pool_recycle": 3600, "pool_use_lifo": False}, 15),
        ({"millpond_options": {"max_size": 2}}, 2),
        ({"millpond_options": {"min_size": 8}}, 15),
    ],
)
def test_sizes_survive_dispose(make_engine, arguments, max_size):
    engine = make_engine(**arguments)
    before = engine.pool.size(), max_size
    engine.dispose()
    assert (engine.pool.size(), engine.pool.millpond.stats().max_size) == before


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ({"pool_size": "5"}, "pool_size"),
        ({"max_overflow": -2}, "max_overflow"),
        ({"millpond_options": {"max_sise": 1}}, "max_size"),
        ({"millpond_options": {"min_size": "1"}}, "min_size"),
        ({"millpond_options": {"reset": None}}, "pool events"),
    ],
)
def test_bad_arguments_are_refused(make_engine, arguments, advice):
    with pytest.raises(millpond.ConfigError, match=advice):
        make_engine(**arguments)


def test_outage_raises_the_error_that_programs_already_catch(make_engine):
    control("refuse")
    with pytest.raises(exc.OperationalError, match="connection failed"):
        make_engine().connect()


@pytest.mark.parametrize("soft", [False, True])
def test_invalidated_connection_is_replaced(make_engine, soft):
    engine = make_engine(pool_size=1, max_overflow=0)
    pid = one(engine, PID)
    connection = engine.raw_connection()
    connection.invalidate(soft=soft)
    connection.close()
    assert one(engine, PID) != pid
    assert engine.pool.millpond.stats().created == 2


def test_connection_that_a_checkout_event_replaced_is_not_kept(make_engine):
    engine = make_engine(pool_size=1, max_overflow=0)
    complaints = [exc.DisconnectionError()]

    @event.listens_for(engine, "checkout")
    def complain(*_):
        if complaints:
            raise complaints.pop()

    one(engine, "select set_config('search_path', 'left', false)")
    assert one(engine, "show search_path") != "left"


def test_detached_connection_lives_on_and_frees_its_room(make_engine):
    engine = make_engine(pool_size=1, max_overflow=0)
    with engine.connect() as detached:
        detached.detach()
        assert one(engine, PID) != detached.exec_driver_sql(PID).scalar()


def test_collected_connection_returns(make_engine):
    engine = make_engine(pool_size=1, max_overflow=0)
    pid = engine.connect().exec_driver_sql(PID).scalar()
    gc.collect()
    assert one(engine, PID) == pid


def test_dispose_closes_the_idle_spares_the_lent_and_keeps_the_events(make_engine, eventually):
    engine = make_engine(pool_size=1, max_overflow=0)
    opened = []
    event.listen(engine, "connect", lambda connection, _: opened.append(connection))
    one(engine, PID)
    engine.dispose()
    assert opened[0].closed
    with engine.connect() as lent:
        waiter = in_background(one, engine, "select 2")
        eventually(lambda: engine.pool.millpond.stats().waiting)
        disposed = engine.pool
        engine.dispose()
        assert (lent.exec_driver_sql("select 1").scalar(), waiter.result()) == (1, 2)
    eventually(lambda: opened[1].closed)
    disposed.dispose()  # it served the waiter, as a disposed QueuePool would
    assert [connection.closed for connection in opened] == [True] * 3


def test_child_that_exits_leaves_its_parents_transaction_alone():
    program = """
import os, sys, sqlalchemy
from millpond.sqlalchemy import MillpondPool
engine = sqlalchemy.create_engine("postgresql+psycopg://", poolclass=MillpondPool)
connection = engine.connect()
connection.exec_driver_sql("create temp table unfinished as select 7")
if os.fork() == 0:
    sys.exit()
os.wait()
print(connection.exec_driver_sql("select * from unfinished").scalar())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "7\n"


async def one_async(engine, sql):
    async with engine.begin() as connection:
        return (await connection.exec_driver_sql(sql)).scalar()


@pytest.mark.parametrize("driver", ["psycopg", "asyncpg"])
def test_asyncio_engine(driver):
    async def main():
        engine = create_async_engine(
            f"postgresql+{driver}://",
            poolclass=MillpondPool,
            pool_size=1,
            max_overflow=0,
            pool_timeout=1,
            pool_pre_ping=True,
        )
        event.listen(engine.sync_engine, "connect", lambda it, _: run_on(it, "set app.a = 'ours'"))
        pid = await one_async(engine, PID)
        await one_async(engine, "select set_config('app.a', 'theirs', false)")
        assert await one_async(engine, "show app.a") == "ours"
        assert await asyncio.gather(*(one_async(engine, PID) for _ in range(5))) == [pid] * 5

        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(one_async(engine, "select pg_sleep(30)"), 0.2)
        assert await one_async(engine, "select 1") == 1
        await asyncio.to_thread(control, "restart")
        async with engine.connect() as connection:
            assert (await connection.exec_driver_sql(PID)).scalar() != pid
            with pytest.raises(exc.TimeoutError, match="1 of 1 in use"):
                await engine.connect()
        await engine.dispose()

    asyncio.run(main())


@pytest.mark.parametrize("driver", ["psycopg", "asyncpg"])
def test_asyncio_engine_keeps_its_events_work_and_tenants_apart(postgres, driver):
    async def main():
        engine = create_async_engine(
            f"postgresql+{driver}://", poolclass=MillpondPool, pool_size=1, max_overflow=0
        )
        event.listen(
            engine.sync_engine,
            "connect",
            lambda it, _: run_on(it, "create temp table mine as select 7"),
        )
        for path, first in [("narrow", 1), ("wide", "x")] * 8:
            async with engine.begin() as connection:
                await connection.exec_driver_sql(f"set search_path = {path}")
                assert (
                    await connection.scalar(sqlalchemy.text("select * from shape, mine")) == first
                )
        assert engine.pool.millpond.stats().created == 1
        await engine.dispose()

    postgres.execute("""drop schema if exists narrow, wide cascade;
        create schema narrow; create table narrow.shape as select 1 a;
        create schema wide; create table wide.shape as select 'x'::text a, 2 b""")
    asyncio.run(main())


def test_asyncio_engine_on_another_driver(tmp_path):
    async def main():
        url = f"sqlite+aiosqlite:///{tmp_path}/db"
        engine = create_async_engine(url, poolclass=MillpondPool, pool_pre_ping=True)
        assert [await one_async(engine, "select 1") for _ in range(3)] == [1, 1, 1]
        assert engine.pool.millpond.stats().created == 1
        await engine.dispose()

    asyncio.run(main())


@pytest.mark.parametrize(
    ("url", "arguments"),
    [
        ("sqlite+aiosqlite://", {}),
        ("postgresql+asyncpg://", {"pool_pre_ping": True, "pool_reset_on_return": None}),
    ],
)
def test_asyncio_session_carries_on_after_a_return_that_starts_a_hook(url, arguments):
    def work(session, number):
        first = session.scalar(sqlalchemy.text(f"select {number}"))
        session.commit()
        return first, session.scalar(sqlalchemy.text(f"select {number} + 10"))

    async def serve(number):
        async with AsyncSession(engine) as session:
            return await session.run_sync(work, number)

    async def main():
        try:
            assert await asyncio.gather(*map(serve, range(3))) == [(0, 10), (1, 11), (2, 12)]
        finally:
            await engine.dispose()

    engine = create_async_engine(
        url, poolclass=MillpondPool, pool_size=1, max_overflow=0, **arguments
    )
    asyncio.run(main())


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2", "pg8000"])
def test_terminated_backend_is_not_lent_with_no_reset_on_return(make_engine, postgres, driver):
    engine = make_engine(url_for(driver), pool_reset_on_return=None, pool_size=1, max_overflow=0)
    first = one(engine, PID)
    assert one(engine, PID) == first
    postgres.execute("select pg_terminate_backend(%s, 5000)", [first])
    assert one(engine, PID) != first
