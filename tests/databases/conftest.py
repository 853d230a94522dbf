"""The servers. PostgreSQL comes from `tests/servers/run.py`, which `make test-databases` uses."""

import os
import time

import psycopg
import pytest
from daemons import MariaDB, PgBouncer
from faults import control


@pytest.fixture
def postgres():
    """A connection of the test's own, past the proxy. Afterwards, all faults are lifted."""
    if "MILLPOND_CONTROL_PORT" not in os.environ:
        pytest.fail("these tests need their servers; run: make test-databases")
    with psycopg.connect(port=os.environ["MILLPOND_DIRECT_PORT"], autocommit=True) as admin:
        yield admin
    control("start", "drop", "pass")


@pytest.fixture
def bouncer(postgres):
    """PgBouncer in transaction mode, with one server connection that all its clients share."""
    with PgBouncer(int(os.environ["MILLPOND_DIRECT_PORT"]), pool_size=1) as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    with MariaDB() as server:
        yield server


@pytest.fixture
def eventually():
    def wait_for(condition):
        deadline = time.monotonic() + 20
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.01)

    return wait_for
