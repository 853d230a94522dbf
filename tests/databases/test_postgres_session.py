"""What a borrower leaves on a PostgreSQL session goes, and what `connect` set up stays."""

import asyncio
import os
import sys
from contextlib import closing, contextmanager
from functools import partial

import asyncpg
import pg8000.dbapi
import psycopg
import psycopg2
import psycopg2.extras
import pytest
from faults import control

import millpond.dbapi

SCHEMA = """
drop schema if exists tenant cascade;
create schema tenant;
create table tenant.notes (body text);
create sequence tenant.counter;
create function tenant.enter() returns text language sql
    as $$ select set_config('stored.tenant', 'acme', false) $$;
do $$ begin
    create role reader; create role writer;
exception when duplicate_object then end $$;
"""


class Threaded:
    def __init__(self, connect):
        self.connect = connect

    def open(self, setup, commit=True, **options):
        def connect():
            connection = self.connect()
            for statement in setup:
                self.run(connection, statement)
            if commit:
                connection.commit()
            return connection

        self.pool = millpond.dbapi.pool(connect, max_size=1, **options)

    def run(self, connection, sql):
        with closing(connection.cursor()) as cursor:
            cursor.execute(sql)
            return cursor.fetchone()[0] if cursor.description else None

    def loan(self, *statements, commit=True):
        with self.pool.borrow() as connection:
            answers = [self.run(connection, sql) for sql in statements]
            if commit:
                connection.commit()
        return answers[-1]

    def close(self):
        self.pool.close()


class Preparing(Threaded):
    """psycopg's reset differs while it has prepared statements to spare."""

    def loan(self, *statements, commit=True):
        with self.pool.borrow() as connection:
            connection.execute("select 'spared'", prepare=True)
            connection.commit()
        return super().loan(*statements, commit=commit)


class Asyncio:
    def open(self, setup, commit=True, **options):
        async def connect():
            connection = await psycopg.AsyncConnection.connect()
            for statement in setup:
                await connection.execute(statement)
            if commit:
                await connection.commit()
            return connection

        self.loop = asyncio.new_event_loop()
        self.pool = millpond.dbapi.async_pool(connect, max_size=1, **options)

    def loan(self, *statements, commit=True):
        async def borrow():
            async with self.pool.borrow() as connection:
                for sql in statements:
                    cursor = await connection.execute(sql)
                if commit:
                    await connection.commit()
                return (await cursor.fetchone())[0] if cursor.description else None

        return self.loop.run_until_complete(borrow())

    def close(self):
        self.loop.run_until_complete(self.pool.close())
        self.loop.close()


def connect_pg8000():
    host, port = os.environ["PGHOST"], int(os.environ["PGPORT"])
    # Making a TLS context for each connection is slow, and this server has no certificate.
    return pg8000.dbapi.connect("postgres", host, port=port, ssl_context=False)


DRIVERS = {
    "psycopg": partial(Threaded, psycopg.connect),
    "preparing": partial(Preparing, psycopg.connect),
    "asyncio": Asyncio,
    "psycopg2": partial(Threaded, partial(psycopg2.connect, "")),
    "pg8000": partial(Threaded, connect_pg8000),
}


@pytest.fixture(params=DRIVERS)
def pooled(request, postgres):
    """Opens a pool of one, whose `connect` runs these statements. It must never need another."""
    postgres.execute(SCHEMA)

    @contextmanager
    def open_pool(*setup, connections=1, **options):
        driver = DRIVERS[request.param]()
        driver.open(setup, **options)
        with closing(driver):
            yield driver
            assert driver.pool.stats().created == connections

    return open_pool


TEMPS = (
    "select coalesce(string_agg(relname, ' ' order by relname), '') from pg_class"
    " where relnamespace = pg_my_temp_schema()"
)
LOCKS = (
    "select coalesce(string_agg(objid::text, ' ' order by objid), '') from pg_locks"
    " where locktype = 'advisory' and pid = pg_backend_pid()"
)
CHANNELS = "select coalesce(string_agg(it, ' ' order by it), '') from pg_listening_channels() it"
PREPARED = (
    "select coalesce(string_agg(name, ' ' order by name), '') from pg_prepared_statements"
    " where from_sql"
)
CURSORS = "select coalesce(string_agg(name, ' '), '') from pg_cursors where is_holdable"
CUSTOM = "select coalesce(current_setting('app.tenant', true), '')"

# How to look, what `connect` may do, and what a borrower does.
STATE = {
    "search_path": ("show search_path", "set search_path = tenant", "set search_path = other"),
    "role": ("select current_user::text", "set role reader", "set role writer"),
    "authorization": (
        "select session_user::text",
        "set session authorization reader",
        "set session authorization writer",
    ),
    "timeout": (
        "show statement_timeout",
        "set statement_timeout = '7s'",
        "set statement_timeout=9999",
    ),
    "read_only": (
        "show default_transaction_read_only",
        "set default_transaction_read_only = off",
        "set session characteristics as transaction read only",
    ),
    "custom": (CUSTOM, "set app.tenant = 'it''s \\ $$ é'", "set app.tenant = 'other'"),
    "custom_by_function": (
        "select coalesce(current_setting('stored.tenant', true), '')",
        "select tenant.enter()",
        "select set_config('stored.tenant', 'other', false)",
    ),
    "temp_table": (TEMPS, "create temp table mine (a int)", 'create temp table "A b" (a serial)'),
    "temp_view": (TEMPS, "create temp view mine as select 1", "create temp view v as select 1"),
    "lock": (LOCKS, "select pg_advisory_lock(1)::text", "select pg_advisory_lock(-2)::text"),
    "shared_lock": (
        LOCKS,
        "select pg_advisory_lock(1, 1)::text",
        "select pg_advisory_lock_shared(-1, 2)::text",
    ),
    "listen": (CHANNELS, 'listen "Mine ""é"""', "listen theirs; commit"),
    "prepared": (PREPARED, "prepare mine as select 1", 'prepare "x;y" as select 2'),
    "cursor": (
        CURSORS,
        "declare mine cursor with hold for select 1",
        "declare theirs cursor with hold for select 2",
    ),
}


@pytest.mark.parametrize("kind", STATE)
def test_borrowers_state_goes_and_connects_stays(pooled, kind):
    look, set_up, meddle = STATE[kind]
    for setup in ([], [set_up]):
        with pooled(*setup) as pool:
            before = pool.loan(look)
            assert pool.loan(meddle, look) != before
            assert pool.loan(look) == before


@pytest.mark.parametrize(
    "undo", ["discard sequences; reset all; reset role", "deallocate all", "unlisten *"]
)
def test_what_a_borrower_undoes_comes_back(pooled, undo):
    setup = ["set log_statement = 'ddl'", "set app.tenant = 'a'", "set role reader", "listen mine"]
    with pooled(*setup, "prepare mine as select 42") as pool:
        pool.loan(undo)
        assert pool.loan("select current_setting('log_statement') || current_user") == "ddlreader"
        assert [pool.loan(sql) for sql in (CUSTOM, CHANNELS, "execute mine")] == ["a", "mine", 42]


@pytest.mark.parametrize(
    ("set_up", "undo", "look"),
    [
        ("create temp table mine (a int)", "drop table mine", TEMPS),
        ("select pg_advisory_lock(1)::text", "select pg_advisory_unlock_all()::text", LOCKS),
        ("create temp table t as select 1 a", "update t set a = 2", "select a from t"),
    ],
)
def test_connection_retires_if_connects_work_cannot_be_put_back(pooled, set_up, undo, look):
    with pooled(set_up, connections=2) as pool:
        before = pool.loan(look)
        pool.loan(undo)
        assert pool.loan(look) == before


def test_connects_scratch_table_is_emptied(pooled):
    with pooled('create temp table "Scratch é" (a int)') as pool:
        pool.loan('insert into "Scratch é" values (1)')
        assert pool.loan('select count(*) from "Scratch é"') == 0


def test_sequence_state_goes(pooled):
    with pooled() as pool:
        pool.loan("select nextval('tenant.counter')")
        with pytest.raises(Exception, match="not yet defined"):
            pool.loan("select lastval()")


@pytest.mark.parametrize("reset_session", [True, False])
def test_unfinished_and_failed_transactions_are_rolled_back(pooled, reset_session):
    with pooled(reset_session=reset_session) as pool:
        pool.loan("insert into tenant.notes values ('a')", commit=False)
        with pytest.raises(Exception, match="division by zero"):
            pool.loan("insert into tenant.notes values ('b')", "select 1/0")
        assert pool.loan("select count(*) from tenant.notes") == 0


def test_reset_survives_a_borrowers_encoding_and_quoting(pooled):
    with pooled("set app.tenant = 'é \\ 字'") as pool:
        pool.loan("set standard_conforming_strings = off", "set client_encoding = 'latin1'")
        assert pool.loan(CUSTOM) == "é \\ 字"


def test_connect_need_not_commit_its_set_up(pooled):
    with pooled("set app.tenant = 'a'", "create temp table mine (a int)", commit=False) as pool:
        pool.loan("select 1", commit=False)
        assert (pool.loan(CUSTOM), pool.loan(TEMPS)) == ("a", "mine")


def test_connects_unfinished_writes_are_refused_not_committed(pooled, postgres):
    with (
        pooled("insert into tenant.notes values ('a')", commit=False, connections=0) as pool,
        pytest.raises(millpond.UnavailableError, match="commit in connect"),
    ):
        pool.loan("select 1")
    assert postgres.execute("select count(*) from tenant.notes").fetchone() == (0,)


def test_opting_out_leaves_the_session_alone(pooled):
    with pooled(reset_session=False) as pool:
        pool.loan("set app.tenant = 'left'")
        assert pool.loan(CUSTOM) == "left"


@pytest.mark.parametrize(
    ("make", "commit"),
    [
        ("create temp table shape as select {}", True),
        ("create table tenant.shape as select {}; set local search_path = tenant", False),
        (
            "create schema if not exists s{1}; set search_path = s{1};"
            " create table if not exists shape as select {0}",
            True,
        ),
    ],
)
@pytest.mark.parametrize("pooled", ["psycopg", "asyncio"], indirect=True)
def test_drivers_prepared_statements_do_not_outlive_their_tables(pooled, make, commit):
    with pooled("prepare mine as select 42") as pool:
        for index, (columns, first) in enumerate([("1 a", 1), ("'x'::text a, 2 b", "x")]):
            often = ["select * from shape"] * 8
            assert pool.loan(make.format(columns, index), *often, commit=commit) == first
        assert pool.loan("execute mine") == 42


@pytest.mark.parametrize("pooled", ["psycopg", "asyncio"], indirect=True)
def test_psycopgs_prepared_statements_outlive_a_loan(pooled):
    with pooled() as pool:
        for _ in range(8):
            pool.loan("select 77", commit=False)
        assert pool.loan("select count(*) from pg_prepared_statements where not from_sql") == 1


@pytest.mark.parametrize("pooled", ["preparing"], indirect=True)
def test_prepared_statement_dropped_behind_psycopgs_back_is_made_again(pooled):
    with pooled() as pool:
        pool.loan("do $$ begin execute 'deallocate all'; end $$")
        assert pool.loan("select 1") == 1


def test_terminated_backend_is_not_lent(pooled, postgres):
    with pooled(connections=2, validate_after=None) as pool:
        pid = pool.loan("select pg_backend_pid()")
        postgres.execute("select pg_terminate_backend(%s, 10000)", [pid])
        control("attempts")  # by its answer, the proxy has passed the goodbye on
        assert pool.loan("select pg_backend_pid()") != pid


def test_ping_leaves_no_transaction_open(pooled):
    with pooled(validate_after=0) as pool:
        pool.loan("select 1")
        assert pool.loan("set transaction isolation level serializable", "select 1") == 1


def test_ordinary_user_needs_no_privilege(postgres):
    postgres.execute(SCHEMA + "alter role reader login; grant writer to reader")
    driver = Threaded(partial(psycopg.connect, user="reader"))
    driver.open(["set app.tenant = 'a'", "create temp table mine (a int)"])
    with closing(driver):
        driver.loan("set role writer", "create temp table theirs (a int)", "reset app.tenant")
        looks = (CUSTOM, TEMPS, "select current_user::text")
        assert [driver.loan(sql) for sql in looks] == ["a", "mine", "reader"]
        assert driver.pool.stats().created == 1


@pytest.mark.parametrize(
    ("pooled", "queue"),
    [("psycopg2", "notifies"), ("pg8000", "notifications")],
    indirect=["pooled"],
)
def test_borrowers_notices_and_notifications_go(pooled, queue):
    with pooled("listen mine") as driver:
        driver.loan("listen theirs", "notify theirs", "notify mine", "drop table if exists secret")
        with driver.pool.borrow() as connection:
            assert not connection.notices
            assert ["mine" in repr(note) for note in getattr(connection, queue)] == [True]


def test_asyncpgs_listeners_and_transaction_go_back_to_connects(postgres):
    heard = asyncio.Queue()

    async def listen(connection, who):
        await connection.add_listener("news", lambda *_: heard.put_nowait(who))

    async def main():
        async with millpond.dbapi.async_pool(asyncpg.connect, max_size=1) as pool:
            async with pool.borrow() as first:
                await listen(first, "first")
                await first.transaction().start()
            async with pool.borrow() as second:
                await listen(second, "second")
                async with second.transaction():
                    await second.execute("notify news")
                assert (await asyncio.wait_for(heard.get(), 20), heard.empty()) == ("second", True)
                assert second is first

    asyncio.run(main())


def set_tenant(connection):
    connection.cursor().execute("set app.tenant = 'kept'")
    return connection


class Database:
    def __call__(self):
        return self.connect()

    def connect(self):
        return self.prepare(psycopg2.connect(""))

    def prepare(self, connection):
        return set_tenant(connection)


elsewhere = sys.modules[__name__]


@pytest.mark.parametrize(
    "connect",
    [Database(), Database().connect, lambda: elsewhere.set_tenant(psycopg2.connect(""))],
)
def test_custom_setting_is_found_in_what_connect_calls(postgres, connect):
    driver = Threaded(connect)
    with millpond.dbapi.pool(connect, max_size=1) as driver.pool:
        assert [driver.loan(CUSTOM) for _ in range(2)] == ["kept", "kept"]


@pytest.mark.parametrize("autocommit", [True, False])
def test_psycopg2_client_settings_go_back_to_connects(postgres, autocommit):
    def connect():
        connection = psycopg2.connect("", cursor_factory=psycopg2.extras.RealDictCursor)
        connection.set_session(isolation_level="repeatable read", autocommit=autocommit)
        return connection

    look = (
        "select current_setting('transaction_isolation') as level, 'é' as text,"
        " current_setting('transaction_read_only') as read_only"
    )
    with millpond.dbapi.pool(connect, validate_after=0) as pool:
        for _ in range(3):
            with pool.borrow() as connection, connection.cursor() as cursor:
                assert connection.autocommit == autocommit
                cursor.execute(look)
                assert list(cursor.fetchone().values()) == ["repeatable read", "é", "off"]
                connection.set_client_encoding("latin1")
                connection.set_session("serializable", readonly=True, autocommit=not autocommit)
                connection.cursor_factory = None
                cursor.execute("begin")
        assert pool.stats().created == 1
