"""What a borrower leaves on a PostgreSQL session goes, and what `connect` and `setup` did stays."""

import os
import subprocess
import sys
from functools import partial

import psycopg
import psycopg2
import pytest
from faults import control

import millpond.dbapi

TEMPS = (
    "select coalesce(string_agg(relname, ' ' order by relname), '') from pg_class"
    " where relnamespace = pg_my_temp_schema()"
)
LOCKS = (
    "select coalesce(string_agg(objid::text, ' ' order by objid), '') from pg_locks"
    " where locktype = 'advisory' and pid = pg_backend_pid()"
)
CHANNELS = "select coalesce(string_agg(it, ' ' order by it), '') from pg_listening_channels() it"
PREPARED = (
    "select coalesce(string_agg(name, ' ' order by name), '') from pg_prepared_statements"
    " where from_sql"
)
CURSORS = "select coalesce(string_agg(name, ' '), '') from pg_cursors where is_holdable"
CUSTOM = "select coalesce(current_setting('app.tenant', true), '')"

# How to look, what a setup may do, and what a borrower does.
STATE = {
    "search_path": ("show search_path", "set search_path = tenant", "set search_path = other"),
    "role": ("select current_user::text", "set role reader", "set role writer"),
    "authorization": (
        "select session_user::text",
        "set session authorization reader",
        "set session authorization writer",
    ),
    "timeout": (
        "show statement_timeout",
        "set statement_timeout = '7s'",
        "set statement_timeout=9999",
    ),
    "read_only": (
        "show default_transaction_read_only",
        "set default_transaction_read_only = off",
        "set session characteristics as transaction read only",
    ),
    "custom": (CUSTOM, "set app.tenant = 'it''s \\ $$ é'", "set app.tenant = 'other'"),
    "custom_by_function": (
        "select coalesce(current_setting('stored.tenant', true), '')",
        "select tenant.enter()",
        "select set_config('stored.tenant', 'other', false)",
    ),
    "temp_table": (TEMPS, "create temp table mine (a int)", 'create temp table "A b" (a serial)'),
    "temp_view": (TEMPS, "create temp view mine as select 1", "create temp view v as select 1"),
    "lock": (LOCKS, "select pg_advisory_lock(1)::text", "select pg_advisory_lock(-2)::text"),
    "shared_lock": (
        LOCKS,
        "select pg_advisory_lock(1, 1)::text",
        "select pg_advisory_lock_shared(-1, 2)::text",
    ),
    "listen": (CHANNELS, 'listen "Mine ""é"""', "listen theirs; commit"),
    "prepared": (PREPARED, "prepare mine as select 1", 'prepare "x;y" as select 2'),
    "cursor": (
        CURSORS,
        "declare mine cursor with hold for select 1",
        "declare theirs cursor with hold for select 2",
    ),
}


# These are kept from `connect` too. The others need `setup`.
ONLY_SET_THE_SESSION = STATE.keys() - {
    *("custom_by_function", "temp_table", "temp_view", "lock", "shared_lock", "cursor")
}


@pytest.mark.parametrize("kind", STATE)
def test_borrowers_state_goes_and_the_set_up_stays(client, kind):
    look, set_up, meddle = STATE[kind]
    pools = [
        client.pool,
        partial(client.pool, setup=set_up),
        partial(client.pool, setup=client.as_setup(set_up)),
    ]
    if kind in ONLY_SET_THE_SESSION:
        pools.append(partial(client.pool, set_up))
    firsts = []
    for pool in (make() for make in pools):
        firsts.append(client.loan(pool, look))
        assert client.loan(pool, meddle, look) != firsts[-1]
        assert client.loan(pool, look) == firsts[-1]
        assert pool.stats().created == 1
        client.close(pool)
    assert len(set(firsts[1:])) == 1
    assert firsts[1] != firsts[0] or kind == "read_only"


@pytest.mark.parametrize(
    "undo", ["discard sequences; reset all; reset role", "deallocate all", "unlisten *"]
)
def test_what_a_borrower_undoes_comes_back(client, undo):
    setup = ["set log_statement = 'ddl'", "set app.tenant = 'a'", "set role reader", "listen mine"]
    pool = client.pool(*setup, "prepare mine as select 42")
    client.loan(pool, undo)
    assert (
        client.loan(pool, "select current_setting('log_statement') || current_user") == "ddlreader"
    )
    assert [client.loan(pool, sql) for sql in (CUSTOM, CHANNELS, "execute mine")] == [
        "a",
        "mine",
        42,
    ]
    assert pool.stats().created == 1


@pytest.mark.parametrize(
    "setup",
    [
        "create temp table scratch (a int)",
        "begin; create temp table scratch (a int) -- and no commit",
        "begin; create temp table scratch (a int); commit;",
    ],
)
def test_setups_scratch_table_is_empty_for_each_loan(client, setup):
    pool = client.pool(setup=setup)
    for commit in (False, True, True):
        insert = "insert into scratch values (1)"
        assert client.loan(pool, insert, "select count(*) from scratch", commit=commit) == 1
    assert pool.stats().created == 1


def test_failing_setup_is_the_cause_and_leaves_no_session(client, postgres, eventually):
    pool = client.pool(setup="set role nobody_at_all", where={"application_name": "failing"})
    with pytest.raises(millpond.UnavailableError, match="nobody_at_all"):
        client.loan(pool, "select 1")
    assert client.close(pool).outstanding == 0
    sessions = "select count(*) from pg_stat_activity where application_name = 'failing'"
    eventually(lambda: postgres.execute(sessions).fetchone() == (0,))


@pytest.mark.parametrize(
    "make",
    [
        lambda name, _: f"SET /* ; */ SESSION \"{name.upper()}\" TO 'kept' -- ;",
        lambda name, _: f"select pg_catalog.set_config('{name}', lower('KEPT'), false)",
        lambda name, mark: (f"select set_config({mark}, 'kept', false)", name),
        lambda name, mark: (f"select set_config('{name}', {mark}, false)", "kept"),
    ],
)
def test_custom_setting_stays_however_connect_spelt_it(client, make):
    name = f"made.up{os.getpid()}"
    pool = client.pool(make(name, client.placeholder))
    assert [client.loan(pool, f"show {name}") for _ in range(2)] == ["kept", "kept"]


@pytest.mark.parametrize(
    "statement",
    [
        "select tenant.enter()",
        "select set_config('app.' || 'tenant', 'a', false)",
        "select set_config(name, 'a', false) from unnest(array['app.tenant']) as name",
        'select set_config(key, value, false) from json_each_text(\'{"app.tenant": "a"}\')',
        "do $$ begin set app.tenant = 'a'; end $$",
        "create temp table mine (a int)",
        "select pg_advisory_lock(1)::text",
        "insert into tenant.notes values ('a')",
    ],
)
def test_what_connect_does_beyond_settings_is_refused_by_name(client, postgres, statement):
    pool = client.pool(statement, commit=False, breaker_threshold=1)
    with pytest.raises(millpond.UnavailableError, match="move it to setup") as caught:
        client.loan(pool, "select 1")
    assert statement in str(caught.value)
    assert postgres.execute("select count(*) from tenant.notes").fetchone() == (0,)


def test_connect_may_read_and_need_not_commit(client):
    lookup = "select t.oid::regtype::text from pg_type t where t.oid = to_regtype('int4')"
    pool = client.pool(
        lookup, "select count(*) from tenant.notes", "set app.tenant = 'a'", commit=False
    )
    client.loan(pool, "select 1", commit=False)
    assert client.loan(pool, CUSTOM) == "a"


def test_setting_that_connect_rolled_back_is_not_brought_back(client):
    pool = client.pool("set app.tenant = 'undone'", "rollback")
    assert [client.loan(pool, CUSTOM) for _ in range(2)] == ["", ""]


def test_connects_unfinished_writes_are_refused_not_committed(client, postgres):
    insert = "insert into tenant.notes values ('a')"
    pool = client.pool(insert, commit=False, reset_session=False, breaker_threshold=1)
    with pytest.raises(millpond.UnavailableError, match="commit in connect"):
        client.loan(pool, "select 1")
    assert postgres.execute("select count(*) from tenant.notes").fetchone() == (0,)


def test_connects_transaction_defaults_stay(client, postgres):
    # transaction_timeout came with PostgreSQL 17.
    limit = "transaction_timeout" if postgres.info.server_version >= 170000 else "lock_timeout"
    modes = "set session characteristics as transaction isolation level serializable, read only"
    pool = client.pool(f"set {limit} = '9min'", modes)
    look = (
        f"select concat_ws(' ', current_setting('{limit}'),"
        " current_setting('transaction_isolation'), current_setting('transaction_read_only'))"
    )
    assert [client.loan(pool, look) for _ in range(3)] == ["9min serializable on"] * 3


def test_connecting_waits_on_no_lock_and_reads_no_function(client, postgres):
    postgres.execute("""
        create function tenant.secret() returns text language sql as
            $$ select current_setting('vault.key') || current_setting('data_directory') $$;
        create policy mine on tenant.notes using (body = current_setting('vault.key'));
        alter role reader set vault.key = 'hunter2'""")
    pool = client.pool("set app.tenant = 'a'", where={"user": "reader"}, acquire_timeout=10)
    with postgres.transaction():
        postgres.execute("lock table tenant.notes")
        assert [client.loan(pool, CUSTOM) for _ in range(2)] == ["a", "a"]
    secret = "".join(f"\\x{byte:02x}" for byte in b"hunter2")
    queries = postgres.execute(
        "select query from pg_stat_activity where usename = 'reader'"
    ).fetchall()
    assert [secret in query or "hunter2" in query for (query,) in queries] == [False]


def test_sequence_state_goes(client):
    pool = client.pool()
    client.loan(pool, "select nextval('tenant.counter')")
    with pytest.raises(Exception, match="not yet defined"):
        client.loan(pool, "select lastval()")


@pytest.mark.parametrize("reset_session", [True, False])
def test_unfinished_and_failed_transactions_are_rolled_back(client, reset_session):
    pool = client.pool(reset_session=reset_session)
    client.loan(pool, "insert into tenant.notes values ('a')", commit=False)
    with pytest.raises(Exception, match="division by zero"):
        client.loan(pool, "insert into tenant.notes values ('b')", "select 1/0")
    assert client.loan(pool, "select count(*) from tenant.notes") == 0
    assert pool.stats().created == 1


@pytest.mark.parametrize("is_in_setup", [True, False])
def test_reset_survives_a_borrowers_encoding_and_quoting(client, is_in_setup):
    set_up = "set app.tenant = 'é \\ 字'"
    pool = client.pool(setup=set_up) if is_in_setup else client.pool(set_up)
    client.loan(pool, "set standard_conforming_strings = off", "set client_encoding = 'latin1'")
    assert client.loan(pool, CUSTOM) == "é \\ 字"
    assert pool.stats().created == 1


def test_opting_out_leaves_the_session_alone_and_sets_up_once(client):
    pool = client.pool(reset_session=False, setup="set app.tenant = 'set up'")
    assert client.loan(pool, CUSTOM, commit=False) == "set up"
    client.loan(pool, "set app.tenant = 'left'")
    assert client.loan(pool, CUSTOM) == "left"


def test_server_that_rejects_the_reset_names_the_way_out(client, postgres):
    function = "execute on function pg_advisory_unlock_all()"
    postgres.execute(f"revoke {function} from public")
    client.cleanup.callback(postgres.execute, f"grant {function} to public")
    with pytest.raises(millpond.UnavailableError, match=r"rejected .* reset_session=False"):
        client.loan(client.pool(where={"user": "reader"}, breaker_threshold=1), "select 1")
    assert client.loan(client.pool(where={"user": "reader"}, reset_session=False), "select 1") == 1


def test_release_does_not_wait_for_the_reset_and_the_next_loan_does(client):
    pool = client.pool(hook_timeout=60)
    with client.borrow(pool) as connection:
        client.run(connection, "set app.tenant = 'left'")
        client.commit(connection)
        control("blackhole")
    assert [row.state for row in pool.snapshot()] == ["resetting"]
    control("pass")
    assert client.loan(pool, CUSTOM) == ""
    assert pool.stats().created == 1


def test_locks_do_not_wait_for_the_next_loan(client, postgres):
    client.loan(
        client.pool(), "select pg_advisory_lock(5)::text", "lock tenant.notes", commit=False
    )
    postgres.execute("set lock_timeout = '20s'; select pg_advisory_lock(5)")
    assert postgres.execute("select count(*) from tenant.notes").fetchone() == (0,)


def test_terminated_backend_is_not_lent(client, postgres):
    pool = client.pool(validate_after=None)
    pid = client.loan(pool, "select pg_backend_pid()")
    postgres.execute("select pg_terminate_backend(%s, 10000)", [pid])
    control("attempts")  # by its answer, the proxy has passed the goodbye on
    assert client.loan(pool, "select pg_backend_pid()") != pid


@pytest.mark.parametrize("client", ["psycopg", "asyncio", "psycopg2", "pg8000"], indirect=True)
def test_ping_leaves_no_transaction_open(client):
    pool = client.pool(validate_after=0)
    client.loan(pool, "select 1")
    assert client.loan(pool, "set transaction isolation level serializable", "select 1") == 1


def test_ordinary_user_needs_no_privilege(client):
    setup = "create temp table mine (a int)"
    pool = client.pool("set app.tenant = 'a'", where={"user": "reader"}, setup=setup)
    client.loan(pool, "set role writer", "create temp table theirs (a int)", "reset app.tenant")
    looks = (CUSTOM, TEMPS, "select current_user::text")
    assert [client.loan(pool, sql) for sql in looks] == ["a", "mine", "reader"]
    assert pool.stats().created == 1


@pytest.mark.parametrize(
    ("client", "queue"),
    [("psycopg2", "notifies"), ("pg8000", "notifications")],
    indirect=["client"],
)
def test_borrowers_notices_and_notifications_go(client, queue):
    pool = client.pool("listen mine")
    client.loan(
        pool, "listen theirs", "notify theirs", "notify mine", "drop table if exists secret"
    )
    with pool.borrow() as connection:
        assert not connection.notices
        assert ["mine" in repr(note) for note in getattr(connection, queue)] == [True]


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_setting_stays_when_connect_is_first_to_import_its_driver(postgres, driver):
    program = f"""
import millpond.dbapi
def connect():
    import {driver}
    connection = {driver}.connect("")
    connection.cursor().execute("set app.tenant = 'kept'")
    return connection
with millpond.dbapi.pool(connect) as pool:
    for _ in range(2):
        with pool.borrow() as connection, connection.cursor() as cursor:
            cursor.execute("show app.tenant")
            print(*cursor.fetchone())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "kept\nkept\n"


@pytest.mark.parametrize("connect", [psycopg.connect, partial(psycopg2.connect, "")])
def test_connection_that_was_made_beforehand_is_refused(postgres, connect):
    pool = millpond.dbapi.pool([connect()].pop, breaker_threshold=1)
    with pool, pytest.raises(millpond.UnavailableError, match="must make a new connection"):
        pool.acquire()
