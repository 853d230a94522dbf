"""OpenTelemetry metrics, under the `db.client.connection.*` names.

    pool = millpond.otel.instrument(pool)

A pool that is not instrumented does no work for any of this.
"""

import threading
from functools import cache
from typing import TypeVar

from opentelemetry import metrics

import millpond

from ._instruments import Instruments, current

__all__ = ["instrument"]

P = TypeVar("P")

_instruments_of = cache(Instruments)
_lock = threading.Lock()


def instrument(pool: P, *, meter_provider: metrics.MeterProvider | None = None) -> P:
    """Reports on `pool` until it is closed, and returns it.

    For a singleton, pass `millpond` or `millpond.aio`. The histograms are filled by an observer,
    and all else is read from `stats()` when metrics are collected.
    """
    if not isinstance(current(pool), millpond.Pool | millpond.AsyncPool):
        raise millpond.ConfigError(f"instrument takes a millpond pool, not {type(pool).__name__}")
    with _lock:
        is_global = meter_provider is metrics.get_meter_provider()
        _instruments_of(None if is_global else meter_provider).watch(pool)
    return pool
