"""A login that is refused for good costs one attempt. A full server is retried, and waited out."""

import asyncio
import os
import time

import pymysql
import pytest
import sqlalchemy
from clients import CLIENTS
from daemons import HOST
from faults import in_background
from sqlalchemy.ext.asyncio import create_async_engine

import millpond.dbapi
from millpond.sqlalchemy import MillpondPool

ONCE, RETRIED = 1, 5


def attempts_of(pool, borrow):
    with pytest.raises(millpond.UnavailableError) as caught, borrow(pool):
        pass
    assert not isinstance(caught.value.__cause__, millpond.PermanentError)
    return pool.stats().create_failures


@pytest.fixture
def limited(postgres):
    def with_limit(limit):
        postgres.execute(f"create role limited_{limit} login connection limit {limit}")
        roles.append(f"limited_{limit}")
        return {"user": roles[-1]}

    roles = []
    yield with_limit
    for role in roles:
        postgres.execute(f"drop role {role}")


@pytest.mark.parametrize("where", [{"user": "nobody"}, {"dbname": "nowhere"}])
def test_an_unknown_role_or_database_is_tried_once_where_the_driver_gives_a_code(client, where):
    has_code = isinstance(client, CLIENTS["pg8000"] | CLIENTS["asyncpg"])
    assert attempts_of(client.pool(where=where), client.borrow) == (ONCE if has_code else RETRIED)


def test_a_wrong_password_is_tried_once_where_the_driver_shows_it(client, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "wrong")
    expected = RETRIED if type(client) is CLIENTS["psycopg2"] else ONCE
    assert attempts_of(client.pool(where={"user": "guarded"}), client.borrow) == expected


def test_a_full_server_is_retried(limited, client):
    assert attempts_of(client.pool(where=limited(0)), client.borrow) == RETRIED


def test_at_a_connection_limit_callers_wait_for_a_long_loan(limited, client, eventually):
    pool = client.pool(where=limited(1), max_size=3)
    with client.borrow(pool):
        callers = [in_background(client.loan, pool, "select 1") for _ in range(2)]
        eventually(lambda: pool.stats().breaker_open)
        time.sleep(0.3)
    assert [caller.result(10) for caller in callers] == [1, 1]


@pytest.mark.parametrize("where", [{"password": "wrong"}, {"database": "nowhere"}])
def test_mysql_is_tried_once(mysql, where):
    login = {"host": HOST, "port": mysql.port, "user": "root", "ssl_disabled": True} | where
    with millpond.dbapi.pool(lambda: pymysql.connect(**login)) as pool:
        assert attempts_of(pool, millpond.Pool.borrow) == ONCE


@pytest.mark.usefixtures("postgres")
@pytest.mark.parametrize("driver", ["psycopg", "pg8000", "asyncpg"])
def test_sqlalchemy_tries_once_and_raises_what_its_own_pool_would(driver):
    url = f"postgresql+{driver}://guarded:wrong@{HOST}:{os.environ['PGPORT']}/postgres"

    async def failure(**arguments):
        make = create_async_engine if driver == "asyncpg" else sqlalchemy.create_engine
        engine = make(url, **arguments)
        with pytest.raises(Exception, match="password") as caught:
            await engine.connect()
        return type(caught.value), engine.pool

    (theirs, _), (ours, pool) = asyncio.run(failure()), asyncio.run(failure(poolclass=MillpondPool))
    assert ours is theirs
    assert pool.millpond.stats().create_failures == ONCE
