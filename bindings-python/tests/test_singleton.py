import threading

import pytest
from apis import PATIENCE, eventually, in_thread
from fakes import Factory, run_program

import millpond


def test_unconfigured_use_says_what_to_do():
    said = run_program("""
        import asyncio, inspect, millpond

        async def main():
            for module in millpond, millpond.aio:
                for name in "acquire try_acquire open stats snapshot retire_all close".split():
                    try:
                        if inspect.isawaitable(result := getattr(module, name)()):
                            await result
                    except millpond.ConfigError as error:
                        print(error)

        asyncio.run(main())
    """)
    assert said.count("call configure()") == 14


def test_one_of_many_racing_threads_configures_it(api):
    barrier = threading.Barrier(16)

    def race(index):
        barrier.wait()
        api.singleton.configure(create=lambda: index, destroy=None)

    errors = [call.exception(PATIENCE) for call in [in_thread(race, it) for it in range(16)]]
    assert sum(isinstance(error, millpond.ConfigError) for error in errors) == 15
    assert api.scope(api.singleton) == errors.index(None)


def test_it_has_every_method_and_can_be_configured_after_closing(api, factory):
    singleton = api.singleton
    singleton.configure(**factory.hooks, min_size=2, name="db")
    api.call(singleton.open)
    api.call(api.call(singleton.try_acquire).release)
    api.call(singleton.resize, 3)
    assert (len(singleton.snapshot()), singleton.stats().max_size) == (2, 3)
    assert singleton.get_pool().name == "db"
    api.call(singleton.retire_all)
    assert api.scope(singleton).number > 2
    assert api.call(singleton.close).outstanding == 0
    factory.assert_whole()
    with pytest.raises(millpond.PoolClosedError):
        api.call(singleton.acquire)
    singleton.configure(lambda: "again", None)
    assert api.scope(singleton) == "again"


def test_replace_moves_the_waiters_and_drains_the_old_pool(api, factory):
    singleton, successor = api.singleton, Factory()
    singleton.replace(**factory.hooks, max_size=1)
    held, waiter = api.call(singleton.acquire), api.start(singleton.acquire)
    eventually(lambda: singleton.stats().waiting == 1)
    with pytest.raises(millpond.ConfigError):
        singleton.replace(**successor.hooks, max_size=0)
    assert singleton.stats().waiting == 1

    old = singleton.replace(**successor.hooks)
    api.call(waiter.result(PATIENCE).release)
    assert (successor.made, factory.destroyed, old.closed) == ([1], [], True)
    api.call(held.release)
    assert api.call(old.close).outstanding == 0
    factory.assert_whole()


def test_replace_moves_a_waiting_open(api, factory):
    singleton, is_over = api.singleton, threading.Event()
    singleton.replace(lambda: api.after(is_over.is_set, object), None)
    opening = api.start(singleton.open)
    eventually(lambda: singleton.stats().creating == 1)
    singleton.replace(**factory.hooks, min_size=2)
    opening.result(PATIENCE)
    assert singleton.stats().idle == 2
    is_over.set()


def test_a_moved_open_keeps_its_deadline(api):
    singleton, is_over = api.singleton, threading.Event()
    hung = {"create": lambda: api.after(is_over.is_set, object), "destroy": None}
    singleton.replace(**hung, acquire_timeout=0.5)
    opening = api.start(singleton.open)
    eventually(lambda: singleton.stats().creating == 1)
    singleton.replace(**hung, acquire_timeout=None, name="new")
    assert isinstance(opening.exception(PATIENCE), millpond.AcquireTimeoutError)
    is_over.set()
