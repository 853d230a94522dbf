"""The threads that pools share. Each test has an interpreter, and so threads, of its own."""

import textwrap

import pytest
from fakes import run_program

GEVENT = """
import warnings
warnings.filterwarnings("ignore", "The global interpreter lock .* 'gevent")
from gevent import monkey
monkey.patch_all()
"""
FORKED = """
import os, sys, millpond
inherited = millpond.Pool(object, None)
inherited.open()
if os.fork():
    sys.exit(os.wait()[1] != 0)
"""
PRELUDE = """
import _thread, threading, time, millpond

def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, threading.enumerate()
        time.sleep(0.01)

def refuse(*_):
    raise RuntimeError("can't start new thread")
"""
everywhere = pytest.mark.parametrize("host", ["", GEVENT, FORKED], ids=["plain", "gevent", "child"])


def run(source, host=""):
    return run_program(host + PRELUDE + textwrap.dedent(source))


@everywhere
def test_idle_pools_keep_one_thread_and_use_no_time(host):
    run(
        """
        pools = [millpond.Pool(object, None) for _ in range(10_000)]
        for pool in pools:
            pool.open()
        eventually(lambda: threading.active_count() == 2)
        before = time.process_time()
        time.sleep(1)
        assert time.process_time() - before < 0.05
        for pool in pools:
            pool.close()
        eventually(lambda: threading.active_count() == 1)
    """,
        host,
    )


@everywhere
def test_hung_hooks_do_not_starve_another_pool(host):
    run(
        """
        hung = []
        options = {"min_size": 150, "max_size": 150, "max_creating": 150}
        stuck = millpond.Pool(lambda: hung.append(None) or time.sleep(600), None, **options)
        stuck.try_acquire()
        with millpond.Pool(object, None, idle_timeout=0.05) as pool:
            pool.acquire(timeout=20).release()
            eventually(lambda: len(hung) == 150 and pool.stats().destroyed == 1)
            pool.acquire(timeout=20).release()
    """,
        host,
    )


@everywhere
def test_a_slow_listener_holds_up_one_thread(host):
    run(
        """
        may_go, told, listening = threading.Event(), [], set()

        def listen(event):
            if event.kind == "destroy":
                listening.add(threading.get_ident())
                may_go.wait()
                told.append(event)

        pool = millpond.Pool(object, None, on_event=listen)
        for _ in range(400):
            pool.acquire().discard()
        eventually(lambda: pool.stats().destroyed == 400 and threading.active_count() <= 3)
        assert len(listening) == 1
        may_go.set()
        eventually(lambda: len(told) == 400)
    """,
        host,
    )


def test_a_refused_thread_is_named_in_the_error():
    said = run("""
        _thread.start_new_thread = refuse
        try:
            millpond.Pool(object, None).acquire(timeout=0.1)
        except millpond.AcquireTimeoutError as error:
            print(error)
    """)
    assert "the system refused a new thread" in said and "can't start new thread" in said


def test_a_refused_thread_only_delays_the_pool():
    run("""
        from concurrent.futures import ThreadPoolExecutor

        callers = ThreadPoolExecutor()
        with millpond.Pool(object, None, idle_timeout=0.05) as pool:
            start, _thread.start_new_thread = _thread.start_new_thread, refuse
            waiter = callers.submit(pool.acquire, timeout=None)
            eventually(lambda: pool.stats().waiting == 1)
            time.sleep(0.05)
            assert pool.stats().created == 0
            _thread.start_new_thread = start
            waiter.result(30).release()
            eventually(lambda: pool.stats().destroyed == 1)
    """)
