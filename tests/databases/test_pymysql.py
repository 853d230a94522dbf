"""PyMySQL on MariaDB."""

from functools import partial

import pymysql
import pytest
from daemons import HOST
from proxy import Proxy, tell

import millpond.dbapi


def run(connection, *statements):
    with connection.cursor(pymysql.cursors.Cursor) as cursor:
        for sql in statements:
            cursor.execute(sql)
        return cursor.fetchone()


def loan(pool, *statements):
    with pool.borrow() as connection:
        return run(connection, *statements)


@pytest.fixture
def connect(mariadb):
    def connect(*setup, port=mariadb.port, **options):
        # Making a TLS context for each connection is slow, and this server has no certificate.
        options = {"user": "root", "database": "test", "ssl_disabled": True, **options}
        connection = pymysql.connect(host=HOST, port=port, **options)
        if setup:
            run(connection, *setup)
        return connection

    connect("create or replace table notes (body text)", "create role if not exists clerk").close()
    return connect


@pytest.mark.parametrize("reset_session", [True, False])
@pytest.mark.parametrize("autocommit", [True, False])
def test_transaction_and_client_settings_go_back(connect, autocommit, reset_session):
    connect = partial(connect, autocommit=autocommit)
    with millpond.dbapi.pool(connect, reset_session=reset_session) as pool:
        with pool.borrow() as connection:
            connection.autocommit(not autocommit)
            connection.cursorclass = pymysql.cursors.DictCursor
            run(connection, "begin", "insert into notes values ('unfinished')")
        assert loan(pool, "select (select count(*) from notes), @@autocommit") == (0, autocommit)
        assert (connection.cursorclass, pool.stats().created) == (pymysql.cursors.Cursor, 1)


def test_borrowers_session_goes_and_connects_stays(connect):
    setup = ["set @tenant = 'é''s', @n = 3, time_zone = '+02:00', max_statement_time = 7.5"]
    look = (
        "select @tenant, @n, @theirs, @@time_zone, @@max_statement_time, @@sql_mode, database(),"
        " @@collation_connection, @@tx_isolation, is_used_lock('theirs'), count(*) from notes"
    )
    connect = partial(connect, *setup, sql_mode="ANSI", collation="utf8mb4_bin")
    with connect() as fresh:
        expected = run(fresh, look)
    with millpond.dbapi.pool(connect) as pool:
        assert loan(pool, look) == expected
        with pool.borrow() as connection:
            connection.set_character_set("latin1")
            run(
                connection,
                "set @tenant = 'other', @theirs = 1, time_zone = '-05:00', sql_mode = ''",
                "set session transaction isolation level serializable",
                "create temporary table notes as select 1",
                "do get_lock('theirs', 0)",
                "use mysql",
            )
        assert loan(pool, look) == expected
        assert pool.stats().created == 1


@pytest.mark.parametrize(
    ("set_up", "look"),
    [
        ("create temporary table mine as select 1", "select * from mine"),
        ("prepare mine from 'select 1'", "execute mine"),
        ("do get_lock('mine', 9)", "select is_used_lock('mine') = connection_id()"),
    ],
)
def test_what_connect_made_and_cannot_be_remade_is_not_wiped(connect, set_up, look):
    with millpond.dbapi.pool(partial(connect, set_up)) as pool:
        assert loan(pool, look) == loan(pool, look) == (1,)


def test_borrowers_role_does_not_reach_the_next(connect):
    with millpond.dbapi.pool(connect) as pool:
        loan(pool, "set role clerk")
        assert loan(pool, "select current_role()") == (None,)


def test_restart_lends_no_dead_connection(connect, mariadb):
    with millpond.dbapi.pool(connect, min_size=3, validate_after=None) as pool:
        pool.open()
        mariadb.restart()
        assert [loan(pool, "select 1") for _ in range(3)] == [(1,)] * 3


def test_connection_closed_by_its_borrower_is_replaced_quietly(connect):
    events = []
    with millpond.dbapi.pool(connect, on_event=lambda event: events.append(event.kind)) as pool:
        with pool.borrow() as connection:
            connection.close()
        assert loan(pool, "select 1") == (1,)
    assert "hook_failure" not in events


def test_hung_ping_is_unblocked(connect, mariadb, eventually):
    options = {"max_size": 1, "validate_after": 0, "hook_timeout": 0.5}
    with (
        Proxy(mariadb) as proxy,
        millpond.dbapi.pool(partial(connect, port=proxy.port), **options) as pool,
    ):
        with pool.borrow() as first:
            pass
        tell(proxy.control_port, "strand")
        assert loan(pool, "select 1") == (1,)
        eventually(lambda: not first.open)
