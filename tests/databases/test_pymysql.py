"""PyMySQL on MariaDB, or on MySQL."""

from functools import partial

import pymysql
import pytest
from daemons import HOST
from faults import in_background
from proxy import Proxy, tell

import millpond.dbapi
from millpond.dbapi import unwrap


def run(connection, *statements):
    with connection.cursor(pymysql.cursors.Cursor) as cursor:
        for sql in statements:
            cursor.execute(sql)
        return cursor.fetchone()


def loan(pool, *statements):
    with pool.borrow() as connection:
        return run(connection, *statements)


@pytest.fixture
def connect(mysql):
    def connect(*setup, port=mysql.port, **options):
        # Making a TLS context for each connection is slow, and this server has no certificate.
        options = {"user": "root", "database": "test", "ssl_disabled": True, **options}
        connection = pymysql.connect(host=HOST, port=port, **options)
        if setup:
            run(connection, *setup)
        return connection

    connect("drop table if exists notes", "create table notes (body text)").close()
    return connect


@pytest.fixture
def admin(connect):
    with connect(autocommit=True) as connection:
        yield partial(run, connection)


@pytest.fixture
def connect_as_clerk(connect, admin):
    """An ordinary user, whose database has a character set of its own."""
    admin(
        "create database if not exists latin character set latin1",
        "create table if not exists latin.notes (body text)",
        "create user if not exists clerk@localhost, clerk@'127.0.0.1'",
        "grant all on latin.* to clerk@localhost, clerk@'127.0.0.1'",
    )
    return partial(connect, user="clerk", database="latin")


@pytest.mark.parametrize("reset_session", [True, False])
@pytest.mark.parametrize("autocommit", [True, False])
def test_transaction_and_client_settings_go_back(connect, autocommit, reset_session):
    connect = partial(connect, autocommit=autocommit)
    with millpond.dbapi.pool(connect, max_size=1, reset_session=reset_session) as pool:
        with pool.borrow() as connection:
            connection.autocommit(not autocommit)
            connection.cursorclass = pymysql.cursors.DictCursor
            run(connection, "begin", "insert into notes values ('unfinished')")
        assert loan(pool, "select (select count(*) from notes), @@autocommit") == (0, autocommit)
        with pool.borrow() as connection:
            assert (connection.cursorclass, pool.stats().created) == (pymysql.cursors.Cursor, 1)


def test_borrowers_session_goes_and_connects_stays(connect):
    setup = ["set @tenant = 'é''s', @n = 3, time_zone = '+02:00', long_query_time = 7.5"]
    with connect() as any_one:
        isolation = run(
            any_one,
            "show variables where variable_name in ('tx_isolation', 'transaction_isolation')",
        )[0]
    look = (
        "select @tenant, @n, @theirs, @@time_zone, @@long_query_time, @@sql_mode, database(),"
        f" @@collation_connection, @@{isolation}, is_used_lock('theirs'), count(*) from notes"
    )
    connect = partial(connect, *setup, sql_mode="ANSI", collation="utf8mb4_bin")
    with connect() as fresh:
        expected = run(fresh, look)
    with millpond.dbapi.pool(connect, max_size=1) as pool:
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
        ("do get_lock('mine', 9)", "select is_used_lock('mine') = connection_id()"),
        ("select 1 into @mine", "select @mine"),
        ("set @mine = uuid() is not null", "select @mine"),
    ],
)
def test_what_connect_cannot_keep_is_refused_and_setup_keeps_it(connect, set_up, look):
    pool = millpond.dbapi.pool(partial(connect, set_up), breaker_threshold=1)
    with pool, pytest.raises(millpond.UnavailableError, match="move it to setup") as caught:
        pool.acquire()
    assert set_up in str(caught.value)
    for setup in (f"do ';'; {set_up};", lambda connection: run(connection, set_up)):
        with millpond.dbapi.pool(connect, setup=setup, max_size=1) as pool:
            assert loan(pool, look) == loan(pool, look) == (1,)
            assert pool.stats().created == 1


@pytest.mark.parametrize(
    ("set_up", "options", "look"),
    [
        ([], {}, "select @@character_set_database, @@collation_database, @@collation_connection"),
        (["set sql_select_limit = 100"], {}, "select @@sql_select_limit"),
        (["set sql_select_limit = 0"], {}, "select @@sql_select_limit limit 1"),
        (["set @a = _latin1 'a' collate latin1_bin"], {}, "select @a, collation(@a), @a = 'A'"),
        (["select @a := 5", "prepare mine from 'select @a'"], {}, "execute mine"),
        (["set names latin1 collate latin1_bin"], {}, "select @@collation_connection"),
        (
            [],
            {"init_command": "set time_zone = '+03:00'", "charset": "latin1"},
            "select @@time_zone, 'é'",
        ),
    ],
)
def test_ordinary_users_session_is_as_unpooled_beside_another_writer(
    connect_as_clerk, admin, set_up, options, look
):
    connect = partial(connect_as_clerk, *set_up, **options)
    with connect() as fresh:
        expected = run(fresh, look)
    with millpond.dbapi.pool(connect, max_size=1) as pool:
        for _ in range(3):
            admin("insert into notes values ('moves the GTID')")
            assert loan(pool, look) == expected
        assert pool.stats().created == 1


def test_what_the_servers_init_connect_sets_stays(connect, connect_as_clerk, admin):
    admin("set global init_connect = 'set time_zone = \\'+05:00\\''")
    try:
        for each in (connect, connect_as_clerk):
            with each() as fresh, millpond.dbapi.pool(each, max_size=1) as pool:
                zones = [loan(pool, "select @@time_zone") for _ in range(2)]
                assert zones == [run(fresh, "select @@time_zone")] * 2
    finally:
        admin("set global init_connect = ''")


def test_borrowers_role_does_not_reach_the_next(connect, admin):
    look = (
        "select concat('role ' /*!80000 , current_role() */ /*M! , ifnull(current_role(), '') */)"
    )
    # MySQL has roles from 8.0 on, and before that these do nothing.
    admin("/*!80000 create role if not exists boss */ /*M! create role if not exists boss */")
    admin("/*!80000 grant boss to root@localhost */")
    with millpond.dbapi.pool(connect, max_size=1) as pool:
        before = loan(pool, look)
        loan(pool, "/*!80000 set role boss */ /*M! set role boss */")
        assert loan(pool, look) == before


def test_handle_and_cursor_end_with_the_loan(connect):
    with millpond.dbapi.pool(connect, max_size=1) as pool:
        with pool.borrow() as connection:
            assert isinstance(connection, pymysql.Connection)
            cursors = connection.cursor(), pymysql.cursors.DictCursor(connection)
            assert [cursor.execute("select 1") for cursor in cursors] == [1, 1]
            connection.decoders[pymysql.FIELD_TYPE.LONGLONG] = str
        for late in (connection.query, *(cursor.execute for cursor in cursors)):
            with pytest.raises(millpond.StaleLeaseError):
                late("insert into notes values ('late')")
        assert loan(pool, "select count(*) from notes") == (0,)
        assert pool.stats().created == 1


@pytest.mark.parametrize("ending", ["outlives its scope", "read_timeout"])
def test_query_that_was_given_up_is_stopped(connect, admin, eventually, ending):
    def is_running():
        return admin(
            "select count(*) from information_schema.processlist where info like 'update%'"
        )[0]

    update = "update notes set body = 'late'"
    admin("insert into notes values ('first')", "begin", "select * from notes for update")
    options = {"autocommit": True, "read_timeout": 1 if ending == "read_timeout" else None}
    with millpond.dbapi.pool(partial(connect, **options), max_size=1) as pool:
        with pool.borrow() as connection:
            query = in_background(run, connection, update)
            eventually(query.done if ending == "read_timeout" else is_running)
        assert loan(pool, "select 'innocent'") == ("innocent",)
        assert query.exception(20)
        eventually(lambda: not is_running())
    assert admin("commit", "select body from notes") == ("first",)


def test_half_read_stream_is_replaced(connect):
    with millpond.dbapi.pool(connect, max_size=1) as pool:
        with pool.borrow() as connection:
            cursor = connection.cursor(pymysql.cursors.SSCursor)
            cursor.execute(
                "select 1 from information_schema.collations a, information_schema.collations b"
            )
            cursor.fetchone()
        assert (loan(pool, "select 2"), pool.stats().created) == ((2,), 2)


def test_read_only_error_retires_all_once_and_replicas_do_not_churn(connect_as_clerk, admin):
    def write(pool):
        with pytest.raises(pymysql.MySQLError, match="read-only"):
            loan(pool, "insert into notes values ('a')")

    try:
        with millpond.dbapi.pool(connect_as_clerk, max_size=2) as pool:
            with pool.borrow() as first, pool.borrow() as second:
                old = {first.thread_id(), second.thread_id()}
            admin("set global read_only = 1")
            write(pool)
            with pool.borrow() as first, pool.borrow() as second:
                assert not old & {first.thread_id(), second.thread_id()}
        with millpond.dbapi.pool(connect_as_clerk, max_size=1) as replicas:
            for _ in range(3):
                write(replicas)
            assert replicas.stats().created == 1
    finally:
        admin("set global read_only = 0")


def test_restart_lends_no_dead_connection(connect, mysql):
    with millpond.dbapi.pool(connect, min_size=3, validate_after=None) as pool:
        pool.open()
        mysql.restart()
        assert [loan(pool, "select 1") for _ in range(3)] == [(1,)] * 3


def test_connection_closed_by_its_borrower_is_replaced_quietly(connect):
    events = []
    with millpond.dbapi.pool(connect, on_event=lambda event: events.append(event.kind)) as pool:
        with pool.borrow() as connection:
            connection.close()
        assert loan(pool, "select 1") == (1,)
    assert "hook_failure" not in events


def test_hung_ping_is_unblocked(connect, mysql, eventually):
    options = {"max_size": 1, "validate_after": 0, "hook_timeout": 0.5}
    with (
        Proxy(mysql) as proxy,
        millpond.dbapi.pool(partial(connect, port=proxy.port), **options) as pool,
    ):
        with pool.borrow() as first:
            own = unwrap(first)
        eventually(lambda: pool.snapshot()[0].state == "idle")
        tell(proxy.control_port, "strand")
        assert loan(pool, "select 1") == (1,)
        eventually(lambda: not own.open)
