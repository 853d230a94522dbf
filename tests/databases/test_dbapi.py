"""sqlite3, a driver that millpond has never heard of, and misuse."""

import asyncio
import gc
import socket
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from functools import partial

import psycopg
import pytest
import sqlalchemy
from faults import in_background

import millpond
from millpond import dbapi
from millpond.sqlalchemy import MillpondPool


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
        with pool.borrow() as second:
            assert (second.isolation_level, pool.stats().created) == (None, 1)


def test_sqlite_borrowers_transaction_mode_does_not_swallow_the_next_ones_insert(connect):
    with dbapi.pool(partial(connect, isolation_level=None), max_size=1) as pool:
        with pool.borrow() as connection:
            if sys.version_info >= (3, 12):
                connection.autocommit = False
            else:
                connection.isolation_level = "IMMEDIATE"
            connection.execute("insert into notes values ('unfinished')")
        rows(pool, "insert into notes values ('kept')")
        assert rows(pool, "select * from notes") == [("kept",)]
        assert pool.stats().created == 1


def test_sqlite_handle_and_its_cursors_end_with_the_loan(connect):
    with dbapi.pool(partial(connect, timeout=0)) as pool, closing(connect(timeout=0)) as other:
        with pool.borrow() as connection:
            with connection:
                written = connection.executemany("insert into notes values (?)", ["a", "b", "c"])
            cursor = connection.execute("select * from notes")
            assert (next(cursor), cursor.connection) == (("a",), connection)
            assert isinstance(connection, sqlite3.Connection) and isinstance(cursor, sqlite3.Cursor)
            with pool.borrow() as second, pytest.raises(TypeError, match=r"dbapi\.unwrap"):
                other.backup(second)
        other.execute("begin exclusive")  # The half-read cursor holds no lock.
        assert written.rowcount == 3
        for late in (connection.commit, cursor.fetchone, lambda: cursor.connection.rollback()):
            with pytest.raises(millpond.StaleLeaseError):
                late()


def test_sqlite_query_that_outlives_its_scope_is_interrupted(connect):
    endless = (
        "with recursive n(a) as (select began() union all select a + 1 from n) select max(a) from n"
    )
    began = threading.Event()
    with dbapi.pool(
        connect, max_size=1, setup=lambda it: it.create_function("began", 0, began.set)
    ) as pool:
        with pool.borrow() as connection:
            query = in_background(connection.execute, endless)
            began.wait(20)
        assert rows(pool, "select 1") == [(1,)]
        assert "interrupted" in str(query.exception(20))


@pytest.mark.parametrize("in_memory", [False, True])
def test_sqlite_borrowers_callback_does_not_hear_the_next_unless_data_would_go(connect, in_memory):
    heard, memory = [], partial(sqlite3.connect, ":memory:", check_same_thread=False)
    with dbapi.pool(memory if in_memory else connect, max_size=1) as pool:
        with pool.borrow() as connection:
            connection.set_trace_callback(heard.append)
        rows(pool, "select 'secret'")
        assert ("select 'secret'" in heard, pool.stats().created) == (
            (True, 1) if in_memory else (False, 2)
        )


@pytest.mark.parametrize("is_text", [True, False])
def test_sqlite_setup_holds_for_every_loan(connect, is_text):
    text = "pragma cache_size = 77; create temp table scratch (a)"
    with dbapi.pool(connect, setup=text if is_text else lambda it: it.executescript(text)) as pool:
        for _ in range(2):
            assert rows(
                pool, "select *, (select count(*) from scratch) from pragma_cache_size"
            ) == [(77, 0)]
            with pool.borrow() as connection:
                connection.executescript("pragma cache_size = 5; insert into scratch values (1)")
        assert pool.stats().created == 1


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


@pytest.mark.parametrize(
    "run",
    [
        lambda connection, sql: connection.execute(sql),
        lambda connection, sql: connection.cursor().execute(f"/* select */ {sql}"),
        lambda connection, sql: connection.executescript(f"select 1; {sql}"),
        lambda connection, sql: dbapi.unwrap(connection).execute(sql),
    ],
)
def test_sqlite_pragmas_that_change_results_are_put_back(connect, run):
    questions = ["select 'a' like 'A'", "pragma journal_mode", "pragma reverse_unordered_selects"]
    changes = ["case_sensitive_like = 1", "journal_mode = off", "reverse_unordered_selects = 1"]
    with dbapi.pool(connect) as pool:
        before = [rows(pool, it) for it in questions]
        with pool.borrow() as connection:
            for change in (*changes, "locking_mode = exclusive"):
                run(connection, f"pragma {change}")
            connection.execute("insert into notes values ('locks the file')")
            connection.commit()
        with closing(connect(timeout=0)) as other:
            assert other.execute("select count(*) from notes").fetchall() == [(1,)]
        assert [rows(pool, it) for it in questions] == before
        assert pool.stats().created == 1


def test_sqlite_file_stays_in_the_wal_mode_that_a_borrower_chose(connect):
    with dbapi.pool(connect) as pool:
        rows(pool, "pragma journal_mode = wal")
        assert rows(pool, "pragma journal_mode") == [("wal",)]
        assert pool.stats().created == 1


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


@pytest.mark.parametrize("reset", [None, sqlite3.Connection.commit])
def test_own_reset_does_not_replace_the_rollback(connect, reset):
    with dbapi.pool(connect, reset=reset) as pool:
        rows(pool, "insert into notes values ('half')")
        assert rows(pool, "select * from notes") == []


def test_reset_that_was_swapped_out_of_the_hooks_is_noticed(connect):
    with millpond.Pool(**dbapi.hooks(connect) | {"reset": None}) as pool:
        rows(pool, "insert into notes values ('half')")
        with pytest.raises(millpond.ConfigError, match="reset was replaced"):
            pool.acquire()
        assert rows(pool, "select * from notes") == []


def test_own_hooks_are_given_the_drivers_connection(connect):
    given = []
    names = ("validate", "reset", "is_broken", "destroy")
    own = {name: lambda it, name=name: given.append((name, type(it))) for name in names}
    with dbapi.pool(connect, validate_after=0, **own) as pool:
        rows(pool, "select 1")
    assert set(given) == {(name, sqlite3.Connection) for name in names}


class NotSupportedError(Exception):
    pass


class Unknown:
    """A driver with a socket, no transactions, and Oracle's need of a table."""

    description = None
    NotSupportedError = NotSupportedError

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
            own, first.autocommit, first.pings = dbapi.unwrap(first), True, 0
        with pool.borrow() as second:
            assert (dbapi.unwrap(second), second.autocommit, second.pings) == (own, False, 1)


class Foreign(Unknown):
    """Has a reset of its own, which the pool must be told of."""

    def __init__(self):
        super().__init__()
        self.session, self.threads = [], set()


@dbapi.register
class ForeignDriver(dbapi.Driver):
    connection_type = Foreign

    def reset(self):
        return millpond.DEFERRED

    def wipe(self):
        self.connection.session.clear()
        self.connection.threads.add(threading.current_thread())


def test_registered_driver_is_wiped_on_a_worker_and_set_up_again():
    with dbapi.pool(Foreign, max_size=1, setup=lambda it: it.session.append("setup")) as pool:
        for _ in range(3):
            with pool.borrow() as connection:
                assert connection.session == ["setup"]
                assert threading.current_thread() not in connection.threads
                connection.session.append("borrower")


@pytest.mark.parametrize("driver", [dbapi.Driver, Foreign, "psycopg"])
def test_what_is_no_driver_cannot_be_registered(driver):
    with pytest.raises(millpond.ConfigError, match="subclass of Driver"):
        dbapi.register(driver)


@pytest.mark.parametrize(
    ("package", "name", "connect", "least"),
    [
        (psycopg, "__version__", psycopg.connect, "psycopg 3.2.4"),
        (sqlalchemy, "__version__", None, "SQLAlchemy 2.0.24"),
    ],
)
def test_too_old_a_library_is_refused_with_the_least_version(
    postgres, monkeypatch, package, name, connect, least
):
    monkeypatch.setattr(package, name, "2.0.9")
    with pytest.raises(millpond.PoolError, match=f"needs {least} or later, and this is 2.0.9"):
        dbapi.pool(connect).acquire() if connect else MillpondPool(Unknown)


def test_unknown_drivers_closed_socket_is_noticed_without_a_ping():
    with dbapi.pool(Unknown, validate_after=None) as pool:
        with pool.borrow() as first:
            own = dbapi.unwrap(first)
        own.server.close()
        with pool.borrow() as second:
            assert dbapi.unwrap(second) is not own
        assert own.pings == 0


def test_unknown_drivers_hung_ping_is_unblocked(eventually):
    with dbapi.pool(Unknown, max_size=1, validate_after=0, hook_timeout=0.3) as pool:
        with pool.borrow() as first:
            own, first.hangs = dbapi.unwrap(first), True
        with pool.borrow() as second:
            assert dbapi.unwrap(second) is not own
        eventually(lambda: own.fileno() == -1)


@pytest.mark.parametrize(
    ("connect", "options", "advice"),
    [
        ("dbname=app", {}, "connect must be a function"),
        (psycopg.AsyncConnection.connect, {}, "async_pool"),
        (Unknown, {"reset_session": "no"}, "reset_session must be True or False"),
        (Unknown, {"create": Unknown}, "create is not an option"),
        (Unknown, {"setup": ["set a = 1"]}, "setup must be SQL text"),
        (Unknown, {"setup": "set a = '\0'"}, "no NUL"),
        (Unknown, {"setup": psycopg.AsyncConnection.commit}, "async_pool"),
        (Unknown, {"reset": "rollback"}, "reset must be a function"),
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
            pool.acquire(timeout=0.5)
        with pool.borrow() as connection:
            assert dbapi.unwrap(connection) is only
            assert (pool.stats().created, pool.stats().destroyed) == (1, 0)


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
        addresses.append(id(create().driver.given))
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
