"""The psycopg2 connection object, and the C code that it is passed to."""

import io
import uuid
from functools import partial

import psycopg2
import pytest
from psycopg2 import extensions, extras, sql

import millpond.dbapi

pytestmark = pytest.mark.usefixtures("postgres")
connect = partial(psycopg2.connect, "")


def one(connection, query):
    with connection.cursor() as cursor:
        cursor.execute(query)
        return cursor.fetchone()[0]


@pytest.mark.parametrize("autocommit", [True, False])
def test_client_settings_go_back_to_connects(autocommit):
    def prepared():
        connection = connect(cursor_factory=extras.RealDictCursor)
        connection.set_session(isolation_level="repeatable read", autocommit=autocommit)
        return connection

    look = (
        "select current_setting('transaction_isolation') as level, 'é' as text,"
        " current_setting('transaction_read_only') as read_only"
    )
    with millpond.dbapi.pool(prepared, max_size=1, validate_after=0) as pool:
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


@pytest.mark.parametrize("autocommit", [True, False])
def test_defaults_that_connect_set_in_sql_outlast_a_borrowers_set_session(autocommit):
    def prepared():
        connection = connect()
        connection.autocommit = autocommit
        connection.cursor().execute("set default_transaction_isolation = serializable")
        return connection

    with millpond.dbapi.pool(prepared, max_size=1) as pool:
        for borrowers_autocommit in (True, False, True):
            with pool.borrow() as connection:
                assert one(connection, "show transaction_isolation") == "serializable"
                connection.rollback()
                connection.set_session("read committed", autocommit=borrowers_autocommit)


def test_connect_may_look_types_up_and_choose_its_class(postgres):
    def prepared():
        connection = connect(connection_factory=extras.DictConnection)
        extras.register_composite("pair", connection)
        extras.register_json(connection)
        extras.register_range("pg_catalog.int4range", "Range", connection)
        connection.cursor().execute("set app.tenant = %s", ["kept"])
        return connection

    postgres.execute("create type pair as (a int, b text)")
    with millpond.dbapi.pool(prepared, max_size=1) as pool:
        for _ in range(2):
            with pool.borrow() as connection, connection.cursor() as cursor:
                assert isinstance(connection, extras.DictConnection)
                cursor.execute("select (1, current_setting('app.tenant'))::pair as it")
                assert cursor.fetchone()["it"].b == "kept"
    postgres.execute("drop type pair")


def test_handle_serves_psycopg2s_own_helpers_and_their_effect_ends_with_it():
    with millpond.dbapi.pool(connect, max_size=1) as pool:
        with pool.borrow() as connection, connection, connection.cursor() as cursor:
            query = sql.SQL("select {} as {}").format(sql.Literal("é"), sql.Identifier("a b"))
            assert query.as_string(connection) == query.as_string(cursor) == "select 'é' as \"a b\""
            assert extensions.quote_ident("a", connection) == '"a"'
            assert one(connection, query) == "é"
            extras.register_uuid(conn_or_curs=connection)
            assert isinstance(one(connection, "select gen_random_uuid()"), uuid.UUID)
            cursor.execute("create temp table t (a int)")
            extras.execute_values(cursor, sql.SQL("insert into t values %s"), [(1,), (2,)])
            cursor.copy_expert("copy t from stdin", io.StringIO("3\n"))
            named = connection.cursor("named", withhold=True)
            named.execute("select * from t")
            assert (next(named), cursor.connection) == ((1,), connection)
        with pool.borrow() as connection:
            assert isinstance(one(connection, "select gen_random_uuid()"), str)
            with pytest.raises(millpond.StaleLeaseError):
                named.fetchall()
        assert pool.stats().created == 1
