"""After an error, a connection is kept if its driver shows it to be in step, and only then."""

import gc
import random
import signal
import sqlite3
from contextlib import suppress
from functools import partial

import psycopg
import pymysql
import pytest
from clients import CLIENTS
from daemons import HOST

import millpond.dbapi

PID = "select pg_backend_pid()"
blocking = pytest.mark.parametrize("client", ["psycopg", "psycopg2", "pg8000"], indirect=True)


def plain_pool(client):
    return client.cleanup.enter_context(millpond.Pool(client.connect, close, max_size=1))


def close(connection):
    with suppress(Exception):
        connection.close()


@pytest.mark.parametrize("error", [None, KeyError, TimeoutError, GeneratorExit])
def test_an_ordinary_error_costs_no_reconnect(client, error):
    pool = client.pool()
    first = client.loan(pool, PID)
    with pytest.raises(error or Exception), client.borrow(pool) as connection:
        client.run(connection, "insert into tenant.notes values ('half')")
        raise error or client.run(connection, "select 1 / 0")
    assert client.loan(pool, "select count(*) from tenant.notes") == 0
    assert client.loan(pool, PID) == first


def test_own_keep_on_narrows_the_adapters(client):
    pool = client.pool(keep_on=KeyError)
    for error, created in ((KeyError, 1), (GeneratorExit, 1), (ValueError, 2)):
        with suppress(error), client.borrow(pool):
            raise error
        assert (client.loan(pool, "select 1"), pool.stats().created) == (1, created)


@blocking
def test_a_plain_pool_keeps_what_its_driver_shows_to_be_in_step(client):
    pool = plain_pool(client)
    with pytest.raises(Exception, match="division by zero"):
        client.loan(pool, "select 1 / 0")
    assert (client.loan(pool, "select 1"), pool.stats().created) == (1, 1)
    with suppress(KeyError), pool.borrow():
        raise KeyError
    shows_its_state = not isinstance(client, CLIENTS["pg8000"])
    assert pool.stats().idle == shows_its_state


@pytest.mark.parametrize("client", ["psycopg", "pg8000"], indirect=True)
def test_a_time_limit_in_a_query_costs_a_plain_pool_its_connection(client, alarm, running):
    pool = plain_pool(client)
    late = f"'late for {type(client).__name__}'"
    alarm.when(lambda: running(late))
    with pytest.raises(alarm.Rang):
        client.loan(pool, f"select {late} || pg_sleep(2)::text")
    assert (client.loan(pool, "select 'own'"), pool.stats().created) == ("own", 2)


@pytest.mark.parametrize("is_plain", [True, False])
def test_pymysql_is_kept_after_its_own_errors_and_not_after_a_call_cut_short(mysql, is_plain):
    def cut_short(*_, **__):
        raise KeyError

    connect = partial(pymysql.connect, host=HOST, port=mysql.port, user="root", ssl_disabled=True)
    with (
        millpond.Pool(connect, close)
        if is_plain
        else millpond.dbapi.pool(connect, max_size=1) as pool
    ):
        with pytest.raises(pymysql.ProgrammingError), pool.borrow() as connection:
            connection.cursor().execute("nonsense")
        with pytest.raises(KeyError), pool.borrow() as connection:
            assert pool.stats().created == 1
            connection._read_query_result = cut_short
            connection.cursor().execute("select 'late'")
        with pool.borrow() as connection, connection.cursor() as cursor:
            cursor.execute("select 'own'")
            assert (list(cursor), pool.stats().created) == ([("own",)], 2)


def test_an_unknown_driver_is_kept_unless_a_call_was_cut_short():
    class Connection:
        def ask(self):
            raise KeyError

        def close(self):
            pass

    with millpond.dbapi.pool(Connection, validate=None) as pool:
        with suppress(KeyError), pool.borrow():
            raise KeyError
        assert pool.stats().idle == 1
        with suppress(KeyError), pool.borrow() as connection:
            connection.ask()
        assert pool.stats().idle == 0


# A limit can land between the making of a coroutine and its first step.
@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.usefixtures("postgres")
@pytest.mark.parametrize(
    "connect",
    [
        psycopg.connect,
        CLIENTS["psycopg2"]().connect,
        partial(sqlite3.connect, ":memory:", check_same_thread=False),
    ],
    ids=["psycopg", "psycopg2", "sqlite3"],
)
def test_time_limits_at_any_moment_reach_the_job(connect):
    class TimeLimit(Exception):
        pass

    def ring(*_):
        rung.append(None)
        raise TimeLimit

    def job(turn):
        signal.setitimer(signal.ITIMER_REAL, random.uniform(0.001, 0.003))
        while len(rung) == turn:
            with pool.borrow() as connection:
                connection.cursor().execute("select 1")

    rung, previous = [], signal.signal(signal.SIGALRM, ring)
    gc.disable()  # Python itself drops an exception that lands in a finalizer.
    try:
        with millpond.dbapi.pool(connect, max_size=2) as pool:
            for turn in range(100):
                pool.acquire().release()
                with pytest.raises(TimeLimit):
                    job(turn)
            with pool.borrow(timeout=10), pool.borrow(timeout=10):
                pass
    finally:
        gc.enable()
        signal.signal(signal.SIGALRM, previous)
