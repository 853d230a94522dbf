"""The psycopg connection object between loans, and its hooks under faults."""

import asyncio
import gc
import os
import threading
import weakref
from functools import partial

import psycopg
import pytest
from faults import control, in_background
from psycopg import sql
from psycopg.rows import dict_row, namedtuple_row
from psycopg.types import TypeInfo
from psycopg.types.composite import CompositeInfo, register_composite
from psycopg.types.enum import EnumInfo
from psycopg.types.string import TextLoader

import millpond.dbapi
from millpond.dbapi import unwrap

pytestmark = pytest.mark.usefixtures("postgres")
SET_CONFIG = "select set_config(%s, %s, false)"


def one(pool, query):
    with pool.borrow() as connection:
        return connection.execute(query).fetchone()[0]


def client_state(connection):
    names = ["autocommit", "isolation_level", "read_only", "deferrable", "row_factory"]
    names += ["cursor_factory", "prepare_threshold", "prepared_max"]
    return [getattr(connection, name) for name in names]


@pytest.mark.parametrize("reset_session", [True, False])
@pytest.mark.parametrize("autocommit", [True, False])
def test_client_settings_go_back_to_connects(autocommit, reset_session):
    connect = partial(psycopg.connect, autocommit=autocommit, row_factory=dict_row)
    with millpond.dbapi.pool(connect, max_size=1, reset_session=reset_session) as pool:
        with pool.borrow() as first:
            before = client_state(first)
            first.autocommit = not autocommit
            first.isolation_level = psycopg.IsolationLevel.SERIALIZABLE
            first.read_only = first.deferrable = True
            first.row_factory, first.cursor_factory = namedtuple_row, psycopg.ClientCursor
            first.prepare_threshold, first.prepared_max = 0, 1
            first.execute("select 1 as a")
        with pool.borrow() as second:
            assert pool.stats().created == 1
            assert client_state(second) == before
            assert second.execute("select 1 as a").fetchone() == {"a": 1}


@pytest.mark.parametrize("reset_session", [True, False])
def test_asyncio_client_settings_go_back_to_connects(reset_session):
    async def main():
        connect = psycopg.AsyncConnection.connect
        async with millpond.dbapi.async_pool(
            connect, max_size=1, reset_session=reset_session
        ) as pool:
            async with pool.borrow() as first:
                before = client_state(first)
                await first.set_autocommit(True)
                await first.set_read_only(True)
                first.row_factory = dict_row
                await first.execute("begin")
            async with pool.borrow() as second:
                assert pool.stats().created == 1
                assert client_state(second) == before
                assert second.info.transaction_status == psycopg.pq.TransactionStatus.IDLE

    asyncio.run(main())


def test_borrowers_adapters_and_handlers_go_and_connects_stay():
    ours, theirs = [], []

    def connect():
        connection = psycopg.connect()
        connection.adapters.register_loader("int8", TextLoader)
        connection.add_notice_handler(ours.append)
        return connection

    with millpond.dbapi.pool(connect, max_size=1) as pool:
        with pool.borrow() as connection:
            connection.adapters.register_loader("int4", TextLoader)
            connection.add_notice_handler(theirs.append)
            connection.add_notify_handler(theirs.append)
        with pool.borrow() as connection:
            assert connection.execute("select 4::int4, 8::int8").fetchone() == (4, "8")
            connection.execute("listen c; notify c; do $$ begin raise notice 'hi'; end $$")
            connection.commit()
    assert (len(ours), theirs) == (1, [])


def test_adapters_that_a_borrower_kept_are_not_the_next_ones():
    with millpond.dbapi.pool(psycopg.connect, max_size=1) as pool:
        with pool.borrow() as connection:
            kept = connection.adapters
        kept.register_loader("int4", TextLoader)
        assert one(pool, "select 1") == 1


def test_statement_prepared_through_a_stream_goes():
    with millpond.dbapi.pool(partial(psycopg.connect, autocommit=True), max_size=1) as pool:
        with pool.borrow() as connection:
            connection.execute("select 1", prepare=True)
            with pytest.raises(psycopg.ProgrammingError):
                list(connection.cursor().stream("prepare mine as select 1"))
        assert one(pool, "select count(*) from pg_prepared_statements where from_sql") == 0


def test_only_connects_notifications_reach_the_next_borrower(postgres):
    def connect():
        connection = psycopg.connect(autocommit=True)
        connection.execute("listen mine")
        return connection

    with millpond.dbapi.pool(connect, max_size=1) as pool:
        with pool.borrow() as first:
            first.execute("listen theirs; notify theirs, 'secret'")
        postgres.execute("notify mine, 'while idle'")
        control("attempts")
        with pool.borrow() as second:
            assert pool.stats().created == 1
            heard = second.notifies(timeout=20, stop_after=1)
            assert [note.payload for note in heard] == ["while idle"]


@pytest.mark.parametrize(
    "set_up",
    [
        lambda c, name: c.execute("select set_config(%s, %s, false)", [name, "kept"]),
        lambda c, name: c.execute(
            query="select set_config(%(n)s, 'kept', false)", params={"n": name}
        ),
        lambda c, name: c.execute(
            sql.SQL("set {} = kept").format(sql.Identifier(*name.split(".")))
        ),
        lambda c, name: psycopg.ClientCursor(c).execute(f"SET {name.upper()} TO %s", ["kept"]),
        lambda c, name: psycopg.RawCursor(c).execute(
            "select set_config($1, $2, false)", [name, "kept"]
        ),
        lambda c, name: list(c.cursor().stream(SET_CONFIG, [name, "kept"])),
    ],
)
def test_custom_setting_stays_however_connect_spelt_it(set_up):
    def connect():
        connection = psycopg.connect()
        set_up(connection, f"made.up{os.getpid()}")
        return connection

    with millpond.dbapi.pool(connect, max_size=1) as pool:
        assert [one(pool, f"show made.up{os.getpid()}") for _ in range(2)] == ["kept", "kept"]


@pytest.mark.parametrize(
    "set_up",
    [
        lambda c: c.cursor().executemany(SET_CONFIG, iter([["app.tenant", "lost"]])),
        lambda c: c.execute("select set_config('app.' || %s, 'lost', false)", ["tenant"]),
        lambda c: c.execute("select set_config((%s::text[])[1], 'lost', false)", [["app.tenant"]]),
    ],
)
def test_setting_whose_name_is_computed_is_refused(set_up):
    def connect():
        set_up(connection := psycopg.connect())
        return connection

    pool = millpond.dbapi.pool(connect, breaker_threshold=1)
    with pool, pytest.raises(millpond.UnavailableError, match=r"set_config.*move it to setup"):
        pool.acquire()


def test_connect_may_look_types_up(postgres):
    def connect():
        connection = psycopg.connect()
        register_composite(CompositeInfo.fetch(connection, "pair"), connection)
        assert TypeInfo.fetch(connection, "int4") and EnumInfo.fetch(connection, "mood")
        return connection

    postgres.execute("create type pair as (a int, b text); create type mood as enum ('glad')")
    with millpond.dbapi.pool(connect, max_size=1) as pool:
        assert [one(pool, "select (1, 'b')::pair").b for _ in range(2)] == ["b", "b"]
    postgres.execute("drop type pair, mood")


def test_handle_serves_all_of_psycopg():
    with millpond.dbapi.pool(psycopg.connect, max_size=1) as pool:
        with pool.borrow() as connection:
            assert sql.Identifier("a b").as_string(connection) == '"a b"'
            assert TypeInfo.fetch(connection, "int4").oid == 23
            with connection.transaction() as outer:
                connection.execute("create temp table t (a int)")
                with connection.cursor().copy("copy t from stdin") as copy:
                    copy.write_row([1])
                with connection.pipeline():
                    connection.cursor().executemany("insert into t values (%s)", [[2], [3]])
                with connection.cursor("named") as cursor:
                    assert list(cursor.execute("select sum(a) from t")) == [(6,)]
                raise psycopg.Rollback(outer)
            unread = psycopg.ClientCursor(connection).execute("select 7")
            assert unread.connection is connection
            connection.tenant = "first"
        assert unread.fetchall() == [(7,)]
        with pool.borrow() as connection:
            assert not hasattr(connection, "tenant")
        assert pool.stats().created == 1


def test_psycopg_is_wrapped_only_while_some_connect_runs():
    def methods():
        kinds = psycopg.Cursor, psycopg.AsyncCursor
        return [(kind.execute, kind.executemany) for kind in kinds]

    def slow_connect():
        began.set()
        may_finish.wait(20)
        connection = psycopg.connect()
        connection.execute(f"set made.up{os.getpid()} = kept")
        return connection

    before, began, may_finish = methods(), threading.Event(), threading.Event()
    pool = partial(millpond.dbapi.pool, max_size=1)
    with pool(slow_connect) as slow, pool(psycopg.connect) as quick:
        opened = in_background(slow.open)
        began.wait(20)
        quick.open()
        may_finish.set()
        opened.result()
        assert [one(slow, f"show made.up{os.getpid()}") for _ in range(2)] == ["kept", "kept"]
        assert methods() == before
        assert not hasattr(psycopg.Cursor.execute, "__wrapped__")


def test_borrowers_adapters_go_from_behind_a_wrapper():
    class Wrapper:
        def __init__(self):
            self.inner = psycopg.connect()

        def __getattr__(self, name):
            return getattr(self.inner, name)

    with millpond.dbapi.pool(Wrapper, max_size=1) as pool:
        with pool.borrow() as connection:
            connection.adapters.register_loader("int4", TextLoader)
            kept = connection.cursor()
        assert one(pool, "select 4") == 4
        with pytest.raises(millpond.StaleLeaseError):
            kept.execute("select 1")


def test_asyncio_reset_longer_than_a_socket_buffer():
    async def connect():
        connection = await psycopg.AsyncConnection.connect()
        await connection.execute("select set_config('app.big', repeat('x', 2000000), false) > ''")
        return connection

    async def main():
        async with millpond.dbapi.async_pool(connect, max_size=1, hook_timeout=60) as pool:
            for _ in range(2):
                async with pool.borrow() as connection:
                    cursor = await connection.execute("select length(current_setting('app.big'))")
                    assert await cursor.fetchone() == (2_000_000,)
            assert pool.stats().created == 1

    asyncio.run(main())


def test_settings_in_the_connection_string_stay():
    connect = partial(psycopg.connect, options="-c app.tenant=kept -c role=pg_monitor")
    with millpond.dbapi.pool(connect, max_size=1) as pool:
        with pool.borrow() as connection:
            connection.execute("set role none; set app.tenant = other")
            connection.commit()
        assert one(pool, "select current_setting('app.tenant') || current_user") == "keptpg_monitor"


def begin(manager):
    manager.__enter__()
    return manager


def start(generator):
    next(generator)
    return generator


def listening(connection):
    connection.execute("listen c; notify c")
    connection.commit()
    return start(connection.notifies())


@pytest.mark.parametrize("reset_session", [True, False])
@pytest.mark.parametrize(
    "abandon",
    [
        lambda c: c.close(),
        lambda c: begin(c.pipeline()),
        lambda c: begin(c.cursor().copy("copy (select 1) to stdout")),
        lambda c: start(c.cursor().stream("select generate_series(1, 100000)")),
        listening,
    ],
)
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_connection_left_in_the_middle_of_something_retires(abandon, reset_session):
    with millpond.dbapi.pool(psycopg.connect, max_size=1, reset_session=reset_session) as pool:
        with pool.borrow() as first:
            unfinished = abandon(first)
        with pool.borrow() as second:
            assert second.execute("select 1").fetchone() == (1,)
        assert pool.stats().created == 2
    del unfinished
    gc.collect()


@pytest.mark.parametrize("reset_session", [True, False])
@pytest.mark.parametrize(
    "abandon", [lambda c: begin(c.transaction()), lambda c: c.tpc_begin("unfinished")]
)
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_transaction_block_that_was_left_open_does_not_hold_the_next(abandon, reset_session):
    with millpond.dbapi.pool(psycopg.connect, max_size=1, reset_session=reset_session) as pool:
        with pool.borrow() as first:
            unfinished = abandon(first)
            first.execute("create temp table half (a int)")
        with pool.borrow() as second:
            assert second.execute("select to_regclass('half')").fetchone() == (None,)
            del unfinished
            gc.collect()
            assert second.info.transaction_status == psycopg.pq.TransactionStatus.INTRANS
            second.commit()


def test_hung_reset_is_unblocked():
    with millpond.dbapi.pool(psycopg.connect, max_size=1, hook_timeout=0.5) as pool:
        with pool.borrow() as first:
            own = unwrap(first)
            first.execute("select 1")
            control("strand")
        assert one(pool, "select 2") == 2
        assert own.closed


def test_hung_asyncio_reset_is_cancelled():
    async def main():
        connect = psycopg.AsyncConnection.connect
        async with millpond.dbapi.async_pool(connect, max_size=1, hook_timeout=0.5) as pool:
            async with pool.borrow() as first:
                own = unwrap(first)
                await first.execute("select 1")
                control("strand")
            async with pool.borrow() as second:
                assert unwrap(second) is not own
                assert own.closed

    asyncio.run(main())


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_hooks_do_not_keep_a_lost_connection_alive(eventually):
    with millpond.dbapi.pool(psycopg.connect) as pool:
        lost = weakref.ref(unwrap(pool.acquire().resource))
        one(pool, "select 1")
        eventually(lambda: gc.collect() >= 0 and lost() is None)
