"""OpenTelemetry metrics, under the `db.client.connection.*` names.

    pool = millpond.otel.instrument(pool)

A pool that is not instrumented does no work for any of this.
"""

import threading
from functools import cache
from typing import Any, TypeVar, overload

from opentelemetry import metrics

import millpond

from ._instruments import Instruments, current
from ._timed import TimedPool

__all__ = ["instrument"]

T = TypeVar("T")

_instruments_of = cache(Instruments)
_lock = threading.Lock()


@overload
def instrument(
    pool: millpond.PoolProtocol[T], *, meter_provider: metrics.MeterProvider | None = None
) -> millpond.PoolProtocol[T]: ...
@overload
def instrument(
    pool: millpond.AsyncPoolProtocol[T], *, meter_provider: metrics.MeterProvider | None = None
) -> millpond.AsyncPoolProtocol[T]: ...
def instrument(pool: Any, *, meter_provider: metrics.MeterProvider | None = None) -> Any:
    """Reports on `pool` until it is closed. For a singleton, pass `millpond` or `millpond.aio`.

    Returns the pool with a stopwatch on it: loans made through that also go into the histograms
    `wait_time` and `use_time`. All else is read from `stats()` when metrics are collected.
    """
    if isinstance(pool, TimedPool):
        pool = pool._pool
    if not isinstance(current(pool), millpond.Pool | millpond.AsyncPool):
        raise millpond.ConfigError(f"instrument takes a millpond pool, not {type(pool).__name__}")
    with _lock:
        is_global = meter_provider is metrics.get_meter_provider()
        instruments = _instruments_of(None if is_global else meter_provider)
        instruments.watch(pool)
    return TimedPool(pool, instruments)
