"""A forked child neither holds its parent's connections open nor speaks on them."""

import os
import sqlite3
from functools import partial
from pathlib import Path

import pytest
from sqlalchemy import create_engine, text

import millpond.dbapi
from millpond.sqlalchemy import MillpondPool


def holds_in_child(condition):
    if (pid := os.fork()) == 0:
        try:
            os._exit(not condition())
        finally:
            os._exit(2)
    return os.waitpid(pid, 0)[1] == 0


def sockets():
    return {it.name for it in Path("/dev/fd").iterdir() if it.is_socket()}


def test_child_has_no_copy_of_a_connection(client):
    pool, before = client.pool(), sockets()
    with client.borrow(pool) as connection:
        client.run(connection, "insert into tenant.notes values ('parent')")
        assert len(sockets() - before) == 1
        assert holds_in_child(lambda: sockets() <= before)
        client.commit(connection)
    assert (client.loan(pool, "select * from tenant.notes"), pool.stats().created) == ("parent", 1)


@pytest.mark.usefixtures("postgres")
def test_child_has_no_copy_of_an_engines_connection():
    engine, before = create_engine("postgresql+psycopg://", poolclass=MillpondPool), sockets()
    with engine.connect() as connection:
        assert sockets() - before and holds_in_child(lambda: sockets() <= before)
        assert connection.scalar(text("select 1")) == 1
    engine.dispose()


def test_child_cannot_roll_back_through_an_inherited_handle(tmp_path):
    def is_refused():
        with pytest.raises(millpond.StaleLeaseError):
            connection.rollback()
        return True

    connect = partial(sqlite3.connect, tmp_path / "db", check_same_thread=False)
    with millpond.dbapi.pool(connect) as pool, pool.borrow() as connection:
        connection.execute("create table notes (body)")
        connection.execute("insert into notes values ('parent')")
        assert holds_in_child(is_refused)
        connection.commit()
        assert connection.execute("select * from notes").fetchall() == [("parent",)]
