"""Ctrl-C, and the time limits that job runners raise from a signal handler."""

import asyncio
import errno
import signal
import sqlite3
import threading
from contextlib import contextmanager, suppress
from functools import partial
from types import SimpleNamespace

import pytest
from apis import PATIENCE, in_thread
from fakes import raiser, run_program

import millpond


class TimeLimit(Exception):
    pass


def time_is_up(*_):
    raise TimeLimit


class Limiter:
    def __call__(self, *_):
        raise TimeLimit


@contextmanager
def handling(handler):
    previous = signal.signal(signal.SIGUSR1, handler)
    try:
        yield lambda *_: signal.raise_signal(signal.SIGUSR1)
    finally:
        signal.signal(signal.SIGUSR1, previous)


@pytest.fixture
def ring():
    """A function in which a signal handler raises."""
    with handling(time_is_up) as function:
        yield function


@pytest.mark.parametrize(
    "place",
    [
        "body",
        "is_broken",
        "reset",
        "finish_reset",
        "lend",
        "revoke",
        "keep_on",
        "on_event",
        "on_acquire",
        "on_release",
    ],
)
def test_a_time_limit_reaches_the_caller_wherever_it_lands(factory, ring, place):
    armed = [place]

    def hook(name, answer=None):
        def run(*_):
            if name in armed and threading.current_thread() is threading.main_thread():
                armed.clear()
                ring()
            return answer

        return run

    hooks = {
        name: hook(name)
        for name in ("is_broken", "finish_reset", "lend", "revoke", "keep_on", "on_event")
    }
    hooks["reset"] = hook("reset", place != "on_event" and millpond.PENDING)
    with millpond.Pool(factory.create, factory.destroy, **hooks, max_size=1) as pool:
        pool.observe(SimpleNamespace(on_acquire=hook("on_acquire"), on_release=hook("on_release")))
        with pytest.raises(TimeLimit):
            while armed:
                with suppress(KeyError), pool.borrow():
                    hook("body")()
                    if place == "keep_on":
                        raise KeyError
        with pool.borrow(timeout=PATIENCE):
            assert pool.stats().created == (1 if place == "on_release" else 2)
    factory.assert_whole()


@pytest.mark.parametrize(
    "handler", [time_is_up, partial(time_is_up), Limiter(), Limiter().__call__]
)
def test_only_what_a_handler_raised_leaves_a_hook(factory, handler):
    with handling(handler) as ring:
        with millpond.Pool(**factory.hooks, reset=raiser(TimeLimit)) as pool:
            pool.acquire().release()
        with millpond.Pool(**factory.hooks, reset=ring) as pool, pytest.raises(TimeLimit):
            pool.acquire().release()
    assert len(factory.told("hook_failure")) == 2


@pytest.mark.parametrize(
    "error", [OSError(errno.EPIPE, "gone"), sqlite3.OperationalError(), millpond.PoolError()]
)
def test_a_failure_that_no_native_handler_raised_stays_in_the_pool(factory, error):
    with handling(print), millpond.Pool(**factory.hooks, reset=raiser(error)) as pool:
        pool.acquire().release()
    assert [it.error for it in factory.told("hook_failure")] == [error]


def test_a_failure_that_a_native_handler_may_have_raised_reaches_only_the_main_thread(factory):
    with handling(print), millpond.Pool(**factory.hooks, reset=raiser(TimeoutError())) as pool:
        in_thread(lambda: pool.acquire().release()).result(PATIENCE)
        with pytest.raises(TimeoutError):
            pool.acquire().release()
    assert len(factory.told("hook_failure")) == 2


def test_the_handler_of_asyncio_run_brings_no_failure_to_the_caller(factory):
    async def main():
        async with millpond.AsyncPool(**factory.hooks, reset=raiser(KeyError())) as pool:
            await (await pool.acquire()).release()

    asyncio.run(main())
    assert len(factory.told("hook_failure")) == 1


def test_ctrl_c_ends_a_wait():
    said = run_program("""
        import os, signal, threading, time, millpond

        signal.signal(signal.SIGINT, signal.default_int_handler)
        pool = millpond.Pool(object, None, max_size=1)
        held = pool.acquire()

        def interrupt():
            while pool.stats().waiting == 0:
                time.sleep(0.001)
            time.sleep(0.05)
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=interrupt).start()
        try:
            pool.acquire(timeout=None)
        except KeyboardInterrupt:
            print(pool.stats().waiting)
        held.release()
        print(pool.stats().idle)
    """)
    assert said.split() == ["0", "1"]


@pytest.mark.parametrize("base", ["KeyboardInterrupt", "Exception", "RuntimeError", "TimeoutError"])
def test_interrupts_at_any_moment_arrive_and_lose_no_slot(base):
    run_program(
        """
        import builtins, gc, random, signal, sys, millpond

        class Interrupt(getattr(builtins, sys.argv[1])):
            pass

        def hook(_):
            pass

        hooks = dict.fromkeys(["reset", "is_broken", "on_event"], hook)
        pool = millpond.Pool(object, None, max_size=2, max_uses=2, **hooks)

        def report(unraisable):
            # Python itself cannot raise an interrupt that lands in a weakref callback.
            global was_unraisable
            was_unraisable = True
            if unraisable.exc_type is not Interrupt:
                sys.__unraisablehook__(unraisable)

        def interrupt(*_):
            global has_fired
            has_fired = True
            raise Interrupt

        sys.unraisablehook = report
        signal.signal(signal.SIGALRM, interrupt)
        for _ in range(300):
            has_fired = was_unraisable = False
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 3e-4))
                while not has_fired:
                    with pool.borrow():
                        pass
            except Interrupt:
                continue
            assert was_unraisable, "it was swallowed"
        gc.collect()
        with pool.borrow(timeout=10), pool.borrow(timeout=10):
            pass
        assert pool.close(timeout=10).outstanding == 0
    """,
        base,
    )
