"""`AsyncPool` beside asyncio-connection-pool and psycopg_pool."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import pools
from harness import compare, is_chosen, scaled
from pools import Setup

import millpond

Form = Callable[[Any, int, float | None], Coroutine[Any, Any, None]]
"""Borrows so many times, and each time sleeps so long unless that is `None`."""
Laps = Callable[[Any, int], Coroutine[Any, Any, None]]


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


def race(title: str, setup: Setup, loans: int, forms: Mapping[str, Laps], via: Any = None) -> None:
    """Each form makes this many `loans` in a lap."""

    async def fill() -> dict[str, Any]:
        rivals = {"millpond": via or await pools.millpond_async_pool(setup)}
        if "psycopg_pool" in forms:
            rivals["psycopg_pool"] = await pools.psycopg_async(setup)
        # It has no other hook.
        if setup.hook in (None, "is_broken"):
            rivals["asyncio-connection-pool"] = pools.asyncio_connection_pool(setup)
        return rivals

    def run(name: str, laps: int) -> None:
        loop.run_until_complete(forms[name](rivals[name], laps))

    if not is_chosen("asyncio", title):
        return
    with closing(asyncio.new_event_loop()) as loop:
        rivals = loop.run_until_complete(fill())
        compare("asyncio", title, loans, {name: partial(run, name) for name in rivals})
        for pool in rivals.values():
            if hasattr(pool, "close"):
                loop.run_until_complete(pool.close())
        loop.run_until_complete(loop.shutdown_asyncgens())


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

    forms: dict[str, Form] = {"millpond": form, "asyncio-connection-pool": asyncio_connection_pool}
    # It takes minutes to serve a crowd.
    if tasks <= 1000:
        forms["psycopg_pool"] = psycopg
    race(title, setup, tasks, {name: partial(together, it) for name, it in forms.items()}, via)


def whole_pool_case(size: int) -> None:
    """Takes every resource, then returns them all."""

    async def ours(pool: Any, laps: int) -> None:
        for _ in range(laps):
            for lease in [await pool.acquire() for _ in range(size)]:
                await lease.release()

    async def theirs(pool: Any, laps: int) -> None:
        for _ in range(laps):
            for connection in [await pool.getconn() for _ in range(size)]:
                await pool.putconn(connection)

    async def scopes(pool: Any, laps: int) -> None:
        for _ in range(laps):
            entered = [pool.get_connection() for _ in range(size)]
            for scope in entered:
                await scope.__aenter__()
            for scope in entered:
                await scope.__aexit__(None, None, None)

    forms = {"millpond": ours, "psycopg_pool": theirs, "asyncio-connection-pool": scopes}
    race(f"all of {size} resources in turn", Setup(size), size, forms)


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
    case("with reset that yields", scoped, Setup(hook="reset", hook_yields=True))
    for title, yields in (("validate", False), ("validate that yields", True)):
        setup = Setup(16, "validate", validates_every_loan=True, hook_yields=yields)
        case(f"{title} before every loan", scoped, setup)
        case(f"{title} before every loan, timed", scoped, replace(setup, peers_time_out=True))
    for size in (1, scaled(10_000)):
        case(f"pool of {size}", scoped, Setup(size))
    whole_pool_case(scaled(10_000))
    for tasks, size in ((7, 16), (37, 3), (scaled(10_000), 10), (scaled(100_000), 16)):
        case(f"{tasks} tasks, {size} resources", scoped, Setup(size), tasks, hold=0)
    case("64 tasks, 16 resources, 1 ms holds", scoped, Setup(), tasks=64, hold=1e-3)
