import asyncio
import gc
import time
import weakref
from types import SimpleNamespace

import pytest
from apis import PATIENCE, eventually, in_thread
from fakes import raiser

import millpond


class Recorder(millpond.Observer):
    def __init__(self):
        self.waits, self.holds, self.kinds = [], [], []

    def on_acquire(self, waited):
        self.waits.append(waited)

    def on_release(self, held):
        self.holds.append(held)

    def on_event(self, event):
        self.kinds.append(event.kind)


def test_each_loan_is_timed_once_however_it_ends(api, factory):
    pool, seen = api.Pool(**factory.hooks), Recorder()
    pool.observe(seen)
    api.scope(pool, lambda _: time.sleep(0.02))
    lease = api.call(pool.try_acquire)
    api.call(lease.release)
    api.call(lease.release)
    api.call(api.call(pool.acquire).discard)
    with pytest.raises(KeyError):
        api.scope(pool, raiser(KeyError()))
    assert (len(seen.waits), len(seen.holds)) == (4, 4)
    assert 0.02 <= seen.holds[0] < PATIENCE
    api.call(pool.close)
    assert sorted(seen.kinds) == sorted(event.kind for event in factory.events) != []


def test_a_wait_covers_the_queue_and_a_broken_resource(api, factory):
    broken, seen = set(), Recorder()
    pool = api.Pool(**factory.hooks, max_size=1, is_broken=lambda it: it.number in broken)
    held = api.call(pool.acquire)
    pool.observe(seen)
    waiter = api.start(pool.acquire)
    eventually(lambda: pool.stats().waiting == 1)
    time.sleep(0.02)
    broken.add(1)
    api.call(held.release)
    api.call(waiter.result(PATIENCE).release)
    (waited,), (_held,) = seen.waits, seen.holds
    assert 0.02 <= waited < PATIENCE


def test_stopping_one_observer_leaves_the_others(api):
    pool, waits, other = api.Pool(object, None), [], Recorder()
    stop = pool.observe(SimpleNamespace(on_acquire=waits.append))
    pool.observe(other)
    api.scope(pool)
    stop()
    stop()
    api.scope(pool)
    assert (len(waits), len(other.waits)) == (1, 2)


def test_a_failing_observer_disturbs_nobody(api, caplog):
    pool, other = api.Pool(object, None), Recorder()
    pool.observe(SimpleNamespace(on_acquire=raiser(OSError()), on_release=raiser(OSError())))
    pool.observe(other)
    api.scope(pool)
    assert (len(other.waits), len(other.holds), pool.stats().idle) == (1, 1, 1)
    assert caplog.text.count("an observer or on_event failed") == 2


@pytest.mark.parametrize("method", ["on_acquire", "on_release"])
def test_ctrl_c_in_an_observer_reaches_the_borrower_and_loses_nothing(factory, method):
    with millpond.Pool(**factory.hooks) as pool:
        pool.observe(SimpleNamespace(**{method: raiser(KeyboardInterrupt())}))
        with pytest.raises(KeyboardInterrupt):
            pool.acquire().release()
    factory.assert_whole()


def test_an_observer_that_closes_its_pool_does_not_wait_for_itself():
    pool, reports = millpond.Pool(object, None), []
    pool.observe(SimpleNamespace(on_acquire=lambda _: reports.append(pool.close(timeout=None))))
    in_thread(lambda: pool.acquire().release()).result(PATIENCE)
    assert reports[0].outstanding == 1


def test_an_observer_of_the_singleton_stays_when_that_gets_another_pool(api):
    singleton, seen = api.singleton, Recorder()
    singleton.configure(object, None)
    stop = singleton.observe(seen)
    singleton.replace(object, None)
    api.scope(singleton)
    api.call(singleton.close)
    singleton.configure(object, None)
    api.scope(singleton)
    stop()
    api.scope(singleton)
    assert (len(seen.waits), len(seen.holds)) == (2, 2)


def test_an_observer_stays_when_an_async_pool_moves_to_the_next_loop():
    async def main():
        async with pool.borrow():
            pass

    async def on_event(event):
        await asyncio.sleep(0)
        kinds.append(event.kind)

    pool, holds, kinds = millpond.AsyncPool(object, None), [], []
    pool.observe(SimpleNamespace(on_release=holds.append, on_event=on_event))
    for _ in range(2):
        asyncio.run(main())
    assert (len(holds), kinds) == (2, ["create", "destroy"] * 2)


def test_an_observer_that_refers_to_its_pool_does_not_keep_it(api):
    pool, seen = api.Pool(object, None), Recorder()
    seen.pool = pool
    pool.observe(seen)
    api.scope(pool)
    gone = weakref.ref(pool)
    del pool, seen
    eventually(lambda: gc.collect() >= 0 and gone() is None)


@pytest.mark.parametrize(
    ("observer", "says"),
    [
        (print, "needs one of the methods"),
        (SimpleNamespace(on_acquire=3), "needs one of the methods"),
        (SimpleNamespace(on_release=asyncio.sleep), "on_release cannot be async"),
    ],
)
def test_what_cannot_observe_is_refused(api, observer, says):
    with pytest.raises(millpond.ConfigError, match=says):
        api.Pool(object, None).observe(observer)
