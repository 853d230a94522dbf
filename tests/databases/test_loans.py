"""A PostgreSQL connection ends with its loan, and nothing of that loan runs on."""

import os
import resource
from contextlib import ExitStack, suppress

import pytest
from faults import control, in_background

import millpond

PID = "select pg_backend_pid()"
NOTES = "select count(*) from tenant.notes"


def test_handle_is_the_drivers_connection_until_its_loan_ends(client):
    pool = client.pool()
    with client.borrow(pool) as first:
        assert isinstance(first, client.connection_type)
        kept = client.keep_something(first)
    with client.borrow(pool) as second:
        client.run(second, "set app.tenant = 'second'")
        for late in (lambda sql: client.run(first, sql), kept, lambda _: client.commit(first)):
            with pytest.raises(millpond.StaleLeaseError):
                late("set app.tenant = 'first'")
        if closing := first.close():
            client.wait(lambda: closing)
        assert client.run(second, "show app.tenant") == "second"
    assert pool.stats().created == 1


def test_branch_that_outlives_its_failed_transaction_commits_nothing(client, eventually):
    def write(connection):
        for _ in range(1000):
            client.run(connection, "insert into tenant.notes values ('half')")
            written.append(None)
        client.commit(connection)

    pool, written = client.pool(), []
    with suppress(ValueError), client.borrow(pool) as connection:
        branch = in_background(write, connection)
        eventually(lambda: written)
        raise ValueError
    with client.borrow(pool) as innocent:
        assert branch.exception(20)
        client.commit(innocent)
    assert client.loan(pool, NOTES) == 0


@pytest.mark.parametrize("fails", [True, False])
def test_query_that_outlives_its_scope_is_cancelled_and_harms_nobody(
    client, running, eventually, fails
):
    pool = client.pool()
    for turn in range(3):
        with suppress(ValueError), client.borrow(pool) as connection:
            slow = in_background(client.run, connection, "select 'slow' || pg_sleep(60)::text")
            eventually(lambda: running("'slow'"))
            if fails:
                raise ValueError
        assert client.loan(pool, f"select 'innocent {turn}'") == f"innocent {turn}"
        assert running("'slow'") == 0
        assert slow.exception(20)


def test_updates_that_were_given_up_do_not_pile_up_or_commit_later(
    client, postgres, running, eventually
):
    def update(connection):
        client.run(connection, "update tenant.notes set body = 'late'")
        client.commit(connection)

    postgres.execute("insert into tenant.notes values ('first')")
    pool = client.pool(max_size=2)
    with client.borrow(client.pool()) as locker:
        client.run(locker, "select body from tenant.notes for update")
        for _ in range(4):
            with suppress(TimeoutError), client.borrow(pool) as connection:
                in_background(update, connection)
                eventually(lambda: running("'late'"))
                raise TimeoutError
            assert running("'late'") <= 2
        assert client.close(pool).outstanding == 0
        eventually(lambda: not running("'late'"))
    assert postgres.execute("select body from tenant.notes for update").fetchall() == [("first",)]


@pytest.mark.parametrize("client", ["psycopg", "pg8000"], indirect=True)
def test_query_that_a_signal_interrupted_is_cancelled(client, running, alarm):
    pool = client.pool()
    with pytest.raises(alarm.Rang), pool.borrow() as connection:
        alarm.when(lambda: running("'slow'"))
        client.run(connection, "select 'slow', pg_sleep(60)")
    assert client.loan(pool, "select 'next'") == "next"
    assert running("'slow'") == 0


@pytest.mark.parametrize("client", ["psycopg", "psycopg2", "pg8000"], indirect=True)
def test_work_through_the_drivers_own_object_is_not_inherited(client, eventually):
    pool = client.pool()
    with pool.borrow() as connection:
        own = millpond.dbapi.unwrap(connection)
    eventually(lambda: pool.snapshot()[0].state == "idle")
    client.run(own, "insert into tenant.notes values ('straggler')")
    assert client.loan(pool, NOTES) == 0


@pytest.mark.parametrize(
    "statements",
    [["select 'timeout'::int"], ["set statement_timeout = 50", "select pg_sleep(20)::text"]],
)
def test_sql_error_keeps_the_connection(client, statements):
    pool = client.pool()
    pid = client.loan(pool, PID)
    with pytest.raises(Exception, match="timeout"):
        client.loan(pool, *statements)
    assert client.loan(pool, PID) == pid


def test_own_reset_runs_as_well_and_after_the_rollback(client):
    reset = client.as_setup(
        "insert into tenant.notes values ('reset')", "commit", "set app.a = 'r'"
    )
    pool = client.pool(reset=reset)
    with client.borrow(pool) as connection:
        client.run(connection, "insert into tenant.notes values ('half')")
    with client.borrow(pool) as connection:
        assert client.run(connection, "select string_agg(body, ' ') from tenant.notes") == "reset"
        assert not client.run(connection, "select current_setting('app.a', true)")
    assert pool.stats().created == 1


def test_own_destroy_runs_only_once_the_query_has_stopped(client, running, eventually):
    seen = []
    pool = client.pool(
        destroy=lambda it: seen.append((isinstance(it, client.connection_type), running("'slow'")))
    )
    with client.borrow(pool) as connection:
        in_background(client.run, connection, "select 'slow' || pg_sleep(60)::text")
        eventually(lambda: running("'slow'"))
    assert client.close(pool).outstanding == 0
    assert seen == [(True, 0)]


def test_hung_reset_ends_at_its_timeout_with_no_descriptor_free(client, eventually):
    pool = client.pool(hook_timeout=0.3, on_event=lambda _: None)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as undo:
        with client.borrow(pool) as connection:
            client.run(connection, "select 1")
            control("strand")
            undo.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
            resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
            with suppress(OSError):
                while True:
                    undo.callback(os.close, os.dup(0))
        eventually(lambda: pool.stats().destroyed == 1)
    assert client.loan(pool, "select 2") == 2


def test_setup_that_hangs_on_a_lock_does_not_pile_up_backends(
    client, postgres, running, eventually
):
    pool = client.pool(setup="select 'stuck', pg_advisory_xact_lock(9)", hook_timeout=0.3)
    with client.borrow(pool):
        postgres.execute("select pg_advisory_lock(9)")
    eventually(lambda: pool.stats().destroyed == 1)
    eventually(lambda: not running("'stuck'"))
