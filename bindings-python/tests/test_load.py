"""What the pool does with crowds and with time, through the real drivers."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from apis import PATIENCE, eventually

import millpond


def pause(api, seconds, then):
    ends_at = time.monotonic() + seconds
    return api.after(lambda: time.monotonic() >= ends_at, then)


def test_the_cap_holds_through_timeouts_and_discards(api):
    live, peaks = [], []

    def create():
        live.append(None)
        peaks.append(len(live))
        return pause(api, 0.05, object)

    pool = api.Pool(create, lambda _: pause(api, 0.05, live.pop), max_size=5)

    def attempt(_):
        try:
            api.call(api.call(pool.acquire, timeout=0.01).discard)
        except millpond.AcquireTimeoutError:
            time.sleep(0.01)

    with ThreadPoolExecutor(10) as callers:
        list(callers.map(attempt, range(100)))
    assert api.call(pool.close).outstanding == 0
    assert (max(peaks) <= 5, live) == (True, [])


def test_it_makes_no_more_than_its_callers_can_use(api, factory):
    pool = api.Pool(lambda: pause(api, 0.05, factory.create), None, max_size=100)

    def work(_):
        for _ in range(20):
            lease = api.call(pool.acquire)
            time.sleep(0.001)
            api.call(lease.release)

    with ThreadPoolExecutor(8) as callers:
        list(callers.map(work, range(8)))
    api.call(pool.close)
    assert len(factory.made) <= 8


def test_a_trickle_from_many_threads_lets_it_shrink(api, factory):
    pool = api.Pool(**factory.hooks, idle_timeout=0.3)
    threads = [ThreadPoolExecutor(1) for _ in range(10)]
    leases = [thread.submit(api.call, pool.acquire).result() for thread in threads]
    for thread, lease in zip(threads, leases, strict=True):
        thread.submit(api.call, lease.release).result()

    def has_shrunk():
        threads.append(threads.pop(0))
        threads[0].submit(api.scope, pool).result()
        time.sleep(0.025)
        return pool.stats().size <= 2

    eventually(has_shrunk)
    for thread in threads:
        thread.shutdown()


def test_a_slow_listener_does_not_stop_the_clock(factory):
    stalled, resume = threading.Event(), threading.Event()

    def stall(event):
        if event.kind == "leak":
            stalled.set()
            resume.wait(PATIENCE * 2)

    hooks = {**factory.hooks, "on_event": stall}
    with millpond.Pool(**hooks, idle_timeout=0.05, warn_leak_after=0.01) as pool:
        with pool.borrow():
            assert stalled.wait(PATIENCE)
        eventually(lambda: factory.destroyed == [1])
        resume.set()


def test_a_frozen_timer_lends_nothing_stale(factory):
    async def main():
        async with millpond.AsyncPool(**factory.hooks, idle_timeout=0.05) as pool:
            await (await pool.acquire()).release()
            time.sleep(0.1)
            async with pool.borrow() as resource:
                assert resource.number == 2

    asyncio.run(main())


def test_threads_never_share_a_resource():
    def work(_):
        for _ in range(2000):
            with pool.borrow() as lock:
                assert lock.acquire(blocking=False)
                time.sleep(0)
                lock.release()

    with millpond.Pool(threading.Lock, None, max_size=3) as pool, ThreadPoolExecutor(8) as callers:
        list(callers.map(work, range(8)))
        assert (pool.stats().acquired, pool.stats().in_use) == (16_000, 0)


def test_dropping_many_leases_takes_few_threads():
    counts, before = [], threading.active_count()

    def count(event):
        if event.kind == "leak":
            counts.append(threading.active_count())

    with millpond.Pool(object, None, max_size=3000, on_event=count) as pool:
        assert len([pool.acquire() for _ in range(3000)]) == 3000
        eventually(lambda: len(counts) == 3000)
    assert max(counts) - before < 200


def test_closing_a_big_pool_takes_few_threads():
    counts, before = [], threading.active_count()
    with millpond.Pool(
        object, lambda _: counts.append(threading.active_count()), max_size=3000
    ) as pool:
        for lease in [pool.acquire() for _ in range(3000)]:
            lease.release()
    assert len(counts) == 3000
    assert max(counts) - before < 200
