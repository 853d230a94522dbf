"""The instruments, the observer that fills the histograms, and how the rest read `stats()`."""

import weakref
from collections import Counter
from collections.abc import Iterator
from functools import partial
from types import ModuleType
from typing import Any

from opentelemetry import metrics

import millpond

_PREFIX = "db.client.connection."
_POOL_NAME = _PREFIX + "pool.name"
_STATE = _PREFIX + "state"
# The default buckets suit milliseconds.
_BUCKETS = (0.0001, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5, 10, 30)
_LEVELS = (
    ("limit", "max_size", "{connection}", "The most connections allowed"),
    ("idle.min", "min_size", "{connection}", "The connections kept open when unused"),
    ("idle.max", "max_idle", "{connection}", "The most unused connections kept open"),
    ("pending_requests", "waiting", "{request}", "The callers waiting for a connection"),
)


def current(pool: Any) -> Any:
    """A singleton's module stands for whichever pool it has now."""
    return pool.get_pool() if isinstance(pool, ModuleType) else pool


class Instruments:
    """One set serves all pools, since a meter ignores the callbacks of a second with its name."""

    def __init__(self, provider: metrics.MeterProvider | None) -> None:
        # Replaced whole, so that collecting takes no lock of ours while it holds the SDK's.
        self.pools: tuple[weakref.ref[Any], ...] = ()
        meter = metrics.get_meter("millpond", millpond.__version__, provider)

        def histogram(name: str, description: str) -> metrics.Histogram:
            return meter.create_histogram(
                _PREFIX + name, "s", description, explicit_bucket_boundaries_advisory=_BUCKETS
            )

        self.create_time = histogram("create_time", "The time to make a connection")
        self.wait_time = histogram("wait_time", "The time to get a connection from the pool")
        self.use_time = histogram("use_time", "The time from borrowing to returning")
        meter.create_observable_up_down_counter(
            _PREFIX + "count", [self.observe_count], "{connection}", "The connections in each state"
        )
        for name, field, unit, description in _LEVELS:
            callbacks = [partial(self.observe, field, {})]
            meter.create_observable_up_down_counter(_PREFIX + name, callbacks, unit, description)
        meter.create_observable_counter(
            _PREFIX + "timeouts",
            [partial(self.observe, "timeouts", {})],
            "{timeout}",
            "The callers that gave up waiting",
        )

    def watch(self, pool: Any) -> None:
        if current(pool) not in {current(reference()) for reference in self.pools}:
            pool.observe(Timings(self, pool))
        self.pools = (*(it for it in self.pools if it()), weakref.ref(pool))

    def open_pools(self) -> list[Any]:
        pools = {current(reference()) for reference in self.pools}
        return [pool for pool in pools if pool is not None and not pool.closed]

    def observe(
        self, field: str, attributes: dict[str, str], _: object
    ) -> Iterator[metrics.Observation]:
        totals: Counter[str] = Counter()  # pools may share a name
        for pool in self.open_pools():
            totals[pool.name] += getattr(pool.stats(), field)
        for name, total in totals.items():
            yield metrics.Observation(total, {_POOL_NAME: name, **attributes})

    def observe_count(self, options: object) -> Iterator[metrics.Observation]:
        yield from self.observe("idle", {_STATE: "idle"}, options)
        yield from self.observe("in_use", {_STATE: "used"}, options)


class Timings(millpond.Observer):
    def __init__(self, instruments: Instruments, pool: Any) -> None:
        self.instruments = instruments
        # The pool itself is not kept, or dropping it would not close it at once.
        self.singleton = pool if isinstance(pool, ModuleType) else None
        self.name = current(pool).name

    def attributes(self) -> dict[str, str]:
        return {_POOL_NAME: self.singleton.get_pool().name if self.singleton else self.name}

    def on_acquire(self, waited: float, /) -> None:
        self.instruments.wait_time.record(waited, self.attributes())

    def on_release(self, held: float, /) -> None:
        self.instruments.use_time.record(held, self.attributes())

    def on_event(self, event: millpond.Event, /) -> None:
        if event.kind == "create" and event.duration is not None:
            self.instruments.create_time.record(event.duration, {_POOL_NAME: event.pool})
