import gc
import threading
import weakref

import pytest
from apis import eventually
from fakes import here, run_program

import millpond


@pytest.mark.parametrize(
    "hook", ["create", "destroy", "validate", "reset", "is_broken", "on_event"]
)
def test_a_dropped_lease_is_reported_once_and_frees_its_slot(api, factory, hook):
    cycles, lock = [], threading.Lock()

    def collecting(*args):
        # The report must not be made here, where a listener would find its own lock held.
        with lock:
            cycles.clear()
            gc.collect()
        return factory.hooks.get(hook, lambda _: None)(*args)

    def listen(event):
        with lock:
            factory.note(event)

    hooks = {**factory.hooks, "on_event": listen, hook: collecting}
    pool = api.Pool(**hooks, max_size=2, validate_after=0)
    cycle, site = [api.call(lambda: pool.acquire())], here()
    cycle.append(cycle)
    cycles.append(cycle)
    del cycle
    api.scope(pool)
    api.call(api.call(pool.acquire).discard)
    eventually(lambda: gc.collect() >= 0 and factory.told("leak"))
    for lease in [api.call(pool.acquire) for _ in range(2)]:
        api.call(lease.release)
    assert api.call(pool.close).outstanding == 0
    assert [event.holder.site for event in factory.told("leak")] == [site]
    assert 1 not in factory.destroyed


def test_a_dropped_lease_serves_a_waiter(api, factory):
    pool = api.Pool(**factory.hooks, max_size=1)
    lease, waiter = api.call(pool.acquire), api.start(pool.acquire)
    eventually(lambda: pool.stats().waiting == 1)
    del lease
    eventually(lambda: gc.collect() >= 0 and waiter.done())
    assert waiter.result().resource.number == 2
    api.call(waiter.result().release)


def test_a_failed_creates_traceback_does_not_keep_its_pool(api):
    class Service:
        def create(self):
            raise OSError

    service = Service()
    service.pool = api.Pool(service.create, None, breaker_threshold=1, on_event=id, min_size=1)
    assert isinstance(api.start(service.pool.open).exception(), millpond.UnavailableError)
    gone = weakref.ref(service)
    del service
    eventually(lambda: gc.collect() >= 0 and gone() is None)


def test_old_errors_are_not_kept(api):
    class Failure(Exception):
        pass

    errors = weakref.WeakSet()

    def reset(_):
        error = Failure()
        errors.add(error)
        raise error

    pool = api.Pool(object, None, reset=reset, on_event=id)
    for _ in range(50):
        api.scope(pool)
    eventually(lambda: gc.collect() >= 0 and len(errors) <= 1)


def test_closed_and_dropped_pools_leave_nothing_behind():
    run_program("""
        import asyncio, gc, sys, threading, time, millpond

        destroyed = []

        class Service:
            def __init__(self, kind):
                self.pool = kind(self.create, self.destroy)

            def create(self):
                return [self]

            def destroy(self, resource):
                destroyed.append(None)

        def is_clear(made):
            gc.collect()
            services = sum(isinstance(it, Service) for it in gc.get_objects())
            return (services, threading.active_count(), len(destroyed)) == (0, 1, made)

        async def cycle(count):
            destroyed.clear()
            for index in range(count):
                with Service(millpond.Pool).pool.borrow():
                    pass
                with Service(millpond.Pool).pool as pool:
                    pool.open()
                async with Service(millpond.AsyncPool).pool.borrow():
                    pass
                async with Service(millpond.AsyncPool).pool as pool:
                    await pool.open()
                if index % 50 == 0:
                    gc.collect()
            del pool
            deadline = time.monotonic() + 20
            while not is_clear(4 * count):
                assert time.monotonic() < deadline, (threading.enumerate(), len(destroyed))
                await asyncio.sleep(0.02)
            return sys.getallocatedblocks()

        async def main():
            before = await cycle(500)
            growth = await cycle(1000) - before
            assert growth < 4000, f"{growth} blocks for 4,000 pools"

        asyncio.run(main())
    """)


def test_an_empty_pool_holds_no_thread():
    run_program("""
        import threading, time, millpond

        pool = millpond.Pool(object, None, idle_timeout=0.01)
        assert threading.active_count() == 1
        pool.open()
        deadline = time.monotonic() + 20
        while threading.active_count() > 1:
            assert time.monotonic() < deadline
            time.sleep(0.02)
    """)


def test_a_pool_whose_hooks_are_its_own_methods_is_freed(api):
    class Own(api.Pool):
        def __init__(self):
            super().__init__(object, None, reset=self.check, is_broken=self.check)

        def check(self, _):
            pass

    api.scope(Own())
    eventually(lambda: gc.collect() >= 0 and not any(type(it) is Own for it in gc.get_objects()))


@pytest.mark.parametrize("is_in_cycle", [False, True])
def test_a_closed_pool_is_collected_with_its_lease_in_silence(is_in_cycle):
    run_program(f"""
        import asyncio, gc, time, millpond

        def drop(*things):
            things = list(things)
            if {is_in_cycle}:
                things.append(things)

        def closed():
            pool = millpond.Pool(object, None, on_event=id)
            lease = pool.acquire()
            pool.close(timeout=0)
            return pool, lease

        async def closed_async():
            pool = millpond.AsyncPool(object, None, on_event=id)
            lease = await pool.acquire()
            await pool.close(timeout=0)
            return pool, lease

        async def main():
            for _ in range(10):
                drop(closed(), await closed_async())
                await asyncio.sleep(0.02)
                gc.collect()
            await asyncio.sleep(0.1)

        asyncio.run(main())
    """)
