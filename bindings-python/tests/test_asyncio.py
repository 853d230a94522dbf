import asyncio
import contextvars
import random
import threading
from contextlib import closing

import pytest
from apis import PATIENCE, Tasks, eventually, in_thread, until
from fakes import run_program

import millpond
from millpond import AsyncPool


@pytest.mark.parametrize("cancels_first", [False, True])
def test_a_cancelled_waiter_passes_its_resource_on(factory, cancels_first):
    async def main():
        async with AsyncPool(**factory.hooks, max_size=1) as pool:
            held = await pool.acquire()
            second, third = (asyncio.create_task(pool.acquire()) for _ in range(2))
            await until(lambda: pool.stats().waiting == 2)
            steps = [held.release, lambda: second.cancel("why")]
            for step in reversed(steps) if cancels_first else steps:
                step()
            await (await third).release()
            assert second.cancelled()
        assert (factory.made, factory.told("leak")) == ([1], [])

    asyncio.run(main())


def test_each_of_a_crowd_is_either_served_or_cancelled(factory):
    chance, holders, served = random.Random(38), set(), []

    async def yield_a_little(_=None):
        for _ in range(chance.randrange(3)):
            await asyncio.sleep(0)

    async def use(resource):
        assert resource not in holders
        holders.add(resource)
        served.append(resource.number)
        try:
            await yield_a_little()
        finally:
            holders.remove(resource)

    async def scoped(pool):
        async with pool.borrow() as resource:
            await use(resource)

    async def manual(pool):
        lease = await pool.acquire()
        try:
            await use(lease.resource)
        finally:
            await lease.release()

    async def impatient(pool):
        await asyncio.wait_for(scoped(pool), chance.random() / 1000)

    async def cancel(task):
        for _ in range(chance.randint(1, 2)):
            for _ in range(chance.randrange(12)):
                await asyncio.sleep(0)
            task.cancel()

    async def main():
        async with AsyncPool(**factory.hooks, max_size=5, reset=yield_a_little) as pool:
            for _ in range(500):
                callers = chance.choices([scoped, manual, impatient], k=20)
                tasks = [asyncio.create_task(caller(pool)) for caller in callers]
                cancellers = map(cancel, chance.sample(tasks, 10))
                for result in await asyncio.gather(*tasks, *cancellers, return_exceptions=True):
                    assert isinstance(result, None | asyncio.CancelledError | asyncio.TimeoutError)
            await until(lambda: pool.stats().in_use == 0)
            assert (pool.stats().waiting, pool.stats().leaks) == (0, 0)

    asyncio.run(main())
    assert 1000 < len(served) < 10_000
    factory.assert_whole()


def test_acquire_works_wherever_a_coroutine_does(factory):
    async def main():
        async with AsyncPool(**factory.hooks) as pool:
            leases = [
                await asyncio.wait_for(pool.acquire(), PATIENCE),
                await asyncio.shield(pool.acquire()),
                *await asyncio.gather(pool.acquire(), pool.acquire()),
            ]
            await asyncio.gather(*[lease.release() for lease in leases])
            async with pool.acquire() as first, await pool.acquire() as second:
                assert first.number != second.number
            once = pool.acquire()
            await (await once).release()
            with pytest.raises(RuntimeError, match="reuse"):
                await once
            assert pool.stats().idle == 4

    asyncio.run(main())


def test_each_waiter_wakes_in_its_own_context(factory):
    request = contextvars.ContextVar("request")

    async def handle(pool, name):
        request.set(name)
        async with pool.borrow():
            await asyncio.sleep(0)
            return request.get()

    async def main():
        async with AsyncPool(**factory.hooks, max_size=3) as pool:
            return await asyncio.gather(*[handle(pool, name) for name in range(20)])

    assert asyncio.run(main(), debug=True) == list(range(20))


def test_a_task_that_exits_does_not_strand_those_woken_with_it(factory):
    async def leave():
        async with pool.borrow():
            raise SystemExit

    async def start():
        held = [await pool.acquire() for _ in range(2)]
        tasks.extend(map(asyncio.create_task, [leave(), pool.acquire()]))
        await until(lambda: pool.stats().waiting == 2)
        for lease in held:
            await lease.release()

    async def finish():
        assert isinstance(tasks[1].exception(), SystemExit)
        await (await asyncio.wait_for(tasks[2], PATIENCE)).release()
        await pool.close()

    pool, tasks = AsyncPool(**factory.hooks, max_size=2), []
    with closing(asyncio.new_event_loop()) as loop:
        tasks.append(loop.create_task(start()))
        with pytest.raises(SystemExit):
            loop.run_forever()
        loop.run_until_complete(finish())


def test_a_cancellation_keeps_its_message():
    async def wait(pool):
        with pytest.raises(asyncio.CancelledError, match="why"):
            await pool.acquire()

    async def main():
        async with AsyncPool(object, None, max_size=1) as pool, pool.borrow():
            task = asyncio.create_task(wait(pool))
            await until(lambda: pool.stats().waiting == 1)
            task.cancel("why")
            await task
            assert pool.stats().waiting == 0

    asyncio.run(main())


def test_the_singleton_starts_afresh_on_each_loop():
    made, destroyed = [], []

    def create():
        made.append(asyncio.get_running_loop())
        return made[-1]

    async def destroy(loop):
        destroyed.append(loop is asyncio.get_running_loop())

    async def main():
        async with millpond.aio.borrow() as loop:
            assert loop is asyncio.get_running_loop()
        return millpond.aio.stats().max_size

    millpond.aio.configure(create, destroy)
    assert asyncio.run(main()) == 10
    millpond.aio.resize(3)
    assert asyncio.run(main()) == 3
    assert asyncio.run(millpond.aio.close()).outstanding == 0
    assert (len(made), destroyed) == (2, [True, True])
    with pytest.raises(millpond.PoolClosedError):
        asyncio.run(main())


def test_what_an_abandoned_loop_left_is_destroyed_on_the_next(factory):
    pool = AsyncPool(**factory.hooks)

    async def first():
        kept, returned = await pool.acquire(), await pool.acquire()
        await returned.release()
        return kept

    async def second(kept):
        async with pool.borrow() as resource:
            assert resource.number == 3
        await kept.release()
        await until(lambda: len(factory.destroyed) == 2)
        await pool.close()

    with closing(asyncio.new_event_loop()) as loop:
        kept = loop.run_until_complete(first())
    asyncio.run(second(kept))
    factory.assert_whole()


def test_a_lease_that_outlives_its_loop_is_destroyed_on_release(factory):
    lease = asyncio.run((pool := AsyncPool(**factory.hooks)).acquire())
    asyncio.run(lease.release())
    assert (factory.destroyed, pool.closed) == ([1], False)


def test_a_pool_dropped_as_its_loop_ends_still_destroys(factory):
    async def destroy(resource):
        await asyncio.sleep(0)
        factory.destroy(resource)

    async def main():
        await AsyncPool(factory.create, destroy, min_size=3).open()

    asyncio.run(main())
    assert sorted(factory.destroyed) == [1, 2, 3]


def test_the_end_of_a_loop_does_not_cut_a_destroy_short(factory):
    async def destroy(resource):
        begun.append(resource)
        await asyncio.sleep(0.01)
        factory.destroy(resource)

    async def main():
        await (await pool.acquire()).discard()
        while not begun:
            await asyncio.sleep(0)

    pool, begun = AsyncPool(factory.create, destroy), []
    asyncio.run(main())
    assert factory.destroyed == [1]


def test_a_loop_may_be_run_one_call_at_a_time(factory):
    pool = AsyncPool(**factory.hooks, reset=lambda _: asyncio.sleep(0))
    with closing(asyncio.new_event_loop()) as loop:
        for _ in range(2):
            loop.run_until_complete(loop.run_until_complete(pool.acquire()).release())
        loop.run_until_complete(pool.close())
    assert factory.made == factory.destroyed == [1]


def test_one_borrow_serves_one_block_at_a_time():
    async def enter(scope):
        async with scope:
            pass

    async def main():
        async with AsyncPool(object, None, max_size=1) as pool:
            scope = pool.borrow()
            async with pool.borrow():
                first = asyncio.create_task(enter(scope))
                await until(lambda: pool.stats().waiting == 1)
                with pytest.raises(millpond.ConfigError, match="already in use"):
                    await enter(scope)
            await first
            await enter(scope)
            assert pool.stats().acquired == 3

    asyncio.run(main())


def test_a_second_live_loop_is_refused(factory):
    home, pool = Tasks(), AsyncPool(**factory.hooks)
    home.scope(pool)
    for call in (pool.acquire, pool.open, pool.close):
        with pytest.raises(millpond.ConfigError, match="another event loop"):
            asyncio.run(call())
    with pytest.raises(millpond.ConfigError, match="no event loop"):
        pool.try_acquire()
    assert home.scope(pool).number == 1
    home.stop()


def test_other_threads_may_release_and_resize(factory):
    home, threads = Tasks(), []
    pool = AsyncPool(
        **factory.hooks, max_size=1, reset=lambda _: threads.append(threading.current_thread())
    )
    held, waiters = home.call(pool.acquire), [home.start(pool.acquire) for _ in range(2)]
    eventually(lambda: pool.stats().waiting == 2)
    asyncio.run_coroutine_threadsafe(held.release(), home.loop).result(PATIENCE)
    pool.resize(2)
    for lease in [waiter.result(PATIENCE) for waiter in waiters]:
        asyncio.run(lease.release())
    assert threads == [home.call(threading.current_thread)] * 3
    home.stop()


@pytest.mark.parametrize("error", [None, KeyError()])
@pytest.mark.parametrize("form", ["lease", "borrow"])
def test_a_block_left_on_another_loop_is_reset_at_home(factory, form, error):
    async def reset(_):
        await asyncio.sleep(0.01)
        loops.append(asyncio.get_running_loop())

    async def leave():
        await scope.__aexit__(error and type(error), error, None)

    home, loops = Tasks(), []
    pool = AsyncPool(**factory.hooks, reset=reset, keep_on=KeyError)
    scope = home.call(pool.acquire) if form == "lease" else pool.borrow()
    home.call(scope.__aenter__)
    asyncio.run(leave())
    assert loops == [home.loop]
    assert home.scope(pool).number == 1
    home.stop()


def test_a_release_does_not_wait_for_a_loop_that_is_not_running(factory):
    pool = AsyncPool(**factory.hooks, max_size=1)
    with closing(asyncio.new_event_loop()) as loop:
        lease = loop.run_until_complete(pool.acquire())
        in_thread(lambda: asyncio.run(lease.release())).result(PATIENCE)
        with pytest.raises(millpond.StaleLeaseError):
            _ = lease.resource
        loop.run_until_complete(loop.run_until_complete(pool.acquire()).release())
        loop.run_until_complete(pool.close())
    assert factory.made == factory.destroyed == [1]


def test_a_release_stops_waiting_for_a_loop_that_stops(factory):
    async def reset(_):
        loop.stop()
        await go_on.wait()

    async def release():
        may_go_on = threading.Event()
        loop.call_soon_threadsafe(may_go_on.wait, PATIENCE)
        pending = lease.release()
        may_go_on.set()
        await asyncio.wait_for(pending, PATIENCE)

    pool, go_on = AsyncPool(**factory.hooks, reset=reset), asyncio.Event()
    with closing(asyncio.new_event_loop()) as loop:
        running = in_thread(loop.run_forever)
        lease = asyncio.run_coroutine_threadsafe(pool.acquire(), loop).result(PATIENCE)
        asyncio.run(release())
        running.result(PATIENCE)
        go_on.set()
        loop.run_until_complete(pool.close())
    assert factory.made == factory.destroyed == [1]


def test_a_child_forked_from_a_task_has_a_pool_of_its_own():
    said = run_program("""
        import asyncio, multiprocessing, os, millpond

        millpond.aio.configure(os.getpid, lambda pid: print(pid == os.getpid(), flush=True))

        async def use():
            async with millpond.aio.borrow() as pid:
                assert pid == os.getpid()

        async def main():
            await use()
            child = multiprocessing.get_context("fork").Process(target=lambda: asyncio.run(use()))
            child.start()
            child.join()
            assert child.exitcode == 0
            await use()

        asyncio.run(main())
    """)
    assert said.split() == ["True", "True"]


def test_a_child_forked_between_loops_can_use_the_pool():
    said = run_program("""
        import asyncio, os, millpond

        async def use():
            async with pool.borrow() as pid:
                print(pid == os.getpid(), flush=True)

        pool = millpond.AsyncPool(os.getpid, None)
        asyncio.run(use())
        if os.fork() == 0:
            asyncio.run(use())
            os._exit(0)
        assert os.wait()[1] == 0
    """)
    assert said.split() == ["True", "True"]
