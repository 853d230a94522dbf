import asyncio
import logging
import pickle
from contextlib import contextmanager

import pytest
from apis import eventually, in_thread
from fakes import here, raiser

import millpond


def test_a_timeout_says_that_the_thread_itself_holds_the_resource():
    with millpond.Pool(object, None, max_size=1, name="db") as pool:
        lease, site = pool.acquire(), here()
        with pytest.raises(millpond.AcquireTimeoutError) as own:
            pool.acquire(timeout=0.05)
        others = in_thread(pool.acquire, timeout=0).exception()
        lease.release()
    assert all(part in str(own.value) for part in ('"db"', "1 of 1 in use", site, "caller itself"))
    assert site in str(others) and "caller itself" not in str(others)


def test_a_timeout_says_that_the_task_itself_holds_the_resource():
    async def main():
        async with millpond.AsyncPool(object, None, max_size=1) as pool:
            scope, site = pool.borrow(), here()
            async with scope:
                with pytest.raises(millpond.AcquireTimeoutError) as own:
                    await pool.acquire(timeout=0.05)
                with pytest.raises(millpond.AcquireTimeoutError) as others:
                    await asyncio.create_task(pool.acquire(timeout=0))
        assert site in str(own.value) and "caller itself" in str(own.value)
        assert "caller itself" not in str(others.value)

    asyncio.run(main())


def test_each_loan_has_its_own_site():
    @contextmanager
    def wrapped():
        with pool.borrow():
            yield

    with millpond.Pool(object, None) as pool:
        for index in range(600):
            scope = {"pool": pool}
            exec(compile("\n" * index + "lease = pool.acquire()", f"made{index}.py", "exec"), scope)
            assert pool.snapshot()[0].holder.site == f"made{index}.py:{index + 1}"
            scope["lease"].release()
        with wrapped():
            assert pool.snapshot()[0].holder.site.startswith(__file__)


def test_stats_and_snapshots_name_their_fields_rightly(api, factory):
    pool = api.Pool(**factory.hooks, max_size=7, max_idle=6)
    leases = [api.call(pool.acquire) for _ in range(6)]
    for lease in leases[:2]:
        api.call(lease.release)
    api.call(leases[2].discard)
    eventually(lambda: pool.stats().destroyed == 1)
    for _ in range(3):
        api.scope(pool)
    api.call(pool.resize, min_size=4)
    stats = pool.stats()
    assert stats.wait_time > 0 and stats.create_time > 0
    assert stats._replace(wait_time=0, create_time=0) == millpond.Stats(
        size=5,
        idle=2,
        in_use=3,
        min_size=4,
        max_size=7,
        max_idle=6,
        acquired=9,
        waited=6,
        created=6,
        destroyed=1,
    )
    rows = pool.snapshot()
    assert [(row.id, row.state, row.uses, bool(row.holder)) for row in rows[:3]] == [
        (1, "idle", 1, False),
        (2, "idle", 4, False),
        (4, "in_use", 1, True),
    ]
    report = api.call(pool.close, timeout=0.05)
    assert [row.id for row in report.resources if row.state == "in_use"] == [4, 5, 6]
    assert pickle.loads(pickle.dumps((stats, report))) == (stats, report)
    for lease in leases:
        api.call(lease.release)


def test_events_carry_their_details(api, factory):
    error = OSError("no\nway")
    pool = api.Pool(**factory.hooks, name="db", reset=raiser(error), warn_leak_after=0.01)
    lease, site = api.call(lambda: (pool.acquire(), here())[0]), here()
    eventually(lambda: factory.told("leak"))
    api.call(lease.release)
    api.call(pool.close)
    (create,), (leak,), (failure,), (destroy,) = map(
        factory.told, ["create", "leak", "hook_failure", "destroy"]
    )
    assert (create.pool, create.duration > 0, str(create)) == ("db", True, create.message)
    assert (leak.holder.site, leak.holder.held_for > 0) == (site, True)
    assert (failure.hook, failure.error) == ("reset", error)
    assert failure.message.endswith("OSError: no\\nway")
    assert destroy.reason == "reset_failed"


def test_without_a_listener_failures_are_logged_as_plain_text(api, caplog):
    pool = api.Pool(object, None, name="100%s\n", reset=raiser(OSError("%d")))
    api.scope(pool)
    api.call(pool.close)
    assert caplog.record_tuples == [
        ("millpond", logging.WARNING, 'pool "100%s\\n": reset failed: OSError: %d')
    ]


def test_an_exception_that_cannot_be_printed_is_still_the_cause(api, factory):
    class Unprintable(Exception):
        __str__ = raiser(LookupError())

    pool = api.Pool(**{**factory.hooks, "create": raiser(Unprintable())}, breaker_threshold=1)
    with pytest.raises(millpond.UnavailableError, match="Unprintable"):
        api.call(pool.open)
