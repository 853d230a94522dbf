import asyncio
import copy
import io
import socket
import sqlite3
from contextlib import ExitStack, closing
from functools import partial
from types import SimpleNamespace

import pytest
from apis import eventually

import millpond
from millpond import StaleLeaseError


def test_a_released_lease_and_its_proxy_refuse_all_use(api):
    pool = api.Pool(io.StringIO, None, max_size=1)
    lease = api.call(pool.acquire)
    proxy = lease.proxy()
    write = proxy.write
    assert (write("a"), proxy.getvalue()) == (1, "a")
    api.call(proxy.close)
    next_holder = api.call(pool.acquire)
    for use in (
        lambda: lease.resource,
        lease.proxy,
        lambda: proxy.closed,
        lambda: write("b"),
        lambda: setattr(proxy, "x", 1),
        lambda: iter(proxy),
    ):
        with pytest.raises(StaleLeaseError):
            use()
    api.call(proxy.close)
    assert (next_holder.resource.getvalue(), pool.stats().in_use) == ("a", 1)
    api.call(next_holder.release)


def test_a_proxy_has_the_special_methods_of_its_resource():
    with millpond.Pool(dict, None) as pool, pool.acquire() as mapping:
        assert mapping == {}
    with millpond.Pool(dict, None) as pool:
        lease = pool.acquire()
        proxy = lease.proxy()
        proxy["a"] = 1
        assert (len(proxy), list(proxy), "a" in proxy, proxy["a"]) == (1, ["a"], True, 1)
        assert not callable(proxy)
        with pytest.raises(TypeError):
            copy.copy(proxy)
        proxy.close()


def test_a_proxy_never_gives_out_its_resource():
    connect = partial(sqlite3.connect, ":memory:", check_same_thread=False)
    with millpond.Pool(connect, sqlite3.Connection.close) as pool:
        with closing(pool.acquire().proxy()) as proxy, proxy as entered:
            assert entered is proxy
            proxy.row_factory = sqlite3.Row
            assert proxy.execute("select 1 as one").fetchone()["one"] == 1
            proxy.close()
        assert pool.stats().idle == 1


def test_a_with_block_that_would_close_the_resource_ends_the_lease():
    with millpond.Pool(socket.socket, socket.socket.close) as pool:
        with pool.acquire().proxy():
            pass
        with pool.borrow() as reused:
            assert (reused.fileno() >= 0, pool.stats().created) == (True, 1)
    with millpond.Pool(io.StringIO, None) as pool:
        with pool.acquire().proxy():
            pass
        with pool.borrow() as fresh:
            assert (fresh.closed, pool.stats().in_use, pool.stats().leaks) == (False, 1, 0)


class Closable:
    closed = False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        return self.close()


def test_a_with_block_that_closes_the_resource_some_other_way_discards_it():
    class Link(Closable):
        def __exit__(self, *_):
            self.closed = True

    with millpond.Pool(Link, None) as pool:
        lease = pool.acquire()
        with lease.proxy():
            pass
        lease.release()
        with pool.borrow() as fresh:
            assert not fresh.closed


@pytest.mark.parametrize(
    ("error", "idle"), [(KeyboardInterrupt, 0), (TimeoutError, 0), (KeyError, 1)]
)
def test_a_failed_with_block_on_a_proxy_discards_unless_keep_on_accepts(api, error, idle):
    def use(proxy):
        with pytest.raises(error), proxy:
            raise error

    pool = api.Pool(Closable, None, keep_on=KeyError)
    api.call(use, api.call(pool.acquire).proxy())
    assert (pool.stats().idle, pool.stats().in_use) == (idle, 0)


def test_a_with_block_on_a_closed_proxy_swallows_no_error(api):
    def use(proxy):
        with pytest.raises(KeyError), proxy:
            proxy.close()
            raise KeyError

    pool = api.Pool(Closable, None)
    api.call(use, api.call(pool.acquire).proxy())


def test_an_async_with_block_on_a_resource_that_has_closed_discards_it():
    class Client:
        closed = False

        async def __aenter__(self):
            return self

        async def __aexit__(self, *_):
            if not self.closed:
                await self.close()

    async def main():
        async with millpond.AsyncPool(Client, None) as pool:
            async with (await pool.acquire()).proxy() as proxy:
                proxy.closed = True
            assert (pool.stats().idle, pool.stats().in_use, pool.stats().leaks) == (0, 0, 0)

    asyncio.run(main())


def test_an_async_proxy_never_gives_out_its_resource():
    class Client:
        async def __aenter__(self):
            return self

        async def __aexit__(self, *_):
            pass

        async def aclose(self):
            raise AssertionError("the real one was closed")

    async def main():
        async with millpond.AsyncPool(Client, None) as pool:
            proxy = (await pool.acquire()).proxy()
            async with proxy as entered:
                assert entered is proxy
                await proxy.aclose()
            assert pool.stats().idle == 1

    asyncio.run(main())


def test_a_lease_of_ones_own_can_have_a_proxy():
    released = []
    proxy = millpond.proxy_for(SimpleNamespace(resource=[7], release=lambda: released.append(1)))
    assert (proxy.index(7), len(proxy)) == (0, 1)
    proxy.close()
    assert released == [1]


def test_borrow_takes_nothing_until_it_is_entered(factory):
    with millpond.Pool(**factory.hooks) as pool:
        scope = pool.borrow()
        assert pool.stats().acquired == 0
        with ExitStack() as stack:
            assert stack.enter_context(scope).number == 1
            with pytest.raises(millpond.ConfigError, match="already in use"):
                stack.enter_context(scope)
        with scope as resource:
            assert resource.number == 1
        assert pool.stats().in_use == 0


def test_a_lease_outlives_its_pool(factory):
    lease = millpond.Pool(**factory.hooks).acquire()
    assert (lease.resource.number, factory.destroyed) == (1, [])
    lease.release()
    eventually(lambda: factory.destroyed == [1])


def test_reprs_and_protocols(api):
    pool = api.Pool[object](object, None, name="db")
    lease = api.call(pool.acquire)
    assert repr(pool).endswith("Pool 'db': 1 of 10 in use, 0 idle, 0 waiting>")
    assert '"db"' in repr(lease) and '"db"' in repr(lease.proxy())
    assert isinstance(pool, millpond.PoolProtocol)
    assert isinstance(api.singleton, millpond.PoolProtocol)
    assert isinstance(lease, millpond.LeaseProtocol)
    api.call(lease.release)
    api.call(pool.close)
    assert "released" in repr(lease)
    assert "closed" in repr(pool)
