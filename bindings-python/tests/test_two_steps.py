"""A reset that ends after its release, and a stand-in that ends with its loan."""

import asyncio
import threading

import pytest

import millpond


class Link:
    """A resource whose reset is answered when the test says so."""

    def __init__(self):
        self.answered = threading.Event()
        self.is_clean, self.readers = True, []

    def send(self):
        self.is_clean = False
        return millpond.PENDING

    def read(self, timeout):
        self.readers.append((threading.current_thread(), timeout))
        if not self.answered.wait(timeout):
            return millpond.PENDING
        self.is_clean = True


def two_steps(**options):
    hooks = {"reset": Link.send, "finish_reset": Link.read, "max_size": 1}
    return millpond.Pool(Link, None, **hooks | options)


def test_next_borrower_reads_a_reply_that_has_come_with_no_wait():
    with two_steps() as pool:
        with pool.borrow() as link:
            link.answered.set()
        assert (link.is_clean, pool.stats().idle, pool.stats().in_use) == (False, 1, 0)
        with pool.borrow():
            assert link.is_clean
        assert link.readers == [(threading.current_thread(), 0)]


def test_resource_is_not_lent_until_its_reply_comes():
    with two_steps() as pool:
        with pool.borrow() as link:
            pass
        assert pool.try_acquire() is None
        with pytest.raises(millpond.AcquireTimeoutError, match="1 being reset"):
            pool.acquire(0.05)
        link.answered.set()
        with pool.borrow() as again:
            assert again is link and link.is_clean


def test_deferred_reset_runs_on_a_worker_under_the_hook_timeout():
    with two_steps(reset=lambda _: millpond.DEFERRED, hook_timeout=30) as pool:
        with pool.borrow() as link:
            link.answered.set()
        with pool.borrow():
            ((thread, timeout),) = link.readers
            assert thread is not threading.current_thread() and 10 < timeout <= 30


def fail(*_):
    raise OSError("no good")


@pytest.mark.parametrize(
    ("hooks", "says"),
    [
        ({"finish_reset": fail}, "no good"),
        ({"finish_reset": lambda *_: False}, "rejected"),
        ({"finish_reset": lambda *_: millpond.PENDING}, "did not come"),
        ({"finish_reset": None}, "no such hook"),
    ],
)
def test_reset_that_does_not_finish_well_retires_its_resource(hooks, says):
    events = []
    with two_steps(on_event=events.append, **hooks) as pool:
        with pool.borrow() as first:
            pass
        with pool.borrow() as second:
            assert second is not first
    assert any(it.hook == "reset" and says in it.message for it in events)


def test_ctrl_c_while_a_borrower_reads_the_reply_reaches_it_and_loses_no_slot():
    def interrupted(*_):
        raise KeyboardInterrupt

    with two_steps(finish_reset=interrupted, on_event=lambda _: None) as pool:
        pool.acquire().release()
        with pytest.raises(KeyboardInterrupt):
            pool.acquire()
        pool.acquire(20).discard()


@pytest.mark.parametrize("is_reset_async", [True, False])
@pytest.mark.parametrize("marker", [millpond.PENDING, millpond.DEFERRED])
def test_async_release_does_not_wait_for_finish_reset(marker, is_reset_async):
    async def main():
        answered = asyncio.Event()

        async def reset(_):
            await asyncio.sleep(0)
            return marker

        async def finish_reset(resource, _timeout):
            await answered.wait()
            resource.clear()

        hooks = {
            "reset": reset if is_reset_async else lambda _: marker,
            "finish_reset": finish_reset,
        }
        async with millpond.AsyncPool(list, None, max_size=1, **hooks) as pool:
            async with pool.borrow() as first:
                first.append("dirty")
            waiting = asyncio.ensure_future(pool.acquire())
            await asyncio.sleep(0.01)
            assert not waiting.done()
            answered.set()
            async with await waiting as second:
                assert second is first and not second

    asyncio.run(main())


@pytest.mark.parametrize("end", ["release", "discard"])
def test_borrower_gets_what_lend_gives_and_hooks_get_the_resource(end):
    calls = []
    hooks = {
        name: lambda it, name=name: calls.append((name, it))
        for name in ("revoke", "reset", "destroy")
    }
    with millpond.Pool(lambda: "real", lend=str.upper, **hooks) as pool:
        lease = pool.acquire()
        assert lease.resource == "REAL"
        getattr(lease, end)()
        lease.release()
    assert calls == [
        ("revoke", "real"),
        *[("reset", "real")] * (end == "release"),
        ("destroy", "real"),
    ]


@pytest.mark.parametrize("hooks", [{"lend": fail}, {"lend": id, "revoke": fail}])
def test_error_of_lend_or_revoke_reaches_the_borrower_and_discards(hooks):
    with millpond.Pool(object, None, max_size=1, **hooks) as pool:
        for _ in range(2):
            with pytest.raises(OSError, match="no good"), pool.borrow(20):
                pass
        assert pool.stats().created == 2


def test_revoke_without_lend_is_refused():
    with pytest.raises(millpond.ConfigError, match="needs a lend hook"):
        millpond.Pool(object, None, revoke=id)


def test_release_from_another_thread_revokes_at_once():
    async def main():
        revoked = []
        async with millpond.AsyncPool(object, None, lend=id, revoke=revoked.append) as pool:
            lease = await pool.acquire()
            thread = threading.Thread(target=lambda: lease.release().close())
            thread.start()
            thread.join()
            assert len(revoked) == 1

    asyncio.run(main())


def test_lend_cannot_be_async():
    with pytest.raises(millpond.ConfigError, match="lend gives an awaitable"):
        millpond.AsyncPool(object, None, lend=asyncio.sleep)
