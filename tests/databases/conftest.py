"""The servers. PostgreSQL comes from `tests/servers/run.py`, which `make test-databases` uses."""

import os
import signal
import threading
import time

import psycopg
import pytest
from clients import CLIENTS
from daemons import PgBouncer, mysql_server
from faults import control, in_background

SCHEMA = """
drop schema if exists tenant cascade;
create schema tenant;
create table tenant.notes (body text);
create sequence tenant.counter;
create function tenant.enter() returns text language sql
    as $$ select set_config('stored.tenant', 'acme', false) $$;
do $$ begin
    create role reader login; create role writer; grant writer to reader;
exception when duplicate_object then end $$;
"""


@pytest.fixture
def postgres():
    """A connection of the test's own, past the proxy. Afterwards, all faults are lifted."""
    if "MILLPOND_CONTROL_PORT" not in os.environ:
        pytest.fail("these tests need their servers; run: make test-databases")
    with psycopg.connect(port=os.environ["MILLPOND_DIRECT_PORT"], autocommit=True) as admin:
        yield admin
    control("start", "drop", "pass")


@pytest.fixture(params=CLIENTS)
def client(request, postgres):
    """Each driver in turn, on a fresh schema `tenant`. Its pools close afterwards."""
    postgres.execute(SCHEMA)
    client = CLIENTS[request.param]()
    with client.cleanup:
        yield client


@pytest.fixture
def bouncer(request, postgres):
    """PgBouncer with one server connection for each database; in transaction mode unless asked."""
    mode = getattr(request, "param", "transaction")
    with PgBouncer(int(os.environ["MILLPOND_DIRECT_PORT"]), 1, mode) as server:
        yield server


@pytest.fixture(scope="session")
def mysql():
    with mysql_server() as server:
        yield server


@pytest.fixture
def eventually():
    def wait_for(condition):
        deadline = time.monotonic() + 20
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.01)

    return wait_for


@pytest.fixture
def alarm(eventually):
    """Raises an ordinary exception from a signal handler, as a job's time limit does."""

    class Alarm:
        class Rang(Exception):
            pass

        def ring(self, *_):
            raise self.Rang

        def when(self, condition):
            main = threading.get_ident()
            in_background(
                lambda: eventually(condition) or signal.pthread_kill(main, signal.SIGUSR1)
            )

    previous = signal.signal(signal.SIGUSR1, Alarm().ring)
    yield Alarm()
    signal.signal(signal.SIGUSR1, previous)


@pytest.fixture
def demote(postgres, eventually):
    """Turns the server read-only."""

    def turn(setting):
        postgres.execute(f"alter system set default_transaction_read_only = {setting}")
        postgres.execute("select pg_reload_conf()")
        show = "show default_transaction_read_only"
        eventually(lambda: postgres.execute(show).fetchone() == (setting,))

    yield lambda: turn("on")
    turn("off")


@pytest.fixture
def running(postgres):
    """Counts the backends that are in the middle of a query with this in its text."""
    sql = "select count(*) from pg_stat_activity where state = 'active' and strpos(query, %s) > 0"
    # One that has only parsed its statement shows as active too.
    sql += " and wait_event is distinct from 'ClientRead'"
    return lambda part: postgres.execute(sql, [part]).fetchone()[0]
