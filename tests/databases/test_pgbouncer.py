"""Behind PgBouncer, a session is as it would be with the driver's own pool."""

from functools import partial

import psycopg
import pytest

import millpond.dbapi

EITHER_MODE = pytest.mark.parametrize("bouncer", ["transaction", "session"], indirect=True)


@EITHER_MODE
def test_what_the_login_asked_for_stays(bouncer, client):
    where = {"port": bouncer.port, "application_name": "it's ours"}
    pool = client.pool("set time zone 'Asia/Tokyo'", where=where)
    look = "select current_setting('application_name') || ' in ' || current_setting('TimeZone')"
    for _ in range(3):
        assert client.loan(pool, look) == "it's ours in Asia/Tokyo"
        client.loan(pool, "set application_name = theirs; set time zone 'UTC'")


@EITHER_MODE
def test_time_zone_from_the_environment_stays(bouncer, monkeypatch):
    monkeypatch.setenv("PGTZ", "Europe/Oslo")
    with millpond.dbapi.pool(partial(psycopg.connect, port=bouncer.port), max_size=1) as pool:
        for _ in range(3):
            with pool.borrow() as connection:
                assert connection.execute("show TimeZone").fetchone() == ("Europe/Oslo",)


@EITHER_MODE
def test_latin1_database_reads_the_same_on_every_loan(bouncer, client, postgres):
    if not postgres.execute("select 1 from pg_database where datname = 'latin'").fetchone():
        postgres.execute("create database latin encoding latin1 template template0")
    where = {"port": bouncer.port, "dbname": "latin", "client_encoding": "UTF8"}
    pool = client.pool("set app.word = 'café'", where=where)
    look = "select current_setting('app.word') || chr(233) || current_setting('client_encoding')"
    assert [client.loan(pool, look) for _ in range(3)] == ["cafééUTF8"] * 3


@EITHER_MODE
def test_connects_own_settings_stay(bouncer, client):
    modes = "set session characteristics as transaction isolation level serializable"
    pool = client.pool(modes, "set search_path = ours", where={"port": bouncer.port})
    look = "select current_setting('transaction_isolation') || current_setting('search_path')"
    for _ in range(3):
        assert client.loan(pool, look) == "serializableours"
        client.loan(pool, "select set_config('search_path', 'borrowed', false)")


def test_strangers_leftovers_are_not_adopted(bouncer, client):
    with psycopg.connect(port=bouncer.port, autocommit=True, application_name="theirs") as stranger:
        stranger.execute("set search_path = theirs; set role pg_monitor; listen theirs")
    look = (
        "select concat_ws(' ', current_user, current_setting('search_path'),"
        " current_setting('application_name'), (select * from pg_listening_channels()))"
    )
    # SQLAlchemy asks this too.
    pool = client.pool(
        "select current_schema()", where={"port": bouncer.port, "application_name": "ours"}
    )
    assert [client.loan(pool, look) for _ in range(2)] == ['postgres "$user", public ours'] * 2
    assert pool.stats().created == 1


def test_psycopgs_repeated_queries_work(bouncer):
    with millpond.dbapi.pool(partial(psycopg.connect, port=bouncer.port), max_size=2) as pool:
        with pool.borrow() as first, pool.borrow() as second:
            for connection in [first, second] * 10:
                assert connection.execute("select 7").fetchone() == (7,)
                connection.commit()
        assert pool.stats().created == 2
