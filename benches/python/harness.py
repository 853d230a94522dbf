"""Has the pools of a case take turns, and prints each one's best round."""

from __future__ import annotations

import gc
import os
import sys
import time
from collections.abc import Callable, Mapping

MODE = os.environ.get("BENCH", "table")
if MODE not in ("table", "wide", "smoke"):
    raise SystemExit(f"BENCH must be table, wide or smoke; got {MODE!r}")

ROUNDS = {"table": 9, "wide": 3, "smoke": 1}[MODE]
ROUND_SECONDS = {"table": 0.15, "wide": 0.08, "smoke": 0.0}[MODE]

Run = Callable[[int], object]
"""Has each of the case's callers acquire and release this many times."""


def is_chosen(interface: str, case: str) -> bool:
    """Arguments keep the cases whose interface and name, with a space between, contain one."""
    return any(part in f"{interface} {case}" for part in sys.argv[1:] or [""])


def report(interface: str, case: str, pool: str, seconds: float) -> None:
    print(interface, case, pool, f"{seconds * 1e9:.1f}", sep="\t", flush=True)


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
    if not is_chosen(interface, case):
        return
    gc.freeze()
    laps = {pool: laps_for(run) for pool, run in runs.items()}
    rounds = [{pool: timed(run, laps[pool]) for pool, run in runs.items()} for _ in range(ROUNDS)]
    for pool in runs:
        report(interface, case, pool, min(took[pool] for took in rounds) / laps[pool] / callers)
    gc.unfreeze()
