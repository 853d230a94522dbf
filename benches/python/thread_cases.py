"""`Pool` beside psycopg_pool and SQLAlchemy's QueuePool."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from operator import methodcaller
from statistics import fmean
from typing import Any

import pools
from harness import ROUND_SECONDS, Run, compare, is_chosen, report, scaled
from pools import Setup

import millpond

Form = Callable[[Any, int], None]


def scoped(pool: Any, laps: int) -> None:
    for _ in range(laps):
        with pool.borrow():
            pass


def scoped_per_request(pool: Any, laps: int) -> None:
    """Each borrow is from a new frame, as in a real program, where noting its site costs more."""

    def handle() -> None:
        with pool.borrow():
            pass

    for _ in range(laps):
        handle()


def scoped_with_timeout(pool: Any, laps: int) -> None:
    for _ in range(laps):
        with pool.borrow(timeout=5.0):
            pass


def manual(pool: Any, laps: int) -> None:
    for _ in range(laps):
        pool.acquire().release()


def trying(pool: Any, laps: int) -> None:
    for _ in range(laps):
        (pool.try_acquire() or pool.acquire()).release()


def psycopg(pool: Any, laps: int) -> None:
    for _ in range(laps):
        pool.putconn(pool.getconn())


def sqlalchemy(pool: Any, laps: int) -> None:
    for _ in range(laps):
        pool.connect().close()


@contextmanager
def rivals(setup: Setup) -> Iterator[dict[str, Any]]:
    with pools.millpond_pool(setup) as ours, pools.psycopg(setup) as theirs:
        yield {"millpond": ours, "psycopg_pool": theirs, "SQLAlchemy": pools.sqlalchemy(setup)}


def race(case: str, runs: Mapping[str, Run], threads: int = 1) -> None:
    def together(run: Run, laps: int) -> None:
        list(executor.map(run, [laps] * threads))

    with ThreadPoolExecutor(threads) as executor:
        if threads > 1:
            runs = {name: partial(together, run) for name, run in runs.items()}
        compare("Python", case, threads, runs)


def form_case(case: str, form: Form, setup: Setup, threads: int = 1, via: object = None) -> None:
    forms: dict[str, Form] = {"millpond": form, "psycopg_pool": psycopg, "SQLAlchemy": sqlalchemy}
    if not is_chosen("Python", case):
        return
    with rivals(setup) as all_pools:
        all_pools["millpond"] = via or all_pools["millpond"]
        race(case, {name: partial(forms[name], it) for name, it in all_pools.items()}, threads)


def ends(name: str, pool: Any) -> tuple[Callable[[], Any], Callable[[Any], object]]:
    """A pool's own ways to take a resource and to give it back."""
    if name == "psycopg_pool":
        return pool.getconn, pool.putconn
    if name == "SQLAlchemy":
        return pool.connect, methodcaller("close")
    return pool.acquire, methodcaller("release")


def holding_case(label: str, seconds: float, threads: int, size: int) -> None:
    def run(take: Callable[[], Any], give: Callable[[Any], object], laps: int) -> None:
        for _ in range(laps):
            loan = take()
            time.sleep(seconds)
            give(loan)

    with rivals(Setup(size)) as all_pools:
        runs = {name: partial(run, *ends(name, pool)) for name, pool in all_pools.items()}
        race(f"{threads} threads, {size} resources, {label} holds", runs, threads)


def saturation_case(label: str, seconds: float, threads: int, size: int) -> None:
    """One run gives all three figures, since the best of several would flatter the tail."""

    def borrow(take: Callable[[], Any], give: Callable[[Any], object], end: float) -> list[float]:
        waits: list[float] = []
        while (began := time.perf_counter()) < end or not waits:
            loan = take()
            waits.append(time.perf_counter() - began)
            time.sleep(seconds)
            give(loan)
        return waits

    case = f"{threads} threads, {size} resources, {label} holds"
    if not is_chosen("Python", case):
        return
    with rivals(Setup(size)) as all_pools, ThreadPoolExecutor(threads) as executor:
        for name, pool in all_pools.items():
            start = time.perf_counter()
            run = partial(borrow, *ends(name, pool))
            waits = sorted(chain(*executor.map(run, [start + ROUND_SECONDS * 30] * threads)))
            report("Python", case, name, (time.perf_counter() - start) / len(waits))
            report("Python", f"{case}: mean wait", name, fmean(waits))
            tail = waits[len(waits) * 999 // 1000]
            report("Python", f"{case}: 99.9th percentile wait", name, tail)


def whole_pool_case(size: int) -> None:
    """Takes every resource, then returns them all."""

    def run(take: Callable[[], Any], give: Callable[[Any], object], laps: int) -> None:
        for _ in range(laps):
            for loan in [take() for _ in range(size)]:
                give(loan)

    with rivals(Setup(size)) as all_pools:
        runs = {name: partial(run, *ends(name, pool)) for name, pool in all_pools.items()}
        compare("Python", f"all of {size} resources in turn", size, runs)


def other_thread_case(batch: int) -> None:
    def run(take: Callable[[], Any], give: Callable[[Any], object], laps: int) -> None:
        for _ in range(laps):
            other.submit(list, map(give, [take() for _ in range(batch)])).result()

    with rivals(Setup(batch)) as all_pools, ThreadPoolExecutor(1) as other:
        runs = {name: partial(run, *ends(name, pool)) for name, pool in all_pools.items()}
        compare("Python", "release on another thread", batch, runs)


def many_pools_case(count: int) -> None:
    def run(name: str, many: list[Any], laps: int) -> None:
        pairs = [ends(name, pool) for pool in many]
        for _ in range(laps):
            for take, give in pairs:
                give(take())

    makers = {"millpond": pools.millpond_pool, "psycopg_pool": pools.psycopg}
    made = {name: [make(Setup(1)) for _ in range(count)] for name, make in makers.items()}
    runs = {name: partial(run, name, many) for name, many in made.items()}
    compare("Python", f"1 thread, {count} pools", count, runs)
    for pool in (*made["millpond"], *made["psycopg_pool"]):
        pool.close()


def stats_case() -> None:
    def run(read: Callable[[], object], laps: int) -> None:
        for _ in range(laps):
            read()

    with rivals(Setup()) as all_pools:
        reads = {
            "millpond": all_pools["millpond"].stats,
            "psycopg_pool": all_pools["psycopg_pool"].get_stats,
        }
        race("stats", {name: partial(run, read) for name, read in reads.items()})


def table() -> None:
    form_case("with", scoped, Setup())


def wide() -> None:
    form_case("with, in a function call", scoped_per_request, Setup())
    form_case("acquire and release", manual, Setup())
    form_case("try_acquire", trying, Setup())
    form_case("per-call timeout", scoped_with_timeout, Setup())
    millpond.configure(**pools.settings(Setup(), is_async=False))
    form_case("singleton", scoped, Setup(), via=millpond)
    millpond.close()
    for hook in ("reset", "is_broken", "validate"):
        form_case(f"with {hook}", scoped, Setup(hook=hook))
    setup = Setup(16, "validate", validates_every_loan=True)
    form_case("validate before every loan", scoped, setup)
    form_case("validate before every loan, timed", scoped, replace(setup, peers_time_out=True))
    for size in (1, scaled(10_000)):
        form_case(f"pool of {size}", scoped, Setup(size))
    for threads, size in ((8, 16), (64, 4)):
        form_case(f"{threads} threads, {size} resources", scoped, Setup(size), threads)
    holding_case("10 µs", 10e-6, threads=13, size=3)
    holding_case("1 ms", 1e-3, threads=64, size=16)
    saturation_case("100 µs", 100e-6, threads=64, size=4)
    whole_pool_case(scaled(10_000))
    other_thread_case(scaled(500))
    many_pools_case(scaled(100))
    stats_case()
