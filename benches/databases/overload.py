"""Prints the share of each pool's capacity that answers in time, as the load grows.

Ten connections serve 50 ms queries, and a request is cancelled after 1 s in all. Run it under
`tests/servers/run.py`.
"""

import asyncio
import logging
import os
import random
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from time import monotonic
from typing import Any

import asyncpg
import psycopg_pool

import millpond.dbapi

CONNECTIONS, QUERY_SECONDS, PATIENCE = 10, 0.05, 1
CAPACITY = CONNECTIONS / QUERY_SECONDS
LOADS = (0.5, 0.9, 1.2, 2, 4, 10)
# Just over capacity, the queue takes some seconds to grow as old as its callers' patience.
SECONDS_TO_SETTLE, SECONDS_COUNTED = 7, 5
PORT = int(os.environ["MILLPOND_DIRECT_PORT"])

Borrow = Callable[[], Any]


async def ours(stack: AsyncExitStack) -> Borrow:
    pool = millpond.dbapi.async_pool(partial(asyncpg.connect, port=PORT), max_size=CONNECTIONS)
    return (await stack.enter_async_context(pool)).borrow


async def asyncpgs(stack: AsyncExitStack) -> Borrow:
    pool = await asyncpg.create_pool(port=PORT, max_size=CONNECTIONS)
    stack.callback(pool.terminate)
    return partial(pool.acquire)


async def psycopgs(stack: AsyncExitStack) -> Borrow:
    where = {"port": PORT, "autocommit": True}
    pool: Any = psycopg_pool.AsyncConnectionPool(kwargs=where, min_size=CONNECTIONS, open=False)
    return partial((await stack.enter_async_context(pool)).connection)


async def timely_share(
    open_pool: Callable[[AsyncExitStack], Awaitable[Borrow]], load: float
) -> float:
    async def query() -> None:
        async with borrow() as connection:
            await connection.execute(f"select pg_sleep({QUERY_SECONDS})")

    async def request() -> None:
        asked = monotonic()
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(query(), PATIENCE)
            if monotonic() - asked <= PATIENCE:
                answered.append(monotonic())

    answered: list[float] = []
    async with AsyncExitStack() as stack:
        borrow, arrivals, requests = await open_pool(stack), random.Random(1), []
        due = monotonic()
        counts_from, ends = due + SECONDS_TO_SETTLE, due + SECONDS_TO_SETTLE + SECONDS_COUNTED
        while (due := due + arrivals.expovariate(load * CAPACITY)) < ends:
            if due > monotonic():
                await asyncio.sleep(due - monotonic())
            requests.append(asyncio.create_task(request()))
        await asyncio.gather(*requests)
    return sum(counts_from <= it < ends for it in answered) / SECONDS_COUNTED / CAPACITY


if __name__ == "__main__":
    logging.disable()
    for name, open_pool in {
        "millpond": ours,
        "asyncpg": asyncpgs,
        "psycopg_pool": psycopgs,
    }.items():
        for load in LOADS:
            share = asyncio.run(timely_share(open_pool, load))
            print(name, load, f"{share:.3f}", sep="\t", flush=True)
