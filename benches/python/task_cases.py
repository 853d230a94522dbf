"""`AsyncPool` beside asyncio-connection-pool and psycopg_pool."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import closing
from functools import partial
from typing import Any

import pools
from harness import compare, scaled
from pools import Setup

import millpond

Form = Callable[[Any, int, float | None], Coroutine[Any, Any, None]]
"""Borrows so many times, and each time sleeps so long unless that is `None`."""


async def scoped(pool: Any, laps: int, hold: float | None) -> None:
    for _ in range(laps):
        async with pool.borrow():
            if hold is not None:
                await asyncio.sleep(hold)


async def scoped_with_timeout(pool: Any, laps: int, _hold: float | None) -> None:
    for _ in range(laps):
        async with pool.borrow(timeout=5.0):
            pass


async def manual(pool: Any, laps: int, _hold: float | None) -> None:
    for _ in range(laps):
        await (await pool.acquire()).release()


async def trying(pool: Any, laps: int, _hold: float | None) -> None:
    for _ in range(laps):
        await (pool.try_acquire() or await pool.acquire()).release()


async def asyncio_connection_pool(pool: Any, laps: int, hold: float | None) -> None:
    for _ in range(laps):
        async with pool.get_connection():
            if hold is not None:
                await asyncio.sleep(hold)


async def psycopg(pool: Any, laps: int, hold: float | None) -> None:
    for _ in range(laps):
        connection = await pool.getconn()
        if hold is not None:
            await asyncio.sleep(hold)
        await pool.putconn(connection)


def case(
    title: str,
    form: Form,
    setup: Setup,
    tasks: int = 1,
    hold: float | None = None,
    via: Any = None,
) -> None:
    async def together(form: Form, pool: object, laps: int) -> None:
        await asyncio.gather(*[form(pool, laps, hold) for _ in range(tasks)])

    def run(form: Form, pool: object, laps: int) -> None:
        loop.run_until_complete(together(form, pool, laps))

    async def fill() -> dict[str, tuple[Form, Any]]:
        rivals = {"millpond": (form, via or await pools.millpond_async_pool(setup))}
        # It takes minutes to serve a crowd, and the other peer has no hook but `is_broken`.
        if tasks <= 1000:
            rivals["psycopg_pool"] = psycopg, await pools.psycopg_async(setup)
        if setup.hook in (None, "is_broken"):
            peer = pools.asyncio_connection_pool(setup)
            rivals["asyncio-connection-pool"] = asyncio_connection_pool, peer
        return rivals

    with closing(asyncio.new_event_loop()) as loop:
        rivals = loop.run_until_complete(fill())
        compare("asyncio", title, tasks, {name: partial(run, *it) for name, it in rivals.items()})
        for _, pool in rivals.values():
            if hasattr(pool, "close"):
                loop.run_until_complete(pool.close())
        loop.run_until_complete(loop.shutdown_asyncgens())


def table() -> None:
    case("1 task", scoped, Setup())
    case("100 tasks, 10 resources", scoped, Setup(10), tasks=100, hold=0)


def wide() -> None:
    case("acquire and release", manual, Setup())
    case("try_acquire", trying, Setup())
    case("per-call timeout", scoped_with_timeout, Setup())
    millpond.aio.configure(**pools.settings(Setup(), is_async=True))
    case("singleton", scoped, Setup(), via=millpond.aio)
    for hook in ("reset", "is_broken", "validate"):
        case(f"with {hook}", scoped, Setup(hook=hook))
    case("validate before every loan", scoped, Setup(16, "validate", True))
    for size in (1, scaled(10_000)):
        case(f"pool of {size}", scoped, Setup(size))
    for tasks, size in ((7, 16), (37, 3), (scaled(10_000), 10), (scaled(100_000), 16)):
        case(f"{tasks} tasks, {size} resources", scoped, Setup(size), tasks, hold=0)
    case("64 tasks, 16 resources, 1 ms holds", scoped, Setup(), tasks=64, hold=1e-3)
