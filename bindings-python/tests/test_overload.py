"""At twice capacity, arrival order answers almost nobody in time, however callers give up."""

import asyncio
import signal
import time
from contextlib import suppress

from apis import in_thread
from fakes import raiser

import millpond

WORK, LIMIT = 0.05, 0.5
"""The seconds that a request needs of the one resource, and that it has in all."""

ARRIVALS = [index * WORK / 2 for index in range(200)]


def assert_useful(pool, timely, share=0.4):
    # Arrival order serves the first second, before the queue is long, and none of the rest.
    later = timely[len(timely) // 2 :]
    capacity = len(later) / 2
    assert sum(later) >= share * capacity
    assert pool.stats().served_out_of_turn > 0


def crowd_of_threads(pool):
    def request():
        asked = time.monotonic()
        with suppress(millpond.AcquireTimeoutError), pool.borrow(timeout=LIMIT):
            time.sleep(WORK)
        return time.monotonic() - asked < LIMIT

    began, requests = time.monotonic(), []
    for at in ARRIVALS:
        time.sleep(max(0, began + at - time.monotonic()))
        requests.append(in_thread(request))
    return [it.result() for it in requests]


def test_threads_that_time_out():
    with millpond.Pool(object, None, max_size=1, on_event=id) as pool:
        assert_useful(pool, crowd_of_threads(pool))


def test_tasks_that_are_cancelled():
    async def work(pool):
        async with pool.borrow():
            await asyncio.sleep(WORK)

    async def request(pool, at):
        await asyncio.sleep(at)
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(work(pool), LIMIT)
            return True
        return False

    async def main():
        async with millpond.AsyncPool(object, None, max_size=1, on_event=id) as pool:
            assert_useful(pool, await asyncio.gather(*[request(pool, at) for at in ARRIVALS]))

    asyncio.run(main())


def test_waits_that_a_signal_handler_ends():
    """Only the main thread runs handlers, so it gives up by signal amid threads that time out."""

    class TimeLimit(Exception):
        pass

    def limited_request():
        try:
            signal.setitimer(signal.ITIMER_REAL, LIMIT)
            with pool.borrow(timeout=None):
                time.sleep(WORK)
            signal.setitimer(signal.ITIMER_REAL, 0)
        except TimeLimit:
            ended.append(None)

    ended, previous = [], signal.signal(signal.SIGALRM, raiser(TimeLimit))
    try:
        with millpond.Pool(object, None, max_size=1, on_event=id) as pool:
            crowd = in_thread(crowd_of_threads, pool)
            while not crowd.done():
                limited_request()
            assert_useful(pool, crowd.result(), share=0.25)
            assert ended and pool.close().outstanding == 0
    finally:
        signal.signal(signal.SIGALRM, previous)
