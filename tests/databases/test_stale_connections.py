"""Connections that a failover, a migration or another tenant has made useless."""

import pytest

PID = "select pg_backend_pid()"
WRITE = "insert into tenant.notes values ('a')"
PREPARING = pytest.mark.parametrize("client", ["psycopg", "asyncio", "asyncpg"], indirect=True)
#: Enough for psycopg to prepare it.
OFTEN = ["select * from shape"] * 8


def failures(client, pool, loans):
    count = 0
    for statements in loans:
        try:
            client.loan(pool, *statements)
        except Exception:
            count += 1
    return count


@pytest.mark.parametrize("reset_session", [True, False])
@pytest.mark.parametrize("is_caught", [True, False])
def test_read_only_error_retires_the_connection_and_its_siblings(
    client, postgres, demote, is_caught, reset_session
):
    postgres.execute("grant all on schema tenant to reader; grant all on tenant.notes to reader")
    pool = client.pool(where={"user": "reader"}, max_size=3, reset_session=reset_session)
    with client.borrow(pool), client.borrow(pool), client.borrow(pool):
        # Later logins can write, as if they reached the new primary.
        postgres.execute("alter role reader set default_transaction_read_only = off")
        client.cleanup.callback(
            postgres.execute, "begin read write; alter role reader reset all; commit"
        )
        demote()
    if is_caught:
        with client.borrow(pool) as connection, pytest.raises(Exception, match="read-only"):
            client.run(connection, WRITE)
    assert failures(client, pool, [[WRITE]] * 20) == (0 if is_caught else 1)


def test_connection_that_reaches_the_old_primary_again_retires_too(client, demote):
    pool = client.pool()
    client.loan(pool, WRITE)
    demote()
    assert failures(client, pool, [[WRITE]] * 3) == 3
    assert client.loan(pool, "select 1") == 1
    assert pool.stats().created == 4


def test_pool_of_replicas_does_not_churn(client, demote):
    demote()
    pool = client.pool()
    assert failures(client, pool, [[WRITE]] * 5) == 5
    assert pool.stats().created == 1


@pytest.mark.parametrize(
    "ask", ["set transaction read only", "set default_transaction_read_only = on; commit"]
)
def test_read_only_error_that_the_borrower_asked_for_keeps_the_connection(client, ask):
    pool = client.pool()
    with client.borrow(pool) as connection, pytest.raises(Exception, match="read-only"):
        client.run(connection, ask)
        client.run(connection, "begin; " + WRITE)
    assert client.loan(pool, WRITE, "select 1") == 1
    assert pool.stats().created == 1


@PREPARING
@pytest.mark.parametrize("reset_session", [True, False])
def test_column_added_under_a_prepared_statement_fails_at_most_once(
    client, postgres, reset_session
):
    postgres.execute("create table tenant.shape as select 1 a")
    pool = client.pool(setup="set search_path = tenant", reset_session=reset_session)
    client.loan(pool, *OFTEN)
    postgres.execute("alter table tenant.shape add b int")
    assert failures(client, pool, [OFTEN[:1]] * 20) <= 1


@PREPARING
@pytest.mark.parametrize(
    ("switch", "most"),
    [
        ("set search_path = {}", 0),
        ("select set_config('search_path', '{}', false)", 0),
        ("set local search_path = {}", 1),
    ],
)
def test_tenants_paths_do_not_share_a_prepared_statement(client, postgres, switch, most):
    postgres.execute("""drop schema if exists other cascade; create schema other;
        create table tenant.shape as select 1 a;
        create table other.shape as select 'x'::text a, 2 b""")
    loans = [[switch.format(path), OFTEN[0]] for path in ("tenant", "other") * 16]
    assert failures(client, client.pool(), loans) <= most


@PREPARING
@pytest.mark.parametrize(
    "temporary", ["create temp table shape as select {}", "select {} into temp shape"]
)
def test_prepared_statements_do_not_outlive_temporary_tables(client, temporary):
    pool = client.pool("prepare mine as select 42")
    for columns, first in [("1 a", 1), ("'x'::text a, 2 b", "x"), ("true a", True)]:
        assert client.loan(pool, temporary.format(columns), *OFTEN) == first
    assert client.loan(pool, "execute mine") == 42
    assert pool.stats().created == 1


@PREPARING
@pytest.mark.parametrize("commit", [True, False])
def test_drivers_prepared_statements_outlive_a_loan(client, commit):
    pool = client.pool(setup="set app.tenant = 'a'")
    since = "select prepare_time from pg_prepared_statements where statement = 'select 77'"
    for _ in range(8):
        client.loan(pool, "select 77", commit=commit)
    before = client.loan(pool, since)
    client.loan(
        pool, "set app.tenant = 'b'", "prepare theirs as select 1", "listen c", commit=commit
    )
    assert client.loan(pool, since) == before


@PREPARING
def test_prepared_statement_dropped_behind_the_drivers_back_is_made_again(client):
    pool = client.pool()
    client.loan(pool, *["select 77"] * 8)
    client.loan(pool, "do $$ begin execute 'deallocate all'; end $$")
    assert client.loan(pool, "select 77") == 77
