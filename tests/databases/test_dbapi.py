"""sqlite3, a driver that millpond has never heard of, and misuse."""

import asyncio
import gc
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial

import psycopg
import pytest

import millpond
from millpond import dbapi


@pytest.fixture
def connect(tmp_path):
    with closing(sqlite3.connect(tmp_path / "db")) as connection:
        connection.execute("create table notes (body text)")
    return partial(sqlite3.connect, tmp_path / "db", check_same_thread=False)


def rows(pool, sql):
    with pool.borrow() as connection:
        return connection.execute(sql).fetchall()


@pytest.mark.parametrize("reset_session", [True, False])
def test_sqlite_rolls_back_before_it_restores_autocommit(connect, reset_session):
    with dbapi.pool(partial(connect, isolation_level=None), reset_session=reset_session) as pool:
        with pool.borrow() as first:
            first.isolation_level, first.row_factory, first.text_factory = "", sqlite3.Row, bytes
            first.execute("insert into notes values ('unfinished')")
        assert rows(pool, "select count(*), 'text' from notes") == [(0, "text")]
        assert (first.isolation_level, pool.stats().created) == (None, 1)


def test_sqlite_session_goes_back_to_connects(connect):
    def prepared():
        connection = connect()
        connection.row_factory = lambda _, row: row[-1]
        connection.executescript(
            "pragma foreign_keys = 1; create temp table mine (a); attach ':memory:' as ours"
        )
        return connection

    with dbapi.pool(prepared) as pool:
        with pool.borrow() as connection:
            connection.executescript("""
                pragma foreign_keys = 0; attach ':memory:' as "the""irs";
                create temp table notes (a unique); create index temp.i on notes (a);
                pragma query_only = 1""")
        assert rows(pool, "pragma foreign_keys") + rows(pool, "pragma query_only") == [1, 0]
        assert rows(pool, "select name from sqlite_temp_master") == ["mine"]
        assert rows(pool, "select name from pragma_database_list") == ["main", "temp", "ours"]
        assert pool.stats().created == 1
        rows(pool, "drop table mine")
        assert rows(pool, "select count(*) from mine") == [0]


def test_closed_sqlite_connection_is_replaced(connect):
    with dbapi.pool(connect, validate_after=0) as pool:
        with pool.borrow() as connection:
            connection.close()
        assert rows(pool, "select 1") == rows(pool, "select 1") == [(1,)]
        assert pool.stats().created == 2


def test_sqlite_connect_that_does_not_commit_is_refused(connect):
    def careless():
        connection = connect()
        connection.execute("insert into notes values ('for the first borrower to commit')")
        return connection

    with dbapi.pool(careless) as pool, pytest.raises(millpond.PoolError, match="commit in connect"):
        pool.acquire()


def test_sqlite_connection_tied_to_a_thread_names_the_fix(connect):
    with pytest.raises(millpond.PoolError, match="check_same_thread=False"):
        dbapi.pool(partial(connect, check_same_thread=True)).acquire()


def test_hooks_configure_the_singleton(connect):
    millpond.configure(**dbapi.hooks(connect), max_size=1)
    try:
        rows(millpond, "insert into notes values ('unfinished')")
        assert rows(millpond, "select * from notes") == []
    finally:
        millpond.close()


def test_own_hook_replaces_the_ready_made_one(connect):
    with dbapi.pool(connect, reset=None) as pool:
        rows(pool, "insert into notes values ('left')")
        assert rows(pool, "select * from notes") == [("left",)]


class NotSupportedError(Exception):
    pass


class Unknown:
    """A driver with a socket, no transactions, and Oracle's need of a table."""

    description = None

    def __init__(self):
        self.socket, self.server = socket.socketpair()
        self.autocommit, self.hangs, self.pings = False, False, 0

    def fileno(self):
        return self.socket.fileno()

    def cursor(self):
        return type("Cursor", (), {"execute": self.execute, "close": lambda _: None})()

    def execute(self, sql):
        if self.hangs and not self.socket.recv(1):
            raise OSError("connection lost")
        if sql != "select 1 from dual":
            raise SyntaxError(sql)
        self.pings += 1

    def rollback(self):
        raise NotSupportedError

    def close(self):
        self.socket.close()
        self.server.close()


def test_unknown_driver_is_pinged_and_restored():
    with dbapi.pool(Unknown, validate_after=0) as pool:
        with pool.borrow() as first:
            first.autocommit, first.pings = True, 0
        with pool.borrow() as second:
            assert (second, second.autocommit, second.pings) == (first, False, 1)


def test_unknown_drivers_closed_socket_is_noticed_without_a_ping():
    with dbapi.pool(Unknown, validate_after=None) as pool:
        with pool.borrow() as first:
            pass
        first.server.close()
        with pool.borrow() as second:
            assert second is not first
        assert first.pings == 0


def test_unknown_drivers_hung_ping_is_unblocked(eventually):
    with dbapi.pool(Unknown, max_size=1, validate_after=0, hook_timeout=0.3) as pool:
        with pool.borrow() as first:
            first.hangs = True
        with pool.borrow() as second:
            assert second is not first
        eventually(lambda: first.fileno() == -1)


@pytest.mark.parametrize(
    ("connect", "options", "advice"),
    [
        ("dbname=app", {}, "connect must be a function"),
        (psycopg.AsyncConnection.connect, {}, "async_pool"),
        (Unknown, {"reset_session": "no"}, "reset_session must be True or False"),
        (Unknown, {"create": Unknown}, "create is not an option"),
        (Unknown, {"max_sise": 1}, "max_size"),
    ],
)
def test_bad_arguments_are_refused_at_once(connect, options, advice):
    with pytest.raises(millpond.ConfigError, match=advice):
        dbapi.pool(connect, **options)


def test_connection_in_place_of_connect_is_refused(connect):
    with closing(connect()) as connection, pytest.raises(millpond.ConfigError, match="function"):
        dbapi.pool(connection)


@pytest.mark.parametrize(
    ("connect", "advice"),
    [(lambda: None, "must return a connection"), (lambda: asyncio.sleep(0), "async_pool")],
)
def test_connect_that_gives_no_connection_is_explained(connect, advice):
    with pytest.raises(millpond.PoolError, match=advice):
        dbapi.pool(connect).acquire()


class Bare:
    """Like pyodbc's connection, it takes neither attributes nor weak references."""

    # Of a size that little else has, so that one soon gets another's address.
    __slots__ = tuple(f"field{number}" for number in range(55))

    def close(self):
        pass


@pytest.mark.parametrize("driver", [None, Unknown, Bare])
def test_connect_that_repeats_itself_is_explained_and_harms_no_borrower(connect, driver):
    only = (driver or connect)()
    with dbapi.pool(lambda: only) as pool:
        with pool.borrow(), pytest.raises(millpond.PoolError, match="same connection twice"):
            pool.acquire()
        with pool.borrow() as connection:
            assert (connection, pool.stats().created, pool.stats().destroyed) == (only, 1, 0)


def test_closed_sqlite_connection_from_connect_is_explained(connect):
    only = connect()
    only.close()
    with pytest.raises(millpond.PoolError, match="closed connection"):
        dbapi.pool(lambda: only).acquire()


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("driver", [None, Bare])
def test_new_connection_at_a_lost_ones_address_is_no_repeat(connect, driver):
    create, addresses = dbapi.hooks(driver or connect)["create"], []
    while len(set(addresses)) == len(addresses):
        addresses.append(id(create()))
        gc.collect()
    assert addresses[-1] in addresses[:-1]


def test_blocking_connect_in_an_asyncio_pool_is_explained():
    async def main():
        await dbapi.async_pool(Unknown).acquire()

    with pytest.raises(millpond.PoolError, match="not asynchronous"):
        asyncio.run(main())


def test_no_third_party_package_is_imported_unasked():
    program = """
import sqlite3, sys, millpond.dbapi
with millpond.dbapi.pool(lambda: sqlite3.connect(":memory:", check_same_thread=False)) as pool:
    pool.acquire().release()
print({"psycopg", "pymysql", "sqlalchemy", "opentelemetry"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_sqlite_reset_does_not_wait_for_another_borrowers_lock(connect):
    with dbapi.pool(partial(connect, timeout=0), min_size=2) as pool:
        pool.open()
        with pool.borrow() as writer:
            writer.execute("begin exclusive")
            assert [rows(pool, "select 1") for _ in range(3)] == [[(1,)]] * 3
        assert (pool.stats().created, pool.stats().destroyed) == (2, 0)
