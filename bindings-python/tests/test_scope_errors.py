"""What becomes of a resource whose block has failed."""

import asyncio
import gc
import sqlite3
from functools import partial

import pytest
from apis import eventually, until
from fakes import raiser

import millpond

in_memory = partial(sqlite3.connect, ":memory:", check_same_thread=False)


class UnknownConnection:
    def commit(self):
        pass

    rollback = cursor = commit


def fail(api, pool, error):
    with pytest.raises(type(error)) as caught:
        api.scope(pool, raiser(error))
    assert caught.value is error


@pytest.mark.parametrize(
    ("options", "error", "reason"),
    [
        ({}, ValueError(), "dirty"),
        ({}, TimeoutError(), "dirty"),
        ({}, BaseException(), "interrupted"),
        ({"keep_on": LookupError}, KeyError(), None),
        ({"keep_on": (ValueError, OSError)}, TimeoutError(), None),
        ({"keep_on": [ValueError]}, KeyError(), "dirty"),
        ({"keep_on": lambda error, resource: resource.number in error.args}, KeyError(1), None),
        ({"keep_on": lambda error, resource: resource.number in error.args}, KeyError(2), "dirty"),
        ({"keep_on": lambda *_: True}, BaseException(), "interrupted"),
    ],
)
def test_any_error_discards_unless_keep_on_accepts_it(api, factory, options, error, reason):
    resets = []
    pool = api.Pool(**factory.hooks, **options, reset=resets.append, max_size=1)
    fail(api, pool, error)
    assert len(resets) == (reason is None)
    assert api.scope(pool).number == (2 if reason else 1)
    eventually(lambda: [it.reason for it in factory.told("destroy")] == [reason] * bool(reason))


def test_keep_on_needs_no_reset_and_comes_after_revoke(api):
    calls = []
    hooks = {"lend": id, "revoke": lambda _: calls.append("revoke")}
    pool = api.Pool(object, None, **hooks, keep_on=lambda *_: [calls.append("keep_on")])
    fail(api, pool, KeyError())
    assert (calls, pool.stats().idle) == (["revoke", "keep_on"], 1)


@pytest.mark.parametrize("keep_on", [raiser(OSError()), lambda *_: asyncio.sleep(0, True)])
def test_a_keep_on_that_fails_discards_and_is_logged(api, factory, keep_on, caplog):
    pool = api.Pool(**factory.hooks, keep_on=keep_on)
    fail(api, pool, KeyError())
    assert (api.scope(pool).number, "keep_on failed" in caplog.text) == (2, True)


@pytest.mark.parametrize("keep_on", ["KeyError", int, (KeyError, 1), asyncio.CancelledError])
def test_a_bad_keep_on_is_refused(api, keep_on):
    with pytest.raises(millpond.ConfigError, match="keep_on"):
        api.Pool(object, None, keep_on=keep_on)


def test_a_database_in_memory_survives_an_error(api):
    def write_half(connection):
        connection.execute("insert into t values (1)")
        raise KeyError

    pool = api.Pool(in_memory, sqlite3.Connection.close)
    api.scope(pool, lambda it: it.execute("create table t (x)"))
    for body in (write_half, lambda it: it.execute("nonsense")):
        with pytest.raises((KeyError, sqlite3.Error)):
            api.scope(pool, body)
    assert api.scope(pool, lambda it: it.execute("select * from t").fetchall()) == []
    api.call(pool.close)


@pytest.mark.parametrize(
    ("connect", "options"),
    [(UnknownConnection, {}), (in_memory, {"reset": None}), (in_memory, {"keep_on": None})],
)
def test_a_connection_goes_unless_it_is_shown_in_step_and_reset(api, connect, options):
    pool = api.Pool(connect, lambda it: getattr(it, "close", bool)(), **options)
    fail(api, pool, KeyError())
    assert pool.stats().idle == 0
    api.call(pool.close)


@pytest.mark.parametrize(("create", "idle"), [(UnknownConnection, 1), (object, 0)])
def test_leaving_a_generator_is_no_error_for_a_connection(create, idle):
    def rows():
        with pool.borrow():
            yield

    with millpond.Pool(create, None) as pool:
        next(rows())
        assert (pool.stats().idle, pool.stats().in_use) == (idle, 0)


def test_a_collected_coroutine_does_not_await_its_reset():
    class Pause:
        def __await__(self):
            yield

    async def hold(pool):
        async with pool.borrow():
            await Pause()

    async def main():
        hooks = {"reset": lambda _: asyncio.sleep(0.01), "keep_on": GeneratorExit}
        async with millpond.AsyncPool(object, None, **hooks) as pool:
            await pool.open()
            hold(pool).send(None)
            gc.collect()
            await until(lambda: pool.stats().idle == 1)
            assert (pool.stats().acquired, pool.stats().created) == (1, 1)

    asyncio.run(main())
