"""Has the pools of a case take turns, and prints each one's best round."""

from __future__ import annotations

import gc
import os
import time
from collections.abc import Callable, Mapping

MODE = os.environ.get("BENCH", "table")
if MODE not in ("table", "wide", "smoke"):
    raise SystemExit(f"BENCH must be table, wide or smoke; got {MODE!r}")

ROUNDS = {"table": 9, "wide": 3, "smoke": 1}[MODE]
ROUND_SECONDS = {"table": 0.15, "wide": 0.08, "smoke": 0.0}[MODE]

Run = Callable[[int], object]
"""Has each of the case's callers acquire and release this many times."""


def scaled(count: int) -> int:
    return min(count, 20) if MODE == "smoke" else count


def timed(run: Run, laps: int) -> float:
    gc.collect()
    start = time.perf_counter()
    run(laps)
    return time.perf_counter() - start


def laps_for(run: Run) -> int:
    """Enough to fill a round, so that starting the callers is a small part of it."""
    laps = 1
    while (took := timed(run, laps)) < ROUND_SECONDS / 2:
        laps = int(laps * min(30, ROUND_SECONDS / took))
    return laps


def compare(interface: str, case: str, callers: int, runs: Mapping[str, Run]) -> None:
    gc.freeze()
    laps = {pool: laps_for(run) for pool, run in runs.items()}
    rounds = [{pool: timed(run, laps[pool]) for pool, run in runs.items()} for _ in range(ROUNDS)]
    for pool in runs:
        nanoseconds = min(took[pool] for took in rounds) / laps[pool] / callers * 1e9
        print(interface, case, pool, f"{nanoseconds:.1f}", sep="\t", flush=True)
    gc.unfreeze()
