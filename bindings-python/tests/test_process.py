"""Forks, gevent and exits, each in an interpreter of its own."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from fakes import run_program

EXITS = int(os.environ.get("EXIT_RUNS", "6"))


def test_children_forked_from_a_busy_pool_get_resources_of_their_own():
    run_program("""
        import os, signal, sys, threading, time, millpond

        sys.setswitchinterval(0.0001)
        millpond.configure(os.getpid, None, max_size=3, min_size=1, idle_timeout=0.005, max_uses=5)

        def hammer():
            while True:
                with millpond.borrow():
                    millpond.stats()

        def child():
            signal.alarm(20)
            leases = [millpond.acquire() for _ in range(3)]
            assert [lease.resource for lease in leases] == [os.getpid()] * 3
            for lease in leases:
                lease.release()
            while millpond.stats().size != 1:
                time.sleep(0.001)
            millpond.acquire().discard()
            while millpond.stats().idle != 1:
                time.sleep(0.001)

        threading.Thread(target=hammer, daemon=True).start()
        for _ in range(200):
            if (pid := os.fork()) == 0:
                try:
                    child()
                    os._exit(0)
                finally:
                    os._exit(1)
            assert os.waitpid(pid, 0)[1] == 0
    """)


def test_a_fork_during_another_threads_first_use_does_not_hang_the_child():
    said = run_program("""
        import builtins, os, signal, threading, millpond
        from concurrent.futures import ThreadPoolExecutor
        from contextlib import suppress
        from datetime import timedelta

        def use():
            with millpond.Pool(list, None, max_size=1, idle_timeout=timedelta(1)) as pool:
                proxy = pool.acquire().proxy()
                with suppress(millpond.AcquireTimeoutError):
                    pool.acquire(timeout=0)
                proxy.close()

        def fork():
            if (pid := os.fork()) == 0:
                signal.alarm(10)
                builtins.__import__ = real_import
                use()
                os._exit(0)
            print(os.waitpid(pid, 0)[1])

        # The native module imports what it needs as it first needs it.
        def pause(name, *args):
            if threading.current_thread() is threading.main_thread():
                forker.submit(fork).result()
            return real_import(name, *args)

        forker = ThreadPoolExecutor(1)
        real_import, builtins.__import__ = builtins.__import__, pause
        use()
        builtins.__import__ = real_import
    """)
    assert set(said.split()) == {"0"}


def test_a_child_leaves_what_it_inherited_alone(tmp_path):
    said = run_program(
        """
        import gc, os, sqlite3, sys, millpond

        parent = os.getpid()

        class Connection(sqlite3.Connection):
            def __del__(self, getpid=os.getpid, write=os.write):
                if self.owner != getpid():
                    write(2, b"freed in the child")

        def connect():
            conn = sqlite3.connect("db", check_same_thread=False, factory=Connection)
            conn.owner = os.getpid()
            return conn

        def own(conn):
            assert conn.owner == os.getpid()

        pool = millpond.Pool(connect, own, reset=own, is_broken=own)
        lent, dropped, idle = pool.acquire(), pool.acquire(), pool.acquire()
        idle.release()
        lent.resource.execute("create table t (x)")
        lent.resource.execute("insert into t values (1)")
        if os.fork() == 0:
            try:
                lent.resource
            except millpond.StaleLeaseError:
                print("stale")
            lent.release()
            with pool.borrow() as conn:
                own(conn)
            assert pool.close().outstanding == 0
            del pool, lent, dropped, idle
            gc.collect()
            sys.exit()
        assert os.wait()[1] == 0
        lent.resource.commit()
        with pool.borrow() as conn:
            print(conn.execute("select * from t").fetchall(), pool.stats().created)
        """,
        cwd=tmp_path,
    )
    assert said == "stale\n[(1,)] 3\n"


def test_a_child_closes_its_copies_of_the_named_descriptors():
    run_program("""
        import os, socket, millpond

        named = lambda it: [it.fileno()]
        ours, theirs = socket.socketpair()
        pool = millpond.Pool(lambda: ours, socket.socket.close, close_in_child=named)
        pool.open()
        may_end, tell = os.pipe()
        if os.fork() == 0:
            os.close(tell)
            os.read(may_end, 1)
            os._exit(0)
        with pool.borrow() as link:
            link.send(b"parent")
        pool.close()
        theirs.settimeout(20)
        assert (theirs.recv(10), theirs.recv(10)) == (b"parent", b"")
    """)


def test_a_close_in_child_that_fails_is_logged(api, caplog):
    api.scope(api.Pool(object, None, close_in_child=lambda _: ["3"]))
    assert "close_in_child must give file descriptors" in caplog.text


@pytest.mark.parametrize("patched", ["before the import", "after the import", "after configure"])
def test_gevent(patched):
    said = run_program(
        """
        import sys, warnings
        warnings.filterwarnings("ignore", "The global interpreter lock .* 'gevent")
        from gevent import monkey

        def patch(moment):
            if moment == sys.argv[1]:
                monkey.patch_all()

        patch("before the import")
        import time, gevent, millpond
        patch("after the import")
        millpond.configure(lambda: time.sleep(0.01), None, max_size=1)
        patch("after configure")

        def work():
            with millpond.borrow(timeout=20):
                time.sleep(0.005)

        def complaint():
            try:
                millpond.acquire(timeout=0.01)
            except millpond.AcquireTimeoutError as error:
                return "caller itself" in str(error)

        gevent.joinall([gevent.spawn(work) for _ in range(10)], raise_error=True)
        with millpond.borrow():
            print(complaint(), gevent.spawn(complaint).get())
            with gevent.Timeout(0.01, False):
                millpond.acquire()
        stats = millpond.stats()
        print(stats.created, stats.acquired, stats.waiting, millpond.close().outstanding)
        """,
        patched,
    )
    assert said.split() == ["True", "False", "1", "11", "0", "0"]


def test_under_gevent_only_a_wait_lets_other_greenlets_run():
    said = run_program("""
        import warnings
        warnings.filterwarnings("ignore", "The global interpreter lock .* 'gevent")
        from gevent import monkey
        monkey.patch_all()
        import gevent, millpond

        pool = millpond.Pool(object, None, on_event=id)
        leases = [pool.acquire() for _ in range(4)]
        other = gevent.spawn(print, "other")
        leases.pop().discard()
        leases.pop().discard()
        del leases
        print("this", pool.try_acquire())
        other.join()
    """)
    assert said.split() == ["this", "None", "other"]


SLOW_CREATE = """
    import itertools, time, millpond

    numbers = itertools.count()
    pool = millpond.Pool(lambda: time.sleep(next(numbers) * 60), None, min_size=2)
    lease = pool.acquire()
"""
SLOW_ASYNC_CREATE = """
    import asyncio, itertools, millpond

    numbers = itertools.count()
    pool = millpond.AsyncPool(
        lambda: asyncio.sleep(next(numbers) * 60), lambda _: asyncio.sleep(60), min_size=2
    )
    lease = asyncio.run(pool.acquire())
"""
ABANDONED_LOOP = SLOW_ASYNC_CREATE.replace("run(", "new_event_loop().run_until_complete(")
BUSY_DAEMONS = """
    import threading, time, millpond

    def nap(*_):
        time.sleep(0.0005)

    class Resource:
        __del__ = nap

    class Lingering:
        def __del__(self, sleep=time.sleep):
            sleep(0.02)

    hooks = dict.fromkeys(["destroy", "reset", "is_broken", "on_event"], nap)
    pool = millpond.Pool(Resource, **hooks, max_uses=2, max_size=3)

    def hammer():
        while True:
            with pool.borrow():
                nap()

    for _ in range(6):
        threading.Thread(target=hammer, daemon=True).start()
    time.sleep(0.03)
    # Keeps the interpreter finalizing for long enough that each thread wakes in it.
    time.lingering = Lingering()
"""
COLLECTING_DAEMONS = """
    import gc, threading, time, millpond

    class Litter:
        def __init__(self):
            self.cycle = self

        def __del__(self, sleep=time.sleep, get_ident=threading.get_ident):
            if get_ident() != self.main:
                sleep(0.002)

    class Lingering:
        def __del__(self, sleep=time.sleep):
            sleep(0.02)

    def hammer():
        while True:
            with pools[0].borrow():
                litter(pools[0].stats())

    def litter(*_):
        Litter()

    Litter.main = threading.get_ident()
    gc.set_threshold(1, 1, 1)
    options = {"min_size": 2, "max_lifetime": 0.001, "on_event": litter}
    pools = [millpond.Pool(litter, litter, **options) for _ in range(8)]
    for pool in pools:
        pool.try_acquire()
    threading.Thread(target=hammer, daemon=True).start()
    time.sleep(0.05)
    time.lingering = Lingering()
"""
CLOSED_AT_EXIT = """
    import atexit, millpond

    class Owner:
        def __del__(self):
            self.pool.close()

    owner = Owner()
    owner.pool = millpond.Pool(object, None)
    owner.lease = owner.pool.acquire()
    millpond.configure(object, None)
    millpond.open()
    atexit.register(millpond.close)
"""


def test_a_close_at_exit_destroys_even_where_no_thread_can_start():
    said = run_program("""
        import atexit, threading, time, millpond

        pool = millpond.Pool(object, lambda _: print("destroyed"))
        pool.open()
        while threading.active_count() > 2:  # Until only the timer's is left.
            time.sleep(0.05)
        atexit.register(pool.close)
    """)
    assert said == "destroyed\n"


@pytest.mark.parametrize(
    "program",
    [
        SLOW_CREATE,
        SLOW_ASYNC_CREATE,
        ABANDONED_LOOP,
        BUSY_DAEMONS,
        COLLECTING_DAEMONS,
        CLOSED_AT_EXIT,
    ],
    ids=[
        "slow create",
        "slow async create",
        "abandoned loop",
        "busy daemons",
        "collecting daemons",
        "closed at exit",
    ],
)
def test_an_open_pool_neither_delays_nor_disturbs_the_exit(program):
    def seconds_taken(_):
        started = time.monotonic()
        run_program(program)
        return time.monotonic() - started

    with ThreadPoolExecutor(2) as runners:
        assert max(runners.map(seconds_taken, range(EXITS))) < 15


def test_importing_leaves_the_gil_as_it_was():
    run_program("""
        import sys

        is_enabled = getattr(sys, "_is_gil_enabled", lambda: True)
        before = is_enabled()
        import millpond
        assert is_enabled() == before
        assert "asyncio" not in sys.modules
    """)
